//! Snapshots the project around each turn that may change it, so that the turn can be taken back.

mod git_mirror;
mod history;
mod scan;
mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

pub use history::{Direction, History, Moved};

use super::gate::{Gate, flag_for};
use crate::agent::{Effect, Hook, Permission, Run, ToolCall, ToolOutput, Verdict, subject_of};
use crate::os::lock;
use history::OpenTurn;

/// A hook for one run. A run that only reads pays nothing.
pub struct Snapshots {
    gate: Arc<Gate>,
    state: Mutex<State>,
}

#[derive(Default)]
enum State {
    #[default]
    Untouched,
    Open(Box<OpenTurn>),
    /// There is no snapshot, and none is needed or the user has accepted that.
    Uncovered,
}

impl Snapshots {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, state: Mutex::default() }
    }

    /// Records what the turn changed, and returns those files.
    pub fn finish(&self) -> std::io::Result<Vec<PathBuf>> {
        match std::mem::take(&mut *lock(&self.state)) {
            State::Open(turn) => turn.finish(),
            State::Untouched | State::Uncovered => Ok(Vec::new()),
        }
    }

    async fn begin(&self) -> std::io::Result<State> {
        let (config, gate) = (&self.gate.config, self.gate.clone());
        if !config.settings.undo.enabled || config.read_only_reason().is_some() || config.paths.is_too_broad()
        {
            return Ok(State::Uncovered);
        }
        let snapshot = move || {
            let history = History::open(&gate.config.paths)?;
            // Only a safety net, which needs the store to be on the project's file system.
            gate.repository()
                .inspect(|repository| drop(git_mirror::refresh(&repository.common, &history.mirror())));
            history.begin_turn()
        };
        Ok(State::Open(Box::new(tokio::task::spawn_blocking(snapshot).await??)))
    }
}

#[async_trait]
impl Hook for Snapshots {
    async fn before_tool(&self, call: &mut ToolCall, effect: Effect, run: &Run) -> Verdict {
        if !matches!(effect, Effect::Write | Effect::Run) || !matches!(*lock(&self.state), State::Untouched) {
            return Verdict::Allow;
        }
        let state = match self.begin().await {
            Ok(state) => state,
            Err(cause) if self.gate.is_off() => {
                run.events.notice(format!("this turn cannot be undone: {cause}"));
                State::Uncovered
            }
            Err(cause) => {
                let permission = Permission::NoUndo(cause.to_string());
                if !self.gate.ask(&permission, subject_of(&call.arguments), &*run.approver, &run.events).await
                {
                    return Verdict::Block(self.gate.refuse(
                        permission.to_string(),
                        &flag_for(&permission),
                        &run.events,
                    ));
                }
                State::Uncovered
            }
        };
        *lock(&self.state) = state;
        Verdict::Allow
    }

    /// No reading of a command catches every way to delete a repository, so one that is gone is brought back.
    async fn after_tool(&self, _: &ToolCall, output: &mut ToolOutput, run: &Run) {
        let State::Open(turn) = &*lock(&self.state) else { return };
        let Some(repository) = self.gate.repository().filter(|_| output.details["confined"] == true) else {
            return;
        };
        let note = match git_mirror::bring_back(&repository.common, &turn.mirror) {
            Ok(false) => return,
            Ok(true) => {
                "the command deleted the git repository; it is back as it was when this turn began".to_owned()
            }
            Err(cause) => {
                format!("the command deleted the git repository, and it could NOT be brought back: {cause}")
            }
        };
        output.text.push_str(&format!("\n[Sandbox: {note}.]"));
        run.events.notice(note);
    }
}
