//! What the targets in fuzz/ run. Each panics if Retake does, or if a promise is broken.

use std::io::Write;

use bytes::Bytes;
use serde::de::IgnoredAny;
use tempfile::NamedTempFile;

use crate::protocol::{self, ReplyEdit, Request, RequestEdit, Response};
use crate::secrets::Masker;
use crate::store::{self, Expected, Trace};
use crate::trace::Protocol;

/// A few bytes can claim very many steps, and reading them all finds nothing new.
const MOST_STEPS: usize = 64;

fn saved(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("a temporary file");
    file.write_all(bytes).expect("room for it");
    file
}

fn read_all(trace: &Trace) {
    for branch in trace.branches().iter().take(MOST_STEPS) {
        let mut timeline = trace.timeline(branch.id);
        timeline.truncate(MOST_STEPS);
        drop((trace.totals(&timeline), trace.errors(&timeline), trace.stdin(branch.id)));
        for (_, step) in trace.steps(&timeline) {
            drop((trace.text(step.input), trace.text(step.output), trace.added_context(&step)));
            drop((trace.context(&step), trace.reply(&step)));
            let since = step.previous.and_then(|previous| trace.step(previous).input);
            drop(step.input.zip(since).map(|(body, since)| trace.changed_pieces(body, since)));
        }
    }
}

/// Opens, reads, verifies and repairs a trace.
pub fn frames(data: &[u8]) {
    let file = saved(&store::fuzzing::trace_file(data));
    let trace = Trace::open(file.path()).expect("its header is sound");
    read_all(&trace);
    let verified = store::verify(file.path(), &Expected::default()).expect("it is a trace");
    drop(verified.rows());
    let output = file.path().with_extension("repaired");
    if data.len().is_multiple_of(8) && store::repair(file.path(), &output).is_ok() {
        let repaired = store::verify(&output, &Expected::default()).expect("it is a trace");
        std::fs::remove_file(&output).expect("it was written");
        assert!(repaired.ok, "{repaired:?}");
    }
}

/// Decodes, edits and masks a body, as a response and as a request. The first byte picks its API.
pub fn streams(data: &[u8]) {
    let Some((&choice, data)) = data.split_first() else { return };
    let [protocol, other] =
        [choice, choice / 5].map(|n| Protocol::WIRE[usize::from(n) % Protocol::WIRE.len()]);
    let body = Bytes::copy_from_slice(data);
    let response = Response { protocol, body: body.clone() };
    let reply = response.decode();
    drop((reply.summary(), response.ids(), protocol::stream_has_ended(protocol, data)));
    drop(response.edit(&ReplyEdit::Text("new".into())));
    drop(response.edit(&ReplyEdit::Arguments { call: 0, json: "{}".into() }));

    let request = Request { protocol, path: "/models/m:generateContent".into(), body };
    if request.decode().is_ok() {
        let edits = [RequestEdit::System("new".into()), RequestEdit::Drop { message: 1 }];
        drop((request.edit(&edits, 2), request.translate(other, "m")));
        drop(request.extend(&Response::encode(&reply, &request), &[]));
    }

    let mut masker = Masker::new([0; 16]);
    drop((masker.mask_response(Some(protocol), data), masker.mask_text(&reply.text())));
    let masked = masker.mask(data);
    let is_json = |bytes| serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
    assert!(!is_json(data) || is_json(&masked), "masking broke the JSON");
    let restored = masker.restore(&masked).0;
    // Other bytes may be a container, which is packed again in its own way.
    if is_json(data) || data.starts_with(b"data: ") {
        assert_eq!(restored, masker.restore(data).0, "masking cannot be undone");
    }
}

/// Imports a file of any format, and reads the result.
pub fn importers(data: &[u8]) {
    crate::import::open(saved(data).path()).iter().for_each(read_all);
}

#[test]
fn every_kept_input_passes_and_so_do_mutations_of_it() {
    let targets = [("frames", frames as fn(&[u8])), ("streams", streams), ("importers", importers)];
    let mutations = std::env::var("RETAKE_MUTATIONS").map_or(20, |count| count.parse().unwrap());
    for (name, target) in targets {
        let folder = format!("{}/fuzz/inputs/{name}", env!("CARGO_MANIFEST_DIR"));
        for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let kept = std::fs::read(entry.path()).unwrap();
            for seed in 0..=mutations {
                let (mut input, mut random) = (kept.clone(), fastrand::Rng::with_seed(seed));
                for _ in 0..if seed == 0 { 0 } else { random.usize(1..6) } {
                    let [to, from] = [(); 2].map(|()| random.usize(..input.len()));
                    input[to] = if random.bool() { input[from] } else { random.u8(..) };
                }
                let passed = std::panic::catch_unwind(|| target(&input)).is_ok();
                assert!(passed, "{}, seed {seed}", entry.path().display());
            }
        }
    }
}
