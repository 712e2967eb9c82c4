//! The HTTP front: the data server's API, the tree, and metrics. `docs/server.md` describes it
//! for users.

mod api;
mod auth;
pub mod config;
pub mod data_root;
pub mod events;
pub mod metrics;
mod reply;
mod table;
mod tree;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{Method, StatusCode, request::Parts};
use axum::response::Response;
use tokio::net::{TcpListener, TcpSocket};

use crate::base::{Context, Result, task};
use crate::tree::Tree;
pub use api::About;
use api::Api;
pub use auth::Keys;
use events::Events;
use reply::Refusal;
pub use table::Limits;
use tree::Paths;

/// Every worker of a large job connects in the same instant. The kernel may allow fewer.
const BACKLOG: u32 = 4096;
/// How often idle sessions are looked for, unless they are to expire sooner.
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Connections inherit these two. The second ends those whose machine has vanished.
        socket.set_nodelay(true)?;
        socket.set_keepalive(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().at(format_args!("cannot listen on {address}"))
}

pub struct Server {
    tree: Arc<Tree>,
    keys: Keys,
    limits: Limits,
    api: Api,
    paths: Paths,
    answers: metrics::Answers,
}

impl Server {
    pub fn new(tree: Arc<Tree>, keys: Keys, limits: Limits, about: About, events: Events) -> Self {
        let api = Api::new(tree.datasets(), limits, about, events);
        let paths = Paths::new(tree.clone(), limits);
        Self { tree, keys, limits, api, paths, answers: Default::default() }
    }

    /// Answers until `stop`, and then until the requests that had begun are over.
    pub async fn run(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        let this = Arc::new(self);
        let service = answer.with_state(this.clone()).into_make_service();
        let sweeping = async {
            loop {
                tokio::time::sleep(SWEEP_EVERY.min(this.limits.session_idle)).await;
                this.api.sweep();
                this.paths.sweep();
            }
        };
        tokio::select! {
            served = axum::serve(listener, service).with_graceful_shutdown(stop) => Ok(served?),
            never = sweeping => never,
        }
    }

    /// The key is checked before anything else is looked at, so no route can be left open.
    async fn route(&self, request: &Parts) -> Result<Response, Refusal> {
        if !self.keys.admit(&request.headers) {
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized"));
        }
        let path = request.uri.path();
        match path.strip_prefix("/tree").filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(path) => self.paths.answer(request, path).await,
            None if request.method != Method::GET => Err(Refusal::method(&request.method)),
            None if path == "/metrics" => {
                let mut page = metrics::of_tree(self.tree.clone()).await?;
                page.add_server(&self.answers, self.api.sessions(), self.paths.sessions());
                Ok(page.into())
            }
            None => self.api.answer(request).await,
        }
    }
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (request, _) = request.into_parts();
    let routed = task::catch_panic(async { Ok(server.route(&request).await) }).await;
    let response = routed.map_err(Refusal::from).flatten().unwrap_or_else(|refusal| {
        if let Some(cause) = &refusal.cause {
            server.tree.note_failure(crate::tree::ROOT, Some(request.uri.path()), cause);
        }
        refusal.into()
    });
    server.answers.count(response.status());
    response
}
