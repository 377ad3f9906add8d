use super::*;

fn shown(source: &str) -> String {
    render(source).map_or(source.into(), |rendered| rendered.shown.text)
}

#[test]
fn marks_become_styles_and_lines_stay() {
    let source =
        "<rules>\n## Refunds\n- **Never** guess\n- see [the policy](p.md), `cents`\n</rules>";
    let expected = "<rules>\nRefunds\n• Never guess\n• see the policy (p.md), cents\n</rules>";
    assert_eq!(shown(source), expected);
    let Rendered { shown, styles, .. } = render("a **bold *both* b** c").unwrap();
    let runs = styles.into_iter().map(|(range, style)| (&shown.text[range], style));
    let bold = Style::new().bold();
    assert_eq!(Vec::from_iter(runs), [("bold ", bold), ("both", bold.italic()), (" b", bold)]);
}

#[test]
fn code_keeps_its_marks_and_names_its_language() {
    let Rendered { shown, code, .. } = render("> Run:\n\n```python\n# a **b**\n```\n").unwrap();
    assert_eq!(shown.text, "│ Run:\n\n┌─ python\n# a **b**\n└─\n");
    assert_eq!((shown.text[code[0].0.clone()].trim(), code[0].1.as_str()), ("# a **b**", "python"));
}

#[test]
fn a_table_is_lined_up() {
    let source = "| Flight | Seats |\n|---|--:|\n| **HAT1** | 3 |\n| 日本 | 12 | more |\n| x |\n";
    assert_eq!(
        shown(source),
        "Flight │ Seats\n───────┼──────\nHAT1   │ 3\n日本   │ 12 | more |\nx\n"
    );
}

#[test]
fn code_and_logs_are_not_taken_for_markdown() {
    for text in [
        "# set up\nx = 2*3*4\nobj.__init__(*args, **kwargs)",
        "ls **/*.py src/**/*.rs",
        ">>> handlers[0](event)",
        "@@ -1 +1 @@\n- old\n+ new",
        "2 failed\n========\n&amp; \\* <b>",
    ] {
        assert_eq!(shown(text), text);
        assert!(!is_evident(text), "{text}");
    }
}

#[test]
fn any_text_keeps_its_words_and_their_places() {
    let parts = [
        "**",
        "*",
        "`",
        "```",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "# ",
        "- ",
        "> ",
        "|",
        " | ",
        "\n|-|-|\n",
        "[",
        "](",
        ")",
        " ",
        "  ",
        "\t",
        "é",
        "\u{a0}",
        "---",
        "<a>",
        "\\",
        "1. ",
        "~~~",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..3000 {
        let (mut source, mut words) = (String::new(), Vec::new());
        for index in 0..random.usize(..30) {
            source += parts[random.usize(..parts.len())];
            if random.bool() {
                words.push(format!("w{index}w"));
                source += &words[words.len() - 1];
            }
        }
        let Some(Rendered { shown, styles, .. }) = render(&source) else { continue };
        assert!(styles.windows(2).all(|pair| pair[0].0.end <= pair[1].0.start), "{source:?}");
        for word in words {
            let end = shown.text.find(&word).map(|at| shown.map.end_in_source(at + word.len()));
            assert_eq!(end, source.find(&word).map(|at| at + word.len()), "{word} in {source:?}");
        }
    }
}
