//! Removes credentials from text that a remote server wrote.

use std::{cmp::Reverse, sync::LazyLock};

use regex::{Captures, Regex};

const REDACTED: &str = "[redacted]";
/// Anything shorter is a placeholder or a word such as `Bearer`, and would garble every message.
const MIN_SECRET_LENGTH: usize = 4;
/// A part of a secret that is this long is unlikely to be a word.
const MIN_PART_LENGTH: usize = 12;

/// Vendors echo a wrong key half masked, as in `sk-ab****wxyz`. JSON's escapes are matched too,
/// so that the `n` of a `\n` is not taken for the start of a key.
static MASKED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<escape>\\u[0-9A-Fa-f]{4}|\\.)|[A-Za-z0-9_-]+\*{3,}[A-Za-z0-9_-]*")
        .expect("the pattern is valid")
});

#[derive(Clone, Default)]
pub struct Scrubber {
    /// Longest first, so that none is left in part.
    secrets: Vec<String>,
}

impl Scrubber {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self::default().and(secrets)
    }

    pub fn and(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        for secret in secrets {
            // The token of `Bearer TOKEN` may be echoed alone, and any of it escaped as JSON.
            let token = secret.rsplit(' ').next().unwrap_or_default().to_owned();
            let escaped = serde_json::Value::from(token.as_str()).to_string();
            let escaped = escaped[1..escaped.len() - 1].to_owned();
            // A sign such as `=` may come back as `\u003d` or `%3D`, but not what lies between signs.
            let parts = token.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c));
            self.secrets.extend(parts.filter(|it| it.len() >= MIN_PART_LENGTH).map(Into::into));
            self.secrets.extend([escaped.replace('/', r"\/"), escaped, token, secret]);
        }
        self.secrets.retain(|secret| secret.len() >= MIN_SECRET_LENGTH);
        self.secrets.sort_by_key(|secret| Reverse(secret.len()));
        self.secrets.dedup();
        self
    }

    pub fn scrub(&self, text: &str) -> String {
        let text = self
            .secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED));
        let replacement = |found: &Captures<'_>| {
            found.name("escape").map_or(REDACTED, |escape| escape.as_str()).to_owned()
        };
        MASKED_KEY.replace_all(&text, replacement).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_whole_partial_and_escaped_keys() {
        let scrubber = Scrubber::new(["Api-Key abc/def+ghi".to_owned()]);
        assert_eq!(
            scrubber.scrub(r"got Api-Key abc/def+ghi, abc/def+ghi, abc\/def+ghi and sk-ab*****yz."),
            "got [redacted], [redacted], [redacted] and [redacted]."
        );
    }

    #[test]
    fn a_key_is_removed_however_its_signs_are_escaped() {
        let scrubber = Scrubber::new(["MDEyMzQ1Njc4OWFi+Y2RlZjpzZWNyZXQ=".to_owned()]);
        for echo in [
            r"MDEyMzQ1Njc4OWFi\u002BY2RlZjpzZWNyZXQ\u003d",
            "MDEyMzQ1Njc4OWFi%2BY2RlZjpzZWNyZXQ%3D",
        ] {
            let scrubbed = scrubber.scrub(echo);
            assert!(!scrubbed.contains("MDEy") && !scrubbed.contains("Y2Rl"), "{scrubbed}");
        }
    }

    #[test]
    fn json_stays_valid_where_a_masked_key_follows_an_escape() {
        assert_eq!(
            Scrubber::default().scrub(r#""a\nsk-ab***yz \u0027sk-ab***yz\u0027\n***\n""#),
            r#""a\n[redacted] \u0027[redacted]\u0027\n***\n""#
        );
    }
}
