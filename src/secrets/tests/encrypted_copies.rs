//! A binary file that masking changes comes back for its owner, and shows others no secret.

use super::archives::{ENV, gzip, member, tar, zip};
use super::pdf_and_git::pdf;
use super::*;

fn holds(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}

#[test]
fn a_download_comes_back_byte_for_byte_and_is_masked_for_a_stranger() {
    let key = fake("sk-proj-", 48);
    let pickle = [b"\x80\x04\x8c\x38", key.as_bytes(), b"\x94."].concat();
    let manual = pdf(&[&key], "", "");
    for file in [zip(key.as_bytes()), gzip(&tar(ENV.as_bytes())), zip(&manual), pickle, manual] {
        let masked = masker().mask_response(None, &file).into_owned();
        assert!(masked != file && !holds(&masked, &key));
        assert_eq!(masker().restore(&masked), (file.into(), Vec::new()));
        let (restored, unknown) = stranger().restore(&masked);
        assert!(!unknown.is_empty() && without_copy(&restored) == &*restored);
    }
    let masked = masker().mask_response(None, &zip(ENV.as_bytes())).into_owned();
    assert!(holds(&member(&stranger().restore(&masked).0, "second"), "APP_PASSWORD=[masked:"));
}

#[test]
fn text_and_a_file_that_stays_valid_get_no_copy() {
    let download = masker().mask_response(None, ENV.as_bytes()).into_owned();
    let own_archive = masker().mask(&zip(ENV.as_bytes())).into_owned();
    for masked in [download, own_archive] {
        assert_eq!(without_copy(&masked), masked);
    }
}

#[test]
fn the_secrets_of_a_decrypted_file_are_learned_as_in_the_recording() {
    let file = pdf(&["APP_PASSWORD=Zk3vQ8pLm2Xw9RtB"], "", "");
    let said = "It says Zk3vQ8pLm2Xw9RtB.";
    let (mut recording, mut rerun) = (masker(), masker());
    let masked = recording.mask(&file).into_owned();
    assert_eq!(rerun.mask_prose(said), said);
    assert_eq!(rerun.restore_and_learn(&masked, false).0, file);
    assert_ne!(rerun.mask_prose(said), said);
    assert_eq!(rerun.mask_prose(said), recording.mask_prose(said));
}

#[test]
fn what_lies_too_deep_to_search_is_hidden_whole() {
    let nested = |wrap: fn(&[u8]) -> Vec<u8>| (0..11).fold(zip(ENV.as_bytes()), |it, _| wrap(&it));
    for file in [nested(tar), nested(gzip)] {
        let request = json!({"data": STANDARD.encode(&file)}).to_string().into_bytes();
        for body in [file, request] {
            let masked = masker().mask(&body).into_owned();
            assert!(stranger().missing_in_binary(&masked).is_some());
            let restored = masker().restore(&masked);
            assert!(restored.1.is_empty() && masker().mask(&restored.0) == masked);
        }
    }
}

#[test]
fn a_string_in_messagepack_stays_text() {
    let text = format!("%PDF-1.4 {}", fake("sk-proj-", 48));
    let masked = masker().mask(&rmp_serde::to_vec(&[text]).unwrap()).into_owned();
    let [text]: [String; 1] = rmp_serde::from_slice(&masked).unwrap();
    assert!(text.starts_with("%PDF-1.4 [masked:"), "{text}");
}
