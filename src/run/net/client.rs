//! One HTTP call to an upstream, read chunk by chunk and kept.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, Method};
use reqwest::{Certificate, Client, ClientBuilder};
use rustls::crypto::CryptoProvider;

use super::coding::Decoder;
use super::settings::NetworkSettings;
use super::urls::{is_loopback, origin};
use super::{Received, headers};
use crate::base::config::variable;
use crate::protocol::{Response, stream_has_ended};
use crate::trace::Protocol;

const UNKNOWN_CA: &str = " (to trust a private CA, set SSL_CERT_FILE to its PEM file)";
/// Inside a run, it holds the address of that run's forward proxy.
pub const PROXY_VARIABLE: &str = "RETAKE_PROXY";
const PREVIEW_INTERVAL: Duration = Duration::from_millis(100);
/// More than any event that ends a stream, which can repeat the whole reply.
const TAIL: usize = 1 << 20;

/// The upstream of the demo. No host has this name: each process serves it for itself, so that a
/// demo's trace can be forked later and elsewhere.
pub const SCRIPTED_MODEL: &str = "http://scripted-model.invalid";
static SCRIPTED_ADDRESS: OnceLock<fn() -> Option<SocketAddr>> = OnceLock::new();

pub fn serve_scripted_model(address: fn() -> Option<SocketAddr>) {
    SCRIPTED_ADDRESS.get_or_init(|| address);
}

fn located(url: &str) -> Option<String> {
    let path = url.strip_prefix(SCRIPTED_MODEL).filter(|path| path.starts_with('/'))?;
    Some(format!("http://{}{path}", SCRIPTED_ADDRESS.get()?()?))
}

#[derive(Debug, Clone)]
pub struct Outgoing {
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The HTTP clients. Each is built when first needed, since reading the system's certificates takes
/// a while.
#[derive(Default)]
pub struct Clients {
    settings: NetworkSettings,
    local: OnceLock<Result<Client, String>>,
    remote: OnceLock<Result<Client, String>>,
}

#[allow(deprecated, reason = "the provider that replaces ring takes minutes longer to build")]
pub fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn builder() -> ClientBuilder {
    // This fails only if a provider is installed already.
    let _ = cryptography().install_default();
    // Following a redirect would take the key to a server that it was not meant for.
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(30))
        .tcp_nodelay(true)
}

/// Retake itself can be a part of a recorded program, as `mcp-wrap` is.
fn through_enclosing_run(builder: ClientBuilder) -> ClientBuilder {
    match variable(PROXY_VARIABLE).and_then(|url| reqwest::Proxy::all(url).ok()) {
        Some(proxy) => builder
            .proxy(proxy.headers(headers::to_map(&[(headers::ACCEPTS_CA.into(), "1".into())]))),
        None => builder,
    }
}

/// The innermost cause. The outer ones repeat the URL, which can hold a key.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source())
            .last();
    innermost
        .map(ToString::to_string)
        .unwrap_or_default()
        .split(" (os error")
        .next()
        .unwrap_or_default()
        .to_lowercase()
}

impl Clients {
    pub fn new(settings: NetworkSettings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Waits for the response's head. An error is a reason, in words for the user.
    pub async fn send(&self, mut outgoing: Outgoing, started: Instant) -> Result<Download, String> {
        outgoing.url = located(&outgoing.url).unwrap_or(outgoing.url);
        let client = if outgoing.url.starts_with("http:") && is_loopback(&outgoing.url) {
            self.local.get_or_init(|| {
                let builder = builder().no_proxy().tls_certs_only([]);
                through_enclosing_run(builder).build().map_err(cause)
            })
        } else {
            self.remote.get_or_init(|| {
                let authorities = self.settings.authorities();
                let authorities =
                    authorities.iter().filter_map(|it| Certificate::from_der(it).ok());
                let mut builder = through_enclosing_run(builder().tls_certs_merge(authorities));
                for proxy in self.settings.proxies() {
                    builder = builder.proxy(proxy);
                }
                builder.build().map_err(cause)
            })
        };
        let Outgoing { method, url, headers, body } = outgoing;
        let unreachable = |why: String| {
            let hint = if why.contains("unknownissuer") { UNKNOWN_CA } else { "" };
            format!("cannot reach {}: {why}{hint}", origin(&url))
        };
        let mut request =
            client.clone().map_err(unreachable)?.request(method.clone(), &url).headers(headers);
        if !body.is_empty() || matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            request = request.header("content-length", body.len()).body(body);
        }
        let response = request.send().await.map_err(|error| unreachable(cause(error)))?;
        let decoder = Decoder::new(response.headers());
        let remaining = response.content_length();
        Ok(Download {
            response,
            method,
            is_for_tool: false,
            decoder,
            remaining,
            started,
            first_byte_ms: None,
            previewed_length: 0,
            next_preview_at: started,
            last_heard: Instant::now(),
            silence_before_hang_up: None,
            failure: None,
        })
    }
}

pub struct Download {
    pub response: reqwest::Response,
    method: Method,
    is_for_tool: bool,
    decoder: Decoder,
    remaining: Option<u64>,
    started: Instant,
    first_byte_ms: Option<u64>,
    previewed_length: usize,
    next_preview_at: Instant,
    last_heard: Instant,
    silence_before_hang_up: Option<Duration>,
    failure: Option<String>,
}

impl Download {
    /// For a tool most headers are kept, and not only those that a model's client reads.
    pub fn for_tool(self, is_for_tool: bool) -> Self {
        Self { is_for_tool, ..self }
    }

    /// The next chunk as it was on the wire. An error means that the connection broke.
    pub async fn next(&mut self) -> Result<Option<Bytes>, String> {
        let chunk = self
            .response
            .chunk()
            .await
            .map_err(|error| self.fail(format!("the response broke off: {}", cause(error))))?;
        if let Some(chunk) = &chunk {
            self.last_heard = Instant::now();
            self.first_byte_ms.get_or_insert(self.started.elapsed().as_millis() as u64);
            self.remaining =
                self.remaining.map(|remaining| remaining.saturating_sub(chunk.len() as u64));
            if let Some(Err(cause)) = self.failure.is_none().then(|| self.decoder.push(chunk)) {
                self.fail(format!("the response was not kept whole: {cause}"));
            }
        }
        Ok(chunk)
    }

    pub fn fail(&mut self, why: String) -> String {
        self.failure.get_or_insert(why).clone()
    }

    /// Like `fail`, where the cause is that the client has left.
    pub fn give_up(&mut self, why: &str) -> String {
        if self.failure.is_none() {
            self.silence_before_hang_up = Some(self.last_heard.elapsed());
        }
        self.fail(why.into())
    }

    pub fn has_all_bytes(&self) -> bool {
        self.remaining == Some(0)
    }

    pub fn decoded_len(&self) -> usize {
        self.decoder.decoded().len()
    }

    /// Whether a client has all that it needs, though the connection may stay open.
    pub fn has_ended(&self, protocol: Protocol) -> bool {
        let bytes = self.decoder.decoded();
        stream_has_ended(protocol, &bytes[bytes.len().saturating_sub(TAIL)..])
    }

    /// Like `next`, and gives `show` the reply's text so far, at a pace that a person can read.
    /// Text that had to wait for its turn is shown even if the stream then pauses.
    pub async fn next_with_preview(
        &mut self,
        protocol: Protocol,
        show: impl FnOnce(String),
    ) -> Result<Option<Bytes>, String> {
        let length = self.decoded_len();
        if length == self.previewed_length || length > TAIL {
            return self.next().await;
        }
        let due = self.next_preview_at;
        if Instant::now() < due
            && let Ok(chunk) = tokio::time::timeout_at(due.into(), self.next()).await
        {
            return chunk;
        }
        self.previewed_length = length;
        self.next_preview_at = Instant::now() + PREVIEW_INTERVAL;
        // The TUI would show a preview of a finished reply as the start of the next one.
        if !self.has_all_bytes() && !self.has_ended(protocol) {
            let body = Bytes::copy_from_slice(self.decoder.decoded());
            let text = Response { protocol, body }.decode().text();
            if !text.is_empty() {
                show(text);
            }
        }
        self.next().await
    }

    pub fn received(&self) -> Received {
        let status = self.response.status().as_u16();
        let mut headers = if self.is_for_tool {
            headers::kept_for_tool(self.response.headers(), &self.method)
        } else {
            headers::kept_in_response(self.response.headers(), status)
        };
        headers.retain(|(name, _)| name != "content-encoding" || self.decoder.is_plain());
        Received {
            status,
            headers,
            body: Bytes::copy_from_slice(self.decoder.decoded()),
            first_byte_ms: self.first_byte_ms,
            duration_ms: self.started.elapsed().as_millis() as u64,
            failure: self.failure.clone(),
            was_given_up: false,
            silence_before_hang_up: self.silence_before_hang_up,
        }
    }
}

impl Received {
    pub fn nothing(why: String, started: Instant) -> Self {
        Self {
            failure: Some(why),
            duration_ms: started.elapsed().as_millis() as u64,
            ..Self::default()
        }
    }

    /// How long the official clients wait before attempt `attempt + 1`, if they make one.
    pub fn retry_delay(&self, attempt: u32) -> Option<Duration> {
        let header = |name| headers::value(&self.headers, name);
        let passing = matches!(self.status, 0 | 408 | 409 | 429 | 500..);
        if attempt >= 2 || !header("x-should-retry").map_or(passing, |word| word == "true") {
            return None;
        }
        let date = |text| {
            jiff::fmt::rfc2822::parse(text).ok().map(|at| {
                (at.timestamp().as_millisecond() - crate::base::clock::now()) as f64 / 1e3
            })
        };
        let millis = header("retry-after-ms").and_then(|text| text.parse::<f64>().ok());
        let asked = millis.map(|millis| millis / 1e3).or_else(|| {
            header("retry-after").and_then(|text| text.parse().ok().or_else(|| date(text)))
        });
        let seconds = asked.unwrap_or(0.5 * f64::from(1 << attempt));
        Duration::try_from_secs_f64(seconds.max(0.0)).ok().filter(|delay| delay.as_secs() <= 120)
    }
}
