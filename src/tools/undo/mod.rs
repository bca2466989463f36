//! Snapshots the project around each turn that may change it, so that the turn can be taken back.

mod git_mirror;
mod history;
mod scan;
mod store;
#[cfg(test)]
mod tests;
mod turn;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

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
    Open {
        turn: Box<OpenTurn>,
        /// The project's repository and its mirror, until the user allows its removal.
        guarded: Option<(PathBuf, PathBuf)>,
        _heartbeat: AbortOnDropHandle<()>,
    },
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
            State::Open { turn, .. } => turn.finish(),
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
            let guarded = gate
                .repository()
                .map(|repository| (repository.common.clone(), history.mirror_of(&repository.common)));
            // Only a safety net, which needs the store to be on the project's file system.
            guarded.as_ref().inspect(|(repository, mirror)| drop(git_mirror::refresh(repository, mirror)));
            history.begin_turn().map(|turn| (Box::new(turn), guarded))
        };
        let (turn, guarded) = tokio::task::spawn_blocking(snapshot).await??;
        Ok(State::Open { _heartbeat: AbortOnDropHandle::new(tokio::spawn(turn.heartbeat()?)), turn, guarded })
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
        let State::Open { guarded, .. } = &mut *lock(&self.state) else { return };
        let was_locked = output.details["repository_locked"].as_bool();
        guarded.take_if(|(repository, _)| was_locked != Some(true) && !repository.join("HEAD").exists());
        let Some((repository, mirror)) = guarded.as_ref().filter(|_| was_locked == Some(true)) else {
            return;
        };
        let note = match git_mirror::bring_back(repository, mirror) {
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
