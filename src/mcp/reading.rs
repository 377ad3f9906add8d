//! The tools that only read.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::page::{PAGED, Page, bounded, text_page};
use super::tool::{CONVERSATION, Call, RUN, STEP, Shape, Tool, needs, takes};
use crate::analysis::diff::leads::Lead;
use crate::analysis::effects::Effects;
use crate::analysis::query::{Query, Sieve};
use crate::analysis::texts::{self, Text};
use crate::analysis::{diff, findings, walk, why};
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::trace::Kind;
use crate::workspace::catalog::Filter;
use crate::workspace::catalog::tables::{TABLES, Table};
use crate::workspace::similar;

const BRIEF_LEADS: usize = 8;
const SQL_TIME: Duration = Duration::from_secs(30);
pub const QUERY: &str = "A phrase, /regex/, or terms that must all hold, such as: tool:get_order \
    result:null status:error agent:planner finding:loop tag:units tokens>50k -tool:think";

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "list_runs",
        about: "Lists the workspace's runs, newest first, with when each started, its task, model, steps, cost, findings and verdict. Also gives the present local time.",
        parameters: &[
            &[
                takes("query", Shape::Text, QUERY),
                takes(
                    "verdict",
                    Shape::OneOf(&["pass", "fail", "none"]),
                    "Only runs with this verdict",
                ),
                takes("date", Shape::Text, "Only runs that started on this local day: YYYY-MM-DD"),
            ],
            PAGED,
        ],
        live: false,
        run: list_runs,
    },
    Tool {
        name: "search",
        about: "Finds the steps that match a query, in all the workspace's runs.",
        parameters: &[&[needs("query", Shape::Text, QUERY)], PAGED],
        live: false,
        run: search,
    },
    Tool {
        name: "steps",
        about: "Lists a run's steps, one line each, with the findings at each.",
        parameters: &[RUN, CONVERSATION, PAGED],
        live: false,
        run: steps,
    },
    Tool {
        name: "show",
        about: "Gives a step's text: a tool's arguments and result, or what was new to a model call and its reply.",
        parameters: &[
            RUN,
            STEP,
            &[
                takes("context", Shape::Flag, "For a model call, give all that the model saw"),
                takes("offset", Shape::Count, "Where to go on: the last answer's next_offset"),
            ],
        ],
        live: false,
        run: show,
    },
    Tool {
        name: "why",
        about: "Traces a value at a step back to where it first entered the run.",
        parameters: &[RUN, STEP, &[needs("text", Shape::Text, "The value, as it appears")]],
        live: false,
        run: |call| {
            let (trace, branch) = call.run()?;
            let text = call.text("text").unwrap_or_default();
            why::why(&trace, &branch, call.step(), text, call.cancel).map(bounded)
        },
    },
    Tool {
        name: "diff",
        about: "Compares two runs. Gives the calls and arguments that differ, what a benchmark's log expected and did not get, the first step of the first run at which they part, and the changes.",
        parameters: &[
            RUN,
            CONVERSATION,
            &[
                takes("other_trace", Shape::Text, "The trace to compare with. Default: the same"),
                takes("other_branch", Shape::Text, "Its branch. Default: the first"),
            ],
            PAGED,
        ],
        live: false,
        run: compare,
    },
    Tool {
        name: "similar",
        about: "Ranks the failures in other runs by how like a step they are.",
        parameters: &[RUN, STEP, PAGED],
        live: false,
        run: |call| {
            let (trace, branch) = call.run()?;
            call.ask(|catalog| {
                let found = similar::similar(catalog, (&trace, &branch, call.step()), 500)?;
                Ok(Page::of(call, "failures", found.len(), found))
            })
        },
    },
    Tool {
        name: "sql",
        about: "Runs one read-only SQLite SELECT over the workspace: sessions, steps, tool_calls, messages, findings, notes, tags and traces. With no query, it lists their columns.",
        parameters: &[&[takes("query", Shape::Text, "The SELECT")], PAGED],
        live: false,
        run: sql,
    },
];

fn list_runs(call: &Call) -> Result<Value> {
    let filter = Filter {
        query: call.text("query").map(Query::parse).transpose()?,
        verdict: call.text("verdict").map(Filter::verdict_named).transpose()?,
        no_trials: true,
        branch: None,
    };
    let day = call.text("date").map(str::parse::<jiff::civil::Date>).transpose();
    let day = day.map_err(|_| Error::new("`date` is not a day").hint("write it as YYYY-MM-DD"))?;
    call.ask(|catalog| {
        let mut runs = catalog.runs(&filter)?;
        runs.retain(|it| {
            day.is_none_or(|day| clock::local(it.run.started, "%F") == day.to_string())
        });
        let mut answer = Page::of(call, "runs", runs.len(), runs);
        answer["now"] = clock::local(clock::now(), "%A %F %H:%M %:z").into();
        Ok(answer)
    })
}

fn search(call: &Call) -> Result<Value> {
    let query = Query::parse(call.text("query").unwrap_or_default())?;
    call.ask(|catalog| {
        let mut page = Page::new(call);
        let hits = catalog.search(&query, None, |found| page.offer(found))?;
        let mut answer = page.finish("hits");
        if hits == 0
            && let Some(doubt) = query.doubt()
        {
            answer["doubt"] = bounded(&doubt.message);
        }
        Ok(answer)
    })
}

fn steps(call: &Call) -> Result<Value> {
    let (trace, branch) = call.run()?;
    let timeline = trace.timeline(branch.id);
    let found = findings::findings(&trace, branch.id, call.cancel)?;
    let rows = trace.steps(&timeline).map(|(number, step)| {
        let here: Vec<_> = findings::at_step(&found, number).iter().map(|it| &it.message).collect();
        let mut row = json!({
            "step": number, "kind": step.kind, "name": step.name, "agent": step.agent,
            "status": step.status, "summary": step.summary, "conversation": step.conversation,
        });
        if !here.is_empty() {
            row["findings"] = json!(here);
        }
        row
    });
    Ok(Page::of(call, "steps", timeline.len(), rows))
}

fn show(call: &Call) -> Result<Value> {
    let (trace, branch) = call.run()?;
    let step = trace.step_at(&branch, call.step())?;
    let mut parts = match (step.kind, step.protocol.and(step.input)) {
        (Kind::Model, Some(_)) if call.arguments["context"] == true => {
            texts::of_context(trace.context(&step)?)
        }
        (Kind::Model, Some(_)) => texts::of_context(trace.added_context(&step)?),
        _ => Vec::new(),
    };
    parts.extend(walk::own_texts(&trace, &step, Sieve::ALL)?);
    for effect in Effects::of(&trace, branch.id).under(call.step()) {
        if let Some(line) = effect.describe() {
            parts.push(Text::new(texts::Source::Event, "", line));
        }
        if effect.step.http.is_some() {
            parts.extend(effect.texts(&trace).into_iter().skip(1));
        }
    }
    let section = |Text { source, label, text, .. }: Text| {
        format!("[{}]\n{text}", format!("{} {label}", source.as_str()).trim_end())
    };
    let text = parts.into_iter().map(section).collect::<Vec<_>>().join("\n\n");
    let mut answer = text_page(&text, call.count("offset").unwrap_or(0));
    answer["step"] = bounded(json!({
        "step": call.step(), "kind": step.kind, "name": step.name, "agent": step.agent,
        "status": step.status, "usage": step.usage, "labels": step.labels,
    }));
    Ok(answer)
}

fn compare(call: &Call) -> Result<Value> {
    let other = call.text("other_trace").or(call.text("trace")).unwrap_or_default();
    let (a, b) = (call.run()?, call.open(other, call.text("other_branch"))?);
    let found = diff::runs::diff((&a.0, &a.1), (&b.0, &b.1), false, call.cancel)?;
    let mut answer = Page::of(call, "changes", found.changes.len(), &found.changes);
    answer["first_divergence"] = found.first_divergence.into();
    if call.count("offset").unwrap_or(0) == 0 {
        let changes = found.actions.real_changes().iter().map(Lead::of_change);
        answer["actions"] = json!({"summary": found.actions.summary, "changes": brief(changes)});
        for (side, (key, all)) in
            [("a", &found.expected.a), ("b", &found.expected.b)].into_iter().enumerate()
        {
            let unmet = all.iter().filter(|it| it.is_worth_showing());
            answer["expected"][key] = brief(unmet.map(|it| Lead::of_expectation(it, side)));
        }
    }
    Ok(answer)
}

/// The first of `leads`, short enough to stand beside a page of something else.
fn brief(leads: impl Iterator<Item = Lead>) -> Value {
    let mut rows = Vec::new();
    for Lead { verdict, steps: [a, b], text, details, .. } in leads.take(BRIEF_LEADS) {
        let details: Vec<_> = details.iter().take(3).map(|it| one_line(it, 160)).collect();
        let text = one_line(&text, 160);
        rows.push(json!({"verdict": verdict, "a": a, "b": b, "text": text, "details": details}));
    }
    rows.into()
}

fn sql(call: &Call) -> Result<Value> {
    let Some(query) = call.text("query") else {
        let table = |it: &Table| json!({"table": it.outline(), "about": it.about});
        return Ok(json!({"tables": TABLES.iter().map(table).collect::<Vec<_>>()}));
    };
    call.ask(|catalog| {
        let mut page = Page::new(call);
        let stop = catalog.stopper();
        let (done, waiting) = channel::<()>();
        let timer = std::thread::spawn(move || {
            let late = waiting.recv_timeout(SQL_TIME) == Err(RecvTimeoutError::Timeout);
            if late {
                stop();
            }
            late
        });
        let columns = catalog.sql(query, |columns, cells| {
            page.offer(columns.iter().cloned().zip(cells).collect::<Map<_, _>>())
        });
        drop(done);
        if timer.join().unwrap_or(false) {
            let late = format!("the query was stopped after {} seconds", SQL_TIME.as_secs());
            return Err(Error::new(late).hint("narrow it with WHERE or LIMIT"));
        }
        columns.map(|_| page.finish("rows"))
    })
}
