use super::archives::{Coding, ENV, survives_masking, unzip, zip};
use super::*;

const FORM_START: &[u8] =
    b"--b0\r\nContent-Disposition: form-data; name=\"purpose\"\r\n\r\nstays\r\n\
      --b0\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n";
const FORM_END: &[u8] = b"\r\n--b0--\r\n";
const MAIL_START: &str = "To: Ann\nMIME-Version: 1.0\nContent-Type: multipart/mixed;\n \
    boundary=\"==1==\"\n\n--==1==\nContent-Type: text/plain\n\nHello\n\n--==1==\n\
    Content-Transfer-Encoding: base64\n\n";
const MAIL_END: &str = "\n\n--==1==--\n";

fn form(file: &[u8]) -> Vec<u8> {
    [FORM_START, file, FORM_END].concat()
}

fn from_form(form: &[u8]) -> Vec<u8> {
    form.strip_prefix(FORM_START).unwrap().strip_suffix(FORM_END).unwrap().into()
}

pub(super) fn mail(file: &[u8]) -> Vec<u8> {
    [MAIL_START, &STANDARD.encode(file), MAIL_END].concat().into()
}

fn from_mail(mail: &[u8]) -> Vec<u8> {
    let attached = text(mail).strip_prefix(MAIL_START).unwrap().strip_suffix(MAIL_END).unwrap();
    STANDARD.decode(attached.replace('\n', "")).unwrap()
}

fn gmail(file: &[u8]) -> Vec<u8> {
    json!({"raw": URL_SAFE.encode(mail(file))}).to_string().into()
}

fn from_gmail(json: &[u8]) -> Vec<u8> {
    let raw = serde_json::from_slice::<Value>(json).unwrap()["raw"].take();
    let raw = raw.as_str().unwrap();
    from_mail(&URL_SAFE.decode(raw).or_else(|_| STANDARD.decode(raw)).unwrap())
}

pub(super) const FORMATS: [(Coding, Coding); 3] =
    [(form, from_form), (mail, from_mail), (gmail, from_gmail)];

fn field(file: &[u8]) -> Vec<u8> {
    format!("a=1&file={}&b=2", utf8_percent_encode(&STANDARD.encode(file), NON_ALPHANUMERIC)).into()
}

fn from_field(form: &[u8]) -> Vec<u8> {
    let value = text(form).strip_prefix("a=1&file=").unwrap().strip_suffix("&b=2").unwrap();
    STANDARD.decode(percent_encoding::percent_decode_str(value).collect::<Vec<_>>()).unwrap()
}

#[test]
fn a_secret_in_an_upload_or_an_attachment_is_masked_and_put_back() {
    survives_masking(&FORMATS);
    survives_masking(&[
        (|it| form(&zip(it)), |it| unzip(&from_form(it))),
        (|it| gmail(&zip(it)), |it| unzip(&from_gmail(it))),
        (|it| field(&zip(it)), |it| unzip(&from_field(it))),
    ]);
}

#[test]
fn uploads_that_differ_only_in_their_boundaries_still_do_when_masked() {
    let other = |form: &[u8]| {
        regex::bytes::Regex::new("--b0").unwrap().replace_all(form, b"--another").into_owned()
    };
    let first = form(&zip(ENV.as_bytes()));
    assert_eq!(other(&masker().mask(&first)), *masker().mask(&other(&first)));
}

#[test]
fn a_key_that_a_mail_has_wrapped_is_masked_whole() {
    let line = format!("{}{}", "Hello. ".repeat(9), fake("sk-proj-", 48));
    let mail =
        [b"Content-Transfer-Encoding: quoted-printable\n\n".into(), quoted_printable::encode(line)];
    let masked = masker().mask(&mail.concat()).into_owned();
    assert!(!text(&masked).contains("D4E5"), "{}", text(&masked));
}
