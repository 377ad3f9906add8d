//! Keeping credentials out of traces.
//!
//! `shapes`, `named`, `fields`, `encoded` and `stream` find secrets, each as a `span`. `words`
//! judges names and values, `known` and `plain_passwords` remember values, and `placeholder` stands in for what was
//! found. `seen` keeps a run's secrets for its checks. `containers` lets all of them reach into
//! archives and databases, with the `changes` that masking makes there, and `encrypted_copy` keeps
//! the original of what those break. `redact`, `search`, `media` and `git_ids` make a copy for
//! sharing, and `unmasked` tells what masking cannot vouch for.

mod changes;
mod code_files;
mod containers;
mod credential_files;
mod encoded;
mod encrypted_copy;
mod fields;
mod git_ids;
mod known;
mod media;
mod named;
mod phones;
mod placeholder;
mod plain_passwords;
mod redact;
mod search;
mod seen;
mod shapes;
mod span;
mod stream;
#[cfg(test)]
mod tests;
mod unmasked;
mod words;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use changes::{Masking, Restoring};
pub use containers::SQLITE_HEADER;
pub use containers::sqlite_log::{LOG_ENDINGS, merged as merged_with_logs};
pub use credential_files::is_credential;
pub use encoded::without_logprobs;
pub use encrypted_copy::{CopyCipher, without_copy};
use known::{Known, MOST_LEARNED, Source};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::base::config;
use crate::protocol::framing::change_as_text;
use crate::trace::Protocol;
pub use code_files::has_name_of_code;
use placeholder::Placeholders;
pub use placeholder::{
    SecretMatch, compare_placeholders, masked_parts, short_digest, stored_digest,
};
use plain_passwords::PlainPasswords;
pub use redact::{Redacted, placeholders_in, redact};
pub use search::Patterns;
pub use seen::Secrets;
use span::{Span, Strictness};
pub use unmasked::UnmaskedSearch;
pub use words::{holds_a_secret, looks_random, names_a_secret};

/// Arguments inside a tool result inside a request are JSON three deep.
const ESCAPE_DEPTH: usize = 3;
const LONGEST_LEARNED: usize = 256;

/// Replaces secrets with labelled, salted digests, and puts back those that it has seen.
pub struct Masker {
    placeholders: Placeholders,
    known: Known,
    plain_passwords: PlainPasswords,
    /// How many secrets have been learned.
    learned: usize,
    by_shape: bool,
    /// The newest request to a model, as it was stored.
    stored: Bytes,
    /// The paths of a rerun's private copies, each with the real path that is stored in its place.
    aliases: Vec<(String, String)>,
}

struct Restored<'a> {
    bytes: Cow<'a, [u8]>,
    /// The placeholders that remain.
    unknown: Vec<String>,
    has_decrypted: bool,
}

/// Whether a path may begin after `before`, as it may after an escape or a flag such as `-I`.
fn path_may_start(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b't' | b'r'] | [.., b' ' | b'"', b'-', _] => true,
        [.., last] => !last.is_ascii_alphanumeric() && !b"_.".contains(last),
        [] => true,
    }
}

/// Replaces each `from` that is no part of a longer name, and not the end of another path.
fn replace_path<'a>(bytes: Cow<'a, [u8]>, from: &str, to: &str) -> Cow<'a, [u8]> {
    let goes_on = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let mut replaced = Vec::new();
    let mut rest = 0;
    for start in memmem::find_iter(&bytes, from) {
        let after = &bytes[start + from.len()..];
        let is_longer = after.strip_prefix(b".").unwrap_or(after).first().is_some_and(goes_on);
        if !is_longer && path_may_start(&bytes[..start]) {
            replaced.extend([&bytes[rest..start], to.as_bytes()].concat());
            rest = start + from.len();
        }
    }
    if rest == 0 { bytes } else { [&replaced, &bytes[rest..]].concat().into() }
}

impl Masker {
    /// Makes a masker that knows what secrets look like, and knows those in this process's
    /// variables and in the current folder's `.env` files.
    pub fn new(salt: [u8; 16]) -> Self {
        Self::for_folder(salt, Path::new("."))
    }

    /// Like `new`, for a program that runs in `folder`.
    pub fn for_folder(salt: [u8; 16], folder: &Path) -> Self {
        Self::with_variables(salt, config::all_variables(folder).into_iter())
    }

    fn with_variables(salt: [u8; 16], variables: impl Iterator<Item = (String, String)>) -> Self {
        let variables: Vec<_> = variables.collect();
        let plain_passwords = PlainPasswords::among(&variables);
        let mut masker = Self { by_shape: true, plain_passwords, ..Self::credentials_only(salt) };
        for (name, value) in variables {
            if words::holds_a_secret(&name, &value) {
                masker.know(&value, Source::Environment);
            }
            // A part of a value can be a secret too, such as the password in a database URL.
            for span in shapes::find(value.as_bytes(), Strictness::Content) {
                masker.know(value.get(span.range).unwrap_or_default(), Source::Environment);
            }
        }
        masker
    }

    /// Masks only credentials: learned ones, and those in known body fields.
    pub fn credentials_only(salt: [u8; 16]) -> Self {
        Self {
            placeholders: Placeholders::new("masked", salt),
            known: Known::default(),
            plain_passwords: PlainPasswords::default(),
            learned: 0,
            by_shape: false,
            stored: Bytes::new(),
            aliases: Vec::new(),
        }
    }

    /// Makes masking write the path `real` in place of `copy`, and restoring do the reverse. Of two
    /// aliases that match, the first wins.
    pub fn alias(&mut self, copy: String, real: String) {
        self.aliases.push((copy, real));
    }

    /// Adds a credential that was seen in a header or a query string, with or without its scheme.
    pub fn learn(&mut self, secret: &str) {
        // A value that the stored request already holds in the clear must stay so. A rerun may
        // never learn it, and its requests would then differ from the recorded ones.
        let secret = words::without_scheme(secret.trim());
        if self.known.has(secret)
            || !words::is_distinctive(secret)
            || memmem::find(&self.stored, secret.as_bytes()).is_some()
        {
            return;
        }
        self.know(secret, Source::Run);
        self.learned += 1;
    }

    /// Notes a request to a model, as it is stored.
    pub fn note_stored(&mut self, request: Bytes) {
        self.stored = request;
    }

    /// Adds the token in the response to a login, whose name alone would not give it away.
    pub fn learn_from_login(&mut self, response: &[u8]) {
        let mut values = vec![serde_json::from_slice(response).unwrap_or_default()];
        while let Some(value) = values.pop() {
            let serde_json::Value::Object(fields) = value else { continue };
            for (name, value) in fields {
                match value.as_str().filter(|it| words::looks_random(it.as_bytes())) {
                    Some(text) if matches!(name.as_str(), "token" | "key" | "session" | "jwt") => {
                        self.learn(text)
                    }
                    _ => values.push(value),
                }
            }
        }
    }

    /// The placeholder for a value that is a secret because of where it is, unless it is too plain.
    pub fn hide(&mut self, value: &str) -> String {
        if words::is_stand_in(value) {
            return value.into();
        }
        self.hide_credential(value)
    }

    /// Like `hide`, for a value that is a credential however plain it looks.
    pub fn hide_credential(&mut self, value: &str) -> String {
        if value.is_empty() || masked_parts(value).next() == Some(0..value.len()) {
            return value.into();
        }
        if words::looks_random(value.as_bytes()) {
            self.learn(value);
        }
        self.placeholders.name(&Span::secret(0..value.len()), value.as_bytes())
    }

    fn know(&mut self, secret: &str, source: Source) {
        let secret = words::without_scheme(secret.trim());
        // A secret that is too plain to be searched for is still masked under its name, and put
        // back.
        self.placeholders.register(secret.as_bytes(), None);
        if self.known.has(secret) || !words::is_distinctive(secret) {
            return;
        }
        for spelling in spellings(secret) {
            if !self.known.has(&spelling) {
                self.placeholders.register(spelling.as_bytes(), None);
                self.known.add(&spelling, source);
            }
        }
        for spelling in encoded::spellings(secret.as_bytes()) {
            self.placeholders.register(spelling.as_bytes(), None);
        }
    }

    fn find(&self, bytes: &[u8], strictness: Strictness) -> Vec<Span> {
        let mut spans = self.find_plain(bytes, strictness);
        let inside = if strictness == Strictness::Code { strictness } else { Strictness::Content };
        let mut in_base64 = encoded::find(bytes, |text| {
            let mut found = self.find_plain(text, inside);
            // A file that was hidden in base64 has a placeholder, which reads like a password.
            found.retain(|span| {
                !self.placeholders.find(text).any(|it| it.contains(&span.range.start))
            });
            found
        });
        in_base64.retain(|span| !shapes::in_opaque_field(bytes, span.range.start));
        spans.append(&mut in_base64);
        spans
    }

    fn find_plain(&self, bytes: &[u8], strictness: Strictness) -> Vec<Span> {
        let mut spans = if self.by_shape || strictness == Strictness::Address {
            shapes::find(bytes, strictness)
        } else {
            Vec::new()
        };
        for Range { start, end } in self.known.find(bytes) {
            // What looks like its first letter may be the second half of an escape.
            let escaped = bytes[..start].ends_with(b"\\") && b"bfnrt/\"".contains(&bytes[start]);
            spans.push(Span::secret(start + usize::from(escaped)..end));
        }
        if strictness != Strictness::Code {
            spans.extend(self.plain_passwords.find(bytes).into_iter().map(Span::secret));
        }
        spans
    }

    fn find_in_body(&mut self, bytes: &[u8]) -> Vec<Span> {
        let fields = fields::find(bytes);
        for span in &fields {
            let quoted = [b"\"", &bytes[span.range.clone()], b"\""].concat();
            let value: String = serde_json::from_slice(&quoted).unwrap_or_default();
            self.learn(&value);
        }
        let mut spans = self.find(bytes, Strictness::Content);
        let count = self.learned;
        for Span { range, .. } in spans.iter().take(MOST_LEARNED) {
            self.learn_found(bytes, range.clone());
        }
        if self.learned != count {
            spans = self.find(bytes, Strictness::Content);
        }
        [fields, spans].concat()
    }

    /// A secret that its name gave away may be said again without that name.
    fn learn_found(&mut self, bytes: &[u8], range: Range<usize>) {
        let found = &bytes[range.clone()];
        let has_no_shape = shapes::label(found) == "secret"
            && !found.contains(&b'\\')
            && found.len() <= LONGEST_LEARNED;
        let Ok(text) = std::str::from_utf8(found) else { return };
        if has_no_shape
            && !words::is_made_of_words(text)
            && !self.known.has(text)
            && memmem::find(&bytes[..range.start], found).is_none()
        {
            self.learn(text);
        }
    }

    /// Masks a request, a JSON value or plain bytes. Borrowed means unchanged.
    pub fn mask<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.mask_content(bytes, false)
    }

    fn mask_content<'a>(&mut self, bytes: &'a [u8], is_download: bool) -> Cow<'a, [u8]> {
        let change =
            if is_download { containers::change_download } else { containers::change_unpacked };
        let masked = change(bytes, &mut Masking::new(self, is_download));
        if !self.has_paths(&masked) {
            return masked;
        }
        self.aliases.iter().fold(masked, |bytes, (copy, real)| replace_path(bytes, copy, real))
    }

    /// Whether aliases apply to `bytes`. A path of another length would break a binary file.
    fn has_paths(&self, bytes: &[u8]) -> bool {
        !self.aliases.is_empty() && containers::is_text_or_form(bytes)
    }

    /// Masks a response, also where a secret is split across stream deltas.
    pub fn mask_response<'a>(
        &mut self,
        protocol: Option<Protocol>,
        bytes: &'a [u8],
    ) -> Cow<'a, [u8]> {
        change_as_text(bytes, |text| self.mask_textual_response(protocol, text))
    }

    fn mask_textual_response<'a>(
        &mut self,
        protocol: Option<Protocol>,
        bytes: &'a [u8],
    ) -> Cow<'a, [u8]> {
        let whole = self.with_whole_paths(protocol, bytes);
        if *whole != *bytes {
            return Cow::Owned(self.mask_stream(protocol, &whole).into_owned());
        }
        self.mask_stream(protocol, bytes)
    }

    /// Moves each path that has an alias into one delta of a stream, where it can be replaced.
    fn with_whole_paths<'a>(&self, protocol: Option<Protocol>, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.aliases.is_empty() {
            return Cow::Borrowed(bytes);
        }
        // What stands next to a path decides whether it is a part of a longer one.
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_./".contains(byte);
        stream::replace(protocol, bytes, |text| {
            let mut ranges = Vec::new();
            for path in self.aliases.iter().flat_map(|(copy, real)| [copy, real]) {
                for start in memmem::find_iter(text, path) {
                    let end = start + path.len();
                    let before = text[..start].iter().rev().take_while(is_part).count();
                    ranges
                        .push(start - before..end + text[end..].iter().take_while(is_part).count());
                }
            }
            ranges.sort_by_key(|range| (range.start, usize::MAX - range.end));
            ranges.dedup_by(|next, kept| next.start < kept.end);
            let same =
                |range: Range<usize>| (range.clone(), String::from_utf8_lossy(&text[range]).into());
            ranges.into_iter().map(same).collect()
        })
    }

    fn mask_stream<'a>(&mut self, protocol: Option<Protocol>, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let joined = stream::replace(protocol, bytes, |text| {
            let spans = self.find(text, Strictness::Content);
            self.placeholders.changes(text, spans)
        });
        let masked = match joined {
            Cow::Borrowed(bytes) => self.mask_content(bytes, true),
            Cow::Owned(bytes) => Cow::Owned(self.mask_content(&bytes, true).into_owned()),
        };
        if protocol.is_some() { without_logprobs(masked) } else { masked }
    }

    /// Masks what a person has written, such as a note.
    pub fn mask_prose(&mut self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    /// Masks a URL, a path with a query, a word of a command line or an error text.
    pub fn mask_text(&mut self, text: &str) -> String {
        let spans = self.find(text.as_bytes(), Strictness::Address);
        String::from_utf8_lossy(&self.placeholders.replace(text.as_bytes(), spans)).into_owned()
    }

    /// Masks a command line, where a secret can be the word after a flag, and learns its secrets.
    pub fn mask_command(&mut self, argv: &[String]) -> Vec<String> {
        let flags = std::iter::once("").chain(argv.iter().map(String::as_str));
        let spans: Vec<_> =
            flags.zip(argv).map(|(flag, word)| shapes::find_in_argument(flag, word)).collect();
        for (word, spans) in argv.iter().zip(&spans) {
            for span in spans {
                self.learn(word.get(span.range.clone()).unwrap_or(""));
            }
        }
        let masked = argv.iter().zip(spans).map(|(word, mut spans)| {
            spans.extend(self.find(word.as_bytes(), Strictness::Address));
            String::from_utf8_lossy(&self.placeholders.replace(word.as_bytes(), spans)).into_owned()
        });
        masked.collect()
    }

    /// Puts the known secrets back, and lists the placeholders that remain.
    pub fn restore<'a>(&self, bytes: &'a [u8]) -> (Cow<'a, [u8]>, Vec<String>) {
        let Restored { bytes, unknown, .. } = self.restore_body(bytes);
        (bytes, unknown)
    }

    /// Like `restore`, for what a program is about to read. The program may repeat the secrets of a
    /// decrypted file, so they are learned as they were in the recording.
    pub fn restore_and_learn<'a>(
        &mut self,
        bytes: &'a [u8],
        is_download: bool,
    ) -> (Cow<'a, [u8]>, Vec<String>) {
        let Restored { bytes, unknown, has_decrypted } = self.restore_body(bytes);
        if has_decrypted {
            self.mask_content(&bytes, is_download);
        }
        (bytes, unknown)
    }

    fn restore_body<'a>(&self, bytes: &'a [u8]) -> Restored<'a> {
        let mut restoring = Restoring::new(&self.placeholders);
        let bytes =
            change_as_text(bytes, |text| self.with_paths_of_copies(restoring.restore(text)));
        let Restoring { mut unknown, has_decrypted, .. } = restoring;
        unknown.sort();
        unknown.dedup();
        Restored { bytes, unknown, has_decrypted }
    }

    /// A placeholder whose secret is not known, and without which `file` is broken.
    pub fn missing_in_binary(&self, file: &[u8]) -> Option<String> {
        let mut restoring = Restoring::new(&self.placeholders);
        change_as_text(file, |text| restoring.restore(text));
        restoring.in_binary
    }

    fn with_paths_of_copies<'a>(&self, mut restored: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        if !self.has_paths(&restored) {
            return restored;
        }
        // A copy may itself lie below a real folder, so no path that was put in is looked at again.
        let mark = |index| format!("\0alias {index}\0");
        for (index, (_, real)) in self.aliases.iter().enumerate() {
            restored = replace_path(restored, real, &mark(index));
        }
        for (index, (copy, _)) in self.aliases.iter().enumerate() {
            restored = replace_path(restored, &mark(index), copy);
        }
        restored
    }

    pub fn copy_cipher(&self) -> &CopyCipher {
        &self.placeholders.copies
    }

    /// All the secrets that this masker could put back now.
    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.placeholders.clone())
    }
}

/// A secret as it is, as a part of a URL, and as the usual encoders write it in a JSON string.
fn spellings(secret: &str) -> Vec<String> {
    const ESCAPED_IN_URLS: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let mut all = vec![secret.to_owned(), utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string()];
    let encoders: [fn(char) -> bool; 3] = [|_| false, |c| !c.is_ascii(), |c| "<>&".contains(c)];
    for by_number in encoders {
        let mut text = secret.to_owned();
        for _ in 0..ESCAPE_DEPTH {
            text = text.chars().map(|c| escaped(c, by_number(c))).collect();
            all.push(text.clone());
        }
    }
    all.push(secret.chars().map(|c| escaped(c, false).replace('/', "\\/")).collect());
    all
}

fn escaped(c: char, by_number: bool) -> String {
    if by_number {
        return c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    }
    let quoted = serde_json::Value::from(c.to_string()).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
