//! The tools that lead to the cause of a failure, in one run or across the workspace.

use serde_json::{Value, json};

use super::page::{PAGED, Page, bounded};
use super::reading::QUERY;
use super::running::{
    CONFIRM, MODE, capped_limits, mode, preview_unless_confirmed, refuse_logs, refuse_unless_pure,
    run_experiment,
};
use super::tool::{CONVERSATION, Call, Parameter, RUN, Shape, Tool, needs, takes};
use crate::analysis::diagnose::{self, Diagnosis, Known};
use crate::analysis::diff::actions::actions;
use crate::analysis::diff::expected;
use crate::analysis::query::Query;
use crate::base::error::{Error, Result};
use crate::experiment::eval::DEFAULT_FOLDER;
use crate::experiment::opinion::{self, Consultation};
use crate::experiment::{Design, GoodRun, Spec};
use crate::store::Trace;
use crate::trace::Branch;
use crate::workspace::cases::{self, CaseOptions};
use crate::workspace::catalog::Filter;
use crate::workspace::causes::{self, Diagnosed};

const EXAMPLES_SHOWN: usize = 3;
const GOOD_RUN: &[Parameter] = &[
    takes(
        "good_trace",
        Shape::Text,
        "A trace with a passing run to compare with. Default: the same",
    ),
    takes(
        "good_branch",
        Shape::Text,
        "That run's branch. Default: the passing runs of the same task",
    ),
];
const EXPECT: Parameter = takes(
    "expect",
    Shape::Text,
    "What a good run does, such as contains:TEXT or calls:TOOL. Default: the diagnosis's checks",
);

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "diagnose",
        about: "Ranks the steps that may have caused a run to fail, offline, each with a reason and evidence. They are suspects, and not proven.",
        parameters: &[
            RUN,
            CONVERSATION,
            GOOD_RUN,
            &[takes("failed", Shape::Flag, "Take the run as failed, whatever the trace says")],
        ],
        live: false,
        run: |call| {
            let (trace, branch) = call.run()?;
            diagnosis(call, &trace, &branch, call.arguments["failed"] == true).map(bounded)
        },
    },
    Tool {
        name: "expected",
        about: "Lists what a benchmark's log expected of a run beside what happened, the unmet first.",
        parameters: &[RUN, PAGED],
        live: false,
        run: |call| {
            let (trace, branch) = call.run()?;
            let done = actions(&trace, branch.id, call.cancel)?;
            let all = expected::expectations(&trace, &branch, &done, call.cancel)?;
            Ok(Page::of(call, "expected", all.len(), all))
        },
    },
    Tool {
        name: "causes",
        about: "Groups the workspace's failed runs by the kind of their first suspect, with counts and examples. With `cause`, it lists that group's runs.",
        parameters: &[
            &[takes("query", Shape::Text, QUERY), takes("cause", Shape::Text, "A group's kind")],
            PAGED,
        ],
        live: false,
        run: list_causes,
    },
    Tool {
        name: "diagnose_with_model",
        about: "Has one of the user's models read a run and name suspects. Its citations are checked against the trace; the rest is its opinion.",
        parameters: &[
            RUN,
            CONVERSATION,
            GOOD_RUN,
            &[
                takes("model", Shape::Text, "NAME or PROVIDER/NAME. Default: the run's own"),
                CONFIRM,
            ],
        ],
        live: true,
        run: ask_model,
    },
    Tool {
        name: "prove",
        about: "Tests a run's first three suspects on live trials, with the proposed correction where there is one, and says which turns the check.",
        parameters: &[RUN, CONVERSATION, GOOD_RUN, &[EXPECT, MODE, CONFIRM]],
        live: true,
        run: prove,
    },
    Tool {
        name: "save_evals",
        about: "Writes an eval case for each failed run with a cause, into evals/CAUSE in the server's folder. It runs nothing.",
        parameters: &[&[
            needs("cause", Shape::Text, "A group's kind, as `causes` gives it"),
            takes("query", Shape::Text, QUERY),
            EXPECT,
            CONFIRM,
        ]],
        live: true,
        run: save_evals,
    },
];

/// The passing run to compare with, if the call names one. It is opened as any trace that the
/// client names is, so the same traces are refused.
fn good_run(call: &Call) -> Result<Option<(Trace, Branch)>> {
    let (file, branch) = (call.text("good_trace"), call.text("good_branch"));
    if file.is_none() && branch.is_none() {
        return Ok(None);
    }
    call.open(file.or(call.text("trace")).unwrap_or_default(), branch).map(Some)
}

fn diagnosis(call: &Call, trace: &Trace, branch: &Branch, failed: bool) -> Result<Diagnosis> {
    let good = good_run(call)?;
    let beside =
        good.as_ref().map(|(good, its)| good.beside(trace, Some(&its.name))).transpose()?;
    let known = Known { failed, good: beside.as_ref().zip(good.as_ref().map(|(_, its)| its)) };
    diagnose::diagnose(trace, branch, known, call.cancel)
}

fn filter(call: &Call) -> Result<Filter> {
    Ok(Filter { query: call.text("query").map(Query::parse).transpose()?, ..Filter::default() })
}

fn list_causes(call: &Call) -> Result<Value> {
    let filter = filter(call)?;
    let example = |Diagnosed { run, step, cause, reason, tool, .. }: &Diagnosed| json!({"trace": run.trace, "branch": run.branch, "step": step, "cause": cause, "reason": reason, "tool": tool});
    call.ask(|catalog| {
        if let Some(kind) = call.text("cause") {
            let group = causes::group_named(catalog, &filter, kind)?;
            return Ok(Page::of(call, "runs", group.runs, group.examples.iter().map(example)));
        }
        let groups = causes::causes(catalog, &filter)?;
        let rows = groups.iter().map(|group| {
            let examples: Vec<_> = group.examples.iter().take(EXAMPLES_SHOWN).map(example).collect();
            json!({"kind": group.kind, "meaning": group.describe(), "runs": group.runs, "examples": examples})
        });
        Ok(Page::of(call, "causes", groups.len(), rows))
    })
}

fn ask_model(call: &Call) -> Result<Value> {
    let (trace, branch) = call.run()?;
    let offline = diagnosis(call, &trace, &branch, false)?;
    let model = call.text("model").map(String::from);
    let options =
        opinion::Options { model, limits: capped_limits(), ..opinion::Options::default() };
    let consultation = Consultation::plan(&trace, &branch, &offline, &options, call.cancel)?;
    if let Some(preview) = preview_unless_confirmed(call, &consultation.preview) {
        return Ok(preview);
    }
    let opinion = consultation.run(call.cancel, |_| {})?;
    Ok(bounded(json!({"ran": true, "label": opinion.headline(), "opinion": opinion})))
}

fn prove(call: &Call) -> Result<Value> {
    let (trace, branch) = call.run()?;
    refuse_logs(&trace)?;
    let Diagnosis { suspects, checks, .. } = diagnosis(call, &trace, &branch, true)?;
    let checks = call.text("expect").map_or(checks, |check| vec![check.into()]);
    refuse_unless_pure(&checks, &trace, &branch, 1)?;
    let good = good_run(call)?.map(|(trace, branch)| GoodRun {
        file: Some(trace.path().into()),
        branch: Some(branch.name),
    });
    let spec =
        Spec { mode: mode(call), ..Spec::new(branch.id, Design::proof(&suspects, good)?, checks) };
    run_experiment(call, trace, &spec)
}

fn save_evals(call: &Call) -> Result<Value> {
    let filter = filter(call)?;
    let kind = call.text("cause").unwrap_or_default();
    let checks = Vec::from_iter(call.text("expect").map(String::from));
    let folder = std::path::absolute(DEFAULT_FOLDER)
        .map_err(|cause| Error::file("find", DEFAULT_FOLDER.as_ref(), &cause))?;
    let options = CaseOptions { folder, checks, ..CaseOptions::default() };
    call.ask(|catalog| {
        let category = causes::group_named(catalog, &filter, kind)?.into_draft();
        // A check is later run from the case's file, so the client may not plant a command in it.
        if let Some(example) = category.examples.first() {
            let (trace, branch) =
                call.open(&example.run.trace.to_string_lossy(), Some(&example.run.branch))?;
            refuse_unless_pure(&options.checks, &trace, &branch, 1)?;
        }
        let preview = [
            (
                "writes",
                format!(
                    "up to {} cases, each with its run's recording",
                    category.runs.min(options.count)
                ),
            ),
            ("folder", cases::folder_of(&category, &options).display().to_string()),
        ];
        if let Some(preview) = preview_unless_confirmed(call, &preview) {
            return Ok(preview);
        }
        let cases = cases::write(&category, &options, call.cancel)?;
        Ok(bounded(json!({"ran": true, "summary": cases.summary(), "cases": cases.made})))
    })
}
