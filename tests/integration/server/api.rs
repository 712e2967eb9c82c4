//! What the five routes promise beyond what the Python server does.

use std::io::Write;
use std::sync::Barrier;

use super::running::*;
use crate::support::*;

fn serving(sandbox: &Sandbox, flags: &[&str]) -> Running {
    write_shards(&sandbox.path("data"), 3, 200, 100);
    Running::ours(sandbox, &[&["data"], flags].concat())
}

#[test]
fn no_route_answers_without_a_key() {
    let sandbox = sandbox();
    let server = serving(&sandbox, &[]);
    let next = server.open("");
    let paths = "/health /v1/meta /v1/sample?idx=0 /v1/session/open /metrics /tree /tree/count";
    let wrong = [
        "A: b",
        "X-Infimory-Api-Key:",
        "X-Infimory-Api-Key: first-secre",
        "Authorization: Bearer ",
        "Authorization: first-secret",
    ];
    for path in paths.split(' ').chain([&*next]) {
        for (method, header) in ["GET", "HEAD", "DELETE"]
            .into_iter()
            .flat_map(|method| wrong.map(|header| (method, header)))
        {
            assert_eq!(
                server.send(&format!("{method} {path}"), &[header]).status,
                401,
                "{method} {path} {header}"
            );
        }
        for header in [WITH_KEY, "Authorization: bearer second-secret"] {
            assert_eq!(
                server.send(&format!("GET {path}"), &[header]).status,
                200,
                "{path} {header}"
            );
        }
    }
}

#[test]
fn a_bad_line_costs_only_itself() {
    let sandbox = sandbox();
    let lines = [
        record(0, 40).as_bytes(),
        b"{\"text\": \"cut\n\n[1]\n{\"text\": \"\xff\"}\n",
        record(4, 40).as_bytes(),
    ]
    .concat();
    write(sandbox.path("data/a.jsonl"), [&b"\xef\xbb\xbf"[..], &lines].concat());
    let server = Running::ours(&sandbox, &["--data-root", "data"]);
    assert_eq!(server.indices(&(server.open("shuffle_buffer_size=1") + "&batch_size=2")), [0, 4]);
    let refused = server.get("/v1/sample?idx=1");
    assert_eq!(refused.status, 500);
    assert_contains(&refused.text(), &["record 1", "not a JSON object"]);
    assert_contains(
        &server.read("/tree/.recordfs/errors.log"),
        &["record 2 is left", "record 3 is left"],
    );
}

#[test]
fn a_sequence_number_makes_a_request_safe_to_repeat_or_to_overtake() {
    let sandbox = sandbox();
    let server = serving(&sandbox, &[]);
    let (expected, next) = (server.sequence("seed=5"), server.open("seed=5"));
    let path = |sequence: usize| format!("{next}&batch_size=10&sequence={sequence}");
    for sequence in [0, 0, 3, 1, 2, 3, 19, 4] {
        assert_eq!(server.indices(&path(sequence)), expected[sequence * 10..][..10], "{sequence}");
    }
    for sequence in [3, 36] {
        assert_eq!(server.get(&path(sequence)).status, 416);
    }
    assert_eq!(server.indices(&format!("{next}&batch_size=1000")), expected[200..]);
}

#[test]
fn a_failed_read_is_an_error_and_loses_no_record() {
    let sandbox = sandbox();
    write_shards(&sandbox.path("data"), 3, 200, 100);
    let server = Running::ours(&sandbox, &["--data-root", "data"]);
    let next = server.open("") + "&batch_size=600";
    std::fs::rename(sandbox.path("data/part-01.jsonl"), sandbox.path("away")).unwrap();
    let refused = server.get(&next);
    assert_eq!(refused.status, 409);
    assert_contains(&refused.text(), &["part-01.jsonl", "changed"]);
    std::fs::rename(sandbox.path("away"), sandbox.path("data/part-01.jsonl")).unwrap();
    assert_eq!(server.indices(&next), server.sequence(""));
}

#[test]
fn abandoned_sessions_give_way_and_those_being_read_do_not() {
    let sandbox = sandbox();
    let server = serving(&sandbox, &["--max-sessions", "3"]);
    let (read, abandoned) = (server.open(""), server.open(""));
    server.read(&read);
    (0..50).for_each(|_| drop(server.open("")));
    assert_eq!([server.get(&read).status, server.get(&abandoned).status], [200, 404]);
    assert_contains(&server.read("/metrics"), &["\nrecordfs_http_sessions{route=\"v1\"} 3\n"]);
    (0..2).for_each(|_| drop(server.read(&server.open(""))));
    let refused = server.get("/v1/session/open");
    assert_eq!(refused.status, 503);
    assert_contains(&refused.text(), &["--max-sessions"]);
    while server.json(&format!("{read}&batch_size=600"))["exhausted"] == false {}
    server.open("");
}

#[test]
fn an_idle_session_expires() {
    let sandbox = sandbox();
    let server = serving(&sandbox, &["--session-idle", "50ms"]);
    let next = server.open("");
    eventually("it expires", || server.read("/metrics").contains("sessions{route=\"v1\"} 0"));
    assert_eq!(server.get(&next).status, 404);
}

#[test]
fn a_batch_or_buffer_past_its_limit_is_refused_by_name() {
    let sandbox = sandbox();
    write(sandbox.path("data/a.jsonl"), "1\n".repeat((1 << 22) + 1));
    let server = Running::ours(&sandbox, &["data"]);
    let paths = [
        "/v1/session/open?shuffle_buffer_size=4194305".to_owned(),
        server.open("") + "&batch_size=65537",
    ];
    for (path, key) in paths.iter().zip(["shuffle_buffer_size", "batch_size"]) {
        let refused = server.get(path);
        assert_eq!(refused.status, 400);
        assert_contains(&refused.text(), &[key, "over the limit"]);
    }
}

#[test]
fn a_crowd_shares_a_session_over_connections_that_stay_open() {
    const CLIENTS: usize = 256;
    let sandbox = sandbox();
    let server = serving(&sandbox, &[]);
    let request = format!("GET {} HTTP/1.1\r\nHost: a\r\n{WITH_KEY}\r\n\r\n", server.open(""));
    let together = Barrier::new(CLIENTS);
    let client = || {
        together.wait();
        let mut connection = server.connect();
        let ask = |_| {
            connection.get_mut().write_all(request.as_bytes()).unwrap();
            let reply = Answer::read(&mut connection, true);
            assert_eq!(reply.status, 200);
            reply.json()["indices"][0].as_u64()
        };
        (0..3).filter_map(ask).collect::<Vec<_>>()
    };
    let got = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert_each_once(got, 600);
}

#[test]
fn a_remote_source_gives_the_same_sessions_through_a_cache_that_cannot_hold_it() {
    let sandbox = sandbox();
    write_shards(&sandbox.path("data"), 45, 40, 1000);
    let local = Running::serve(&sandbox, &["data", "--no-auth"]);
    let origin = Origin::new(sandbox.path("data"));
    let flags = [&*origin.url(""), "--cache-dir", "small", "--cache-size", "1MiB"];
    let remote = Running::ours(&sandbox, &flags);
    let texts =
        |server: &Running| server.json(&(server.open("") + "&batch_size=1800"))["texts"].take();
    assert!(texts(&remote) == texts(&local));
    assert_eq!(remote.sequence("shuffle_buffer_size=9"), local.sequence("shuffle_buffer_size=9"));
}

#[test]
fn metrics_count_what_was_served() {
    let sandbox = sandbox();
    let server = serving(&sandbox, &[]);
    server.read(&server.open(""));
    server.get("/nothing");
    let expected = [
        "# TYPE recordfs_batches_total counter\nrecordfs_batches_total 1\n",
        "# TYPE recordfs_dataset_records gauge\nrecordfs_dataset_records 600\n",
        "recordfs_http_responses_total{status=\"200\"} 2\n",
        "recordfs_http_responses_total{status=\"404\"} 1\n",
    ];
    assert_contains(&server.read("/metrics"), &expected);
}
