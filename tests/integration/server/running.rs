//! Data servers that end with their test, and a client that sends exactly what it is told to.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use serde_json::Value;

use crate::support::*;

pub const KEY: &str = "first-secret";
pub const WITH_KEY: &str = "X-Infimory-Api-Key: first-secret";

/// A sandbox whose file `keys` holds two keys.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    write(sandbox.path("keys"), format!("{KEY}\n\n  second-secret \n"));
    sandbox
}

pub struct Answer {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn text(&self) -> String {
        text(&self.body)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    /// Reads one reply. Unless `has_body`, its length is that of a body that was not sent.
    pub fn read(from: &mut impl BufRead, has_body: bool) -> Self {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(from.read_line(&mut head).unwrap() > 0, "no reply: {head:?}");
        }
        let mut reply = Self { status: head[9..12].parse().unwrap(), head, body: Vec::new() };
        let length = reply.header("content-length").map_or(u64::MAX, |text| text.parse().unwrap());
        from.take(if has_body { length } else { 0 }).read_to_end(&mut reply.body).unwrap();
        reply
    }
}

pub struct Running {
    child: Child,
    pub port: u16,
    output: PathBuf,
}

impl Running {
    /// `recordfs serve`, with the sandbox's keys.
    pub fn ours(sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::serve(sandbox, &[&["--api-key-file", "keys"], args].concat())
    }

    pub fn serve(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut command = sandbox.command(&["serve", "--port", "0"]);
        let mut running = Self::start(sandbox, command.args(args).env_remove("RECORDFS_CACHE_DIR"));
        running.port = running.events()[0]["port"].as_u64().unwrap() as u16;
        running
    }

    /// The Python server.
    pub fn reference(sandbox: &Sandbox, args: &[&str]) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = sandbox.program(required("RECORDFS_TEST_PYTHON"));
        command.arg(required("RECORDFS_REFERENCE_SERVER")).args(args);
        command.args(["--host", "127.0.0.1", "--port", &port.to_string()]);
        let mut running = Self::start(sandbox, &mut command);
        running.port = port;
        running
    }

    fn start(sandbox: &Sandbox, command: &mut Command) -> Self {
        let output = sandbox.path(format!("events-{}", fastrand::u64(..)));
        let child = command.stdout(File::create(&output).unwrap()).spawn().unwrap();
        let mut running = Self { child, port: 0, output };
        eventually("the server starts", || {
            assert_eq!(running.child.try_wait().unwrap(), None, "{command:?}");
            !running.events().is_empty()
        });
        running
    }

    /// The whole lines of its output so far.
    pub fn events(&self) -> Vec<Value> {
        let output = std::fs::read_to_string(&self.output).unwrap();
        let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn source(&self) -> String {
        format!("server+http://127.0.0.1:{}", self.port)
    }

    pub fn connect(&self) -> BufReader<TcpStream> {
        BufReader::new(TcpStream::connect(("127.0.0.1", self.port)).unwrap())
    }

    /// Sends a request, such as `GET /health`, and leaves its reply unread.
    pub fn begin(&self, request: &str, headers: &[&str]) -> BufReader<TcpStream> {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let mut connection = self.connect();
        let request = format!("{request} HTTP/1.0\r\n{headers}\r\n");
        connection.get_mut().write_all(request.as_bytes()).unwrap();
        connection
    }

    pub fn send(&self, request: &str, headers: &[&str]) -> Answer {
        Answer::read(&mut self.begin(request, headers), !request.starts_with("HEAD"))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), &[WITH_KEY])
    }

    /// The body of a request that must succeed.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        let reply = self.get(path);
        assert_eq!(reply.status, 200, "{path}: {}", reply.text());
        reply.text()
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// Opens a session, and gives the path of its `next`.
    #[track_caller]
    pub fn open(&self, query: &str) -> String {
        let opened = self.json(&format!("/v1/session/open?{query}"));
        format!("/v1/session/next?session_id={}", opened["session_id"].as_str().unwrap())
    }

    #[track_caller]
    pub fn indices(&self, next: &str) -> Vec<u64> {
        serde_json::from_value(self.json(next)["indices"].take()).unwrap()
    }

    /// The indices of a whole session.
    pub fn sequence(&self, query: &str) -> Vec<u64> {
        let next = self.open(query) + "&batch_size=700";
        let batches = std::iter::repeat_with(|| self.indices(&next));
        batches.take_while(|batch| !batch.is_empty()).flatten().collect()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: this only sends a signal, to a child that has not been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
