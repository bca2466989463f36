//! `tau setup`

use super::args::SettingArgs;
use crate::agent::{Error, Result};
use crate::config::{Config, ModelChoice, NewProvider, ProviderSettings, save_default_model, save_provider};
use crate::frontends::console;
use crate::os::http;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long the server may stay silent
    #[arg(long, value_name = "SECONDS")]
    timeout_seconds: Option<f64>,
    /// How often a failed request is sent again
    #[arg(long, value_name = "COUNT")]
    max_retries: Option<u32>,
    /// The longest wait between those
    #[arg(long, value_name = "SECONDS")]
    max_retry_delay_seconds: Option<f64>,
    /// Leave the default model as it is
    #[arg(long, overrides_with = "set_default")]
    no_set_default: bool,
    /// tau-ai's word for the default
    #[arg(long, hide = true)]
    set_default: bool,
}

pub fn run(config: &Config, flags: &SettingArgs, args: &Args) -> Result<()> {
    let usage = "for example: tau setup --provider box --base-url http://gpu-box:8000/v1";
    let name =
        flags.provider.as_deref().map(str::trim).filter(|name| !name.is_empty() && !name.contains('/'));
    let name = name.ok_or_else(|| {
        Error::invalid("`tau setup` needs --provider NAME, without a slash")
            .hint(format!("{usage}; servers on their usual ports need no set-up"))
    })?;
    let url = flags
        .base_url
        .as_deref()
        .map(http::parse_url)
        .transpose()
        .map_err(|cause| Error::invalid(cause).hint(usage))?;
    if url.is_none() && !config.catalog.contains(name) {
        return Err(Error::invalid(format!("the new provider `{name}` needs --base-url")).hint(usage));
    }
    let Args { timeout_seconds, max_retries, max_retry_delay_seconds, .. } = *args;
    let provider = NewProvider {
        name: name.to_owned(),
        base_url: url.map(|url| url.as_str().trim_end_matches('/').to_owned()),
        api_key_env: flags.api_key_env.clone(),
        model: flags.model.clone(),
        settings: ProviderSettings {
            timeout_seconds,
            max_retries,
            max_retry_delay_seconds,
            ..ProviderSettings::default()
        },
    };
    let paths = &config.paths;
    console::out(&format!(
        "Saved {name} in {}.\n",
        paths.display_from_home(&save_provider(config, &provider)?)
    ))?;
    if !args.no_set_default {
        let file = save_default_model(
            paths,
            &ModelChoice { provider: Some(provider.name), model: provider.model, ..ModelChoice::default() },
        )?;
        console::out(&format!(
            "Made it the default in {}. `tau doctor` tries it.\n",
            paths.display_from_home(&file)
        ))?;
    }
    Ok(())
}
