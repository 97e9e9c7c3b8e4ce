//! An answer in no vendor's dialect, put together from a whole reply or from a stream.

use std::borrow::Cow;

use serde::Deserialize;

use super::{
    MARK,
    json::{Json, Put, Quoted, Text},
};
use crate::{
    policy::{Cause, Failure},
    protocol::sse::MAX_EVENT_BYTES,
};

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
    content: String,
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
    fn is_unfinished(&self) -> bool {
        self.is_call() && self.content().decode_object().is_none()
    }
}

/// Reads a provider's dialect.
pub trait ReadReply: Send + Sync {
    fn whole(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure>;
    fn event(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure>;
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

pub struct Assembler {
    pub reply: Reply,
    writer: Box<dyn WriteReply>,
    streamed: bool,
    /// The block that the client is being sent. Those after it are held back until the end.
    live: Option<usize>,
    calls: usize,
    size: usize,
    events: String,
}

impl Assembler {
    pub fn new(model: &str, writer: Box<dyn WriteReply>, streamed: bool) -> Self {
        let reply = Reply {
            serial: fastrand::u64(..),
            created: jiff::Timestamp::now().as_second(),
            model: to_json!(Quoted(model)),
            blocks: Vec::new(),
            stop: Stop::Done,
            tokens: Tokens::default(),
        };
        Self { reply, writer, streamed, live: None, calls: 0, size: 0, events: String::new() }
    }

    pub fn text(&mut self, piece: Option<Text<'_>>) -> Result<(), Failure> {
        self.prose(Kind::Text, piece.unwrap_or_default())
    }

    pub fn reasoning(&mut self, piece: Option<Text<'_>>) -> Result<(), Failure> {
        let shown = piece.filter(|_| self.writer.shows_reasoning());
        self.prose(Kind::Reasoning, shown.unwrap_or_default())
    }

    fn prose(&mut self, kind: Kind, piece: Text<'_>) -> Result<(), Failure> {
        if piece.0.is_empty() {
            return Ok(());
        }
        if self.reply.blocks.last().is_none_or(|block| block.kind != kind) {
            self.begin(kind)?;
        }
        self.append(self.reply.blocks.len() - 1, piece)
    }

    /// Returns the block to append the arguments to.
    pub fn call(&mut self, name: Option<Text<'_>>) -> Result<usize, Failure> {
        let name = name.filter(|name| !name.is_blank());
        let name = to_json!(name.ok_or_else(|| bad_reply("a tool call with no name"))?);
        self.grow(name.len())?;
        self.begin(Kind::Call { number: self.calls, name })?;
        self.calls += 1;
        Ok(self.reply.blocks.len() - 1)
    }

    /// Takes a piece of a string, or a whole object.
    pub fn arguments(&mut self, index: usize, piece: Option<Json<'_>>) -> Result<(), Failure> {
        let Some(piece) = piece else { return Ok(()) };
        let quoted: Cow<'_, str> =
            piece.as_text().map_or_else(|| to_json!(Quoted(piece.0)).into(), |_| piece.0.into());
        self.append(index, Json(&quoted).as_text().unwrap_or_default())
    }

    /// For a provider that says when a call is over: one that got no arguments has none.
    pub fn end_call(&mut self, index: usize) {
        let block = &mut self.reply.blocks[index];
        if block.is_call() && block.content().is_blank() {
            block.content.push_str("{}");
            if self.live == Some(index) {
                self.writer.delta(&self.reply, index, Text("{}"), &mut self.events);
            }
        }
    }

    fn begin(&mut self, kind: Kind) -> Result<(), Failure> {
        self.grow(size_of::<Block>())?;
        let index = self.reply.blocks.len();
        self.reply.blocks.push(Block { kind, content: String::new() });
        let is_next = |live: usize| live + 1 == index && !self.reply.blocks[live].is_unfinished();
        if self.streamed && self.live.is_none_or(is_next) {
            self.go_live(index);
        }
        Ok(())
    }

    fn go_live(&mut self, index: usize) {
        self.leave_live();
        self.live = Some(index);
        self.writer.open(&self.reply, index, &mut self.events);
    }

    fn leave_live(&mut self) {
        match self.live {
            Some(live) => self.writer.close(&self.reply, live, &mut self.events),
            None => self.writer.start(&self.reply, &mut self.events),
        }
    }

    fn append(&mut self, index: usize, piece: Text<'_>) -> Result<(), Failure> {
        if self.live.is_some_and(|live| index < live) {
            let excess = || bad_reply("arguments for a tool call that had ended");
            return piece.is_blank().then_some(()).ok_or_else(excess);
        }
        self.grow(piece.0.len())?;
        self.reply.blocks[index].content.push_str(piece.0);
        if self.live == Some(index) && !piece.0.is_empty() {
            self.writer.delta(&self.reply, index, piece, &mut self.events);
        }
        Ok(())
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Failure> {
        self.size += bytes;
        let too_large = || bad_reply(format!("an answer of over {} MiB", MAX_EVENT_BYTES >> 20));
        (self.size <= MAX_EVENT_BYTES).then_some(()).ok_or_else(too_large)
    }

    fn settle(&mut self) {
        (0..self.reply.blocks.len()).for_each(|index| self.end_call(index));
        // Some servers say `stop` after a call, and agents would then not run it.
        if self.reply.stop == Stop::Done && self.calls > 0 {
            self.reply.stop = Stop::ToolCalls;
        }
    }

    pub fn whole(&mut self) -> Result<Vec<u8>, Failure> {
        self.settle();
        let mut out = String::with_capacity(self.size + 512);
        self.writer.whole(&self.reply, &mut out)?;
        Ok(out.into_bytes())
    }

    pub fn finish(&mut self) {
        self.settle();
        for index in self.live.map_or(0, |live| live + 1)..self.reply.blocks.len() {
            self.go_live(index);
            let held = self.reply.blocks[index].content();
            self.writer.delta(&self.reply, index, held, &mut self.events);
        }
        self.leave_live();
        self.writer.finish(&self.reply, &mut self.events);
    }

    pub fn take_events(&mut self) -> Vec<u8> {
        // A copy of the right size costs less than growing a new buffer for every token.
        let events = self.events.as_bytes().to_vec();
        self.events.clear();
        events
    }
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

pub fn utf8(bytes: &[u8]) -> Result<&str, Failure> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| bad_reply("a reply that is not UTF-8"))
}

/// Leaves out serde's message, which can quote the answer.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Failure> {
    Json(json).parse().ok_or_else(|| bad_reply("a reply in an unknown shape"))
}
