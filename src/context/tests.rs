use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::frontmatter::Document;
use super::*;
use crate::config::{Overrides, Paths};

/// A home folder, with a project in `repo` whose working directory is `repo/sub`.
struct Fixture(tempfile::TempDir);

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        for (name, text) in [("repo/.git/HEAD", ""), ("repo/sub/file", "")].iter().chain(files) {
            crate::os::files::replace(&fixture.at(name), text.as_bytes()).unwrap();
        }
        fixture
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn load(&self, trust_project: Option<bool>) -> (Resources, String) {
        let paths = Paths::new(&self.at("repo/sub"), Some(self.at(""))).unwrap();
        let config = Config::load(paths, &Overrides { trust_project, ..Overrides::default() }).unwrap();
        let resources = Resources::load(&config, &PromptOptions::default()).unwrap();
        let told = resources.standing_messages(&config, true, true).iter().map(Message::text).collect();
        (resources, told)
    }
}

#[test]
fn f54_headers_load_as_people_write_them() {
    for header in [
        "description: Use when: it's late",
        "name: x\nDescription:   \"Use when: it's late\"  ",
        "description: 'Use when: it''s late' # note",
        "description: >-\n  Use when:\n\n  it's late\nother: x",
        "description: |\n\tUse when: it's late",
        "metadata:\n  description: no\ndescription: Use when:\n  it's late",
    ] {
        let text = format!("\n--- \n{header}\n---\n\nBody\n---\nmore\n");
        let document = Document::parse(&text);
        assert_eq!(
            (document.description().as_str(), document.body),
            ("Use when: it's late", "Body\n---\nmore"),
            "{header}"
        );
    }
    assert_eq!(Document::parse("# Title\ntext").description(), "Title");
}

#[test]
fn random_headers_and_templates_never_panic_or_lose_plain_text() {
    let atoms = ["---", "\n", " ", ":", "description", "'", "\"", ">", "你", "$", "{", "}", "@", "1", "-"];
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..5000 {
        let text: String =
            (0..rng.usize(..14)).map(|_| atoms[rng.usize(..atoms.len())]).chain(["END"]).collect();
        assert!(
            Document::parse(&text).body.ends_with("END")
                && !Document::parse(&text).description().contains('\n')
        );
        assert!(templates::fill(&text, "").ends_with("END"));
    }
}

#[test]
fn f54_later_roots_win_and_what_is_skipped_says_why() {
    let fixture = Fixture::new(&[
        (".tau/skills/review/SKILL.md", "user's"),
        (
            "repo/.agents/skills/review/SKILL.md",
            "\u{feff}---\r\ndescription: Project's\r\n---\r\nLook\r\nhard",
        ),
        ("elsewhere/SKILL.md", "Linked"),
        (".agents/skills/bare.md", "bare"),
        (".agents/skills/secret/SKILL.md", "---\ndisable-model-invocation: True\n---\nSecret"),
    ]);
    symlink(fixture.at("elsewhere"), fixture.at(".tau/skills/linked")).unwrap();
    symlink("loop", fixture.at(".tau/skills/loop")).unwrap();
    let (resources, told) = fixture.load(None);

    assert_eq!(
        resources.skills.loaded["review"].shadows,
        [Some(fixture.at(".tau/skills/review/SKILL.md")), None]
    );
    assert!(
        resources.expand("/skill:review main.rs").unwrap().ends_with("\n\nLook\nhard\n</skill>\n\nmain.rs")
    );
    assert!(
        told.starts_with(
            "Skills; when one fits the task, first read ~/.tau/skills/NAME/SKILL.md:\n- linked: Linked\n"
        ),
        "{told}"
    );
    assert!(told.contains("- review: Project's") && !told.contains("secret") && !told.contains("commit"));
    assert!(resources.expand("/skill:secret").unwrap().contains("Secret"));
    assert!(
        resources
            .expand("/skill:bare")
            .unwrap_err()
            .hint
            .unwrap()
            .ends_with("move it to ~/.agents/skills/bare/SKILL.md")
    );
    assert_eq!(resources.skills.skipped.len(), 2);
}

#[test]
fn a_long_list_of_skills_shrinks_to_names_on_a_local_model() {
    let names: Vec<_> = (0..30).map(|n| format!(".tau/skills/s{n}/SKILL.md")).collect();
    let (_, told) = Fixture::new(
        &names
            .iter()
            .map(|name| (name.as_str(), "A description of some length, as most are"))
            .collect::<Vec<_>>(),
    )
    .load(None);
    assert!(told.contains(" s28 s29 ") && !told.contains("description"), "{told}");
}

#[test]
fn instructions_run_from_home_to_the_working_directory() {
    let fixture = Fixture::new(&[
        (".agents/AGENTS.md", "=home="),
        ("repo/AGENTS.md", "=root="),
        ("repo/CLAUDE.md", "=unused="),
        ("repo/sub/CLAUDE.md", "=sub="),
        (".tau/SYSTEM.md", "user system"),
        (".tau/APPEND_SYSTEM.md", "user more"),
        ("repo/.tau/SYSTEM.md", "project system\n"),
    ]);
    let marks = |told: String| told.lines().filter(|line| line.starts_with('=')).collect::<String>();
    let (resources, told) = fixture.load(None);
    assert_eq!(
        (marks(told).as_str(), resources.system_prompt.as_str()),
        ("=home==root==sub=", "project system\n\nuser more")
    );
    let (resources, told) = fixture.load(Some(false));
    assert_eq!(
        (marks(told).as_str(), resources.system_prompt.as_str()),
        ("=home=", "user system\n\nuser more")
    );
}

#[test]
fn only_a_trusted_project_may_link_outside_itself() {
    let fixture = Fixture::new(&[("private", "PRIVATE")]);
    symlink(fixture.at("private"), fixture.at("repo/AGENTS.md")).unwrap();
    let (resources, told) = fixture.load(None);
    assert!(!told.contains("PRIVATE") && resources.skipped[0].reason.contains("outside the project"));
    assert!(fixture.load(Some(true)).1.contains("PRIVATE"));
}

#[test]
fn templates_take_arguments() {
    for (body, expected) in [
        ("$1|$2|$9|$@", "don't|b $1||don't \"b $1\" c"),
        ("${4:-none}|${1:-none}|${@:2}|${@:2:1}|${ARGUMENTS:-x}", "none|don't|b $1 c|b $1|don't \"b $1\" c"),
        ("{{ args }}{{other}}", "don't \"b $1\" c"),
        ("$HOME ${PATH} {{ a.b }} $0", "$HOME ${PATH} {{ a.b }} $0\n\ndon't \"b $1\" c"),
    ] {
        assert_eq!(templates::fill(body, "don't \"b $1\" c"), expected);
    }
    let (resources, _) =
        Fixture::new(&[("repo/.tau/prompts/Fix.md", "---\ndescription: d\n---\nFix $1.")]).load(None);
    assert_eq!(resources.expand("/fix it").unwrap(), "Fix it.");
    assert_eq!(resources.expand("/var/log is full").unwrap(), "/var/log is full");
}
