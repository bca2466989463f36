//! Reads the header of a skill or template.
//!
//! People write these by hand, and much of what they write is not YAML (`description: Use when: x`),
//! so this takes `key: value` with continuation lines, and nothing can fail.

#[derive(Debug)]
pub struct Document<'a> {
    header: &'a str,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim_start();
        let mut lines = text.split_inclusive('\n');
        let mut offset = 0;
        if let Some(opener) = lines.next().filter(|line| line.trim_end() == "---") {
            for line in lines {
                if line.trim_end() == "---" {
                    let (header, rest) = text[opener.len()..].split_at(offset);
                    return Self { header, body: rest[line.len()..].trim() };
                }
                offset += line.len();
            }
        }
        Self { header: "", body: text.trim_end() }
    }

    /// The value of a top-level key, folded onto one line.
    pub fn field(&self, name: &str) -> Option<String> {
        let is_named = |key: &str| key.trim_end().replace('_', "-").eq_ignore_ascii_case(name);
        let mut lines = self.header.lines();
        let first = lines.find_map(|line| line.split_once(':').filter(|(key, _)| is_named(key)))?.1.trim();
        let is_block_mark = first.starts_with(['>', '|']) && first.len() <= 3;
        let continued = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
        let words =
            (!is_block_mark).then_some(first).into_iter().chain(continued).flat_map(str::split_whitespace);
        let value = words.collect::<Vec<_>>().join(" ");
        let between = |quote| {
            let (inner, rest) = value.strip_prefix(quote)?.rsplit_once(quote)?;
            (!is_block_mark && (rest.is_empty() || rest.starts_with(" #"))).then_some(inner)
        };
        let unquoted = between('"')
            .map(|inner| inner.replace("\\\"", "\""))
            .or_else(|| between('\'').map(|inner| inner.replace("''", "'")));
        Some(unquoted.unwrap_or(value)).filter(|value| !value.is_empty())
    }

    pub fn is_set(&self, name: &str) -> bool {
        let is_yes = |value: String| {
            ["true", "yes", "on"]
                .iter()
                .any(|yes| value.split(' ').next().is_some_and(|word| word.eq_ignore_ascii_case(yes)))
        };
        self.field(name).is_some_and(is_yes)
    }

    /// The stated description, or else the body's first line.
    pub fn description(&self) -> String {
        let first_line =
            || self.body.lines().next().unwrap_or_default().trim_start_matches('#').trim().to_owned();
        self.field("description").unwrap_or_else(first_line)
    }
}
