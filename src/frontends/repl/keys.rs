//! Reads keys without blocking, while the line editor is not in charge.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use super::write_raw;
use crate::os::terminal::{self, ModeGuard};

/// Bracketed paste on and the cursor hidden, and the reverse.
const SET_MODES: &str = "\x1b[?2004h\x1b[?25l";
const UNDO_MODES: &str = "\x1b[?2004l\x1b[?25h";

pub fn undo_modes() -> &'static str {
    if terminal::is_plain() { "" } else { UNDO_MODES }
}

/// A key that does more than change the typed text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Enter,
    /// Tab, or Alt-Enter.
    Later,
    /// Ctrl-C, or Escape.
    Stop,
    Up,
    Down,
}

pub struct Keys {
    pub typed: String,
    _mode: ModeGuard,
}

impl Keys {
    pub fn start(typed: String) -> io::Result<Self> {
        let mode = ModeGuard::save(undo_modes())?;
        mode.read_keys()?;
        if !terminal::is_plain() {
            write_raw(SET_MODES);
        }
        Ok(Self { typed, _mode: mode })
    }

    /// Applies the waiting keys to `typed`, up to the first one that means more.
    pub fn next(&mut self) -> io::Result<Option<Key>> {
        while event::poll(Duration::ZERO)? {
            let key = match event::read()? {
                Event::Key(key) => key,
                Event::Paste(text) => {
                    self.typed.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"));
                    continue;
                }
                _ => continue,
            };
            match (key.code, key.modifiers - KeyModifiers::SHIFT) {
                (KeyCode::Enter, KeyModifiers::ALT) | (KeyCode::Tab, _) => return Ok(Some(Key::Later)),
                (KeyCode::Enter, _) => return Ok(Some(Key::Enter)),
                (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                    return Ok(Some(Key::Stop));
                }
                (KeyCode::Up, _) => return Ok(Some(Key::Up)),
                (KeyCode::Down, _) => return Ok(Some(Key::Down)),
                (KeyCode::Backspace, _) | (KeyCode::Char('h'), KeyModifiers::CONTROL) => {
                    self.typed
                        .truncate(self.typed.grapheme_indices(true).next_back().map_or(0, |(at, _)| at));
                }
                (KeyCode::Char('w'), KeyModifiers::CONTROL) => {
                    self.typed
                        .truncate(self.typed.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len());
                }
                (KeyCode::Char('u'), KeyModifiers::CONTROL) => self.typed.clear(),
                (KeyCode::Char(c), KeyModifiers::NONE) if !c.is_control() => self.typed.push(c),
                _ => {}
            }
        }
        Ok(None)
    }
}
