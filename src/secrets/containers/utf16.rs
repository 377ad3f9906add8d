//! Text in UTF-16 with a byte-order mark, as many programs on Windows write it.

use std::io;

use super::{Repacked, Unpacker, if_changed, is_binary};

const LITTLE_ENDIAN: [u8; 2] = [0xff, 0xfe];
const BIG_ENDIAN: [u8; 2] = [0xfe, 0xff];

pub fn has_mark(bytes: &[u8]) -> bool {
    bytes.starts_with(&LITTLE_ENDIAN) || bytes.starts_with(&BIG_ENDIAN)
}

impl Unpacker<'_> {
    pub(super) fn utf16(&mut self, bytes: &[u8]) -> Repacked {
        let is_big = bytes.starts_with(&BIG_ENDIAN);
        let from_pair = if is_big { u16::from_be_bytes } else { u16::from_le_bytes };
        let to_pair = if is_big { u16::to_be_bytes } else { u16::to_le_bytes };
        let (pairs, rest) = bytes[2..].as_chunks::<2>();
        let units = char::decode_utf16(pairs.iter().copied().map(from_pair));
        let text: String = units.collect::<Result<_, _>>().map_err(io::Error::other)?;
        // Sound can start with the same two bytes.
        if !rest.is_empty() || is_binary(text.as_bytes()) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(if_changed(self.content("", text.as_bytes())).map(|new| {
            let mut encoded = bytes[..2].to_vec();
            encoded.extend(String::from_utf8_lossy(&new).encode_utf16().flat_map(to_pair));
            encoded
        }))
    }
}
