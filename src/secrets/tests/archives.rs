use std::io::{Cursor, Read, Write};

use ::zip::CompressionMethod::{Bzip2, Deflated};

use super::*;

pub(super) const ENV: &str = "HOST=db\nAPP_PASSWORD=Zk3vQ8pLm2Xw9RtB\n";

pub(super) fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(plain, Default::default()).read_to_end(&mut packed).unwrap();
    packed
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut all = Vec::new();
    reader.read_to_end(&mut all).unwrap();
    all
}

fn gunzip(packed: &[u8]) -> Vec<u8> {
    read_all(flate2::read::GzDecoder::new(packed))
}

pub(super) fn zip_of(files: &[(&str, &[u8])], method: ::zip::CompressionMethod) -> Vec<u8> {
    let mut writer = ::zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        let options = ::zip::write::SimpleFileOptions::default().compression_method(method);
        writer.start_file(*name, options).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub(super) fn member(packed: &[u8], name: &str) -> Vec<u8> {
    read_all(::zip::ZipArchive::new(Cursor::new(packed)).unwrap().by_name(name).unwrap())
}

pub(super) fn zip(plain: &[u8]) -> Vec<u8> {
    zip_of(&[("first", b"stays"), ("second", plain)], Deflated)
}

pub(super) fn unzip(packed: &[u8]) -> Vec<u8> {
    assert_eq!(member(packed, "first"), b"stays");
    member(packed, "second")
}

pub(super) fn tar(plain: &[u8]) -> Vec<u8> {
    tar_with("name", plain)
}

fn tar_with(name: &str, plain: &[u8]) -> Vec<u8> {
    let mut builder = ::tar::Builder::new(Vec::new());
    for (name, content) in [("long/".repeat(40) + name, plain), ("last".into(), b"stays")] {
        let mut header = ::tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn untar(packed: &[u8]) -> Vec<u8> {
    let mut archive = ::tar::Archive::new(packed);
    let mut files: Vec<_> = archive.entries().unwrap().map(|it| read_all(it.unwrap())).collect();
    assert_eq!(files.pop().unwrap(), b"stays");
    files.pop().unwrap()
}

fn xz(plain: &[u8]) -> Vec<u8> {
    let options = lzma_rust2::XzOptions::with_preset(0);
    let mut writer = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
    writer.write_all(plain).unwrap();
    writer.finish().unwrap()
}

/// As a mail has it, inside JSON.
fn attach(packed: &[u8]) -> Vec<u8> {
    let encoded = STANDARD.encode(packed);
    let lines: Vec<_> = encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
    json!({"mail": format!("Attached:\n{} Bye", lines.join("\r\n"))}).to_string().into()
}

fn detach(json: &[u8]) -> Vec<u8> {
    let mail: Value = serde_json::from_slice(json).unwrap();
    let encoded = mail["mail"].as_str().unwrap().strip_prefix("Attached:\n").unwrap();
    STANDARD.decode(encoded.strip_suffix(" Bye").unwrap().replace("\r\n", "")).unwrap()
}

pub(super) fn utf16(plain: &[u8]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text(plain).encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

pub(super) fn from_utf16(bytes: &[u8]) -> Vec<u8> {
    let units: Vec<_> = bytes[2..].chunks(2).map(|it| u16::from_le_bytes([it[0], it[1]])).collect();
    String::from_utf16(&units).unwrap().into()
}

pub(super) type Coding = fn(&[u8]) -> Vec<u8>;

#[test]
fn a_secret_in_an_archive_is_masked_and_put_back_and_the_archive_still_opens() {
    survives_masking(&[
        (utf16, from_utf16),
        (|it| zip_of(&[("first", b"stays"), ("second", it)], Bzip2), unzip),
        (|it| [b"#!/usr/bin/env python3\n".as_slice(), &zip(it)].concat(), unzip),
        (|it| attach(&tar(it)), |it| untar(&detach(it))),
        (gzip, gunzip),
        (zip, unzip),
        (tar, untar),
        (|it| zstd::encode_all(it, 0).unwrap(), |it| zstd::decode_all(it).unwrap()),
        (xz, |it| read_all(lzma_rust2::XzReader::new(it, false))),
        (
            |it| read_all(bzip2::read::BzEncoder::new(it, Default::default())),
            |it| read_all(bzip2::read::BzDecoder::new(it)),
        ),
        (|it| gzip(&tar(&zip(it))), |it| unzip(&untar(&gunzip(it)))),
        (|it| attach(&zip(it)), |it| unzip(&detach(it))),
    ]);
}

/// Each format is a way to pack a text, and the way to unpack it.
pub(super) fn survives_masking(formats: &[(Coding, Coding)]) {
    for (index, (pack, unpack)) in formats.iter().enumerate() {
        let mut masker = masker();
        let masked = masker.mask(&pack(ENV.as_bytes())).into_owned();
        let inside = String::from_utf8(unpack(&masked)).unwrap();
        assert!(inside.starts_with("HOST=db\nAPP_PASSWORD=[masked:"), "{index}: {inside}");
        assert_eq!(masker.mask(&pack(ENV.as_bytes())), masked, "{index}: a rerun must match");
        assert_eq!(unpack(&masker.restore(&masked).0), ENV.as_bytes(), "{index}");
        assert_eq!(super::masker().restore(&masked).1.len(), 1, "{index}");
        assert!(matches!(masker.mask(&pack(b"HOST=db")), Cow::Borrowed(_)), "{index}");
    }
}

#[test]
fn a_stream_that_is_cut_short_is_searched_as_far_as_it_goes() {
    let packed = gzip(ENV.as_bytes());
    let masked = masker().mask(&packed[..packed.len() - 6]).into_owned();
    assert!(gunzip(&masked).starts_with(b"HOST=db\nAPP_PASSWORD=[masked:"));
}

#[test]
fn a_credential_file_in_an_archive_is_hidden_whole_and_comes_back_from_the_users_own() {
    let netrc = b"machine db login bob password plain\n";
    let packed = tar_with(".netrc", netrc);
    let masked = masker().mask(&packed).into_owned();
    assert_eq!(masked_parts(text(&untar(&masked))).next(), Some(0..untar(&masked).len()));
    let mut later = masker();
    assert_eq!(later.mask(&masked), masked);
    assert_eq!(later.restore(&masked).1.len(), 1);
    later.mask(&packed);
    assert_eq!(untar(&later.restore(&masked).0), netrc);

    let certificate = b"-----BEGIN CERTIFICATE-----".as_slice();
    let masked = zip_of(&[("app/.env", b"A=b"), ("roots.pem", certificate)], Deflated);
    let masked = masker().mask(&masked).into_owned();
    assert!(member(&masked, "app/.env").starts_with(b"[masked:"));
    assert_eq!(member(&masked, "roots.pem"), certificate);
}

/// A zip file whose first member has this value at these offsets of its two headers.
pub(super) fn zip_with_odd_member(plain: &[u8], offset: usize, value: u8) -> Vec<u8> {
    let mut packed = zip(plain);
    let listed = memmem::find(&packed, b"PK\x01\x02").unwrap();
    (packed[offset], packed[listed + offset + 2]) = (value, value);
    packed
}

#[test]
fn a_zip_file_that_is_cut_short_is_hidden_whole_if_a_secret_can_be_unpacked() {
    let (whole, mut masker) = (zip(ENV.as_bytes()), masker());
    let cut = &whole[..memmem::find(&whole, b"PK\x01\x02").unwrap()];
    let masked = masker.mask(&attach(cut)).into_owned();
    assert!(detach(&masked).starts_with(b"PK\x03\x04[masked:"));
    assert_eq!(detach(&masker.restore(&masked).0), cut);
}

#[test]
fn a_member_that_cannot_be_read_does_not_hide_the_others() {
    let of_unknown_method = zip_with_odd_member(ENV.as_bytes(), 8, 77);
    let masked = masker().mask(&of_unknown_method).into_owned();
    assert!(member(&masked, "second").starts_with(b"HOST=db\nAPP_PASSWORD=[masked:"));

    let (encrypted, mut masker) = (zip_with_odd_member(ENV.as_bytes(), 6, 1), masker());
    let masked = masker.mask(&encrypted).into_owned();
    assert!(masked.starts_with(b"PK\x03\x04[masked:"));
    assert_eq!(masker.restore(&masked).0, encrypted);
}

#[test]
fn a_binary_file_is_whole_again_with_its_secret_and_known_to_be_broken_without() {
    let pickle = [b"\x80\x04\x8c\x38", fake("sk-proj-", 48).as_bytes(), b"\x94 /copy/a."].concat();
    let mut first = masker();
    first.alias("/copy".into(), "/the/real/one".into());
    let masked = first.mask(&pickle).into_owned();
    assert!(memmem::find(&masked, b"A1B2").is_none());
    assert!(without_copy(&masked).ends_with(b" /copy/a."));
    assert_eq!(first.restore(without_copy(&masked)).0, pickle);
    assert_eq!(first.restore(&masked).0, pickle);
    assert_eq!(first.missing_in_binary(&masked), None);
    assert!(stranger().missing_in_binary(&gzip(&masked)).is_some());

    let pickle = [b"\x80\x04\x95\0".as_slice(), &attach(&gzip(ENV.as_bytes()))].concat();
    let masked = first.mask(&pickle).into_owned();
    assert!(stranger().missing_in_binary(&masked).is_some());
    assert_eq!(first.restore(&masked).0, pickle);
}

#[test]
fn damaged_archives_cause_no_panic() {
    let rng = &mut Rng::with_seed(7);
    for whole in [zip, tar, xz, utf16, forms::mail, databases::msgpack].map(|it| it(ENV.as_bytes()))
    {
        for _ in 0..100 {
            let mut damaged = whole.clone();
            damaged[rng.usize(..whole.len())] = rng.u8(..);
            damaged.truncate(rng.usize(whole.len() / 2..whole.len() * 2));
            let mut masker = masker();
            let masked = masker.mask(&damaged).into_owned();
            assert_eq!(masker.restore(&masked).1, [""; 0]);
        }
    }
}

#[test]
fn a_downloaded_package_with_examples_and_harmless_settings_keeps_its_bytes() {
    let example = b"get('https://jo:s3cretpw@example.com', password=\"a secret\")".as_slice();
    let package = zip_of(
        &[
            ("p/client.py", example),
            ("p/README.md", example),
            ("p-1.dist-info/METADATA", example),
            ("p/tests/settings.json", example),
            ("p/.npmrc", b"package-lock=false\n//registry/:_authToken=${NPM_TOKEN}\n"),
            ("p/.pypirc", b"[pypi]\nusername = __token__\n"),
            ("p/.env", b"# KEY=value\nKEY=\n"),
            ("p/signer.pem", b"-----BEGIN PUBLIC KEY-----"),
        ],
        Deflated,
    );
    assert!(matches!(masker().mask_response(None, &package), Cow::Borrowed(_)));
    let own_backup = masker().mask(&tar_with("p/client.py", example)).into_owned();
    assert!(!text(&untar(&own_backup)).contains("s3cretpw"));
}

#[test]
fn what_is_sure_to_be_a_secret_is_masked_in_a_package_too() {
    let key = format!("KEY = '{}'", fake("sk-proj-", 48));
    for (name, content, secret) in [
        ("p/client.py", key.as_str(), "A1B2"),
        ("p/client.py", "login('hunter2-from-a-url')", "hunter2"),
        ("p/settings.yaml", "password: tulips77\n", "tulips"),
        ("p/.npmrc", "//registry/:_auth=tulips\n", "tulips"),
        ("p/.pypirc", "[pypi]\npassword: tulips\n", "tulips"),
        ("p/tests/.env.sh", "WORD=tulips\n", "tulips"),
    ] {
        let masked = masker().mask_response(None, &tar_with(name, content.as_bytes())).into_owned();
        assert!(!text(&untar(&masked)).contains(secret), "{name}");
    }
}
