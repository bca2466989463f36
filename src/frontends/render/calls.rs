//! How a tool call and its result look.

use std::path::Path;
use std::sync::Arc;

use super::style::{self, ACCENT, BOLD, DIM, ERROR, GOOD, PLAIN, Span, span};
use crate::agent::{JsonObject, Message, ToolOutput, subject_of};
use crate::os::text;

const OUTPUT_LINES: usize = 4;
const DIFF_LINES: usize = 40;
const INDENT: &str = "  ";

/// The files that tools report having changed.
pub fn changed_files(messages: &[Arc<Message>]) -> impl Iterator<Item = &Path> {
    messages.iter().filter_map(|message| match &**message {
        Message::ToolResult(result) if result.details["changed"] == true => {
            result.details["path"].as_str().map(Path::new)
        }
        _ => None,
    })
}

pub fn heading(name: &str, arguments: &JsonObject) -> Vec<Span> {
    let subject = text::one_line(subject_of(arguments), 400);
    match name {
        "bash" => vec![span(ACCENT, "$ "), span(BOLD, &subject)],
        _ => vec![span(ACCENT, "→ "), span(BOLD, name), span(PLAIN, &format!(" {subject}"))],
    }
}

/// The call's line with a short result, and below it a diff, the end of the output, or the error.
pub fn finished(name: &str, heading: Vec<Span>, output: &ToolOutput, columns: usize) -> Vec<Vec<Span>> {
    let lines = text::count(output.text.lines().count(), "line");
    let (note, below) = match (name, output.details["patch"].as_str(), output.details["exit_code"].as_i64()) {
        (.., Some(0)) => (span(DIM, "ok"), last_lines(output.text.trim_start_matches("[No output.]"))),
        (.., Some(code)) => (
            span(ERROR, &format!("exit {code}")),
            last_lines(output.text.rsplit_once("[Exit code ").unwrap_or_default().0),
        ),
        ("bash", ..) => (span(ERROR, "stopped"), last_lines(&output.text)),
        _ if output.is_error => (span(ERROR, "failed"), indented(output.text.lines().take(1), columns)),
        (_, Some(patch), _) => diff(patch),
        ("write", ..) => (
            span(DIM, output.text.trim_start_matches("Wrote ").split(" to ").next().unwrap_or_default()),
            Vec::new(),
        ),
        _ => (span(DIM, &lines), Vec::new()),
    };
    let note = vec![span(DIM, " · "), note];
    let line = [style::clip(heading, columns.saturating_sub(style::width(&note))), note].concat();
    [line].into_iter().chain(below.into_iter().map(|row| style::clip(row, columns))).collect()
}

/// The end of some output. A carriage return starts a line over, as in a progress bar.
pub fn last_lines(output: &str) -> Vec<Vec<Span>> {
    let output = style::uncoloured(output);
    let lines: Vec<_> = output
        .lines()
        .filter_map(|line| line.rsplit('\r').next())
        .filter(|line| !line.trim().is_empty())
        .collect();
    let hidden = lines.len().saturating_sub(OUTPUT_LINES);
    let more = (hidden > 0).then_some("…");
    more.iter()
        .chain(&lines[hidden..])
        .map(|line| vec![span(PLAIN, INDENT), span(DIM, text::head(line, 1000))])
        .collect()
}

fn indented<'a>(lines: impl Iterator<Item = &'a str>, columns: usize) -> Vec<Vec<Span>> {
    let rows =
        lines.flat_map(|line| style::wrap(vec![span(DIM, line)], columns.saturating_sub(INDENT.len())));
    rows.take(OUTPUT_LINES).map(|row| [vec![span(PLAIN, INDENT)], row].concat()).collect()
}

fn diff(patch: &str) -> (Span, Vec<Vec<Span>>) {
    let lines: Vec<_> = patch.lines().skip(3).filter(|line| !line.starts_with('\\')).collect();
    let [added, removed] = ['+', '-'].map(|sign| lines.iter().filter(|line| line.starts_with(sign)).count());
    let row = |line: &str| diff_line(if line.starts_with('@') { "…" } else { line });
    let more = lines
        .len()
        .checked_sub(DIFF_LINES + 1)
        .map(|hidden| span(DIM, &format!("… {} more", text::count(hidden + 1, "line"))));
    let rows = lines.iter().take(DIFF_LINES).map(|line| row(line)).chain(more);
    (span(DIM, &format!("+{added} -{removed}")), rows.map(|row| vec![span(PLAIN, INDENT), row]).collect())
}

pub fn diff_line(line: &str) -> Span {
    match line.chars().next() {
        _ if line.starts_with("+++ ") || line.starts_with("--- ") => span(BOLD, line),
        Some('+') => span(GOOD, line),
        Some('-') => span(ERROR, line),
        _ => span(DIM, line),
    }
}
