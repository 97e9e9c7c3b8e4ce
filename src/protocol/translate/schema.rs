//! What the dialects share in fitting a JSON schema to the subset that they take.

use serde_json::{Map, Value, json};

use super::{Outcome, json::Json, unsupported};

pub type Node = Map<String, Value>;

/// References can multiply, so following them has a limit, for all the schemas of a request.
const MAX_INLINED_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// These test a value and do not describe it, so fitting them would change what they ask.
const CONDITIONS: &[&str] = &["not", "if", "then", "else", "contains", "dependentSchemas"];

pub fn parse(schema: Json<'_>) -> Outcome<Value> {
    schema.parse().map_or_else(|| unsupported("a schema nested this deep"), Ok)
}

/// The schemas directly inside one.
fn children<'a>(node: &'a mut Node, except: &[&str]) -> impl Iterator<Item = &'a mut Value> {
    let members = node.iter_mut().filter(|(key, _)| !except.contains(&key.as_str()));
    members.flat_map(|(key, value)| match (key.as_str(), value) {
        (
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
            Value::Object(named),
        ) => named.values_mut().collect(),
        ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
            listed.iter_mut().collect()
        }
        ("items" | "additionalItems" | "unevaluatedItems", one)
        | ("propertyNames" | "additionalProperties" | "unevaluatedProperties", one) => vec![one],
        (key, one) if CONDITIONS.contains(&key) => vec![one],
        _ => Vec::new(),
    })
}

/// Visits the innermost schemas first.
pub fn visit(schema: &mut Value, visitor: &mut impl FnMut(&mut Node) -> Outcome) -> Outcome {
    let Value::Object(node) = schema else { return Ok(()) };
    children(node, CONDITIONS).try_for_each(|child| visit(child, visitor))?;
    visitor(node)
}

pub fn is_object(node: &Node) -> bool {
    match node.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|kind| kind == "object"),
        Some(kind) => kind == "object",
        None => node.contains_key("properties"),
    }
}

/// Adds a sentence to what the model reads about a schema.
pub fn describe(node: &mut Node, sentence: &str) {
    let before = node.get("description").and_then(Value::as_str).unwrap_or_default();
    node.insert("description".into(), format!("{before} {sentence}").trim().into());
}

/// The schema with each `$ref` replaced by what it names. `inlined` counts the bytes that this adds.
pub fn without_references(schema: Json<'_>, inlined: &mut usize) -> Outcome<Value> {
    let mut whole = parse(schema)?;
    if schema.0.contains("$ref") {
        let root = whole.clone();
        inline(&mut whole, &root, 0, inlined)?;
    }
    Ok(whole)
}

fn inline(schema: &mut Value, root: &Value, depth: usize, inlined: &mut usize) -> Outcome {
    let Value::Object(node) = schema else { return Ok(()) };
    node.retain(|key, _| key != "$defs" && key != "definitions");
    let Some(reference) = node.shift_remove("$ref") else {
        return children(node, &[]).try_for_each(|child| inline(child, root, depth + 1, inlined));
    };
    let pointer = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
    let Some(target @ Value::Object(members)) = pointer.and_then(|pointer| root.pointer(pointer))
    else {
        return unsupported("a $ref that leads outside its schema");
    };
    if depth >= MAX_DEPTH {
        return unsupported("a recursive schema");
    }
    *inlined += target.to_string().len();
    if *inlined > MAX_INLINED_BYTES {
        let limit = MAX_INLINED_BYTES >> 20;
        return unsupported(format!("schemas that are recursive, or refer to over {limit} MiB"));
    }
    let differs = |key: &str| node.get(key).zip(members.get(key)).is_some_and(|(a, b)| a != b);
    if differs("properties") || differs("required") {
        // Both hold, so neither may take the place of the other.
        if let Some(parts) = node.entry("allOf").or_insert_with(|| json!([])).as_array_mut() {
            parts.push(target.clone());
        }
    } else {
        for (key, value) in members {
            node.entry(key).or_insert_with(|| value.clone());
        }
    }
    inline(schema, root, depth + 1, inlined)
}
