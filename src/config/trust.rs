//! Whether the user trusts the project.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Paths, tau_ai};
use crate::agent::{Error, Result, keywords};
use crate::os::files;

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

#[derive(Serialize, Deserialize)]
struct TrustFile {
    version: u32,
    decisions: Vec<Decision>,
}

#[derive(Serialize, Deserialize)]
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

/// Saves the decision for the project, in the place of any for its folders.
pub fn save_trust(paths: &Paths, trust: Trust) -> Result<()> {
    let (file, mut problems) =
        (paths.user_file("trust.json").ok_or_else(super::update::no_home)?, Vec::new());
    let mut saved =
        tau_ai::read_json(&file, &mut problems).unwrap_or(TrustFile { version: 1, decisions: Vec::new() });
    if let Some(problem) = problems.pop() {
        return Err(Error::invalid(problem).hint("mend or delete that file, and try again"));
    }
    saved.decisions.retain(|decision| !paths.project_folders().contains(&decision.path.as_path()));
    let decision = if trust == Trust::Trusted { "trusted" } else { "untrusted" }.to_owned();
    saved
        .decisions
        .extend((trust != Trust::Undecided).then(|| Decision { path: paths.project_root.clone(), decision }));
    let json = serde_json::to_vec_pretty(&saved).map_err(|cause| Error::file("write", &file, cause))?;
    files::replace_private(&file, &json).map_err(|cause| Error::file("write", &file, cause))
}
