//! Offering only the essential tools.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::protocol::fields::{Fields, raw};

/// A tool or a tool choice, in any dialect.
#[derive(Default, Deserialize)]
struct Named {
    name: Option<String>,
    r#type: Option<String>,
    #[serde(alias = "custom")]
    function: Option<Box<Named>>,
}

impl Named {
    /// A hosted tool with no name goes by its type.
    fn name(&self) -> Option<&String> {
        let wrapped = || self.function.as_ref()?.name.as_ref();
        self.name.as_ref().or_else(wrapped).or(self.r#type.as_ref())
    }
}

/// `choice` for the tools that are left, or `None` if it demands one that is not.
fn fit_choice(mut choice: Value, names: &[String], has_tools: bool) -> Option<Value> {
    let is_kept = |tool: &Value| {
        let tool = Named::deserialize(tool).unwrap_or_default();
        tool.name().is_none_or(|name| names.contains(name))
    };
    let demands_one = |mode: &Value| mode == "required" || mode == "any";
    let is_met = match choice["type"].as_str() {
        None if choice.is_string() => has_tools || !demands_one(&choice),
        Some("auto" | "none" | "any" | "required") => has_tools || !demands_one(&choice["type"]),
        Some("allowed_tools") => {
            // Chat wraps what Responses gives bare.
            let place = if choice["allowed_tools"].is_object() { "/allowed_tools" } else { "" };
            let allowed = choice.pointer_mut(place)?;
            let tools = allowed.get_mut("tools").and_then(Value::as_array_mut);
            let are_any_left = tools.is_some_and(|tools| {
                tools.retain(is_kept);
                !tools.is_empty()
            });
            if !are_any_left {
                return (!demands_one(&allowed["mode"])).then(|| "none".into());
            }
            true
        }
        _ => is_kept(&choice),
    };
    is_met.then_some(choice)
}

/// Returns how many tools went.
pub(super) fn keep(fields: &mut Fields<'_>, names: &[String]) -> Result<usize, &'static str> {
    let Some(mut tools) = fields.get::<Vec<&RawValue>>("tools") else { return Ok(0) };
    let offered = tools.len();
    tools.retain(|tool| {
        let tool: Named = serde_json::from_str(tool.get()).unwrap_or_default();
        tool.name().is_some_and(|name| names.contains(name))
    });
    let (kept, tools) = (tools.len(), raw(&tools));
    if let Some(choice) = fields.get("tool_choice") {
        let fitted = fit_choice(choice, names, kept > 0);
        let fitted = fitted.ok_or("a tool_choice that adapt.keepTools leaves out")?;
        fields.set("tool_choice", raw(&fitted));
    }
    if kept == 0 {
        for name in ["tools", "tool_choice", "parallel_tool_calls"] {
            fields.remove(name);
        }
    } else {
        fields.set("tools", tools);
    }
    Ok(offered - kept)
}
