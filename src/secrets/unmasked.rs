//! Finds what masking has left in a trace without being sure that it holds no secret.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::containers::{Change, Place, change_unpacked};
use super::placeholder::is_of_guessable;
use super::span::Strictness;
use super::{Masker, is_credential, masked_parts, media};
use crate::protocol::framing::change_as_text;
use crate::store::Trace;
use crate::trace::Step;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unmasked {
    /// A picture, a PDF, a git pack, an archive that cannot be opened, or the like.
    Unreadable,
    /// A value under a secret's name, which was taken for an example because of where it stands.
    InDownloadedCode,
    /// An id is a digest without a salt, so it would confirm a guess at what was masked.
    GitIdOfSecret,
}

impl Unmasked {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unreadable => "a picture, a PDF or other data that masking cannot read in full",
            Self::InDownloadedCode => "what may be a password in the code of a download",
            Self::GitIdOfSecret => "the git id of a file with a password in it",
        }
    }
}

fn is_git_id_of_secret(trace: &Trace, step: &Step) -> bool {
    let Some(path) = step.blob_of() else { return false };
    let text = trace.text(step.output).unwrap_or_default();
    is_credential(path) || masked_parts(&text).any(|part| is_of_guessable(&text[part]))
}

/// Looks at each part of a body as redaction does, and changes none.
pub struct UnmaskedSearch {
    masker: Masker,
    place: Place,
    pub found: BTreeSet<Unmasked>,
}

impl UnmaskedSearch {
    pub fn new(trace: &Trace) -> Self {
        let masker = Masker::for_folder(trace.salt(), trace.folder());
        Self { masker, place: Place::Outside, found: BTreeSet::new() }
    }

    pub fn look_at_step(&mut self, trace: &Trace, step: &Step) {
        if is_git_id_of_secret(trace, step) {
            self.found.insert(Unmasked::GitIdOfSecret);
        }
    }

    pub fn look_at_bytes(&mut self, bytes: &[u8]) {
        change_as_text(bytes, |text| change_unpacked(text, self));
    }
}

impl Change for UnmaskedSearch {
    fn move_to(&mut self, place: Place) {
        self.place = place;
    }

    fn text<'t>(&mut self, _field: &str, text: &'t [u8]) -> Cow<'t, [u8]> {
        if self.place == Place::Code {
            let spans = self.masker.find(text, Strictness::Content);
            if !self.masker.placeholders.changes(text, spans).is_empty() {
                self.found.insert(Unmasked::InDownloadedCode);
            }
        }
        Cow::Borrowed(text)
    }

    fn binary<'t>(&mut self, bytes: &'t [u8]) -> Cow<'t, [u8]> {
        if !media::is_id(bytes) {
            self.found.insert(Unmasked::Unreadable);
        }
        Cow::Borrowed(bytes)
    }

    fn hide(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        if self.masker.placeholders.find(bytes).next() != Some(0..bytes.len()) {
            self.found.insert(Unmasked::Unreadable);
        }
        None
    }

    fn is_for_sharing(&self) -> bool {
        true
    }
}
