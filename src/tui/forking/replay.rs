//! Running the command against its recording, once the user has agreed.

use super::outcome::report;
use super::watch::RunKind;
use crate::run::{Control, Plan, RerunOptions};
use crate::tui::kit::*;

pub fn ask(app: &mut App, word: &str) -> Result<()> {
    app.check_idle()?;
    let session = app.session()?;
    let (trace, branch) = (session.trace.clone(), session.branch.clone());
    let options = RerunOptions { no_sandbox: word == "no-sandbox", ..RerunOptions::default() };
    let work = move |_: &_| Plan::replay(&trace, branch.id, &options);
    app.spawn_quiet("plan of a replay", work, move |app, plan| {
        let title = format!("Replay {}", branch.name);
        app.push(Confirm::new(title, plan.preview.rows(), move |app| {
            let work = move |control: &Control| plan.run(None, control);
            app.watch(RunKind::Replay, work, |app, outcome| report(app, &outcome))
        }));
        Ok(())
    });
    Ok(())
}
