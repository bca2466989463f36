//! Splits reasoning that arrives between tags from the answer, across any chunking.

use super::text_calls::is_in_code;

const TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought", "<channel|>"),
];
/// Some templates write this one's opener into the prompt, so only its closer is seen.
const LONE: (&str, &str) = TAGS[0];

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Thinking(&'a str),
    Text(&'a str),
    /// All the text so far was reasoning.
    TextWasThinking,
}

#[derive(Debug, Default)]
pub struct ThinkSplitter {
    state: State,
    /// Text that may be the start of a tag.
    pending: String,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Start,
    Thinking {
        closer: &'static str,
    },
    /// No opener came, so a lone closer still may.
    Unsure {
        text: String,
    },
    /// The blank lines between reasoning and answer.
    Gap,
    Answer,
}

impl ThinkSplitter {
    /// The server reports reasoning by itself, so tags in the text are only text.
    pub fn reasoning_came_apart(&mut self) {
        if matches!(self.state, State::Start) {
            self.state = State::Gap;
        }
    }

    pub fn push(&mut self, delta: &str, emit: &mut impl FnMut(Part<'_>)) {
        self.pending.push_str(delta);
        while self.step(emit) {}
    }

    pub fn finish(&mut self, emit: &mut impl FnMut(Part<'_>)) {
        let rest = std::mem::take(&mut self.pending);
        emit(if matches!(self.state, State::Thinking { .. }) {
            Part::Thinking(&rest)
        } else {
            Part::Text(&rest)
        });
    }

    /// Consumes what it can of `pending`. Returns whether the state changed.
    fn step(&mut self, emit: &mut impl FnMut(Part<'_>)) -> bool {
        let pending = self.pending.as_str();
        let (consumed, next) = match &mut self.state {
            State::Start => {
                let start = pending.trim_start();
                match TAGS.iter().find(|(opener, _)| start.starts_with(opener)) {
                    Some((opener, closer)) => {
                        (pending.len() - start.len() + opener.len(), Some(State::Thinking { closer }))
                    }
                    None if pending.len() < 100
                        && TAGS.iter().any(|(opener, _)| opener.starts_with(start)) =>
                    {
                        (0, None)
                    }
                    None => (0, Some(State::Unsure { text: String::new() })),
                }
            }
            State::Thinking { closer } => {
                let (before, found) = up_to(pending, closer);
                emit(Part::Thinking(before));
                if found { (before.len() + closer.len(), Some(State::Gap)) } else { (before.len(), None) }
            }
            State::Unsure { text } => {
                let (before, found) = up_to(pending, LONE.1);
                emit(Part::Text(before));
                text.push_str(before);
                if !found {
                    (before.len(), None)
                } else if !ends_a_thought(text) || text.contains(LONE.0) || is_in_code(text) {
                    // The answer is talking about the tag.
                    (before.len(), Some(State::Answer))
                } else {
                    emit(Part::TextWasThinking);
                    (before.len() + LONE.1.len(), Some(State::Gap))
                }
            }
            State::Gap => {
                let answer = pending.trim_start();
                (pending.len() - answer.len(), (!answer.is_empty()).then_some(State::Answer))
            }
            State::Answer => {
                emit(Part::Text(pending));
                (pending.len(), None)
            }
        };
        self.pending.drain(..consumed);
        next.map(|next| self.state = next).is_some()
    }
}

/// The text before `tag`, or before an unfinished `tag` at the end, and whether the tag is whole.
fn up_to<'a>(text: &'a str, tag: &str) -> (&'a str, bool) {
    if let Some((before, _)) = text.split_once(tag) {
        return (before, true);
    }
    let unfinished = text.rfind(&tag[..1]).filter(|at| tag.starts_with(&text[*at..]));
    (&text[..unfinished.unwrap_or(text.len())], false)
}

/// Reasoning ends with a sentence, a line or a bare word. A tag in mid-sentence or in code follows other things.
fn ends_a_thought(text: &str) -> bool {
    let words = text.trim_end();
    let ends_a_line = text[words.len()..].contains('\n') && !words.ends_with(':');
    words.is_empty()
        || ends_a_line
        || words.ends_with(['.', '!', '?', '。'])
        || text.ends_with(char::is_alphanumeric)
}
