//! Notices a model that writes the same passage without end.

const CHECK_EVERY: usize = 1024;
/// How much text has to be one passage over and over, and how many times at least.
const SPAN: usize = 8 * 1024;
const REPEATS: usize = 8;

#[derive(Debug)]
pub struct RepetitionWatch {
    recent: Vec<u8>,
    unchecked: usize,
    /// A shorter passage is taken for data, such as a row of zeros.
    least_words: usize,
}

impl RepetitionWatch {
    pub fn for_thinking() -> Self {
        Self { recent: Vec::new(), unchecked: 0, least_words: 0 }
    }

    pub fn for_answer() -> Self {
        Self { least_words: 4, ..Self::for_thinking() }
    }

    /// Returns whether the text has become a loop.
    pub fn push(&mut self, delta: &str) -> bool {
        self.recent.extend_from_slice(delta.as_bytes());
        self.unchecked += delta.len();
        // Text that arrives in one great piece has already ended.
        if self.unchecked < CHECK_EVERY || self.recent.len() < SPAN || delta.len() >= SPAN {
            return false;
        }
        self.unchecked = 0;
        self.recent.drain(..self.recent.len() - SPAN);
        let text = self.recent.as_slice();
        let period = (1..=SPAN / REPEATS)
            .find(|period| text[0] == text[*period] && text[*period..] == text[..SPAN - period]);
        period.is_some_and(|period| {
            let words = text[..=period]
                .windows(2)
                .filter(|pair| pair[0].is_ascii_alphabetic() && !pair[1].is_ascii_alphabetic());
            words.count() >= self.least_words || (period >= 24 && !text[..period].is_ascii())
        })
    }
}
