//! YAML's scalars. A parser says what each one is, and its characters are then found in the file.

use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::language::Language;
use super::literal::{Care, Quoting};
use super::passage::{
    Form, Passage, Replacement, Splice, Unit, indentation_at, line_break_near, span_of,
};

#[derive(Debug, Clone)]
pub struct Scalar {
    style: ScalarStyle,
    /// From its quote or its block's header to its last character or quote.
    whole: Range<usize>,
}

fn double_quotes() -> Quoting {
    Quoting { language: Language::Yaml, closing: "\"".into(), is_raw: false, has_holes: false }
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

fn is_block(style: ScalarStyle) -> bool {
    matches!(style, ScalarStyle::Literal | ScalarStyle::Folded)
}

/// The next character that is not blank, from `at` on.
fn next_solid(text: &str, mut at: usize, style: ScalarStyle) -> Option<Unit> {
    loop {
        let (c, end) = match (text[at..].chars().next()?, style) {
            ('\\', ScalarStyle::DoubleQuoted) => double_quotes().read_escape(text, at),
            ('\'', ScalarStyle::SingleQuoted) if text[at..].starts_with("''") => {
                (Some('\''), at + 2)
            }
            (c, _) => (Some(c), at + c.len_utf8()),
        };
        match c {
            Some(c) if !is_blank(c) => return Some(Unit { c, from: at..end }),
            _ => at = end,
        }
    }
}

/// A scalar without the blanks at its ends. Folding and indentation respell the blanks between two
/// words, so the first of them stands for all that is written there.
fn passage(text: &str, mut start: usize, value: &str, style: ScalarStyle) -> Option<Passage> {
    // An anchor and a tag may come first.
    while text[start..].starts_with(['&', '!']) {
        let after = &text[start + text[start..].find(is_blank)?..];
        start = text.len() - after.trim_start_matches(is_blank).len();
    }
    let is_quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
    let mut at = match is_block(style) {
        true => start + text[start..].find(['\r', '\n'])?,
        false => start + usize::from(is_quoted),
    };
    let (mut units, mut blanks) = (Vec::new(), String::new());
    for c in value.trim_matches(is_blank).chars() {
        if is_blank(c) {
            blanks.push(c);
            continue;
        }
        let solid = next_solid(text, at, style).filter(|solid| solid.c == c)?;
        for blank in blanks.drain(..) {
            units.push(Unit { c: blank, from: at..solid.from.start });
            at = solid.from.start;
        }
        at = solid.from.end;
        units.push(solid);
    }
    let end = if is_quoted { next_solid(text, at, style)?.from.end } else { at };
    Some(Passage { units, form: Form::Yaml(Scalar { style, whole: start..end }), margin: None })
}

/// A passage for each scalar, which is empty if it cannot be edited. `None` if it is not YAML.
pub fn passages(text: &str) -> Option<Vec<Passage>> {
    // The parser counts characters.
    let offsets: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
    let mut found = Vec::new();
    for event in Parser::new_from_str(text) {
        if let (Event::Scalar(value, style, ..), span) = event.ok()? {
            let start = offsets.get(span.start.index()).filter(|_| !value.is_empty());
            let passage = start.and_then(|start| passage(text, *start, &value, style));
            found.push(passage.unwrap_or_else(|| Passage::whole_file("", Form::Foreign)));
        }
    }
    Some(found)
}

impl Scalar {
    fn spell(&self, new: &str, line_break: &str, indentation: &str) -> String {
        let indented = || {
            let mut written = String::new();
            for (at, c) in new.char_indices() {
                let next = &new[at + c.len_utf8()..];
                if c != '\n' {
                    written.push(c);
                    continue;
                }
                written.push_str(line_break);
                if !next.starts_with('\n') {
                    // Folding takes one line break of each run away.
                    written.push_str(if self.style == ScalarStyle::Folded {
                        line_break
                    } else {
                        ""
                    });
                    written.push_str(indentation);
                }
            }
            written
        };
        match self.style {
            ScalarStyle::DoubleQuoted => double_quotes().spell(new, line_break, Care::Thorough),
            ScalarStyle::SingleQuoted => new.replace('\'', "''"),
            // PyYAML refuses a tab here. Without it the text reads back wrong, and so gets quotes.
            ScalarStyle::Plain => new.replace('\t', ""),
            ScalarStyle::Literal | ScalarStyle::Folded => indented(),
        }
    }

    /// A replacement in the scalar's own style.
    pub fn splice(&self, text: &str, units: &[Unit], replacement: &Replacement) -> Splice {
        let Replacement { units: range, text: new } = replacement;
        // The blanks between two words are written as one, so they are replaced as one. A lone
        // space at the edge of the change stays as it is written, which may be as a line break.
        let taken_in = |outside: &mut dyn Iterator<Item = &Unit>, inside: Option<&Unit>| {
            let blanks: Vec<_> = outside.map(|unit| unit.c).take_while(|c| is_blank(*c)).collect();
            let is_lone = blanks == [' '] && !inside.is_some_and(|unit| is_blank(unit.c));
            if is_lone { Vec::new() } else { blanks }
        };
        let (head, tail) = (&units[..range.start], &units[range.end..]);
        let before = taken_in(&mut head.iter().rev(), units.get(range.start));
        let after = taken_in(&mut tail.iter(), units[..range.end].last());
        let span = span_of(units, &(range.start - before.len()..range.end + after.len()));
        let new: String = before.into_iter().rev().chain(new.chars()).chain(after).collect();
        let indentation = indentation_at(text, span_of(units, &(0..0)).start);
        let line_break = line_break_near(text, span.start);
        (span, self.spell(&new, line_break, indentation))
    }

    /// Ways to write the whole scalar afresh, for a text that its own style cannot hold.
    pub fn rewritten(&self, text: &str, new: &str) -> Vec<Splice> {
        let line_break = line_break_near(text, self.whole.start);
        let line = text[..self.whole.start].rsplit(['\r', '\n']).next().unwrap_or_default();
        let depth = line.len() - line.trim_start_matches([' ', '-']).len();
        let block = Self { style: ScalarStyle::Literal, ..self.clone() };
        let block = block.spell(&format!("\n{new}"), line_break, &" ".repeat(depth + 2));
        // The line break that ends a block is a part of its value, unless its header strips it.
        let header = text[self.whole.clone()].split(['\r', '\n', ' ']).next().unwrap_or_default();
        let has_final_break = is_block(self.style) && !header.contains('-');
        let (header, end) = if has_final_break { ("|", "\n") } else { ("|-", "") };
        let quoted = double_quotes().spell(&format!("{new}{end}"), line_break, Care::Thorough);
        let mut ways = vec![(self.whole.clone(), format!("\"{quoted}\""))];
        if new.contains('\n') {
            ways.insert(0, (self.whole.clone(), format!("{header}{block}")));
        }
        ways
    }
}
