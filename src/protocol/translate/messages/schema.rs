//! The schemas that Anthropic can hold a model to.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::protocol::translate::{
    Draft, Dropped, Outcome,
    json::{Json, Text},
    object::Object,
    schema::{self, Node},
    unsupported,
};

const BOUNDS: [&str; 12] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
];

/// Anthropic limits unions across a request too, so only a plain schema is sure to be accepted.
pub fn is_plain(schema: Json<'_>) -> bool {
    static INTRICATE: LazyLock<Regex> = LazyLock::new(|| {
        let keywords = format!(r#""(?:{}|\$ref|anyOf|oneOf|null|pattern)""#, BOUNDS.join("|"));
        Regex::new(&keywords).expect("the pattern is fixed")
    });
    !INTRICATE.is_match(schema.0)
}

/// A tool's schema must say that it is of an object, which other vendors assume.
pub fn write_input(schema: Json<'_>, out: &mut String) {
    match Object::of(schema).filter(|members| members.get("type").is_none()) {
        Some(members) => put!(out, members.with("type", "\"object\"")),
        None => put!(out, schema),
    }
}

/// Closes the objects, and moves the bounds into descriptions, where the model still reads them.
pub fn for_output(
    schema: Json<'_>,
    description: Option<Text<'_>>,
    draft: &mut Draft<'_>,
) -> Outcome<Value> {
    let mut fitted = schema::without_references(schema, &mut draft.inlined)?;
    schema::visit(&mut fitted, &mut |node| {
        describe_bounds(node, &mut draft.dropped);
        if let Some(options) = node.shift_remove("oneOf") {
            node.insert("anyOf".into(), options);
        }
        close(node)
    })?;
    if let (Some(node), Some(text)) = (fitted.as_object_mut(), description.and_then(Text::decode)) {
        schema::describe(node, &text);
    }
    Ok(fitted)
}

fn describe_bounds(node: &mut Node, dropped: &mut Dropped) {
    for key in BOUNDS {
        let is_allowed = key == "minItems" && node.get(key).and_then(Value::as_u64) <= Some(1);
        if !is_allowed && let Some(bound) = node.shift_remove(key) {
            schema::describe(node, &format!("({key}: {bound})"));
            dropped.note("schema_bounds");
        }
    }
}

/// How many schemas of an object a value must fit at once.
fn object_parts(node: &Node) -> usize {
    let inside = |key: &str| {
        let listed = node.get(key).and_then(Value::as_array).into_iter().flatten();
        listed.filter_map(Value::as_object).map(object_parts)
    };
    usize::from(schema::is_object(node))
        + inside("allOf").sum::<usize>()
        + inside("anyOf").max().unwrap_or(0)
}

fn close(node: &mut Node) -> Outcome {
    // Once closed, each part would forbid the properties of the others.
    if object_parts(node) > 1 {
        return unsupported("an output schema that describes an object in several parts");
    }
    if !schema::is_object(node) {
        return Ok(());
    }
    let has_properties = node.contains_key("properties");
    match node.insert("additionalProperties".into(), false.into()) {
        Some(Value::Bool(false)) => Ok(()),
        None | Some(Value::Bool(true)) if has_properties => Ok(()),
        _ => unsupported("an output schema with free-form keys"),
    }
}
