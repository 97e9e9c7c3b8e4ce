//! OpenAI's Responses, without stored state. Only clients are spoken to in it.

mod read_request;
mod write_reply;

pub use read_request::read_request;

use super::{MARK, object::Object};

/// OpenAI looks an item's id up in its store, where ours are not. Reasoning is nothing without one.
pub fn mend(request: Object<'_>) -> Option<String> {
    let mut items = Object::list(request.get("input")?)?;
    let mut is_mended = false;
    items.retain_mut(|item| {
        let kind = item.word("type");
        if !item.word("id").contains(MARK) || kind == "item_reference" {
            return true;
        }
        is_mended = true;
        item.take("id");
        kind != "reasoning"
    });
    is_mended.then(|| to_json!(request.with("input", &to_json!(items))))
}
