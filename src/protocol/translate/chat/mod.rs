//! OpenAI's Chat Completions.

mod read_reply;
mod read_request;
mod write_reply;
mod write_request;

pub use read_reply::Reader;
pub use read_request::read_request;
pub use write_request::write_request;

use super::object::Object;

/// Stands beside a `reasoning_content` that came through translation.
const TRANSLATED_REASONING: &str = "x_llmroute_reasoning";

/// Strict servers refuse `reasoning_content`, while those that wrote it themselves want it back.
pub fn mend(request: Object<'_>) -> Option<String> {
    let mut messages = Object::list(request.get("messages")?)?;
    let mut is_mended = false;
    for message in &mut messages {
        if message.take(TRANSLATED_REASONING).is_some() {
            message.take("reasoning_content");
            is_mended = true;
        }
    }
    is_mended.then(|| to_json!(request.with("messages", &to_json!(messages))))
}
