//! Past the limits of what is kept of files, a rerun starts as the recording did or not at all.

use super::*;

const READ_AGAIN: &str = r#"fork run.retake 3 -y --args '{"script": "cat data.txt kept.txt"}'"#;

fn last_result(model: &Mock) -> String {
    model.take().pop().unwrap().said("tool").pop().unwrap().to_owned()
}

#[test]
fn a_fork_is_refused_once_an_uncommitted_file_that_was_not_kept_has_changed() {
    let machine = Machine::new(Wall::Landlock);
    machine.sh("git init -q; echo kept > kept.txt; echo gone > gone.txt; git add .; git commit -qm First
        rm gone.txt; mkdir many; (cd many; seq 2001 | xargs touch); echo one > log.txt; echo old > data.txt");
    let model = model(vec![sh("echo two >> log.txt; cat log.txt; ls")]);
    machine.record(&model, &[]).says("once you change one of them");
    machine.retake("replay run.retake -y --strict").expect(0);
    machine.sh("echo later > kept.txt; git checkout -q gone.txt");
    machine.retake(READ_AGAIN).expect(0);
    assert_eq!(last_result(&model), "old\nkept\n");
    assert_eq!(machine.json("fork run.retake 4 -y")[0]["pinned_calls"], 0);
    model.take();

    machine.sh("echo new > data.txt");
    machine.retake(READ_AGAIN).expect(2).says("have changed since: data.txt");
    assert!(model.take().is_empty());
    machine.retake(&format!("{READ_AGAIN} --current data.txt")).expect(0);
    assert_eq!(last_result(&model), "new\nkept\n");
    machine.sh("rm many/7");
    machine.retake(&format!("{READ_AGAIN} --current data.txt")).expect(2).says("many/7");
}

#[test]
fn one_very_large_file_does_not_cost_the_other_uncommitted_ones() {
    let machine = Machine::new(Wall::Landlock);
    machine.sh("git init -q; truncate -s 17M big; echo old > data.txt; echo kept > kept.txt");
    let model = model(vec![sh("true")]);
    machine.record(&model, &[]);
    machine.sh("echo new > data.txt");
    machine.retake(READ_AGAIN).expect(0);
    assert_eq!(last_result(&model), "old\nkept\n");
}

#[test]
fn a_project_with_too_many_files_is_not_rerun_on_todays() {
    let machine = Machine::new(Wall::Landlock);
    // Links are far quicker to make than files.
    machine.sh("mkdir -p many/0; (cd many/0; seq 2000 | xargs touch); cd many; seq 100 | xargs -n1 cp -al 0");
    machine.record(&model(vec![sh("echo x >> count")]), &[]).says("holds over 200k files");
    machine.retake("replay run.retake -y").expect(2).says("--current '**'");
    let preview = machine.retake("replay run.retake --dry-run --current '**'").expect(0).text();
    assert!(!preview.contains("too many"), "{preview}");
}

#[test]
fn outside_files_that_were_too_many_to_follow_are_asked_for() {
    let machine = Machine::new(Wall::Landlock);
    let folder = machine.sh("mkdir -p ~/many/0; cd ~/many; (cd 0; seq 2000 | xargs touch)
        seq 10 | xargs -n1 cp -al 0; pwd -P");
    let model = model(vec![("announce", json!({"path": folder.trim()})), sh("true")]);
    machine.record(&model, &[]).says("files outside its project");
    machine.retake("replay run.retake -y").expect(2).says("--current '**'");
    let preview = machine.retake("replay run.retake --dry-run --current '**'").expect(0).text();
    assert!(!preview.contains("too many"), "{preview}");
}

#[test]
fn a_run_in_the_home_folder_has_its_files_set_back() {
    for settings in [&[][..], &["HOOKED=1"]] {
        under_both_walls(|mut machine| {
            machine.subfolder = "../user";
            machine.sh("echo tea > notes");
            let model = model(vec![sh("echo milk >> notes"), sh("cat notes")]);
            machine.record(&model, settings);
            machine.sh("echo later > notes");
            let other = r#"--args '{"script": "cat notes notes"}'"#;
            for fork in ["run.retake 5 --name first", "run.retake@first 5"] {
                machine.retake(&format!("fork {fork} -y {other}")).expect(0);
                assert_eq!(last_result(&model), "tea\nmilk\ntea\nmilk\n");
            }
            let added = machine.retake("eval add run.retake 2 -y --expect contains:milk");
            added.expect(0).says("encrypted");
            machine.retake("eval run -y").expect(0);
            assert_eq!(machine.sh("cat notes"), "later\n");
        });
    }
}
