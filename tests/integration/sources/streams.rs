//! Responses and pipes that can be read only once.

use std::fs::File;
use std::io::Write;

use super::*;

fn blocks(sandbox: &Sandbox) -> usize {
    keys_below(&sandbox.path("cache")).iter().filter(|key| key.contains(".block.")).count()
}

/// A mount of a named pipe, and the pipe's other end.
fn piped<'a>(sandbox: &'a Sandbox, flags: &[&str]) -> (Mount<'a>, File) {
    sandbox.shell("test -p pipe || mkfifo pipe");
    let source = format!("stream+file://{}", sandbox.path("pipe").display());
    let mount = sandbox.mount(&[&[&*source], flags].concat());
    (mount, File::options().write(true).open(sandbox.path("pipe")).unwrap())
}

#[test]
fn a_stream_has_the_records_and_order_of_a_shard_with_one_strand() {
    let sandbox = Sandbox::new();
    let messy = format!("\u{feff}{}", records(0..3500, SIZE).replace('\n', "\r\n \n").trim_end());
    write(sandbox.path("data/a.json"), messy);
    let origin = Origin::new(sandbox.path("data"));
    let stream =
        sandbox.mount(&[&format!("stream+{}", origin.url("a.json")), "--batch-size", "500"]);
    let shard = sandbox.mount(&["data/a.json", "--batch-size", "500"]);
    for session in [
        "window=2MiB,epochs=2,start=700",
        "lanes=3,world=2,rank=1",
        "shuffle=global",
        "shuffle=none",
    ] {
        let session = format!("sessions/{session}");
        assert!(stream.drain(&session) == shard.drain(&session), "{session}");
    }
    assert!(stream.read("records/900..2900.jsonl") == records(900..2900, SIZE));
    assert_eq!(
        stream.json("sessions/ids=true,batch_size=1,shuffle=none/batches/7.jsonl")["_global_index"],
        7
    );
}

#[test]
fn a_stream_is_drained_with_no_reader_and_then_needs_no_request() {
    let (sandbox, origin) = served();
    let url = format!("stream+{}", origin.url("part-00.jsonl?key=hush"));
    let mount = sandbox.mount(&[&url]);
    eventually("it is whole", || mount.json("info.json")["stream"] == "whole");
    assert_nowhere("hush", &sandbox, &mount);
    drop(mount);
    write(sandbox.path("data/part-00.jsonl"), "1\n");
    assert_whole_epoch(&sandbox.mount(&[&url]), RECORDS / 2);
    assert_eq!(origin.take_requests().len(), 1);
    assert_eq!(sandbox.run(&["cat", &format!("{url}&chunk=2"), "count"]), "1\n");
    assert_eq!(sandbox.run(&["cat", &url, "count", "--refresh"]), "1\n");
    assert_eq!(sandbox.run(&["cat", &url, "count", "--offline"]), "1\n");
}

#[test]
fn a_break_gives_the_good_records_then_an_error_and_is_not_kept() {
    let (sandbox, origin) = served();
    let cut_at = Some(records(0..1300, SIZE).len() + 10);
    origin.hook(move |_, reply| Reply { cut_at, ..reply });
    let mount =
        sandbox.mount(&[&format!("stream+{}", origin.url("part-00.jsonl")), "--batch-size", "500"]);
    for (session, batches, good) in
        [("session", 3, 1300), ("sessions/shuffle=none,tail=drop", 2, 1000)]
    {
        assert_each_once(
            checked_ids(&String::from_iter(mount.batches(session).take(batches)), SIZE),
            good,
        );
        assert_eq!(errno(mount.try_read(&format!("{session}/next"))), libc::EIO);
    }
    assert_eq!(errno(mount.try_read("count")), libc::EIO);
    assert_contains(&mount.errors(), &["broke after 1300 records"]);
    drop(mount);
    assert_eq!(blocks(&sandbox), 0);
}

#[test]
fn readers_follow_a_pipe_and_unmounting_removes_its_spool() {
    let sandbox = Sandbox::new();
    let (mount, mut pipe) = piped(&sandbox, &["--shuffle", "none", "--batch-size", "2"]);
    pipe.write_all(b"0\n1\n2").unwrap();
    assert_eq!(mount.read("session/next"), "0\n1\n");
    pipe.write_all(format!("2\n{}", records(0..1500, SIZE)).as_bytes()).unwrap();
    assert_eq!(mount.read("records/2.json"), "22\n");
    assert_eq!(mount.read("records/1502.json"), record(1499, SIZE));
    assert_eq!(blocks(&sandbox), 1);
    drop(mount);
    assert_eq!(blocks(&sandbox), 0);
}

#[test]
fn a_pipe_is_read_anew_each_time_and_may_not_end_within_a_record() {
    let sandbox = Sandbox::new();
    let call = "recordfs cat stream+file:///dev/stdin records/all.jsonl";
    assert_eq!(
        sandbox.shell(&format!("printf '1\\n{{}}' | {call}; echo 2 | {call}")),
        "1\n{}\n2\n"
    );
    assert_eq!(sandbox.shell(&format!("printf '[NaN]' | {call}")), "[NaN]\n");
    let error = sandbox.shell(&format!("! printf '1\\n{{\"a' | {call} 2>&1"));
    assert_contains(&error, &["ends within a record"]);
}

#[test]
fn at_the_cache_limit_the_download_waits_for_the_reader() {
    const ALL: u64 = 32_000;
    let sandbox = Sandbox::new();
    let (mount, mut pipe) = piped(&sandbox, &["--cache-size", "6MiB", "--window", "2MiB"]);
    let writer = std::thread::spawn(move || pipe.write_all(records(0..ALL, SIZE).as_bytes()));
    assert_eq!(errno(mount.try_read("count")), libc::EIO);
    assert_contains(&mount.errors(), &["further ahead than the cache can hold"]);
    assert!(!writer.is_finished());
    assert_whole_epoch(&mount, ALL);
    writer.join().unwrap().unwrap();
    assert_eq!(errno(mount.try_read("records/0.json")), libc::EIO);
}

#[test]
fn a_flag_or_a_command_that_is_for_files_refuses_a_stream() {
    let (sandbox, url) = (Sandbox::new(), "stream+file:///dev/null");
    for flag in [
        "--format=csv",
        "--format=text",
        "--field=a",
        "--encoding=latin1",
        "--columns=a",
        "--names=a",
        "--delimiter=;",
        "--include=*",
        "--skip-lines=1",
        "--no-quotes",
    ] {
        let name = flag.split('=').next().unwrap();
        assert_contains(&sandbox.fail(2, &["cat", url, "count", flag]), &[name, "a stream"]);
    }
    assert_eq!(sandbox.run(&["cat", url, "count", "--format=jsonl", "--encoding=utf-8"]), "0\n");
    for call in [&["check", url][..], &["index", url], &["dataset", "pull", url, "out"]] {
        assert_contains(&sandbox.fail(2, call), &["takes no streams"]);
    }
}
