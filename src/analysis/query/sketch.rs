//! A quick test that rules out most texts which a regular expression does not match.
//!
//! An automaton waits for each table lookup before it can make the next. This one is small enough
//! to stay in the processor's cache, and reads several stretches of a text side by side. It is
//! small because it sees only the first byte of each character, and says "maybe" wherever it
//! would need more states than a byte can number.

use std::collections::VecDeque;

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::start;
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, Hir, HirKind, Look, Repetition};

type State = u8;

const START: State = 0;
/// Nothing leads out of it.
const MAYBE: State = State::MAX;
const LANES: usize = 6;
/// A text is given up on after the first block that may match.
const BLOCK: usize = 4096;
const SHORTEST_LANE: usize = 16;

#[derive(Clone)]
pub struct Sketch {
    /// By byte, then by state. The padding spreads the rows over the cache's sets.
    next: Box<[[State; 256 + 64]; 256]>,
    /// Whether a text that ends in the state may match.
    may_end: [bool; 256],
}

impl std::fmt::Debug for Sketch {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Sketch")
    }
}

impl Sketch {
    pub fn of(pattern: &Hir) -> Option<Self> {
        let loose = thompson::Compiler::new()
            .configure(thompson::Config::new().utf8(false))
            .build_from_hir(&loosened(pattern))
            .ok()?;
        // Clearing its cache would renumber the states.
        let config = DFA::config().minimum_cache_clear_count(Some(0));
        let full = DFA::builder().configure(config).build_from_nfa(loose).ok()?;
        let mut cache = full.create_cache();
        let first = full.start_state(&mut cache, &start::Config::new()).ok()?;
        let next = vec![[MAYBE; 256 + 64]; 256].try_into().ok()?;
        let mut sketch = Self { next, may_end: [true; 256] };
        let mut numbers = foldhash::HashMap::from_iter([(first, START)]);
        // Most text is ASCII, so the states that it reaches are numbered first.
        let mut work = VecDeque::from([(first, START, 0..=0x7f), (first, START, 0xc0..=0xff)]);
        let mut ascii = 1;
        while let Some((from, number, bytes)) = work.pop_front() {
            ascii -= usize::from(*bytes.start() == 0);
            sketch.next[0x80..0xc0].iter_mut().for_each(|row| row[usize::from(number)] = number);
            for byte in bytes {
                let to = full.next_state(&mut cache, from, byte).ok()?;
                let unused = numbers.len() as State;
                if !to.is_match() && unused != MAYBE && !numbers.contains_key(&to) {
                    numbers.insert(to, unused);
                    work.insert(ascii, (to, unused, 0..=0x7f));
                    work.push_back((to, unused, 0xc0..=0xff));
                    ascii += 1;
                }
                sketch.next[usize::from(byte)][usize::from(number)] =
                    numbers.get(&to).copied().unwrap_or(MAYBE);
            }
            sketch.may_end[usize::from(number)] =
                full.next_eoi_state(&mut cache, from).ok()?.is_match();
        }
        Some(sketch)
    }

    pub fn passes(&self, text: &str) -> bool {
        let mut state = START;
        for block in text.as_bytes().chunks(BLOCK) {
            state = self.read_in_lanes(state, block);
            if state == MAYBE {
                break;
            }
        }
        self.may_end[usize::from(state)]
    }

    fn step(&self, state: State, byte: u8) -> State {
        self.next[usize::from(byte)][usize::from(state)]
    }

    fn read(&self, state: State, bytes: &[u8]) -> State {
        bytes.iter().fold(state, |state, &byte| self.step(state, byte))
    }

    /// Gives what `read` would, or "maybe". Each lane starts from a guess, which a few bytes usually mend.
    fn read_in_lanes(&self, mut state: State, bytes: &[u8]) -> State {
        let length = bytes.len() / LANES;
        if length < SHORTEST_LANE {
            return self.read(state, bytes);
        }
        let lanes: [&[u8]; LANES] = std::array::from_fn(|lane| &bytes[lane * length..][..length]);
        let mut guesses = [state; LANES];
        for lane in 1..LANES {
            guesses[lane] = self.step(START, lanes[lane - 1][length - 1]);
        }
        let mut ends = guesses;
        for at in 0..length {
            for (end, lane) in ends.iter_mut().zip(lanes) {
                *end = self.step(*end, lane[at]);
            }
        }
        if ends.contains(&MAYBE) {
            return MAYBE;
        }
        for ((lane, mut guess), end) in lanes.into_iter().zip(guesses).zip(ends) {
            let mut rest = lane.iter();
            while state != guess
                && let Some(&byte) = rest.next()
            {
                (state, guess) = (self.step(state, byte), self.step(guess, byte));
            }
            state = if state == guess { end } else { state };
        }
        self.read(state, &bytes[LANES * length..])
    }
}

/// Matches the first bytes of the characters of whatever `part` matches.
fn loosened(part: &Hir) -> Hir {
    let all = |parts: &[Hir]| parts.iter().map(loosened).collect();
    match part.kind() {
        HirKind::Literal(literal) => {
            Hir::literal(Vec::from_iter(literal.0.iter().copied().filter(|byte| byte >> 6 != 2)))
        }
        HirKind::Class(Class::Unicode(class)) => {
            let first = |c: char| c.encode_utf8(&mut [0; 4]).as_bytes()[0];
            let ranges =
                class.iter().map(|it| ClassBytesRange::new(first(it.start()), first(it.end())));
            Hir::class(Class::Bytes(ClassBytes::new(ranges)))
        }
        HirKind::Look(look) => {
            // Only in the midst of ASCII letters is it sure that no word starts or ends.
            let [start, end] = [Look::WordStartHalfAscii, Look::WordEndHalfAscii].map(Hir::look);
            match look {
                Look::WordUnicode => Hir::alternation(vec![start, end]),
                Look::WordStartUnicode | Look::WordStartHalfUnicode => start,
                Look::WordEndUnicode | Look::WordEndHalfUnicode => end,
                Look::WordUnicodeNegate => Hir::empty(),
                _ => part.clone(),
            }
        }
        HirKind::Repetition(repeated) => {
            Hir::repetition(Repetition { sub: Box::new(loosened(&repeated.sub)), ..*repeated })
        }
        HirKind::Capture(group) => loosened(&group.sub),
        HirKind::Concat(parts) => Hir::concat(all(parts)),
        HirKind::Alternation(ways) => Hir::alternation(all(ways)),
        HirKind::Empty | HirKind::Class(Class::Bytes(_)) => part.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::query::samples::Samples;

    #[test]
    fn no_text_that_matches_is_ruled_out_and_most_others_are() {
        let mut samples = Samples::new(3);
        let mut texts = Vec::from_iter((0..200).map(|it| samples.text(1 + it % 4 * 20)));
        let spaced = |it: usize| format!("{}{}", "-".repeat(BLOCK - it), samples.text(6));
        texts.extend(Vec::from_iter((0..12).map(spaced)));
        let (mut matches, mut others, mut ruled_out) = (0, 0, 0);
        for (source, pattern) in (0..120).map(|_| samples.pattern()) {
            let Some(sketch) = pattern.parsed().and_then(Sketch::of) else { continue };
            for text in &texts {
                if pattern.regex.is_match(text) {
                    assert!(sketch.passes(text), "{source:?} in {text:?}");
                    matches += 1;
                } else {
                    others += 1;
                    ruled_out += usize::from(!sketch.passes(text));
                }
            }
        }
        assert!(matches > 2000 && ruled_out > others * 3 / 4, "{matches}, {ruled_out} of {others}");
    }
}
