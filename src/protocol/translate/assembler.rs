//! Puts a [`Reply`] together from a whole answer or from a stream, and has it written as it grows.

use serde::Deserialize;

use super::{
    json::{Json, Quoted, Text},
    reply::{Block, Kind, Reply, Stop, WriteReply, bad_reply},
};
use crate::{
    policy::Failure,
    protocol::{split::count_values, sse::MAX_EVENT_BYTES},
};

/// More than a model writes in one answer. Each may take hundreds of bytes once it is read.
const MAX_VALUES: usize = 200_000;

/// Reads a provider's dialect.
pub trait ReadReply: Send + Sync {
    fn whole(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure>;
    fn event(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure>;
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
        let reply = Reply::new(model);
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
        match piece.as_text() {
            Some(text) => self.append(index, text),
            None => self.arguments(index, Some(Json(&to_json!(Quoted(piece.0))))),
        }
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

pub fn utf8(bytes: &[u8]) -> Result<&str, Failure> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| bad_reply("a reply that is not UTF-8"))
}

/// Leaves out serde's message, which can quote the answer.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Failure> {
    // A value takes two bytes at least, so most texts need no count.
    if json.len() > 2 * MAX_VALUES && count_values(json.as_bytes()) > MAX_VALUES {
        return Err(bad_reply(format!("a reply of over {MAX_VALUES} JSON values")));
    }
    Json(json).parse().ok_or_else(|| bad_reply("a reply in an unknown shape"))
}
