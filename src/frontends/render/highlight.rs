//! Colours code, a line at a time. The grammars load at the first code fence.

use std::sync::LazyLock;

use anstyle::AnsiColor;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::style::{DIM, PLAIN, Span, Style, span};

/// Grammars are regular expressions, which a minified line can keep busy for seconds.
const LONGEST_LINE: usize = 1000;
/// The rest of a longer block is plain, since it only scrolls by.
const MOST_LINES: usize = 2000;
/// Close relatives stand in for grammars that are not bundled.
const STAND_INS: [(&str, &str); 8] = [
    ("ts", "js"),
    ("tsx", "js"),
    ("typescript", "js"),
    ("jsx", "js"),
    ("shell", "sh"),
    ("console", "sh"),
    ("kotlin", "java"),
    ("toml", "properties"),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let styles = [
        ("comment", DIM),
        ("string", AnsiColor::Green.on_default()),
        ("constant", AnsiColor::Cyan.on_default()),
        ("keyword.operator", PLAIN),
        ("keyword", AnsiColor::Magenta.on_default()),
        ("storage", AnsiColor::Magenta.on_default()),
        ("entity.name", PLAIN.bold()),
        ("support", AnsiColor::Cyan.on_default()),
        ("markup.inserted", AnsiColor::Green.on_default()),
        ("markup.deleted", AnsiColor::Red.on_default()),
    ];
    styles.into_iter().filter_map(|(name, style)| Some((Scope::new(name).ok()?, style))).collect()
});

pub struct Highlighter {
    state: ParseState,
    scopes: ScopeStack,
    lines_left: usize,
}

impl Highlighter {
    pub fn for_language(language: &str) -> Option<Self> {
        let language =
            Some(language.to_lowercase()).filter(|language| !language.is_empty() && language != "text")?;
        let token = STAND_INS
            .iter()
            .find(|(name, _)| *name == language)
            .map_or(language.as_str(), |(_, relative)| relative);
        Some(Self {
            state: ParseState::new(SYNTAXES.find_syntax_by_token(token)?),
            scopes: ScopeStack::new(),
            lines_left: MOST_LINES,
        })
    }

    pub fn line(&mut self, line: &str) -> Option<Vec<Span>> {
        self.lines_left = self.lines_left.checked_sub(1)?;
        let line = Some(format!("{line}\n")).filter(|line| line.len() <= LONGEST_LINE)?;
        let steps = self.state.parse_line(&line, &SYNTAXES).ok()?;
        let mut spans = Vec::new();
        for (text, step) in ScopeRegionIterator::new(&steps, &line) {
            self.scopes.apply(step).ok()?;
            let styled = |scope: &Scope| {
                STYLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|(_, style)| *style)
            };
            spans.push(span(
                self.scopes.as_slice().iter().rev().find_map(styled).unwrap_or(PLAIN),
                text.trim_end_matches('\n'),
            ));
        }
        Some(spans)
    }
}
