//! How many characters of a kind stand in a row, in a text and in every match of a pattern. That is
//! what the index looks up for a pattern such as `[0-9a-f]{32}`, which has no plain text.

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};

/// Each character is of just one of these.
type Sorts = u16;
const DIGIT: Sorts = 1;
const HEX_CAPITAL: Sorts = 1 << 1;
const HEX_SMALL: Sorts = 1 << 2;
const CAPITAL: Sorts = 1 << 3;
const SMALL: Sorts = 1 << 4;
const UNDERSCORE: Sorts = 1 << 5;
const NEWLINE: Sorts = 1 << 6;
const SPACE: Sorts = 1 << 7;
const SIGN: Sorts = 1 << 8;
const WIDE_DIGIT: Sorts = 1 << 9;
/// Any other beyond ASCII.
const WIDE: Sorts = 1 << 10;

const LETTER: Sorts = HEX_CAPITAL | HEX_SMALL | CAPITAL | SMALL | WIDE | WIDE_DIGIT;
const WORD: Sorts = LETTER | DIGIT | UNDERSCORE;
const SOLID: Sorts = WORD | SIGN;

/// Each kind, and the shortest streak of it that is rare enough to be worth indexing.
const KINDS: [(Sorts, usize); 10] = [
    (DIGIT | WIDE_DIGIT, 1),
    (DIGIT | WIDE_DIGIT | HEX_CAPITAL | HEX_SMALL, 6),
    (DIGIT | WIDE_DIGIT | HEX_CAPITAL | CAPITAL, 3),
    (WIDE | WIDE_DIGIT, 1),
    (LETTER, 12),
    (WORD, 12),
    (SOLID, 12),
    (WORD | SPACE | NEWLINE, 10),
    (SPACE | NEWLINE | WIDE, 4),
    (!NEWLINE, 64),
];
const LONGEST: usize = 4096;
/// A class with more characters is taken to have every sort beyond ASCII.
const MOST_EXAMINED: usize = 2000;

/// A kind and a length.
pub type Streak = (usize, usize);

fn sort(c: char) -> Sorts {
    match c {
        '0'..='9' => DIGIT,
        'A'..='F' => HEX_CAPITAL,
        'a'..='f' => HEX_SMALL,
        'G'..='Z' => CAPITAL,
        'g'..='z' => SMALL,
        '_' => UNDERSCORE,
        '\n' => NEWLINE,
        _ if c.is_ascii() && c.is_whitespace() => SPACE,
        _ if c.is_ascii() => SIGN,
        _ if c.is_numeric() => WIDE_DIGIT,
        _ => WIDE,
    }
}

/// The lengths up to `longest` that are indexed: four to each doubling.
fn rungs(kind: usize, longest: usize) -> impl Iterator<Item = Streak> {
    let next = |length: &usize| Some(length + (1 << length.ilog2().saturating_sub(2)));
    let lengths = std::iter::successors(Some(KINDS[kind].1), next);
    lengths.take_while(move |&length| length <= longest.min(LONGEST)).map(move |it| (kind, it))
}

pub fn of_text(text: &str) -> impl Iterator<Item = Streak> + use<> {
    let (mut lengths, mut longest) = ([0u16; KINDS.len()], [0u16; KINDS.len()]);
    for sort in text.chars().map(sort) {
        for (kind, (sorts, _)) in KINDS.into_iter().enumerate() {
            lengths[kind] = if sorts & sort == 0 { 0 } else { lengths[kind].saturating_add(1) };
            longest[kind] = longest[kind].max(lengths[kind]);
        }
    }
    longest.into_iter().enumerate().flat_map(|(kind, longest)| rungs(kind, longest.into()))
}

/// Every text that holds a match has these.
pub fn of_pattern(pattern: &Hir) -> impl Iterator<Item = Streak> {
    (0..KINDS.len()).filter_map(|kind| rungs(kind, Sure::of(pattern, KINDS[kind].0).longest).last())
}

/// The signs that have no space on either side, as the `@` of an address has.
pub fn joints_of_text(text: &str) -> impl Iterator<Item = u8> {
    let is_solid = |byte: u8| !byte.is_ascii() || sort(byte.into()) & SOLID != 0;
    let is_joint = move |it: &&[u8]| is_sign(it[1]) && is_solid(it[0]) && is_solid(it[2]);
    text.as_bytes().windows(3).filter(is_joint).map(|it| it[1])
}

/// Every text that holds a match has these.
pub fn joints_of_pattern(pattern: &Hir) -> Vec<u8> {
    let HirKind::Concat(parts) = pattern.kind() else { return Vec::new() };
    let joint = |three: &[Hir]| {
        let HirKind::Literal(literal) = three[1].kind() else { return None };
        let [sign] = *literal.0 else { return None };
        let is_held = Sure::of(&three[0], SOLID).last > 0 && Sure::of(&three[2], SOLID).first > 0;
        (is_sign(sign) && is_held).then_some(sign)
    };
    parts.windows(3).filter_map(joint).collect()
}

fn is_sign(byte: u8) -> bool {
    byte.is_ascii() && sort(byte.into()) == SIGN
}

/// The streaks of one kind that every match of a part of a pattern has, at the least.
#[derive(Clone, Copy)]
struct Sure {
    /// It has no character of another kind.
    unbroken: bool,
    first: usize,
    longest: usize,
    last: usize,
}

impl Sure {
    const BROKEN: Self = Self { unbroken: false, ..Self::streak(0) };

    const fn streak(length: usize) -> Self {
        Self { unbroken: true, first: length, longest: length, last: length }
    }

    fn of(part: &Hir, kind: Sorts) -> Self {
        let one = |sorts: Sorts| if sorts & !kind == 0 { Self::streak(1) } else { Self::BROKEN };
        match part.kind() {
            HirKind::Empty | HirKind::Look(_) => Self::streak(0),
            HirKind::Literal(literal) => str::from_utf8(&literal.0).map_or(Self::BROKEN, |text| {
                text.chars().map(sort).map(one).fold(Self::streak(0), Self::then)
            }),
            HirKind::Class(Class::Unicode(class)) => one(sorts_in(class)),
            HirKind::Class(Class::Bytes(class)) => {
                class.to_unicode_class().map_or(Self::BROKEN, |class| one(sorts_in(&class)))
            }
            HirKind::Capture(group) => Self::of(&group.sub, kind),
            HirKind::Concat(parts) => {
                parts.iter().map(|part| Self::of(part, kind)).fold(Self::streak(0), Self::then)
            }
            HirKind::Alternation(ways) => {
                ways.iter().map(|way| Self::of(way, kind)).reduce(Self::or).unwrap_or(Self::BROKEN)
            }
            HirKind::Repetition(repeated) => match (Self::of(&repeated.sub, kind), repeated.min) {
                (once, min) if once.unbroken => {
                    Self::streak(once.longest.saturating_mul(min as usize))
                }
                (_, 0) => Self::BROKEN,
                (once, 1) => once,
                (once, _) => once.then(once),
            },
        }
    }

    fn then(self, next: Self) -> Self {
        let joined = self.last.saturating_add(next.first);
        Self {
            unbroken: self.unbroken && next.unbroken,
            first: if self.unbroken { joined } else { self.first },
            longest: joined.max(self.longest).max(next.longest),
            last: if next.unbroken { joined } else { next.last },
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            unbroken: self.unbroken && other.unbroken,
            first: self.first.min(other.first),
            longest: self.longest.min(other.longest),
            last: self.last.min(other.last),
        }
    }
}

fn sorts_in(class: &ClassUnicode) -> Sorts {
    let mut all = class.iter().flat_map(|range| range.start()..=range.end());
    let examined = all.by_ref().take(MOST_EXAMINED).fold(0, |sorts, c| sorts | sort(c));
    examined | all.next().map_or(0, |_| WIDE | WIDE_DIGIT)
}
