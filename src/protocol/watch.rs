//! Follows a provider's stream: its first real token, its end, its usage and its errors.
//!
//! Once tokens flow, only an event that holds a telltale word is parsed.

use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::Finder;

use super::{
    Api, Classified, Scrubber,
    classify::classify_embedded,
    glance,
    sse::{self, Event, Framer, MAX_EVENT_BYTES},
};
use crate::policy::{Cause, Failure, Usage};

/// Without its quotes, which the search would take for rare bytes, and stop at in every event.
static ERROR: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("error"));
static USAGE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("_tokens\""));
static FINISH: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("finish_reason\""));
static MESSAGE_END: LazyLock<[Finder<'_>; 2]> =
    LazyLock::new(|| ["\"message_delta\"", "\"message_stop\""].map(Finder::new));
static RESPONSE_END: LazyLock<[Finder<'_>; 3]> = LazyLock::new(|| {
    ["response.completed\"", "response.incomplete\"", "response.failed\""].map(Finder::new)
});

/// No event with JSON in it is this short, but `[DONE]` is.
const SHORT_DATA: usize = 8;

#[derive(Debug)]
pub struct StreamWatch {
    api: Api,
    framer: Framer,
    has_started: bool,
    is_finished: bool,
    is_over: bool,
    usage: Usage,
    events: u32,
}

impl StreamWatch {
    pub fn new(api: Api) -> Self {
        let (framer, usage) = Default::default();
        Self {
            api,
            framer,
            has_started: false,
            is_finished: false,
            is_over: false,
            usage,
            events: 0,
        }
    }

    /// A real token or a clean finish has come.
    pub fn has_started(&self) -> bool {
        self.has_started
    }

    /// The last event has come.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// The events so far, keep-alives aside.
    pub fn events(&self) -> u32 {
        self.events
    }

    /// What is held of an event that has not ended yet.
    pub fn partial_bytes(&self) -> usize {
        self.framer.partial_bytes()
    }

    /// Where the provider has not counted its output, an event stands for a token.
    pub fn usage(&self) -> Usage {
        let is_counted = self.is_finished && self.usage.output > 0;
        Usage { output: if is_counted { self.usage.output } else { self.events }, ..self.usage }
    }

    /// Returns the events to relay, and the failure that came after them.
    pub fn feed(&mut self, chunk: Bytes, scrubber: &Scrubber) -> (Bytes, Option<Classified>) {
        let Ok(run) = self.framer.push(chunk) else {
            let summary = format!("a stream event of over {} MiB", MAX_EVENT_BYTES >> 20);
            return (Bytes::new(), Some(broken(Cause::BadReply, summary)));
        };
        let mut telltales = self.telltales(&run).into_iter().peekable();
        let (mut rewritten, mut end, mut failure) = (None::<Vec<u8>>, 0, None);
        for event in sse::events(&run) {
            let mut is_telltale = event.data.len() <= SHORT_DATA || event.name == b"error";
            while telltales.next_if(|at| *at < event.range.end).is_some() {
                is_telltale = true;
            }
            if let Err(classified) = self.observe(&event, is_telltale, scrubber) {
                failure = Some(classified);
                break;
            }
            match &mut rewritten {
                _ if event.needs_rewrite => {
                    event.write_plain(rewritten.get_or_insert_with(|| run[..end].to_vec()))
                }
                Some(out) => out.extend_from_slice(&run[event.range.clone()]),
                None => {}
            }
            end = event.range.end;
            if self.is_over {
                break;
            }
        }
        (rewritten.map_or_else(|| run.slice(..end), Bytes::from), failure)
    }

    /// Judges the end of the body, after which the stream is over unless it has failed.
    pub fn close(&mut self, scrubber: &Scrubber) -> (Bytes, Option<Classified>) {
        // Some servers leave out the last blank line. An event that was cut short is dropped.
        let mut rest = self.framer.take_rest();
        rest.extend_from_slice(b"\n\n");
        let is_whole =
            sse::events(&rest).next().is_some_and(|it| glance::event(self.api, &it.data).is_ok());
        let (tail, failure) =
            if is_whole { self.feed(rest.freeze(), scrubber) } else { (Bytes::new(), None) };
        self.is_over |= self.is_finished && failure.is_none();
        let cut = || {
            (!self.is_over).then(|| {
                broken(Cause::BrokenStream, "the stream ended before its answer did".into())
            })
        };
        (tail, failure.or_else(cut))
    }

    fn observe(
        &mut self,
        event: &Event<'_>,
        is_telltale: bool,
        scrubber: &Scrubber,
    ) -> Result<(), Classified> {
        if event.name == b"ping" || event.name == b"keepalive" || event.data.trim_ascii().is_empty()
        {
            return Ok(());
        }
        self.events = self.events.saturating_add(1);
        if self.has_started && !is_telltale {
            return Ok(());
        }
        let glance = glance::event(self.api, &event.data);
        if event.name == b"error" || glance.as_ref().is_ok_and(|glance| glance.is_error) {
            return Err(classify_embedded(&event.data, scrubber));
        }
        let glance = glance
            .map_err(|_| broken(Cause::BadReply, "a stream event that is not JSON".into()))?;
        self.usage.input = self.usage.input.max(glance.usage.input);
        self.usage.output = self.usage.output.max(glance.usage.output);
        self.is_finished |= glance.is_finished;
        self.has_started |= glance.has_token || glance.is_finished;
        if glance.is_last && !self.has_started {
            return Err(broken(Cause::BrokenStream, "the stream ended with no answer".into()));
        }
        self.is_over = glance.is_last;
        Ok(())
    }

    /// The places in `run` whose events may tell of an error, usage or the end, in order.
    fn telltales(&self, run: &[u8]) -> Vec<usize> {
        let is_quoted = |at: &usize| run[at.saturating_sub(1)..].starts_with(b"\"error\"");
        let mut places: Vec<_> = ERROR.find_iter(run).filter(is_quoted).collect();
        match self.api {
            Api::Messages => places.extend(MESSAGE_END.iter().flat_map(|word| word.find_iter(run))),
            Api::Responses => {
                places.extend(RESPONSE_END.iter().flat_map(|word| word.find_iter(run)))
            }
            _ => {
                // Every chunk has a `finish_reason`, so look at its value too.
                let is_set = |at: &usize| {
                    let value =
                        run[at + FINISH.needle().len()..].iter().find(|byte| !b": ".contains(byte));
                    value == Some(&b'"')
                };
                places.extend(USAGE.find_iter(run).chain(FINISH.find_iter(run).filter(is_set)));
            }
        }
        places.sort_unstable();
        places
    }
}

fn broken(cause: Cause, summary: String) -> Classified {
    Classified { failure: Failure::new(cause, summary), status: 502, is_repeatable: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLE: &str = "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"},\"finish_reason\":null}]}\n\n";
    const TOKEN: &str =
        "data: {\"choices\":[{\"delta\":{\"content\":\"error\"},\"finish_reason\":null}]}\n\n";
    const STOP: &str = "data: {\"choices\":[{\"delta\":{},\"finish_reason\": \"stop\"}]}\n\n";
    const DONE: &str = "data: [DONE]\n\n";

    /// Plays a stream whole and byte by byte. Returns what is relayed, and how it ends.
    fn play(api: Api, parts: &[&str]) -> (String, Result<Usage, Cause>, bool) {
        let text = parts.concat();
        let [whole, dribbled] = [text.len(), 1].map(|size| {
            let (mut watch, scrubber, mut relayed) =
                (StreamWatch::new(api), Scrubber::default(), Vec::new());
            let mut chunks = text.as_bytes().chunks(size);
            let ending = loop {
                let (bytes, failure) = match chunks.next() {
                    Some(chunk) => watch.feed(Bytes::copy_from_slice(chunk), &scrubber),
                    None => watch.close(&scrubber),
                };
                relayed.extend(bytes);
                match failure {
                    Some(classified) => break Err(classified.failure.cause),
                    None if watch.is_over() => break Ok(watch.usage()),
                    None => {}
                }
            };
            (String::from_utf8(relayed).unwrap(), ending, watch.has_started())
        });
        assert_eq!(whole, dribbled);
        whole
    }

    #[test]
    fn a_good_stream_passes_untouched_with_its_usage() {
        let usage =
            "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":9}}\n\n";
        let parts = [ROLE, ": ping\n\n", TOKEN, TOKEN, STOP, usage, DONE];
        assert_eq!(
            play(Api::Chat, &parts),
            (parts.concat(), Ok(Usage { input: 7, output: 9 }), true)
        );
    }

    #[test]
    fn parts_that_crash_sdks_are_left_out() {
        let (relayed, ending, _) =
            play(Api::Chat, &["retry: 3000\n\n", TOKEN, "data:\n\n", "id: 4\n", TOKEN, DONE]);
        assert_eq!((relayed, ending.is_ok()), ([TOKEN, TOKEN, DONE].concat(), true));
    }

    #[test]
    fn a_finish_reason_or_a_terminator_ends_it_well() {
        assert!(play(Api::Chat, &[TOKEN, STOP]).1.is_ok());
        assert_eq!(play(Api::Chat, &[TOKEN, "data: [DONE]"]).0, [TOKEN, DONE].concat());
    }

    #[test]
    fn a_break_is_a_failure_and_its_half_event_is_not_relayed() {
        assert_eq!(
            play(Api::Chat, &[TOKEN, "data: {\"choi"]),
            (TOKEN.into(), Err(Cause::BrokenStream), true)
        );
        assert_eq!(play(Api::Chat, &[ROLE, DONE]), (ROLE.into(), Err(Cause::BrokenStream), false));
    }

    #[test]
    fn errors_are_found_among_tokens() {
        for error in [
            "data: {\"error\":{\"message\":\"boom\"}}\n\n",
            "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"insufficient_system_resource\"}]}\n\n",
            "data: {\"choices\":[],\"x_groq\":{\"error\":\"boom\"}}\n\n",
            "error: {\"code\":500,\"message\":\"boom\"}\n\n",
        ] {
            assert_eq!(
                play(Api::Chat, &[TOKEN, error, DONE]),
                (TOKEN.into(), Err(Cause::ServerError), true),
                "{error}"
            );
        }
    }

    #[test]
    fn preambles_do_not_start_an_answer() {
        let (_, ending, started) = play(
            Api::Messages,
            &[
                "event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"content\":[]}}\n\n",
                "event: ping\ndata: {\"type\":\"ping\"}\n\n",
                "event: content_block_start\ndata: {\"content_block\":{\"type\":\"text\",\"text\":\"\"}}\n\n",
                "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n",
            ],
        );
        assert_eq!((ending, started), (Err(Cause::Overloaded), false));
        let (_, ending, started) = play(
            Api::Responses,
            &[
                "data: {\"type\":\"response.created\",\"response\":{\"error\":null}}\n\n",
                "data: {\"type\":\"error\",\"code\":\"insufficient_quota\",\"message\":\"no\"}\n\n",
            ],
        );
        assert_eq!((ending, started), (Err(Cause::OutOfQuota), false));
    }
}
