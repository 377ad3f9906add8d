//! What a run will do. A trace is untrusted, so a user sees this and agrees before it runs.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::fork_edits::{ForkEdits, inherited_edits};
use crate::base::error::Result;
use crate::base::os::wall::Wall;
use crate::base::text::{one_line, plural, shell_words};
use crate::protocol::price::tariff::add_repeat;
use crate::protocol::price::{Cost, Prices};
use crate::run::files::describe_wall;
use crate::run::options::{DEFAULT_TIMEOUT_SECONDS, ToolPolicy};
use crate::run::recorded::RecordedBranch;
use crate::trace::{Bill, Change, Kind, Label, Mode};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Preview {
    /// The new branch. A replay has none, unless it may go live.
    pub name: Option<String>,
    pub mode: Option<Mode>,
    /// The fork's own edits, then the inherited ones.
    pub edits: Vec<String>,
    pub command: Option<Vec<String>>,
    pub folder: Option<String>,
    /// What the command writes in that folder stays out of the real one.
    pub in_copy: bool,
    /// There is no sandbox if no program of the user's runs.
    pub sandbox: Option<Sandbox>,
    /// The recorded standard input, which a shell or an interpreter would run.
    pub input: Option<String>,
    /// The conversation that it is for, out of a service's many.
    pub conversation: Option<String>,
    /// The requests that a copy of a service is sent.
    pub inbound: Option<String>,
    /// Where each credential in those requests comes from.
    pub credentials: Vec<String>,
    /// The variables beyond the usual ones that are made to point at the proxy.
    pub redirected: Vec<String>,
    /// Where live calls go, and with which key.
    pub upstreams: Vec<String>,
    pub tools: Vec<ToolFate>,
    pub replayed_calls: usize,
    /// The estimate is the number of calls that the parent made from here on.
    pub estimated_calls: usize,
    #[serde(flatten, serialize_with = "as_estimate")]
    pub estimated_cost: Cost,
    pub max_calls: usize,
    /// The time limit in seconds, unless the run may go on for ever.
    pub timeout: Option<u64>,
    pub goes_live_on_divergence: bool,
    /// No id or tool result may differ from the recording.
    pub strict: bool,
    /// The parts of each request that are not compared.
    pub ignored: Vec<String>,
    /// The model that will be asked for.
    pub model: Option<String>,
    /// The exact version that answered in the recording, if `model` does not name it.
    pub recorded_version: Option<String>,
    /// Opaque fields that are dropped, and what a translation cannot carry.
    pub losses: Vec<String>,
    pub warnings: Vec<String>,
}

/// What stands between a rerun and the real world.
#[derive(Debug, Clone, Serialize)]
pub struct Sandbox {
    /// There is no wall with `--no-sandbox`.
    pub wall: Option<Wall>,
    /// Which files the command works on.
    pub files: String,
    /// Where its writes are real all the same.
    pub writable: Vec<String>,
    pub allowed: Vec<String>,
    pub recorded_requests: usize,
}

impl Sandbox {
    fn rows(&self) -> Rows {
        let replayed = match self.recorded_requests {
            0 => String::new(),
            count => format!("{} can be replayed; ", plural(count, "request")),
        };
        let new = if self.wall.is_some() { "are held" } else { "are real" };
        let mut rows = vec![
            ("sandbox", describe_wall(self.wall).into()),
            ("files", self.files.clone()),
            ("network", format!("{replayed}new writes and other connections {new}")),
        ];
        let real = [&self.allowed[..], &self.writable].concat();
        rows.extend(
            (!real.is_empty()).then(|| ("real", format!("what it writes to {}", real.join(", ")))),
        );
        rows
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct ToolFate {
    pub name: String,
    /// A tool without a hook always runs, so it has a policy here only if that is `Live`.
    pub policy: Option<ToolPolicy>,
    /// A recorded call runs again, though the model gets the recorded result.
    pub repeats: bool,
}

type Rows = Vec<(&'static str, String)>;

fn as_estimate<S: Serializer>(cost: &Cost, serializer: S) -> Result<S::Ok, S::Error> {
    json!({"estimated_cost": cost.dollars, "estimated_cost_partial": cost.is_partial})
        .serialize(serializer)
}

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
        let mut bill = Bill::default();
        for call in &later {
            add_repeat(
                &mut bill,
                &call.step,
                if call.step.agent == agent { chosen.as_deref() } else { None },
            );
        }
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
            estimated_cost: Prices::load()?.of_bill(&bill),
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
                let cost = cost.text().map(|cost| format!(", about {cost}")).unwrap_or_default();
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

    fn describe_fate(&self, tool: &ToolFate) -> String {
        let is_confined = self.sandbox.as_ref().is_some_and(|sandbox| sandbox.wall.is_some());
        let runs = if is_confined { "runs in the sandbox" } else { "really runs" };
        let frozen = if tool.repeats {
            format!("{runs}, and gives its recorded result")
        } else {
            "frozen".into()
        };
        let new_call = match &tool.policy {
            None | Some(ToolPolicy::Frozen) if tool.repeats => return frozen,
            None => return format!("no hook, so every call {runs}"),
            Some(ToolPolicy::Run) => return format!("every call {runs}"),
            Some(ToolPolicy::Live) => {
                return "live, so every call runs, and what it sends is real".into();
            }
            Some(ToolPolicy::Frozen) => runs.into(),
            Some(ToolPolicy::Block) => "is blocked".into(),
            Some(ToolPolicy::Return(text)) => format!("returns {}", one_line(text, 40)),
        };
        if self.name.is_some() { format!("{frozen}; a new call {new_call}") } else { frozen }
    }

    /// The rows that say what runs and where keys go.
    pub fn effects(&self) -> Rows {
        let mut rows =
            Rows::from_iter(self.command.as_ref().map(|argv| ("command", shell_words(argv))));
        rows.extend(self.input.clone().map(|input| ("input", input)));
        rows.extend(
            self.conversation.clone().map(|name| ("only", format!("the conversation {name}"))),
        );
        rows.extend(self.inbound.clone().map(|inbound| ("sends", inbound)));
        rows.extend(self.credentials.iter().map(|credential| ("header", credential.clone())));
        rows.extend(self.folder.clone().map(|folder| ("folder", folder)));
        if !self.redirected.is_empty() {
            rows.push(("redirects", self.redirected.join(", ")));
        }
        rows.extend(self.upstreams.iter().map(|upstream| ("upstream", upstream.clone())));
        rows.extend(self.sandbox.iter().flat_map(Sandbox::rows));
        let mut fates = Vec::<(String, Vec<&str>)>::new();
        for tool in &self.tools {
            let fate = self.describe_fate(tool);
            match fates.iter_mut().find(|(known, _)| *known == fate) {
                Some((_, names)) => names.push(&tool.name),
                None => fates.push((fate, vec![&tool.name])),
            }
        }
        rows.extend(
            fates.iter().map(|(fate, names)| ("tools", format!("{}: {fate}", names.join(", ")))),
        );
        if self.strict {
            rows.push(("matching", "strict: no id or tool result may differ".into()));
        }
        if !self.ignored.is_empty() {
            rows.push(("ignores", self.ignored.join(", ")));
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
