//! Lists the files that a snapshot covers: all but ignored folders and large ignored files.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

const FILE_LIMIT: usize = 500_000;
const BYTE_LIMIT: u64 = 2 << 30;
const SMALL_IGNORED_FILE: u64 = 1 << 20;
/// Left out even where no ignore file says so, as in a project without git.
const NEVER_ENTERED: [&str; 6] = [".git", ".hg", ".jj", "node_modules", "__pycache__", ".venv"];

/// A path below the project's root, as bytes, which sort and compare faster than paths.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(#[serde(with = "serde_bytes")] Vec<u8>);

impl Name {
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

/// While this stays the same, so does the file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    pub mode: u32,
    pub size: u64,
    /// The time of the last change to the inode, which no program can set back.
    pub changed_nanos: i64,
}

impl Stat {
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::from(&path.symlink_metadata().ok()?))
    }
}

impl From<&Metadata> for Stat {
    fn from(found: &Metadata) -> Self {
        Self {
            mode: found.mode(),
            size: found.len(),
            changed_nanos: found.ctime().saturating_mul(1_000_000_000) + found.ctime_nsec(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Scan {
    /// Files and links, in order.
    pub files: Vec<(Name, Stat)>,
    /// In order.
    pub left_out: Vec<Name>,
    bytes: u64,
}

impl Scan {
    /// If so, the scan has stopped short.
    pub fn is_too_large(&self) -> bool {
        self.files.len() > FILE_LIMIT || self.bytes > BYTE_LIMIT
    }
}

struct Walk<'a> {
    root: &'a Path,
    also_left_out: &'a [Name],
    store: &'a Path,
    /// From the outermost to the innermost.
    ignores: Vec<Gitignore>,
    scan: Scan,
}

/// `also_left_out` keeps a changed ignore file from making old files look new.
pub fn scan(root: &Path, store: &Path, also_left_out: &[Name]) -> Scan {
    let ignores = vec![
        GitignoreBuilder::new(root).build_global().0,
        ignore_file(root, &root.join(".git/info/exclude")),
    ];
    let mut walk = Walk { root, also_left_out, store, ignores, scan: Scan::default() };
    walk.folder(&[]);
    walk.scan.files.sort_by(|a, b| a.0.cmp(&b.0));
    walk.scan.left_out.sort();
    walk.scan
}

impl Walk<'_> {
    fn folder(&mut self, prefix: &[u8]) {
        let folder = self.root.join(OsStr::from_bytes(prefix));
        let entries: Vec<_> = folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| (entry.file_name(), entry))
            .collect();
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let depth = self.ignores.len();
        self.ignores.extend(has(".gitignore").then(|| ignore_file(&folder, &folder.join(".gitignore"))));
        // Cargo and others mark their build folders so.
        if has("CACHEDIR.TAG") && !prefix.is_empty() {
            self.scan.left_out.push(Name(prefix[..prefix.len() - 1].to_vec()));
        } else {
            for (file_name, entry) in &entries {
                let Ok(found) = entry.metadata() else { continue };
                self.entry(Name([prefix, file_name.as_bytes()].concat()), file_name, &found);
            }
        }
        self.ignores.truncate(depth);
    }

    fn entry(&mut self, name: Name, file_name: &OsStr, found: &Metadata) {
        let may_be_left_out = found.is_dir() || found.len() > SMALL_IGNORED_FILE;
        let is_left_out = |path: PathBuf| {
            let verdict = self
                .ignores
                .iter()
                .rev()
                .map(|rules| rules.matched(&path, found.is_dir()))
                .find(|verdict| !verdict.is_none());
            verdict.is_some_and(|verdict| verdict.is_ignore())
                || path == self.store
                || NEVER_ENTERED.iter().any(|never| file_name == *never)
        };
        if self.also_left_out.binary_search(&name).is_ok()
            || (may_be_left_out && is_left_out(self.root.join(name.path())))
        {
            self.scan.left_out.push(name);
        } else if found.is_dir() && !self.scan.is_too_large() {
            self.folder(&[&name.0[..], b"/"].concat());
        } else if found.is_file() || found.is_symlink() {
            self.scan.bytes += found.len();
            self.scan.files.push((name, found.into()));
        }
    }
}

fn ignore_file(root: &Path, file: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(root);
    for line in crate::os::files::read_text(file).unwrap_or_default().lines() {
        // git skips a line that it cannot parse too.
        builder.add_line(None, line).ok();
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
