//! Chooses among local models: by name, or on their merits.

use super::{LocalModel, Server};
use crate::config::KNOWN_SERVERS;

type Candidate<'a> = (&'a Server, &'a LocalModel);

impl LocalModel {
    /// False for a model that only makes embeddings.
    pub fn can_chat(&self) -> bool {
        self.abilities.chat.unwrap_or_else(|| !self.is_marked(&KNOWN_SERVERS.embedding_marks))
    }

    fn is_marked(&self, marks: &[String]) -> bool {
        let id = self.id.to_lowercase();
        marks.iter().any(|mark| id.contains(mark))
    }

    /// Tool calls first, then being loaded, then being the better coder.
    fn merit(&self) -> impl Ord {
        let tools = self.abilities.tools.map_or(1, |tools| if tools { 2 } else { 0 });
        // Training for code is worth about three times the parameters.
        let weight = if self.is_marked(&KNOWN_SERVERS.coder_marks) { 3 } else { 1 };
        (tools, self.is_loaded, self.parameter_count.max(1).saturating_mul(weight))
    }
}

fn candidates(servers: &[Server]) -> impl DoubleEndedIterator<Item = Candidate<'_>> {
    servers.iter().flat_map(|server| server.models.iter().map(move |model| (server, model)))
}

fn eligible(servers: &[Server]) -> impl DoubleEndedIterator<Item = Candidate<'_>> {
    candidates(servers).filter(|(_, model)| !model.is_relayed && model.can_chat())
}

/// The model to use when none is named. Of equals, the first.
pub fn best(servers: &[Server]) -> Option<Candidate<'_>> {
    eligible(servers).rev().max_by_key(|(_, model)| model.merit())
}

pub fn is_same_id(id: &str, name: &str) -> bool {
    id.trim_end_matches(":latest").eq_ignore_ascii_case(name.trim_end_matches(":latest"))
}

pub fn by_whole_id<'a>(servers: &'a [Server], name: &str) -> Option<Candidate<'a>> {
    candidates(servers).find(|(_, model)| is_same_id(&model.id, name))
}

pub fn by_part_of_id<'a>(servers: &'a [Server], part: &str) -> Vec<Candidate<'a>> {
    let part = part.to_lowercase();
    eligible(servers).filter(|(_, model)| model.id.to_lowercase().contains(&part)).collect()
}
