//! A binary download with a secret in it is whole in its owner's reruns, and readable by nobody else.

use std::io::Write;

use super::*;
use crate::trust::unpacked;

#[test]
fn a_download_with_a_key_in_it_reaches_a_fork_as_it_was() {
    let key = format!("sk-proj-{}", "Zk3vQ8pLm2Xw9RtB".repeat(3));
    let file = format!("\0\x01 {key} \0");
    let response = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{file}");
    let shop = Mock::new(move |_| {
        let response = response.clone();
        Answer::Raw(Box::new(move |stream| drop(stream.write_all(response.as_bytes()))))
    });
    let mut machine = Machine::new(Wall::Landlock);
    let get = json!({"method": "GET", "url": format!("{}/file", shop.url)});
    let model = model(vec![("http", get)]);
    machine.record(&model, &[]);
    shop.take();

    machine.retake("replay run.retake -y --strict").expect(0);
    machine.retake("fork run.retake 4 -y").expect(0);
    assert!(model.take().pop().unwrap().said("tool")[0].ends_with(&file));
    assert!(shop.take().is_empty());

    machine.retake("redact run.retake -o shared.retake --keep-media").expect(0);
    for (trace, has_copy) in [(TRACE, true), ("shared.retake", false)] {
        let stored = unpacked(&machine.sandbox.path(trace));
        let holds = |text: &str| memchr::memmem::find(&stored, text.as_bytes()).is_some();
        assert!(!holds(&key) && holds("retake-encrypted-copy") == has_copy, "{trace}");
    }

    machine.sandbox.set("RETAKE_PLACEHOLDER_KEY", &"7".repeat(64));
    let forked = machine.retake("fork run.retake 4 -y").expect(1);
    forked.says("broken without the secret").says("RETAKE_PLACEHOLDER_KEY");
}
