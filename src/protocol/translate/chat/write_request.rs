//! A request for an OpenAI-compatible provider.

use serde_json::Value;

use super::Reader;
use crate::protocol::translate::{
    Draft, Dropped, Outcome,
    conversation::{
        Call, Choice, Conversation, Effort, Format, Image, Part, Schema, Strict, Turn, images,
        texts,
    },
    json::{Comma, Optional, Paragraphs, Text},
    schema, unsupported,
};

/// Gemini refuses a call without its signature, and documents this value for calls it did not make.
const NOT_FROM_GEMINI: &str =
    r#","extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

pub fn write_request(
    from: &Conversation<'_>,
    limit_name: &'static str,
    draft: &mut Draft<'_>,
) -> Outcome<Reader> {
    if from.stop.len() > 4 {
        return unsupported("more than 4 stop sequences");
    }
    let Draft { body: out, dropped, .. } = draft;
    put!(
        out,
        Optional("stream_options", draft.streamed.then_some(r#"{"include_usage":true}"#)),
        Optional(limit_name, from.max_tokens),
        Optional("temperature", from.temperature),
        Optional("top_p", from.top_p),
        Optional("stop", Some(&from.stop).filter(|stop| !stop.is_empty())),
        Optional("reasoning_effort", from.effort.map(Effort::word)),
    );
    write_format(from.format, out, dropped)?;
    write_tools(from, out, dropped)?;

    out.push_str(r#","messages":["#);
    if let Some(prompt) = from.system_prompt() {
        put!(out, r#"{"role":"system","content":"#, prompt, "}");
    }
    for turn in &from.turns {
        match turn {
            Turn::User(parts) => write_user(parts, out),
            Turn::Assistant { texts, calls } => {
                write_assistant(texts, calls, draft.model, out);
                write_results(calls, out);
            }
        }
    }
    out.push(']');
    Ok(Reader::default())
}

fn write_format(format: Format<'_>, out: &mut String, dropped: &mut Dropped) -> Outcome {
    match format {
        Format::Text => {}
        Format::AnyJson => out.push_str(r#","response_format":{"type":"json_object"}"#),
        Format::Schema { name, description, schema } => put!(
            out,
            r#","response_format":{"type":"json_schema","json_schema":{"name":"#,
            name.unwrap_or(Text("output")),
            Optional("description", description),
            Optional("strict", strict(schema, dropped)?),
            r#","schema":"#,
            schema.json,
            "}}",
        ),
    }
    Ok(())
}

/// OpenAI refuses to be strict about a schema with an optional property or an open object.
fn strict(schema: Schema<'_>, dropped: &mut Dropped) -> Outcome<Option<bool>> {
    if schema.strict != Strict::Yes {
        return Ok((schema.strict == Strict::AllRequired).then_some(true));
    }
    let mut fits = true;
    schema::visit(&mut schema::parse(schema.json)?, &mut |node| {
        let properties = node.get("properties").and_then(Value::as_object).map_or(0, |it| it.len());
        let required = node.get("required").and_then(Value::as_array).map_or(0, Vec::len);
        let is_closed = node.get("additionalProperties") == Some(&Value::Bool(false));
        fits &= !schema::is_object(node) || (is_closed && required == properties);
        fits &= !node.contains_key("allOf");
        Ok(())
    })?;
    if !fits {
        dropped.note("strict");
    }
    Ok(fits.then_some(true))
}

fn write_tools(from: &Conversation<'_>, out: &mut String, dropped: &mut Dropped) -> Outcome {
    if from.tools.is_empty() {
        return Ok(());
    }
    out.push_str(r#","tools":["#);
    for tool in &from.tools {
        put!(out, Comma, r#"{"type":"function","function":{"#);
        tool.put_name_and_description(out);
        put!(out, Optional("strict", strict(tool.parameters, dropped)?));
        put!(out, r#","parameters":"#, tool.parameters.json, "}}");
    }
    put!(out, "]", Optional("parallel_tool_calls", from.one_call_at_a_time.then_some(false)));
    match from.choice {
        Choice::Auto => {}
        Choice::None => out.push_str(r#","tool_choice":"none""#),
        Choice::Required => out.push_str(r#","tool_choice":"required""#),
        Choice::Named(name) => {
            put!(out, r#","tool_choice":{"type":"function","function":{"name":"#, name, "}}");
        }
    }
    Ok(())
}

fn write_user(parts: &[Part<'_>], out: &mut String) {
    put!(out, Comma, r#"{"role":"user","content":"#);
    // Servers for text models take only a string.
    if images(parts).next().is_none() {
        return put!(out, Paragraphs(texts(parts)), "}");
    }
    out.push('[');
    for part in parts {
        match part {
            Part::Text(text) => put!(out, Comma, r#"{"type":"text","text":"#, text, "}"),
            Part::Image(image) => {
                put!(out, Comma, r#"{"type":"image_url","image_url":{"url":"#);
                match image {
                    Image::Url(url) => put!(out, url),
                    Image::Inline { media_type, base64 } => {
                        put!(out, "\"data:", media_type.0, ";base64,", base64.0, "\"");
                    }
                }
                out.push_str("}}");
            }
        }
    }
    out.push_str("]}");
}

fn write_assistant(texts: &[Text<'_>], calls: &[Call<'_>], model: &str, out: &mut String) {
    put!(out, Comma, r#"{"role":"assistant","content":"#, Paragraphs(texts.iter().copied()));
    // DeepSeek's thinking mode refuses an assistant message that has no reasoning.
    put!(out, Optional("reasoning_content", model.starts_with("deepseek-").then_some(Text(" "))));
    if !calls.is_empty() {
        let call_extra = if model.contains("gemini") { NOT_FROM_GEMINI } else { "" };
        out.push_str(r#","tool_calls":["#);
        for call in calls {
            put!(out, Comma, r#"{"id":"#, call.id, call_extra);
            put!(out, r#","type":"function","function":{"name":"#, call.name, r#","arguments":"#);
            call.arguments.put_as_string(out);
            out.push_str("}}");
        }
        out.push(']');
    }
    out.push('}');
}

/// A tool message holds only text, so the images of the results follow in a user message.
fn write_results(calls: &[Call<'_>], out: &mut String) {
    let mut shown = Vec::new();
    for call in calls {
        let failure = call.has_failed.then_some(Text("The tool failed."));
        let has_images = images(&call.result).next().is_some();
        let pointer = has_images.then_some(Text("The images are in the next user message."));
        let content = Paragraphs(failure.into_iter().chain(texts(&call.result)).chain(pointer));
        put!(out, r#",{"role":"tool","tool_call_id":"#, call.id, r#","content":"#, content, "}");
        shown.extend(images(&call.result).map(Part::Image));
    }
    if !shown.is_empty() {
        write_user(&shown, out);
    }
}
