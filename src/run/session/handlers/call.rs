//! A request, as the handlers pass it to each other.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

use crate::base::log;
use crate::run::coding::calls;
use crate::run::conversation::held::WholeRequest;
use crate::run::conversation::items::Item;
use crate::run::conversation::tracker::{CallNumber, ConversationId, ItemId, Link, Thread};
use crate::run::matching::{CallMatch, Closeness, RequestContent};
use crate::run::net::{aws, coding, headers, meaningful_headers, urls};
use crate::run::proxy::Incoming;
use crate::run::recorded::RecordedStep;
use crate::run::routing::Route;
use crate::run::service::InboundNumber;
use crate::run::session::Resumed;
use crate::secrets::{Masker, without_logprobs};
use crate::trace::{Doubt, Http, Step, StepId, conversation_name};
use bytes::Bytes;

pub struct MaskedRequest {
    pub number: CallNumber,
    /// The request as it came, secrets included.
    pub incoming: Arc<Incoming>,
    pub content: RequestContent,
    /// What the program calls the request's conversation.
    pub given_conversation: Option<String>,
    /// The given conversation, or else that of the inbound request which this request serves.
    pub conversation: Option<String>,
    pub inbound: Option<InboundNumber>,
    pub had_secrets: bool,
    /// `content` has the recorded results of frozen tools, in place of those that came.
    pub is_restored: bool,
}

impl MaskedRequest {
    pub fn new(number: CallNumber, incoming: Arc<Incoming>, masker: &mut Masker) -> Self {
        for secret in headers::secrets(&incoming.headers) {
            masker.learn(secret);
        }
        let mut request_headers = headers::kept_in_request(&incoming.headers);
        if incoming.is_from_tool() {
            request_headers.retain(|(name, _)| !meaningful_headers::is_meaningful(name));
            request_headers.extend(meaningful_headers::stored(&incoming.headers, masker));
        }
        let http = Http {
            method: incoming.method.to_string(),
            upstream: masker.mask_text(&incoming.upstream),
            path: masker.mask_text(&incoming.path),
            request_headers,
            credential: headers::credential_name(&incoming.headers),
            credential_digest: incoming
                .protocol
                .and_then(|_| headers::credential_digest(&incoming.headers)),
            aws_scope: aws::scope_of(&incoming.headers),
            ..Http::default()
        };
        // The server is the one to refuse a body that cannot be decoded, so it is kept as it came.
        let plain =
            coding::decode(&incoming.headers, &incoming.body).unwrap_or(incoming.body.clone());
        let mut masked = masker.mask(&plain);
        if incoming.protocol.is_some() {
            masked = without_logprobs(masked);
        }
        let (body, had_secrets) = match masked {
            Cow::Borrowed(_) => (plain.clone(), false),
            Cow::Owned(masked) => (Bytes::from(masked), true),
        };
        if incoming.protocol.is_some() {
            masker.note_stored(body.clone());
        }
        let conversation = headers::text(&incoming.headers, headers::CONVERSATION)
            .and_then(|name| conversation_name(&masker.mask_text(&urls::percent_decoded(name))));
        Self {
            number,
            given_conversation: conversation.clone(),
            conversation,
            inbound: None,
            incoming,
            content: RequestContent { http, protocol: None, body },
            had_secrets,
            is_restored: false,
        }
    }

    /// One of the headers by which a program says where a call comes from.
    pub fn origin_header(&self, name: &str) -> Option<String> {
        headers::text(&self.incoming.headers, name)
            .map(urls::percent_decoded)
            .filter(|it| !it.is_empty())
    }

    /// Says in the debug log what becomes of the request, and why.
    pub fn log(&self, route: Route, reason: impl Display, found: Option<&CallMatch>) {
        let fate = match route {
            Route::Replay => "replayed",
            Route::Send => "sent",
            Route::Diverge => "stopped",
        };
        let matched = found.map_or(String::new(), |found| {
            let how = match found.closeness {
                Closeness::Exact => "exactly",
                Closeness::Drifted => "but for what may vary",
                Closeness::ResultsAside => "but for tool results",
            };
            format!(" (it is step {}, {how})", found.recorded.number)
        });
        let number = self.number;
        let bytes = self.content.body.len();
        let request = self.content.describe();
        log::debug(format_args!(
            "call {number}: {request}, {bytes} bytes: {fate}, because {reason}{matched}"
        ));
    }
}

/// A tool's result or a user's words, where a request carries them for the first time.
pub struct NewItem {
    pub step: Step,
    pub id: ItemId,
    pub item: Item,
    /// A tool's arguments.
    pub arguments: serde_json::Value,
}

/// A model call, with all that has been found out about it.
pub struct ModelCall {
    pub masked: MaskedRequest,
    pub request: WholeRequest,
    pub link: Link,
    pub conversation: ConversationId,
    /// Why its conversation is only a guess.
    pub doubt: Option<Doubt>,
    pub agent: String,
    /// The tool that it comes from, if it is a sub-agent's.
    pub parent: Option<StepId>,
    pub is_inside_new_tool: bool,
    pub quotes_live_reply: bool,
    pub found: Option<CallMatch>,
    /// The origin of the recorded call that it stands for.
    pub origin: Option<StepId>,
    pub new_items: Vec<NewItem>,
    /// This is set for the first call of a resumed agent.
    pub resumed: Option<Resumed>,
}

impl ModelCall {
    pub fn recorded(&self) -> Option<&RecordedStep> {
        self.found.as_ref().map(|found| &found.recorded)
    }

    pub fn is_from_coding_agent(&self) -> bool {
        calls::sender(&self.masked.incoming.headers).is_some()
    }

    /// The call whose reply this one follows.
    pub fn previous(&self) -> Option<StepId> {
        self.resumed.as_ref().map_or(self.link.previous(), |resumed| resumed.previous)
    }

    pub fn is_inexact(&self) -> bool {
        self.found.as_ref().is_some_and(|found| found.closeness != Closeness::Exact)
    }

    /// What the call passes on to those that continue it, once `step` stands for it.
    pub fn thread(&self, step: &Step, live: bool, edits_seen: usize) -> Thread {
        Thread {
            step: step.id,
            previous: self.previous(),
            parent: self.parent,
            input: step.input,
            agent: self.agent.clone(),
            conversation: self.conversation,
            conversation_name: self.link.conversation_name.clone(),
            live,
            edits_seen,
        }
    }
}
