//! A passage that may be the source of a part of a prompt, and how much speaks for that.

use std::ops::Range;
use std::sync::Arc;

use super::alignment::{Alignment, End, Prompt, Run, Squeezed};
use super::hunks::Hunk;
use super::source::{Form, Passage, SourceFile, span_of};
use super::templates::{Reading, readings};

/// A longer end of a prompt is more than the value of the hole that ends a template.
const LONGEST_VALUE: usize = 80;

/// One reading of one passage.
pub struct Template {
    pub file: Arc<SourceFile>,
    /// Which of the file's passages it is.
    pub index: usize,
    pub passage: Arc<Passage>,
    pub reading: Reading,
    pub squeezed: Squeezed,
}

pub fn templates(file: &Arc<SourceFile>, index: usize, passage: Passage) -> Vec<Arc<Template>> {
    let all = readings(&passage);
    let passage = Arc::new(passage);
    let template = |reading: Reading| {
        let squeezed = Squeezed::of_units(&reading.units);
        Arc::new(Template {
            file: file.clone(),
            index,
            passage: passage.clone(),
            reading,
            squeezed,
        })
    };
    all.into_iter().map(template).collect()
}

#[derive(Clone)]
pub struct Sighting {
    pub template: Arc<Template>,
    pub alignment: Alignment,
    /// Nothing in the passage speaks against it, and it is too long for chance.
    pub is_convincing: bool,
    /// The prompt has this text of the passage in another place too.
    pub is_repeated: bool,
}

/// How a hunk lies to a sighting. The least is the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// It is inside this run, or adds to its end.
    Within(usize),
    /// It adds to the start of this run.
    Before(usize),
    /// It adds to the end of the prompt, and the passage ends in a hole.
    AfterHole,
}

/// Whether the passage is a whole there. A prompt may be one paragraph or section of a passage,
/// as a docstring's summary or the text under a file's front matter is.
fn is_sound_end(template: &Template, end: End, at: usize) -> bool {
    if end != End::Prompt {
        return end != End::Mismatch;
    }
    let positions = &template.squeezed.positions;
    let gap = &template.reading.units[positions[at - 1]..positions[at]];
    let breaks = gap.iter().filter(|unit| unit.c == '\n').count();
    let passage = &template.passage;
    breaks > 1 || breaks == 1 && (matches!(passage.form, Form::Plain) || passage.margin.is_some())
}

fn overlap(one: Range<usize>, other: Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

impl Sighting {
    fn new(template: &Arc<Template>, alignment: Alignment, prompt: &Prompt) -> Self {
        let ([start, end], runs) = (alignment.ends, &alignment.runs);
        let is_convincing = is_sound_end(template, start, runs[0].passage)
            && is_sound_end(template, end, runs[runs.len() - 1].in_passage().end)
            && prompt.is_substantial(&alignment);
        Self { template: template.clone(), alignment, is_convincing, is_repeated: false }
    }

    /// The sightings of one passage, in the reading that suits the prompt best.
    pub fn all(templates: &[Arc<Template>], prompt: &Prompt) -> Vec<Self> {
        let mut best: Vec<Self> = Vec::new();
        let worth = |all: &[Self]| all.iter().map(|it| (it.is_convincing, it.shared_bytes())).max();
        for template in templates {
            let alignments = prompt.align(&template.squeezed.bytes).into_iter();
            let found: Vec<_> = alignments.map(|it| Self::new(template, it, prompt)).collect();
            if worth(&found) > worth(&best) {
                best = found;
            }
        }
        let convincing = best.iter().filter(|it| it.is_convincing);
        let extents: Vec<_> = convincing.map(Self::extents).collect();
        for sighting in &mut best {
            let (in_passage, in_prompt) = sighting.extents();
            sighting.is_repeated = extents.iter().any(|(other, elsewhere)| {
                overlap(in_passage.clone(), other.clone())
                    && !overlap(in_prompt.clone(), elsewhere.clone())
            });
        }
        best
    }

    /// From its first byte to its last, in the passage and in the prompt.
    fn extents(&self) -> (Range<usize>, Range<usize>) {
        let (first, last) = (self.alignment.runs[0], self.last_run());
        (first.passage..last.in_passage().end, first.prompt..last.in_prompt().end)
    }

    fn last_run(&self) -> Run {
        self.alignment.runs[self.alignment.runs.len() - 1]
    }

    pub fn shared_bytes(&self) -> usize {
        self.alignment.shared_bytes()
    }

    /// Whether all of its passage is in another text too.
    pub fn is_also_in(&self, other: &Prompt) -> bool {
        let alignments = other.align(&self.template.squeezed.bytes);
        alignments.iter().any(|it| it.is_whole() && other.is_substantial(it))
    }

    pub fn is_in_passage_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.template.passage, &other.template.passage)
    }

    pub fn holds(&self, hunk: &Hunk, prompt: &Prompt) -> Option<Hold> {
        let Range { start, end } = prompt.squeeze(&hunk.old);
        let runs = || self.alignment.runs.iter().map(|run| run.in_prompt());
        let within = |run: Range<usize>| run.start <= start && run.start < end && end <= run.end;
        let is_at_end = start == prompt.squeezed.bytes.len() && self.alignment.ends[1] == End::Hole;
        (runs().position(within).map(Hold::Within))
            .or_else(|| runs().position(|run| run.start == start && start == end).map(Hold::Before))
            .or(is_at_end.then_some(Hold::AfterHole))
    }

    /// Whether the hunk changes a part of it, though perhaps not only its fixed text.
    pub fn is_touched_by(&self, hunk: &Hunk, prompt: &Prompt) -> bool {
        let (Range { start, end }, (_, own)) = (prompt.squeeze(&hunk.old), self.extents());
        let [from_hole, to_hole] = self.alignment.ends.map(|end| end == End::Hole);
        (from_hole || own.start <= end) && (to_hole || start <= own.end)
    }

    /// Whether the hunk is in the passage beyond doubt, if it is in no other.
    pub fn surely_holds(&self, hold: Hold, prompt: &Prompt) -> bool {
        let rest = prompt.squeezed.positions.get(self.last_run().in_prompt().end);
        let rest = rest.map_or("", |start| &prompt.text[*start..]);
        let is_value = rest.len() <= LONGEST_VALUE && !rest.contains('\n') && !rest.contains(". ");
        self.is_convincing && (hold != Hold::AfterHole || is_value)
    }

    /// The byte of the file that is nearest to the hunk.
    pub fn offset_of(&self, hunk: &Hunk, prompt: &Prompt) -> usize {
        let Range { start, end } = prompt.squeeze(&hunk.old);
        let wanted = if start == end { start.saturating_sub(1) } else { start };
        let runs = &self.alignment.runs;
        let run = runs.iter().rfind(|run| run.prompt <= wanted).unwrap_or(&runs[0]);
        let at = run.passage + wanted.saturating_sub(run.prompt).min(run.length - 1);
        let Template { reading, squeezed, passage, .. } = &*self.template;
        span_of(&passage.units, &reading.units[squeezed.positions[at]].from).start
    }
}
