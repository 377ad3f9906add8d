//! Matches requests with the recorded calls over HTTP. Each recorded call is used once.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::compare::{Comparison, Difference, Drift};
use super::content::RequestContent;
use super::ids::{Ids, ids_in};
use super::learn::distance;
use super::location::{BODY, URL};
use super::servers::{ServerFit, Servers};
use super::tolerance::Tolerance;
use crate::analysis::volatile::RunTime;
use crate::base::error::Result;
use crate::base::hash;
use crate::run::divergence::Divergence;
use crate::run::net::routes::Route;
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::trace::{Kind, Label, StepId};

/// So many calls are compared in search of a better fit, or of the one to name in a divergence.
const MOST_COMPARED: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Closeness {
    /// The bodies are equal byte for byte.
    Exact,
    /// The requests differ only in what may vary, and in the order of keys and tools.
    Drifted,
    /// The requests differ in tool results too.
    ResultsAside,
}

/// A request to find in the recording, with all that its search depends on.
pub struct CallQuery<'a> {
    pub request: &'a RequestContent,
    pub route: &'a Route,
    /// The parameters of its query that hold a provider's key, which a replay need not have.
    pub key_parameters: &'a [String],
    /// The name of its conversation, whose calls are preferred to others that are alike.
    pub conversation: Option<&'a str>,
    /// The origin of the model call that it continues.
    pub continues: Option<StepId>,
    pub loosest: Closeness,
    /// The time of the rerun so far.
    pub now: &'a RunTime,
}

impl CallQuery<'_> {
    fn is_in_conversation_of(&self, call: &RecordedStep) -> bool {
        self.conversation == call.step.conversation.as_deref()
    }
}

#[derive(Debug, Clone)]
pub struct CallMatch {
    pub recorded: RecordedStep,
    pub closeness: Closeness,
    pub drift: Vec<Drift>,
    /// How the request's tool results differ from the recorded ones.
    pub changed_results: Vec<Divergence>,
}

/// A request as values, at one closeness.
struct Values {
    url: Value,
    body: Value,
}

impl Values {
    /// Gives `None` if the request has no tool results to set aside.
    fn of(
        request: &RequestContent,
        closeness: Closeness,
        key_parameters: &[String],
        tolerance: &Tolerance,
    ) -> Option<Self> {
        let url = tolerance.considered(URL, request.url_value(key_parameters));
        let mut body = tolerance.considered(BODY, request.body_value());
        if closeness == Closeness::ResultsAside {
            body = request.without_results(&body)?;
        }
        Some(Self { url, body })
    }

    /// The query is left to the comparison, since which of its values count depends on the request.
    fn shape(&self, tolerance: &mut Tolerance) -> u64 {
        hash((tolerance.shape("url/path", &self.url["path"]), tolerance.shape(BODY, &self.body)))
    }

    fn compare_with(&self, actual: &Self, tolerance: &Tolerance, now: &RunTime) -> Comparison {
        tolerance.compare(&[(URL, &self.url, &actual.url), (BODY, &self.body, &actual.body)], now)
    }
}

/// A recorded call that a request could be. The least rank is the best.
struct Candidate {
    call: RecordedStep,
    fingerprint: blake3::Hash,
    comparison: Comparison,
    server: ServerFit,
    new_id_pairs: usize,
}

pub struct CallMatcher {
    recording: Arc<RecordedBranch>,
    servers: Servers,
    unused: BTreeSet<usize>,
    /// For each closeness that has been needed, the numbers of the calls by their hash.
    indexes: HashMap<Closeness, HashMap<u64, Vec<usize>>>,
    /// The last answer to each GET, because a poll may be repeated more often than it was.
    last_reads: HashMap<(Route, blake3::Hash), CallMatch>,
}

impl CallMatcher {
    pub fn new(recording: Arc<RecordedBranch>, servers: Servers) -> Self {
        let mut unused = BTreeSet::new();
        for RecordedStep { number, step } in recording.all() {
            if step.http.is_some() && !step.has(Label::Driven) {
                unused.insert(number);
            }
        }
        Self {
            recording,
            servers,
            unused,
            indexes: Default::default(),
            last_reads: Default::default(),
        }
    }

    pub fn unused(&self) -> impl Iterator<Item = RecordedStep> + '_ {
        self.unused.iter().filter_map(|number| self.recording.get(*number))
    }

    pub fn next_model_call(&self) -> Option<RecordedStep> {
        self.unused().find(|call| call.step.kind == Kind::Model)
    }

    pub fn is_unused(&self, number: usize) -> bool {
        self.unused.contains(&number)
    }

    pub fn mark_used(&mut self, number: usize) {
        self.unused.remove(&number);
    }

    /// The closest unused call that the request matches, and of those that are alike the first.
    pub fn take(
        &mut self,
        query: &CallQuery,
        tolerance: &mut Tolerance,
    ) -> Result<Option<CallMatch>> {
        let request = query.request;
        let read =
            (request.http.method == "GET").then(|| (query.route.clone(), request.fingerprint()));
        let Some(found) = self.find(query, tolerance)? else {
            return Ok(read.and_then(|read| self.last_reads.get(&read).cloned()));
        };
        self.mark_used(found.recorded.number);
        if let Some(read) = read {
            self.last_reads.insert(read, found.clone());
        }
        Ok(Some(found))
    }

    fn find(&mut self, query: &CallQuery, tolerance: &mut Tolerance) -> Result<Option<CallMatch>> {
        let mut ids = ids_in(&query.request.body);
        ids.extend(ids_in(query.request.http.path.as_bytes()));
        for closeness in [Closeness::Exact, Closeness::Drifted, Closeness::ResultsAside] {
            if closeness > query.loosest {
                break;
            }
            let candidates = self.candidates(query, closeness, &ids, tolerance)?;
            let Some(Candidate { call, mut comparison, .. }) = choose(candidates, closeness) else {
                continue;
            };
            tolerance.accept(&comparison, &ids);
            let recorded = self.request_of(&call)?;
            if closeness == Closeness::ResultsAside {
                // Drift is set back in the request itself, so it is located there.
                comparison = compare_requests(&recorded, query, tolerance);
            }
            let is_exact = recorded.body == query.request.body && comparison.drift.is_empty();
            let closeness = if is_exact { Closeness::Exact } else { closeness };
            let Comparison { differences, drift, .. } = comparison;
            let changed_results = differences.iter().map(|it| it.at_step(call.number)).collect();
            return Ok(Some(CallMatch { recorded: call, closeness, drift, changed_results }));
        }
        if tolerance.settings().learns_noise
            && let Some((call, comparison)) = self.nearest(query, tolerance)
            && tolerance.learn(call.number, &comparison, query.now)
        {
            let closeness = Closeness::Drifted;
            let (drift, changed_results) = (Vec::new(), Vec::new());
            return Ok(Some(CallMatch { recorded: call, closeness, drift, changed_results }));
        }
        Ok(None)
    }

    fn request_of(&self, call: &RecordedStep) -> Result<RequestContent> {
        RequestContent::of_step(&self.recording.trace, &call.step)
    }

    fn server_fit(&self, query: &CallQuery, call: &RecordedStep) -> ServerFit {
        self.servers.fit(query.route, server_of(call))
    }

    /// The numbers of the unused calls that have this hash at this closeness.
    fn look_up(
        &mut self,
        closeness: Closeness,
        wanted: u64,
        tolerance: &mut Tolerance,
    ) -> Result<Vec<usize>> {
        if !self.indexes.contains_key(&closeness) {
            let mut index = HashMap::<_, Vec<_>>::default();
            for call in self.unused() {
                let request = self.request_of(&call)?;
                let key = match closeness {
                    Closeness::Exact => Some(hash(request.fingerprint())),
                    _ => Values::of(&request, closeness, &[], tolerance)
                        .map(|it| it.shape(tolerance)),
                };
                if let Some(key) = key {
                    index.entry(key).or_default().push(call.number);
                }
            }
            self.indexes.insert(closeness, index);
        }
        let numbers = self.indexes.get_mut(&closeness).and_then(|index| index.get_mut(&wanted));
        let Some(numbers) = numbers else { return Ok(Vec::new()) };
        numbers.retain(|number| self.unused.contains(number));
        Ok(numbers.clone())
    }

    /// The calls that the request matches at this closeness, until one fits that none could beat.
    fn candidates(
        &mut self,
        query: &CallQuery,
        closeness: Closeness,
        ids: &Ids,
        tolerance: &mut Tolerance,
    ) -> Result<Vec<Candidate>> {
        let (request, keys) = (query.request, query.key_parameters);
        let (wanted, actual) = match closeness {
            Closeness::Exact => (hash(request.fingerprint()), None),
            _ => match Values::of(request, closeness, keys, tolerance) {
                Some(values) => (values.shape(tolerance), Some(values)),
                None => return Ok(Vec::new()),
            },
        };
        let mut candidates = Vec::new();
        let mut numbers = self.look_up(closeness, wanted, tolerance)?;
        // Two users can send the very same request, and each must get their own reply.
        if query.conversation.is_some() {
            numbers.sort_by_cached_key(|number| {
                self.recording.get(*number).is_none_or(|call| !query.is_in_conversation_of(&call))
            });
        }
        for number in numbers {
            let Some(call) = self.recording.get(number) else { continue };
            let server = self.server_fit(query, &call);
            if server == ServerFit::Other || call.step.agent_protocol() != request.protocol {
                continue;
            }
            let recorded = self.request_of(&call)?;
            let comparison = match &actual {
                None if (&recorded.body, &recorded.http.path)
                    == (&request.body, &request.http.path) =>
                {
                    Comparison::default()
                }
                None => continue,
                Some(actual) => match Values::of(&recorded, closeness, keys, tolerance) {
                    Some(values) => values.compare_with(actual, tolerance, query.now),
                    None => continue,
                },
            };
            let Ok(new_id_pairs) = tolerance.judge(&comparison, ids, true) else { continue };
            let fingerprint = recorded.fingerprint();
            candidates.push(Candidate { call, fingerprint, comparison, server, new_id_pairs });
            let is_best = (server, new_id_pairs) == (ServerFit::Same, 0);
            if closeness != Closeness::ResultsAside
                && (is_best || candidates.len() >= MOST_COMPARED)
            {
                break;
            }
        }
        Ok(candidates)
    }

    /// The unused call that the request most resembles, and how the two differ.
    fn nearest(
        &self,
        query: &CallQuery,
        tolerance: &Tolerance,
    ) -> Option<(RecordedStep, Comparison)> {
        let trace = &self.recording.trace;
        let alike = || {
            self.unused().filter(|call| {
                call.step.agent_protocol() == query.request.protocol
                    && self.server_fit(query, call) != ServerFit::Other
            })
        };
        let continues_the_same = |call: &RecordedStep| {
            call.step.previous.map(|previous| trace.step(previous).origin()) == query.continues
        };
        let own = alike().filter(|call| query.is_in_conversation_of(call));
        let mut calls: Vec<_> = own.filter(continues_the_same).take(MOST_COMPARED).collect();
        if calls.is_empty() {
            calls.extend(alike().filter(continues_the_same).take(MOST_COMPARED));
        }
        if calls.is_empty() {
            calls.extend(alike().take(1));
        }
        let compared = calls.into_iter().filter_map(|call| {
            let comparison = compare_requests(&self.request_of(&call).ok()?, query, tolerance);
            Some((call, comparison))
        });
        compared.min_by_key(|(_, comparison)| distance(&comparison.differences))
    }

    /// Says why a request matches nothing. A difference in one of `results`, which the request's
    /// tools gave, is named only if there is no other, since it may have been allowed.
    pub fn explain(
        &self,
        query: &CallQuery,
        results: &[&str],
        tolerance: &Tolerance,
    ) -> Divergence {
        let request = query.request;
        let is_a_result = |difference: &&Difference| {
            let text = difference.actual.as_ref().and_then(Value::as_str);
            text.is_some_and(|text| results.contains(&text))
        };
        let same_elsewhere = self.unused().take(MOST_COMPARED).find(|call| {
            self.server_fit(query, call) != ServerFit::Same
                && self.request_of(call).is_ok_and(|it| it.fingerprint() == request.fingerprint())
        });
        let mut other_server = same_elsewhere;
        if other_server.is_none() {
            match self.nearest(query, tolerance) {
                Some((call, comparison)) => {
                    let first = comparison.differences.iter().min_by_key(is_a_result).cloned();
                    let in_ids = || {
                        tolerance
                            .judge(&comparison, &ids_in(&request.body), true)
                            .err()
                            .map(|it| *it)
                    };
                    if let Some(difference) = first.or_else(in_ids) {
                        return difference.at_step(call.number);
                    }
                }
                None => {
                    other_server =
                        self.unused().find(|call| call.step.agent_protocol() == request.protocol);
                }
            }
        }
        match other_server {
            Some(call) => {
                let [recorded, actual] =
                    [server_of(&call), &request.http.upstream].map(Value::from);
                Divergence::between(call.number, "url/server", Some(&recorded), Some(&actual))
            }
            None => Divergence::instead_of(self.next_model_call().as_ref(), &request.describe()),
        }
    }
}

fn server_of(call: &RecordedStep) -> &str {
    call.step.agent_http().map_or("", |http| &http.upstream)
}

fn compare_requests(
    recorded: &RequestContent,
    query: &CallQuery,
    tolerance: &Tolerance,
) -> Comparison {
    let values = |request| Values::of(request, Closeness::Drifted, query.key_parameters, tolerance);
    match values(recorded).zip(values(query.request)) {
        Some((recorded, actual)) => recorded.compare_with(&actual, tolerance, query.now),
        None => Comparison::default(),
    }
}

/// The best candidate, unless choosing would be a guess that could swap two calls' answers.
fn choose(mut candidates: Vec<Candidate>, closeness: Closeness) -> Option<Candidate> {
    let best_server = candidates.iter().map(|candidate| candidate.server).min()?;
    candidates.retain(|candidate| candidate.server == best_server);
    let first = candidates.first()?;
    let results_tell_them_apart = closeness == Closeness::ResultsAside
        && candidates.iter().any(|other| other.fingerprint != first.fingerprint);
    let servers_tell_them_apart = best_server == ServerFit::Unknown
        && candidates.iter().any(|other| server_of(&other.call) != server_of(&first.call));
    if results_tell_them_apart || servers_tell_them_apart {
        return None;
    }
    candidates.into_iter().min_by_key(|candidate| candidate.new_id_pairs)
}
