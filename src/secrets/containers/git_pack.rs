//! Reads the objects of a git pack, as a file, in a bundle, or as git sends it in a push or a fetch.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use memchr::memmem;

use crate::base::limits;

const HEADER: &[u8] = b"PACK\0\0\0\x02";
const BUNDLE_HEADERS: [&[u8]; 2] = [b"# v2 git bundle\n", b"# v3 git bundle\n"];
/// The count of objects follows the header.
const COUNT_BYTES: usize = 4;
const DELTA_ON_OFFSET: u8 = 6;
const DELTA_ON_ID: u8 = 7;
const ID_BYTES: usize = 20;
/// A fetch sends its pack in the lines that start with this byte, and its progress in others.
const PACK_CHANNEL: u8 = 1;

/// Whether `bytes` start as a pack's file or a bundle does.
pub fn is_file(bytes: &[u8]) -> bool {
    bytes.starts_with(HEADER) || BUNDLE_HEADERS.iter().any(|header| bytes.starts_with(header))
}

/// Where the header of the pack in `bytes` ends. A fetch may split that over its lines.
pub fn header_end(bytes: &[u8]) -> usize {
    memmem::find(bytes, HEADER).unwrap_or(0) + HEADER.len()
}

/// The pack that `bytes` are or carry. Each line of git's protocol starts with its length in hex.
pub fn find(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    if is_file(bytes) {
        return Some(bytes[memmem::find(bytes, HEADER)?..].into());
    }
    let mut rest = bytes;
    let mut joined = Vec::new();
    while let Some(length) = line_length(rest) {
        let (line, after) = rest.split_at(length.clamp(4, rest.len()));
        if let [PACK_CHANNEL, part @ ..] = &line[4..] {
            joined.extend_from_slice(part);
        }
        rest = after;
    }
    if rest.starts_with(HEADER) {
        return Some(rest.into());
    }
    joined.starts_with(HEADER).then_some(joined.into())
}

fn line_length(bytes: &[u8]) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(bytes.get(..4)?).ok()?, 16).ok()
}

/// Each object, as far as it can be read. A delta has the text that it adds to its base. An error
/// says that the rest is past the limit.
pub fn objects(pack: &[u8]) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let mut rest = pack.get(HEADER.len() + COUNT_BYTES..).unwrap_or_default();
    let mut room = limits::BODY;
    let mut decoder = ZlibDecoder::new(rest);
    std::iter::from_fn(move || {
        let kind = rest.first()? >> 4 & 7;
        rest = after_number(rest)?;
        rest = match kind {
            DELTA_ON_OFFSET => after_number(rest)?,
            DELTA_ON_ID => rest.get(ID_BYTES..)?,
            _ => rest,
        };
        let mut object = Vec::new();
        decoder.reset(rest);
        let is_whole = decoder.by_ref().take(room as u64).read_to_end(&mut object).is_ok();
        rest = if is_whole { decoder.get_ref() } else { &[] };
        room -= object.len();
        Some(if room > 0 { Ok(object) } else { Err(io::ErrorKind::FileTooLarge.into()) })
    })
}

/// Each byte of a number but its last has the highest bit set.
fn after_number(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(bytes.iter().position(|byte| byte & 0x80 == 0)? + 1..)
}
