//! `ls`: what one folder holds.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;

use super::listing::Listing;
use super::{Workspace, blocking, parse, schema};
use crate::agent::{Effect, JsonObject, Tool, ToolContext, ToolOutput, ToolSpec};

pub struct Ls(pub Arc<Workspace>);

#[derive(Deserialize)]
struct Arguments {
    path: Option<String>,
}

#[async_trait]
impl Tool for Ls {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("ls", "List a folder.", schema(&[], &[("path", "string")]))
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    async fn run(&self, arguments: JsonObject, context: ToolContext) -> Result<ToolOutput, String> {
        let Arguments { path } = parse(self, arguments)?;
        let workspace = self.0.clone();
        blocking(move || {
            let folder = workspace.gate.readable(path.as_deref().unwrap_or("."), &context)?;
            let listing = Listing::new(&context);
            for entry in
                folder.read_dir().map_err(|cause| workspace.explain("list", &folder, &cause))?.flatten()
            {
                let slash = if entry.path().is_dir() { "/" } else { "" };
                if !listing.add(&entry.path(), format!("{}{slash}", entry.file_name().display())) {
                    break;
                }
            }
            Ok(listing.finish("The folder is empty.", "Search it by name."))
        })
        .await
    }
}
