//! One call through the proxy. Chunks reach the client as they arrive, and a copy is kept.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use tokio::sync::{mpsc, oneshot, watch};

use super::{Backlog, Incoming, Notice, Notices, Verdict};
use crate::protocol::Refusal;
use crate::run::control::{Console, Control, Event};
use crate::run::net::aws::AwsSigner;
use crate::run::net::client::{Clients, Download, Outgoing};
use crate::run::net::{Received, Served, headers};
use crate::trace::Protocol;

pub type Answer = http::Response<BoxBody<Bytes, io::Error>>;

const HUNG_UP: &str = "the client hung up";
const RUN_ENDED: &str = "the run ended during this call";
/// How long the bytes after a stream's last event are waited for, once the client has left.
const LINGER: Duration = Duration::from_millis(250);

pub struct Shared {
    pub notices: Notices,
    pub backlog: Backlog,
    pub waits: bool,
    pub waits_to_reply: bool,
    pub signs_of_paths: Vec<String>,
    pub control: Control,
    pub clients: Clients,
    pub calls: AtomicU64,
    /// How many calls have not ended.
    pub open: AtomicU64,
    pub stop: watch::Sender<bool>,
}

/// Marks an answer in place of which the connection is closed.
#[derive(Clone)]
pub struct NoAnswer;

pub fn respond(served: Served) -> Answer {
    let mut answer = Answer::new(Full::new(served.body).map_err(|never| match never {}).boxed());
    *answer.status_mut() =
        http::StatusCode::from_u16(served.status).unwrap_or(http::StatusCode::BAD_GATEWAY);
    *answer.headers_mut() = headers::to_map(&served.headers);
    if served.status == 0 {
        answer.extensions_mut().insert(NoAnswer);
    }
    answer
}

/// A body that ends when the sender of its chunks is dropped.
fn streamed_body() -> (mpsc::Sender<io::Result<Frame<Bytes>>>, BoxBody<Bytes, io::Error>) {
    let (chunks, mut queued) = mpsc::channel(16);
    let stream = futures_util::stream::poll_fn(move |context| queued.poll_recv(context));
    (chunks, BoxBody::new(StreamBody::new(stream)))
}

pub fn ended() -> Served {
    Served::error(None, 503, "the run has ended")
}

/// Finding the credentials can take a while, in which the other calls must go on.
async fn signed(outgoing: Outgoing, signer: Option<AwsSigner>) -> Result<Outgoing, String> {
    let Some(signer) = signer else { return Ok(outgoing) };
    let signed = tokio::task::spawn_blocking(move || signer.sign(outgoing)).await;
    signed.map_err(|cause| cause.to_string())?.map_err(|error| error.to_string())
}

struct Call {
    shared: Arc<Shared>,
    number: u64,
    stopped: watch::Receiver<bool>,
    /// What the upstream speaks.
    protocol: Option<Protocol>,
    /// Whether the client has had a part of the response.
    streamed: bool,
}

pub async fn relay(shared: Arc<Shared>, incoming: Incoming, answer: oneshot::Sender<Answer>) {
    let number = shared.calls.fetch_add(1, Ordering::Relaxed);
    let stopped = shared.stop.subscribe();
    let mut call = Call { shared, number, stopped, protocol: incoming.protocol, streamed: false };
    call.shared.open.fetch_add(1, Ordering::Relaxed);
    call.run(incoming, answer).await;
    call.shared.open.fetch_sub(1, Ordering::Relaxed);
    call.notify(Notice::Closed { call: number }).await;
}

impl Call {
    async fn notify(&self, notice: Notice) {
        // The session stops only after the proxy has.
        let _ = self.shared.notices.send(notice).await;
    }

    async fn report(&self, received: Received) {
        let behind = self.shared.backlog.add(received.body.len());
        // Such a file must be read before the reply's tool can change it.
        let has_sign =
            |sign: &String| memchr::memmem::find(&received.body, sign.as_bytes()).is_some();
        let names_file = self.protocol.is_some() && self.shared.signs_of_paths.iter().any(has_sign);
        self.notify(Notice::Response { call: self.number, received, served: None }).await;
        if behind || names_file || self.streamed || self.shared.open.load(Ordering::Relaxed) > 1 {
            let (save, saved) = oneshot::channel();
            self.notify(Notice::Save(save)).await;
            let _ = saved.await;
        }
    }

    async fn run(&mut self, incoming: Incoming, mut answer: oneshot::Sender<Answer>) {
        let client_protocol = incoming.protocol;
        let is_from_tool = incoming.is_from_tool();
        let mut outgoing = incoming.passed_on();
        let mut signer = if incoming.is_readdressed() {
            AwsSigner::like_request(&incoming.headers)
        } else {
            None
        };
        self.shared.backlog.add(incoming.body.len());
        let (verdict, decided) = self.shared.waits.then(oneshot::channel).unzip();
        self.notify(Notice::Request { call: self.number, incoming: Box::new(incoming), verdict })
            .await;
        let mut held = false;
        let mut is_rewritten = false;
        if let Some(decided) = decided {
            match decided.await.unwrap_or_else(|_| Verdict::Serve(ended())) {
                Verdict::Serve(served) => {
                    let _ = answer.send(respond(served));
                    return;
                }
                Verdict::Stall => return self.wait_for(answer.closed()).await,
                Verdict::ServeUnfinished { served, patience } => {
                    return self.serve_unfinished(served, patience, answer).await;
                }
                Verdict::Send { instead, hold } => {
                    held = hold;
                    is_rewritten = instead.is_some();
                    if let Some((instead, protocol)) = instead {
                        outgoing = instead;
                        self.protocol = Some(protocol);
                        signer = None;
                    }
                }
            }
        }
        let started = Instant::now();
        let clients = &self.shared.clients;
        let sending = async { clients.send(signed(outgoing, signer).await?, started).await };
        let mut download = tokio::select! {
            download = sending => download,
            () = answer.closed() => Err(HUNG_UP.into()),
            _ = self.stopped.wait_for(|stop| *stop) => Err(RUN_ENDED.into()),
        };
        while let Ok(refused) = &mut download
            && is_rewritten
            && Refusal::may_have_status(refused.response.status().as_u16())
        {
            match self.after_refusal(refused, &mut answer).await {
                Verdict::Send { instead: Some((again, protocol)), hold } => {
                    held = hold;
                    self.protocol = Some(protocol);
                    download = tokio::select! {
                        download = self.shared.clients.send(again, Instant::now()) => download,
                        () = answer.closed() => Err(HUNG_UP.into()),
                        _ = self.stopped.wait_for(|stop| *stop) => Err(RUN_ENDED.into()),
                    };
                }
                Verdict::Serve(served) => {
                    let _ = answer.send(respond(served));
                    return;
                }
                // The refusal is the response. It has been read, so it can no longer be streamed.
                _ => {
                    held = true;
                    is_rewritten = false;
                }
            }
        }
        if self.shared.waits_to_reply && client_protocol.is_some() {
            let (catch_up, caught_up) = oneshot::channel();
            self.notify(Notice::CatchUp(catch_up)).await;
            let _ = caught_up.await;
        }
        match download.map(|download| download.for_tool(is_from_tool)) {
            Ok(download) if held => self.hold(download, answer).await,
            Ok(download) => self.pass_on(download, answer).await,
            Err(why) => {
                let served = if is_from_tool {
                    Served::no_answer()
                } else {
                    Served::error(client_protocol, 502, &why)
                };
                let has_left = why == HUNG_UP || why == RUN_ENDED;
                self.report(Received {
                    was_given_up: answer.is_closed(),
                    silence_before_hang_up: has_left.then(|| started.elapsed()),
                    ..Received::nothing(why, started)
                })
                .await;
                let _ = answer.send(respond(served));
            }
        }
    }

    /// Waits for `event`, or for the run's end.
    async fn wait_for(&mut self, event: impl Future) {
        tokio::select! {
            _ = event => {}
            _ = self.stopped.wait_for(|stop| *stop) => {}
        }
    }

    async fn serve_unfinished(
        &mut self,
        served: Served,
        patience: Duration,
        mut answer: oneshot::Sender<Answer>,
    ) {
        // A failure stands for a response of which nothing came.
        if served.status >= 300 {
            self.wait_for(tokio::time::timeout(patience, answer.closed())).await;
            let _ = answer.send(respond(served));
            return;
        }
        let (chunks, body) = streamed_body();
        let _ = chunks.send(Ok(Frame::data(served.body.clone()))).await;
        let _ = answer.send(respond(served).map(|_| body));
        self.wait_for(tokio::time::timeout(patience, chunks.closed())).await;
        // A clean end would pass the part off as the whole.
        let _ = chunks.send(Err(io::Error::other("the recorded response ends here"))).await;
    }

    /// Reads a refusal to its end, and asks the session whether the call is sent again.
    async fn after_refusal(
        &mut self,
        download: &mut Download,
        answer: &mut oneshot::Sender<Answer>,
    ) -> Verdict {
        while self.next(download, answer.closed()).await.is_ok_and(|chunk| chunk.is_some()) {}
        let (verdict, decided) = oneshot::channel();
        let received = download.received();
        self.notify(Notice::Refused { call: self.number, received, verdict }).await;
        decided.await.unwrap_or_else(|_| Verdict::Serve(ended()))
    }

    /// The next chunk, unless the client leaves or the run ends first.
    async fn next(
        &mut self,
        download: &mut Download,
        client_left: impl Future,
    ) -> Result<Option<Bytes>, String> {
        let control = &self.shared.control;
        let is_watched = control.console == Console::Captured;
        let next = async {
            let show = |text| control.tell(Event::Streaming(text));
            match self.protocol {
                Some(protocol) if is_watched => download.next_with_preview(protocol, show).await,
                _ => download.next().await,
            }
        };
        let why = tokio::select! {
            biased;
            chunk = next => return chunk,
            _ = client_left => HUNG_UP,
            _ = self.stopped.wait_for(|stop| *stop) => RUN_ENDED,
        };
        Err(download.give_up(why))
    }

    fn has_ended(&self, download: &Download) -> bool {
        download.has_all_bytes()
            || self.protocol.is_some_and(|protocol| download.has_ended(protocol))
    }

    async fn hold(&mut self, mut download: Download, mut answer: oneshot::Sender<Answer>) {
        while self.next(&mut download, answer.closed()).await.is_ok_and(|chunk| chunk.is_some()) {}
        let (served, decided) = oneshot::channel();
        self.notify(Notice::Response {
            call: self.number,
            received: download.received(),
            served: Some(served),
        })
        .await;
        let _ = answer.send(respond(decided.await.unwrap_or_else(|_| ended())));
    }

    async fn pass_on(&mut self, mut download: Download, answer: oneshot::Sender<Answer>) {
        // A response without a body is complete as soon as its head is sent.
        let mut reported = download.has_all_bytes().then_some(0);
        if reported.is_some() {
            self.report(download.received()).await;
        }
        let (chunks, body) = streamed_body();
        let mut head = Answer::new(body);
        *head.status_mut() = download.response.status();
        *head.headers_mut() = download.response.headers().clone();
        headers::strip_hop_by_hop(head.headers_mut());
        let _ = answer.send(head);
        let broken = loop {
            let client_left = async {
                chunks.closed().await;
                if reported.is_some() {
                    tokio::time::sleep(LINGER).await;
                }
            };
            let chunk = match self.next(&mut download, client_left).await {
                Ok(Some(chunk)) => chunk,
                end => break end.err(),
            };
            if reported.is_none() && self.has_ended(&download) {
                reported = Some(download.decoded_len());
                self.report(download.received()).await;
            }
            if chunks.send(Ok(Frame::data(chunk))).await.is_err() && reported.is_none() {
                break Some(download.give_up(HUNG_UP));
            }
            self.streamed = reported.is_none();
        };
        match reported {
            None => self.report(download.received()).await,
            Some(length) if length < download.decoded_len() => {
                let whole = download.received();
                self.report(Received { failure: None, silence_before_hang_up: None, ..whole }).await
            }
            Some(_) => {}
        }
        if let Some(why) = broken {
            // The server drops what it has not flushed when a body fails.
            tokio::time::sleep(Duration::from_millis(5)).await;
            let _ = chunks.send(Err(io::Error::other(why))).await;
        }
    }
}
