//! What masking and restoring do to each part of a container.

use std::borrow::Cow;

use super::containers::{Change, change_unpacked};
use super::placeholder::Placeholders;
use super::span::{Span, Strictness};
use super::{Masker, named};

pub struct Masking<'m>(pub &'m mut Masker);

impl Change for Masking<'_> {
    fn text<'t>(&mut self, field: &str, text: &'t [u8]) -> Cow<'t, [u8]> {
        let mut spans = self.0.find_in_body(text);
        if self.0.by_shape && spans.is_empty() && named::is_secret_in(field, text) {
            self.0.learn_found(text, 0..text.len());
            spans.push(Span::secret(0..text.len()));
        }
        self.0.placeholders.replace(text, spans)
    }

    /// The placeholder shifts what follows it, so the bytes are whole again only with the secret.
    fn binary<'t>(&mut self, bytes: &'t [u8]) -> Cow<'t, [u8]> {
        self.text("", bytes)
    }

    fn hide(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let is_hidden = self.0.placeholders.find(bytes).next() == Some(0..bytes.len());
        (!is_hidden).then(|| self.0.placeholders.name_file(bytes).into_bytes())
    }

    fn count(&self, bytes: &[u8]) -> usize {
        self.0.find(bytes, Strictness::Content).len()
    }
}

pub struct Restoring<'p> {
    placeholders: &'p Placeholders,
    /// The placeholders that remain.
    pub unknown: Vec<String>,
    /// One that remains in binary data, which is broken without its secret.
    pub in_binary: Option<String>,
}

impl<'p> Restoring<'p> {
    pub fn new(placeholders: &'p Placeholders) -> Self {
        Self { placeholders, unknown: Vec::new(), in_binary: None }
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
}
