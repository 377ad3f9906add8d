//! A rerun can use `/dev/shm`, and leaves it as it was.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// A folder in `/dev/shm` that anyone may change. Its path is also the start of unused names.
fn shared_folder() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    let path = folder.path().display().to_string();
    (folder, path)
}

#[test]
fn neither_the_program_nor_a_check_changes_what_others_have_there() {
    under_both_walls(|machine| {
        let (_folder, path) = shared_folder();
        let wreck = format!(
            "cd {path}; ln -sf $PWD/queue ~/link; echo x >> ~/link; echo x >> queue; chmod 600 queue
            truncate -s 1 queue; touch new; mkdir more; mv queue moved; rm -f queue; true"
        );
        let model = model(vec![sh(&format!("({wreck}) 2>/dev/null"))]);
        machine.record(&model, &[]);
        machine.sh(&format!("cd {path}; rm -rf *; echo real > queue"));
        let look = format!("cd {path}; ls; stat -c %a queue; cat queue");
        let before = machine.sh(&look);

        machine.retake("fork run.retake 2 -y").expect(0);
        assert_eq!(machine.sh(&look), before);
        let check = shlex::try_quote(&format!("shell:{wreck}")).unwrap().into_owned();
        machine.retake(&format!("trials run.retake 4 -n 1 -y --expect {check}")).expect(0);
        assert_eq!(machine.sh(&look), before);
    });
}

#[test]
fn what_it_makes_there_works_and_is_gone_afterwards() {
    under_both_walls(|machine| {
        let (_folder, path) = shared_folder();
        // The C library makes a semaphore under one name, and links it to another.
        let script = format!(
            "set -e; echo one > {path}.new; ln {path}.new {path}.sem; rm {path}.new; chmod 600 {path}.sem
            echo two >> {path}.sem; mkdir {path}.dir; rmdir {path}.dir; mkdir {path}.dir
            echo three > {path}.dir/a; mv {path}.dir {path}.moved; cat {path}.sem {path}.moved/a"
        );
        let model = model(vec![sh(&script)]);
        machine.record(&model, &[]);
        machine.sh(&format!("rm -r {path}.*"));

        let check = format!("--expect 'shell:echo four >> {path}.sem'");
        machine.retake(&format!("trials run.retake 2 -n 1 -y {check}")).expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["one\ntwo\nthree\n"]);
        assert_eq!(machine.sh(&format!("ls -d {path}*")), format!("{path}\n"));
    });
}
