//! An object of a request. Its members are taken one by one, so that none goes unnoticed.

use super::{
    Dropped, Outcome, Untranslatable,
    json::{Comma, Json, Put, Text},
    malformed, unsupported,
};
use crate::protocol::{Request, split};

pub struct Object<'a>(Vec<(Text<'a>, Json<'a>)>);

impl<'a> Object<'a> {
    pub fn of(json: Json<'a>) -> Option<Self> {
        split::members(json.0).map(Self::from_iter)
    }

    pub fn list(json: Json<'a>) -> Option<Vec<Self>> {
        split::objects(json.0)
    }

    /// A [`Request`] has been checked to be JSON.
    pub fn of_request(request: &'a Request) -> Outcome<Self> {
        let object = simdutf8::basic::from_utf8(&request.body).ok().map(Json).and_then(Self::of);
        object.map_or_else(|| malformed("the body must be a JSON object"), Ok)
    }

    /// A null counts as absent.
    pub fn get(&self, key: &str) -> Option<Json<'a>> {
        let member = self.0.iter().find(|(name, _)| name.0 == key);
        member.map(|(_, value)| *value).filter(|value| value.0 != "null")
    }

    /// A string member as it was written, or `""`.
    pub fn word(&self, key: &str) -> &'a str {
        self.get(key).and_then(Json::as_text).unwrap_or_default().0
    }

    pub fn take(&mut self, key: &str) -> Option<Json<'a>> {
        let at = self.0.iter().position(|(name, _)| name.0 == key)?;
        Some(self.0.remove(at).1).filter(|value| value.0 != "null")
    }

    pub fn with(mut self, key: &'a str, value: &'a str) -> Self {
        self.take(key);
        self.0.push((Text(key), Json(value)));
        self
    }

    fn read<T>(
        &mut self,
        key: &str,
        kind: &str,
        read: impl FnOnce(Json<'a>) -> Option<T>,
    ) -> Outcome<Option<T>> {
        match self.take(key).map(read) {
            Some(None) => malformed(format!("`{key}` must be {kind}")),
            value => Ok(value.flatten()),
        }
    }

    pub fn optional_text(&mut self, key: &str) -> Outcome<Option<Text<'a>>> {
        self.read(key, "a string", Json::as_text)
    }

    pub fn text(&mut self, key: &str) -> Outcome<Text<'a>> {
        self.optional_text(key)?.map_or_else(|| missing(key), Ok)
    }

    pub fn texts(&mut self, key: &str) -> Outcome<Vec<Text<'a>>> {
        let read = |value: Json<'a>| value.as_text().map(|one| vec![one]).or_else(|| value.parse());
        Ok(self.read(key, "a list of strings", read)?.unwrap_or_default())
    }

    pub fn flag(&mut self, key: &str) -> Outcome<Option<bool>> {
        self.read(key, "true or false", Json::parse)
    }

    pub fn count(&mut self, key: &str) -> Outcome<Option<u64>> {
        self.read(key, "a whole number, 0 or more", Json::parse)
    }

    pub fn number(&mut self, key: &str) -> Outcome<Option<f64>> {
        self.read(key, "a number", Json::parse)
    }

    /// An object that is carried without being read.
    pub fn opaque(&mut self, key: &str) -> Outcome<Option<Json<'a>>> {
        self.read(key, "an object", |value| value.0.starts_with('{').then_some(value))
    }

    /// Takes a member that may be a string or something else, if it is a string.
    pub fn take_if_text(&mut self, key: &str) -> Option<Text<'a>> {
        let text = self.get(key)?.as_text()?;
        self.take(key);
        Some(text)
    }

    /// Reads an inner object, all of it.
    pub fn optional<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        let inner = self.read(key, "an object", Self::of)?;
        inner.map(|inner| inner.read_all(read).map_err(|error| within(key, error))).transpose()
    }

    pub fn inner<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        self.optional(key, read)?.map_or_else(|| missing(key), Ok)
    }

    /// Reads every object of a list, which may be absent.
    pub fn each<T>(
        &mut self,
        key: &str,
        mut read: impl FnMut(&mut Self) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        let items = self.read(key, "a list of objects", Self::list)?;
        let read = |(index, item): (usize, Self)| {
            item.read_all(&mut read).map_err(|error| within(&format!("{key}[{index}]"), error))
        };
        items.into_iter().flatten().enumerate().map(read).collect()
    }

    fn read_all<T>(mut self, read: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let value = read(&mut self)?;
        self.refuse_the_rest().map(|()| value)
    }

    /// For members that ask nothing of the model.
    pub fn ignore(&mut self, keys: &[&str]) {
        self.0.retain(|(name, _)| !keys.contains(&name.0));
    }

    pub fn ignore_the_rest(&mut self) {
        self.0.clear();
    }

    pub fn drop_hints(&mut self, keys: &[&'static str], dropped: &mut Dropped) {
        for key in keys {
            if self.take(key).is_some_and(|value| !value.is_empty()) {
                dropped.note(key);
            }
        }
    }

    /// For features that cannot be translated, and that clients often send switched off.
    pub fn refuse_if_used(&mut self, keys: &[&str]) -> Outcome {
        let used = keys.iter().find(|key| self.take(key).is_some_and(|value| !value.is_empty()));
        used.map_or(Ok(()), |key| unsupported(*key))
    }

    pub fn refuse_the_rest(&self) -> Outcome {
        let unread = self.0.iter().find(|(_, value)| value.0 != "null");
        unread.map_or(Ok(()), |(name, _)| unknown("the field", name.0))
    }
}

/// Repeats the client's word only if it looks like a keyword, since the message is logged.
pub fn unknown<T>(what: &str, word: &str) -> Outcome<T> {
    let shown = if Text(&word.replace('.', "_")).is_name() { word } else { "(not a keyword)" };
    unsupported(format!("{what} {shown}"))
}

pub fn missing<T>(key: &str) -> Outcome<T> {
    malformed(format!("`{key}` is missing"))
}

fn within(place: &str, error: Untranslatable) -> Untranslatable {
    let Untranslatable::Malformed(why) = error else { return error };
    Untranslatable::Malformed(match why.strip_prefix('`') {
        Some(rest) => format!("`{place}.{rest}"),
        None => format!("`{place}` {why}"),
    })
}

impl Put for Object<'_> {
    fn put(&self, out: &mut String) {
        out.push('{');
        self.0.iter().for_each(|(name, value)| put!(out, Comma, name, ":", value));
        out.push('}');
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Object<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(members: I) -> Self {
        Self(members.into_iter().map(|(name, value)| (Text(name), Json(value))).collect())
    }
}
