//! A transcript in Markdown. Only the model's answers are markup; the rest stays text.

use pulldown_cmark::{Event, Parser};

use super::{Document, Part};

pub fn render(document: &Document) -> String {
    let mut page = format!("# {}\n\n{}\n\n", escaped(&document.title), escaped(&document.subtitle));
    page.extend(document.branch.iter().map(part));
    if !document.other_branches.is_empty() {
        page.push_str("# Other branches\n\n");
        page.extend(document.other_branches.iter().map(part));
    }
    page
}

fn part(part: &Part) -> String {
    match part {
        Part::Prompt(text) => format!("## User\n\n{}", fenced(text)),
        Part::Answer(markdown) => format!("## tau\n\n{}\n\n", without_html(markdown.trim())),
        Part::Aside { heading, text, .. } => format!("**{}**\n\n{}", escaped(heading), fenced(text)),
    }
}

/// In a fence that is longer than any in the text.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}\n\n", text.trim_end())
}

fn escaped(text: &str) -> String {
    text.chars().flat_map(|c| "\\`*_[]<>&#".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

fn without_html(markdown: &str) -> String {
    let (mut inert, mut copied) = (String::new(), 0);
    for (_, range) in Parser::new(markdown)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Html(_) | Event::InlineHtml(_)))
    {
        inert.extend([&markdown[copied..range.start], &markdown[range.clone()].replace('<', "&lt;")]);
        copied = range.end;
    }
    inert + &markdown[copied..]
}
