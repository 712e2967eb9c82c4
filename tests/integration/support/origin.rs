//! A web server over a directory. It counts what it sends, and a test can change any reply.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Decoded.
    pub path: String,
    pub query: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// Whether it asks for bytes of a shard, and not for a listing, a size or an index.
    pub fn is_for_data(&self) -> bool {
        self.method == "GET" && !self.path.ends_with('/') && !self.path.contains("/_recordfs/")
    }
}

#[derive(Default)]
pub struct Reply {
    pub status: u16,
    /// By lower-case name. `content-length` is added unless it or `transfer-encoding` is here.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
    /// Close the connection after this many bytes of the body.
    pub cut_at: Option<usize>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_owned(), value.to_string());
        self
    }
}

/// Takes a request and the honest reply to it. It may sleep.
type Hook = dyn Fn(&Request, Reply) -> Reply + Send + Sync;

#[derive(Default)]
struct Shared {
    root: PathBuf,
    hook: Mutex<Option<Arc<Hook>>>,
    requests: Mutex<Vec<Request>>,
    sent: AtomicU64,
    is_stalled: AtomicBool,
    is_stopped: AtomicBool,
}

pub struct Origin {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Origin {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared { root: root.into(), ..Shared::default() });
        let origin = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        std::thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !shared.is_stopped.load(SeqCst))
            {
                let shared = shared.clone();
                std::thread::spawn(move || converse(&shared, stream));
            }
        });
        origin
    }

    /// The URL of `path`, which has no leading `/`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    pub fn hook(&self, hook: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) {
        *self.shared.hook.lock().unwrap() = Some(Arc::new(hook));
    }

    /// While stalled, it takes requests and says nothing.
    pub fn stall(&self, is_stalled: bool) {
        self.shared.is_stalled.store(is_stalled, SeqCst);
    }

    /// The bytes of bodies sent since this was last called.
    pub fn take_sent(&self) -> u64 {
        self.shared.sent.swap(0, SeqCst)
    }

    /// The requests since this was last called.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, SeqCst);
        self.stall(false);
        TcpStream::connect(self.address).ok();
    }
}

fn read_request(reader: &mut impl BufRead) -> Option<Request> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (method, target) = first.rsplit_once(' ')?.0.split_once(' ')?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = Vec::new();
    let len = headers.get("content-length").map_or(Some(0), |len| len.parse().ok())?;
    reader.take(len).read_to_end(&mut body).ok()?;
    let path = percent_decode_str(path).decode_utf8_lossy().into_owned();
    Some(Request { method: method.to_owned(), path, query: query.to_owned(), headers, body })
}

fn index_page(directory: &Path) -> io::Result<Reply> {
    let mut page = String::from("<html><a href=\"../\">..</a>\n");
    for entry in std::fs::read_dir(directory)? {
        let (name, slash) =
            entry.map(|entry| (entry.file_name(), if entry.path().is_dir() { "/" } else { "" }))?;
        let name = utf8_percent_encode(&name.to_string_lossy(), NON_ALPHANUMERIC).to_string();
        page += &format!("<a href=\"{name}{slash}\">entry</a>\n");
    }
    Ok(Reply::new(200, page).with("content-type", "text/html"))
}

/// What a well-behaved server over `root` answers.
pub fn honest_reply(root: &Path, request: &Request) -> io::Result<Reply> {
    let path = root.join(request.path.trim_start_matches('/'));
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        return match request.path.ends_with('/') {
            true => index_page(&path),
            false => Ok(Reply::new(301, "").with("location", format!("{}/", request.path))),
        };
    }
    let size = metadata.len();
    let tag = format!("\"{:x}-{:x}-{size:x}\"", metadata.mtime(), metadata.mtime_nsec());
    let mut reply = Reply::new(200, "").with("etag", tag).with("accept-ranges", "bytes");
    if request.method == "HEAD" {
        return Ok(reply.with("content-length", size));
    }
    let mut span = 0..size;
    if let Some((first, last)) =
        request.headers.get("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'))
    {
        span =
            first.parse().unwrap_or(0)..last.parse().map_or(size, |last: u64| size.min(last + 1));
        if span.is_empty() {
            return Ok(Reply::new(416, "").with("content-range", format!("bytes */{size}")));
        }
        reply = Reply { status: 206, ..reply }
            .with("content-range", format!("bytes {}-{}/{size}", span.start, span.end - 1));
    }
    reply.body = vec![0; (span.end - span.start) as usize];
    File::open(path)?.read_exact_at(&mut reply.body, span.start)?;
    Ok(reply)
}

fn converse(shared: &Shared, mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    while let Some(request) = read_request(&mut reader).filter(|_| !shared.is_stopped.load(SeqCst))
    {
        shared.requests.lock().unwrap().push(request.clone());
        while shared.is_stalled.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let mut reply =
            honest_reply(&shared.root, &request).unwrap_or_else(|_| Reply::new(404, ""));
        let hook = shared.hook.lock().unwrap().clone();
        if let Some(hook) = hook {
            reply = hook(&request, reply);
        }
        if !reply.headers.contains_key("transfer-encoding") {
            reply
                .headers
                .entry("content-length".to_owned())
                .or_insert(reply.body.len().to_string());
        }
        let headers: String =
            reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream
            .write_all(format!("HTTP/1.1 {} Status\r\n{headers}\r\n", reply.status).as_bytes())?;
        let len = if request.method == "HEAD" {
            0
        } else {
            reply.cut_at.unwrap_or(usize::MAX).min(reply.body.len())
        };
        shared.sent.fetch_add(len as u64, SeqCst);
        stream.write_all(&reply.body[..len])?;
        if reply.cut_at.is_some() {
            break;
        }
    }
    Ok(())
}
