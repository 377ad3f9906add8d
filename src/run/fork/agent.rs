//! Running the recorded command again: a replay, or a fork in `agent` mode.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::edits::Point;
use super::opening::Redo;
use super::preview::{Preview, ToolFate};
use super::{Divergence, OnDiverge, Outcome, Plan, Rerun};
use crate::base::config::variable;
use crate::base::error::{Error, Result};
use crate::base::{config, text};
use crate::run::child::{Afterwards, Feed, Launch};
use crate::run::files::copy::{Copy, can_stand_in};
use crate::run::files::{Files, Site};
use crate::run::net::providers::{Destination, usual_key_variable};
use crate::run::net::routes::Routes;
use crate::run::net::urls::origin;
use crate::run::replay::playback::Playback;
use crate::run::replay::script::{Recorded, Script};
use crate::run::scribe::Scribe;
use crate::run::session::host::Host;
use crate::run::session::{Retake, Session};
use crate::run::{Control, Setup};
use crate::secrets::Masker;
use crate::trace::*;

/// Clients refuse to start without a key, even where none will be used.
const NO_KEY: &str = "retake-replay";

pub struct Restart {
    argv: Vec<String>,
    folder: PathBuf,
    routes: Routes,
    origins: Vec<String>,
    rerun: Rerun,
    /// Whether it runs in a copy, and whether that copy follows the recorded snapshot.
    copied: bool,
    restored: bool,
    /// The command, masked, if it is not the recorded one.
    pub changed_command: Option<Command>,
}

fn restored(masker: &Masker, text: &str, warnings: &mut Vec<String>) -> String {
    let (restored, unknown) = masker.restore(text.as_bytes());
    warnings.extend(unknown.iter().map(|secret| format!("{secret} is passed on as it is: the secret that it stands for is not in the environment")));
    String::from_utf8_lossy(&restored).into_owned()
}

fn recorded_input(script: &Script) -> Result<Vec<u8>> {
    let mut recorded = Vec::new();
    for branch in script.trace.ancestry(script.branch.id) {
        recorded.splice(..0, script.trace.stdin(branch.id)?.concat());
    }
    Ok(recorded)
}

fn describe_input(input: &[u8]) -> Option<String> {
    let start = text::one_line(&String::from_utf8_lossy(input).replace('\n', " ⏎ "), 200);
    (!input.is_empty()).then(|| format!("{}: {start}", text::bytes(input.len() as u64)))
}

impl Restart {
    pub fn new(
        script: &Script,
        point: &Point,
        rerun: &Rerun,
        setup: &Setup,
        masker: &mut Masker,
        preview: &mut Preview,
    ) -> Result<Self> {
        let recorded = script.trace.command(script.branch.id).cloned().unwrap_or_default();
        let here = || std::env::current_dir().unwrap_or_default();
        let folder = match (&rerun.folder, &rerun.command) {
            (Some(folder), _) => {
                folder.canonicalize().map_err(|cause| Error::file("enter", folder, &cause))?
            }
            (None, Some(_)) => here(),
            (None, None) => recorded.folder.clone().into(),
        };
        // Any of these means the present code, not the recorded.
        let restores = setup.snapshot
            && rerun.command.is_none()
            && rerun.folder.is_none()
            && rerun.on_diverge == OnDiverge::Stop;
        if !folder.is_dir() && !restores {
            return Err(Error::new(format!(
                "the command ran in {}, which is not here",
                folder.display()
            ))
            .hint("name its folder with --folder, or fork with --mode model"));
        }
        let warnings = &mut preview.warnings;
        let argv = rerun.command.clone().unwrap_or_else(|| {
            recorded.argv.iter().map(|word| restored(masker, word, warnings)).collect()
        });
        let own = Routes::from_environment(rerun.upstream.as_deref(), &[]);
        let mut routes = if recorded.upstreams.is_empty() {
            own.clone()?
        } else {
            Routes::recorded(&recorded.upstreams, |url| restored(masker, url, warnings))
        };
        rerun.upstream.as_ref().map(|upstream| routes.send_all_to(upstream)).transpose()?;

        let mut tools: BTreeMap<_, _> = config::project("tools")?;
        tools.extend(rerun.tools.clone());
        let mut restart = Self {
            origins: own.iter().flat_map(|own| own.0.values()).map(|url| origin(url)).collect(),
            rerun: Rerun { tools, ..rerun.clone() },
            // The root is no project's folder: a command that needs none is recorded there.
            copied: setup.snapshot || (rerun.isolated && folder.parent().is_some()),
            restored: restores,
            changed_command: None,
            argv,
            folder,
            routes,
        };
        let command = Command {
            argv: rerun
                .command
                .as_ref()
                .map_or(recorded.argv.clone(), |argv| masker.mask_command(argv)),
            folder: restart.folder.to_string_lossy().into_owned(),
            upstreams: restart.routes.masked(masker),
            options: recorded.options.clone(),
        };
        (preview.command, preview.folder) =
            (Some(command.argv.clone()), Some(command.folder.clone()));
        restart.changed_command = Some(command).filter(|command| *command != recorded);
        preview.input = describe_input(&recorded_input(script)?);
        restart.describe_tools(script, preview);
        restart.describe_folder(script, preview);
        preview.goes_live_on_divergence = rerun.on_diverge == OnDiverge::Live;
        if preview.name.is_some() {
            restart.describe_upstreams(script, point, masker, preview)?;
        }
        // What the first live call loses, as far as the recording can tell.
        if let Ok(Some(redo)) = Redo::of(script, point) {
            preview.losses = redo.rewritten()?.losses.iter().map(ToString::to_string).collect();
        }
        Ok(restart)
    }

    fn describe_tools(&self, script: &Script, preview: &mut Preview) {
        let mut hooked = BTreeMap::new();
        for tool in script.all().filter(|recorded| recorded.step.kind == Kind::Tool) {
            *hooked.entry(tool.step.name.clone()).or_insert(false) |= tool.step.has(Label::Hooked);
            if tool.step.is(attribute::UNRESTORABLE)
                && self.rerun.policy(&tool.step.name) != super::ToolPolicy::Live
            {
                let name = &tool.step.name;
                preview.warn(format!("what {name} returned can be restored only as text; --tool {name}=live runs it again"));
            }
        }
        for name in self.rerun.tools.keys().filter(|name| hooked.get(*name) == Some(&false)) {
            preview.warn(format!("{name} has no hook, so its policy cannot be kept: it runs"));
        }
        preview.tools = hooked
            .into_iter()
            .map(|(name, hooked)| ToolFate {
                policy: hooked.then(|| self.rerun.policy(&name)),
                name,
            })
            .collect();
    }

    fn describe_folder(&self, script: &Script, preview: &mut Preview) {
        if !self.copied {
            return;
        }
        preview.in_copy = true;
        let what = if self.restored { "a copy, restored from the snapshot" } else { "a copy" };
        preview.folder = Some(format!("{} ({what})", self.folder.display()));
        if !can_stand_in() {
            preview.warn("bubblewrap does not work here, so the copy has another path: absolute paths, and large folders that git ignores, still lead to your own files".into());
        }
        if self.restored && script.trace.is_encrypted() {
            preview.warn(
                "the restored files lie unencrypted in a private temporary folder while it runs"
                    .into(),
            );
        }
    }

    fn describe_upstreams(
        &mut self,
        script: &Script,
        point: &Point,
        masker: &Masker,
        preview: &mut Preview,
    ) -> Result<()> {
        let mut seen = BTreeSet::new();
        for call in script.all() {
            let Some(http) =
                call.step.agent_http().filter(|http| seen.insert(http.upstream.clone()))
            else {
                continue;
            };
            let url = self
                .rerun
                .upstream
                .clone()
                .unwrap_or_else(|| restored(masker, &http.upstream, &mut preview.warnings));
            let keyed = if http.credential.is_some() || http.path.contains("key=") {
                "with the agent's own key"
            } else {
                "with any key that the agent sends"
            };
            preview.add_upstream(format!("{} ({keyed})", origin(&url)));
            self.origins.push(origin(&url));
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
        for to in point.rules.iter().filter_map(|rule| rule.choice.as_ref()?.moved.as_ref()) {
            to.check_key()?;
            preview.add_upstream(to.describe());
        }
        Ok(())
    }

    fn feed(&self, plan: &Plan, scribe: &mut Scribe) -> Result<Feed> {
        let recorded = recorded_input(&plan.script)?;
        let afterwards = match (&plan.draft, plan.setup.interactive) {
            (None, _) => Afterwards::End,
            (Some(_), true) => Afterwards::User,
            (Some(_), false) => Afterwards::Piped,
        };
        Ok(Feed { recorded: scribe.unmask(&recorded).into(), afterwards })
    }

    pub fn code_folder(&self) -> Option<&Path> {
        (!self.restored).then_some(&self.folder)
    }

    pub fn run(&self, plan: &Plan, mut scribe: Scribe, control: &Control) -> Result<Outcome> {
        let (script, Point { anchor, trigger, rules }) = (&plan.script, plan.point.clone());
        let mut environment = plan.setup.environment()?;
        if plan.draft.is_none() {
            let protocols: BTreeSet<_> =
                script.all().filter_map(|call| call.step.agent_protocol()).collect();
            let unset = protocols
                .into_iter()
                .filter_map(usual_key_variable)
                .filter(|name| variable(name).is_none());
            environment.extend(unset.map(|name| (name, NO_KEY.into())));
        }
        let site = match self.copied {
            true => Site::Copy(Copy::new(&self.folder, !self.restored)?.into()),
            false => Site::InPlace(self.folder.clone()),
        };
        let (root, seen_at) = (site.root(), site.seen_at());
        let mut files = Files::new(root, seen_at, &plan.setup.watch, plan.setup.snapshot)?;
        files
            .as_mut()
            .map(|files| files.begin_rerun(script, anchor, self.restored, &mut scribe))
            .transpose()?;
        let launch = Launch {
            argv: site.words(self.argv.clone(), None),
            folder: Some(seen_at.into()),
            environment,
            feed: Some(self.feed(plan, &mut scribe)?),
        };

        let playback = Playback::new(script.clone(), self.rerun.ignore.clone());
        let retake = Retake {
            playback,
            rerun: self.rerun.clone(),
            anchor,
            trigger,
            max_calls: plan.max_calls,
            origins: self.origins.clone(),
        };
        let mut session = Session::new(scribe, Some(retake), control);
        (session.rules, session.files) = (rules, files);
        let host = Host::start(session, self.routes.clone(), 0)?;
        let exit = host.run(launch);
        let mut session = host.stop()?;
        let code = exit?;

        let cancelled = control.cancel.is_cancelled().then_some(Ending::Cancelled);
        if session.tally.ending.is_none() && cancelled.is_none() && !session.scribe.is_open() {
            session.tally.divergence =
                session.retake.as_ref().and_then(|retake| left_undone(retake, code));
        }
        let Session { tally, scribe, rules, .. } = session;
        let diverged = tally
            .divergence
            .as_ref()
            .map(|divergence| Ending::Diverged { reason: divergence.describe() });
        let ending = tally.ending.or(cancelled).or(diverged).unwrap_or(Ending::Exited { code });
        Ok(Outcome {
            secrets: scribe.masker.secrets(),
            branch: scribe.finish(&ending)?,
            ending,
            divergence: tally.divergence,
            replayed_calls: tally.replayed_calls,
            inexact_calls: tally.inexact_calls,
            live_calls: tally.live_calls,
            applied: rules
                .iter()
                .filter(|rule| rule.own)
                .map(|rule| (rule.change.describe(), rule.applied))
                .collect(),
            provider_error: tally.provider_error,
            site: Some(site),
        })
    }
}

/// How an agent that has exited, with no edit delivered, differs from its recording.
fn left_undone(retake: &Retake, code: i32) -> Option<Divergence> {
    let exited = Ending::Exited { code };
    let is_due = |call: &Recorded| call.step.status != Status::Open;
    if let Some(call) = retake.playback.next_model_call().filter(is_due) {
        return Some(Divergence::instead_of(
            Some(&call),
            format!("the agent {}", exited.describe()),
        ));
    }
    let recorded = retake.playback.script.branch.ending.as_ref().filter(|ending| {
        matches!(ending, Ending::Exited { code } if *code < 128) && **ending != exited
    })?;
    Some(Divergence {
        step: None,
        path: String::new(),
        recorded: recorded.describe(),
        actual: exited.describe(),
    })
}
