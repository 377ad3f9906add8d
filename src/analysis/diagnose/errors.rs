//! Signs in what went wrong openly: calls that failed or gave nothing, and the run's findings.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::Cause;
use super::facts::{RunFacts, StepFacts, of_kind};
use super::sign::{Sign, Strength, SuspectKind};
use crate::analysis::commands::shell_command;
use crate::analysis::findings::Finding;
use crate::analysis::texts;
use crate::trace::{Kind, Status, attribute};

pub fn signs(facts: &RunFacts, steps: &[&StepFacts]) -> Vec<Sign> {
    let mut last_success = HashMap::default();
    for tool in of_kind(steps, Kind::Tool).filter(|tool| tool.failure.is_none()) {
        last_success.insert(tool_in_use(tool), tool.number);
    }
    let mut signs = Vec::new();
    for tool in of_kind(steps, Kind::Tool) {
        if let Some(failure) = &tool.failure {
            let success = last_success.get(&tool_in_use(tool));
            let recovered = success.is_some_and(|number| *number > tool.number);
            signs.push(failed_call(tool, failure, recovered, facts));
        } else if tool.program().is_some_and(|code| code.contains("print"))
            && tool.came_back_empty()
        {
            let reason =
                format!("The code that it gave `{}` printed nothing of use.", tool.step.name);
            let sign =
                Sign::new(facts.at(tool.author), SuspectKind::EmptyResult, Strength::Fair, reason);
            signs.push(sign.citing(tool.number, &tool.text));
        }
    }
    signs.extend(provider_failure(steps));
    signs
}

/// Names the tool that a step used. Each command of a shell counts as a tool of its own, so that
/// `ls` does not make up for a failed `pytest`.
fn tool_in_use(tool: &StepFacts) -> String {
    let command = shell_command(&tool.step.name, &tool.arguments).unwrap_or_default();
    // An agent that opens each command with `cd FOLDER &&` still runs different ones.
    let command = match command.split_once("&&") {
        Some((_, rest)) if command.starts_with("cd ") => rest,
        _ => &command,
    };
    match command.split_whitespace().next() {
        Some(program) => format!("{} {program}", tool.step.name),
        None => tool.step.name.clone(),
    }
}

fn failed_call(tool: &StepFacts, failure: &str, recovered: bool, facts: &RunFacts) -> Sign {
    static OUT_OF_ORDER: LazyLock<Regex> = LazyLock::new(|| {
        texts::regex(concat!(
            r"(?i)timed? ?out\b|rate.?limit|too many requests|service unavailable|overloaded",
            r"|temporarily|connection (?:refused|reset|error)|internal server error|bad gateway",
            r"|(?:HTTP|status|error):? (?:429|50[0234])\b",
        ))
    });
    let (name, strength) = (tool_in_use(tool), Strength::strong_if(!recovered));
    let sequel = if recovered { "though it worked later" } else { "and never worked afterwards" };
    let sign = if OUT_OF_ORDER.is_match(failure) {
        let reason = format!("`{name}` was out of order, {sequel}.");
        Sign::new(tool, SuspectKind::ServiceFailure, strength, reason)
    } else {
        let reason = format!("It made a call on which `{name}` failed, {sequel}.");
        Sign::new(facts.at(tool.author), SuspectKind::FailedCall, strength, reason)
    };
    sign.citing(tool.author, tool.describe_call()).citing(tool.number, failure)
}

/// If a run ends on failed model calls, this suspects the first of them.
fn provider_failure(steps: &[&StepFacts]) -> Option<Sign> {
    let needed = of_kind(steps, Kind::Model).filter(|it| !it.step.is(attribute::CANCELLED));
    let failed = needed.rev().take_while(|it| it.step.status == Status::Error);
    let StepFacts { number, step, .. } = failed.last()?;
    let reason = "The model call failed, and no later one was answered.";
    let sign =
        Sign::at(*number, Cause::Input, SuspectKind::ServiceFailure, Strength::Decisive, reason);
    Some(sign.citing(*number, step.error.as_deref().unwrap_or("no reply")))
}

pub fn of_finding(finding: Finding, facts: &RunFacts) -> Option<Sign> {
    let (kind, strength) = match finding.kind {
        "bad-arguments" | "unknown-tool" => (SuspectKind::FailedCall, Strength::Strong),
        "invented-id" => (SuspectKind::UnsourcedValue, Strength::Strong),
        "false-success" => (SuspectKind::UnsupportedClaim, Strength::Strong),
        "cut-off" => (SuspectKind::CutOff, Strength::Strong),
        "dropped-instruction" => (SuspectKind::DroppedInstruction, Strength::Strong),
        "loop" => (SuspectKind::NoProgress, Strength::Strong),
        "empty-result" => (SuspectKind::EmptyResult, Strength::Fair),
        _ => return None,
    };
    let mut step = finding.step;
    if kind == SuspectKind::NoProgress {
        // A loop is reported in its third round, and the mistake was to start the second.
        step = finding.evidence.get(1).map_or(step, |round| round.step);
    }
    let mut letters = finding.message.chars();
    let initial = letters.next()?.to_uppercase();
    let reason = format!("{initial}{}.", letters.as_str());
    let mut sign = Sign::new(facts.author_of(step), kind, strength, reason);
    if matches!(kind, SuspectKind::CutOff | SuspectKind::DroppedInstruction) {
        sign.cause = Cause::Input;
    }
    Some(Sign { evidence: finding.evidence, ..sign })
}
