//! JSON laid out for reading. Numbers and keys stay exactly as they were written.

use serde::de::IgnoredAny;

/// A list or object this short stays on one line.
const INLINE: usize = 56;
const DEEPEST_INDENT: usize = 40;

pub fn is_structured(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// `json`, which must be valid, with one member a line. With `unfold`, strings show their real
/// newlines and the JSON inside them, so the result is for the eye only.
pub fn pretty(json: &str, unfold: bool) -> String {
    let mut out = String::with_capacity(json.len() + json.len() / 4);
    write(json, unfold, 0, &mut out);
    out
}

fn token_length(rest: &[u8]) -> usize {
    match rest.first() {
        Some(b'"') => {
            let mut at = 1;
            while let Some(found) =
                rest.get(at..).and_then(|tail| memchr::memchr2(b'"', b'\\', tail))
            {
                at += found + 1;
                if rest[at - 1] == b'"' {
                    return at;
                }
                at += 1;
            }
            rest.len()
        }
        Some(b'{' | b'}' | b'[' | b']' | b',' | b':') => 1,
        _ => rest.iter().position(|byte| b",]} \t\r\n".contains(byte)).unwrap_or(rest.len()).max(1),
    }
}

fn tokens(json: &str) -> impl Iterator<Item = &str> + Clone {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let token;
        (token, rest) = rest.split_at_checked(token_length(rest.as_bytes()))?;
        Some(token)
    })
}

/// Whether the list or object that `rest` is inside of ends soon, with nothing nested in it.
fn is_short<'a>(rest: impl Iterator<Item = &'a str>) -> bool {
    let mut length = 0;
    for token in rest {
        length += token.len() + usize::from(token.len() == 1);
        match token {
            "}" | "]" => return true,
            "{" | "[" => return false,
            _ if length > INLINE || token.contains('\\') => return false,
            _ => {}
        }
    }
    false
}

fn write(json: &str, unfold: bool, mut depth: usize, out: &mut String) {
    let new_line = |out: &mut String, depth: usize| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth.min(DEEPEST_INDENT)));
    };
    let mut inline = false;
    let mut rest = tokens(json);
    while let Some(token) = rest.next() {
        match token {
            "{" | "[" => {
                out.push_str(token);
                inline = is_short(rest.clone());
                if !inline {
                    depth += 1;
                    new_line(out, depth);
                }
            }
            "}" | "]" => {
                if !std::mem::take(&mut inline) {
                    depth = depth.saturating_sub(1);
                    new_line(out, depth);
                }
                out.push_str(token);
            }
            "," if !inline => {
                out.push(',');
                new_line(out, depth);
            }
            "," | ":" => out.extend([token, " "]),
            _ if unfold && token.contains('\\') => match serde_json::from_str::<String>(token) {
                Ok(text) if is_structured(&text) && depth < DEEPEST_INDENT => {
                    out.push('`');
                    write(&text, unfold, depth, out);
                    out.push('`');
                }
                Ok(text) if text.contains('\n') => {
                    out.push_str("\"\"\"");
                    for line in text.lines() {
                        new_line(out, depth + 1);
                        out.push_str(line);
                    }
                    new_line(out, depth);
                    out.push_str("\"\"\"");
                }
                Ok(text) if text.contains('"') => out.extend(["`", &text, "`"]),
                Ok(text) => out.extend(["\"", &text, "\""]),
                Err(_) => out.push_str(token),
            },
            _ => out.push_str(token),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_changes_only_the_white_space() {
        let json = r#"{"n":1.10,"big":123456789012345678901234567890,"list":[1,2],"s":"a\n\"b\\"}"#;
        let expected = "{\n  \"n\": 1.10,\n  \"big\": 123456789012345678901234567890,\n  \"list\": [1, 2],\n  \"s\": \"a\\n\\\"b\\\\\"\n}";
        assert_eq!(pretty(json, false), expected);
    }

    #[test]
    fn strings_unfold() {
        let unfolded = pretty(r#"{"code":"a\nb","inner":"{\"x\":1}"}"#, true);
        assert_eq!(
            unfolded,
            "{\n  \"code\": \"\"\"\n    a\n    b\n  \"\"\",\n  \"inner\": `{\"x\": 1}`\n}"
        );
        assert_eq!(pretty(r#"["grep \"x\" f"]"#, true), "[\n  `grep \"x\" f`\n]");
    }
}
