//! Turns a hunk of a prompt into a replacement in the passage that holds it.

use std::ops::Range;

use super::alignment::{Prompt, Run};
use super::hunks::Hunk;
use super::sighting::{Hold, Sighting};
use super::source::{HOLE, Replacement, STATEMENT, Unit, span_of};

/// What the program does to the line breaks of a passage.
enum Lines {
    /// It keeps them, and takes this indentation off each line.
    Kept(Vec<char>),
    /// It joins the lines, so it would lose a new break too.
    Joined,
}

/// A sighting, with its prompt, read character by character.
struct Pairing<'a> {
    prompt: &'a Prompt,
    units: &'a [Unit],
    positions: &'a [usize],
}

impl Pairing<'_> {
    /// The blanks before a squeezed byte of a run, in the passage and in the prompt.
    fn gaps(&self, run: Run, offset: usize) -> (String, &str) {
        let at = run.passage + offset;
        let between = self.units.get(self.positions[at - 1] + 1..self.positions[at]);
        let before = &self.prompt.text[..self.prompt.squeezed.positions[run.prompt + offset]];
        let in_passage = between.unwrap_or_default().iter().map(|unit| unit.c).collect();
        (in_passage, &before[before.trim_end().len()..])
    }

    /// Goes by the first line break that the two have in common.
    fn lines(&self, runs: &[Run]) -> Option<Lines> {
        let mut gaps = runs.iter().flat_map(|run| (1..run.length).map(|at| self.gaps(*run, at)));
        let (written, sent) = gaps.find(|(written, _)| written.contains('\n'))?;
        let Some((_, kept)) = sent.rsplit_once('\n') else { return Some(Lines::Joined) };
        let indentation = written.rsplit('\n').next().unwrap_or_default();
        Some(Lines::Kept(indentation.strip_suffix(kept).unwrap_or_default().chars().collect()))
    }

    /// The unit for the prompt's byte `at`, counted over the blanks since the last word of `run`.
    fn counted_on(&self, run: Run, at: usize, margin: &[char]) -> Option<usize> {
        let solid = self.prompt.squeeze(&(at..at)).start.checked_sub(run.prompt + 1)?;
        let mut position = self.positions[run.passage + solid] + 1;
        let before = &self.prompt.text[..at];
        for blank in before[before.trim_end().len()..].chars() {
            self.units.get(position).filter(|unit| unit.c == blank)?;
            position += 1;
            if blank == '\n' {
                let indentation = margin.iter().zip(&self.units[position..]);
                position += indentation.take_while(|(c, unit)| **c == unit.c).count();
            }
        }
        Some(position)
    }

    /// The same, counted back from the next word.
    fn counted_back(&self, run: Run, at: usize, margin: &[char]) -> Option<usize> {
        let solid = self.prompt.squeeze(&(at..at)).start - run.prompt;
        let mut position =
            *self.positions.get(run.passage + solid).filter(|_| solid < run.length)?;
        let after = &self.prompt.text[at..];
        for blank in after[..after.len() - after.trim_start().len()].chars().rev() {
            if blank == '\n' {
                position = self.before_margin(position, margin).unwrap_or(position);
            }
            position = position.checked_sub(1).filter(|at| self.units[*at].c == blank)?;
        }
        Some(position)
    }

    /// The start of the line, if no more than the margin stands before `position`.
    fn before_margin(&self, position: usize, margin: &[char]) -> Option<usize> {
        let behind = self.units[..position].iter().rev().take(margin.len());
        let start = position - behind.take_while(|unit| matches!(unit.c, ' ' | '\t')).count();
        (start > 0 && self.units[start - 1].c == '\n').then_some(start)
    }

    fn range(&self, run: Run, old: &Range<usize>, margin: &[char]) -> Option<Range<usize>> {
        let position =
            |at| self.counted_on(run, at, margin).or_else(|| self.counted_back(run, at, margin));
        Some(position(old.start)?..position(old.end)?).filter(|range| range.start <= range.end)
    }

    /// Puts the margin before each line of `new` that is not empty.
    fn indented(
        &self,
        mut range: Range<usize>,
        new: &str,
        margin: &[char],
    ) -> (Range<usize>, String) {
        let line_start = self.before_margin(range.start, margin);
        range.start = line_start.unwrap_or(range.start);
        let (mut text, mut opens_line) = (String::new(), line_start.is_some());
        for c in new.chars() {
            if opens_line && c != '\n' {
                text.extend(margin);
            }
            text.push(c);
            opens_line = c == '\n';
        }
        if opens_line && self.units.get(range.end).is_some_and(|next| next.c != '\n') {
            text.extend(margin);
        }
        (range, text)
    }
}

/// The replacement that makes the passage give the prompt with `hunk` made, or why there is none.
pub fn place(
    sighting: &Sighting,
    hold: Hold,
    hunk: &Hunk,
    prompt: &Prompt,
) -> Result<Replacement, &'static str> {
    let template = &*sighting.template;
    let (units, positions) = (&template.reading.units, &template.squeezed.positions);
    let (pairing, runs) = (Pairing { prompt, units, positions }, &sighting.alignment.runs);
    if sighting.is_repeated {
        return Err("it gives several parts of the prompt, and would change them all");
    }
    if hunk.new.contains([HOLE, STATEMENT]) {
        return Err("the new text holds a code that is not a character");
    }
    let margin = match pairing.lines(runs) {
        Some(Lines::Kept(margin)) => margin,
        Some(Lines::Joined) if hunk.new.contains('\n') => {
            return Err("the program joins its lines, so it would lose the new line break");
        }
        _ => template.passage.margin.iter().flat_map(|margin| margin.chars()).collect(),
    };
    let mut slides = hunk.slides(&prompt.text).into_iter();
    let placed = slides.find_map(|slid| {
        let range = match hold {
            Hold::Within(run) | Hold::Before(run) => {
                pairing.range(runs[run], &slid.old, &margin)?
            }
            Hold::AfterHole => positions.last().map(|last| last + 1..last + 1)?,
        };
        Some(pairing.indented(range, &slid.new, &margin))
    });
    let (range, text) = placed.ok_or("the edit changes blanks that the program adds")?;
    let text = template.reading.spell(&text, &template.file);
    let text = text.ok_or("the template could take the new text for a hole")?;
    Ok(Replacement { units: span_of(units, &range), text })
}
