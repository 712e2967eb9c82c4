//! Starting and stopping `serve`.

use std::io::BufRead;
use std::net::TcpStream;

use super::running::*;
use crate::support::*;

#[test]
fn it_does_not_start_without_a_key_unless_told_to() {
    let sandbox = sandbox();
    write_shards(&sandbox.path("data"), 1, 5, 40);
    write(sandbox.path("blank"), " \n");
    for flags in [&[][..], &["--api-key-file", "blank"], &["--api-key-file", "absent"]] {
        let message = sandbox.fail(2, &[&["serve", "data", "--port", "0"], flags].concat());
        assert_contains(&message, &["no API key", "--no-auth"]);
    }
    let server = Running::serve(&sandbox, &["data", "--no-auth"]);
    assert_eq!(server.send("GET /tree/count", &[]).text(), "5\n");
    assert_eq!(server.events()[0]["host"], "127.0.0.1");
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    assert_contains(&sockets, &[&format!("0100007F:{:04X} 00000000:0000 0A", server.port)]);
}

#[test]
fn a_key_file_saved_on_windows_in_the_default_place_works() {
    let sandbox = sandbox();
    write_shards(&sandbox.path("data"), 1, 5, 40);
    let key: Vec<u8> =
        format!("\u{feff}{KEY}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    write(sandbox.path("home/.config/infimory/api_key.txt"), key);
    assert_eq!(Running::serve(&sandbox, &["data"]).json("/health")["total_records"], 5);
}

#[test]
fn a_start_that_cannot_work_says_why() {
    let sandbox = sandbox();
    write(sandbox.path("data/a.csv"), "a\n1\n");
    write(sandbox.path("bad.yaml"), "data:\n  data_server_data_root: ${nothing}\n");
    write(sandbox.path("a.jsonl"), "{}\n");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (code, args, cause) in [
        (2, &[][..], "nothing to serve"),
        (1, &["--data-root", "data"], "no .jsonl files"),
        (2, &["--data-root", "data", "--include", "a*"], "as SOURCE"),
        (1, &["--config-file", "absent.yaml"], "absent.yaml"),
        (2, &["--config-file", "bad.yaml"], "data.data_server_data_root: ${nothing}"),
        (1, &["a.jsonl"], "cannot listen on 127.0.0.1"),
    ] {
        let args = [&["serve", "--no-auth", "--port", &port], args].concat();
        assert_contains(&sandbox.fail(code, &args), &[cause]);
    }
}

#[test]
fn sigterm_lets_a_download_finish_and_takes_no_more() {
    let sandbox = sandbox();
    // More than the sockets' buffers hold.
    let content = record(0, 1000).repeat(24_000);
    write(sandbox.path("a.jsonl"), &content);
    let mut server = Running::ours(&sandbox, &["a.jsonl"]);
    let _idle = server.connect();
    let mut download = server.begin("GET /tree/files/a.jsonl", &[WITH_KEY]);
    download.fill_buf().unwrap();
    server.signal(libc::SIGTERM);
    eventually("the port closes", || TcpStream::connect(("127.0.0.1", server.port)).is_err());
    assert!(Answer::read(&mut download, true).body == content.as_bytes());
    assert!(server.wait().success());
}
