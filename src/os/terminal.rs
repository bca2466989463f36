//! The terminal's modes and size, and waiting on stdin.

use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{InputModes, LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

/// Columns and rows.
pub fn size() -> (usize, usize) {
    let sizes = [tcgetwinsize(io::stdout()), tcgetwinsize(io::stderr())];
    let known = sizes.into_iter().flatten().find(|size| size.ws_col > 0 && size.ws_row > 0);
    known.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

/// Whether the user wants neither colour nor cursor movement.
pub fn is_plain() -> bool {
    super::env_var("NO_COLOR").is_some() || is_dumb()
}

pub fn is_dumb() -> bool {
    super::env_var("TERM").as_deref() == Some("dumb")
}

/// Puts the terminal back as it was when this is dropped, by a panic too.
#[derive(Debug)]
pub struct ModeGuard {
    saved: Termios,
    /// Control sequences that undo what has been switched on.
    undo: &'static str,
}

impl ModeGuard {
    pub fn save(undo: &'static str) -> io::Result<Self> {
        Ok(Self { saved: tcgetattr(io::stdin())?, undo })
    }

    /// Keys arrive one by one and are not echoed, Ctrl-C among them. Output works as before.
    pub fn read_keys(&self) -> io::Result<()> {
        let mut mode = self.saved.clone();
        mode.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG | LocalModes::IEXTEN;
        mode.input_modes -= InputModes::ICRNL;
        Ok(tcsetattr(io::stdin(), OptionalActions::Now, &mode)?)
    }
}

impl Drop for ModeGuard {
    fn drop(&mut self) {
        // The terminal may be gone, and then there is nothing to restore.
        io::stdout().write_all(self.undo.as_bytes()).and_then(|()| io::stdout().flush()).ok();
        tcsetattr(io::stdin(), OptionalActions::Now, &self.saved).ok();
    }
}

/// What stdin is connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stdin {
    /// A terminal or `/dev/null`.
    Device,
    /// A file that another command has begun to read, as in `while read line; do ...; done < file`.
    SharedFile,
    Data,
}

pub fn stdin_kind() -> io::Result<Stdin> {
    let mut file = std::fs::File::from(io::stdin().as_fd().try_clone_to_owned()?);
    Ok(match file.metadata()?.file_type() {
        kind if kind.is_char_device() => Stdin::Device,
        kind if kind.is_file() && file.stream_position()? > 0 => Stdin::SharedFile,
        _ => Stdin::Data,
    })
}

/// Whether stdin has more, or ends, within `patience`.
pub fn stdin_is_ready(patience: Duration) -> bool {
    let (stdin, patience) = (io::stdin(), Timespec::try_from(patience).ok());
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], patience.as_ref()).is_ok_and(|ready| ready > 0)
}

/// Writes to stdout. A reader that has stalled cannot keep a stop signal from being heard.
pub fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    // A pipe that is ready takes this much without blocking.
    const SURE_TO_FIT: usize = 4096;
    let (mut stdout, patience) = (io::stdout().lock(), Timespec::try_from(Duration::from_millis(100)).ok());
    for chunk in bytes.chunks(SURE_TO_FIT) {
        while !poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], patience.as_ref())
            .is_ok_and(|ready| ready > 0)
        {
            if super::signals::stop_was_asked() {
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
        stdout.write_all(chunk).and_then(|()| stdout.flush())?;
    }
    Ok(())
}

/// Completes when whoever reads stdout has left.
pub async fn stdout_closed() {
    // An error or a hang-up is reported without being asked for.
    while !poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], Some(&Timespec::default()))
        .is_ok_and(|ready| ready > 0)
    {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
