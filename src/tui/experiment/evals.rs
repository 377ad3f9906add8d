//! Keeping a step as an eval, and watching a folder of them run.

use std::path::PathBuf;

use super::form::Form;
use super::signs::sign;
use super::start;
use crate::experiment::DEFAULT_TRIALS;
use crate::experiment::check::{Span as Judged, State};
use crate::experiment::eval::*;
use crate::run::Joined;
use crate::store::Trace;
use crate::trace::Branch;
use crate::tui::jobs::Job;
use crate::tui::kit::*;

const JOB: &str = "evals";

pub const KEYS: ViewKeys = ViewKeys {
    title: "In the results of evals",
    keys: &[
        ("results-offline", &["r"], "Run them again, offline"),
        ("results-live", &["R"], "Run them live"),
        ("results-update", &["U"], "Run them live, and record again those that pass"),
        ("results-learn", &["N"], "Learn their noise"),
        ("results-open", &["o"], "Open the trials of the first that failed"),
    ],
};

pub fn add(app: &mut App, check: &str) -> Result<()> {
    let selection = app.selection()?;
    let checks = start::first_checks(app, check);
    ask(app, selection, &checks)
}

const NEVER: &str = "never";
const OWN_CONVERSATION: &str = "this conversation";

pub fn ask(app: &mut App, selection: Selection, checks: &[String]) -> Result<()> {
    let step = selection.number;
    let title = format!("Keep step {step} of {} as an eval", selection.branch.name);
    let is_one_of_several =
        selection.trace.around(selection.branch.id, step).conversation().is_some();
    let mut form = Form::new(title, selection, Judged::From(step), checks, save)
        .ask("name", "", "the case's name; by default, the trace's and the step")
        .ask("folder", DEFAULT_FOLDER, "where the cases are, from the current folder")
        .ask("trials", &DEFAULT_TRIALS.to_string(), "how many trials a live run takes")
        .ask("threshold", &DEFAULT_THRESHOLD.to_string(), "the share of them that must pass");
    if is_one_of_several {
        form = form
            .ask("holds", OWN_CONVERSATION, "or `all`, for every conversation of the run")
            .ask("files", "", "globs of files to keep too, though they may hold other users' data");
    }
    let help = "a case is encrypted if it holds a picture, an ignored file or the like";
    start::with_todays_files(start::with_mode(form))
        .offer("encrypt", &["as needed", NEVER], help)
        .open(app)
}

fn save(form: &Form, app: &mut App) -> Result<()> {
    let Selection { trace, branch, number, .. } = form.selection.clone();
    let settings = Settings {
        plaintext: form.answer("encrypt") == Some(NEVER),
        current: form.answers(start::TODAYS_FILE),
        step: number,
        expect: form.checks()?,
        trials: form.number("trials")?.unwrap_or(DEFAULT_TRIALS),
        threshold: form.number("threshold")?.unwrap_or(DEFAULT_THRESHOLD),
        mode: start::mode(form),
        in_place: start::in_place(form),
        ..Settings::default()
    };
    let folder = path(form.answer("folder").unwrap_or_default());
    let all_conversations = match form.answer("holds") {
        None | Some(OWN_CONVERSATION) => false,
        Some("all") => true,
        Some(other) => {
            return Err(Error::new(format!("a case cannot hold `{other}`"))
                .hint(format!("write `{OWN_CONVERSATION}` or `all`")));
        }
    };
    let files =
        form.answer("files").unwrap_or_default().split_whitespace().map(String::from).collect();
    let name = form.answer("name").map(String::from);
    let joined = Joined::in_trace(&trace.around(branch.id, number), &[branch.id]);
    let joined = joined.filter(|_| !all_conversations);
    let with_joined = joined.is_some();
    let draft = Draft { name, folder, settings, all_conversations, with_joined, files };
    let Some(joined) = joined else { return write(app, draft, trace, branch) };
    let rows = [("warning", joined.warning())];
    app.push(Confirm::new("Save the case?", rows, |app| write(app, draft, trace, branch)));
    Ok(())
}

fn write(app: &mut App, draft: Draft, trace: Trace, branch: Branch) -> Result<()> {
    if !app.is_running("saving") {
        app.spawn(
            "saving",
            move |_| {
                let (file, notes) = draft.save(&trace, &branch)?;
                let options = Options { purpose: Purpose::LearnNoise, ..Options::default() };
                Ok((Suite::plan(&file, options)?, file, notes))
            },
            |app, (learning, file, notes)| {
                app.close::<Form>();
                let notes: String = notes.iter().map(|note| format!("\n{note}")).collect();
                app.say(format!("Saved {}. `:evals` runs it.{notes}", file.display()));
                if !learning.preview.is_empty() {
                    confirm(app, "The case is saved. Learn its noise?", file, learning);
                }
                Ok(())
            },
        );
    }
    Ok(())
}

pub fn offline(app: &mut App, folder: &str) -> Result<()> {
    plan(app, path(folder), Purpose::Offline)
}

pub fn live(app: &mut App, folder: &str) -> Result<()> {
    plan(app, path(folder), Purpose::Live)
}

pub fn learn(app: &mut App, folder: &str) -> Result<()> {
    plan(app, path(folder), Purpose::LearnNoise)
}

fn path(folder: &str) -> PathBuf {
    typed_path(if folder.is_empty() { DEFAULT_FOLDER } else { folder })
}

fn plan(app: &mut App, path: PathBuf, purpose: Purpose) -> Result<()> {
    if app.is_running(JOB) {
        return Err(Error::new("evals are running").hint("wait for them, or cancel them"));
    }
    let options = Options { purpose, workspace: app.workspace.clone(), ..Options::default() };
    let folder = path.clone();
    app.spawn(
        "planning",
        move |_| Suite::plan(&folder, options),
        |app, suite| {
            if suite.preview.is_empty() {
                run(app, path, suite)
            } else {
                confirm(app, "Run the evals?", path, suite)
            }
            Ok(())
        },
    );
    Ok(())
}

fn confirm(app: &mut App, question: &str, path: PathBuf, suite: Suite) {
    app.push(Confirm::new(question, suite.preview.clone(), |app| {
        run(app, path, suite);
        Ok(())
    }));
}

fn run(app: &mut App, path: PathBuf, suite: Suite) {
    let viewer = Viewer::full_screen(format!("Evals in {}", path.display()), Vec::new());

    let mut view = Results {
        path,
        names: suite.names(),
        results: Vec::new(),
        progress: String::new(),
        warnings: Vec::new(),
        viewer,
    };
    view.viewer.view.update(view.items());
    app.close::<Results>();
    app.push(view);
    let work = move |job: &Job| {
        let poster = job.clone();
        Ok(suite.run(&job.cancel, move |update| {
            poster.post(move |app| {
                if let Some(view) = app.layer::<Results>() {
                    view.take(update);
                }
            });
        }))
    };
    app.spawn(JOB, work, |app, results| {
        if app.layer::<Results>().is_none() {
            app.say(format!("evals: {}", tally(&results)));
        }
        Ok(())
    });
}

struct Results {
    path: PathBuf,
    names: Vec<String>,
    results: Vec<CaseResult>,
    /// The progress of the case that is running, which is the first without a result.
    progress: String,
    warnings: Vec<String>,
    viewer: Viewer,
}

fn case(result: &CaseResult) -> Item {
    let (sign, style) = sign(match result.status {
        CaseStatus::Passed | CaseStatus::Learned => State::Passed,
        CaseStatus::Failed => State::Failed,
        CaseStatus::Errored | CaseStatus::Invalid => State::Errored,
        CaseStatus::Skipped => State::Unchecked,
    });
    Item::heading(vec![span(format!("{sign} "), style), span(&result.case, theme().title)])
        .aside(span(result.status.as_str(), style))
        .children([Item::styled(&result.detail, theme().text)])
        .children(result.hint.iter().map(|hint| Item::styled(hint, theme().dim)))
}

impl Results {
    fn take(&mut self, update: Update) {
        match update {
            Update::Running(_, progress) => self.progress = progress,
            Update::Warning(warning) => self.warnings.push(warning),
            Update::Ended(result) => self.results.push(*result),
        }
        self.viewer.view.update(self.items());
    }

    fn items(&self) -> Vec<Item> {
        let share = self.results.len() as f64 / self.names.len() as f64;
        let mut head = Line::from_iter(gauge(share, 20, theme().accent));
        head.push_span(span(format!(" {}", tally(&self.results)), theme().title));
        let waiting =
            self.names.iter().skip(self.results.len()).enumerate().map(|(index, name)| {
                let doing =
                    if index == 0 { format!("running… {}", self.progress) } else { "".into() };
                Item::heading(dim(format!("  {name}"))).aside(span(doing, theme().warning))
            });
        let warnings = self.warnings.iter().map(|warning| Item::styled(warning, theme().warning));
        let cases = self.results.iter().map(case).chain(waiting);
        [Item::line(head), Item::blank()].into_iter().chain(cases).chain(warnings).collect()
    }

    fn kept_trials(&self) -> Option<&PathBuf> {
        self.results.iter().find_map(|result| result.trace.as_ref())
    }
}

impl Layer for Results {
    fn draw(&mut self, frame: &mut Frame, area: Rect, app: &App) {
        self.viewer.draw(frame, area, app);
    }

    fn input(&mut self, input: &Input, app: &mut App) -> Result<Flow> {
        for (key, purpose) in [
            ("results-offline", Purpose::Offline),
            ("results-live", Purpose::Live),
            ("results-update", Purpose::Update),
            ("results-learn", Purpose::LearnNoise),
        ] {
            if input.means(key) {
                plan(app, self.path.clone(), purpose)?;
                return Ok(Flow::Stay);
            }
        }
        if let Some(file) = self.kept_trials()
            && input.means("results-open")
        {
            app.open(Trace::open(file)?, None, None)?;
            app.run("experiments", "")?;
            return Ok(Flow::Close);
        }
        if input.means("search") { Ok(Flow::Ignored) } else { self.viewer.input(input, app) }
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let open = self.kept_trials().map(|_| ("results-open", "open the first failure"));
        let again = [
            ("results-offline", "run offline"),
            ("results-live", "run live"),
            ("results-update", "update"),
            ("results-learn", "learn noise"),
            ("back", "close"),
        ];
        open.into_iter().chain(again).collect()
    }
}
