//! Everything that is needed to send one model a request, resolved once.

use std::collections::BTreeMap;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::Patience;
use super::local::{LocalModel, Server, ServerKind};
use super::wire::{self, Wire};
use crate::agent::{Error, JsonObject, Result, ThinkingLevel};
use crate::config::{ApiKey, Compat, Config, Price, Provider, ThinkingFormat};
use crate::os::http;

/// Assumed until the server says otherwise.
const CLOUD_WINDOW: u64 = 128_000;
const LOCAL_WINDOW: u64 = 32_768;

#[derive(Clone, Debug)]
pub struct Target {
    pub provider: String,
    pub id: String,
    pub url: Url,
    pub local: bool,
    /// Set when the server was recognised as one that runs models itself.
    pub server: Option<ServerKind>,
    pub context_window: u64,
    /// Whether the server itself stated, or was told, the window.
    pub window_is_certain: bool,
    /// Otherwise tools are described in the prompt.
    pub takes_tools: bool,
    /// `None` leaves it to the server.
    pub thinking: Option<ThinkingLevel>,
    pub(super) thinking_levels: BTreeMap<ThinkingLevel, Option<String>>,
    pub(super) wire: &'static dyn Wire,
    pub(super) headers: HeaderMap,
    pub(super) key: Option<ApiKey>,
    pub(super) key_variable: String,
    pub(super) compat: Compat,
    pub(super) params: JsonObject,
    pub(super) max_output_tokens: Option<u64>,
    pub(super) prices: Vec<Price>,
    pub(super) patience: Patience,
}

impl Target {
    /// Joins the catalog, the settings, and what a local server says of itself.
    pub(super) fn new(
        config: &Config,
        provider: &Provider,
        id: &str,
        found: Option<(&Server, &LocalModel)>,
    ) -> Result<Self> {
        let (settings, entry) = (&config.settings, provider.model(id));
        let own = settings.for_provider(&provider.name);
        let wire = wire::for_api(entry.api).ok_or_else(|| {
            Error::invalid(format!(
                "{}/{id} needs the {} API, which this tau does not speak",
                provider.name, entry.api
            ))
            .hint("use a provider with `api = \"openai-completions\"`, such as openrouter")
        })?;
        let local = http::is_private(&entry.base_url) && !found.is_some_and(|(_, model)| model.is_relayed);
        let key = config.key_of(provider);
        let headers = headers(entry.headers.into_iter().chain(own.headers.clone()), key.as_ref())?;
        if !http::is_private(&entry.base_url)
            && provider.api_key_env.is_some()
            && !headers.contains_key(AUTHORIZATION)
        {
            return Err(Error::invalid(format!("{} needs an API key", provider.name))
                .hint(format!("set {}", provider.key_variable())));
        }

        let mut params = entry.params;
        params.extend(settings.temperature.map(|temperature| ("temperature".to_owned(), temperature.into())));
        params.extend(settings.seed.map(|seed| ("seed".to_owned(), seed.into())));
        let mut take_number =
            |keys: &[&str]| keys.iter().filter_map(|key| params.shift_remove(*key)?.as_u64()).last();
        let max_output_tokens =
            take_number(&["max_tokens", "max_completion_tokens", "num_predict"]).filter(|limit| *limit > 0);
        let stated_window = take_number(&["num_ctx"])
            .or_else(|| params.get("options")?["num_ctx"].as_u64())
            .or(entry.context_window);
        let wanted_window = settings.context_window.map(u64::from).or(stated_window);

        let every_level = || ThinkingLevel::ALL.iter().map(|level| (*level, None)).collect();
        let mut target = Self {
            provider: provider.name.clone(),
            id: id.to_owned(),
            url: entry.base_url,
            local,
            server: None,
            context_window: wanted_window.unwrap_or(if local { LOCAL_WINDOW } else { CLOUD_WINDOW }),
            window_is_certain: false,
            takes_tools: entry.compat.supports_tools.unwrap_or(true),
            thinking: entry.default_thinking,
            thinking_levels: entry.thinking.unwrap_or_else(every_level),
            wire,
            headers,
            key,
            key_variable: provider.key_variable(),
            compat: entry.compat,
            params,
            max_output_tokens,
            prices: entry.prices,
            patience: Patience::new(&own, local),
        };
        if let Some((server, model)) = found {
            target.adopt(config, server, model, wanted_window);
        }
        if let Some(level) = settings.thinking.filter(|_| config.is_flag("thinking")) {
            target.set_thinking(level)?;
        } else if let Some(level) = settings.thinking.or(own.thinking_defaults.get(id).copied()) {
            // A standing default is for the models that have that level.
            target.set_thinking(level).ok();
        }
        Ok(target)
    }

    fn adopt(&mut self, config: &Config, server: &Server, model: &LocalModel, wanted_window: Option<u64>) {
        self.url = server.api_url.clone();
        self.server = server.kind;
        self.takes_tools = self.compat.supports_tools.or(model.abilities.tools).unwrap_or(true);
        if model.abilities.thinking == Some(false) {
            self.thinking_levels.clear();
            self.thinking = None;
        }
        if let Some(window) = server.window_for(model, wanted_window) {
            self.context_window = window;
            // A smaller window that the user set is only a budget, except that Ollama is told it.
            self.window_is_certain =
                server.kind == Some(ServerKind::Ollama) || model.loaded_window == Some(window);
        }
        match server.kind {
            Some(ServerKind::Ollama) => {
                self.wire = wire::OLLAMA;
                if let Some(keep_alive) = &config.settings.ollama.keep_alive {
                    self.params.entry("keep_alive").or_insert(serde_json::json!(keep_alive));
                }
            }
            Some(ServerKind::LlamaCpp | ServerKind::Vllm) => {
                self.compat.thinking_format =
                    self.compat.thinking_format.or(Some(ThinkingFormat::ChatTemplate))
            }
            Some(ServerKind::LmStudio) | None => {}
        }
    }

    /// `provider/id`, which `-m` takes.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub fn thinking_levels(&self) -> Vec<ThinkingLevel> {
        self.thinking_levels.keys().copied().collect()
    }

    pub fn set_thinking(&mut self, level: ThinkingLevel) -> Result<()> {
        if self.thinking_levels.contains_key(&level) {
            self.thinking = Some(level);
        } else if self.thinking_levels.is_empty() && level == ThinkingLevel::Off {
            self.thinking = None;
        } else {
            let offered: Vec<_> = self.thinking_levels.keys().map(|level| level.as_str()).collect();
            let hint = if offered.is_empty() {
                "it cannot think; leave the level out".to_owned()
            } else {
                format!("it has {}", offered.join(", "))
            };
            return Err(Error::invalid(format!("{} has no thinking level `{level}`", self.name())).hint(hint));
        }
        Ok(())
    }

    /// The current level as the server spells it. `off` has no word unless the catalog gives one.
    pub(super) fn thinking_word(&self) -> Option<&str> {
        let level = self.thinking?;
        let mapped = self.thinking_levels.get(&level).and_then(Option::as_deref);
        mapped.or((level != ThinkingLevel::Off).then_some(level.as_str()))
    }
}

/// The provider's headers, with the key unless they bring their own `Authorization`.
pub(super) fn headers(
    extra: impl IntoIterator<Item = (String, String)>,
    key: Option<&ApiKey>,
) -> Result<HeaderMap> {
    let bearer = key.map(|key| (AUTHORIZATION.to_string(), format!("Bearer {}", key.expose())));
    let mut headers = HeaderMap::new();
    for (name, value) in bearer.into_iter().chain(extra) {
        let invalid = || {
            Error::invalid(format!("the `{name}` header cannot be sent"))
                .hint("look for a line break or an odd character in it, or in the key")
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(&name).map_err(|_| invalid())?, value);
    }
    Ok(headers)
}
