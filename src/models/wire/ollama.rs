//! Ollama's native chat API. Its `/v1` cuts a long prompt in silence, and cannot set the window.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::turns::Turn;
use super::{LineDecoder, Piece, Transcript, Wire, classify, ended_early, function_tools, merge};
use crate::agent::{JsonObject, ModelError, ThinkingLevel, Usage};
use crate::models::Target;
use crate::models::recovery::RawCall;

/// Every other parameter is a sampling option.
const TOP_LEVEL_PARAMS: [&str; 4] = ["format", "keep_alive", "options", "think"];

#[derive(Debug)]
pub struct Ollama;

impl Wire for Ollama {
    fn name(&self) -> &'static str {
        "ollama-chat"
    }

    fn path(&self) -> &'static str {
        "api/chat"
    }

    fn encode(
        &self,
        target: &Target,
        transcript: &Transcript<'_>,
        max_output_tokens: Option<u64>,
    ) -> JsonObject {
        let system = (!transcript.system.is_empty())
            .then(|| json!({ "role": "system", "content": transcript.system }));
        let (top_level, mut options): (JsonObject, JsonObject) =
            target.params.clone().into_iter().partition(|(key, _)| TOP_LEVEL_PARAMS.contains(&key.as_str()));
        options.extend(max_output_tokens.map(|limit| ("num_predict".to_owned(), limit.into())));
        let fields = [
            ("model", Some(json!(target.id))),
            ("messages", Some(system.into_iter().chain(transcript.turns.iter().map(encode_turn)).collect())),
            ("tools", (!transcript.tools.is_empty()).then(|| function_tools(transcript.tools))),
            ("think", target.thinking.map(|level| encode_thinking(level, &target.id))),
            ("truncate", Some(json!(false))),
            ("shift", Some(json!(false))),
            ("options", Some(options.into())),
        ];
        let mut body = fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        merge(&mut body, &top_level);
        // Any change of this reloads the model, so it is the one value chosen for the session.
        if let Some(Value::Object(options)) = body.get_mut("options") {
            options.insert("num_ctx".to_owned(), target.context_window.into());
        }
        body
    }

    fn line_decoder(&self) -> Box<dyn LineDecoder> {
        Box::new(OllamaDecoder { done: false })
    }
}

fn encode_turn(turn: &Turn<'_>) -> Value {
    match turn {
        Turn::User(text) => json!({ "role": "user", "content": text }),
        Turn::Result { call, text } => {
            json!({ "role": "tool", "tool_call_id": call.id, "tool_name": call.name, "content": text })
        }
        Turn::Assistant { text, thinking, calls } => {
            let mut message = json!({ "role": "assistant", "content": text });
            if let Some(thinking) = thinking {
                message["thinking"] = json!(thinking.text);
            }
            if !calls.is_empty() {
                let encoded = calls.iter().map(|call| json!({ "id": call.id, "function": { "name": call.name, "arguments": call.arguments } }));
                message["tool_calls"] = encoded.collect();
            }
            message
        }
    }
}

/// Only gpt-oss takes a level, and it ignores a plain yes or no.
fn encode_thinking(level: ThinkingLevel, model: &str) -> Value {
    if model.contains("gpt-oss") {
        json!(level.clamp(ThinkingLevel::Low, ThinkingLevel::High))
    } else {
        json!(level != ThinkingLevel::Off)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    message: ChunkMessage,
    done: bool,
    done_reason: String,
    prompt_eval_count: u64,
    eval_count: u64,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChunkMessage {
    content: String,
    thinking: String,
    tool_calls: Vec<Value>,
}

struct OllamaDecoder {
    done: bool,
}

impl LineDecoder for OllamaDecoder {
    fn line(&mut self, line: &str, pieces: &mut Vec<Piece>) -> Result<(), ModelError> {
        let chunk: Chunk = serde_json::from_str(line).map_err(|_| ended_early())?;
        if chunk.error.is_some() {
            return Err(classify(None, line));
        }
        let ChunkMessage { content, thinking, tool_calls } = chunk.message;
        pieces
            .extend((!thinking.is_empty()).then_some(Piece::Thinking { text: thinking, field: "thinking" }));
        pieces.extend((!content.is_empty()).then_some(Piece::Text(content)));
        for call in tool_calls {
            pieces.push(Piece::Call(RawCall {
                id: call["id"].as_str().map(str::to_owned),
                name: call["function"]["name"].as_str().unwrap_or_default().to_owned(),
                arguments: call["function"]["arguments"].to_string(),
                signature: None,
            }));
        }
        if chunk.done {
            self.done = true;
            pieces.push(Piece::Usage(Usage::new(chunk.prompt_eval_count, 0, chunk.eval_count)));
            pieces.extend((chunk.done_reason == "length").then_some(Piece::CutOff));
        }
        Ok(())
    }

    fn end(&mut self, _: &mut Vec<Piece>) -> Result<(), ModelError> {
        if self.done { Ok(()) } else { Err(ended_early()) }
    }

    fn is_done(&self) -> bool {
        self.done
    }
}
