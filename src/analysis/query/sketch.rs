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
const MOST_COPIES: u32 = 32;
const MOST_OPTIONAL: u32 = 8;
/// By then the regular expression itself is as quick.
const MOST_MOVES: usize = 400;

/// An index into `Sketch::sets`.
type Set = usize;

#[derive(Debug, Clone)]
enum Move {
    Over(Set),
    /// To the end of the character.
    Finish,
    /// Over any number of them.
    Spread(Set),
    /// An index into `Sketch::edges`.
    Stay(usize),
    Either(Vec<Vec<Move>>),
    Repeat {
        times: u32,
        optional: u32,
        once: Vec<Move>,
    },
}

#[derive(Debug, Clone)]
pub struct Sketch {
    moves: Vec<Move>,
    /// The first is `LATER_BYTES`.
    sets: Vec<ByteSet>,
    edges: Vec<Edge>,
}

/// The places with a byte of one set before them and one of the other after, for any of these pairs.
type Edge = Vec<(Option<Set>, Option<Set>)>;

impl Sketch {
    pub fn of(pattern: &Hir) -> Self {
        let mut sketch =
            Self { moves: Vec::new(), sets: vec![LATER_BYTES.collect()], edges: Vec::new() };
        sketch.moves = sketch.moves_of(pattern);
        sketch
    }

    /// `texts` are parted by `END`. Each that matches has a mark, maybe on the `END` after it.
    pub fn marks(&self, texts: &[u8]) -> Bits {
        let cells = |count| vec![OnceCell::new(); count];
        let (bytes, edges) = (cells(self.sets.len()), cells(self.edges.len()));
        let mut marks = Bits::all(texts);
        Reading { sketch: self, texts, bytes, edges, later_bytes: None, moves_left: MOST_MOVES }
            .follow(&self.moves, &mut marks);
        marks
    }

    fn set(&mut self, bytes: impl IntoIterator<Item = u8>) -> Set {
        place_in(&mut self.sets, ByteSet::from_iter(bytes))
    }

    fn moves_of(&mut self, part: &Hir) -> Vec<Move> {
        match part.kind() {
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
            HirKind::Capture(group) => self.moves_of(&group.sub),
            HirKind::Concat(parts) => parts.iter().flat_map(|part| self.moves_of(part)).collect(),
            HirKind::Alternation(ways) => {
                vec![Move::Either(ways.iter().map(|way| self.moves_of(way)).collect())]
            }
            HirKind::Repetition(Repetition { min, max, sub, .. }) => {
                let (times, once) = (MOST_COPIES.min(*min), self.moves_of(sub));
                match max.map(|max| max.saturating_sub(times)) {
                    Some(optional @ ..=MOST_OPTIONAL) => {
                        vec![Move::Repeat { times, optional, once }]
                    }
                    _ => {
                        let rest = Move::Spread(self.set(all_bytes(sub).bytes()));
                        vec![Move::Repeat { times, optional: 0, once }, rest]
                    }
                }
            }
        }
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
    /// With none left, the marks stay where they are, and so in their texts.
    moves_left: usize,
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

    fn follow(&mut self, moves: &[Move], marks: &mut Bits) {
        for next in moves {
            if self.moves_left == 0 || marks.is_empty() {
                return;
            }
            self.moves_left -= 1;
            match *next {
                Move::Over(set) => marks.step_over(self.bytes(set)),
                Move::Finish => {
                    marks.spread_over_few((self.later_bytes).get_or_insert_with(|| {
                        Bits::of(self.texts, &self.sketch.sets[0]).occupied()
                    }))
                }
                Move::Spread(set) => marks.spread_over(self.bytes(set)),
                Move::Stay(edge) => marks.keep_on(self.edge(edge)),
                Move::Repeat { times, optional, ref once } => {
                    (0..times).for_each(|_| self.follow(once, marks));
                    if optional > 0 {
                        let mut further = marks.clone();
                        for _ in 0..optional {
                            self.follow(once, &mut further);
                            marks.add(&further);
                        }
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
                if pattern.matches(text) {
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
}
