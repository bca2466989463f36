//! Reads a command and its output for signs of what the sandbox stops.
//!
//! These are only signs. They decide what the user is asked, and never what is enforced.

use std::path::Path;

use crate::agent::Permission;
use crate::config::Paths;
use crate::os::files;
use crate::os::sandbox::{Access, Plan};
use crate::tools::gate::grantable;

const NO_NETWORK: [&str; 16] = [
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "nodename nor servname",
    "network is unreachable",
    "dns error",
    "eai_again",
    "enotfound",
    "enetunreach",
    "failed to connect",
    "couldn't connect",
    "could not connect",
    "connection refused",
    "econnrefused",
    "failed to establish a new connection",
];
/// Where there are no namespaces, it is the socket itself that is refused.
const NO_SOCKET: [&str; 5] = ["socket", "connect", "listen", "urlopen", "fetch"];
const NO_WRITE: [&str; 5] =
    ["read-only file system", "permission denied", "operation not permitted", "erofs", "eacces"];
const NO_SIGNATURE: [&str; 3] =
    ["failed to sign the data", "failed to write commit object", "unable to sign the tag"];
const SKIPS_SIGNING: [&str; 6] =
    ["--no-gpg-sign", "gpgsign=false", "gpgsign=0", "gpgsign=no", "gpgsign=off", "gpgsign false"];
const REMOVERS: [&str; 7] = ["rm", "mv", "shred", "trash", "rmtree", "-delete", "rimraf"];

pub enum Denial {
    /// The user could allow it.
    Askable(Permission),
    /// Only the model needs telling.
    Fixed(String),
}

/// What a command that failed in the sandbox seems to have wanted.
pub fn suggested(command: &str, output: &str, plan: &Plan, paths: &Paths) -> Option<Denial> {
    let says = |text: &str, signs: &[&str]| signs.iter().any(|sign| text.to_lowercase().contains(sign));
    if says(output, &NO_SIGNATURE) {
        return Some(Denial::Askable(Permission::Unconfined("signing needs your keys".to_owned())));
    }
    let real = |word: &str| files::real_path(&paths.resolve(word.replacen("$HOME", "~", 1)));
    if let Some(hidden) = words(command)
        .filter(|word| word.contains('/'))
        .find(|word| plan.rules.access(&real(word)) == Access::Hidden)
    {
        return Some(Denial::Fixed(format!("{hidden} holds credentials, and is hidden")));
    }
    for line in output.lines().filter(|line| says(line, &NO_WRITE) || line.contains("could not write config"))
    {
        let named = words(line)
            .filter(|word| word.contains('/'))
            .last()
            .or_else(|| line.rsplit(": ").nth(1).and_then(|before| words(before).last()));
        match named.map(real).map(|path| (plan.rules.access(&path), path)) {
            Some((Access::Protected, path)) => {
                return Some(Denial::Fixed(format!("{} is protected", paths.display(&path))));
            }
            Some((Access::ReadOnly, path))
                if grantable(&path) != Path::new("/") && !path.starts_with("/dev") =>
            {
                return Some(Denial::Askable(Permission::Write(grantable(&path).to_owned())));
            }
            _ => {}
        }
    }
    let wants_network =
        says(output, &NO_NETWORK) || (says(output, &["not permitted", "eperm"]) && says(output, &NO_SOCKET));
    (wants_network && !plan.network).then_some(Denial::Askable(Permission::Network))
}

pub fn skips_signing(command: &str) -> bool {
    let command = command.to_lowercase();
    command.contains("git") && SKIPS_SIGNING.iter().any(|flag| command.contains(flag))
}

/// Whether a command plainly removes the repository or its objects.
pub fn removes_repository(command: &str, paths: &Paths) -> bool {
    let dot_git = paths.project_root.join(".git");
    let is_vital = |word: &str| {
        let path = files::real_path(&paths.resolve(word.trim_end_matches("/*")));
        path == dot_git || ["objects", "refs"].iter().any(|part| path == dot_git.join(part))
    };
    let removes = |step: &str| {
        !step.contains("-prune")
            && !step.contains("-path")
            && words(step).any(|word| REMOVERS.contains(&word.trim_start_matches("shutil.")))
            && words(step).any(is_vital)
    };
    command.contains(".git") && dot_git.exists() && command.split([';', '\n', '|', '&']).any(removes)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "'\"`‘’(),:;<>|&=".contains(c)).filter(|word| !word.is_empty())
}
