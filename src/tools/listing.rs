//! What `grep`, `find` and `ls` share: walking a tree, and a list of lines that fits the window.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ignore::overrides::OverrideBuilder;
use ignore::{WalkBuilder, WalkState};

use super::Workspace;
use crate::agent::{ToolContext, ToolOutput};
use crate::os::lock;
use crate::os::sandbox::Access;

/// Lines gathered from several threads, grouped by the file that they are about.
pub struct Listing {
    limit: usize,
    found: Mutex<(Vec<(PathBuf, String)>, usize)>,
}

impl Listing {
    pub fn new(context: &ToolContext) -> Self {
        Self { limit: context.output_limit, found: Mutex::default() }
    }

    /// Returns whether there is room for more.
    pub fn add(&self, file: &Path, line: String) -> bool {
        let (lines, size) = &mut *lock(&self.found);
        *size += line.len() + 1;
        if *size <= self.limit {
            lines.push((file.to_owned(), line));
        }
        *size <= self.limit
    }

    pub fn finish(self, when_empty: &str, how_to_narrow: &str) -> ToolOutput {
        let (mut lines, size) = std::mem::take(&mut *lock(&self.found));
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        let mut lines: Vec<_> = lines.into_iter().map(|(_, line)| line).collect();
        if size > self.limit {
            lines.push(format!("[There is more. {how_to_narrow}]"));
        }
        ToolOutput::new(if lines.is_empty() { when_empty.to_owned() } else { lines.join("\n") })
    }
}

/// Visits the files below `path` that are neither ignored nor credentials, on all cores.
///
/// `visitor` makes one closure for each thread, which returns whether to go on.
pub fn walk<'a, V: FnMut(&Path) -> bool + Send + 'a>(
    workspace: &Workspace,
    path: Option<&str>,
    glob: Option<&str>,
    context: &'a ToolContext,
    visitor: impl Fn() -> V,
) -> Result<(), String> {
    let root = workspace.gate.readable(path.unwrap_or("."), context)?;
    root.metadata().map_err(|cause| workspace.explain("search", &root, &cause))?;
    let mut only = OverrideBuilder::new(&root);
    let bad_glob = |cause| format!("The glob is not valid: {cause}");
    if let Some(glob) = glob.filter(|glob| !glob.is_empty()) {
        only.add(glob.trim_start_matches("./")).map_err(bad_glob)?;
    }
    // As a filter, not as the walker's override, which would bring ignored files back.
    let only = only.build().map_err(bad_glob)?;
    let rules = workspace.gate.config.read_rules();
    let closed: Vec<_> = rules
        .with(Access::Hidden)
        .chain([Path::new("/proc")])
        .filter(|path| path.starts_with(&root))
        .map(Path::to_owned)
        .collect();
    let may_enter = move |entry: &ignore::DirEntry| {
        entry.file_name() != ".git" && !closed.iter().any(|path| path == entry.path())
    };
    WalkBuilder::new(&root).require_git(false).hidden(false).filter_entry(may_enter).build_parallel().run(
        || {
            let (mut visit, only) = (visitor(), only.clone());
            Box::new(move |entry| {
                let is_wanted = |entry: &ignore::DirEntry| {
                    entry.file_type().is_some_and(|kind| kind.is_file())
                        && !only.matched(entry.path(), false).is_ignore()
                };
                let go_on = entry.ok().filter(is_wanted).is_none_or(|entry| visit(entry.path()));
                if go_on && !context.control.is_aborted() { WalkState::Continue } else { WalkState::Quit }
            })
        },
    );
    Ok(())
}
