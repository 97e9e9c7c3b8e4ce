//! Reads from a reply or a stream event only what failover needs to know.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Api, Classified, Scrubber, classify::classify_embedded};
use crate::policy::{Cause, Failure, Usage};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Glance {
    /// It holds real output, which a preamble or a keep-alive does not.
    pub has_token: bool,
    /// The answer is complete.
    pub is_finished: bool,
    /// Nothing follows it in the stream.
    pub is_last: bool,
    pub is_error: bool,
    pub usage: Usage,
}

/// Whether a field holds anything.
#[derive(Clone, Copy, Default)]
struct Filled(bool);

impl<'de> Deserialize<'de> for Filled {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(value)?.get();
        Ok(Self(!matches!(text, "null" | "false" | "\"\"" | "[]" | "{}")))
    }
}

/// Odd usage must not spoil a good answer, so it reads as none.
#[derive(Clone, Copy, Default)]
struct LooseUsage(Usage);

impl<'de> Deserialize<'de> for LooseUsage {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        struct Counts {
            prompt_tokens: Option<u32>,
            completion_tokens: Option<u32>,
            input_tokens: Option<u32>,
            output_tokens: Option<u32>,
            cache_creation_input_tokens: Option<u32>,
            cache_read_input_tokens: Option<u32>,
        }
        let text = <&RawValue>::deserialize(value)?.get();
        let counts: Counts = if text == "null" {
            Counts::default()
        } else {
            serde_json::from_str(text).unwrap_or_default()
        };
        let input = [
            counts.prompt_tokens.or(counts.input_tokens),
            counts.cache_creation_input_tokens,
            counts.cache_read_input_tokens,
        ];
        let output = counts.completion_tokens.or(counts.output_tokens).unwrap_or(0);
        Ok(Self(Usage { input: input.into_iter().flatten().fold(0, u32::saturating_add), output }))
    }
}

/// What may stand where a vendor puts output, errors or usage, at any depth.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    content: Filled,
    text: Filled,
    reasoning: Filled,
    reasoning_content: Filled,
    thinking: Filled,
    signature: Filled,
    refusal: Filled,
    tool_calls: Filled,
    function_call: Filled,
    partial_json: Filled,
    name: Filled,
    data: Filled,
    audio: Filled,
    stop_reason: Filled,
    error: Filled,
    usage: LooseUsage,
}

impl Part {
    fn has_output(&self) -> bool {
        let Self {
            content, text, reasoning, reasoning_content, thinking, signature, refusal, ..
        } = self;
        let Self { tool_calls, function_call, partial_json, name, data, audio, .. } = self;
        [content, text, reasoning, reasoning_content, thinking, signature, refusal]
            .into_iter()
            .chain([tool_calls, function_call, partial_json, name, data, audio])
            .any(|field| field.0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chat {
    choices: Option<Choices>,
    error: Filled,
    usage: LooseUsage,
    x_groq: Option<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    delta: Option<Part>,
    message: Filled,
    #[serde(borrow)]
    finish_reason: Option<Cow<'a, str>>,
    error: Filled,
}

/// What any of them holds. They are not kept, so their number costs no memory.
#[derive(Default)]
struct Choices {
    has_token: bool,
    has_message: bool,
    has_reason: bool,
    is_error: bool,
}

impl<'de> Deserialize<'de> for Choices {
    fn deserialize<D: Deserializer<'de>>(list: D) -> Result<Self, D::Error> {
        list.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Choices {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of choices")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(choice) = list.next_element::<Choice<'de>>()? {
            let reason = choice.finish_reason.unwrap_or_default();
            self.has_token |= choice.delta.is_some_and(|delta| delta.has_output());
            self.has_message |= choice.message.0;
            self.has_reason |= !reason.is_empty();
            self.is_error |=
                choice.error.0 || matches!(&*reason, "error" | "insufficient_system_resource");
        }
        Ok(self)
    }
}

fn chat(json: &[u8], whole: bool) -> serde_json::Result<Glance> {
    let chat: Chat = serde_json::from_slice(json)?;
    let (choices, groq) = (chat.choices.unwrap_or_default(), chat.x_groq.unwrap_or_default());
    Ok(Glance {
        has_token: choices.has_token,
        is_finished: choices.has_reason || (whole && choices.has_message),
        is_last: false,
        is_error: chat.error.0 || groq.error.0 || choices.is_error,
        usage: if chat.usage.0 == Usage::default() { groq.usage.0 } else { chat.usage.0 },
    })
}

fn messages_event(json: &[u8]) -> serde_json::Result<Glance> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Event<'a> {
        #[serde(borrow, rename = "type")]
        kind: Cow<'a, str>,
        message: Option<Part>,
        content_block: Option<Part>,
        delta: Option<Part>,
        usage: LooseUsage,
        error: Filled,
    }
    let event: Event<'_> = serde_json::from_slice(json)?;
    let is_last = event.kind == "message_stop";
    Ok(Glance {
        has_token: event.delta.iter().chain(&event.content_block).any(Part::has_output),
        is_finished: is_last || event.delta.is_some_and(|delta| delta.stop_reason.0),
        is_last,
        is_error: event.error.0 || event.kind == "error",
        usage: event.message.map_or(event.usage, |message| message.usage).0,
    })
}

fn responses_event(json: &[u8]) -> serde_json::Result<Glance> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Event<'a> {
        #[serde(borrow, rename = "type")]
        kind: Cow<'a, str>,
        delta: Filled,
        response: Option<Outcome>,
        error: Filled,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outcome {
        usage: LooseUsage,
    }
    let event: Event<'_> = serde_json::from_slice(json)?;
    let is_last = matches!(&*event.kind, "response.completed" | "response.incomplete");
    Ok(Glance {
        // A hosted tool at work is progress that a second provider would repeat.
        has_token: event.delta.0
            || event.kind == "response.output_item.done"
            || event.kind.contains("_call."),
        is_finished: is_last,
        is_last,
        is_error: event.error.0 || matches!(&*event.kind, "error" | "response.failed"),
        usage: event.response.unwrap_or_default().usage.0,
    })
}

pub(super) fn event(api: Api, data: &[u8]) -> serde_json::Result<Glance> {
    match api {
        Api::Messages => messages_event(data),
        Api::Responses => responses_event(data),
        _ if data.trim_ascii() == b"[DONE]" => Ok(Glance { is_last: true, ..Glance::default() }),
        _ => chat(data, false),
    }
}

fn whole(api: Api, json: &[u8]) -> serde_json::Result<Glance> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Reply<'a> {
        #[serde(borrow)]
        content: Option<&'a RawValue>,
        output: Option<&'a RawValue>,
        status: Option<&'a RawValue>,
        data: Filled,
        input_tokens: Filled,
        error: Filled,
        usage: LooseUsage,
    }
    if api == Api::Chat {
        return chat(json, true);
    }
    let reply: Reply<'_> = serde_json::from_slice(json)?;
    let is_list =
        |field: Option<&RawValue>| field.is_some_and(|value| value.get().starts_with('['));
    let is_finished = match api {
        Api::Responses => is_list(reply.output),
        Api::Embeddings => reply.data.0,
        Api::CountTokens => reply.input_tokens.0,
        Api::Messages | Api::Chat => is_list(reply.content),
    };
    let is_error =
        reply.error.0 || reply.status.is_some_and(|status| status.get() == r#""failed""#);
    Ok(Glance { is_finished, is_error, usage: reply.usage.0, ..Glance::default() })
}

/// Judges a whole reply that came with a 2xx status. Usage is zero where the provider gave none.
pub fn check_reply(api: Api, body: &[u8], scrubber: &Scrubber) -> Result<Usage, Classified> {
    match whole(api, body) {
        Ok(glance) if glance.is_finished && !glance.is_error => Ok(glance.usage),
        glance => {
            let classified = classify_embedded(body, scrubber);
            if classified.is_repeatable || glance.is_ok_and(|glance| glance.is_error) {
                return Err(classified);
            }
            let failure = Failure::new(
                Cause::BadReply,
                format!("HTTP 200, but not a reply of the {} API", api.path()),
            );
            Err(Classified { failure, ..classified })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(api: Api, body: &str) -> Result<u64, Cause> {
        let checked = check_reply(api, body.as_bytes(), &Scrubber::default());
        checked.map(Usage::tokens).map_err(|classified| classified.failure.cause)
    }

    #[test]
    fn a_200_is_judged_by_its_body() {
        for (api, body, expected) in [
            (
                Api::Chat,
                r#"{"choices":[{"message":{"content":"error"}}],"usage":{"prompt_tokens":2,"completion_tokens":3}}"#,
                Ok(5),
            ),
            (
                Api::Chat,
                "\n\n{\"error\":null,\"choices\":[{\"message\":{\"content\":\"\"}}],\"usage\":\"odd\"}",
                Ok(0),
            ),
            (Api::Chat, r#"{"choices":[{"finish_reason":"content_filter"}]}"#, Ok(0)),
            (
                Api::Chat,
                r#"{"choices":[{"message":{"a":1},"finish_reason":"insufficient_system_resource"}]}"#,
                Err(Cause::ServerError),
            ),
            (
                Api::Chat,
                r#"{"choices":[{"error":{"code":502,"message":"upstream"}}]}"#,
                Err(Cause::Overloaded),
            ),
            (Api::Chat, r#"{"choices":[]}"#, Err(Cause::BadReply)),
            (Api::Chat, "<html>", Err(Cause::BadReply)),
            (
                Api::Messages,
                r#"{"content":[],"usage":{"input_tokens":1,"cache_read_input_tokens":9,"output_tokens":2}}"#,
                Ok(12),
            ),
            (
                Api::Messages,
                r#"{"type":"error","error":{"type":"overloaded_error"}}"#,
                Err(Cause::Overloaded),
            ),
            (
                Api::Responses,
                r#"{"status":"failed","output":[],"error":{"code":"server_error"}}"#,
                Err(Cause::ServerError),
            ),
            (Api::Responses, r#"{"status":"completed","output":[],"error":null}"#, Ok(0)),
            (Api::Embeddings, r#"{"data":[]}"#, Err(Cause::BadReply)),
            (Api::CountTokens, r#"{"input_tokens":7}"#, Ok(0)),
        ] {
            assert_eq!(check(api, body), expected, "{body}");
        }
    }
}
