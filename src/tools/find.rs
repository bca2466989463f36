//! `find`: files by name.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;

use super::listing::{Listing, walk};
use super::{Workspace, blocking, parse, schema};
use crate::agent::{Effect, JsonObject, Tool, ToolContext, ToolOutput, ToolSpec};

pub struct Find(pub Arc<Workspace>);

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
}

#[async_trait]
impl Tool for Find {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "find",
            "Find files by a glob such as *.rs.",
            schema(&[("pattern", "string")], &[("path", "string")]),
        )
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    async fn run(&self, arguments: JsonObject, context: ToolContext) -> Result<ToolOutput, String> {
        let Arguments { pattern, path } = parse(self, arguments)?;
        let workspace = self.0.clone();
        blocking(move || {
            let listing = Listing::new(&context);
            walk(&workspace, path.as_deref(), Some(&pattern), &context, || {
                |file| listing.add(file, workspace.paths.display(file))
            })?;
            Ok(listing.finish("No files match.", "Narrow the pattern or path."))
        })
        .await
    }
}
