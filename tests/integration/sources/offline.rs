//! Reading what is cached while the origin is away.

use super::*;

#[test]
fn offline_serves_what_is_cached_and_fails_at_once_on_the_rest() {
    let (sandbox, origin) = served();
    let url = origin.url("");
    assert_contains(&sandbox.fail(1, &["mount", &url, "mnt", "--offline"]), &["not in the cache"]);
    sandbox.run(&["cat", &url, "files/part-00.jsonl"]);
    origin.take_requests();
    let mount = sandbox.mount(&[&url, "--offline"]);
    assert_eq!(mount.read("records/2499.json"), record(2499, SIZE));
    assert_eq!(errno(mount.try_read("records/2500.json")), libc::EIO);
    assert_contains(&mount.errors(), &["part-01.jsonl", "offline"]);
    assert!(origin.take_requests().is_empty() && mount.warnings.is_empty());
}

#[test]
fn an_origin_that_is_away_gives_its_newest_cached_version_with_a_warning() {
    let sandbox = Sandbox::new();
    let origin = Origin::new(sandbox.path("data"));
    let url = origin.url("");
    for content in ["1\n", "22\n"] {
        write(sandbox.path("data/a b.jsonl"), content);
        assert_eq!(sandbox.run(&["cat", &url, "session/next"]), content);
    }
    origin.hook(|_, _| Reply::new(403, ""));
    assert_contains(&sandbox.fail(1, &["cat", &url, "count"]), &["403"]);
    origin.stall(true);
    let mount = sandbox.mount(&[&url, "--timeout", "1s"]);
    assert_contains(&mount.warnings, &["going on offline"]);
    assert_eq!(mount.read("session/next"), "22\n");
}

#[test]
fn a_window_that_was_found_through_a_published_index_is_readable_offline() {
    let (sandbox, origin) = served();
    let (url, away) = (origin.url(""), origin.url("_away"));
    for (cache, publish, flags) in
        [("one", vec!["--index", "data/_away"], vec!["--index", &away]), ("two", vec![], vec![])]
    {
        sandbox.run(&[&["index", "data", "--publish"], &publish[..]].concat());
        let call =
            ["cat", &url, "sessions/window=1MiB,start=4000/batches/0.jsonl", "--cache-dir", cache];
        origin.take_sent();
        let online = sandbox.run(&[&call[..], &flags].concat());
        assert!(origin.take_sent() < 4 * MIB);
        assert_eq!(sandbox.run(&[&call[..], &flags, &["--offline"]].concat()), online);
    }
}

#[test]
fn a_saved_listing_is_readable_offline() {
    let (sandbox, origin) = served();
    let url = origin.url("part-*.jsonl");
    write(
        sandbox.path("saved.json"),
        sandbox.run(&["cat", &url, "info.json", "--cache-dir", "other"]),
    );
    let call = ["cat", &url, "records/0..3.jsonl", "--manifest", "saved.json"];
    assert_eq!(sandbox.run(&call), records(0..3, SIZE));
    assert_eq!(sandbox.run(&[&call[..], &["--offline"]].concat()), records(0..3, SIZE));
}

#[test]
fn a_window_that_overflows_the_cache_does_not_evict_the_listing() {
    let (sandbox, origin) = served();
    let url = origin.url("");
    sandbox.mount(&[&url, "--cache-size", "2200KiB", "--batch-size", "500"]).drain("session");
    assert_contains(&sandbox.run(&["cat", &url, "info.json", "--offline"]), &["part-01.jsonl"]);
}
