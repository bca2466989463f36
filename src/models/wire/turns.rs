//! Turns stored history into the strict shape that every server and template accepts.
//!
//! It is a pure function of the history, so each request extends the one before it.

use std::fmt::Write as _;

use serde_json::json;

use crate::agent::{AssistantMessage, Block, Message, Request, StopReason, ToolCall, ToolSpec};

const NO_RESULT: &str = "Interrupted before it reported back; its effects are unknown.";
/// Some templates refuse a user's message right after a tool's.
const BRIDGE: &str = "OK.";

#[derive(Debug, PartialEq)]
pub enum Turn<'a> {
    User(String),
    Assistant { text: String, thinking: Option<Thinking<'a>>, calls: Vec<&'a ToolCall> },
    Result { call: &'a ToolCall, text: String },
}

#[derive(Debug, PartialEq)]
pub struct Thinking<'a> {
    pub text: String,
    pub signature: Option<&'a str>,
}

/// One system text, then user and assistant by turns, and one result after each call.
#[derive(Debug)]
pub struct Transcript<'a> {
    pub system: String,
    pub tools: &'a [ToolSpec],
    pub turns: Vec<Turn<'a>>,
}

impl<'a> Transcript<'a> {
    /// Reasoning goes back only to the `model` that wrote it.
    pub fn new(request: &Request<'a>, model: &str) -> Self {
        let conversation = request.conversation;
        let mut transcript =
            Self { system: conversation.system.clone(), tools: &conversation.tools, turns: Vec::new() };
        let mut messages = request.messages().peekable();
        while let Some(message) = messages.next() {
            match message {
                Message::User(_) | Message::Custom(_) => transcript.push_user(message.text()),
                Message::Assistant(reply) if reply.stop_reason != StopReason::Error => {
                    transcript.push_assistant(reply, model);
                    let mut results = Vec::new();
                    while let Some(Message::ToolResult(result)) =
                        messages.next_if(|next| matches!(next, Message::ToolResult(_)))
                    {
                        results.push(result);
                    }
                    for call in reply.tool_calls() {
                        let found = results.iter().position(|result| result.tool_call_id == call.id);
                        let text =
                            found.map_or_else(|| NO_RESULT.to_owned(), |index| results.remove(index).text());
                        transcript.turns.push(Turn::Result { call, text });
                    }
                }
                Message::Assistant(_) | Message::ToolResult(_) => {}
            }
        }
        transcript
    }

    /// The same, for a server that takes no tools: they and their calls become text.
    pub fn with_tools_as_text(self) -> Self {
        let mut flat = Self { system: self.system + &describe(self.tools), tools: &[], turns: Vec::new() };
        for turn in self.turns {
            match turn {
                Turn::User(text) => flat.push_user(text),
                Turn::Result { text, .. } => {
                    flat.push_user(format!("<tool_response>\n{text}\n</tool_response>"))
                }
                Turn::Assistant { mut text, thinking, calls } => {
                    for call in calls {
                        let call = json!({ "name": call.name, "arguments": call.arguments });
                        let gap = if text.is_empty() { "" } else { "\n" };
                        write!(text, "{gap}<tool_call>\n{call}\n</tool_call>").ok();
                    }
                    flat.turns.push(Turn::Assistant { text, thinking, calls: Vec::new() });
                }
            }
        }
        flat
    }

    /// The bytes that any template has to pass on. Reasoning is left out, since some drop it.
    pub fn size(&self) -> usize {
        let size = |(Turn::User(text) | Turn::Assistant { text, .. } | Turn::Result { text, .. }): &Turn<
            '_,
        >| text.len();
        self.system.len() + self.turns.iter().map(size).sum::<usize>()
    }

    fn push_user(&mut self, text: String) {
        match self.turns.last_mut() {
            Some(Turn::User(earlier)) => return earlier.extend(["\n\n", &text]),
            Some(Turn::Result { .. }) => {
                self.turns.push(Turn::Assistant {
                    text: BRIDGE.to_owned(),
                    thinking: None,
                    calls: Vec::new(),
                });
            }
            Some(Turn::Assistant { .. }) | None => {}
        }
        self.turns.push(Turn::User(text));
    }

    fn push_assistant(&mut self, reply: &'a AssistantMessage, model: &str) {
        let (text, calls): (_, Vec<_>) = (reply.text(), reply.tool_calls().collect());
        if text.trim().is_empty() && calls.is_empty() {
            return;
        }
        let thinking = reply.content.iter().filter(|_| reply.model == model).find_map(|block| match block {
            Block::Thinking { thinking_signature, .. } => {
                Some(Thinking { text: reply.thinking(), signature: thinking_signature.as_deref() })
            }
            _ => None,
        });
        self.turns.push(Turn::Assistant { text, thinking, calls });
    }
}

fn describe(tools: &[ToolSpec]) -> String {
    if tools.is_empty() {
        return String::new();
    }
    let listed: String = tools.iter().map(|tool| format!("{}\n", json!(tool))).collect();
    format!(
        "\n\nTools:\n{listed}To use one, end your reply with:\n\
         <tool_call>\n{{\"name\":\"NAME\",\"arguments\":{{...}}}}\n</tool_call>"
    )
}
