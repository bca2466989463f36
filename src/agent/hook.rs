//! The `Hook` trait: where features get a say in the loop.

use async_trait::async_trait;

use super::{AssistantMessage, Conversation, Effect, Message, ModelError, Result, Run, ToolCall, ToolOutput};

/// Decides at fixed points of a run. Hooks are asked in order, and an `Err` ends the run.
#[async_trait]
#[expect(unused_variables, reason = "the defaults do nothing, but name their parameters")]
pub trait Hook: Send + Sync {
    /// A prompt, steering message or follow-up is about to join the conversation.
    async fn on_input(&self, message: &mut Message, run: &Run) -> Result<()> {
        Ok(())
    }

    /// Changes to `conversation` last; `unsaved` messages go with this request only.
    async fn before_request(
        &self,
        conversation: &mut Conversation,
        unsaved: &mut Vec<Message>,
        run: &Run,
    ) -> Result<()> {
        Ok(())
    }

    /// The first hook that does not answer `Fail` decides.
    async fn on_model_error(
        &self,
        error: &ModelError,
        conversation: &mut Conversation,
        run: &Run,
    ) -> Result<Recovery> {
        Ok(Recovery::Fail)
    }

    /// May rewrite the call's arguments, or block it.
    async fn before_tool(&self, call: &mut ToolCall, effect: Effect, run: &Run) -> Verdict {
        Verdict::Allow
    }

    /// Sees every result, those of blocked and broken calls too.
    async fn after_tool(&self, call: &ToolCall, output: &mut ToolOutput, run: &Run) {}

    /// A message is joining the conversation. The run waits for this.
    async fn on_append(&self, message: &Message) -> Result<()> {
        Ok(())
    }

    /// The model has stopped without a call. Returning a message makes it go on.
    async fn on_stop(&self, reply: &AssistantMessage, run: &Run) -> Result<Option<Message>> {
        Ok(None)
    }
}

#[derive(Debug)]
pub enum Recovery {
    Fail,
    Retry,
    /// Try again after telling the model this.
    RetryWith(Box<Message>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// The reason is the call's result.
    Block(String),
}
