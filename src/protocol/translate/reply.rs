//! An answer in no vendor's dialect, and what it takes to write one for a client.

use super::{
    MARK,
    json::{Json, Put, Quoted, Text},
};
use crate::policy::{Cause, Failure};

pub struct Reply {
    /// Makes this reply's ids unique.
    serial: u64,
    pub created: i64,
    /// As a JSON string.
    pub model: String,
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub tokens: Tokens,
}

pub struct Block {
    pub kind: Kind,
    /// The text or the arguments, escaped.
    pub content: String,
}

#[derive(PartialEq)]
pub enum Kind {
    Text,
    Reasoning,
    /// `number` counts calls alone, and `name` is a JSON string.
    Call {
        number: usize,
        name: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Done,
    ToolCalls,
    Length,
    Refusal,
}

#[derive(Clone, Copy, Default)]
pub struct Tokens {
    /// Includes those read from a cache and written to one.
    pub input: u64,
    pub cached: u64,
    /// Includes reasoning.
    pub output: u64,
    pub reasoning: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl Reply {
    pub fn new(model: &str) -> Self {
        Self {
            serial: fastrand::u64(..),
            created: jiff::Timestamp::now().as_second(),
            model: to_json!(Quoted(model)),
            blocks: Vec::new(),
            stop: Stop::Done,
            tokens: Tokens::default(),
        }
    }

    /// A marked id, as a JSON string, for the reply or the block at `index`.
    pub fn id(&self, prefix: &str, index: usize) -> String {
        format!("\"{prefix}{MARK}{:016x}{index:x}\"", self.serial)
    }

    /// A call's id in the strictest form, nine letters and digits, as a JSON string.
    pub fn short_id(&self, index: usize) -> String {
        let mut random = fastrand::Rng::with_seed(self.serial.wrapping_add(index as u64));
        to_json!(Text(&String::from_iter((0..9).map(|_| random.alphanumeric()))))
    }
}

impl Block {
    pub fn content(&self) -> Text<'_> {
        Text(&self.content)
    }

    pub fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call { .. })
    }

    /// Whether a piece of a call to `name` can be more of this call, and not the start of another.
    pub fn can_go_on_with(&self, name: Text<'_>, arguments: Option<Json<'_>>) -> bool {
        let opens =
            arguments.is_some_and(|it| it.as_text().map_or(it.0, |it| it.0).starts_with('{'));
        matches!(&self.kind, Kind::Call { name: own, .. } if *own == to_json!(name))
            && (!opens || !self.content.ends_with('}') || self.is_unfinished())
    }

    /// More of it may come, even after another block has begun.
    pub fn is_unfinished(&self) -> bool {
        self.is_call() && self.content().decode_object().is_none()
    }
}

/// Writes a client's dialect. In a stream, each block is closed before the next is opened.
pub trait WriteReply: Send + Sync {
    fn shows_reasoning(&self) -> bool {
        true
    }
    fn whole(&self, reply: &Reply, out: &mut String) -> Result<(), Failure>;
    fn start(&mut self, reply: &Reply, out: &mut String);
    fn open(&mut self, reply: &Reply, index: usize, out: &mut String);
    fn delta(&mut self, reply: &Reply, index: usize, piece: Text<'_>, out: &mut String);
    fn close(&mut self, reply: &Reply, index: usize, out: &mut String);
    fn finish(&mut self, reply: &Reply, out: &mut String);
}

/// Opens a named event and its object, for the dialects that repeat the name as `type`.
pub struct Named<'a>(pub &'a str);

impl Put for Named<'_> {
    fn put(&self, out: &mut String) {
        put!(out, "event: ", self.0, "\ndata: {\"type\":", Text(self.0));
    }
}

/// Closes an event's object, and the event.
pub const END: &str = "}\n\n";

pub fn bad_reply(summary: impl Into<String>) -> Failure {
    Failure::new(Cause::BadReply, summary)
}
