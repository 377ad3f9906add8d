//! Calls that Retake makes itself, with no agent behind them.

use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::Received;
use super::client::Clients;
use super::providers::{Choice, Destination};
use super::urls::upstream_for;
use crate::base::cancel::POLL;
use crate::base::error::{Error, Result};
use crate::protocol::{Request, Response};
use crate::run::control::{Control, Event, Warning};
use crate::run::edits::{Effect, SwappedCall};
use crate::trace::{Context, Protocol, Reply, Step};

/// The official clients give up after as long.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Caller {
    runtime: Runtime,
    clients: Clients,
}

async fn cancelled(control: &Control) {
    while !control.cancel.is_cancelled() {
        tokio::time::sleep(POLL).await;
    }
}

impl Caller {
    pub fn new() -> Result<Self> {
        Ok(Self { runtime: super::runtime()?, clients: Clients::default() })
    }

    /// Makes one attempt. If it is cancelled, what had arrived is kept.
    pub fn call(&self, to: &Destination, request: &Request, control: &Control) -> Received {
        let started = Instant::now();
        let outgoing = match to.outgoing(&request.path, request.body.clone()) {
            Ok(outgoing) => outgoing,
            Err(error) => return Received::nothing(error.to_string(), started),
        };
        let mut download = None;
        let whole = async {
            let download = download.insert(self.clients.send(outgoing, started).await?);
            let show = |text| control.tell(Event::Streaming(text));
            while download.next_with_preview(request.protocol, show).await?.is_some() {
                if download.has_ended(request.protocol) {
                    break;
                }
            }
            // What follows a stream's last event is kept, unless the server just holds on.
            while let Ok(Ok(Some(_))) = tokio::time::timeout(5 * POLL, download.next()).await {}
            Ok(())
        };
        let result = self.runtime.block_on(async {
            tokio::select! {
                result = tokio::time::timeout(TIMEOUT, whole) => result.unwrap_or_else(|_| Err("no answer in 10 minutes".into())),
                () = cancelled(control) => Err("cancelled".into()),
            }
        });
        match (download, result.err()) {
            (Some(download), failure) => {
                let received = download.received();
                Received { failure: failure.or(received.failure.clone()), ..received }
            }
            (None, failure) => Received::nothing(failure.unwrap_or_default(), started),
        }
    }

    /// Waits as the official clients would after this attempt, and says whether to try again.
    pub fn wait_to_retry(&self, received: &Received, attempt: u32, control: &Control) -> bool {
        let delay = received.retry_delay(attempt);
        delay.is_some_and(|delay| {
            self.runtime
                .block_on(async { tokio::time::timeout(delay, cancelled(control)).await.is_err() })
        })
    }
}

/// Live calls outside any trace, such as a judge's.
pub struct Asker {
    /// The upstream and the key, for the user to agree to.
    pub destination: String,
    to: Destination,
    model: String,
}

impl Asker {
    /// `model` is `NAME` or `PROVIDER/NAME`. A name that no provider claims goes where `like` went.
    pub fn new(model: &str, like: Option<&Step>) -> Result<Self> {
        Self::at(model, like, None)
    }

    /// Resolves `model` for a call made as `like` was, with `upstream` as the base URL if given.
    pub fn at(model: &str, like: Option<&Step>, upstream: Option<&str>) -> Result<Self> {
        let Choice { model, moved } = Choice::new(model, like, upstream)?;
        let recorded = like.and_then(|step| {
            let (protocol, http) = step.protocol.zip(step.http.as_deref())?;
            let url = upstream.map(|url| upstream_for(url, protocol, &http.path));
            let url = url.unwrap_or_else(|| Ok(http.upstream.clone()));
            Some(url.and_then(|url| Destination::recorded(step, &url)))
        });
        let to = moved.map(Ok).or(recorded.and_then(Result::transpose));
        let to = to.ok_or_else(|| {
            Error::new(format!("no provider is known for `{model}`"))
                .hint("write it as PROVIDER/NAME")
        })??;
        to.check_key()?;
        Ok(Self { destination: to.describe(), to, model })
    }

    pub fn ask(&self, context: &Context, control: &Control) -> Result<Reply> {
        let body = serde_json::to_vec(context).unwrap_or_default().into();
        let neutral = Request { protocol: Protocol::Neutral, path: String::new(), body };
        let request = neutral.translate(self.to.protocol, &self.model)?.value;
        let mut call = SwappedCall::new(request, &self.model, &Effect::default());
        let caller = Caller::new()?;
        let mut attempt = 0;
        loop {
            let received = caller.call(&self.to, &call.request, control);
            if let Some((_, told)) = call.adapt(&received) {
                control.warn(Warning::Adapted(told));
                continue;
            }
            if !caller.wait_to_retry(&received, attempt, control) {
                let reply =
                    Response { protocol: call.request.protocol, body: received.body }.decode();
                let status = (received.status >= 300).then(|| format!("HTTP {}", received.status));
                return match received.failure.or(reply.error.clone()).or(status) {
                    Some(error) => Err(Error::new(format!("{} failed: {error}", self.model))
                        .hint("check the model's name and the key")),
                    None => Ok(reply),
                };
            }
            attempt += 1;
        }
    }
}
