//! Which model the user has asked for.

use super::Config;
use super::layers::Source;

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
