//! A tool: what it takes, and what a call of it can reach.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::Server;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::store::{self, Trace};
use crate::trace::Branch;
use crate::workspace::catalog::{Catalog, Scope, Watch};

pub struct Tool {
    pub name: &'static str,
    pub about: &'static str,
    pub parameters: &'static [&'static [Parameter]],
    /// Whether the tool calls models, runs a recorded command or writes files, and so needs
    /// `--allow-forks`.
    pub live: bool,
    pub run: fn(&Call) -> Result<Value>,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    Count,
    Flag,
    OneOf(&'static [&'static str]),
    List,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    name: &'static str,
    shape: Shape,
    about: &'static str,
    required: bool,
}

pub const fn needs(name: &'static str, shape: Shape, about: &'static str) -> Parameter {
    Parameter { name, shape, about, required: true }
}

pub const fn takes(name: &'static str, shape: Shape, about: &'static str) -> Parameter {
    Parameter { name, shape, about, required: false }
}

pub const RUN: &[Parameter] = &[
    needs("trace", Shape::Text, "The trace's path, as list_runs gives it"),
    takes("branch", Shape::Text, "The branch. Default: the first"),
];
pub const CONVERSATION: &[Parameter] =
    &[takes("conversation", Shape::Text, "One user's conversation, in a run of several")];
pub const STEP: &[Parameter] = &[needs("step", Shape::Count, "The step's number, from 1")];

impl Shape {
    fn schema(self) -> Value {
        match self {
            Self::Text => json!({"type": "string"}),
            Self::Count => json!({"type": "integer", "minimum": 0}),
            Self::Flag => json!({"type": "boolean"}),
            Self::OneOf(words) => json!({"type": "string", "enum": words}),
            Self::List => json!({"type": "array", "items": {"type": "object"}}),
        }
    }

    fn fits(self, value: &Value) -> bool {
        match self {
            Self::Text => value.is_string(),
            Self::Count => value.is_u64(),
            Self::Flag => value.is_boolean(),
            Self::OneOf(words) => words.iter().any(|word| value == word),
            Self::List => value.is_array(),
        }
    }
}

impl Tool {
    fn each_parameter(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().copied().flatten()
    }

    pub fn describe(&self) -> Value {
        let property = |parameter: &Parameter| {
            let mut schema = parameter.shape.schema();
            schema["description"] = parameter.about.into();
            (parameter.name.to_owned(), schema)
        };
        let properties: Map<_, _> = self.each_parameter().map(property).collect();
        let required: Vec<_> =
            self.each_parameter().filter(|it| it.required).map(|it| it.name).collect();
        json!({
            "name": self.name,
            "description": self.about,
            "inputSchema": {"type": "object", "properties": properties, "required": required, "additionalProperties": false},
            "annotations": {"readOnlyHint": !self.live, "openWorldHint": self.live},
        })
    }

    pub fn check(&self, arguments: &Value) -> Result<()> {
        let names: Vec<_> = self.each_parameter().map(|parameter| parameter.name).collect();
        let wrong =
            |what: String| Err(Error::new(what).hint(format!("it takes {}", names.join(", "))));
        let mut given = arguments.as_object().into_iter().flat_map(Map::keys);
        if let Some(unknown) = given.find(|name| !names.contains(&name.as_str())) {
            return wrong(format!("{} has no parameter `{unknown}`", self.name));
        }
        for Parameter { name, shape, required, .. } in self.each_parameter() {
            match &arguments[name] {
                Value::Null if *required => return wrong(format!("{} needs `{name}`", self.name)),
                Value::Null => {}
                value if shape.fits(value) => {}
                _ => return wrong(format!("`{name}` must fit {}", shape.schema())),
            }
        }
        Ok(())
    }
}

/// A call whose arguments have been checked.
pub struct Call<'a> {
    pub server: &'a Server,
    pub arguments: &'a Value,
    pub cancel: &'a Cancel,
    /// What the import of a log that the call read could not account for.
    pub import_warning: std::cell::OnceCell<String>,
}

impl Call<'_> {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.arguments[name].as_str()
    }

    pub fn count(&self, name: &str) -> Option<usize> {
        self.arguments[name].as_u64().map(|count| count.try_into().unwrap_or(usize::MAX))
    }

    pub fn step(&self) -> usize {
        self.count("step").unwrap_or_default()
    }

    /// The run that `trace` and `branch` name, narrowed to the `conversation` if there is one.
    pub fn run(&self) -> Result<(Trace, Branch)> {
        let (trace, branch) =
            self.open(self.text("trace").unwrap_or_default(), self.text("branch"))?;
        let Some(name) = self.text("conversation") else { return Ok((trace, branch)) };
        let view = trace.only(&trace.find_conversation(name)?);
        let branch = view.pick_branch(self.text("branch"))?.clone();
        Ok((view, branch))
    }

    pub fn open(&self, name: &str, branch: Option<&str>) -> Result<(Trace, Branch)> {
        let workspace = &self.server.workspace;
        let path = workspace.own_trace(Path::new(name)).unwrap_or_else(|_| PathBuf::from(name));
        if workspace.is_foreign(&path) {
            return Err(Error::new(format!("{name} belongs to another workspace"))
                .hint("the user can start a second server with --workspace"));
        }
        // Standard input carries the protocol, and a pipe would never end.
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) || name == "-" {
            return Err(Error::new(format!("{name} is not a file")).hint("name a trace"));
        }
        if store::is_encrypted(&path) && (!self.server.plaintext || store::needs_passphrase(&path))
        {
            return Err(Error::new(format!("{name} is encrypted"))
                .hint("the user can start the server with --plaintext, and with the key in its environment"));
        }
        let trace = crate::import::open(&path)?;
        if let Some(warning) = crate::import::kept_warning(&trace) {
            self.import_warning.get_or_init(|| warning.message);
        }
        let branch = trace.pick_branch(branch)?.clone();
        Ok((trace, branch))
    }

    /// Puts a question to the catalog. The answer says which traces it leaves out.
    pub fn ask(&self, mut read: impl FnMut(&Catalog) -> Result<Value>) -> Result<Value> {
        let scope = Scope::Workspace(self.server.workspace.clone());
        Catalog::ask(&scope, Watch::quiet(self.cancel), |catalog| {
            let mut answer = read(catalog)?;
            if let Some(gaps) = catalog.gaps()? {
                answer["warning"] = gaps.message.into();
            }
            Ok(answer)
        })
    }
}
