//! What discovery remembers from run to run. Losing it costs only time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Abilities;
use crate::config::Paths;
use crate::os::files;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The model that was picked when none was named.
    pub pick: Option<Pick>,
    /// Where each model was last used.
    pub homes: BTreeMap<String, String>,
    /// By digest.
    pub abilities: BTreeMap<String, Abilities>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    pub site: String,
    pub model: String,
}

impl Memory {
    pub fn load(paths: &Paths) -> Self {
        let read = || serde_json::from_slice(&std::fs::read(file(paths)?).ok()?).ok();
        read().unwrap_or_default()
    }

    pub fn save(&self, paths: &Paths) {
        if let (Some(file), Ok(json)) = (file(paths), serde_json::to_vec(self)) {
            files::replace_private(&file, &json).ok();
        }
    }
}

fn file(paths: &Paths) -> Option<PathBuf> {
    paths.state_file("local-models.json")
}
