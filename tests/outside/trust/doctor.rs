use super::*;
use crate::tui::driver::Tui;

#[test]
fn a_sound_set_up_passes_and_the_debug_log_tells_of_each_call() {
    let (mut sandbox, mock) = (Sandbox::new(), Mock::broker());
    sandbox.set("RETAKE_LOG", "debug.log");
    sandbox.record(TRACE, &mock, &agent(&[]));
    assert_eq!(sandbox.read("debug.log").matches("/chat/completions").count() % 3, 0);
    assert!(sandbox.read("debug.log").contains("/chat/completions"));
    let report = sandbox.run(&["doctor", TRACE]).expect(0).text();
    assert!(report.contains("has 3 model calls") && !report.contains("warning"), "{report}");
    Tui::start(&sandbox, &[TRACE]).command("doctor").sees("has 3 model calls").press("esc").quit();
}

#[test]
fn it_says_why_nothing_was_recorded() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    let code = "# proxy='http://old'\nOpenAI(base_url=URL)\nhttpx.Client(proxy=\"http://x\")\n";
    sandbox.write("src/agent.py", code);
    sandbox.write("src/main.go", "client := &http.Client{Transport: &http.Transport{}}\n");
    for (script, why) in [("true", "no request reached the proxy"), ("exit 7", "code 7")] {
        sandbox.run(&["record", "--upstream", &mock.url, "--", "sh", "-c", script]);
        let report = sandbox.run(&["doctor"]).expect(1).text();
        let causes = ["proxy of its own: src/agent.py:3\n", "src/main.go:1\n", why];
        assert!(causes.iter().all(|cause| report.contains(cause)), "{report}");
    }
}

#[test]
fn broken_settings_and_an_unwritable_log_are_errors() {
    let mut sandbox = Sandbox::new();
    sandbox.write("../home/config.toml", "[encryption");
    sandbox.set("RETAKE_LOG", "missing/debug.log");
    sandbox.set("OPENAI_BASE_URL", "gateway.example");
    let findings = sandbox.run(&["doctor", "--json"]).expect(1).rows()[0]["findings"].to_string();
    assert_eq!(findings.matches(r#""level":"error""#).count(), 3, "{findings}");
}
