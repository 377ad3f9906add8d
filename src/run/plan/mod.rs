//! Forks and replays: planned first, then run.

mod agent_mode;
mod agent_rerun;
mod edit_checks;
mod focus;
mod fork_edits;
mod model_mode;
mod model_rerun;
mod preview;
mod retrievals;
mod service;
mod test_run;
mod unseen_history;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(super) use fork_edits::{ForkEdits, with_inherited};
pub use preview::Preview;

use self::agent_rerun::AgentRerun;
use self::focus::Focus;
use self::fork_edits::inherited_edits;
use self::model_rerun::ModelRerun;
use super::child::stdin_is_terminal;
use super::control::Control;
use super::matching::check_location;
use super::options::*;
use super::outcome::Outcome;
use super::output::{BranchWriter, masked_change};
use super::recorded::RecordedBranch;
use super::recorded::scope::{is_resumed, is_test_run};
use super::session::ForkPoint;
use super::setup::Setup;
use crate::base::error::{Error, Result};
use crate::protocol::read_tool;
use crate::store::Trace;
use crate::trace::*;

#[derive(Clone)]
enum Runner {
    Agent(Arc<AgentRerun>),
    Model(Arc<ModelRerun>),
}

/// A checked fork or replay. Making one runs nothing, sends nothing and writes nothing.
#[derive(Clone)]
pub struct Plan {
    pub preview: Preview,
    recording: Arc<RecordedBranch>,
    /// The branch to make. A replay that stops where it diverges makes none.
    draft: Option<Branch>,
    /// The edits before masking, from which a run learns the secrets in them.
    typed: Vec<Change>,
    setup: Setup,
    runner: Runner,
}

/// Loads the recording and its set-up, with the one conversation that a rerun of a service is for.
fn load(
    trace: &Trace,
    branch: BranchId,
    options: &RerunOptions,
    focus: Focus,
) -> Result<(Arc<RecordedBranch>, Setup, Option<String>)> {
    for pattern in &options.ignore {
        check_location(pattern)?;
    }
    let missing = || {
        Error::new("that branch is not in the trace").hint("`retake info FILE` lists its branches")
    };
    let setup =
        trace.command(branch).map(|command| Setup::of(&command.options)).unwrap_or_default();
    let (recording, conversation) =
        service::load(trace, trace.branch(branch).ok_or_else(missing)?, focus)?;
    Ok((Arc::new(recording), setup, conversation))
}

/// A checked name for a new branch: `wanted`, or else `stem` with the first free number.
pub(super) fn free_name(trace: &Trace, wanted: Option<&str>, stem: &str) -> Result<String> {
    let is_free = |name: &String| check_branch_name(name, trace.branches()).is_ok();
    let name = wanted
        .map(String::from)
        .or_else(|| (1..).map(|number| format!("{stem}-{number}")).find(is_free))
        .unwrap_or_default();
    check_branch_name(&name, trace.branches()).map(|()| name)
}

/// Fails if the command cannot be run up to the fork point.
fn check_runnable(
    recording: &RecordedBranch,
    options: &RerunOptions,
    point: ForkPoint,
) -> Result<()> {
    let name = &recording.branch.name;
    if recording.all().any(|it| point.is_reached_by(it.number) && it.step.has(Label::Driven)) {
        return Err(Error::new(format!(
            "no program made the calls of `{name}`: it is a fork in model mode"
        ))
        .hint("fork it with --mode model"));
    }
    if is_resumed(&recording.trace, recording.branch.id) {
        return Err(Error::new(format!("`{name}` was resumed, so no command can run it again"))
            .hint("carry on from any step with `retake resume`, or fork it with --mode model"));
    }
    let has_calls = recording.all().any(|it| it.step.http.is_some() || it.step.has(Label::Hooked));
    if recording.trace.command(recording.branch.id).is_some()
        || (options.command.is_some() && has_calls)
    {
        return Ok(());
    }
    if options.command.is_some() {
        return Err(Error::new(format!("`{name}` is a log, so no command can be run against it"))
            .hint("for a coding agent's session use `retake resume FILE STEP`, or else fork with no command"));
    }
    let hint = if has_calls {
        "name one after `--`, or fork with --mode model"
    } else {
        "fork it with --mode model"
    };
    Err(Error::new(format!("`{name}` has no recorded command to run")).hint(hint))
}

/// A recording without a model call is run only for its other calls and its hooks, and not at all
/// if a hook shows that there was a model, whose calls went past the proxy.
fn check_has_calls(recording: &RecordedBranch, is_fork: bool, preview: &mut Preview) -> Result<()> {
    if recording.model_calls_after(0).next().is_some() {
        return Ok(());
    }
    let has_requests = recording.effects().all().iter().any(|effect| effect.is_request());
    let is_replayable =
        |step: &Step| step.http.is_some() || (step.kind == Kind::Tool && step.has(Label::Hooked));
    let had_model = recording.all().any(|it| it.step.is(attribute::UNSEEN_CALL));
    // A test that made no call is still checked: it must pass, and must make none now.
    if is_test_run(&recording.trace, recording.branch.id) && !had_model {
        return Ok(());
    }
    if !has_requests
        && (had_model || !(is_fork || recording.all().any(|it| is_replayable(&it.step))))
    {
        let name = &recording.branch.name;
        return Err(Error::new(format!("`{name}` holds no model call, so nothing would be checked"))
            .hint("record it again with --redirect NAME, where NAME holds its base URL; `retake doctor` finds why"));
    }
    preview.warn("the recording holds no model call that Retake can read".into());
    Ok(())
}

/// A fork that waits for its user at a terminal has no limit, unless one was asked for.
fn time_limit(options: &RerunOptions, is_attended: bool) -> Option<u64> {
    let default = if is_attended { 0 } else { DEFAULT_TIMEOUT_SECONDS };
    Some(options.timeout.unwrap_or(default)).filter(|seconds| *seconds > 0)
}

/// The edits that are in force on a branch, its ancestors' included, oldest first.
pub fn edits_of(trace: &Trace, branch: &Branch) -> Result<Vec<Edit>> {
    let recording = RecordedBranch::load(trace, branch);
    let mut edits = inherited_edits(&recording)?;
    let own = branch.fork.iter().flat_map(|fork| &fork.edits);
    edits.retain(|edit| {
        recording.standing_for(edit.step).is_some() || own.clone().any(|it| it == edit)
    });
    Ok(edits)
}

impl Plan {
    pub fn fork(trace: &Trace, options: &ForkOptions) -> Result<Self> {
        let rerun = &options.rerun;
        let (recording, setup, conversation) =
            load(trace, options.branch, rerun, Focus::Step(options.step))?;
        let at = trace.step_at(&recording.branch, options.step)?;
        let mut masker = setup.masker(trace.salt(), trace.folder());
        let mut typed = Vec::new();
        let mut changes = Vec::new();
        let here = options.changes.iter().map(|change| (options.step, change.clone()));
        for (step, change) in here.chain(options.later.iter().cloned()) {
            changes.push((step, masked_change(&mut masker, &change)?));
            typed.push(change);
        }
        let fork = ForkEdits::new(&recording, options.step, changes, rerun.upstream.as_deref())?;
        unseen_history::check_history_is_whole(&recording, &fork)?;
        let runnable = check_runnable(&recording, rerun, fork.point());
        let wants_agent = runnable.is_ok() || rerun.command.is_some();
        let mode = options.mode.unwrap_or(if wants_agent { Mode::Agent } else { Mode::Model });
        if mode == Mode::Model && rerun.command.is_some() {
            return Err(Error::new(
                "in model mode no program runs, so the command would be unused",
            )
            .hint("leave out the command or --mode model"));
        }
        let name = free_name(trace, options.name.as_deref(), "fork")?;
        let max_calls = options.max_calls.unwrap_or(DEFAULT_STEP_LIMIT);
        let mut preview = Preview::of_fork(&recording, &fork, mode, &name, max_calls)?;
        let asks_user = (setup.interactive && conversation.is_none()) || mode == Mode::Model;
        preview.timeout =
            time_limit(rerun, asks_user && options.experiment.is_none() && stdin_is_terminal());

        let mut draft = Branch { experiment: options.experiment.clone(), ..Branch::named(name) };
        let runner = if mode == Mode::Agent {
            runnable?;
            service::check_has_requests(&recording, conversation.as_ref())?;
            service::describe_branch(&mut draft, &recording, conversation.as_ref());
            preview.conversation = conversation;
            check_has_calls(&recording, true, &mut preview)?;
            let edits = with_inherited(&recording, &fork.own)?;
            let agent_rerun = AgentRerun::new(
                &recording,
                fork.point(),
                edits,
                rerun,
                &setup,
                &mut masker,
                &mut preview,
            )?;
            // The recording tells what the first live call loses, unless only the agent can make it.
            if let Ok(Some(first)) = model_rerun::FirstCall::of(&recording, &fork) {
                preview.losses = first.losses()?;
            }
            for edit in &fork.own {
                if let Change::AddTool(json) = &edit.change {
                    let name = read_tool(json)?.name;
                    preview.warn(format!(
                        "only the model is told of {name}: if it calls it, the program must have it"
                    ));
                }
            }
            draft.command.clone_from(&agent_rerun.changed_command);
            Runner::Agent(Arc::new(agent_rerun))
        } else if fork.own.iter().any(|edit| edit.edits_response()) {
            return Err(Error::new(
                "--response is for the program to read, and in model mode none runs",
            )
            .hint("edit the tool's result with --result, or fork with --mode agent"));
        } else {
            let upstream = rerun.upstream.as_deref();
            Runner::Model(Arc::new(ModelRerun::new(
                &recording,
                &fork,
                upstream,
                &masker,
                &mut preview,
            )?))
        };
        draft.fork = Some(Fork {
            parent: options.branch,
            shared: fork.first_step - 1,
            at: at.id,
            mode,
            edits: fork
                .own
                .into_iter()
                .map(|edit| Edit { step: edit.step.id, change: edit.change })
                .collect(),
        });
        Ok(Self { preview, recording, draft: Some(draft), typed, setup, runner })
    }

    pub fn replay(trace: &Trace, branch: BranchId, options: &RerunOptions) -> Result<Self> {
        let focus = options.conversation.as_deref().map_or(Focus::All, Focus::Conversation);
        let (recording, setup, conversation) = load(trace, branch, options, focus)?;
        service::check_has_requests(&recording, conversation.as_ref())?;
        let nowhere = ForkPoint::default();
        check_runnable(&recording, options, nowhere)?;
        let name = if options.on_diverge == OnDiverge::Live {
            Some(free_name(trace, None, "fork")?)
        } else {
            None
        };
        let is_attended = name.is_some() && setup.interactive && stdin_is_terminal();
        let mut preview = Preview {
            name: name.clone(),
            replayed_calls: recording.model_calls_after(0).count(),
            max_calls: if name.is_some() { DEFAULT_STEP_LIMIT } else { 0 },
            timeout: time_limit(options, is_attended),
            conversation: conversation.clone(),
            ..Preview::default()
        };
        check_has_calls(&recording, false, &mut preview)?;
        let edits = with_inherited(&recording, &[])?;
        let mut masker = setup.masker(trace.salt(), trace.folder());
        let agent_rerun = AgentRerun::new(
            &recording,
            nowhere,
            edits,
            options,
            &setup,
            &mut masker,
            &mut preview,
        )?;
        let draft = name.map(|name| {
            let last = recording.all().next_back();
            let (shared, at) = last.map(|last| (last.number, last.step.id)).unwrap_or_default();
            let fork = Fork { parent: branch, shared, at, mode: Mode::Agent, edits: Vec::new() };
            let command = agent_rerun.changed_command.clone();
            let mut draft = Branch { fork: Some(fork), command, ..Branch::named(name) };
            service::describe_branch(&mut draft, &recording, conversation.as_ref());
            draft
        });
        let runner = Runner::Agent(Arc::new(agent_rerun));
        Ok(Self { preview, recording, draft, typed: Vec::new(), setup, runner })
    }

    /// The folder whose present files the plan runs. There is none in `model` mode, or when the
    /// files come from the trace's snapshot.
    pub fn code_folder(&self) -> Option<&Path> {
        match &self.runner {
            Runner::Agent(agent_rerun) if !agent_rerun.restored => Some(&agent_rerun.folder),
            _ => None,
        }
    }

    /// Those of the real `files` that the plan runs as they are today.
    pub fn todays_among<'f>(&self, files: &'f BTreeSet<PathBuf>) -> Result<Vec<&'f PathBuf>> {
        let Runner::Agent(agent_rerun) = &self.runner else { return Ok(Vec::new()) };
        let is_todays = agent_rerun.takes_as_today()?;
        Ok(files.iter().filter(|file| is_todays(file)).collect())
    }

    /// Fails if the plan needs other options before it can run.
    pub fn check(&self) -> Result<()> {
        match &self.runner {
            Runner::Agent(agent_rerun) => agent_rerun.obstacle.clone().map_or(Ok(()), Err),
            Runner::Model(_) => Ok(()),
        }
    }

    /// Blocks until the run ends. One plan can run many times, at once too, each time into a new
    /// branch called `name` (default: the preview's). An error means that it could not start or
    /// could not be saved.
    pub fn run(&self, name: Option<&str>, control: &Control) -> Result<Outcome> {
        self.check()?;
        let trace = &self.recording.trace;
        let mut masker =
            self.setup.masker(trace.salt(), self.code_folder().unwrap_or(trace.folder()));
        for change in &self.typed {
            masked_change(&mut masker, change)?;
        }
        let mut draft = self.draft.clone();
        if let Some(draft) = &mut draft
            && let Some(name) = name
        {
            draft.name = name.into();
        }
        let mut control = control.clone();
        if let Some(seconds) = self.preview.timeout {
            control.cancel = control.cancel.with_time_limit(Duration::from_secs(seconds));
        }
        let writer = BranchWriter::for_rerun(trace, masker, draft, &control)?;
        match &self.runner {
            Runner::Agent(agent_rerun) => {
                agent_mode::run(agent_rerun, &self.recording, writer, &control)
            }
            Runner::Model(model_rerun) => {
                model_mode::run(model_rerun, &self.recording, writer, &control)
            }
        }
    }
}
