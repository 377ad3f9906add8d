//! Listening, and turning away all but the run's own clients.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::JoinHandle;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

use super::relay::{self, Answer, Shared, respond};
use super::{Backlog, Incoming, Notice, Notices};
use crate::base::error::{Error, Result, describe};
use crate::base::{clock, limits, log, text};
use crate::protocol::detect;
use crate::run::control::Control;
use crate::run::net::routes::{Route, Routes};
use crate::run::net::{self, Served};

pub struct Proxy {
    /// Its unguessable address, which is all that a client needs to use it.
    pub url: String,
    pub backlog: Backlog,
    stop: watch::Sender<bool>,
    thread: JoinHandle<()>,
}

struct Server {
    url: String,
    token: String,
    routes: Routes,
    shared: Arc<Shared>,
}

impl Proxy {
    /// With `waits`, no request goes out before the session's verdict. Port 0 is any free one.
    pub fn start(
        port: u16,
        routes: Routes,
        notices: Notices,
        waits: bool,
        control: &Control,
    ) -> Result<Self> {
        let runtime = net::runtime()?;
        let busy = |cause| {
            Error::new(format!("cannot listen on port {port}: {}", describe(&cause)))
                .hint("choose another port")
        };
        let listener =
            runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port))).map_err(busy)?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)
            .map_err(|cause| Error::new(format!("the system gave no random bytes: {cause}")))?;
        let token = format!("/{:032x}", u128::from_be_bytes(secret));
        let url = format!("http://{}{token}", listener.local_addr().map_err(busy)?);
        let (stop, stopped) = watch::channel(false);
        let (clients, backlog) = (Default::default(), Backlog::default());
        let shared = Arc::new(Shared {
            notices,
            backlog: backlog.clone(),
            waits,
            control: control.clone(),
            clients,
            calls: AtomicU64::new(0),
            open: AtomicU64::new(0),
            stop: stop.clone(),
        });
        let server = Arc::new(Server { url: url.clone(), token, routes, shared });
        let thread = std::thread::spawn(move || {
            runtime.block_on(server.accept(listener, stopped));
            runtime.shutdown_background();
        });
        Ok(Self { url, backlog, stop, thread })
    }

    /// Ends the calls that are still open, keeping what they got.
    pub fn stop(self) {
        self.stop.send_replace(true);
        let _ = self.thread.join();
    }
}

impl Server {
    async fn accept(self: Arc<Self>, listener: TcpListener, mut stopped: watch::Receiver<bool>) {
        loop {
            let stream = tokio::select! {
                _ = stopped.wait_for(|stop| *stop) => break,
                accepted = listener.accept() => accepted,
            };
            let Ok((stream, _)) = stream else {
                // Out of descriptors, most likely: some will be freed.
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let server = self.clone();
            let service = hyper::service::service_fn(move |request| {
                let server = server.clone();
                async move { Ok::<_, Infallible>(server.handle(request).await.unwrap_or_else(respond)) }
            });
            let mut http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                http.auto_date_header(false).serve_connection(TokioIo::new(stream), service),
            );
        }
        drop(stopped);
        // Each relay holds a receiver until it has reported.
        let _ = tokio::time::timeout(Duration::from_secs(5), self.shared.stop.closed()).await;
    }

    async fn handle(
        &self,
        request: http::Request<hyper::body::Incoming>,
    ) -> Result<Answer, Served> {
        let started = clock::now();
        let (head, body) = request.into_parts();
        let refuse = |status, why: &str| {
            log::debug(format_args!("proxy: refused a request with {status}: {why}"));
            Served::error(None, status, why)
        };
        if head.headers.contains_key("origin") || head.headers.contains_key("sec-fetch-site") {
            return Err(refuse(403, "requests from a browser are refused"));
        }
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        // Digests compare in constant time.
        let known = |(token, _): &(&str, &str)| {
            blake3::hash(token.as_bytes()) == blake3::hash(self.token.as_bytes())
        };
        let unknown = || refuse(404, "use the whole address that `retake record` sets or prints");
        let (_, target) =
            target.split_at_checked(self.token.len()).filter(known).ok_or_else(unknown)?;
        if net::headers::text(&head.headers, "upgrade")
            .is_some_and(|to| to.eq_ignore_ascii_case("websocket"))
        {
            return Err(refuse(426, "WebSockets are not recorded; use HTTP"));
        }
        let too_large = || {
            refuse(413, &format!("a request may be at most {}", text::bytes(limits::BODY as u64)))
        };
        if hyper::body::Body::size_hint(&body).lower() > limits::BODY as u64 {
            return Err(too_large());
        }
        let cut = |cause: Box<dyn std::error::Error + Send + Sync>| {
            if cause.is::<LengthLimitError>() {
                too_large()
            } else {
                refuse(400, "the request broke off")
            }
        };
        let body = Limited::new(body, limits::BODY).collect().await.map_err(cut)?.to_bytes();
        let Some((route, upstream, path)) = self.routes.resolve(target) else {
            let (answer, answered) = oneshot::channel();
            let _ = self
                .shared
                .notices
                .send(Notice::Own { path: target.into(), headers: head.headers, body, answer })
                .await;
            return answered.await.map(respond).map_err(|_| relay::ended());
        };
        let url = net::urls::join(&upstream, path);
        let method = head.method.as_str();
        let protocol = detect(method, path).or_else(|| detect(method, &url));
        let mut headers = head.headers;
        if matches!(route, Route::Elsewhere(_)) {
            // The client sees only the proxy, so it cannot know that it has changed servers.
            net::headers::strip_secrets(&mut headers);
        }
        let incoming = Incoming {
            method: head.method,
            route: route.clone(),
            upstream,
            path: path.into(),
            headers,
            body,
            protocol,
            started,
        };
        let (answer, answered) = oneshot::channel();
        // A task of its own, so that it can still report when the client hangs up.
        tokio::spawn(relay::relay(self.shared.clone(), incoming, answer));
        let mut answer = answered.await.map_err(|_| relay::ended())?;
        if answer.status().is_redirection()
            && let Some(location) = net::headers::text(answer.headers(), "location")
            && let Some(Ok(address)) =
                route.redirected(&self.url, &url, location).map(|it| it.parse())
        {
            answer.headers_mut().insert("location", address);
        }
        Ok(answer)
    }
}
