//! Keeps secret values from the model and from session files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use async_trait::async_trait;
use serde_json::Value;

use crate::agent::{
    Content, CustomMessage, Effect, Hook, Message, Result, Run, ToolCall, ToolOutput, UserMessage, Verdict,
};
use crate::config::Paths;
use crate::os::{files, lock, text};

const LEAST_LENGTH: usize = 12;
const PLACEHOLDER: &str = "[redacted:";
/// A word of a variable's name that ends so marks it.
const NAME_MARKS: [&str; 6] = ["APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS"];
/// How well-known keys start. One counts from this length on, if it holds a digit.
const KEY_STARTS: [&str; 16] = [
    "sk-",
    "sk_live_",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
    "hf_",
    "gsk_",
    "npm_",
    "pypi-AgE",
];
const KEY_LENGTH: usize = 20;
const KEY_FILE_LIMIT: u64 = 1 << 16;

#[derive(Debug)]
pub struct Secrets {
    paths: Paths,
    /// Each value's placeholder.
    known: Mutex<BTreeMap<String, String>>,
}

impl Secrets {
    pub fn new(paths: Paths) -> Self {
        let secrets = Self { paths, known: Mutex::default() };
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        environment.for_each(|(name, value)| secrets.learn_named(&name, &value));
        secrets.learn_env_files();
        secrets
    }

    pub fn redacted(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.redact(&mut text);
        text
    }

    pub fn redact_message(&self, message: &mut Message) {
        if let Message::User(UserMessage { content: Content::Text(text), .. })
        | Message::Custom(CustomMessage { content: Content::Text(text), .. }) = message
        {
            self.redact(text);
        }
    }

    fn redact(&self, text: &mut String) {
        self.learn_forms(text);
        let known = lock(&self.known);
        if known.keys().any(|value| text.contains(value)) {
            // The longest, since one secret may be part of another.
            let searcher = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(known.keys());
            let placeholders: Vec<_> = known.values().collect();
            *text = searcher.map_or_else(
                |_| format!("{PLACEHOLDER}all]"),
                |searcher| searcher.replace_all(text, &placeholders),
            );
        }
    }

    fn learn_env_files(&self) {
        let entries = self
            .paths
            .project_folders()
            .into_iter()
            .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        entries
            .filter(|entry| is_env_file(Path::new(&entry.file_name())))
            .for_each(|entry| self.learn_env_file(&entry.path()));
    }

    fn learn_env_file(&self, file: &Path) {
        for (name, value) in
            files::read_text(file).unwrap_or_default().lines().filter_map(|line| line.split_once('='))
        {
            let value = value.trim();
            let quoted = ['"', '\'']
                .into_iter()
                .find_map(|quote| Some(value.strip_prefix(quote)?.split_once(quote)?.0));
            self.learn_named(
                name.trim().trim_start_matches("export ").trim(),
                quoted.unwrap_or(value.split(" #").next().unwrap_or(value).trim()),
            );
        }
    }

    fn learn_named(&self, name: &str, value: &str) {
        let upper = name.to_uppercase();
        let has_word = |words: &[&str]| upper.split('_').any(|word| words.contains(&word));
        // `SORT_KEY=created_at_desc` is a key of another kind.
        let is_key = has_word(&["KEY"])
            && (has_word(&["API", "ACCESS", "PRIVATE"])
                || value.contains(|c: char| c.is_ascii_digit() || c.is_uppercase()));
        let is_marked = is_key
            || NAME_MARKS.iter().any(|mark| upper.split('_').any(|word| word.ends_with(mark)))
            || has_word(&["PASS", "PAT"])
            || upper.ends_with("_PWD");
        // `SSH_KEY_FILE` and `TOKEN_URL` say where a secret is.
        let is_a_place = ["FILE", "PATH", "DIR", "URL", "ENV"].iter().any(|end| upper.ends_with(end))
            || Path::new(value).is_absolute() && Path::new(value).exists();
        if is_marked && value.len() >= LEAST_LENGTH && !is_a_place && !value.starts_with('$') {
            self.learn(value, Some(name));
        }
    }

    fn learn_forms(&self, text: &str) {
        let is_key_char = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        for word in text.split(|c| !is_key_char(c)).filter(|word| word.len() >= KEY_LENGTH) {
            // A key has a long random run, which a name such as `npm_config_http2_timeout` lacks.
            let is_random =
                |part: &str| part.len() >= LEAST_LENGTH && part.contains(|c: char| c.is_ascii_digit());
            if KEY_STARTS.iter().any(|start| word.starts_with(start)) && word.split(['_', '-']).any(is_random)
            {
                self.learn(word, None);
            }
        }
        for after_scheme in text.split("://").skip(1) {
            let authority = after_scheme
                .split(|c: char| c.is_whitespace() || "/\"'".contains(c))
                .next()
                .unwrap_or_default();
            let password = authority.rsplit_once('@').and_then(|(user, _)| Some(user.split_once(':')?.1));
            password
                .filter(|password| password.len() >= LEAST_LENGTH && !password.contains(['$', '{', '<', '[']))
                .inspect(|password| self.learn(password, None));
        }
        // A line of an `.env` file somewhere else. Code and prose around a `=` have spaces or brackets.
        for (before, after) in text.lines().filter_map(|line| line.split_once('=')) {
            let name = before
                .rsplit(|c: char| !(c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_'))
                .next()
                .unwrap_or_default();
            let value = after.trim_end().trim_matches(['"', '\'']);
            if !name.is_empty()
                && value.contains(|c: char| c.is_ascii_digit())
                && !value.contains([' ', '(', '[', '{', '"', '\'', ','])
            {
                self.learn_named(name, value);
            }
        }
        // Line by line, and without what `cat -n`, `grep -n` or a diff puts before each.
        for block in text.split("PRIVATE KEY-----").skip(1) {
            let is_base64 = |line: &&str| {
                line.len() >= LEAST_LENGTH
                    && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
            };
            block
                .split("\\n")
                .flat_map(str::lines)
                .skip(1)
                .map(|line| line.trim().rsplit([' ', '\t', ':', '-']).next().unwrap_or(line))
                .take_while(is_base64)
                .for_each(|line| self.learn(line, None));
        }
    }

    fn learn(&self, value: &str, name: Option<&str>) {
        // The digest keeps two values of one name apart, and is the same in a resumed session.
        let placeholder =
            format!("{PLACEHOLDER}{}-{}]", name.unwrap_or("key"), text::digest(value.as_bytes(), 3));
        lock(&self.known).entry(value.to_owned()).or_insert(placeholder);
    }

    fn target_of(&self, call: &ToolCall) -> Option<PathBuf> {
        Some(self.paths.resolve(call.arguments.get("path")?.as_str()?))
    }
}

#[async_trait]
impl Hook for Secrets {
    async fn on_input(&self, message: &mut Message, _: &Run) -> Result<()> {
        self.redact_message(message);
        Ok(())
    }

    /// A placeholder turns back into its value only for a file that holds the value, or an `.env` file.
    async fn before_tool(&self, call: &mut ToolCall, effect: Effect, _: &Run) -> Verdict {
        let target = self.target_of(call);
        let is_env_file = target.as_deref().is_some_and(is_env_file);
        target.iter().filter(|_| is_env_file).for_each(|file| self.learn_env_file(file));
        // A part of a key, as a read from some line on gives, no longer looks like one.
        let key_file = target
            .as_ref()
            .filter(|file| file.extension().is_none_or(|extension| extension == "pem" || extension == "key"));
        let key_file = key_file
            .and_then(|file| files::read_limited(files::open_regular(file).ok()?, KEY_FILE_LIMIT).ok());
        key_file.inspect(|bytes| self.learn_forms(&text::decode(bytes)));
        let mut has_placeholder = false;
        call.arguments.values_mut().for_each(|value| {
            for_each_text(value, &mut |text| has_placeholder |= placeholders(text).next().is_some())
        });
        if effect == Effect::Read || !has_placeholder {
            return Verdict::Allow;
        }

        let present = target
            .filter(|_| effect == Effect::Write)
            .and_then(|file| files::read_text(&file).ok())
            .unwrap_or_default();
        self.learn_forms(&present);
        let (known, mut is_stray) = (lock(&self.known), false);
        for value in call.arguments.values_mut() {
            for_each_text(value, &mut |text| {
                for (value, placeholder) in
                    known.iter().filter(|(value, _)| is_env_file || present.contains(*value))
                {
                    *text = text.replace(placeholder, value);
                }
                is_stray |= placeholders(text).any(|placeholder| !present.contains(placeholder));
            });
        }
        if is_stray {
            return Verdict::Block(format!(
                "Not run: {PLACEHOLDER}...] stands for a secret, and would replace it. Use edit on the file that holds it, or refer to its variable."
            ));
        }
        Verdict::Allow
    }

    async fn after_tool(&self, _: &ToolCall, output: &mut ToolOutput, _: &Run) {
        self.redact(&mut output.text);
        for_each_text(&mut output.details, &mut |text| self.redact(text));
    }
}

fn is_env_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env") && !["example", "sample", "template"].iter().any(|public| name.contains(public))
}

/// The inside of each placeholder in `text`.
fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    let is_ours = |inside: &&str| {
        inside
            .rsplit_once('-')
            .is_some_and(|(_, id)| id.len() == 6 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    text.split(PLACEHOLDER).skip(1).filter_map(|rest| Some(rest.split_once(']')?.0)).filter(is_ours)
}

fn for_each_text(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_text(field, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f58_secrets_are_known_by_name_or_by_form() {
        let project = tempfile::tempdir().unwrap();
        let env = "\u{feff}export DB_PASSWORD=\"correct horse battery\" # c\r\nAPP_NAME=a-long-harmless-name\r\nTOKEN_URL=https://example.test/token\r\nKEY=short\r\nSORT_KEY=created_at_desc";
        std::fs::write(project.path().join(".env"), env).unwrap();
        let secrets = Secrets::new(Paths::new(project.path(), None).unwrap());
        let is_redacted = |text: &str| secrets.redacted(text) != text;
        let key = format!("-----BEGIN PRIVATE KEY-----\nk.pem:2:{}\n", "Ab1+".repeat(16));
        for secret in [
            "is correct horse battery.",
            "api/.env:JWTSECRET=0123456789abcdef",
            &format!("x=ghp_{}", "a1".repeat(18)),
            "db://me:hunter2hunter2@host/db",
            &key,
        ] {
            assert!(is_redacted(secret), "{secret}");
        }
        for harmless in [
            "created_at_desc a-long-harmless-name short https://example.test/token",
            "npm_config_http2_timeout",
            "task-1234567890123456789",
            "db://me:${DB_PASSWORD}@host",
        ] {
            assert!(!is_redacted(harmless), "{harmless}");
        }
    }
}
