//! What a run will do. A trace is untrusted, so a user sees this and agrees before it runs.

use serde::Serialize;

use super::fork_edits::{ForkEdits, inherited_edits};
use crate::base::error::Result;
use crate::base::text::{dollars, plural, shell_words};
use crate::protocol::price::Prices;
use crate::run::options::{DEFAULT_TIMEOUT_SECONDS, ToolPolicy};
use crate::run::recorded::RecordedBranch;
use crate::trace::{Change, Kind, Label, Mode};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Preview {
    /// The new branch. A replay has none, unless it may go live.
    pub name: Option<String>,
    pub mode: Option<Mode>,
    /// The fork's own edits, then the inherited ones.
    pub edits: Vec<String>,
    pub command: Option<Vec<String>>,
    pub folder: Option<String>,
    /// It runs in a private copy of that folder.
    pub in_copy: bool,
    /// The recorded standard input, which a shell or an interpreter would run.
    pub input: Option<String>,
    /// The variables beyond the usual ones that are made to point at the proxy.
    pub redirected: Vec<String>,
    /// Where live calls go, and with which key.
    pub upstreams: Vec<String>,
    pub tools: Vec<ToolFate>,
    pub replayed_calls: usize,
    /// As many as the parent made from here on.
    pub estimated_calls: usize,
    pub estimated_cost: Option<f64>,
    pub max_calls: usize,
    /// In seconds. Absent if it may run for ever.
    pub timeout: Option<u64>,
    pub goes_live_on_divergence: bool,
    /// The model that will be asked for.
    pub model: Option<String>,
    /// The exact version that answered in the recording, if `model` does not name it.
    pub recorded_version: Option<String>,
    /// Opaque fields that are dropped, and what a translation cannot carry.
    pub losses: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ToolFate {
    pub name: String,
    /// Absent for a tool without a hook, which always runs.
    pub policy: Option<ToolPolicy>,
}

type Rows = Vec<(&'static str, String)>;

impl Preview {
    pub(super) fn of_fork(
        recording: &RecordedBranch,
        fork: &ForkEdits,
        mode: Mode,
        name: &str,
        max_calls: usize,
    ) -> Result<Self> {
        let first = recording.get(fork.first_step);
        let keeps_reply = fork.asked_again.is_none()
            && first.as_ref().is_some_and(|first| first.step.kind == Kind::Model);
        let agent = first.map(|first| first.step.agent.clone()).unwrap_or_default();
        let later = recording.model_calls_after(fork.first_step - usize::from(!keeps_reply));
        let later: Vec<_> = later
            .filter(|call| {
                !call.step.has(Label::Retry) && (mode == Mode::Agent || call.step.agent == agent)
            })
            .collect();
        let next = later.iter().find(|call| call.step.agent == agent).or(later.first());
        let chosen = fork.own.iter().find_map(|edit| Some(edit.choice()?.model.clone()));
        let prices = Prices::load()?;
        let costs = later.iter().map(|call| {
            prices.cost(
                chosen.as_deref().filter(|_| call.step.agent == agent).unwrap_or(call.step.model()),
                call.step.usage?,
            )
        });
        let model = chosen.clone().or(next.map(|call| call.step.name.clone()));

        let number = |step| recording.standing_for(step).map(|standing| standing.number);
        let describe =
            |step, change: &Change| Some(format!("step {}: {}", number(step)?, change.describe()));
        let own = fork.own.iter().filter_map(|edit| describe(edit.step.id, &edit.change));
        let inherited = inherited_edits(recording)?
            .into_iter()
            .filter_map(|edit| Some(describe(edit.step, &edit.change)? + " (inherited)"));
        Ok(Self {
            name: Some(name.into()),
            mode: Some(mode),
            edits: own.chain(inherited).collect(),
            replayed_calls: if mode == Mode::Agent {
                recording.model_calls_after(0).filter(|call| call.number < fork.first_step).count()
                    + usize::from(keeps_reply)
            } else {
                0
            },
            estimated_calls: later.len(),
            estimated_cost: costs.sum::<Option<f64>>().filter(|_| !later.is_empty()),
            max_calls,
            recorded_version: next
                .and_then(|call| call.step.version.clone())
                .filter(|version| chosen.is_none() && Some(version) != model.as_ref()),
            model,
            ..Self::default()
        })
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
    }

    pub(super) fn add_upstream(&mut self, upstream: String) {
        self.upstreams.extend((!self.upstreams.contains(&upstream)).then_some(upstream));
    }

    /// Labels and values, for any front end to lay out. The values are untrusted text.
    pub fn rows(&self) -> Rows {
        let mut rows = Rows::from_iter(self.name.clone().map(|name| ("branch", name)));
        rows.extend(self.edits.iter().map(|edit| ("edit", edit.clone())));
        rows.extend(self.mode.map(|mode| match mode {
            Mode::Agent => ("mode", "agent: the command runs again".into()),
            Mode::Model => {
                ("mode", "model: no program runs, and tools give their recorded results".into())
            }
        }));
        rows.extend(self.model.as_ref().map(|model| match &self.recorded_version {
            Some(version) => {
                ("model", format!("{model} (to ask for the version in the recording: {version})"))
            }
            None => ("model", model.clone()),
        }));
        let replayed = (self.replayed_calls > 0 || self.mode.is_none())
            .then(|| format!("{} from the recording", plural(self.replayed_calls, "call")));
        let live = match (self.mode, self.estimated_cost) {
            (None, _) if self.goes_live_on_divergence => None,
            (None, _) if self.replayed_calls == 0 => None,
            (None, _) => Some("none live".into()),
            (Some(_), cost) => {
                let cost =
                    cost.map(|cost| format!(", about {}", dollars(cost))).unwrap_or_default();
                Some(format!(
                    "about {} live{cost} (at most {})",
                    self.estimated_calls.max(1),
                    self.max_calls
                ))
            }
        };
        rows.push(("calls", replayed.into_iter().chain(live).collect::<Vec<_>>().join(", then ")));
        rows.extend(self.effects());
        rows
    }

    /// The rows that say what runs and where keys go.
    pub fn effects(&self) -> Rows {
        let mut rows =
            Rows::from_iter(self.command.as_ref().map(|argv| ("command", shell_words(argv))));
        rows.extend(self.input.clone().map(|input| ("input", input)));
        rows.extend(self.folder.clone().map(|folder| ("folder", folder)));
        if !self.redirected.is_empty() {
            rows.push(("redirects", self.redirected.join(", ")));
        }
        rows.extend(self.upstreams.iter().map(|upstream| ("upstream", upstream.clone())));
        let new_calls = |what| if self.name.is_some() { what } else { "" };
        let fates = [
            (None, "no hook, so every call really runs", ""),
            (Some(ToolPolicy::Live), "live, so every call really runs", ""),
            (Some(ToolPolicy::Frozen), "frozen", new_calls("; a new call really runs")),
            (Some(ToolPolicy::Block), "frozen", new_calls("; a new call is blocked")),
        ];
        for (policy, fate, more) in fates {
            let names: Vec<_> = self
                .tools
                .iter()
                .filter(|tool| tool.policy == policy)
                .map(|tool| tool.name.as_str())
                .collect();
            rows.extend(
                (!names.is_empty())
                    .then(|| ("tools", format!("{}: {fate}{more}", names.join(", ")))),
            );
        }
        rows.extend(
            self.goes_live_on_divergence.then(|| ("diverging", "goes live from that point".into())),
        );
        if let Some(seconds) = self.timeout.filter(|it| *it != DEFAULT_TIMEOUT_SECONDS) {
            rows.push(("timeout", format!("{seconds} s")));
        }
        rows.extend(self.losses.iter().map(|loss| ("loses", loss.clone())));
        rows.extend(self.warnings.iter().map(|warning| ("warning", warning.clone())));
        rows
    }
}
