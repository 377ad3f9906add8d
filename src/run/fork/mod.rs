//! Forks and replays: planned first, then run.

mod agent;
mod drive;
mod edits;
mod opening;
mod order;
mod preview;

use std::path::Path;
use std::sync::Arc;

pub use order::*;
pub use preview::Preview;

use self::agent::Restart;
use self::edits::Point;
use self::opening::Opening;
use super::replay::script::Script;
use super::scribe::{Scribe, masked_change};
use super::{Control, Setup};
use crate::base::error::{Error, Result};
use crate::store::Trace;
use crate::trace::*;

#[derive(Clone)]
enum Way {
    Agent(Arc<Restart>),
    Model(Arc<Opening>),
}

/// A checked fork or replay. Making one runs nothing, sends nothing and writes nothing.
#[derive(Clone)]
pub struct Plan {
    pub preview: Preview,
    script: Arc<Script>,
    point: Point,
    /// The branch to make. A replay that stops where it diverges makes none.
    draft: Option<Branch>,
    /// The edits before masking, from which a run learns the secrets in them.
    typed: Vec<Change>,
    setup: Setup,
    max_calls: usize,
    way: Way,
}

fn load(trace: &Trace, branch: BranchId) -> Result<(Arc<Script>, Setup)> {
    let missing = || {
        Error::new("that branch is not in the trace").hint("`retake info FILE` lists its branches")
    };
    let setup =
        trace.command(branch).map(|command| Setup::of(&command.options)).unwrap_or_default();
    Ok((Arc::new(Script::load(trace, trace.branch(branch).ok_or_else(missing)?)), setup))
}

fn free_name(trace: &Trace, wanted: Option<&str>) -> Result<String> {
    let is_free = |name: &String| check_branch_name(name, trace.branches()).is_ok();
    let name = wanted
        .map(String::from)
        .or_else(|| (1..).map(|number| format!("fork-{number}")).find(is_free))
        .unwrap_or_default();
    check_branch_name(&name, trace.branches()).map(|()| name)
}

/// Why the command cannot be run up to the step numbered `anchor`, if it cannot.
fn obstacle(script: &Script, rerun: &Rerun, anchor: usize) -> Option<Error> {
    let name = &script.branch.name;
    if script.all().take(anchor).any(|recorded| recorded.step.has(Label::Driven)) {
        return Some(
            Error::new(format!(
                "no program made the calls of `{name}`: it is a fork in model mode"
            ))
            .hint("fork it with --mode model"),
        );
    }
    let has_calls = script
        .all()
        .any(|recorded| recorded.step.http.is_some() || recorded.step.has(Label::Hooked));
    let is_runnable =
        script.trace.command(script.branch.id).is_some() || (rerun.command.is_some() && has_calls);
    let hint = if has_calls {
        "name one after `--`, or fork with --mode model"
    } else {
        "fork it with --mode model"
    };
    (!is_runnable)
        .then(|| Error::new(format!("`{name}` has no recorded command to run")).hint(hint))
}

impl Plan {
    pub fn fork(trace: &Trace, order: &ForkOrder) -> Result<Self> {
        let (script, setup) = load(trace, order.branch)?;
        let at = trace.step_at(&script.branch, order.step)?;
        let mut masker = setup.masker(trace.salt());
        let typed: Vec<_> = order
            .changes
            .iter()
            .map(|change| (order.step, change))
            .chain(order.later.iter().map(|(step, change)| (*step, change)))
            .collect();
        let changes: Vec<_> = typed
            .iter()
            .map(|(step, change)| (*step, masked_change(&mut masker, change)))
            .collect();
        let mut point = Point::new(&script, order.step, &changes, order.rerun.upstream.as_deref())?;
        let obstacle = obstacle(&script, &order.rerun, point.anchor);
        let mode = order.mode.unwrap_or(if obstacle.is_some() { Mode::Model } else { Mode::Agent });
        let (max_calls, name) = (
            order.max_calls.unwrap_or(DEFAULT_STEP_LIMIT),
            free_name(trace, order.name.as_deref())?,
        );
        let mut preview = Preview::of_fork(&script, &point, mode, &name, max_calls)?;
        let way = match (mode, obstacle) {
            (Mode::Agent, Some(obstacle)) => return Err(obstacle),
            (Mode::Agent, None) => {
                point.inherit(&script)?;
                Way::Agent(Arc::new(Restart::new(
                    &script,
                    &point,
                    &order.rerun,
                    &setup,
                    &mut masker,
                    &mut preview,
                )?))
            }
            (Mode::Model, _) => Way::Model(Arc::new(Opening::new(
                &script,
                &point,
                order.rerun.upstream.as_deref(),
                &masker,
                &mut preview,
            )?)),
        };
        let edits = point
            .rules
            .iter()
            .filter(|rule| rule.own)
            .zip(changes)
            .map(|(rule, (_, change))| Edit { step: rule.step.id, change });
        let fork = Fork {
            parent: order.branch,
            shared: point.anchor - 1,
            at: at.id,
            mode,
            edits: edits.collect(),
        };
        let command =
            if let Way::Agent(restart) = &way { restart.changed_command.clone() } else { None };
        let draft = Branch {
            fork: Some(fork),
            command,
            experiment: order.experiment.clone(),
            ..Branch::named(name)
        };
        let typed = typed.into_iter().map(|(_, change)| change.clone()).collect();
        Ok(Self { preview, script, point, draft: Some(draft), typed, setup, max_calls, way })
    }

    pub fn replay(trace: &Trace, branch: BranchId, rerun: &Rerun) -> Result<Self> {
        let (script, setup) = load(trace, branch)?;
        obstacle(&script, rerun, usize::MAX).map_or(Ok(()), Err)?;
        let mut point = Point::never();
        point.inherit(&script)?;
        let name =
            (rerun.on_diverge == OnDiverge::Live).then(|| free_name(trace, None)).transpose()?;
        let mut preview = Preview {
            name: name.clone(),
            replayed_calls: script.model_calls_after(0).count(),
            ..Preview::default()
        };
        let restart = Restart::new(
            &script,
            &point,
            rerun,
            &setup,
            &mut setup.masker(trace.salt()),
            &mut preview,
        )?;
        let draft = name.map(|name| {
            let last = script.all().next_back();
            let (shared, at) = last.map(|last| (last.number, last.step.id)).unwrap_or_default();
            let fork = Fork { parent: branch, shared, at, mode: Mode::Agent, edits: Vec::new() };
            Branch {
                fork: Some(fork),
                command: restart.changed_command.clone(),
                ..Branch::named(name)
            }
        });
        Ok(Self {
            preview,
            script,
            point,
            draft,
            typed: Vec::new(),
            setup,
            max_calls: DEFAULT_STEP_LIMIT,
            way: Way::Agent(Arc::new(restart)),
        })
    }

    /// The folder whose present files it runs. There is none in `model` mode, or when the files
    /// come from the trace's snapshot.
    pub fn code_folder(&self) -> Option<&Path> {
        match &self.way {
            Way::Agent(restart) => restart.code_folder(),
            Way::Model(_) => None,
        }
    }

    /// Blocks until the run ends. One plan can run many times, at once too, each time into a new
    /// branch called `name` (default: the preview's). An error means that it could not start or
    /// could not be saved.
    pub fn run(&self, name: Option<&str>, control: &Control) -> Result<Outcome> {
        let trace = &self.script.trace;
        let mut masker = self.setup.masker(trace.salt());
        self.typed.iter().for_each(|change| drop(masked_change(&mut masker, change)));
        let draft = self
            .draft
            .clone()
            .map(|draft| Branch { name: name.map_or(draft.name.clone(), String::from), ..draft });
        let scribe = Scribe::rerunning(trace, masker, draft, control)?;
        match &self.way {
            Way::Agent(restart) => restart.run(self, scribe, control),
            Way::Model(opening) => drive::run(self, opening, scribe, control),
        }
    }
}
