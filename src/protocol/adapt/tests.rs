use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::seeded;

fn trimmed(adapt: Value, api: Api, mut body: Value) -> Result<(Value, Changes), &'static str> {
    body["model"] = "m".into();
    let (request, mut changes) =
        (Request::parse(api, body.to_string().into()).unwrap(), Changes::new());
    let new = trim(&serde_json::from_value(adapt).unwrap(), &request, &mut changes)?;
    Ok((new.map_or(body, |new| serde_json::from_slice(&new).unwrap()), changes))
}

#[test]
fn the_system_prompt_is_replaced_in_each_dialect() {
    let adapt = || json!({"systemPrompt": "Be \"brief\"."});
    let history =
        json!([{"role": "developer", "content": "old"}, {"role": "user", "content": "hi"}]);
    let (chat, changes) = trimmed(adapt(), Api::Chat, json!({"messages": history})).unwrap();
    assert_eq!(
        chat["messages"],
        json!([{"role": "system", "content": "Be \"brief\"."}, history[1]])
    );
    assert_eq!(changes, ["systemPrompt"]);
    let (responses, _) =
        trimmed(adapt(), Api::Responses, json!({"input": history, "extra": 1.50})).unwrap();
    assert_eq!(
        responses,
        json!({"model": "m", "instructions": "Be \"brief\".", "input": [history[1]], "extra": 1.5})
    );
    let (messages, _) =
        trimmed(adapt(), Api::Messages, json!({"system": "old", "messages": [history[1]]}))
            .unwrap();
    assert_eq!(messages["system"], "Be \"brief\".");
}

#[test]
fn only_the_listed_tools_stay_unless_another_is_demanded() {
    let tools = json!([{"type": "function", "function": {"name": "a"}}, {"name": "b"}, {"type": "web_search"}]);
    let (body, changes) =
        trimmed(json!({"keepTools": ["b"]}), Api::Chat, json!({"tools": tools})).unwrap();
    assert_eq!((&body["tools"], &changes[0][..]), (&json!([tools[1]]), "tools=-2"));
    let (body, _) = trimmed(
        json!({"keepTools": []}),
        Api::Chat,
        json!({"tools": tools, "tool_choice": "auto"}),
    )
    .unwrap();
    assert_eq!(body, json!({"model": "m"}));
    for (kept, choice) in [
        (json!(["b"]), tools[0].clone()),
        (json!([]), json!("required")),
        (json!([]), json!({"type": "any"})),
        (json!([]), json!({"type": "allowed_tools", "mode": "required"})),
        (json!([]), json!({"type": "allowed_tools", "allowed_tools": {"mode": "required"}})),
        (json!([]), tools[2].clone()),
        (json!(["b"]), tools[2].clone()),
    ] {
        assert!(
            trimmed(
                json!({"keepTools": kept}),
                Api::Chat,
                json!({"tools": tools, "tool_choice": choice})
            )
            .is_err()
        );
    }
}

#[test]
fn a_list_of_allowed_tools_names_only_those_that_are_kept() {
    let tool = |name| json!({"type": "function", "name": name});
    let allowing = |mode, names: &[&'static str]| {
        let tools = Vec::from_iter(names.iter().copied().map(tool));
        [
            json!({"type": "allowed_tools", "mode": mode, "tools": tools}),
            json!({"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}),
        ]
    };
    let fitted = |choice| {
        let body = json!({"tools": [tool("a"), tool("b")], "tool_choice": choice});
        let (body, _) = trimmed(json!({"keepTools": ["b"]}), Api::Chat, body).ok()?;
        Some(body["tool_choice"].clone())
    };
    assert_eq!(allowing("auto", &["a", "b"]).map(fitted), allowing("auto", &["b"]).map(Some));
    assert_eq!(allowing("auto", &["a"]).map(fitted), [json!("none"), json!("none")].map(Some));
    assert_eq!(allowing("required", &["a"]).map(fitted), [None, None]);
}

#[test]
fn the_output_cap_lowers_but_never_raises() {
    let adapt = serde_json::from_value(json!({"maxOutputTokens": 100})).unwrap();
    let tuned = |api, body: Value| {
        let new =
            tune(&adapt, api, "max_tokens", body.to_string().as_bytes(), &mut Changes::new())?;
        serde_json::from_slice::<Value>(&new).ok()
    };
    assert_eq!(tuned(Api::Chat, json!({"max_completion_tokens": 50})), None);
    assert_eq!(
        tuned(Api::Chat, json!({"max_completion_tokens": 500})),
        Some(json!({"max_completion_tokens": 100}))
    );
    assert_eq!(
        tuned(Api::Chat, json!({"max_tokens": 50, "max_completion_tokens": 500})),
        Some(json!({"max_tokens": 50, "max_completion_tokens": 100}))
    );
    assert_eq!(tuned(Api::Responses, json!({})), Some(json!({"max_output_tokens": 100})));
    let thinking =
        json!({"max_tokens": 4096, "thinking": {"type": "enabled", "budget_tokens": 2048}});
    assert_eq!(tuned(Api::Messages, thinking), Some(json!({"max_tokens": 100})));
}

#[test]
fn a_refused_parameter_is_dropped_renamed_or_lowered() {
    let body = json!({"temperature": 0.2, "max_tokens": 32000, "n": 2}).to_string();
    for (refusal, change) in [
        ("`temperature` is deprecated for this model.", Some("dropped=temperature")),
        (
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            Some("renamed=max_tokens"),
        ),
        (
            "max_tokens: 32000 > 8192, the maximum for claude-3-5-haiku-20241022",
            Some("maxOutputTokens=8192"),
        ),
        (r#"{"error":{"code":"1210","message":"Bad max_tokens"}}"#, Some("renamed=max_tokens")),
        (r#"{"error":{"message":"1 error\ntemperature\n  too low"}}"#, Some("dropped=temperature")),
        (r#"{"error":"Unsupported: \u0027temperature\u0027"}"#, Some("dropped=temperature")),
        ("'n' must be 1", None),
        ("top_p is not supported", None),
    ] {
        let mut changes = Changes::new();
        let repaired = repair(body.as_bytes(), refusal, true, &mut changes);
        assert_eq!(
            (repaired.is_some(), changes.first().map(String::as_str)),
            (change.is_some(), change),
            "{refusal}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn shortening_keeps_the_system_prompt_the_last_turn_and_whole_tool_rounds(
        turns in prop::collection::vec((1..60usize, 0..3usize), 1..8),
        limit in 1..600u32,
    ) {
        let mut messages = vec![json!({"role": "system", "content": "rules"})];
        let mut starts = Vec::new();
        for (turn, (words, rounds)) in turns.into_iter().enumerate() {
            starts.push(messages.len());
            messages.push(json!({"role": "user", "content": format!("{turn} {}", "word ".repeat(words))}));
            for _ in 0..rounds {
                messages.push(json!({"role": "assistant", "content": [{"type": "tool_use"}]}));
                messages.push(json!({"role": "user", "content": [{"type": "tool_result"}]}));
            }
        }
        let (body, _) = trimmed(json!({"maxContextTokens": limit}), Api::Messages, json!({"messages": messages})).unwrap();
        let size = |from: usize| messages[..1].iter().chain(&messages[from..]).map(|it| crate::protocol::estimate_tokens(it.to_string().as_bytes())).sum::<u32>();
        let start = starts.iter().find(|start| size(**start) <= limit).or(starts.last()).unwrap();
        prop_assert_eq!(body["messages"].as_array().unwrap(), &[&messages[..1], &messages[*start..]].concat());
    }
}
