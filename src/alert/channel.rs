//! What each kind of receiver is sent. Remote words stay plain text in all of them. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::notice::{Notice, Topic};
use crate::{
    api::{Level, Receiver, RouteKey},
    policy::{Cause, Failure},
    provider::check_url,
};

const CHAT_CHARS: usize = 3000;
/// Three segments.
const SMS_CHARS: usize = 450;
const PAGER_SUMMARY_CHARS: usize = 1000;
const PAGER_KEY_CHARS: usize = 255;

/// Equal destinations are one, whichever routes name them. It holds credentials, so has no `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    url: Url,
    kind: Kind,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    Slack,
    Telegram { chat: String },
    PagerDuty { routing_key: String },
    Twilio { authorization: String, from: String, to: Vec<String> },
    Webhook,
}

pub struct Post {
    pub url: Url,
    pub content_type: &'static str,
    pub authorization: Option<String>,
    pub body: String,
    /// Set when it speaks for one route alone.
    pub route: Option<RouteKey>,
}

impl Destination {
    pub fn new(receiver: &Receiver, credential: &str) -> Result<Self, Failure> {
        let (field, url) = receiver.address(credential);
        let root = check_url(field, url)?;
        let under = |path: &[&str]| {
            let mut url = root.clone();
            if let Ok(mut segments) = url.path_segments_mut() {
                segments.pop_if_empty().extend(path);
            }
            url
        };
        let (url, kind) = match receiver {
            Receiver { slack: Some(_), .. } => (root, Kind::Slack),
            Receiver { webhook: Some(_), .. } => (root, Kind::Webhook),
            Receiver { telegram: Some(it), .. } => (
                under(&[&format!("bot{credential}"), "sendMessage"]),
                Kind::Telegram { chat: it.chat_id.clone() },
            ),
            Receiver { pager_duty: Some(_), .. } => {
                (under(&["v2", "enqueue"]), Kind::PagerDuty { routing_key: credential.into() })
            }
            Receiver { twilio: Some(it), .. } => {
                let authorization = format!(
                    "Basic {}",
                    BASE64_STANDARD.encode(format!("{}:{credential}", it.account_sid))
                );
                let url = under(&["2010-04-01", "Accounts", &it.account_sid, "Messages.json"]);
                (url, Kind::Twilio { authorization, from: it.from.clone(), to: it.to.clone() })
            }
            _ => return Err(Failure::new(Cause::InvalidSettings, "it names no channel")),
        };
        Ok(Self { url, kind })
    }

    /// Whether an alert stays open there until it is resolved.
    pub fn keeps_incidents(&self) -> bool {
        matches!(self.kind, Kind::PagerDuty { .. })
    }

    pub fn posts(&self, notices: &[Notice]) -> Vec<Post> {
        let post = |body: Value| Post {
            url: self.url.clone(),
            content_type: "application/json",
            authorization: None,
            body: body.to_string(),
            route: None,
        };
        match &self.kind {
            Kind::Slack => {
                let text = digest(notices, CHAT_CHARS)
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;");
                vec![post(
                    json!({"text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false}),
                )]
            }
            Kind::Telegram { chat } => {
                vec![post(
                    json!({"chat_id": chat, "text": digest(notices, CHAT_CHARS), "link_preview_options": {"is_disabled": true}}),
                )]
            }
            Kind::Webhook => {
                let alerts: Vec<_> = notices.iter().map(details).collect();
                vec![post(
                    json!({"id": uuid::Uuid::new_v4().to_string(), "text": digest(notices, CHAT_CHARS), "alerts": alerts}),
                )]
            }
            Kind::PagerDuty { routing_key } => {
                let event = |notice: &Notice| Post {
                    route: Some(notice.route.clone()),
                    ..post(pager_event(routing_key, notice))
                };
                notices.iter().map(event).collect()
            }
            Kind::Twilio { authorization, from, to } => {
                let text = digest(notices, SMS_CHARS);
                let sms = |to: &String| Post {
                    url: self.url.clone(),
                    content_type: "application/x-www-form-urlencoded",
                    authorization: Some(authorization.clone()),
                    body: form_urlencoded::Serializer::new(String::new())
                        .extend_pairs([("To", to), ("From", from), ("Body", &text)])
                        .finish(),
                    route: None,
                };
                to.iter().map(sms).collect()
            }
        }
    }
}

/// A line for each notice, as many as fit, and a count of the rest.
fn digest(notices: &[Notice], max_chars: usize) -> String {
    let mut text = String::new();
    for (shown, notice) in notices.iter().enumerate() {
        let line = notice.line();
        if shown > 0 && text.chars().count() + line.chars().count() > max_chars {
            return format!("{text}And {} more.", notices.len() - shown);
        }
        text += &format!("{line:.max_chars$}\n");
    }
    text.trim_end().into()
}

fn details(notice: &Notice) -> Value {
    json!({
        "status": if notice.is_resolved { "resolved" } else { "firing" },
        "key": notice.incident(),
        "namespace": notice.route.namespace,
        "route": notice.route.name,
        "reason": notice.reason,
        "level": notice.level.number(),
        "state": notice.level,
        "provider": notice.provider,
        "message": notice.message,
        "time": notice.time,
        "changes": notice.changes,
        "worstLevel": notice.worst_level.number(),
    })
}

fn pager_event(routing_key: &str, notice: &Notice) -> Value {
    let severity = match (&notice.topic, notice.level) {
        (Topic::Test, _) => "info",
        (Topic::Level, Level::Unavailable) => "error",
        (Topic::Level, Level::Manual | Level::Stopped) => "critical",
        _ => "warning",
    };
    json!({
        "routing_key": routing_key,
        "event_action": if notice.is_resolved { "resolve" } else { "trigger" },
        "dedup_key": format!("{:.PAGER_KEY_CHARS$}", notice.incident()),
        "payload": {
            "summary": format!("{:.PAGER_SUMMARY_CHARS$}", notice.line()),
            "source": notice.route.to_string(),
            "severity": severity,
            "timestamp": notice.time,
            "group": notice.provider.as_deref().unwrap_or("llmroute"),
            "class": notice.reason,
            "custom_details": details(notice),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_post(channel: Value, credential: &str, notices: usize) -> Post {
        let mut receiver = channel;
        receiver["name"] = "r".into();
        let route = RouteKey { namespace: "n".into(), name: "r".into() };
        let notice = Notice {
            message: "<!channel> & *bold*".into(),
            ..Notice::test(&route, jiff::Timestamp::UNIX_EPOCH)
        };
        let destination =
            Destination::new(&serde_json::from_value(receiver).unwrap(), credential).ok().unwrap();
        destination.posts(&vec![notice; notices]).remove(0)
    }

    #[test]
    fn each_vendor_has_its_own_default_url() {
        let secret = json!({"name": "s", "key": "k"});
        for (channel, url) in [
            (
                json!({"telegram": {"botTokenSecretRef": secret, "chatId": "1"}}),
                "https://api.telegram.org/bot1:a%2Fb/sendMessage",
            ),
            (
                json!({"pagerDuty": {"routingKeySecretRef": secret}}),
                "https://events.pagerduty.com/v2/enqueue",
            ),
            (
                json!({"twilio": {"accountSid": "AC1", "authTokenSecretRef": secret, "from": "+1", "to": ["+2"]}}),
                "https://api.twilio.com/2010-04-01/Accounts/AC1/Messages.json",
            ),
        ] {
            assert_eq!(first_post(channel, "1:a/b", 1).url.as_str(), url);
        }
    }

    #[test]
    fn slack_gets_escaped_text_of_bounded_length() {
        let post = first_post(
            json!({"slack": {"urlSecretRef": {"name": "s", "key": "k"}}}),
            "http://127.0.0.1/hook",
            500,
        );
        let body: Value = serde_json::from_str(&post.body).unwrap();
        let text = body["text"].as_str().unwrap();
        assert!(
            text.contains("&lt;!channel&gt; &amp; *bold*")
                && !text.contains('<')
                && body["mrkdwn"] == false
        );
        assert!(text.len() < 4000 && text.ends_with(" more."), "{text}");
    }
}
