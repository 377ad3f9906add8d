//! The loopback server that an agent talks to. It moves bytes; a `Session` decides and records.

mod authority;
mod backlog;
mod forward;
mod relay;
mod requests;
mod server;
mod tunnel;
mod variables;

pub use backlog::Backlog;
use std::time::Duration;

use bytes::Bytes;
pub use forward::Forwarding;
use http::{HeaderMap, Method};
pub use relay::{Answer, respond};
pub use server::{Proxy, ProxySettings};
use tokio::sync::oneshot;
pub use variables::REMOVED_VARIABLES;

use super::control::Resume;
use super::net::allowed::Peer;
use super::net::client::Outgoing;
use super::net::routes::Route;
use super::net::{Received, Served, aws, headers, urls};
use super::service::ServiceNotice;
use crate::trace::Protocol;

/// The variable that holds the proxy's own address.
pub const URL_VARIABLE: &str = "RETAKE_URL";

/// A client's request for an upstream.
#[derive(Debug, Clone)]
pub struct Incoming {
    pub method: Method,
    pub route: Route,
    pub upstream: String,
    pub path: String,
    pub headers: HeaderMap,
    /// The body as it was on the wire.
    pub body: Bytes,
    pub protocol: Option<Protocol>,
    /// The request is for a port of this machine at which no server runs.
    pub nobody_listens: bool,
    pub started: i64,
}

impl Incoming {
    /// Whether the request is for a server other than a model's, and so takes no step of its own.
    pub fn is_from_tool(&self) -> bool {
        matches!(self.route, Route::Direct(_))
            && self.protocol.is_none()
            && !aws::is_bedrock_call(&self.upstream, &self.path, &self.headers)
    }

    /// Whether the request goes to another address than its client gave, which voids a signature.
    pub fn is_readdressed(&self) -> bool {
        !matches!(&self.route, Route::Direct(server) if *server == self.upstream)
    }

    /// The request as its upstream gets it, if nothing changes it.
    pub fn passed_on(&self) -> Outgoing {
        let mut headers = headers::for_upstream(&self.headers);
        let is_signed = aws::Signature::of(&self.headers).is_some() && !self.is_readdressed();
        if let Some(host) = self.headers.get("host")
            && (is_signed || self.is_from_tool())
        {
            // A signature may cover the host, and it need not be the address that was dialled.
            headers.insert("host", host.clone());
        }
        let method = self.method.clone();
        let url = urls::join(&self.upstream, &self.path);
        Outgoing { method, url, headers, body: self.body.clone() }
    }
}

/// What the proxy does with a request.
pub enum Verdict {
    Serve(Served),
    /// A tool's request gets nothing until its client gives up, as it did in the recording.
    Stall,
    /// A model call gets as much as had come when its agent gave it up in the recording. If the
    /// agent still waits after `patience`, the response fails.
    ServeUnfinished {
        served: Served,
        patience: Duration,
    },
    Send {
        /// What is sent in place of the client's own request.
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
    /// The server has refused a request that Retake wrote. The client has had nothing yet.
    Refused {
        call: u64,
        received: Received,
        verdict: oneshot::Sender<Verdict>,
    },
    /// The sender is dropped once all that came before is in the file.
    Save(oneshot::Sender<()>),
    /// The sender is dropped once all that came before has been dealt with.
    CatchUp(oneshot::Sender<()>),
    /// A program wants a connection that is not read. The wall names the `program` that went round
    /// the proxy.
    Connection {
        peer: Peer,
        program: Option<String>,
        answer: oneshot::Sender<bool>,
    },
    /// A rerun wants to use a refresh token that the server may replace.
    Refresh {
        address: urls::Address,
        answer: oneshot::Sender<bool>,
    },
    /// The server gave an access token, and left the refresh token as it was.
    TokenLasts(urls::Address),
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
    /// The user's answer to the pause of this conversation.
    Resumed {
        conversation: Option<String>,
        resume: Resume,
    },
    Service(ServiceNotice),
    Stdin(Vec<u8>),
    Stop,
}

pub type Notices = tokio::sync::mpsc::Sender<Notice>;
