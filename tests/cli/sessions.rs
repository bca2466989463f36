use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Home, Mock, Ran, Response, signal, wait_until};

fn session_file(home: &Home, id: &str) -> Option<std::path::PathBuf> {
    let folder = home.path("../.tau/sessions").read_dir().ok()?.next()?.unwrap().path();
    Some(folder.join(format!("{id}.jsonl"))).filter(|file| file.exists())
}

#[test]
fn f22_a_resumed_session_sends_the_same_prefix_on_another_day() {
    let mock = Mock::scripted([Response::bash("echo hi"), Response::text("ok")]);
    let home = Home::with_catalog(&mock, "models = ['m', 'other']");
    home.write("AGENTS.md", "Old rules.");
    // These zones are 26 hours apart, so their dates always differ.
    Ran::from(
        home.command(&["one", "-m", "other", "--tools", "bash", "--system-prompt", "Mine."])
            .env("TZ", "AAA12"),
    )
    .ok();
    home.write("AGENTS.md", "New rules.");
    Ran::from(home.command(&["-c", "two"]).env("TZ", "BBB-14")).ok();
    Ran::from(home.command(&["-c", "three"]).env("TZ", "BBB-14")).ok();
    let chats = mock.chats();
    assert!(chats.windows(2).all(|pair| pair[1].extends(&pair[0]) && pair[1].body["model"] == "other"));
    assert!(chats[2].last_text().contains("New rules.") && chats[2].last_text().contains("Date:"));
    assert_eq!(chats[3].last_text(), "three");
}

#[test]
fn sessions_are_listed_forked_exported_and_pruned_without_their_index() {
    let mock = Mock::scripted([Response::text("**ok**")]);
    let home = Home::with(&mock);
    home.pipe("data", &["first\tprompt", "--session-id", "alpha"]).ok();
    home.tau(&["secret", "--no-session"]).ok();
    home.tau(&["again", "--session-id", "alpha"]).fails(2, &["--session alpha"]);
    std::fs::write(session_file(&home, "index").unwrap(), "garbage").unwrap();
    assert_eq!(
        home.tau(&["sessions"]).ok(),
        format!("alpha\tfirst prompt\tm\t{}\n", home.path("").components().as_path().display())
    );

    home.tau(&["second", "--fork", "al", "--session-id", "beta"]).ok();
    assert_eq!(mock.last_chat().messages().len(), 4);
    assert!(!home.tau(&["export", "alpha", "-"]).ok().contains("second"));
    assert_eq!(home.tau(&["export", "beta", "out"]).ok(), "out/beta.html\n");
    assert!(home.read("out/beta.html").contains("<strong>ok</strong>"));
    home.tau(&["--export", "beta", "copy.jsonl"]).ok();
    home.tau(&["export", "alpha", "copy.jsonl"]).fails(2, &["it exists"]);
    home.tau(&["third", "--session", "copy.jsonl"]).ok();
    assert_eq!(mock.last_chat().messages().len(), 6);

    home.write("notes.jsonl", "{\"id\":\"1\",\"type\":\"note\"}");
    home.tau(&["hi", "--session", "notes.jsonl"]).fails(2, &["holds no session"]);
    assert_eq!(home.tau(&["sessions", "prune"]).ok(), "Deleted 0 sessions.\n");
    assert_eq!(home.tau(&["sessions", "prune", "--older-than", "0"]).ok(), "Deleted 2 sessions.\n");
}

#[test]
fn an_interrupted_answer_is_kept() {
    let mock = Mock::scripted([Response::stalled("So far so good"), Response::text("ok")]);
    let home = Home::with(&mock);
    let mut child = home.command(&["one", "--mode", "json"]).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    assert!(lines.any(|line| line.unwrap().contains("text_delta")));
    signal(&child, rustix::process::Signal::INT);
    Ran::from(child).fails(130, &[]);
    home.tau(&["-c", "two"]).ok();
    assert_eq!(mock.last_chat().messages()[2]["content"], "So far so good");
}

#[test]
fn f44_f45_a_session_resumes_after_a_kill_at_any_point() {
    let mock = Mock::chatting(|request| match request.last_text() {
        text if text.ends_with("stop") => Response::text("stopped"),
        _ => Response::bash(&format!("echo {}", request.messages().len())),
    });
    let home = Home::with(&mock);
    home.tau(&["stop", "--session-id", "s"]).ok();
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..25 {
        let (mut child, target) = (
            home.command(&["work", "--session", "s"]).spawn().unwrap(),
            mock.requests().len() + rng.usize(..7),
        );
        wait_until(|| "a request".into(), || mock.requests().len() >= target);
        std::thread::sleep(Duration::from_micros(rng.u64(..8000)));
        child.kill().and_then(|()| child.wait()).unwrap();

        // All that the server was sent had been saved first.
        let acknowledged = mock.last_chat();
        assert_eq!(home.tau(&["stop", "--session", "s"]).ok(), "stopped\n");
        let resumed = mock.last_chat();
        let (last, earlier) = acknowledged.messages().split_last().unwrap();
        assert!(resumed.messages().starts_with(earlier));
        assert!(
            resumed.messages()[earlier.len()]["content"]
                .as_str()
                .unwrap()
                .starts_with(last["content"].as_str().unwrap())
        );
        assert!(
            resumed
                .messages()
                .windows(2)
                .all(|pair| pair[0].get("tool_calls").is_some() == (pair[1]["role"] == "tool"))
        );
    }
}

#[test]
fn f45_a_full_disk_loses_nothing_that_was_saved_nor_the_answer() {
    let mock = Mock::scripted([
        Response::text("one"),
        Response::text(&"x".repeat(100_000)),
        Response::text("three"),
    ]);
    let home = Home::with(&mock);
    home.tau(&["a", "--session-id", "s"]).ok();
    // A limit on file size makes a write stop short, as a full disk does.
    let limited = ["-c", "trap '' XFSZ; ulimit -f 20; exec \"$0\" --session s b", env!("CARGO_BIN_EXE_tau")];
    assert_eq!(
        Ran::from(&mut home.program("sh", &limited)).fails(1, &["cannot save the session"]).stdout.len(),
        100_001
    );
    let saved = std::fs::read_to_string(session_file(&home, "s").unwrap()).unwrap();
    assert!(saved.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    home.tau(&["c", "--session", "s"]).ok();
    assert_eq!(mock.last_chat().last_text(), "b\n\nc");
}

#[test]
fn forty_one_shots_at_once_all_succeed() {
    let home = Home::with(&Mock::scripted([Response::text("ok")]));
    let children: Vec<_> = (0..40).map(|_| home.command(&["hi"]).spawn().unwrap()).collect();
    assert!(children.into_iter().all(|child| Ran::from(child).ok() == "ok\n"));
    let index = std::fs::read_to_string(session_file(&home, "index").unwrap()).unwrap();
    assert_eq!(index.lines().filter(|line| serde_json::from_str::<Value>(line).is_ok()).count(), 40);
    assert_eq!(home.tau(&["sessions"]).ok().lines().count(), 40);
}

#[test]
fn f21_f46_the_window_is_learned_from_an_overflow_and_the_job_goes_on() {
    let mock = Mock::chatting(|request| match request.last_text() {
        _ if request.body.to_string().len() > 12_000 => Response::status(
            500,
            json!({ "error": { "type": "exceed_context_size_error", "message": "too long", "n_ctx": 4096 } }),
        ),
        text if text.contains("Read on") => Response::text("got a page"),
        _ => Response::call("read", json!({ "path": "big" })),
    });
    let home = Home::with(&mock);
    home.write("big", "some line\n".repeat(1500));
    assert_eq!(home.tau(&["the task"]).ok(), "got a page\n");
    assert!(mock.last_chat().messages()[1]["content"].as_str().unwrap().ends_with("the task"));
}
