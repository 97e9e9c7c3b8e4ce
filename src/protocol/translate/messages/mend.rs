//! Makes a history in which other vendors have answered acceptable to Anthropic.

use super::UNSIGNED;
use crate::protocol::translate::{MARK, json::Text, object::Object};

pub fn mend(mut request: Object<'_>) -> Option<String> {
    let messages = Object::list(request.get("messages")?)?;
    let (mut kept, mut is_mended) = (Vec::new(), false);
    // A turn runs from a user's message through all the tool calls and results that follow it.
    let mut turn_began_elsewhere = None;
    for message in messages {
        let mut blocks = message.get("content").and_then(Object::list).unwrap_or_default();
        if message.word("role") == "assistant" {
            let is_translated = blocks.iter().any(is_translated);
            turn_began_elsewhere.get_or_insert(is_translated);
            if is_translated && blocks.iter().any(is_refused) {
                is_mended = true;
                blocks.retain(|block| !is_refused(block));
                if !blocks.is_empty() {
                    kept.push(to_json!(message.with("content", &to_json!(blocks))));
                }
                continue;
            }
        } else if message.word("role") == "user"
            && !blocks.iter().any(|block| block.word("type") == "tool_result")
        {
            turn_began_elsewhere = None;
        }
        kept.push(to_json!(message));
    }

    // With a thinking budget, a turn must start with a signed block, so this one goes on without.
    let thinking = request.get("thinking").and_then(Object::of);
    if turn_began_elsewhere == Some(true) && thinking.is_some_and(|it| it.word("type") == "enabled")
    {
        is_mended = true;
        request.take("thinking");
        // An edit that clears thinking is refused when there is none.
        if request.get("context_management").is_some_and(|it| it.0.contains("clear_thinking")) {
            request.take("context_management");
        }
    }
    is_mended.then(|| to_json!(request.with("messages", &to_json!(kept))))
}

fn is_translated(block: &Object<'_>) -> bool {
    block.word("signature") == UNSIGNED || block.word("id").contains(MARK)
}

fn is_refused(block: &Object<'_>) -> bool {
    block.word("signature") == UNSIGNED
        || (block.word("type") == "text" && Text(block.word("text")).is_blank())
}
