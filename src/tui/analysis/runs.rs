//! Two runs side by side, opened at their first divergence.

use super::words::{self, columns};
use crate::analysis::diff::runs::{self, Cause, RunDiff, brief, split_name};
use crate::analysis::notes::{Notes, verdict_word};
use crate::base::text::plural;
use crate::store::{Timeline, Trace};
use crate::trace::Branch;
use crate::tui::kit::*;

/// A narrower screen shows the two sides of a change one above the other.
const SIDE_BY_SIDE: u16 = 100;
/// The cells between the two sides of a row, for a word on how they differ.
const VERDICT: usize = 9;

pub const KEYS: ViewKeys = ViewKeys {
    title: "In the diff of two runs",
    keys: &[
        ("diff-next-input", &["i"], "Next changed input"),
        ("diff-previous-input", &["I"], "Previous changed input"),
        ("diff-other", &["o"], "Go to this step in the other run"),
        ("diff-exact", &["="], "Compare clocks and request ids too, or ignore them"),
    ],
};

#[derive(Clone)]
struct Side {
    trace: Trace,
    branch: Branch,
    timeline: Timeline,
}

impl Side {
    fn new(trace: &Trace, branch: &Branch) -> Self {
        Self { trace: trace.clone(), branch: branch.clone(), timeline: trace.timeline(branch.id) }
    }
}

struct View {
    sides: [Side; 2],
    /// The side that is open in the main screen.
    here: usize,
    exact: bool,
    diff: RunDiff,
    list: List,
    /// The row and the width that the detail was laid out for.
    detail: Option<((usize, u16), Vec<Line<'static>>)>,
    scroll: usize,
}

pub fn choose(app: &mut App, text: &str) -> Result<()> {
    if !text.is_empty() {
        return named(app, text);
    }
    let session = app.session()?;
    let (trace, here) = (session.trace.clone(), session.branch.clone());
    let mut others: Vec<Branch> = trace
        .branches()
        .iter()
        .filter(|branch| branch.id != here.id && !branch.hidden)
        .cloned()
        .collect();
    let parent = |branch: &Branch| branch.fork.as_ref().map(|fork| fork.parent);
    others.sort_by_key(|other| {
        (parent(&here) != Some(other.id), parent(other) != Some(here.id), other.task != here.task)
    });
    let ask_file = |app: &mut App| {
        app.push(Prompt::new("diff with ", named).placeholder("FILE or FILE@BRANCH"));
        Ok(())
    };
    match others.as_slice() {
        [] => return ask_file(app),
        [only] => return compare(app, Side::new(&trace, only)),
        _ => {}
    }
    let notes = Notes::of(&trace);
    let row = |branch: &Branch| {
        let kin = (parent(&here) == Some(branch.id)).then_some("parent");
        let task = (branch.task.is_some() && branch.task == here.task).then_some("same task");
        let remarks: Vec<_> =
            [kin, task, notes.verdict(branch).map(verdict_word)].into_iter().flatten().collect();
        Line::from(vec![span(&branch.name, Style::new()), dim(format!("  {}", remarks.join(", ")))])
    };
    let rows = others.iter().map(row).chain([dim("another file…").into()]).collect();
    app.push(Picker::new("Compare with", rows, move |app, index| match others.get(index) {
        Some(other) => compare(app, Side::new(&trace, other)),
        None => ask_file(app),
    }));
    Ok(())
}

fn named(app: &mut App, text: &str) -> Result<()> {
    let (trace, text) = (app.session()?.trace.clone(), expand_home(text));
    let open = move |_: &crate::tui::jobs::Job| {
        let (file, name) = match split_name(&text) {
            (Some(file), None) if !file.exists() && !text.contains(['/', '.']) => {
                (None, Some(text.as_str()))
            }
            _ if trace.pick_branch(Some(&text)).is_ok() => (None, Some(text.as_str())),
            split => split,
        };
        let other = file.map_or(Ok(trace.clone()), crate::import::open)?;
        Ok(Side::new(&other, other.pick_branch(name)?))
    };
    app.spawn("opening the other run", open, compare);
    Ok(())
}

fn compare(app: &mut App, other: Side) -> Result<()> {
    let session = app.session()?;
    let open = Side::new(&session.trace, &session.branch);
    // A fork reads as a change to its parent, so the parent goes on the left.
    let descends = open.trace.salt() == other.trace.salt()
        && open.trace.ancestry(open.branch.id).any(|branch| branch.id == other.branch.id);
    start(app, if descends { [other, open] } else { [open, other] }, descends.into(), false);
    Ok(())
}

fn start(app: &mut App, sides: [Side; 2], here: usize, exact: bool) {
    app.spawn(
        "comparing the runs",
        move |job| {
            let [a, b] = sides.each_ref().map(|side| (&side.trace, &side.branch));
            Ok((runs::diff(a, b, exact, &job.cancel)?, sides))
        },
        move |app, (diff, sides)| {
            let list = List::at(diff.changes.first().map_or(0, |first| first.row));
            app.close::<View>();
            app.push(View { sides, here, exact, diff, list, detail: None, scroll: 0 });
            Ok(())
        },
    );
}

fn number(diff: &RunDiff, row: usize, side: usize) -> Option<usize> {
    diff.rows.get(row).and_then(|row| [row.a, row.b][side])
}

fn row_line(diff: &RunDiff, sides: &[Side; 2], row: usize, width: usize) -> Line<'static> {
    let changes = diff.changes_at(row);
    let cell = |side: usize| {
        let Side { trace, timeline, .. } = &sides[side];
        let step = number(diff, row, side)
            .and_then(|number| Some((number, trace.step(timeline.get(number)?))));
        let Some((number, step)) = step else { return Line::default() };
        let style = match changes.first().map(|change| change.kind) {
            None => theme().dim,
            Some(Cause::OnlyInA) => theme().removed,
            Some(Cause::OnlyInB) => theme().added,
            Some(_) => Style::new(),
        };
        let moved = if side == 1 && diff.rows[row].moved { "(moved) " } else { "" };
        Line::from(vec![dim(format!("{number:>3} {moved}")), span(brief(&step), style)])
    };
    let style = match (diff.rows[row].a, diff.rows[row].b) {
        (_, None) => theme().removed,
        (None, _) => theme().added,
        _ if changes.is_empty() => theme().dim,
        _ if changes.iter().any(|change| change.kind.is_input()) => theme().warning,
        _ => theme().accent,
    };
    columns(cell(0), span(format!("{:^VERDICT$}", diff.verdict(row)), style), cell(1), width)
}

impl View {
    fn lay_out(&self, width: u16, side_by_side: bool) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        for change in self.diff.changes_at(self.list.selected) {
            let (prefix, style) = if change.kind.is_input() {
                ("changed input, ", theme().warning)
            } else {
                ("", theme().title)
            };
            lines.push(span(format!("{prefix}{}", change.title()), style).into());
            let shown = change.differences.iter().take(200);
            lines.extend(
                shown.flat_map(|difference| words::lines(difference, width.into(), side_by_side)),
            );
            let more = change.differences.len().checked_sub(200).filter(|more| *more > 0);
            lines.extend(
                more.map(|more| dim(format!("… {}", plural(more, "more difference"))).into()),
            );
        }
        if lines.is_empty() {
            lines.push(
                dim(if self.exact {
                    "The same."
                } else {
                    "The same, clocks and request ids aside."
                })
                .into(),
            );
        }
        lines
    }

    fn next_change(&mut self, forward: bool, inputs_only: bool) -> Result<()> {
        let wanted =
            self.diff.changes.iter().filter(|change| !inputs_only || change.kind.is_input());
        let row = super::nearest(wanted.map(|change| change.row), self.list.selected, forward);
        let what = if inputs_only { "changed input" } else { "change" };
        self.list.selected = row.ok_or_else(|| {
            Error::new(format!("no {} {what}", if forward { "later" } else { "earlier" }))
        })?;
        Ok(())
    }

    /// Shows the selected step of a side in the main screen, or else the last before it.
    fn go(&self, side: usize, app: &mut App) -> Result<Flow> {
        let step = (0..=self.list.selected)
            .rev()
            .find_map(|row| number(&self.diff, row, side))
            .unwrap_or(1);
        let Side { trace, branch, .. } = &self.sides[side];
        match trace.path() == app.session()?.trace.path() {
            true => app.jump(branch.id, step)?,
            false => app.open(trace.clone(), Some(&branch.name), Some(step))?,
        }
        Ok(Flow::Close)
    }
}

impl Layer for View {
    fn draw(&mut self, frame: &mut Frame, area: Rect, _: &App) {
        let inside =
            panel(frame, area, &format!("Diff: {}", plural(self.diff.changes.len(), "change")));
        let rows =
            (self.diff.rows.len().min(usize::from(inside.height.saturating_sub(3)) / 2)) as u16;
        let heights = [
            Constraint::Length(2),
            Constraint::Length(rows),
            Constraint::Length(1),
            Constraint::Fill(1),
        ];
        let [head, list, rule, detail] = Layout::vertical(heights).areas(inside);
        let one_file = self.sides[0].trace.path() == self.sides[1].trace.path();
        let [a, b] = [("A", &self.sides[0]), ("B", &self.sides[1])].map(|(letter, side)| {
            let file = side
                .trace
                .path()
                .file_name()
                .filter(|_| !one_file)
                .map(|name| format!("{}@", name.display()));
            Line::from(span(
                format!("  {letter} {}{}", file.unwrap_or_default(), side.branch.name),
                theme().accent,
            ))
        });
        let names = columns(a, Span::raw(" ".repeat(VERDICT)), b, head.width.into());
        draw_lines(frame, head, [span(&self.diff.summary, theme().title).into(), names]);
        let (diff, sides) = (&self.diff, &self.sides);
        self.list
            .draw(frame, list, diff.rows.len(), |row, width| row_line(diff, sides, row, width));

        let wanted = (self.list.selected, detail.width);
        if self.detail.as_ref().is_none_or(|(laid_out, _)| *laid_out != wanted) {
            (self.detail, self.scroll) =
                (Some((wanted, self.lay_out(detail.width, area.width >= SIDE_BY_SIDE))), 0);
        }
        let lines = self.detail.as_ref().map_or(&[][..], |(_, lines)| lines);
        let hidden = lines.len().saturating_sub(detail.height.into());
        self.scroll = self.scroll.min(hidden);
        let more = if hidden > self.scroll {
            format!(" {} below ", plural(hidden - self.scroll, "row"))
        } else {
            String::new()
        };
        draw_lines(
            frame,
            rule,
            [span(format!("{more:─>width$}", width = rule.width.into()), theme().border).into()],
        );
        draw_lines(frame, detail, lines.iter().skip(self.scroll).cloned());
    }

    fn input(&mut self, input: &Input, app: &mut App) -> Result<Flow> {
        match () {
            () if input.means("enter") => return self.go(self.here, app),
            () if input.means("diff-other") => return self.go(1 - self.here, app),
            () if input.means("next-match") => self.next_change(true, false)?,
            () if input.means("previous-match") => self.next_change(false, false)?,
            () if input.means("diff-next-input") => self.next_change(true, true)?,
            () if input.means("diff-previous-input") => self.next_change(false, true)?,
            () if input.means("scroll-down") => self.scroll += 3,
            () if input.means("scroll-up") => self.scroll = self.scroll.saturating_sub(3),
            () if input.means("diff-exact") => {
                start(app, self.sides.clone(), self.here, !self.exact)
            }
            () if self.list.input(input, self.diff.rows.len()) => {}
            () => return Ok(Flow::Ignored),
        }
        Ok(Flow::Stay)
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let exact = if self.exact { "ignore clocks and ids" } else { "compare clocks and ids" };
        vec![
            ("next-match/previous-match", "next change"),
            ("diff-next-input/diff-previous-input", "changed input"),
            ("enter", "go there"),
            ("back", "close"),
            ("scroll-down/scroll-up", "scroll"),
            ("diff-other", "other run"),
            ("diff-exact", exact),
        ]
    }
}
