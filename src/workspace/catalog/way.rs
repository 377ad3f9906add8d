//! Tests steps against a query's terms, many steps at a time. What the user typed reaches SQLite
//! only as bound values.

use std::ops::Range;

use foldhash::HashMap;
use serde_json::json;

use super::ids::{Ids, each_of};
use super::outline::{Entry, Outlined};
use super::sift::Sifter;
use super::{Catalog, grams};
use crate::analysis::query::{Measure, Pattern, Term, Test};
use crate::analysis::texts::Source;
use crate::base::error::Result;

/// So few places are traced to their runs sooner than all outlines are read.
const FEW_PLACES: usize = 1000;

/// A step, by its place in the order of hits, its run and its row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub order: usize,
    pub run: i64,
    pub row: i64,
}

/// A term that looks for text, and what is known so far of which texts hold it.
struct Sought<'a> {
    negated: bool,
    sources: Option<&'static [Source]>,
    pattern: &'a Pattern,
    /// No other text holds it, if the index can tell.
    indexed: Option<Ids>,
    read: Ids,
    matching: Ids,
}

impl Sought<'_> {
    /// Those of a step's texts that may hold it.
    fn among(&self, texts: impl Iterator<Item = Entry>) -> impl Iterator<Item = i64> {
        let texts = texts.filter(|text| text.is_from(self.sources)).map(Entry::number);
        texts.filter(|&text| self.indexed.as_ref().is_none_or(|it| it.contains(text)))
    }
}

/// One way in which a step can match: terms that must all hold.
#[derive(Default)]
pub struct Way<'a> {
    sought: Vec<Sought<'a>>,
    /// For each comparison, a query for the steps that meet it, and its limit.
    measured: Vec<(String, f64)>,
    /// The terms on which alike steps agree.
    others: Vec<&'a Term>,
    /// Whether those hold, by the run's verdict and then by likeness.
    known: [HashMap<i64, bool>; 3],
    /// Each with where its texts are in `texts`.
    waiting: Vec<(Candidate, Range<usize>)>,
    texts: Vec<Entry>,
}

impl<'a> Way<'a> {
    pub fn of(catalog: &Catalog, terms: &'a [Term]) -> Result<Self> {
        let mut way = Self::default();
        for term in terms {
            match &term.test {
                &Test::Text(sources, ref pattern) => {
                    let sql = "SELECT rowid FROM text_index WHERE text_index MATCH ?";
                    // The texts that it would spare a negation from reading are those of hits.
                    let asked = grams::of_pattern(pattern).filter(|_| !term.negated);
                    let indexed = asked.map(|grams| catalog.ids(sql, [grams])).transpose()?;
                    let negated = term.negated;
                    let (read, matching) = Default::default();
                    way.sought.push(Sought { negated, sources, pattern, indexed, read, matching });
                }
                &Test::Compare { measure, limit, below, equal, above } => {
                    let signs = [(below, "<"), (equal, "="), (above, ">")].into_iter();
                    let met = signs
                        .filter(|it| it.0)
                        .map(|it| format!("{} {} ?3", column(measure), it.1));
                    let sql = format!(
                        "SELECT id FROM step WHERE id BETWEEN ?1 AND ?2 AND ({}) IS {} TRUE",
                        Vec::from_iter(met).join(" OR "),
                        if term.negated { "NOT" } else { "" }
                    );
                    way.measured.push((sql, limit));
                }
                // An outline's likeness covers all that these read.
                Test::Tool(_)
                | Test::Agent(_)
                | Test::Model(_)
                | Test::Name(_)
                | Test::Kind(_)
                | Test::Status(_)
                | Test::Label(_)
                | Test::Tag(_)
                | Test::Verdict(_)
                | Test::Finding(_)
                | Test::NoResult => way.others.push(term),
            }
        }
        // What the index narrows most leaves the least for the others to read.
        way.sought.sort_by_cached_key(|it| it.indexed.as_ref().map_or(usize::MAX, Ids::len));
        Ok(way)
    }

    /// The only runs in which it can hold, if they are few.
    pub fn runs(&self, catalog: &Catalog) -> Result<Option<Vec<i64>>> {
        let rarest = self.sought.first().and_then(|it| it.indexed.as_ref());
        let Some(texts) = rarest.filter(|texts| texts.len() < FEW_PLACES) else { return Ok(None) };
        let sql = "SELECT run FROM json_each(?) CROSS JOIN place ON text = value
            CROSS JOIN step ON step.id = place.step LIMIT ?";
        let asked = (json!(texts.listed()).to_string(), FEW_PLACES);
        let runs = catalog.rows(sql, asked, |row| row.get(0))?;
        Ok((runs.len() < FEW_PLACES).then_some(runs))
    }

    /// Has the step wait for the next wave, unless its outline rules it out.
    pub fn offer(
        &mut self,
        catalog: &Catalog,
        candidate: Candidate,
        step: &Outlined,
        verdict: Option<bool>,
    ) -> Result<()> {
        if self.sought.iter().any(|it| !it.negated && it.among(step.texts()).next().is_none()) {
            return Ok(());
        }
        if self.others.is_empty() || self.fits(catalog, step, verdict)? {
            let first = self.texts.len();
            self.texts.extend(step.texts());
            self.waiting.push((candidate, first..self.texts.len()));
        }
        Ok(())
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    fn fits(&mut self, catalog: &Catalog, step: &Outlined, verdict: Option<bool>) -> Result<bool> {
        let known = &mut self.known[verdict.map_or(2, usize::from)];
        if let Some(&fits) = known.get(&step.likeness) {
            return Ok(fits);
        }
        let fits = catalog.holds_unmarked(&self.others, step.row, verdict)?;
        known.insert(step.likeness, fits);
        Ok(fits)
    }

    /// Takes the waiting steps, and adds those for which every term holds.
    pub fn confirm(&mut self, sifter: &Sifter, confirmed: &mut Vec<Candidate>) -> Result<()> {
        for (sql, limit) in &self.measured {
            let rows = Ids::from_iter(self.waiting.iter().map(|it| it.0.row)).listed();
            let mut fit = Ids::default();
            each_of(&sifter.catalog.db, &rows, (sql, Some(*limit)), |id, _| {
                fit.extend([id]);
                Ok(())
            })?;
            self.waiting.retain(|(step, _)| fit.contains(step.row));
        }
        let texts = |at: &Range<usize>| self.texts[at.clone()].iter().copied();
        for sought in &mut self.sought {
            let wanted = self.waiting.iter().flat_map(|(_, at)| sought.among(texts(at)));
            let unread = wanted.filter(|&text| !sought.read.contains(text)).collect();
            sought.matching.absorb(sifter.sift(&unread, sought.pattern)?);
            sought.read.absorb(unread);
            self.waiting.retain(|(_, at)| {
                sought.among(texts(at)).any(|it| sought.matching.contains(it)) != sought.negated
            });
        }
        self.texts.clear();
        confirmed.extend(self.waiting.drain(..).map(|(step, _)| step));
        Ok(())
    }
}

fn column(measure: Measure) -> &'static str {
    match measure {
        Measure::Tokens => "input_tokens + output_tokens",
        Measure::Input => "input_tokens",
        Measure::Output => "output_tokens",
        Measure::Cost => "cost",
        Measure::Duration => "duration_ms",
        Measure::Step => "number",
        Measure::TotalTokens => "total_tokens",
        Measure::TotalCost => "total_cost",
    }
}
