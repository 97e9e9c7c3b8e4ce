//! Jobs for people to read. Whatever came from a client or a provider is made harmless first.

use std::{fmt::Write, io};

use jiff::Timestamp;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::{
    api::Span,
    cli::terminal::{plain, table},
    policy::between,
    queue::{Job, Page},
};

pub fn page(page: &Page) -> io::Result<String> {
    if page.jobs.is_empty() {
        return Ok("No jobs.\n".into());
    }
    let row = |job: &Job| {
        let age = Span::secs(between(job.created_at, Timestamp::now()).as_secs());
        let cells = [
            job.id.clone(),
            job.status.to_string(),
            job.endpoint.clone(),
            age.to_string(),
            job.attempts.to_string(),
            job.by.clone().or(job.provider.clone()).unwrap_or("-".into()),
            job.error.clone().unwrap_or_default(),
        ];
        cells.map(|cell| plain(&cell)).join("\t")
    };
    let header = "ID\tSTATUS\tENDPOINT\tAGE\tATTEMPTS\tBY\tERROR".to_owned();
    let more = page.next.as_ref().map(|id| format!("There are more: add --after {}\n", plain(id)));
    Ok(table([header].into_iter().chain(page.jobs.iter().map(row)))? + &more.unwrap_or_default())
}

pub fn job(job: &Job) -> io::Result<String> {
    let [request, response] = [&job.request, &job.response].map(|it| it.as_deref().map(readable));
    let job = Job { request: request.transpose()?, response: response.transpose()?, ..job.clone() };
    let mut text = String::new();
    outline(&mut text, &serde_json::to_value(job)?, 0);
    Ok(text.trim_start().to_owned() + "\n")
}

/// A body that `Value` cannot hold, as with half of a surrogate pair, is shown as its source text.
fn readable(body: &RawValue) -> serde_json::Result<Box<RawValue>> {
    match serde_json::to_value(body) {
        Ok(_) => Ok(body.to_owned()),
        Err(_) => to_raw_value(body.get()),
    }
}

/// Like YAML, so that a prompt reads as prose. Its lines are indented, so none can pose as a field.
fn outline(text: &mut String, value: &Value, depth: usize) {
    let margin = "  ".repeat(depth);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, value) in fields {
                write!(text, "\n{margin}{}:", plain(name)).ok();
                outline(text, value, depth + 1);
            }
        }
        Value::Array(items) if items.iter().any(|item| !item.is_number()) => {
            for item in items {
                write!(text, "\n{margin}-").ok();
                outline(text, item, depth + 1);
            }
        }
        Value::String(string) if string.contains('\n') => {
            text.extend(string.lines().map(|line| format!("\n{margin}| {}", plain(line))));
        }
        Value::String(string) => text.extend([" ", &plain(string)]),
        value => text.extend([" ", &value.to_string()]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_prompt_can_neither_drive_the_terminal_nor_pose_as_a_field() {
        let request = json!({"messages": [{"content": "\u{1b}[2Jhello\nstatus: succeeded"}]});
        let text = job(&Job { request: to_raw_value(&request).ok(), ..Job::default() }).unwrap();
        assert!(
            text.ends_with("content:\n        |  [2Jhello\n        | status: succeeded\n"),
            "{text}"
        );
    }
}
