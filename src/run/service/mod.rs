//! Services: programs that answer HTTP requests, and so have many conversations in one run.
//!
//! A recording keeps each inbound request as an effect. The program's hooks report it, or it comes
//! through the `front` port. A rerun starts a copy of the service, and `resend` plays its clients.

pub mod credentials;
pub mod front;
pub mod listener;
pub mod passed_on;
pub mod resend;
pub mod values;

use bytes::Bytes;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::net::Received;
use crate::base::text::one_line;

/// Of a response, this much is kept.
pub const KEPT_OF_RESPONSE: usize = 1 << 20;

/// The number by which a run knows an inbound request.
pub type InboundNumber = u64;

/// An inbound request, secrets included.
#[derive(Debug, Clone)]
pub struct InboundRequest {
    pub method: String,
    pub path: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The port is zero if it is not known.
    pub port: u16,
    /// The body is absent until it has been read.
    pub body: Option<Bytes>,
}

/// What the front port and the sender of recorded requests tell a session.
pub enum ServiceNotice {
    /// A request has come to the front port. `tied` is dropped once it is known whose it is.
    Arrived {
        request: InboundRequest,
        tied: oneshot::Sender<()>,
        answer: oneshot::Sender<InboundNumber>,
    },
    /// The recorded request at this position is due. The answer is what to send.
    Due {
        position: usize,
        answer: oneshot::Sender<(InboundNumber, InboundRequest)>,
    },
    /// `saved` is dropped once the session has dealt with it.
    Answered {
        number: InboundNumber,
        response: Received,
        saved: oneshot::Sender<()>,
    },
    Activity(oneshot::Sender<Activity>),
}

/// Whether a rerun's program is at work.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    /// How many requests and hooks it has made.
    pub heard: usize,
    /// The program waits for a model, or runs a tool.
    pub is_busy: bool,
    /// The requests that were sent have more to do, as far as the recording and the replies show.
    pub expects_more: bool,
}

/// What a rerun's service answered to a recorded request. Its texts are masked, and untrusted.
#[derive(Debug, Clone, Serialize)]
pub struct ServiceResponse {
    pub method: String,
    pub path: String,
    pub status: u16,
    pub body: String,
    pub recorded_status: u16,
    /// The run had left its recording by then.
    pub live: bool,
    /// It lacks the model's reply, although the recorded response had the recorded one.
    pub drops_reply: bool,
}

impl ServiceResponse {
    /// A title such as `POST /chat → 200`.
    pub fn title(&self) -> String {
        let status = if self.status == 0 { "no response".into() } else { self.status.to_string() };
        let title = format!("{} {} → {status}", self.method, one_line(&self.path, 200));
        match self.recorded_status {
            0 => title,
            recorded if recorded == self.status => title,
            recorded => format!("{title} (recorded: {recorded})"),
        }
    }
}

/// Whether a request with this method may change the service's state.
pub fn is_write(method: &str) -> bool {
    !matches!(method, "GET" | "HEAD" | "OPTIONS")
}

/// Sends one request on a connection of its own, and gives the response once its head has come.
async fn send(
    connection: TcpStream,
    request: http::Request<Full<Bytes>>,
) -> hyper::Result<http::Response<hyper::body::Incoming>> {
    let _ = connection.set_nodelay(true);
    let (mut sender, driver) =
        hyper::client::conn::http1::handshake(TokioIo::new(connection)).await?;
    tokio::spawn(driver.with_upgrades());
    sender.send_request(request).await
}

fn header_pairs(headers: &http::HeaderMap) -> Vec<(String, String)> {
    let as_text = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
        (name.as_str().to_owned(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    headers.iter().map(as_text).collect()
}

fn keep_start(kept: &mut Vec<u8>, chunk: &[u8]) {
    let room = KEPT_OF_RESPONSE.saturating_sub(kept.len());
    kept.extend_from_slice(&chunk[..chunk.len().min(room)]);
}
