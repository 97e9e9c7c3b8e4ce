//! A stored request as a conversation that a person can read, in any of the three APIs.

use maud::{Markup, html};
use serde_json::Value;

use crate::protocol::rewriting_bytes;

const MAX_TURNS: usize = 100;
const MAX_TURN_CHARS: usize = 20_000;
const MAX_JSON_CHARS: usize = 100_000;

pub fn render(request: &str) -> Markup {
    // Parsed, millions of small values would take gigabytes, so those stay one text.
    let parsed =
        rewriting_bytes(request.as_bytes(), 1).and_then(|_| serde_json::from_str(request).ok());
    let body: Value = parsed.unwrap_or_else(|| request.into());
    let turns = turns(&body);
    let skipped = turns.len().saturating_sub(MAX_TURNS);
    html! {
        @if skipped > 0 { p.quiet { (skipped) " earlier messages are left out." } }
        @for (role, text) in &turns[skipped..] {
            div.turn { p.eyebrow.quiet { (clipped(role, 40)) } pre { (clipped(text, MAX_TURN_CHARS)) } }
        }
        details open[turns.is_empty()] {
            summary { "As JSON" }
            pre.json { (clipped(&format!("{body:#}"), MAX_JSON_CHARS)) }
        }
    }
}

fn clipped(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}… [{} more bytes]", &text[..end], text.len() - end),
        None => text.into(),
    }
}

/// Each speaker, and what they said.
fn turns(body: &Value) -> Vec<(&str, String)> {
    let system = ["system", "instructions"].map(|name| ("system", text_of(&body[name])));
    let items = ["messages", "input"].into_iter().flat_map(|name| match &body[name] {
        Value::Array(items) => items.as_slice(),
        item => std::slice::from_ref(item),
    });
    let said = items.map(|item| match item["role"].as_str() {
        Some(role) => (role, lines([&item["content"], &item["tool_calls"]])),
        None => (item["type"].as_str().unwrap_or("user"), text_of(item)),
    });
    system.into_iter().chain(said).filter(|(_, text)| !text.is_empty()).collect()
}

/// Pictures and files are named; tool calls and their results are shown as they are.
fn text_of(content: &Value) -> String {
    let is_media =
        |kind: &&str| ["image", "file", "audio", "document"].iter().any(|it| kind.contains(it));
    match (content, content["text"].as_str(), content["type"].as_str().filter(is_media)) {
        (Value::Null, ..) => String::new(),
        (Value::String(text), ..) => text.clone(),
        (Value::Array(parts), ..) => lines(parts),
        (_, Some(text), _) => text.into(),
        (_, _, Some(kind)) => format!("[{kind}]"),
        _ => content.to_string(),
    }
}

fn lines<'a>(parts: impl IntoIterator<Item = &'a Value>) -> String {
    let texts: Vec<_> = parts.into_iter().map(text_of).filter(|text| !text.is_empty()).collect();
    texts.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_three_apis_read_alike() {
        let parts = |kind| json!([{"type": kind, "text": "Hi"}, {"type": "image", "data": "AAAA"}]);
        for body in [
            json!({"messages": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": parts("text")}]}),
            json!({"system": [{"type": "text", "text": "Be brief"}], "messages": [{"role": "user", "content": parts("text")}]}),
            json!({"instructions": "Be brief", "input": [{"role": "user", "content": parts("input_text")}]}),
            json!({"instructions": "Be brief", "input": "Hi\n[image]"}),
        ] {
            assert_eq!(
                turns(&body),
                [("system", "Be brief".into()), ("user", "Hi\n[image]".into())]
            );
        }
    }

    #[test]
    fn a_request_of_too_many_values_is_not_taken_apart() {
        let page =
            |values| render(&format!("{{\"input\": [{}0]}}", "0,".repeat(values))).into_string();
        assert!(page(10).contains("class=\"turn\""));
        assert!(!page(1_000_000).contains("class=\"turn\""));
    }

    #[test]
    fn a_long_text_says_how_much_is_missing() {
        assert_eq!(clipped("яблоко", 2), "яб… [8 more bytes]");
    }
}
