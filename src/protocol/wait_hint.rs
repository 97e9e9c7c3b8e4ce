//! How long a provider asks us to stay away, in every form that providers use.

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;
use serde_json::Value;

use crate::{api::Span, policy::between};

/// A reset header gives the time to a full refill, while room for one request returns far sooner.
const MAX_REFILL_HINT: Duration = Duration::from_secs(10);
const MAX_HINT_SECONDS: f64 = 31.0 * 86_400.0;

/// Pairs of what is left in a bucket, and when it is full again.
const BUCKETS: [(&str, &str); 6] = [
    ("x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"),
    ("x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"),
    ("anthropic-ratelimit-requests-remaining", "anthropic-ratelimit-requests-reset"),
    ("anthropic-ratelimit-tokens-remaining", "anthropic-ratelimit-tokens-reset"),
    ("anthropic-ratelimit-input-tokens-remaining", "anthropic-ratelimit-input-tokens-reset"),
    ("anthropic-ratelimit-output-tokens-remaining", "anthropic-ratelimit-output-tokens-reset"),
];

pub(super) fn wait_hint(headers: &HeaderMap, error: &Value, now: Timestamp) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let millis = || duration(header("retry-after-ms")?, 1000.0);
    let refill = || {
        let empty = BUCKETS
            .iter()
            .filter(|(remaining, _)| header(remaining).is_none_or(|left| left == "0"));
        let longest = empty.filter_map(|(_, reset)| delay(header(reset)?, now)).max()?;
        Some(longest.min(MAX_REFILL_HINT))
    };
    millis()
        .or_else(|| delay(header("retry-after")?, now))
        .or_else(|| in_body(error))
        .or_else(refill)
        .filter(|wait| !wait.is_zero())
        .map(|wait| wait.min(Duration::from_secs_f64(MAX_HINT_SECONDS)))
}

fn duration(text: &str, units_per_second: f64) -> Option<Duration> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Duration::try_from_secs_f64((number / units_per_second).min(MAX_HINT_SECONDS)).ok()
}

/// Seconds, a Go duration, an HTTP date or an RFC 3339 time.
fn delay(text: &str, now: Timestamp) -> Option<Duration> {
    let date = || Timestamp::try_from(httpdate::parse_http_date(text).ok()?).ok();
    duration(text, 1.0)
        .or_else(|| Some(text.parse::<Span>().ok()?.0))
        .or_else(|| Some(between(now, date().or_else(|| text.parse().ok())?)))
}

/// Gemini's `RetryInfo`, or its "Please retry in 10.6s".
fn in_body(error: &Value) -> Option<Duration> {
    let detail = error["details"]
        .as_array()
        .and_then(|all| all.iter().find_map(|it| it["retryDelay"].as_str()));
    let sentence =
        || error["message"].as_str()?.split_once("retry in ")?.1.split_whitespace().next();
    Some(detail.or_else(sentence)?.trim_end_matches('.').parse::<Span>().ok()?.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hint(headers: &[(&'static str, &str)], error: Value) -> Option<f64> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        wait_hint(&headers, &error, "2027-01-02T10:00:00Z".parse().unwrap())
            .map(|wait| wait.as_secs_f64())
    }

    #[test]
    fn reads_each_form() {
        for (headers, seconds) in [
            (&[("retry-after", "47")][..], Some(47.0)),
            (&[("retry-after", "1.5")], Some(1.5)),
            (&[("retry-after", "Sat, 02 Jan 2027 10:00:30 GMT")], Some(30.0)),
            (&[("retry-after", "9"), ("retry-after-ms", "250")], Some(0.25)),
            (&[("x-ratelimit-reset-tokens", "1.5s")], Some(1.5)),
            (&[("x-ratelimit-reset-requests", "6m0s")], Some(10.0)),
            (
                &[("x-ratelimit-reset-requests", "6m0s"), ("x-ratelimit-remaining-requests", "7")],
                None,
            ),
            (&[("anthropic-ratelimit-tokens-reset", "2027-01-02T10:00:04Z")], Some(4.0)),
            (&[("retry-after", "Sat, 02 Jan 2027 09:00:00 GMT")], None),
            (&[("retry-after", "-3")], None),
            (&[("retry-after", "NaN")], None),
            (&[("retry-after", "1e300")], Some(MAX_HINT_SECONDS)),
            (&[("retry-after", "Wed, 01 Dec 9999 00:00:00 GMT")], Some(MAX_HINT_SECONDS)),
            (&[("retry-after-ms", "3600000")], Some(3600.0)),
        ] {
            assert_eq!(hint(headers, Value::Null), seconds, "{headers:?}");
        }
        assert_eq!(hint(&[], json!({"details": [{}, {"retryDelay": "34.5s"}]})), Some(34.5));
        assert_eq!(hint(&[], json!({"message": "Quota. Please retry in 10.5s."})), Some(10.5));
    }
}
