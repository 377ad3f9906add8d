//! A copy of a trace for sharing, without secrets and without what the user's patterns match.
//!
//! Placeholders are numbered. A digest of an address or a phone number could be guessed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::Serialize;

use super::containers::{self, Change};
use super::git_ids::GitIds;
use super::search::{Hit, Patterns, Search};
use super::span::{Span, Strictness};
use super::without_logprobs;
use super::{Masker, media, named, stream};
use crate::base::error::Result;
use crate::base::text::plural;
use crate::protocol::framing::{change_as_text, splice};
use crate::store::keys::Protection;
use crate::store::{Content, Filter, Loss, Options, Trace, copy_to_file, loss_rows};
use crate::trace::{Branch, BranchId, Step, attribute, is_outside_project};

const SECRET: &str = "secret";
const MEDIA: &str = "media";
/// A longer text is not a summary, so nothing in it was cut short or joined up.
const LONGEST_SUMMARY: usize = 512;
const SHORTEST_REMNANT: usize = 3;

static PLACEHOLDER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\[(?:masked|redacted):[a-z-]+:[0-9a-f]+\]").ok());

/// Where a text has a placeholder for a masked or a redacted value.
pub fn placeholders_in(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    PLACEHOLDER.iter().flat_map(|pattern| pattern.find_iter(text.as_bytes())).map(|it| it.range())
}

#[derive(Debug, Clone, Serialize)]
pub struct Redacted {
    pub output: PathBuf,
    pub encrypted: bool,
    pub steps: usize,
    pub replaced: Vec<Replaced>,
    /// Parts in base64 that are not text, and were copied as they are.
    pub unsearched: usize,
    pub lost: Vec<Loss>,
    /// Each placeholder and what it stands for, secrets excepted.
    #[serde(skip)]
    pub legend: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Replaced {
    pub kind: &'static str,
    pub values: usize,
    /// In how many places the values stood. A message that many requests repeat counts once.
    pub places: usize,
}

/// Writes a redacted copy of `branches` to `output`. The copy has a new salt, so the digests of
/// masked secrets can no longer be checked or restored.
pub fn redact(
    trace: &Trace,
    branches: &[BranchId],
    patterns: &Patterns,
    output: &Path,
    protection: Protection,
) -> Result<Redacted> {
    let mut redactor = Redactor::new(trace, patterns)?;
    // A redactor of its own tries git's objects, so that nothing is counted twice.
    let mut trial = Redactor::new(trace, patterns)?;
    redactor.git_ids = GitIds::of(trace, |body| {
        let unknown = Masker::credentials_only([0; 16]).restore(body).1;
        unknown.is_empty() && *trial.bytes(Content::Json, body) == *body
    });
    let encrypted = !matches!(protection, Protection::None);
    let options = Options { protection, ..Options::default() };
    let copied = copy_to_file(trace, branches, output, &options, &mut redactor)?;
    let mut names: Vec<_> = redactor.names.into_iter().filter(|it| it.1.0 != SECRET).collect();
    names.sort_by_key(|(_, name)| *name);
    Ok(Redacted {
        output: output.into(),
        encrypted,
        steps: copied.steps,
        replaced: redactor.counts.into_values().collect(),
        unsearched: redactor.search.encoded,
        lost: copied.losses,
        legend: names.into_iter().map(|(value, name)| (placeholder(name), value)).collect(),
    })
}

impl Redacted {
    /// Labels and values, for any front end to lay out.
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let steps = plural(self.steps, "step");
        let output = self.output.display();
        let how = if self.encrypted { "encrypted" } else { "not encrypted" };
        let mut rows = vec![("wrote", format!("{output}: {steps}, unsealed, {how}"))];
        rows.extend(self.replaced.iter().map(|Replaced { kind, values, places }| match values {
            0 => (*kind, "none found".into()),
            _ => (*kind, format!("{} in {}", plural(*values, "value"), plural(*places, "place"))),
        }));
        if self.unsearched > 0 {
            let parts = plural(self.unsearched, "part");
            rows.push(("warning", format!("{parts} of binary data in base64, copied unsearched")));
        }
        rows.extend(loss_rows(&self.lost));
        rows
    }
}

/// A kind, and a number among the values of that kind.
type Name = (&'static str, usize);

fn placeholder((kind, number): Name) -> String {
    format!("[redacted:{kind}:{number}]")
}

struct Redactor {
    search: Search,
    masker: Masker,
    /// The name of each value, by that value with its white space collapsed as in a summary.
    names: BTreeMap<String, Name>,
    counts: BTreeMap<&'static str, Replaced>,
    /// A hash of each picture or the like that was taken out.
    media: BTreeSet<u64>,
    keeps_media: bool,
    git_ids: GitIds,
    /// What the body is that is being copied.
    content: Content,
}

fn secrets(spans: Vec<Span>, bytes: &[u8]) -> Vec<Hit> {
    spans.into_iter().map(|span| Hit::at(bytes, span.range, SECRET)).collect()
}

impl Redactor {
    fn new(trace: &Trace, patterns: &Patterns) -> Result<Self> {
        let mut search = Search::new(patterns)?;
        let steps = trace.all_steps();
        let ids = trace.steps(&steps).filter_map(|(_, step)| step.call_id.clone());
        search.call_ids.extend(ids.map(String::into_bytes));
        let kinds = search.labels().chain([SECRET]).chain((!patterns.keep_media).then_some(MEDIA));
        let counts = kinds.map(|kind| (kind, Replaced { kind, ..Replaced::default() })).collect();
        Ok(Self {
            search,
            masker: Masker::for_folder(trace.salt(), trace.folder()),
            names: BTreeMap::new(),
            counts,
            media: BTreeSet::new(),
            keeps_media: patterns.keep_media,
            git_ids: GitIds::default(),
            content: Content::Json,
        })
    }

    /// The placeholders for `hits`, in order. Hits that overlap become one.
    fn changes(&mut self, bytes: &[u8], mut hits: Vec<Hit>) -> Vec<(Range<usize>, String)> {
        if hits.is_empty() {
            return Vec::new();
        }
        let present: Vec<_> = PLACEHOLDER.iter().flat_map(|it| it.find_iter(bytes)).collect();
        hits.retain(|Hit { range, .. }| {
            let next = present.partition_point(|found| found.end() < range.end);
            !range.is_empty() && present.get(next).is_none_or(|found| found.start() > range.start)
        });
        hits.sort_by_key(|hit| (hit.range.start, usize::MAX - hit.range.end, hit.label != SECRET));
        hits.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(next.range.end);
                // A secret wins, because the legend shows the values of every other kind.
                if next.label == SECRET {
                    kept.label = SECRET;
                }
            }
            overlaps
        });
        hits.into_iter().map(|hit| (hit.range.clone(), self.stand_in(hit))).collect()
    }

    fn stand_in(&mut self, Hit { label, value, number_depth, .. }: Hit) -> String {
        let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        let name = *self.names.entry(value).or_insert_with(|| {
            let count = self.counts.entry(label).or_default();
            count.values += 1;
            (label, count.values)
        });
        self.counts.entry(name.0).or_default().places += 1;
        let quote = number_depth.map(|depth| "\\".repeat((1 << depth) - 1) + "\"");
        let quote = quote.unwrap_or_default();
        format!("{quote}{}{quote}", placeholder(name))
    }

    fn replace<'a>(&mut self, bytes: &'a [u8], mut hits: Vec<Hit>) -> Cow<'a, [u8]> {
        hits.extend(self.search.text(bytes, 0));
        // A stored file has been searched as what it is, and a placeholder would break its base64.
        let files: Vec<_> = containers::stored_files(bytes).collect();
        hits.retain(|Hit { range, .. }| {
            let next = files.partition_point(|file| file.end < range.end);
            files.get(next).is_none_or(|file| file.start > range.start)
        });
        match splice(bytes, self.changes(bytes, hits)) {
            Cow::Borrowed(text) => self.git_ids.replace(text),
            Cow::Owned(text) => Cow::Owned(self.git_ids.replace(&text).into_owned()),
        }
    }

    /// Values seen before, which a summary may hold without their context or cut short.
    fn remnants(&self, text: &str) -> Vec<Hit> {
        let at_word = |at: &usize| !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric());
        let remnant = |start: usize| {
            let rest = &text[start..];
            let cut = rest.split_once('…').map(|(cut, _)| cut).and_then(|cut| {
                let mut later =
                    self.names.range::<str, _>((Bound::Included(cut), Bound::Unbounded));
                later.next().filter(|(value, _)| value.starts_with(cut)).zip(Some(cut.len()))
            });
            let ((value, name), length) = cut.or_else(|| {
                let mut earlier =
                    self.names.range::<str, _>((Bound::Unbounded, Bound::Included(rest)));
                earlier.next_back().filter(|it| rest.starts_with(it.0)).map(|it| (it, it.0.len()))
            })?;
            (length >= SHORTEST_REMNANT).then(|| Hit {
                range: start..start + length,
                label: name.0,
                value: value.clone(),
                number_depth: None,
            })
        };
        text.char_indices().map(|(at, _)| at).filter(at_word).filter_map(remnant).collect()
    }

    fn count_left_out(&mut self, file: &[u8]) {
        let count =
            self.counts.entry(MEDIA).or_insert(Replaced { kind: MEDIA, ..Replaced::default() });
        count.values += usize::from(self.media.insert(crate::base::hash(file)));
        count.places += 1;
    }
}

impl Change for Redactor {
    /// A placeholder would break binary data, so it stays whole or goes whole.
    fn binary<'t>(&mut self, bytes: &'t [u8]) -> Cow<'t, [u8]> {
        let is_known = media::has_known_type(bytes);
        if self.keeps_media || media::is_id(bytes) {
            // A pattern matches by chance in a large picture.
            let is_clean = self.masker.find(bytes, Strictness::Content).is_empty()
                && (is_known || self.search.text(bytes, 0).is_empty());
            if is_clean {
                return Cow::Borrowed(bytes);
            }
        }
        self.count_left_out(bytes);
        Cow::Owned(media::stand_in(bytes))
    }

    fn hide(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.count_left_out(bytes);
        Some(media::LEFT_OUT.into())
    }

    fn is_for_sharing(&self) -> bool {
        true
    }

    fn text<'a>(&mut self, field: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let joined = match self.content {
            Content::Response(protocol) => stream::replace(protocol, bytes, |text| {
                let mut hits = secrets(self.masker.find(text, Strictness::Content), text);
                hits.extend(self.search.string(text, 0));
                self.changes(text, hits)
            }),
            Content::Json | Content::Input => Cow::Borrowed(bytes),
        };
        let mut hits = secrets(self.masker.find_in_body(&joined), &joined);
        hits.extend(self.search.in_field(field, &joined));
        if named::is_secret_in(field, &joined) {
            hits.push(Hit::at(&joined, 0..joined.len(), SECRET));
        }
        without_logprobs(match self.replace(&joined, hits) {
            Cow::Owned(changed) => Cow::Owned(changed),
            Cow::Borrowed(_) => joined,
        })
    }
}

impl Filter for Redactor {
    fn bytes<'a>(&mut self, content: Content, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.content = content;
        change_as_text(bytes, |text| containers::change_unpacked(text, self))
    }

    /// Under a new salt nobody could decrypt the list.
    fn branch(&mut self, branch: &mut Branch) {
        branch.attributes.remove(attribute::UNRECORDED);
    }

    /// What the program keeps in its user's home folder is no part of a bug report.
    fn keeps_effect(&mut self, effect: &Step) -> bool {
        !effect.file().is_some_and(is_outside_project)
    }

    /// Even a short digest of a key would let a reader try guesses.
    fn step(&mut self, step: &mut Step) {
        for http in step.http.iter_mut().chain(&mut step.agent_side.http) {
            http.credential_digest = None;
        }
    }

    fn text(&mut self, text: &mut String) {
        // An edit can hold a picture.
        if let Cow::Owned(changed) = containers::change_carried(text.as_bytes(), self) {
            *text = String::from_utf8_lossy(&changed).into_owned();
        }
        let bytes = text.as_bytes();
        let mut hits = secrets(self.masker.find(bytes, Strictness::Address), bytes);
        if text.len() <= LONGEST_SUMMARY {
            hits.extend(self.remnants(text));
        }
        if let Cow::Owned(changed) = self.replace(bytes, hits) {
            *text = String::from_utf8_lossy(&changed).into_owned();
        }
    }
}
