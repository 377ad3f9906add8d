//! The histories that nothing ties to the conversation that they were put into.
//!
//! A later call may yet quote such a history beside another, as the last step of a pipeline does.

use foldhash::{HashMap, HashSet};

use super::tracker::ConversationId;

#[derive(Default)]
pub struct LooseHistories {
    /// Histories that are tied to each other share a group, named after its first.
    group_of: HashMap<ConversationId, ConversationId>,
    loose_groups: HashSet<ConversationId>,
}

impl LooseHistories {
    pub fn any(&self) -> bool {
        !self.loose_groups.is_empty()
    }

    pub fn add(&mut self, history: ConversationId) {
        self.group_of.insert(history, history);
        self.loose_groups.insert(history);
    }

    fn loose_group(&self, history: ConversationId) -> Option<ConversationId> {
        self.group_of.get(&history).copied().filter(|group| self.loose_groups.contains(group))
    }

    /// Notes that one call builds on all of `histories`. If it opens a history, that is `new`.
    pub fn tie(&mut self, histories: &[ConversationId], new: Option<ConversationId>) {
        let groups: Vec<_> = histories.iter().map(|history| self.loose_group(*history)).collect();
        let kept = if groups.contains(&None) { None } else { groups.first().copied().flatten() };
        for group in groups.into_iter().flatten().filter(|group| Some(*group) != kept) {
            if self.loose_groups.remove(&group)
                && let Some(kept) = kept
            {
                for member in self.group_of.values_mut().filter(|it| **it == group) {
                    *member = kept;
                }
            }
        }
        self.group_of.extend(new.zip(kept));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_is_loose_until_a_call_ties_it_to_one_that_is_not() {
        let [first, one, other, stage] = [1, 2, 3, 4].map(ConversationId);
        let mut loose = LooseHistories::default();
        loose.add(one);
        loose.add(other);
        loose.tie(&[one, other], Some(stage));
        assert!(loose.any());
        loose.tie(&[stage, first], None);
        assert!(!loose.any());
    }
}
