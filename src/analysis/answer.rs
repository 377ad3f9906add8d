//! How a run ends: its last reply without the thinking, or the arguments of a call that only
//! carries a structured answer.
//!
//! A run that gives up in the middle of its work also ends on a call. Taking that call for an
//! answer could pass a check, so it takes both a sign in the request and the run's own behaviour.

use std::sync::Arc;

use serde_json::Value;

use crate::base::error::Result;
use crate::protocol::{ToolChoice, tool_choice};
use crate::store::Trace;
use crate::trace::*;

/// The answer tools of Pydantic AI, smolagents, Google's ADK and LiteLLM.
const ANSWER_TOOLS: [&str; 4] =
    ["final_result", "final_answer", "set_model_response", "json_tool_call"];
/// Pydantic AI has one tool for each of several output types.
const ANSWER_PREFIX: &str = "final_result_";
/// Pydantic AI gives an answer tool this description, whatever the user has named the tool.
const ANSWER_DESCRIPTION: &str = "The final response which ends this conversation";
/// The event by which a program says that a guardrail has rejected what came before.
const GUARDRAIL_TRIPPED: &str = "guardrail-tripped";
/// So many earlier calls are searched for one that ran side by side with the last.
const MOST_SIDE_BY_SIDE: usize = 16;

#[derive(Debug, Clone)]
pub struct Answer {
    /// The model step that gave the answer.
    pub step: Arc<Step>,
    pub number: usize,
    pub carrier: Carrier,
    pub text: String,
}

/// The part of a reply that is its answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Words,
    /// The arguments of the reply's call with this index.
    Call(usize),
}

impl Carrier {
    /// Reads the answer from a reply. There is none if the model only thought, or wrote arguments
    /// that are not JSON.
    pub fn read(self, reply: &Reply) -> Option<String> {
        let Self::Call(index) = self else { return reply.words() };
        let arguments = &reply.calls().nth(index)?.arguments;
        let value: Value = serde_json::from_str(arguments).ok()?;
        // A check for `Zürich` must find it also where the model has escaped the letter.
        if arguments.contains("\\u") || arguments.contains("\\/") {
            return Some(value.to_string());
        }
        Some(arguments.clone())
    }
}

/// The answer of the root agent's last reply on `branch`, if that reply is one. For a fork of a run
/// of several conversations, it is the answer of the one that was forked.
pub fn final_answer(trace: &Trace, branch: &Branch) -> Result<Option<Answer>> {
    let trace = &trace.around_fork(branch);
    let Some((number, step, reply)) = last_reply(trace, branch)? else { return Ok(None) };
    let carrier = carrier_of(trace, branch, &step, &reply)?;
    let is_final = match carrier {
        Carrier::Words => reply.calls().next().is_none(),
        Carrier::Call(index) => {
            reply.calls().nth(index).is_some_and(|call| stops_at(trace, branch, &step, call))
        }
    };
    if !is_final {
        return Ok(None);
    }
    Ok(carrier.read(&reply).map(|text| Answer { step, number, carrier, text }))
}

/// Finds the part of a reply that holds its answer. If two calls could hold it, neither counts,
/// since nothing shows which one the program took.
pub fn carrier_of(trace: &Trace, branch: &Branch, step: &Step, reply: &Reply) -> Result<Carrier> {
    if reply.calls().next().is_none() {
        return Ok(Carrier::Words);
    }
    // A log may lack the request, and then the tool's name is the only sign.
    let context = trace.context(step).unwrap_or_default();
    let mut carriers = Vec::new();
    for (index, call) in reply.calls().enumerate() {
        if let Some(sign) = AnswerToolSign::of(&call.name, &context)
            && sign.is_confirmed_by(ToolHistory::of(trace, branch, &call.name)?)
        {
            carriers.push(Carrier::Call(index));
        }
    }
    Ok(if let [only] = carriers[..] { only } else { Carrier::Words })
}

fn last_reply(trace: &Trace, branch: &Branch) -> Result<Option<(usize, Arc<Step>, Reply)>> {
    let timeline = trace.timeline(branch.id);
    let backwards = || trace.steps(&timeline).rev();
    // A sub-agent's name is a path. Any other agent is the root, or took its place in a handoff.
    let is_root_call = |step: &Step| step.kind == Kind::Model && !step.agent.contains('/');
    let has_root = backwards().any(|(_, step)| is_root_call(&step));
    let mut calls = backwards()
        .take_while(|(_, step)| step.kind != Kind::Event || step.name != GUARDRAIL_TRIPPED)
        .filter(|(_, step)| if has_root { is_root_call(step) } else { step.kind == Kind::Model });
    let Some((mut number, mut last)) = calls.next() else { return Ok(None) };
    for (earlier_number, earlier) in calls.take(MOST_SIDE_BY_SIDE) {
        if outranks_later_call(trace, &earlier, &last) {
            (number, last) = (earlier_number, earlier);
        }
    }
    if last.status != Status::Ok {
        return Ok(None);
    }
    Ok(trace.reply(&last)?.map(|reply| (number, last, reply)))
}

/// Whether a call's reply counts in place of that of a `later` one, which began while it ran.
fn outranks_later_call(trace: &Trace, call: &Step, later: &Step) -> bool {
    if call.origin() == later.origin() {
        return false;
    }
    // A fork mixes replayed and live steps, whose times cannot be compared, so the recording's come
    // first. An eval case may lack those.
    let recorded = ends_if_overlapping(&trace.step(call.origin()), &trace.step(later.origin()));
    let Some((own_end, later_end)) = recorded.or_else(|| ends_if_overlapping(call, later)) else {
        return false;
    };
    if call.has_same_agent(later) {
        // The agent made its call twice, to take whichever is answered sooner.
        call.status == Status::Ok && later.is(attribute::CANCELLED)
    } else {
        // The later call is often a guardrail's, which the program has not named as such.
        own_end > later_end
    }
}

fn ends_if_overlapping(first: &Step, second: &Step) -> Option<(i64, i64)> {
    // An edited reply takes no time.
    let span = |step: &Step| step.time_span().or(step.started.map(|start| start..start));
    let (first, second) = span(first).zip(span(second))?;
    (first.start <= second.end && second.start < first.end).then_some((first.end, second.end))
}

/// Whether the branch is the recording of a program that served others besides the conversation
/// which `trace` shows. How that program ended says nothing about the conversation.
pub fn outlives_conversation(trace: &Trace, branch: &Branch) -> bool {
    trace.conversation().is_some() && branch.fork.is_none()
}

fn ended_well(trace: &Trace, branch: &Branch) -> bool {
    matches!(branch.ending, Some(Ending::Finished | Ending::Exited { code: 0 }))
        || outlives_conversation(trace, branch)
}

/// Whether the conversation was over with `call`. A program that crashed may have refused it.
fn stops_at(trace: &Trace, branch: &Branch, step: &Step, call: &ToolCall) -> bool {
    let (Some(Ending::NeedsResult { tool }), Some(fork)) = (&branch.ending, &branch.fork) else {
        return ended_well(trace, branch);
    };
    // In `model` mode no program takes the answer, so the fork ends for want of a result.
    let user_turns = |branch: BranchId| {
        let timeline = trace.timeline(branch);
        let steps = trace.steps(&timeline);
        steps.filter(|(_, turn)| turn.kind == Kind::User && turn.agent == step.agent).count()
    };
    *tool == call.name && user_turns(branch.id) >= user_turns(fork.parent)
}

/// What in a request suggests that a tool only carries the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum AnswerToolSign {
    /// A framework is known to name or describe its answer tool so.
    Known,
    /// The model may not answer in words, and the tool is named after a class, as LangChain and
    /// Instructor name theirs.
    NamedLikeAType,
    /// The model may call nothing else.
    Forced,
}

impl AnswerToolSign {
    fn of(tool: &str, context: &Context) -> Option<Self> {
        let is_described = |offered: &ToolDef| {
            offered.name == tool && offered.description.ends_with(ANSWER_DESCRIPTION)
        };
        if ANSWER_TOOLS.contains(&tool)
            || tool.starts_with(ANSWER_PREFIX)
            || context.tools.iter().any(is_described)
        {
            return Some(Self::Known);
        }
        let is_forced = match tool_choice(context)? {
            ToolChoice::Auto | ToolChoice::None => return None,
            ToolChoice::Required => context.tools.len() == 1,
            ToolChoice::Named(name) => name == tool,
        };
        // LangChain calls a schema without a title `response_format`, and the AI SDK calls any `json`.
        if tool.starts_with(char::is_uppercase)
            || tool.starts_with("response_format")
            || tool == "json"
        {
            return Some(Self::NamedLikeAType);
        }
        is_forced.then_some(Self::Forced)
    }

    /// Whether the tool's history confirms this sign. An answer tool can get results: a complaint
    /// about its arguments, or a receipt that opens the user's next turn. A weaker sign tolerates
    /// fewer of those.
    fn is_confirmed_by(self, history: ToolHistory) -> bool {
        match self {
            Self::Known => history.ended_a_run || !history.got_a_result,
            Self::NamedLikeAType => history.ended_a_run && !history.was_hooked,
            Self::Forced => history.ended_a_run && !history.got_a_result,
        }
    }
}

/// What became of a tool's calls on a branch, and on those that it was forked from.
#[derive(Debug, Clone, Copy, Default)]
struct ToolHistory {
    ended_a_run: bool,
    got_a_result: bool,
    was_hooked: bool,
}

impl ToolHistory {
    fn of(trace: &Trace, branch: &Branch, tool: &str) -> Result<Self> {
        let mut history = Self::default();
        // A replay is judged on a copy of its branch, which has the replay's own ending.
        for branch in std::iter::once(branch).chain(trace.ancestry(branch.id).skip(1)) {
            if ended_well(trace, branch)
                && let Some((_, _, reply)) = last_reply(trace, branch)?
            {
                history.ended_a_run |= reply.calls().any(|call| call.name == tool);
            }
            for (_, step) in trace.steps(&trace.timeline(branch.id)) {
                if step.kind == Kind::Tool && step.name == tool {
                    history.got_a_result |= step.status != Status::Open;
                    history.was_hooked |= step.has(Label::Hooked);
                }
            }
        }
        Ok(history)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sign(tool: &str, others: &[&str], params: Value) -> Option<AnswerToolSign> {
        let define = |name: &&str| ToolDef { name: name.to_string(), ..ToolDef::default() };
        let context = Context {
            tools: [tool].iter().chain(others).map(define).collect(),
            params: params.as_object().unwrap().clone(),
            ..Context::default()
        };
        AnswerToolSign::of(tool, &context)
    }

    #[test]
    fn a_forced_tool_is_seen_in_each_apis_spelling() {
        let gemini = json!({"mode": "ANY", "allowedFunctionNames": ["extract"]});
        for params in [
            json!({"tool_choice": {"type": "function", "function": {"name": "extract"}}}),
            json!({"tool_choice": {"type": "function", "name": "extract"}}),
            json!({"tool_choice": {"type": "tool", "name": "extract"}}),
            json!({"toolConfig": {"functionCallingConfig": gemini}}),
        ] {
            assert_eq!(
                sign("extract", &["search"], params.clone()),
                Some(AnswerToolSign::Forced),
                "{params}"
            );
        }
    }

    #[test]
    fn an_ordinary_tool_gives_no_sign() {
        let required = || json!({"tool_choice": "required"});
        assert_eq!(sign("search", &["final_result"], required()), None);
        assert_eq!(sign("Search", &[], json!({"tool_choice": "auto"})), None);
        assert_eq!(sign("final_results", &[], json!({})), None);
        assert_eq!(sign("City", &["search"], required()), Some(AnswerToolSign::NamedLikeAType));
        assert_eq!(sign("final_result_City", &[], json!({})), Some(AnswerToolSign::Known));
    }

    #[test]
    fn arguments_are_read_without_needless_escapes() {
        let read = |arguments: &str| {
            let call = ToolCall { arguments: arguments.into(), ..ToolCall::default() };
            Carrier::Call(0).read(&Reply { parts: vec![Part::ToolCall(call)], ..Reply::default() })
        };
        assert_eq!(read(r#"{"city": "Z\u00fcrich"}"#).unwrap(), r#"{"city":"Zürich"}"#);
        assert_eq!(read(r#"{"price": 1.50}"#).unwrap(), r#"{"price": 1.50}"#);
        assert_eq!(read(r#"{"city": "Ly"#), None);
    }
}
