//! An agent whose tools run a shell, make a request through its proxy, and connect by themselves.

use std::io::Read;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::agents::{Chat, setting};
use crate::support::http;

fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-c", script]).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

fn insert(address: &str) -> std::io::Result<String> {
    let mut answer = String::new();
    if address.starts_with('/') {
        UnixStream::connect(address)?.read_to_string(&mut answer)?;
    } else {
        TcpStream::connect(address)?.read_to_string(&mut answer)?;
    }
    Ok(answer)
}

/// Runs statements on `state.db`, and gives what the last one selects. The database is never closed,
/// so its log stays as it does when a program is still running.
fn sql(script: &str) -> rusqlite::Result<String> {
    let connection = Box::leak(Box::new(rusqlite::Connection::open("state.db")?));
    let (first, last) = script.rsplit_once(';').unwrap_or(("", script));
    connection.execute_batch(first)?;
    connection.query_row(last, [], |row| row.get(0))
}

fn run_tool(name: &str, arguments: &Value) -> String {
    let text = |key: &str| arguments[key].as_str().unwrap_or_default();
    match name {
        "sh" => shell(text("script")),
        "read" => std::fs::read_to_string(text("path").trim()).expect("the agent crashes"),
        "note" => String::new(),
        "tunnel" => http::tunnel(text("address")),
        "announce" => hook("write", json!({"path": text("path")})).to_string(),
        "sql" => sql(text("script")).unwrap_or_else(|cause| cause.to_string()),
        "insert" => insert(text("address")).unwrap_or_else(|cause| cause.to_string()),
        _ => http::through_proxy(text("method"), text("url"), text("body")),
    }
}

fn hook(path: &str, body: Value) -> Value {
    let url = format!("{}/hook/{path}", setting("RETAKE_URL").unwrap());
    serde_json::from_slice(&http::post(&url, &[], body.to_string().as_bytes()).body).unwrap()
}

/// With the argument `loses`, the call says that it made a change which cannot be stored.
fn run_hooked_tool(name: &str, arguments: &Value) -> String {
    let start = hook("tool/start", json!({"name": name, "arguments": arguments}));
    if start["action"] != "run" {
        return start["value"].as_str().unwrap().into();
    }
    let value = run_tool(name, arguments);
    let mut end = json!({"step": start["step"], "value": value});
    if arguments["loses"] == true {
        end["writes"] = json!({"lost": ["a client"]});
    }
    hook("tool/end", end)["value"].as_str().map_or(value, String::from)
}

/// Its system prompt is what the script in `LOOK` prints. With `HOOKED`, its tools have hooks.
#[test]
#[ignore = "a program that other tests record"]
fn worker() {
    let system = format!("You work here.\n{}", shell(&setting("LOOK").unwrap_or_default()));
    let tool = if setting("HOOKED").is_some() { run_hooked_tool } else { run_tool };
    println!("{}", Chat::new(&system, &["sh", "http", "refund", "insert"]).ask("Go.", tool));
    std::process::exit(0);
}
