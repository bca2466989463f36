//! Showing, undoing and redoing a turn's changes, for `tau undo` and the REPL alike.

use std::io::{self, IsTerminal, Write};

use super::console;
use super::render::diff_line;
use super::render::style::Palette;
use crate::agent::{Error, Outcome, Result};
use crate::config::Paths;
use crate::tools::undo::{Direction, History, Moved};

pub fn diff(paths: &Paths) -> Result<()> {
    let patch = History::open(paths).and_then(|history| history.diff()).map_err(unusable)?;
    if patch.is_empty() {
        console::notice("no turn has changed this project");
    }
    if !io::stdout().is_terminal() {
        return console::out(&patch);
    }
    let (palette, mut text) = (Palette::for_stream(&io::stdout()), String::new());
    for line in patch.lines() {
        palette.write(&[diff_line(line)], &mut text);
        text.push('\n');
    }
    io::stdout().write_all(text.as_bytes()).map_err(|cause| console::unwritable(&cause))
}

/// Lists what became of each file, and returns that list.
pub fn step(paths: &Paths, direction: Direction) -> Result<String> {
    let moved = History::open(paths).and_then(|history| history.step(direction)).map_err(unusable)?;
    if moved.is_empty() {
        let what = if direction == Direction::Undo { "undo" } else { "redo" };
        return Err(Error::invalid(format!(
            "there is no turn to {what} in {}",
            paths.display_from_home(&paths.project_root)
        )));
    }
    let lines = moved.iter().map(|(path, moved)| match (paths.display(path), moved) {
        (name, Moved::Restored) => format!("restored  {name}\n"),
        (name, Moved::Removed) => format!("removed   {name}\n"),
        (name, Moved::Kept) => format!("kept      {name} (changed since, or the only copy)\n"),
        (name, Moved::Lost(cause)) => format!("LOST      {name}: {cause}\n"),
        (name, Moved::Failed(cause)) => format!("FAILED    {name}: {cause}\n"),
    });
    let list: String = lines.collect();
    console::out(&list)?;
    if moved.iter().any(|(_, moved)| matches!(moved, Moved::Failed(_))) {
        return Err(Error::new(Outcome::ToolError, "some files could not be put back")
            .hint("mend the cause, and run this again"));
    }
    Ok(list)
}

fn unusable(cause: io::Error) -> Error {
    Error::new(Outcome::ToolError, format!("cannot use the snapshots: {cause}"))
}
