//! What a provider remembers between calls, kept here too, so that a request can be made whole.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::tracker::CallNumber;
use crate::base::error::Result;
use crate::protocol::json::Node;
use crate::protocol::{Decoder, Exchange, Request, Response};
use crate::trace::{Context, HeldHistory, Protocol};

/// For whole requests, and again for responses. The oldest are forgotten first.
const BUDGET: usize = 32 << 20;
const ENTRY_OVERHEAD: usize = 512;

/// A request as the agent sent it, and all that it stands for.
pub struct View {
    pub sent: Request,
    pub held: Option<HeldHistory>,
    /// With its held history written out.
    pub whole: Request,
    pub context: Context,
    /// The call whose reply it refers to.
    pub after: Option<CallNumber>,
    pub losses: Vec<crate::protocol::Loss>,
}

#[derive(Default)]
struct Shelf {
    entries: HashMap<String, (CallNumber, Arc<Exchange>)>,
    order: VecDeque<(CallNumber, Vec<String>, usize)>,
    bytes: usize,
}

impl Shelf {
    fn put(&mut self, call: CallNumber, names: Vec<String>, exchange: Exchange) {
        let size = exchange.request.body.len() + exchange.response.body.len() + ENTRY_OVERHEAD;
        while self.bytes + size > BUDGET
            && let Some((old, names, size)) = self.order.pop_front()
        {
            self.bytes -= size;
            for name in names {
                if self.entries.get(&name).is_some_and(|(call, _)| *call == old) {
                    self.entries.remove(&name);
                }
            }
        }
        let exchange = Arc::new(exchange);
        self.entries.extend(names.iter().map(|name| (name.clone(), (call, exchange.clone()))));
        self.order.push_back((call, names, size));
        self.bytes += size;
    }
}

#[derive(Default)]
pub struct Memory {
    histories: Shelf,
    items: Shelf,
    decoder: Decoder,
}

impl Memory {
    pub fn view(&mut self, sent: Request) -> Result<View> {
        let context = self.decoder.decode(&sent)?;
        let held = context.held.clone();
        let mut earlier: Vec<_> = match &held {
            Some(HeldHistory::AfterReply(id) | HeldHistory::Conversation(id)) => {
                Vec::from_iter(self.histories.entries.get(id))
            }
            Some(HeldHistory::Items(ids)) => {
                ids.iter().filter_map(|id| self.items.entries.get(id)).collect()
            }
            _ => {
                return Ok(View {
                    whole: sent.clone(),
                    sent,
                    held,
                    context,
                    after: None,
                    losses: Vec::new(),
                });
            }
        };
        earlier.dedup_by_key(|(call, _)| *call);
        let after = earlier
            .last()
            .map(|(call, _)| *call)
            .filter(|_| !matches!(held, Some(HeldHistory::Items(_))));
        let exchanges: Vec<_> =
            earlier.iter().map(|(_, exchange)| Exchange::clone(exchange)).collect();
        let whole = sent.inline_history(&exchanges)?;
        Ok(View {
            sent,
            held,
            context: whole.value.decode()?,
            whole: whole.value,
            after,
            losses: whole.losses,
        })
    }

    /// Keeps a call that succeeded, as the agent saw it.
    pub fn remember(
        &mut self,
        call: CallNumber,
        whole: &Request,
        held: Option<&HeldHistory>,
        response: &Response,
        reply_id: Option<String>,
    ) {
        if !matches!(held, Some(HeldHistory::AfterReply(_))) && !whole.may_be_held() {
            return;
        }
        let conversation =
            if let Some(HeldHistory::Conversation(id)) = held { Some(id.clone()) } else { None };
        let exchange = Exchange { request: whole.clone(), response: response.clone() };
        if whole.protocol == Protocol::OpenaiResponses {
            let request = Request { body: Bytes::from_static(b"{}"), ..whole.clone() };
            self.items.put(call, response.ids(), Exchange { request, response: response.clone() });
        }
        self.histories.put(call, reply_id.into_iter().chain(conversation).collect(), exchange);
    }

    /// Keeps what a call that made an OpenAI conversation put into it.
    pub fn seed(&mut self, call: CallNumber, request: Bytes, response: Bytes) {
        let (protocol, id) = (Protocol::OpenaiResponses, Node::new(response.clone()).read("/id"));
        let exchange = Exchange {
            request: Request { protocol, path: String::new(), body: request },
            response: Response { protocol, body: response },
        };
        self.histories.put(call, Vec::from_iter(id.as_str().map(String::from)), exchange);
    }
}
