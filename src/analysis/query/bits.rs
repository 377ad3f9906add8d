//! One bit for each byte of a text, and what a sketch does to all of them at once.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};

/// It parts texts, and stands in for what lies before and after them. UTF-8 never has it.
pub const END: u8 = 0xff;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ByteSet {
    /// For a vector lookup: a byte's top bit and its low four pick an entry, and the rest a bit of it.
    tables: [[u8; 16]; 2],
    /// A mask and a value, if those alone tell its bytes, as they do a letter in either case.
    masked: Option<(u8, u8)>,
}

impl ByteSet {
    pub fn contains(&self, byte: u8) -> bool {
        self.tables[usize::from(byte >> 7)][usize::from(byte & 15)] >> (byte >> 4 & 7) & 1 == 1
    }

    pub fn bytes(self) -> impl Iterator<Item = u8> {
        (0..=u8::MAX).filter(move |&byte| self.contains(byte))
    }

    #[inline(always)]
    fn find<S: Simd>(&self, simd: S, chunks: &[[u8; 64]], words: &mut [u64]) {
        if let Some((mask, value)) = self.masked {
            for (chunk, word) in chunks.iter().zip(words) {
                *word = (u8x64::load_array_ref(simd, chunk) & mask).simd_eq(value).to_bitmask();
            }
            return;
        }
        let table = |entries| u8x64::block_splat(u8x16::load_array(simd, entries));
        let (low, high) = (table(self.tables[0]), table(self.tables[1]));
        let bits = table(std::array::from_fn(|half| 1 << (half & 7)));
        for (chunk, word) in chunks.iter().zip(words) {
            let bytes = u8x64::load_array_ref(simd, chunk);
            let entries = bytes.cast_signed().simd_lt(0).select(
                high.swizzle_dyn_within_blocks(bytes & 15),
                low.swizzle_dyn_within_blocks(bytes & 15),
            );
            let bits = bits.swizzle_dyn_within_blocks(bytes >> 4);
            *word = (entries & bits).simd_eq(bits).to_bitmask();
        }
    }
}

impl FromIterator<u8> for ByteSet {
    fn from_iter<T: IntoIterator<Item = u8>>(bytes: T) -> Self {
        let (mut tables, mut in_all, mut in_any) = ([[0u8; 16]; 2], u8::MAX, 0);
        for byte in bytes {
            tables[usize::from(byte >> 7)][usize::from(byte & 15)] |= 1 << (byte >> 4 & 7);
            (in_all, in_any) = (in_all & byte, in_any | byte);
        }
        let count: u32 = tables.as_flattened().iter().map(|entry| entry.count_ones()).sum();
        let varying = in_all ^ in_any;
        Self { tables, masked: (count == 1 << varying.count_ones()).then_some((!varying, in_all)) }
    }
}

/// A bit for each byte of a text, and for at least one `END` after it.
#[derive(Clone)]
pub struct Bits {
    words: Vec<u64>,
    is_empty: bool,
}

impl Bits {
    pub fn all(text: &[u8]) -> Self {
        Self { words: vec![u64::MAX; text.len() / 64 + 1], is_empty: false }
    }

    /// The bytes of `text` that are in `set`.
    pub fn of(text: &[u8], set: &ByteSet) -> Self {
        let ((chunks, rest), mut last) = (text.as_chunks(), [END; 64]);
        last[..rest.len()].copy_from_slice(rest);
        let mut words = vec![0; chunks.len() + 1];
        let is_empty = dispatch!(Level::new(), simd => {
            set.find(simd, chunks, &mut words);
            set.find(simd, &[last], &mut words[chunks.len()..]);
            words.iter().fold(0, |any, word| any | word) == 0
        });
        Self { words, is_empty }
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// The first bit that is set, from `start` on.
    pub fn first_from(&self, start: usize) -> Option<usize> {
        let first = self.words.get(start / 64).filter(|_| !self.is_empty)? >> (start % 64);
        if first != 0 {
            return Some(start + first.trailing_zeros() as usize);
        }
        let mut later = self.words.iter().enumerate().skip(start / 64 + 1);
        let (place, word) = later.find(|(_, word)| **word != 0)?;
        Some(place * 64 + word.trailing_zeros() as usize)
    }

    /// The words that have a bit, and their places.
    pub fn occupied(&self) -> Vec<(usize, u64)> {
        let words = if self.is_empty { &[] } else { &self.words[..] };
        words.iter().copied().enumerate().filter(|(_, word)| *word != 0).collect()
    }

    /// `change` takes a word of each, and what it carried over from the words before.
    fn change(&mut self, other: &Self, first: u64, change: impl Fn(u64, u64, u64) -> (u64, u64)) {
        self.is_empty = dispatch!(Level::new(), _ => {
            let (mut carried, mut any) = (first, 0);
            for (word, &other) in self.words.iter_mut().zip(&other.words) {
                (*word, carried) = change(*word, other, carried);
                any |= *word;
            }
            any == 0
        });
    }

    pub fn add(&mut self, other: &Self) {
        self.change(other, 0, |marks, other, _| (marks | other, 0));
    }

    pub fn keep_on(&mut self, places: &Self) {
        self.change(places, 0, |marks, places, _| (marks & places, 0));
    }

    /// The places that follow these, and with `first` the one that follows none.
    pub fn following(&self, first: bool) -> Self {
        let mut next = self.clone();
        next.change(self, u64::from(first) << 63, |_, bytes, before| {
            (bytes << 1 | before >> 63, bytes)
        });
        next
    }

    /// Moves the marks that are on one of `bytes` to the next byte, and drops the others.
    pub fn step_over(&mut self, bytes: &Self) {
        self.change(bytes, 0, |marks, bytes, before| {
            ((marks & bytes) << 1 | before >> 63, marks & bytes)
        });
    }

    /// Also marks all that a mark reaches over `bytes`.
    pub fn spread_over(&mut self, bytes: &Self) {
        self.change(bytes, 0, |marks, bytes, carried| spread(marks | carried, bytes));
    }

    /// The same, and quicker if few words are `occupied`.
    pub fn spread_over_few(&mut self, occupied: &[(usize, u64)]) {
        for &(place, bytes) in occupied {
            if let Some([marks, next @ ..]) = self.words.get_mut(place..) {
                let carried;
                (*marks, carried) = spread(*marks, bytes);
                next.iter_mut().take(1).for_each(|next| *next |= carried);
            }
        }
    }
}

/// The carry of an addition runs to the end of a run of ones. Also gives the next word's first mark.
#[inline(always)]
fn spread(marks: u64, bytes: u64) -> (u64, u64) {
    let (sum, overflow) = (marks & bytes).overflowing_add(bytes);
    (marks | (sum ^ bytes), overflow.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn just_the_bytes_of_a_set_are_found() {
        let (every, mut chance) = (Vec::from_iter(0..=u8::MAX), fastrand::Rng::with_seed(1));
        let mut sets = vec![vec![], vec![b'a', b'A'], vec![b'a', b'b'], Vec::from_iter(0x80..0xc0)];
        sets.extend((1..=256).map(|size| chance.choose_multiple(0..=u8::MAX, size)));
        for mut bytes in sets {
            bytes.sort_unstable();
            let bits = Bits::of(&every, &bytes.iter().copied().collect());
            let found = std::iter::successors(bits.first_from(0), |at| bits.first_from(at + 1));
            assert_eq!(Vec::from_iter(found.filter_map(|at| every.get(at).copied())), bytes);
        }
    }
}
