//! The one classifier of provider errors: by the body's code, then a known phrase, then the status.
//!
//! The status alone misleads: a 400 can mean no credit, and a 429 a prompt that will never fit.

use http::HeaderMap;
use jiff::Timestamp;
use serde_json::Value;

use super::{Scrubber, wait_hint::wait_hint};
use crate::policy::{Cause, Failure};

const MAX_MESSAGE_CHARS: usize = 200;
/// A longer body is no error report, and could take forty times its size to read.
const MAX_READ_BYTES: usize = 1 << 20;

const BY_CODE: &[(Cause, &[&str])] = &[
    (
        Cause::OutOfQuota,
        &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "organization_usage_limit_exceeded",
            "enforced_spend_limit_reached",
            "contract_spend_limit_reached",
            "billing_error",
            "blocked_api_access",
        ],
    ),
    (
        Cause::TooLarge,
        &["context_length_exceeded", "exceed_context_size_error", "request_too_large"],
    ),
    (Cause::UnknownState, &["previous_response_not_found", "invalid_encrypted_content"]),
    (
        Cause::BadRequest,
        &["content_policy_violation", "content_filter", "ResponsibleAIPolicyViolation"],
    ),
    (Cause::BadKey, &["invalid_api_key", "API_KEY_INVALID"]),
    (
        Cause::NotFound,
        &[
            "model_not_found",
            "DeploymentNotFound",
            "model_decommissioned",
            "model_deprecated",
            "no_endpoints",
        ],
    ),
    (
        Cause::Forbidden,
        &[
            "unsupported_country_region_territory",
            "region_restricted",
            "organization_on_hold",
            "FAILED_PRECONDITION",
        ],
    ),
];

const BY_PHRASE: &[(Cause, &[&str])] = &[
    (Cause::OutOfQuota, &["credit balance is too low", "reached your specified"]),
    (
        Cause::TooLarge,
        &[
            "request too large",
            "prompt is too long",
            "input is too long",
            "maximum context length",
            "exceed context limit",
            "exceeds the context window",
            "exceeds the available context",
            "exceeds the maximum number of tokens",
            "reduce the length of the messages",
        ],
    ),
    (Cause::UnknownState, &["item with id", "previous response with id", "conversation with id"]),
    (Cause::BadKey, &["api key not valid"]),
    (Cause::Overloaded, &["service tier capacity exceeded"]),
    // OpenRouter's words for an account whose settings rule the model out.
    (Cause::Forbidden, &["matching your guardrail restrictions"]),
    (Cause::BadRequest, &["input was flagged", "guardrail"]),
];

/// The status that an error inside a 200 would have had on its own.
const IMPLIED_STATUS: &[(&str, u16)] = &[
    ("invalid_request_error", 400),
    ("invalid_prompt", 400),
    ("authentication_error", 401),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("overloaded_error", 529),
];

#[derive(Debug)]
pub struct Classified {
    pub failure: Failure,
    /// The HTTP status, or the one that an error under a 200 implies.
    pub status: u16,
    /// The body is in a provider's error shape, so it may be repeated.
    pub is_repeatable: bool,
}

/// Reads an error that came under a 200, in a body or a stream.
pub(super) fn classify_embedded(body: &[u8], scrubber: &Scrubber) -> Classified {
    // Only headers hold dates, so the time does not matter.
    classify(200, &HeaderMap::new(), body, scrubber, Timestamp::UNIX_EPOCH)
}

/// Reads a reply that is known to be a failure.
pub fn classify(
    status: u16,
    headers: &HeaderMap,
    body: &[u8],
    scrubber: &Scrubber,
    now: Timestamp,
) -> Classified {
    let json: Value =
        serde_json::from_slice(&body[..body.len().min(MAX_READ_BYTES)]).unwrap_or_default();
    let report = Report::read(&json);
    let retry_after = wait_hint(headers, report.error, now);
    let implied = if status < 300 { report.implied_status() } else { status };
    let cause = report.cause(implied).unwrap_or_else(|| by_status(implied, retry_after.is_some()));

    let mut summary =
        if status < 300 { "an error under HTTP 200".into() } else { format!("HTTP {status}") };
    let is_word = |code: &&&str| {
        code.len() <= 64 && code.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    if let Some(code) = report.codes.iter().find(is_word).filter(|_| report.is_repeatable) {
        summary = format!("{summary} ({})", scrubber.scrub(code));
    }
    let message =
        Some(report.message).filter(|message| report.is_repeatable && !message.is_empty());
    let failure = Failure {
        cause,
        summary,
        remote_message: message.map(|message| one_short_line(&scrubber.scrub(message))),
        retry_after: retry_after.filter(|_| {
            matches!(cause, Cause::RateLimited | Cause::Overloaded | Cause::ServerError)
        }),
        is_final: headers.get("x-should-retry").is_some_and(|value| value == "false"),
    };
    Classified { failure, status: implied, is_repeatable: report.is_repeatable }
}

fn by_status(status: u16, has_wait_hint: bool) -> Cause {
    match status {
        300..=399 => Cause::Redirected,
        401 => Cause::BadKey,
        // OpenRouter's budget for calls in flight.
        402 if has_wait_hint => Cause::RateLimited,
        402 => Cause::OutOfQuota,
        403 | 407 | 451 => Cause::Forbidden,
        404 | 405 | 410 | 501 => Cause::NotFound,
        408 | 504 => Cause::Timeout,
        413 => Cause::TooLarge,
        429 => Cause::RateLimited,
        498 | 502 | 503 | 529 => Cause::Overloaded,
        409 | 499 => Cause::ServerError,
        400..=499 => Cause::BadRequest,
        _ => Cause::ServerError,
    }
}

fn one_short_line(text: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    let line = words.join(" ");
    match line.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// An error body, read loosely: vendors disagree on every part of it.
struct Report<'a> {
    error: &'a Value,
    message: &'a str,
    /// The most specific first.
    codes: Vec<&'a str>,
    is_repeatable: bool,
}

impl<'a> Report<'a> {
    fn read(body: &'a Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let places = ["/error", "/response/error", "/choices/0/error", "/x_groq/error"];
        let nested =
            places.iter().filter_map(|place| body.pointer(place)).find(|error| !error.is_null());
        let error = nested.unwrap_or(body);
        let is_flat_error = body["object"] == "error"
            || body["type"] == "error"
            || (body["message"].is_string() && (body["status"].is_u64() || body["code"].is_u64()));
        let fields = [
            "/details/error_code",
            "/metadata/error_type",
            "/availability/code",
            "/code",
            "/innererror/code",
            "/details/0/reason",
            "/status",
            "/type",
        ];
        Self {
            error,
            message: error
                .as_str()
                .filter(|_| nested.is_some())
                .or(error["message"].as_str())
                .unwrap_or_default(),
            codes: fields
                .iter()
                .filter_map(|field| error.pointer(field)?.as_str())
                .filter(|code| !code.is_empty())
                .collect(),
            is_repeatable: nested.is_some() || is_flat_error,
        }
    }

    fn implied_status(&self) -> u16 {
        let stated = self.error["code"].as_u64().filter(|code| (400..600).contains(code));
        let named = || {
            let status_of = |code: &&str| IMPLIED_STATUS.iter().find(|known| known.0 == *code);
            self.codes.iter().find_map(status_of).map(|known| known.1)
        };
        stated.map(|code| code as u16).or_else(named).unwrap_or(500)
    }

    fn cause(&self, status: u16) -> Option<Cause> {
        let find = |table: &[(Cause, &[&str])], matches: &dyn Fn(&str) -> bool| {
            table.iter().find(|(_, signs)| signs.iter().any(|sign| matches(sign))).map(|row| row.0)
        };
        let message = self.message.to_lowercase();
        // Gemini words a daily quota and a per-minute limit alike.
        let is_daily = status == 429 && self.error["details"].to_string().contains("PerDay");
        find(BY_CODE, &|code| self.codes.contains(&code))
            .or(is_daily.then_some(Cause::OutOfQuota))
            .or_else(|| {
                find(BY_PHRASE, &|phrase| message.contains(phrase))
                    .filter(|cause| status < 500 || *cause == Cause::TooLarge)
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(status: u16, body: impl ToString) -> Failure {
        let scrubber = Scrubber::new(["marker-key-123".to_owned()]);
        classify(
            status,
            &HeaderMap::new(),
            body.to_string().as_bytes(),
            &scrubber,
            Timestamp::UNIX_EPOCH,
        )
        .failure
    }

    #[test]
    fn the_body_outranks_the_status() {
        let says =
            |message: &str| json!({"error": {"message": message, "type": "invalid_request_error"}});
        let coded = |code: &str| json!({"error": {"message": "no", "code": code}});
        let gemini = |quota: &str| {
            json!([{"error": {"code": 429, "message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED",
                "details": [{"violations": [{"quotaId": quota}]}]}}])
        };
        for (status, body, cause) in [
            (429, coded("insufficient_quota"), Cause::OutOfQuota),
            (429, coded("rate_limit_exceeded"), Cause::RateLimited),
            (429, says("Request too large for gpt-4o on tokens per min"), Cause::TooLarge),
            (
                429,
                json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}}),
                Cause::OutOfQuota,
            ),
            (429, gemini("GenerateRequestsPerDayPerProject"), Cause::OutOfQuota),
            (429, gemini("GenerateRequestsPerMinute"), Cause::RateLimited),
            (429, json!({"message": "Too many tokens"}), Cause::RateLimited),
            (
                429,
                json!({"object": "error", "message": "Service tier capacity exceeded for this model"}),
                Cause::Overloaded,
            ),
            (400, says("Your credit balance is too low to access the API"), Cause::OutOfQuota),
            (400, says("prompt is too long: 250000 tokens"), Cause::TooLarge),
            (400, says("messages: field required"), Cause::BadRequest),
            (
                400,
                json!([{"error": {"code": 400, "message": "API key not valid."}}]),
                Cause::BadKey,
            ),
            (400, coded("model_decommissioned"), Cause::NotFound),
            (400, coded("previous_response_not_found"), Cause::UnknownState),
            (
                400,
                json!({"error": {"code": 400, "type": "exceed_context_size_error"}}),
                Cause::TooLarge,
            ),
            (
                403,
                json!({"error": {"code": 403, "message": "Your input was flagged"}}),
                Cause::BadRequest,
            ),
            (
                404,
                says("No endpoints available matching your guardrail restrictions and data policy"),
                Cause::Forbidden,
            ),
            (403, coded("unsupported_country_region_territory"), Cause::Forbidden),
            (401, json!({"error": "Unauthorized"}), Cause::BadKey),
            (404, json!({"status": 404, "message": "No such model"}), Cause::NotFound),
            (413, coded("rate_limit_exceeded"), Cause::TooLarge),
            (422, json!({"object": "error", "message": {"detail": []}}), Cause::BadRequest),
            (498, json!({}), Cause::Overloaded),
            (307, json!(null), Cause::Redirected),
            (
                200,
                json!({"type": "error", "error": {"type": "overloaded_error"}}),
                Cause::Overloaded,
            ),
            (200, json!({"error": {"code": 429, "message": "upstream"}}), Cause::RateLimited),
            (
                200,
                json!({"response": {"error": {"code": "insufficient_quota"}}}),
                Cause::OutOfQuota,
            ),
            (200, json!({"error": {"type": "server_error", "code": null}}), Cause::ServerError),
        ] {
            assert_eq!(read(status, &body).cause, cause, "{status} {body}");
        }
    }

    #[test]
    fn only_a_providers_error_shape_is_repeated() {
        for body in [
            "<html>internal wiki</html>",
            r#"{"message": "internal", "type": "note"}"#,
            r#""internal""#,
        ] {
            assert_eq!(read(500, body).to_string(), "HTTP 500");
        }
    }

    #[test]
    fn a_repeated_message_is_short_and_holds_no_key() {
        let message = format!("Bad key\n\u{1b}marker-key-123 {}", "x".repeat(900));
        let said = read(401, json!({"error": {"message": message, "code": "invalid_api_key"}}))
            .to_string();
        assert!(said.starts_with("HTTP 401 (invalid_api_key): Bad key [redacted] xxx"), "{said}");
        assert!(said.chars().count() < 240);
    }
}
