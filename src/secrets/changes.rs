//! What masking and restoring do to each part of a container.

use std::borrow::Cow;

use super::containers::{Change, Place, change_unpacked};
use super::placeholder::Placeholders;
use super::span::{LONGEST_VALUE, Span, Strictness};
use super::{Masker, fields, named, words};

/// Learning a value costs far more than masking it, and a table can have thousands.
const MOST_LEARNED_FROM_CONTAINER: usize = 32;

pub struct Masking<'m> {
    masker: &'m mut Masker,
    place: Place,
    /// The code in a download is other people's, and its passwords are examples.
    is_download: bool,
    /// How many more of the values in containers may be learned.
    learnable: usize,
}

impl<'m> Masking<'m> {
    pub fn new(masker: &'m mut Masker, is_download: bool) -> Self {
        Self { masker, place: Place::Outside, is_download, learnable: MOST_LEARNED_FROM_CONTAINER }
    }

    fn find_in_data(&mut self, field: &str, text: &[u8]) -> Vec<Span> {
        let mut spans = fields::find(text);
        spans.append(&mut self.masker.find(text, Strictness::Content));
        if self.masker.by_shape && spans.is_empty() && named::is_secret_in(field, text) {
            spans.push(Span::secret(0..text.len()));
        }
        let count = self.masker.learned;
        for span in spans.iter().take(self.learnable) {
            self.masker.learn_found(text, span.range.clone());
            self.learnable -= 1;
        }
        if self.masker.learned != count {
            spans.append(&mut self.masker.find(text, Strictness::Content));
        }
        spans
    }
}

impl Change for Masking<'_> {
    fn move_to(&mut self, place: Place) {
        self.place = if place == Place::Code && !self.is_download { Place::Data } else { place };
    }

    fn text<'t>(&mut self, field: &str, text: &'t [u8]) -> Cow<'t, [u8]> {
        let spans = match self.place {
            Place::Outside => self.masker.find_in_body(text),
            Place::Data => self.find_in_data(field, text),
            Place::Code => self.masker.find(text, Strictness::Code),
        };
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        self.masker.placeholders.replace(text, spans)
    }

    /// The placeholder shifts what follows it, so the bytes are whole again only with the secret.
    fn binary<'t>(&mut self, bytes: &'t [u8]) -> Cow<'t, [u8]> {
        self.text("", bytes)
    }

    fn hide(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let is_hidden = self.masker.placeholders.find(bytes).next() == Some(0..bytes.len());
        (!is_hidden).then(|| self.masker.placeholders.name_file(bytes).into_bytes())
    }

    fn count(&self, bytes: &[u8]) -> usize {
        let is_code = self.place == Place::Code;
        self.masker.find(bytes, if is_code { Strictness::Code } else { Strictness::Content }).len()
    }

    fn is_masking(&self) -> bool {
        true
    }

    fn hides_unread(&self) -> bool {
        self.masker.by_shape
    }

    fn add_encrypted_copy(&self, changed: &mut Vec<u8>, original: &[u8]) {
        self.masker.placeholders.copies.append(changed, original);
    }

    /// Many a fetched repository has keys for its tests, and a hidden pack replays only with the
    /// user's key.
    fn finds_secret_in_pack(&mut self, file: &[u8]) -> bool {
        if self.is_download {
            return self.masker.known.find(file).into_iter().next().is_some();
        }
        !self.masker.find(file, Strictness::Content).is_empty()
    }

    fn known_secrets(&self) -> Vec<&str> {
        let values = self.masker.placeholders.values().filter(|it| it.len() <= LONGEST_VALUE);
        let texts = values.filter_map(|value| str::from_utf8(value).ok());
        texts.filter(|text| words::is_distinctive(text)).collect()
    }
}

pub struct Restoring<'p> {
    placeholders: &'p Placeholders,
    /// The placeholders that remain.
    pub unknown: Vec<String>,
    /// One that remains in binary data, which is broken without its secret.
    pub in_binary: Option<String>,
    /// A file came from its encrypted copy, and so may have secrets that the masker has not met.
    pub has_decrypted: bool,
}

impl<'p> Restoring<'p> {
    pub fn new(placeholders: &'p Placeholders) -> Self {
        Self { placeholders, unknown: Vec::new(), in_binary: None, has_decrypted: false }
    }

    pub fn restore<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        change_unpacked(bytes, self)
    }
}

impl Change for Restoring<'_> {
    fn text<'t>(&mut self, _field: &str, text: &'t [u8]) -> Cow<'t, [u8]> {
        let (restored, unknown) = self.placeholders.restore(text);
        self.unknown.extend(unknown);
        restored
    }

    fn binary<'t>(&mut self, bytes: &'t [u8]) -> Cow<'t, [u8]> {
        let before = self.unknown.len();
        let restored = self.text("", bytes);
        if let Some(placeholder) = self.unknown.get(before) {
            self.in_binary = Some(placeholder.clone());
        }
        restored
    }

    fn decrypt(&mut self, copy: &[u8]) -> Option<Vec<u8>> {
        let original = self.placeholders.copies.decrypt(copy)?;
        self.has_decrypted = true;
        Some(original)
    }
}
