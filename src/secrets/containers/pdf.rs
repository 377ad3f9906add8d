//! Reads the words and the attached files of a PDF.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use lopdf::content::{Content, Operation};
use lopdf::{DecompressError, Dictionary, Document, Encoding, LoadOptions, Object};

use crate::base::{limits, lock};

const HEADER: &[u8] = b"%PDF-";
const MOST_REMEMBERED: usize = 16;
/// Parsed, a page, a font's table or a stream of objects can take sixty times its size.
const LARGEST_PARSED: usize = 32 << 20;
const DEEPEST_SAVED_STATE: usize = 256;
/// A wider gap, in thousandths of the font's size, parts two words.
const WORD_GAP: f32 = 150.0;

type Fonts<'d> = BTreeMap<Vec<u8>, &'d Dictionary>;

#[derive(Default)]
pub struct PdfContent {
    /// The text of its pages, that of its forms and notes, and each attached file.
    pub parts: Vec<Vec<u8>>,
    /// A page or a file is past the limits.
    pub has_unread_part: bool,
}

/// Where the header ends, if `bytes` are a PDF. A web server may send a stray line or mark before it.
pub fn header_end(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    Some(bytes.len() - rest.strip_prefix(HEADER)?.len())
}

/// An agent sends its documents again with every call, and reading one takes far longer than a call.
static REMEMBERED: Mutex<VecDeque<(blake3::Hash, Arc<PdfContent>)>> = Mutex::new(VecDeque::new());

pub fn read(bytes: &[u8]) -> Arc<PdfContent> {
    let hash = blake3::hash(bytes);
    if let Some((_, content)) = lock(&REMEMBERED).iter().find(|(known, _)| *known == hash) {
        return content.clone();
    }
    // The format is vast, and a fault in its reader must not end a recording.
    let read = std::panic::catch_unwind(|| {
        let options =
            LoadOptions { max_decompressed_size: Some(LARGEST_PARSED), ..LoadOptions::default() };
        Document::load_mem_with_options(bytes, options).map(|it| read_document(&it))
    });
    let content = Arc::new(read.ok().and_then(Result::ok).unwrap_or_default());
    let mut remembered = lock(&REMEMBERED);
    remembered.truncate(MOST_REMEMBERED - 1);
    remembered.push_front((hash, content.clone()));
    content
}

struct Room {
    /// How many more bytes of a document may be unpacked.
    left: usize,
    has_overflowed: bool,
}

impl Room {
    /// Unpacks a stream of up to `most` bytes. A larger one still costs the bytes that were tried.
    fn unpack(
        &mut self,
        most: usize,
        unpack: impl FnOnce(usize) -> lopdf::Result<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let limit = most.min(self.left);
        let unpacked = unpack(limit);
        self.left -= match &unpacked {
            Ok(content) => content.len().min(limit),
            Err(lopdf::Error::Decompress(DecompressError::MemoryLimitExceeded { .. })) => {
                self.has_overflowed = true;
                limit
            }
            Err(_) => 0,
        };
        unpacked.ok()
    }
}

fn read_document(document: &Document) -> PdfContent {
    let mut text = DrawnText::default();
    let mut room = Room { left: limits::BODY, has_overflowed: false };
    for page in document.page_iter() {
        let content =
            room.unpack(LARGEST_PARSED, |limit| document.get_page_content_with_limit(page, limit));
        if let Some(content) = content {
            text.add(document, &content, document.get_page_fonts(page).unwrap_or_default());
        }
    }
    let mut parts = Vec::new();
    let mut strings = String::new();
    for object in document.objects.values() {
        add_strings(object, &mut strings);
        let Ok(stream) = object.as_stream() else { continue };
        let unpack = |limit| stream.decompressed_content_with_limit(limit);
        if stream.dict.has_type(b"EmbeddedFile") {
            parts.extend(room.unpack(limits::BODY, unpack));
        } else if stream
            .dict
            .get(b"Subtype")
            .and_then(Object::as_name)
            .is_ok_and(|it| it == b"Form")
            && let Some(content) = room.unpack(LARGEST_PARSED, unpack)
        {
            text.add(document, &content, fonts_of_form(document, &stream.dict));
        }
    }
    parts.extend([text.joined, text.spaced, strings].map(String::into_bytes));
    PdfContent { parts, has_unread_part: room.has_overflowed }
}

/// A form is a piece of a page that is drawn by itself.
fn fonts_of_form<'d>(document: &'d Document, form: &'d Dictionary) -> Fonts<'d> {
    let resources = document.get_dict_in_dict(form, b"Resources");
    let Ok(listed) = resources.and_then(|it| document.get_dict_in_dict(it, b"Font")) else {
        return Fonts::new();
    };
    let font = |name: &Vec<u8>| Some((name.clone(), document.get_dict_in_dict(listed, name).ok()?));
    listed.iter().filter_map(|(name, _)| font(name)).collect()
}

/// A PDF draws a line in pieces, which may be words or single letters. So the text is kept both ways.
#[derive(Default)]
struct DrawnText<'d> {
    joined: String,
    spaced: String,
    /// Pages share their fonts, whose tables are slow to read. The key is the font's address.
    encodings: HashMap<*const Dictionary, Option<Rc<Encoding<'d>>>>,
}

impl<'d> DrawnText<'d> {
    fn encoding_of(
        &mut self,
        font: &'d Dictionary,
        document: &'d Document,
    ) -> Option<Rc<Encoding<'d>>> {
        let read = || font.get_font_encoding_with_limit(document, LARGEST_PARSED).ok().map(Rc::new);
        self.encodings.entry(font).or_insert_with(read).clone()
    }

    fn add(&mut self, document: &'d Document, content: &[u8], fonts: Fonts<'d>) {
        let mut encoding = None;
        let mut saved_encodings = Vec::new();
        let (mut height, mut last_height) = (0.0, None);
        for Operation { operator, operands } in Content::decode_iter(content).map_while(Result::ok)
        {
            let number = |at: usize| operands.get(at).and_then(|it| it.as_float().ok());
            match operator.as_str() {
                "Tf" => {
                    let font = operands.first().and_then(|it| fonts.get(it.as_name().ok()?));
                    encoding = font.and_then(|font| self.encoding_of(font, document));
                }
                "q" if saved_encodings.len() < DEEPEST_SAVED_STATE => {
                    saved_encodings.push(encoding.clone());
                }
                "Q" => encoding = saved_encodings.pop().unwrap_or(encoding),
                "BT" => height = 0.0,
                "Td" | "TD" => height += number(1).unwrap_or_default(),
                "Tm" => height = number(5).unwrap_or_default(),
                "T*" | "'" | "\"" | "cm" => last_height = None,
                _ => {}
            }
            if let ("Tj" | "TJ" | "'" | "\"", Some(encoding)) = (operator.as_str(), &encoding) {
                let is_new_line = last_height.replace(height) != Some(height);
                self.joined.push_str(if is_new_line { "\n" } else { "" });
                self.spaced.push(if is_new_line { '\n' } else { ' ' });
                self.add_shown(&operands, encoding);
            }
        }
    }

    fn add_shown(&mut self, operands: &[Object], encoding: &Encoding) {
        for operand in operands {
            match operand {
                Object::String(bytes, _) => {
                    let piece = Document::decode_text(encoding, bytes).unwrap_or_default();
                    self.joined.push_str(&piece);
                    self.spaced.push_str(&piece);
                }
                Object::Array(items) => self.add_shown(items, encoding),
                _ if operand.as_float().is_ok_and(|shift| -shift > WORD_GAP) => {
                    self.spaced.push(' ')
                }
                _ => {}
            }
        }
    }
}

fn add_strings(object: &Object, text: &mut String) {
    match object {
        Object::String(..) => {
            text.push('\n');
            text.push_str(&lopdf::decode_text_string(object).unwrap_or_default());
        }
        Object::Array(items) => items.iter().for_each(|item| add_strings(item, text)),
        Object::Dictionary(fields) => fields.iter().for_each(|(_, it)| add_strings(it, text)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_is_too_large_takes_its_limit_of_the_room() {
        let mut large = lopdf::Stream::new(Dictionary::new(), vec![b' '; 1000]);
        large.compress().unwrap();
        let unpack = |limit| large.decompressed_content_with_limit(limit);
        let mut room = Room { left: 1500, has_overflowed: false };
        assert_eq!(room.unpack(2000, unpack).map(|it| it.len()), Some(1000));
        assert!(!room.has_overflowed);
        assert_eq!((room.unpack(300, unpack), room.left), (None, 200));
        assert_eq!((room.unpack(2000, unpack), room.left), (None, 0));
        assert!(room.has_overflowed);
    }
}
