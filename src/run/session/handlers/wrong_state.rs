//! Notes that a rerun's program is not in the recorded state, so that its fork gets no verdict.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::running_again::ServerState;
use crate::analysis::diff::noise::Noise;
use crate::analysis::diff::text::differences;
use crate::analysis::failure::finds_nothing;
use crate::analysis::texts::{is_nothing, regex};
use crate::analysis::volatile::without_candidates;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::run::recorded::RecordedStep;
use crate::run::session::rerun::Rerun;
use crate::run::session::stale_values::StaleValue;
use crate::run::session::state::RunState;
use crate::run::session::tools::OpenTool;
use crate::trace::{Status, ToolResult, attribute};

/// Sets each fractional duration to zero. A diff of two runs counts one, since it may be a song's
/// length, but two results of the same call differ in it only if it was measured.
fn without_measured_times(result: &str) -> Cow<'_, str> {
    static MEASURED: LazyLock<Regex> = LazyLock::new(|| {
        regex(concat!(
            r"(?i)((?:duration|time|seconds)(?:_?(?:ms|s|secs|seconds|taken))?\W{1,6})",
            r"\d+\.\d+(?:e-\d+)?",
        ))
    });
    MEASURED.replace_all(result, "${1}0")
}

/// Whether two results differ in more than clocks, durations and the labels of requests.
pub fn results_differ(rerun: &Rerun, recorded: &str, actual: &str) -> bool {
    let [recorded, actual] = [recorded, actual].map(without_measured_times);
    let now = rerun.time();
    let noise = Noise::Overlooked { old: rerun.tolerance.recording_time(), new: &now };
    !differences(&recorded, &actual, noise).is_empty()
}

/// The state lacks something that a frozen call of `tool` did. The user has accepted that if they
/// gave the tool a policy, or opened the sandbox so that no call can run again.
pub fn note_incomplete_call(run: &mut RunState, tool: &str, lack: &str) {
    let Some(rerun) = &run.rerun else { return };
    if rerun.is_sealed && !rerun.options.names_tool(tool) {
        run.tally.wrong_state.get_or_insert(format!(
            "{lack}; --tool {tool}=run runs the call, and --tool {tool}=frozen says that nothing \
             relies on it"
        ));
    }
}

/// Tells the user what the server that is about to get a call has not seen of the earlier ones.
pub fn note_missed_calls(run: &mut RunState, server: &ServerState, tool: &str) {
    let names = server.missed.join(", ");
    let lack = format!("the MCP server missed the frozen calls of {names}");
    let warning = match server.missed.first() {
        None => return,
        Some(_) if server.catches_up => format!(
            "the MCP server is first sent the frozen calls of {names}, in the sandbox, so that \
             {tool} finds their changes"
        ),
        Some(first) => format!(
            "{lack}, so any state that it keeps lacks their changes; --tool {first}=run makes such \
             calls again (over HTTP it takes =live, which really repeats them)"
        ),
    };
    run.writer.secrets.warn(Error::new(warning));
    // A remote server got those calls in the recording, and a new one reaches it only if allowed.
    if !server.catches_up && !server.is_remote {
        for missed in &server.missed {
            note_incomplete_call(run, missed, &lack);
        }
    }
}

/// A fork has set the `actual` result of `tool` back to the `recorded` one. In a service that lacks
/// other users' earlier requests, the model is then told of a state that is not there.
pub fn check_service_result(run: &mut RunState, tool: &RecordedStep, recorded: &str, actual: &str) {
    let Some((rerun, resending)) = run.rerun.as_ref().zip(run.inbound.resending.as_ref()) else {
        return;
    };
    let recording = &rerun.recording;
    let lacks_requests =
        resending.requests.first().is_some_and(|it| it.is(attribute::FILES_BEHIND))
            || recording.only_conversation().is_some()
            || (1..tool.number).any(|number| recording.get(number).is_none());
    // A random id says nothing of what other requests did.
    let [then, now] = [recorded, actual].map(without_candidates);
    if lacks_requests && results_differ(rerun, &then, &now) {
        run.tally.wrong_state.get_or_insert(format!(
            "the copy of the service lacks what other requests did, so {} returned `{}` and not \
             `{}`; --on-diverge live tells the model the new result",
            tool.step.name,
            one_line(actual, 80),
            one_line(recorded, 80)
        ));
    }
}

/// A call that fails on a value which only the recording had tells nothing about the fork's edit.
pub fn check_arguments(run: &mut RunState, tool: &OpenTool, result: &ToolResult) -> Result<()> {
    let Some(rerun) = &run.rerun else { return Ok(()) };
    let Some(stale) = rerun.stale_values.find_in(&tool.request.arguments) else { return Ok(()) };
    // A tool that takes a note with the value in it has nothing to return.
    let is_void = is_nothing(&result.text) && !result.text.contains(['[', '{']);
    if !result.is_error && (!finds_nothing(&result.text) || (stale.is_quoted && is_void)) {
        return Ok(());
    }
    if let Some(recorded) = tool.recorded()
        && rerun.recording.trace.text(recorded.step.output)? == result.text
    {
        return Ok(());
    }
    let answer = format!("answered `{}`", one_line(&result.text, 80));
    run.tally.wrong_state.get_or_insert(describe_stale(tool, &stale, &answer));
    Ok(())
}

/// After a crash, looks for an open call that was given a value which only the recording had.
pub fn check_unanswered_calls(run: &mut RunState) {
    let Some(rerun) = &run.rerun else { return };
    for tool in run.tools.all_open() {
        let crashed_then_too = tool.recorded().is_some_and(|it| it.step.status != Status::Ok);
        if !crashed_then_too
            && let Some(stale) = rerun.stale_values.find_in(&tool.request.arguments)
        {
            run.tally.wrong_state.get_or_insert(describe_stale(tool, &stale, "the program failed"));
        }
    }
}

fn describe_stale(tool: &OpenTool, stale: &StaleValue, consequence: &str) -> String {
    format!(
        "{} got `{}`, which {} returned in the recording and not in this run, and {consequence}; \
         freeze {2} with a hook, or go live from its new result with --strict --on-diverge live",
        tool.step.name,
        one_line(&stale.value, 80),
        stale.tool,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measured_time_is_overlooked_and_no_other_number() {
        for (result, expected) in [
            (r#"{"duration": 0.31, "balance": 9.5}"#, r#"{"duration": 0, "balance": 9.5}"#),
            (r#"{"execution_time_ms":1.2e-05}"#, r#"{"execution_time_ms":0}"#),
            ("7 rows\nTime: 0.3s", "7 rows\nTime: 0s"),
            (r#"{"duration": 90}"#, r#"{"duration": 90}"#),
        ] {
            assert_eq!(without_measured_times(result), expected);
        }
    }
}
