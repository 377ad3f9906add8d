//! A time may differ only if it was the time of the recording, and is now the time of the rerun.

use super::agent::time_in;
use super::*;

const MAY: &str = "2031-05-20T09:00:00Z";
const NOVEMBER: &str = "2031-11-02T21:45:00Z";
const NOW: &str = "<now %Y-%m-%dT%H:%M:%SZ>";
/// A week and a few hours, so that every field of a time changes.
const LATER: i64 = 8 * DAY + 4 * 3600 + 17 * 60 + 23;

fn flight(departure: &str) -> Value {
    one_lookup("You book flights.", "When is my flight?", &format!("departs {departure}"))
}

fn dated(prompt: &str) -> Value {
    one_lookup(prompt, "Plan my day.", "nothing is due")
}

#[test]
fn a_changed_departure_time_fails_an_offline_eval() {
    let project = Project::recorded(flight(MAY));
    project.add_case(&[]);
    project.assert_eval_passes();
    project.change(MAY, NOVEMBER);
    let result = project.assert_eval_fails_at("/messages/3/content");
    assert!(result["divergence"]["actual"].as_str().unwrap().contains(NOVEMBER), "{result}");
    project.assert_no_live_call();
}

#[test]
fn a_live_eval_shows_the_model_the_changed_departure_time() {
    let project = Project::recorded_with(echoing_model(), flight(MAY));
    project.add_case_from(TRACE, "case", "contains:2031-05-20", &[]);
    assert_eq!(outcome(project.eval(&["--live"]), 0)["live"]["passed"], 3);
    project.mock.take();

    project.change(MAY, NOVEMBER);
    let ran = project.eval(&["--live"]);
    let seen = project.mock.take();
    let results: Vec<_> = seen.iter().flat_map(|seen| seen.said("tool")).collect();
    assert_eq!(results, [format!("departs {NOVEMBER}").as_str(); 3]);
    assert_eq!(outcome(ran, 1)["live"]["failed"], 3);
}

#[test]
fn a_changed_time_in_the_users_words_stops_even_a_plain_replay() {
    for (old, new) in [(MAY, NOVEMBER), ("09:00:00", "21:45:00")] {
        let task = format!("Wake me at {old}");
        let project = Project::recorded(one_lookup("You set alarms.", &task, "done"));
        project.replay(&[]).expect(0);
        project.change(old, new);
        assert_eq!(divergence(project.replay(&[]))["path"], "/messages/1/content");
    }
}

#[test]
fn a_time_is_data_unless_it_is_the_present_in_both_runs() {
    for (old, new) in [(NOW, MAY), (MAY, NOW)] {
        let project = Project::recorded(flight(old));
        project.replay(&["--strict"]).expect(0);
        project.change(old, new);
        assert_eq!(divergence(project.replay(&["--strict"]))["path"], "/messages/3/content");
    }
}

#[test]
fn a_date_near_today_is_still_data() {
    let [tomorrow, yesterday] = [DAY, -DAY].map(|shift| time_in(shift, "%Y-%m-%d"));
    let project = Project::recorded(dated(&format!("Deliver on {tomorrow}.")));
    project.change(&tomorrow, &yesterday);
    assert_eq!(divergence(project.replay(&[]))["path"], "/messages/0/content");
}

#[test]
fn a_changed_time_in_a_hooked_tools_arguments_is_a_divergence_and_a_clock_is_not() {
    let mut project = Project::recorded(json!([
        {"system": "You book flights."},
        {"say": "Book it."},
        {"hook": "book", "arguments": {"departs": MAY, "booked": NOW}, "result": "seat 4"},
    ]));
    project.shift_clock(LATER);
    project.replay(&["--strict"]).expect(0);
    assert_eq!(project.noted("got"), ["seat 4"]);
    project.change(MAY, NOVEMBER);
    divergence(project.replay(&[]));
    assert_eq!(project.diary(), ["start", "answer Noted."]);
}

#[test]
fn todays_date_in_other_spellings_replays_a_week_later() {
    for format in ["%m/%d/%Y", "%A %-d %B"] {
        let mut project = Project::recorded(dated(&format!("Today is <now {format}>.")));
        project.shift_clock(7 * DAY);
        let replay = outcome(project.replay(&[]), 0);
        assert_eq!([&replay["replayed_calls"], &replay["inexact_calls"]], [2, 2], "{format}");
        project.assert_no_live_call();
    }
}

#[test]
fn clocks_in_any_part_of_a_request_pass_a_later_eval_that_has_learned_nothing() {
    let mut project = Project::recorded(one_lookup(
        "Date: <now %d.%m.%Y>; local time: <now %-I:%M %p>; as of <now %B %-d, %Y>.",
        "Sent <now %a, %d %b %Y %H:%M:%S +0000>: what is new?",
        "fetched=<now %s> file=report_<now %Y%m%d_%H%M%S>.csv",
    ));
    project.add_case(&[]);
    project.shift_clock(LATER);
    project.assert_eval_passes();
    project.replay(&["--strict"]).expect(0);
}

#[test]
fn a_clock_that_changes_its_spelling_is_a_change_of_the_agent() {
    let mut project = Project::recorded(dated("Today is <now %Y-%m-%d>."));
    project.shift_clock(7 * DAY);
    project.replay(&[]).expect(0);
    project.change("%Y-%m-%d", "%B %d, %Y");
    assert_eq!(divergence(project.replay(&[]))["path"], "/messages/0/content");
}

#[test]
fn a_clock_does_not_excuse_a_date_beside_it() {
    let mut project = Project::recorded(dated("Today is <now %m/%d/%Y>; pay by 05/20/2031."));
    project.shift_clock(7 * DAY);
    project.replay(&[]).expect(0);
    project.change("05/20/2031", "05/27/2031");
    assert_eq!(divergence(project.replay(&[]))["path"], "/messages/0/content");
}

/// Adds a case of another agent, which was recorded `shift` seconds from now. Cases run in the
/// order of their names.
fn add_neighbour(project: &mut Project, name: &str, shift: i64) {
    let (trace, script) = (format!("{name}.retake"), format!("{name}.json"));
    project.sandbox.write(&script, dated("Today is <now %Y-%m-%d>.").to_string());
    project.shift_clock(shift);
    project.record_into(&trace, &script, &[]);
    project.add_case_from(&trace, name, "contains:Noted", &[]);
    project.shift_clock(0);
}

fn statuses(ran: Ran) -> Vec<String> {
    let status = |row: &Value| format!("{} {}", row["case"], row["status"]).replace('"', "");
    let mut statuses: Vec<_> = ran.rows().iter().map(status).collect();
    statuses.sort();
    statuses
}

#[test]
fn a_changed_date_fails_beside_a_case_that_was_recorded_on_that_date() {
    let [today, next_month] = [0, 30 * DAY].map(|shift| time_in(shift, "%Y-%m-%d"));
    let mut project = Project::recorded(dated(&format!("Deliver on {today}.")));
    project.add_case(&[]);
    add_neighbour(&mut project, "before", 30 * DAY);
    project.change(&today, &next_month);
    assert_eq!(statuses(project.eval(&[CASE])), ["case failed"]);
    assert_eq!(statuses(project.eval(&[])), ["before passed", "case failed"]);
}

#[test]
fn a_date_that_became_today_fails_beside_a_case_that_was_recorded_on_the_old_date() {
    let last_month = time_in(-30 * DAY, "%Y-%m-%d");
    let mut project = Project::recorded(dated(&format!("You joined on {last_month}.")));
    project.add_case(&[]);
    add_neighbour(&mut project, "before", -30 * DAY);
    project.change(&last_month, "<now %Y-%m-%d>");
    assert_eq!(statuses(project.eval(&[])), ["before passed", "case failed"]);
}

#[test]
fn cases_that_were_recorded_on_different_days_all_pass_together() {
    let mut project = Project::new(quiet_model(), json!([]));
    for (name, days) in [("a", -400), ("b", -30), ("c", 0)] {
        add_neighbour(&mut project, name, days * DAY);
    }
    project.shift_clock(7 * DAY);
    assert_eq!(statuses(project.eval(&[]).expect(0)), ["a passed", "b passed", "c passed"]);
}
