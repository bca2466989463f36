//! Runs the binary on a real pseudo-terminal, and shows what a terminal would.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::wait_until;

const ROWS: NonZeroU16 = NonZeroU16::new(60).unwrap();

pub struct Terminal {
    pub child: Child,
    master: File,
    /// Keeps the terminal's modes readable after the child has gone.
    slave: File,
    shown: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Terminal {
    pub fn run(command: &mut Command) -> Self {
        let master =
            File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let slave = File::from(
            rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, rustix::fs::Mode::empty())
                .unwrap(),
        );
        tcsetwinsize(&master, size(80)).unwrap();
        command
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave.try_clone().unwrap());
        // SAFETY: both are plain system calls.
        #[expect(unsafe_code, reason = "the child needs the terminal as its controlling one")]
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::setsid()
                    .and_then(|_| rustix::process::ioctl_tiocsctty(std::io::stdin()))?)
            });
        }
        let shown = Arc::new(Mutex::new((vt100::Parser::new(ROWS, 80.try_into().unwrap(), 0), Vec::new())));
        let (mut reader, sink) = (master.try_clone().unwrap(), shown.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let (parser, bytes) = &mut *sink.lock().unwrap();
                parser.process(&buffer[..length]);
                bytes.extend(&buffer[..length]);
            }
        });
        Self { child: command.spawn().unwrap(), master, slave, shown }
    }

    pub fn keys(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for an empty prompt, and enters a line.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        self.wait_for_prompt("");
        let before = self.screen();
        self.keys(&format!("{line}\r"));
        wait_until(|| "the echo".into(), || self.screen() != before);
    }

    pub fn resize(&self, columns: u16) {
        self.shown.lock().unwrap().0.set_size(ROWS, columns.try_into().unwrap());
        tcsetwinsize(&self.master, size(columns)).unwrap();
    }

    pub fn screen(&self) -> String {
        let contents = self.shown.lock().unwrap().0.screen().contents();
        contents.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(|| format!("{text:?} in:\n{}", self.screen()), || self.screen().contains(text));
    }

    #[track_caller]
    pub fn wait_for_prompt(&self, draft: &str) {
        let prompt = format!("> {draft}");
        wait_until(
            || format!("{prompt:?} to end:\n{}", self.screen()),
            || self.screen().lines().last() == Some(prompt.trim_end()),
        );
    }

    /// Waits for the exit, and checks that the terminal is as it was.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let code = self.child.wait().unwrap().code();
        assert!(
            tcgetattr(&self.slave)
                .unwrap()
                .local_modes
                .contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
        );
        let is_reset = |screen: &vt100::Screen| !screen.hide_cursor() && !screen.bracketed_paste();
        wait_until(
            || "the cursor to show, and paste mode to end".into(),
            || is_reset(self.shown.lock().unwrap().0.screen()),
        );
        code
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn size(columns: u16) -> Winsize {
    Winsize { ws_row: ROWS.get(), ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}
