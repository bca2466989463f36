//! Maps other agents' names and wrong types onto the declared tools.

use serde_json::Value;

use super::{Flaw, RawCall, Spelled, dialects, loose_json};
use crate::agent::{JsonObject, ToolCall, ToolSpec};

/// Spelled without case, `_` or `-`.
const TOOL_ALIASES: [(&str, &[&str]); 7] = [
    ("read", &["readfile", "view", "viewfile", "open", "openfile", "cat"]),
    ("write", &["writefile", "writetofile", "create", "createfile", "savefile"]),
    ("edit", &["editfile", "strreplace", "replace", "replaceinfile", "searchreplace", "multiedit"]),
    (
        "bash",
        &[
            "shell",
            "sh",
            "run",
            "exec",
            "execute",
            "terminal",
            "runcommand",
            "execcommand",
            "executecommand",
            "executebash",
            "runshellcommand",
            "runterminalcmd",
        ],
    ),
    ("grep", &["search", "searchfiles", "grepsearch", "searchfilecontent", "rg"]),
    ("find", &["glob", "findfiles", "filesearch"]),
    ("ls", &["list", "listdir", "listfiles", "listdirectory"]),
];
const KEY_ALIASES: [(&str, &[&str]); 9] = [
    ("path", &["filepath", "file", "filename", "targetfile", "absolutepath", "dir", "directory", "dirpath"]),
    ("content", &["contents", "text", "filetext", "filecontent", "data", "body", "code"]),
    ("old_string", &["oldtext", "oldstr", "old", "search", "find"]),
    ("new_string", &["newtext", "newstr", "new", "replace", "replacement"]),
    ("command", &["cmd", "script", "code"]),
    ("offset", &["startline", "linestart", "start"]),
    ("limit", &["lines", "maxlines", "numlines", "maxresults"]),
    ("timeout", &["timeoutseconds"]),
    ("pattern", &["query", "regex", "glob"]),
];

const CUT_OFF: &str = "Not run: the call was cut off before its end, because you ran out of room. \
                       Send less at a time, such as a short file first and edits after it.";
const MALFORMED: &str = "Not run: the arguments are not one JSON object. \
                         Send the call again, with quotes inside strings escaped as \\\".";

/// The calls in one structured call: more than one when a server has fused their arguments.
pub fn from_structured(raw: RawCall, was_cut_off: bool, tools: &[ToolSpec]) -> Vec<ToolCall> {
    // GLM's markup sometimes arrives whole, inside the name.
    let spelled = if raw.name.contains("<arg_key>") {
        dialects::glm(&format!("{}</tool_call>", raw.name)).map(|(calls, _)| calls).unwrap_or_default()
    } else {
        Vec::new()
    };
    let from_arguments = || {
        let named = |arguments| Spelled { name: raw.name.clone(), arguments };
        match objects_in(&raw.arguments) {
            Ok(objects) if objects.is_empty() => {
                vec![named(if was_cut_off { Err(Flaw::CutOff) } else { Ok(JsonObject::new()) })]
            }
            Ok(objects) => objects.into_iter().map(|object| named(Ok(object))).collect(),
            Err(flaw) => vec![named(Err(flaw))],
        }
    };
    let spelled = if spelled.is_empty() { from_arguments() } else { spelled };
    let mut calls: Vec<_> = spelled.into_iter().map(|call| mend(call, tools)).collect();
    if let Some(first) = calls.first_mut() {
        first.thought_signature = raw.signature;
        first.id = raw.id.filter(|id| !id.is_empty()).unwrap_or_else(|| first.id.clone());
    }
    calls
}

/// The objects in `text` that are not empty.
fn objects_in(mut text: &str) -> Result<Vec<JsonObject>, Flaw> {
    let mut objects = Vec::new();
    while !text.trim().is_empty() {
        let (value, rest) = loose_json::parse_prefix(text)?;
        objects.extend(Some(as_object(value)?).filter(|object| !object.is_empty()));
        // A spare closing brace changes nothing about the object before it.
        text = rest.trim_start_matches(|c: char| c == '}' || c.is_whitespace());
    }
    Ok(objects)
}

/// Arguments, which may have been encoded as a string once too often.
pub fn as_object(value: Value) -> Result<JsonObject, Flaw> {
    match value {
        Value::Object(object) => Ok(object),
        Value::Null => Ok(JsonObject::new()),
        Value::String(text) => as_object(loose_json::parse(&text)?),
        _ => Err(Flaw::Malformed),
    }
}

pub fn mend(call: Spelled, tools: &[ToolSpec]) -> ToolCall {
    let name = without_markup(&call.name);
    let tool = tool_named(name, tools);
    let name = tool.map_or(name, |tool| &tool.name);
    match call.arguments {
        Ok(mut arguments) => {
            if let Some(tool) = tool {
                unwrap_envelope(&mut arguments, tool);
                fit_object(&mut arguments, &[&tool.parameters["properties"], &tool.unlisted]);
            }
            ToolCall::new(name, arguments)
        }
        // The broken text stays out of the history: servers refuse it in every later request.
        Err(flaw) => {
            let defect = if flaw == Flaw::CutOff { CUT_OFF } else { MALFORMED };
            ToolCall { defect: Some(defect.to_owned()), ..ToolCall::new(name, JsonObject::new()) }
        }
    }
}

/// The one tool that takes exactly these arguments, for a call whose name was lost.
pub fn only_tool_for<'a>(arguments: &JsonObject, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let mut fitting = tools.iter().filter(|tool| {
        let mut required =
            tool.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        required.all(|key| arguments.contains_key(key))
            && arguments.keys().all(|key| tool.parameters["properties"].get(key).is_some())
    });
    fitting.next().filter(|_| fitting.next().is_none())
}

fn without_markup(name: &str) -> &str {
    let name = name.trim().trim_start_matches("<tool_call>").trim_start().trim_start_matches("functions.");
    let name = name.split(|c| !dialects::is_name_char(c)).next().unwrap_or_default();
    if name.is_empty() { "unknown" } else { name }
}

fn tool_named<'a>(name: &str, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let declared = tools.iter().map(|tool| tool.name.as_str());
    let meant = meant_name(name, declared, &TOOL_ALIASES)?;
    tools.iter().find(|tool| tool.name == meant)
}

/// Which of `declared` is meant by `written`: itself, itself in another case, or an alias.
fn meant_name<'a>(
    written: &str,
    declared: impl Iterator<Item = &'a str> + Clone,
    aliases: &[(&str, &[&str])],
) -> Option<&'a str> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let spelled = plain(written);
    let is_alias =
        |name: &&str| aliases.iter().any(|(real, others)| real == name && others.contains(&spelled.as_str()));
    (declared.clone().find(|name| *name == written))
        .or_else(|| declared.clone().find(|name| plain(name) == spelled))
        .or_else(|| declared.clone().find(is_alias))
}

/// Unwraps `{"arguments": {...}}`.
fn unwrap_envelope(arguments: &mut JsonObject, tool: &ToolSpec) {
    let is_envelope = |key: &&str| tool.parameters["properties"].get(key).is_none();
    let inner =
        ["arguments", "parameters"].into_iter().filter(is_envelope).find_map(|key| arguments.get(key));
    if let Some(Ok(inner)) = inner.filter(|_| arguments.len() == 1).cloned().map(as_object) {
        *arguments = inner;
    }
}

fn fit_object(object: &mut JsonObject, schemas: &[&Value]) {
    let properties = || schemas.iter().filter_map(|schema| schema.as_object()).flatten();
    let written = std::mem::take(object);
    let keys: Vec<_> = written.keys().cloned().collect();
    for (key, value) in written {
        let meant = meant_name(&key, properties().map(|(name, _)| name.as_str()), &KEY_ALIASES);
        // The real key wins over an alias of it.
        if meant.is_some_and(|meant| {
            meant != key && (keys.iter().any(|other| other == meant) || object.contains_key(meant))
        }) {
            continue;
        }
        match properties().find(|(name, _)| Some(name.as_str()) == meant) {
            Some((name, schema)) => drop(object.insert(name.clone(), fit(value, schema))),
            None => drop(object.insert(key, value)),
        }
    }
}

/// `value` in the type that `schema` asks for, where that is beyond doubt.
fn fit(value: Value, schema: &Value) -> Value {
    match (schema["type"].as_str().unwrap_or_default(), value) {
        ("integer" | "number" | "boolean" | "array" | "object", Value::String(text)) => {
            match loose_json::parse(&text) {
                Ok(parsed) if !parsed.is_string() => fit(parsed, schema),
                _ if text.trim().is_empty() => Value::Null,
                _ => text.into(),
            }
        }
        ("integer", Value::Number(number)) if number.is_f64() => number
            .as_f64()
            .filter(|float| float.fract() == 0.0)
            .map_or(number.into(), |whole| (whole as i64).into()),
        // Not a fraction, whose spelling is lost: 1.10 is not 1.1.
        ("string", scalar @ (Value::Number(_) | Value::Bool(_))) if !scalar.is_f64() => {
            scalar.to_string().into()
        }
        ("string", object @ Value::Object(_)) => format!("{object:#}\n").into(),
        ("string", Value::Array(words)) => match words.as_slice() {
            [only @ Value::String(_)] => only.clone(),
            [_, flag, script] if flag == "-c" || flag == "-lc" => script.clone(),
            _ => words.into(),
        },
        ("array", Value::Array(items)) => items.into_iter().map(|item| fit(item, &schema["items"])).collect(),
        ("array", item @ Value::Object(_)) => vec![fit(item, &schema["items"])].into(),
        ("object", Value::Object(mut object)) => {
            fit_object(&mut object, &[&schema["properties"]]);
            object.into()
        }
        (_, value) => value,
    }
}
