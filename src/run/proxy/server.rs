//! Listening, and turning away all but the run's own clients.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::JoinHandle;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::forward::{Forwarder, Forwarding};
use super::relay::{Answer, NoAnswer, Shared, respond};
use super::requests::{Request, Requests, refuse};
use super::tunnel::{Tunnel, Tunnels};
use super::{Backlog, Notices, URL_VARIABLE, variables};
use crate::base::error::{Error, Result, describe};
use crate::base::log;
use crate::base::os::sockets::Insiders;
use crate::run::control::{Control, Warning};
use crate::run::net::client::Clients;
use crate::run::net::dial::Connection;
use crate::run::net::routes::Routes;
use crate::run::net::urls::Address;
use crate::run::net::{self, Served, headers, kept_address};

const USER: &str = "retake";
/// Some clients send larger heads than a server's default allows, with cookies and tokens.
const MOST_HEADERS: usize = 256;

#[derive(Default)]
pub struct ProxySettings {
    /// Zero means any free port. With any other, the proxy keeps its address from run to run.
    pub port: u16,
    pub routes: Routes,
    /// No request goes out before the session's verdict.
    pub waits: bool,
    /// No model's reply reaches the client before the session has dealt with its request.
    pub waits_to_reply: bool,
    /// A reply with one of these texts may name a file that must be read before a tool changes it.
    pub signs_of_paths: Vec<String>,
    /// Without this, only the proxy's own address is served.
    pub forwarding: Option<Forwarding>,
}

pub struct Proxy {
    /// The proxy's unguessable address, which is all that a client needs to use it.
    pub url: String,
    pub port: u16,
    pub backlog: Backlog,
    token: String,
    forwarder: Option<Arc<Forwarder>>,
    stop: watch::Sender<bool>,
    thread: JoinHandle<()>,
}

struct Server {
    address: Address,
    token: String,
    requests: Requests,
    forward: Option<(Arc<Forwarder>, Tunnels)>,
}

/// How a connection's requests come.
#[derive(Clone)]
enum Entrance {
    Socket { client_port: u16 },
    Tunnel { address: Address, is_tls: bool },
}

impl Proxy {
    pub fn start(settings: ProxySettings, notices: Notices, control: &Control) -> Result<Self> {
        let ProxySettings { port, routes, waits, waits_to_reply, signs_of_paths, forwarding } =
            settings;
        let runtime = net::runtime()?;
        let busy = |cause| {
            Error::new(format!("cannot listen on port {port}: {}", describe(&cause)))
                .hint("choose another port")
        };
        let listener =
            runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port))).map_err(busy)?;
        let address = Address::from(listener.local_addr().map_err(busy)?);
        let token = match port {
            0 => kept_address::new_token()?,
            _ => kept_address::token(port, routes.upstreams())?,
        };
        let url = format!("http://{address}/{token}");
        let port = address.port;
        let network = forwarding.as_ref().map(|it| it.network.clone()).unwrap_or_default();
        let from_dotenv = network.names_from_dotenv().join(", ");
        if !from_dotenv.is_empty() {
            control.warn(Warning::Problem(
                Error::new(format!("using {from_dotenv} from .env"))
                    .hint("to use another value, set it in the environment"),
            ));
        }
        let forwarder = forwarding
            .map(|it| {
                Forwarder::new(it, (URL_VARIABLE, url.clone()), notices.clone()).map(Arc::new)
            })
            .transpose()?;
        let (stop, stopped) = watch::channel(false);
        let clients = Clients::new(network);
        let backlog = Backlog::default();
        let shared = Arc::new(Shared {
            notices,
            backlog: backlog.clone(),
            waits,
            waits_to_reply,
            signs_of_paths,
            control: control.clone(),
            clients,
            calls: AtomicU64::new(0),
            open: AtomicU64::new(0),
            stop: stop.clone(),
        });
        let server = Arc::new(Server {
            address,
            token: token.clone(),
            requests: Requests { url: url.clone(), routes, shared },
            forward: forwarder
                .clone()
                .map(|forwarder| (forwarder.clone(), Tunnels::new(forwarder))),
        });
        let thread = std::thread::spawn(move || {
            runtime.block_on(server.accept(listener, stopped));
            runtime.shutdown_background();
        });
        Ok(Self { url, port, backlog, token, forwarder, stop, thread })
    }

    /// The variables for its use as a forward proxy. The certificates are written to `folder`.
    pub fn forward_variables(&self, folder: &Path) -> Result<Vec<(String, String)>> {
        let Some(forwarder) = &self.forwarder else { return Ok(Vec::new()) };
        let url = format!("http://{USER}:{}@127.0.0.1:{}", self.token, self.port);
        variables::variables(&url, &forwarder.authority.pem(), &forwarder.settings.network, folder)
    }

    pub fn insiders(&self) -> Option<Insiders> {
        Some(self.forwarder.as_ref()?.insiders.clone())
    }

    /// Ends the calls that are still open, keeping what they got.
    pub fn stop(self) {
        self.stop.send_replace(true);
        let _ = self.thread.join();
    }
}

/// Compares digests of the two, because those compare in constant time.
fn is_same_secret(given: &[u8], own: &str) -> bool {
    blake3::hash(given) == blake3::hash(own.as_bytes())
}

impl Server {
    async fn accept(self: Arc<Self>, listener: TcpListener, mut stopped: watch::Receiver<bool>) {
        loop {
            let accepted = tokio::select! {
                _ = stopped.wait_for(|stop| *stop) => break,
                accepted = listener.accept() => accepted,
            };
            let Ok((stream, client)) = accepted else {
                // Out of descriptors, most likely: some will be freed.
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            self.clone().serve(Box::new(stream), Entrance::Socket { client_port: client.port() });
        }
        drop(stopped);
        // Each relay holds a receiver until it has reported.
        let stop = &self.requests.shared.stop;
        let _ = tokio::time::timeout(Duration::from_secs(5), stop.closed()).await;
    }

    fn serve(self: Arc<Self>, connection: Connection, entrance: Entrance) {
        let service = hyper::service::service_fn(move |request| {
            let handling = self.clone().handle(request, entrance.clone());
            async move {
                let answer = handling.await.unwrap_or_else(respond);
                match answer.extensions().get::<NoAnswer>() {
                    Some(_) => Err(std::io::Error::from(std::io::ErrorKind::ConnectionAborted)),
                    None => Ok(answer),
                }
            }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        let http = http.auto_date_header(false).max_headers(MOST_HEADERS);
        tokio::spawn(http.serve_connection(TokioIo::new(connection), service).with_upgrades());
    }

    async fn handle(
        self: Arc<Self>,
        request: Request,
        entrance: Entrance,
    ) -> Result<Answer, Served> {
        let (address, is_tls) = match entrance {
            Entrance::Tunnel { address, is_tls } => (address, is_tls),
            Entrance::Socket { client_port } => {
                let Some(authority) = request.uri().authority() else {
                    return self.handle_own(request).await;
                };
                let scheme = request.uri().scheme_str().unwrap_or("https");
                let address = Address::of(&format!("{scheme}://{authority}"));
                let address = address.ok_or_else(|| refuse(400, "the request names no server"))?;
                let is_tls = scheme == "https";
                self.check_credentials(&request)?;
                if request.method() == http::Method::CONNECT {
                    if let Some((forwarder, _)) = &self.forward
                        && forwarder.is_closed(&address)
                    {
                        return Err(refuse(502, &format!("nothing listens at {address}")));
                    }
                    let tunnel =
                        Tunnel { address, headers: request.headers().clone(), client_port };
                    tokio::spawn(self.open_tunnel(request, tunnel));
                    return Ok(Answer::default());
                }
                (address, is_tls)
            }
        };
        match &self.forward {
            Some((forwarder, _)) if address != self.address => {
                self.requests.forwarded(forwarder, request, &address, is_tls).await
            }
            _ => self.handle_own(request).await,
        }
    }

    fn check_credentials(&self, request: &Request) -> Result<(), Served> {
        let given = headers::text(request.headers(), "proxy-authorization");
        let given = given.and_then(|it| BASE64_STANDARD.decode(it.rsplit(' ').next()?).ok());
        let own = format!("{USER}:{}", self.token);
        if self.forward.is_some() && given.is_some_and(|given| is_same_secret(&given, &own)) {
            return Ok(());
        }
        let mut refusal = refuse(407, "use the whole address in HTTPS_PROXY, with its password");
        refusal.headers.push(("proxy-authenticate".into(), "Basic realm=\"retake\"".into()));
        Err(refusal)
    }

    async fn open_tunnel(self: Arc<Self>, request: Request, tunnel: Tunnel) {
        let (Ok(client), Some((_, tunnels))) = (hyper::upgrade::on(request).await, &self.forward)
        else {
            return;
        };
        let address = tunnel.address.clone();
        match tunnels.open(&tunnel, Box::new(TokioIo::new(client))).await {
            Ok(Some((http, is_tls))) => self.serve(http, Entrance::Tunnel { address, is_tls }),
            Ok(None) => {}
            Err(cause) => {
                log::debug(format_args!("proxy: the connection to {address} ended: {cause}"))
            }
        }
    }

    async fn handle_own(&self, request: Request) -> Result<Answer, Served> {
        let headers = request.headers();
        if headers.contains_key("origin") || headers.contains_key("sec-fetch-site") {
            return Err(refuse(403, "requests from a browser are refused"));
        }
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        let split = target.strip_prefix('/').and_then(|it| it.split_at_checked(self.token.len()));
        let Some((_, target)) =
            split.filter(|(token, _)| is_same_secret(token.as_bytes(), &self.token))
        else {
            return Err(refuse(404, "use the whole address that `retake record` sets or prints"));
        };
        let target = target.to_owned();
        self.requests.addressed_to_proxy(request, &target).await
    }
}
