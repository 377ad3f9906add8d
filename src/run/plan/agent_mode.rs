//! Runs the recorded command again: a replay, or a fork in `agent` mode.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::agent_rerun::AgentRerun;
use crate::analysis::effects::Effects;
use crate::base::config::variable;
use crate::base::error::Result;
use crate::run::child::{Feed, Launch};
use crate::run::coding::{CodingAgent, private_copy};
use crate::run::control::Control;
use crate::run::edits::EditSet;
use crate::run::files::{FileHistory, FileTracker, Files, Restorer, Site, StaleReads};
use crate::run::matching::Servers;
use crate::run::net::providers::{keys_in_environment, stand_in_variables};
use crate::run::net::settings::NetworkSettings;
use crate::run::net::traffic::TrafficRules;
use crate::run::outcome::Outcome;
use crate::run::output::BranchWriter;
use crate::run::proxy::Forwarding;
use crate::run::recorded::RecordedBranch;
use crate::run::session::{
    Host, InboundRequests, Rerun, RerunSetup, Resending, RunState, check_unanswered_calls,
    lasting_tokens, replayed_servers, run_program, run_service, unread_servers,
};
use crate::secrets::Masker;
use crate::trace::Ending;

/// Clients refuse to start without a key, even where none will be used.
const NO_KEY: &str = "retake-replay";

fn environment(plan: &AgentRerun, recording: &RecordedBranch) -> Result<Vec<(String, String)>> {
    let mut environment = plan.setup.environment()?;
    if !plan.may_go_live {
        let mut seen = BTreeSet::new();
        let mut stand_ins = BTreeSet::new();
        for call in recording.all() {
            let (Some(protocol), http) = (call.step.agent_protocol(), call.step.agent_http())
            else {
                continue;
            };
            if seen.insert((protocol, http.map(|http| http.upstream.clone()))) {
                stand_ins.extend(stand_in_variables(protocol, http, NO_KEY));
            }
        }
        environment.extend(stand_ins.into_iter().filter(|(name, _)| variable(name).is_none()));
    }
    Ok(environment)
}

/// Where each variable led in the runs that made the branch. A recording without a command does
/// not say, and then the present routes are all there is to go by.
fn servers(plan: &AgentRerun, recording: &RecordedBranch, masker: &mut Masker) -> Servers {
    let lineage = recording.trace.ancestry(recording.branch.id);
    let mut routes: Vec<_> =
        lineage.filter_map(|branch| Some(branch.command.as_ref()?.upstreams.clone())).collect();
    if routes.iter().all(|upstreams| upstreams.is_empty()) {
        routes.push(plan.routes.masked(masker));
    }
    let mut servers = Servers::default();
    for (variable, url) in routes.iter().flatten() {
        servers.add(variable, url);
    }
    let forks =
        recording.trace.ancestry(recording.branch.id).filter(|branch| branch.fork.is_some());
    for url in forks.flat_map(|fork| &fork.command).flat_map(|command| command.upstreams.values()) {
        servers.add_in_place_of_direct(url);
    }
    servers
}

/// Sets the site's files back to the recorded start, and readies what follows them from there.
fn prepare_files(
    plan: &AgentRerun,
    recording: &RecordedBranch,
    effects: &Effects,
    site: &Arc<Site>,
    mut writer: BranchWriter,
) -> Result<RunState> {
    let AgentRerun { setup, options, .. } = plan;
    if let Some(command) = plan.coding {
        private_copy::follow(
            command.agent,
            &site.project.root,
            &site.moved,
            &mut writer.secrets.masker,
        );
    }
    for (real, copy) in &site.moved {
        writer.secrets.masker.alias(copy.to_string_lossy().into(), real.to_string_lossy().into());
    }
    let mut history = FileHistory::of_effects(&recording.trace, effects)?;
    if let Some(service) = &plan.service {
        history = history.of_service_at(service.files_at);
    }
    if site.project.is_too_wide() {
        history = history.without_project();
    }
    let history = Arc::new(history.moved_to(&site.project.subfolder()));
    let mut restorer = None;
    let mut restored = BTreeSet::new();
    if site.has_private_folders() {
        let mut new = Restorer::new(history.clone(), site.clone(), &options.current)?;
        restored = new.set_back(&plan.todays_files, plan.restored, &mut writer.secrets)?;
        restorer = Some(new);
    }
    let folder = site.folder();
    let mut files = Files::new(&site.view(&folder), &folder, &setup.watch, setup.snapshot)?;
    if let Some(files) = &mut files {
        let first_step = plan.fork_point.first_step;
        let restores = plan.restored && site.is_private();
        files.begin_rerun(recording, first_step, restores, &options.current, &mut writer)?;
    }
    let tracker = if plan.may_go_live {
        FileTracker::resume(site, history, restored, &mut writer)
    } else {
        None
    };
    let mut run = RunState::new(writer, files);
    run.tracker = tracker;
    run.restorer = restorer;
    Ok(run)
}

pub fn run(
    plan: &AgentRerun,
    recording: &Arc<RecordedBranch>,
    writer: BranchWriter,
    control: &Control,
) -> Result<Outcome> {
    let site = Arc::new(plan.site.open()?);
    let effects = recording.effects();
    let mut run = prepare_files(plan, recording, effects, &site, writer)?;
    let stale_reads = StaleReads::watch(&site, &plan.unrecorded).map(Arc::new);
    let input = run.writer.secrets.unmask(&recording.input()?).into();
    let launch = Launch {
        argv: plan.argv.iter().map(|word| site.word(word)).collect(),
        folder: Some(site.folder()),
        environment: environment(plan, recording)?,
        feed: Some(Feed { recorded: input, afterwards: plan.after_input() }),
        wall: None,
        coding: plan.coding,
    };
    let setup = RerunSetup {
        options: plan.options.clone(),
        fork_point: plan.fork_point,
        limits: plan.limits.clone(),
        servers: servers(plan, recording, &mut run.writer.secrets.masker),
        provider_keys: keys_in_environment().chain([NO_KEY.into()]).collect(),
        effects,
        recording_is_whole: plan.setup.all_http,
        is_sealed: plan.is_sealed(),
        allowed: plan.allowed.clone(),
        control: control.clone(),
        coding_agent: plan.coding.map(|command| command.agent),
    };
    run.rerun = Some(Rerun::new(recording.clone(), setup));
    run.edits = EditSet::new(plan.edits.clone());
    if let Some(service) = &plan.service {
        let requests = service.requests.clone();
        let headers = service.headers.clone();
        run.inbound =
            InboundRequests::for_rerun(Resending { requests, headers, ..Resending::default() });
    }
    let forwarding = Forwarding {
        rules: TrafficRules::load()?,
        network: NetworkSettings::of_command(&plan.argv, &plan.folder),
        lasting_tokens: lasting_tokens(effects),
        is_rerun: true,
        is_codex: plan.coding.is_some_and(|it| it.agent == CodingAgent::Codex),
        replayed: replayed_servers(recording, effects),
        unread: unread_servers(effects),
        keeper: site.network_keeper(),
        moved_ports: (plan.service.is_some() && site.can_move_ports()).then(Default::default),
    };

    let host = Host::start(run, plan.routes.clone(), 0, Some(forwarding), control)?;
    let exit = match &plan.service {
        Some(service) => run_service(&host, launch, &site, &service.requests, plan.has_other_words),
        None => run_program(&host, launch, &site),
    };
    let interruption = control.interruption();
    let mut run = host.stop()?;
    let own_ending = exit?;
    if matches!(own_ending, Ending::Exited { code } if code != 0) {
        check_unanswered_calls(&mut run);
    }
    let RunState { writer, rerun, edits, tally, tools, inbound, .. } = run;

    let mut divergence = tally.divergence;
    let mut ending = tally.ending.or(interruption);
    if matches!(own_ending, Ending::Failed { .. }) {
        ending.get_or_insert(own_ending.clone());
    }
    if ending.is_none() && !writer.is_open() {
        divergence =
            rerun.as_ref().and_then(|rerun| rerun.left_undone(&own_ending, tools.first_unrun()));
        ending = divergence.as_ref().map(|it| Ending::Diverged { reason: it.describe() });
    }
    let mut ending = ending.unwrap_or(own_ending);
    // The branch keeps this, so that it never reads as a result. A replay makes no branch, and no
    // new call that could meet the wrong state.
    let mut wrong_state = tally.wrong_state.or(writer.secrets.broken_file.clone());
    if let Some(problem) = stale_reads.as_ref().and_then(|it| it.problem()) {
        writer.secrets.warn(problem);
        wrong_state.get_or_insert(StaleReads::REASON.into());
    }
    if let Some(reason) = wrong_state.filter(|_| writer.is_open())
        && matches!(
            ending,
            Ending::Exited { .. } | Ending::Finished | Ending::StepLimit | Ending::TimedOut { .. }
        )
    {
        ending = Ending::Failed { reason };
    }
    Ok(Outcome {
        secrets: writer.secrets.masker.secrets(),
        masked_file: writer.secrets.masked_file.clone(),
        branch: writer.finish(&ending)?,
        ending,
        divergence,
        differences: tally.differences,
        replayed_calls: tally.replayed_calls,
        inexact_calls: tally.inexact_calls,
        live_calls: tally.live_calls,
        pinned_calls: tally.pinned_calls,
        applied: edits.applied_counts(),
        provider_error: tally.last_call.error,
        site: Some(site),
        stale_reads,
        requests: tally.requests,
        responses: inbound.resending.map(|resending| resending.responses).unwrap_or_default(),
        variations: rerun.map(Rerun::into_variations).unwrap_or_default(),
    })
}
