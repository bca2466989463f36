//! tau-ai's `index.jsonl`. tau-ai resumes only what is listed there; tau reads only titles from it.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::{Session, entry};
use crate::os::files;

pub const FILE_NAME: &str = "index.jsonl";

#[derive(Deserialize)]
struct Row {
    id: String,
    title: Option<String>,
}

/// The newest row of an id counts, so a row is only ever added. tau works without it.
pub fn append(session: &Session, path: &Path) {
    let (provider, model) = session.tree.model().unwrap_or_default();
    let row = json!({
        "id": session.id,
        "path": path.to_string_lossy(),
        "cwd": session.tree.cwd().unwrap_or_default().to_string_lossy(),
        "model": model,
        "provider_name": provider,
        "title": session.title(),
        "created_at": session.tree.created_at().unwrap_or_default(),
        "updated_at": entry::now(),
    });
    // A session that was opened by path may be anywhere, and no index belongs beside it there.
    if path.ancestors().nth(2).is_some_and(|root| root.ends_with("sessions")) {
        let index = files::private_append().open(path.with_file_name(FILE_NAME));
        index.and_then(|mut index| index.write_all(format!("{row}\n").as_bytes())).ok();
    }
}

/// Titles by session id.
pub fn titles(folder: &Path) -> HashMap<String, String> {
    rows(&read(folder)).filter_map(|(_, row)| Some((row.id, row.title?))).collect()
}

/// Drops the rows of sessions that are gone.
pub fn forget(folder: &Path, is_gone: impl Fn(&str) -> bool) {
    let index = read(folder);
    let kept: Vec<u8> =
        rows(&index).filter(|(_, row)| !is_gone(&row.id)).flat_map(|(line, _)| line).copied().collect();
    files::replace_private(&folder.join(FILE_NAME), &kept).ok();
}

fn read(folder: &Path) -> Vec<u8> {
    std::fs::read(folder.join(FILE_NAME)).unwrap_or_default()
}

fn rows(index: &[u8]) -> impl Iterator<Item = (&[u8], Row)> {
    index
        .split_inclusive(|byte| *byte == b'\n')
        .filter_map(|line| Some((line, serde_json::from_slice(line).ok()?)))
}
