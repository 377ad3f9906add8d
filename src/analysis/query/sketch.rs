//! A quick test that rules out most texts which a regular expression does not match.
//!
//! An automaton reads one byte at a time. This follows the pattern from every place in a text at
//! once: a bit marks each place that a match may have reached, and each part of the pattern moves
//! all the marks. It sees only the first byte of a class's characters, and takes a long repetition
//! for any run of its bytes, so it marks too much but never too little.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use super::bits::{Bits, ByteSet, END};

/// The bytes of a character after its first.
const LATER_BYTES: RangeInclusive<u8> = 0x80..=0xbf;
/// A text that would take more is not examined, and keeps its marks.
const MOST_MEMORY: usize = 512 << 20;

/// How closely repetitions are followed.
#[derive(Clone, Copy)]
struct Effort {
    copies: u32,
    optional: u32,
    /// Beyond one for each in the pattern. Repetitions within repetitions could take any number.
    moves: usize,
}

/// For all texts, and then for those that it leaves.
const ROUGH: Effort = Effort { copies: 32, optional: 8, moves: 400 };
const FINE: Effort = Effort { copies: 500, optional: 500, moves: 4000 };

impl Effort {
    /// How many copies a repetition surely has, and how many more it may have if those are few.
    fn counts(self, min: u32, max: Option<u32>) -> (u32, Option<u32>) {
        let copies = min.min(self.copies);
        (copies, max.map(|max| max.saturating_sub(copies)).filter(|&more| more <= self.optional))
    }
}

/// An index into `Sketch::sets`.
type Set = usize;

#[derive(Debug, Clone)]
enum Move {
    Over(Set),
    /// To the end of the character.
    Finish,
    /// An index into `Sketch::edges`.
    Stay(usize),
    Either(Vec<Vec<Move>>),
    Repeat {
        min: u32,
        max: Option<u32>,
        once: Vec<Move>,
        /// All that `once` can pass over.
        bytes: Set,
    },
}

#[derive(Debug, Clone, Default)]
pub struct Sketch {
    moves: Vec<Move>,
    /// The first is `LATER_BYTES`.
    sets: Vec<ByteSet>,
    edges: Vec<Edge>,
    /// How many moves it has in all.
    size: usize,
    /// Whether `FINE` follows it more closely than `ROUGH`.
    has_long_repeats: bool,
}

/// The places with a byte of one set before them and one of the other after, for any of these pairs.
type Edge = Vec<(Option<Set>, Option<Set>)>;

impl Sketch {
    pub fn of(pattern: &Hir) -> Self {
        let mut sketch = Self { sets: vec![LATER_BYTES.collect()], ..Self::default() };
        sketch.moves = sketch.moves_of(pattern);
        sketch
    }

    /// `texts` are parted by `END`. Each that matches has a mark, maybe on the `END` after it.
    pub fn marks(&self, texts: &[u8]) -> Bits {
        self.read(texts, ROUGH)
    }

    /// Whether a closer look rules out a text that got a mark.
    pub fn refutes(&self, text: &str) -> bool {
        self.has_long_repeats && self.read(text.as_bytes(), FINE).is_empty()
    }

    fn read(&self, texts: &[u8], effort: Effort) -> Bits {
        let cells = |count| vec![OnceCell::new(); count];
        let (bytes, edges) = (cells(self.sets.len()), cells(self.edges.len()));
        let mut marks = Bits::all(texts);
        if (texts.len() / 8).saturating_mul(bytes.len() + edges.len()) <= MOST_MEMORY {
            let effort = Effort { moves: effort.moves + self.size, ..effort };
            Reading { sketch: self, texts, bytes, edges, later_bytes: None, effort }
                .follow(&self.moves, &mut marks);
        }
        marks
    }

    fn set(&mut self, bytes: impl IntoIterator<Item = u8>) -> Set {
        place_in(&mut self.sets, ByteSet::from_iter(bytes))
    }

    fn moves_of(&mut self, part: &Hir) -> Vec<Move> {
        let moves = match part.kind() {
            HirKind::Empty => Vec::new(),
            HirKind::Literal(literal) => {
                literal.0.iter().map(|&byte| Move::Over(self.set([byte]))).collect()
            }
            HirKind::Class(class) => {
                let over = Move::Over(self.set(first_bytes(class).bytes()));
                if is_ascii(class) { vec![over] } else { vec![over, Move::Finish] }
            }
            HirKind::Look(look) => {
                let edge = self.edge(*look);
                vec![Move::Stay(place_in(&mut self.edges, edge))]
            }
            HirKind::Capture(group) => return self.moves_of(&group.sub),
            HirKind::Concat(parts) => {
                return parts.iter().flat_map(|part| self.moves_of(part)).collect();
            }
            HirKind::Alternation(ways) => {
                vec![Move::Either(ways.iter().map(|way| self.moves_of(way)).collect())]
            }
            &HirKind::Repetition(Repetition { min, max, ref sub, .. }) => {
                self.has_long_repeats |= ROUGH.counts(min, max) != FINE.counts(min, max);
                let (once, bytes) = (self.moves_of(sub), self.set(all_bytes(sub).bytes()));
                vec![Move::Repeat { min, max, once, bytes }]
            }
        };
        self.size += moves.len();
        moves
    }

    fn edge(&mut self, look: Look) -> Edge {
        // A character beyond ASCII may be either.
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let word = Some(self.set((0..END).filter(|byte| in_word(byte) || !byte.is_ascii())));
        let gap = Some(self.set((0..=END).filter(|byte| !in_word(byte))));
        match look {
            Look::Start => vec![(Some(self.set([END])), None)],
            Look::End => vec![(None, Some(self.set([END])))],
            Look::StartLF | Look::StartCRLF => vec![(Some(self.set([END, b'\n', b'\r'])), None)],
            Look::EndLF | Look::EndCRLF => vec![(None, Some(self.set([END, b'\n', b'\r'])))],
            Look::WordAscii | Look::WordUnicode => vec![(gap, word), (word, gap)],
            Look::WordAsciiNegate | Look::WordUnicodeNegate => vec![(gap, gap), (word, word)],
            Look::WordStartAscii | Look::WordStartUnicode => vec![(gap, word)],
            Look::WordEndAscii | Look::WordEndUnicode => vec![(word, gap)],
            Look::WordStartHalfAscii | Look::WordStartHalfUnicode => vec![(gap, None)],
            Look::WordEndHalfAscii | Look::WordEndHalfUnicode => vec![(None, gap)],
        }
    }
}

fn place_in<T: PartialEq>(all: &mut Vec<T>, one: T) -> usize {
    all.iter().position(|known| *known == one).unwrap_or_else(|| {
        all.push(one);
        all.len() - 1
    })
}

fn is_ascii(class: &Class) -> bool {
    first_bytes(class).bytes().all(|byte| byte.is_ascii())
}

fn first_bytes(class: &Class) -> ByteSet {
    let first = |c: char| c.encode_utf8(&mut [0; 4]).as_bytes()[0];
    match class {
        Class::Unicode(class) => {
            let all = class.iter().flat_map(|range| first(range.start())..=first(range.end()));
            all.filter(|byte| !LATER_BYTES.contains(byte)).collect()
        }
        Class::Bytes(class) => class.iter().flat_map(|range| range.start()..=range.end()).collect(),
    }
}

/// Every byte that a match can hold.
fn all_bytes(part: &Hir) -> ByteSet {
    match part.kind() {
        HirKind::Literal(literal) => literal.0.iter().copied().collect(),
        HirKind::Class(class) if is_ascii(class) => first_bytes(class),
        HirKind::Class(class) => first_bytes(class).bytes().chain(LATER_BYTES).collect(),
        other => other.subs().iter().flat_map(|part| all_bytes(part).bytes()).collect(),
    }
}

struct Reading<'a> {
    sketch: &'a Sketch,
    texts: &'a [u8],
    /// Where the bytes of each set are, and the places of each edge, once that is needed.
    bytes: Vec<OnceCell<Bits>>,
    edges: Vec<OnceCell<Bits>>,
    later_bytes: Option<Vec<(usize, u64)>>,
    /// With no moves left, the marks stay where they are, and so in their texts.
    effort: Effort,
}

impl Reading<'_> {
    fn bytes(&self, set: Set) -> &Bits {
        self.bytes[set].get_or_init(|| Bits::of(self.texts, &self.sketch.sets[set]))
    }

    fn between(&self, &(before, after): &(Option<Set>, Option<Set>)) -> Bits {
        let following = |set: Set| self.bytes(set).following(self.sketch.sets[set].contains(END));
        let mut places = before.map_or_else(|| Bits::all(self.texts), following);
        after.into_iter().for_each(|set| places.keep_on(self.bytes(set)));
        places
    }

    fn edge(&self, edge: usize) -> &Bits {
        self.edges[edge].get_or_init(|| {
            let mut each = self.sketch.edges[edge].iter().map(|pair| self.between(pair));
            let mut places = each.next().unwrap_or_else(|| Bits::all(self.texts));
            each.for_each(|more| places.add(&more));
            places
        })
    }

    fn follow_up_to(&mut self, times: u32, once: &[Move], marks: &mut Bits) {
        let mut further = marks.clone();
        for _ in 0..times {
            self.follow(once, &mut further);
            marks.add(&further);
            if further.is_empty() || self.effort.moves == 0 {
                break;
            }
        }
    }

    fn follow(&mut self, moves: &[Move], marks: &mut Bits) {
        for next in moves {
            if self.effort.moves == 0 || marks.is_empty() {
                return;
            }
            self.effort.moves -= 1;
            match *next {
                Move::Over(set) => marks.step_over(self.bytes(set)),
                Move::Finish => {
                    marks.spread_over_few((self.later_bytes).get_or_insert_with(|| {
                        Bits::of(self.texts, &self.sketch.sets[0]).occupied()
                    }))
                }
                Move::Stay(edge) => marks.keep_on(self.edge(edge)),
                Move::Repeat { min, max, ref once, bytes } => {
                    let (copies, optional) = self.effort.counts(min, max);
                    (0..copies).for_each(|_| self.follow(once, marks));
                    match optional {
                        Some(0) => {}
                        Some(optional) => self.follow_up_to(optional, once, marks),
                        None if marks.is_empty() => {}
                        None => marks.spread_over(self.bytes(bytes)),
                    }
                }
                Move::Either(ref ways) => {
                    let Some((last, others)) = ways.split_last() else { continue };
                    let start = marks.clone();
                    self.follow(last, marks);
                    for way in others {
                        let mut reached = start.clone();
                        self.follow(way, &mut reached);
                        marks.add(&reached);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::query::Pattern;
    use crate::analysis::query::samples::Samples;

    #[test]
    fn no_text_that_matches_is_ruled_out_and_most_others_are() {
        let mut samples = Samples::new(3);
        let texts = Vec::from_iter((0..300).map(|it| samples.text(1 + it % 4 * 8)));
        let parted = Vec::from_iter(texts.iter().map(String::as_bytes)).join(&END);
        let (mut matches, mut others, mut ruled_out) = (0, 0, 0);
        for (source, pattern) in (0..200).map(|_| samples.pattern()) {
            let (marks, mut start) = (pattern.marks(&parted), 0);
            for text in &texts {
                let is_marked = marks.first_from(start).is_some_and(|at| at <= start + text.len());
                start += text.len() + 1;
                if pattern.matcher.regex().is_match(text) {
                    assert!(pattern.matches(text), "{source:?} in {text:?}, on a closer look");
                    assert!(is_marked, "{source:?} in {text:?}, among others");
                    assert!(!pattern.marks(text.as_bytes()).is_empty(), "{source:?} in {text:?}");
                    matches += 1;
                } else {
                    others += 1;
                    ruled_out += usize::from(!is_marked);
                }
            }
        }
        assert!(matches > 2000 && ruled_out > others * 3 / 4, "{matches}, {ruled_out} of {others}");
    }

    #[test]
    fn a_pattern_beyond_its_limits_still_marks_its_match() {
        let nested = format!("<{}a{}>", "(".repeat(100), ")?".repeat(100));
        for (source, inside) in [
            (r"<\w{33}>", "é".repeat(33)),
            (r"<\w{31,40}>", "é".repeat(40)),
            (r"<\w{2,11}>", "é".repeat(11)),
            (r"<(a日){70,}>", "a日".repeat(90)),
            (r"<((a|bc){30}d){30}>", format!("{}d", "bc".repeat(30)).repeat(30)),
            (r"<.{600,1200}>", "é".repeat(1200)),
            (&nested, "a".into()),
        ] {
            let pattern = Pattern::regex(source).unwrap();
            for text in (0..64).map(|indent| format!("{:indent$}<{inside}>", "")) {
                assert!(pattern.matches(&text));
                assert!(!pattern.marks(text.as_bytes()).is_empty(), "{source:?} in {text:?}");
            }
            assert!(pattern.marks(b"no bracket").is_empty());
        }
    }

    #[test]
    fn long_repetitions_and_long_lists_still_rule_texts_out() {
        let ways = Vec::from_iter((0..500).map(|it| format!(r"[ms][tu]\d{it}")));
        let text = format!("The sum of the café's file is {}, not mt7", "ab".repeat(16));
        for source in [r"\b[0-9a-f]{33}\b", r"^.{0,20}\b[0-9a-f]{32}\b", &ways.join("|")] {
            let sketch = Sketch::of(Pattern::regex(source).unwrap().parsed().unwrap());
            assert!(sketch.marks(text.as_bytes()).is_empty() || sketch.refutes(&text), "{source}");
        }
    }
}
