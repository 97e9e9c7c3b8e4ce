//! An Anthropic message or its events.

use serde::Deserialize;

use crate::{
    policy::Failure,
    protocol::translate::{
        assembler::{Assembler, ReadReply, parse},
        json::{Json, Text},
        reply::{Stop, Tokens, bad_reply},
    },
};

#[derive(Default)]
pub struct Reader {
    /// The block of the call whose arguments are coming.
    open_call: Option<usize>,
    usage: Usage,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    stop_reason: Option<Text<'a>>,
    usage: Option<Json<'a>>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    message: Option<Message<'a>>,
    content_block: Option<Block<'a>>,
    delta: Option<Block<'a>>,
    usage: Option<Json<'a>>,
}

/// A block, or a delta.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    name: Option<Text<'a>>,
    input: Option<Json<'a>>,
    partial_json: Option<Json<'a>>,
    stop_reason: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
struct Usage {
    input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
}

impl ReadReply for Reader {
    fn whole(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure> {
        let message: Message<'_> = parse(json)?;
        for block in message.content.ok_or_else(|| bad_reply("a message with no content"))? {
            self.read_block(&block, into)?;
        }
        self.count(message.usage, into);
        read_stop(message.stop_reason, into)
    }

    fn event(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure> {
        let event: Event<'_> = parse(json)?;
        if event.kind.0 == "content_block_stop"
            && let Some(call) = self.open_call.take()
        {
            into.end_call(call);
        }
        self.count(event.usage.or(event.message.and_then(|message| message.usage)), into);
        let Some(block) = event.delta.or(event.content_block) else { return Ok(()) };
        self.read_block(&block, into)?;
        read_stop(block.stop_reason, into)
    }
}

impl Reader {
    fn read_block(&mut self, block: &Block<'_>, into: &mut Assembler) -> Result<(), Failure> {
        into.reasoning(block.thinking)?;
        into.text(block.text)?;
        if block.kind == Some(Text("tool_use")) {
            self.open_call = Some(into.call(block.name)?);
        }
        // In a stream, `input` is an empty object and the arguments follow.
        let arguments = block.partial_json.or(block.input.filter(|input| !input.is_empty()));
        self.open_call.map_or(Ok(()), |call| into.arguments(call, arguments))
    }

    /// Each count is a total so far, and an event may give only some of them.
    fn count(&mut self, usage: Option<Json<'_>>, into: &mut Assembler) {
        let Some(new) = usage.and_then(Json::parse::<Usage>) else { return };
        let merge = |known: &mut Option<u32>, new: Option<u32>| {
            *known = new.max(*known);
            u64::from(known.unwrap_or(0))
        };
        let known = &mut self.usage;
        let cached = merge(&mut known.cache_read_input_tokens, new.cache_read_input_tokens);
        let input = merge(&mut known.input_tokens, new.input_tokens)
            + merge(&mut known.cache_creation_input_tokens, new.cache_creation_input_tokens)
            + cached;
        let output = merge(&mut known.output_tokens, new.output_tokens);
        into.reply.tokens = Tokens { input, cached, output, reasoning: 0 };
    }
}

fn read_stop(reason: Option<Text<'_>>, into: &mut Assembler) -> Result<(), Failure> {
    match reason.unwrap_or_default().0 {
        "max_tokens" | "model_context_window_exceeded" => into.reply.stop = Stop::Length,
        "refusal" => into.reply.stop = Stop::Refusal,
        reason @ ("pause_turn" | "schema_enforcement_failed") => {
            return Err(bad_reply(format!("an answer that ended with {reason}")));
        }
        _ => {}
    }
    Ok(())
}
