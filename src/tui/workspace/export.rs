//! Exporting: a format, then a path, then a word of warning if one is due.

use std::path::PathBuf;

use super::{place, watched};
use crate::analysis::query::Query;
use crate::tui::kit::*;
use crate::workspace::catalog::{Filter, Scope};
use crate::workspace::export::{ExportOptions, FormatChoice, TRACE};
use crate::workspace_paths::slug;

/// These formats export every branch of the open trace, since they are most useful that way.
const WHOLE_TRACE_FORMATS: [&str; 3] = ["json", "pairs", "parquet"];

pub fn this_run(app: &mut App, format: &str) -> Result<()> {
    let Ok(session) = app.session() else { return these_runs(app, None) };
    let trace = session.view.clone();
    let branch = session.branch.name.clone();
    let stem = slug(&trace.path().file_stem().unwrap_or_default().to_string_lossy());
    let about = |it: &FormatChoice| {
        if WHOLE_TRACE_FORMATS.contains(&it.name) { "all branches" } else { "this branch" }
    };
    choose(app, FormatChoice::all().collect(), format, about, move |choice| {
        let branch = if WHOLE_TRACE_FORMATS.contains(&choice.name) { None } else { Some(branch) };
        let stem = branch.as_ref().map_or(stem.clone(), |name| format!("{stem}-{}", slug(name)));
        (Scope::Traces(vec![trace]), Filter { branch, ..Filter::default() }, stem)
    })
}

/// The workspace's runs in which a step matches `query`.
pub fn these_runs(app: &mut App, query: Option<Query>) -> Result<()> {
    let workspace = place(app)?;
    let about: fn(&FormatChoice) -> _ =
        if query.is_some() { |_| "matching runs" } else { |_| "all runs" };
    choose(
        app,
        FormatChoice::all().filter(FormatChoice::holds_several_traces).collect(),
        "",
        about,
        move |_| {
            let stem = workspace.name.clone();
            (Scope::Workspace(workspace), Filter { query, ..Filter::default() }, stem)
        },
    )
}

fn choose(
    app: &mut App,
    choices: Vec<FormatChoice>,
    named: &str,
    reach: fn(&FormatChoice) -> &'static str,
    what: impl FnOnce(&FormatChoice) -> (Scope, Filter, String) + 'static,
) -> Result<()> {
    let names: Vec<_> = choices.iter().map(|choice| choice.name).collect();
    let row = |it: &FormatChoice| {
        Line::from(vec![
            format!("{:10}", it.name).into(),
            dim(format!("{:15}{}", reach(it), it.about)),
        ])
    };
    let rows = choices.iter().map(row).collect();
    let chosen = move |app: &mut App, at: usize| {
        let choice = &choices[at];
        let (scope, filter, stem) = what(&choices[at]);
        // The user is asked below before anything encrypted is written out.
        let plaintext = choice.extension != "retake";
        let order = ExportOptions {
            scope,
            filter,
            format: choice.name.into(),
            full: false,
            plaintext,
            all_conversations: false,
            with_joined: false,
            files: Vec::new(),
        };
        let ask = Prompt::new("Export to: ", move |app, path| {
            ask_for_files(app, order.clone(), typed_path(path))
        });
        let kind = if choice.name == "pairs" { "-pairs" } else { "" };
        app.push(ask.initial(&format!("{stem}{kind}.{}", choice.extension)));
        Ok(())
    };
    match names.iter().position(|name| *name == named) {
        Some(at) => return chosen(app, at),
        None if named.is_empty() => app.push(Picker::new("Export", rows, chosen)),
        None => {
            return Err(Error::new(format!("`{named}` is not a format"))
                .hint(format!("use {}", names.join(", "))));
        }
    }
    Ok(())
}

/// A trace of one conversation holds only the files that the user names.
fn ask_for_files(app: &mut App, order: ExportOptions, path: PathBuf) -> Result<()> {
    if path.as_os_str().is_empty() {
        return Err(Error::new("the export needs a name").hint("type a path, or press Esc"));
    }
    if order.format != TRACE || order.traces().iter().all(|it| it.conversation().is_none()) {
        return confirm_and_export(app, order, path);
    }
    app.push(Prompt::new("Files to keep too (globs, optional): ", move |app, globs| {
        let files = globs.split_whitespace().map(String::from).collect();
        confirm_and_export(app, ExportOptions { files, ..order.clone() }, path.clone())
    }));
    Ok(())
}

fn confirm_and_export(app: &mut App, mut order: ExportOptions, path: PathBuf) -> Result<()> {
    let mut warnings = Vec::new();
    if let Some(joined) = order.traces().iter().find_map(|view| order.joined(view)) {
        warnings.push(("warning", joined.warning()));
        order.with_joined = true;
    }
    if path.exists() {
        warnings.push(("warning", format!("{} exists, and will be replaced", path.display())));
    }
    if order.plaintext && order.traces().iter().any(|trace| trace.is_encrypted()) {
        warnings.push(("warning", "the trace is encrypted, and the export will not be".into()));
    }
    let write = move |app: &mut App| {
        let shown = path.display().to_string();
        let work = move |job: &_| watched(job, |watch| order.to_path(&path, watch));
        app.spawn(format!("Exporting {shown}"), work, move |app, exported| {
            let warnings = exported.warnings.iter().map(|warning| format!("; {warning}"));
            let holds = exported.holds.iter().map(|holds| format!("; it holds {holds}"));
            let remarks: String = holds.chain(warnings).collect();
            app.say(format!("Wrote {} to {shown}{remarks}", exported.what));
            Ok(())
        });
        Ok(())
    };
    if warnings.is_empty() {
        return write(app);
    }
    app.push(Confirm::new("Export?", warnings, write));
    Ok(())
}
