//! Stacks the sources of settings, and remembers which one set what.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{Settings, Trust, toml_file};
use crate::agent::{Error, Result};

/// What any project may set: none of it runs code, picks an endpoint or widens access.
const PROJECT_KEYS: [&str; 4] = ["thinking", "temperature", "seed", "compaction"];
const TRUSTED_PROJECT_KEYS: [&str; 4] = ["model", "context_window", "tools", "shell"];

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Default,
    File(PathBuf),
    Environment(&'static str),
    Flag,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(file) => file.display().fmt(f),
            Self::Environment(variable) => f.write_str(variable),
            Self::Flag => f.write_str("command line"),
        }
    }
}

/// In rising precedence.
#[derive(Debug, Default)]
pub struct Layers(Vec<(Source, Table)>);

impl Layers {
    pub fn add(&mut self, source: Source, table: Table) {
        self.0.push((source, table));
    }

    pub fn add_user_file(&mut self, file: &Path, warnings: &mut Vec<String>) -> Result<()> {
        self.add(Source::File(file.to_owned()), toml_file::read::<Settings>(file, warnings)?);
        Ok(())
    }

    pub fn add_project_file(&mut self, file: &Path, trust: Trust, warnings: &mut Vec<String>) -> Result<()> {
        if trust == Trust::Distrusted {
            return Ok(());
        }
        let mut table = toml_file::read::<Settings>(file, warnings)?;
        let known = serde_json::json!(Settings::default());
        table.retain(|key, _| {
            let needs_trust = TRUSTED_PROJECT_KEYS.contains(&key);
            let allowed = PROJECT_KEYS.contains(&key) || (needs_trust && trust == Trust::Trusted);
            if !allowed && known.get(key).is_some() {
                let reason = if needs_trust {
                    "until you trust this project (--approve)"
                } else {
                    "in a project's file"
                };
                warnings.push(format!("{}: `{key}` is ignored {reason}", file.display()));
            }
            allowed
        });
        self.add(Source::File(file.to_owned()), table);
        Ok(())
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut merged = Table::new();
        for (_, table) in &self.0 {
            toml_file::merge(&mut merged, table.clone());
        }
        merged.try_into().map_err(|cause| Error::invalid(format!("a setting is wrong: {cause}")))
    }

    /// The winning layer for a top-level key: its place in the stack, and its source.
    pub fn last_to_set(&self, key: &str) -> Option<(usize, &Source)> {
        let rank = self.0.iter().rposition(|(_, table)| table.contains_key(key))?;
        Some((rank, &self.0[rank].0))
    }

    pub fn origins(&self) -> Vec<(String, Value, Source)> {
        let defaults = (Source::Default, Table::try_from(Settings::default()).expect("settings are a table"));
        let mut origins = BTreeMap::new();
        for (source, table) in std::iter::once(&defaults).chain(&self.0) {
            for_each_leaf(table, "", &mut |key, value| {
                drop(origins.insert(key, (value.clone(), source.clone())))
            });
        }
        origins.into_iter().map(|(key, (value, source))| (key, value, source)).collect()
    }
}

fn for_each_leaf(table: &Table, prefix: &str, visit: &mut dyn FnMut(String, &Value)) {
    for (key, value) in table {
        let key = format!("{prefix}{}", toml_edit::Key::new(key));
        match value {
            Value::Table(inner) => for_each_leaf(inner, &format!("{key}."), visit),
            leaf => visit(key, leaf),
        }
    }
}
