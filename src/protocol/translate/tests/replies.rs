use super::*;

/// The client's events for each of the provider's, and then for the end.
fn stream(api: Api, to: Dialect, mut fields: Value, events: &[Value]) -> Vec<Vec<Value>> {
    fields["stream"] = true.into();
    let mut replies = replies(api, to, fields);
    let mut runs: Vec<_> = events
        .iter()
        .map(|it| replies.events(format!("data: {it}\n\n").as_bytes()).unwrap())
        .collect();
    runs.push(replies.finish());
    let data = |run: &Vec<u8>| {
        let events = sse::events(run).filter(|event| *event.data != *b"[DONE]");
        events.map(|event| serde_json::from_slice(&event.data).unwrap()).collect()
    };
    runs.iter().map(data).collect()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": null}]})
}

fn call_delta(index: usize, id: Option<&str>, arguments: &str) -> Value {
    let function = json!({"name": id, "arguments": arguments});
    delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
}

/// An Anthropic stream's blocks, which must be numbered in order and never overlap.
fn blocks(events: &[Value]) -> Vec<String> {
    let (mut closed, mut open) = (Vec::new(), None::<String>);
    for event in events.iter().filter(|event| event.get("index").is_some()) {
        assert_eq!(event["index"], closed.len());
        match event["type"].as_str().unwrap() {
            "content_block_start" => assert_eq!(open.replace(String::new()), None),
            "content_block_stop" => closed.push(open.take().unwrap()),
            _ => {
                let piece = event["delta"].as_object().unwrap().values().next_back().unwrap();
                open.as_mut().unwrap().push_str(piece.as_str().unwrap());
            }
        }
    }
    assert_eq!(open, None);
    closed
}

#[test]
fn calls_after_text_are_numbered_from_zero_for_a_chat_client() {
    let start = |block: Value| json!({"type": "content_block_start", "content_block": block});
    let tool =
        |name: &str| start(json!({"type": "tool_use", "id": "t", "name": name, "input": {}}));
    let piece =
        |text: &str| json!({"type": "content_block_delta", "delta": {"partial_json": text}});
    let stop = || json!({"type": "content_block_stop"});
    let usage =
        json!({"input_tokens": 5, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 3});
    let events = [
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        start(json!({"type": "text", "text": "So"})),
        stop(),
        tool("a"),
        piece(""),
        stop(),
        tool("b"),
        piece("{\"x\""),
        piece(":1}"),
        stop(),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}),
    ];
    let with_usage = json!({"stream_options": {"include_usage": true}});
    let chunks = stream(Api::Chat, Dialect::Messages, with_usage, &events).concat();
    let mut arguments = [String::new(), String::new()];
    for call in chunks.iter().filter_map(|chunk| chunk.pointer("/choices/0/delta/tool_calls/0")) {
        arguments[call["index"].as_u64().unwrap() as usize] +=
            call["function"]["arguments"].as_str().unwrap();
    }
    assert_eq!(arguments, ["{}", r#"{"x":1}"#]);
    let usage = &chunks.last().unwrap()["usage"];
    assert_eq!([&usage["prompt_tokens"], &usage["total_tokens"]], [10, 17]);
    assert_eq!(usage["prompt_tokens_details"]["cached_tokens"], 3);

    let unasked = stream(Api::Chat, Dialect::Messages, json!({}), &events).concat();
    assert_eq!(unasked.last().unwrap()["choices"][0]["finish_reason"], "tool_calls");
}

#[test]
fn calls_in_turn_are_sent_as_they_come_even_under_one_index() {
    let events = [
        delta(json!({"content": "So"})),
        call_delta(0, Some("a"), "{}"),
        call_delta(0, Some("b"), "{\"x\""),
        call_delta(0, None, ":1}"),
    ];
    let runs = stream(Api::Messages, Dialect::Chat, json!({}), &events);
    assert!(runs.iter().all(|run| !run.is_empty()));
    assert_eq!(blocks(&runs.concat()), ["So", "{}", r#"{"x":1}"#]);
}

#[test]
fn calls_with_neither_index_nor_id_are_told_apart() {
    let piece = |name: &str, arguments: &str| {
        delta(
            json!({"tool_calls": [{"id": "", "function": {"name": name, "arguments": arguments}}]}),
        )
    };
    let events = [
        piece("a", r#"{"x":1}"#),
        piece("a", r#"{"x":"#),
        piece("a", "{}}"),
        piece("a", ""),
        piece("b", ""),
        piece("c", r#"{"y":2}"#),
    ];
    let events = stream(Api::Messages, Dialect::Chat, json!({}), &events).concat();
    let names: Vec<_> = events.iter().filter_map(|it| it.pointer("/content_block/name")).collect();
    assert_eq!(names, ["a", "a", "b", "c"]);
    assert_eq!(blocks(&events), [r#"{"x":1}"#, r#"{"x":{}}"#, "{}", r#"{"y":2}"#]);
}

#[test]
fn interleaved_calls_become_blocks_that_do_not_overlap() {
    let events = [
        call_delta(0, Some("a"), "{\"x\""),
        call_delta(1, Some("b"), "{\"y\""),
        delta(json!({"content": "So"})),
        call_delta(0, None, ":1}"),
        call_delta(1, None, ":2}"),
        json!({"choices": [{"finish_reason": "stop"}]}),
    ];
    let events = stream(Api::Messages, Dialect::Chat, json!({}), &events).concat();
    assert_eq!(blocks(&events), [r#"{"x":1}"#, r#"{"y":2}"#, "So"]);
    assert_eq!(events[events.len() - 2]["delta"]["stop_reason"], "tool_use");
}

#[test]
fn thinking_is_shown_only_to_an_anthropic_client_that_asked() {
    let events = [delta(json!({"reasoning": "Hm"})), delta(json!({"content": "Yes"}))];
    let shown = |fields| blocks(&stream(Api::Messages, Dialect::Chat, fields, &events).concat());
    assert_eq!(shown(json!({})), ["Yes"]);
    let asked = json!({"thinking": {"type": "adaptive"}});
    assert_eq!(shown(asked), ["Hmunsigned_llmroute_reasoning", "Yes"]);
}

#[test]
fn a_responses_stream_ends_with_the_items_that_it_sent() {
    let events = [
        delta(json!({"content": [{"type": "thinking", "thinking": [{"text": "Hm"}]}]})),
        delta(json!({"content": "A \"b\""})),
        call_delta(0, Some("a"), "{\"x\""),
        json!({"choices": [{"delta": {}, "finish_reason": "length"}]}),
    ];
    let tools = json!([{"type": "function", "name": "a"}]);
    let events = stream(Api::Responses, Dialect::Chat, json!({"tools": tools}), &events).concat();
    assert!(events.iter().enumerate().all(|(number, event)| event["sequence_number"] == number));
    let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
    let last = events.last().unwrap();
    assert_eq!(last["type"], "response.incomplete");
    assert_eq!(last["response"]["tools"], tools);
    let output = &last["response"]["output"];
    assert_eq!(*output, done.map(|event| event["item"].clone()).collect::<Value>());
    assert_eq!(output[0]["summary"][0]["text"], "Hm");
    assert_eq!(output[1]["content"][0]["text"], "A \"b\"");
    assert_eq!(output[2]["status"], "incomplete");
}

#[test]
fn a_gigachat_call_gets_an_id_and_its_cached_tokens_are_counted() {
    let message = json!({"content": "", "function_call": {"name": "a", "arguments": {"x": "é"}}});
    let usage = json!({"prompt_tokens": 4, "precached_prompt_tokens": 6, "completion_tokens": 1});
    let reply = json!({"choices": [{"message": message, "finish_reason": "function_call"}], "usage": usage});
    let answer = whole(Api::Messages, Dialect::GigaChat, json!({}), reply);
    assert_eq!(answer["content"][0]["input"], json!({"x": "é"}));
    assert!(answer["content"][0]["id"].as_str().unwrap().starts_with("toolu_"));
    let usage = &answer["usage"];
    assert_eq!([&usage["input_tokens"], &usage["cache_read_input_tokens"]], [4, 6]);
}

#[test]
fn an_answer_that_cannot_be_told_is_the_providers_failure() {
    let call = json!({"function": {"name": "a", "arguments": "{\"secret"}});
    for (api, to, reply) in [
        (Api::Messages, Dialect::Chat, json!({"choices": [{"message": {"tool_calls": [call]}}]})),
        (Api::Messages, Dialect::Chat, json!({"choices": "secret"})),
        (
            Api::Chat,
            Dialect::Messages,
            json!({"content": [], "stop_reason": "schema_enforcement_failed"}),
        ),
    ] {
        let failure = replies(api, to, json!({})).whole(reply.to_string().as_bytes()).unwrap_err();
        assert_eq!(failure.cause, crate::policy::Cause::BadReply);
        assert!(!failure.summary.contains("secret"));
    }
}

#[test]
fn a_custom_tool_is_called_as_a_function_of_one_string() {
    let grammar = json!({"type": "grammar", "syntax": "lark", "definition": "start: /.+/"});
    let tools = json!([{"type": "custom", "name": "patch", "format": grammar}]);
    let events = [call_delta(0, Some("patch"), r#"{"input":"a\"#), call_delta(0, None, r#"nb"}"#)];
    let events = stream(Api::Responses, Dialect::Chat, json!({"tools": tools}), &events).concat();
    let pieces: Vec<_> = events.iter().filter_map(|event| event.get("delta")).collect();
    assert_eq!(pieces, ["a\nb"]);
    let call = &events.last().unwrap()["response"]["output"][0];
    assert_eq!([&call["type"], &call["input"]], ["custom_tool_call", "a\nb"]);

    let output =
        json!({"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "ok"});
    let (body, dropped) =
        sent(Api::Responses, Dialect::Messages, json!({"tools": tools, "input": [call, output]}));
    assert_eq!(body["messages"][0]["content"][0]["input"], json!({"input": "a\nb"}));
    assert!(body["tools"][0]["description"].as_str().unwrap().ends_with("start: /.+/"));
    assert_eq!(dropped, ["grammar"]);
}

#[test]
fn a_reply_of_countless_values_is_refused_before_it_is_read() {
    let reply = format!(r#"{{"choices":[{}{{}}]}}"#, "{},".repeat(200_000));
    let refused = replies(Api::Responses, Dialect::Chat, json!({})).whole(reply.as_bytes());
    assert_eq!(refused.unwrap_err().summary, "a reply of over 200000 JSON values");
}
