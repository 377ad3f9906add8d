//! Works out how the recorded command runs again, and tells the preview.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::preview::{Preview, Sandbox, ToolFate};
use super::service::ServicePlan;
use crate::base::error::{Error, Result};
use crate::base::{config, text};
use crate::run::child::Afterwards;
use crate::run::coding::tools::BuiltIn;
use crate::run::coding::{AgentCommand, instructions};
use crate::run::control::Warning;
use crate::run::edits::ActiveEdit;
use crate::run::files::{
    FileHistory, Project, SitePlan, TodaysFiles, UnrecordedChange, Watch, is_log,
    refusal_for_lost_files, unrecorded_files,
};
use crate::run::net::allowed::Allowed;
use crate::run::net::aws::AwsSigner;
use crate::run::net::providers::Destination;
use crate::run::net::routes::Routes;
use crate::run::net::urls::origin;
use crate::run::options::{DEMO_AGENT, DEMO_AGENT_IN_FOLDER, OnDiverge, RerunOptions, ToolPolicy};
use crate::run::recorded::RecordedBranch;
use crate::run::session::{ForkPoint, LiveLimits};
use crate::run::setup::Setup;
use crate::secrets::Masker;
use crate::trace::*;

/// A replay, or a fork in `agent` mode, ready to run.
pub struct AgentRerun {
    pub argv: Vec<String>,
    /// The coding agent that the command starts.
    pub coding: Option<AgentCommand>,
    pub folder: PathBuf,
    pub setup: Setup,
    pub routes: Routes,
    pub options: RerunOptions,
    pub fork_point: ForkPoint,
    pub edits: Vec<ActiveEdit>,
    pub limits: LiveLimits,
    pub may_go_live: bool,
    pub site: SitePlan,
    pub allowed: Allowed,
    pub todays_files: TodaysFiles,
    /// Whether its files follow the recorded snapshot.
    pub restored: bool,
    /// The command, masked, if it is not the recorded one.
    pub changed_command: Option<Command>,
    /// Whether the command's program or arguments are not the recorded ones.
    pub has_other_words: bool,
    pub service: Option<ServicePlan>,
    /// Why it cannot run with these options. It is planned all the same, so that a preview can offer
    /// others.
    pub obstacle: Option<Error>,
    /// The files outside the project that changed during the recording, and that the rerun must
    /// therefore not read.
    pub unrecorded: Vec<UnrecordedChange>,
    /// The files that the recorded run changed, and that are therefore set back.
    changed_files: BTreeSet<PathBuf>,
}

fn unmasked(masker: &Masker, text: &str, preview: &mut Preview) -> String {
    let (restored, unknown) = masker.restore(text.as_bytes());
    for placeholder in unknown {
        preview.warn(Warning::UnknownSecret(placeholder).to_string());
    }
    String::from_utf8_lossy(&restored).into_owned()
}

fn describe_input(input: &[u8]) -> Option<String> {
    let start = text::one_line(&String::from_utf8_lossy(input).replace('\n', " ⏎ "), 200);
    (!input.is_empty()).then(|| format!("{}: {start}", text::bytes(input.len() as u64)))
}

fn choose_folder(recorded: &Command, options: &RerunOptions) -> Result<PathBuf> {
    let folder = match (&options.folder, &options.command) {
        (Some(folder), _) => folder.clone(),
        (None, Some(_)) => ".".into(),
        (None, None) => return Ok(recorded.folder.clone().into()),
    };
    folder.canonicalize().map_err(|cause| Error::file("enter", &folder, &cause))
}

fn plan_site(
    folder: &Path,
    argv: &[String],
    options: &RerunOptions,
    setup: &Setup,
    is_secret: bool,
) -> Result<SitePlan> {
    let project = Project::at(folder);
    if argv == DEMO_AGENT {
        // The demo's agent is this very program, and it writes nothing.
        Ok(SitePlan::without_wall(project, false, is_secret))
    } else if options.no_sandbox {
        let is_copied = (setup.snapshot || options.isolated) && !options.in_place;
        Ok(SitePlan::without_wall(project, is_copied, is_secret))
    } else {
        match SitePlan::with_wall(project.clone(), !options.in_place, is_secret) {
            // The demo writes only in its own folder, so a copy is enough where no wall can stand.
            Err(_) if argv == DEMO_AGENT_IN_FOLDER => {
                Ok(SitePlan::without_wall(project, !options.in_place, is_secret))
            }
            planned => planned,
        }
    }
}

/// A coding agent's project is what it works on, so a rerun that tests today's agent still starts
/// from the recorded files.
fn only_instructions(files: TodaysFiles, project: &Project) -> TodaysFiles {
    let mut watched = files.watched;
    if files.all_unchanged {
        let to_root = "../".repeat(project.subfolder().matches('/').count());
        let globs = instructions::globs(&project.root);
        watched.extend(globs.iter().map(|glob| format!("{to_root}{glob}")));
    }
    let source_of = instructions::named_in(&files.source_of);
    TodaysFiles { all_unchanged: false, source_of, watched }
}

impl AgentRerun {
    pub fn new(
        recording: &RecordedBranch,
        fork_point: ForkPoint,
        edits: Vec<ActiveEdit>,
        options: &RerunOptions,
        setup: &Setup,
        masker: &mut Masker,
        preview: &mut Preview,
    ) -> Result<Self> {
        let recorded = recording.trace.command(recording.branch.id).cloned().unwrap_or_default();
        let folder = choose_folder(&recorded, options)?;
        let wants_present_code = options.command.is_some()
            || options.folder.is_some()
            || options.on_diverge == OnDiverge::Live;
        let restored = setup.snapshot && !wants_present_code && !options.in_place;
        if !folder.is_dir() && !restored {
            return Err(Error::new(format!(
                "the command ran in {}, which is not here",
                folder.display()
            ))
            .hint("name its folder with --folder, or fork with --mode model"));
        }
        let (argv, masked_argv) = match &options.command {
            Some(argv) => (argv.clone(), masker.mask_command(argv)),
            None => {
                let argv = recorded.argv.iter().map(|word| unmasked(masker, word, preview));
                (argv.collect(), recorded.argv.clone())
            }
        };
        let coding = AgentCommand::of(&argv, setup.interactive);
        if let Some(command) = coding {
            command.check_repeatable()?;
        }
        let present_routes = Routes::from_environment(options.upstream.as_deref(), &[], &folder);
        let mut routes = if recorded.upstreams.is_empty() {
            present_routes.clone()?
        } else {
            Routes::recorded(&recorded.upstreams, |url| unmasked(masker, url, preview))?
        };
        if let Some(upstream) = &options.upstream {
            routes.send_all_to(upstream)?;
        }
        routes.implied.clone_from(&setup.implied);
        routes.in_place_of_direct.clone_from(&options.upstream);
        let mut tools: BTreeMap<_, _> = config::project("tools")?;
        tools.extend(options.tools.clone());
        let command = Command {
            argv: masked_argv,
            folder: folder.to_string_lossy().into_owned(),
            upstreams: routes.masked(masker),
            options: recorded.options.clone(),
        };
        preview.command = Some(command.argv.clone());
        preview.folder = Some(command.folder.clone());
        preview.input = describe_input(&recording.input()?);
        preview.redirected = routes.extra_variables();
        // A coding agent reads its instructions into its first request, so a change shows there.
        let first_call = recording.model_calls_after(0).next().map(|call| call.number);
        let tries_instructions = coding.is_some()
            && !options.current.is_empty()
            && first_call.is_some_and(|first| fork_point.asked_again == Some(first));
        let on_diverge = if tries_instructions { OnDiverge::Live } else { options.on_diverge };
        preview.goes_live_on_divergence = on_diverge == OnDiverge::Live;
        preview.strict = options.strict;
        preview.ignored.clone_from(&options.ignore);

        // The user's own environment names these servers, so they need no consent.
        let origins = present_routes
            .iter()
            .flat_map(|routes| routes.upstreams().values())
            .map(|url| origin(url));
        let is_fork = fork_point.first_step.is_some();
        let mut todays_files = TodaysFiles {
            // A replay is a test of today's code, and Retake cannot know which files that reads.
            all_unchanged: !options.recorded_files && !restored && (wants_present_code || !is_fork),
            source_of: if options.recorded_files || restored { Vec::new() } else { argv.clone() },
            watched: if options.recorded_files || restored {
                Vec::new()
            } else {
                setup.watch.clone()
            },
        };
        let site = plan_site(
            &folder,
            &argv,
            options,
            setup,
            recording.trace.protection().is_chosen_by_user(),
        )?;
        // The code of a hooked tool may be in the project too, and a change in it must show.
        let keeps_workpiece = coding.is_some_and(|command| command.agent.has_tool_hook())
            && site.project.repository.is_some()
            && !recording.all().any(|it| it.step.kind == Kind::Tool && it.step.has(Label::Hooked));
        if keeps_workpiece {
            todays_files = only_instructions(todays_files, &site.project);
        }
        let mut allowed = options.allow.clone();
        if options.no_sandbox {
            allowed.push("*".into());
        }
        let mut restart = Self {
            site,
            allowed: Allowed::parse(&allowed)?,
            todays_files,
            limits: LiveLimits { max_calls: preview.max_calls, origins: origins.collect() },
            may_go_live: preview.name.is_some(),
            options: RerunOptions { tools, on_diverge, ..options.clone() },
            has_other_words: command.argv != recorded.argv,
            service: ServicePlan::of(recording, masker, preview)?,
            changed_command: Some(command).filter(|command| *command != recorded),
            setup: setup.clone(),
            restored,
            argv,
            coding,
            folder,
            routes,
            fork_point,
            edits,
            obstacle: None,
            unrecorded: Vec::new(),
            changed_files: BTreeSet::new(),
        };
        restart.describe_tools(recording, preview);
        restart.describe_site(recording, preview)?;
        if restart.may_go_live {
            restart.describe_upstreams(recording, masker, preview)?;
        }
        Ok(restart)
    }

    /// Tells of a real file whether the rerun gets it as it is today.
    pub fn takes_as_today(&self) -> Result<impl Fn(&Path) -> bool> {
        let project = &self.site.project;
        let is_wanted = self.todays_files.matcher(project)?;
        let current = Watch::new(&project.folder, &self.options.current)?;
        Ok(move |file: &Path| {
            let is_state = self.changed_files.contains(file);
            current.matches(file) || (is_wanted(file) && !is_state)
        })
    }

    /// What the command finds once it has read all the recorded input.
    pub fn after_input(&self) -> Afterwards {
        match (self.may_go_live, self.setup.interactive) {
            (false, _) => Afterwards::End,
            _ if self.service.is_some() => Afterwards::End,
            _ if self.coding.is_some_and(AgentCommand::needs_input_closed) => Afterwards::End,
            (true, true) => Afterwards::User,
            (true, false) => Afterwards::Piped,
        }
    }

    /// Whether the sandbox has no opening, and the recording can answer the tools' requests.
    pub fn is_sealed(&self) -> bool {
        self.site.wall.is_some()
            && self.site.is_private
            && self.site.writable.is_empty()
            && self.options.allow.is_empty()
            && self.setup.all_http
    }

    fn describe_tools(&self, recording: &RecordedBranch, preview: &mut Preview) {
        // A tool that calls a model is entered, so that its calls are replayed. So is one that may
        // have changed a service's files.
        let mut hooked = BTreeMap::new();
        let mut entered = BTreeSet::new();
        let mut repeated = BTreeSet::new();
        let coding = self.coding.filter(|command| command.agent.has_tool_hook());
        let mut with_unkept_files = BTreeSet::new();
        for effect in recording.effects().all() {
            if effect.step.output.is_none() && effect.changed_file().is_some_and(|it| !is_log(it)) {
                with_unkept_files.insert(effect.under);
            }
        }
        for tool in recording.all().filter(|recorded| recorded.step.kind == Kind::Tool) {
            let built_in = recording.as_frozen_built_in(&tool.step, &self.options);
            let built_in = coding.zip(built_in).map(|(command, kind)| (command.takes_hook, kind));
            let is_stopped = matches!(built_in, Some((true, BuiltIn::Shell | BuiltIn::Script)))
                || (matches!(built_in, Some((true, BuiltIn::Editor))) && !self.site.is_private);
            if built_in.is_some() && !is_stopped {
                repeated.insert(tool.step.name.clone());
            }
            *hooked.entry(tool.step.name.clone()).or_insert(false) |=
                tool.step.has(Label::Hooked) || built_in.is_some_and(|(takes_hook, _)| takes_hook);
            let is_incomplete = tool.step.unrestorable_part().is_some()
                || (tool.step.has(Label::Hooked) && with_unkept_files.contains(&tool.number));
            if is_incomplete && self.is_sealed() && recording.may_run_again(&tool, &self.options) {
                entered.insert(tool.step.name.clone());
            } else if tool.step.is(attribute::UNRESTORABLE)
                && !self.options.policy(&tool.step.name).always_runs()
            {
                let name = &tool.step.name;
                preview.warn(format!("what {name} returned can be restored only as text; --tool {name}=run runs it again"));
            }
            let delegates = tool.step.is(attribute::DELEGATED)
                || recording.children(&tool.step).any(|it| it.step.kind == Kind::Model);
            let changed_files = tool.step.is(attribute::CHANGED_FILES) && self.site.is_private;
            if (delegates || changed_files) && !self.options.tools.contains_key(&tool.step.name) {
                entered.insert(tool.step.name.clone());
            }
        }
        for (name, policy) in &self.options.tools {
            if hooked.get(name) == Some(&false) && !policy.always_runs() {
                preview.warn(format!("{name} has no hook, so its policy cannot be kept: it runs"));
            }
        }
        preview.tools = hooked
            .into_iter()
            .map(|(name, hooked)| {
                let mut policy = self.options.policy(&name);
                if entered.contains(&name) && !policy.always_runs() {
                    policy = ToolPolicy::Run;
                }
                ToolFate {
                    policy: Some(policy).filter(|it| hooked || *it == ToolPolicy::Live),
                    repeats: repeated.contains(&name),
                    name,
                }
            })
            .collect();
    }

    /// Leaves out the agent's source, and the files that the user wants as they are.
    fn find_unrecorded(
        &self,
        recording: &RecordedBranch,
        history: &FileHistory,
    ) -> Result<Vec<UnrecordedChange>> {
        let (trace, site) = (&recording.trace, &self.site);
        let has_files = history.has_start() || (site.project.is_too_wide() && self.setup.all_http);
        let root = trace.ancestry(recording.branch.id).last();
        let Some(root) = root.filter(|_| has_files && site.is_private && site.wall.is_some())
        else {
            return Ok(Vec::new());
        };
        let recorded = history.outside_paths().into_iter().map(PathBuf::from).collect();
        let mut files = unrecorded_files(trace, root, &site.project, &recorded);
        let is_code = self.todays_files.code_matcher(&site.project)?;
        let current = Watch::new(&site.project.folder, &self.options.current)?;
        let is_writable = |path: &Path| site.writable.iter().any(|it| path.starts_with(it));
        files.retain(|file| {
            let path = Path::new(&file.path);
            !is_code(path) && !current.matches(path) && !is_writable(path)
        });
        Ok(files)
    }

    fn describe_site(&mut self, recording: &RecordedBranch, preview: &mut Preview) -> Result<()> {
        if self.argv == DEMO_AGENT {
            preview.in_copy = true;
            return Ok(());
        }
        let effects = recording.effects();
        let history = FileHistory::of_effects(&recording.trace, effects)?;
        self.unrecorded = self.find_unrecorded(recording, &history)?;
        let (site, options) = (&self.site, &self.options);
        let current = options.current.join(", ");
        let but = if current.is_empty() { current } else { format!(", but for today's {current}") };
        let files = match (site.is_private, self.restored, history.has_start()) {
            (false, ..) => "your own, as they are now; what it writes there is real".into(),
            (_, true, _) => format!("private, restored from the snapshot{but}"),
            (_, _, false) => "private, as they are now; the recording does not hold them".into(),
            _ if self.todays_files.all_unchanged => {
                format!("private, as they are now, with git and what the run changed set back{but}")
            }
            _ if options.recorded_files => format!("private, as recorded{but}"),
            _ if self.coding.is_some()
                && self.todays_files.watched.len() > self.setup.watch.len() =>
            {
                format!("private, as recorded, with today's instructions and settings{but}")
            }
            _ if self.coding.is_some() => format!("private, as recorded{but}"),
            _ => format!("private, as recorded, with the agent's source as it is now{but}"),
        };
        let files = match &self.service {
            Some(service)
                if site.is_private && history.has_start() && service.files_are_behind() =>
            {
                format!("{files}; what other requests changed just before is missing")
            }
            _ => files,
        };
        let outside = history.outside_paths().join(", ");
        let files = match site.is_private && site.wall.is_some() && !outside.is_empty() {
            true => format!("{files}; also set back: {}", text::one_line(&outside, 200)),
            false => files,
        };
        let unrecorded: BTreeSet<_> = self.unrecorded.iter().map(|it| &*it.path).collect();
        let files = match text::one_line(&Vec::from_iter(unrecorded).join(", "), 200) {
            list if list.is_empty() => files,
            list => format!("{files}; changed during the recording, and not set back: {list}"),
        };
        preview.in_copy = site.is_private;
        preview.sandbox = Some(Sandbox {
            wall: site.wall,
            files,
            writable: site.writable.iter().map(|path| path.display().to_string()).collect(),
            allowed: options.allow.clone(),
            recorded_requests: effects.all().iter().filter(|effect| effect.is_request()).count(),
        });
        if site.is_private {
            let history = history.moved_to(&site.project.subfolder());
            let is_todays = self.todays_files.matcher(&site.project)?;
            let needs_no_start = |file: &Path| self.restored || is_todays(file);
            self.obstacle =
                refusal_for_lost_files(&history, &site.project, &options.current, needs_no_start)?;
            if let Some(obstacle) = &self.obstacle {
                preview.warn(format!("{obstacle}; it runs only if you choose today's versions"));
            }
            let changed = history.changed_paths().into_iter();
            self.changed_files = changed.map(|path| site.project.root.join(path)).collect();
        }
        if !self.setup.all_http {
            preview.warn(
                "this recording has no tool's requests, so none can be replayed; record it again, with its command"
                    .into(),
            );
        }
        if !options.no_sandbox && options.allow.is_empty() {
            for connection in effects.all().iter().filter(|it| it.step.is(attribute::CONNECTION)) {
                let name = &connection.step.name;
                preview.warn(format!("the connection to {name} was not read, so it will be held; --allow {name} makes it real"));
            }
        }
        Ok(())
    }

    /// Lists the recording's servers in the preview, and lets live calls go to them.
    fn describe_upstreams(
        &mut self,
        recording: &RecordedBranch,
        masker: &Masker,
        preview: &mut Preview,
    ) -> Result<()> {
        let mut seen = BTreeSet::new();
        for call in recording.all() {
            let Some(http) = call.step.agent_http() else { continue };
            if !seen.insert(http.upstream.clone()) {
                continue;
            }
            let url = match &self.options.upstream {
                Some(upstream) => upstream.clone(),
                None => unmasked(masker, &http.upstream, preview),
            };
            let signer = AwsSigner::like_recorded(http);
            let keyed = if let Some(Ok(source)) = signer.as_ref().map(AwsSigner::source) {
                format!("edited calls are signed with the AWS credentials of {source}")
            } else if http.credential.is_some() || http.path.contains("key=") {
                "with the agent's own key".into()
            } else {
                "with any key that the agent sends".into()
            };
            preview.add_upstream(format!("{} ({keyed})", origin(&url)));
            self.limits.origins.push(origin(&url));
            let as_sent = Step {
                protocol: call.step.agent_protocol(),
                http: Some(Box::new(http.clone())),
                ..Step::default()
            };
            if let Some(Err(missing)) =
                Destination::recorded(&as_sent, &url)?.map(|to| to.check_key())
            {
                let outcome = match signer {
                    Some(_) => "a call that an edit changes cannot be signed",
                    None => "unless the agent loads a key itself, its calls will be refused",
                };
                preview.warn(format!("{missing}; {outcome}"));
            }
        }
        for to in self.edits.iter().filter_map(|edit| edit.choice()?.moved.as_ref()) {
            to.check_key()?;
            preview.add_upstream(to.describe());
        }
        Ok(())
    }
}
