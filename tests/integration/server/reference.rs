//! `serve` beside the Python server that it replaces.

use std::io::Read;
use std::os::unix::fs::symlink;

use serde_json::Value;
use twox_hash::XxHash3_64;

use super::running::*;
use crate::support::*;

const CONFIG: &str = "\
paths: {base: '${oc.env:HOME}/..'}
trainer: {started: '${now:%H}'}
data:
  name: data
  data_server_data_root: ${paths.base}/${.name}
  data_server_index_root: index
  data_server_api_key_file: ${paths.base}/keys
";
const ARGS: &[&str] = &["--config-file", "config.yaml", "--workers", "2"];

/// Sessions of the Python server over [`awkward`]: how each begins, and the hash of all of it.
const RECORDED: &[(&str, [u64; 5], u64)] = &[
    ("", [3713, 1217, 1328, 5313, 1204], 0x9e3f7c2740b863e6),
    ("seed=0&shuffle_buffer_size=1", [4415, 4416, 4417, 4418, 4419], 0x15bef8cec9f9b59e),
    ("seed=-7&shuffle_buffer_size=64", [2071, 2048, 2055, 2099, 2097], 0x2f75f25b18d41b9c),
    (
        "seed=4294967296&shuffle_buffer_size=2049",
        [6072, 6580, 6325, 2668, 2180],
        0x241c48e786986c41,
    ),
    (
        "seed=-98765432109876543210987654321098765432109876&shuffle_buffer_size=1000",
        [4077, 3858, 3565, 2870, 4044],
        0x428a93e17ec3c6a3,
    ),
    (
        "seed=42&shuffle_buffer_size=99999999999999999999",
        [6612, 3630, 4675, 4659, 5184],
        0xe0c33d7cc76fe8e9,
    ),
];

/// A directory with every kind of name and `text` that the two servers could disagree on.
fn awkward() -> Sandbox {
    let sandbox = sandbox();
    std::fs::create_dir(sandbox.path("home")).unwrap();
    write(sandbox.path("config.yaml"), CONFIG);
    let served = ["a.jsonl", "a-b/x.jsonl", "a/x.jsonl", "B.jsonl", ".hid/_x.jsonl", "é [1].jsonl"];
    let left_out = ["upper.JSONL", "c.json", "d.ndjson", "../outside/e.jsonl", "../linked"];
    for (name, at) in served.iter().chain(&left_out).zip(0..) {
        write(sandbox.path("data").join(name), records(at * 2000..at * 2000 + 700 + at * 90, 40));
    }
    symlink("../outside", sandbox.path("data/folder.jsonl")).unwrap();
    symlink("../linked", sandbox.path("data/link.jsonl")).unwrap();
    symlink("nowhere", sandbox.path("data/dangling.txt")).unwrap();
    write(sandbox.path("data/empty.jsonl"), "");
    let texts = r#""" null 0 -0.0 false [] {} 7 true [0] {"a":1} "\u00e9\n\"" "日本語""#;
    let lines: String = texts.split(' ').map(|text| format!("{{\"text\": {text}}}\r\n")).collect();
    write(sandbox.path("data/0.jsonl"), lines + "{}\n {\"text\": \"\", \"text\": \"last\"} ");
    write(sandbox.path("data/z.jsonl"), "{\"loss\": NaN, \"text\": \"NaN\"}\n");
    sandbox
}

fn summary(sequence: &[u64]) -> ([u64; 5], u64) {
    (*sequence.first_chunk().unwrap(), XxHash3_64::oneshot(format!("{sequence:?}").as_bytes()))
}

#[test]
fn sessions_give_the_sequences_that_were_recorded_from_the_python_server() {
    let sandbox = awkward();
    let ours = Running::serve(&sandbox, ARGS);
    for &(query, first, hash) in RECORDED {
        assert_eq!(summary(&ours.sequence(query)), (first, hash), "{query}");
    }
}

/// A reply's status and body, less what differs from one start to the next.
fn comparable(reply: Answer) -> (u16, Option<String>, Value) {
    let mut body = reply.text();
    if reply.header("content-encoding") == Some("gzip") {
        body.clear();
        flate2::read::GzDecoder::new(&reply.body[..]).read_to_string(&mut body).unwrap();
    }
    let headers = reply.header("content-type").map(|content_type| {
        format!("{content_type} {:?} {:?}", reply.header("content-encoding"), reply.header("vary"))
    });
    (reply.status, headers, without_accidents(serde_json::from_str(&body).unwrap()))
}

fn without_accidents(mut value: Value) -> Value {
    for key in ["uptime_sec", "session_id", "time", "port"] {
        value.get_mut(key).map(Value::take);
    }
    // Python folds `..` away, which is wrong if it follows a link.
    if let Some(Value::String(root)) = value.get_mut("data_root") {
        *root = root.replace("/home/..", "");
    }
    value
}

#[test]
#[ignore = "needs the Python data server, and omegaconf"]
fn both_servers_answer_alike_request_for_request() {
    let sandbox = awkward();
    let servers = [Running::serve(&sandbox, ARGS), Running::reference(&sandbox, ARGS)];
    let alike = |paths: [&str; 2], headers: &[&str]| {
        let ask = |at: usize| comparable(servers[at].send(&format!("GET {}", paths[at]), headers));
        let (ours, theirs) = (ask(0), ask(1));
        assert_eq!(ours, theirs, "{paths:?}");
        ours.2
    };
    let total = servers[1].json("/v1/meta")["total_records"].as_u64().unwrap();
    // The last record holds a NaN, which this test's parser does not take.
    let samples = (0..total).step_by(97).chain(1060..1080).chain([total]);
    let samples = samples.map(|number| format!("/v1/sample?idx={number}"));
    let others = "/health /v1/meta / /v1/meta/ /v2?a=b /v1/sample /v1/sample?idx= /v1/sample?idx=-1 \
        /v1/sample?idx=x /v1/sample?idx=1.0 /v1/sample?idx=+1_0%20 /v1/sample?idx=&idx=003&idx=4 \
        /v1/sample?idx=99999999999999999999999 /v1/session/open /v1/session/open?seed=x \
        /v1/session/open?seed=-0&shuffle_buffer_size=-5 /v1/session/open?shuffle_buffer_size=_1 \
        /v1/session/next /v1/session/next?session_id=none /v1/session/next?session_id=a&batch_size=x";
    for path in samples.chain(others.split(' ').map(str::to_owned)) {
        for headers in [&[WITH_KEY][..], &[], &["X-Infimory-Api-Key: first"]] {
            alike([&path, &path], headers);
        }
    }
    for request in ["HEAD /health", "POST /v1/session/open"] {
        assert_eq!(
            servers.each_ref().map(|server| server.send(request, &[WITH_KEY]).status),
            [501; 2]
        );
    }
    for &(query, first, hash) in RECORDED {
        assert_eq!(summary(&servers[1].sequence(query)), (first, hash), "{query}");
        assert_eq!(summary(&servers[0].sequence(query)), (first, hash), "{query}");
        let nexts = servers.each_ref().map(|server| server.open(query));
        for size in ["", "0", "-3", "2", "500", "500", "1500", "100"].iter().cycle() {
            let paths = nexts.each_ref().map(|next| format!("{next}&batch_size={size}"));
            let batch = alike([&paths[0], &paths[1]], &[WITH_KEY, "Accept-Encoding: br, gzip"]);
            if batch["exhausted"] == true && size.len() > 2 {
                break;
            }
        }
    }
    let events =
        |at: usize| servers[at].events().into_iter().map(without_accidents).collect::<Vec<_>>();
    eventually("ours has written its lines", || events(0).len() >= events(1).len());
    assert_eq!(events(0), events(1));
}
