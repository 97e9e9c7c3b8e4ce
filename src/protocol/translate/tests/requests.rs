use proptest::prelude::*;

use super::*;
use crate::{protocol::translate, seeded};

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

#[test]
fn the_output_limit_gets_the_name_that_the_provider_knows() {
    let asked = parsed(Api::Messages, hello(Api::Messages, json!({"max_tokens": 2})));
    let sent = translate::request(&asked, Dialect::Chat, "m", "max_completion_tokens").unwrap();
    let sent: Value = serde_json::from_slice(&sent.body).unwrap();
    assert_eq!((&sent["max_completion_tokens"], sent.get("max_tokens")), (&json!(2), None));
}

fn parallel_calls() -> Value {
    json!({"messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "",
         "tool_calls": [call("functions.a:0", "a", r#"{"x":"\"é\n"}"#), call("", "b", "")]},
        {"role": "tool", "tool_call_id": "", "content": r#"{"ok":true}"#},
        {"role": "tool", "tool_call_id": "functions.a:0", "content": "one \"1\""},
        {"role": "developer", "content": [{"type": "text", "text": "In French."}]},
        {"role": "user", "content": "And?"},
    ]})
}

#[test]
fn anthropic_gets_calls_with_no_empty_text_and_their_results_in_one_message() {
    let (body, _) = sent(Api::Chat, Dialect::Messages, parallel_calls());
    let text = |text: &str| json!({"type": "text", "text": text});
    assert_eq!(body["system"], "Be brief.\n\nIn French.");
    assert_eq!(
        body["messages"],
        json!([
            {"role": "user", "content": [text("Go")]},
            {"role": "assistant", "content": [
                {"type": "tool_use", "id": "call00001", "name": "a", "input": {"x": "\"é\n"}},
                {"type": "tool_use", "id": "call00002", "name": "b", "input": {}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "call00001", "content": [text("one \"1\"")]},
                {"type": "tool_result", "tool_use_id": "call00002", "content": [text(r#"{"ok":true}"#)]},
                text("And?"),
            ]},
        ])
    );
}

#[test]
fn gigachat_gets_parallel_calls_in_turn_with_objects_as_results() {
    let (body, _) = sent(Api::Chat, Dialect::GigaChat, parallel_calls());
    assert_eq!(
        body["messages"].as_array().unwrap()[2..6],
        [
            json!({"role": "assistant", "content": "", "function_call": {"name": "a", "arguments": {"x": "\"é\n"}}}),
            json!({"role": "function", "name": "a", "content": r#"{"result":"one \"1\""}"#}),
            json!({"role": "assistant", "content": "", "function_call": {"name": "b", "arguments": {}}}),
            json!({"role": "function", "name": "b", "content": r#"{"ok":true}"#}),
        ]
    );
}

#[test]
fn a_failure_and_an_image_in_a_result_reach_a_chat_provider() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let request = json!({"messages": [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "a", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "is_error": true, "content": [image]}]},
    ]});
    let (body, _) = sent(Api::Messages, Dialect::Chat, request.clone());
    assert!(body["messages"][2]["content"].as_str().unwrap().starts_with("The tool failed."));
    assert_eq!(body["messages"][3]["content"][0]["image_url"]["url"], "data:image/png;base64,AAAA");

    let Translated { body, uploads, .. } =
        translated(Api::Messages, Dialect::GigaChat, request).unwrap();
    let body: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(body["messages"][3]["attachments"], json!([uploads[0].placeholder]));
    assert_eq!((&*uploads[0].media_type, &*uploads[0].bytes), ("image/png", &[0; 3][..]));
}

#[test]
fn what_agents_send_by_habit_does_not_bar_a_fallback() {
    let chat = json!({"n": 1, "logprobs": false, "logit_bias": {}, "frequency_penalty": 0, "audio": null,
        "store": false, "tools": [], "tool_choice": "auto", "parallel_tool_calls": true, "user": "u", "new": null});
    let (body, dropped) = sent(Api::Chat, Dialect::Messages, hello(Api::Chat, chat));
    assert_eq!((body.get("tool_choice"), dropped), (None, vec!["user"]));

    let cached = json!({"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}});
    let messages = json!({"metadata": {"user_id": "u"}, "system": [cached], "max_tokens": 32000,
        "thinking": {"type": "enabled", "budget_tokens": 31999},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}});
    let (body, dropped) = sent(Api::Messages, Dialect::Chat, hello(Api::Messages, messages));
    assert_eq!(body["reasoning_effort"], "high");
    assert_eq!(dropped, ["context_management", "metadata", "cache_control"]);

    let responses = json!({"store": false, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k",
        "reasoning": {"effort": "low", "summary": "auto"}, "text": {"verbosity": "low"}});
    let (_, dropped) = sent(Api::Responses, Dialect::Chat, hello(Api::Responses, responses));
    assert_eq!(dropped, ["include", "prompt_cache_key", "verbosity"]);
}

#[test]
fn an_empty_value_with_space_inside_asks_for_nothing() {
    let body = r#"{"model": "m", "logit_bias": { }, "functions": [ ], "metadata": {
        }, "messages": [{"role": "user", "content": "Hi"}]}"#;
    let asked = Request::parse(Api::Chat, body.into()).unwrap();
    assert_eq!(request(&asked, Dialect::Messages, "m").map(|it| it.dropped), Ok(vec![]));
}

#[test]
fn a_feature_that_cannot_be_honoured_is_named() {
    use {Api::*, Dialect as To};
    let says =
        |role: &str, content: Value| json!({"messages": [{"role": role, "content": content}]});
    let tool = |name: &str| json!({"type": "function", "function": {"name": name}});
    for (api, to, fields, feature) in [
        (Chat, To::Messages, json!({"n": 2}), "n > 1"),
        (Chat, To::Messages, json!({"logprobs": true}), "logprobs"),
        (Chat, To::Messages, json!({"guided_regex": "a+"}), "the field guided_regex"),
        (Chat, To::Messages, json!({"my secret plan": 1}), "the field (not a keyword)"),
        (Chat, To::Messages, json!({"stop": "\n"}), "only whitespace"),
        (Chat, To::Messages, json!({"response_format": {"type": "json_object"}}), "json_object"),
        (Chat, To::Messages, says("user", json!([{"type": "input_audio"}])), "input_audio"),
        (Chat, To::Messages, says("assistant", json!("So")), "does not end with a user"),
        (Chat, To::Messages, output_schema(json!({"items": {"$ref": "#"}})), "recursive"),
        (Chat, To::Messages, output_schema(json!({"type": "object"})), "free-form keys"),
        (Chat, To::GigaChat, json!({"stop": ["x"]}), "stop sequences"),
        (
            Chat,
            To::GigaChat,
            json!({"tools": [tool("a"), tool("b")], "tool_choice": "required"}),
            "required",
        ),
        (Messages, To::Chat, says("assistant", json!("{")), "prefill"),
        (Messages, To::Chat, json!({"stop_sequences": ["a", "b", "c", "d", "e"]}), "more than 4"),
        (Messages, To::Chat, json!({"tools": [{"type": "web_search_20250305"}]}), "web_search"),
        (Responses, To::Chat, json!({"previous_response_id": "r"}), "previous_response_id"),
        (Responses, To::Chat, json!({"input": [{"id": "msg_1"}]}), "item_reference"),
    ] {
        let error = translated(api, to, hello(api, fields)).err();
        let is_named =
            matches!(&error, Some(Untranslatable::Unsupported(it)) if it.contains(feature));
        assert!(is_named, "{feature}: {error:?}");
    }
}

#[test]
fn a_wrong_request_is_told_where() {
    for (message, why) in [
        (
            json!({"role": "user", "content": [{"type": "text", "text": 4}]}),
            "`messages[0].content[0].text` must be a string",
        ),
        (json!({"content": "Hi"}), "`messages[0].role` is missing"),
        (
            json!({"role": "tool", "tool_call_id": "x"}),
            "`messages[0]` answers no earlier tool call",
        ),
        (
            json!({"role": "assistant", "tool_calls": [call("x", "a", "{}")]}),
            "a tool call has no result",
        ),
    ] {
        let error = translated(Api::Chat, Dialect::Messages, json!({"messages": [message]})).err();
        assert_eq!(error, Some(Untranslatable::Malformed(why.into())));
    }
}

#[test]
fn effort_takes_the_form_that_the_claude_model_accepts() {
    let ask = |model: &str, mut body: Value| -> Value {
        (body["reasoning_effort"], body["temperature"]) = ("medium".into(), 0.2.into());
        let sent = request(&parsed(Api::Chat, body), Dialect::Messages, model).unwrap().body;
        let sent: Value = serde_json::from_slice(&sent).unwrap();
        json!([sent["thinking"], sent["output_config"], sent["temperature"]])
    };
    let first_turn = || hello(Api::Chat, json!({}));
    let budget = json!({"type": "enabled", "budget_tokens": 8192});
    assert_eq!(ask("claude-haiku-4-5", first_turn()), json!([budget, null, null]));
    assert_eq!(ask("claude-haiku-4-5", parallel_calls()), json!([null, null, 0.2]));
    assert_eq!(
        ask("claude-opus-5", parallel_calls()),
        json!([{"type": "adaptive"}, {"effort": "medium"}, null])
    );
}

#[test]
fn models_that_want_their_own_state_beside_a_call_get_a_placeholder() {
    let assistant = |model: &str| {
        let call = json!({"type": "function_call", "call_id": "c", "name": "a", "arguments": "{}"});
        let output = json!({"type": "function_call_output", "call_id": "c", "output": "ok"});
        let asked = parsed(Api::Responses, json!({"input": [call, output]}));
        let sent: Value =
            serde_json::from_slice(&request(&asked, Dialect::Chat, model).unwrap().body).unwrap();
        let message = &sent["messages"][0];
        (
            message["tool_calls"][0]["extra_content"].is_object(),
            message["reasoning_content"].is_string(),
        )
    };
    assert_eq!(
        ["gemini-3-pro", "deepseek-reasoner", "gpt-5"].map(assistant),
        [(true, false), (false, true), (false, false)]
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_comes_back_from_a_round_trip(text in r#"x[ -~\n\té\u{1F600}\u{1}]{0,16}"#) {
        let arguments = json!({"x": text});
        let messages = json!([
            {"role": "system", "content": text},
            {"role": "user", "content": text},
            {"role": "assistant", "content": text, "tool_calls": [call("call00001", "a", &arguments.to_string())]},
            {"role": "tool", "tool_call_id": "call00001", "content": text},
        ]);
        let there = translated(Api::Chat, Dialect::Messages, json!({"messages": messages})).unwrap();
        let there = Request::parse(Api::Messages, there.body.into()).unwrap();
        let back = request(&there, Dialect::Chat, "m").unwrap().body;
        prop_assert_eq!(&serde_json::from_slice::<Value>(&back).unwrap()["messages"], &messages);
    }

    #[test]
    fn a_damaged_request_is_refused_or_becomes_valid_json(at: prop::sample::Index, byte in 32..127u8) {
        let mut body = parsed(Api::Chat, parallel_calls()).body.to_vec();
        let at = at.index(body.len());
        body[at] = byte;
        for to in [Dialect::Messages, Dialect::GigaChat] {
            if let Ok(asked) = Request::parse(Api::Chat, body.clone().into())
                && let Ok(translated) = request(&asked, to, "m")
            {
                prop_assert!(serde_json::from_slice::<Value>(&translated.body).is_ok());
            }
        }
    }
}
