//! The operations that choose, change and move within sessions.

use std::sync::MutexGuard;

use super::{Options, Paths, Runtime};
use crate::agent::{Control, Events, Result};
use crate::os::{lock, text};
use crate::session::{Library, Position, Session, summarise_branch};

#[derive(Clone, Debug, PartialEq)]
pub enum SessionChoice {
    New {
        id: Option<String>,
    },
    Unsaved,
    /// The working directory's latest.
    Continue,
    /// By id, start of an id, or path.
    Resume(String),
    /// A new session that starts as a copy of another.
    Fork {
        source: String,
        id: Option<String>,
    },
}

impl SessionChoice {
    pub(super) fn open(&self, options: &Options) -> Result<Session> {
        let library = Library(&options.paths);
        match self {
            Self::New { id } => library.create(id.as_deref()),
            Self::Unsaved => Ok(Session::unsaved()),
            Self::Continue => library.latest(!options.interactive),
            Self::Resume(reference) => library.open(reference),
            Self::Fork { source, id } => library.copy(&library.open(source)?, id.as_deref()),
        }
    }
}

/// Moves `options` to the folder that `session` was recorded in. Returns warnings about the session.
pub(super) fn enter_folder(session: &Session, options: &mut Options) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(recorded) =
        session.tree().cwd().filter(|recorded| !options.cwd_is_fixed && *recorded != options.paths.cwd)
    {
        match Paths::new(&recorded, options.paths.home.clone()) {
            Ok(Paths { cwd, project_root, .. }) => {
                warnings.push(format!("working in {}, the session's own folder", cwd.display()));
                options.paths = Paths { cwd, project_root, ..options.paths.clone() };
            }
            Err(_) => warnings
                .push(format!("the session's folder, {}, is gone; working here instead", recorded.display())),
        }
    }
    if let damaged @ [first, ..] = session.tree().damaged_lines() {
        warnings.push(format!(
            "skipped {} in the session, from line {first}",
            text::count(damaged.len(), "damaged line")
        ));
    }
    warnings
}

impl Runtime {
    pub fn session(&self) -> MutexGuard<'_, Session> {
        lock(&self.session)
    }

    /// Starts an empty session with the same model.
    pub fn new_session(&mut self) -> Result<()> {
        let choice = if self.options.session == SessionChoice::Unsaved {
            SessionChoice::Unsaved
        } else {
            SessionChoice::New { id: None }
        };
        let fresh = choice.open(&self.options)?;
        self.reload()?;
        self.gate.shell.forget_grants();
        *self.session() = fresh;
        Ok(())
    }

    /// Switches to a saved session, with its folder and model. On an error nothing changes.
    pub fn resume(&mut self, reference: &str) -> Result<()> {
        let session = Library(&self.options.paths).open(reference)?;
        // What was allowed for one session does not pass to another.
        *self = Self {
            approver: self.approver.clone(),
            ..Self::with_session(self.options.clone(), session, Default::default())?
        };
        Ok(())
    }

    /// Goes on in a new session that starts as the current branch.
    pub fn clone_session(&mut self) -> Result<()> {
        let copy = Library(&self.options.paths).copy(&self.session(), None)?;
        *self.session() = copy;
        Ok(())
    }

    pub fn rename_session(&mut self, title: &str) -> Result<()> {
        let mut session = self.session();
        session.rename(&self.config.paths.cwd, title)?;
        session.checkpoint(self.options.interactive)
    }

    /// Goes on from `target`. If that is a prompt, it is taken back and returned.
    ///
    /// With `summary_focus`, the model first summarises the branch that is left behind.
    pub async fn branch(
        &mut self,
        target: Position,
        summary_focus: Option<&str>,
        control: Control,
        events: Events,
    ) -> Result<Option<String>> {
        let summary = match summary_focus {
            Some(focus) => {
                let run = self.side_run(control, events).await?;
                summarise_branch(&self.session, target, focus, &run).await?
            }
            None => None,
        };
        self.session().branch(target, summary)
    }
}
