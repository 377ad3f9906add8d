//! A term that looks for text, and what is known so far of which texts hold it.

use super::ids::Ids;
use super::outline::{Entry, texts_from};
use super::scan::Asked;
use super::sift::Sifter;
use super::{Catalog, grams};
use crate::analysis::query::Pattern;
use crate::analysis::texts::Source;
use crate::base::error::Result;

/// The index is given up on once it has named one in `SAMPLED` of all texts, if they were more than
/// one in `COMMON` of those that it passed. Reading every text is then about as quick.
const SAMPLED: i64 = 32;
const COMMON: u64 = 8;
const SMALLEST_SAMPLE: i64 = 1000;
/// Reading this share of the texts touches nearly every pack.
const MUCH: f64 = 0.25;
const TEXTS_COMPARED: usize = 500;

pub struct Sought<'a> {
    negated: bool,
    sources: Option<&'static [Source]>,
    pattern: &'a Pattern,
    /// No other text holds it, if that is known.
    possible: Option<Ids>,
    read: Ids,
    matching: Ids,
    has_read_ahead: bool,
    /// How many steps it has been asked about, and how many of those it let pass.
    asked: usize,
    passed: usize,
}

impl<'a> Sought<'a> {
    pub fn of(
        catalog: &Catalog,
        negated: bool,
        sources: Option<&'static [Source]>,
        pattern: &'a Pattern,
    ) -> Result<Self> {
        // The texts that the index would spare a negation from reading are those of hits.
        let grams = grams::of_pattern(pattern).filter(|_| !negated);
        let possible = grams.map_or(Ok(None), |grams| look_up(catalog, &grams))?;
        let (read, matching, has_read_ahead, asked, passed) = Default::default();
        Ok(Self {
            negated,
            sources,
            pattern,
            possible,
            read,
            matching,
            has_read_ahead,
            asked,
            passed,
        })
    }

    /// The texts of which a step must have one, if those are known.
    pub fn needed(&self) -> Option<&Ids> {
        self.possible.as_ref().filter(|_| !self.negated)
    }

    pub fn percent_passed(&self) -> usize {
        100 * self.passed / self.asked.max(1)
    }

    /// Those of a step's texts that may hold it.
    fn among(&self, texts: &[Entry]) -> impl Iterator<Item = i64> {
        texts_from(texts, self.sources)
            .filter(|&text| self.possible.as_ref().is_none_or(|it| it.contains(text)))
    }

    /// Whether it fails for a step with these texts, as far as is known without reading more.
    pub fn rules_out(&self, texts: &[Entry]) -> bool {
        match self.negated {
            true => self.among(texts).any(|text| self.matching.contains(text)),
            false => self.among(texts).next().is_none(),
        }
    }

    /// Keeps the steps for which it holds.
    pub fn confirm<'t, Step>(
        &mut self,
        sifter: &Sifter,
        steps: &mut Vec<Step>,
        texts: impl Fn(&Step) -> &'t [Entry],
    ) -> Result<()> {
        let mut unread = Ids::default();
        for step in steps.iter() {
            unread.extend(self.among(texts(step)).filter(|&text| !self.read.contains(text)));
        }
        let unread = unread.listed();
        self.matching.extend(sifter.sift(&unread, Asked::Holding(self.pattern))?);
        self.read.extend(unread);
        self.asked += steps.len();
        steps.retain(|it| {
            self.among(texts(it)).any(|it| self.matching.contains(it)) != self.negated
        });
        self.passed += steps.len();
        Ok(())
    }

    /// Goes through all the texts now, if hardly a step has passed and a good part of them would be
    /// read anyway, going by the `share` of the steps that were seen. Says whether it did.
    pub fn read_ahead(&mut self, sifter: &Sifter, share: f64) -> Result<bool> {
        let all = match &self.possible {
            Some(possible) => possible.len() as f64,
            None => sifter.catalog.last_id("packed")? as f64,
        };
        let reads_much = self.read.len() as f64 >= MUCH * all * share;
        if self.has_read_ahead
            || self.percent_passed() > 0
            || !reads_much
            || self.reads_short_texts(sifter.catalog)?
        {
            return Ok(false);
        }
        // Only a text that surely holds it rules a step out for a negation.
        let asked = if self.negated { Asked::Holding } else { Asked::MaybeHolding }(self.pattern);
        let found = Ids::from_iter(match &self.possible {
            Some(possible) => sifter.sift(&possible.listed(), asked)?,
            None => sifter.sift_all(asked)?,
        });
        if self.negated {
            (self.read, self.matching) = (found.clone(), found.clone());
        }
        (self.possible, self.has_read_ahead) = (Some(found), true);
        Ok(true)
    }

    /// Whether those read so far are under half as long as their neighbours, as a call's arguments
    /// are beside its result. To go through all of them would then be mostly waste.
    fn reads_short_texts(&self, catalog: &Catalog) -> Result<bool> {
        let read = self.read.listed();
        let sql = "SELECT id, length FROM packed WHERE id >= ? ORDER BY id LIMIT ?";
        let near: Vec<(i64, f64)> =
            catalog.rows(sql, (read.get(read.len() / 2), TEXTS_COMPARED), |row| row.try_into())?;
        let mean = |wanted: Option<&Ids>| {
            let those = near.iter().filter(|(id, _)| wanted.is_none_or(|it| it.contains(*id)));
            those.clone().map(|(_, length)| length).sum::<f64>() / those.count().max(1) as f64
        };
        Ok(2.0 * mean(Some(&self.read)) < mean(self.possible.as_ref()))
    }
}

/// The texts that have the grams, unless they are too many.
fn look_up(catalog: &Catalog, grams: &str) -> Result<Option<Ids>> {
    let sample = SMALLEST_SAMPLE.max(catalog.last_id("packed")? / SAMPLED);
    let sql = "SELECT rowid FROM text_index WHERE text_index MATCH ?";
    let mut statement = catalog.db.prepare_cached(sql)?;
    let (mut rows, mut ids) = (statement.query([grams])?, Vec::<i64>::new());
    while let Some(row) = rows.next()? {
        ids.push(row.get(0)?);
        if let [first, .., last] = ids[..]
            && ids.len() as i64 > sample
            && last.abs_diff(first) < COMMON * ids.len() as u64
        {
            return Ok(None);
        }
    }
    Ok(Some(Ids::from_iter(ids)))
}
