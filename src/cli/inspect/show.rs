//! `retake show`: one step in full.

use std::path::PathBuf;

use serde_json::json;

use super::steps::step_json;
use crate::analysis::effects::{Effect, Effects};
use crate::base::error::{Error, Result};
use crate::base::{clock, text};
use crate::cli::style::{self, Styled};
use crate::cli::{Global, output};
use crate::protocol::price::Prices;
use crate::secrets::CopyCipher;
use crate::store::Trace;
use crate::trace::*;

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// The step's number, as `retake steps` lists it
    step: usize,
    /// Print the request's exact bytes, or a tool's arguments
    #[arg(long, group = "part")]
    request: bool,
    /// Print the response's exact bytes, or a tool's result
    #[arg(long, group = "part")]
    response: bool,
    /// Print the bytes of the step's Nth image or document
    #[arg(long, value_name = "N", group = "part")]
    media: Option<usize>,
    /// Show the agent's side, where a fork made it differ from the model's
    #[arg(long)]
    agent_side: bool,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let (trace, branch) = global.read_branch(&arguments.file)?;
    let mut step = Step::clone(&*trace.step_at(&branch, arguments.step)?);
    if arguments.agent_side {
        let side = std::mem::take(&mut step.agent_side);
        step.input = side.input.or(step.input);
        step.output = side.output.or(step.output);
        step.protocol = side.protocol.or(step.protocol);
        step.http = side.http.or(step.http);
    }
    if arguments.request || arguments.response {
        let (body, what) =
            if arguments.request { (step.input, "request") } else { (step.output, "response") };
        let absent = || {
            Error::new(format!("step {} has no {what}", arguments.step))
                .hint("show it without that flag")
        };
        let body = body.ok_or_else(absent)?;
        let on_the_wire = step.kind == Kind::Model || step.http.is_some();
        output::bytes(&if on_the_wire {
            trace.body(body)?
        } else {
            trace.text(Some(body))?.into_bytes()
        });
        return Ok(());
    }
    // A request that is not JSON is still worth its header and its reply.
    let context = if step.protocol.is_some() && step.input.is_some() {
        trace.context(&step).inspect_err(output::warn_of).ok()
    } else {
        None
    };
    let reply = trace.reply(&step)?;
    if let Some(number) = arguments.media {
        let messages =
            context.iter().flat_map(|context| &context.messages).flat_map(|message| &message.parts);
        let parts = messages.chain(reply.iter().flat_map(|reply| &reply.parts));
        return save_media(&trace, parts, number);
    }
    let prices = Prices::load()?;
    let effects = Effects::of(&trace, branch.id);
    if global.json {
        let running = trace.state(&branch) == BranchState::Recording;
        let mut object =
            step_json(arguments.step, &step, &trace.timeline(branch.id), &prices, running);
        if step.kind == Kind::Model {
            object["exact"] = json!(context.as_ref().map(|context| !context.reconstructed));
            object["context"] = json!(context);
            object["reply"] = json!(reply);
        } else {
            object["input"] = json!(step.input.map(|body| trace.value(body)).transpose()?);
            object["output"] = json!(step.output.map(|body| trace.value(body)).transpose()?);
        }
        for (name, value) in effects.json_under(&trace, arguments.step)? {
            object[name] = value;
        }
        output::json(&object);
        return Ok(());
    }
    print_head(arguments.step, &step, &prices);
    let mut media = 0;
    if let Some(context) = &context {
        print_context(context, &mut media);
    }
    match &reply {
        Some(reply) => print_reply(reply, &mut media),
        None if step.kind == Kind::Model => {}
        None => print_values(&trace, &step)?,
    }
    print_effects(&trace, effects.under(arguments.step))
}

fn print_effects<'a>(trace: &Trace, effects: impl Iterator<Item = &'a Effect>) -> Result<()> {
    let mut requests = 0;
    for (effect, line) in effects.filter_map(|effect| Some((effect, effect.describe()?))) {
        if effect.step.http.is_none() {
            print_section(format_args!(
                "{}{line}",
                if effect.changed_file().is_some() { "file " } else { "" }
            ));
            continue;
        }
        if effect.is_request() {
            requests += 1;
            print_section(format_args!("request {requests}: {line}"));
        } else {
            print_section(format_args!("inbound: {line}"));
        }
        for (arrow, body) in [(">", effect.step.input), ("<", effect.step.output)] {
            for line in trace.body_text(body)?.lines() {
                print_indented(&format!("{arrow} {line}"));
            }
        }
    }
    Ok(())
}

fn media_of(part: &Part) -> &[Media] {
    match part {
        Part::Media(media) => std::slice::from_ref(media),
        Part::ToolResult(result) => &result.media,
        _ => &[],
    }
}

fn save_media<'a>(
    trace: &Trace,
    parts: impl Iterator<Item = &'a Part>,
    number: usize,
) -> Result<()> {
    let found = number.checked_sub(1).and_then(|index| parts.flat_map(media_of).nth(index));
    let media = found.ok_or_else(|| {
        Error::new(format!("this step has no media {number}")).hint("`retake show` numbers them")
    })?;
    output::bytes(&CopyCipher::new(trace.salt()).original_of(media.bytes()?)?);
    Ok(())
}

fn print_head(number: usize, step: &Step, prices: &Prices) {
    let what = format!("{} {}", step.kind.as_str(), step.name);
    output::styled(
        Styled::new(style::STRONG, format_args!("step {number}: "))
            .then(style::of_kind(step.kind).bold(), what)
            .then(style::PLAIN, format_args!(", agent {}", step.agent)),
    );
    let facts = [
        step.started.map(|started| clock::local(started, "%F %T")),
        step.duration_ms.map(text::duration),
        step.first_token_ms.map(|millis| format!("first token {}", text::duration(millis))),
        step.http
            .as_ref()
            .filter(|http| http.status != 0)
            .map(|http| format!("HTTP {}", http.status)),
        step.version.as_ref().map(|version| format!("answered by {version}")),
        step.usage.map(|usage| {
            format!("{} tokens in ({} cached), {} out", usage.input, usage.cache_read, usage.output)
        }),
        (!step.other_passes.is_empty())
            .then(|| format!("{} tokens in other passes", step.tokens_of_other_passes())),
        prices.of_step(step).text(),
        (step.status == Status::Open).then(|| "no end recorded".into()),
    ];
    let labels = step.labels.iter().map(|label| label.describe().to_owned());
    let facts: Vec<_> = facts.into_iter().flatten().chain(labels).collect();
    if !facts.is_empty() {
        output::styled(Styled::new(style::DIM, facts.join(", ")));
    }
    for (key, value) in &step.attributes {
        output::line(format_args!("{key}: {value}"));
    }
    if let Some(error) = &step.error {
        output::styled(Styled::new(style::BAD, format_args!("error: {error}")));
    }
}

fn print_section(title: impl std::fmt::Display) {
    output::styled(Styled::new(style::STRONG, format_args!("\n{title}")));
}

fn print_indented(text: &str) {
    for line in text.lines() {
        output::line(format_args!("    {line}"));
    }
}

fn print_context(context: &Context, media: &mut usize) {
    let missing = if context.missing.is_empty() {
        String::new()
    } else {
        format!("; missing: {}", context.missing.join(", "))
    };
    print_section(format_args!(
        "context: {}{missing}",
        if context.reconstructed { "reconstructed" } else { "exact" }
    ));
    for (name, value) in &context.params {
        print_indented(&format!("{name} = {value}"));
    }
    if let Some(system) = &context.system {
        print_section("system");
        print_indented(system);
    }
    for tool in &context.tools {
        print_section(format_args!(
            "tool {}{}",
            tool.name,
            if tool.inferred { " (inferred from its calls)" } else { "" }
        ));
        print_indented(&tool.description);
        if !tool.schema.is_null() {
            print_indented(&tool.schema.to_string());
        }
    }
    for (number, message) in (1..).zip(&context.messages) {
        let name = message.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        let title = format!("\n[{number}] {}{name}", message.role.as_str());
        output::styled(Styled::new(style::of_role(message.role).bold(), title));
        print_parts(&message.parts, media);
    }
}

fn print_reply(reply: &Reply, media: &mut usize) {
    print_section(format_args!(
        "reply{}",
        reply.stop.as_ref().map(|stop| format!(" (stop: {})", stop.as_str())).unwrap_or_default()
    ));
    print_parts(&reply.parts, media);
    if !reply.logprobs.is_empty() {
        print_section("confidence");
    }
    let chance = |token: &str, logprob: f64| format!("{token:?} {:.0}%", logprob.exp() * 100.0);
    for choice in &reply.logprobs {
        let others = choice.alternatives.iter().filter(|(token, _)| *token != choice.token);
        let others: String =
            others.map(|(token, logprob)| format!("  or {}", chance(token, *logprob))).collect();
        print_indented(&(chance(&choice.token, choice.logprob) + &others));
    }
}

fn print_parts(parts: &[Part], media: &mut usize) {
    for part in parts {
        match part {
            Part::Text { text } => print_indented(text),
            Part::Thinking { text, opaque } => print_indented(&format!(
                "(thinking{}) {text}",
                if *opaque { ", signed" } else { "" }
            )),
            Part::ToolCall(call) => {
                print_indented(&format!("call {} {}", call.name, call.arguments))
            }
            Part::ToolResult(result) => print_indented(&format!(
                "{}{}",
                if result.is_error { "(error) " } else { "" },
                result.text
            )),
            Part::Other { kind, value } => {
                print_indented(&format!("({kind}) {}", text::one_line(&value.to_string(), 400)))
            }
            Part::Media(_) => {}
        }
        for item in media_of(part) {
            *media += 1;
            print_indented(&format!("(media {media}: {})", item.describe()));
        }
    }
}

fn print_values(trace: &Trace, step: &Step) -> Result<()> {
    let titles = match step.kind {
        Kind::Tool => ["arguments", "result"],
        Kind::User => ["input", "text"],
        _ if step.http.is_some() => ["request", "response"],
        _ => ["input", "value"],
    };
    let program = ("value in the program", step.agent_side.output);
    for (title, body) in [(titles[0], step.input), (titles[1], step.output), program] {
        if body.is_some() {
            print_section(title);
            print_indented(&trace.text(body)?);
        }
    }
    Ok(())
}
