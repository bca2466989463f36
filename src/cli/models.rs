//! `tau models`

use crate::agent::Result;
use crate::config::Config;
use crate::frontends::console;
use crate::models::{UsableModel, usable_models};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show only the models whose name holds this
    filter: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub async fn run(config: &Config, args: &Args) -> Result<()> {
    let (mut models, survey) = usable_models(config, true).await?;
    if models.is_empty() && !args.json {
        return Err(survey.no_model());
    }
    let filter = args.filter.as_deref().unwrap_or_default().to_lowercase();
    models.retain(|model| model.name().to_lowercase().contains(&filter));
    if args.json {
        return console::out(&format!("{:#}\n", serde_json::json!(models)));
    }
    if models.is_empty() {
        console::notice(&format!("no model's name holds `{filter}`"));
        return Ok(());
    }
    console::table(&["MODEL", "CONTEXT", "ABILITIES", "STATE"], models.iter().map(row).collect())
}

fn row(model: &UsableModel) -> Vec<String> {
    let abilities = [("tools", model.tools), ("thinking", model.thinking), ("vision", model.vision)];
    let abilities: Vec<_> =
        abilities.into_iter().filter(|(_, has)| *has == Some(true)).map(|(name, _)| name).collect();
    let state = match (model.local, model.loaded) {
        (true, true) => "loaded",
        (true, false) => "local",
        (false, _) => "cloud",
    };
    let abilities = match model.tools {
        _ if !abilities.is_empty() => abilities.join(","),
        Some(_) => "-".to_owned(),
        None => "?".to_owned(),
    };
    vec![
        model.name(),
        model.context_window.map_or("?".to_owned(), |window| window.to_string()),
        abilities,
        state.to_owned(),
    ]
}
