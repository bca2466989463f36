use super::splice::{Replacement, apply};

fn replacement(old: &str, new: &str) -> Replacement {
    Replacement { old_string: old.into(), new_string: new.into(), replace_all: None }
}

fn edited(file: impl AsRef<[u8]>, old: &str, new: &str) -> Result<Vec<u8>, String> {
    apply(file.as_ref(), &[replacement(old, new)], true).map(|(bytes, _)| bytes)
}

#[track_caller]
fn check(file: impl AsRef<[u8]>, old: &str, new: &str, expected: impl AsRef<[u8]>) {
    assert_eq!(
        edited(file, old, new).unwrap().escape_ascii().to_string(),
        expected.as_ref().escape_ascii().to_string()
    );
}

#[test]
fn f35_endings_and_byte_order_marks_are_kept() {
    check("a\r\nb\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\n");
    check("a\nb\r\nc\n", "a\nb\nc", "A\nb\nC", "A\nb\r\nC\n");
    check("a\rb\r\nlast", "last", "one\ntwo", "a\rb\r\none\r\ntwo");
    check("\u{feff}a\n", "a", "b", "\u{feff}b\n");
    check(b"\xff\xfea\0\r\0\n\0", "a\n", "é\n", b"\xff\xfe\xe9\0\r\0\n\0");
    check(b"\xfe\xff\0a", "a", "b", b"\xfe\xff\0b");
}

#[test]
fn f36_a_near_match_changes_only_what_was_asked() {
    check("say “hi” – now\n“other”\n", "\"hi\" - now", "\"bye\" - now", "say “bye” – now\n“other”\n");
    check(
        "if a {\n\tone();  \n\ttwo();\n}\n",
        "    one();\n    two();",
        "    one();\n    if b {\n        two();\n    }",
        "if a {\n\tone();  \n\tif b {\n\t\ttwo();\n\t}\n}\n",
    );
    check(
        "class A:\n    def f():\n        pass",
        "def f():\n    pass\n",
        "def f():\n    pass\n    more\n",
        "class A:\n    def f():\n        pass\n        more",
    );
}

#[test]
fn f36_a_miss_shows_the_nearest_lines_and_ambiguity_is_refused() {
    let miss = edited("one\nlet total = price * 2;\nthree\n", "let total = price * 3;", "x").unwrap_err();
    assert!(miss.ends_with("from line 2:\nlet total = price * 2;"), "{miss}");
    assert!(edited("x\ny\nx\n", "x", "z").unwrap_err().contains("2 times (lines 1, 3)"));
    assert!(edited("x = 'a   b'; y = 1", "x = 'a b'; y = 1", "x = 'a b'; y = 2").is_err());
    assert!(edited(b"\x83A", "A", "B").unwrap_err().contains("inside a character"));
    assert!(edited("aaa", "aa", "b").unwrap_err().contains("2 times"));
    assert!(edited("a \n\tb\na  \n\tb\n", "a\n    b", "c").unwrap_err().contains("2 times"));
    assert!(edited("a\n  b\n      c\n", "a\nb\nc", "d").is_err(), "the indentation is a guess");
    assert!(apply(b"\ta", &[replacement("    a", "b")], false).is_err());
}

#[test]
fn f37_bytes_that_are_not_utf8_survive() {
    check(b"caf\xe9\nold\n\x99", "old", "new", b"caf\xe9\nnew\n\x99");
    check(
        b"a\xe7 = 1, b\xe9",
        "a\u{fffd} = 1, b\u{fffd}",
        "x a\u{fffd} = 2, b\u{fffd};",
        b"x a\xe7 = 2, b\xe9;",
    );
    assert!(edited(b"caf\xe9 old", "old", "é").unwrap_err().contains("not UTF-8"));
}

#[test]
fn several_edits_match_the_original_and_are_all_or_nothing() {
    let swap = [replacement("b", "a"), replacement("a", "b")];
    assert_eq!(apply(b"a b", &swap, true), Ok((b"b a".to_vec(), 2)));
    assert!(
        apply(b"abc", &[replacement("ab", "x"), replacement("bc", "y")], true)
            .unwrap_err()
            .contains("overlap")
    );
    let all = Replacement { replace_all: Some(true), ..replacement("a\n", "b\nc\n") };
    assert_eq!(apply(b"a\na\r\n", &[all], true), Ok((b"b\nc\nb\r\nc\r\n".to_vec(), 2)));
}

#[test]
fn bytes_outside_the_passage_never_change() {
    let atoms: [&[u8]; 10] =
        [b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xe9", "你".as_bytes(), "“".as_bytes(), b"\0"];
    let seen = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let mut noise = || {
            (0..rng.usize(..10)).flat_map(|_| atoms[rng.usize(..atoms.len())]).copied().collect::<Vec<_>>()
        };
        let (before, inside, after) = (noise(), noise(), noise());
        let inside: Vec<_> = inside.into_iter().filter(|byte| *byte != b'\r').collect();
        let file = [&before[..], b"<", &inside, b">", &after].concat();
        let result = edited(&file, &format!("<{}>", seen(&inside)), &format!("[{}]", seen(&inside))).unwrap();
        assert_eq!(result, [&before[..], b"[", &inside, b"]", &after].concat());
    }
}
