//! `tau export`

use std::path::PathBuf;

use super::args::one_of;
use crate::agent::Result;
use crate::config::Paths;
use crate::frontends::console;
use crate::session::Library;
use crate::session::export::{self, Format};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An id, the start of one, or a path. Without it, this folder's last session
    #[arg(id = "reference", value_name = "SESSION")]
    session: Option<String>,
    /// A file, a folder, or - for stdout
    #[arg(default_value = ".")]
    destination: PathBuf,
    /// Without it, the file's suffix decides, or else it is html
    #[arg(long, value_parser = one_of(Format::ALL, Format::as_str), ignore_case = true)]
    format: Option<Format>,
}

pub fn run(paths: &Paths, args: &Args) -> Result<()> {
    let library = Library(paths);
    let session = args
        .session
        .as_ref()
        .map_or_else(|| library.latest(true), |reference| library.open(reference))
        .map_err(|error| {
            error.hint("the form is: tau export [SESSION] [FILE]; `tau sessions` lists the ids")
        })?;
    if args.destination.as_os_str() == "-" {
        return console::out(&String::from_utf8_lossy(&export::render(
            &session,
            args.format.unwrap_or(Format::Markdown),
        )));
    }
    let file = export::save(&session, args.format, &paths.resolve(&args.destination))?;
    console::out(&format!("{}\n", paths.display(&file)))
}
