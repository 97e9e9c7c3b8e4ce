//! A chat completion or its chunks, with the variations of compatible servers and of GigaChat.

use ahash::AHashMap;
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
    /// By the provider's index: the call's id there, and its block here.
    calls: AHashMap<u64, (String, usize)>,
}

#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Json<'a>>,
    x_groq: Option<Groq<'a>>,
}

#[derive(Deserialize)]
struct Groq<'a> {
    #[serde(borrow)]
    usage: Option<Json<'a>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Message<'a>>,
    message: Option<Message<'a>>,
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Json<'a>>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Json<'a>>,
    tool_calls: Option<Vec<Call<'a>>>,
    function_call: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    arguments: Option<Json<'a>>,
}

/// Mistral's content can be a list of these.
#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thinking: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    /// GigaChat counts these apart from `prompt_tokens`.
    precached_prompt_tokens: Option<u32>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u32>,
    reasoning_tokens: Option<u32>,
}

impl ReadReply for Reader {
    fn whole(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure> {
        self.read(json, true, into)
    }

    fn event(&mut self, json: &str, into: &mut Assembler) -> Result<(), Failure> {
        self.read(json, false, into)
    }
}

impl Reader {
    fn read(&mut self, json: &str, is_whole: bool, into: &mut Assembler) -> Result<(), Failure> {
        let completion: Completion<'_> = parse(json)?;
        // Odd usage must not spoil a good answer.
        let usage = completion.usage.or(completion.x_groq.and_then(|groq| groq.usage));
        if let Some(usage) = usage.and_then(Json::parse) {
            into.reply.tokens = tokens(usage);
        }
        let Some(choice) = completion.choices.into_iter().flatten().next() else {
            return if is_whole { Err(bad_reply("a reply with no choices")) } else { Ok(()) };
        };
        if let Some(message) = if is_whole { choice.message } else { choice.delta } {
            read_prose(&message, into)?;
            for call in message.tool_calls.into_iter().flatten() {
                if is_whole {
                    self.calls.clear();
                }
                self.read_call(call, into)?;
            }
            if let function @ Some(_) = message.function_call {
                self.read_call(Call { index: None, id: None, function }, into)?;
            }
        }
        match choice.finish_reason.unwrap_or_default().0 {
            "length" | "model_length" => into.reply.stop = Stop::Length,
            "content_filter" | "blacklist" => into.reply.stop = Stop::Refusal,
            _ => {}
        }
        Ok(())
    }

    fn read_call(&mut self, call: Call<'_>, into: &mut Assembler) -> Result<(), Failure> {
        let (index, id) = (call.index.unwrap_or(0), call.id.unwrap_or_default().0);
        let function = call.function.unwrap_or_default();
        // Some servers give every call the same index, or the same id as well, and others repeat
        // the name in each piece.
        let goes_on = |known: &str, block: usize| {
            let Some(name) = function.name.filter(|name| !name.is_blank()) else { return true };
            let takes = into.reply.blocks[block].can_go_on_with(name, function.arguments);
            (id.is_empty() || id == known) && takes
        };
        let block = match self.calls.get(&index) {
            Some((known, block)) if goes_on(known, *block) => *block,
            _ => {
                let block = into.call(function.name)?;
                self.calls.insert(index, (id.to_owned(), block));
                block
            }
        };
        into.arguments(block, function.arguments)
    }
}

fn read_prose(message: &Message<'_>, into: &mut Assembler) -> Result<(), Failure> {
    into.reasoning(message.reasoning_content.or(message.reasoning.and_then(Json::as_text)))?;
    match message.content {
        Some(list) if list.as_text().is_none() => {
            for part in parse::<Vec<Part<'_>>>(list.0)? {
                part.thinking.iter().flatten().try_for_each(|it| into.reasoning(it.text))?;
                into.text(part.text)?;
            }
        }
        content => into.text(content.and_then(Json::as_text))?,
    }
    if message.refusal.is_some_and(|refusal| !refusal.0.is_empty()) {
        into.reply.stop = Stop::Refusal;
    }
    into.text(message.refusal)
}

fn tokens(usage: Usage) -> Tokens {
    let count = |tokens: Option<u32>| u64::from(tokens.unwrap_or(0));
    let precached = count(usage.precached_prompt_tokens);
    Tokens {
        input: count(usage.prompt_tokens) + precached,
        cached: count(usage.prompt_tokens_details.and_then(|it| it.cached_tokens)) + precached,
        output: count(usage.completion_tokens),
        reasoning: count(usage.completion_tokens_details.and_then(|it| it.reasoning_tokens)),
    }
}
