//! A case's file: writing one, finding them and reading them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::recording;
use crate::base::config;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::experiment::check::{self, Checks, Span, State};
use crate::experiment::{DEFAULT_TRIALS, MOST_TRIALS};
use crate::run::coding::AgentCommand;
use crate::run::{
    CarriedFiles, ConversationFiles, FileHistory, Joined, NoiseRule, RerunOptions, ToolPolicy,
    with_prerequisites,
};
use crate::store::Trace;
use crate::trace::{Branch, Kind, Label, Mode, Step};

pub const DEFAULT_FOLDER: &str = "evals";
pub const DEFAULT_THRESHOLD: f64 = 0.8;

/// The content of a case's file. Its paths start at that file's folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub step: usize,
    pub expect: Vec<String>,
    pub trials: usize,
    pub threshold: f64,
    pub mode: Option<Mode>,
    /// The command that runs the agent. By default it is the recorded one.
    pub command: Option<Vec<String>>,
    pub folder: Option<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
    /// The servers and sockets that its reruns may really write to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    pub upstream: Option<String>,
    pub model: Option<String>,
    /// A file whose present text is the system prompt of live trials.
    pub system_file: Option<PathBuf>,
    pub ignore: Vec<String>,
    /// Globs of the files that are taken as they are today, although the recorded run changed them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub current: Vec<String>,
    /// The recording stays readable even if it holds what masking cannot vouch for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plaintext: bool,
    /// The time limit of each rerun, in seconds.
    pub timeout: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, ToolPolicy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<NoiseRule>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            step: 0,
            expect: Vec::new(),
            trials: DEFAULT_TRIALS,
            threshold: DEFAULT_THRESHOLD,
            mode: None,
            command: None,
            folder: None,
            in_place: false,
            allow: Vec::new(),
            upstream: None,
            model: None,
            system_file: None,
            ignore: Vec::new(),
            current: Vec::new(),
            plaintext: false,
            timeout: None,
            tools: BTreeMap::new(),
            noise: Vec::new(),
        }
    }
}

impl Settings {
    fn check(&self) -> Result<()> {
        if self.step == 0 {
            return Err(Error::new("it names no step").hint("steps count from 1"));
        }
        if self.expect.is_empty() {
            return Err(Error::new("it has no check")
                .hint("say what a good run does, as in not-contains:TEXT"));
        }
        if !(1..=MOST_TRIALS).contains(&self.trials) {
            return Err(
                Error::new(format!("`trials` is not from 1 to {MOST_TRIALS}")).hint("10 is usual")
            );
        }
        if !(0.0..=1.0).contains(&self.threshold) {
            return Err(Error::new("`threshold` is not from 0 to 1")
                .hint("0.8 asks that 8 of 10 trials pass"));
        }
        if self.command.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::new("`command` is empty").hint("remove it to use the recorded one"));
        }
        Ok(())
    }
}

/// A case to be written. The paths in its settings start at the current folder.
pub struct Draft {
    /// The case's name. By default it is made from the trace's name and the step.
    pub name: Option<String>,
    pub folder: PathBuf,
    pub settings: Settings,
    /// Whether the case holds every conversation of the run, and not only the one of its step.
    pub all_conversations: bool,
    /// Whether the user has agreed to what is `Joined` to that conversation.
    pub with_joined: bool,
    /// Globs of the files that go with one conversation.
    pub files: Vec<String>,
}

impl Draft {
    /// Writes the case, and returns its file with what its author should know.
    pub fn save(mut self, trace: &Trace, branch: &Branch) -> Result<(PathBuf, Vec<String>)> {
        self.settings.check()?;
        let number = self.settings.step;
        let step = trace.step_at(branch, number)?;
        let trace = &self.part_of(trace, branch, &step)?;
        let files = ConversationFiles::of(trace, branch.id, &self.files)?;
        let checks = Checks::at(&self.settings.expect, trace, branch, number)?;
        let verdict = checks.judge_recorded(trace, branch, Span::From(number))?;
        let file = self.file(trace)?;
        std::fs::create_dir_all(&self.folder)
            .map_err(|cause| Error::file("create", &self.folder, &cause))?;
        let mut notes = Vec::new();
        if !self.all_conversations {
            let whose = crate::export::whose_conversations(trace, &[branch.id]);
            notes.extend(whose.map(|whose| format!("it holds {whose}")));
        }
        if trace.conversation().is_some() {
            let timeline = trace.timeline(branch.id);
            self.settings.step = timeline.count_until(number);
            self.settings.expect = check::renumbered(&self.settings.expect, &timeline)?;
            notes.extend(files.note());
        }
        if !self.adopt_command(trace, branch)? {
            notes.push("it runs no command, so only `retake eval run --live` can test it".into());
        } else if verdict.state > State::Passed {
            notes.push(format!(
                "this run does not pass ({}): fix the agent, then `retake eval run --update`",
                verdict.reason
            ));
        } else if branch.fork.is_some() {
            notes.push("a case applies no edit: it passes once the fix is in the agent".into());
        }
        let settings = &mut self.settings;
        for path in settings.folder.iter_mut().chain(&mut settings.system_file) {
            *path = relative(path, &self.folder)?;
        }
        let about = if trace.is_encrypted() {
            "Its recording is encrypted".into()
        } else {
            format!("At step {}, {}: {}", settings.step, step.name, step.summary)
        };
        let body = toml::to_string(settings)
            .map_err(|cause| Error::new(format!("cannot write the case: {cause}")))?;
        let text = format!("# A case for `retake eval run`. {}\n{body}", one_line(&about, 100));
        let path = file.with_extension(recording::EXTENSION);
        let why_encrypted = recording::save(trace, branch, &path, files, settings.plaintext)?;
        notes.extend(why_encrypted.map(|why| format!("{why}, unless you add it with --plaintext")));
        let saved = Trace::open(&path)?;
        let saved_branch = saved.pick_branch(None)?.id;
        let carried = CarriedFiles::of(&saved, &[saved_branch])?;
        notes.extend(carried.row().map(|(_, files)| format!("its recording carries {files}")));
        let history = FileHistory::of_branch(&saved, saved_branch)?;
        let masked = history.masked_at_start()?;
        if !masked.is_empty() {
            notes.push(format!(
                "secrets are masked in {}: the case may be errored where neither a copy with those \
                 secrets nor the environment has them, as in a fresh clone",
                one_line(&masked.join(", "), 200)
            ));
        }
        crate::export::replace_file(&file, |out| {
            out.write_all(text.as_bytes()).map_err(|cause| Error::file("write", &file, &cause))
        })?;
        Ok((file, notes))
    }

    /// What the case is to hold of the trace.
    fn part_of(&self, trace: &Trace, branch: &Branch, step: &Step) -> Result<Trace> {
        if self.all_conversations {
            return Ok(trace.clone());
        }
        if step.conversation.is_none()
            && trace.has_several_conversations(&trace.timeline(branch.id))
        {
            return Err(Error::new(format!(
                "step {} belongs to no one conversation",
                self.settings.step
            ))
            .hint("choose a step of the conversation to keep, or add --all-conversations"));
        }
        let view = trace.around(branch.id, self.settings.step);
        Joined::check(Joined::in_trace(&view, &[branch.id]), self.with_joined)?;
        Ok(with_prerequisites(&view, branch.id))
    }

    /// Chooses the case's file, which never replaces another case or a trace.
    fn file(&self, trace: &Trace) -> Result<PathBuf> {
        let file = |name: &str| self.folder.join(format!("{name}.toml"));
        let is_free =
            |file: &PathBuf| !file.exists() && !file.with_extension(recording::EXTENSION).exists();
        let Some(name) = &self.name else {
            let stem = trace.path().file_stem().unwrap_or_default().to_string_lossy();
            let name = format!("{}-{}", stem.trim_start_matches('.'), self.settings.step);
            let others = (2..).map(|number| file(&format!("{name}-{number}")));
            return Ok([file(&name)].into_iter().chain(others).find(is_free).unwrap_or_default());
        };
        if name.is_empty() || name.starts_with('.') || name.contains(['/', '\\']) {
            return Err(Error::new(format!("`{name}` cannot be a case's name"))
                .hint("use a plain file name, such as wrong-ticker"));
        }
        let file = file(name);
        if !is_free(&file) {
            return Err(Error::new(format!("{} already holds `{name}`", self.folder.display()))
                .hint("choose another name, or remove that case's two files"));
        }
        Ok(file)
    }

    /// Fills in the settings for running the agent. Returns `false` if the case runs no command.
    fn adopt_command(&mut self, trace: &Trace, branch: &Branch) -> Result<bool> {
        let settings = &mut self.settings;
        let recorded = trace.command(branch.id);
        if settings.mode == Some(Mode::Model) || (recorded.is_none() && settings.command.is_none())
        {
            return Ok(false);
        }
        let recorded = if settings.command.is_none() { recorded } else { None };
        let folder = recorded.map(|command| PathBuf::from(&command.folder));
        settings.folder.get_or_insert(folder.filter(|at| at.is_dir()).unwrap_or(".".into()));
        if !trace.is_encrypted()
            && let Some(command) = recorded
        {
            settings.command = Some(command.argv.clone());
        }
        // Tools run by default, since a frozen one would hide a change in its code. The project's
        // own policies still apply.
        let mut tools = BTreeMap::from([("*".to_owned(), ToolPolicy::Run)]);
        let argv = settings.command.as_ref().or(recorded.map(|command| &command.argv));
        if argv
            .and_then(|argv| AgentCommand::of(argv, false))
            .is_some_and(|it| it.agent.has_tool_hook())
        {
            // The code of a coding agent's built-in tools is not the user's to test.
            let timeline = trace.timeline(branch.id);
            let hooked = trace
                .steps(&timeline)
                .filter(|(_, step)| step.kind == Kind::Tool && step.has(Label::Hooked));
            tools = hooked.map(|(_, step)| (step.name.clone(), ToolPolicy::Run)).collect();
        }
        tools.extend(config::project::<BTreeMap<String, ToolPolicy>>("tools")?);
        run_edited_tools(&mut tools, trace, branch)?;
        tools.append(&mut settings.tools);
        settings.tools = tools;
        Ok(true)
    }
}

/// A tool that did not run would give the case the edit, and so pass it without the fix.
fn run_edited_tools(
    tools: &mut BTreeMap<String, ToolPolicy>,
    trace: &Trace,
    branch: &Branch,
) -> Result<()> {
    for (number, step) in trace.steps(&trace.timeline(branch.id)) {
        if step.kind != Kind::Tool || !step.has(Label::Edited) {
            continue;
        }
        match tools.get(&step.name).or(tools.get("*")).cloned().unwrap_or_default() {
            ToolPolicy::Run | ToolPolicy::Live => {}
            ToolPolicy::Frozen => drop(tools.insert(step.name.clone(), ToolPolicy::Run)),
            ToolPolicy::Block | ToolPolicy::Return(_) if !step.has(Label::Hooked) => {}
            ToolPolicy::Block | ToolPolicy::Return(_) => {
                let name = one_line(&step.name, 80);
                return Err(Error::new(format!(
                    "step {number} is an edit of `{name}`, which your settings never let run, so \
                     the case would pass without a fix"
                ))
                .hint("make that tool `frozen` or `run` under `[tools]`, or add --mode model"));
            }
        }
    }
    Ok(())
}

/// `path` as seen from `folder`, so that a case works in any checkout.
fn relative(path: &Path, folder: &Path) -> Result<PathBuf> {
    let real = |path: &Path| path.canonicalize().map_err(|cause| Error::file("find", path, &cause));
    let (path, folder) = (real(path)?, real(folder)?);
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    if shared <= 1 {
        // They have only the root in common, so they will not move together.
        return Ok(path);
    }
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
    Ok(if relative.as_os_str().is_empty() { ".".into() } else { relative })
}

/// The case at `path`, or all those under it, each with its name.
pub(super) fn find(path: &Path) -> Result<Vec<(String, PathBuf)>> {
    let make_one = "make one with `retake eval add FILE STEP --expect CHECK`";
    path.metadata().map_err(|cause| Error::file("read", path, &cause).hint(make_one))?;
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).hidden(true).sort_by_file_path(Path::cmp);
    let mut cases = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|cause| Error::new(format!("cannot list the cases: {cause}")))?;
        let file = entry.into_path();
        if file.extension().is_some_and(|extension| extension == "toml") && !file.is_dir() {
            let inside = if file == path { None } else { file.strip_prefix(path).ok() };
            let name = inside.unwrap_or(file.file_name().unwrap_or_default().as_ref());
            cases.push((name.with_extension("").display().to_string(), file));
        }
    }
    if cases.is_empty() {
        return Err(Error::new(format!("there is no case in {}", path.display())).hint(make_one));
    }
    Ok(cases)
}

/// A case that has been read. The paths in its settings start at the current folder.
pub(super) struct Case {
    pub file: PathBuf,
    pub settings: Settings,
    pub recording: Trace,
    pub branch: Branch,
    /// Only the command line can turn the sandbox off. A case's file cannot.
    pub no_sandbox: bool,
}

impl Case {
    pub fn read(file: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(file).map_err(|cause| Error::file("read", file, &cause))?;
        let text = text.trim_start_matches('\u{feff}');
        let mut settings: Settings = toml::from_str(text).map_err(|cause| {
            let before = text.get(..cause.span().map_or(0, |span| span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            Error::new(format!("{}, line {line}: {}", file.display(), cause.message()))
        })?;
        settings.check()?;
        let home = file.parent().filter(|home| !home.as_os_str().is_empty());
        settings.folder.get_or_insert_default();
        for path in settings.folder.iter_mut().chain(&mut settings.system_file) {
            let joined = home.unwrap_or(".".as_ref()).join(&path);
            *path = joined.canonicalize().map_err(|cause| Error::file("find", &joined, &cause))?;
        }
        let recording = Trace::open(&file.with_extension(recording::EXTENSION))?;
        let branch = recording.pick_branch(None)?.clone();
        Ok(Self { file: file.into(), settings, recording, branch, no_sandbox: false })
    }

    pub fn runs_agent(&self) -> bool {
        self.settings.mode != Some(Mode::Model)
            && (self.settings.command.is_some() || self.branch.command.is_some())
    }

    pub fn rerun(&self) -> RerunOptions {
        let Settings { command, folder, in_place, upstream, tools, ignore, timeout, noise, .. } =
            self.settings.clone();
        if !self.runs_agent() {
            return RerunOptions { upstream, timeout, ..RerunOptions::default() };
        }
        // Retake 0.1.0 wrote this into every case. It means that tools run, not that they reach out.
        let mut tools = tools;
        if let Some(policy @ ToolPolicy::Live) = tools.get_mut("*") {
            *policy = ToolPolicy::Run;
        }
        RerunOptions {
            command,
            folder,
            isolated: !in_place,
            in_place,
            allow: self.settings.allow.clone(),
            current: self.settings.current.clone(),
            no_sandbox: self.no_sandbox,
            upstream,
            tools,
            ignore,
            noise,
            timeout,
            strict: true,
            ..RerunOptions::default()
        }
    }
}
