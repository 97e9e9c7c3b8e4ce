use serde_json::{Value, json};

use super::*;

mod history;
mod replies;
mod requests;
mod schemas;

fn parsed(api: Api, mut body: Value) -> Request {
    body["model"] = "asked".into();
    Request::parse(api, serde_json::to_vec_pretty(&body).unwrap().into()).unwrap()
}

fn request(asked: &Request, to: Dialect, model: &str) -> Outcome<Translated> {
    super::request(asked, to, model, "max_tokens")
}

fn translated(api: Api, to: Dialect, body: Value) -> Outcome<Translated> {
    request(&parsed(api, body), to, "served")
}

/// The provider's request, and the hints that were dropped.
fn sent(api: Api, to: Dialect, body: Value) -> (Value, Vec<&'static str>) {
    let translated = translated(api, to, body).unwrap();
    (serde_json::from_slice(&translated.body).unwrap(), translated.dropped)
}

/// A short request with `fields` added.
fn hello(api: Api, fields: Value) -> Value {
    let key = if api == Api::Responses { "input" } else { "messages" };
    let mut body = json!({key: [{"role": "user", "content": "Hi"}]});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

fn replies(api: Api, to: Dialect, fields: Value) -> Replies {
    translated(api, to, hello(api, fields)).unwrap().replies
}

fn whole(api: Api, to: Dialect, fields: Value, reply: Value) -> Value {
    let body = replies(api, to, fields).whole(&serde_json::to_vec_pretty(&reply).unwrap());
    serde_json::from_slice(&body.unwrap()).unwrap()
}

fn output_schema(schema: Value) -> Value {
    let format = json!({"type": "json_schema", "json_schema": {"name": "out", "schema": schema}});
    hello(Api::Chat, json!({"response_format": format}))
}
