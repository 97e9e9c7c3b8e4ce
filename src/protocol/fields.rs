//! A request's top-level fields, to be edited without decoding what they hold.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

pub(super) struct Fields<'a>(BTreeMap<String, Cow<'a, RawValue>>);

impl<'a> Fields<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
        Some(Self(fields.into_iter().map(|(name, value)| (name, Cow::Borrowed(value))).collect()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value.get() != "null")
    }

    /// `None` also when the field has another shape, which is for the provider to refuse.
    pub fn get<'s, T: Deserialize<'s>>(&'s self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    pub fn set(&mut self, name: &str, value: Box<RawValue>) {
        self.0.insert(name.into(), Cow::Owned(value));
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        if let Some(value) = self.0.remove(old) {
            self.0.insert(new.into(), value);
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        // A buffer that grows would double for the first byte after the messages.
        let size = self.0.iter().map(|(name, value)| name.len() + value.get().len() + 4);
        let mut json = Vec::with_capacity(size.sum::<usize>() + 2);
        serde_json::to_writer(&mut json, &self.0).expect("names are strings and values are JSON");
        json
    }
}

pub(super) fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("what is written here has only string keys")
}
