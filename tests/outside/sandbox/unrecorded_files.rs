//! A script may change a file outside the project unseen. A fork that reads that file gets no verdict.

use super::*;
use crate::support::wait_for;

const FORK: &str = "fork run.retake 2 -y";
const STALE: &str = "changed during the recording and cannot be set back";

/// Records a run of `script`. No argument names a file, since the script is in one of its own.
fn record_script(machine: &Machine, script: &str) -> Mock {
    machine.sandbox.write("job", script);
    let model = model(vec![sh("sh job")]);
    machine.record(&model, &[]);
    model
}

#[test]
fn a_fork_that_reads_what_a_script_changed_fails_until_the_file_is_named() {
    under_both_walls(|machine| {
        let ledger = machine.sh("echo 100 > ~/ledger; realpath ~/ledger");
        let model = record_script(&machine, "echo -10 >> ~/ledger; cat ~/ledger");
        let flag = format!("--current {}", ledger.trim());
        machine.retake(FORK).expect(1).says(STALE).says(&flag);
        let trials = machine.retake("--json trials run.retake 2 -n 2 -y --expect contains:Done");
        assert_eq!(trials.expect(1).rows()[0]["errored"], 2);
        machine.retake("eval add run.retake 2 -y -n 1 --expect contains:Done");
        assert!(machine.retake("eval run --live -y").expect(1).text().contains(STALE));

        // A change after the recording does not hide the recording's own.
        machine.sh("echo 100 > ~/ledger");
        machine.retake(FORK).expect(1).says(STALE);
        model.take();
        machine.retake(&format!("{FORK} {flag}")).expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["100\n-10\n"]);
        assert_eq!(machine.sh("cat ~/ledger"), "100\n");
    });
}

#[test]
fn what_a_frozen_call_wrote_is_noticed_when_a_new_call_reads_or_lists_it() {
    under_both_walls(|mut machine| {
        machine.subfolder = "../user";
        machine.sh("mkdir docs; echo old > docs/older");
        let model = model(vec![sh("true"), sh("cd docs; echo later > notes")]);
        machine.record(&model, &["HOOKED=1"]);
        let fork = |script: &str| {
            let arguments = json!({"script": format!("cd docs; {script}")});
            machine.retake(&format!("fork run.retake 3 -y --args '{arguments}'"))
        };
        fork("cat older").expect(0);
        fork("cat notes").expect(1).says("docs/notes");
        fork("ls").expect(1).says("docs/notes");
    });
}

#[test]
fn each_way_to_meet_the_change_fails_the_fork_and_its_hint_works() {
    let scripts = [
        "ls ~/inbox; rm ~/inbox/order",
        "ls ~/inbox/o*; rm ~/inbox/order; echo ran > ~/inbox/run.log",
        "cat ~/inbox/order; : > ~/inbox/order",
        "ls ~/inbox; mkdir -p ~/inbox/done",
        "mv ~/'a [1]' ~/.old; (cat ~/.old; echo more) > ~/'a [1]'",
        "cd ~/other; git rev-list --count HEAD; git commit -qm More --allow-empty",
    ];
    for script in scripts {
        under_both_walls(|machine| {
            machine.sh("cd; mkdir inbox other; echo tea > inbox/order; echo one > 'a [1]'
                cd other; git init -q; git commit -qm First --allow-empty");
            record_script(&machine, script);
            let failed = machine.retake(FORK).expect(1).says(STALE);
            let flags =
                failed.stderr.split(", and add ").nth(1).unwrap().split(")\n").next().unwrap();
            machine.retake(&format!("{FORK} {flags}")).expect(0);
        });
    }
}

/// Records a run of `script`, and keeps the recording running until `meanwhile` is done with the
/// agent's command.
fn while_recording(machine: &Machine, script: &str, meanwhile: impl FnOnce(&str)) -> Mock {
    machine.sandbox.write("job", script);
    let (model, agent) = (model(vec![sh("sh job")]), machine.agent_command(&[]));
    let command = format!("{agent}; while [ ! -e ../tmp/.go ]; do sleep 0.05; done");
    let command = shlex::try_quote(&command).unwrap();
    let line = format!("record -o {TRACE} --upstream {} -- sh -c {command}", model.url);
    let mut recording = machine.start_retake(&line);
    wait_for("the last reply", || machine.retake("steps run.retake").text().contains("Done"));
    meanwhile(&agent);
    machine.sh("touch ../tmp/.go");
    assert!(recording.wait().unwrap().success());
    model
}

#[test]
fn a_fork_of_a_recording_that_still_runs_fails_too() {
    let machine = Machine::new(Wall::Landlock);
    while_recording(&machine, "echo x >> ~/diary; wc -l < ~/diary > /dev/null", |agent| {
        machine.retake(&format!("{FORK} -- {agent}")).expect(1).says("user/diary");
    });
}

#[test]
fn a_case_from_such_a_recording_does_not_count_later_changes() {
    let machine = Machine::new(Wall::Landlock);
    machine.sh("echo old > ~/rates");
    let _model = while_recording(&machine, "cat ~/rates", |agent| {
        machine.retake(&format!("eval add run.retake 2 -n 2 --expect contains:new -- {agent}"));
    });
    machine.sh("echo new > ~/rates");
    machine.retake("eval run --live -y").expect(0);
}

#[test]
fn no_trace_shows_which_files_changed_and_a_copy_of_a_fork_still_knows() {
    let machine = Machine::new(Wall::Landlock);
    record_script(&machine, "echo dear > ~/dia''ry");
    let preview = machine.retake("fork run.retake 2 --dry-run").expect(0).text();
    assert!(preview.contains("user/diary"), "{preview}");
    let read = r#"3 -y --args '{"script": "cat ~/di* > /dev/null"}'"#;
    machine.retake(&format!("fork run.retake {read}")).expect(1).says("user/diary");
    machine.retake("fork run.retake 4 -y --name good").expect(0);
    machine.retake("export run.retake@good --format trace -o good.retake").expect(0);
    machine.retake(&format!("fork good.retake {read}")).expect(1).says(STALE);
    for trace in [TRACE, "good.retake"] {
        let stored = crate::trust::unpacked(&machine.sandbox.path(trace));
        assert!(memchr::memmem::find(&stored, b"diary").is_none(), "{trace}");
    }
}

#[test]
fn a_file_whose_old_content_cannot_matter_fails_no_fork() {
    under_both_walls(|machine| {
        machine.sh("echo one > ~/rates; mkdir ~/.tool ~/work");
        let script = "echo sent >> ~/outbox; echo new > ~/report; cat ~/report ~/rates
            echo newer > ~/draft.new; mv ~/draft.new ~/draft; cat ~/draft
            echo sorted | sort -o ~/list; cat ~/list; flock ~/lock true
            (touch ~/work/scratch; rm ~/work/scratch) 2> /dev/null; ls ~/work
            echo run >> ~/.tool/state; wc -l < ~/.tool/state > /dev/null";
        let model = record_script(&machine, script);
        machine.sh("echo two > ~/rates");
        machine.retake(FORK).expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["new\ntwo\nnewer\nsorted\n"]);
    });
}

#[test]
fn a_check_does_not_pass_on_what_the_recording_left_behind() {
    under_both_walls(|machine| {
        machine.sh("echo 'grep -q done ~/report' > verify; echo done > ~/older");
        machine.sandbox.write("job", "echo done > ~/report; touch ~/mark");
        machine.record(&model(vec![sh("sh job")]), &[]);
        let trial = |edit: &str, check: &str| {
            let line =
                format!("--json trials run.retake 3 -n 1 -y {edit} --expect 'shell:{check}'");
            let row = machine.retake(&line).rows().remove(0);
            ["passed", "errored"].map(|state| row[state].clone())
        };
        let idle = r#"--args '{"script": "true"}'"#;
        assert_eq!(trial(idle, "sh verify"), [0, 1]);
        assert_eq!(trial(idle, "test -f ~/report"), [0, 1]);
        assert_eq!(trial(idle, "test -f ~/mark"), [0, 1]);
        assert_eq!(trial(idle, "grep -q done ~/older"), [1, 0]);
        assert_eq!(trial("", "sh verify && test -f ~/report"), [1, 0]);
    });
}

#[test]
fn what_was_read_between_two_writes_counts() {
    let machine = Machine::new(Wall::Landlock);
    machine.sh("echo 1 > ~/queue");
    record_script(&machine, "echo 1 >> ~/queue; wc -l < ~/queue; sort -u -o ~/queue ~/queue");
    machine.retake(FORK).expect(1).says(STALE);
}

#[test]
fn the_projects_own_repository_is_set_back_wherever_it_lies() {
    under_both_walls(|mut machine| {
        machine.sh("git init -q; git commit -qm First --allow-empty
            git clone -q --bare . ~/bare.git; git -C ~/bare.git worktree add -q ~/tree");
        machine.subfolder = "../user/tree";
        machine.record(&model(vec![sh("git commit -qm More --allow-empty; git status -s")]), &[]);
        machine.retake(FORK).expect(0);
    });
}

#[test]
fn a_programs_own_folder_does_not_count_although_it_is_visible() {
    let mut machine = Machine::new(Wall::Landlock);
    let home = machine.sh("cd; mkdir -p dotfiles/tool; ln -s dotfiles/tool .tool; pwd -P");
    machine.sandbox.set("XDG_CACHE_HOME", &format!("{}/not-yet/cache", home.trim()));
    let script =
        "for it in ~/.tool $XDG_CACHE_HOME; do mkdir -p $it; echo 1 >> $it/a; cat $it/a; done";
    record_script(&machine, script);
    machine.retake(FORK).expect(0);
}
