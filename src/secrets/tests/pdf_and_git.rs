//! PDFs and git's own formats.

use std::io::Read;

use lopdf::{Document, Object, Stream, dictionary};

use super::archives::ENV;
use super::*;

fn zlib(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::ZlibEncoder::new(plain, Default::default()).read_to_end(&mut packed).unwrap();
    packed
}

fn compressed(mut fields: lopdf::Dictionary, plain: &[u8]) -> Stream {
    fields.set("Filter", "FlateDecode");
    // Zlib would store a short text as it is.
    Stream::new(fields, zlib(&[plain, &[b' '; 200]].concat()))
}

/// One page with these lines, a note, and an attached file.
pub(super) fn pdf(lines: &[&str], note: &str, attached: &str) -> Vec<u8> {
    let mut document = Document::with_version("1.5");
    let pages = document.new_object_id();
    let font =
        dictionary! {"Type" => "Font", "BaseFont" => "Courier", "Encoding" => "WinAnsiEncoding"};
    let font = document.add_object(font);
    let shown: String = lines.iter().map(|line| format!("0 -14 Td ({line}) Tj ")).collect();
    let content = format!("BT /F 12 Tf 50 700 Td {shown}ET");
    let content = document.add_object(compressed(dictionary! {}, content.as_bytes()));
    let resources = dictionary! {"Font" => dictionary! {"F" => font}};
    let page = document.add_object(dictionary! {
        "Type" => "Page", "Parent" => pages, "Contents" => content, "Resources" => resources,
    });
    let tree = dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1};
    document.objects.insert(pages, tree.into());
    let note = Object::String(note.into(), lopdf::StringFormat::Hexadecimal);
    document.add_object(dictionary! {"Type" => "Annot", "Contents" => note});
    document.add_object(compressed(dictionary! {"Type" => "EmbeddedFile"}, attached.as_bytes()));
    let catalog = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => pages});
    document.trailer.set("Root", catalog);
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

/// A whole object, a delta on an offset, and a delta on an id that adds `added`.
fn pack(added: &str) -> Vec<u8> {
    let entries = [
        [&[0xb5, 0x01][..], &zlib(b"a file")].concat(),
        [&[0x65, 0x81, 0x02][..], &zlib(b"\x06\x06\x90\x06")].concat(),
        [&[0x75][..], &[9; 20], &zlib(format!("\x06\x7f\x7f\n{added}").as_bytes())].concat(),
    ];
    [&b"PACK\0\0\0\x02\0\0\0\x03"[..], &entries.concat(), &[0; 20]].concat()
}

fn line(payload: &[u8]) -> Vec<u8> {
    [format!("{:04x}", payload.len() + 4).as_bytes(), payload].concat()
}

fn pushed(pack: &[u8]) -> Vec<u8> {
    [&line(b"0 1 refs/heads/main\0 report-status")[..], b"0000", pack].concat()
}

fn fetched(pack: &[u8]) -> Vec<u8> {
    let parts = pack.chunks(7).map(|part| line(&[b"\x01", part].concat()));
    let lines = [line(b"packfile\n"), line(b"\x02Counting")].into_iter().chain(parts);
    [lines.flatten().collect(), b"0000".to_vec()].concat()
}

fn in_request(file: &[u8]) -> Vec<u8> {
    json!({"source": {"type": "base64", "data": STANDARD.encode(file)}}).to_string().into()
}

#[test]
fn one_with_a_secret_is_hidden_whole_and_comes_back() {
    let key = fake("sk-proj-", 48);
    let files = [
        pdf(&["Your key is", &key, "Keep it safe"], "", ""),
        pdf(&["HOST=db", "APP_PASSWORD=Zk3vQ8pLm2Xw9RtB"], "", ""),
        pdf(&["Hello"], &key, ""),
        pdf(&["Hello"], "", ENV),
        [b"\n", &pdf(&[&key], "", "")[..]].concat(),
        pdf(&[&format!(") Tj q /Other 9 Tf Q ({key}")], "", ""),
        pack(ENV),
        pack(&format!("{key}\n{ENV}")).split_last_chunk::<30>().unwrap().0.to_vec(),
        [b"# v2 git bundle\n0123 refs/heads/main\n\n", &pack(ENV)[..]].concat(),
    ];
    for (at, file) in files.iter().enumerate() {
        let masked = masker().mask(file).into_owned();
        assert!(without_copy(&masked).len() < 100, "{at}: {}", masked.escape_ascii());
        let carried = in_request(file);
        assert_eq!(masker().mask(&carried), in_request(&masked), "{at}");
        for (body, masked) in [(file, &masked), (&carried, &in_request(&masked))] {
            assert_eq!(masker().mask(masked), &masked[..], "{at}");
            assert_eq!(masker().restore(masked), (body.into(), Vec::new()), "{at}");
            assert!(stranger().missing_in_binary(masked).is_some(), "{at}");
        }
    }
}

#[test]
fn a_push_with_a_secret_keeps_only_its_branch() {
    let (push, mut first) = (pushed(&pack(&fake("sk-proj-", 48))), masker());
    let masked = first.mask(&push).into_owned();
    assert!(masked.len() < 100 && text(&masked).contains("refs/heads/main"));
    assert_eq!(first.restore(&masked).0, push);
    assert!(masker().missing_in_binary(&masked).is_some());
}

#[test]
fn a_pdf_with_a_page_past_the_limit_is_hidden_whole() {
    let file = pdf(&[&" ".repeat(33 << 20)], "", "");
    let masked = masker().mask(&file).into_owned();
    assert!(without_copy(&masked).len() < 100);
    assert_eq!(masker().restore(&masked).0, file);
    assert_eq!(Masker::credentials_only([7; 16]).mask(&file), file);
}

#[test]
fn one_without_a_secret_or_cut_short_keeps_its_bytes() {
    let clean =
        [pdf(&["Hello"], "A note", "A file"), pushed(&pack("more")), fetched(&pack("more"))];
    for file in clean {
        for length in 0..=file.len() {
            assert_eq!(masker().mask(&file[..length]), &file[..length]);
        }
        assert_eq!(masker().mask(&in_request(&file)), in_request(&file));
    }
}

#[test]
fn a_download_is_hidden_for_a_secret_of_ones_own_and_not_for_an_example() {
    let own = "hunter2-from-a-url";
    for (body, is_hidden) in [
        (fetched(&pack(&fake("sk-proj-", 48))), false),
        (fetched(&pack(own)), true),
        (pdf(&["APP_PASSWORD=Zk3vQ8pLm2Xw9RtB"], "", ""), false),
        (pdf(&[own], "", ""), true),
    ] {
        let masked = masker().mask_response(None, &body);
        assert_eq!(masked != body, is_hidden, "{}", masked.escape_ascii());
        assert_eq!(masker().restore(&masked).0, body);
    }
}

#[test]
fn a_loose_object_is_masked_and_nothing_after_it_is_passed_over() {
    let object = zlib(format!("blob 38\0{ENV}").as_bytes());
    let mut masker = masker();
    let masked = masker.mask(&object).into_owned();
    let mut plain = Vec::new();
    flate2::read::ZlibDecoder::new(&masked[..]).read_to_end(&mut plain).unwrap();
    let plain = text(without_copy(&plain));
    assert!(plain.contains("APP_PASSWORD=[masked:"), "{plain}");
    assert_eq!(masker.restore(&masked).0, object);

    let key = fake("sk-proj-", 48);
    let followed = [zlib(b"clean"), format!("\n{key}").into()].concat();
    assert!(memchr::memmem::find(&masker.mask(&followed), key.as_bytes()).is_none());
}
