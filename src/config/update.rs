//! Saves choices into the user's files, keeping whatever else they hold.

use std::path::PathBuf;

use toml_edit::{Array, ArrayOfTables, Item, Table, TableLike, value};

use super::{Config, ModelChoice, Paths, ProviderSettings, toml_file};
use crate::agent::{Error, Permission, Result};

/// What `tau setup` was told.
#[derive(Debug)]
pub struct NewProvider {
    pub name: String,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub model: Option<String>,
    pub settings: ProviderSettings,
}

/// Adds a provider to `catalog.toml`, or updates the one of that name. Returns the file.
pub fn save_provider(config: &Config, new: &NewProvider) -> Result<PathBuf> {
    let file = config.paths.catalog().ok_or_else(no_home)?;
    let is_new = !config.catalog.contains(&new.name);
    toml_file::edit(&file, |catalog| {
        catalog.entry("schema_version").or_insert(value(1));
        let providers = catalog.entry("providers").or_insert(ArrayOfTables::new().into());
        let mut tables = std::mem::take(providers).into_array_of_tables().unwrap_or_default();
        let named = |table: &Table| {
            table.get("name").and_then(Item::as_str).is_some_and(|name| name.eq_ignore_ascii_case(&new.name))
        };
        if !tables.iter().any(named) {
            tables.push(Table::from_iter([("name", new.name.as_str())]));
        }
        describe(tables.iter_mut().filter(|table| named(table)).last().expect("just added"), new, is_new);
        *providers = tables.into();
        Ok(())
    })?;

    let ProviderSettings { timeout_seconds, max_retries, max_retry_delay_seconds, .. } = new.settings;
    let settings = [
        ("timeout_seconds", timeout_seconds.map(value)),
        ("max_retries", max_retries.map(|retries| value(i64::from(retries)))),
        ("max_retry_delay_seconds", max_retry_delay_seconds.map(value)),
    ];
    for (key, item) in settings.into_iter().filter_map(|(key, item)| Some((key, item?))) {
        toml_file::edit(&config.paths.user_config().ok_or_else(no_home)?, |settings| {
            subtable(subtable(settings.as_table_mut(), "providers")?, &new.name)?.insert(key, item);
            Ok(())
        })?;
    }
    Ok(file)
}

fn describe(table: &mut Table, new: &NewProvider, is_new: bool) {
    if is_new {
        table["kind"] = value("openai-compatible");
    }
    for (key, text) in
        [("base_url", &new.base_url), ("api_key_env", &new.api_key_env), ("default_model", &new.model)]
    {
        if let Some(text) = text {
            table[key] = value(text);
        }
    }
    if let Some(model) = &new.model
        && let Some(models) = table.entry("models").or_insert(value(Array::new())).as_array_mut()
        && !models.iter().any(|listed| listed.as_str() == Some(model))
    {
        models.push(model);
    }
}

/// Makes `choice` the default, and returns the file.
pub fn save_default_model(paths: &Paths, choice: &ModelChoice) -> Result<PathBuf> {
    let file = paths.user_config().ok_or_else(no_home)?;
    toml_file::edit(&file, |settings| {
        // What is left of an old default would send the new one to another server, or with another key.
        for (key, text) in [
            ("provider", &choice.provider),
            ("model", &choice.model),
            ("base_url", &choice.base_url),
            ("api_key_env", &choice.api_key_env),
        ] {
            match text {
                Some(text) => settings[key] = value(text),
                None => drop(settings.remove(key)),
            }
        }
        Ok(())
    })?;
    Ok(file)
}

/// Allows one more thing for good, in this project alone.
pub fn save_grant(paths: &Paths, permission: &Permission) -> Result<()> {
    toml_file::edit(&paths.user_config().ok_or_else(no_home)?, |settings| {
        let project =
            subtable(subtable(settings.as_table_mut(), "projects")?, &paths.project_root.to_string_lossy())?;
        match permission {
            Permission::Network => drop(project.insert("allow_net", value(true))),
            Permission::Port(port) => add_to_list(project, "allow_ports", i64::from(*port)),
            Permission::Write(path) => add_to_list(project, "allow_write", path.to_string_lossy().as_ref()),
            Permission::Repository(_) | Permission::Unconfined(_) | Permission::NoUndo(_) => {}
        }
        Ok(())
    })
}

fn add_to_list(table: &mut dyn TableLike, key: &str, item: impl Into<toml_edit::Value>) {
    if let Some(list) = table.entry(key).or_insert(value(Array::new())).as_array_mut() {
        list.push(item);
    }
}

fn subtable<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    let item = parent.entry(key).or_insert(empty.into());
    item.as_table_like_mut().ok_or_else(|| Error::invalid(format!("`{key}` in config.toml is not a table")))
}

pub(super) fn no_home() -> Error {
    Error::invalid("there is no home folder to save settings in").hint("set HOME or TAU_HOME")
}
