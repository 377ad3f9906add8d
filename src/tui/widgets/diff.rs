//! Two texts as a unified diff.

use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::hunks::Hunk;
use super::{Item, dim, span};
use crate::base::hash;
use crate::tui::theme::theme;

const CONTEXT_LINES: usize = 2;
/// After this the diff is coarser, and still right.
const PATIENCE: Duration = Duration::from_millis(300);

/// `others` are the lines on the other side of the change. Where they pair up, what differs in a
/// line stands out.
fn show(spans: &mut Vec<Span<'static>>, sign: char, lines: &[&str], others: &[&str], style: Style) {
    for (index, line) in lines.iter().enumerate() {
        let line = line.trim_end_matches('\n');
        let other = others.get(index).filter(|_| others.len() == lines.len());
        let changed = other.map(|other| Hunk::spanning(line, other.trim_end_matches('\n')).old);
        let changed = changed.filter(|it| it.len() * 3 < line.len() * 2).unwrap_or_default();
        spans.push(span(format!("{sign} {}", &line[..changed.start]), style));
        spans.push(span(&line[changed.clone()], style.bold().underlined()));
        spans.push(span(format!("{}\n", &line[changed.end..]), style));
    }
}

/// `heading` gives the line that stands above a group of changes which starts at that line.
fn unified(old: &[&str], new: &[&str], heading: impl Fn(usize) -> String) -> Item {
    let [from, to] = [old, new].map(|lines| Vec::from_iter(lines.iter().map(hash)));
    let deadline = Some(Instant::now() + PATIENCE);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &from, &to, deadline);
    let mut spans = Vec::new();
    for hunk in group_diff_ops(operations, CONTEXT_LINES) {
        let line = hunk.first().map_or(0, |first| first.new_range().start);
        spans.extend((line > 0).then(|| dim(heading(line + 1))));
        for (tag, before, after) in hunk.iter().map(DiffOp::as_tag_tuple) {
            let (before, after) = (&old[before], &new[after]);
            if tag == DiffTag::Equal {
                show(&mut spans, ' ', before, &[], theme().dim);
            } else {
                show(&mut spans, '-', before, after, theme().removed);
                show(&mut spans, '+', after, before, theme().added);
            }
        }
    }
    if spans.is_empty() { Item::heading(dim("no change")) } else { Item::line(spans) }
}

impl Item {
    /// The lines that differ, with a few around them.
    pub fn diff(old: &str, new: &str) -> Self {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        unified(&old, &new, |line| format!("@@ line {line}\n"))
    }

    /// The same for a part of a file, whose line numbers are not known.
    pub fn excerpt_diff(old: &str, new: &str) -> Self {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_terminator('\n')));
        unified(&old, &new, |_| "  …\n".into())
    }
}
