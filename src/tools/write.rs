//! `write`: a whole file.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::workspace::Stamp;
use super::{Workspace, blocking, parse, schema};
use crate::agent::{Effect, JsonObject, Tool, ToolContext, ToolOutput, ToolSpec};
use crate::os::{files, text};

pub struct Write(pub Arc<Workspace>);

#[derive(Deserialize)]
struct Arguments {
    path: String,
    content: String,
}

#[async_trait]
impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "write",
            "Create or overwrite a file.",
            schema(&[("path", "string"), ("content", "string")], &[]),
        )
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    async fn run(&self, arguments: JsonObject, _: ToolContext) -> Result<ToolOutput, String> {
        let Arguments { path, content } = parse(self, arguments)?;
        let workspace = self.0.clone();
        blocking(move || {
            let path = workspace.paths.resolve(path);
            let shown = workspace.paths.display(&path);
            if workspace.has_changed_since_seen(&path) {
                return Err(format!("Not written: {shown} has changed since you last saw it. Read it again first."));
            }
            if content.contains(char::REPLACEMENT_CHARACTER) && is_not_utf8(&path) {
                return Err(format!("Not written: {shown} is not UTF-8, and each \u{fffd} would destroy the byte that it stands for. Use edit."));
            }
            files::replace(&path, content.as_bytes()).map_err(|cause| workspace.explain("write", &path, &cause))?;
            workspace.note_seen(&path, Stamp::of(&path));
            let report = format!("Wrote {} to {shown}.", text::count(content.lines().count(), "line"));
            Ok(ToolOutput::new(report).with_details(json!({ "path": path.to_string_lossy(), "changed": true })))
        })
        .await
    }
}

fn is_not_utf8(path: &std::path::Path) -> bool {
    let bytes = files::open_regular(path).and_then(|file| files::read_limited(file, super::edit::FILE_LIMIT));
    bytes.is_ok_and(|bytes| str::from_utf8(&bytes).is_err())
}
