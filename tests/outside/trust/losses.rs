//! No command loses a run or a user's file, and none keeps quiet about a loss.

use super::*;
use crate::support::Answer;
#[cfg(target_os = "linux")]
use crate::support::BINARY;

/// The path in "the whole run was saved in PATH".
fn rescued(ran: &Ran) -> &str {
    ran.stderr.split("was saved in ").nth(1).expect(&ran.stderr).lines().next().unwrap()
}

#[test]
fn the_only_copy_is_not_encrypted_to_others_alone() {
    let ((sandbox, _mock), colleague) = (recorded(&[]), Sandbox::new());
    let key = colleague.json(&["keys"])["recipient"].as_str().unwrap().to_owned();
    for command in ["encrypt", "rekey"] {
        let before = std::fs::read(sandbox.path(TRACE)).unwrap();
        sandbox.run(&[command, TRACE, "--recipient", &key]).expect(2).says("is you");
        assert!(std::fs::read(sandbox.path(TRACE)).unwrap() == before);
        sandbox.run(&[command, TRACE, "--recipient", &key, "-o", command]).expect(0);
        colleague.run(&["steps", sandbox.path(command).to_str().unwrap()]).expect(0);
        let own = sandbox.json(&["keys"])["recipient"].as_str().unwrap().to_owned();
        sandbox.run(&[command, TRACE, "--recipient", &key, "--recipient", &own]).expect(0);
    }
}

#[test]
fn a_run_whose_file_is_removed_or_replaced_is_saved_elsewhere() {
    for replacement in [None, Some("something else")] {
        let (sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("Noted.")));
        let recorder = Recorder::start(&sandbox, &["--upstream", &mock.url]);
        recorder.ask(&[], "before");
        std::fs::remove_file(sandbox.path(TRACE)).unwrap();
        replacement.inspect(|text| sandbox.write(TRACE, text));
        recorder.ask(&[], "after");
        let ran = recorder.finish().expect(2);
        assert_eq!(sandbox.json(&["info", rescued(&ran)])["model_calls"], 2);
        sandbox.run(&["verify", rescued(&ran)]).expect(0);
        assert_eq!(std::fs::read_to_string(sandbox.path(TRACE)).ok().as_deref(), replacement);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_on_a_disk_that_stays_full_is_saved_elsewhere_and_its_first_part_verifies() {
    let (sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("Noted.")));
    let mounts = |script: &str| {
        let mut command = Command::new("unshare");
        let script = format!("mount -t tmpfs -o size=64k none small && {script}");
        command.args(["-rm", "sh", "-c", &script, "sh"]).current_dir(sandbox.folder());
        command.env_clear().envs(sandbox.env.clone()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    };
    std::fs::create_dir(sandbox.path("small")).unwrap();
    if !mounts("true").output().is_ok_and(|it| it.status.success()) {
        return eprintln!("skipped: a small disk needs user namespaces");
    }
    let mut limited = mounts(r#"{ "$@"; code=$?; cp small/run.retake .; exit $code; }"#);
    limited.args([BINARY, "record", "-o", "small/run.retake", "--upstream", &mock.url]).args(IDLER);
    let recorder = Recorder::spawn(&sandbox, limited);
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        recorder.ask(&[], &(0..8000).map(|_| rng.alphanumeric()).collect::<String>());
    }
    let ran = recorder.finish().expect(2);
    assert_eq!(sandbox.json(&["info", rescued(&ran)])["model_calls"], 20);
    sandbox.run(&["verify", rescued(&ran)]).expect(0);
    sandbox.run(&["verify", TRACE]).expect(0);
    let own = sandbox.json(&["keys"])["recipient"].as_str().unwrap().to_owned();
    sandbox.run(&["encrypt", TRACE, "--recipient", &own]).expect(0);
}

#[test]
fn an_export_or_a_report_replaces_an_earlier_one_and_no_other_file() {
    let (sandbox, _mock) = recorded(&[]);
    sandbox.write("agent.py", "print('mine')");
    sandbox.run(&["eval", "add", TRACE, "2", "--expect", "calls:place_order", "--yes"]).expect(0);
    let mut commands = vec![vec!["eval", "run", "--yes", "--junit"]];
    for format in ["json", "messages", "otlp", "html", "markdown"] {
        commands.push(vec!["export", TRACE, "--format", format, "-o"]);
    }
    for command in commands {
        sandbox.run(&[&command[..], &["agent.py"]].concat()).expect(2).says("not an earlier");
        assert_eq!(sandbox.read("agent.py"), "print('mine')");
        for _ in 0..2 {
            sandbox.run(&[&command[..], &["out"]].concat()).expect(0);
        }
    }
}

#[test]
fn training_data_of_the_users_own_or_that_the_user_has_added_to_is_not_replaced() {
    let (sandbox, _mock) = recorded(&[]);
    let export = |file| sandbox.run(&["export", TRACE, "--format", "messages", "-o", file]);
    export("train.jsonl").expect(0);
    let own = r#"{"messages":[{"role":"user","content":"Mine."}]}"#;
    for (file, content) in
        [("own.jsonl", own.into()), ("train.jsonl", sandbox.read("train.jsonl") + own)]
    {
        sandbox.write(file, &content);
        export(file).expect(2).says("not an earlier export");
        assert_eq!(sandbox.read(file), content);
    }
}

#[test]
fn pruning_spares_a_sealed_trace() {
    let sandbox = Sandbox::new();
    let traces = || {
        let files = all_files(&sandbox).into_iter();
        files.filter(|it| it.extension().is_some_and(|it| it == "retake")).collect::<Vec<_>>()
    };
    sandbox.run(&["record", "--", "true"]).expect(0);
    let sealed = traces();
    sandbox.run(&["seal", sealed[0].to_str().unwrap()]).expect(0);
    sandbox.run(&["record", "--", "echo"]).expect(0);
    assert_eq!(traces().len(), 2);
    sandbox.run(&["workspace", "prune", "--keep", "0", "--yes"]).expect(0);
    assert_eq!(traces(), sealed);
}

#[test]
fn every_command_that_reads_a_damaged_trace_says_so() {
    let sandbox = Sandbox::new();
    three_questions(&sandbox, &[]);
    damage(&sandbox, 1);
    let commands: [&[&str]; 5] = [
        &["info", TRACE],
        &["search", "third", TRACE],
        &["steps", TRACE],
        &["export", TRACE],
        &["findings", TRACE],
    ];
    for command in commands {
        sandbox.run(command).says("damaged");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_of_small_values_is_refused_before_it_takes_the_memory() {
    let sandbox = Sandbox::new();
    let sound = json!({"messages": [{"role": "user", "content": "hi"}]});
    let line = format!(r#"{{"messages":[],"extra":[{}0]}}"#, "[1],".repeat(2_500_000));
    sandbox.write("log.jsonl", format!("{sound}\n{line}\n{sound}\n"));
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -d 300000 && exec "$@""#, "sh", BINARY, "import", "log.jsonl"]);
    limited.args(["-o", TRACE]).current_dir(sandbox.folder()).env_clear().envs(sandbox.env.clone());
    Ran::from(limited.output().unwrap()).expect(0).says("line 2").says("too many small values");
    assert_eq!(sandbox.json(&["info", TRACE])["branches"].as_array().unwrap().len(), 2);
}
