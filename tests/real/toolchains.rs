//! Real toolchains in the default sandbox. A mock stands in for the model, and only relays a command.

use std::process::Stdio;

use crate::home::Ran;
use crate::mock::{Mock, Response};

const REGISTRY_PORT: &str = "8099";

#[test]
fn projects_build_test_and_commit_and_fetch_once_that_is_allowed() {
    let model = Mock::chatting(|request| match request.messages() {
        [_, _] => Response::bash(request.last_text().rsplit('\n').next().unwrap()),
        _ => Response::text(request.last_text()),
    });
    let home = crate::home_at(&model.url);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/packages.sh");
    Ran::from(&mut home.program(script, &[&format!("http://127.0.0.1:{REGISTRY_PORT}")])).ok();
    let mut registry = home
        .program("python3", &["-m", "http.server", "-b", "127.0.0.1", "-d", "registry", REGISTRY_PORT])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    let rustup = std::env::vars().filter(|(name, _)| name.starts_with("RUSTUP_")).collect::<Vec<_>>();
    let results = [
        (
            "cargo",
            "cargo test",
            "cargo add dep --registry local && echo 'pub use dep::N;' >>src/lib.rs && cargo build",
        ),
        (
            "python",
            "python3 -m venv .venv && .venv/bin/python -m unittest",
            ".venv/bin/pip install dep && .venv/bin/python -c 'import dep'",
        ),
        ("npm", "npm test", "npm install dep && node -e 'require(\"dep\")'"),
    ]
    .map(|(project, test, fetch)| {
        let run = |command: &str, flags: &[&str]| {
            let arguments =
                ["--cwd", project, "--base-url", &model.url, "-m", "m", &format!("{command} && echo WORKED")];
            Ran::from(home.command(&arguments).args(flags).envs(rustup.clone()))
        };
        [
            run(&format!("{test} && git add -A && git commit -m first"), &[]),
            run(fetch, &[]),
            run(fetch, &["--allow-net"]),
            run(test, &[]),
        ]
    });
    registry.kill().and_then(|()| registry.wait()).unwrap();

    for [committed, denied, fetched, offline_again] in results {
        for ran in [committed, fetched, offline_again] {
            assert!(ran.stdout.ends_with("WORKED\n") && !ran.stderr.contains("allows it"), "{ran:?}");
        }
        assert!(
            !denied.stdout.contains("WORKED") && denied.stderr.contains("--allow-net allows it"),
            "{denied:?}"
        );
    }
}
