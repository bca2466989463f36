//! Data that comes with a prompt: piped stdin and attached files.

use std::io::{self, Read};
use std::time::Duration;

use super::console;
use crate::agent::{Error, Result};
use crate::config::Paths;
use crate::os::terminal::{self, Stdin};
use crate::os::{files, text};

const DATA_LIMIT: u64 = 64 << 20;
const NOTICE_AFTER: Duration = Duration::from_secs(3);
const EMPTY_INPUT: &str = "[The piped input was empty.]";

/// Reads stdin to its end, if it is meant for tau.
pub fn piped(has_words: bool) -> Result<Option<String>> {
    let failed = |cause| {
        Error::invalid(format!("cannot use stdin: {cause}"))
            .hint("pipe in text, and less than 64 MiB of it; --no-stdin skips it")
    };
    match terminal::stdin_kind().map_err(failed)? {
        Stdin::Device => return Ok(None),
        Stdin::SharedFile if has_words => return Ok(None),
        Stdin::SharedFile | Stdin::Data => {}
    }
    let text = as_text(PatientStdin { deadline: Some(std::time::Instant::now() + NOTICE_AFTER * 5) })
        .map_err(failed)?;
    Ok(if text.trim().is_empty() { has_words.then(|| EMPTY_INPUT.to_owned()) } else { Some(text) })
}

/// The file that `@name` attaches, with its name.
pub fn attachment(paths: &Paths, name: &str) -> Result<String> {
    let path = paths.resolve(name);
    let text = std::fs::File::open(&path)
        .and_then(as_text)
        .map_err(|cause| Error::file("attach", name.as_ref(), cause))?;
    Ok(format!(
        "<file path=\"{}\">\n{}\n</file>",
        html_escape::encode_double_quoted_attribute(name),
        text.trim_end_matches('\n')
    ))
}

fn as_text(source: impl Read) -> io::Result<String> {
    let text = text::decode(&files::read_limited(source, DATA_LIMIT)?).into_owned();
    // NULs alone may separate names, as from `find -print0`.
    if text.contains('\0') && text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(io::Error::other("it is binary data, not text"));
    }
    Ok(text)
}

/// Says once what tau is waiting for, when stdin is silent or does not seem to end.
struct PatientStdin {
    deadline: Option<std::time::Instant>,
}

impl Read for PatientStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self
            .deadline
            .take_if(|deadline| {
                *deadline < std::time::Instant::now() || !terminal::stdin_is_ready(NOTICE_AFTER)
            })
            .is_some()
        {
            console::notice("waiting for stdin to end; --no-stdin skips it");
        }
        Ok(rustix::io::read(io::stdin(), buffer)?)
    }
}
