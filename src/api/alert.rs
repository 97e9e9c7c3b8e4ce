//! What people ask for: who hears of what.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{EventReason, HttpUrl, KeyRef, spec::NAME_PATTERN};

/// Someone who hears when the route degrades, and when it has recovered.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.slack), has(self.telegram), has(self.pagerDuty), has(self.twilio), has(self.webhook)].exists_one(set, set)",
    "message": "set exactly one of slack, telegram, pagerDuty, twilio and webhook",
}]))]
pub struct Receiver {
    /// Its name in Events.
    #[schemars(length(min = 1, max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// It hears of this degradation level and those above it.
    #[serde(default = "first_level")]
    #[schemars(range(min = 1, max = 4))]
    pub min_level: u32,
    /// Event reasons that it also hears of, at any level.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 40))]
    pub reasons: Vec<EventReason>,
    /// A Slack incoming webhook.
    pub slack: Option<SecretUrl>,
    /// A Telegram chat.
    pub telegram: Option<Telegram>,
    /// A PagerDuty service, through its Events API v2.
    pub pager_duty: Option<PagerDuty>,
    /// Text messages through Twilio.
    pub twilio: Option<Twilio>,
    /// Any URL, which gets the alerts as JSON.
    pub webhook: Option<SecretUrl>,
}

fn first_level() -> u32 {
    1
}

impl Receiver {
    pub fn credential(&self) -> Option<&KeyRef> {
        (self.slack.as_ref().or(self.webhook.as_ref()).map(|it| &it.url_secret_ref))
            .or(self.telegram.as_ref().map(|it| &it.bot_token_secret_ref))
            .or(self.pager_duty.as_ref().map(|it| &it.routing_key_secret_ref))
            .or(self.twilio.as_ref().map(|it| &it.auth_token_secret_ref))
    }

    /// The field that says where alerts go, and its value. A webhook's URL is its credential.
    pub fn address<'a>(&'a self, credential: &'a str) -> (&'static str, &'a str) {
        let base_url = (self.telegram.as_ref().map(|it| &it.base_url))
            .or(self.pager_duty.as_ref().map(|it| &it.base_url))
            .or(self.twilio.as_ref().map(|it| &it.base_url));
        base_url.map_or(("the URL in its Secret", credential), |url| ("baseUrl", &url.0))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretUrl {
    /// The Secret that holds the URL to post to.
    pub url_secret_ref: KeyRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Telegram {
    /// The Secret that holds the bot's token.
    pub bot_token_secret_ref: KeyRef,
    /// The chat's number in quotes, or a channel's @name.
    #[schemars(length(min = 1, max = 64))]
    pub chat_id: String,
    /// The Bot API's root.
    #[serde(default = "telegram_url")]
    pub base_url: HttpUrl,
}

fn telegram_url() -> HttpUrl {
    HttpUrl("https://api.telegram.org".into())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PagerDuty {
    /// The Secret that holds the integration's routing key.
    pub routing_key_secret_ref: KeyRef,
    /// The Events API's root.
    #[serde(default = "pager_duty_url")]
    pub base_url: HttpUrl,
}

fn pager_duty_url() -> HttpUrl {
    HttpUrl("https://events.pagerduty.com".into())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Twilio {
    /// The account's SID.
    #[schemars(length(max = 64), pattern("^[A-Za-z0-9]+$"))]
    pub account_sid: String,
    /// The Secret that holds the account's auth token.
    pub auth_token_secret_ref: KeyRef,
    /// The sender's number, in quotes, or its alphanumeric name.
    #[schemars(length(min = 1, max = 40))]
    pub from: String,
    /// The numbers to text, in quotes and in E.164 form: "+15550100".
    #[schemars(length(min = 1, max = 16), inner(length(max = 16), pattern(r"^\+[0-9]{6,15}$")))]
    pub to: Vec<String>,
    /// The API's root.
    #[serde(default = "twilio_url")]
    pub base_url: HttpUrl,
}

fn twilio_url() -> HttpUrl {
    HttpUrl("https://api.twilio.com".into())
}
