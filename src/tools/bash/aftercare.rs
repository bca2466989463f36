//! After a command, takes back what it did to protected paths that the kernel could not guard.

use std::path::{Path, PathBuf};

use crate::os::files;
use crate::os::sandbox::Originals;

/// All that a repository's first config may hold. Other keys can name programs to run.
const HARMLESS_KEYS: [&str; 19] = [
    "autocrlf",
    "eol",
    "rebase",
    "defaultbranch",
    "repositoryformatversion",
    "filemode",
    "bare",
    "logallrefupdates",
    "ignorecase",
    "precomposeunicode",
    "symlinks",
    "objectformat",
    "refstorage",
    "name",
    "email",
    "url",
    "fetch",
    "remote",
    "merge",
];

pub struct Aftercare {
    dot_git: PathBuf,
    had_repository: bool,
    originals: Originals,
}

impl Aftercare {
    pub fn before(project_root: &Path, unguarded: Vec<PathBuf>) -> Self {
        let dot_git = project_root.join(".git");
        Self {
            had_repository: dot_git.symlink_metadata().is_ok(),
            dot_git,
            originals: Originals::record(unguarded),
        }
    }

    /// Returns each path that had been changed, and whether it could be put back.
    pub fn restore(self) -> Vec<(PathBuf, std::io::Result<()>)> {
        let Self { dot_git, had_repository, originals } = self;
        let made = dot_git.symlink_metadata().ok().filter(|_| !had_repository);
        // `git init` has to be able to make these two.
        let is_new = |path: &Path| {
            made.as_ref().is_some_and(|made| made.is_dir())
                && !path.is_symlink()
                && ["hooks", "config"].iter().any(|name| path == dot_git.join(name))
        };
        let mut restored = originals.restore(is_new);
        match made {
            Some(made) if made.is_dir() => restored.extend(disarm(&dot_git)),
            // A file or a link would point git at a config that nothing guards.
            Some(_) => {
                restored.push((dot_git.clone(), files::optional(std::fs::remove_file(&dot_git)).map(drop)))
            }
            None => {}
        }
        restored
    }
}

/// Takes out of a new repository whatever would run code.
fn disarm(dot_git: &Path) -> Vec<(PathBuf, std::io::Result<()>)> {
    let hooks = dot_git.join("hooks").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let live_hooks = hooks.filter(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
    let mut undone: Vec<_> = live_hooks
        .map(|hook| (std::fs::remove_file(&hook), hook))
        .map(|(result, hook)| (hook, result))
        .collect();

    let file = dot_git.join("config");
    let config = files::read_text(&file).unwrap_or_default();
    let is_harmless = |line: &&str| match line.split_once('=') {
        Some((key, value)) => {
            HARMLESS_KEYS.contains(&key.trim().to_lowercase().as_str()) && !value.contains("::")
        }
        None => true,
    };
    let kept: String = config.split_inclusive('\n').filter(is_harmless).collect();
    if kept != config {
        undone.push((file.clone(), files::replace(&file, kept.as_bytes())));
    }
    undone
}
