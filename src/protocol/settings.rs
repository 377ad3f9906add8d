//! Carries request parameters from one API's spelling to another's.

use serde_json::{Map, Value, json};

use super::api::Api;
use super::json::{Node, into_list};
use super::loss::Losses;
use super::{api, models};
use crate::trace::{Context, Protocol};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    MaxTokens,
    Temperature,
    TopP,
    TopK,
    Stop,
    Seed,
    FrequencyPenalty,
    PresencePenalty,
    ParallelCalls,
    Effort,
    ToolChoice,
    Format,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    Named(String),
}

/// What the reply must be.
#[derive(Debug, Clone, PartialEq)]
pub enum Format {
    Json,
    Schema(Value),
}

/// Parameters that do not bear on the answer, so that leaving them out loses nothing.
const INCIDENTAL: [&str; 13] = [
    "background",
    "stream_options",
    "store",
    "include",
    "metadata",
    "user",
    "keep_alive",
    "cache_control",
    "prompt_cache_key",
    "service_tier",
    "thread",
    "anthropic_version",
    "safety_identifier",
];

/// Objects that only group parameters.
const GROUPS: [&str; 6] =
    ["generationConfig", "generation_config", "options", "text", "reasoning", "output_config"];

fn read_format(value: &Value) -> Option<Format> {
    let schema =
        [&value["json_schema"]["schema"], &value["schema"]].into_iter().find(|s| s.is_object());
    match (schema, value.as_str().or(value["type"].as_str())) {
        (Some(schema), _) => Some(Format::Schema(schema.clone())),
        (None, Some("text" | "text/plain" | "")) => None,
        (None, Some("json" | "json_object" | "application/json")) => Some(Format::Json),
        _ => value.is_object().then(|| Format::Schema(super::gemini::json_schema(value.clone()))),
    }
}

/// `generationConfig` as `generation_config`: Gemini takes either.
pub fn snake_case(name: &str) -> String {
    let letters =
        |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    name.chars().flat_map(letters).collect()
}

/// Clients spell out defaults that every API shares.
fn asks_nothing(name: &str, value: &Value) -> bool {
    let default = match name.rsplit('/').next() {
        Some("n" | "candidateCount") => json!(1),
        Some("responseModalities") => json!(["TEXT"]),
        _ => Value::Null,
    };
    value.is_null() || *value == default || *value == json!([])
}

/// Removes the parameters that the request's old model took and its new one refuses.
pub fn refit(api: &dyn Api, body: &mut Node, old: &str, new: &str, losses: &mut Losses) {
    let reasons = models::is_openai_reasoner(new);
    if reasons == models::is_openai_reasoner(old) {
        return;
    }
    for (setting, pointer) in api.settings() {
        let refused = match setting {
            Setting::MaxTokens | Setting::ToolChoice | Setting::Format => false,
            _ => fitted(*setting, &body.read(pointer), new).is_none(),
        };
        if refused && body.has(pointer) && body.remove(pointer) {
            let name = pointer[1..].replace('/', ".");
            losses.note(format!("the parameter {name} is dropped: {new} may refuse it"));
        }
    }
}

/// The parameters by pointer in snake case, each with its own name.
fn flatten(params: &Map<String, Value>) -> Vec<(String, String, &Value)> {
    let mut flat = Vec::new();
    for (key, value) in params.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str())) {
        match value.as_object().filter(|_| GROUPS.contains(&key.as_str())) {
            Some(group) => flat.extend(group.iter().map(|(k, v)| (format!("{key}/{k}"), v))),
            None => flat.push((key.clone(), value)),
        }
    }
    let named = |(name, value): (String, _)| {
        (format!("/{}", snake_case(&name)), name.replace('/', "."), value)
    };
    flat.into_iter().filter(|(name, value)| !asks_nothing(name, value)).map(named).collect()
}

/// What the request says of whether the model must call a tool, in any API's spelling.
pub fn tool_choice(context: &Context) -> Option<ToolChoice> {
    for (pointer, _, value) in flatten(&context.params) {
        for api in Protocol::WIRE.map(api) {
            let is_it = |(setting, at): &(Setting, &str)| {
                *setting == Setting::ToolChoice && snake_case(at) == pointer
            };
            if api.settings().iter().any(is_it)
                && let Some(choice) = api.read_tool_choice(value)
            {
                return Some(choice);
            }
        }
    }
    None
}

/// Writes the parameters of `context`, which `from` spelled, into a request for `to`.
pub fn carry(
    from: Protocol,
    to: &dyn Api,
    context: &Context,
    body: &mut Node,
    losses: &mut Losses,
) {
    // A log keeps the spelling of whichever API it came from.
    let sources = if from == Protocol::Neutral { Protocol::WIRE.to_vec() } else { vec![from] };
    let mut format = None;
    for (pointer, name, value) in flatten(&context.params) {
        let mut known = sources.iter().flat_map(|source| api(*source).settings());
        let setting = known.find(|(_, at)| snake_case(at) == pointer).map(|(setting, _)| *setting);
        let carried = match setting {
            None => false,
            Some(Setting::Format) => {
                if !matches!(format, Some(Format::Schema(_))) {
                    format = read_format(value);
                }
                true
            }
            Some(Setting::ToolChoice | Setting::ParallelCalls) if context.tools.is_empty() => true,
            Some(Setting::ToolChoice) => {
                match sources.iter().find_map(|source| api(*source).read_tool_choice(value)) {
                    Some(ToolChoice::Auto) => true,
                    choice => choice
                        .and_then(|choice| offered(choice, context))
                        .and_then(|choice| to.write_tool_choice(&choice))
                        .is_some_and(|choice| write(to, body, Setting::ToolChoice, choice)),
                }
            }
            Some(setting) => fitted(setting, value, &context.model)
                .is_some_and(|value| write(to, body, setting, value)),
        };
        if !carried {
            losses.note(format!("the parameter {name} is not carried over"));
        }
    }
    if format.is_some_and(|format| !to.write_format(body, &format)) {
        losses.note("the required reply format is not carried over");
    }
}

/// A choice of tool holds only if the tool itself was carried over.
fn offered(choice: ToolChoice, context: &Context) -> Option<ToolChoice> {
    let ToolChoice::Named(name) = choice else { return Some(choice) };
    let name = super::translate::tool_name(&name);
    context.tools.iter().any(|tool| tool.name == name).then_some(ToolChoice::Named(name))
}

/// The value as `model` takes it, if it does.
fn fitted(setting: Setting, value: &Value, model: &str) -> Option<Value> {
    let reasons = models::is_openai_reasoner(model);
    match setting {
        // Ollama writes "no limit" as a negative number.
        Setting::MaxTokens => value.as_u64().filter(|limit| *limit > 0).map(Value::from),
        Setting::ParallelCalls | Setting::Seed => Some(value.clone()),
        Setting::Effort => reasons.then(|| value.clone()),
        _ if reasons => None,
        Setting::Stop => Some(into_list(value.clone()).into()),
        // Google's client writes it as a float, which the others refuse.
        Setting::TopK => value.as_f64().map(|k| Value::from(k as u64)),
        _ => Some(value.clone()),
    }
}

fn write(to: &dyn Api, body: &mut Node, setting: Setting, value: Value) -> bool {
    let place = to.settings().iter().find(|(known, _)| *known == setting);
    place.is_some_and(|(_, pointer)| body.set(pointer, value))
}
