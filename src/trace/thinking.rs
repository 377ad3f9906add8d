//! Thinking that a model writes into the text of its reply, where its server does not set it apart.

const TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
];

/// What follows the thinking that `text` opens with, or `None` if that thinking never ends.
/// A tag further on is left alone, since an answer may be about such tags.
pub fn after_thinking(text: &str) -> Option<&str> {
    let mut rest = after_unopened_block(text).unwrap_or(text);
    while let Some((_, closing)) = TAGS.iter().find(|(tag, _)| rest.trim_start().starts_with(tag)) {
        rest = rest.split_once(closing)?.1.trim_start();
    }
    Some(rest)
}

/// Some chat templates put the opening tag into the prompt, so that the reply has only the closing
/// one. It then has a line to itself, outside any code fence.
fn after_unopened_block(text: &str) -> Option<&str> {
    let (thinking, rest) = text.split_once("\n</think>\n")?;
    let is_quoted = thinking.contains("<think>") || thinking.matches("```").count() % 2 == 1;
    (!is_quoted).then_some(rest.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_at_the_start_is_left_out() {
        for text in [
            "<think>Maybe Paris?</think>Lyon",
            "\n<think>\nMaybe Paris?\n</think>\n\nLyon",
            "<thinking>Paris?</thinking> <thought>Nice?</thought> Lyon",
            "[THINK]Paris?[/THINK]Lyon",
            "Maybe Paris?\n</think>\n\nLyon",
        ] {
            assert_eq!(after_thinking(text), Some("Lyon"), "{text}");
        }
    }

    #[test]
    fn an_answer_about_the_tags_stays_whole() {
        for text in [
            " Lyon ",
            "Wrap it in <think>these</think> tags.",
            "End the block with </think> and answer.",
            "Like this:\n<think>\nHm.\n</think>\nDone.",
            "It ends so:\n```\n</think>\n```",
        ] {
            assert_eq!(after_thinking(text), Some(text));
        }
    }

    #[test]
    fn thinking_that_was_cut_off_leaves_nothing() {
        assert_eq!(after_thinking("<think>Maybe Paris, or"), None);
        assert_eq!(after_thinking("<think>Hm.</think><think>Paris"), None);
    }
}
