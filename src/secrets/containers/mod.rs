//! Lets a change that knows only text reach into archives, databases, mails and the like.
//!
//! A container in which nothing changes keeps its bytes. Any other is packed again, or is hidden
//! whole if it can only be read, or is too large to read. What is hidden whole, or broken by a
//! placeholder, gets an encrypted copy.

mod archives;
mod base64_run;
mod git_pack;
mod in_base64;
mod mime;
mod msgpack;
mod pdf;
mod sqlite;
mod sqlite_in_place;
pub mod sqlite_log;
mod sqlite_text_index;
mod streams;
mod utf16;

use std::borrow::Cow;
use std::io::{self, Read};

pub use in_base64::{opens_in_base64, stored_files};
pub use sqlite::{HEADER as SQLITE_HEADER, holds_pages};
use streams::Compression;

use super::code_files::is_code;
use super::credential_files::holds_credentials;
use super::encrypted_copy;
use crate::base::limits;

/// A zip file in a compressed tar file is three deep.
const DEEPEST: usize = 10;
/// So many bytes at the start of a file usually tell its format.
const MARK: usize = 4;
/// A PDF can attach PDFs that do the same, so even an empty part takes this much of the room.
const COST_OF_PART: usize = 4096;

/// Where a part lies. Whatever is inside code counts as code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Outside,
    /// In a container.
    Data,
    /// In a member of an archive that is source code, a manual or a test.
    Code,
}

/// What masking, restoring or redaction does to each part. Borrowed or `None` means unchanged.
pub trait Change {
    /// Says where the parts lie that come next.
    fn move_to(&mut self, _place: Place) {}

    /// `field` is the name of the column or the field that holds `text`. It may be empty.
    fn text<'t>(&mut self, field: &str, text: &'t [u8]) -> Cow<'t, [u8]>;

    /// Changes bytes that are neither text nor a container that can be opened.
    fn binary<'t>(&mut self, bytes: &'t [u8]) -> Cow<'t, [u8]>;

    /// What stands for bytes of which nothing may be kept.
    fn hide(&mut self, _bytes: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// How many places `text` would change, counted without any effect.
    fn count(&self, _bytes: &[u8]) -> usize {
        0
    }

    /// Whether this is masking, which hides a PDF or a git pack that has a secret in it.
    fn is_masking(&self) -> bool {
        false
    }

    /// Whether a container is to be hidden if a part of it is past the limits, and so unsearched.
    fn hides_unread(&self) -> bool {
        false
    }

    /// Adds to `changed` what lets the user have `original` back.
    fn add_encrypted_copy(&self, _changed: &mut Vec<u8>, _original: &[u8]) {}

    /// The original, if that is wanted and `copy` can be decrypted.
    fn decrypt(&mut self, _copy: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// Whether a file in a git pack has a secret for which the whole pack must be hidden.
    fn finds_secret_in_pack(&mut self, _file: &[u8]) -> bool {
        false
    }

    /// The secrets met so far, to look for where text is kept as words, as in a full-text index.
    fn known_secrets(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Whether the result is for others to read, so that nothing may stay in it unread.
    fn is_for_sharing(&self) -> bool {
        false
    }
}

/// Applies `change` to `bytes`, or to each part of them if they are a container.
pub fn change_unpacked<'a>(bytes: &'a [u8], change: &mut dyn Change) -> Cow<'a, [u8]> {
    Unpacker::new(change).content("", bytes)
}

/// Like `change_unpacked`, for a download. A program may check that against a checksum, and has no
/// copy of its own from which a rerun could learn the secrets. So a binary one keeps its original.
pub fn change_download<'a>(bytes: &'a [u8], change: &mut dyn Change) -> Cow<'a, [u8]> {
    let mut unpacker = Unpacker::new(change);
    let Cow::Owned(changed) = unpacker.content("", bytes) else { return bytes.into() };
    let is_text = is_text_or_form(bytes) || utf16::has_mark(bytes);
    let needs_copy = !is_text && encrypted_copy::split(&changed).is_none();
    if needs_copy { unpacker.with_copy(changed, bytes) } else { changed }.into()
}

/// Applies `change` only to the files that `text` carries in base64.
pub fn change_carried<'a>(text: &'a [u8], change: &mut dyn Change) -> Cow<'a, [u8]> {
    Unpacker::new(change).in_base64(text)
}

/// Whether `bytes` are no text, so that a length or an offset in them may depend on each byte.
pub fn is_binary(bytes: &[u8]) -> bool {
    let is_control = |byte: &u8| matches!(byte, 0..=6 | 14..=26 | 28..=31);
    let controls = bytes.iter().filter(|byte| is_control(byte)).count();
    if std::str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some()) {
        // A text in an old encoding, such as Latin-1, is mostly ASCII.
        let others = bytes.iter().filter(|byte| !byte.is_ascii()).count();
        return controls > 0 || others * 8 > bytes.len() || !bytes[0].is_ascii() || is_pdf(bytes);
    }
    let has_many = controls * 100 > bytes.len();
    (controls > 0 && (has_many || is_control(&bytes[0]) || bytes.contains(&0))) || is_pdf(bytes)
}

fn is_pdf(bytes: &[u8]) -> bool {
    pdf::header_end(bytes).is_some()
}

/// Masking can read these formats, and cannot pack them again.
fn is_pdf_or_git_pack(bytes: &[u8]) -> bool {
    is_pdf(bytes) || git_pack::is_file(bytes)
}

/// Whether a replacement of another length leaves the form of `bytes` whole.
pub fn is_text_or_form(bytes: &[u8]) -> bool {
    !is_binary(bytes) || mime::is_mime(bytes)
}

#[derive(Clone, Copy)]
enum Format {
    Zip,
    Tar,
    Stream(Compression),
    Sqlite,
    Mime,
    Utf16,
}

impl Format {
    /// The first few hundred bytes are enough to tell.
    fn of(bytes: &[u8]) -> Option<Self> {
        if archives::zip_start(bytes).is_some() {
            Some(Self::Zip)
        } else if let Some(compression) = Compression::of(bytes) {
            Some(Self::Stream(compression))
        } else if bytes.starts_with(sqlite::HEADER) {
            Some(Self::Sqlite)
        } else if infer::archive::is_tar(bytes) {
            Some(Self::Tar)
        } else if utf16::has_mark(bytes) {
            Some(Self::Utf16)
        } else {
            mime::is_mime(bytes).then_some(Self::Mime)
        }
    }
}

/// A container packed again, or `None` if nothing in it changed. An error says that it cannot be
/// opened.
type Repacked = io::Result<Option<Vec<u8>>>;

fn if_changed(bytes: Cow<[u8]>) -> Option<Vec<u8>> {
    match bytes {
        Cow::Borrowed(_) => None,
        Cow::Owned(changed) => Some(changed),
    }
}

struct Unpacker<'c> {
    change: &'c mut dyn Change,
    /// How many more bytes may be unpacked.
    room: u64,
    depth: usize,
    place: Place,
    /// A part of the present container was past a limit.
    has_unread_part: bool,
}

impl<'c> Unpacker<'c> {
    fn new(change: &'c mut dyn Change) -> Self {
        let room = limits::BODY as u64;
        Self { change, room, depth: 0, place: Place::Outside, has_unread_part: false }
    }

    fn content<'a>(&mut self, field: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if let Some((masked, copy)) = encrypted_copy::split(bytes) {
            return self.file_with_copy(masked, copy).map_or(Cow::Borrowed(bytes), Cow::Owned);
        }
        let outer_has_unread_part = std::mem::take(&mut self.has_unread_part);
        let mut changed = self.opened_or_plain(field, bytes);
        if self.has_unread_part
            && self.change.hides_unread()
            && is_binary(bytes)
            && let Ok(Some(hidden)) = self.hidden_whole(bytes, MARK)
        {
            changed = hidden.into();
            self.has_unread_part = false;
        }
        self.has_unread_part |= outer_has_unread_part;
        changed
    }

    /// The original if it can be had, or else the masked bytes without their encrypted copy.
    fn file_with_copy(&mut self, masked: &[u8], copy: &[u8]) -> Option<Vec<u8>> {
        if self.change.is_masking() {
            return None;
        }
        if let Some(original) = self.change.decrypt(copy) {
            return Some(original);
        }
        // What is left of a file that is hidden whole may look like text.
        let changed = match is_binary(masked) {
            true => self.opened_or_plain("", masked),
            false => self.change.binary(masked),
        };
        Some(changed.into_owned())
    }

    fn opened_or_plain<'a>(&mut self, field: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if let Some(Ok(repacked)) = Format::of(bytes).map(|format| self.open(format, bytes)) {
            return repacked.map_or(Cow::Borrowed(bytes), Cow::Owned);
        }
        self.plain(field, bytes)
    }

    /// Like `content`, for bytes that have no known header.
    fn plain<'a>(&mut self, field: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if !is_binary(bytes) {
            return match self.in_base64(bytes) {
                Cow::Borrowed(text) => self.change.text(field, text),
                Cow::Owned(text) => Cow::Owned(self.change.text(field, &text).into_owned()),
            };
        }
        if let Ok(repacked) = self.deeper(|it| it.msgpack(field, bytes)) {
            return repacked.map_or(Cow::Borrowed(bytes), Cow::Owned);
        }
        if self.change.is_masking()
            && let Ok(Some(hidden)) = self.deeper(|it| it.pdf_or_git_pack(bytes))
        {
            return hidden.into();
        }
        // An archive in base64 cannot be packed again to the length that the bytes round it expect.
        if !self.change.is_for_sharing()
            && let Cow::Owned(changed) = self.in_base64(bytes)
        {
            return self.hidden_whole(bytes, MARK).ok().flatten().unwrap_or(changed).into();
        }
        match self.change.binary(bytes) {
            Cow::Owned(broken) if self.change.is_masking() => self.with_copy(broken, bytes).into(),
            other => other,
        }
    }

    /// `changed` with an encrypted copy of `original`. If both would not fit a body, only the copy.
    fn with_copy(&mut self, mut changed: Vec<u8>, original: &[u8]) -> Vec<u8> {
        if changed.len() + original.len() > limits::BODY
            && let Ok(Some(hidden)) = self.hidden_whole(original, MARK)
        {
            return hidden;
        }
        self.change.add_encrypted_copy(&mut changed, original);
        changed
    }

    /// A PDF or a git pack, hidden whole if it holds a secret.
    fn pdf_or_git_pack(&mut self, bytes: &[u8]) -> Repacked {
        if let Some(header_end) = pdf::header_end(bytes) {
            let read = pdf::read(bytes);
            for part in &read.parts {
                self.spend(part.len() + COST_OF_PART)?;
                // In a download, a manual's examples must not be taken for secrets.
                if self.within(Place::Code, |it| if_changed(it.content("", part)).is_some()) {
                    return self.hidden_whole(bytes, header_end);
                }
            }
            self.has_unread_part |= read.has_unread_part;
        } else if let Some(pack) = git_pack::find(bytes) {
            for object in git_pack::objects(&pack) {
                let object = object.inspect_err(|_| self.has_unread_part = true)?;
                if self.change.finds_secret_in_pack(&object) {
                    return self.hidden_pack(bytes);
                }
            }
        }
        Ok(None)
    }

    fn hidden_pack(&mut self, bytes: &[u8]) -> Repacked {
        // The names of branches and the subjects of commits come before the pack.
        let (before, rest) = bytes.split_at(git_pack::header_end(bytes).min(bytes.len()));
        let hidden = self.change.hide(rest).ok_or(io::ErrorKind::InvalidData)?;
        let mut changed = [&*self.change.text("", before), &hidden].concat();
        // No rerun needs a push back, and a fetch gets its copy as a download.
        if git_pack::is_file(bytes) {
            self.change.add_encrypted_copy(&mut changed, bytes);
        }
        Ok(Some(changed))
    }

    /// The new content of a value that is declared to be no text. MessagePack can look like text.
    fn blob(&mut self, field: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        let packed = self.deeper(|it| it.msgpack(field, bytes));
        packed.unwrap_or_else(|_| if_changed(self.content(field, bytes)))
    }

    /// The new content of the file at `path`.
    fn file(&mut self, path: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        // A credential file is searched too, since its secrets may turn up elsewhere.
        let changed = if_changed(self.content("", bytes));
        if holds_credentials(path, bytes) { self.change.hide(bytes).or(changed) } else { changed }
    }

    /// Like `file`, in an archive. A download that is packed again fails its checksum, so an example in
    /// its code must not be taken for a secret.
    fn member(&mut self, path: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        let is_code =
            is_code(path) && !bytes.starts_with(sqlite::HEADER) && !holds_credentials(path, bytes);
        self.within(if is_code { Place::Code } else { Place::Data }, |it| it.file(path, bytes))
    }

    /// A container that must change and cannot be packed again. Its first bytes stay, which tell a
    /// rerun that it is no text.
    fn hidden_whole(&mut self, bytes: &[u8], kept: usize) -> Repacked {
        let (header, rest) = bytes.split_at(kept.min(bytes.len()));
        let hidden = self.change.hide(rest).ok_or(io::ErrorKind::InvalidData)?;
        let mut changed = [header, &hidden].concat();
        self.change.add_encrypted_copy(&mut changed, bytes);
        Ok(Some(changed))
    }

    fn open(&mut self, format: Format, bytes: &[u8]) -> Repacked {
        self.deeper(|it| match format {
            Format::Zip => it.zip(bytes),
            Format::Tar => it.tar(bytes),
            Format::Stream(compression) => it.stream(compression, bytes),
            Format::Sqlite => it.sqlite(bytes),
            Format::Mime => it.mime(bytes),
            Format::Utf16 => it.utf16(bytes),
        })
    }

    fn deeper(&mut self, open: impl FnOnce(&mut Self) -> Repacked) -> Repacked {
        if self.depth == DEEPEST {
            return Err(self.past_limit());
        }
        self.depth += 1;
        let repacked = self.within(Place::Data, open);
        self.depth -= 1;
        repacked
    }

    fn within<T>(&mut self, place: Place, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.place;
        self.place = outer.max(place);
        self.change.move_to(self.place);
        let result = work(self);
        self.place = outer;
        self.change.move_to(outer);
        result
    }

    /// Takes `length` bytes of the room.
    fn spend(&mut self, length: usize) -> io::Result<()> {
        self.room = self.room.saturating_sub(length as u64);
        if self.room == 0 { Err(self.past_limit()) } else { Ok(()) }
    }

    /// The error for a part that is too large or too deep to read.
    fn past_limit(&mut self) -> io::Error {
        self.has_unread_part = true;
        io::ErrorKind::FileTooLarge.into()
    }

    /// All that `file` holds. What comes before the damage in one that was cut short counts too.
    fn read(&mut self, file: impl Read) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        let outcome = file.take(self.room).read_to_end(&mut plain);
        self.spend(plain.len())?;
        if plain.is_empty() || self.change.is_for_sharing() {
            outcome?;
        }
        Ok(plain)
    }
}
