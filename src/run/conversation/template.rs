//! Tells one agent's prompt, filled in for another user, from the prompt of another agent.

use foldhash::HashSet;

use super::names::AFTER_TITLE;

const MOST_FILLED_WORDS: usize = 8;
/// What follows one of these openings says which agent a prompt is for.
const ROLE_OPENINGS: [&str; 6] =
    ["you are ", "you're ", "act as ", "your role is ", "your name is ", "role "];

/// How two prompts differ, if they are one template.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    /// They differ only in names, numbers or addresses.
    Values,
    /// They differ in a few ordinary words, which may be a user's name or a stage's task.
    Words,
}

pub fn first_sentence(prompt: &str) -> &str {
    prompt.trim_start().split(['.', '\n']).next().unwrap_or_default()
}

fn words(text: &str) -> Vec<&str> {
    let bare = text.split_whitespace().map(|it| it.trim_matches(|c: char| !c.is_alphanumeric()));
    bare.filter(|word| !word.is_empty()).collect()
}

fn is_value(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
        || word.contains(|c: char| c.is_ascii_digit() || "@_".contains(c))
}

/// The words that name the agent's job: the title in "You are Ann's travel agent", or else the verb
/// in "You help Ann".
fn job(prompt: &str) -> Vec<String> {
    let clause = first_sentence(prompt).split([',', ';', '(']).next().unwrap_or_default();
    let clause = words(clause).join(" ").to_lowercase();
    let Some(title) = ROLE_OPENINGS.iter().find_map(|opening| clause.strip_prefix(opening)) else {
        let action = clause.strip_prefix("you ").unwrap_or(&clause);
        return action.split(' ').take(1).map(String::from).collect();
    };
    let mut job = Vec::new();
    for word in title.split(' ').take_while(|word| !AFTER_TITLE.contains(word)) {
        if word.ends_with("'s") || word.ends_with("’s") {
            job.clear();
            continue;
        }
        job.push(word.to_owned());
        // In "You are helping Ann", what follows the verb is no part of the job.
        if job.len() == 1 && word.ends_with("ing") {
            break;
        }
    }
    job
}

/// Whether the prompts may be one that is built for each user, since they have a role or a sentence
/// in common and give no different roles.
pub fn may_be_one_agent(one: &str, other: &str) -> bool {
    let sentences = |prompt: &str| -> HashSet<String> {
        let all = prompt.split(['.', '\n']).map(|sentence| words(sentence).join(" "));
        all.filter(|sentence| sentence.contains(' ')).collect()
    };
    match (declared_role(one), declared_role(other)) {
        (Some(one), Some(other)) => one == other,
        _ => !sentences(one).is_disjoint(&sentences(other)),
    }
}

/// The job that a prompt gives in so many words, as "You are an editor" does.
pub fn declared_role(prompt: &str) -> Option<Vec<String>> {
    let start = words(first_sentence(prompt)).join(" ").to_lowercase();
    ROLE_OPENINGS.iter().any(|opening| start.starts_with(opening)).then(|| job(prompt))
}

fn filling_of_texts(one: &str, other: &str) -> Option<Filling> {
    let [one, other] = [one, other].map(|text| HashSet::from_iter(words(text)));
    let shared = one.intersection(&other).count();
    let filled = one.len().max(other.len()) - shared;
    if shared == 0 || filled > MOST_FILLED_WORDS {
        return None;
    }
    if one.symmetric_difference(&other).all(|word| is_value(word)) {
        return Some(Filling::Values);
    }
    (2 * filled <= shared).then_some(Filling::Words)
}

/// How the prompts differ, unless they are those of different agents.
pub fn filling(one: &str, other: &str) -> Option<Filling> {
    if job(one) != job(other) {
        return None;
    }
    // After a first sentence that names the user, the rest may describe them at any length.
    if filling_of_texts(first_sentence(one), first_sentence(other)) == Some(Filling::Values) {
        return Some(Filling::Values);
    }
    filling_of_texts(one, other)
}

#[cfg(test)]
mod tests {
    use super::Filling::*;
    use super::*;

    #[test]
    fn a_template_is_told_from_another_agents_prompt() {
        for (one, other, expected) in [
            ("You help Ann.", "You help Bob.", Some(Values)),
            ("You help Ann. She likes tea.", "You help Bob Lee. His order is late.", Some(Values)),
            ("You are Ann's assistant.", "You are Bob Lee's assistant.", Some(Values)),
            ("You are helping Ann today.", "You are helping Bob today.", Some(Values)),
            ("You are a tutor for user 17.", "You are a tutor for user 4.", Some(Values)),
            ("Customer: Ann\nBe kind.", "Customer: Bob\nBe kind.", Some(Values)),
            ("You help ann.", "You help bob.", Some(Words)),
            ("You are a writer.", "You are an editor.", None),
            ("You are Researcher. Do your best.", "You are Writer. Do your best.", None),
            ("Role: Planner\nWork with the team.", "Role: Critic\nWork with the team.", None),
            ("Summarize the text below.", "Translate the text below.", None),
            ("You plan trips.", "You book trips.", None),
            ("You write short poems on nature.", "You write SQL for a given schema.", None),
            ("You help Ann.", "", None),
        ] {
            assert_eq!(filling(one, other), expected, "{one} / {other}");
        }
    }
}
