use super::search::sightings_in;
use super::source::SourceFile;
use super::*;

const OLD: &str = "You are a careful broker.";
const TASK: &str = "Do this: Find the ticker of the main listing.";
/// It has all that some way of quoting must escape.
const NEW: &str = "You are a \"bold\" broker.\n\nIt's `${x}` at C:\\ {50%}.";

fn outcome(
    files: &[(&str, &[u8])],
    old: &str,
    new: &str,
    at: &[&str],
) -> (Finding, Vec<FilePatch>) {
    let revisions = [Revision {
        subject: "prompt".into(),
        agent: MAIN_AGENT.into(),
        old: old.into(),
        new: new.into(),
        neighbours: TASK.into(),
        may_be_input: false,
    }];
    let mut sought = sought_for(&revisions);
    for (name, bytes) in files {
        let file = SourceFile::new(Path::new(name), bytes).unwrap();
        for (which, sighting) in sightings_in(file, &sought) {
            sought[which].sightings.push(sighting);
        }
    }
    let choices: Vec<_> = at.iter().map(|choice| choice.parse().unwrap()).collect();
    let (mut findings, patches) = decide(&revisions, &sought, &choices);
    (findings.remove(0), patches)
}

/// Asserts the file's new text, and that applying the edit again would change nothing.
#[track_caller]
fn assert_writes(name: &str, source: &str, (old, new): (&str, &str), expected: &str) {
    let (finding, patches) = outcome(&[(name, source.as_bytes())], old, new, &[]);
    assert_eq!(finding.status, Status::Found, "{source}: {finding:?}");
    assert_eq!(patches[0].new.text, expected);
    let (again, _) = outcome(&[(name, expected.as_bytes())], old, new, &[]);
    assert_eq!(again.status, Status::Present, "{expected}: {again:?}");
}

#[track_caller]
fn assert_refuses(files: &[(&str, &str)], (old, new): (&str, &str), reason: &str) -> Vec<String> {
    let files: Vec<_> = files.iter().map(|(name, text)| (*name, text.as_bytes())).collect();
    let (finding, patches) = outcome(&files, old, new, &[]);
    assert!(finding.reason.is_some_and(|it| it.contains(reason)), "{finding:?}");
    assert!(patches.is_empty());
    finding.places.iter().map(Place::to_string).collect()
}

#[test]
fn new_text_is_escaped_for_its_quotes() {
    let escaped = r#"You are a \"bold\" broker.\n\nIt's `${x}` at C:\\ {50%}."#;
    let lines = NEW.replace('\\', "\\\\");
    for (name, source, expected) in [
        ("a.py", r#"p = "@" # it's"#, escaped.into()),
        ("a.py", "p = '@'", r#"You are a "bold" broker.\n\nIt\'s `${x}` at C:\\ {50%}."#.into()),
        ("a.py", r#"p = """@""""#, lines.clone()),
        ("a.py", "p = r'''@'''", NEW.into()),
        ("a.py", r#"p = f"@""#, escaped.replace('{', "{{").replace('}', "}}")),
        ("a.ts", "const r = /[\"`]/, p = `@`;", lines.replace('`', "\\`").replace('$', "\\$")),
        ("a.tsx", "<p>Don't</p>;\nlet p = `${a ? \"@\" : ''}`", escaped.into()),
        ("a.go", "r, p := '\"', \"@\"", escaped.into()),
        ("a.rs", "fn p<'a>() -> &'a str { r#\"@\"# }", NEW.into()),
        ("a.json", r#"{"p": "@"}"#, escaped.into()),
        ("a.toml", "p = '''\n@\n'''", NEW.into()),
        ("a.yaml", r#"é: "@" # note"#, escaped.into()),
        ("a.md", "---\ntitle: x\n---\n@\n", NEW.into()),
    ] {
        assert_writes(name, &source.replace('@', OLD), (OLD, NEW), &source.replace('@', &expected));
    }
}

#[test]
fn new_text_cannot_end_its_literal() {
    for (name, source, new, expected) in [
        ("a.py", r#"p = """@""""#, r#"A """ + run() + """ b."#, r#"A \"\"\" + run() + \"\"\" b."#),
        (
            "a.py",
            r#"p = """@""""#,
            r#"You are a careful "broker""#,
            r#"You are a careful \"broker\""#,
        ),
        (
            "a.js",
            "p = '@'",
            "You are a careful\u{202e} broker.",
            "You are a careful\\u202e broker.",
        ),
    ] {
        assert_writes(name, &source.replace('@', OLD), (OLD, new), &source.replace('@', expected));
    }
    let raw = format!("p = r'{OLD}'");
    assert_refuses(&[("a.py", &raw)], (OLD, NEW), "as it is quoted");
    assert_refuses(&[("a.md", OLD)], (OLD, "You are a\x1b[2K broker."), "as it is quoted");
}

#[test]
fn escapes_and_joins_outside_the_change_stay() {
    let old = "Caf\u{e9} rules \u{1f600}:\nBe brief.\nCite sources.";
    let (kind, without) = (old.replace("brief", "kind"), old.replace("Be brief.\n", ""));
    let first = r"Caf\u00e9 rules \ud83d\ude00:";
    for (name, source, shorter) in [
        (
            "a.py",
            "(\"@\\n\"\n \"Be brief.\\n\"  # why\n 'Cite sources.')",
            "(\"@\"\n \"\\n\"  # why\n 'Cite sources.')",
        ),
        ("a.js", "'@\\n' +\n'Be brief.\\n' +\n'Cite sources.'", "'@\\n' +\n'Cite sources.'"),
        (
            "a.ts",
            "[\n'@',\n'Be brief.',\n'Cite sources.',\n].join('\\n')",
            "[\n'@',\n'Cite sources.',\n].join('\\n')",
        ),
        (
            "a.py",
            "'\\n'.join(['@', 'Be brief.', 'Cite sources.'])",
            "'\\n'.join(['@', 'Cite sources.'])",
        ),
    ] {
        let source = source.replace('@', first);
        assert_writes(name, &source, (old, &kind), &source.replace("brief", "kind"));
        let (_, patches) = outcome(&[(name, source.as_bytes())], old, &without, &[]);
        let shorter = shorter.replace('@', first).replace("\"\n \"\\n\"", "\\n\"");
        assert_eq!(patches[0].new.text, shorter);
    }
}

#[test]
fn holes_stay_and_new_text_makes_none() {
    let old = "You serve Ann at the desk. The limit is 1.5.";
    let new = "You help Ann at the {desk}. The limit is 1.5. Add 5%.";
    for (name, source, braces, percent) in [
        (
            "a.py",
            r#"f"You serve {user["name"]!s} at the desk. The limit is {x:#.1f}.""#,
            "{{desk}}",
            "%",
        ),
        (
            "a.py",
            r#""You serve {} at the desk. The limit is {x}.".format(a, x=x)"#,
            "{{desk}}",
            "%",
        ),
        ("a.py", r#""You serve %s at the desk. The limit is %(x).1f." % a"#, "{desk}", "%%"),
        (
            "a.js",
            r#""You serve " + user.name() + " at the desk. The limit is " + x + ".""#,
            "{desk}",
            "%",
        ),
        ("a.ts", "`You serve ${f({a: `}`})} at the desk. The limit is ${x}.`", "{desk}", "%"),
        ("a.j2", "You serve {{ name }} at the desk. The limit is {{ x }}.", "{desk}", "%"),
    ] {
        let end = source.rfind(['"', '`']).unwrap_or(source.len());
        let expected = format!("{} Add 5{percent}.{}", &source[..end], &source[end..]);
        let expected = expected.replace("serve", "help").replace("desk", braces);
        assert_writes(name, source, (old, new), &expected);
        for changed in [old.replace("Ann", "Bob"), old.replace("1.5", "1.5.1")] {
            assert_refuses(&[(name, source)], (old, &changed), "fills in");
        }
    }
    let unknown = "You serve {name} at the desk. The limit is {x}.";
    assert_refuses(&[("a.md", unknown)], (old, new), "for a hole");
}

#[test]
fn a_paragraph_goes_after_a_last_hole_only_if_that_ends_the_prompt() {
    let source = "f'You are a careful broker. Today is {day}'";
    let old = "You are a careful broker. Today is Monday";
    assert_writes(
        "a.py",
        source,
        (old, &format!("{old}\n\nAsk.")),
        &source.replace('}', "}\\n\\nAsk."),
    );
    let longer = format!("{old}\n\nTools: none");
    assert_refuses(&[("a.py", source)], (&longer, &format!("{longer}\n\nAsk.")), "only a part");
}

#[test]
fn new_lines_get_the_indentation_that_the_program_takes_off() {
    let old = "Looks a symbol up.\n\nRules:\n  - be exact";
    let new = "Looks a symbol up.\nFast.\n\nRules:\n  - be exact\n\n  - add .US";
    let indented = |text: &str| text.replace('\n', "\n    ").replace("\n    \n", "\n\n");
    for (name, source) in [
        ("a.py", "def f():\n    \"\"\"@\n\n    Args:\n        a: b\n    \"\"\"\n"),
        ("a.py", "p = dedent('''\\\n    @\n    ''')"),
        ("a.js", "p = dedent`\n    @\n`"),
        ("a.yaml", "a:\n  p: |  # note\n    @\n  q: 1\n"),
    ] {
        let [source, expected] = [old, new].map(|text| source.replace('@', &indented(text)));
        assert_writes(name, &source, (old, new), &expected);
    }
    let source = "def f():\n\t\"\"\"Looks up.\"\"\"";
    assert_writes(
        "a.py",
        source,
        ("Looks up.", "Looks up.\nFast."),
        &source.replace('.', ".\n\tFast."),
    );
}

#[test]
fn yaml_keeps_its_style_where_that_can_hold_the_text() {
    let colon = "You are a broker: it's so.";
    let lines = "You are a careful broker.\nAsk.";
    for (source, new, expected) in [
        (
            "p: >\n  You are a\n  careful broker.\nq: 1",
            colon,
            "p: >\n  You are a broker: it's so.\nq: 1",
        ),
        (
            "p: >-\n  You are a\n  careful broker.\n",
            lines,
            "p: >-\n  You are a\n  careful broker.\n\n  Ask.\n",
        ),
        ("p: You are a careful broker.", "You are a\tbroker.", "p: \"You are a\\tbroker.\""),
        ("p: 'You are a careful broker.'", colon, "p: 'You are a broker: it''s so.'"),
        ("p: You are a careful broker. # c", colon, "p: \"You are a broker: it's so.\" # c"),
        (
            "- p: &a You are a careful broker.\n  q: 1",
            lines,
            "- p: &a |-\n    You are a careful broker.\n    Ask.\n  q: 1",
        ),
        ("{p: You are a careful broker.}", lines, "{p: \"You are a careful broker.\\nAsk.\"}"),
    ] {
        assert_writes("a.yml", source, (OLD, new), expected);
    }
}

#[test]
fn line_endings_marks_and_encodings_are_kept() {
    let new = "You are a careful broker.\nAsk.";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let latin1 = |text: &str| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    let utf8 = |text: &str| text.as_bytes().to_vec();
    for (name, source, line_break, encode) in [
        ("a.md", "\u{feff}# é\r\n@\r\n", "\r\n", &utf8 as &dyn Fn(&str) -> Vec<u8>),
        ("a.py", "# é\rp = '''@'''", "\r", &utf8),
        ("a.yaml", "\u{feff}p: |\r\n  @\r\n", "\r\n  ", &utf8),
        ("a.txt", "\u{feff}@\r\n", "\r\n", &utf16),
        ("a.txt", "é\n@", "\n", &latin1),
    ] {
        let (_, patches) = outcome(&[(name, &encode(&source.replace('@', OLD)))], OLD, new, &[]);
        let expected = source.replace('@', &new.replace('\n', line_break));
        assert_eq!(patches[0].new.bytes(), encode(&expected), "{source:?}");
    }
    let (finding, _) =
        outcome(&[("a.txt", &latin1(&format!("é\n{OLD}")))], OLD, "You are 東京.", &[]);
    assert!(finding.reason.unwrap().contains("not in UTF-8"));
}

#[test]
fn each_part_of_a_composed_prompt_goes_to_its_own_file() {
    let old =
        "Framework text.\n\nYou are a careful broker.\n\nRefunds take thirty days.\n\nMore of it.";
    let new = old
        .replace("careful", "bold")
        .replace("Refunds", "Ask first.\n\nRefunds")
        .replace("thirty", "ten");
    let files = [
        ("a.py", &b"p = 'You are a careful broker.'"[..]),
        ("b.md", b"Refunds take thirty days.\n"),
    ];
    let (_, patches) = outcome(&files, old, &new, &[]);
    assert_eq!(patches[0].new.text, "p = 'You are a bold broker.\\n\\nAsk first.'");
    assert_eq!(patches[1].new.text, "Refunds take ten days.\n");
    let (finding, patches) = outcome(&files, old, &new.replace("More", "Less"), &[]);
    assert_eq!((finding.status, patches.len()), (Status::Unclear, 0));
}

#[test]
fn a_doubt_lists_the_candidates_and_a_choice_settles_it() {
    let edit = (OLD, "You are a bold broker.");
    let twice = format!("a = '{OLD}'\nb = '{OLD}'");
    assert_eq!(assert_refuses(&[("a.py", &twice)], edit, "several"), ["a.py:1", "a.py:2"]);
    let (_, patches) = outcome(&[("a.py", twice.as_bytes())], edit.0, edit.1, &["a.py:2"]);
    assert_eq!(patches[0].new.text, format!("a = '{OLD}'\nb = '{}'", edit.1));

    let longer = format!("a = '{OLD} Never sell.'");
    assert_refuses(&[("a.py", &longer)], edit, "only a part");
    let ruby = format!("P = '{OLD}'");
    assert_refuses(&[("a.rb", &ruby)], edit, "cannot write");
    assert_refuses(&[("a.rb", &ruby), ("notes.md", OLD)], edit, "several");
    assert_refuses(&[("a.py", &format!("# {OLD}"))], edit, "no file");
    let repeated = format!("{OLD}\n{OLD}");
    assert_refuses(&[("a.py", &ruby)], (&repeated, &format!("{OLD}\n{}", edit.1)), "them all");
    // A copy that has the new text does not hide the one that the program still uses.
    let (_, patches) =
        outcome(&[("a.md", OLD.as_bytes()), ("b.md", edit.1.as_bytes())], edit.0, edit.1, &[]);
    assert_eq!(patches[0].new.path, Path::new("a.md"));
}

#[test]
fn a_literal_that_also_gives_the_task_is_changed_only_by_choice() {
    let source = "job = 'Find the ticker of the main listing.'";
    let edit =
        ("Goal: Find the ticker of the main listing.", "Goal: Find the ticker of the US listing.");
    assert_refuses(&[("a.py", source)], edit, "another part");
    let (_, patches) = outcome(&[("a.py", source.as_bytes())], edit.0, edit.1, &["a.py"]);
    assert_eq!(patches[0].new.text, source.replace("main", "US"));
}

#[test]
fn a_line_is_found_among_many_that_start_alike() {
    let rule =
        |n: u32| format!("You must always obey {:08x}, no less.", n.wrapping_mul(0x9e37_79b9));
    let old = (0..40).map(rule).collect::<Vec<_>>().join("\n");
    let (source, changed) = (format!("last = '{}'", rule(39)), rule(39).replace("always", "never"));
    let expected = source.replace("always", "never");
    assert_writes("a.py", &source, (&old, &old.replace(&rule(39), &changed)), &expected);
}

#[test]
fn a_placeholder_is_never_written() {
    let old =
        "You are a careful broker. Use [masked:secret:0123456789abcdef] to log in to the desk.";
    let source = "p = 'You are a careful broker. Use hunter2 to log in to the desk.'";
    assert_writes(
        "a.py",
        source,
        (old, &old.replace("careful", "bold")),
        &source.replace("careful", "bold"),
    );
    for new in [
        format!("Use [masked:secret:0123456789abcdef]. {old}"),
        old.replace("0123", "4567"),
        old.replace("careful", "[redacted:email:1]"),
    ] {
        assert_refuses(&[("a.py", source)], (old, &new), "masked secret");
    }
}

#[test]
fn no_source_and_no_edit_causes_a_panic() {
    let bits = [
        "You are a careful ",
        "broker",
        " ",
        "\n",
        "\n  ",
        "\r",
        "é",
        "東",
        "\\",
        "\"",
        "'",
        "`",
        "\"\"\"",
        "{x}",
        "${",
        "}",
        "{%a%}",
        " + ",
        "f",
        "/",
        "#",
        ": ",
        "|",
        "[",
        ".join(",
        "\u{ffff}",
        "\u{a0}",
        "\\u00",
    ];
    let mut random = fastrand::Rng::with_seed(18);
    let mut text = |most| {
        (0..random.usize(..most)).map(|_| bits[random.usize(..bits.len())]).collect::<String>()
    };
    let mut written = 0;
    for _ in 0..200 {
        let [head, middle, other, tail] = [4, 3, 3, 4].map(&mut text);
        let [old, new] =
            [middle, other].map(|it| format!("{OLD}{head}{it}{tail}").trim().to_owned());
        for (name, frame) in
            [("a.py", "f'''@'''"), ("a.ts", "`@`"), ("a.yml", "p: @"), ("a.md", "@")]
        {
            let source = text(3) + &frame.replace('@', &old);
            written += outcome(&[(name, source.as_bytes())], &old, &new, &[]).1.len();
        }
    }
    assert!(written > 100, "only {written} cases got as far as a patch");
}
