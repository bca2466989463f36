//! `tau sessions`

use std::io::IsTerminal;
use std::time::Duration;

use crate::agent::Result;
use crate::config::Paths;
use crate::frontends::{console, listings};
use crate::os::text;
use crate::session::{Library, Listing};

/// Enough of a random id to tell it from the others.
const SHORT_ID: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Delete old one-shots
    Prune {
        /// Keep what was used within this many days
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        older_than: u32,
        /// Delete old REPL and tau-ai sessions too
        #[arg(long)]
        all: bool,
        /// Only list what would go
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(paths: &Paths, args: &Args) -> Result<()> {
    let library = Library(paths);
    let mut sessions = library.list(false);
    let Some(Action::Prune { older_than, all, dry_run }) = args.action else { return list(&sessions, paths) };
    let is_old = |session: &Listing| {
        session.modified.elapsed().is_ok_and(|age| age >= Duration::from_hours(24 * u64::from(older_than)))
    };
    sessions.retain(|session| (all || session.is_one_shot) && is_old(session));
    if dry_run {
        return list(&sessions, paths);
    }
    library.delete(&sessions)?;
    console::out(&format!("Deleted {}.\n", text::count(sessions.len(), "session")))
}

fn list(sessions: &[Listing], paths: &Paths) -> Result<()> {
    let for_people = std::io::stdout().is_terminal();
    if sessions.is_empty() && for_people {
        return console::out("No sessions.\n");
    }
    let rows = sessions.iter().map(|Listing { id, title, model, cwd, modified, .. }| {
        let title = title.clone().unwrap_or_else(|| "Untitled".to_owned());
        if !for_people {
            return vec![id.clone(), title, model.clone(), cwd.display().to_string()];
        }
        let id = if id.len() == 32 { text::head(id, SHORT_ID) } else { id };
        vec![id.to_owned(), listings::age(*modified), title, model.clone(), paths.display_from_home(cwd)]
    });
    console::table(&["ID", "USED", "TITLE", "MODEL", "FOLDER"], rows.collect())
}
