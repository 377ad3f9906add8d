//! Works out how the recorded command runs again, and tells the preview.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::preview::{Preview, ToolFate};
use crate::base::error::{Error, Result};
use crate::base::{config, text};
use crate::run::child::Afterwards;
use crate::run::control::Warning;
use crate::run::edits::ActiveEdit;
use crate::run::files::copy::can_stand_in;
use crate::run::net::providers::Destination;
use crate::run::net::routes::Routes;
use crate::run::net::urls::origin;
use crate::run::options::{OnDiverge, RerunOptions, ToolPolicy};
use crate::run::recorded::RecordedBranch;
use crate::run::session::{ForkPoint, LiveLimits};
use crate::run::setup::Setup;
use crate::secrets::Masker;
use crate::trace::*;

/// A replay, or a fork in `agent` mode, ready to run.
pub struct Restart {
    pub argv: Vec<String>,
    pub folder: PathBuf,
    pub setup: Setup,
    pub routes: Routes,
    pub options: RerunOptions,
    pub fork_point: ForkPoint,
    pub edits: Vec<ActiveEdit>,
    pub limits: LiveLimits,
    pub may_go_live: bool,
    /// Whether it runs in a copy, and whether that copy follows the recorded snapshot.
    pub copied: bool,
    pub restored: bool,
    /// The command, masked, if it is not the recorded one.
    pub changed_command: Option<Command>,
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

impl Restart {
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
        let restored = setup.snapshot && !wants_present_code;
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
        let present_routes = Routes::from_environment(options.upstream.as_deref(), &[]);
        let mut routes = match recorded.upstreams.is_empty() {
            true => present_routes.clone()?,
            false => Routes::recorded(&recorded.upstreams, |url| unmasked(masker, url, preview))?,
        };
        if let Some(upstream) = &options.upstream {
            routes.send_all_to(upstream)?;
        }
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
        preview.goes_live_on_divergence = options.on_diverge == OnDiverge::Live;

        // The user's own environment names these servers, so they need no consent.
        let origins =
            present_routes.iter().flat_map(|routes| routes.0.values()).map(|url| origin(url));
        let mut restart = Self {
            limits: LiveLimits { max_calls: preview.max_calls, origins: origins.collect() },
            may_go_live: preview.name.is_some(),
            options: RerunOptions { tools, ..options.clone() },
            // The root is no project's folder: a command that needs none is recorded there.
            copied: setup.snapshot || (options.isolated && folder.parent().is_some()),
            changed_command: Some(command).filter(|command| *command != recorded),
            setup: setup.clone(),
            restored,
            argv,
            folder,
            routes,
            fork_point,
            edits,
        };
        restart.describe_tools(recording, preview);
        restart.describe_folder(recording, preview);
        if restart.may_go_live {
            restart.describe_upstreams(recording, masker, preview)?;
        }
        Ok(restart)
    }

    /// What the command finds once it has read all the recorded input.
    pub fn after_input(&self) -> Afterwards {
        match (self.may_go_live, self.setup.interactive) {
            (false, _) => Afterwards::End,
            (true, true) => Afterwards::User,
            (true, false) => Afterwards::Piped,
        }
    }

    fn describe_tools(&self, recording: &RecordedBranch, preview: &mut Preview) {
        let mut hooked = BTreeMap::new();
        for tool in recording.all().filter(|recorded| recorded.step.kind == Kind::Tool) {
            *hooked.entry(tool.step.name.clone()).or_insert(false) |= tool.step.has(Label::Hooked);
            if tool.step.is(attribute::UNRESTORABLE)
                && self.options.policy(&tool.step.name) != ToolPolicy::Live
            {
                let name = &tool.step.name;
                preview.warn(format!("what {name} returned can be restored only as text; --tool {name}=live runs it again"));
            }
        }
        for name in self.options.tools.keys().filter(|name| hooked.get(*name) == Some(&false)) {
            preview.warn(format!("{name} has no hook, so its policy cannot be kept: it runs"));
        }
        preview.tools = hooked
            .into_iter()
            .map(|(name, hooked)| ToolFate {
                policy: hooked.then(|| self.options.policy(&name)),
                name,
            })
            .collect();
    }

    fn describe_folder(&self, recording: &RecordedBranch, preview: &mut Preview) {
        if !self.copied {
            return;
        }
        preview.in_copy = true;
        let what = if self.restored { "a copy, restored from the snapshot" } else { "a copy" };
        preview.folder = Some(format!("{} ({what})", self.folder.display()));
        if !can_stand_in() {
            preview.warn("bubblewrap does not work here, so the copy has another path: absolute paths, and large folders that git ignores, still lead to your own files".into());
        }
        if self.restored && recording.trace.is_encrypted() {
            preview.warn(
                "the restored files lie unencrypted in a private temporary folder while it runs"
                    .into(),
            );
        }
    }

    /// Live calls may then go to the servers that this shows.
    fn describe_upstreams(
        &mut self,
        recording: &RecordedBranch,
        masker: &Masker,
        preview: &mut Preview,
    ) -> Result<()> {
        let mut seen = BTreeSet::new();
        for call in recording.all() {
            let Some(http) =
                call.step.agent_http().filter(|http| seen.insert(http.upstream.clone()))
            else {
                continue;
            };
            let url = match &self.options.upstream {
                Some(upstream) => upstream.clone(),
                None => unmasked(masker, &http.upstream, preview),
            };
            let keyed = if http.credential.is_some() || http.path.contains("key=") {
                "with the agent's own key"
            } else {
                "with any key that the agent sends"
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
                preview.warn(format!(
                    "{missing}; unless the agent loads a key itself, its calls will be refused"
                ));
            }
        }
        for to in self.edits.iter().filter_map(|edit| edit.choice()?.moved.as_ref()) {
            to.check_key()?;
            preview.add_upstream(to.describe());
        }
        Ok(())
    }
}
