//! Verifying, sealing, repairing, redacting and encrypting the open trace.

mod keys;
mod report;

use std::path::{Path, PathBuf};

pub(super) use self::keys::with_key;
use self::report::Report;
use super::kit::*;
use crate::secrets::Patterns;
use crate::store::{self, Expected, Signer, Trace};
use crate::workspace::redaction::Redaction;

pub const FEATURE: Feature = Feature {
    actions: &[
        Action::new("verify", &[], "Check the trace for damage and tampering", verify)
            .argument("[SIGNER|DIGEST]"),
        Action::new("seal", &[], "Sign all that the trace holds now", seal),
        Action::new("repair", &[], "Save what is intact into a new trace", repair),
        Action::new(
            "redact",
            &[],
            "Write a copy without secrets, e-mail addresses, phone numbers, media and REGEX",
            |app, regex| redact(app, regex, false),
        )
        .argument("[REGEX]"),
        Action::new(
            "redact-text",
            &[],
            "Write such a copy that keeps pictures, sound and PDFs",
            |app, regex| redact(app, regex, true),
        )
        .argument("[REGEX]"),
        Action::new("encrypt", &[], "Encrypt the trace, or give it a new key", keys::encrypt)
            .argument("[RECIPIENT…]"),
        Action::new("decrypt", &[], "Remove the trace's encryption", keys::decrypt),
        Action::new("doctor", &[], "Check the set-up, and say why nothing was recorded", doctor),
    ],
    // A question on the raw terminal would garble the screen: `with_key` asks instead.
    on_start: |_| _ = store::keys::set_prompt(None),
    ..Feature::titled("Privacy and integrity")
};

fn verify(app: &mut App, expected: &str) -> Result<()> {
    let path = app.session()?.trace.path().to_owned();
    let given = (!expected.is_empty()).then(|| expected.to_owned());
    let expected = if expected.contains(':') {
        Expected { signer: given, digest: None }
    } else {
        Expected { signer: None, digest: given }
    };
    app.spawn(
        "verifying",
        move |_| store::verify(&path, &expected),
        |app, verified| {
            let title = if verified.ok { "Verified" } else { "Not verified" };
            let report = Report::new(title, verified.rows());
            app.push(match verified.fault.and_then(|fault| fault.among.into_iter().next()) {
                Some(steps) => report.on_enter("go there", move |app| {
                    let branch = app.session()?.trace.pick_branch(Some(&steps.branch))?.id;
                    app.jump(branch, steps.first)
                }),
                None => report,
            });
            Ok(())
        },
    );
    Ok(())
}

fn seal(app: &mut App, _: &str) -> Result<()> {
    let path = app.writable()?.path().to_owned();
    let signer = Signer::own()?;
    let rows = [("trace", path.display().to_string()), ("signer", signer.name())];
    app.push(Confirm::new("Seal all that the trace holds now?", rows, move |app| {
        app.spawn(
            "sealing",
            move |_| store::seal(&path, &signer),
            |app, seal| {
                let advice = "Keep this digest elsewhere: only it shows a cut or replaced trace.";
                let rows = vec![("seal", seal.digest.clone()), ("", advice.into())];
                let copy = move |app: &mut App| app.copy(&seal.digest);
                app.push(Report::new("Sealed", rows).on_enter("copy the digest", copy));
                Ok(())
            },
        );
        Ok(())
    }));
    Ok(())
}

fn repair(app: &mut App, _: &str) -> Result<()> {
    let path = app.session()?.trace.path().to_owned();
    app.spawn(
        "repairing",
        move |_| store::repair(&path, &store::sibling(&path, "repaired")),
        |app, repaired| offer_to_open(app, "Repaired", repaired.rows(), repaired.output),
    );
    Ok(())
}

fn redact(app: &mut App, regex: &str, keep_media: bool) -> Result<()> {
    let view = app.session()?.view.clone();
    let regexes = if regex.is_empty() { Vec::new() } else { vec![regex.to_owned()] };
    // A copy for sharing goes where the user works, not into the workspace.
    let name = Path::new(view.path().file_name().unwrap_or_default());
    let redaction = Redaction {
        branches: view.branches().iter().map(|branch| branch.id).collect(),
        patterns: Patterns { email: true, phone: true, regexes, keep_media },
        output: store::sibling(name, "redacted"),
        protection: view.protection(),
        view,
    };
    let joined = redaction.joined();
    let write = move |app: &mut App| {
        app.spawn(
            "redacting",
            move |_| redaction.write(joined.is_some()),
            |app, copy| offer_to_open(app, "Redacted", copy.rows, copy.redacted.output),
        );
        Ok(())
    };
    let Some(joined) = joined else { return write(app) };
    app.push(Confirm::new("Write the copy?", [("warning", joined.warning())], write));
    Ok(())
}

fn doctor(app: &mut App, _: &str) -> Result<()> {
    let trace = app.session().ok().map(|session| session.trace.clone());
    let workspace = app.workspace.clone();
    app.spawn(
        "checking the set-up",
        move |_| Ok(crate::doctor::examine(trace, workspace.as_deref())),
        |app, diagnosis| {
            app.push(Report::new("Set-up", diagnosis.rows()));
            Ok(())
        },
    );
    Ok(())
}

fn offer_to_open(
    app: &mut App,
    title: &'static str,
    rows: report::Rows,
    copy: PathBuf,
) -> Result<()> {
    let open = move |app: &mut App| app.open(Trace::open(&copy)?, None, None);
    app.push(Report::new(title, rows).on_enter("open the copy", open));
    Ok(())
}
