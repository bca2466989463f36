//! Tells a call that a model makes in text from one that it only shows.

use std::ops::Range;

use super::markers::{self, Match};
use super::{Spelled, dialects};
use crate::agent::ToolSpec;
use crate::os::text;

/// Before a colon, these introduce an illustration.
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
/// Before JSON without a tag, these introduce data.
const QUOTING: [&str; 7] = [" is:", " was:", " are:", " reads:", " says:", " contains:", " returned:"];
/// Next to a call, these say that it is not meant to run.
const DISOWNING: [&str; 8] = [
    "not run",
    "n't run",
    "never run",
    "not execut",
    "n't execut",
    "that is how",
    "this is how",
    "an example",
];

/// Calls that stand together.
#[derive(Debug)]
pub struct Found {
    pub calls: Vec<Spelled>,
    pub span: Range<usize>,
}

/// Finds the calls that `text` makes at or after `from`.
///
/// Each must stand on its own, and the last must end the text, unless a tagged one opens it.
/// If any is only shown, none counts: half of a plan is worse than none.
pub fn find(text: &str, from: usize, tools: &[ToolSpec]) -> Vec<Found> {
    let (mut found, mut examined): (Vec<Found>, _) = (Vec::new(), from);
    for (offset, _) in markers::find(&text[from..], tools).filter(|(_, found)| *found == Match::Yes) {
        let start = from + offset;
        if start < examined || !stands_alone(&text[..start], is_tagged(&text[start..])) {
            continue;
        }
        let (calls, rest) = run_of_calls(&text[start..], tools);
        if !calls.is_empty() {
            examined = text.len() - rest.len();
            let ends_a_line =
                text[..examined].ends_with('\n') || rest.lines().next().unwrap_or_default().trim().is_empty();
            found.extend(ends_a_line.then_some(Found { calls, span: start..examined }));
        }
    }
    let (Some(first), Some(last)) = (found.first(), found.last()) else { return found };
    let opens = is_tagged(&text[first.span.start..]) && text[..first.span.start].trim().is_empty();
    let after = text[last.span.end..].trim();
    let prose_starts = [0].into_iter().chain(found.iter().map(|earlier| earlier.span.end));
    let is_shown = |(found, prose_start): (&Found, usize)| {
        let lead_in = &text[prose_start..found.span.start];
        is_in_code(lead_in) || introduces_a_quote(lead_in, is_tagged(&text[found.span.start..]))
    };
    let is_made = (after.is_empty() || (opens && !mentions(after, &DISOWNING)))
        && !found.iter().zip(prose_starts).any(is_shown);
    if is_made { found } else { Vec::new() }
}

fn is_tagged(call: &str) -> bool {
    call.starts_with('<') || call.starts_with("[TOOL")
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
            && (unspaced.ends_with(['.', '!', ':', '。', '！', '：'])
                || before.ends_with(char::is_alphanumeric)))
}

/// Whether what follows `before` is inside a code fence or a code span.
pub fn is_in_code(before: &str) -> bool {
    let fences = before
        .lines()
        .map(str::trim_start)
        .filter(|line| line.starts_with("```") || line.starts_with("~~~"))
        .count();
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    fences % 2 == 1 || last_line.matches('`').count() % 2 == 1
}

fn introduces_a_quote(lead_in: &str, is_tagged: bool) -> bool {
    let lead_in = text::tail(lead_in.trim_end(), 400).replace("e.g. ", "e.g., ");
    let paragraph = lead_in.rsplit("\n\n").next().unwrap_or_default();
    let introductions = paragraph
        .lines()
        .map(|line| line.rsplit(". ").next().unwrap_or(line).trim_end())
        .filter(|sentence| sentence.ends_with(':'));
    introductions.into_iter().any(|sentence| {
        mentions(sentence, &SHOWING)
            || mentions(sentence, &DISOWNING)
            || (!is_tagged && mentions(sentence, &QUOTING))
    })
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}
