//! Styled text that is safe to print, measured and wrapped by display width.
//!
//! Only the terminal's own sixteen colours are used, so its theme keeps them readable.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::IsTerminal;

use anstyle::AnsiColor;
pub use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.bold();
pub const DIM: Style = PLAIN.dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

pub type Span = (Style, String);

/// `text` with its control codes made visible, so that a terminal cannot act on them.
pub fn safe(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let shown = text.chars().filter(|c| *c != '\r').map(|c| match c {
        '\0'..='\x1f' if is_unsafe(c) => char::from_u32(0x2400 + c as u32).unwrap_or('?'),
        _ if is_unsafe(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    });
    shown.collect::<String>().into()
}

/// A command's output without the colours that it chose for itself.
pub fn uncoloured(output: &str) -> String {
    anstream::adapter::strip_str(output).to_string()
}

/// A span of one line. Tabs become spaces, since their width depends on where they fall.
pub fn span(style: Style, text: &str) -> Span {
    (style, safe(text).replace('\t', "    ").replace('\n', " "))
}

pub fn width(spans: &[Span]) -> usize {
    spans.iter().map(|(_, text)| text.width()).sum()
}

/// Breaks a line into rows, between words where it can.
pub fn wrap(spans: Vec<Span>, columns: usize) -> Vec<Vec<Span>> {
    if width(&spans) <= columns {
        return vec![spans];
    }
    let cells: Vec<_> = spans
        .iter()
        .flat_map(|(style, text)| text.graphemes(true).map(|cell| (*style, cell, cell.width())))
        .collect();
    let (mut rows, mut rest) = (Vec::new(), cells.as_slice());
    while !rest.is_empty() {
        let mut used = 0;
        let fitting = rest.iter().take_while(|(.., width)| {
            used += width;
            used <= columns
        });
        let mut end = fitting.count().max(1);
        if end < rest.len() {
            // Wide characters need no space to break after.
            end = (1..=end).rfind(|at| rest[*at].1 == " " || rest[at - 1].2 > 1).unwrap_or(end);
        }
        let row = rest[..end]
            .chunk_by(|a, b| a.0 == b.0)
            .map(|run| (run[0].0, run.iter().map(|cell| cell.1).collect()));
        rows.push(row.collect());
        rest = &rest[end + rest[end..].iter().take_while(|cell| cell.1 == " ").count()..];
    }
    rows
}

/// Cuts a line to one row.
pub fn clip(spans: Vec<Span>, columns: usize) -> Vec<Span> {
    if width(&spans) <= columns {
        return spans;
    }
    let mut room = Some(columns.saturating_sub(1));
    let mut fits = |cell: &&str| {
        room = room.and_then(|room| room.checked_sub(cell.width()));
        room.is_some()
    };
    let kept =
        spans.iter().map(|(style, text)| (*style, text.graphemes(true).take_while(&mut fits).collect()));
    kept.chain([(DIM, "…".to_owned())]).collect()
}

/// Whether styles are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Palette {
    Colour,
    Plain,
}

impl Palette {
    pub fn for_stream(stream: &impl IsTerminal) -> Self {
        if stream.is_terminal() && !crate::os::terminal::is_plain() { Self::Colour } else { Self::Plain }
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        let mut painted = String::new();
        self.write(&[span(style, text)], &mut painted);
        painted
    }

    pub fn write(self, spans: &[Span], to: &mut String) {
        for (style, text) in spans.iter().filter(|(_, text)| !text.is_empty()) {
            let style = if self == Self::Colour { *style } else { PLAIN };
            write!(to, "{style}{text}{style:#}").ok();
        }
    }
}

#[cfg(test)]
pub fn text_of(rows: &[Vec<Span>]) -> Vec<String> {
    rows.iter()
        .map(|row| row.iter().map(|(_, text)| text.as_str()).collect::<String>().trim_end().to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_become_visible() {
        assert_eq!(safe("a\x1b]52;c;x\x07\u{9b}2J\r\n\tb"), "a␛]52;c;x␇\u{fffd}2J\n\tb");
    }

    #[test]
    fn f56_rows_are_measured_in_columns() {
        let rows = |text, columns| text_of(&wrap(vec![span(PLAIN, text)], columns));
        assert_eq!(rows("one two three", 7), ["one two", "three"]);
        assert_eq!(rows("你好世界 e\u{301}e\u{301}", 5), ["你好", "世界", "e\u{301}e\u{301}"]);
        assert_eq!(rows("abcdefg", 3), ["abc", "def", "g"]);
        assert_eq!(text_of(&[clip(vec![span(PLAIN, "你好"), span(DIM, "ab")], 4)]), ["你…"]);
    }
}
