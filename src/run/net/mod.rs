//! Reaching servers: where they are, which key they take, what may go there, and the HTTP client.

mod action_urls;
pub mod allowed;
pub mod aws;
pub mod client;
pub mod coding;
mod custom_headers;
pub mod dial;
pub mod headers;
pub mod kept_address;
pub mod known_providers;
pub mod live;
pub mod meaningful_headers;
pub mod providers;
pub mod routes;
pub mod settings;
mod signing;
pub mod traffic;
pub mod urls;

use std::time::Duration;

use bytes::Bytes;

use crate::base::error::{Error, Result};
use crate::protocol::{Response, error_body};
use crate::trace::Protocol;

/// A response as far as it came, with its content encoding undone.
#[derive(Debug, Clone, Default)]
pub struct Received {
    /// The status is zero if nothing came.
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub first_byte_ms: Option<u64>,
    pub duration_ms: u64,
    /// Why the response is not whole.
    pub failure: Option<String>,
    /// The client left before anything came, as it does at its time limit.
    pub was_given_up: bool,
    /// If the client left at any point before the end, how long nothing had come by then.
    pub silence_before_hang_up: Option<Duration>,
}

/// A response that Retake gives itself.
#[derive(Debug, Clone)]
pub struct Served {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Served {
    pub fn new(status: u16, content_type: &str, body: Bytes) -> Self {
        Self { status, headers: vec![("content-type".into(), content_type.into())], body }
    }

    /// The client's connection is closed, as if the server could not be reached.
    pub fn no_answer() -> Self {
        Self { status: 0, headers: Vec::new(), body: Bytes::new() }
    }

    pub fn error(protocol: Option<Protocol>, status: u16, message: &str) -> Self {
        Self::new(
            status,
            "application/json",
            error_body(protocol, status, &format!("retake: {message}")),
        )
    }
}

impl From<Response> for Served {
    fn from(response: Response) -> Self {
        Self::new(200, response.content_type(), response.body)
    }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let built = tokio::runtime::Builder::new_current_thread().enable_all().build();
    built.map_err(|cause| {
        Error::new(format!("cannot start networking: {cause}"))
            .hint("raise the limit on open files")
    })
}
