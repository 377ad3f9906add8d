//! MessagePack, in which LangGraph keeps its checkpoints. Each string has its length in front.

use std::io;

use rmp::{Marker, decode, encode};

use super::{Repacked, Unpacker, if_changed};
use crate::protocol::framing::splice;
use crate::secrets::encrypted_copy;

const MOST_NESTED: usize = 1024;

enum Item<'a> {
    /// An array or a map, with the number of items in it.
    Group {
        items: u64,
        is_map: bool,
    },
    Text(&'a str),
    Bytes(&'a [u8]),
    Extension(i8, &'a [u8]),
    Scalar,
}

/// Reads one item off the front of `rest`.
fn next<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    use Marker::*;
    let take = |length: u32, rest: &mut &'a [u8]| rest.split_off(..length as usize);
    Some(match Marker::from_u8(*rest.first()?) {
        FixArray(_) | Array16 | Array32 => {
            Item::Group { items: decode::read_array_len(rest).ok()?.into(), is_map: false }
        }
        FixMap(_) | Map16 | Map32 => {
            Item::Group { items: 2 * u64::from(decode::read_map_len(rest).ok()?), is_map: true }
        }
        FixStr(_) | Str8 | Str16 | Str32 => {
            Item::Text(str::from_utf8(take(decode::read_str_len(rest).ok()?, rest)?).ok()?)
        }
        Bin8 | Bin16 | Bin32 => Item::Bytes(take(decode::read_bin_len(rest).ok()?, rest)?),
        FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
            let meta = decode::read_ext_meta(rest).ok()?;
            Item::Extension(meta.typeid, take(meta.size, rest)?)
        }
        Reserved => return None,
        scalar => {
            let length = match scalar {
                U8 | I8 => 2,
                U16 | I16 => 3,
                U32 | I32 | F32 => 5,
                U64 | I64 | F64 => 9,
                _ => 1,
            };
            take(length, rest)?;
            Item::Scalar
        }
    })
}

/// Whether `bytes` are exactly one value.
fn is_one_value(mut bytes: &[u8]) -> bool {
    let mut missing = 1;
    while missing > 0 && missing <= bytes.len() as u64 {
        match next(&mut bytes) {
            Some(Item::Group { items, .. }) => missing = missing - 1 + items,
            Some(_) => missing -= 1,
            None => return false,
        }
    }
    missing == 0 && bytes.is_empty()
}

impl Unpacker<'_> {
    pub(super) fn msgpack(&mut self, field: &str, bytes: &[u8]) -> Repacked {
        if !is_one_value(bytes) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut changes = Vec::new();
        // For each group that is open: how many items it still has, and whether it is a map.
        let mut groups: Vec<(u64, bool)> = Vec::new();
        let (mut rest, mut start, mut key) = (bytes, 0, field);
        while let Some(item) = next(&mut rest) {
            let field = std::mem::take(&mut key);
            let is_key = groups.last().is_some_and(|(left, is_map)| *is_map && left % 2 == 0);
            if let Some((left, _)) = groups.last_mut() {
                *left -= 1;
            }
            let mut written = Vec::new();
            match item {
                Item::Group { items, is_map } => groups.push((items, is_map)),
                Item::Text(text) => {
                    key = if is_key { text } else { "" };
                    if let Some(new) = if_changed(self.content(field, text.as_bytes())) {
                        // A string must stay UTF-8, which an encrypted copy is not.
                        let new = encrypted_copy::without_copy(&new);
                        encode::write_str_len(&mut written, new.len() as u32)?;
                        written.extend(new);
                    }
                }
                Item::Bytes(content) => {
                    if let Some(new) = self.blob(field, content) {
                        encode::write_bin(&mut written, &new)?;
                    }
                }
                Item::Extension(kind, content) => {
                    if let Some(new) = self.blob("", content) {
                        encode::write_ext_meta(&mut written, new.len() as u32, kind)?;
                        written.extend(new);
                    }
                }
                Item::Scalar => {}
            }
            while groups.pop_if(|(left, _)| *left == 0).is_some() {}
            if groups.len() > MOST_NESTED {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let end = bytes.len() - rest.len();
            if !written.is_empty() {
                changes.push((start..end, written));
            }
            start = end;
        }
        Ok(if_changed(splice(bytes, changes)))
    }
}
