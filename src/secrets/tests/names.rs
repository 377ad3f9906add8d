//! Values that are secrets because of the name in front of them, and those that only seem to be.

use super::*;

const ALPHANUMERIC: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

fn random(rng: &mut Rng, alphabet: &str, length: usize) -> String {
    (0..length).map(|_| char::from(*rng.choice(alphabet.as_bytes()).unwrap())).collect()
}

fn masked(content: &str) -> String {
    let body = json!({"content": content}).to_string();
    let masked = Masker::with_variables([7; 16], [].into_iter()).mask(body.as_bytes()).into_owned();
    serde_json::from_slice::<Value>(&masked).unwrap()["content"].as_str().unwrap().into()
}

#[test]
fn every_random_value_under_a_secrets_name_is_masked() {
    let rng = &mut Rng::with_seed(17);
    let kinds = [
        ("DB_PASSWORD", format!("{ALPHANUMERIC}!#%-_"), 10),
        ("DB_PASSWORD", "abcdefghijklmnopqrstuvwxyz".into(), 9),
        ("DJANGO_SECRET_KEY", "abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)".into(), 50),
        ("MISTRAL_API_KEY", ALPHANUMERIC.into(), 32),
        ("AWS_SECRET_ACCESS_KEY", format!("{ALPHANUMERIC}/+"), 40),
    ];
    for (name, alphabet, length) in kinds {
        for _ in 0..200 {
            let value = random(rng, &alphabet, length);
            for line in [format!("{name}={value}"), format!("export {name}=\"{value}\"")] {
                let stored = masked(&format!("DEBUG=1\n{line}\nPORT=80"));
                let pieces = [&value[..6], &value[length - 6..]];
                assert!(!pieces.iter().any(|it| stored.contains(it)), "{line} became {stored}");
                assert!(stored.starts_with("DEBUG=1\n") && stored.ends_with("\nPORT=80"));
            }
        }
    }
}

#[test]
fn a_password_in_a_sentence_is_masked_to_its_end() {
    let stored = masked("Your new password: k4T9$#pQ2&Z1. Keep it safe.");
    assert!(stored.ends_with("]. Keep it safe."), "{stored}");
}

#[test]
fn what_only_resembles_a_secret_stays() {
    let variables = [("JIRA_PROJECT_KEY", "PLATFORM"), ("SORT_KEY", "created-at-2031")];
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    let mut masker = Masker::with_variables([7; 16], variables);
    let id = fake("Cg", 40);
    let ordinary = [
        json!({"sku": "sk-2031-Blue-Widget-Large-0042"}),
        json!({"token": id, "next_page_token": id, "nextToken": id, "booking_token": id}),
        json!({"idempotency_key": id, "public_key": id, "max_tokens": "4096"}),
        json!("PLATFORM-12 sorts by created-at-2031"),
        json!("client = OpenAI(api_key=os.environ['OPENAI_API_KEY'], password=password)"),
        json!("{\n  sessionToken: string;\n  password: Option<String>,\n  api_key: &str,\n}"),
        json!("API_KEY=your-key-here\nDB_PASSWORD=${DB_PASSWORD}\nTOKEN_FILE=/run/token"),
    ];
    for value in ordinary {
        let body = json!({"content": value.to_string()}).to_string();
        assert_eq!(text(&masker.mask(body.as_bytes())), body);
    }
}

/// Prints each value that is masked in the files below `RETAKE_SAMPLE`, for a person to judge.
#[test]
#[ignore = "needs a folder of logs"]
fn list_what_is_masked_in_a_folder() {
    let folder = std::env::var("RETAKE_SAMPLE").expect("RETAKE_SAMPLE names the folder");
    let masker = Masker::with_variables([7; 16], [].into_iter());
    let (mut seen, mut files) = (std::collections::HashSet::new(), 0);
    for entry in ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten() {
        let Ok(bytes) = std::fs::read(entry.path()) else { continue };
        files += 1;
        for Span { range, .. } in masker.find(&bytes, Strictness::Content) {
            let shown = |range| String::from_utf8_lossy(&bytes[range]).into_owned();
            if seen.insert(shown(range.clone())) {
                let before = shown(range.start.saturating_sub(50)..range.start);
                println!("{before:?} {:.70}", shown(range));
            }
        }
    }
    assert!(files > 0);
    println!("{} different values in {files} files", seen.len());
}
