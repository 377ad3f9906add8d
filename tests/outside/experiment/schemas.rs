//! A schema is checked in full, or refused before anything runs.

use super::*;

fn answering(answer: serde_json::Value) -> (Sandbox, Mock) {
    let mock = Mock::new(move |_| Answer::text(answer.to_string()));
    (recorded(&mock), mock)
}

#[test]
fn a_response_format_is_checked_down_to_its_formats() {
    let (sandbox, _mock) = answering(json!({"departs": "next Tuesday"}));
    let trial = |departs| {
        let schema = json!({"properties": {"departs": departs}});
        let named = json!({"name": "flight", "strict": true, "schema": schema});
        sandbox.write("f.json", json!({"type": "json_schema", "json_schema": named}).to_string());
        one_trial(&sandbox, "model", "schema:@f.json")
    };
    assert_eq!(trial(json!({"type": "string"}))["state"], "passed");
    let outcome = trial(json!({"format": "date"}));
    assert_eq!(outcome["state"], "failed");
    assert!(outcome["reason"].to_string().contains("at /departs"), "{outcome}");
}

#[test]
fn a_faulty_schema_is_refused_and_nothing_is_fetched() {
    let (sandbox, mock) = answering(json!({}));
    sandbox.write("other.json", "{}");
    for schema in [
        json!({"type": "objetc"}),
        json!({"$ref": "#/$defs/Flihgt"}),
        json!({"$ref": format!("{}/schema.json", mock.url)}),
        json!({"$ref": format!("file://{}", sandbox.path("other.json").display())}),
    ] {
        let args = ["trials", "run.retake", "2", "-y", "--expect", &format!("schema:{schema}")];
        sandbox.run(&args).expect(2).says("the schema cannot be checked");
    }
    assert!(mock.take().is_empty());
}
