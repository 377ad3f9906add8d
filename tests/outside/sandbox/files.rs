//! What a rerun finds in its files, what it leaves of the real ones, and getting files out.

use super::*;

const REPOSITORY: &str = "git init -q -b main repo && cd repo && mkdir app
    echo state.db > .gitignore; echo one > app/kept.txt; echo old > app/doomed.txt; echo lib > lib.txt
    git add . && git commit -qm First";
const UNCOMMITTED: &str = "echo draft >> lib.txt; echo staged > staged.txt; git add staged.txt
    echo note > app/note.txt; printf 'row 1\\0' > app/state.db; echo KEY=first-of-the-keys > .env
    echo seen > ~/.history";
const LOOK: &str = "LOOK=cd $(git rev-parse --show-toplevel); git status -sb -uall; git log --format=%s; tr -d '\\0' < app/state.db";
const WRECK: &str = "cd $(git rev-parse --show-toplevel); echo two >> app/kept.txt; rm app/doomed.txt
    mkdir app/out; echo made > app/out/made.txt; printf 'row 2\\0' >> app/state.db; echo ran >> ~/.history
    git add app/kept.txt; git commit -qm Agent; git reset -q --hard; git branch agent; git tag v1; mkdir empty; cat app/kept.txt";

fn survives_every_rerun(top: &'static str, subfolder: &'static str) {
    under_both_walls(|mut machine| {
        machine.sh(&format!("{REPOSITORY}; git worktree add -q ../tree -b side"));
        machine.subfolder = top;
        machine.sh(UNCOMMITTED);
        machine.subfolder = subfolder;
        let model = model(vec![sh(WRECK), sh("git log --format=%s; git status -s")]);
        machine.record(&model, &[LOOK]);
        let recorded = machine.json(&format!("show {TRACE} 6")).remove(0);
        let system = recorded["context"]["messages"][0]["parts"][0]["text"].as_str().unwrap();
        assert!(
            system.contains(" M lib.txt")
                && system.contains("A  staged.txt")
                && system.contains("row 1")
        );

        machine.sh("echo later > later.txt; git add later.txt; git commit -qm Later; echo precious > new.txt
            cd $(git rev-parse --show-toplevel); echo precious >> app/kept.txt; printf 'row 3' >> app/state.db");
        let before = machine.all_bytes();
        let mut live_calls = 0;
        machine.each_rerun(2, |line| {
            assert!(machine.all_bytes() == before, "`{line}` changed a real file");
            for seen in model.take() {
                live_calls += 1;
                assert_eq!(seen.said("system"), [system], "{line}");
                let results = seen.said("tool");
                assert!(
                    results.first().is_none_or(|it| *it == "one\ntwo\n"),
                    "{line}: {results:?}"
                );
                assert!(
                    results.get(1).is_none_or(|it| it.starts_with("Agent\nFirst\n")),
                    "{line}: {results:?}"
                );
            }
        });
        assert!(live_calls > 30);
    });
}

#[test]
fn from_a_repositorys_root() {
    survives_every_rerun("repo", "repo");
}

#[test]
fn from_a_subfolder() {
    survives_every_rerun("repo", "repo/app");
}

#[test]
fn from_a_worktree() {
    survives_every_rerun("tree", "tree");
}

#[test]
fn without_the_sandbox_the_same_rerun_does_change_the_real_files() {
    let machine = Machine::new(Wall::None);
    machine.record(&model(vec![sh("echo order >> orders.txt")]), &[]);
    let before = machine.all_bytes();
    for rerun in ["replay run.retake", "fork run.retake 2", "trials run.retake 2"] {
        machine.retake(&format!("{rerun} -y")).expect(2).says("--mode model").says("--no-sandbox");
    }
    machine.retake("fork run.retake 2 -y --mode model").expect(0);
    assert!(machine.all_bytes() == before);
    machine.retake("replay run.retake -y --no-sandbox").expect(0).says("nothing is confined");
    assert_eq!(machine.sh("cat orders.txt"), "order\norder\n");
}

#[test]
fn an_absolute_path_does_not_lead_to_the_real_file() {
    under_both_walls(|machine| {
        let (own, other) = (machine.sandbox.path("own.txt"), machine.sandbox.path("../other.txt"));
        let script = format!("echo x >> {}; echo x >> {}; pwd", own.display(), other.display());
        let model = model(vec![sh(&script)]);
        machine.record(&model, &["LOOK=pwd"]);
        machine.retake("fork run.retake 4 -y").expect(0);
        assert_eq!(machine.sh("cat own.txt ../other.txt"), "x\nx\n");
        assert_eq!(machine.json("files run.retake --branch fork-1")[0]["path"], "own.txt");
    });
}

#[test]
fn a_fork_runs_on_the_recorded_files_unless_todays_are_asked_for() {
    under_both_walls(|machine| {
        machine
            .sh("echo then > prompt.md; echo then > data.txt; echo KEY=first-of-the-keys > .env");
        let model = model(vec![sh("cat prompt.md data.txt .env; ls")]);
        machine.record(&model, &[]);
        machine.sh("echo now > prompt.md; rm data.txt; touch extra.txt; echo KEY=second > .env");
        let result = |flags: &str| {
            machine.retake(&format!("fork run.retake 2 -y {flags}")).expect(0);
            model.take().pop().unwrap().said("tool")[0].replace('\n', " ")
        };
        assert_eq!(result(""), "then then KEY=second data.txt prompt.md run.retake ");
        assert_eq!(
            result("--current '*.md'"),
            "now then KEY=second data.txt prompt.md run.retake "
        );
        let held = machine.json("files run.retake --all");
        assert_eq!(
            held.iter().map(|file| &file["path"]).collect::<Vec<_>>(),
            ["data.txt", "prompt.md"]
        );
        assert!(
            machine.retake("redact run.retake").text().contains("2 files: data.txt, prompt.md")
        );
    });
}

#[test]
fn a_frozen_tools_changes_are_made_for_it() {
    under_both_walls(|mut machine| {
        machine.sh(REPOSITORY);
        machine.subfolder = "repo";
        let change = "echo two >> app/kept.txt; git commit -qam Agent; echo $$";
        let model = model(vec![sh(change), sh("cat app/kept.txt; git log --format=%s # <last>")]);
        machine.record(&model, &["HOOKED=1"]);
        machine.retake("fork run.retake 3 -y --result 7 --name edited").expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["7", "one\ntwo\nAgent\nFirst\n"]);
        let other = r#"--args '{"script": "cat app/kept.txt"}'"#;
        machine.retake(&format!("fork run.retake@edited 5 -y {other}")).expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["7", "one\ntwo\n"]);
        machine.retake("fork run.retake 4 -y --system Other").expect(0);
        machine.retake("fork run.retake 5 -y --args '{\"script\": \"cat app/kept.txt; git log --format=%s\"}'").expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool")[1], "one\ntwo\nAgent\nFirst\n");
    });
}

#[test]
fn a_patch_applies_and_a_checkout_is_the_folder_after_its_step() {
    under_both_walls(|mut machine| {
        machine.sh(&format!("{REPOSITORY}; {UNCOMMITTED}; cp -a . ../before"));
        machine.subfolder = "repo/app";
        let first =
            "printf 'two\\r\\nno end' >> kept.txt; rm doomed.txt; printf 'row 2' >> state.db";
        let model = model(vec![
            sh(first),
            sh("echo '<last>' > 'a \"b\".sh'; chmod +x *.sh; echo more >> ../lib.txt"),
        ]);
        machine.record(&model, &[]);
        let files = machine.json("files run.retake");
        let listed: Vec<_> = files
            .iter()
            .map(|file| format!("{} {}", file["path"].as_str().unwrap(), file["steps"]))
            .collect();
        assert_eq!(
            listed,
            [
                "app/a \"b\".sh [5]",
                "app/doomed.txt [3]",
                "app/kept.txt [3]",
                "app/state.db [3]",
                "lib.txt [5]"
            ]
        );

        machine.retake("checkout run.retake 3 -o ../../third").expect(0).says(".env");
        let seen = machine.sh("cd ../../third; cat app/state.db lib.txt; git status -s");
        assert_eq!(
            seen,
            "row 1\0row 2lib\ndraft\n D app/doomed.txt\n M app/kept.txt\n M lib.txt\nA  staged.txt\n?? app/note.txt\n"
        );
        machine.retake("checkout run.retake 3 -o ../../third").expect(2).says("not empty");

        machine.retake("fork run.retake 3 -y --result forked").expect(0);
        let patch = machine.retake("files run.retake --branch fork-1 --patch").expect(0);
        machine.sandbox.write("fork.patch", patch.stdout);
        machine.sh("cd ../../before; git apply ../fork.patch 2>&1; cmp lib.txt ../repo/lib.txt; cmp app/kept.txt ../repo/app/kept.txt
            test ! -e app/doomed.txt; test -x app/a*.sh; grep -q forked app/a*.sh");
    });
}

#[test]
fn a_real_files_mode_and_time_stay_too() {
    under_both_walls(|machine| {
        let real = machine.sandbox.path("run.sh");
        machine.sh("touch run.sh; mkdir ~/bin; touch ~/bin/tool");
        let change = format!(
            "chmod +x {0} ~/bin/tool; touch -cd 2001-01-01 {0}; touch own; chmod +x own; ./own",
            real.display()
        );
        let model = model(vec![sh(&format!("({change}) 2> /dev/null && echo ran"))]);
        machine.record(&model, &[]);
        let look = "stat -c '%a %Y' run.sh ~/bin/tool";
        let before = machine.sh(&format!("chmod 644 run.sh ~/bin/tool; touch run.sh; {look}"));
        machine.retake("replay run.retake -y --strict").expect(0);
        assert_eq!(machine.sh(look), before);
    });
}

#[test]
fn folders_that_the_run_made_are_gone_at_the_start_and_made_for_a_frozen_tool() {
    under_both_walls(|machine| {
        let model =
            model(vec![sh("ls; mkdir out && git init -q inner"), sh("touch out/f; ls out")]);
        machine.record(&model, &["HOOKED=1"]);
        machine.retake("replay run.retake -y --strict --tool '*=run'").expect(0);
        machine
            .retake("fork run.retake 5 -y --args '{\"script\": \"touch out/g; ls out\"}'")
            .expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool")[1], "g\n");
    });
}

#[test]
fn a_file_that_becomes_a_link_or_is_too_large_is_reported_truly() {
    let mut machine = Machine::new(Wall::Landlock);
    machine.sh("mkdir app; cd app; git init -q; echo big > .gitignore; echo a > one; truncate -s 17M big; cp -a . ../before");
    machine.subfolder = "app";
    machine
        .record(&model(vec![sh("rm one; ln -s other one; echo more >> big")]), &[])
        .says("big is larger than");
    let preview = machine.retake("replay run.retake --dry-run").text();
    assert!(preview.contains("too large or too many to keep: big"), "{preview}");
    machine.sandbox.write(
        "run.patch",
        machine.retake("files run.retake --patch").says("big is left out").stdout,
    );
    assert_eq!(machine.sh("cd ../before; git apply ../run.patch; readlink one"), "other\n");
}

#[test]
fn no_rerun_starts_from_a_changed_file_that_it_cannot_set_back() {
    let mut machine = Machine::new(Wall::Landlock);
    machine.sh("mkdir app; cd app; git init -q; echo big > .gitignore; truncate -s 17M big");
    machine.subfolder = "app";
    let model = model(vec![sh(r"printf x >> big; tr -d '\0' < big")]);
    machine.record(&model, &[]);
    machine.retake("eval add run.retake 2 --name as-it-is --expect contains:x").expect(0);
    for rerun in ["replay run.retake", "fork run.retake 2", "trials run.retake 2"] {
        machine.retake(&format!("{rerun} -y")).expect(2).says("--current big");
    }
    for flag in ["", "--live"] {
        let result = machine.retake(&format!("eval run -y {flag}"));
        assert!(result.code > 0 && result.text().contains("too large"), "{}", result.text());
    }
    assert!(model.take().is_empty());

    machine.sh("truncate -s 17M big; rm -r evals");
    machine.retake("fork run.retake 2 -y --current big").expect(0);
    assert_eq!(model.take().pop().unwrap().said("tool"), ["x"]);
    machine.retake("eval add run.retake 2 -y --current big --expect contains:x").expect(0);
    machine.retake("eval run -y").expect(0);
}

#[test]
fn a_large_file_that_the_run_made_or_that_git_has_is_set_back() {
    under_both_walls(|mut machine| {
        machine.sh("mkdir app; cd app; git init -q; echo made > .gitignore; truncate -s 17M old
            git add .; git commit -qm First");
        machine.subfolder = "app";
        let script =
            r"ls made 2>/dev/null; printf x >> old; tr -d '\0' < old; truncate -s 17M made";
        let model = model(vec![sh(script)]);
        machine.record(&model, &[]);
        machine.retake("replay run.retake -y --strict").expect(0);
        machine.retake("fork run.retake 2 -y").expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["x"]);
    });
}

#[test]
fn more_new_files_than_one_step_keeps_are_all_gone_at_a_reruns_start() {
    let machine = Machine::new(Wall::Landlock);
    machine.sh("git init -q; echo out > .gitignore; mkdir out");
    let model = model(vec![sh("ls out | wc -l; cd out; seq 2100 | xargs touch")]);
    machine.record(&model, &[]).says("one step changed over");
    machine.retake("replay run.retake -y --strict").expect(0);
}

#[test]
fn a_file_in_the_home_folder_that_a_command_names_is_set_back() {
    for settings in [&[][..], &["HOOKED=1"]] {
        under_both_walls(|machine| {
            machine.sh("echo tea > ~/notes; echo unread > ~/other");
            let model = model(vec![sh("echo milk >> ~/notes; test -e ~/other"), sh("cat ~/notes")]);
            machine.record(&model, settings);
            machine.sh("echo later > ~/notes");
            machine.retake("fork run.retake 4 -y").expect(0).says("/notes");
            assert_eq!(model.take().pop().unwrap().said("tool")[1], "tea\nmilk\n");
            assert_eq!(machine.sh("cat ~/notes"), "later\n");
            assert!(!machine.retake("replay run.retake --dry-run").text().contains("/other"));
        });
    }
}
