//! Which names hold secrets, and which values can be one.

/// Under a name that ends with one of these, any value is a secret.
const PASSWORD_ENDINGS: &[&str] =
    &["apikey", "authtoken", "passphrase", "passwd", "password", "pgpassword", "pwd", "secret"];
/// Any value is also a secret under the name of a key or a token that has one of these words in it.
const SECRET_KINDS: &[&str] = &[
    "access",
    "admin",
    "api",
    "auth",
    "bearer",
    "bot",
    "encryption",
    "id",
    "license",
    "master",
    "oauth",
    "private",
    "refresh",
    "secret",
    "security",
    "session",
    "signing",
    "subscription",
];
/// Under a name that ends with one of these, a value is a secret if no person made it up.
const DOUBTFUL_ENDINGS: &[&str] = &[
    "auth",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "key",
    "pass",
    "pat",
    "token",
];
/// Words that make a key or a token an ordinary value.
const HARMLESS_WORDS: &[&str] = &[
    "booking",
    "bos",
    "cache",
    "cancellation",
    "cart",
    "checkout",
    "confirmation",
    "continuation",
    "cursor",
    "departure",
    "eos",
    "foreign",
    "idempotency",
    "issue",
    "next",
    "no",
    "object",
    "offer",
    "order",
    "pad",
    "page",
    "pagination",
    "paging",
    "partition",
    "prev",
    "previous",
    "primary",
    "progress",
    "public",
    "publishable",
    "quote",
    "reservation",
    "resume",
    "routing",
    "row",
    "scroll",
    "sort",
    "stop",
    "sync",
];
/// What people put where a key is required and none is needed, and what a program calls a type.
const STAND_INS: &[&str] = &[
    "any",
    "anything",
    "bool",
    "boolean",
    "bytes",
    "changeme",
    "dummy",
    "empty",
    "fake",
    "false",
    "int",
    "lm-studio",
    "n/a",
    "nil",
    "no",
    "none",
    "not-needed",
    "null",
    "off",
    "ollama",
    "on",
    "optional",
    "required",
    "secretstr",
    "str",
    "string",
    "test",
    "text",
    "true",
    "undefined",
    "unused",
    "x",
    "yes",
];
/// A value with one of these words in it tells the reader to put a secret there.
const INSTRUCTIONS: &[&str] = &["your", "masked", "redacted", "placeholder"];

/// The lower-case words of `API_KEY`, `--api-key` or `apiKey`.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.chars() {
        if after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// What a name says of the value under it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    None,
    /// It is a secret unless it is made of words, as `JIRA_PROJECT_KEY=PLATFORM` is.
    IfGenerated,
    Certain,
}

impl Secrecy {
    /// Judges the name of a variable, a flag, a header or a field.
    pub fn of(name: &str) -> Self {
        let words = words(name);
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let (before, last) = match words.as_slice() {
            [] | ["key" | "pass" | "pat" | "pwd"] | ["oldpwd" | "old", "pwd"] => return Self::None,
            [.., "file" | "path" | "dir" | "url" | "name" | "id" | "arn" | "env" | "header"] => {
                return Self::None;
            }
            [before @ .., last] => (before, *last),
        };
        let has_one_of = |list: &[&str]| before.iter().any(|word| list.contains(word));
        let is_key = matches!(last, "key" | "token");
        if PASSWORD_ENDINGS.contains(&last) && !has_one_of(&["no"]) {
            Self::Certain
        } else if has_one_of(HARMLESS_WORDS) && !(is_key && has_one_of(&["api", "secret", "auth"]))
        {
            Self::None
        } else if (is_key && has_one_of(SECRET_KINDS))
            || (matches!(last, "pass" | "token") && is_variable(name) && !before.is_empty())
        {
            Self::Certain
        } else if DOUBTFUL_ENDINGS.contains(&last)
            || has_one_of(&["secret"])
            || before.ends_with(&["api", "key"])
        {
            Self::IfGenerated
        } else {
            Self::None
        }
    }
}

pub fn names_a_secret(name: &str) -> bool {
    Secrecy::of(name) != Secrecy::None
}

/// Whether a variable of the environment with this name and value holds a secret.
pub fn holds_a_secret(name: &str, value: &str) -> bool {
    match Secrecy::of(name) {
        Secrecy::None => false,
        Secrecy::IfGenerated => !is_made_of_words(without_scheme(value)),
        Secrecy::Certain => true,
    }
}

/// Whether `name` is written as a variable of the environment is.
pub fn is_variable(name: &str) -> bool {
    !name.contains(|c: char| c.is_lowercase() || c == '-')
}

/// In data, a name like `task_key` mostly holds a hash, and a bare `token` a place in a list.
pub fn may_name_an_id(name: &str) -> bool {
    let words = words(name);
    let is_key =
        words.last().is_some_and(|last| last == "key") && !words.contains(&"account".into());
    !is_variable(name) && (is_key || words == ["token"])
}

/// The credential in `Bearer abc`.
pub fn without_scheme(value: &str) -> &str {
    let is_scheme =
        |word: &str| ["bearer", "basic", "token"].iter().any(|s| word.eq_ignore_ascii_case(s));
    value.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(value, |(_, rest)| rest.trim())
}

/// Whether `value` could have been typed from memory, as `Blue-Widget-0042` and `getUserName`
/// could.
pub fn is_made_of_words(value: &str) -> bool {
    let is_word = |part: &str| {
        let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let capitals = letters.bytes().skip(1).filter(u8::is_ascii_uppercase).count();
        let is_plain = letters.len() <= 15 && (capitals == 0 || capitals + 1 == letters.len());
        let is_camel = capitals > 0
            && letters.len() <= 40
            && words(letters).iter().all(|it| it.len() >= 3)
            && capitals * 4 < letters.len();
        part.len() - letters.len() <= 8
            && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
            && (is_plain || is_camel)
    };
    value.split(['-', '_', '.', ':', '/', ' ', '<', '>', '|', '[', ']', '~']).all(is_word)
}

/// Whether `value` stands for one that something else puts there, as `$TOKEN` and `<key>` do.
fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| is_made_of_words(name.trim_matches(['{', '}', '(', ')', ' ']));
    let is_capitals = |name: &str| name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
    match value.as_bytes() {
        [b'$', b'{', ..] | [b'{', b'{', ..] | b"%s" => true,
        [b'$' | b'%', b'(', ..] | [b'{' | b'<', ..] => is_name(value[1..].trim_end_matches(")s")),
        [b'$' | b'%', ..] => {
            let name = value[1..].trim_end_matches('%');
            is_capitals(name) || (is_name(name) && names_a_secret(name))
        }
        _ => false,
    }
}

/// Whether `value` is no secret even where one is expected: a stand-in, a variable or a path.
pub fn is_stand_in(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && (value.contains('.') && !value.contains('+')
            || is_made_of_words(value)
            || std::path::Path::new(value).exists());
    let is_name = value.contains('_')
        && value.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        && names_a_secret(value);
    let lower = value.to_ascii_lowercase().replace("%5b", "[");
    let is_instruction =
        lower.split(|c: char| !c.is_ascii_alphanumeric()).any(|it| INSTRUCTIONS.contains(&it));
    let is_blanked = ["xxxxx", "****", "...", "…", "••"].iter().any(|blank| lower.contains(blank))
        || lower.bytes().all(|byte| b"x*".contains(&byte));
    value.len() <= 1
        || is_name
        || is_path
        || is_instruction
        || is_blanked
        || is_reference(value)
        || STAND_INS.contains(&lower.as_str())
}

/// Whether `value` can be masked wherever it occurs without hitting ordinary words or numbers.
pub fn is_distinctive(value: &str) -> bool {
    let is_words = |byte: u8| byte.is_ascii_lowercase() || b"-_. ".contains(&byte);
    let is_one_word = value.bytes().all(|byte| byte.is_ascii_uppercase());
    let plain = value.len() < 12 && (is_one_word || value.bytes().skip(1).all(is_words));
    let number = value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let address = value.starts_with("http") && value.contains("://") && !value.contains('@');
    value.len() >= 8 && !plain && !number && !address && !is_stand_in(value)
}

pub fn longest_run(value: &[u8]) -> usize {
    value.split(|byte| !byte.is_ascii_alphanumeric()).map(<[u8]>::len).max().unwrap_or(0)
}

/// Whether `value` seems made by a machine rather than written as an identifier or a phrase.
pub fn looks_random(value: &[u8]) -> bool {
    value.len() >= 16
        && value.iter().any(u8::is_ascii_alphabetic)
        && !is_made_of_words(&String::from_utf8_lossy(value))
}
