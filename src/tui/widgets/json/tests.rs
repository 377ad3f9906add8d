use fastrand::Rng;
use serde_json::Value;

use super::*;
use crate::tui::widgets::mapped::Mapped;

/// What the editor makes of `source` once `old` is replaced by `new` in its layout.
fn edited(source: &str, old: &str, new: &str) -> merge::Merged {
    let shown = lay_out(source).text;
    assert!(shown.contains(old), "no {old:?} in:\n{shown}");
    merge(source, &parse(&shown.replacen(old, new, 1)).unwrap())
}

fn paths(merged: &merge::Merged) -> Vec<&str> {
    merged.changes.iter().map(|change| change.path.as_str()).collect()
}

#[test]
fn layout_changes_only_the_white_space() {
    let json = r#"{"n":1.10,"big":123456789012345678901234567890,"list":[1,2],"s":"a\n\"b\\"}"#;
    let expected = "{\n  \"n\": 1.10,\n  \"big\": 123456789012345678901234567890,\n  \"list\": [1, 2],\n  \"s\": \"a\\n\\\"b\\\\\"\n}";
    assert_eq!(pretty(json, false), expected);
}

#[test]
fn strings_unfold() {
    let unfolded = pretty(r#"{"code":"a\nb","inner":"{\"x\":1}"}"#, true);
    let expected =
        "{\n  \"code\": \"\"\"\n    a\n    b\n  \"\"\",\n  \"inner\": json`{\"x\": 1}`\n}";
    assert_eq!(unfolded, expected);
    assert_eq!(
        pretty(r#"["grep \"x\" f","caf\u00e9"]"#, true),
        "[\n  `grep \"x\" f`,\n  \"café\"\n]"
    );
}

#[test]
fn what_is_added_is_spelled_like_its_neighbours() {
    let added = |source| edited(source, "1", r#"1, "é": {"c": [2, 3], "d": []}"#).json;
    assert_eq!(added(r#"{"a":1}"#), r#"{"a":1,"é":{"c":[2,3],"d":[]}}"#);
    assert_eq!(added(r#"{"\u00e0": 1}"#), r#"{"\u00e0": 1, "\u00e9": {"c": [2, 3], "d": []}}"#);
    assert_eq!(
        added("{\n\t\"a\": 1\n}\n"),
        "{\n\t\"a\": 1,\n\t\"é\": {\n\t\t\"c\": [\n\t\t\t2,\n\t\t\t3\n\t\t],\n\t\t\"d\": []\n\t}\n}\n"
    );
}

#[test]
fn a_removal_takes_its_comma_and_nothing_else() {
    let source = r#"{ "a": 1.0,  "b" : "\/",   "c": 3 }"#;
    assert_eq!(edited(source, "\"a\": 1.0,", "").json, r#"{ "b" : "\/",   "c": 3 }"#);
    assert_eq!(edited(source, ",\n  \"c\": 3", "").json, r#"{ "a": 1.0,  "b" : "\/" }"#);
    assert_eq!(edited("[ [ 1 ] ]", "1", "").json, "[ [] ]");
}

#[test]
fn each_change_is_named_by_its_path() {
    let old = r#"{"rows":[{"id":1,"n":0},{"id":2,"n":0},{"id":3,"n":0}],"a b":"{\"x\":1.0}"}"#;
    let new = r#"{"rows":[{"id":2,"n":5},{"id":3,"n":0}],"a b":"{\"x\":1.00}","more":null}"#;
    assert_eq!(paths(&merge(old, new)), ["rows[0]", "rows[0].n", "[\"a b\"].x", "more"]);
    assert_eq!(paths(&merge("[0,1,0,0]", "[0,0,1,0]")), ["[1]", "[2]"]);
    assert_eq!(paths(&merge(r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#)), [""]);
    assert!(merge(r#"["\u0061"]"#, r#"[ "a" ]"#).changes.is_empty());
}

#[test]
fn a_fault_is_where_the_mistake_was_made() {
    let before_fault = |text: &'static str| &text[..parse(text).unwrap_err().offset];
    assert_eq!(before_fault("{\n  \"a\": `x`\n  \"b\": 2\n}"), "{\n  \"a\": `x`");
    assert_eq!(before_fault("[json`[1 2]`]"), "[json`[1 ");
    assert_eq!(before_fault("[\n  \"open,\n  2\n]"), "[\n  ");
    assert_eq!(before_fault("[\n  1\n"), "[\n  1");
}

#[test]
fn the_path_follows_the_caret() {
    let text = pretty(r#"{"rows":[{"id":1},{"id":2,"in":"{\"seats\":77}"}],"end":9}"#, true);
    let after = |word: &str| path_at(&text, text.find(word).unwrap() + word.len());
    assert_eq!([after("77"), after("2,"), after("end")], ["rows[1].in.seats", "rows[1].id", "end"]);
}

#[test]
fn depth_does_not_exhaust_the_stack() {
    let nested = |core: &str| format!("{}{core}{}", "[".repeat(3000), "]".repeat(3000));
    assert_eq!(edited(&nested("1"), "1", "2").json, nested("2"));
}

/// Stands in a document where a test will change it.
const MARK: &str = "7654321";

/// Writes documents that spell everything in several ways.
struct Writer {
    random: Rng,
    marks: usize,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn gap(&mut self) -> &'static str {
        self.pick(&["", "", "", " ", "\n  ", "\t", "\r\n"])
    }

    fn mark(&mut self) -> String {
        self.marks += 1;
        format!("{MARK}{:03}", self.marks)
    }

    fn string(&mut self) -> String {
        let pieces = [
            "word",
            " ",
            "  ",
            "é",
            "\\u00e9",
            "\\u00E9",
            "\\ud83d\\ude00",
            "/",
            "\\/",
            "\\n",
            "\\r\\n",
            "\\t",
            "\\\"",
            "\\\"\\\"\\\"",
            "\\\\",
            "`",
            "json`",
            "{",
            "]",
            ",",
            "\\u001b",
            "\\u0020",
        ];
        let mut text = String::new();
        for _ in 0..self.random.usize(..9) {
            text += &if self.random.u8(..6) == 0 { self.mark() } else { self.pick(&pieces).into() };
        }
        format!("\"{text}\"")
    }

    fn container(&mut self, depth: usize) -> String {
        let is_list = self.random.bool();
        let mut members = Vec::new();
        for index in 0..self.random.usize(..5) {
            let name = self.pick(&["k", "\\u006b", "a\\nb", "a b"]);
            let key = format!("\"{name}{index}\"{}:{}", self.gap(), self.gap());
            let (before, value, after) = (self.gap(), self.value(depth + 1), self.gap());
            members.push([before, if is_list { "" } else { &key }, &value, after].concat());
        }
        let (open, close) = if is_list { ("[", "]") } else { ("{", "}") };
        [open, &members.join(","), self.gap(), close].concat()
    }

    fn value(&mut self, depth: usize) -> String {
        match self.random.usize(..if depth < 3 { 7 } else { 4 }) {
            0 => {
                self.pick(&["1.10", "-0", "1E+2", "123456789012345678901234567890", "null"]).into()
            }
            1 => self.mark(),
            2 | 3 => self.string(),
            4 => Value::from(self.container(depth)).to_string(),
            _ => self.container(depth),
        }
    }
}

/// Each document with the marks in it.
fn documents(seed: u64) -> impl Iterator<Item = (String, Vec<String>)> {
    let mut writer = Writer { random: Rng::with_seed(seed), marks: 0 };
    (0..400).map(move |_| {
        writer.marks = 0;
        let source = [writer.gap(), &writer.container(0), writer.gap()].concat();
        (source, (1..=writer.marks).map(|mark| format!("{MARK}{mark:03}")).collect())
    })
}

/// Its value, with the JSON in its strings read too, since their spacing is not shown.
fn meaning(json: &str) -> Value {
    fn deepen(value: &mut Value) {
        match value {
            Value::String(text) if is_structured(text) => *value = meaning(text),
            Value::Array(items) => items.iter_mut().for_each(deepen),
            Value::Object(members) => members.values_mut().for_each(deepen),
            _ => {}
        }
    }
    let mut value = serde_json::from_str(json).expect(json);
    deepen(&mut value);
    value
}

#[test]
fn a_document_that_was_not_edited_keeps_every_byte() {
    for (source, _) in documents(1) {
        let merged = merge(&source, &parse(&lay_out(&source).text).expect(&source));
        assert_eq!((&merged.json, &merged.changes[..]), (&source, &[][..]));
    }
}

#[test]
fn edits_of_values_change_only_their_own_bytes() {
    let mut random = Rng::with_seed(2);
    for (source, marks) in documents(2) {
        let (mut shown, mut expected) = (lay_out(&source).text, source.clone());
        for mark in marks.iter().filter(|_| random.bool()) {
            let new = format!("9{}", &mark[MARK.len()..]);
            (shown, expected) = (shown.replace(mark, &new), expected.replace(mark, &new));
        }
        assert_eq!(merge(&source, &parse(&shown).unwrap()).json, expected, "{source}");
    }
}

#[test]
fn an_offset_goes_to_the_source_and_back() {
    for (source, marks) in documents(3) {
        let Mapped { text, map } = lay_out(&source);
        for mark in marks {
            let (shown, written) = (text.find(&mark).unwrap(), source.find(&mark).unwrap());
            assert_eq!(map.start_in_source(shown), written, "{source}");
            assert_eq!(map.end_in_source(shown + mark.len()), written + mark.len(), "{source}");
            assert_eq!(map.end_in_shown(written + mark.len()), shown + mark.len(), "{source}");
        }
    }
}

#[test]
fn any_edit_that_parses_means_what_was_typed() {
    let mut random = Rng::with_seed(4);
    let mut valid = 0;
    for (source, _) in documents(4) {
        let shown = lay_out(&source).text;
        for _ in 0..6 {
            let mut lines: Vec<_> = shown.split_inclusive('\n').collect();
            let (one, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
            match random.u8(..3) {
                0 => _ = lines.drain(one.min(other)..one.max(other)),
                1 => lines.insert(one, lines[other]),
                _ => lines.swap(one, other),
            }
            let typed = lines.concat();
            let outline = Outline::of(&typed);
            let at = typed.floor_char_boundary(random.usize(..=typed.len()));
            let _ = (outline.colours(&typed, at..at), outline.around(&typed, at));
            if let Ok(json) = parse(&typed) {
                assert_eq!(meaning(&merge(&source, &json).json), meaning(&json), "{source}");
                valid += usize::from(typed != shown);
            }
        }
    }
    assert!(valid > 100, "only {valid} edits left JSON");
}
