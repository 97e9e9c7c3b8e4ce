//! An answer for a Responses client.

use std::borrow::Cow;

use ahash::AHashSet;

use crate::{
    policy::Failure,
    protocol::translate::{
        json::{Comma, Json, Put, Text},
        object::Object,
        reply::{END, Kind, Named, Reply, Stop, Tokens, WriteReply},
    },
};

pub struct Writer {
    /// The names, as JSON strings, of the tools that the provider was offered as functions of `input`.
    pub custom_tools: AHashSet<String>,
    /// The members that a response must repeat from its request.
    echo: String,
    /// The members that tell which item, and which part of it, an event is about.
    place: String,
    sequence: usize,
}

impl Writer {
    pub fn echoing(request: &Object<'_>) -> Self {
        let mut echo = String::new();
        let defaults =
            [("tools", "[]"), ("tool_choice", "\"auto\""), ("parallel_tool_calls", "true")];
        for (key, default) in defaults {
            put!(&mut echo, ",", Text(key), ":", request.get(key).map_or(default, |it| it.0));
        }
        // A line break would end an event, and in JSON it can only stand between values.
        if memchr::memchr2(b'\n', b'\r', echo.as_bytes()).is_some() {
            echo.retain(|character| !matches!(character, '\n' | '\r'));
        }
        Self { custom_tools: AHashSet::new(), echo, place: String::new(), sequence: 0 }
    }

    fn item<'a>(&self, reply: &'a Reply, index: usize, is_done: bool) -> Item<'a> {
        Item { reply, index, is_done, is_custom: self.is_custom(&reply.blocks[index].kind) }
    }

    fn is_custom(&self, kind: &Kind) -> bool {
        matches!(kind, Kind::Call { name, .. } if self.custom_tools.contains(name))
    }

    fn begin_event(&mut self, name: &str, out: &mut String) {
        put!(out, Named(name), r#","sequence_number":"#, self.sequence);
        self.sequence += 1;
    }

    fn part_event(&mut self, name: &str, key: &str, value: impl Put, out: &mut String) {
        self.begin_event(name, out);
        put!(out, self.place, ",", Text(key), ":", value);
        if name.starts_with("response.output_text") {
            out.push_str(r#","logprobs":[]"#);
        }
        out.push_str(END);
    }

    fn item_event(&mut self, name: &str, item: Item<'_>, out: &mut String) {
        self.begin_event(name, out);
        put!(out, r#","output_index":"#, item.index, r#","item":"#, item, END);
    }

    fn write_head(&self, reply: &Reply, status: &str, out: &mut String) {
        put!(out, r#"{"id":"#, reply.id("resp", 0), r#","object":"response","created_at":"#);
        put!(out, reply.created, r#","status":"#, Text(status), r#","model":"#, reply.model);
        put!(out, r#","store":false,"error":null"#, self.echo, r#","output":["#);
    }

    fn write_response(&self, reply: &Reply, out: &mut String) {
        self.write_head(reply, status(reply.stop), out);
        for index in 0..reply.blocks.len() {
            put!(out, Comma, self.item(reply, index, true));
        }
        let details = match reply.stop {
            Stop::Done | Stop::ToolCalls => "null",
            Stop::Length => r#"{"reason":"max_output_tokens"}"#,
            Stop::Refusal => r#"{"reason":"content_filter"}"#,
        };
        let Tokens { input, cached, output, reasoning } = reply.tokens;
        put!(out, r#"],"incomplete_details":"#, details, r#","usage":{"input_tokens":"#, input);
        put!(out, r#","input_tokens_details":{"cache_write_tokens":0,"cached_tokens":"#, cached);
        put!(out, r#"},"output_tokens":"#, output);
        put!(out, r#","output_tokens_details":{"reasoning_tokens":"#, reasoning);
        put!(out, r#"},"total_tokens":"#, reply.tokens.total(), "}}");
    }
}

impl WriteReply for Writer {
    fn whole(&self, reply: &Reply, out: &mut String) -> Result<(), Failure> {
        self.write_response(reply, out);
        Ok(())
    }

    fn start(&mut self, reply: &Reply, out: &mut String) {
        for name in ["response.created", "response.in_progress"] {
            self.begin_event(name, out);
            out.push_str(r#","response":"#);
            self.write_head(reply, "in_progress", out);
            put!(out, r#"],"incomplete_details":null,"usage":null}"#, END);
        }
    }

    fn open(&mut self, reply: &Reply, index: usize, out: &mut String) {
        let item = self.item(reply, index, false);
        self.place = to_json!(r#","item_id":"#, item.id(), r#","output_index":"#, index);
        self.item_event("response.output_item.added", item, out);
        let kind = &reply.blocks[index].kind;
        let (name, part_index) = match kind {
            Kind::Text => ("response.content_part.added", r#","content_index":0"#),
            Kind::Reasoning => ("response.reasoning_summary_part.added", r#","summary_index":0"#),
            Kind::Call { .. } => return,
        };
        self.place.push_str(part_index);
        self.part_event(name, "part", Part(kind, Text("")), out);
    }

    fn delta(&mut self, reply: &Reply, index: usize, piece: Text<'_>, out: &mut String) {
        let name = match &reply.blocks[index].kind {
            // Its input is inside JSON, which is read once it is whole.
            kind if self.is_custom(kind) => return,
            Kind::Text => "response.output_text.delta",
            Kind::Reasoning => "response.reasoning_summary_text.delta",
            Kind::Call { .. } => "response.function_call_arguments.delta",
        };
        self.part_event(name, "delta", piece, out);
    }

    fn close(&mut self, reply: &Reply, index: usize, out: &mut String) {
        let (kind, text) = (&reply.blocks[index].kind, reply.blocks[index].content());
        let part = Part(kind, text);
        match kind {
            Kind::Text => {
                self.part_event("response.output_text.done", "text", text, out);
                self.part_event("response.content_part.done", "part", part, out);
            }
            Kind::Reasoning => {
                self.part_event("response.reasoning_summary_text.done", "text", text, out);
                self.part_event("response.reasoning_summary_part.done", "part", part, out);
            }
            Kind::Call { .. } if self.is_custom(kind) => {
                let input = custom_input(text);
                self.part_event("response.custom_tool_call_input.delta", "delta", &input, out);
                self.part_event("response.custom_tool_call_input.done", "input", &input, out);
            }
            Kind::Call { name, .. } => {
                put!(&mut self.place, r#","name":"#, name);
                self.part_event("response.function_call_arguments.done", "arguments", text, out);
            }
        }
        self.item_event("response.output_item.done", self.item(reply, index, true), out);
    }

    fn finish(&mut self, reply: &Reply, out: &mut String) {
        self.begin_event(&format!("response.{}", status(reply.stop)), out);
        out.push_str(r#","response":"#);
        self.write_response(reply, out);
        out.push_str(END);
    }
}

fn status(stop: Stop) -> &'static str {
    if matches!(stop, Stop::Done | Stop::ToolCalls) { "completed" } else { "incomplete" }
}

/// As a JSON string. Arguments of another shape go to the tool as they are, for it to judge.
fn custom_input(arguments: Text<'_>) -> String {
    let json = arguments.decode_object().unwrap_or(Cow::Borrowed("{}"));
    let input = Object::of(Json(&json)).and_then(|it| it.get("input")?.as_text());
    to_json!(input.unwrap_or(arguments))
}

struct Item<'a> {
    reply: &'a Reply,
    index: usize,
    is_done: bool,
    is_custom: bool,
}

impl Item<'_> {
    fn id(&self) -> String {
        let prefix = match self.reply.blocks[self.index].kind {
            Kind::Text => "msg",
            Kind::Reasoning => "rs",
            Kind::Call { .. } if self.is_custom => "ctc",
            Kind::Call { .. } => "fc",
        };
        self.reply.id(prefix, self.index)
    }
}

impl Put for Item<'_> {
    fn put(&self, out: &mut String) {
        let Self { reply, index, is_done, is_custom } = *self;
        let block = &reply.blocks[index];
        let status = Text(match is_done {
            false => "in_progress",
            true if index + 1 == reply.blocks.len() => status(reply.stop),
            true => "completed",
        });
        let parts = Vec::from_iter(is_done.then(|| Part(&block.kind, block.content())));
        put!(out, r#"{"id":"#, self.id());
        match &block.kind {
            Kind::Text => {
                put!(out, r#","type":"message","role":"assistant","status":"#, status);
                put!(out, r#","content":"#, parts);
            }
            Kind::Reasoning => put!(out, r#","type":"reasoning","summary":"#, parts),
            Kind::Call { name, .. } => {
                let arguments = if is_done { block.content() } else { Text("") };
                put!(
                    out,
                    r#","status":"#,
                    status,
                    r#","call_id":"#,
                    reply.short_id(index),
                    r#","name":"#,
                    name
                );
                if is_custom {
                    put!(out, r#","type":"custom_tool_call","input":"#, custom_input(arguments));
                } else {
                    put!(out, r#","type":"function_call","arguments":"#, arguments);
                }
            }
        }
        out.push('}');
    }
}

struct Part<'a>(&'a Kind, Text<'a>);

impl Put for Part<'_> {
    fn put(&self, out: &mut String) {
        let kind = match self.0 {
            Kind::Reasoning => r#""summary_text""#,
            _ => r#""output_text","annotations":[]"#,
        };
        put!(out, r#"{"type":"#, kind, r#","text":"#, self.1, "}");
    }
}
