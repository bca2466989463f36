//! Lines that scroll away for good, above a few rows that are redrawn in place.
//!
//! The cursor rests at the top of those rows. So erasing them is always "clear from here down",
//! however a resize has rewrapped them.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::style::{self, Palette, Span};
use crate::os::terminal;

const ERASE_BELOW: &str = "\r\x1b[J";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Debug)]
pub struct Screen {
    /// Where the redrawn rows go.
    live: Stream,
    pub palette: Palette,
    pub columns: usize,
    pub rows: usize,
    queued: Vec<(Stream, String)>,
    shown: String,
}

impl Screen {
    pub fn new(live: Stream) -> Self {
        let (columns, rows) = terminal::size();
        let palette = if terminal::is_plain() { Palette::Plain } else { Palette::Colour };
        Self { live, palette, columns, rows, queued: Vec::new(), shown: String::new() }
    }

    pub fn can_redraw(&self) -> bool {
        self.palette == Palette::Colour
    }

    pub fn line(&mut self, stream: Stream, spans: &[Span]) {
        let (palette, buffer) = (self.palette, self.buffer(stream));
        palette.write(spans, buffer);
        buffer.push('\n');
    }

    /// Text that need not end a line, for when nothing is redrawn.
    pub fn text(&mut self, stream: Stream, text: &str) {
        self.buffer(stream).push_str(&style::safe(text));
    }

    /// Writes what is queued, and then `live` in the place of the rows that were there.
    pub fn paint(&mut self, mut live: Vec<Vec<Span>>) -> io::Result<()> {
        (self.columns, self.rows) = terminal::size();
        let mut drawn = String::new();
        if self.can_redraw() && !live.is_empty() {
            // Rows that have scrolled off could not be erased.
            live.drain(..live.len().saturating_sub(self.rows.saturating_sub(1).max(1)));
            let up = live.len() - 1;
            for (index, row) in live.into_iter().enumerate() {
                self.palette.write(&style::clip(row, self.columns), &mut drawn);
                drawn.push(if index < up { '\n' } else { '\r' });
            }
            if up > 0 {
                write!(drawn, "\x1b[{up}A").ok();
            }
        }
        if self.queued.is_empty() && drawn == self.shown {
            return Ok(());
        }
        let lines = std::mem::take(&mut self.queued);
        let erase = (!self.shown.is_empty()).then(|| (self.live, ERASE_BELOW.to_owned()));
        for (stream, text) in erase.into_iter().chain(lines).chain([(self.live, drawn.clone())]) {
            self.buffer(stream).push_str(&text);
        }
        self.shown = drawn;
        self.queued.drain(..).try_for_each(|(stream, text)| match stream {
            Stream::Out => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
            Stream::Err => io::stderr().write_all(text.as_bytes()),
        })
    }

    fn buffer(&mut self, stream: Stream) -> &mut String {
        if self.queued.last().is_none_or(|(last, _)| *last != stream) {
            self.queued.push((stream, String::new()));
        }
        &mut self.queued.last_mut().expect("just pushed").1
    }
}
