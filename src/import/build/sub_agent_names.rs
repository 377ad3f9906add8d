//! The names of an episode's sub-agents: `main/explore`, then `main/explore-2`.

use foldhash::HashMap;

#[derive(Default)]
pub struct SubAgentNames(HashMap<String, usize>);

impl SubAgentNames {
    pub fn claim(&mut self, caller: &str, kind: &str) -> String {
        let name = format!("{caller}/{}", if kind.is_empty() { "agent" } else { kind });
        let count = self.0.entry(name.clone()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name}-{count}") }
    }
}
