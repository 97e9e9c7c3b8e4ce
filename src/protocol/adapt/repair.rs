//! Mends a request that a fallback has refused over a parameter which its primary accepts.

use serde_json::Value;

use super::{
    Changes,
    limit::{CHAT_LIMITS, cap_output, other_chat_limit},
};
use crate::protocol::fields::Fields;

/// Parameters whose loss changes how an answer is made or filed, but not what was asked.
const DISPENSABLE: [&str; 18] = [
    "temperature",
    "top_p",
    "top_k",
    "frequency_penalty",
    "presence_penalty",
    "seed",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "verbosity",
    "stream_options",
    "service_tier",
    "store",
    "metadata",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
];
/// A smaller number in an error is a status or a model's version, not its output limit.
const MIN_PLAUSIBLE_LIMIT: u64 = 1000;

/// The body without the first parameter that `refusal` names, or with its limit renamed or lowered.
pub fn repair(body: &[u8], refusal: &str, is_chat: bool, changes: &mut Changes) -> Option<Vec<u8>> {
    let (mut fields, refusal) = (Fields::parse(body)?, &plain_text(refusal));

    let is_limit = |word: &str| CHAT_LIMITS.contains(&word) || word == "max_output_tokens";
    let name = words(refusal)
        .find(|word| (DISPENSABLE.contains(word) || is_limit(word)) && fields.has(word))?;
    if !is_limit(name) {
        fields.remove(name);
        changes.push(format!("dropped={name}"));
        return Some(fields.to_vec());
    }
    let asked: u64 = fields.get(name)?;
    // A date in a model's name is no limit.
    let stated = refusal
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .filter_map(|word| word.parse::<u64>().ok());
    match stated.filter(|limit| (MIN_PLAUSIBLE_LIMIT..asked).contains(limit)).max() {
        Some(limit) => cap_output(&mut fields, name, limit, changes),
        None if is_chat && !changes.iter().any(|change| change.starts_with("renamed=")) => {
            fields.rename(name, other_chat_limit(name));
            changes.push(format!("renamed={name}"));
        }
        // Chat needs no limit, and one that is refused under both names is above the model's own.
        None if is_chat && asked >= MIN_PLAUSIBLE_LIMIT => {
            fields.remove(name);
            changes.push(format!("dropped={name}"));
        }
        None => return None,
    }
    Some(fields.to_vec())
}

/// The field of `body` that `refusal` calls unsupported, as opposed to wrong.
pub fn unsupported_field(body: &[u8], refusal: &str) -> Option<String> {
    let signs = [
        "unsupported",
        "not support",
        "extra_forbidden",
        "extra inputs",
        "unrecognized",
        "unknown name",
    ];
    let (fields, refusal) = (Fields::parse(body)?, &plain_text(refusal));
    let lower_case = refusal.to_lowercase();
    let is_optional =
        |word: &&str| fields.has(word) && !matches!(*word, "model" | "messages" | "input");
    let field = words(refusal)
        .find(is_optional)
        .filter(|_| signs.iter().any(|sign| lower_case.contains(sign)))?;
    Some(format!("{field:.64}"))
}

/// An error body without JSON's escapes, which run into the next word, and without its numeric
/// codes, which look like limits.
fn plain_text(refusal: &str) -> String {
    fn flatten(value: &Value) -> String {
        match value {
            Value::String(text) => format!("{text} "),
            Value::Array(items) => items.iter().map(flatten).collect(),
            Value::Object(members) => (members.iter())
                .map(|(name, value)| (name, flatten(value)))
                .filter(|(name, text)| *name != "code" || text.trim().parse::<u64>().is_err())
                .map(|(name, text)| format!("{name} {text}"))
                .collect(),
            other => format!("{other} "),
        }
    }
    serde_json::from_str(refusal).map_or_else(|_| refusal.into(), |body| flatten(&body))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}
