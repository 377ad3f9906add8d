//! The loopback server that an agent talks to. It moves bytes; a `Session` decides and records.

mod backlog;
mod relay;
mod server;

pub use backlog::Backlog;
use bytes::Bytes;
use http::{HeaderMap, Method};
pub use server::Proxy;
use tokio::sync::oneshot;

use super::net::client::Outgoing;
use super::net::routes::Route;
use super::net::{Received, Served, headers, urls};
use crate::trace::Protocol;

/// A client's request for an upstream.
#[derive(Debug, Clone)]
pub struct Incoming {
    pub method: Method,
    pub route: Route,
    pub upstream: String,
    pub path: String,
    pub headers: HeaderMap,
    /// As it was on the wire.
    pub body: Bytes,
    pub protocol: Option<Protocol>,
    pub started: i64,
}

impl Incoming {
    /// The request as its upstream gets it, if nothing changes it.
    pub fn passed_on(&self) -> Outgoing {
        Outgoing {
            method: self.method.clone(),
            url: urls::join(&self.upstream, &self.path),
            headers: headers::for_upstream(&self.headers),
            body: self.body.clone(),
        }
    }
}

/// What the proxy does with a request.
pub enum Verdict {
    Serve(Served),
    Send {
        /// In place of the client's own request.
        instead: Option<(Outgoing, Protocol)>,
        /// The session wants the whole response first, and says what the client gets.
        hold: bool,
    },
}

/// What the proxy and the child's threads tell a session. Calls are numbered by the proxy.
pub enum Notice {
    /// Without `verdict`, the request is already on its way.
    Request {
        call: u64,
        incoming: Box<Incoming>,
        verdict: Option<oneshot::Sender<Verdict>>,
    },
    /// Comes before the client sees the end, so it precedes whatever the client does next. If more
    /// bytes follow a stream's last event, it comes again.
    Response {
        call: u64,
        received: Received,
        served: Option<oneshot::Sender<Served>>,
    },
    /// The sender is dropped once all that came before is in the file.
    Save(oneshot::Sender<()>),
    /// The call's connection is done with.
    Closed {
        call: u64,
    },
    /// A request for Retake itself: a hook, or telemetry.
    Own {
        path: String,
        headers: HeaderMap,
        body: Bytes,
        answer: oneshot::Sender<Served>,
    },
    Stdin(Vec<u8>),
    Stop,
}

pub type Notices = tokio::sync::mpsc::Sender<Notice>;
