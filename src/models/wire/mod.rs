//! The protocols, a file each. They encode and decode, and do no I/O.

mod chat;
mod errors;
mod lines;
mod ollama;
#[cfg(test)]
mod tests;
mod turns;

use serde_json::{Value, json};

pub use errors::classify;
pub use turns::Transcript;

use super::Target;
use super::recovery::RawCall;
use crate::agent::{JsonObject, ModelError, PromptProgress, ToolSpec, Usage};
use crate::config::Api;
use lines::Lines;

/// The wire for an API that a catalog can name, if tau speaks it.
pub fn for_api(api: Api) -> Option<&'static dyn Wire> {
    (api == Api::ChatCompletions).then_some(&chat::ChatCompletions)
}

pub static OLLAMA: &dyn Wire = &ollama::Ollama;

pub trait Wire: std::fmt::Debug + Sync {
    /// The protocol's name in session files.
    fn name(&self) -> &'static str;

    /// Relative to the target's URL.
    fn path(&self) -> &'static str;

    fn encode(
        &self,
        target: &Target,
        transcript: &Transcript<'_>,
        max_output_tokens: Option<u64>,
    ) -> JsonObject;

    fn line_decoder(&self) -> Box<dyn LineDecoder>;
}

/// Decodes one response, a whole line at a time.
pub trait LineDecoder: Send {
    fn line(&mut self, line: &str, pieces: &mut Vec<Piece>) -> Result<(), ModelError>;

    /// The body has ended. It is an error if the reply has not.
    fn end(&mut self, pieces: &mut Vec<Piece>) -> Result<(), ModelError>;

    /// Whether the protocol's last word has come.
    fn is_done(&self) -> bool;
}

/// A part of a reply, as the server sent it.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Thinking {
        text: String,
        field: &'static str,
    },
    /// The model is writing a call, which will come whole.
    Writing,
    Call(RawCall),
    Usage(Usage),
    Progress(PromptProgress),
    /// A token limit stopped the model.
    CutOff,
}

/// Decodes one response from chunks that may be split anywhere.
pub struct Decoder {
    lines: Lines,
    decoder: Box<dyn LineDecoder>,
}

impl Decoder {
    pub fn new(wire: &dyn Wire) -> Self {
        Self { lines: Lines::default(), decoder: wire.line_decoder() }
    }

    pub fn push(&mut self, chunk: &[u8], pieces: &mut Vec<Piece>) -> Result<(), ModelError> {
        self.lines.push(chunk, |line| self.decoder.line(line, pieces))
    }

    pub fn is_done(&self) -> bool {
        self.decoder.is_done()
    }

    pub fn end(mut self, pieces: &mut Vec<Piece>) -> Result<(), ModelError> {
        self.push(b"\n", pieces)?;
        self.decoder.end(pieces)
    }
}

fn ended_early() -> ModelError {
    ModelError::transient("the reply ended before it was complete")
}

/// The form of tool list that OpenAI introduced and the others copied.
fn function_tools(tools: &[ToolSpec]) -> Value {
    tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect()
}

/// Lays the user's parameters on a request. Objects merge, and everything else replaces.
fn merge(body: &mut JsonObject, params: &JsonObject) {
    for (key, value) in params {
        match (body.get_mut(key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => merge(below, above),
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}
