//! `grep`: lines that match, found with ripgrep's own libraries.

use std::sync::Arc;

use async_trait::async_trait;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use serde::Deserialize;

use super::listing::{Listing, walk};
use super::{Workspace, blocking, parse, schema};
use crate::agent::{Effect, JsonObject, Tool, ToolContext, ToolOutput, ToolSpec};
use crate::os::text;

const SHOWN_LINE_BYTES: usize = 300;
const LONGEST_LINE: usize = 64 << 20;

pub struct Grep(pub Arc<Workspace>);

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
}

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        let optional = [("path", "string"), ("glob", "string"), ("ignore_case", "boolean")];
        ToolSpec::new(
            "grep",
            "Search files for a regular expression.",
            schema(&[("pattern", "string")], &optional),
        )
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    async fn run(&self, arguments: JsonObject, context: ToolContext) -> Result<ToolOutput, String> {
        let Arguments { pattern, path, glob, ignore_case } = parse(self, arguments)?;
        let workspace = self.0.clone();
        blocking(move || {
            let matcher = RegexMatcherBuilder::new()
                .case_insensitive(ignore_case.unwrap_or(false))
                .multi_line(true)
                .crlf(true)
                .line_terminator(Some(b'\n'))
                .build(&pattern)
                .map_err(|cause| {
                    format!("The pattern is not valid; put \\ before characters such as ( and [.\n{cause}")
                })?;
            let (listing, workspace) = (Listing::new(&context), &*workspace);
            walk(workspace, path.as_deref(), glob.as_deref(), &context, || {
                let (listing, matcher) = (&listing, matcher.clone());
                let mut searcher = SearcherBuilder::new()
                    .binary_detection(BinaryDetection::quit(0))
                    .heap_limit(Some(LONGEST_LINE))
                    .build();
                move |file| {
                    let mut has_room = true;
                    let sink = sinks::Lossy(|number, line| {
                        let line = text::shorten(line.trim_end(), SHOWN_LINE_BYTES);
                        has_room =
                            listing.add(file, format!("{}:{number}:{line}", workspace.paths.display(file)));
                        Ok(has_room)
                    });
                    match searcher.search_path(&matcher, file, sink) {
                        Ok(()) => has_room,
                        Err(cause) => listing.add(
                            file,
                            format!("[{} was not searched: {cause}]", workspace.paths.display(file)),
                        ),
                    }
                }
            })?;
            Ok(listing.finish("No matches.", "Narrow the pattern, path or glob."))
        })
        .await
    }
}
