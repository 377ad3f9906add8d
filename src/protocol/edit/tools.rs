//! Edits of a request's tool definitions.

use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use crate::protocol::api::Api;
use crate::protocol::json::{Fields, Node, into_list};
use crate::protocol::loss::{LossKind, Losses};
use crate::protocol::parts;
use crate::trace::ToolDef;

/// Fields that a provider rejects in a request without tools.
const NEED_TOOLS: [&str; 4] =
    ["/tool_choice", "/toolConfig", "/tool_config", "/parallel_tool_calls"];

/// What the APIs, MCP and Retake's own contexts call a tool's schema.
const SCHEMA_KEYS: [&str; 6] = [
    "parametersJsonSchema",
    "parameters_json_schema",
    "parameters",
    "input_schema",
    "inputSchema",
    "schema",
];

struct Found {
    /// The pointer to its name, description and schema.
    definition: String,
    /// The pointer to all that goes when it is removed.
    entry: String,
    tool: ToolDef,
}

/// The pointers to the lists of tools that lie among the messages.
fn lists_in_messages(api: &dyn Api, body: &Node) -> Vec<String> {
    let messages = format!("/{}", api.list_key());
    let mut lists = Vec::new();
    for (index, message) in body.items(&messages).iter().enumerate() {
        if message.read("/type").as_str().is_some_and(|kind| api.offers_tools(kind)) {
            lists.push(format!("{messages}/{index}/tools"));
        }
    }
    lists
}

fn find(api: &dyn Api, body: &Node, is_wanted: impl Fn(&ToolDef) -> bool) -> Option<Found> {
    for list in
        ["/tools".into(), "/functions".into()].into_iter().chain(lists_in_messages(api, body))
    {
        for (index, entry) in into_list(body.read(&list)).into_iter().enumerate() {
            let tools = api.tools(entry);
            let is_alone = tools.len() == 1;
            if let Some((inner, tool)) = tools.into_iter().find(|(_, tool)| is_wanted(tool)) {
                let definition = format!("{list}/{index}{inner}");
                let entry = if is_alone { format!("{list}/{index}") } else { definition.clone() };
                return Some(Found { definition, entry, tool });
            }
        }
    }
    None
}

/// The tool with this name, which must be the agent's own for it to have a `part` to edit.
fn find_own(api: &dyn Api, body: &Node, name: &str, part: &str) -> Result<Option<Found>> {
    match find(api, body, |tool| tool.name == name) {
        Some(found) if found.tool.server => {
            Err(Error::new(format!("the provider defines {name}, so it has no {part}"))
                .hint("change its options with --set, or remove it with --drop-tool"))
        }
        found => Ok(found),
    }
}

/// True if the request changed.
pub fn describe(api: &dyn Api, body: &mut Node, name: &str, text: &str) -> Result<bool> {
    let Some(found) = find_own(api, body, name, "description")? else { return Ok(false) };
    let pointer = format!("{}/description", found.definition);
    Ok(found.tool.description != text && body.set(&pointer, text))
}

/// A schema that a user wrote.
pub fn read_schema(json: &str) -> Result<Node> {
    let schema = Node::checked(json)?;
    if !schema.is_object() {
        return Err(Error::new("a tool's schema is a JSON object").hint(
            r#"write it like {"type": "object", "properties": {"id": {"type": "string"}}}"#,
        ));
    }
    Ok(schema)
}

/// True if the request changed.
pub fn set_schema(api: &dyn Api, body: &mut Node, name: &str, json: &str) -> Result<bool> {
    let schema = read_schema(json)?;
    let Some(found) = find_own(api, body, name, "schema")? else { return Ok(false) };
    if found.tool.schema == schema.read("") {
        return Ok(false);
    }
    // A tool without a schema gets one under the key that its API would write.
    let (_, usual) = written(api, &ToolDef { schema: json!({}), ..found.tool });
    let definitions = [body.read(&found.definition), usual];
    let key = definitions
        .iter()
        .find_map(|definition| SCHEMA_KEYS.into_iter().find(|key| !definition[*key].is_null()));
    Ok(body.set(&format!("{}/{}", found.definition, key.unwrap_or("parameters")), schema))
}

/// A tool that a user wrote, in the form of any API or of MCP.
pub fn read_tool(json: &str) -> Result<ToolDef> {
    let mut entry = Node::checked(json)?.read("");
    let is_providers = !matches!(entry.str_at("type"), "" | "function" | "custom");
    let mut tool = if is_providers {
        parts::server_tool(entry)
    } else if entry["function"].is_object() {
        parts::function(entry.pull("function"), &SCHEMA_KEYS)
    } else {
        parts::function(entry, &SCHEMA_KEYS)
    };
    if tool.schema.is_null() {
        tool.schema = json!({"type": "object", "properties": {}});
    }
    if tool.name.trim().is_empty() || !tool.schema.is_object() {
        return Err(Error::new("a tool is a JSON object with a name, and its schema is an object")
            .hint(r#"write it like {"name": "…", "description": "…", "parameters": {…}}"#));
    }
    Ok(tool)
}

/// The element of `tools` that the API has for this tool alone, and the definition inside it.
fn written(api: &dyn Api, tool: &ToolDef) -> (Value, Value) {
    let entry = api.write_tools(std::slice::from_ref(tool))[0].take();
    let inner = api.tools(entry.clone()).pop().map(|(inner, _)| inner).unwrap_or_default();
    let definition = entry.pointer(&inner).cloned().unwrap_or_default();
    (entry, definition)
}

/// Adds a tool, in place of any other of its name. One in the API's own form is sent as it is.
pub fn add(api: &dyn Api, body: &mut Node, json: &str) -> Result<()> {
    let (tool, given) = (read_tool(json)?, Node::checked(json)?);
    if let Some(old) = find(api, body, |old| old.name == tool.name) {
        body.remove(&old.entry);
    }
    let (entry, definition) = written(api, &tool);
    if body.has("/functions") && !body.has("/tools") {
        body.insert("/functions", usize::MAX, definition);
        return Ok(());
    }
    // Some Gemini models take only one list of functions.
    let sibling = find(api, body, |other| !other.server).filter(|_| !tool.server);
    if let Some((list, _)) = sibling.as_ref().and_then(|it| it.definition.rsplit_once('/'))
        && list.ends_with("eclarations")
    {
        body.insert(list, usize::MAX, definition);
        return Ok(());
    }
    let mut keys = entry.as_object().into_iter().flat_map(|fields| fields.keys());
    let is_native = tool.server || keys.all(|key| given.has(&format!("/{key}")));
    let entry = if is_native { given } else { entry.into() };
    if let Some(list) = lists_in_messages(api, body).first().filter(|_| !body.has("/tools")) {
        body.insert(list, usize::MAX, entry);
        return Ok(());
    }
    if !body.get("/tools").is_some_and(|tools| tools.is_array()) {
        let lone = body.get("/tools").filter(Node::is_object);
        body.set("/tools", Node::array(lone));
    }
    body.insert("/tools", usize::MAX, entry);
    Ok(())
}

/// True if the request changed.
pub fn remove(api: &dyn Api, body: &mut Node, name: &str, losses: &mut Losses) -> bool {
    let Some(found) = find(api, body, |tool| tool.name == name) else { return false };
    let is_removed = body.remove(&found.entry);
    if body.items("/tools").is_empty() {
        body.remove("/tools");
    }
    let none_left = find(api, body, |_| true).is_none();
    let quoted = Value::from(name).to_string();
    for pointer in NEED_TOOLS {
        let names_it = body.read(pointer).to_string().contains(&quoted);
        if (none_left || names_it) && body.remove(pointer) {
            let text = format!("{} needs {name}, and is dropped too", &pointer[1..]);
            losses.note_as(LossKind::KnockOn, text);
        }
    }
    is_removed
}
