//! A request for Anthropic.

use super::{read_reply::Reader, schema};
use crate::protocol::translate::{
    Draft, Outcome,
    conversation::{Call, Choice, Conversation, Effort, Format, Image, Part, Strict, Turn},
    json::{Comma, Optional, Text},
    unsupported,
};

/// The API requires a limit.
const DEFAULT_MAX_TOKENS: u64 = 16_384;
const MIN_THINKING_BUDGET: u64 = 1024;
const MAX_STRICT_TOOLS: usize = 20;
const MAX_IMAGE_BYTES: usize = 10 << 20;

/// Models up to 4.5 think on a budget. Later ones refuse that, and take an effort.
const BUDGET_MODELS: [&str; 5] = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025"];

pub fn write_request(from: &Conversation<'_>, draft: &mut Draft<'_>) -> Outcome<Reader> {
    if from.stop.iter().any(|stop| stop.is_blank()) {
        return unsupported("a stop sequence of only whitespace");
    }
    let max_tokens = from.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    let takes_budget =
        draft.model.contains("claude") && BUDGET_MODELS.iter().any(|it| draft.model.contains(it));
    let thinking = thinking(from, takes_budget, max_tokens);
    if takes_budget && thinking.is_none() && from.effort >= Some(Effort::Low) {
        draft.dropped.note("reasoning_effort");
    }
    write_sampling(from, thinking.is_some(), draft);
    put!(
        &mut draft.body,
        r#","max_tokens":"#,
        max_tokens,
        Optional("thinking", thinking),
        Optional("stop_sequences", Some(&from.stop).filter(|stop| !stop.is_empty())),
        Optional("system", from.system_prompt()),
    );
    write_output_config(from.format, from.effort.filter(|_| !takes_budget), draft)?;
    write_tools(from, draft);
    write_turns(&from.turns, &mut draft.body)?;
    Ok(Reader::default())
}

fn thinking(from: &Conversation<'_>, takes_budget: bool, max_tokens: u64) -> Option<String> {
    let wanted = match from.effort? {
        _ if matches!(from.choice, Choice::Required | Choice::Named(_)) => return None,
        Effort::None | Effort::Minimal => return None,
        _ if !takes_budget => return Some(r#"{"type":"adaptive"}"#.into()),
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16_384,
    };
    // On a budget, a tool loop needs the signed block that began it, and no other dialect keeps it.
    let mut recent = from.turns.iter().rev().take(2);
    let is_in_tool_loop =
        recent.any(|turn| matches!(turn, Turn::Assistant { calls, .. } if !calls.is_empty()));
    let budget = (max_tokens / 2).min(wanted);
    (budget >= MIN_THINKING_BUDGET && !is_in_tool_loop)
        .then(|| to_json!(r#"{"type":"enabled","budget_tokens":"#, budget, "}"))
}

/// Thinking allows neither setting, and several models refuse the two together.
fn write_sampling(from: &Conversation<'_>, thinks: bool, draft: &mut Draft<'_>) {
    let mut has_room = !thinks;
    for (name, value) in [("temperature", from.temperature), ("top_p", from.top_p)] {
        // 1 is the default of both, and the highest value.
        let Some(value) = value.filter(|value| *value != 1.0) else { continue };
        if has_room && value < 1.0 {
            put!(&mut draft.body, Optional(name, Some(value)));
            has_room = false;
        } else {
            draft.dropped.note(name);
        }
    }
}

fn write_output_config(
    format: Format<'_>,
    effort: Option<Effort>,
    draft: &mut Draft<'_>,
) -> Outcome {
    let schema = match format {
        Format::Text if effort.is_none() => return Ok(()),
        Format::Text => None,
        Format::AnyJson => return unsupported("the output format json_object"),
        Format::Schema { description, schema, .. } => {
            Some(schema::for_output(schema.json, description, draft)?)
        }
    };
    let out = &mut draft.body;
    out.push_str(r#","output_config":{"#);
    if let Some(effort) = effort {
        put!(out, r#""effort":"#, if effort < Effort::Low { Effort::Low } else { effort }.word());
    }
    if let Some(schema) = schema {
        put!(out, Comma, r#""format":{"type":"json_schema","schema":"#, schema, "}");
    }
    out.push('}');
    Ok(())
}

fn write_tools(from: &Conversation<'_>, draft: &mut Draft<'_>) {
    if from.tools.is_empty() {
        return;
    }
    let out = &mut draft.body;
    out.push_str(r#","tools":["#);
    for (index, tool) in from.tools.iter().enumerate() {
        put!(out, Comma, "{");
        tool.put_name_and_description(out);
        if tool.parameters.strict != Strict::No {
            if index < MAX_STRICT_TOOLS && schema::is_plain(tool.parameters.json) {
                out.push_str(r#","strict":true"#);
            } else {
                draft.dropped.note("strict");
            }
        }
        out.push_str(r#","input_schema":"#);
        schema::write_input(tool.parameters.json, out);
        out.push('}');
    }
    out.push_str(r#"],"tool_choice":{"type":"#);
    match from.choice {
        Choice::Auto => put!(out, Text("auto")),
        Choice::None => put!(out, Text("none")),
        Choice::Required => put!(out, Text("any")),
        Choice::Named(name) => put!(out, r#""tool","name":"#, name),
    }
    let is_serial = from.one_call_at_a_time && from.choice != Choice::None;
    put!(out, Optional("disable_parallel_tool_use", is_serial.then_some(true)), "}");
}

/// Writes blocks, and starts a message wherever the role changes.
struct Messages<'a> {
    out: &'a mut String,
    role: Option<&'static str>,
}

impl Messages<'_> {
    fn next_block(&mut self, role: &'static str) -> &mut String {
        if self.role != Some(role) {
            let close = if self.role.replace(role).is_some() { "]}," } else { "" };
            put!(self.out, close, r#"{"role":"#, Text(role), r#","content":["#);
        }
        put!(self.out, Comma);
        self.out
    }
}

fn write_turns(turns: &[Turn<'_>], out: &mut String) -> Outcome {
    out.push_str(r#","messages":["#);
    let mut messages = Messages { out, role: None };
    for turn in turns {
        match turn {
            Turn::User(parts) => {
                filled(parts).try_for_each(|part| write_part(part, messages.next_block("user")))?;
            }
            Turn::Assistant { texts, calls } => {
                for text in texts {
                    write_part(&Part::Text(*text), messages.next_block("assistant"))?;
                }
                calls.iter().for_each(|call| write_call(call, messages.next_block("assistant")));
                calls
                    .iter()
                    .try_for_each(|call| write_result(call, messages.next_block("user")))?;
            }
        }
    }
    if messages.role != Some("user") {
        return unsupported(
            "a conversation that does not end with a user message or a tool result",
        );
    }
    out.push_str("]}]");
    Ok(())
}

/// A blank text block is refused.
fn filled<'a>(parts: &'a [Part<'a>]) -> impl Iterator<Item = &'a Part<'a>> {
    parts.iter().filter(|part| !matches!(part, Part::Text(text) if text.is_blank()))
}

fn write_call(call: &Call<'_>, out: &mut String) {
    put!(out, r#"{"type":"tool_use","id":"#, call.id, r#","name":"#, call.name);
    put!(out, r#","input":"#, &*call.arguments.as_object(), "}");
}

fn write_result(call: &Call<'_>, out: &mut String) -> Outcome {
    put!(out, r#"{"type":"tool_result","tool_use_id":"#, call.id);
    put!(out, Optional("is_error", call.has_failed.then_some(true)));
    if filled(&call.result).next().is_some() {
        out.push_str(r#","content":["#);
        for part in filled(&call.result) {
            put!(out, Comma);
            write_part(part, out)?;
        }
        out.push(']');
    }
    out.push('}');
    Ok(())
}

fn write_part(part: &Part<'_>, out: &mut String) -> Outcome {
    match part {
        Part::Text(text) => put!(out, r#"{"type":"text","text":"#, text, "}"),
        Part::Image(Image::Url(url)) => {
            put!(out, r#"{"type":"image","source":{"type":"url","url":"#, url, "}}");
        }
        Part::Image(Image::Inline { media_type, base64 }) => {
            let media_type = match media_type.decode().unwrap_or_default().as_ref() {
                "image/jpeg" | "image/jpg" => "image/jpeg",
                "image/png" => "image/png",
                "image/gif" => "image/gif",
                "image/webp" => "image/webp",
                _ => return unsupported("an image that is not JPEG, PNG, GIF or WebP"),
            };
            if base64.0.len() > MAX_IMAGE_BYTES {
                return unsupported(format!("an image of over {} MiB", MAX_IMAGE_BYTES >> 20));
            }
            put!(out, r#"{"type":"image","source":{"type":"base64","media_type":"#);
            put!(out, Text(media_type), r#","data":"#, base64, "}}");
        }
    }
    Ok(())
}
