//! Stands in front of a data server, and is slow or loses answers to order.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};

use crate::support::eventually;

#[derive(Default)]
pub struct Orders {
    /// Where the server is.
    pub port: AtomicU16,
    /// While this is set, no answer to `next` gets through.
    pub holds: AtomicBool,
    /// How many answers to `next` are to be lost, after the server has given them.
    pub loses: AtomicUsize,
    /// While this is set, everything is redirected to the server itself.
    pub redirects: AtomicBool,
    /// How many requests for `next` have come.
    pub nexts: AtomicUsize,
}

pub struct Relay {
    pub source: String,
    pub orders: Arc<Orders>,
}

fn pass(client: TcpStream, orders: &Orders) -> std::io::Result<()> {
    let port = orders.port.load(SeqCst);
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head)? > "\r\n".len() {}
    if orders.redirects.load(SeqCst) {
        let to = format!("http://127.0.0.1:{port}{}", head.split(' ').nth(1).unwrap());
        let reply = format!("HTTP/1.0 307 Moved\r\nLocation: {to}\r\n\r\n");
        return client.get_mut().write_all(reply.as_bytes());
    }
    let (mut server, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, Vec::new());
    server.write_all(head.replacen("HTTP/1.1", "HTTP/1.0", 1).as_bytes())?;
    std::io::copy(&mut server, &mut answer)?;
    if head.contains("/v1/session/next") {
        orders.nexts.fetch_add(1, SeqCst);
        eventually("the answer is let through", || !orders.holds.load(SeqCst));
        if orders.loses.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            answer.truncate(answer.len() - 10);
        }
    }
    client.get_mut().write_all(&answer)
}

impl Relay {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let source = format!("server+http://{}", listener.local_addr().unwrap());
        let relay = Self { source, orders: Arc::default() };
        let orders = relay.orders.clone();
        orders.port.store(port, SeqCst);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let orders = orders.clone();
                std::thread::spawn(move || pass(client, &orders));
            }
        });
        relay
    }
}
