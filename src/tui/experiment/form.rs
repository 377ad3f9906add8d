//! The questions before an experiment: its checks, and a few settings.

use std::rc::Rc;
use std::str::FromStr;

use super::signs::sign;
use crate::experiment::check::{self, Checks, Span as Judged, State};
use crate::tui::kit::*;

const CHECK: &str = "expect";
const WIDTH: u16 = 100;

enum Value {
    Typed(Box<Field>),
    Chosen(&'static [&'static str], usize),
}

struct Entry {
    label: &'static str,
    help: &'static str,
    value: Value,
    /// Whether typing in the entry adds another with the same label.
    repeats: bool,
}

impl Entry {
    fn typed(label: &'static str, text: &str, help: &'static str) -> Self {
        Self { label, help, value: Value::Typed(Field::new(text).into()), repeats: false }
    }

    fn repeating(label: &'static str, text: &str, help: &'static str) -> Self {
        Self { repeats: true, ..Self::typed(label, text, help) }
    }

    fn text(&self) -> &str {
        match &self.value {
            Value::Typed(field) => field.text(),
            Value::Chosen(choices, index) => choices[*index],
        }
    }
}

type Submit = Rc<dyn Fn(&Form, &mut App) -> Result<()>>;

pub struct Form {
    title: String,
    /// The checks come first, and the last of them is empty.
    entries: Vec<Entry>,
    focus: usize,
    pub selection: Selection,
    judged: Judged,
    /// How the recorded run stands with the checks as they are typed.
    standing: Line<'static>,
    submit: Submit,
}

impl Form {
    /// The form stays open after `submit`, so that an error loses nothing that was typed.
    pub fn new(
        title: String,
        selection: Selection,
        judged: Judged,
        checks: &[String],
        submit: impl Fn(&Form, &mut App) -> Result<()> + 'static,
    ) -> Self {
        let checks = checks.iter().map(String::as_str).chain([""]);
        let entries = checks.map(|text| Entry::repeating(CHECK, text, "")).collect();
        let standing = Line::default();
        let submit = Rc::new(submit);
        Self { title, entries, focus: 0, selection, judged, standing, submit }
    }

    pub fn ask(mut self, label: &'static str, text: &str, help: &'static str) -> Self {
        self.entries.push(Entry::typed(label, text, help));
        self
    }

    /// A question with any number of answers.
    pub fn ask_many(mut self, label: &'static str, help: &'static str) -> Self {
        self.entries.push(Entry::repeating(label, "", help));
        self
    }

    /// With fewer than two choices there is nothing to ask.
    pub fn offer(
        mut self,
        label: &'static str,
        choices: &'static [&'static str],
        help: &'static str,
    ) -> Self {
        if choices.len() > 1 {
            self.entries.push(Entry {
                label,
                help,
                value: Value::Chosen(choices, 0),
                repeats: false,
            });
        }
        self
    }

    pub fn open(self, app: &mut App) -> Result<()> {
        self.try_on_recording(app);
        app.push(self);
        Ok(())
    }

    /// Returns the answer to a question, or `None` if it is empty or was not asked.
    pub fn answer(&self, label: &str) -> Option<&str> {
        let entry = self.entries.iter().find(|entry| entry.label == label)?;
        Some(entry.text().trim()).filter(|text| !text.is_empty())
    }

    pub fn number<T: FromStr>(&self, label: &str) -> Result<Option<T>> {
        let wrong = |text| Error::new(format!("{label}: `{text}` is not a number that fits"));
        self.answer(label).map(|text| text.parse().map_err(|_| wrong(text))).transpose()
    }

    /// Returns the answers to a repeating question that are not empty.
    pub fn answers(&self, label: &str) -> Vec<String> {
        let entries = self.entries.iter().filter(|entry| entry.label == label);
        entries
            .map(|entry| entry.text().trim_start().to_owned())
            .filter(|t| !t.is_empty())
            .collect()
    }

    pub fn checks(&self) -> Result<Vec<String>> {
        check::inline_files(&self.answers(CHECK))
    }

    fn try_on_recording(&self, app: &mut App) {
        let texts = self.answers(CHECK);
        let judged = self.judged;
        let Selection { trace, branch, number, .. } = self.selection.clone();
        let standing = move || {
            let checks =
                Checks::at(&check::inline_files(&texts).ok()?, &trace, &branch, number).ok()?;
            let verdict =
                checks.judge_recorded(&trace.around(branch.id, number), &branch, judged).ok()?;
            let (sign, style) = sign(verdict.state);
            let said = match verdict.state {
                State::Unchecked => return None,
                State::Passed => "passes".into(),
                State::Failed => format!("fails {}", verdict.reason),
                _ => format!("does not decide {}", verdict.reason),
            };
            Some(Line::from(vec![
                span(format!("{sign} "), style),
                format!("this run {said}").into(),
            ]))
        };
        app.spawn_quiet(
            "check",
            move |_| Ok(standing()),
            |app, standing| {
                if let Some(form) = app.layer::<Self>() {
                    form.standing = standing.unwrap_or_default();
                }
                Ok(())
            },
        );
    }

    fn help(&self) -> Vec<Line<'static>> {
        let entry = &self.entries[self.focus];
        if entry.label != CHECK {
            return vec![dim(entry.help).into()];
        }
        let typed = entry.text().split([':', '@']).next().unwrap_or_default();
        let mut forms = check::syntax();
        if forms.iter().any(|(form, _)| form.starts_with(typed)) {
            forms.retain(|(form, _)| form.starts_with(typed));
        }
        let line = |(form, meaning): (String, &str)| {
            Line::from(vec![span(format!("{form:25}"), theme().keyword), dim(meaning)])
        };
        forms.into_iter().map(line).collect()
    }

    fn edit(&mut self, input: &Input, app: &mut App) {
        let entry = &mut self.entries[self.focus];
        match &mut entry.value {
            Value::Chosen(choices, index) => {
                let ahead = usize::from(input.is("space") || input.is("right"));
                let turn = if input.is("left") { choices.len() - 1 } else { ahead };
                *index = (*index + turn) % choices.len();
            }
            Value::Typed(field) => {
                if !field.input(input) || !entry.repeats {
                    return;
                }
                let Entry { label, help, .. } = *entry;
                if self.entries.get(self.focus + 1).is_none_or(|next| next.label != label) {
                    self.entries.insert(self.focus + 1, Entry::repeating(label, "", help));
                }
                if label == CHECK {
                    self.try_on_recording(app);
                }
            }
        }
    }
}

impl Layer for Form {
    fn draw(&mut self, frame: &mut Frame, area: Rect, _: &App) {
        // The form's top stays put while the help below grows and shrinks.
        let help = self.help();
        let height = |help: usize| u16::try_from(self.entries.len() + help + 5).unwrap_or(u16::MAX);
        let tallest = Constraint::Length(height(check::syntax().len()));
        let mut place = area.centered(Constraint::Length(WIDTH), tallest);
        place.height = place.height.min(height(help.len()));
        let inside = panel(frame, place, &self.title);
        let first = (self.focus + 1).saturating_sub(inside.height.into());
        let mut rows = inside.rows();
        let width = self.entries.iter().map(|entry| entry.label.len() + 2).max().unwrap_or(0);
        for ((index, entry), row) in self.entries.iter().enumerate().skip(first).zip(&mut rows) {
            let also = index > 0 && self.entries[index - 1].label == entry.label;
            let label = format!("{:width$}", if also { "and" } else { entry.label });
            let focused = index == self.focus;
            let mut line =
                Line::from(span(&label, if focused { theme().accent } else { theme().dim }));
            match &entry.value {
                Value::Typed(field) if focused => {
                    field.draw(frame, row, &label);
                    continue;
                }
                Value::Typed(field) => line.push_span(field.text()),
                Value::Chosen(choices, _) => line.extend(choices.iter().map(|&choice| {
                    if choice == entry.text() {
                        format!("● {choice}  ").into()
                    } else {
                        dim(format!("○ {choice}  "))
                    }
                })),
            }
            draw_lines(frame, row, [line]);
        }
        let below = [Line::default(), self.standing.clone(), Line::default()];
        for (row, line) in rows.zip(below.into_iter().chain(help)) {
            draw_lines(frame, row, [line]);
        }
    }

    fn input(&mut self, input: &Input, app: &mut App) -> Result<Flow> {
        let count = self.entries.len();
        if input.is("esc") || input.is("ctrl-c") {
            return Ok(Flow::Close);
        } else if input.is("enter") || input.is("ctrl-s") {
            self.submit.clone()(self, app)?;
        } else if input.is("tab") || input.is("down") {
            self.focus = (self.focus + 1) % count;
        } else if input.is("shift-tab") || input.is("up") {
            self.focus = (self.focus + count - 1) % count;
        } else {
            self.edit(input, app);
        }
        Ok(Flow::Stay)
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let chooses = matches!(self.entries[self.focus].value, Value::Chosen(..));
        let keys = [("Enter", "go on"), ("Tab", "next field"), ("Esc", "close")];
        chooses.then_some(("Space", "change")).into_iter().chain(keys).collect()
    }
}
