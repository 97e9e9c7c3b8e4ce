//! Serves a client of one API from a provider of another.
//!
//! A request is read into a [`Conversation`] and written from it, and an answer passes through a
//! [`Reply`](reply::Reply) in the same way, so no dialect knows of another.

#[macro_use]
mod json;

mod assembler;
mod chat;
mod conversation;
mod gigachat;
mod messages;
mod object;
mod openai;
mod reply;
mod responses;
mod schema;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use memchr::memmem::Finder;

use self::{
    assembler::{Assembler, ReadReply, utf8},
    conversation::Conversation,
    object::Object,
    reply::WriteReply,
};
use super::{Api, Request, sse};
use crate::policy::Failure;

/// Labels the ids and the reasoning that we make, so that they are known when they come back.
const MARK: &str = "_llmroute_";

/// What a provider is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Chat,
    Messages,
    GigaChat,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Untranslatable {
    /// Names the feature. It reaches logs, so it never quotes a prompt.
    Unsupported(String),
    /// The client's request is wrong, and this says where.
    Malformed(String),
}

type Outcome<T = ()> = Result<T, Untranslatable>;

fn unsupported<T>(feature: impl Into<String>) -> Outcome<T> {
    Err(Untranslatable::Unsupported(feature.into()))
}

fn malformed<T>(why: impl Into<String>) -> Outcome<T> {
    Err(Untranslatable::Malformed(why.into()))
}

/// A file to upload first. Its id then takes the place of `placeholder` in the body.
pub struct Upload {
    pub placeholder: String,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

pub struct Translated {
    pub body: Vec<u8>,
    pub uploads: Vec<Upload>,
    /// Hints that were left out.
    pub dropped: Vec<&'static str>,
    pub replies: Replies,
}

/// A request on its way to a provider.
struct Draft<'a> {
    model: &'a str,
    streamed: bool,
    body: String,
    uploads: Vec<Upload>,
    dropped: Dropped,
    /// The bytes that following references has added to its schemas.
    inlined: usize,
}

#[derive(Default)]
struct Dropped(Vec<&'static str>);

impl Dropped {
    fn note(&mut self, hint: &'static str) {
        if !self.0.contains(&hint) {
            self.0.push(hint);
        }
    }
}

/// `chat_limit` is what the provider calls the output limit, should it speak [`Dialect::Chat`].
pub fn request(
    request: &Request,
    to: Dialect,
    model: &str,
    chat_limit: &'static str,
) -> Result<Translated, Untranslatable> {
    let mut fields = Object::of_request(request)?;
    fields.ignore(&["model", "stream"]);
    let mut conversation = Conversation::default();
    let writer: Box<dyn WriteReply> = match request.api {
        Api::Chat => Box::new(chat::read_request(&mut fields, &mut conversation)?),
        Api::Messages => Box::new(messages::read_request(&mut fields, &mut conversation)?),
        Api::Responses => Box::new(responses::read_request(&mut fields, &mut conversation)?),
        Api::Embeddings | Api::CountTokens => return unsupported(request.api.path()),
    };
    fields.refuse_the_rest()?;
    conversation.finish()?;

    let mut draft = Draft {
        model,
        streamed: request.streamed,
        body: String::with_capacity(request.body.len() + request.body.len() / 8 + 256),
        uploads: Vec::new(),
        dropped: std::mem::take(&mut conversation.dropped),
        inlined: 0,
    };
    put!(&mut draft.body, r#"{"model":"#, json::Quoted(model));
    if request.streamed {
        draft.body.push_str(r#","stream":true"#);
    }
    let reader: Box<dyn ReadReply> = match to {
        Dialect::Chat => Box::new(chat::write_request(&conversation, chat_limit, &mut draft)?),
        Dialect::Messages => Box::new(messages::write_request(&conversation, &mut draft)?),
        Dialect::GigaChat => Box::new(gigachat::write_request(&conversation, &mut draft)?),
    };
    draft.body.push('}');
    Ok(Translated {
        body: draft.body.into_bytes(),
        uploads: draft.uploads,
        dropped: draft.dropped.0,
        replies: Replies { reader, assembler: Assembler::new(model, writer, request.streamed) },
    })
}

/// Turns the provider's answer to one translated request into the client's dialect.
pub struct Replies {
    reader: Box<dyn ReadReply>,
    assembler: Assembler,
}

impl Replies {
    pub fn whole(&mut self, body: &[u8]) -> Result<Vec<u8>, Failure> {
        self.reader.whole(utf8(body)?, &mut self.assembler)?;
        self.assembler.whole()
    }

    /// Takes a run of whole events with no error among them. There may be nothing to send yet.
    pub fn events(&mut self, run: &[u8]) -> Result<Vec<u8>, Failure> {
        for event in sse::events(run) {
            let data = event.data.trim_ascii();
            if !matches!(data, b"" | b"[DONE]") && !matches!(event.name, b"ping" | b"keepalive") {
                self.reader.event(utf8(data)?, &mut self.assembler)?;
            }
        }
        Ok(self.assembler.take_events())
    }

    /// The last events, for when the provider's stream has ended well.
    pub fn finish(&mut self) -> Vec<u8> {
        self.assembler.finish();
        self.assembler.take_events()
    }
}

/// Whether an earlier turn of the request's history was translated.
pub fn has_translated_turns(request: &Request) -> bool {
    static MARKED: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(MARK));
    request.api != Api::Embeddings && MARKED.find(&request.body).is_some()
}

/// For a request that needs no translation: its body without what an earlier, translated turn
/// left in the history and the vendor would refuse. `None` when the body can go as it is.
pub fn mend_history(request: &Request) -> Option<Vec<u8>> {
    let mend = match request.api {
        Api::Chat => chat::mend,
        Api::Messages | Api::CountTokens => messages::mend,
        Api::Responses => responses::mend,
        Api::Embeddings => return None,
    };
    if !has_translated_turns(request) {
        return None;
    }
    mend(Object::of_request(request).ok()?).map(String::into_bytes)
}
