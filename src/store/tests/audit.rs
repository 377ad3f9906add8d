//! Damage and forgery, by someone who knows the format and can compute every checksum.

use super::super::file::{TraceFile, Visit, pack};
use super::super::frame::{self, kind};
use super::super::keys::Protection;
use super::super::log::Log;
use super::super::record::Summary;
use super::super::scan::Flaw;
use super::super::verify::Verified;
use super::*;

type Frames = Vec<(u8, u32, Vec<u8>)>;

fn signer(dir: &Path, seed: u8) -> Signer {
    let file = dir.join("signing.key");
    let pem = format!("MC4CAQAwBQYDK2VwBCIEI{}{}", char::from(b'A' + seed), "A".repeat(42));
    std::fs::write(&file, pem).unwrap();
    Signer::read(&file).unwrap()
}

/// Encrypts to a key that is nobody's, which Retake does only to a copy.
fn encrypt(path: &Path) {
    let copy = path.with_extension("encrypted");
    let recipient = age::x25519::Identity::generate().to_public();
    rekey(path, Some(&copy), &Protection::Recipients(vec![recipient])).unwrap();
    std::fs::rename(copy, path).unwrap();
}

fn verified(path: &Path) -> Verified {
    verify(path, &Expected::default()).unwrap()
}

/// Six steps, each in a frame of its own, with noise that the compressor leaves as it is.
fn sealed_trace() -> (TempDir, PathBuf, Vec<Vec<u8>>) {
    let (dir, path, mut writer, branch) = new_trace();
    let rng = &mut Rng::with_seed(3);
    let sent: Vec<Vec<u8>> = (0..6).map(|_| (0..24).map(|_| rng.u8(..)).collect()).collect();
    for body in &sent {
        call(&mut writer, branch, body);
        writer.flush().unwrap();
    }
    writer.end_branch(branch, Ending::Finished);
    writer.finish().unwrap();
    seal(&path, &signer(dir.path(), 0)).unwrap();
    (dir, path, sent)
}

/// A copy with changed frames, under fresh checksums and checkpoints.
fn forged(path: &Path, change: impl FnOnce(&mut Frames)) -> PathBuf {
    let file = TraceFile::open(path).unwrap();
    let mut frames = Frames::new();
    file.walk(file.start..usize::MAX, |visit| match visit {
        Visit::Frame(frame, plain) if frame.kind != kind::CHECKPOINT => {
            frames.push((frame.kind, frame.writer, plain))
        }
        _ => {}
    });
    change(&mut frames);
    let output = sibling(path, "forged");
    let mut log = Log::create(&output, Some(file.envelope.salt()), &Protection::None).unwrap();
    frames.into_iter().for_each(|(kind, writer, plain)| log.push(kind, writer, plain));
    log.close().unwrap();
    output
}

#[track_caller]
fn fault(path: &Path) -> (Flaw, Vec<String>) {
    let fault = verified(path).fault.expect("a fault");
    (fault.kind, fault.among.iter().map(|steps| steps.describe()).collect())
}

/// The index of the frame that holds step 4: a join, the branch and three steps come before it.
const FOURTH: usize = 5;

#[test]
fn a_change_a_gap_and_a_reordering_are_each_placed_among_steps() {
    let (_dir, path, sent) = sealed_trace();
    assert!(verified(&forged(&path, |_| {})).ok);
    let changed = forged(&path, |frames| {
        let at = memchr::memmem::find(&frames[FOURTH].2, &sent[3]).unwrap();
        frames[FOURTH].2[at] ^= 1;
    });
    assert_eq!(fault(&changed), (Flaw::Sealed, vec!["step 4 of `main`".into()]));
    let gap = forged(&path, |frames| drop(frames.remove(FOURTH)));
    let reordered = forged(&path, |frames| frames.swap(FOURTH, FOURTH + 1));
    for path in [gap, reordered] {
        assert_eq!(fault(&path), (Flaw::Order, vec!["steps 4 to 6 of `main`".into()]));
    }
    let no_ending = forged(&path, |frames| drop(frames.remove(FOURTH + 3)));
    assert_eq!(fault(&no_ending), (Flaw::Sealed, vec!["`main` after step 6".into()]));
}

#[test]
fn a_frame_after_the_seal_cannot_rewrite_a_sealed_step() {
    let (_dir, path, _) = sealed_trace();
    let late = vec![Step::new(Kind::Model, "another model", "main")];
    let summary = pack(&Summary { late, ..Summary::default() });
    let path = forged(&path, |frames| frames.push((kind::SUMMARY, 0, summary)));
    assert_eq!(Trace::open(&path).unwrap().step(StepId::default()).name, "another model");
    assert_eq!(fault(&path).0, Flaw::Reopened);
}

#[test]
fn a_checkpoint_hidden_in_another_frame_is_found() {
    let (_dir, path, _) = sealed_trace();
    let mut bytes = std::fs::read(&path).unwrap();
    let preamble = TraceFile::open(&path).unwrap().envelope.preamble;
    let mut inner = Vec::new();
    frame::encode(&preamble, bytes.len() + frame::HEAD, kind::CHECKPOINT, 0, b"\x80", &mut inner);
    frame::encode(&preamble, bytes.len(), 99, 7, &inner, &mut bytes);
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(fault(&path).0, Flaw::Chain);
}

#[test]
fn a_removed_or_replaced_seal_shows_against_what_the_user_expects() {
    let (dir, path, _) = sealed_trace();
    let seal_held = verified(&path).seals.remove(0);
    let by_signer = Expected { signer: Some(seal_held.signer), digest: None };
    let by_digest = Expected { signer: None, digest: Some(seal_held.digest) };
    let cut = forged(&path, |frames| frames.truncate(FOURTH));
    seal(&cut, &signer(dir.path(), 1)).unwrap();
    assert!(verified(&cut).ok);
    for expected in [by_signer, by_digest] {
        assert!(verify(&path, &expected).unwrap().ok);
        assert!(!verify(&cut, &expected).unwrap().ok);
    }
}

#[test]
fn a_forged_frame_with_correct_checksums_fails_authentication() {
    let (_dir, path, sent) = sealed_trace();
    encrypt(&path);
    assert_eq!(verified(&path).seals.len(), 1);
    let file = TraceFile::open(&path).unwrap();
    let mut frames = Vec::new();
    file.walk(file.start..usize::MAX, |visit| match visit {
        Visit::Frame(frame, _) => frames.push(frame),
        Visit::Damage(_) => panic!("damage"),
    });
    let (target, mut bytes) = (frames[FOURTH], std::fs::read(&path).unwrap());
    let (mut payload, mut forgery) = (bytes[target.payload()].to_vec(), Vec::new());
    payload[30] ^= 1;
    let preamble = &file.envelope.preamble;
    frame::encode(preamble, target.offset, target.kind, target.writer, &payload, &mut forgery);
    bytes.splice(target.offset..target.end, forgery);
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(fault(&path), (Flaw::Forged, vec!["steps 4 to 6 of `main`".into()]));
    let read = requests(&Trace::open(&path).unwrap(), BranchId::default());
    assert_eq!((read[2].as_ref(), read[3].as_ref()), (Some(&sent[2]), None));
    assert!(rekey(&path, None, &Protection::None).is_err());
}

/// Flips each bit that `chosen` accepts, in a plain and in an encrypted trace.
fn flip_bits(mut chosen: impl FnMut(usize) -> bool) {
    let (dir, path, sent) = sealed_trace();
    let (flipped, repaired) = (dir.path().join("flipped"), dir.path().join("repaired"));
    for encrypted in [false, true] {
        if encrypted {
            encrypt(&path);
        }
        let whole = std::fs::read(&path).unwrap();
        for bit in (0..whole.len() * 8).filter(|&bit| chosen(bit)) {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            std::fs::write(&flipped, bytes).unwrap();
            assert!(!verified(&flipped).ok, "bit {bit}");
            // A repair waits for the disk, so only some flips get one.
            let mended = (bit % 61 == 0).then(|| repair(&flipped, &repaired));
            let files = [Some(&flipped), mended.and_then(Result::ok).and(Some(&repaired))];
            for trace in files.into_iter().flatten().flat_map(|file| Trace::open(file)) {
                for (read, sent) in requests(&trace, BranchId::default()).iter().zip(&sent) {
                    assert!(read.as_ref().is_none_or(|read| read == sent), "bit {bit}");
                }
            }
            let _ = std::fs::remove_file(&repaired);
        }
    }
}

#[test]
fn a_flipped_bit_is_detected_and_never_shows_wrong_content() {
    let mut rng = Rng::with_seed(5);
    flip_bits(|_| rng.u8(..64) == 0);
}

#[test]
#[ignore = "takes minutes"]
fn every_flipped_bit_is_detected() {
    flip_bits(|_| true);
}

#[test]
fn a_repair_survives_any_changed_byte_of_the_preamble() {
    let (dir, path, sent) = sealed_trace();
    encrypt(&path);
    for at in 0..frame::PREAMBLE {
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[at] ^= 0x40;
        let [damaged, output] = ["d", "r"].map(|name| dir.path().join(format!("{name}{at}")));
        std::fs::write(&damaged, bytes).unwrap();
        assert_eq!(repair(&damaged, &output).unwrap().steps, sent.len(), "byte {at}");
    }
}
