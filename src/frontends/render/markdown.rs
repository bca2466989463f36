//! Renders Markdown as it streams. Each line is rendered once, so the cost follows the length.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::highlight::Highlighter;
use super::style::{self, ACCENT, BOLD, DIM, PLAIN, Span, Style, span};
use super::table;
use crate::os::text;

/// How much of an unfinished line or table is shown while it grows.
const PREVIEW_BYTES: usize = 4000;
const PREVIEW_TABLE_ROWS: usize = 30;

type Rows = Vec<Vec<Span>>;

#[derive(Default)]
pub struct Markdown {
    unfinished: String,
    fence: Option<Fence>,
    /// Its columns cannot be measured until its last row has come.
    table: Vec<String>,
}

struct Fence {
    mark: String,
    highlighter: Option<Highlighter>,
}

impl Markdown {
    /// Returns the rows that `delta` completes.
    pub fn push(&mut self, delta: &str, columns: usize) -> Rows {
        let mut rows = Vec::new();
        for part in delta.split_inclusive('\n') {
            self.unfinished.push_str(part);
            if part.ends_with('\n') {
                let line = std::mem::take(&mut self.unfinished);
                self.line(line.trim_end_matches(['\r', '\n']), columns, &mut rows);
            }
        }
        rows
    }

    pub fn finish(&mut self, columns: usize) -> Rows {
        let mut rows = if self.unfinished.is_empty() { Vec::new() } else { self.push("\n", columns) };
        rows.extend(render_table(&std::mem::take(self).table, columns));
        rows
    }

    /// What is not final yet, as it stands.
    pub fn preview(&self, columns: usize) -> Rows {
        let mut rows = render_table(&self.table[..self.table.len().min(PREVIEW_TABLE_ROWS)], columns);
        match text::tail(&self.unfinished, PREVIEW_BYTES) {
            "" => {}
            line if self.fence.is_some() || !self.table.is_empty() => {
                rows.extend(style::wrap(vec![span(PLAIN, line)], columns))
            }
            line => rows.extend(block(line, columns)),
        }
        rows
    }

    fn line(&mut self, line: &str, columns: usize, rows: &mut Rows) {
        let trimmed = line.trim();
        if let Some(fence) = &mut self.fence {
            // Code is neither wrapped nor indented, so that it can be copied as it is.
            if trimmed.starts_with(&fence.mark) && trimmed.chars().all(|c| fence.mark.starts_with(c)) {
                self.fence = None;
                return rows.push(vec![span(DIM, line)]);
            }
            return rows.push(code_line(line, fence.highlighter.as_mut()));
        }
        if trimmed.starts_with('|') {
            return self.table.push(trimmed.to_owned());
        }
        rows.extend(render_table(&std::mem::take(&mut self.table), columns));
        let info = trimmed.trim_start_matches(if trimmed.starts_with('~') { '~' } else { '`' });
        let mark = &trimmed[..trimmed.len() - info.len()];
        if mark.len() >= 3 && !info.contains('`') {
            let language = info.trim().split([' ', ',']).next().unwrap_or_default();
            self.fence =
                Some(Fence { mark: mark.to_owned(), highlighter: Highlighter::for_language(language) });
            return rows.push(vec![span(DIM, line)]);
        }
        rows.extend(block(line, columns));
    }
}

/// Leading tabs stay tabs: a Makefile that is copied from the screen needs them.
fn code_line(line: &str, highlighter: Option<&mut Highlighter>) -> Vec<Span> {
    let code = line.trim_start_matches('\t');
    let spans =
        highlighter.and_then(|highlighter| highlighter.line(code)).unwrap_or_else(|| vec![span(PLAIN, code)]);
    [vec![(PLAIN, line[..line.len() - code.len()].to_owned())], spans].concat()
}

/// A heading, rule, quote, list item or line of prose.
fn block(line: &str, columns: usize) -> Rows {
    let text = line.trim_start();
    let indent = " ".repeat(span(PLAIN, &line[..line.len() - text.len()]).1.len().min(columns / 2));
    let (mark, rest) = text.split_once(' ').unwrap_or((text, ""));
    let is_number = mark.strip_suffix(['.', ')']).is_some_and(|digits| digits.parse::<u32>().is_ok());
    let (first, style, content) = match mark {
        _ if text.len() >= 3
            && ['-', '*', '_'].iter().any(|rule| text.trim_end().chars().all(|c| c == *rule)) =>
        {
            return vec![vec![span(DIM, &"─".repeat(columns.min(40)))]];
        }
        "#" | "##" if indent.is_empty() => (String::new(), ACCENT.bold(), rest),
        "###" | "####" | "#####" | "######" => (String::new(), BOLD, rest),
        "-" | "*" | "+" if !rest.is_empty() => ("• ".to_owned(), PLAIN, rest),
        ">" => ("│ ".to_owned(), PLAIN.italic(), rest),
        _ if is_number && !rest.is_empty() => (format!("{mark} "), PLAIN, rest),
        _ if indent.len() >= 4 => return vec![code_line(line, None)],
        _ => (String::new(), PLAIN, text),
    };
    let hanging = if mark == ">" { first.clone() } else { " ".repeat(first.chars().count()) };
    let rows = style::wrap(
        inline(content, style),
        columns.saturating_sub(indent.len() + hanging.chars().count()).max(8),
    );
    let prefixes = std::iter::once(&first).chain(std::iter::repeat(&hanging));
    rows.into_iter()
        .zip(prefixes)
        .map(|(row, prefix)| [vec![(PLAIN, indent.clone()), (ACCENT, prefix.clone())], row].concat())
        .collect()
}

/// Emphasis, code and links. Whatever else looks like markup stays as it was written.
fn inline(text: &str, base: Style) -> Vec<Span> {
    if !text.contains(['*', '`', '[', '~']) {
        return vec![span(base, text)];
    }
    // After a letter, nothing can open a block.
    let source = format!("a {text}");
    let (mut spans, mut styles, mut links) = (Vec::new(), vec![base], Vec::new());
    let (mut taken, mut text_end) = (0, 0);
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let (style, written) = (*styles.last().unwrap_or(&base), &source[range.clone()]);
        if range.start < taken && range.end <= taken {
            continue;
        }
        match event {
            Event::Start(
                Tag::Strong | Tag::Emphasis | Tag::Strikethrough | Tag::Link { .. } | Tag::Image { .. },
            ) if !is_meant_as_markup(&source, &range) => {
                spans.push(span(style, written));
                taken = range.end;
            }
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strikethrough) => styles.push(style.strikethrough()),
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => drop(styles.pop()),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => links.push(dest_url),
            Event::End(TagEnd::Link | TagEnd::Image) => {
                spans.extend(links.pop().map(|url| span(DIM, &format!(" ({url})"))))
            }
            Event::Code(code) => spans.push(span(style.fg_color(ACCENT.get_fg_color()), &code)),
            // From the source, with the backslash before it: in a path or a pattern, that is no escape.
            Event::Text(_) | Event::InlineHtml(_) => {
                let is_escaped = source[..range.start].ends_with('\\') && range.start > text_end;
                spans.push(span(
                    style,
                    &source[(range.start - usize::from(is_escaped)).max(2).min(range.end)..range.end],
                ));
                text_end = range.end;
            }
            _ => {}
        }
    }
    spans
}

/// `__init__`, `2*3*4`, `build/*.o src/*.o` and `a[0](x)` are code, though they parse as markup.
fn is_meant_as_markup(source: &str, range: &std::ops::Range<usize>) -> bool {
    let (before, written, after) = (&source[..range.start], &source[range.clone()], &source[range.end..]);
    let is_wordy = |c: char| c.is_ascii_alphanumeric() || matches!(c, '/' | '\\' | '.');
    let inner = written.trim_matches('*');
    let is_glob = written.starts_with('*') && (inner.starts_with(['.', '/']) || inner.ends_with('/'));
    let is_link = written.ends_with(')')
        && written.rsplit_once("](").is_some_and(|(_, target)| target.contains(['/', '.', '#']));
    !before.ends_with(is_wordy)
        && !after.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !is_glob
        && (is_link || written.starts_with('*') || written.starts_with("~~"))
}

fn render_table(lines: &[String], columns: usize) -> Rows {
    let is_rule =
        |line: &String| line.contains('-') && line.chars().all(|c| matches!(c, '|' | '-' | ':' | ' '));
    if !lines.get(1).is_some_and(is_rule) {
        return lines.iter().flat_map(|line| block(line, columns)).collect();
    }
    let rows = lines.iter().enumerate().filter(|(index, _)| *index != 1).map(|(index, line)| {
        // Models seldom escape a bar inside code.
        let parts = line[1..].split('`').enumerate().map(|(index, part)| {
            part.replace("\\|", "\0").replace(if index % 2 == 1 { '|' } else { '\0' }, "\0")
        });
        let line = parts.collect::<Vec<_>>().join("`");
        let cells = line.strip_suffix('|').unwrap_or(&line).split('|');
        cells
            .map(|cell| inline(&cell.trim().replace('\0', "|"), if index == 0 { BOLD } else { PLAIN }))
            .collect()
    });
    table::wrapped(rows.collect(), columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(text: &str, columns: usize) -> Rows {
        let mut markdown = Markdown::default();
        let mut rows: Rows = text.chars().flat_map(|c| markdown.push(&c.to_string(), columns)).collect();
        rows.extend(markdown.finish(columns));
        rows
    }

    #[test]
    fn blocks_are_laid_out_to_the_width() {
        let text = "# Title\n- a **bold** item that wraps\n  1. `x` in [docs](http://d)\n> quoted words that wrap too\n\n\
                    | k | meaning |\n|---|:-:|\n| a\\|b | a cell that is too long |\nend";
        assert_eq!(
            style::text_of(&rendered(text, 20)).join("\n"),
            "Title\n• a bold item that\n  wraps\n  1. x in docs\n     (http://d)\n│ quoted words that\n│ wrap too\n\n\
             k    meaning\n───  ───────────────\na|b  a cell that is\n     too long\nend"
        );
    }

    #[test]
    fn what_only_looks_like_markup_is_kept() {
        for line in [
            "__init__ and 2*3*4 in a[i]",
            "Vec<String> & <b>[x]",
            "[1]: a note",
            "| not a table",
            "-1 * x",
            "rm build/*.o src/*.o *.a *.b",
            r"\d+\.\d* C:\\x\*\y",
            "a[0](x) <https://x.y> &amp; *",
            "    *a* b",
        ] {
            assert_eq!(style::text_of(&rendered(line, 80)), [line]);
        }
    }

    #[test]
    fn code_is_coloured_and_otherwise_untouched() {
        let text = "````rust\n\tlet s = \"**a** | b, and then some more\"; // c\n```\n````";
        let rows = rendered(text, 20);
        assert_eq!(style::text_of(&rows).join("\n"), text);
        assert!(rows[1].iter().any(|(style, text)| text == "let" && *style != PLAIN));
    }

    #[test]
    fn random_markup_never_panics_or_emits_control_codes() {
        let atoms = [
            "*", "**", "_", "`", "```", "\n", "|", "-", " ", "你", "[", "](", ")", "#", ">", "\x1b", "&#27;",
            "\r", "\\", "1.", "a",
        ];
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..3000 {
            let text: String = (0..rng.usize(..24)).map(|_| atoms[rng.usize(..atoms.len())]).collect();
            assert!(
                !style::text_of(&rendered(&text, rng.usize(1..30))).concat().contains(char::is_control),
                "{text:?}"
            );
        }
    }
}
