//! Cuts a byte stream into JSON records: one a line, pretty-printed, concatenated, or the elements
//! of a list. After a bad record it finds the next good one.

use serde_json::Value;

use super::node_console::{self, Printed};
use crate::base::{limits, text};
use crate::import::read::complete_part;
use crate::protocol::json;

#[derive(Debug, PartialEq)]
pub enum Item {
    /// `opens_list` marks the first element of a top-level list.
    Record {
        line: usize,
        value: Value,
        opens_list: bool,
    },
    Unreadable {
        line: usize,
        why: String,
    },
}

pub const NOT_AN_OBJECT: &str = "not a JSON object";
const CUT_SHORT: &str = "the record is cut short";

#[derive(Default)]
pub struct Splitter {
    bytes: Vec<u8>,
    /// Where the bytes that are not yet part of an item start.
    start: usize,
    /// The number of line breaks before `start`.
    breaks: usize,
    /// The width of the white space that opens the line of `start`.
    indent: usize,
    past_indent: bool,
    scan: Option<Scan>,
    /// After a broken record, lines are dropped until one opens a record at this indent.
    dropping: Option<usize>,
    in_list: bool,
    wants_element: bool,
    opens_list: bool,
    any_record: bool,
    items: Vec<Item>,
}

/// How far a record has been scanned, so that each byte is looked at once however it arrives.
#[derive(Default)]
struct Scan {
    length: usize,
    depth: usize,
    in_string: bool,
    last: u8,
    /// Roughly the bytes that its values will take once they are parsed.
    memory: usize,
}

enum Scanned {
    Whole,
    Broken,
    Unfinished,
}

impl Scan {
    fn has_too_many_values(&self) -> bool {
        let allowed = self.length.saturating_mul(limits::VALUES_GROWTH);
        self.memory > allowed.clamp(limits::SMALL_VALUES, limits::VALUES)
    }

    fn advance(&mut self, record: &[u8]) -> Scanned {
        while let Some(&byte) = record.get(self.length) {
            if self.in_string {
                let rest = &record[self.length..];
                let Some(stop) = memchr::memchr3(b'"', b'\\', b'\n', rest) else {
                    self.length = record.len();
                    break;
                };
                self.length += stop;
                match (rest[stop], rest.get(stop + 1)) {
                    (b'\n', _) | (b'\\', Some(b'\n')) => return Scanned::Broken,
                    (b'\\', None) => break,
                    (b'\\', _) => self.length += 1,
                    _ => self.in_string = false,
                }
                self.length += 1;
                continue;
            }
            self.memory += match byte {
                b',' | b':' => size_of::<Value>(),
                b'{' | b'[' => 4 * size_of::<Value>(),
                _ => 0,
            };
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' if self.depth > 0 && !b",:[".contains(&self.last) => {
                    return Scanned::Broken;
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            self.length += 1;
            if self.depth == 0 {
                return Scanned::Whole;
            }
            if !byte.is_ascii_whitespace() {
                self.last = byte;
            }
        }
        Scanned::Unfinished
    }
}

impl Splitter {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Item> {
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(bytes);
        while self.advance(false).is_some() {}
        std::mem::take(&mut self.items)
    }

    pub fn end(&mut self) -> Vec<Item> {
        while self.advance(true).is_some() {}
        std::mem::take(&mut self.items)
    }

    fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    fn consume(&mut self, length: usize) {
        let taken = &self.bytes[self.start..self.start + length];
        self.breaks += memchr::memchr_iter(b'\n', taken).count();
        if length > 0 {
            match taken[length - 1] {
                b'\n' => {
                    self.indent = 0;
                    self.past_indent = false;
                }
                b' ' | b'\t' if length == 1 && !self.past_indent => self.indent += 1,
                _ => self.past_indent = true,
            }
        }
        self.start += length;
    }

    fn unreadable(&mut self, why: impl Into<String>) {
        self.items.push(Item::Unreadable { line: self.breaks + 1, why: why.into() });
    }

    fn record(&mut self, value: Value) {
        let opens_list = std::mem::take(&mut self.opens_list);
        self.items.push(Item::Record { line: self.breaks + 1, value, opens_list });
        self.any_record = true;
    }

    /// Takes one token or record. `None` asks for more bytes.
    fn advance(&mut self, ended: bool) -> Option<()> {
        if let Some(scan) = self.scan.take() {
            return self.finish_record(scan, ended);
        }
        let byte = *self.rest().first()?;
        if let Some(indent) = self.dropping {
            if matches!(byte, b'{' | b'[') && !self.past_indent && self.indent <= indent {
                self.dropping = None;
            } else if byte.is_ascii_whitespace() {
                self.consume(1);
            } else {
                self.consume(memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()));
            }
            return Some(());
        }
        match byte {
            b'[' if !self.wants_element => {
                let next = self.rest()[1..].iter().find(|byte| !byte.is_ascii_whitespace());
                match next {
                    Some(b'{' | b'[' | b']') => {
                        self.in_list = true;
                        self.wants_element = true;
                        self.opens_list = true;
                        self.consume(1);
                    }
                    None if !ended => return None,
                    _ => self.drop_line(),
                }
            }
            b'{' | b'[' => match node_console::object_at(self.rest(), ended) {
                Printed::Unfinished => return None,
                Printed::Object(value, length) => {
                    self.record(value);
                    self.consume(length);
                }
                Printed::Other => {
                    self.wants_element = false;
                    self.scan = Some(Scan::default());
                }
            },
            b',' | b']' => {
                self.in_list &= byte == b',';
                self.wants_element = self.in_list;
                self.consume(1);
            }
            // A byte-order mark, padding after a crash, or the separator of JSON text sequences.
            0xef | 0xbb | 0xbf | 0 | 0x1e => self.start += 1,
            _ if byte.is_ascii_whitespace() => self.consume(1),
            _ if self.wants_element => {
                let length = self.rest().iter().position(|byte| b",]\n".contains(byte));
                let length = length.or(ended.then_some(self.rest().len()))?;
                self.unreadable(NOT_AN_OBJECT);
                self.consume(length);
            }
            _ => self.drop_line(),
        }
        Some(())
    }

    fn drop_line(&mut self) {
        self.unreadable(NOT_AN_OBJECT);
        self.consume(memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()));
        self.dropping = if self.rest().is_empty() { Some(usize::MAX) } else { None };
    }

    fn finish_record(&mut self, mut scan: Scan, ended: bool) -> Option<()> {
        let scanned = scan.advance(self.rest());
        let record = &self.rest()[..scan.length];
        let whole = matches!(scanned, Scanned::Whole);
        let why = match scanned {
            _ if scan.has_too_many_values()
                && (ended || !matches!(scanned, Scanned::Unfinished)) =>
            {
                "the record holds too many small values to be read in reasonable memory".to_owned()
            }
            Scanned::Whole => match json::parse(record) {
                Ok(value) => {
                    self.record(value);
                    self.consume(scan.length);
                    return Some(());
                }
                Err(error) => with_line_of_file(&error.message, self.breaks),
            },
            Scanned::Unfinished if scan.length > limits::LINE => {
                format!("the record is larger than {}", text::bytes(limits::LINE as u64))
            }
            Scanned::Unfinished if !ended => {
                self.scan = Some(scan);
                return None;
            }
            _ => CUT_SHORT.to_owned(),
        };
        let next = self.next_opening(record);
        let is_only_record = !self.any_record && next.is_none() && ended && why == CUT_SHORT;
        let salvaged = if is_only_record { complete_part(record) } else { None };
        match salvaged {
            Some(value) => {
                self.record(value);
                self.consume(scan.length);
                self.unreadable("the file is cut short here; what came before is imported");
            }
            None => {
                self.unreadable(why);
                self.dropping = (!whole && next.is_none()).then_some(self.indent);
                self.consume(next.unwrap_or(scan.length));
                self.wants_element = self.in_list && self.dropping.is_some_and(|indent| indent > 0);
            }
        }
        Some(())
    }

    /// The start of the first later line of a bad record that looks like a record of its own.
    fn next_opening(&self, record: &[u8]) -> Option<usize> {
        memchr::memchr_iter(b'\n', record).map(|at| at + 1).find(|&at| {
            let line = &self.rest()[at..];
            let indent = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
            indent <= self.indent && matches!(line.get(indent), Some(b'{' | b'['))
        })
    }
}

/// The parser counts lines from the start of the record, which has `lines_before` it in the file.
fn with_line_of_file(message: &str, lines_before: usize) -> String {
    let (fault, place) = message.rsplit_once(" at line ").unwrap_or((message, ""));
    match place.split(' ').next().and_then(|line| line.parse::<usize>().ok()) {
        Some(line) if line > 1 => format!("{fault} at line {}", lines_before + line),
        _ => fault.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_inside_a_record_of_many_lines_is_named_by_its_own_line() {
        let mut splitter = Splitter::default();
        let items = splitter.feed(b"{}\n{\n \"a\": 1,\n \"b\" 2\n}\n");
        let Item::Unreadable { line, why } = &items[1] else { panic!() };
        assert_eq!((*line, why.as_str()), (2, "invalid JSON: expected `:` at line 4"));
    }

    fn split(text: &str, chunk: usize) -> Vec<String> {
        let mut splitter = Splitter::default();
        let mut items: Vec<_> =
            text.as_bytes().chunks(chunk).flat_map(|bytes| splitter.feed(bytes)).collect();
        items.extend(splitter.end());
        let describe = |item| match item {
            Item::Record { line, value, .. } => format!("{line}:{value}"),
            Item::Unreadable { line, .. } => format!("{line}:bad"),
        };
        items.into_iter().map(describe).collect()
    }

    #[test]
    fn records_are_found_however_the_bytes_arrive() {
        let cases = [
            ("\u{feff}{\"a\":1}\r\n\r\n{\"a\":2}{\"a\":3}", r#"1:{"a":1} 3:{"a":2} 3:{"a":3}"#),
            ("[\n {\"a\":\n  \"\\\\\"},\n 5,\n [{}]\n]", r#"2:{"a":"\\"} 4:bad 5:[{}]"#),
            ("[INFO] {up}\n{\"a\":1}\n", r#"1:bad 2:{"a":1}"#),
            ("{}\n{\"a\":\"cut\n{\"a\":2}\n", r#"1:{} 2:bad 3:{"a":2}"#),
            ("{}\n{\"a\":[\n{\"a\":2}\n{\"a\":3}", r#"1:{} 2:bad 3:{"a":2} 4:{"a":3}"#),
            ("{}\n{\"a\":\n{\"a\":2}", r#"1:{} 2:bad 3:{"a":2}"#),
            ("[\n {\n  \"a\": \"x\n  \"b\": {}\n },\n {}\n]", "2:bad 6:{}"),
            ("{\"m\":[{\"a\":[1]},\n {\"a\":[2,", r#"1:{"m":[{"a":[1]}]} 2:bad"#),
        ];
        for (text, expected) in cases {
            for chunk in [1, 2, 7, 1000] {
                assert_eq!(split(text, chunk).join(" "), expected, "{text:?} in {chunk}s");
            }
        }
    }

    #[test]
    fn a_line_cut_anywhere_costs_only_that_line() {
        let line = r#"{"a":[{"b":"c\"\\"},[1,2]],"d":{"e":null}}"#;
        for cut in 1..line.len() {
            let items = split(&format!("{line}\n{}\n{line}\n{line}\n", &line[..cut]), 5);
            assert_eq!(
                items,
                [1, 2, 3, 4].map(|n| format!("{n}:{}", if n == 2 { "bad" } else { line }))
            );
        }
    }
}
