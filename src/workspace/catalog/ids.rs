//! Sets of row ids.

use std::collections::BTreeSet;

/// Ids count up from one, so only a damaged or a very old catalog has others.
const USUAL: std::ops::Range<i64> = 0..1 << 28;

#[derive(Clone, Default)]
pub struct Ids {
    /// A bit for each usual id.
    words: Vec<u64>,
    others: BTreeSet<i64>,
}

impl Ids {
    #[inline]
    pub fn contains(&self, id: i64) -> bool {
        match usize::try_from(id >> 6).ok().and_then(|place| self.words.get(place)) {
            Some(word) => word >> (id & 63) & 1 == 1,
            None => !USUAL.contains(&id) && self.others.contains(&id),
        }
    }

    #[inline]
    pub fn insert(&mut self, id: i64) {
        if !USUAL.contains(&id) {
            self.others.insert(id);
            return;
        }
        let place = (id >> 6) as usize;
        if place >= self.words.len() {
            self.words.resize(place + 1, 0);
        }
        self.words[place] |= 1 << (id & 63);
    }

    pub fn len(&self) -> usize {
        self.others.len() + self.words.iter().map(|word| word.count_ones() as usize).sum::<usize>()
    }

    /// In order.
    pub fn listed(&self) -> Vec<i64> {
        let mut all = Vec::from_iter(self.others.range(..0).copied());
        for (place, mut word) in (0..).zip(self.words.iter().copied()) {
            while word != 0 {
                all.push(place << 6 | i64::from(word.trailing_zeros()));
                word &= word - 1;
            }
        }
        all.extend(self.others.range(0..));
        all
    }
}

impl Extend<i64> for Ids {
    fn extend<T: IntoIterator<Item = i64>>(&mut self, ids: T) {
        ids.into_iter().for_each(|id| self.insert(id));
    }
}

impl FromIterator<i64> for Ids {
    fn from_iter<T: IntoIterator<Item = i64>>(ids: T) -> Self {
        let mut all = Self::default();
        all.extend(ids);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_any_id() {
        let some = [i64::MIN, -1, 0, 63, 64, 70_000, USUAL.end, i64::MAX];
        let ids = Ids::from_iter(some.into_iter().rev());
        assert_eq!((ids.listed(), ids.len()), (some.to_vec(), some.len()));
        assert!(some.iter().all(|&id| ids.contains(id)));
        assert!(![-2, 1, 65, 70_001, 90_000, USUAL.end + 1].iter().any(|&id| ids.contains(id)));
    }
}
