//! Lets a change that knows only plain bytes reach into compressed files and archives.
//!
//! An archive in which nothing changes keeps its bytes. Any other is packed again.

use std::borrow::Cow;
use std::io::{self, Cursor, Read, Write};
use std::sync::LazyLock;

use lzma_rust2::{XzOptions, XzReader, XzWriter};
use regex::bytes::Regex;
use zip::{ZipArchive, ZipWriter};

use super::base64_run::Base64Run;
use super::span::in_base64;
use crate::base::limits;
use crate::protocol::framing::splice;

/// A zip file in a compressed tar file is three deep.
const DEEPEST: usize = 5;

/// How gzip, zip, zstd, xz and bzip2 start in base64.
static IN_BASE64: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new("H4sI|UEsDB|KLUv|/Td6WF|Qlpo").ok());

/// Borrowed means unchanged.
pub type Change<'c> = dyn for<'t> FnMut(&'t [u8]) -> Cow<'t, [u8]> + 'c;

/// Applies `change` to `bytes`, or to each file in them if they are an archive. Archives in base64
/// are opened too. One that cannot be opened is given to `change` as it is.
pub fn change_unpacked<'a>(bytes: &'a [u8], change: &mut Change) -> Cow<'a, [u8]> {
    Unpacker { change, room: limits::BODY as u64, depth: 0 }.content(bytes)
}

/// Whether `change_unpacked` sees all that is in this archive.
pub fn can_be_opened(bytes: &[u8]) -> bool {
    let mut unpacker =
        Unpacker { change: &mut |text| text.into(), room: limits::BODY as u64, depth: 0 };
    Format::of(bytes).is_some_and(|format| unpacker.archive(format, bytes).is_ok())
}

/// Where `text` may have an archive in base64.
pub fn starts_in_base64(text: &[u8]) -> impl Iterator<Item = usize> {
    let starts = IN_BASE64.iter().flat_map(|it| it.find_iter(text)).map(|found| found.start());
    starts.filter(|start| match text[..*start] {
        [.., b'\\', _] | [] => true,
        [.., last] => !in_base64(last),
    })
}

#[derive(Clone, Copy)]
enum Format {
    Zip,
    Tar,
    Stream(Compression),
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Format {
    fn of(bytes: &[u8]) -> Option<Self> {
        use infer::archive::*;
        // A document of Word or Excel is a zip file too.
        if is_zip(bytes) {
            Some(Self::Zip)
        } else if is_gz(bytes) {
            Some(Self::Stream(Compression::Gzip))
        } else if is_zst(bytes) {
            Some(Self::Stream(Compression::Zstd))
        } else if is_xz(bytes) {
            Some(Self::Stream(Compression::Xz))
        } else if is_bz2(bytes) {
            Some(Self::Stream(Compression::Bzip2))
        } else {
            is_tar(bytes).then_some(Self::Tar)
        }
    }
}

impl Compression {
    fn reader<'a>(self, packed: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?),
            Self::Xz => {
                Box::new(XzReader::new_mem_limit(packed, true, (limits::BODY >> 10) as u32))
            }
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
        })
    }

    fn pack(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        let mut packed = Vec::new();
        match self {
            Self::Gzip => {
                flate2::read::GzEncoder::new(plain, Default::default()).read_to_end(&mut packed)?;
            }
            Self::Zstd => zstd::stream::copy_encode(plain, &mut packed, 0)?,
            Self::Xz => {
                let mut writer = XzWriter::new(&mut packed, XzOptions::with_preset(1))?;
                writer.write_all(plain)?;
                writer.finish()?;
            }
            Self::Bzip2 => {
                bzip2::read::BzEncoder::new(plain, Default::default()).read_to_end(&mut packed)?;
            }
        }
        Ok(packed)
    }
}

struct Unpacker<'u, 'c> {
    change: &'u mut Change<'c>,
    /// How many more bytes may be unpacked.
    room: u64,
    depth: usize,
}

impl Unpacker<'_, '_> {
    fn content<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if let Some(Ok(repacked)) = Format::of(bytes).map(|format| self.archive(format, bytes)) {
            return repacked.map_or(Cow::Borrowed(bytes), Cow::Owned);
        }
        let mut changes = Vec::new();
        let mut done = 0;
        for start in starts_in_base64(bytes) {
            if start < done {
                continue;
            }
            let run = Base64Run::at(bytes, start);
            done = run.range.end;
            if let Some(format) = Format::of(&run.decoded)
                && let Ok(Some(repacked)) = self.archive(format, &run.decoded)
            {
                changes.push((run.range.clone(), run.encode(&repacked)));
            }
        }
        match splice(bytes, changes) {
            Cow::Borrowed(bytes) => (self.change)(bytes),
            Cow::Owned(bytes) => Cow::Owned((self.change)(&bytes).into_owned()),
        }
    }

    /// The archive packed again, or `None` if nothing in it changed.
    fn archive(&mut self, format: Format, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
        if self.depth == DEEPEST {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.depth += 1;
        let repacked = match format {
            Format::Zip => self.zip(bytes),
            Format::Tar => self.tar(bytes),
            Format::Stream(compression) => self.stream(compression, bytes),
        };
        self.depth -= 1;
        repacked
    }

    /// The new content of one file, or `None` if it stays.
    fn member(&mut self, file: impl Read) -> io::Result<Option<Vec<u8>>> {
        let mut plain = Vec::new();
        let outcome = file.take(self.room).read_to_end(&mut plain);
        self.room -= plain.len() as u64;
        // What comes before the damage in a file that was cut short can still be read.
        if plain.is_empty() {
            outcome?;
        }
        if self.room == 0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(match self.content(&plain) {
            Cow::Borrowed(_) => None,
            Cow::Owned(changed) => Some(changed),
        })
    }

    fn stream(&mut self, compression: Compression, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let changed = self.member(compression.reader(bytes)?)?;
        changed.map(|plain| compression.pack(&plain)).transpose()
    }

    fn zip(&mut self, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut archive = ZipArchive::new(Cursor::new(bytes))?;
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let mut file = archive.by_index(index)?;
            let name = self.member(file.name().as_bytes())?;
            members.push((name, self.member(&mut file)?));
        }
        if members.iter().all(|member| *member == (None, None)) {
            return Ok(None);
        }
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for (index, (name, content)) in members.into_iter().enumerate() {
            let file = archive.by_index_raw(index)?;
            let name =
                name.map_or(file.name().into(), |it| String::from_utf8_lossy(&it).into_owned());
            match content {
                None => writer.raw_copy_file_rename(file, name)?,
                Some(content) => {
                    writer.start_file(name, file.options())?;
                    writer.write_all(&content)?;
                }
            }
        }
        Ok(Some(writer.finish()?.into_inner()))
    }

    fn tar(&mut self, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut builder = tar::Builder::new(Vec::new());
        let mut is_changed = false;
        // Read raw, a long name is an entry of its own, and so is copied like any other.
        for entry in tar::Archive::new(bytes).entries()?.raw(true) {
            let mut entry = entry?;
            let mut header = entry.header().clone();
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            if let Some(name) = self.member(&*header.path_bytes())? {
                is_changed |= header.set_path(&*String::from_utf8_lossy(&name)).is_ok();
            }
            if let Some(changed) = self.member(content.as_slice())? {
                (content, is_changed) = (changed, true);
            }
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content.as_slice())?;
        }
        is_changed.then(|| builder.into_inner()).transpose()
    }
}
