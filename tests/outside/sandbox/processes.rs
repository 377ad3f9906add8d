//! Nothing of a rerun outlives it.

use super::*;
use crate::support::wait_for;

fn count_running(marker: &str) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    lines.filter(|line| String::from_utf8_lossy(line) == format!("sleep\0{marker}\0")).count()
}

#[test]
fn a_rerun_that_ends_or_is_killed_leaves_no_process_and_no_copy() {
    under_both_walls(|machine| {
        let marker = format!("600.{}", fastrand::u32(..));
        let daemon = format!("if [ -e go ]; then setsid sleep {marker} > /dev/null 2>&1 & fi");
        let model = model(vec![sh(&daemon), sh(&format!("if [ -s go ]; then sleep {marker}; fi"))]);
        machine.record(&model, &[]);
        let is_clean = || count_running(&marker) == 0 && machine.sh("ls -A ../tmp").is_empty();

        machine.sh("touch go");
        machine.retake("replay run.retake -y").expect(0);
        assert!(is_clean());

        machine.sh("echo wait > go");
        for rerun in ["replay run.retake -y", "fork run.retake 2 -y --current go"] {
            let mut retake = machine.start_retake(rerun);
            wait_for("both of the agent's children", || count_running(&marker) == 2);
            retake.kill().unwrap();
            retake.wait().unwrap();
            wait_for("the sandbox to go", is_clean);
        }
    });
}

#[test]
fn the_demo_needs_no_wall() {
    let machine = Machine::new(Wall::None);
    machine.retake("demo -o run.retake --folder broker").expect(0);
    machine.retake("replay run.retake -y").expect(0);
    assert_eq!(machine.sh("cat broker/orders.txt").trim(), "10 AAPL");
}
