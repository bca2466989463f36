//! Which model the user has asked for.

use super::layers::Source;
use super::{Config, Provider, ServerKind};

/// With nothing set, tau finds a local model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelChoice {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// The name was recorded, not typed, so a model that merely contains it is another model.
    pub whole_id_only: bool,
}

impl Config {
    /// When nothing is chosen: the provider and model that tau-ai saved, or the user's first local provider.
    pub fn default_provider(&self) -> Option<(String, Option<String>)> {
        // tau-ai saves `openai` when its user has chosen nothing.
        let is_chosen = |provider: Provider| provider.name != "openai" || self.key_of(&provider).is_some();
        let still_exists = |name: &str| {
            name.parse::<ServerKind>().is_ok() || self.catalog.provider(name).is_some_and(is_chosen)
        };
        let saved =
            self.tau_ai_default.clone().filter(|(name, _)| still_exists(name)).map(|(name, model)| {
                // A catalog provider has its own check of whether the saved model is still there.
                let model = model.filter(|_| !self.catalog.contains(&name));
                (name, model)
            });
        saved.or_else(|| Some((self.catalog.local_providers().next()?.name.clone(), None)))
    }

    pub fn default_model_of(&self, provider: &Provider) -> Option<String> {
        let saved = self.settings.for_provider(&provider.name).default_model;
        let saved = saved.filter(|model| provider.models.is_empty() || provider.models.contains(model));
        saved.or(provider.default_model.clone()).or(provider.models.first().cloned())
    }

    /// Flags and `TAU_MODEL` come first, then the model of a `resumed` session, then the files.
    pub fn model_choice(&self, resumed: Option<ModelChoice>) -> ModelChoice {
        let [provider, model, base_url] =
            ["provider", "model", "base_url"].map(|key| self.layers.last_to_set(key));
        let rank = |layer: Option<(usize, &Source)>| layer.map(|(rank, _)| rank);
        let is_for_this_run = [provider, model, base_url]
            .into_iter()
            .flatten()
            .any(|(_, source)| matches!(source, Source::Flag | Source::Environment(_)));
        // What one source says does not combine with what another says of a different provider.
        let top = rank(provider).max(rank(model)).max(rank(base_url));
        let settings = &self.settings;
        let configured = ModelChoice {
            provider: settings.provider.clone().filter(|_| rank(provider) == top),
            model: settings
                .model
                .clone()
                .filter(|_| rank(model) == top || matches!(model, Some((_, Source::Environment(_))))),
            base_url: settings.base_url.clone().filter(|_| rank(base_url) >= rank(provider)),
            whole_id_only: false,
        };
        resumed.filter(|_| !is_for_this_run).unwrap_or(configured)
    }
}
