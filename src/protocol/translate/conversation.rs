//! A request in no vendor's dialect.

use std::{borrow::Cow, collections::VecDeque};

use ahash::AHashMap;

use super::{
    Dropped, Outcome,
    json::{Json, Optional, Paragraphs, Put, Quoted, Text},
    malformed, unsupported,
};

#[derive(Default)]
pub struct Conversation<'a> {
    pub system: Vec<Text<'a>>,
    pub turns: Vec<Turn<'a>>,
    pub tools: Vec<Tool<'a>>,
    pub choice: Choice<'a>,
    pub one_call_at_a_time: bool,
    pub format: Format<'a>,
    pub effort: Option<Effort>,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub stop: Vec<Text<'a>>,
    pub dropped: Dropped,
    /// By the client's id, which some servers repeat: the turn, and the place in it.
    unanswered: AHashMap<Text<'a>, VecDeque<(usize, usize)>>,
    calls: usize,
}

pub enum Turn<'a> {
    User(Vec<Part<'a>>),
    Assistant { texts: Vec<Text<'a>>, calls: Vec<Call<'a>> },
}

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Text(Text<'a>),
    Image(Image<'a>),
}

#[derive(Clone, Copy)]
pub enum Image<'a> {
    Url(Text<'a>),
    Inline { media_type: Text<'a>, base64: Text<'a> },
}

/// A call holds its result, so that no dialect can part them.
pub struct Call<'a> {
    pub id: CallId,
    pub name: Text<'a>,
    pub arguments: Arguments<'a>,
    pub result: Vec<Part<'a>>,
    pub has_failed: bool,
}

/// Calls are numbered afresh: nine letters and digits is the one form that every vendor takes.
#[derive(Clone, Copy)]
pub struct CallId(usize);

#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    Object(Json<'a>),
    Text(Text<'a>),
    /// The input of a tool made by [`Tool::free_form`].
    FreeForm(Text<'a>),
}

pub struct Tool<'a> {
    pub name: Text<'a>,
    pub description: Vec<Text<'a>>,
    pub parameters: Schema<'a>,
}

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    pub json: Json<'a>,
    pub strict: Strict,
}

/// Whether the model is held to a schema.
#[derive(Clone, Copy, PartialEq)]
pub enum Strict {
    No,
    Yes,
    /// By a dialect that allows no optional property in such a schema.
    AllRequired,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Choice<'a> {
    #[default]
    Auto,
    None,
    Required,
    Named(Text<'a>),
}

#[derive(Clone, Copy, Default)]
pub enum Format<'a> {
    #[default]
    Text,
    AnyJson,
    Schema {
        name: Option<Text<'a>>,
        description: Option<Text<'a>>,
        schema: Schema<'a>,
    },
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
}

impl<'a> Conversation<'a> {
    pub fn instruct(&mut self, parts: Vec<Part<'a>>) -> Outcome {
        self.system.extend(only_texts(parts, "an image in a system prompt")?);
        Ok(())
    }

    pub fn user_says(&mut self, parts: Vec<Part<'a>>) {
        if !parts.is_empty() {
            self.turns.push(Turn::User(parts));
        }
    }

    pub fn assistant_says(&mut self, parts: Vec<Part<'a>>) -> Outcome {
        let mut said = only_texts(parts, "an image in an assistant message")?;
        said.retain(|text| !text.is_blank());
        if !said.is_empty() {
            self.assistant_turn().0.extend(said);
        }
        Ok(())
    }

    pub fn call(&mut self, client_id: Text<'a>, name: Text<'a>, arguments: Arguments<'a>) {
        self.calls += 1;
        let id = CallId(self.calls);
        let calls = self.assistant_turn().1;
        calls.push(Call { id, name, arguments, result: Vec::new(), has_failed: false });
        let place = calls.len() - 1;
        self.unanswered.entry(client_id).or_default().push_back((self.turns.len() - 1, place));
    }

    pub fn answer(&mut self, client_id: Text<'a>, result: Vec<Part<'a>>, failed: bool) -> Outcome {
        let Some((turn, place)) = self.unanswered.get_mut(&client_id).and_then(VecDeque::pop_front)
        else {
            return malformed("answers no earlier tool call");
        };
        if let Turn::Assistant { calls, .. } = &mut self.turns[turn] {
            (calls[place].result, calls[place].has_failed) = (result, failed);
        }
        // What the assistant says after a result is a new turn.
        if !matches!(self.turns.last(), Some(Turn::User(_))) {
            self.turns.push(Turn::User(Vec::new()));
        }
        Ok(())
    }

    fn assistant_turn(&mut self) -> (&mut Vec<Text<'a>>, &mut Vec<Call<'a>>) {
        if !matches!(self.turns.last(), Some(Turn::Assistant { .. })) {
            self.turns.pop_if(|turn| matches!(turn, Turn::User(parts) if parts.is_empty()));
            self.turns.push(Turn::Assistant { texts: Vec::new(), calls: Vec::new() });
        }
        match self.turns.last_mut() {
            Some(Turn::Assistant { texts, calls }) => (texts, calls),
            _ => unreachable!("an assistant turn was just added"),
        }
    }

    /// Ends the reading, and checks what only the whole can show.
    pub fn finish(&mut self) -> Outcome {
        self.turns.retain(|turn| !matches!(turn, Turn::User(parts) if parts.is_empty()));
        if self.unanswered.values().any(|places| !places.is_empty()) {
            return malformed("a tool call has no result");
        }
        if self.turns.is_empty() && self.system.is_empty() {
            return malformed("the conversation is empty");
        }
        let can_choose = match self.choice {
            Choice::Auto | Choice::None => true,
            Choice::Required => !self.tools.is_empty(),
            Choice::Named(name) => self.tools.iter().any(|tool| tool.name == name),
        };
        if !can_choose {
            return malformed("`tool_choice` asks for a tool that is not in `tools`");
        }
        if !self.tools.iter().all(|tool| tool.name.is_name()) {
            return unsupported("a tool name that is not 1 to 64 letters, digits, _ or -");
        }
        Ok(())
    }

    pub fn ends_with_assistant_text(&self) -> bool {
        matches!(self.turns.last(), Some(Turn::Assistant { calls, .. }) if calls.is_empty())
    }

    pub fn system_prompt(&self) -> Option<impl Put> {
        let is_given = self.system.iter().any(|text| !text.is_blank());
        is_given.then(|| Paragraphs(self.system.iter().copied()))
    }
}

fn only_texts<'a>(parts: Vec<Part<'a>>, otherwise: &str) -> Outcome<Vec<Text<'a>>> {
    let text = |part| match part {
        Part::Text(text) => Ok(text),
        Part::Image(_) => unsupported(otherwise),
    };
    parts.into_iter().map(text).collect()
}

pub fn texts<'a>(parts: &[Part<'a>]) -> impl Iterator<Item = Text<'a>> + Clone {
    parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(*text) } else { None })
}

pub fn images<'a>(parts: &[Part<'a>]) -> impl Iterator<Item = Image<'a>> {
    parts.iter().filter_map(|part| if let Part::Image(image) = part { Some(*image) } else { None })
}

impl Put for CallId {
    fn put(&self, out: &mut String) {
        put!(out, format!("\"call{:05}\"", self.0));
    }
}

impl<'a> Arguments<'a> {
    /// Broken arguments that a model once wrote are wrapped, or they would bar every later turn.
    pub fn as_object(self) -> Cow<'a, str> {
        match self {
            Self::Object(json) => json.0.into(),
            Self::FreeForm(input) => to_json!(r#"{"input":"#, input, "}").into(),
            Self::Text(text) if text.is_blank() => "{}".into(),
            Self::Text(text) => text
                .decode_object()
                .unwrap_or_else(|| to_json!(r#"{"invalid_json":"#, text, "}").into()),
        }
    }

    pub fn put_as_string(self, out: &mut String) {
        match self {
            Self::Object(_) | Self::FreeForm(_) => put!(out, Quoted(&self.as_object())),
            Self::Text(text) => put!(out, if text.is_blank() { Text("{}") } else { text }),
        }
    }
}

impl<'a> Tool<'a> {
    /// A tool that takes plain text, as a function of one string.
    pub fn free_form(name: Text<'a>, description: Vec<Text<'a>>) -> Self {
        let json = Json(
            r#"{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}"#,
        );
        Self { name, description, parameters: Schema { json, strict: Strict::No } }
    }

    /// The members that every dialect has in common.
    pub fn put_name_and_description(&self, out: &mut String) {
        let description =
            (!self.description.is_empty()).then(|| Paragraphs(self.description.iter().copied()));
        put!(out, r#""name":"#, self.name, Optional("description", description));
    }
}

impl<'a> Schema<'a> {
    pub fn of_parameters(json: Option<Json<'a>>, strict: Strict) -> Self {
        match json.filter(|json| !json.is_empty()) {
            Some(json) => Self { json, strict },
            None => Self { json: Json(r#"{"type":"object","properties":{}}"#), strict: Strict::No },
        }
    }
}

impl Effort {
    pub fn from_word(word: Text<'_>) -> Outcome<Self> {
        Ok(match word.0 {
            "none" => Self::None,
            "minimal" => Self::Minimal,
            "low" => Self::Low,
            "medium" => Self::Medium,
            "high" | "xhigh" | "max" => Self::High,
            other => return super::object::unknown("the reasoning effort", other),
        })
    }

    pub fn word(self) -> Text<'static> {
        Text(match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        })
    }
}
