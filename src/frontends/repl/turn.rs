//! Shows work in progress, and listens to the keyboard meanwhile.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use tokio::time::MissedTickBehavior;

use super::editor::PROMPT;
use super::keys::{Key, Keys};
use super::line::{self, Line};
use super::terminal_error;
use crate::agent::{Control, Event, Events, Message, Result};
use crate::config::Config;
use crate::context::Resources;
use crate::frontends::render::status::Activity;
use crate::frontends::render::style::{self, ACCENT, BOLD, DIM, ERROR, PLAIN, Span, span};
use crate::frontends::render::{FRAME, View};
use crate::os::signals::{Stop, StopSignals};
use crate::os::text;

const BATCH: usize = 256;
const TYPED_ROWS: usize = 3;

/// What the user's side of the REPL carries from one turn to the next.
pub struct Desk {
    pub signals: StopSignals,
    /// A signal has asked tau to end.
    pub is_leaving: bool,
    pub shows_thinking: bool,
    /// The start of the next prompt.
    pub draft: String,
    /// Lines that were entered while tau was busy, and that could not steer.
    pub lines: VecDeque<String>,
}

/// What it takes to turn a typed line into a message, for work that can be steered.
pub type Steering = Option<(Arc<Config>, Arc<Resources>)>;

/// A line that waits for the model to read it.
struct Queued {
    typed: String,
    message: Message,
    key: Key,
}

struct Turn {
    view: View,
    keys: Keys,
    control: Control,
    steering: Steering,
    queued: Vec<Queued>,
}

impl Desk {
    /// Runs `work` while showing its events. Nothing that is typed meanwhile is lost.
    pub async fn watch<T>(
        &mut self,
        activity: Activity,
        steering: Steering,
        work: impl AsyncFnOnce(Control, Events) -> T,
    ) -> Result<T> {
        let keys = Keys::start(std::mem::take(&mut self.draft)).map_err(terminal_error)?;
        let mut turn = Turn {
            view: View::for_repl(self.shows_thinking),
            keys,
            control: Control::default(),
            steering,
            queued: Vec::new(),
        };
        turn.view.set_activity(activity);
        let (events, mut received) = Events::channel();
        let mut work = pin!(work(turn.control.clone(), events));
        let mut frames = tokio::time::interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut batch = Vec::new();
        let result = loop {
            tokio::select! {
                biased;
                stop = self.signals.next() => {
                    self.is_leaving |= stop == Stop::Terminate;
                    turn.control.abort();
                }
                _ = frames.tick() => if turn.frame(&mut self.lines).is_err() {
                    self.is_leaving = true;
                    turn.control.abort();
                },
                1.. = received.recv_many(&mut batch, BATCH) => batch.drain(..).for_each(|event| turn.event(&event)),
                result = &mut work => break result,
            }
        };
        std::iter::from_fn(|| received.try_recv().ok()).for_each(|event| turn.event(&event));
        turn.steering = None;
        turn.frame(&mut self.lines).and_then(|()| turn.view.finish()).map_err(terminal_error)?;

        // After a stop or a failure, what was queued is for the user to send again, not for tau.
        let held_back: Vec<_> =
            if turn.control.is_aborted() { self.lines.drain(..).collect() } else { Vec::new() };
        let unsent =
            turn.queued.into_iter().map(|queued| queued.typed).chain(held_back).chain([turn.keys.typed]);
        self.draft =
            style::safe(&unsent.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")).into_owned();
        Ok(result)
    }
}

impl Turn {
    fn event(&mut self, event: &Event) {
        if let Event::MessageEnd { message } = event
            && let Some(index) = self.queued.iter().position(|queued| queued.message == **message)
        {
            self.view.note(BOLD, &format!("{PROMPT}{}", self.queued.remove(index).typed));
        }
        self.view.event(event);
    }

    fn frame(&mut self, later: &mut VecDeque<String>) -> std::io::Result<()> {
        while let Some(key) = self.keys.next()? {
            match key {
                Key::Stop => self.control.abort(),
                Key::Enter | Key::Later => self.submit(key, later),
                Key::Up | Key::Down => {}
            }
        }
        self.view.paint(self.footer(later))
    }

    fn submit(&mut self, key: Key, later: &mut VecDeque<String>) {
        let typed = std::mem::take(&mut self.keys.typed);
        match (Line::parse(&typed), self.steering.as_ref().filter(|_| !self.control.is_aborted())) {
            (Line::Blank, _) => {}
            (Line::Prompt(words), Some((config, resources))) => {
                match line::prompt(words, config, resources).and_then(|prompt| prompt.to_message(resources)) {
                    Ok(message) => {
                        if key == Key::Later {
                            self.control.follow_up(message.clone())
                        } else {
                            self.control.steer(message.clone())
                        }
                        self.queued.push(Queued { typed, message, key });
                    }
                    Err(error) => {
                        self.view.note(ERROR, &error.message);
                        self.keys.typed = typed;
                    }
                }
            }
            _ => later.push_back(typed),
        }
    }

    fn footer(&self, later: &VecDeque<String>) -> Vec<Vec<Span>> {
        let queued = self
            .queued
            .iter()
            .map(|queued| (if queued.key == Key::Later { "then" } else { "next" }, &queued.typed));
        let waiting = queued.chain(later.iter().map(|line| ("then", line)));
        let mut rows: Vec<_> = waiting
            .map(|(when, line)| vec![span(DIM, &format!("{when}: {}", text::one_line(line, 300)))])
            .collect();
        if !self.keys.typed.is_empty() {
            let typed = vec![
                span(ACCENT.bold(), PROMPT),
                span(PLAIN, text::tail(&self.keys.typed, 2000)),
                span(ACCENT, "▏"),
            ];
            let typed = style::wrap(typed, self.view.columns());
            rows.extend_from_slice(&typed[typed.len().saturating_sub(TYPED_ROWS)..]);
            rows.extend(
                self.steering.as_ref().map(|_| vec![span(DIM, "Enter steers · Tab queues it for after")]),
            );
        }
        rows
    }
}
