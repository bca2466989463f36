//! Tells a call that a model makes in text from one that it only shows.

use std::ops::Range;

use super::markers::{self, Match};
use super::{Spelled, dialects};
use crate::agent::ToolSpec;
use crate::os::text;

/// A sentence with one of these introduces an illustration.
const SHOWING: [&str; 16] = [
    "for example",
    "an example",
    "example:",
    "example call",
    "e.g.",
    "for instance",
    "look like",
    "like this",
    "like so",
    "you would",
    "you could",
    "would be",
    "syntax is",
    "syntax:",
    "format is",
    "format:",
];

#[derive(Debug)]
pub struct Found {
    pub calls: Vec<Spelled>,
    pub span: Range<usize>,
}

/// Finds the calls that `text` makes at or after `from`.
///
/// They must stand on their own and end the text. Tagged ones may also open it.
pub fn find(text: &str, from: usize, tools: &[ToolSpec]) -> Option<Found> {
    let mut examined = from;
    for (offset, _) in markers::find(&text[from..], tools).filter(|(_, found)| *found == Match::Yes) {
        let start = from + offset;
        if start < examined {
            continue;
        }
        let before = &text[..start];
        let is_tagged = text[start..].starts_with('<') || text[start..].starts_with("[TOOL");
        if !stands_alone(before, is_tagged) {
            continue;
        }
        let (calls, rest) = run_of_calls(&text[start..], tools);
        if calls.is_empty() {
            continue;
        }
        examined = text.len() - rest.len();
        let ends_the_text = rest.trim().is_empty();
        let ends_a_line =
            text[..examined].ends_with('\n') || rest.trim_start_matches([' ', '\r']).starts_with('\n');
        let opens_the_text = is_tagged && before.trim().is_empty() && ends_a_line;
        if opens_the_text || (ends_the_text && !is_in_code(before) && !is_introduced_as_example(before)) {
            return Some(Found { calls, span: start..examined });
        }
    }
    None
}

fn run_of_calls<'a>(mut rest: &'a str, tools: &[ToolSpec]) -> (Vec<Spelled>, &'a str) {
    let mut calls = Vec::new();
    loop {
        let next = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        let Some((more, after)) = dialects::tagged(next).or_else(|| dialects::untagged(next, tools)) else {
            return (calls, rest);
        };
        calls.extend(more);
        rest = after;
    }
}

fn stands_alone(before: &str, is_tagged: bool) -> bool {
    let unspaced = before.trim_end_matches(' ');
    let starts_a_line = unspaced.is_empty() || unspaced.ends_with('\n');
    let indent = before.len() - unspaced.len();
    // Four spaces make a Markdown code block, and a tag that touches a word is no part of its sentence.
    (starts_a_line && (indent < 4 || unspaced.is_empty()))
        || (is_tagged
            && (unspaced.ends_with(['.', '!', '。', '！']) || before.ends_with(char::is_alphanumeric)))
}

/// Whether what follows `before` is inside a code fence or a code span.
pub fn is_in_code(before: &str) -> bool {
    let fences = before.lines().filter(|line| line.trim_start().starts_with("```")).count();
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    fences % 2 == 1 || last_line.matches('`').count() % 2 == 1
}

fn is_introduced_as_example(before: &str) -> bool {
    let lead_in = text::tail(before.trim_end(), 300).to_lowercase();
    let last_line = lead_in.rsplit('\n').next().unwrap_or_default();
    let last_sentence = last_line.replace("e.g. ", "e.g., ");
    let last_sentence = last_sentence.rsplit(". ").next().unwrap_or_default();
    SHOWING.iter().any(|phrase| last_sentence.contains(phrase))
}
