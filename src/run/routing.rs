//! The central rule: whether a call is answered from the recording or goes live.
//!
//! Both functions are pure. The session gathers the facts, logs the reason and acts on the route.

use std::fmt;

use super::options::ToolPolicy;

/// How a conversation stands to the recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The conversation has been given nothing but the recording, so it must do what it did then.
    OnRecording,
    /// An edit or a live reply has reached the conversation, so it may do new things.
    Forked,
    /// The conversation did something new by itself, and the user allowed that.
    Diverged,
}

/// Where a recorded call lies, seen from the fork point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    /// The call lies before the fork point, as every call of a replay does.
    BeforeFork,
    /// This is the call that the fork makes again.
    AskedAgain,
    Later,
}

/// What is known of the recorded call that a request matches.
#[derive(Debug, Clone, Copy)]
pub struct RecordedCallFacts {
    pub position: Position,
    /// A recording that crashed, or that still runs, has calls without a response.
    pub has_response: bool,
    /// The agent gave the call up, but only after the fork point, so now it may need the answer.
    pub is_given_up_after_fork: bool,
    pub reply_is_edited: bool,
}

/// How a request descends from the fork point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Descent {
    CarriesEdit,
    ContinuesLiveReply,
    QuotesLiveReply,
    /// The call comes from inside a tool call that the recording does not have.
    InsideNewTool,
}

#[derive(Debug, Clone, Copy)]
pub struct CallFacts {
    /// The phase of the request's own conversation.
    pub phase: Phase,
    /// Whether any conversation of the run has left the recording.
    pub run_has_departed: bool,
    pub recorded: Option<RecordedCallFacts>,
    pub descent: Option<Descent>,
    /// The call continues a conversation of which the recording has no more.
    pub outlasts_recording: bool,
    /// The call brings an edited result of a tool that the recording ends with.
    pub completes_edit: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Replay,
    Send,
    /// The run stops here, unless the user chose `--on-diverge live`.
    Diverge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    BeforeFork,
    ReplyIsEdited,
    Unaffected,
    AskedAgain,
    Descends(Descent),
    NoRecordedResponse,
    GivenUpAfterFork,
    NewInFork,
    NewAfterDivergence,
    OutlastsRecording,
    CompletesEdit,
    NotInRecording,
    ResultIsEdited,
    PolicyIsLive,
    PolicyIsBlock,
    PolicyGivesResult,
    HoldsOtherSteps,
    RecordingIsIncomplete,
    HasRecordedResult,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BeforeFork => "it matches a recorded call, and no fork point lies before that",
            Self::ReplyIsEdited => "its recorded reply is what the fork edits",
            Self::Unaffected => "it matches a recorded call, and nothing of the fork reached it",
            Self::AskedAgain => "it is the fork point",
            Self::Descends(Descent::CarriesEdit) => "it carries an edit",
            Self::Descends(Descent::ContinuesLiveReply) => "it continues a live or edited reply",
            Self::Descends(Descent::QuotesLiveReply) => "it quotes a live or edited reply",
            Self::Descends(Descent::InsideNewTool) => "it comes from inside a new tool call",
            Self::NoRecordedResponse => "the recording has no response to it",
            Self::GivenUpAfterFork => "the agent gave it up only after the fork point",
            Self::NewInFork => "it is new, and its conversation is past the fork point",
            Self::NewAfterDivergence => "it is new, and its conversation has left the recording",
            Self::OutlastsRecording => "a fork goes on where the recorded conversation ends",
            Self::CompletesEdit => "it brings an edited result that the recording ends with",
            Self::NotInRecording => "it matches nothing, and no edit has reached its conversation",
            Self::ResultIsEdited => "the fork edits its result",
            Self::PolicyIsLive => "its policy is to run",
            Self::PolicyIsBlock => "it is new, and its policy is block",
            Self::PolicyGivesResult => "it is new, and its policy gives its result",
            Self::HoldsOtherSteps => "a sub-agent or an edited step lies inside it",
            Self::RecordingIsIncomplete => "the recording lacks a part of what it did",
            Self::HasRecordedResult => "the recording has its result",
        })
    }
}

/// Decides a call over HTTP in a replay or a fork.
pub fn route_call(facts: &CallFacts) -> (Route, Reason) {
    match facts.recorded {
        Some(recorded) => route_recorded_call(facts, recorded),
        None => route_new_call(facts),
    }
}

fn route_recorded_call(facts: &CallFacts, recorded: RecordedCallFacts) -> (Route, Reason) {
    if recorded.reply_is_edited {
        return (Route::Replay, Reason::ReplyIsEdited);
    }
    if recorded.position == Position::AskedAgain {
        return (Route::Send, Reason::AskedAgain);
    }
    if let (Position::Later, Some(descent)) = (recorded.position, facts.descent) {
        return (Route::Send, Reason::Descends(descent));
    }
    if recorded.is_given_up_after_fork {
        return (Route::Send, Reason::GivenUpAfterFork);
    }
    if !recorded.has_response {
        let route = if facts.run_has_departed { Route::Send } else { Route::Diverge };
        return (route, Reason::NoRecordedResponse);
    }
    match recorded.position {
        Position::BeforeFork => (Route::Replay, Reason::BeforeFork),
        _ => (Route::Replay, Reason::Unaffected),
    }
}

fn route_new_call(facts: &CallFacts) -> (Route, Reason) {
    if facts.run_has_departed
        && let Some(descent) = facts.descent
    {
        return (Route::Send, Reason::Descends(descent));
    }
    match facts.phase {
        Phase::Forked => (Route::Send, Reason::NewInFork),
        Phase::Diverged => (Route::Send, Reason::NewAfterDivergence),
        Phase::OnRecording if facts.completes_edit => (Route::Send, Reason::CompletesEdit),
        Phase::OnRecording if facts.run_has_departed && facts.outlasts_recording => {
            (Route::Send, Reason::OutlastsRecording)
        }
        Phase::OnRecording => (Route::Diverge, Reason::NotInRecording),
    }
}

/// What the recording has for a call of a hooked tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordedTool {
    Absent,
    /// The call is there, but it never ended.
    WithoutResult,
    WithResult,
    /// Steps that must happen again lie inside it: a sub-agent's calls, or the fork point.
    ToBeEntered,
    /// The recording lacks a part of what it did, so it runs even if its result is edited.
    Incomplete,
}

#[derive(Debug, Clone)]
pub struct ToolFacts {
    pub phase: Phase,
    pub policy: ToolPolicy,
    pub recorded: RecordedTool,
    pub result_is_edited: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolRoute {
    ReturnEdit,
    ReturnRecorded,
    /// The result is the one in its policy.
    ReturnGiven,
    Run,
    Block,
    Diverge,
}

/// Decides a call of a hooked tool in a replay or a fork.
pub fn route_tool(facts: &ToolFacts) -> (ToolRoute, Reason) {
    let must_run = facts.policy.always_runs() || facts.recorded == RecordedTool::Incomplete;
    if facts.result_is_edited && !must_run {
        return (ToolRoute::ReturnEdit, Reason::ResultIsEdited);
    }
    if facts.recorded != RecordedTool::Absent && facts.policy.always_runs() {
        return (ToolRoute::Run, Reason::PolicyIsLive);
    }
    match (facts.recorded, facts.phase) {
        (RecordedTool::ToBeEntered, _) => (ToolRoute::Run, Reason::HoldsOtherSteps),
        (RecordedTool::Incomplete, _) => (ToolRoute::Run, Reason::RecordingIsIncomplete),
        (RecordedTool::WithResult, _) => (ToolRoute::ReturnRecorded, Reason::HasRecordedResult),
        (RecordedTool::WithoutResult, Phase::OnRecording) => {
            (ToolRoute::Diverge, Reason::NoRecordedResponse)
        }
        (_, Phase::OnRecording) => (ToolRoute::Diverge, Reason::NotInRecording),
        _ if facts.policy == ToolPolicy::Block => (ToolRoute::Block, Reason::PolicyIsBlock),
        _ if matches!(facts.policy, ToolPolicy::Return(_)) => {
            (ToolRoute::ReturnGiven, Reason::PolicyGivesResult)
        }
        (_, Phase::Forked) => (ToolRoute::Run, Reason::NewInFork),
        (_, Phase::Diverged) => (ToolRoute::Run, Reason::NewAfterDivergence),
    }
}

#[cfg(test)]
mod tests {
    use super::Descent::*;
    use super::Phase::*;
    use super::Position::*;
    use super::*;

    const NEW: CallFacts = CallFacts {
        phase: OnRecording,
        run_has_departed: false,
        recorded: None,
        descent: None,
        outlasts_recording: false,
        completes_edit: false,
    };
    const DESCENTS: [Descent; 4] =
        [CarriesEdit, ContinuesLiveReply, QuotesLiveReply, InsideNewTool];

    fn matching(position: Position) -> CallFacts {
        let recorded = RecordedCallFacts {
            position,
            has_response: true,
            is_given_up_after_fork: false,
            reply_is_edited: false,
        };
        CallFacts { recorded: Some(recorded), ..NEW }
    }

    fn after_departure(phase: Phase, facts: CallFacts) -> CallFacts {
        CallFacts { phase, run_has_departed: true, ..facts }
    }

    fn with_recorded(facts: CallFacts, change: fn(&mut RecordedCallFacts)) -> CallFacts {
        let mut facts = facts;
        facts.recorded.iter_mut().for_each(change);
        facts
    }

    #[test]
    fn a_fork_point_is_a_call_and_what_descends_from_it() {
        assert_eq!(route_call(&matching(AskedAgain)), (Route::Send, Reason::AskedAgain));
        for descent in DESCENTS {
            for (facts, phase) in [(matching(Later), Forked), (NEW, Forked), (NEW, OnRecording)] {
                let facts = after_departure(phase, CallFacts { descent: Some(descent), ..facts });
                assert_eq!(route_call(&facts), (Route::Send, Reason::Descends(descent)));
            }
        }
    }

    #[test]
    fn an_edit_sticks_to_a_request_that_is_otherwise_as_recorded() {
        let facts = CallFacts { descent: Some(CarriesEdit), ..matching(Later) };
        assert_eq!(route_call(&facts), (Route::Send, Reason::Descends(CarriesEdit)));
    }

    #[test]
    fn a_sibling_stays_on_the_recording() {
        for (facts, expected) in [
            (after_departure(OnRecording, matching(Later)), Route::Replay),
            (after_departure(Forked, matching(Later)), Route::Replay),
            (after_departure(OnRecording, NEW), Route::Diverge),
            (
                after_departure(OnRecording, CallFacts { outlasts_recording: true, ..NEW }),
                Route::Send,
            ),
        ] {
            assert_eq!(route_call(&facts).0, expected, "{facts:?}");
        }
    }

    #[test]
    fn what_lies_before_the_fork_point_is_always_replayed() {
        for descent in DESCENTS.map(Some).into_iter().chain([None]) {
            for phase in [OnRecording, Forked, Diverged] {
                let facts = after_departure(phase, CallFacts { descent, ..matching(BeforeFork) });
                assert_eq!(route_call(&facts), (Route::Replay, Reason::BeforeFork));
            }
        }
    }

    #[test]
    fn nothing_goes_live_silently_before_the_fork_point() {
        let unanswered = with_recorded(matching(BeforeFork), |call| call.has_response = false);
        for facts in [
            NEW,
            CallFacts { outlasts_recording: true, ..NEW },
            CallFacts { descent: Some(InsideNewTool), ..NEW },
            unanswered,
        ] {
            assert_eq!(route_call(&facts).0, Route::Diverge, "{facts:?}");
        }
    }

    #[test]
    fn a_conversation_that_has_left_the_recording_may_make_new_calls() {
        let unanswered = with_recorded(matching(Later), |call| call.has_response = false);
        for (facts, reason) in [
            (after_departure(Forked, NEW), Reason::NewInFork),
            (after_departure(Diverged, NEW), Reason::NewAfterDivergence),
            (after_departure(Forked, unanswered), Reason::NoRecordedResponse),
            (CallFacts { completes_edit: true, ..NEW }, Reason::CompletesEdit),
        ] {
            assert_eq!(route_call(&facts), (Route::Send, reason));
        }
    }

    #[test]
    fn an_edited_reply_needs_no_model() {
        let facts = with_recorded(matching(Later), |call| {
            (call.reply_is_edited, call.has_response) = (true, false);
        });
        let facts = CallFacts { descent: Some(CarriesEdit), ..facts };
        assert_eq!(route_call(&facts), (Route::Replay, Reason::ReplyIsEdited));
    }

    #[test]
    fn a_hooked_tool_runs_only_where_its_policy_or_the_fork_asks_for_it() {
        use RecordedTool::*;
        use ToolPolicy::{Block, Frozen, Live};
        for (phase, policy, recorded, result_is_edited, expected) in [
            (OnRecording, Frozen, WithResult, false, ToolRoute::ReturnRecorded),
            (Forked, Frozen, WithResult, false, ToolRoute::ReturnRecorded),
            (Forked, Block, WithResult, false, ToolRoute::ReturnRecorded),
            (OnRecording, Live, WithResult, false, ToolRoute::Run),
            (OnRecording, Live, WithoutResult, false, ToolRoute::Run),
            (OnRecording, Frozen, ToBeEntered, false, ToolRoute::Run),
            (OnRecording, Frozen, WithResult, true, ToolRoute::ReturnEdit),
            (OnRecording, Frozen, ToBeEntered, true, ToolRoute::ReturnEdit),
            (OnRecording, Live, WithResult, true, ToolRoute::Run),
            (OnRecording, Frozen, WithoutResult, false, ToolRoute::Diverge),
            (OnRecording, Frozen, Absent, false, ToolRoute::Diverge),
            (OnRecording, Live, Absent, false, ToolRoute::Diverge),
            (Forked, Frozen, Absent, false, ToolRoute::Run),
            (Diverged, Live, Absent, false, ToolRoute::Run),
            (Forked, Block, Absent, false, ToolRoute::Block),
            (Diverged, Block, WithoutResult, false, ToolRoute::Block),
        ] {
            let facts = ToolFacts { phase, policy, recorded, result_is_edited };
            assert_eq!(route_tool(&facts).0, expected, "{facts:?}");
        }
    }
}
