//! A file as the model saw it, with the way back to the file's own bytes.

/// Text in which CRLF is LF and a stray byte is U+FFFD, one character for one.
pub struct View {
    pub text: String,
    /// Offsets in `text` and in the bytes, after each place where the two differ in length.
    anchors: Vec<(usize, usize)>,
}

impl View {
    /// `fold` may replace characters by ones that count as the same.
    pub fn new(bytes: &[u8], fold: fn(char) -> char) -> Self {
        let mut view = Self { text: String::with_capacity(bytes.len()), anchors: vec![(0, 0)] };
        let mut offset = 0;
        let mut push = |shown: char, length: usize| {
            view.text.push(shown);
            offset += length;
            if length != shown.len_utf8() {
                view.anchors.push((view.text.len(), offset));
            }
        };
        for chunk in bytes.utf8_chunks() {
            let mut chars = chunk.valid().chars().peekable();
            while let Some(c) = chars.next() {
                if c == '\r' && chars.next_if_eq(&'\n').is_some() {
                    push('\n', 2);
                } else {
                    push(fold(c), c.len_utf8());
                }
            }
            if !chunk.invalid().is_empty() {
                push(char::REPLACEMENT_CHARACTER, chunk.invalid().len());
            }
        }
        view
    }

    pub fn byte_offset(&self, text_offset: usize) -> usize {
        let (in_text, in_bytes) =
            self.anchors[self.anchors.partition_point(|(at, _)| *at <= text_offset) - 1];
        in_bytes + (text_offset - in_text)
    }
}

/// The plain form of the punctuation that models and editors swap without notice.
pub fn plain(c: char) -> char {
    match c {
        '‘' | '’' | '‚' => '\'',
        '“' | '”' | '„' => '"',
        '‐'..='―' | '−' => '-',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => ' ',
        other => other,
    }
}
