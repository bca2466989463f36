//! Asks the user, in the middle of a turn, whether a call may have one thing more.

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use crate::agent::{Answer, Approver, Permission};

/// Digits, since a letter could be the next key of a sentence that the user is typing.
const CHOICES: [(char, &str, Answer); 4] = [
    ('1', "once", Answer::Once),
    ('2', "this session", Answer::Session),
    ('3', "always here", Answer::Always),
    ('0', "no", Answer::No),
];

pub struct Question {
    pub permission: Permission,
    pub subject: String,
    reply: oneshot::Sender<Answer>,
}

impl Question {
    fn choices(&self) -> impl Iterator<Item = &(char, &'static str, Answer)> {
        CHOICES
            .iter()
            .filter(|(.., answer)| self.permission.can_last() || matches!(answer, Answer::Once | Answer::No))
    }

    pub fn legend(&self) -> String {
        self.choices().map(|(key, words, _)| format!("[{key}] {words}")).collect::<Vec<_>>().join("  ")
    }

    /// The answer that `key` gives, and its words.
    pub fn choice(&self, key: char) -> Option<(Answer, &'static str)> {
        self.choices().find(|(own, ..)| *own == key).map(|(_, words, answer)| (*answer, *words))
    }

    pub fn answer(self, answer: Answer) {
        self.reply.send(answer).ok();
    }
}

/// Hands questions to the turn that is being shown. One that is dropped is a no.
pub struct AskUser(pub mpsc::UnboundedSender<Question>);

#[async_trait]
impl Approver for AskUser {
    async fn permit(&self, permission: &Permission, subject: &str) -> Answer {
        let (reply, answer) = oneshot::channel();
        self.0.send(Question { permission: permission.clone(), subject: subject.to_owned(), reply }).ok();
        answer.await.unwrap_or(Answer::No)
    }
}
