//! Makes sense of sloppy output.
//!
//! The rule throughout: how a call is spelled may be mended, but never how a cut-off one ends.

mod arguments;
mod assembler;
mod dialects;
mod guard;
mod harmony;
mod loose_json;
mod markers;
mod repetition;
#[cfg(test)]
mod tests;
mod text_calls;
mod think;

pub use assembler::Assembler;
pub use guard::ProgressGuard;

use crate::agent::JsonObject;

/// A structured call as the server sent it, with its arguments still as text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawCall {
    pub id: Option<String>,
    pub name: String,
    pub arguments: String,
    pub signature: Option<String>,
}

/// A call as the model spelled it.
#[derive(Clone, Debug, PartialEq)]
struct Spelled {
    name: String,
    arguments: Result<JsonObject, Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    /// The text ends before the value does.
    CutOff,
    Malformed,
}
