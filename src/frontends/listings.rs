//! Lists that both a subcommand and a slash command show.

use std::time::SystemTime;

use super::console;
use crate::agent::Result;
use crate::config::Paths;
use crate::context::Resources;

/// What loaded, from where, what it shadows, and what was skipped and why.
pub fn skills(resources: &Resources, paths: &Paths) -> Result<()> {
    let place = |path: &Option<std::path::PathBuf>| {
        path.as_ref()
            .and_then(|file| file.ancestors().nth(2))
            .map_or("bundled".to_owned(), |folder| paths.display(folder))
    };
    let skills = &resources.skills;
    let rows = skills.loaded.iter().map(|(name, skill)| {
        let listed = if skill.is_hidden { "on request" } else { "listed" };
        vec![name.clone(), place(&skill.path), listed.to_owned(), skill.description.clone()]
    });
    console::table(&["SKILL", "FROM", "MODEL", "DESCRIPTION"], rows.collect())?;
    for (name, skill) in skills.loaded.iter().filter(|(_, skill)| !skill.shadows.is_empty()) {
        let lower: Vec<_> = skill.shadows.iter().map(place).collect();
        console::out(&format!("{name} in {} shadows: {}\n", place(&skill.path), lower.join(", ")))?;
    }
    skills.skipped.iter().try_for_each(|skipped| {
        console::out(&format!("skipped {}: {}\n", paths.display(&skipped.path), skipped.reason))
    })
}

/// As in `5m ago`.
pub fn age(time: SystemTime) -> String {
    match time.elapsed().unwrap_or_default().as_secs() {
        ..60 => "now".to_owned(),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}
