//! The tables that users query and that Parquet exports hold. They are a stable interface, unlike
//! the tables that the catalog stores.

use serde::Serialize;

use self::Type::{Flag, Integer, Real, Text, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Text,
    Integer,
    Real,
    /// 0 or 1.
    Flag,
    /// RFC 3339 text in UTC.
    Time,
}

#[derive(Serialize)]
pub struct Column {
    pub name: &'static str,
    #[serde(rename = "type")]
    pub holds: Type,
    /// The SQL expression for the column. For a time it gives milliseconds.
    #[serde(skip)]
    value: &'static str,
    pub about: &'static str,
}

pub struct Table {
    pub name: &'static str,
    pub about: &'static str,
    columns: &'static [&'static [Column]],
    from: &'static str,
}

const fn column(
    name: &'static str,
    holds: Type,
    value: &'static str,
    about: &'static str,
) -> Column {
    Column { name, holds, value, about }
}

macro_rules! with_run {
    ($($from:literal)+) => {
        concat!($($from, " ",)+ "JOIN file ON file.id = run.file")
    };
}

const SESSION: &[Column] = &[
    column("session_id", Text, "run.uid", "the run: `sessions.id`"),
    column("trace", Text, "file.path", "the file's path"),
    column("branch", Text, "run.branch", "the branch's name"),
];
const STEP: &[Column] = &[column("step", Integer, "step.number", "the step's number")];
/// This column comes last in its tables, so that the columns of 0.1.0 keep their positions.
const CONVERSATION: &[Column] =
    &[column("conversation", Text, "step.conversation", "the step's conversation, or null")];
const MARK: &[Column] = &[column("step", Integer, "mark.number", "null for the whole run")];
const OUTCOME: &[Column] = &[
    column("agent", Text, "step.agent", "the agent"),
    column("status", Text, "step.status", "ok, error or open"),
    column("error", Text, "step.error", "what went wrong"),
    column("started", Time, "step.started", "when it started"),
    column("duration_ms", Integer, "step.duration_ms", "how long it took"),
];

#[rustfmt::skip]
pub const TABLES: &[Table] = &[
    Table {
        name: "sessions",
        about: "One row for each run: a branch of a trace. A fork's totals include the steps that it shares, so add up `steps` for all that was spent.",
        from: with_run!("run"),
        columns: &[&[
            column("id", Text, "run.uid", "names the run in the other tables"),
            column("trace", Text, "file.path", "the file's path"),
            column("branch", Text, "run.branch", "the branch's name"),
            column("parent", Text, "run.parent", "for a fork, the branch that it came from"),
            column("experiment", Text, "run.experiment", "for a trial, its experiment"),
            column("source", Text, "run.source", "the format that it was imported from"),
            column("task", Text, "run.task", "the task that an imported episode names"),
            column("prompt", Text, "run.prompt", "the start of the user's first words"),
            column("model", Text, "run.model", "the model that answered most calls"),
            column("started", Time, "run.started", "when it started, or else when it was imported"),
            column("duration_ms", Integer, "run.duration_ms", "how long it took"),
            column("steps", Integer, "run.steps", "how many steps it has"),
            column("model_calls", Integer, "run.model_calls", "how many are model calls"),
            column("tool_calls", Integer, "run.tool_calls", "how many are tool calls"),
            column("errors", Integer, "run.errors", "how many failed"),
            column("findings", Integer, "run.findings", "how many findings it has"),
            column("input_tokens", Integer, "run.input_tokens", "cached ones included"),
            column("output_tokens", Integer, "run.output_tokens", "reasoning included"),
            column("cost", Real, "run.cost", "in dollars, as far as it is known"),
            column("cost_partial", Integer, "run.cost_partial", "1 if `cost` leaves out something that was charged for"),
            column("verdict", Text, "CASE run.passed WHEN 1 THEN 'pass' WHEN 0 THEN 'fail' END", "pass, fail or null"),
            column("state", Text, "run.state", "complete, recording or recovered"),
        ]],
    },
    Table {
        name: "steps",
        about: "Each stored step once, under the first branch that has it.",
        from: with_run!("step JOIN run ON run.id = step.run"),
        columns: &[SESSION, STEP, &[
            column("kind", Text, "step.kind", "model, tool, user, state or event"),
            column("name", Text, "step.name", "the model asked for, the tool, or the like"),
        ], OUTCOME, &[
            column("summary", Text, "step.summary", "its line in the timeline"),
            column("input_tokens", Integer, "step.input_tokens", "cached ones included"),
            column("output_tokens", Integer, "step.output_tokens", "reasoning included"),
            column("cached_tokens", Integer, "step.cached_tokens", "input that was read from the cache"),
            column("cost", Real, "step.cost", "in dollars, as far as it is known"),
            column("cost_partial", Integer, "step.cost_partial", "1 if `cost` leaves out something that was charged for"),
        ], CONVERSATION],
    },
    Table {
        name: "conversations",
        about: "One row for each conversation of a run. A fork's row counts only the steps that are its own.",
        from: with_run!(
            "(SELECT run, conversation, min(number) AS first_step, count(*) AS steps, min(started) AS started,"
            "sum(kind = 'model') AS model_calls, sum(kind = 'tool') AS tool_calls, sum(status = 'error') AS errors,"
            "total(input_tokens) AS input_tokens, total(output_tokens) AS output_tokens, sum(cost) AS cost,"
            "max(cost_partial) AS cost_partial, min(iif(kind = 'user', id, NULL)) AS opening"
            "FROM step WHERE conversation IS NOT NULL GROUP BY run, conversation) AS talk"
            "JOIN run ON run.id = talk.run"
        ),
        columns: &[SESSION, &[
            column("conversation", Text, "talk.conversation", "its name"),
            column("first_step", Integer, "talk.first_step", "the number of its first step"),
            column("prompt", Text, "(SELECT summary FROM step WHERE step.id = talk.opening)", "the start of the user's first words"),
            column("started", Time, "talk.started", "when it started"),
            column("steps", Integer, "talk.steps", "how many steps it has"),
            column("model_calls", Integer, "talk.model_calls", "how many are model calls"),
            column("tool_calls", Integer, "talk.tool_calls", "how many are tool calls"),
            column("errors", Integer, "talk.errors", "how many failed"),
            column("input_tokens", Integer, "CAST(talk.input_tokens AS INTEGER)", "cached ones included"),
            column("output_tokens", Integer, "CAST(talk.output_tokens AS INTEGER)", "reasoning included"),
            column("cost", Real, "talk.cost", "in dollars, as far as it is known"),
            column("cost_partial", Integer, "talk.cost_partial", "1 if `cost` leaves out something that was charged for"),
        ]],
    },
    Table {
        name: "tool_calls",
        about: "The tool steps, with what went in and what came out.",
        from: with_run!("step JOIN run ON run.id = step.run AND step.kind = 'tool'"),
        columns: &[SESSION, STEP, &[
            column("name", Text, "step.name", "the tool"),
            column("arguments", Text, "(SELECT text.text FROM place JOIN text ON text.id = place.text WHERE place.step = step.id AND place.source = 'arguments')", "as the model wrote them, usually JSON"),
            column("result", Text, "(SELECT text.text FROM place JOIN text ON text.id = place.text WHERE place.step = step.id AND place.source = 'result')", "as text; null if none was recorded"),
            column("empty", Flag, "step.empty", "the result is null or empty, as `result:null` has it"),
        ], OUTCOME, CONVERSATION],
    },
    Table {
        name: "messages",
        about: "Each text of a conversation once, at the step where it entered. History that is sent again is not repeated.",
        from: with_run!(
            "place JOIN text ON text.id = place.text"
            "AND place.join_offset IS NULL"
            "AND place.source IN ('system', 'message', 'user', 'reply', 'thinking', 'call', 'result')"
            "JOIN step ON step.id = place.step JOIN run ON run.id = step.run"
        ),
        columns: &[SESSION, STEP, &[
            column("position", Integer, "place.position", "its order within the step"),
            column("role", Text, "CASE WHEN place.source IN ('system', 'user') THEN place.source WHEN place.source = 'result' THEN 'tool' WHEN place.source = 'message' AND place.label IN ('user', 'tool') THEN place.label ELSE 'assistant' END", "system, user, assistant or tool"),
            column("kind", Text, "place.source", "system, user, reply, thinking, call, result, or message for one first seen in a request"),
            column("text", Text, "text.text", "the whole text; for a call, its arguments"),
        ], CONVERSATION],
    },
    Table {
        name: "findings",
        about: "What `retake findings` reports.",
        from: with_run!("finding JOIN step ON step.id = finding.step JOIN run ON run.id = step.run"),
        columns: &[SESSION, STEP, &[
            column("kind", Text, "finding.kind", "its kind"),
            column("severity", Text, "finding.severity", "how much it matters"),
            column("message", Text, "finding.message", "what was found"),
        ], CONVERSATION],
    },
    Table {
        name: "notes",
        about: "One row for each step or run that has a note, a tag or a verdict of yours.",
        from: with_run!("mark JOIN run ON run.id = mark.run"),
        columns: &[SESSION, MARK, &[
            column("note", Text, "mark.note", "the note"),
            column("tags", Text, "mark.tags", "its tags, as a JSON list"),
            column("verdict", Text, "CASE mark.passed WHEN 1 THEN 'pass' WHEN 0 THEN 'fail' END", "pass, fail or null"),
        ]],
    },
    Table {
        name: "tags",
        about: "One row for each tag on a step or a run.",
        from: with_run!("mark JOIN json_each(mark.tags) AS tag JOIN run ON run.id = mark.run"),
        columns: &[SESSION, MARK, &[column("tag", Text, "tag.value", "the tag")]],
    },
    Table {
        name: "traces",
        about: "The files, those that could not be read included.",
        from: "file WHERE file.state != 'other'",
        columns: &[&[
            column("trace", Text, "file.path", "the file's path"),
            column("bytes", Integer, "file.size", "its size"),
            column("modified", Time, "file.modified / 1000000", "when it last changed"),
            column("state", Text, "file.state", "indexed, recording, damaged, encrypted or unreadable"),
            column("problem", Text, "file.problem", "why it is damaged or unreadable"),
        ]],
    },
];

impl Table {
    pub fn columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.columns.iter().copied().flatten()
    }

    /// The table's name and columns, as in `tags(session_id, trace, branch, step, tag)`.
    pub fn outline(&self) -> String {
        let names: Vec<_> = self.columns().map(|column| column.name).collect();
        format!("{}({})", self.name, names.join(", "))
    }

    /// The columns as stored, with times in milliseconds, of the runs whose rows are in the JSON
    /// list `?1`. There is none for a table that is not about runs.
    pub(in crate::workspace) fn select_of_runs(&self) -> Option<String> {
        let values: Vec<_> = self.columns().map(|column| column.value).collect();
        let chosen = "run.id IN (SELECT value FROM json_each(?1))";
        let select = format!("SELECT {} FROM {} WHERE {chosen}", values.join(", "), self.from);
        self.from.contains("run").then_some(select)
    }
}

pub(super) fn views() -> String {
    let shown = |Column { name, holds, value, .. }: &Column| match holds {
        Time => format!("strftime('%Y-%m-%dT%H:%M:%fZ', ({value}) / 1e3, 'unixepoch') AS {name}"),
        _ => format!("{value} AS {name}"),
    };
    let view = |table: &Table| {
        let columns: Vec<_> = table.columns().map(shown).collect();
        format!("CREATE VIEW {} AS SELECT {} FROM {};", table.name, columns.join(", "), table.from)
    };
    TABLES.iter().map(view).collect()
}
