//! An offline eval notices any one change of data, among clocks and fresh ids that it overlooks.

use fastrand::Rng;

use super::*;

const PLACES: [&str; 4] = ["the system prompt", "the user's words", "the arguments", "the result"];
const KINDS: [Kind; 4] = [Kind::Number, Kind::Id, Kind::Time, Kind::Word];
const TIME_FORMATS: [&str; 7] = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d",
    "%m/%d/%Y",
    "%A %-d %B %Y",
    "%H:%M:%S",
    "%s",
];
const WORDS: [&str; 8] = ["approved", "denied", "Lyon", "Paris", "true", "false", "buy", "sell"];

#[derive(Debug, Clone, Copy)]
enum Kind {
    Number,
    Id,
    Time,
    Word,
}

impl Kind {
    /// Two different values of this kind, in one spelling.
    fn pair(self, random: &mut Rng) -> [String; 2] {
        let spelling = random.usize(..);
        loop {
            let pair = [(); 2].map(|()| self.value(spelling, random));
            if pair[0] != pair[1] {
                return pair;
            }
        }
    }

    fn value(self, spelling: usize, random: &mut Rng) -> String {
        match (self, spelling % 3) {
            (Self::Number, 0) => random.u32(..10).to_string(),
            (Self::Number, 1) => format!("{}.{:03}s", random.u32(..10), random.u32(..1000)),
            (Self::Number, _) => random.u64(4_000_000_000..10_000_000_000).to_string(),
            (Self::Id, 0) => format!("ord_{:012x}", random.u64(..1 << 48)),
            (Self::Id, _) => agent::uuid(random),
            (Self::Time, _) => {
                // These moments lie between 2001 and 2020, so none is the time of a run.
                let moment = jiff::Timestamp::from_second(random.i64(1_000_000_000..1_600_000_000));
                moment.unwrap().strftime(TIME_FORMATS[spelling % TIME_FORMATS.len()]).to_string()
            }
            (Self::Word, _) => WORDS[random.usize(..WORDS.len())].into(),
        }
    }
}

/// One labelled value in a prompt, an argument or a result.
struct Field {
    place: &'static str,
    label: String,
    value: String,
    /// What the value is changed to. A clock or a fresh id has none.
    changed: Option<String>,
}

/// Every place gets one value of each kind, a clock and a fresh id, in a random order.
fn fields(random: &mut Rng) -> Vec<Field> {
    let mut fields = Vec::new();
    for place in PLACES {
        let mut add = |label: &str, value, changed| {
            fields.push(Field { place, label: label.to_lowercase(), value, changed });
        };
        for kind in KINDS {
            let [value, changed] = kind.pair(random);
            add(&format!("{kind:?}"), value, Some(changed));
        }
        add("clock", format!("<now {}>", random.choice(TIME_FORMATS).unwrap()), None);
        // A hooked tool's arguments may hold only an id that a request has held before them.
        let is_session = ["the system prompt", "the arguments"].contains(&place) || random.bool();
        add("ref", format!("<uuid {}>", if is_session { "session" } else { place }), None);
    }
    random.shuffle(&mut fields);
    fields
}

/// The agent, with the field at the index `changed` given its other value.
fn script(fields: &[Field], separator: &str, changed: Option<usize>) -> Value {
    let [system, words, arguments, result] = PLACES.map(|place| {
        let here = fields.iter().enumerate().filter(|(_, field)| field.place == place);
        let labelled = here.map(|(index, field)| {
            let other = field.changed.as_ref().filter(|_| changed == Some(index));
            (field.label.as_str(), other.unwrap_or(&field.value).as_str())
        });
        labelled.collect::<Vec<_>>()
    });
    let text = |fields: Vec<(&str, &str)>| {
        let parts: Vec<_> =
            fields.iter().map(|(label, value)| format!("{label} {value}")).collect();
        parts.join(separator)
    };
    json!([
        {"system": text(system), "tools": {"lookup": text(result)}},
        {"say": text(words)},
        {"hook": "save", "arguments": Value::from_iter(arguments), "result": "saved"},
        {"say": "It was <last>."},
    ])
}

fn assert_only_changes_fail(seed: u64, separator: &str) {
    let fields = fields(&mut Rng::with_seed(seed));
    let unchanged = script(&fields, separator, None);
    let mut project = Project::recorded(unchanged.clone());
    project.add_case(&["--yes"]);
    project.assert_eval_passes();

    let mut missed = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let Some(changed) = &field.changed else { continue };
        project.rewrite(script(&fields, separator, Some(index)));
        let ran = project.eval(&[]);
        let result = ran.rows().remove(0);
        if ran.code != 1 || result["status"] != "failed" || !result["divergence"].is_object() {
            missed.push(format!("{} became {changed} in {}: {result}", field.value, field.place));
        }
    }
    assert!(missed.is_empty(), "{}\n{}", missed.join("\n"), project.sandbox.read(CASE));

    project.rewrite(unchanged);
    project.shift_clock(9 * DAY + 5 * 3600 + 7 * 60 + 11);
    project.assert_eval_passes();
    project.assert_no_live_call();
}

#[test]
fn each_change_of_data_among_noise_fails_where_values_stand_on_their_own_lines() {
    assert_only_changes_fail(1, "\n");
}

#[test]
fn each_change_of_data_among_noise_fails_where_values_stand_in_a_list() {
    assert_only_changes_fail(2, ", ");
}

#[test]
fn each_change_of_data_among_noise_fails_where_only_spaces_part_the_values() {
    assert_only_changes_fail(3, " ");
}
