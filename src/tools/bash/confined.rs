//! Runs a command inside the sandbox, and once more if the user allows what it lacked.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Bash;
use super::denial::{self, Denial};
use crate::agent::{Permission, ToolContext, ToolOutput};
use crate::os::files;
use crate::os::sandbox::{Confined, Originals, Plan};
use crate::tools::gate::flag_for;

/// All that a repository's first config may hold. Other keys can name programs to run.
const HARMLESS_KEYS: [&str; 19] = [
    "autocrlf",
    "eol",
    "rebase",
    "defaultbranch",
    "repositoryformatversion",
    "filemode",
    "bare",
    "logallrefupdates",
    "ignorecase",
    "precomposeunicode",
    "symlinks",
    "objectformat",
    "refstorage",
    "name",
    "email",
    "url",
    "fetch",
    "remote",
    "merge",
];

impl Bash {
    pub(super) async fn run_confined(
        &self,
        script: &str,
        limit: Duration,
        context: &ToolContext,
    ) -> Result<ToolOutput, String> {
        let (gate, paths) = (&self.gate, &self.gate.config.paths);
        let ask = async |permission: &Permission| {
            gate.ask(permission, script, &*context.approver, &context.events).await
        };
        let insist = async |permission: Permission| {
            if ask(&permission).await {
                Ok(())
            } else {
                Err(gate.refuse(permission.to_string(), &flag_for(&permission), &context.events))
            }
        };
        if denial::skips_signing(script)
            && gate.repository().is_some_and(|repository| repository.signs_commits())
        {
            return Err(gate.refuse(
                "a commit that skips signing".to_owned(),
                "--sandbox off",
                &context.events,
            ));
        }
        let mut once = Vec::new();
        if denial::removes_repository(script, paths) {
            once.push(Permission::Repository(
                "removing the git repository, which undo cannot bring back".to_owned(),
            ));
            insist(once[0].clone()).await?;
        }
        loop {
            let plan = gate.plan(&once);
            let confined = gate
                .shell
                .sandbox
                .confine(self.program(), &plan, &paths.cwd)
                .map_err(|cause| format!("The sandbox could not be set up: {cause}."))?;
            let Some(confined) = confined else {
                insist(Permission::Unconfined("this system cannot confine commands".to_owned())).await?;
                return self.execute(self.plain_command(), script, limit, context).await;
            };
            let mut output = self.execute_and_restore(confined, script, limit, context).await?;
            // It tells the snapshots whether a missing repository is to be brought back.
            output.details["repository_locked"] =
                (!once.iter().any(|given| matches!(given, Permission::Repository(_)))).into();
            let Some(permission) = self.explain(&mut output, script, &plan, context) else {
                return Ok(output);
            };
            if once.contains(&permission) || context.control.is_aborted() || !ask(&permission).await {
                context.events.notice(format!(
                    "a command seems to have needed {permission} ({} allows it)",
                    flag_for(&permission)
                ));
                output.text.push_str(&format!("\n[Not allowed: {permission}. Do not try to get around it; do without, or tell the user.]"));
                return Ok(output);
            }
            if matches!(permission, Permission::Unconfined(_)) {
                return self.execute(self.plain_command(), script, limit, context).await;
            }
            once.push(permission);
        }
    }

    /// Returns what the user could allow. What they cannot is explained at once.
    fn explain(
        &self,
        output: &mut ToolOutput,
        script: &str,
        plan: &Plan,
        context: &ToolContext,
    ) -> Option<Permission> {
        // A pipeline such as `cargo build | tail` hides the failure, so its output counts too.
        let has_failed = output.details["exit_code"] != 0;
        let note = match denial::suggested(script, &output.text, plan, &self.gate.config.paths)? {
            Denial::Askable(permission)
                if has_failed
                    || script.contains("2>&1 |")
                    || matches!(permission, Permission::Repository(_)) =>
            {
                return Some(permission);
            }
            Denial::Askable(_) => return None,
            Denial::Fixed(note) => note,
        };
        context.events.notice(format!("denied: {note} (--sandbox off allows it)"));
        output.text.push_str(&format!("\n[Sandbox: {note}.]"));
        None
    }

    async fn execute_and_restore(
        &self,
        confined: Confined,
        script: &str,
        limit: Duration,
        context: &ToolContext,
    ) -> Result<ToolOutput, String> {
        let paths = &self.gate.config.paths;
        let dot_git = paths.project_root.join(".git");
        let (had_repository, originals) = (dot_git.exists(), Originals::record(confined.unguarded));
        let mut output = self.execute(confined.command, script, limit, context).await?;

        // `git init` has to be able to make them.
        let is_new =
            |path: &Path| !had_repository && !dot_git.is_symlink() && path.parent() == Some(&dot_git);
        let mut restored = originals.restore(|path| {
            is_new(path) && (path.ends_with("hooks") || path.ends_with("config")) && !path.is_symlink()
        });
        match dot_git.symlink_metadata().ok().filter(|_| !had_repository) {
            Some(made) if made.is_dir() => restored.extend(disarm(&dot_git)),
            // A file or a link would point git at a config that nothing guards.
            Some(_) => restored.push((dot_git.clone(), std::fs::remove_file(&dot_git))),
            None => {}
        }
        for (path, result) in restored {
            let shown = paths.display(&path);
            let note = result.map_or_else(
                |cause| format!("{shown} is protected, but was changed and could NOT be put back: {cause}"),
                |()| format!("{shown} is protected, so what could run code was taken out again"),
            );
            context.events.notice(format!("denied: {note}"));
            output.text.push_str(&format!("\n[Sandbox: {note}.]"));
        }
        Ok(output)
    }
}

/// Takes out of a new repository whatever would run code.
fn disarm(dot_git: &Path) -> Vec<(PathBuf, std::io::Result<()>)> {
    let hooks = dot_git.join("hooks").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let live_hooks = hooks.filter(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
    let mut undone: Vec<_> = live_hooks
        .map(|hook| (std::fs::remove_file(&hook), hook))
        .map(|(result, hook)| (hook, result))
        .collect();

    let file = dot_git.join("config");
    let config = files::read_text(&file).unwrap_or_default();
    let is_harmless = |line: &&str| match line.split_once('=') {
        Some((key, value)) => {
            HARMLESS_KEYS.contains(&key.trim().to_lowercase().as_str()) && !value.contains("::")
        }
        None => true,
    };
    let kept: String = config.split_inclusive('\n').filter(is_harmless).collect();
    if kept != config {
        undone.push((file.clone(), files::replace(&file, kept.as_bytes())));
    }
    undone
}
