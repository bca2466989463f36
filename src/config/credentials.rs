//! Finds a provider's key.

use std::fmt;

use serde_json::Value;

use super::{Paths, tau_ai};
use crate::os;

/// A secret. It does not show in debug output.
#[derive(Clone)]
pub struct ApiKey {
    secret: String,
    pub source: KeySource,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Environment(String),
    Stored(String),
}

impl ApiKey {
    pub fn expose(&self) -> &str {
        &self.secret
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ApiKey({})", self.source)
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Environment(variable) => write!(f, "env:{variable}"),
            Self::Stored(name) => write!(f, "stored:{name}"),
        }
    }
}

/// The environment wins over `credentials.json`.
pub fn find_key(paths: &Paths, variable: &str, credential_name: &str) -> Option<ApiKey> {
    if let Some(secret) = os::env_var(variable) {
        return Some(ApiKey { secret, source: KeySource::Environment(variable.to_owned()) });
    }
    // A parse error could quote a key, so the warning is dropped; the missing key is reported.
    let stored: Value = tau_ai::read_json(&paths.user_file("credentials.json")?, &mut Vec::new())?;
    let entry = stored.get(credential_name)?;
    let secret = entry.as_str().or_else(|| entry["key"].as_str())?.trim().to_owned();
    Some(ApiKey { secret, source: KeySource::Stored(credential_name.to_owned()) })
}
