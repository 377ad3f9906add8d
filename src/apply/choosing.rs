//! Decides which passage each change of a text belongs in, or that this is not clear.

use std::cmp::Reverse;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Serialize;

use super::hunks::Hunk;
use super::placing::place;
use super::search::Sought;
use super::sighting::{Hold, Sighting};
use super::source::{Form, Replacement};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;

const MOST_CANDIDATES: usize = 20;

/// A line of the source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Place {
    pub path: PathBuf,
    pub line: usize,
    pub text: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path.display(), self.line)
    }
}

/// A file, or a line of it, that the user says is the right one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    pub path: PathBuf,
    pub line: Option<usize>,
}

impl Choice {
    /// The same, with its path from `folder`, as the candidates have theirs.
    pub(super) fn inside(&self, folder: &Path) -> Result<Self> {
        let found = folder.join(&self.path).canonicalize().or_else(|_| self.path.canonicalize());
        let found = found.map_err(|cause| Error::file("read", &self.path, &cause))?;
        Ok(Self { path: found.strip_prefix(folder).unwrap_or(&found).into(), line: self.line })
    }

    pub(super) fn is_of(&self, place: &Place) -> bool {
        self.path == place.path && self.line.is_none_or(|line| line == place.line)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}", self.path.display())
    }
}

impl FromStr for Choice {
    type Err = std::convert::Infallible;

    /// From `FILE` or `FILE:LINE`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbered =
            text.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
        let (path, line) = numbered.map_or((text, None), |(path, line)| (path, Some(line)));
        Ok(Self { path: path.into(), line })
    }
}

/// Why a text cannot be changed.
#[derive(Debug, Clone)]
pub struct Doubt {
    pub reason: &'static str,
    pub places: Vec<Place>,
    /// Choosing one of the places may settle it.
    pub can_choose: bool,
}

/// One hunk, placed.
pub struct Placed<'a> {
    pub sighting: &'a Sighting,
    pub replacement: Replacement,
    pub place: Place,
}

fn place_of(sighting: &Sighting, hunk: &Hunk, sought: &Sought) -> Place {
    let file = &sighting.template.file;
    let (line, text) = file.line_at(sighting.offset_of(hunk, &sought.prompt));
    Place { path: file.path.clone(), line, text: one_line(text, 100) }
}

fn is_writable(sighting: &Sighting) -> bool {
    !matches!(sighting.template.passage.form, Form::Foreign)
}

fn doubt(
    reason: &'static str,
    mut candidates: Vec<&Sighting>,
    hunk: &Hunk,
    sought: &Sought,
) -> Doubt {
    candidates.sort_by_key(|it| Reverse((it.is_convincing, it.shared_bytes())));
    let best = candidates.iter().take(MOST_CANDIDATES);
    let mut places: Vec<_> = best.map(|it| place_of(it, hunk, sought)).collect();
    places.dedup();
    let can_choose =
        candidates.iter().any(|it| is_writable(it) && it.holds(hunk, &sought.prompt).is_some());
    Doubt { reason, places, can_choose }
}

/// The one sighting that holds the hunk.
fn choose<'a>(
    hunk: &Hunk,
    sought: &'a Sought,
    choices: &[Choice],
) -> Result<(&'a Sighting, Hold), Doubt> {
    let prompt = &sought.prompt;
    let holders = sought.sightings.iter().filter_map(|it| Some((it, it.holds(hunk, prompt)?)));
    let mut holders: Vec<_> = holders.collect();
    let is_chosen = |sighting: &Sighting| {
        let place = place_of(sighting, hunk, sought);
        choices.iter().any(|choice| choice.is_of(&place))
    };
    let has_choice = !choices.is_empty() && holders.iter().any(|(it, _)| is_chosen(it));
    holders.retain(|(it, _)| !has_choice || is_chosen(it));
    let mut sure = holders.clone();
    sure.retain(|(it, hold)| it.surely_holds(*hold, prompt));
    // An addition between two passages goes to the end of the first.
    if sure.iter().any(|(_, hold)| matches!(hold, Hold::Within(_))) {
        sure.retain(|(_, hold)| matches!(hold, Hold::Within(_)));
    }
    let touched = sought.sightings.iter().filter(|it| it.is_touched_by(hunk, prompt));
    let around: Vec<_> =
        touched.filter(|it| it.is_convincing && it.holds(hunk, prompt).is_none()).collect();
    let all = || holders.iter().map(|(it, _)| *it).collect();
    let reason = match (&sure[..], &holders[..]) {
        ([one], _) | ([], [one]) if has_choice => return Ok(*one),
        ([(one, hold)], _) => {
            // A longer match that has changed since, or that is in another language, may be the source.
            let is_rival = |other: &Sighting| match is_writable(other) {
                true => !other.is_convincing && other.shared_bytes() > one.shared_bytes(),
                false => !other.is_in_passage_of(one) && other.shared_bytes() >= one.shared_bytes(),
            };
            if holders.iter().any(|(other, _)| is_rival(other)) {
                "several places hold its text"
            } else if one.is_also_in(&sought.neighbours) {
                "its source gives another part of the request too"
            } else {
                return Ok((one, *hold));
            }
        }
        ([_, _, ..], _) => "several places hold its text",
        ([], []) if !around.is_empty() => {
            let reason = "the edit changes a part that the program fills in or adds";
            return Err(doubt(reason, around, hunk, sought));
        }
        ([], []) => "no file holds its text",
        ([], [(first, _), ..]) if !holders.iter().any(|(it, _)| is_writable(it)) => {
            first.template.file.why_foreign()
        }
        ([], _) => "only a part of its text is found",
    };
    Err(doubt(reason, all(), hunk, sought))
}

/// Places every hunk of a text, or none.
pub fn place_all<'a>(sought: &'a Sought, choices: &[Choice]) -> Result<Vec<Placed<'a>>, Doubt> {
    let mut all: Vec<Placed> = Vec::new();
    for hunk in &sought.hunks {
        let last = all.last().map(|last| last.sighting);
        let same = last.and_then(|last| Some((last, last.holds(hunk, &sought.prompt)?)));
        let (sighting, hold) = match same.filter(|(_, hold)| matches!(hold, Hold::Within(_))) {
            Some(same) => same,
            None => choose(hunk, sought, choices)?,
        };
        let place_here = place_of(sighting, hunk, sought);
        match place(sighting, hold, hunk, &sought.prompt) {
            Ok(replacement) => all.push(Placed { sighting, replacement, place: place_here }),
            Err(reason) => {
                return Err(Doubt { reason, places: vec![place_here], can_choose: false });
            }
        }
    }
    Ok(all)
}

/// Where the source has the new text already. `undoing` seeks the new text, and `doing` the old.
pub fn already_made(doing: &Sought, undoing: &Sought) -> Option<Vec<Place>> {
    let (mut places, mut holders) = (Vec::new(), Vec::new());
    for hunk in &undoing.hunks {
        let (sighting, _) = choose(hunk, undoing, &[]).ok()?;
        places.push(place_of(sighting, hunk, undoing));
        holders.push(sighting);
    }
    // One text is often a part of the other, and then the one that explains more is there.
    let has_old_text = |old: &Sighting| {
        let mut here = holders.iter().filter(|new| new.is_in_passage_of(old)).peekable();
        match here.peek() {
            Some(_) => {
                old.is_convincing && here.all(|new| new.shared_bytes() <= old.shared_bytes())
            }
            None => {
                old.is_convincing
                    && doing.hunks.iter().any(|it| old.holds(it, &doing.prompt).is_some())
            }
        }
    };
    places.dedup();
    (!doing.sightings.iter().any(has_old_text)).then_some(places)
}
