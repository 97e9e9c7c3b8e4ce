use super::*;

#[test]
fn a_schema_is_fitted_to_each_vendor() {
    let schema = json!({
        "type": "object", "$defs": {"Age": {"type": "integer", "minimum": 0}},
        "properties": {"minimum": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Age"}]}},
    });
    let (body, dropped) = sent(Api::Chat, Dialect::Messages, output_schema(schema.clone()));
    let options = json!([{"type": "null"}, {"type": "integer", "description": "(minimum: 0)"}]);
    assert_eq!(
        body["output_config"]["format"]["schema"],
        json!({"type": "object", "properties": {"minimum": {"anyOf": options}}, "additionalProperties": false})
    );
    assert_eq!(dropped, ["schema_bounds"]);

    let (body, dropped) = sent(Api::Chat, Dialect::GigaChat, output_schema(schema.clone()));
    let properties = &body["response_format"]["schema"]["properties"];
    assert_eq!(*properties, json!({"minimum": {"type": "integer", "minimum": 0}}));
    assert_eq!(dropped, ["schema_unions"]);

    let config = json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}});
    let (body, dropped) = sent(Api::Messages, Dialect::Chat, hello(Api::Messages, config));
    assert_eq!(body["response_format"]["json_schema"], json!({"name": "output", "schema": schema}));
    assert_eq!(dropped, ["strict"]);
}

fn fitted(to: Dialect, schema: Value) -> Value {
    let (body, _) = sent(Api::Chat, to, output_schema(schema));
    let place = body.pointer("/output_config/format").unwrap_or(&body["response_format"]);
    place["schema"].clone()
}

fn refusal(to: Dialect, body: Value) -> String {
    match translated(Api::Chat, to, body).err() {
        Some(Untranslatable::Unsupported(feature)) => feature,
        other => panic!("{other:?}"),
    }
}

fn object(property: &str) -> Value {
    json!({"type": "object", "properties": {property: {"type": "string"}}, "required": [property]})
}

fn extended_reference() -> Value {
    let mut schema = object("a");
    (schema["$ref"], schema["$defs"]) = ("#/$defs/B".into(), json!({"B": object("b")}));
    schema
}

#[test]
fn properties_beside_a_reference_are_added_to_its_own() {
    let schema = fitted(Dialect::GigaChat, extended_reference());
    assert_eq!(schema["properties"], json!({"a": {"type": "string"}, "b": {"type": "string"}}));
    assert_eq!(schema["required"], json!(["a", "b"]));
}

#[test]
fn no_reference_outlives_its_definition() {
    let key = json!({"$ref": "#/$defs/Key"});
    let schema = json!({
        "type": "object", "$defs": {"Key": {"enum": ["a"]}}, "propertyNames": key,
        "patternProperties": {"^a": key}, "properties": {"not": {"not": key}},
    });
    let schema = fitted(Dialect::GigaChat, schema);
    for place in ["/propertyNames", "/patternProperties/^a", "/properties/not/not"] {
        assert_eq!(schema.pointer(place), Some(&json!({"enum": ["a"]})), "{place}");
    }
}

#[test]
fn an_object_in_parts_is_not_closed_so_that_nothing_fits_it() {
    let mut with_options = object("a");
    with_options["oneOf"] = json!([object("b"), object("c")]);
    let with_parts = json!({"allOf": [object("a"), {"allOf": [object("b")]}]});
    for schema in [with_options, with_parts, extended_reference()] {
        assert!(refusal(Dialect::Messages, output_schema(schema)).contains("in several parts"));
    }
    for (key, parts) in
        [("anyOf", json!([object("a"), object("b")])), ("allOf", json!([object("a")]))]
    {
        let schema = fitted(Dialect::Messages, json!({key: parts}));
        assert_eq!(schema[key][0]["additionalProperties"], false);
    }
}

#[test]
fn the_tools_of_a_request_share_one_limit_on_references() {
    let long = json!({"type": "string", "description": "x".repeat(10_000)});
    let uses = vec![json!({"$ref": "#/$defs/Long"}); 40];
    let parameters = json!({"$defs": {"Long": long}, "prefixItems": uses});
    let tool = json!({"type": "function", "function": {"name": "a", "parameters": parameters}});
    let with_tools = |count| hello(Api::Chat, json!({"tools": vec![&tool; count]}));
    assert!(translated(Api::Chat, Dialect::GigaChat, with_tools(2)).is_ok());
    assert!(refusal(Dialect::GigaChat, with_tools(3)).contains("over 1 MiB"));
}

#[test]
fn many_parts_are_merged_with_each_name_required_once() {
    let parts: Vec<_> = (0..4000).map(|index| object(&format!("p{}", index / 2))).collect();
    let schema = fitted(Dialect::GigaChat, json!({"allOf": parts}));
    assert_eq!(schema["required"].as_array().unwrap().len(), 2000);
}
