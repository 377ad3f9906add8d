//! Reads the words and the attached files of a PDF.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use lopdf::content::{Content, Operation};
use lopdf::{Dictionary, Document, Encoding, Object, decode_text_string};

use crate::base::{limits, lock};

pub const HEADER: &[u8] = b"%PDF-";
const MOST_REMEMBERED: usize = 16;
/// A wider gap, in thousandths of the font's size, parts two words.
const WORD_GAP: f32 = 150.0;

type Parts = Arc<Vec<Vec<u8>>>;
type Fonts<'d> = BTreeMap<Vec<u8>, &'d Dictionary>;

/// An agent sends its documents again with every call, and reading one takes far longer than a call.
static REMEMBERED: Mutex<VecDeque<(blake3::Hash, Parts)>> = Mutex::new(VecDeque::new());

/// The text of its pages, that of its forms and notes, and each attached file.
pub fn parts(bytes: &[u8]) -> Parts {
    let hash = blake3::hash(bytes);
    if let Some((_, parts)) = lock(&REMEMBERED).iter().find(|(known, _)| *known == hash) {
        return parts.clone();
    }
    // The format is vast, and a fault in its reader must not end a recording.
    let read = std::panic::catch_unwind(|| Document::load_mem(bytes).map(|it| read_parts(&it)));
    let parts = Arc::new(read.ok().and_then(Result::ok).unwrap_or_default());
    let mut remembered = lock(&REMEMBERED);
    remembered.truncate(MOST_REMEMBERED - 1);
    remembered.push_front((hash, parts.clone()));
    parts
}

fn read_parts(document: &Document) -> Vec<Vec<u8>> {
    let mut text = DrawnText::default();
    let mut room = limits::BODY;
    for page in document.page_iter() {
        if let Ok(content) = document.get_page_content_with_limit(page, room) {
            room = room.saturating_sub(content.len());
            text.add(document, &content, document.get_page_fonts(page).unwrap_or_default());
        }
    }
    let mut parts = Vec::new();
    let mut strings = String::new();
    for object in document.objects.values() {
        add_strings(object, &mut strings);
        let Ok(stream) = object.as_stream() else { continue };
        let is_form =
            stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|it| it == b"Form");
        if (is_form || stream.dict.has_type(b"EmbeddedFile"))
            && let Ok(content) = stream.decompressed_content_with_limit(room)
        {
            room = room.saturating_sub(content.len());
            if is_form {
                text.add(document, &content, fonts_of_form(document, &stream.dict));
            } else {
                parts.push(content);
            }
        }
    }
    parts.extend([text.joined, text.spaced, strings].map(String::into_bytes));
    parts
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
struct DrawnText {
    joined: String,
    spaced: String,
}

impl DrawnText {
    fn add(&mut self, document: &Document, content: &[u8], fonts: Fonts) {
        let Ok(content) = Content::decode(content) else { return };
        let mut encodings = BTreeMap::new();
        for (name, font) in fonts {
            encodings.extend(font.get_font_encoding(document).map(|encoding| (name, encoding)));
        }
        let mut encoding = None;
        let (mut height, mut last_height) = (0.0, None);
        for Operation { operator, operands } in &content.operations {
            let number = |at: usize| operands.get(at).and_then(|it| it.as_float().ok());
            match operator.as_str() {
                "Tf" => {
                    encoding = operands.first().and_then(|it| encodings.get(it.as_name().ok()?))
                }
                "BT" => height = 0.0,
                "Td" | "TD" => height += number(1).unwrap_or_default(),
                "Tm" => height = number(5).unwrap_or_default(),
                "T*" | "'" | "\"" | "cm" => last_height = None,
                _ => {}
            }
            if let ("Tj" | "TJ" | "'" | "\"", Some(encoding)) = (operator.as_str(), encoding) {
                let is_new_line = last_height.replace(height) != Some(height);
                self.joined.push_str(if is_new_line { "\n" } else { "" });
                self.spaced.push(if is_new_line { '\n' } else { ' ' });
                self.add_shown(operands, encoding);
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
            text.push_str(&decode_text_string(object).unwrap_or_default());
        }
        Object::Array(items) => items.iter().for_each(|item| add_strings(item, text)),
        Object::Dictionary(fields) => fields.iter().for_each(|(_, it)| add_strings(it, text)),
        _ => {}
    }
}
