//! A rerun says what it will do, and its log says why it did so.

use super::*;

fn story() -> Project {
    Project::recorded(one_lookup("Help.", "Find my parcel.", "in Lyon"))
}

fn dry_run(project: &Project, more: &[&str]) -> Ran {
    let before = std::fs::read(project.sandbox.path(TRACE)).unwrap();
    let ran = project.sandbox.run(&[&["replay", TRACE, "--dry-run"], more].concat()).expect(0);
    assert_eq!(project.diary(), [""; 0]);
    project.assert_no_live_call();
    assert!(std::fs::read(project.sandbox.path(TRACE)).unwrap() == before, "the trace changed");
    ran
}

#[test]
fn a_dry_run_of_a_replay_shows_the_command_and_runs_nothing() {
    let preview = dry_run(&story(), &[]).text();
    assert!(preview.contains("truth::agent::scripted") && preview.contains("lookup"), "{preview}");
}

#[test]
fn a_dry_run_of_a_replay_prints_its_preview_as_json() {
    let preview = outcome(dry_run(&story(), &["--json"]), 0);
    assert_eq!(preview["command"], json!(agent::command(SCRIPT)));
    assert_eq!(preview["goes_live_on_divergence"], false);
}

#[test]
fn a_dry_run_runs_nothing_even_with_consent_to_go_live() {
    let project = story();
    project.change("my parcel", "my keys");
    let preview = outcome(dry_run(&project, &["--yes", "--on-diverge", "live", "--json"]), 0);
    assert_eq!(preview["goes_live_on_divergence"], true);
    let server = project.mock.url.trim_end_matches("/v1");
    assert!(preview["upstreams"].to_string().contains(server), "{preview}");
}

/// Runs `rerun` with the log on, and returns what became of each call, with the reason.
fn decisions(mut project: Project, rerun: impl Fn(&Project)) -> (Vec<&'static str>, Vec<String>) {
    let file = project.sandbox.path("../log.txt");
    project.sandbox.set("RETAKE_LOG", file.to_str().unwrap());
    rerun(&project);
    let log = project.sandbox.read("../log.txt");
    assert!(!log.contains(crate::support::KEY), "{log}");
    let decision = |line: &str| {
        ["replayed", "sent", "stopped"].into_iter().find_map(|word| {
            let (_, reason) = line.split_once(&format!("{word}, because"))?;
            assert!(!reason.trim().is_empty(), "{line}");
            Some((word, reason.to_owned()))
        })
    };
    log.lines().filter_map(decision).unzip()
}

#[test]
fn the_log_says_of_each_call_of_a_replay_why_it_was_replayed() {
    let (fates, _) = decisions(story(), |project| drop(project.replay(&[]).expect(0)));
    assert_eq!(fates, ["replayed", "replayed"]);
}

#[test]
fn the_log_says_where_a_fork_went_live() {
    let fork = |project: &Project| drop(project.fork(3, &["--result", "lost"]).expect(0));
    let (fates, reasons) = decisions(story(), fork);
    assert_eq!(fates, ["replayed", "sent"]);
    assert_ne!(reasons[0], reasons[1]);
}

#[test]
fn the_log_says_which_call_stopped_a_replay() {
    let project = story();
    project.change("in Lyon", "in Paris");
    let (fates, _) = decisions(project, |project| drop(project.replay(&["--strict"]).expect(1)));
    assert_eq!(fates, ["replayed", "stopped"]);
}

#[test]
fn the_log_explains_a_request_that_is_no_model_call_too() {
    let project = Project::recorded(json!([{"post": "/embeddings", "body": {"input": "a"}}]));
    let (fates, _) = decisions(project, |project| drop(project.replay(&[]).expect(0)));
    assert_eq!(fates, ["replayed"]);
}
