//! A rerun's dealings with servers other than its model's: what is recorded, allowed and done.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use crate::analysis::effects::{Effect, Effects};
use crate::base::error::Result;
use crate::base::text::shared_start;
use crate::protocol::describe;
use crate::run::divergence::Divergence;
use crate::run::matching::{CallMatcher, CallQuery, RequestContent, Servers, Tolerance};
use crate::run::net::allowed::{Allowed, Peer};
use crate::run::net::known_providers::official_provider;
use crate::run::net::traffic::Nature;
use crate::run::net::urls;
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::trace::{Http, Label, Protocol, Status, attribute};

/// So many recorded requests are read in search of the closest.
const MOST_COMPARED: usize = 64;

/// The requests of the recorded run's tools. Each is used once.
pub struct RecordedRequests {
    /// The matcher knows each by its position here, from 1.
    requests: Vec<Effect>,
    recording: Arc<RecordedBranch>,
    matcher: CallMatcher,
}

fn http_of(request: &Effect) -> Option<&Http> {
    request.step.http.as_deref()
}

fn is_same_endpoint(one: &Http, other: &Http) -> bool {
    (&one.method, &one.upstream, urls::endpoint(&one.path))
        == (&other.method, &other.upstream, urls::endpoint(&other.path))
}

impl RecordedRequests {
    pub fn new(recording: &RecordedBranch, effects: &Effects) -> Self {
        let requests: Vec<_> = effects.all().iter().filter(|it| it.is_request()).cloned().collect();
        let steps = requests.iter().map(|request| request.step.clone()).collect();
        let recording =
            Arc::new(RecordedBranch::of_steps(&recording.trace, &recording.branch, steps));
        Self {
            matcher: CallMatcher::new(recording.clone(), Servers::default()),
            requests,
            recording,
        }
    }

    fn effect(&self, found: &RecordedStep) -> &Effect {
        &self.requests[found.number - 1]
    }

    fn unused(&self) -> impl Iterator<Item = &Effect> {
        self.matcher.unused().map(|found| self.effect(&found))
    }

    pub(super) fn take(
        &mut self,
        query: &CallQuery,
        tolerance: &mut Tolerance,
    ) -> Result<Option<Effect>> {
        Ok(self.matcher.take(query, tolerance)?.map(|found| self.effect(&found.recorded).clone()))
    }

    /// Takes the requests of the steps with these numbers, which the rerun has skipped.
    pub(super) fn take_under(&mut self, numbers: &BTreeSet<usize>) -> Vec<Effect> {
        let mut taken = Vec::new();
        for (position, request) in (1..).zip(&self.requests) {
            // A request that the program made before any model call lies under the first step too.
            if numbers.contains(&request.under) && request.step.parent.is_some() {
                self.matcher.mark_used(position);
                taken.push(request.clone());
            }
        }
        taken
    }

    /// Takes the first unused request of the step `number` that is `wanted`.
    fn take_first(&mut self, number: usize, wanted: impl Fn(&Http) -> bool) -> Option<Effect> {
        let fits = |it: &Effect| {
            it.under == number && it.step.parent.is_some() && http_of(it).is_some_and(&wanted)
        };
        let found = self.matcher.unused().find(|it| fits(self.effect(it)))?;
        self.matcher.mark_used(found.number);
        Some(self.effect(&found).clone())
    }

    /// Takes the step's next request with this method and server. Its path may hold a new id.
    pub(super) fn take_next_under(&mut self, number: usize, http: &Http) -> Option<Effect> {
        self.take_first(number, |it| (&it.method, &it.upstream) == (&http.method, &http.upstream))
    }

    pub(super) fn take_unused_under(&mut self, number: usize) -> Vec<Effect> {
        std::iter::from_fn(|| self.take_first(number, |_| true)).collect()
    }

    pub(super) fn has_unused_like(&self, http: &Http) -> bool {
        self.unused().filter_map(http_of).any(|recorded| is_same_endpoint(recorded, http))
    }

    /// The writes of the recording that the rerun has not made.
    pub(super) fn unmade_writes(&self) -> impl Iterator<Item = &Effect> {
        self.unused().filter(|request| {
            let writes = http_of(request)
                .is_some_and(|it| Nature::of(&it.method, &it.path, false) == Nature::Write);
            writes && request.step.status != Status::Open && !request.step.has(Label::Held)
        })
    }

    /// The recorded request to the same server that is most like this one, used or not.
    pub(super) fn closest(&self, request: &RequestContent) -> Option<(&Effect, RequestContent)> {
        let wanted = &request.http;
        let mut alike: Vec<_> =
            self.requests.iter().filter_map(|it| Some((it, http_of(it)?))).collect();
        alike.retain(|(_, http)| http.upstream == wanted.upstream && http.status != 0);
        let likeness =
            |http: &Http| (http.method == wanted.method, shared_start(&http.path, &wanted.path));
        let best = alike.iter().map(|(_, http)| likeness(http)).max()?;
        let best = alike.into_iter().filter(|(_, http)| likeness(http) == best).take(MOST_COMPARED);
        let read = best.filter_map(|(it, _)| {
            Some((it, RequestContent::of_step(&self.recording.trace, &it.step).ok()?))
        });
        let shared =
            |body: &[u8]| body.iter().zip(&request.body).take_while(|(a, b)| a == b).count();
        read.max_by_key(|(_, content)| shared(&content.body))
    }

    /// How a request that matches nothing differs from the recording, if one to its endpoint is
    /// left.
    pub(super) fn explain(&self, query: &CallQuery, tolerance: &Tolerance) -> Option<Divergence> {
        if !self.has_unused_like(&query.request.http) {
            return None;
        }
        let divergence = self.matcher.explain(query, &[], tolerance);
        let recorded = self.requests.get(divergence.step?.checked_sub(1)?)?;
        let path = format!("{} {}", recorded.step.name, divergence.path);
        Some(Divergence { step: Some(recorded.under), path, ..divergence })
    }
}

/// The servers to which the recording has requests, a model's or a tool's.
pub fn replayed_servers(recording: &RecordedBranch, effects: &Effects) -> HashSet<urls::Address> {
    let requests = effects.all().iter().filter(|it| it.is_request()).map(|it| it.step.clone());
    let steps = recording.all().map(|it| it.step).chain(requests);
    let mut servers: HashSet<_> =
        steps.filter_map(|step| urls::Address::of(&step.agent_http()?.upstream)).collect();
    // A call to a local server may have been recorded through a variable that led elsewhere.
    for protocol in Protocol::WIRE {
        if describe(protocol).connection.is_local
            && let Some(provider) = official_provider(protocol)
            && recording.all().any(|it| it.step.protocol == Some(protocol))
        {
            servers.extend(urls::Address::of(provider.url));
        }
    }
    servers
}

/// The servers to which the recording has connections, and no request that was read.
pub fn unread_servers(effects: &Effects) -> HashSet<urls::Address> {
    let connections = effects.all().iter().filter(|effect| effect.step.is(attribute::CONNECTION));
    let mut servers: HashSet<_> = connections
        .filter_map(|it| urls::Address::of(&format!("https://{}", it.step.name)))
        .collect();
    for http in effects.all().iter().filter_map(http_of) {
        urls::Address::of(&http.upstream).map(|server| servers.remove(&server));
    }
    servers
}

/// The servers that left their refresh token valid when the recording used it.
pub fn lasting_tokens(effects: &Effects) -> HashSet<urls::Address> {
    let refreshes = effects.all().iter().filter(|it| it.step.is(attribute::LASTING_TOKEN));
    refreshes.filter_map(|it| urls::Address::of(&format!("https://{}", it.step.name))).collect()
}

/// What may really be reached, and what has been.
#[derive(Default)]
pub struct OutsideAccess {
    pub(super) allowed: Allowed,
    written: HashSet<Peer>,
}

impl OutsideAccess {
    pub fn new(allowed: Allowed) -> Self {
        Self { allowed, written: HashSet::default() }
    }

    pub(super) fn note_write(&mut self, peer: Peer) {
        self.written.insert(peer);
    }

    pub(super) fn was_written(&self, peer: &Peer) -> bool {
        self.written.contains(peer)
    }
}
