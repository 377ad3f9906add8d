//! Carrying on from any step of a coding agent's session, in the real agent.
//!
//! `point` finds the conversation at that step, with its edits. One of the `agents` gets it as a
//! new session of its own, in a `worktree`, and what it does next is recorded as a branch.

mod agents;
mod launch;
mod paths;
mod point;
mod preview;
mod transcript;
mod worktree;

use std::path::{Path, PathBuf};

use self::agents::{Resumable, Session};
pub use self::paths::{PATH_FILTER, filter_paths};
use self::point::ResumePoint;
pub use self::preview::ResumePreview;
use self::transcript::Transcript;
use self::worktree::Worktree;
use super::coding::only_resumes;
use super::edits::ActiveEdit;
use super::files::{FileHistory, recorded_or_logged};
use super::net::routes::Routes;
use super::options::ForkOptions;
use super::output::masked_change;
use super::plan::{ForkEdits, free_name, with_inherited};
use super::recorded::RecordedBranch;
use super::recorded::scope::is_resumed;
use super::setup::Setup;
use crate::base::error::{Error, Result};
use crate::secrets::Masker;
use crate::store::Trace;
use crate::trace::*;

/// A word of a command line can be no longer than this on Linux.
const LONGEST_ARGUMENT: usize = 120 << 10;

#[derive(Debug, Clone, Default)]
pub struct ResumeOptions {
    pub branch: BranchId,
    pub step: usize,
    /// The edits, each with the number of its step.
    pub edits: Vec<(usize, Change)>,
    /// What the user says next. With an empty one, the agent waits.
    pub prompt: Option<String>,
    pub name: Option<String>,
    /// The agent's program, for a trace that does not tell.
    pub agent: Option<String>,
    pub headless: bool,
    /// Where the agent works. By default that is a new folder among Retake's data.
    pub worktree: Option<PathBuf>,
    pub upstream: Option<String>,
    /// More arguments for the agent. None is ever taken from the trace, which is untrusted.
    pub arguments: Vec<String>,
}

impl From<&ForkOptions> for ResumeOptions {
    fn from(fork: &ForkOptions) -> Self {
        let here = fork.changes.iter().map(|change| (fork.step, change.clone()));
        Self {
            branch: fork.branch,
            step: fork.step,
            edits: here.chain(fork.later.clone()).collect(),
            name: fork.name.clone(),
            upstream: fork.rerun.upstream.clone(),
            ..Self::default()
        }
    }
}

/// A checked resume. Making one writes nothing, and runs the agent only to ask about itself.
pub struct ResumePlan {
    pub preview: ResumePreview,
    agent: &'static dyn Resumable,
    recording: RecordedBranch,
    point: ResumePoint,
    session: Session,
    files: FileHistory,
    worktree: Worktree,
    routes: Routes,
    options: ResumeOptions,
    masker: Masker,
    draft: Branch,
    /// The edits of the conversation, which the session holds.
    in_session: Vec<ActiveEdit>,
    /// The edits of what no session holds, such as the system prompt.
    on_wire: Vec<ActiveEdit>,
}

/// The name of the coding agent whose session this branch is.
pub fn resumable_in(trace: &Trace, branch: BranchId) -> Option<&'static str> {
    agents::of_branch(trace, branch).map(|agent| agent.title())
}

/// Whether a fork of this branch has to be a resume: no command can bring its agent to a step.
pub fn needs_resume(trace: &Trace, branch: BranchId) -> bool {
    is_resumed(trace, branch) || only_resumes(trace, branch).is_some()
}

/// Whether carrying on in the real agent is what an edit of this branch is most likely for: there
/// is no other way, or it is the log of an agent and a project that are both on this machine.
pub fn is_best_resumed(trace: &Trace, branch: &Branch) -> bool {
    let is_here = |agent: &dyn Resumable| {
        let paths = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&paths).any(|folder| folder.join(agent.program()).is_file())
            && branch.attributes.get("folder").is_some_and(|it| Path::new(it).is_dir())
    };
    needs_resume(trace, branch.id)
        || branch.source.is_some() && agents::of_branch(trace, branch.id).is_some_and(is_here)
}

/// A masker that knows the secrets which the session may have seen, and that has the worktree and
/// the original folder stand for each other.
fn masker_for(trace: &Trace, branch: BranchId, worktree: &Worktree) -> Masker {
    let setup = trace.command(branch).map(|it| Setup::of(&it.options)).unwrap_or_default();
    let mut masker = setup.masker(trace.salt(), &worktree.original.folder);
    if trace.is_import() && trace.path().is_file() {
        // The log itself still has what the import masked.
        let log = std::fs::read(trace.path()).unwrap_or_default();
        for line in log.split(|byte| *byte == b'\n') {
            masker.mask(line);
        }
    }
    worktree.spellings.teach(&mut masker);
    masker
}

impl ResumePlan {
    pub fn new(trace: &Trace, options: &ResumeOptions) -> Result<Self> {
        let branch = trace.branch(options.branch).ok_or_else(|| {
            Error::new("that branch is not in the trace").hint("`retake info FILE` lists them")
        })?;
        let agent = agents::pick(trace, branch, options.agent.as_deref())?;
        let at = trace.step_at(branch, options.step)?;
        let recording = RecordedBranch::load(trace, branch);
        let name = free_name(trace, options.name.as_deref(), "resume")?;
        let mut masker = Masker::for_folder(trace.salt(), trace.folder());
        let files = recorded_or_logged(trace, branch, &mut masker)?;
        let worktree = Worktree::plan(&files, branch, options.worktree.as_deref())?;
        let mut masker = masker_for(trace, branch.id, &worktree);

        let mut changes = Vec::new();
        for (number, change) in &options.edits {
            point::check_kind(change)?;
            changes.push((*number, masked_change(&mut masker, change)?));
        }
        let upstream = options.upstream.as_deref();
        let own = if changes.is_empty() {
            Vec::new()
        } else {
            ForkEdits::new(&recording, options.step, changes, upstream)?.own
        };
        let mut on_wire = with_inherited(&recording, &own)?;
        on_wire.retain(ActiveEdit::is_setting);
        let in_session: Vec<_> = own.iter().filter(|it| !it.is_setting()).cloned().collect();
        let has_prompt = options.prompt.is_some();
        let point = ResumePoint::new(&recording, options.step, &in_session, has_prompt)?;
        let prompt = wanted_prompt(agent, options)?.map(|prompt| masker.mask_prose(prompt));
        let transcript = Transcript::new(&point, agent, prompt, &masker)?;
        check_prompt(&transcript, options.headless)?;

        let version = agents::installed_version(agent)?;
        let mut session = Session::new(transcript, &worktree, version, options);
        session.model = agent.model(&point.model, &session)?;
        session.replaces_system = on_wire.iter().any(|it| matches!(it.change, Change::System(_)));
        let routes = Routes::from_environment(upstream, &[], &worktree.root)?;
        let edits = own.iter().map(|it| Edit { step: it.step.id, change: it.change.clone() });
        let (parent, shared) = (branch.id, point.shared);
        let fork = Fork { parent, shared, at: at.id, mode: Mode::Agent, edits: edits.collect() };
        let mut draft = Branch { fork: Some(fork), ..Branch::named(name) };
        draft.attributes.insert(attribute::RESUMED.into(), agent.program().into());
        let folder = worktree.root.to_string_lossy().into_owned();
        draft.attributes.insert(attribute::WORKTREE.into(), folder);
        let mut plan = Self {
            preview: ResumePreview::default(),
            agent,
            recording,
            point,
            session,
            files,
            worktree,
            routes,
            options: options.clone(),
            masker,
            draft,
            in_session,
            on_wire,
        };
        plan.preview = ResumePreview::of(&plan)?;
        Ok(plan)
    }
}

/// The prompt that the user asked for. An empty one has the agent wait for its user.
fn wanted_prompt<'a>(agent: &dyn Resumable, options: &'a ResumeOptions) -> Result<Option<&'a str>> {
    match options.prompt.as_deref() {
        prompt if options.headless || agent.opens_with_prompt() => Ok(prompt),
        None | Some("") => Ok(Some("")),
        Some(_) => {
            Err(Error::new(format!("{} cannot open a session with a prompt", agent.title()))
                .hint("type it once the agent is open, or add --headless"))
        }
    }
}

fn check_prompt(transcript: &Transcript, is_headless: bool) -> Result<()> {
    match &transcript.prompt {
        None if is_headless => Err(Error::new("a headless agent needs something to answer")
            .hint("say what it should do next with --prompt TEXT")),
        Some(prompt) if !is_headless && prompt.len() > LONGEST_ARGUMENT => {
            Err(Error::new("the prompt is too long for the agent's command line")
                .hint("shorten it, or add --headless"))
        }
        _ => Ok(()),
    }
}
