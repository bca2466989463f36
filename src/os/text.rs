//! Turning bytes into text, and cutting text without splitting a character.

use std::borrow::Cow;

/// Decodes UTF-8, or UTF-16 with a byte-order mark. Stray bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The longest start of `text` within `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The longest end of `text` within `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text`, or its start and an ellipsis.
pub fn shorten(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", head(text, bytes)).into() }
}

/// `text`, or its two ends around a note of what is missing.
pub fn without_middle(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}\n[{} bytes left out]\n{}", head(text, bytes / 2), text.len() - bytes, tail(text, bytes / 2))
        .into()
}

/// The words of `text` on one line, within about `bytes`.
pub fn one_line(text: &str, bytes: usize) -> String {
    let words: Vec<_> = head(text.trim_start(), bytes * 4).split_whitespace().collect();
    shorten(&words.join(" "), bytes).into_owned()
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate));
    scored
        .filter(|(score, _)| *score > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f56_cuts_fall_between_characters() {
        assert_eq!((head("你好", 2), head("你好", 4), tail("你好", 4)), ("", "你", "好"));
        assert_eq!(shorten("你好", 5), "你…");
    }

    #[test]
    fn unclean_text_is_still_text() {
        assert_eq!(decode(b"caf\xe9"), "caf\u{fffd}");
        assert_eq!(decode(b"\xff\xfeh\0i\0"), "hi");
        assert_eq!(decode(b"\xef\xbb\xbfhi"), "hi");
    }
}
