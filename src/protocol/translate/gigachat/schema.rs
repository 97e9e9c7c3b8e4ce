//! The schemas that GigaChat reads: no references, no unions, and properties on every object.

use ahash::AHashSet;
use serde_json::{Value, json};

use crate::protocol::translate::{
    Draft, Dropped, Outcome,
    json::Json,
    schema::{self, Node},
};

pub fn flatten(schema: Json<'_>, draft: &mut Draft<'_>) -> Outcome<Value> {
    let Draft { dropped, inlined, .. } = draft;
    let mut flat = schema::without_references(schema, inlined)?;
    schema::visit(&mut flat, &mut |node| {
        if let Some(Value::Array(parts)) = node.shift_remove("allOf") {
            parts.into_iter().for_each(|part| merge(node, part));
        }
        for key in ["anyOf", "oneOf"] {
            if let Some(Value::Array(options)) = node.shift_remove(key) {
                let chosen = choose(options, |option| option["type"] == "null", dropped);
                merge(node, chosen);
            }
        }
        if let Some(Value::Array(kinds)) = node.get_mut("type") {
            node["type"] = choose(std::mem::take(kinds), |kind| kind == "null", dropped);
        }
        if let Some(Value::Array(names)) = node.get_mut("required") {
            let mut seen = AHashSet::new();
            names.retain(|name| seen.insert(name.to_string()));
        }
        if schema::is_object(node) {
            node.insert("type".into(), "object".into());
            node.entry("properties").or_insert_with(|| json!({}));
        }
        Ok(())
    })?;
    Ok(flat)
}

/// Whatever fits one option fits the union, so the model's output stays valid.
fn choose(options: Vec<Value>, is_null: fn(&Value) -> bool, dropped: &mut Dropped) -> Value {
    if options.len() > 1 {
        dropped.note("schema_unions");
    }
    options.into_iter().min_by_key(is_null).unwrap_or_default()
}

fn merge(node: &mut Node, part: Value) {
    let Value::Object(part) = part else { return };
    for (key, value) in part {
        match (node.get_mut(&key), value) {
            (Some(Value::Object(ours)), Value::Object(more)) if key == "properties" => {
                ours.extend(more);
            }
            (Some(Value::Array(ours)), Value::Array(more)) if key == "required" => {
                ours.extend(more);
            }
            (Some(_), _) => {}
            (None, value) => drop(node.insert(key, value)),
        }
    }
}
