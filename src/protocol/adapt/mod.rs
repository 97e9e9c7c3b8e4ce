//! Fits a request to a lesser model, as its provider's `adapt` asks, and says what was changed.
//!
//! Content is trimmed in the client's dialect, before any translation, so that a tool or a field
//! which the provider lacks can be dropped on purpose. Parameters are set in the provider's, after it.

mod context;
mod limit;
mod repair;
mod tools;

pub use repair::{repair, unsupported_field};

use super::{
    Api, Request,
    fields::{Fields, raw},
};
use crate::api::Adapt;

/// What was changed, in the words of the `x-llmroute-adapted` header.
pub type Changes = Vec<String>;

/// The error names what the request demands and `adapt` takes away.
pub fn trim(
    adapt: &Adapt,
    request: &Request,
    changes: &mut Changes,
) -> Result<Option<Vec<u8>>, &'static str> {
    let Adapt { system_prompt, max_context_tokens, keep_tools, drop_params, .. } = adapt;
    let has_work = system_prompt.is_some()
        || max_context_tokens.is_some()
        || keep_tools.is_some()
        || drop_params.is_some();
    let Some(mut fields) = has_work.then(|| Fields::parse(&request.body)).flatten() else {
        return Ok(None);
    };
    let before = changes.len();
    drop_fields(adapt, &mut fields, changes);
    if let Some(prompt) = system_prompt {
        context::replace_system_prompt(request.api, &mut fields, prompt);
        changes.push("systemPrompt".into());
    }
    if let Some(names) = keep_tools
        && let dropped @ 1.. = tools::keep(&mut fields, names)?
    {
        changes.push(format!("tools=-{dropped}"));
    }
    if let Some(limit) = max_context_tokens
        && let dropped @ 1.. = context::shorten(request.api, &mut fields, *limit)
    {
        changes.push(format!("messages=-{dropped}"));
    }
    Ok((changes.len() > before).then(|| fields.to_vec()))
}

pub fn tunes(adapt: &Adapt) -> bool {
    adapt.max_output_tokens.is_some() || adapt.set_params.is_some() || adapt.drop_params.is_some()
}

/// `api` is the one that `body` is sent to; `chat_limit` is that provider's name for the output limit.
pub fn tune(
    adapt: &Adapt,
    api: Api,
    chat_limit: &str,
    body: &[u8],
    changes: &mut Changes,
) -> Option<Vec<u8>> {
    let mut fields = Fields::parse(body)?;
    let before = changes.len();
    drop_fields(adapt, &mut fields, changes);
    for (name, value) in adapt.set_params.iter().flat_map(|params| &params.0) {
        fields.set(name, raw(value));
        changes.push(format!("set={name}"));
    }
    if let Some(cap) = adapt.max_output_tokens {
        for name in limit::names(api, &fields, chat_limit) {
            if fields.get::<u64>(name).is_none_or(|asked| asked > cap.into()) {
                limit::cap_output(&mut fields, name, cap.into(), changes);
            }
        }
    }
    (changes.len() > before).then(|| fields.to_vec())
}

fn drop_fields(adapt: &Adapt, fields: &mut Fields<'_>, changes: &mut Changes) {
    let dropped = adapt.drop_params.iter().flatten().filter(|name| fields.remove(name));
    changes.extend(dropped.map(|name| format!("dropped={name}")));
}

#[cfg(test)]
mod tests;
