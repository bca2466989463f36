//! Reads the defaults that tau-ai saved. Its files are never written.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::layers::{Layers, Source};
use super::trust::TrustDefault;
use super::{Paths, ProviderSettings};
use crate::os::files;

/// tau-ai writes these for every provider, so they are nobody's choice.
const STOCK_TIMEOUT_SECONDS: f64 = 60.0;
const STOCK_RETRIES: u32 = 2;
const STOCK_RETRY_DELAY_SECONDS: f64 = 1.0;
/// With these, tau would pose as another program.
const IDENTITY_HEADERS: [&str; 6] = [
    "user-agent",
    "editor-version",
    "editor-plugin-version",
    "copilot-integration-id",
    "originator",
    "x-app",
];

#[derive(Deserialize)]
struct ProvidersFile {
    default_provider: Option<String>,
    #[serde(default)]
    provider_preferences: BTreeMap<String, ProviderSettings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SettingsFile {
    #[serde(alias = "shell_command_prefix")]
    shell_command_prefix: Option<String>,
    default_project_trust: Option<TrustDefault>,
}

/// Adds tau-ai's settings to `layers`, and returns its default provider and model.
pub fn add_layers(
    layers: &mut Layers,
    paths: &Paths,
    warnings: &mut Vec<String>,
) -> Option<(String, Option<String>)> {
    let file = paths.user_file("settings.json")?;
    if let Some(saved) = read_json::<SettingsFile>(&file, warnings) {
        let mut table = toml::Table::new();
        if let Some(prefix) = saved.shell_command_prefix {
            table.insert("shell".into(), toml::toml! { command_prefix = prefix }.into());
        }
        if let Some(trust) = saved.default_project_trust {
            table.insert("default_project_trust".into(), trust.as_str().into());
        }
        layers.add(Source::File(file), table);
    }

    let file = paths.user_file("providers.json")?;
    let mut saved = read_json::<ProvidersFile>(&file, warnings)?;
    for settings in saved.provider_preferences.values_mut() {
        settings.timeout_seconds.take_if(|seconds| *seconds == STOCK_TIMEOUT_SECONDS);
        settings.max_retries.take_if(|retries| *retries == STOCK_RETRIES);
        settings.max_retry_delay_seconds.take_if(|seconds| *seconds == STOCK_RETRY_DELAY_SECONDS);
        settings.headers.retain(|name, _| !IDENTITY_HEADERS.contains(&name.to_lowercase().as_str()));
    }
    let providers = toml::Table::try_from(&saved.provider_preferences).ok()?;
    layers.add(Source::File(file), toml::Table::from_iter([("providers".to_owned(), providers.into())]));
    let name = saved.default_provider?;
    let model = saved.provider_preferences.remove(&name).and_then(|settings| settings.default_model);
    Some((name, model))
}

/// Reads one of the JSON files in `~/.tau`. A damaged one is a warning.
pub fn read_json<T: DeserializeOwned>(file: &Path, warnings: &mut Vec<String>) -> Option<T> {
    let text = files::optional(files::read_text(file)).transpose()?;
    let parsed = text.and_then(|text| Ok(serde_json::from_str(&text)?));
    parsed.map_err(|cause| warnings.push(format!("{} is ignored: {cause}", file.display()))).ok()
}
