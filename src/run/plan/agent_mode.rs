//! Runs the recorded command again: a replay, or a fork in `agent` mode.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::restart::Restart;
use crate::base::config::variable;
use crate::base::error::Result;
use crate::run::child::{Feed, Launch};
use crate::run::control::Control;
use crate::run::edits::EditSet;
use crate::run::files::copy::Copy;
use crate::run::files::{Files, Site};
use crate::run::matching::Servers;
use crate::run::net::providers::{keys_in_environment, usual_key_variable};
use crate::run::outcome::Outcome;
use crate::run::output::BranchWriter;
use crate::run::recorded::RecordedBranch;
use crate::run::session::{Host, Rerun, RunState};
use crate::secrets::Masker;
use crate::trace::Ending;

/// Clients refuse to start without a key, even where none will be used.
const NO_KEY: &str = "retake-replay";

fn environment(restart: &Restart, recording: &RecordedBranch) -> Result<Vec<(String, String)>> {
    let mut environment = restart.setup.environment()?;
    if !restart.may_go_live {
        let protocols: BTreeSet<_> =
            recording.all().filter_map(|call| call.step.agent_protocol()).collect();
        for name in protocols.into_iter().filter_map(usual_key_variable) {
            if variable(&name).is_none() {
                environment.push((name, NO_KEY.into()));
            }
        }
    }
    Ok(environment)
}

/// Where each variable led in the runs that made the branch. A recording without a command does
/// not say, and then the present routes are all there is to go by.
fn servers(restart: &Restart, recording: &RecordedBranch, masker: &mut Masker) -> Servers {
    let lineage = recording.trace.ancestry(recording.branch.id);
    let mut routes: Vec<_> =
        lineage.filter_map(|branch| Some(branch.command.as_ref()?.upstreams.clone())).collect();
    if routes.iter().all(|upstreams| upstreams.is_empty()) {
        routes.push(restart.routes.masked(masker));
    }
    let mut servers = Servers::default();
    for (variable, url) in routes.iter().flatten() {
        servers.add(variable, url);
    }
    servers
}

pub fn run(
    restart: &Restart,
    recording: &Arc<RecordedBranch>,
    mut writer: BranchWriter,
    control: &Control,
) -> Result<Outcome> {
    let Restart { setup, fork_point, .. } = restart;
    let site = match restart.copied {
        true => Site::Copy(Copy::new(&restart.folder, !restart.restored)?.into()),
        false => Site::InPlace(restart.folder.clone()),
    };
    let mut files = Files::new(site.root(), site.seen_at(), &setup.watch, setup.snapshot)?;
    if let Some(files) = &mut files {
        files.begin_rerun(recording, fork_point.first_step, restart.restored, &mut writer)?;
    }
    let input = writer.secrets.unmask(&recording.input()?).into();
    let launch = Launch {
        argv: site.words(restart.argv.clone(), None),
        folder: Some(site.seen_at().into()),
        environment: environment(restart, recording)?,
        feed: Some(Feed { recorded: input, afterwards: restart.after_input() }),
    };
    let rerun = Rerun::new(
        recording.clone(),
        restart.options.clone(),
        *fork_point,
        restart.limits.clone(),
        servers(restart, recording, &mut writer.secrets.masker),
        keys_in_environment().chain([NO_KEY.into()]).collect(),
    );
    let mut run = RunState::new(writer, files);
    run.rerun = Some(rerun);
    run.edits = EditSet::new(restart.edits.clone());

    let host = Host::start(run, restart.routes.clone(), 0, control)?;
    let exit = host.run(launch);
    let interruption = control.interruption();
    let RunState { writer, rerun, edits, tally, tools, .. } = host.stop()?;
    let code = exit?;

    let (mut divergence, mut ending) = (tally.divergence, tally.ending.or(interruption));
    if ending.is_none() && !writer.is_open() {
        divergence = rerun.as_ref().and_then(|rerun| rerun.left_undone(code, tools.first_unrun()));
        ending = divergence.as_ref().map(|it| Ending::Diverged { reason: it.describe() });
    }
    let ending = ending.unwrap_or(Ending::Exited { code });
    Ok(Outcome {
        secrets: writer.secrets.masker.secrets(),
        branch: writer.finish(&ending)?,
        ending,
        divergence,
        replayed_calls: tally.replayed_calls,
        inexact_calls: tally.inexact_calls,
        live_calls: tally.live_calls,
        pinned_calls: tally.pinned_calls,
        applied: edits.applied_counts(),
        provider_error: tally.provider_error,
        site: Some(site),
        variations: rerun.map(Rerun::into_variations).unwrap_or_default(),
    })
}
