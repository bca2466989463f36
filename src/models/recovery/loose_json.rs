//! Parses JSON as models write it.
//!
//! It takes single quotes, bare keys, trailing commas, raw line breaks, unknown escapes, Python's
//! constants and Gemma's quote token. It never supplies a missing ending.

use serde_json::Value;

use super::Flaw;
use crate::agent::JsonObject;

const DEPTH_LIMIT: usize = 64;
const GEMMA_QUOTE: &str = "<|\"|>";

/// Parses the value at the start of `text`, and returns what follows it.
pub fn parse_prefix(text: &str) -> Result<(Value, &str), Flaw> {
    let mut parser = Parser { rest: text };
    let value = parser.value(0)?;
    Ok((value, parser.rest))
}

pub fn parse(text: &str) -> Result<Value, Flaw> {
    let (value, rest) = parse_prefix(text)?;
    if rest.trim().is_empty() { Ok(value) } else { Err(Flaw::Malformed) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Value, Flaw> {
        if depth > DEPTH_LIMIT {
            return Err(Flaw::Malformed);
        }
        if self.eat("{")? {
            let mut object = JsonObject::new();
            self.items("}", |parser| {
                let key = match parser.string()? {
                    Some(key) => key,
                    None => parser.word()?.to_owned(),
                };
                parser.expect(":")?;
                object.insert(key, parser.value(depth + 1)?);
                Ok(())
            })?;
            return Ok(object.into());
        }
        if self.eat("[")? {
            let mut array = Vec::new();
            self.items("]", |parser| parser.value(depth + 1).map(|item| array.push(item)))?;
            return Ok(array.into());
        }
        if let Some(text) = self.string()? {
            return Ok(text.into());
        }
        match self.word()? {
            "true" | "True" => Ok(true.into()),
            "false" | "False" => Ok(false.into()),
            "null" | "None" => Ok(Value::Null),
            // It would be rounded.
            word if word.len() > 20 && !word.contains('.') && !self.rest.is_empty() => Err(Flaw::Malformed),
            word => word
                .parse()
                .map(Value::Number)
                .map_err(|_| if self.rest.is_empty() { Flaw::CutOff } else { Flaw::Malformed }),
        }
    }

    fn items(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        while !self.eat(close)? {
            item(self)?;
            if !self.eat(",")? {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<Option<String>, Flaw> {
        if self.eat(GEMMA_QUOTE)? {
            let (text, rest) = self.rest.split_once(GEMMA_QUOTE).ok_or(Flaw::CutOff)?;
            self.rest = rest;
            return Ok(Some(text.to_owned()));
        }
        let Some(quote) = self.rest.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
            return Ok(None);
        };
        self.rest = &self.rest[1..];
        let (mut text, mut is_escaped_properly) = (String::new(), true);
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find([quote, '\\']).ok_or(Flaw::CutOff)?);
            text.push_str(plain);
            self.rest = &rest[1..];
            if rest.starts_with(quote) {
                // Where other backslashes are meant as they stand, so are those of `\b` and `\f`.
                return Ok(Some(if is_escaped_properly {
                    text
                } else {
                    text.replace('\u{8}', "\\b").replace('\u{c}', "\\f")
                }));
            }
            is_escaped_properly &= self.escape(quote, &mut text)?;
        }
    }

    /// Returns whether JSON has such an escape.
    fn escape(&mut self, quote: char, text: &mut String) -> Result<bool, Flaw> {
        if let Some(first) = self.code_unit("u") {
            let second = if (0xD800..0xDC00).contains(&first) { self.code_unit("\\u") } else { None };
            let decoded = char::decode_utf16([first].into_iter().chain(second));
            text.extend(decoded.map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
            return Ok(true);
        }
        let letter = self.rest.chars().next().ok_or(Flaw::CutOff)?;
        self.rest = &self.rest[letter.len_utf8()..];
        match letter {
            'n' => text.push('\n'),
            't' => text.push('\t'),
            'r' => text.push('\r'),
            'b' => text.push('\u{8}'),
            'f' => text.push('\u{c}'),
            '"' | '\\' | '/' => text.push(letter),
            _ if letter == quote => text.push(letter),
            // Most likely a regular expression or a Windows path, whose backslash is meant.
            _ => {
                text.extend(['\\', letter]);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn code_unit(&mut self, lead: &str) -> Option<u16> {
        let (digits, rest) = self.rest.strip_prefix(lead)?.split_at_checked(4)?;
        let unit = u16::from_str_radix(digits, 16).ok()?;
        self.rest = rest;
        Some(unit)
    }

    fn word(&mut self) -> Result<&'a str, Flaw> {
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '+' | '.');
        let (word, rest) = self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        if word.is_empty() { Err(Flaw::Malformed) } else { Ok(word) }
    }

    fn eat(&mut self, token: &str) -> Result<bool, Flaw> {
        self.rest = self.rest.trim_start();
        if self.rest.len() < token.len() && token.starts_with(self.rest) {
            return Err(Flaw::CutOff);
        }
        Ok(self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some())
    }

    fn expect(&mut self, token: &str) -> Result<(), Flaw> {
        if self.eat(token)? { Ok(()) } else { Err(Flaw::Malformed) }
    }
}
