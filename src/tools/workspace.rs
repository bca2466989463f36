//! The files as the model has seen them, so that it never overwrites what it has not seen.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use crate::config::Paths;
use crate::os::{lock, text};

#[derive(Debug)]
pub struct Workspace {
    pub paths: Paths,
    /// By real path, so that every spelling of a file is one file.
    seen: Mutex<HashMap<PathBuf, Stamp>>,
}

/// Differs whenever a file has been written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp(u64, Option<SystemTime>);

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.len(), metadata.modified().ok())
    }
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::from(&path.metadata().ok()?))
    }
}

impl Workspace {
    pub fn new(paths: Paths) -> Self {
        Self { paths, seen: Mutex::default() }
    }

    pub fn note_seen(&self, path: &Path, stamp: Option<Stamp>) {
        if let (Ok(real), Some(stamp)) = (path.canonicalize(), stamp) {
            lock(&self.seen).insert(real, stamp);
        }
    }

    pub fn has_changed_since_seen(&self, path: &Path) -> bool {
        let seen = path.canonicalize().ok().and_then(|real| lock(&self.seen).get(&real).copied());
        seen.is_some_and(|seen| Stamp::of(path) != Some(seen))
    }

    /// Words a failure for the model, with a likely spelling of a file that is not there.
    pub fn explain(&self, action: &str, path: &Path, cause: &io::Error) -> String {
        let shown = self.paths.display(path);
        if cause.kind() != io::ErrorKind::NotFound {
            return format!("Cannot {action} {shown}: {cause}.");
        }
        let meant = || {
            let siblings = path
                .parent()?
                .read_dir()
                .ok()?
                .take(10_000)
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            let siblings: Vec<_> = siblings.collect();
            let name = text::closest(path.file_name()?.to_str()?, siblings.iter().map(String::as_str))?;
            Some(format!(" Did you mean {}?", self.paths.display(&path.with_file_name(name))))
        };
        format!("There is no {shown}.{}", meant().unwrap_or_default())
    }
}
