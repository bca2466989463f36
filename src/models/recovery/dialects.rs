//! The grammars in which model families write a call as text.
//!
//! Each parser takes the text from a marker on, and returns the calls with what follows them.

use serde_json::Value;

use super::arguments::as_object;
use super::{Flaw, Spelled, loose_json};
use crate::agent::{JsonObject, ToolSpec};

type Parsed<'a> = Option<(Vec<Spelled>, &'a str)>;

const ARGUMENT_KEYS: [&str; 2] = ["arguments", "parameters"];

/// A call that opens with a tag. It counts whatever tool it names.
pub fn tagged(text: &str) -> Parsed<'_> {
    let (calls, mut rest) = if let Some(body) = text.strip_prefix("<tool_call>") {
        let body = body.trim_start();
        match body.chars().next() {
            Some('{' | '[') | None => tagged_json(body, "</tool_call>"),
            Some('<') => qwen_xml(body),
            Some(_) => glm(body),
        }
    } else if let Some(body) =
        text.strip_prefix("<|python_tag|>").or_else(|| text.strip_prefix("<|python_start|>"))
    {
        tagged_json(body.trim_start(), "<|python_end|>")
    } else if let Some(body) = text.strip_prefix("[TOOL_CALLS]") {
        mistral(body.trim_start())
    } else if let Some(body) = text.strip_prefix("<|tool_call>") {
        gemma(body.trim_start())
    } else {
        qwen_xml(text)
    }?;
    for closer in ["</tool_call>", "<|python_end|>", "<|eom_id|>", "<tool_call|>"] {
        rest = rest.trim_start().strip_prefix(closer).unwrap_or(rest);
    }
    Some((calls, rest))
}

/// A call without a tag. It counts only if it names a declared tool and holds nothing else.
pub fn untagged<'a>(text: &'a str, tools: &[ToolSpec]) -> Parsed<'a> {
    let (calls, rest) = if text.starts_with("call:") {
        gemma(text)
            .map(|(calls, rest)| (calls, rest.trim_start().strip_prefix("<tool_call|>").unwrap_or(rest)))?
    } else if let Some(fenced) = text.strip_prefix("```") {
        let (calls, rest) = bare_json(fenced.strip_prefix("json").unwrap_or(fenced).trim_start())?;
        (calls, rest.trim_start().strip_prefix("```").unwrap_or(rest))
    } else {
        bare_json(text)?
    };
    calls.iter().all(|call| tools.iter().any(|tool| tool.name == call.name)).then_some((calls, rest))
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

fn bare_json(text: &str) -> Parsed<'_> {
    let is_only_a_call = |value: &Value| {
        let call = value.get("function").unwrap_or(value);
        let known = |key: &String| {
            ["name", "type", "id"].contains(&key.as_str()) || ARGUMENT_KEYS.contains(&key.as_str())
        };
        let arguments = ARGUMENT_KEYS.iter().find_map(|key| call.get(key));
        // A tool's schema has `parameters` too.
        arguments.is_some_and(|arguments| arguments.get("properties").is_none())
            && call.as_object().is_some_and(|call| call.keys().all(known))
    };
    match loose_json::parse_prefix(text) {
        Ok((value, rest)) => {
            let values = as_list(value);
            (!values.is_empty() && values.iter().all(is_only_a_call))
                .then(|| (values.iter().map(json_call).collect(), rest))
        }
        Err(flaw) => {
            let head = crate::os::text::head(text, 120);
            let reaches_the_end = flaw == Flaw::CutOff || text.trim_end().ends_with(['}', '`']);
            (reaches_the_end && ARGUMENT_KEYS.iter().any(|key| head.contains(key)))
                .then(|| flawed(name_in(text), flaw, ""))
        }
    }
}

/// Hermes, Llama and older Mistral: an object, or a list of them.
fn tagged_json<'a>(body: &'a str, closer: &str) -> Parsed<'a> {
    match loose_json::parse_prefix(body) {
        Ok((value, rest)) if value.is_object() || value.is_array() => {
            let rest = rest.trim_start_matches(|c: char| c == '}' || c.is_whitespace());
            Some((as_list(value).iter().map(json_call).collect(), rest))
        }
        Ok(_) => None,
        Err(flaw) => Some(match body.split_once(closer) {
            Some((inner, rest)) => flawed(name_in(inner), Flaw::Malformed, rest),
            None => flawed(name_in(body), flaw, ""),
        }),
    }
}

fn as_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        single => vec![single],
    }
}

fn json_call(value: &Value) -> Spelled {
    let call = value.get("function").filter(|inner| inner.is_object()).unwrap_or(value);
    let arguments = ARGUMENT_KEYS.iter().find_map(|key| call.get(key)).cloned().unwrap_or_else(|| {
        let beside_name = call.as_object().into_iter().flatten().filter(|(key, _)| *key != "name");
        beside_name.map(|(key, value)| (key.clone(), value.clone())).collect()
    });
    Spelled { name: call["name"].as_str().unwrap_or_default().to_owned(), arguments: as_object(arguments) }
}

/// `NAME[ARGS]{...}`, with or without `[ARGS]`.
fn mistral(body: &str) -> Parsed<'_> {
    if body.starts_with(['[', '{']) {
        return tagged_json(body, "</s>");
    }
    let (name, rest) = split_name(body)?;
    let rest = rest.strip_prefix("[CALL_ID]").map_or(rest, |id| id.trim_start_matches(is_name_char));
    named_json(name, rest.strip_prefix("[ARGS]").unwrap_or(rest))
}

/// `call:NAME{key:<|"|>value<|"|>}`
fn gemma(body: &str) -> Parsed<'_> {
    let (name, rest) = split_name(body.strip_prefix("call:")?)?;
    named_json(name, rest)
}

fn named_json<'a>(name: &str, text: &'a str) -> Parsed<'a> {
    if !text.trim_start().starts_with('{') && !"[ARGS]".starts_with(text) {
        return None;
    }
    Some(match loose_json::parse_prefix(text) {
        Ok((value, rest)) => (vec![Spelled { name: name.to_owned(), arguments: as_object(value) }], rest),
        Err(flaw) => flawed(name, flaw, ""),
    })
}

/// `<function=NAME><parameter=KEY>VALUE</parameter></function>`
fn qwen_xml(text: &str) -> Parsed<'_> {
    let (name, rest) = split_name(text.strip_prefix("<function=")?)?;
    let body = rest.strip_prefix('>').or(rest.is_empty().then_some(""))?;
    if body.trim_start().starts_with('{') {
        return named_json(name, body)
            .map(|(calls, rest)| (calls, rest.trim_start().strip_prefix("</function>").unwrap_or(rest)));
    }
    let tags = PairTags {
        key: "<parameter=",
        key_end: ">",
        value: "",
        value_end: "</parameter>",
        end: "</function>",
    };
    Some(tags.call(name, body, |value| {
        let value = value.strip_prefix('\n').unwrap_or(value);
        value.strip_suffix('\n').unwrap_or(value)
    }))
}

/// `NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>`
pub fn glm(body: &str) -> Parsed<'_> {
    let (name, rest) = split_name(body)?;
    let tags = PairTags {
        key: "<arg_key>",
        key_end: "</arg_key>",
        value: "<arg_value>",
        value_end: "</arg_value>",
        end: "</tool_call>",
    };
    (rest.trim_start().starts_with('<') || rest.trim().is_empty())
        .then(|| tags.call(name, rest, |value| value))
}

/// The tags of a dialect that writes arguments as pairs. Values are raw text.
struct PairTags {
    key: &'static str,
    key_end: &'static str,
    value: &'static str,
    value_end: &'static str,
    end: &'static str,
}

impl PairTags {
    fn call<'a>(&self, name: &str, body: &'a str, trim: fn(&str) -> &str) -> (Vec<Spelled>, &'a str) {
        match (self.pairs(body, trim), body.split_once(self.end)) {
            (Some((arguments, rest)), _) => {
                (vec![Spelled { name: name.to_owned(), arguments: Ok(arguments) }], rest)
            }
            (None, Some((_, rest))) => flawed(name, Flaw::Malformed, rest),
            (None, None) => flawed(name, Flaw::CutOff, ""),
        }
    }

    fn after_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        [self.end, "</tool_call>"].into_iter().find_map(|end| text.trim_start().strip_prefix(end))
    }

    fn pairs<'a>(&self, mut rest: &'a str, trim: fn(&str) -> &str) -> Option<(JsonObject, &'a str)> {
        let mut arguments = JsonObject::new();
        loop {
            if let Some(after) = self.after_end(rest) {
                return Some((arguments, after));
            }
            let (key, after_key) = rest.trim_start().strip_prefix(self.key)?.split_once(self.key_end)?;
            let value = if self.value.is_empty() {
                after_key
            } else {
                after_key.trim_start().strip_prefix(self.value)?
            };
            let closes = |(at, tag): &(usize, &str)| {
                let next = value[at + tag.len()..].trim_start();
                next.starts_with(self.key) || self.after_end(next).is_some()
            };
            let (end, tag) = value.match_indices(self.value_end).find(closes)?;
            // Its own closer is missing, and it has run on into the next pair or call.
            if value[..end].contains(self.key) || value[..end].contains(self.end) {
                return None;
            }
            arguments.insert(key.trim().to_owned(), trim(&value[..end]).into());
            rest = &value[end + tag.len()..];
        }
    }
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()));
    (!name.is_empty()).then_some((name, rest))
}

/// The tool's name in JSON that does not parse.
fn name_in(text: &str) -> &str {
    let after_key = crate::os::text::head(text, 200).split_once("name").map_or("", |(_, rest)| rest);
    split_name(after_key.trim_start_matches(['"', '\'', ':', ' '])).map_or("", |(name, _)| name)
}

fn flawed<'a>(name: &str, flaw: Flaw, rest: &'a str) -> (Vec<Spelled>, &'a str) {
    (vec![Spelled { name: name.to_owned(), arguments: Err(flaw) }], rest)
}
