//! A step's bodies as requests, contexts, replies and values.

use serde_json::Value;

use super::reader::Trace;
use crate::base::error::{Error, Result};
use crate::protocol::{Exchange, Request, Response};
use crate::trace::*;

fn absent(step: &Step, what: &str) -> Error {
    let hint = match step.status {
        Status::Open => "it had not ended when the trace was last written",
        _ => "`retake steps` lists each step's kind",
    };
    Error::new(format!("this {} step has no {what}", step.kind.as_str())).hint(hint)
}

fn path(http: Option<&Http>) -> String {
    http.map(|http| http.path.clone()).unwrap_or_default()
}

impl Trace {
    /// A model step's request as the model saw it.
    pub fn request(&self, step: &Step) -> Result<Request> {
        let (protocol, body) =
            step.protocol.zip(step.input).ok_or_else(|| absent(step, "request"))?;
        Ok(Request { protocol, path: path(step.http.as_deref()), body: self.body(body)?.into() })
    }

    /// A model step's response as the model sent it.
    pub fn response(&self, step: &Step) -> Result<Response> {
        let (protocol, body) =
            step.protocol.zip(step.output).ok_or_else(|| absent(step, "response"))?;
        Ok(Response { protocol, body: self.body(body)?.into() })
    }

    /// A model step's request as the agent sent it.
    pub fn agent_request(&self, step: &Step) -> Result<Request> {
        let Some((protocol, body)) = step.agent_protocol().zip(step.agent_side.input) else {
            return self.request(step);
        };
        Ok(Request { protocol, path: path(step.agent_http()), body: self.body(body)?.into() })
    }

    /// A model step's response as the agent got it.
    pub fn agent_response(&self, step: &Step) -> Result<Response> {
        let Some((protocol, body)) = step.agent_protocol().zip(step.agent_side.output) else {
            return self.response(step);
        };
        Ok(Response { protocol, body: self.body(body)?.into() })
    }

    /// A model step's reply, or `None` if none came.
    pub fn reply(&self, step: &Step) -> Result<Option<Reply>> {
        if step.protocol.is_none() || step.output.is_none() {
            return Ok(None);
        }
        Ok(Some(self.response(step)?.decode()))
    }

    /// All that the model saw at a model step, with history held by the server written out.
    pub fn context(&self, step: &Step) -> Result<Context> {
        Ok(self.whole_request(step)?.1)
    }

    /// The model's request with held history written out, and what it decodes to.
    pub fn whole_request(&self, step: &Step) -> Result<(Request, Context)> {
        self.with_history_inlined(step, self.request(step)?, Self::request, Self::response)
    }

    /// Like `whole_request`, for the request as the agent sent it.
    pub fn whole_agent_request(&self, step: &Step) -> Result<(Request, Context)> {
        self.with_history_inlined(
            step,
            self.agent_request(step)?,
            Self::agent_request,
            Self::agent_response,
        )
    }

    fn with_history_inlined(
        &self,
        step: &Step,
        request: Request,
        request_of: fn(&Self, &Step) -> Result<Request>,
        response_of: fn(&Self, &Step) -> Result<Response>,
    ) -> Result<(Request, Context)> {
        let context = request.decode()?;
        let Some(held) = &context.held else { return Ok((request, context)) };
        let mut earlier = Vec::new();
        let mut seen = foldhash::HashSet::default();
        let mut previous = step.previous;
        let mut oldest = step.origin();
        while let Some(id) = previous
            && seen.insert(id)
        {
            let call = self.try_step(id)?;
            let exchange =
                Exchange { request: request_of(self, &call)?, response: response_of(self, &call)? };
            let goes_on =
                matches!(held, HeldHistory::Items(_)) || exchange.request.decode()?.held.is_some();
            previous = if goes_on { call.previous } else { None };
            oldest = call.origin();
            earlier.push(exchange);
        }
        if let HeldHistory::Conversation(id) = held {
            earlier.extend(self.conversation_creation(id, oldest));
        }
        earlier.reverse();
        let whole = request.inline_history(&earlier)?;
        let mut context = whole.value.decode()?;
        context.reconstructed = true;
        // A request lists what it still refers to by itself, but it no longer names a conversation.
        if context.missing.is_empty() || matches!(held, HeldHistory::Conversation(_)) {
            context.missing.extend(whole.losses.into_iter().map(|loss| loss.text));
        }
        Ok((whole.value, context))
    }

    /// The call that made an OpenAI conversation, if it came shortly before the step `first`.
    fn conversation_creation(&self, conversation: &str, first: StepId) -> Option<Exchange> {
        const REACH: usize = 1000;
        let protocol = Protocol::OpenaiResponses;
        (0..first.seq).rev().take(REACH).find_map(|seq| {
            let call = self.try_step(StepId { seq, ..first }).ok()?;
            let path = &call.http.as_ref().filter(|h| h.path.ends_with("/conversations"))?.path;
            let response = Response { protocol, body: self.body(call.output?).ok()?.into() };
            let body = self.body(call.input?).ok()?.into();
            let request = Request { protocol, path: path.clone(), body };
            (response.decode().id? == conversation).then_some(Exchange { request, response })
        })
    }

    /// A context that holds only `pieces` of a model step's request. With `added_pieces` and
    /// `changed_pieces`, a pass over a whole run costs its distinct content, not its requests.
    pub fn partial_context(&self, step: &Step, pieces: &[PieceId]) -> Result<Context> {
        let protocol = step.protocol.ok_or_else(|| absent(step, "request"))?;
        Request {
            protocol,
            path: path(step.http.as_deref()),
            body: self.partial_body(pieces)?.into(),
        }
        .decode()
    }

    /// What a model step's request holds that the previous call of its conversation did not.
    pub fn added_context(&self, step: &Step) -> Result<Context> {
        let body = step.input.ok_or_else(|| absent(step, "request"))?;
        let since = step.previous.and_then(|previous| self.step(previous).input);
        self.partial_context(step, &self.added_pieces(body, since)?)
    }

    /// A body that holds JSON. Anything else comes back as a string.
    pub fn value(&self, body: BodyId) -> Result<Value> {
        let bytes = self.body(body)?;
        Ok(serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()))
    }

    /// A tool's arguments or result, a user's words or a state, as text. Empty if there is none.
    pub fn text(&self, body: Option<BodyId>) -> Result<String> {
        let Some(body) = body else { return Ok(String::new()) };
        let bytes = self.body(body)?;
        // JSON other than a string stays as it was written, so that no number is altered.
        Ok(serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// A body of HTTP as it was sent, or else its size if it is not text. Empty if there is none.
    pub fn body_text(&self, body: Option<BodyId>) -> Result<String> {
        let bytes = body.map(|body| self.body(body)).transpose()?.unwrap_or_default();
        let size = crate::base::text::bytes(bytes.len() as u64);
        Ok(String::from_utf8(bytes).unwrap_or_else(|_| format!("({size} that are not text)")))
    }
}
