//! gpt-oss's Harmony format, for when a server passes it through unparsed.

use super::markers::HARMONY_TAGS;
use super::{Spelled, arguments, dialects, loose_json};

#[derive(Debug, Default)]
pub struct Channels {
    pub thinking: String,
    pub answer: String,
    pub calls: Vec<Spelled>,
}

/// Sorts Harmony messages by what they are. One with a recipient is a call, on any channel.
pub fn parse(text: &str) -> Option<Channels> {
    if !HARMONY_TAGS.iter().any(|tag| text.starts_with(tag)) {
        return None;
    }
    let mut channels = Channels::default();
    let (mut header, mut rest) = text.split_once("<|message|>")?;
    loop {
        let ends = ["<|end|>", "<|call|>", "<|return|>", "<|start|>", "<|channel|>"];
        let end = rest
            .match_indices("<|")
            .map(|(at, _)| at)
            .find(|at| ends.iter().any(|tag| rest[*at..].starts_with(tag)));
        let (body, after) = rest.split_at(end.unwrap_or(rest.len()));
        if let Some((_, recipient)) = header.split_once("to=") {
            let name = recipient.split(|c| !dialects::is_name_char(c)).next().unwrap_or_default().to_owned();
            channels
                .calls
                .push(Spelled { name, arguments: loose_json::parse(body).and_then(arguments::as_object) });
        } else if header.contains("analysis") {
            channels.thinking.push_str(body);
        } else {
            channels.answer.push_str(body);
        }
        let Some(next) = after.split_once("<|message|>") else { return Some(channels) };
        (header, rest) = next;
    }
}
