//! Narrows a search down to the steps that are worth judging.
//!
//! It goes through the runs' outlines, newest first. The full-text index and a step's likeness rule
//! most steps out at once. The others wait to have their numbers and texts read together, in waves
//! that grow, so that a search which soon has enough hits reads little. One that finds few reads all
//! the texts in one go, and then only the runs that have them.

use std::ops::{ControlFlow, Range};

use rusqlite::params_from_iter;
use serde_json::json;

use super::ids::Ids;
use super::sift::Sifter;
use super::way::{Candidate, Way};
use super::{Catalog, outline};
use crate::analysis::query::{Query, Test};
use crate::base::error::Result;

const FIRST_WAVE: usize = 2;
const LARGEST_WAVE: usize = 16_384;
/// Less of the steps tells little about the rest, and with more there is little left to save.
const TELLING_SHARE: Range<f64> = 0.03..0.3;

impl Catalog {
    /// Offers each step that may match, newest run first, until `judge` breaks.
    pub(super) fn candidates(
        &self,
        query: &Query,
        mut judge: impl FnMut(Candidate) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (marked_runs, marked): (Vec<i64>, Ids) = self.marked(query)?.into_iter().unzip();
        let ways = query.ways().map(|terms| Way::of(self, terms));
        let (mut ways, sifter) = (ways.collect::<Result<Vec<_>>>()?, Sifter::of(self)?);
        let (mut wave, mut size, mut order) = (Vec::new(), FIRST_WAVE, 0);
        let (mut seen, all_steps) = (Ids::default(), self.last_id("step")? as f64);
        // It starts again, without the runs that it has seen, when more is known of where hits are.
        'narrowed: loop {
            let runs =
                self.narrow(&mut ways)?.map(|runs| json!([&marked_runs[..], &runs].concat()));
            let mut outlines = self.db.prepare_cached(&format!(
                "SELECT id, passed, outline.steps FROM run CROSS JOIN outline ON outline.run = run.id
                 WHERE {} ORDER BY source IS NOT NULL AND duration_ms IS NULL, started DESC, id",
                if runs.is_some() { "id IN (SELECT value FROM json_each(?))" } else { "true" }
            ))?;
            let mut outlines = outlines.query(params_from_iter(runs.map(|it| it.to_string())))?;
            while let Some(row) = outlines.next()? {
                let (run, verdict, mut has_read_ahead) = (row.get(0)?, row.get(1)?, false);
                if seen.contains(run) {
                    continue;
                }
                seen.insert(run);
                let outline = row.get_ref(2)?.as_blob().map_err(rusqlite::Error::from)?;
                for step in outline::steps(outline) {
                    order += 1;
                    let candidate = Candidate { order, run, row: step.row };
                    if marked.contains(step.row) {
                        wave.push(candidate);
                        continue;
                    }
                    for way in &mut ways {
                        way.offer(self, candidate, &step, verdict)?;
                    }
                    if ways.iter().any(|way| way.waiting() >= size) {
                        if release(&sifter, &mut ways, &mut wave, &mut judge)?.is_break() {
                            return Ok(());
                        }
                        size = LARGEST_WAVE.min(2 * size);
                        let share = order as f64 / all_steps;
                        for way in ways.iter_mut().filter(|_| TELLING_SHARE.contains(&share)) {
                            has_read_ahead |= way.read_ahead(&sifter, share)?;
                        }
                    }
                }
                if has_read_ahead {
                    continue 'narrowed;
                }
            }
            return release(&sifter, &mut ways, &mut wave, &mut judge).map(drop);
        }
    }

    /// Drops the ways that hold nowhere. Gives the only runs in which the others can, if those are few.
    fn narrow(&self, ways: &mut Vec<Way>) -> Result<Option<Vec<i64>>> {
        let mut runs = Some(Vec::new());
        for way in std::mem::take(ways) {
            let own = way.runs(self)?;
            ways.extend(own.as_ref().is_none_or(|own| !own.is_empty()).then_some(way));
            runs = runs.zip(own).map(|(runs, own)| [runs, own].concat());
        }
        Ok(runs)
    }

    /// The run and the row of each step whose marks the query reads. Marks are few and change often,
    /// so they are in no index and no outline, and these steps are always judged.
    fn marked(&self, query: &Query) -> Result<Vec<(i64, i64)>> {
        let sql = "SELECT step.run, step.id FROM mark CROSS JOIN step
            ON step.run = mark.run AND step.number = ifnull(mark.number, 1)
            WHERE ? AND tags != '[]'
               OR mark.number IS NOT NULL AND (? AND note IS NOT NULL OR ? AND passed IS NOT NULL)";
        let reads = (
            query.has(|test| matches!(test, Test::Tag(_))),
            query.has(|test| matches!(test, Test::Text(..))),
            query.has(|test| matches!(test, Test::Verdict(_))),
        );
        self.rows(sql, reads, |row| row.try_into())
    }
}

/// Adds to `wave` the waiting steps that any way confirms, and empties it into `judge`.
fn release(
    sifter: &Sifter,
    ways: &mut [Way],
    wave: &mut Vec<Candidate>,
    judge: &mut impl FnMut(Candidate) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    ways.iter_mut().try_for_each(|way| way.confirm(sifter, wave))?;
    wave.sort_unstable();
    wave.dedup();
    for candidate in wave.drain(..) {
        if judge(candidate)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
