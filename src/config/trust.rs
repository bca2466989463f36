//! Whether the user trusts the project.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Paths, tau_ai};
use crate::agent::keywords;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The project may have tau run things, and may link outside itself.
    Trusted,
    /// Its text loads, and nothing more.
    Undecided,
    /// Nothing of it loads.
    Distrusted,
}

keywords! {
    #[derive(Default)]
    pub enum TrustDefault {
        #[default]
        Ask = "ask",
        Always = "always",
        Never = "never",
    }
}

#[derive(Deserialize)]
struct TrustFile {
    decisions: Vec<Decision>,
}

#[derive(Deserialize)]
struct Decision {
    path: PathBuf,
    decision: String,
}

/// A flag decides, else the saved decision for the nearest folder, else the default.
pub fn decide(paths: &Paths, flag: Option<bool>, default: TrustDefault, warnings: &mut Vec<String>) -> Trust {
    let saved = || {
        let file: TrustFile = tau_ai::read_json(&paths.user_file("trust.json")?, warnings)?;
        let nearest = paths
            .cwd
            .ancestors()
            .find_map(|folder| file.decisions.iter().find(|saved| saved.path == folder))?;
        Some(nearest.decision == "trusted")
    };
    match (flag.or_else(saved), default) {
        (Some(true), _) | (None, TrustDefault::Always) => Trust::Trusted,
        (Some(false), _) | (None, TrustDefault::Never) => Trust::Distrusted,
        (None, TrustDefault::Ask) => Trust::Undecided,
    }
}
