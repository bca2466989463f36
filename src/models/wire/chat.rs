//! OpenAI's chat completions, which nearly every server speaks.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::turns::Turn;
use super::{LineDecoder, Piece, Transcript, Wire, classify, ended_early, function_tools, merge};
use crate::agent::{JsonObject, ModelError, ModelErrorKind, PromptProgress, ThinkingLevel, ToolCall, Usage};
use crate::config::ThinkingFormat;
use crate::models::Target;
use crate::models::local::ServerKind;
use crate::models::recovery::RawCall;
use crate::os::text;

const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "thinking"];

#[derive(Debug)]
pub struct ChatCompletions;

impl Wire for ChatCompletions {
    fn name(&self) -> &'static str {
        "openai-completions"
    }

    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn encode(
        &self,
        target: &Target,
        transcript: &Transcript<'_>,
        max_output_tokens: Option<u64>,
    ) -> JsonObject {
        let compat = &target.compat;
        let system = (!transcript.system.is_empty())
            .then(|| json!({ "role": "system", "content": transcript.system }));
        let messages =
            system.into_iter().chain(transcript.turns.iter().map(|turn| encode_turn(turn, target)));
        let fields = [
            ("model", Some(json!(target.id))),
            ("messages", Some(messages.collect())),
            ("tools", (!transcript.tools.is_empty()).then(|| function_tools(transcript.tools))),
            ("stream", Some(json!(true))),
            (
                "stream_options",
                compat.supports_usage_in_streaming.unwrap_or(true).then(|| json!({ "include_usage": true })),
            ),
            ("store", (compat.supports_store == Some(true)).then_some(json!(false))),
            ("tool_stream", (compat.zai_tool_stream == Some(true)).then_some(json!(true))),
            ("provider", compat.openrouter_provider.clone().map(Value::Object)),
            ("return_progress", (target.server == Some(ServerKind::LlamaCpp)).then_some(json!(true))),
            (compat.max_tokens_field.as_deref().unwrap_or("max_tokens"), max_output_tokens.map(Value::from)),
        ];
        let mut body: JsonObject =
            fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        if let Value::Object(thinking) = encode_thinking(target) {
            body.extend(thinking);
        }
        merge(&mut body, &target.params);
        body
    }

    fn line_decoder(&self) -> Box<dyn LineDecoder> {
        Box::<ChatDecoder>::default()
    }
}

fn encode_turn(turn: &Turn<'_>, target: &Target) -> Value {
    match turn {
        Turn::User(text) => json!({ "role": "user", "content": text }),
        Turn::Result { call, text } => json!({ "role": "tool", "tool_call_id": call.id, "content": text }),
        Turn::Assistant { text, thinking, calls } => {
            let mut message = json!({ "role": "assistant", "content": text });
            if target.compat.requires_reasoning_content_on_assistant_messages == Some(true) {
                message["reasoning_content"] = json!("");
            }
            if let Some(thinking) = thinking {
                // Reasoning from think tags has no field of its own, and cloud APIs refuse unknown ones.
                let own_field = thinking.signature.filter(|field| REASONING_FIELDS.contains(field));
                if let Some(field) = own_field.or(target.local.then_some(REASONING_FIELDS[0])) {
                    message[field] = json!(thinking.text);
                }
            }
            if !calls.is_empty() {
                message["tool_calls"] = calls.iter().copied().map(encode_call).collect();
            }
            message
        }
    }
}

fn encode_call(call: &ToolCall) -> Value {
    let function = json!({ "name": call.name, "arguments": json!(call.arguments).to_string() });
    let mut encoded = json!({ "id": call.id, "type": "function", "function": function });
    if let Some(signature) = &call.thought_signature {
        encoded["extra_content"] = json!({ "google": { "thought_signature": signature } });
    }
    encoded
}

fn encode_thinking(target: &Target) -> Value {
    let Some(level) = target.thinking else { return Value::Null };
    let on = level != ThinkingLevel::Off;
    let effort = target.thinking_word().filter(|_| target.compat.supports_reasoning_effort != Some(false));
    let mut fields = match target.compat.thinking_format.unwrap_or(ThinkingFormat::OpenAi) {
        ThinkingFormat::OpenAi => json!({}),
        ThinkingFormat::DeepSeek | ThinkingFormat::Zai => {
            json!({ "thinking": { "type": if on { "enabled" } else { "disabled" } } })
        }
        ThinkingFormat::Together => json!({ "reasoning": { "enabled": on } }),
        ThinkingFormat::OpenRouter => return json!({ "reasoning": { "effort": effort.unwrap_or("none") } }),
        ThinkingFormat::Qwen => return json!({ "enable_thinking": on }),
        ThinkingFormat::ChatTemplate => {
            let mut arguments = json!({ "enable_thinking": on, "preserve_thinking": true });
            if let Some(effort) = effort {
                arguments["reasoning_effort"] = json!(effort);
            }
            return json!({ "chat_template_kwargs": arguments });
        }
    };
    if let Some(effort) = effort {
        fields["reasoning_effort"] = json!(effort);
    }
    fields
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<ChunkUsage>,
    prompt_progress: Option<PromptProgress>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// From a server that ignores `stream` and sends the reply whole.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Fragment>>,
}

#[derive(Deserialize)]
struct Fragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    #[serde(default)]
    extra_content: Value,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize)]
struct ChunkUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    #[serde(default)]
    prompt_tokens_details: Value,
}

#[derive(Default)]
struct ChatDecoder {
    /// The calls so far, each with the index that opened it.
    calls: Vec<(Option<i64>, RawCall)>,
    finished: bool,
    done: bool,
    /// What was not an event: an error page, or a reply that was not streamed.
    stray: String,
}

impl LineDecoder for ChatDecoder {
    fn line(&mut self, line: &str, pieces: &mut Vec<Piece>) -> Result<(), ModelError> {
        const STRAY_LIMIT: usize = 16 << 20;
        match line.split_once(':') {
            Some(("data", data)) => match data.trim() {
                "" => {}
                "[DONE]" => self.done = true,
                data => self.chunk(data, pieces)?,
            },
            Some(("error", data)) => return Err(classify(None, data)),
            Some(("" | "event" | "id" | "retry", _)) => {}
            _ if self.stray.len() < STRAY_LIMIT => self.stray.push_str(line),
            _ => return Err(not_a_reply(&self.stray)),
        }
        Ok(())
    }

    fn end(&mut self, pieces: &mut Vec<Piece>) -> Result<(), ModelError> {
        if !(self.finished || self.done) {
            let whole = std::mem::take(&mut self.stray);
            if whole.is_empty() {
                return Err(ended_early());
            }
            let has_message = serde_json::from_str::<Chunk>(&whole)
                .is_ok_and(|chunk| chunk.choices.is_some() || chunk.error.is_some());
            if !has_message {
                return Err(not_a_reply(&whole));
            }
            self.chunk(&whole, pieces)?;
        }
        pieces.extend(self.calls.drain(..).map(|(_, call)| Piece::Call(call)));
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }
}

impl ChatDecoder {
    fn chunk(&mut self, data: &str, pieces: &mut Vec<Piece>) -> Result<(), ModelError> {
        let chunk: Chunk = serde_json::from_str(data)
            .map_err(|cause| if cause.is_eof() { ended_early() } else { not_a_reply(data) })?;
        if chunk.error.is_some() {
            return Err(classify(None, data));
        }
        pieces.extend(chunk.prompt_progress.map(Piece::Progress));
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.delta(choice.delta.or(choice.message).unwrap_or_default(), pieces);
            match choice.finish_reason.as_deref() {
                None | Some("") => {}
                Some("content_filter") => {
                    return Err(ModelError::new(
                        ModelErrorKind::Failed,
                        "the provider's content filter stopped the reply",
                    ));
                }
                Some("error" | "abort" | "insufficient_system_resource") => return Err(ended_early()),
                Some(reason) => {
                    self.finished = true;
                    pieces.extend(
                        matches!(reason, "length" | "max_tokens" | "model_length").then_some(Piece::CutOff),
                    );
                }
            }
        }
        if let Some(usage) = chunk.usage {
            let cached =
                usage.prompt_tokens_details["cached_tokens"].as_u64().or(usage.prompt_cache_hit_tokens);
            let [prompt, cached, output] =
                [usage.prompt_tokens, cached, usage.completion_tokens].map(Option::unwrap_or_default);
            pieces.push(Piece::Usage(Usage::new(prompt, cached, output)));
        }
        Ok(())
    }

    fn delta(&mut self, delta: Delta, pieces: &mut Vec<Piece>) {
        // Some servers send the same reasoning under two names.
        let reasoning =
            REASONING_FIELDS.into_iter().zip([delta.reasoning_content, delta.reasoning, delta.thinking]);
        pieces.extend(
            reasoning
                .filter_map(|(field, text)| Some(Piece::Thinking { text: filled(text)?, field }))
                .take(1),
        );
        pieces.extend(filled(delta.content).or(filled(delta.refusal)).map(Piece::Text));
        for fragment in delta.tool_calls.into_iter().flatten() {
            pieces.push(Piece::Writing);
            self.fragment(fragment);
        }
    }

    /// Servers disagree on indexes and ids, so a new name or id opens a call, and the rest continues one.
    fn fragment(&mut self, fragment: Fragment) {
        let Function { name, arguments } = fragment.function.unwrap_or_default();
        let (id, name) = (filled(fragment.id), filled(name));
        let arguments = match arguments {
            Value::String(text) => text,
            Value::Null => String::new(),
            object => object.to_string(),
        };
        let by_id = self.calls.iter().rposition(|(_, call)| id.is_some() && call.id == id);
        let by_index = self.calls.iter().rposition(|(index, _)| *index == fragment.index);
        let continued = match &name {
            Some(name) => by_index.filter(|position| {
                let call = &self.calls[*position].1;
                (id.is_none() || call.id == id) && (call.name.is_empty() || call.name == *name)
            }),
            None if id.is_some() && by_id.is_none() && arguments.is_empty() => None,
            None => by_id.or(by_index).or(self.calls.len().checked_sub(1)),
        };
        let position = continued.unwrap_or_else(|| {
            self.calls.push((fragment.index, RawCall { id, ..RawCall::default() }));
            self.calls.len() - 1
        });
        let call = &mut self.calls[position].1;
        call.arguments.push_str(&arguments);
        if let Some(name) = name {
            call.name = name;
        }
        let signature = ["google", "vertex"]
            .iter()
            .find_map(|vendor| fragment.extra_content[vendor]["thought_signature"].as_str());
        call.signature = signature.map(str::to_owned).or(call.signature.take());
    }
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn not_a_reply(body: &str) -> ModelError {
    ModelError::new(
        ModelErrorKind::Failed,
        format!("the reply is not a chat completion: {}", text::one_line(body, 200)),
    )
    .hint("check that the base URL is that of an OpenAI-compatible API; most end in /v1")
}
