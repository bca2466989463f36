//! Spots where a call written as text may begin, so that it is held back from the screen.

use crate::agent::ToolSpec;

pub const HARMONY_TAGS: [&str; 2] = ["<|channel|>", "<|start|>"];
const CALL_TAGS: [&str; 6] =
    ["<tool_call>", "<function=", "<|python_tag|>", "<|python_start|>", "[TOOL_CALLS]", "<|tool_call>"];
/// No marker is longer, whatever white space it holds.
const MARKER_LIMIT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// The text ends inside what could be a marker.
    Maybe,
    Yes,
}

/// The places in `text` where a marker starts or may start.
pub fn find<'a>(text: &'a str, tools: &'a [ToolSpec]) -> impl Iterator<Item = (usize, Match)> + 'a {
    let starts =
        text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'<' | b'[' | b'{' | b'`' | b'c'));
    starts.map(|(at, _)| (at, marker_at(&text[at..], tools))).filter(|(_, found)| *found != Match::No)
}

fn marker_at(text: &str, tools: &[ToolSpec]) -> Match {
    let call_tags: &[&str] = if tools.is_empty() { &[] } else { &CALL_TAGS };
    let tagged = HARMONY_TAGS.iter().chain(call_tags).map(|tag| literal(text, tag).map(drop));
    let untagged = (!tools.is_empty()).then(|| untagged(text, tools));
    let best =
        tagged.chain(untagged).map(|tried| tried.err().unwrap_or(Match::Yes)).max().unwrap_or(Match::No);
    if best == Match::Maybe && text.len() > MARKER_LIMIT { Match::No } else { best }
}

/// Without a tag, only the start of a call to a declared tool counts.
fn untagged(text: &str, tools: &[ToolSpec]) -> Result<(), Match> {
    let names = || tools.iter().map(|tool| tool.name.as_str());
    if text.starts_with('c') {
        return one_of(literal(text, "call:")?, names()).map(drop);
    }
    let mut rest = text;
    for optional in ["```", "json", "["] {
        rest = match literal(rest, optional) {
            Err(Match::No) => rest,
            taken => taken?.trim_start(),
        };
    }
    let key = one_of(literal(rest, "{")?, ["\"", "'"])?;
    let after_name = match literal(key, "name") {
        Ok(after_name) => after_name,
        Err(name) => {
            return one_of(
                key,
                ["arguments", "parameters", "function", "type\": \"function", "type\":\"function"],
            )
            .map(drop)
            .map_err(|other| other.max(name));
        }
    };
    let value = one_of(one_of(one_of(after_name, ["\"", "'"])?, [":"])?, ["\"", "'"])?;
    one_of(value, names()).map(drop)
}

fn literal<'a>(text: &'a str, word: &str) -> Result<&'a str, Match> {
    text.strip_prefix(word).ok_or(if word.starts_with(text) { Match::Maybe } else { Match::No })
}

/// Takes any of `words`, after white space.
fn one_of<'a, 'w>(text: &'a str, words: impl IntoIterator<Item = &'w str>) -> Result<&'a str, Match> {
    let mut best = Match::No;
    for word in words {
        match literal(text.trim_start(), word) {
            Ok(rest) => return Ok(rest),
            Err(miss) => best = best.max(miss),
        }
    }
    Err(best)
}

/// Passes text through until a marker appears, and keeps everything from there on.
#[derive(Debug, Default)]
pub struct Holdback {
    held: String,
    marker_seen: bool,
}

impl Holdback {
    /// Returns the text that is now known not to be part of a call.
    pub fn push(&mut self, delta: &str, tools: &[ToolSpec]) -> String {
        self.held.push_str(delta);
        if self.marker_seen {
            return String::new();
        }
        let (at, found) = find(&self.held, tools).next().unwrap_or((self.held.len(), Match::No));
        self.marker_seen = found == Match::Yes;
        self.held.drain(..at).collect()
    }

    pub fn take(&mut self) -> String {
        std::mem::take(self).held
    }
}
