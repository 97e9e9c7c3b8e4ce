//! Cuts JSON that is known to be valid into its parts.
//!
//! A request is read one level at a time, and a parser would check its long strings again at each.
//! Here a string costs only the search for its closing quote.

/// Each member of an object: its name without the quotes, and its value, both as they were written.
pub fn members(object: &str) -> Option<impl Iterator<Item = (&str, &str)>> {
    let mut cursor = Cursor(object);
    cursor.enter('{')?;
    Some(std::iter::from_fn(move || cursor.member()))
}

/// The members of each object of a list, if it holds nothing else.
pub fn objects<'a, T: FromIterator<(&'a str, &'a str)>>(list: &'a str) -> Option<Vec<T>> {
    let (mut cursor, mut objects) = (Cursor(list), Vec::new());
    cursor.enter('[')?;
    while !cursor.leave(']') {
        cursor.enter('{')?;
        objects.push(std::iter::from_fn(|| cursor.member()).collect());
    }
    Some(objects)
}

/// Every value but the outermost follows a comma or an opening bracket that is outside any string.
pub fn count_values(json: &[u8]) -> usize {
    let (mut values, mut at) = (0, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b'"' => at = end_of_string(json, at).unwrap_or(json.len()),
            b',' | b'[' | b'{' => values += 1,
            _ => {}
        }
    }
    values
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn skip_separators(&mut self) {
        self.0 = self.0.trim_start_matches([',', ':', ' ', '\n', '\r', '\t']);
    }

    fn enter(&mut self, bracket: char) -> Option<()> {
        self.skip_separators();
        self.0.strip_prefix(bracket).map(|rest| self.0 = rest)
    }

    fn leave(&mut self, bracket: char) -> bool {
        self.enter(bracket).is_some()
    }

    fn member(&mut self) -> Option<(&'a str, &'a str)> {
        if self.leave('}') {
            return None;
        }
        let name = self.value()?.strip_prefix('"')?.strip_suffix('"')?;
        Some((name, self.value()?))
    }

    fn value(&mut self) -> Option<&'a str> {
        self.skip_separators();
        let json = self.0.as_bytes();
        let end = match json.first()? {
            b'"' => end_of_string(json, 1),
            b'[' | b'{' => end_of_container(json),
            _ => json.iter().position(|byte| b",} \n\r\t".contains(byte)),
        };
        let (value, rest) = self.0.split_at(end?);
        self.0 = rest;
        Some(value)
    }
}

/// The place after the quote that closes the string which `at` is in.
fn end_of_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &json[at..])? + 1;
        let backslashes = json[..at - 1].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}

fn end_of_container(json: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (1, 1usize);
    while depth > 0 {
        let byte = json.get(at)?;
        at += 1;
        match byte {
            b'"' => at = end_of_string(json, at)?,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::seeded;

    const AWKWARD: &str = r#"["\\{}\[\],:é \n]{0,6}"#;

    fn object_of(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
        prop::collection::vec((AWKWARD, value), 0..4).prop_map(Value::from_iter)
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            AWKWARD.prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 24, 4, |inner| {
            let list = prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from);
            prop_oneof![list, object_of(inner)]
        })
    }

    fn rebuilt(members: Vec<(&str, &str)>) -> Value {
        let member = |(name, value): (&str, &str)| -> (String, Value) {
            assert_eq!(value, value.trim());
            let name = serde_json::from_str(&format!("\"{name}\"")).unwrap();
            (name, serde_json::from_str(value).unwrap())
        };
        members.into_iter().map(member).collect()
    }

    #[test]
    fn what_strings_hold_is_not_counted() {
        assert_eq!(count_values(br#"{"a,[": [1, "\",{", "\\", {"b": "\\\",", "c": 2}]}"#), 7);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn agrees_with_a_parser(
            value in prop_oneof![
                any_json(),
                prop::collection::vec(object_of(any_json()), 0..4).prop_map(Value::from),
            ],
        ) {
            let is_objects = value.as_array().is_some_and(|it| it.iter().all(Value::is_object));
            for text in [format!("{value}"), format!(" {value:#}\n").replace('\n', "\r\n\t")] {
                let object = members(&text).map(|it| rebuilt(it.collect()));
                prop_assert_eq!(object.as_ref(), value.is_object().then_some(&value));
                let list = objects(&text).map(|it| json!(Vec::from_iter(it.into_iter().map(rebuilt))));
                prop_assert_eq!(list.as_ref(), is_objects.then_some(&value));
            }
        }
    }
}
