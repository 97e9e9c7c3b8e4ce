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

/// Whether the request's `tool_choice` can be honoured with the tools that are left.
fn is_choice_met(fields: &Fields<'_>, names: &[String], has_tools: bool) -> bool {
    let choice: Value = fields.get("tool_choice").unwrap_or_default();
    let mode = match choice["type"].as_str() {
        None if choice.is_string() => &choice,
        Some("auto" | "none" | "any" | "required") => &choice["type"],
        Some("allowed_tools") => &choice.get("allowed_tools").unwrap_or(&choice)["mode"],
        _ => {
            let demanded = Named::deserialize(&choice).unwrap_or_default();
            return demanded.name().is_none_or(|name| names.contains(name));
        }
    };
    has_tools || (mode != "required" && mode != "any")
}

/// Returns how many tools went.
pub(super) fn keep(fields: &mut Fields<'_>, names: &[String]) -> Result<usize, &'static str> {
    let Some(mut tools) = fields.get::<Vec<&RawValue>>("tools") else { return Ok(0) };
    let offered = tools.len();
    tools.retain(|tool| {
        let tool: Named = serde_json::from_str(tool.get()).unwrap_or_default();
        tool.name().is_some_and(|name| names.contains(name))
    });
    if !is_choice_met(fields, names, !tools.is_empty()) {
        return Err("a tool_choice that adapt.keepTools leaves out");
    }
    let dropped = offered - tools.len();
    if tools.is_empty() {
        for name in ["tools", "tool_choice", "parallel_tool_calls"] {
            fields.remove(name);
        }
    } else {
        fields.set("tools", raw(&tools));
    }
    Ok(dropped)
}
