//! What a fork or a replay will do, shown before it does it.

use super::outcome::report;
use super::watch::RunKind;
use super::{changes, edit};
use crate::run::{Control, Fault, ForkOptions, OnDiverge, Plan, ToolPolicy};
use crate::trace::{Change, Mode};
use crate::tui::kit::*;

const PLANNING: &str = "plan of a fork";
const POLICIES: [(ToolPolicy, &str); 5] = [
    (ToolPolicy::Frozen, "recorded results; a new call runs in the sandbox"),
    (ToolPolicy::Run, "every call runs in the sandbox"),
    (ToolPolicy::Live, "every call runs, and what it sends is real"),
    (ToolPolicy::Block, "recorded results; a new call fails"),
    (ToolPolicy::Return(String::new()), "recorded results; a new call gets your text"),
];

pub const KEYS: ViewKeys = ViewKeys {
    title: "In a fork's preview",
    keys: &[
        ("preview-run", &["enter", "y"], "Run the fork"),
        ("preview-mode", &["m"], "Run the agent again, or only the model"),
        ("preview-model", &["M"], "Choose the model"),
        ("preview-tools", &["t"], "Choose what a hooked tool does"),
        ("preview-name", &["n"], "Name the branch"),
        ("preview-limit", &["l"], "Limit the live calls"),
        ("preview-timeout", &["s"], "Limit the seconds that it may run"),
        ("preview-upstream", &["u"], "Send live calls to another base URL"),
        ("preview-allow", &["a"], "Let new writes really reach these servers"),
        ("preview-current", &["c"], "Use today's version of these files"),
        ("preview-recorded", &["r"], "Use the agent's source as it is today, or as recorded"),
        ("preview-sandbox", &["S"], "Take the sandbox away, or put it back"),
        ("preview-divergence", &["d"], "Stop, or go live, if the agent leaves the recording early"),
        ("preview-strict", &["x"], "Match strictly, or let ids and tool results differ"),
        ("preview-ignore", &["i"], "Ignore these parts of each request"),
    ],
};

pub struct ForkPreview {
    options: ForkOptions,
    /// The plan is `None` until it is worked out, and if planning failed.
    plan: Option<Plan>,
    facts: Facts,
}

pub fn open(app: &mut App, _: &str) -> Result<()> {
    if crate::tui::live::is_paused(app) {
        return crate::tui::live::resume(app, "");
    }
    let selection = app.selection()?;
    if app.layer::<ForkPreview>().is_none()
        && crate::run::is_best_resumed(&selection.trace, &selection.branch)
    {
        return super::resume::open(app, "");
    }
    open_fork(app, None)
}

pub fn open_fork(app: &mut App, mode: Option<Mode>) -> Result<()> {
    if app.layer::<ForkPreview>().is_none() {
        let selection = app.selection()?;
        let options = ForkOptions {
            branch: selection.branch.id,
            step: selection.number,
            mode,
            ..ForkOptions::default()
        };
        app.push(ForkPreview { options, plan: None, facts: Facts::default() });
    }
    amend(app, |_| {})
}

/// Changes the open preview's options, and plans again.
fn amend(app: &mut App, change: impl FnOnce(&mut ForkOptions)) -> Result<()> {
    let session = app.session()?;
    let trace = session.trace.clone();
    let mut edits: Vec<_> =
        session.pending().map(|edit| (edit.number, edit.change.clone())).collect();
    edits.sort_by_key(|(number, _)| *number);
    let resume = crate::run::resumable_in(&trace, session.branch.id).map(|agent| {
        ("or else", format!("{} carries on in the real {agent}", app.keymap.label("carry-on")))
    });
    let Some(preview) = app.layer::<ForkPreview>() else { return Ok(()) };
    let options = &mut preview.options;
    change(options);
    options.step = edits.first().map_or(options.step, |(number, _)| *number);
    options.later = edits.split_off(edits.partition_point(|(number, _)| *number == options.step));
    options.changes = edits.into_iter().map(|(_, change)| change).collect();
    preview.plan = None;
    let options = options.clone();
    let work = move |_: &_| Ok((Plan::fork(&trace, &options), changes::rows(&trace, &options)));
    app.spawn_quiet(PLANNING, work, |app, (plan, changed)| {
        if let Some(preview) = app.layer::<ForkPreview>() {
            preview.facts = match &plan {
                Ok(plan) => {
                    let mut rows = plan.preview.rows();
                    let at =
                        rows.iter().rposition(|(label, _)| *label == "edit").map_or(0, |at| at + 1);
                    rows.splice(at..at, changed);
                    Facts::new(rows.into_iter().chain(resume))
                }
                Err(error) => Facts::new(changed.into_iter().chain(error_rows(error))),
            };
            preview.plan = plan.ok();
        }
        Ok(())
    });
    Ok(())
}

/// Why there is nothing to agree to, and what to try.
pub(super) fn error_rows(error: &Error) -> impl Iterator<Item = (&'static str, String)> {
    [("error", error.message.clone())].into_iter().chain(error.hint.clone().map(|it| ("try", it)))
}

/// Asks for a value, then plans again with it.
fn ask(app: &mut App, label: &str, hint: &str, set: fn(&mut ForkOptions, &str) -> Result<()>) {
    let prompt = Prompt::new(label, move |app, text| {
        let Some(preview) = app.layer::<ForkPreview>() else { return Ok(()) };
        set(&mut preview.options, text.trim())?;
        amend(app, |_| {})
    });
    app.push(prompt.placeholder(hint));
}

pub(super) fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

pub(super) fn given_words(text: &str) -> Result<Vec<String>> {
    shlex::split(text).ok_or_else(|| Error::new("a quote in it is not closed"))
}

fn given_number<N: std::str::FromStr>(text: &str) -> Result<Option<N>> {
    let number = given(text).map(|text| text.parse()).transpose();
    number.map_err(|_| Error::new(format!("`{text}` is not a number")))
}

impl ForkPreview {
    /// Plans again after the present input. Until then this layer is out of the stack, where
    /// `amend` looks for it.
    fn plan_again(&mut self, app: &App) {
        self.plan = None;
        app.mailbox.post(|app| app.attempt(|app| amend(app, |_| {})));
    }

    fn choose_model(&self, app: &mut App) -> Result<()> {
        let (number, step) = edit::model_call(app, self.options.step)?;
        let exact = step.version.clone().filter(|version| *version != step.name);
        let row = |name: &str, what: &str| Line::from(vec![name.to_owned().into(), dim(what)]);
        let mut rows = vec![row(&step.name, "  as the agent asks")];
        rows.extend(exact.iter().map(|name| row(name, "  the exact version that was recorded")));
        let swap = move |app: &mut App, name: &str| {
            let change = Change::Model(name.into());
            match name {
                "" => edit::unstage(app, number, &change)?,
                _ => edit::stage(app, number, change)?,
            }
            amend(app, |_| {})
        };
        let pick = move |app: &mut App, index: usize| {
            let name = if index > 0 { exact.unwrap_or_default() } else { String::new() };
            swap(app, &name)
        };
        app.push(
            Picker::new("Choose a model, or type NAME or PROVIDER/NAME", rows, pick).or_typed(swap),
        );
        Ok(())
    }

    fn choose_policy(&self, app: &mut App) -> Result<()> {
        let tools = self.plan.iter().flat_map(|plan| &plan.preview.tools);
        let hooked = tools.filter(|tool| tool.policy.is_some()).map(|tool| tool.name.clone());
        let names: Vec<_> = std::iter::once("*".to_owned()).chain(hooked).collect();
        if names.len() == 1 {
            let key = app.keymap.label("preview-mode");
            let hint = format!(
                "wrap tools with the SDK, or press {key} for model mode, in which no tool runs"
            );
            return Err(
                Error::new("no tool of this fork has a hook, so none has a policy").hint(hint)
            );
        }
        let row = |name: &String, (policy, what): (ToolPolicy, &str)| {
            Line::from(vec![format!("{name} {policy:8}").into(), dim(what)])
        };
        let rows = names.iter().flat_map(|name| POLICIES.map(|policy| row(name, policy))).collect();
        app.push(Picker::new("What should a tool do?", rows, move |app, index| {
            let name = names[index / POLICIES.len()].clone();
            let label = format!("A new call of {name} returns: ");
            let set = move |app: &mut App, policy| {
                amend(app, |options| _ = options.rerun.tools.insert(name.clone(), policy))
            };
            match POLICIES[index % POLICIES.len()].0.clone() {
                ToolPolicy::Return(_) => app.push(Prompt::new(label, move |app, text| {
                    set(app, ToolPolicy::Return(text.into()))
                })),
                policy => set(app, policy)?,
            }
            Ok(())
        }));
        Ok(())
    }

    fn start(&mut self, app: &mut App) -> Result<Flow> {
        let Some(plan) = self.plan.clone() else { return Ok(Flow::Stay) };
        if !self.facts.agreed() {
            return Ok(Flow::Stay);
        }
        app.check_idle()?;
        let is_log = app.session()?.trace.is_import();
        let trace = app.writable()?;
        let options = self.options.clone();
        let parent = options.branch;
        let work = move |control: &Control| {
            // An imported log has just been saved, and the branch belongs in that file.
            let plan = if is_log { Plan::fork(&trace, &options)? } else { plan };
            plan.run(None, control)
        };
        app.watch(RunKind::Fork, work, move |app, outcome| {
            // The edits stay where the fork has to be tried again.
            if matches!(outcome.fault(), None | Some(Fault::Cancelled | Fault::Unapplied(_))) {
                app.session_mut()?.pending.retain(|edit| edit.branch != parent);
            }
            app.watched.forks += 1;
            report(app, &outcome)
        })?;
        Ok(Flow::Close)
    }
}

impl Layer for ForkPreview {
    fn draw(&mut self, frame: &mut Frame, area: Rect, app: &App) {
        let mut hints = self.hints();
        hints.retain(|(key, _)| *key != "back");
        let hints = app.keymap.spell(hints);
        let mut keys = hint_line(&hints, usize::from(area.width).saturating_sub(4).min(84));
        if app.is_running(PLANNING) {
            keys = dim("working it out…").into();
        }
        self.facts.draw(frame, area, &format!("Fork at step {}", self.options.step), keys);
    }

    fn input(&mut self, input: &Input, app: &mut App) -> Result<Flow> {
        if input.means("preview-run") || input.means("fork") {
            return self.start(app);
        } else if input.means("carry-on") {
            super::resume::open(app, "")?;
            return Ok(Flow::Close);
        } else if input.means("preview-mode") {
            let planned = self.plan.as_ref().and_then(|plan| plan.preview.mode);
            let is_model = self.options.mode.or(planned) == Some(Mode::Model);
            self.options.mode = Some(if is_model { Mode::Agent } else { Mode::Model });
            self.plan_again(app);
        } else if input.means("preview-divergence") {
            let policy = &mut self.options.rerun.on_diverge;
            *policy = if *policy == OnDiverge::Stop { OnDiverge::Live } else { OnDiverge::Stop };
            self.plan_again(app);
        } else if input.means("preview-strict") {
            self.options.rerun.strict = !self.options.rerun.strict;
            self.plan_again(app);
        } else if input.means("preview-ignore") {
            ask(app, "Ignore: ", "POINTER …", |options, text| {
                options.rerun.ignore = given_words(text)?;
                Ok(())
            });
        } else if input.means("preview-sandbox") {
            self.options.rerun.no_sandbox = !self.options.rerun.no_sandbox;
            self.plan_again(app);
        } else if input.means("preview-recorded") {
            self.options.rerun.recorded_files = !self.options.rerun.recorded_files;
            self.plan_again(app);
        } else if input.means("preview-allow") {
            ask(app, "Allow: ", "HOST[:PORT] …", |options, text| {
                options.rerun.allow = given_words(text)?;
                Ok(())
            });
        } else if input.means("preview-current") {
            ask(app, "Today's files: ", "GLOB …", |options, text| {
                options.rerun.current = given_words(text)?;
                Ok(())
            });
        } else if input.means("preview-model") {
            self.choose_model(app)?;
        } else if input.means("preview-tools") {
            self.choose_policy(app)?;
        } else if input.means("preview-name") {
            ask(app, "Branch name: ", "", |options, name| {
                options.name = given(name);
                Ok(())
            });
        } else if input.means("preview-upstream") {
            ask(app, "Upstream: ", "a base URL", |options, url| {
                options.rerun.upstream = given(url);
                Ok(())
            });
        } else if input.means("preview-limit") {
            ask(app, "Most live calls: ", "a number", |options, text| {
                options.max_calls = given_number(text)?;
                Ok(())
            });
        } else if input.means("preview-timeout") {
            ask(app, "Time limit: ", "seconds, or 0 for none", |options, text| {
                options.rerun.timeout = given_number(text)?;
                Ok(())
            });
        } else if !self.facts.scroll(input) {
            return Ok(Flow::Ignored);
        }
        Ok(Flow::Stay)
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let run = self.plan.as_ref().map(|_| ("preview-run", "run it"));
        let options = [
            ("back", "back"),
            ("preview-mode", "mode"),
            ("preview-model", "model"),
            ("preview-tools", "tools"),
            ("preview-allow", "allow"),
            ("preview-current", "files"),
            ("preview-name", "name"),
            ("preview-limit", "limit"),
            ("preview-upstream", "URL"),
            ("preview-divergence", "divergence"),
            ("preview-timeout", "timeout"),
            ("preview-sandbox", "sandbox"),
            ("preview-strict", "strict"),
            ("preview-ignore", "ignore"),
        ];
        run.into_iter().chain(options).collect()
    }
}
