//! JSON that is carried as it came: borrowed, still escaped, and copied straight to the output.

use std::{borrow::Cow, fmt::Write};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

/// Appends pieces of JSON to a `&mut String`.
macro_rules! put {
    ($out:expr, $($piece:expr),+ $(,)?) => {{
        let out: &mut String = $out;
        $($crate::protocol::translate::json::Put::put(&$piece, out);)+
    }};
}

/// The same, into a new string.
macro_rules! to_json {
    ($($piece:expr),+ $(,)?) => {{
        let mut json = String::new();
        put!(&mut json, $($piece),+);
        json
    }};
}

/// Any valid value.
#[derive(Clone, Copy)]
pub struct Json<'a>(pub &'a str);

impl<'a> Json<'a> {
    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

    pub fn as_text(self) -> Option<Text<'a>> {
        self.0.strip_prefix('"')?.strip_suffix('"').map(Text)
    }

    /// It is one of the ways to ask for nothing.
    pub fn is_empty(self) -> bool {
        match self.0.strip_prefix(['[', '{']) {
            Some(rest) => matches!(rest.trim_ascii_start(), "]" | "}"),
            None => matches!(self.0, "null" | "false" | "0" | "0.0" | "\"\""),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Json<'a> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(value).map(|raw| Self(raw.get()))
    }
}

/// What stands between a string's quotes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Text<'a>(pub &'a str);

impl<'a> Text<'a> {
    /// Half a surrogate pair has no decoding.
    pub fn decode(self) -> Option<Cow<'a, str>> {
        if !self.0.contains('\\') {
            return Some(self.0.into());
        }
        serde_json::from_str(&to_json!(self)).ok().map(Cow::Owned)
    }

    /// The JSON object that the string holds.
    pub fn decode_object(self) -> Option<Cow<'a, str>> {
        let is_object = |json: &str| Json(json).parse::<Json<'_>>().is_some();
        self.trim_start().starts_with('{').then(|| self.decode())?.filter(|json| is_object(json))
    }

    pub fn is_blank(self) -> bool {
        self.trim_start().is_empty()
    }

    /// Letters, digits, `_` and `-`, 64 at most: what every vendor takes as a name.
    pub fn is_name(self) -> bool {
        (1..=64).contains(&self.0.len())
            && self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    }

    fn trim_start(self) -> &'a str {
        let mut rest = self.0.trim_start();
        while let [b'\\', b'n' | b'r' | b't' | b'f', ..] = rest.as_bytes() {
            rest = rest[2..].trim_start();
        }
        rest
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        Json::deserialize(value)?.as_text().ok_or_else(|| D::Error::custom("expected a string"))
    }
}

pub trait Put {
    fn put(&self, out: &mut String);
}

impl Put for str {
    fn put(&self, out: &mut String) {
        out.push_str(self);
    }
}

impl Put for String {
    fn put(&self, out: &mut String) {
        out.push_str(self);
    }
}

impl<T: Put + ?Sized> Put for &T {
    fn put(&self, out: &mut String) {
        (**self).put(out);
    }
}

impl Put for Json<'_> {
    fn put(&self, out: &mut String) {
        out.push_str(self.0);
    }
}

impl Put for Text<'_> {
    fn put(&self, out: &mut String) {
        put!(out, "\"", self.0, "\"");
    }
}

macro_rules! put_as_displayed {
    ($($kind:ty),+) => {$(
        impl Put for $kind {
            fn put(&self, out: &mut String) {
                write!(out, "{self}").expect("a string takes any write");
            }
        }
    )+};
}
put_as_displayed!(u64, usize, i64, f64, bool, serde_json::Value);

/// Plain text, to be written as a string.
pub struct Quoted<'a>(pub &'a str);

impl Put for Quoted<'_> {
    fn put(&self, out: &mut String) {
        out.push_str(&serde_json::to_string(self.0).expect("a string always serializes"));
    }
}

/// A member that follows another, and is left out when it has no value.
pub struct Optional<T>(pub &'static str, pub Option<T>);

impl<T: Put> Put for Optional<T> {
    fn put(&self, out: &mut String) {
        if let Some(value) = &self.1 {
            put!(out, ",\"", self.0, "\":", value);
        }
    }
}

/// A comma, unless an array or object has just been opened.
pub struct Comma;

impl Put for Comma {
    fn put(&self, out: &mut String) {
        if !out.ends_with(['[', '{']) {
            out.push(',');
        }
    }
}

impl<T: Put> Put for Vec<T> {
    fn put(&self, out: &mut String) {
        out.push('[');
        self.iter().for_each(|item| put!(out, Comma, item));
        out.push(']');
    }
}

/// Several texts as one string, with a blank line between them.
pub struct Paragraphs<I>(pub I);

impl<'a, I: Iterator<Item = Text<'a>> + Clone> Put for Paragraphs<I> {
    fn put(&self, out: &mut String) {
        out.push('"');
        for (index, text) in self.0.clone().filter(|text| !text.0.is_empty()).enumerate() {
            put!(out, if index > 0 { r"\n\n" } else { "" }, text.0);
        }
        out.push('"');
    }
}
