//! A request for GigaChat.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::schema::flatten;
use crate::protocol::translate::{
    Draft, Outcome, Upload, chat,
    conversation::{
        Call, Choice, Conversation, Effort, Format, Image, Part, Strict, Turn, images, texts,
    },
    json::{Comma, Json, Optional, Paragraphs, Quoted, Text},
    malformed, schema, unsupported,
};

pub fn write_request(from: &Conversation<'_>, draft: &mut Draft<'_>) -> Outcome<chat::Reader> {
    if !from.stop.is_empty() {
        return unsupported("stop sequences");
    }
    // A temperature must be above 0, and `top_p: 0` is the way to ask for the likeliest token.
    let is_greedy = from.temperature == Some(0.0);
    put!(
        &mut draft.body,
        Optional("max_tokens", from.max_tokens),
        Optional("temperature", from.temperature.filter(|_| !is_greedy)),
        Optional("top_p", if is_greedy { Some(0.0) } else { from.top_p }),
        Optional("reasoning_effort", from.effort.filter(|it| *it >= Effort::Low).map(Effort::word)),
    );
    write_format(from.format, draft)?;
    write_functions(from, draft)?;

    draft.body.push_str(r#","messages":["#);
    if let Some(prompt) = from.system_prompt() {
        put!(&mut draft.body, r#"{"role":"system","content":"#, prompt, "}");
    }
    for turn in &from.turns {
        match turn {
            Turn::User(parts) => write_user(parts, draft)?,
            Turn::Assistant { texts, calls } => write_assistant(texts, calls, draft)?,
        }
    }
    draft.body.push(']');
    Ok(chat::Reader::default())
}

fn write_format(format: Format<'_>, draft: &mut Draft<'_>) -> Outcome {
    let (description, wanted) = match format {
        Format::Text => return Ok(()),
        Format::AnyJson => return unsupported("the output format json_object"),
        Format::Schema { description, schema, .. } => (description, schema),
    };
    let mut flat = flatten(wanted.json, draft)?;
    if let (Some(node), Some(text)) = (flat.as_object_mut(), description.and_then(Text::decode)) {
        schema::describe(node, &text);
    }
    put!(&mut draft.body, r#","response_format":{"type":"json_schema","schema":"#, flat);
    put!(&mut draft.body, r#","strict":"#, wanted.strict != Strict::No, "}");
    Ok(())
}

fn write_functions(from: &Conversation<'_>, draft: &mut Draft<'_>) -> Outcome {
    let choice = match (from.choice, &from.tools[..]) {
        (_, []) => return Ok(()),
        (Choice::Auto, _) => to_json!(Text("auto")),
        (Choice::None, _) => to_json!(Text("none")),
        (Choice::Named(name), _) => to_json!(r#"{"name":"#, name, "}"),
        (Choice::Required, [only]) => to_json!(r#"{"name":"#, only.name, "}"),
        (Choice::Required, _) => return unsupported("tool_choice required with several tools"),
    };
    put!(&mut draft.body, r#","function_call":"#, choice, r#","functions":["#);
    for tool in &from.tools {
        if tool.parameters.strict != Strict::No {
            draft.dropped.note("strict");
        }
        let parameters = flatten(tool.parameters.json, draft)?;
        put!(&mut draft.body, Comma, "{");
        tool.put_name_and_description(&mut draft.body);
        put!(&mut draft.body, r#","parameters":"#, parameters, "}");
    }
    draft.body.push(']');
    Ok(())
}

fn write_user(parts: &[Part<'_>], draft: &mut Draft<'_>) -> Outcome {
    let mut files = Vec::new();
    for image in images(parts) {
        let upload = upload(image)?;
        files.push(to_json!(Text(&upload.placeholder)));
        draft.uploads.push(upload);
    }
    put!(&mut draft.body, Comma, r#"{"role":"user","content":"#, Paragraphs(texts(parts)));
    put!(&mut draft.body, Optional("attachments", Some(files).filter(|it| !it.is_empty())), "}");
    Ok(())
}

fn upload(image: Image<'_>) -> Outcome<Upload> {
    let Image::Inline { media_type, base64 } = image else {
        return unsupported("an image given by URL");
    };
    // The type becomes a header of the upload.
    let media_type = media_type.decode().unwrap_or_default().replace("/jpg", "/jpeg");
    if !matches!(&*media_type, "image/jpeg" | "image/png" | "image/tiff" | "image/bmp") {
        return unsupported("an image that is not JPEG, PNG, TIFF or BMP");
    }
    let Some(bytes) = base64.decode().and_then(|text| BASE64_STANDARD.decode(&*text).ok()) else {
        return malformed("an image is not valid base64");
    };
    Ok(Upload { placeholder: uuid::Uuid::new_v4().to_string(), media_type, bytes })
}

/// A message holds one call, and its result comes next, so parallel calls are told in turn.
fn write_assistant(said: &[Text<'_>], calls: &[Call<'_>], draft: &mut Draft<'_>) -> Outcome {
    const ASSISTANT: &str = r#"{"role":"assistant","content":"#;
    let out = &mut draft.body;
    put!(out, Comma, ASSISTANT, Paragraphs(said.iter().copied()));
    if calls.is_empty() {
        out.push('}');
    }
    for (index, call) in calls.iter().enumerate() {
        if index > 0 {
            put!(out, ",", ASSISTANT, Text(""));
        }
        put!(out, r#","function_call":{"name":"#, call.name);
        put!(out, r#","arguments":"#, &*call.arguments.as_object(), "}}");
        put!(out, r#",{"role":"function","name":"#, call.name, r#","content":"#);
        write_result(call, out);
        out.push('}');
    }
    let shown: Vec<_> = calls.iter().flat_map(|it| images(&it.result)).map(Part::Image).collect();
    if shown.is_empty() { Ok(()) } else { write_user(&shown, draft) }
}

/// A result must be a JSON object, in a string.
fn write_result(call: &Call<'_>, out: &mut String) {
    let text = to_json!(Paragraphs(texts(&call.result)));
    if !call.has_failed && Json(&text).as_text().and_then(Text::decode_object).is_some() {
        return put!(out, text);
    }
    let key = Text(if call.has_failed { "error" } else { "result" });
    put!(out, Quoted(&to_json!("{", key, ":", text, "}")));
}
