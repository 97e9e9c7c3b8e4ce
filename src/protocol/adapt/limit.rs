//! The limit on a request's output, under each of its names.

use super::Changes;
use crate::protocol::{
    Api,
    fields::{Fields, raw},
};

/// The older and the newer name of one limit.
pub(super) const CHAT_LIMITS: [&str; 2] = ["max_tokens", "max_completion_tokens"];

pub(super) fn other_chat_limit(name: &str) -> &'static str {
    CHAT_LIMITS[usize::from(name == CHAT_LIMITS[0])]
}

/// The names under which `fields` has a limit, or else the one to add it under.
pub(super) fn names<'a>(api: Api, fields: &Fields<'_>, chat_limit: &'a str) -> Vec<&'a str> {
    match api {
        Api::Responses => vec!["max_output_tokens"],
        Api::Chat => {
            let given: Vec<_> = CHAT_LIMITS.into_iter().filter(|name| fields.has(name)).collect();
            if given.is_empty() { vec![chat_limit] } else { given }
        }
        _ => vec!["max_tokens"],
    }
}

pub(super) fn cap_output(fields: &mut Fields<'_>, name: &str, cap: u64, changes: &mut Changes) {
    #[derive(serde::Deserialize)]
    struct Thinking {
        budget_tokens: u64,
    }
    fields.set(name, raw(&cap));
    changes.push(format!("maxOutputTokens={cap}"));
    // Anthropic refuses a thinking budget that leaves no room for the answer.
    if fields.get::<Thinking>("thinking").is_some_and(|thinking| thinking.budget_tokens >= cap) {
        fields.remove("thinking");
        changes.push("dropped=thinking".into());
    }
}
