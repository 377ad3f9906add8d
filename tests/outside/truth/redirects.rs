//! An agent that follows a redirect stays behind the proxy, in the recording and in a replay.

use super::*;
use crate::support::KEY;

fn redirect(status: u16, location: &str) -> Answer {
    respond(status, &format!("location: {location}\r\n"), json!({}))
}

fn download() -> Value {
    json!([{"post": "/old", "body": {"file": 1}}])
}

/// A server that sends every request on to `location`.
fn moved_to(status: u16, location: String) -> Mock {
    Mock::new(move |_| redirect(status, &location))
}

fn archive() -> Mock {
    Mock::new(|_| respond(200, "", json!("the file")))
}

#[track_caller]
fn assert_replays_offline(project: &Project, others: &[&Mock]) {
    project.replay(&[]).expect(0);
    assert_eq!(project.noted("response"), [r#"200 "the file""#]);
    project.assert_no_live_call();
    others.iter().copied().for_each(assert_untouched);
}

#[test]
fn a_redirect_to_another_server_is_recorded_and_replayed() {
    let archive = archive();
    let location = format!("{}/new?part=2", archive.url);
    let project = Project::new(moved_to(307, location), download());
    let (_, diary) = project.record(&[]);
    assert_eq!(lines_after("response", &diary), [r#"200 "the file""#]);
    let seen = archive.take();
    assert_eq!((seen.len(), seen[0].http.target()), (1, "/v1/new?part=2"));
    assert_eq!(seen[0].json, json!({"file": 1}));
    assert_replays_offline(&project, &[&archive]);
}

#[test]
fn a_redirect_within_one_server_keeps_the_key_however_its_location_is_written() {
    for (location, target) in
        [("new", "/v1/new"), ("/v2/new", "/v2/new"), ("http://HOST/v1/new", "/v1/new")]
    {
        let mock = Mock::new(move |seen| match seen.http.target() {
            "/v1/old" => {
                redirect(308, &location.replace("HOST", seen.http.header("host").unwrap()))
            }
            _ => respond(200, "", json!("the file")),
        });
        let project = Project::new(mock, download());
        let (seen, _) = project.record(&[]);
        let targets: Vec<_> = seen.iter().map(|seen| seen.http.target()).collect();
        assert_eq!(targets, ["/v1/old", target]);
        assert_eq!(seen[1].http.header("authorization"), Some(&*format!("Bearer {KEY}")));
        assert_replays_offline(&project, &[]);
    }
}

#[test]
fn a_chain_of_redirects_replays() {
    let archive = archive();
    let mirror = moved_to(301, format!("{}/new", archive.url));
    let project = Project::new(moved_to(302, format!("{}/next", mirror.url)), download());
    project.record(&[]);
    assert_eq!([mirror.take().len(), archive.take().len()], [1, 1]);
    assert_replays_offline(&project, &[&mirror, &archive]);
}

#[test]
fn a_redirected_model_call_is_recorded_and_its_key_stays_with_the_first_server() {
    let model = quiet_model();
    let gateway = moved_to(307, format!("{}/chat/completions", model.url));
    let project = Project::new(gateway, json!([model_call("OPENAI_BASE_URL", "Hello.")]));
    let (at_gateway, diary) = project.record(&[]);
    let location = &lines_after("location", &diary)[0];
    assert!(!location.starts_with(model.url.trim_end_matches("v1")), "{location}");
    assert!(at_gateway[0].http.header("authorization").is_some());
    let passed_on = format!("{:?}", model.take()[0].http.headers);
    assert!(!passed_on.contains(KEY), "{passed_on}");

    let steps = project.sandbox.rows(&["steps", TRACE]);
    assert!(steps.iter().any(|step| step["summary"] == "Noted."), "{steps:?}");
    project.replay(&[]).expect(0);
    assert!(project.noted("response")[0].contains("Noted."));
    project.assert_no_live_call();
    assert_untouched(&model);
}
