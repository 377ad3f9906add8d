//! A client of the hook API.

use std::time::Instant;

use http::{HeaderMap, HeaderValue, Method};
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::protocol::json;
use crate::run::child::address;
use crate::run::net;
use crate::run::net::client::{Clients, Outgoing};

pub struct Hooks {
    url: Option<String>,
    runtime: tokio::runtime::Runtime,
    clients: Clients,
    warn: fn(&str),
}

impl Hooks {
    pub fn new(warn: fn(&str)) -> Result<Self> {
        // At once, while the processes between the run and us are sure to be there.
        let url = address::find();
        Ok(Self { url, runtime: net::runtime()?, clients: Clients::default(), warn })
    }

    pub fn in_a_run(&self) -> bool {
        self.url.is_some()
    }

    /// Waits without limit, as a breakpoint may hold the call. An error is in words for the user.
    pub fn post(&self, hook: &str, fields: &Value) -> Result<Value, String> {
        let json = (http::header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let outgoing = Outgoing {
            method: Method::POST,
            url: format!("{}/hook/{hook}", self.url.as_deref().unwrap_or_default()),
            headers: HeaderMap::from_iter([json]),
            body: fields.to_string().into(),
        };
        let answer = self.runtime.block_on(async {
            let mut download = self.clients.send(outgoing, Instant::now()).await?;
            while download.next().await?.is_some() {}
            let received = download.received();
            match received.status {
                200 => json::parse(&received.body).map_err(|error| error.message),
                status => Err(format!("{status} {}", String::from_utf8_lossy(&received.body))),
            }
        });
        answer.map_err(|why| format!("the run did not answer the {hook} hook: {why}"))
    }

    /// Like `post`, for what the client can carry on without.
    pub fn report(&self, hook: &str, fields: &Value) -> Value {
        self.post(hook, fields).inspect_err(|why| (self.warn)(why)).unwrap_or_default()
    }

    /// As `warn`, where the state lacks something that a frozen call of `tool` did.
    pub fn warn_of_frozen_tool(&self, tool: &str, message: &str) {
        let value = json!({"message": message, "frozen_tool": tool});
        self.report("event", &json!({"name": "warning", "value": value}));
    }

    /// Has the run keep and print a warning.
    pub fn warn(&self, message: &str) {
        self.report("event", &json!({"name": "warning", "value": {"message": message}}));
    }
}
