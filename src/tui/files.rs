//! The files that a branch changed, and the ways to take them out.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::kit::*;
use crate::base::lock;
use crate::run::{ChangedFile, Control, Event, changed_files, check_out, whole_patch};

pub const FEATURE: Feature = Feature {
    actions: &[
        Action::new("files", &[], "The files that this branch changed", list),
        Action::new("patch", &[], "Save those changes as a patch", save_patch).argument("FILE"),
        Action::new("checkout", &[], "Write the folder as it was after this step", checkout)
            .argument("DIR"),
    ],
    ..Feature::titled("Files")
};

fn item(file: ChangedFile) -> Item {
    let title = vec![dim(format!("{:9}", file.change)), span(&file.path, theme().state)];
    let mut item = Item::heading(title).aside(dim(file.describe()));
    if let Some(step) = file.steps.last() {
        item = item.link(Link::Step(*step));
    }
    item.children(file.patch.map(|patch| Item::code(patch, "diff")))
}

fn list(app: &mut App, _: &str) -> Result<()> {
    let Selection { trace, branch, .. } = app.selection()?;
    let title = format!("Files that {} changed", branch.name);
    app.spawn(
        "reading the files",
        move |_| changed_files(&trace, &branch, false),
        |app, files| {
            match files.is_empty() {
                true => app.say("This branch changed no file"),
                false => {
                    app.push(Viewer::full_screen(title, files.into_iter().map(item).collect()))
                }
            }
            Ok(())
        },
    );
    Ok(())
}

/// Asks for the path if the command came without one.
fn has_path(
    app: &mut App,
    typed: &str,
    label: &str,
    again: fn(&mut App, &str) -> Result<()>,
) -> bool {
    if typed.is_empty() {
        app.push(Prompt::new(
            label,
            move |app, typed| if typed.is_empty() { Ok(()) } else { again(app, typed) },
        ));
    }
    !typed.is_empty()
}

fn save_patch(app: &mut App, typed: &str) -> Result<()> {
    if !has_path(app, typed, "Save the patch as: ", save_patch) {
        return Ok(());
    }
    let (Selection { trace, branch, .. }, file) =
        (app.selection()?, PathBuf::from(expand_home(typed)));
    let said = format!("Wrote {}", file.display());
    let work = move |_: &_| {
        let (patch, gaps) = whole_patch(&trace, &changed_files(&trace, &branch, false)?);
        let written =
            std::fs::File::create_new(&file).and_then(|mut new| new.write_all(patch.as_bytes()));
        written.map(|()| gaps).map_err(|cause| Error::file("write", &file, &cause))
    };
    app.spawn("writing the patch", work, move |app, gaps| report(app, said, gaps));
    Ok(())
}

fn checkout(app: &mut App, typed: &str) -> Result<()> {
    if !has_path(app, typed, "Check out into the new folder: ", checkout) {
        return Ok(());
    }
    let (Selection { trace, branch, number, .. }, folder) =
        (app.selection()?, PathBuf::from(expand_home(typed)));
    let said = format!("{} has the files as they were after step {number}", folder.display());
    let work = move |_: &_| {
        let warnings = Arc::new(Mutex::new(Vec::new()));
        let heard = warnings.clone();
        let listener = Arc::new(move |event| {
            if let Event::Warning(warning) = event {
                lock(&heard).push(warning.to_string());
            }
        });
        check_out(
            &trace,
            &branch,
            number,
            &folder,
            &Control { listener, ..Control::silent(Default::default()) },
        )?;
        Ok(std::mem::take(&mut *lock(&warnings)))
    };
    app.spawn("checking out", work, move |app, warnings| report(app, said, warnings));
    Ok(())
}

fn report(app: &mut App, said: String, warnings: Vec<String>) -> Result<()> {
    app.say(said);
    warnings.into_iter().for_each(|warning| app.warn(warning));
    Ok(())
}
