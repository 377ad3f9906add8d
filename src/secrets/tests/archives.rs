use std::io::{Cursor, Read, Write};

use super::*;

const ENV: &str = "HOST=db\nAPP_PASSWORD=Zk3vQ8pLm2Xw9RtB\n";

fn gzip(plain: &[u8]) -> Vec<u8> {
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

pub(super) fn zip(plain: &[u8]) -> Vec<u8> {
    let mut writer = ::zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [("first", b"stays".as_slice()), ("second", plain)] {
        writer.start_file(name, ::zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub(super) fn unzip(packed: &[u8]) -> Vec<u8> {
    let mut archive = ::zip::ZipArchive::new(Cursor::new(packed)).unwrap();
    assert_eq!(read_all(archive.by_name("first").unwrap()), b"stays");
    read_all(archive.by_name("second").unwrap())
}

fn tar(plain: &[u8]) -> Vec<u8> {
    let mut builder = ::tar::Builder::new(Vec::new());
    for (name, content) in [("long/".repeat(40) + "name", plain), ("last".into(), b"stays")] {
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

type Coding = fn(&[u8]) -> Vec<u8>;

#[test]
fn a_secret_in_an_archive_is_masked_and_put_back_and_the_archive_still_opens() {
    let formats: [(Coding, Coding); 8] = [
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
    ];
    for (index, (pack, unpack)) in formats.into_iter().enumerate() {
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
fn damaged_archives_cause_no_panic() {
    let rng = &mut Rng::with_seed(7);
    for whole in [zip(ENV.as_bytes()), tar(ENV.as_bytes()), xz(ENV.as_bytes())] {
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
