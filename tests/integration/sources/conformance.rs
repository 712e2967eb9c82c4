//! What every kind of source promises.

use super::*;

const FILES: [(&str, std::ops::Range<u64>); 5] = [
    ("a-08.jsonl", 0..2500),
    ("a-09.jsonl", 2500..2500),
    ("a-10.jsonl", 2500..2510),
    ("test/50% é+&=#'.jsonl", 2510..2520),
    ("train/deep/b.jsonl", 2520..2530),
];

/// `url` names an empty folder, with its final `/`. `upload` makes the file `data/set/KEY` of the
/// sandbox appear there.
pub fn conforms(sandbox: &Sandbox, url: &str, upload: impl Fn(&str)) {
    let put = |key: &str, content: String| {
        write(sandbox.path("data/set").join(key), content);
        upload(key);
    };
    FILES.into_iter().for_each(|(key, ids)| put(key, records(ids, SIZE)));
    put("_notes/c.jsonl", records(9000..9001, SIZE));

    let mount = sandbox.mount(&[url, "--include", "[at]*"]);
    assert_eq!(mount.read("records/2515.json"), record(2515, SIZE));
    assert_whole_epoch(&mount, 2530);
    for (key, ids) in FILES {
        assert!(mount.read(&format!("files/{key}")) == records(ids, SIZE), "{key}");
    }

    let all = |path: &str, flags: &[&str]| {
        let source = format!("{url}{path}");
        checked_ids(&sandbox.run(&[&["cat", &source, "records/all.jsonl"], flags].concat()), SIZE)
    };
    assert_eq!(all("a-10.jsonl", &[]), Vec::from_iter(2500..2510));
    assert_eq!(all("a-{09..10}.jsonl", &[]), Vec::from_iter(2500..2510));
    assert_eq!(all("*1[0-9].jsonl", &[]), Vec::from_iter(2500..2510));
    assert_eq!(all("*/**/*.jsonl", &[]), Vec::from_iter(2510..2530));
    assert_eq!(all("train/", &[]), Vec::from_iter(2520..2530));
    assert_eq!(all("", &["--split", "test"]), Vec::from_iter(2510..2520));
    for (path, named) in
        [("none.jsonl", "none.jsonl"), ("a-{10..11}.jsonl", "a-11"), ("*.csv", "no file matches")]
    {
        assert_contains(&sandbox.fail(1, &["cat", &format!("{url}{path}"), "count"]), &[named]);
    }

    put("new.jsonl", records(0..3, SIZE));
    let before = sandbox.mount(&[&format!("{url}new.jsonl")]);
    put("new.jsonl", records(10..14, SIZE));
    assert_eq!(errno(before.try_read("records/0.json")), libc::ESTALE);
    assert_eq!(all("new.jsonl", &[]), [10, 11, 12, 13]);
}

/// After [`conforms`], for a source that can be written to.
#[cfg(feature = "cloud")]
pub fn keeps_an_index(sandbox: &Sandbox, url: &str) {
    let (source, away) = (format!("{url}a-08.jsonl"), format!("{url}_away"));
    for (cache, flags) in [("one", vec!["--index", &away]), ("two", vec![])] {
        sandbox.run(&[&["index", &source, "--publish"], &flags[..]].concat());
        let mount = sandbox.mount(&[&[&source, "--cache-dir", cache], &flags[..]].concat());
        assert_eq!(mount.read("count"), "2500\n");
        assert_eq!(mount.read("records/2400.json"), record(2400, SIZE));
        assert!(mount.stat("bytes_fetched") < 32 << 10, "the index was not used");
    }
}

#[test]
fn a_local_directory_conforms() {
    conforms(&Sandbox::new(), "data/set/", |_| {});
}

#[test]
fn a_web_server_conforms() {
    let sandbox = Sandbox::new();
    let origin = Origin::new(sandbox.path("data"));
    conforms(&sandbox, &origin.url("set/"), |_| {});
}

#[test]
fn a_glob_searches_the_manifest_of_a_server_with_no_index_pages() {
    let (sandbox, origin) = served();
    sandbox.run(&["index", "data", "--publish"]);
    origin.hook(|request, reply| if request.path == "/" { Reply::new(403, "") } else { reply });
    assert_eq!(
        sandbox.run(&["cat", &origin.url("*1.jsonl"), "records/0.json"]),
        record(2500, SIZE)
    );
}

#[test]
fn a_path_that_exists_is_no_pattern() {
    let sandbox = Sandbox::new();
    write(sandbox.path("a[1].jsonl"), "1\n");
    write(sandbox.path("a1.jsonl"), "2\n");
    assert_eq!(sandbox.run(&["cat", "a[1].jsonl", "records/0.json"]), "1\n");
}

#[test]
fn a_pattern_of_too_many_names_is_refused_at_once() {
    let error = Sandbox::new().fail(2, &["cat", "{0..9999}-{0..1000}.jsonl", "count"]);
    assert_contains(&error, &["10 million"]);
}
