//! What the built-in catalog says about local servers.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::agent::keywords;

pub static KNOWN_SERVERS: LazyLock<KnownServers> = LazyLock::new(|| {
    toml::from_str(include_str!("../../catalog/local/servers.toml")).expect("the file is tested")
});

keywords! {
    pub enum ServerKind {
        Ollama = "ollama",
        LlamaCpp = "llama.cpp",
        Vllm = "vllm",
        LmStudio = "lm-studio",
    }
}

#[derive(Deserialize)]
pub struct KnownServers {
    pub coder_marks: Vec<String>,
    pub embedding_marks: Vec<String>,
    pub servers: Vec<KnownServer>,
}

#[derive(Deserialize)]
pub struct KnownServer {
    pub kind: ServerKind,
    pub addresses: Vec<String>,
    pub address_env: Option<String>,
    pub api_key_env: Option<String>,
}

impl ServerKind {
    pub fn key_variable(self) -> Option<String> {
        KNOWN_SERVERS.servers.iter().find(|server| server.kind == self)?.api_key_env.clone()
    }
}
