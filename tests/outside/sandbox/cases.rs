//! A case is committed, so what masking cannot vouch for is not readable in it.

use std::io::Write;

use super::*;

const CASE: &str = "evals/case.retake";
const ADD: &str = "eval add run.retake 2 -y -n 1 --name case --expect contains:Done";
const PICTURE: &str = r"printf '\211PNG\r\n\032\n%064d' 7";
const STRANGERS_KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// A repository after `setup`, in which a run of `script` has been recorded.
fn recorded(setup: &str, script: &str) -> (Machine, Mock) {
    let machine = Machine::new(Wall::Landlock);
    machine
        .sh(&format!("git init -q; echo crm > .gitignore; {setup}; git add .; git commit -qm One"));
    let model = model(vec![sh(script)]);
    machine.record(&model, &[]);
    (machine, model)
}

fn opens_for_a_stranger(machine: &mut Machine) -> bool {
    machine.sandbox.set("RETAKE_PLACEHOLDER_KEY", STRANGERS_KEY);
    let code = machine.retake(&format!("steps {CASE}")).code;
    machine.sandbox.set("RETAKE_PLACEHOLDER_KEY", "");
    code == 0
}

fn server_of_package() -> Mock {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("app/settings.py", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"DB_PASSWORD = 'Zk3vQ8pLm2Xw'\n").unwrap();
    let body = zip.finish().unwrap().into_inner();
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
    let response = [head.into_bytes(), body].concat();
    Mock::new(move |_| {
        let response = response.clone();
        Answer::Raw(Box::new(move |stream| drop(stream.write_all(&response))))
    })
}

#[test]
fn a_case_that_may_hold_a_secret_works_for_its_owner_and_opens_for_no_stranger() {
    let server = server_of_package();
    let download = format!("curl -s {}/app.zip | cksum", server.url);
    let picture = format!("{PICTURE} | base64 -w0");
    let commit = "echo DB_PASSWORD=$PW > app.ini; git add app.ini";
    for (setup, script, reason) in [
        ("echo 'Ann has asthma' > crm", "echo Bob >> crm", "crm, which is not in the repository"),
        ("true", "echo new > ~/state", "state, which is not in the repository"),
        ("true", &picture, "a picture"),
        ("true", &format!("{PICTURE} > shot.png"), "a picture"),
        ("true", &download, "the code of a download"),
        ("true", &format!("PW=hunter$((1+1))x; {commit}"), "the git id"),
    ] {
        let (mut machine, _model) = recorded(setup, script);
        machine.retake(ADD).expect(0).says("is encrypted").says(reason);
        assert!(!opens_for_a_stranger(&mut machine), "{reason}");
        machine.retake("eval run -y").expect(0);
    }
}

#[test]
fn an_ordinary_case_stays_readable() {
    let (mut machine, _model) = recorded("echo one > list", "echo two >> list; echo new > crm");
    assert!(!machine.retake(ADD).expect(0).stderr.contains("encrypted"));
    assert!(opens_for_a_stranger(&mut machine));
}

#[test]
fn an_encrypted_case_learns_its_noise_is_updated_and_runs_with_the_shared_key() {
    let (mut machine, _model) = recorded("echo Ann > crm", "echo Bob >> crm; date +n=%N");
    machine.retake(ADD).expect(0).says("noise rule");
    machine.retake("eval run --update -y").expect(0);
    assert!(!opens_for_a_stranger(&mut machine));

    let key = machine.retake("keys --placeholder").text();
    machine.sh("rm -r $RETAKE_HOME/*");
    let refused = machine.retake("eval run -y").expect(2).text();
    assert!(refused.contains("RETAKE_PLACEHOLDER_KEY"), "{refused}");
    machine.sandbox.set("RETAKE_PLACEHOLDER_KEY", key.trim());
    machine.retake("eval run -y").expect(0);
}

#[test]
fn plaintext_lasts_through_an_update_and_an_update_can_bring_the_first_picture() {
    for (flag, opens) in [("--plaintext", true), ("", false)] {
        let (mut machine, _model) = recorded("echo true > tool.sh", "sh tool.sh");
        machine.retake(&format!("{ADD} {flag}")).expect(0);
        machine.sandbox.write("tool.sh", format!("{PICTURE} > shot.png"));
        machine.retake("eval run --update -y").expect(0);
        assert_eq!(opens_for_a_stranger(&mut machine), opens);
    }
}
