//! The lines that open the REPL.

use std::io;
use std::sync::Arc;

use crate::agent::{Event, Model, Result};
use crate::frontends::render::status;
use crate::frontends::render::style::{BOLD, DIM, ERROR, Palette, safe};
use crate::models::RemoteModel;
use crate::os::text::count;
use crate::runtime::Runtime;

/// The model with its window, or why there is none.
pub fn model(connected: &Result<Arc<RemoteModel>>, events: impl Iterator<Item = Event>) -> String {
    let palette = Palette::for_stream(&io::stdout());
    let notices = events.filter_map(|event| {
        if let Event::Notice { message } = event { Some(palette.paint(DIM, &message) + "\n") } else { None }
    });
    let line = match connected {
        Ok(model) => format!(
            "{}{}\n",
            palette.paint(BOLD, &model.target().name()),
            palette.paint(DIM, &details(model))
        ),
        Err(error) => format!(
            "{} {}\n{}\n",
            palette.paint(ERROR, "No model yet:"),
            safe(&error.message),
            safe(error.hint.as_deref().unwrap_or_default())
        ),
    };
    notices.chain([line]).collect()
}

pub fn details(model: &RemoteModel) -> String {
    let target = model.target();
    let parts = [
        Some(format!("{} context", status::tokens(model.info().context_window))),
        target.thinking.map(|level| format!("thinking {level}")),
        (!target.takes_tools).then(|| "tools in the prompt".to_owned()),
    ];
    parts.into_iter().flatten().map(|part| format!(" · {part}")).collect()
}

/// What was loaded from files.
pub fn loaded(runtime: &Runtime) -> String {
    let (resources, paths) = (runtime.resources(), &runtime.config().paths);
    let counts = [
        (resources.skills.loaded.values().filter(|skill| skill.path.is_some()).count(), "skill"),
        (resources.skills.skipped.len(), "skipped skill"),
        (resources.templates.iter().count(), "template"),
    ];
    let counts =
        counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun));
    let files = resources.instructions.iter().map(|file| paths.display(&file.path));
    files.chain(counts).chain(["/help for commands".to_owned()]).collect::<Vec<_>>().join(" · ")
}
