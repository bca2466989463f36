mod home;
mod mock;
mod pty;

pub use home::{Home, Ran};
pub use mock::{Mock, Request, Response};
pub use pty::Terminal;

/// Polls until `holds`. The limit is only there to end a failing test.
#[track_caller]
pub fn wait_until(what: impl Fn() -> String, mut holds: impl FnMut() -> bool) {
    for _ in 0..4000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    panic!("gave up waiting for {}", what());
}

pub fn signal(child: &std::process::Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

impl Home {
    /// A home whose catalog has `mock`, with the one model `m`.
    pub fn with(mock: &Mock) -> Self {
        Self::with_catalog(mock, "models = ['m']")
    }

    pub fn with_catalog(mock: &Mock, more: &str) -> Self {
        let home = Self::discovering(&[]);
        let provider = format!(
            "[[providers]]\nname = 'mock'\nkind = 'openai-compatible'\nbase_url = '{}/v1'\n{more}",
            mock.url
        );
        home.write("../.tau/catalog.toml", provider);
        home
    }
}
