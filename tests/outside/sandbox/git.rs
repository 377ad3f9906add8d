//! The commits that a run makes, and the state in which a rerun finds git.

use super::*;

const REPOSITORY: &str = "git init -q -b main repo && cd repo; echo '*.retake' > .git/info/exclude
    mkdir app; echo one > app/a; echo lib > lib; git add .; git commit -qm First";
/// The branches `main` and `side` then conflict in `app/a`.
const CONFLICT: &str = "git switch -qc side; echo side > app/a; git commit -qam Side
    echo more > more; git add more; git commit -qm More
    git switch -q main; echo main > app/a; git commit -qam Main";
const SHOW: &str = "git status; git ls-files -s; git stash list; git log --format=%H%s; cat app/a";
const KEY: &str = "sk-ant-api03-Zx81kQ0pLm3vB7nR2tY6wE9uI4oA5sDfGhJ";

fn in_repository(mut machine: Machine) -> Machine {
    machine.sh(REPOSITORY);
    machine.subfolder = "repo";
    machine
}

fn script(script: &str) -> String {
    shlex::try_quote(&json!({"script": script}).to_string()).unwrap().into()
}

/// What a script prints that runs in place of the call at `step`.
#[track_caller]
fn run_at(machine: &Machine, model: &Mock, run: &str, step: usize, text: &str) -> String {
    machine.retake(&format!("fork {run} {step} -y --args {}", script(text))).expect(0);
    model.take().pop().unwrap().said("tool")[(step - 3) / 2].into()
}

#[test]
fn a_forks_commits_outlast_its_sandbox() {
    under_both_walls(|machine| {
        let machine = in_repository(machine);
        let model = model(vec![sh("true"), sh("echo '<last>'")]);
        machine.record(&model, &["HOOKED=1"]);
        let look =
            "git log --format=%H v1 | xargs echo -n; git stash list --format=%H | tr -d '\\n'";
        let commit = format!(
            "echo two > app/a; printf '\\377\\0' > 'b \"c'; git add .; git commit -qm Two
            echo three > app/a; git commit -qam Three; git tag -am Tag v1
            echo four > app/a; git stash -q; echo staged > lib; git add lib; echo later > lib; {look}"
        );
        let made = run_at(&machine, &model, TRACE, 3, &commit);
        assert_eq!(made.len(), 4 * 40 + 2, "{made}");
        let before = machine.all_bytes();
        let check = format!("{look}; git show HEAD~:app/a :lib; git fsck --no-dangling");
        let expected = format!("{made}two\nstaged\n");
        assert_eq!(run_at(&machine, &model, "run.retake@fork-1", 5, &check), expected);
        assert!(machine.all_bytes() == before);
        machine.retake("checkout run.retake@fork-2 5 -o ../out").expect(0);
        assert_eq!(machine.sh(&format!("cd ../out; {check}")), expected);
    });
}

#[test]
fn a_commit_is_kept_without_its_secrets_and_is_made_again_in_a_fresh_clone() {
    let mut machine = in_repository(Machine::new(Wall::Landlock));
    machine.sh(&format!(
        "git clone -q . ../fresh; echo 'key = {KEY}' > settings; echo open-sesame > id_rsa
        echo ann@example.org > notes; cp settings id_rsa ../fresh"
    ));
    let model = model(vec![sh("echo two > app/a; git add .; git commit -qm Two"), sh("true")]);
    machine.record(&model, &["HOOKED=1"]);
    let head = machine.sh("git rev-parse HEAD");
    let ids = machine.sh("git rev-parse HEAD HEAD: HEAD:settings HEAD:id_rsa HEAD:notes");
    machine.sh("cd ..; mv repo old; mv fresh repo; cp old/run.retake repo");
    assert_eq!(run_at(&machine, &model, TRACE, 5, "git rev-parse HEAD"), head);

    // A checkout elsewhere has no way to learn a secret, so it shows all that the copy holds.
    let shared = machine.retake("redact run.retake -o ../shared.retake").expect(0).text();
    assert!(!shared.contains("id_rsa"), "{shared}");
    // Each of these ids would confirm a guess at what was taken out.
    let copy = crate::trust::unpacked(&machine.sandbox.path("shared.retake"));
    let copy = String::from_utf8_lossy(&copy);
    assert!(ids.lines().all(|id| id.len() == 40 && !copy.contains(&id[..7])), "{ids}");
    assert!(
        copy.contains("> 1") && !regex::Regex::new("<[^<> ]+@[^<> ]+> 1").unwrap().is_match(&copy)
    );
    machine.retake("eval add run.retake 2 -y --expect contains:Done").expect(0);
    machine.sh("rm settings id_rsa; cp $(find evals -name '*.retake') ../case.retake");
    machine.subfolder = "";
    let all_of = |trace: &str| {
        machine.retake(&format!("checkout {trace} 3 -o out")).expect(0).says("new hashes");
        machine.sh("git -C out log -p; git -C out fsck --no-dangling; rm -rf out")
    };
    let stored = all_of("repo/run.retake");
    assert!(stored.contains("+two") && stored.contains("ann@") && stored.contains("[masked:"));
    assert!(!stored.contains(KEY) && !stored.contains("sesame"), "{stored}");
    let redacted = all_of("shared.retake");
    assert!(redacted.contains("+two") && !redacted.contains("ann@"), "{redacted}");
    let case = all_of("case.retake");
    assert!(case.contains("+two") && !case.contains("ann@"), "{case}");
}

#[test]
fn a_fork_is_refused_once_its_first_commit_is_gone() {
    let machine = in_repository(Machine::new(Wall::Landlock));
    let model = model(vec![sh("cat app/a")]);
    machine.record(&model, &[]);
    machine.sh("git commit -q --amend -m Other; git reflog expire --expire=now --all; git gc -q --prune=now");
    machine.retake("fork run.retake 2 -y").expect(2).says("is not in this repository");
    assert!(model.take().is_empty());
    machine.retake("fork run.retake 2 -y --current '**'").expect(0).says("sees it as it is");
    machine.retake("replay run.retake -y").expect(0).says("sees it as it is");
}

/// Records in the state that `start` leaves, runs `later`, and expects a rerun to be where the
/// recording was, and to get on from there with `finish`.
fn is_set_back(machine: &Machine, start: &str, later: &str, finish: &str) {
    machine.sh(start);
    let look = format!("{SHOW}; git submodule -q foreach 'git status; cat *'");
    let (recorded, shown) = (machine.sh(&look), machine.sh(SHOW));
    let model = model(vec![sh("true")]);
    machine.record(&model, &[]);
    machine.sh(later);
    assert_ne!(machine.sh(&look), recorded);
    let before = machine.all_bytes();
    let script =
        format!("{look}; (export GIT_EDITOR=true; {finish}) > /dev/null 2>&1 && echo finished");
    assert_eq!(run_at(machine, &model, TRACE, 3, &script), format!("{recorded}finished\n"));
    assert!(machine.all_bytes() == before);
    machine.retake("checkout run.retake 0 -o ../out").expect(0);
    assert_eq!(machine.sh(&format!("cd ../out; {SHOW}")), shown);
    machine.sh("rm -rf run.retake ../out");
}

#[test]
fn an_operation_in_progress_is_set_back() {
    under_both_walls(|mut machine| {
        machine.sh(&format!(
            "{REPOSITORY}; {CONFLICT}; git switch -q --detach; git worktree add -q ../tree main"
        ));
        machine.subfolder = "tree";
        let resolve = |command| format!("git add app/a; git {command} --continue");
        is_set_back(
            &machine,
            "! git merge side",
            "git merge --abort; ! git rebase side",
            &resolve("merge"),
        );
        is_set_back(&machine, "true", "git rebase --abort", &resolve("rebase"));
        is_set_back(
            &machine,
            "! git cherry-pick ..side",
            "git cherry-pick --abort",
            &format!("{}; test -e more", resolve("cherry-pick")),
        );
        let stash = |name| format!("echo {name} > lib; git stash -qm {name}");
        let later = format!("git stash drop -q stash@{{1}}; {}; ! git revert side~", stash("c"));
        is_set_back(
            &machine,
            &format!("{}; {}", stash("a"), stash("b")),
            &later,
            "git stash pop stash@{1} && git commit -am Done",
        );
    });
}

#[test]
fn a_rebase_that_would_run_a_command_is_not_taken_from_a_trace() {
    let machine = in_repository(Machine::new(Wall::Landlock));
    machine.sh(&format!("{CONFLICT}; ! git rebase side --exec 'touch ran'"));
    machine.record(&model(vec![sh("true")]), &[]);
    machine.retake("replay run.retake -y").expect(0);
    machine.sh("git rebase --abort");
    machine.retake("replay run.retake -y").expect(2).says("could make git run a command");
    machine.retake("checkout run.retake 0 -o ../out").expect(0).says("could make git run");
    machine.sh("test ! -e ../out/.git/rebase-merge");
}

#[test]
fn a_submodule_is_set_back_and_keeps_a_forks_commit() {
    under_both_walls(|machine| {
        let machine = in_repository(machine);
        let start = "git init -q -b main ../inner; (cd ../inner; echo 1 > f; echo 1 > g; git add .; git commit -qm 1)
            git -c protocol.file.allow=always submodule -q add ../inner deps/sub; git commit -qm Sub
            cd deps/sub; echo 2 > f; git commit -qam 2; git switch -q --detach; echo draft > g";
        let later =
            "cd deps/sub; echo 3 > f; echo 3 > h; git add .; git commit -qm 3; git switch -qc later
            cd ../..; git commit -qam Later";
        let commit = "git -C deps/sub commit -qam Fork";
        is_set_back(&machine, start, later, commit);

        let model = model(vec![sh("true"), sh("true")]);
        machine.record(&model, &["HOOKED=1"]);
        let look = "git -C deps/sub log --format=%H; git status -s; cat deps/sub/f";
        let made =
            run_at(&machine, &model, TRACE, 3, &format!("echo 4 > deps/sub/f; {commit}; {look}"));
        assert_eq!(run_at(&machine, &model, "run.retake@fork-1", 5, look), made);
        machine.retake("checkout run.retake@fork-1 3 -o ../out").expect(0);
        assert_eq!(machine.sh(&format!("cd ../out; {look}")), made);
        machine.sh("git submodule -q deinit --all -f");
        machine.retake("fork run.retake 2 -y").expect(2).says("deps/sub").says("not checked out");
    });
}

#[test]
fn a_snapshot_needs_no_repository() {
    let mut machine = in_repository(Machine::new(Wall::Landlock));
    let model = model(vec![sh("cat app/a")]);
    let command = machine.agent_command(&[]);
    let record = format!("record --snapshot -o ../{TRACE} --upstream {} -- {command}", model.url);
    machine.retake(&record).expect(0);
    machine.subfolder = "";
    machine.sh("rm -rf repo");
    machine.retake("replay run.retake -y --strict").expect(0);
}

#[test]
fn a_lock_in_the_real_repository_stops_no_fork_and_stays() {
    under_both_walls(|machine| {
        let machine = in_repository(machine);
        let model = model(vec![sh("true")]);
        machine.record(&model, &[]);
        machine.sh("echo two > app/a; git commit -qam Two; touch .git/index.lock");
        assert_eq!(run_at(&machine, &model, TRACE, 3, "git log --format=%s"), "First\n");
        assert_eq!(machine.sh("ls .git/index.lock"), ".git/index.lock\n");
    });
}
