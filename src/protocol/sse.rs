//! Server-sent events, framed without copying so that they can be relayed byte for byte.

use std::{borrow::Cow, ops::Range};

use bytes::{Bytes, BytesMut};
use memchr::{memchr2, memrchr2_iter};

/// Responses repeats a whole answer, generated images included, in its last event.
pub const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct EventTooLarge;

/// Cuts a byte stream into runs of whole events.
#[derive(Debug, Default)]
pub struct Framer {
    partial: BytesMut,
}

impl Framer {
    /// Returns the events that `chunk` completes.
    pub fn push(&mut self, mut chunk: Bytes) -> Result<Bytes, EventTooLarge> {
        let whole = match last_boundary(self.partial.last().copied(), &chunk) {
            None => Bytes::new(),
            Some(end) if self.partial.is_empty() => chunk.split_to(end),
            Some(end) => {
                self.partial.extend_from_slice(&chunk.split_to(end));
                std::mem::take(&mut self.partial).freeze()
            }
        };
        if self.partial.len() + chunk.len() > MAX_EVENT_BYTES {
            return Err(EventTooLarge);
        }
        self.partial.extend_from_slice(&chunk);
        Ok(whole)
    }

    pub fn partial_bytes(&self) -> usize {
        self.partial.len()
    }

    /// What came after the last blank line.
    pub fn take_rest(&mut self) -> BytesMut {
        std::mem::take(&mut self.partial)
    }
}

/// The end of the last blank line in `chunk`, which follows the byte `previous`.
fn last_boundary(previous: Option<u8>, chunk: &[u8]) -> Option<usize> {
    let begins_blank_line = |at: usize| {
        let before = at.checked_sub(1).map(|before| chunk[before]).or(previous);
        matches!((before, chunk[at]), (None | Some(b'\n'), _) | (Some(b'\r'), b'\r'))
    };
    let at = memrchr2_iter(b'\n', b'\r', chunk).find(|at| begins_blank_line(*at))?;
    Some(at + if chunk[at..].starts_with(b"\r\n") { 2 } else { 1 })
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event<'a> {
    /// Its place in the run, with the blank line that ends it.
    pub range: Range<usize>,
    pub name: &'a [u8],
    pub data: Cow<'a, [u8]>,
    /// It has parts that crash SDKs: `id`, `retry`, or a field with no data to go with it.
    pub needs_rewrite: bool,
}

impl Event<'_> {
    /// Writes the name and data alone, or nothing when there is no data.
    pub fn write_plain(&self, out: &mut Vec<u8>) {
        if self.data.trim_ascii().is_empty() {
            return;
        }
        let name = (!self.name.is_empty()).then_some((&b"event: "[..], self.name));
        let data = self.data.split(|byte| *byte == b'\n').map(|line| (&b"data: "[..], line));
        for (field, value) in name.into_iter().chain(data) {
            out.extend_from_slice(field);
            out.extend_from_slice(value);
            out.push(b'\n');
        }
        out.push(b'\n');
    }
}

/// The events of a run that [`Framer`] has cut.
pub fn events(run: &[u8]) -> impl Iterator<Item = Event<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let event =
            usual_event(run, at).or_else(|| (at < run.len()).then(|| any_event(run, at)))?;
        at = event.range.end;
        Some(event)
    })
}

/// Nearly every event of a chat is one line that holds an object, and needs no more reading than this.
fn usual_event(run: &[u8], start: usize) -> Option<Event<'_>> {
    let rest = run[start..].strip_prefix(b"data: ").filter(|rest| rest.starts_with(b"{"))?;
    let (data, after) = rest.split_at(memchr2(b'\n', b'\r', rest)?);
    let end = run.len() - after.strip_prefix(b"\n\n")?.len();
    Some(Event { range: start..end, data: data.into(), ..Event::default() })
}

fn any_event(run: &[u8], start: usize) -> Event<'_> {
    let mut event = Event::default();
    let (mut at, mut has_data, mut has_field) = (start, false, false);
    loop {
        let rest = &run[at..];
        let length = match rest.first() {
            Some(b'\n') => 0,
            _ => memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
        };
        let (line, ending) = rest.split_at(length);
        at += length + if ending.starts_with(b"\r\n") { 2 } else { ending.len().min(1) };
        let (field, value) = match line {
            [] => break,
            [b':', ..] => continue,
            [b'd', b'a', b't', b'a', b':', value @ ..] => (&b"data"[..], value),
            _ => match line.iter().position(|byte| *byte == b':') {
                Some(colon) => (&line[..colon], &line[colon + 1..]),
                None => (line, &b""[..]),
            },
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        has_field = true;
        match field {
            b"data" if has_data => event.data.to_mut().extend([b"\n", value].concat()),
            b"data" => (event.data, has_data) = (value.into(), true),
            b"event" => event.name = value,
            // Older llama.cpp reports a failure in a field of its own.
            b"error" => (event.name, event.data, has_data) = (field, value.into(), true),
            _ => event.needs_rewrite = true,
        }
    }
    event.needs_rewrite |= has_field && event.data.trim_ascii().is_empty();
    event.range = start..at;
    event
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{StreamExt, executor::block_on, stream};
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn an_endless_event_is_refused() {
        let mut framer = Framer::default();
        let chunk = Bytes::from(vec![b'x'; MAX_EVENT_BYTES / 2]);
        assert_eq!(framer.push(chunk.clone()), Ok(Bytes::new()));
        assert_eq!(framer.push(chunk.clone()), Ok(Bytes::new()));
        assert_eq!(framer.push(chunk), Err(EventTooLarge));
    }

    fn any_stream() -> impl Strategy<Value = String> {
        let data = prop::collection::vec("data: ?[a-z{}:é][a-z: ]{0,6}", 1..3);
        let event = (
            prop::option::of("event: ?[a-z]{1,4}"),
            prop::option::of(": ping|id: 7|retry: 30"),
            data,
        )
            .prop_map(|(name, noise, data)| {
                name.into_iter().chain(noise).chain(data).chain([String::new()]).collect::<Vec<_>>()
            });
        (prop::collection::vec(event, 0..6), "\n|\r\n|\r").prop_map(|(events, ending)| {
            events.concat().iter().map(|line| format!("{line}{ending}")).collect()
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_usual_event_reads_as_any_other(text in "data: [{ ][a}]{0,2}(\n\n|\n|\r|data: ){0,3}") {
            if let Some(usual) = usual_event(text.as_bytes(), 0) {
                prop_assert_eq!(usual, any_event(text.as_bytes(), 0));
            }
        }

        #[test]
        fn any_split_gives_the_events_of_a_reference_parser(text in any_stream(), size in 1..24usize) {
            let whole = stream::iter([Ok::<_, Infallible>(Bytes::from(text.clone()))]);
            let expected: Vec<_> = block_on(sse_stream::SseStream::from_bytes_stream(whole).collect::<Vec<_>>())
                .into_iter()
                .map(|event| event.map(|it| (it.event.unwrap_or_default().into_bytes(), it.data.unwrap_or_default().into_bytes())).unwrap())
                .collect();
            let (mut framer, mut relayed, mut found) = (Framer::default(), Vec::new(), Vec::new());
            for chunk in text.as_bytes().chunks(size) {
                let run = framer.push(Bytes::copy_from_slice(chunk)).unwrap();
                found.extend(events(&run).filter(|it| !it.data.is_empty()).map(|it| (it.name.to_vec(), it.data.to_vec())));
                relayed.extend(run);
            }
            prop_assert_eq!(found, expected);
            prop_assert_eq!(relayed, text.as_bytes());
        }
    }
}
