//! Indexes `catalog/`, so that a run parses only the provider that it uses.

use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=catalog");
    let folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("catalog");
    let mut files =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();

    let mut index = String::from("&[\n");
    for file in files {
        let provider: toml::Table = fs::read_to_string(&file)?.parse()?;
        let missing = |key| format!("{} has no {key}", file.display());
        let text = |key| provider.get(key).and_then(toml::Value::as_str).ok_or_else(|| missing(key));
        let models = provider
            .get("model_metadata")
            .and_then(toml::Value::as_table)
            .ok_or_else(|| missing("model_metadata"))?;
        // One string, not a slice of them: a thousand pointers would each be relocated at start-up.
        let models = models.keys().map(String::as_str).collect::<Vec<_>>().join("\n");
        writeln!(
            index,
            "BuiltIn {{ name: {:?}, api_key_env: {:?}, models: {models:?}, source: include_str!({file:?}) }},",
            text("name")?,
            text("api_key_env")?,
        )?;
    }
    index.push(']');
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("catalog_index.rs"), index)?;
    Ok(())
}
