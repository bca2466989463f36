//! A scripted model, for tests of the loop and of hooks.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;

use super::*;

pub enum Step {
    Say(String),
    Call(Vec<ToolCall>),
    CutOff(&'static str),
    Fail(ModelErrorKind),
    /// Says this much and then never goes on.
    Stall(&'static str),
}

pub fn say(text: &str) -> Step {
    Step::Say(text.to_owned())
}

pub fn call(name: &str, arguments: Value) -> ToolCall {
    ToolCall::new(name, object(arguments))
}

pub fn object(value: Value) -> JsonObject {
    serde_json::from_value(value).unwrap()
}

pub struct ScriptedModel {
    steps: Mutex<VecDeque<Step>>,
    requests: Mutex<Vec<Vec<Message>>>,
    window: u64,
}

impl ScriptedModel {
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Arc<Self> {
        Self::with_window(32_768, steps)
    }

    pub fn with_window(window: u64, steps: impl IntoIterator<Item = Step>) -> Arc<Self> {
        Arc::new(Self { steps: Mutex::new(steps.into_iter().collect()), requests: Mutex::default(), window })
    }

    /// The text of each message in each request so far.
    pub fn requests(&self) -> Vec<Vec<String>> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|request| request.iter().map(Message::text).collect())
            .collect()
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: "scripted".into(), context_window: self.window, ..ModelInfo::default() }
    }

    async fn stream(&self, request: &Request<'_>, reply: &mut Reply) -> Result<(), ModelError> {
        self.requests.lock().unwrap().push(request.messages().cloned().collect());
        let step = self.steps.lock().unwrap().pop_front().expect("the script has another step");
        match step {
            Step::Say(text) => reply.text(&text),
            Step::Call(calls) => calls.into_iter().for_each(|call| reply.tool_call(call)),
            Step::CutOff(text) => {
                reply.text(text);
                reply.set_cut_off();
            }
            Step::Fail(kind) => return Err(ModelError::new(kind, "scripted failure")),
            Step::Stall(text) => {
                reply.text(text);
                std::future::pending::<()>().await;
            }
        }
        Ok(())
    }
}

pub async fn run(agent: &mut Agent, prompt: &str) -> RunResult {
    agent.run(vec![Message::user(prompt)], Control::default(), Events::default()).await
}
