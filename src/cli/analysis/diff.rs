//! `retake diff`.

use anstyle::Style;

use crate::analysis::diff::runs::{self, Change, RunDiff};
use crate::analysis::diff::text::{Difference, Op};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::text::{one_line, plural};
use crate::cli::style::{self, Styled};
use crate::cli::{Global, output};
use crate::store::Trace;
use crate::trace::Branch;

const DETAILED_CHANGES: usize = 6;
const DIFFERENCES: usize = 4;
const LINES: usize = 5;
const COLUMNS: usize = 150;
const SIDE_COLUMNS: usize = 44;

#[derive(clap::Args)]
pub struct Arguments {
    /// A trace or a log, and a branch of it
    #[arg(value_name = "A[@BRANCH]")]
    a: String,
    /// The run to compare it with. `@BRANCH` alone is another branch of A
    #[arg(value_name = "B[@BRANCH]")]
    b: String,
    /// Count differences in clocks, durations and request ids too
    #[arg(long)]
    exact: bool,
    /// Print every change in full
    #[arg(long)]
    full: bool,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let [(file, name), (other_file, other_name)] =
        [&arguments.a, &arguments.b].map(|run| runs::split_name(run));
    let one = global.read(file.unwrap_or(arguments.a.as_ref()))?;
    let other = other_file
        .filter(|other| Some(*other) != file)
        .map_or(Ok(one.clone()), |path| global.read(path))?;
    let flag = global.branch.as_deref();
    let a = (&one, one.pick_branch(name.or(flag))?);
    let b = (&other, other.pick_branch(other_name.or(flag))?);
    let diff = runs::diff(a, b, arguments.exact, &Cancel::default())?;
    if global.json {
        output::json(&diff);
        return Ok(());
    }
    for (letter, (trace, branch)) in [("A", a), ("B", b)] {
        let steps = plural(trace.timeline(branch.id).len(), "step");
        output::line(format_args!(
            "{letter}: {}@{}, {steps}",
            trace.path().display(),
            one_line(&branch.name, 80)
        ));
    }
    output::styled(Styled::new(style::STRONG, format_args!("\n{}", diff.summary)));
    let detailed = if arguments.full { usize::MAX } else { DETAILED_CHANGES };
    for change in diff.changes.iter().take(detailed) {
        let place = Styled::new(style::NAME, format_args!("\n{}  ", place(change)));
        output::styled(place.then(style::STRONG, change.title()));
        print_differences(&change.differences, arguments.full);
    }
    if diff.changes.len() > detailed {
        let more = plural(diff.changes.len() - detailed, "more change");
        output::line(format_args!("\n{more}, which --full prints. The runs side by side:\n"));
        print_sides(&diff, [a, b]);
    }
    if diff.ignored > 0 {
        output::note(format_args!(
            "clocks, durations or request ids differ in {}: --exact shows them",
            plural(diff.ignored, "step")
        ));
    }
    Ok(())
}

fn place(change: &Change) -> String {
    let sides = [("A", change.a), ("B", change.b)].into_iter();
    sides
        .filter_map(|(letter, number)| Some(format!("{letter} {}", number?)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn print_sides(diff: &RunDiff, runs: [(&Trace, &Branch); 2]) {
    let timelines = runs.map(|(trace, branch)| trace.timeline(branch.id));
    let side = |run: usize, number: Option<usize>| {
        let step =
            number.and_then(|number| Some((number, runs[run].0.step(timelines[run].get(number)?))));
        let text = |(number, step): (usize, std::sync::Arc<_>)| {
            format!("{number:>3} {}", one_line(&runs::brief(&step), SIDE_COLUMNS))
        };
        step.map(text).unwrap_or_default()
    };
    let indexes: Vec<usize> = (0..diff.rows.len()).collect();
    let same = |index: &usize| diff.changes_at(*index).is_empty();
    let mut table = Vec::new();
    for group in indexes.chunk_by(|one, other| same(one) && same(other)) {
        if group.len() > 2 {
            table.push(vec![format!("    ({} the same)", plural(group.len(), "step"))]);
            continue;
        }
        for &index in group {
            let row = diff.rows[index];
            let inputs = diff.changes_at(index).iter().filter(|change| change.kind.is_input());
            let moved = row.moved.then_some("moved");
            let remarks: Vec<_> =
                inputs.map(|change| change.kind.describe()).chain(moved).collect();
            table.push(vec![
                side(0, row.a),
                diff.verdict(index).into(),
                side(1, row.b),
                remarks.join(", "),
            ]);
        }
    }
    output::styled_table(&table, &[style::PLAIN, style::NOTABLE, style::PLAIN, style::DIM]);
}

/// Words are marked as `git diff --word-diff` does. Texts with little in common stand apart.
pub fn print_differences(differences: &[Difference], full: bool) {
    let shown = if full { usize::MAX } else { DIFFERENCES };
    for difference in differences.iter().take(shown) {
        if let Some(title) = difference.title() {
            output::line(format_args!("  {title}:"));
        }
        if difference.spans.iter().all(|span| span.op != Op::Same) {
            for span in &difference.spans {
                print_lines(if span.op == Op::Removed { '-' } else { '+' }, &span.text, full);
            }
            continue;
        }
        let marked = difference.spans.iter().map(|span| match span.op {
            Op::Same => span.text.clone(),
            Op::Removed => format!("[-{}-]", span.text),
            Op::Added => format!("{{+{}+}}", span.text),
        });
        print_lines('~', &marked.collect::<String>(), full);
    }
    if differences.len() > shown {
        output::line(format_args!("  … {}", plural(differences.len() - shown, "more difference")));
    }
}

/// Colours what stands in `[-…-]` and `{+…+}`. `open` is the colour of a mark that spans lines.
fn with_marked_words(line: &str, open: &mut Style) -> Styled {
    let (mut styled, mut rest) = (Styled::default(), line);
    loop {
        let next = match *open {
            style::BAD => rest.find("-]").map(|at| (at + 2, style::PLAIN)),
            style::GOOD => rest.find("+}").map(|at| (at + 2, style::PLAIN)),
            _ => {
                let marks = [("[-", style::BAD), ("{+", style::GOOD)].into_iter();
                marks.filter_map(|(mark, style)| Some((rest.find(mark)?, style))).min()
            }
        };
        let Some((at, style)) = next else { return styled.then(*open, rest) };
        styled = styled.then(*open, &rest[..at]);
        (rest, *open) = (&rest[at..], style);
    }
}

fn print_lines(sign: char, text: &str, full: bool) {
    let lines = || text.lines().filter(|line| full || !line.trim().is_empty());
    let shown = if full { usize::MAX } else { LINES };
    let mut open = style::PLAIN;
    for line in lines().take(shown) {
        let columns = if sign == '~' { 3 * COLUMNS } else { COLUMNS };
        let cut = !full && line.len() > columns;
        let line =
            format!("    {sign} {}", if cut { one_line(line, columns) } else { line.into() });
        output::styled(match sign {
            '-' => Styled::new(style::BAD, line),
            '+' => Styled::new(style::GOOD, line),
            _ => with_marked_words(&line, &mut open),
        });
    }
    if let more @ 1.. = lines().count().saturating_sub(shown) {
        output::line(format_args!("    {sign} … {}", plural(more, "more line")));
    }
}
