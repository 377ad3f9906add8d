//! Each call of Retake in the manual, and in the program's own hints, is one that the parser takes.

use std::path::Path;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};
use regex::Regex;

use super::Cli;

/// Each file's name and text.
fn texts(places: &[&str], extension: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = places.iter().flat_map(|place| ignore::Walk::new(root.join(place)));
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let read = |path: std::path::PathBuf| {
        (path.display().to_string(), std::fs::read_to_string(path).unwrap())
    };
    paths
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .map(read)
        .collect()
}

fn manual() -> Vec<(String, String)> {
    texts(&["README.md", "CHANGELOG.md", "docs", "sample-traces"], "md")
}

fn parse(line: &str) -> Result<(), clap::Error> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is open in: {line}"));
    let words =
        words.into_iter().take_while(|word| !["|", "<", ">", "&&"].contains(&word.as_str()));
    let cli = Cli::from_arg_matches(&Cli::command().try_get_matches_from(words)?)?;
    // A command that does not exist would pass for a file to open.
    match cli.open.file.as_ref().and_then(|file| file.to_str()) {
        Some(word) if !word.contains('.') && !word.starts_with(char::is_uppercase) => {
            Err(clap::Error::new(ErrorKind::InvalidSubcommand))
        }
        _ => Ok(()),
    }
}

#[test]
fn each_command_in_a_code_block_is_accepted() {
    let mut count = 0;
    for (page, text) in manual() {
        let text = text.replace("\\\n", " ");
        let lines = text.split("```").skip(1).step_by(2).flat_map(str::lines);
        let lines = lines.map(|line| line.trim_start().trim_start_matches("$ "));
        for line in lines.filter(|line| line.starts_with("retake ")) {
            parse(line).unwrap_or_else(|refusal| panic!("{page}: {line}\n{refusal}"));
            count += 1;
        }
    }
    assert!(count > 70, "only {count} commands were found");
}

/// A sentence may leave out arguments and values.
fn is_only_incomplete(refusal: &clap::Error) -> bool {
    use ErrorKind::*;
    match refusal.kind() {
        InvalidValue => refusal.to_string().contains("none was supplied"),
        kind => [MissingRequiredArgument, DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand]
            .contains(&kind),
    }
}

#[test]
fn each_command_that_a_sentence_or_a_hint_names_exists_with_its_flags() {
    let mention = Regex::new(r"`(retake [^`{\n]*)`").unwrap();
    let placeholder = Regex::new(r"\b(STEP|PORT|N)\b").unwrap();
    let mut count = 0;
    // The trace format has labels that start with the program's name.
    let pages = manual().into_iter().filter(|(page, _)| !page.ends_with("format.md"));
    for (file, text) in
        pages.chain(texts(&["src"], "rs")).filter(|(file, _)| !file.ends_with(file!()))
    {
        for found in mention.captures_iter(&text) {
            let line = placeholder
                .replace_all(&found[1], "1")
                .replace("SHELL", "bash")
                .replace(['[', ']'], "");
            if let Err(refusal) = parse(&line) {
                assert!(is_only_incomplete(&refusal), "{file}: {line}\n{refusal}");
            }
            count += 1;
        }
    }
    assert!(count > 100, "only {count} commands were found");
}
