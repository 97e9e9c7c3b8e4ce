//! `--watch`: a terminal is redrawn each second, and anything else gets each change.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use anstream::adapter::strip_str;
use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::{reflector::store::Writer, watcher};
use terminal_size::{Height, Width, terminal_size_of};

use super::{Args, worst_first};
use crate::{
    api::words,
    cli::{
        cluster::{Routes, resource},
        terminal::{self, Format},
    },
};

const REDRAW_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

pub async fn run(args: &Args, routes: Routes) -> anyhow::Result<()> {
    let config = watcher::Config {
        label_selector: args.selector.clone(),
        field_selector: args.route.as_ref().map(|route| format!("metadata.name={}", route.name)),
        ..watcher::Config::default()
    };
    let start = || watcher(routes.clone(), config.clone()).boxed();
    let (mut events, mut store) = (start(), Writer::new(resource()));
    let mut redraw = tokio::time::interval(REDRAW_EVERY);
    let (mut is_listed, mut lost, mut shown) = (false, None, None);
    let mut rest_until = Instant::now();
    loop {
        tokio::select! {
            _ = redraw.tick() => {}
            Some(event) = events.next() => match event {
                Ok(event) => {
                    store.apply_watcher_event(&event);
                    match event {
                        watcher::Event::Init | watcher::Event::InitApply(_) => continue,
                        watcher::Event::InitDone => (is_listed, lost) = (true, None),
                        watcher::Event::Apply(_) | watcher::Event::Delete(_) => {}
                    }
                }
                Err(watcher::Error::WatchError(status)) if status.code == 410 => continue,
                Err(error) if !is_listed => return Err(error.into()),
                Err(error) => {
                    lost.get_or_insert(format!("The watch is broken, and will be retried: {error}"));
                    // A resumed watch would be silent, whereas a new list shows that contact is back.
                    events = futures::stream::once(tokio::time::sleep(RETRY_AFTER))
                        .filter_map(async |()| None)
                        .chain(start())
                        .boxed();
                }
            },
        }
        let began = Instant::now();
        if !is_listed || began < rest_until {
            continue;
        }
        let (objects, now) = (store.as_reader().state(), Timestamp::now());
        let mut readings = worst_first(objects.iter().map(|object| &**object), now);
        for reading in &mut readings {
            reading.warnings.splice(..0, lost.clone());
            reading.is_stale |= lost.is_some();
        }
        let (facts, time) = (args.json(&readings), words::clock_time(now, now));
        let text = || args.text(&routes, &readings, now);
        match (args.output, terminal_size_of(io::stdout())) {
            (Format::Text, Some(size)) => {
                let text = format!("{time}\n{}", text()?);
                // Not through `terminal`, which would strip it under NO_COLOR.
                write!(io::stdout(), "{CLEAR_SCREEN}")?;
                terminal::print(&top_of(&text, size))?;
            }
            _ if shown.as_ref() == Some(&facts) => {}
            (Format::Text, None) => terminal::print(&format!("--- {time}\n{}\n", text()?))?,
            (Format::Json, _) => terminal::print_json(&facts)?,
        }
        shown = Some(facts);
        // Drawing a long list for every event would fall ever further behind.
        if args.route.is_none() {
            rest_until = Instant::now() + began.elapsed();
        }
    }
}

/// The lines that fit on the screen, so that the summary does not scroll away.
fn top_of(text: &str, (Width(width), Height(height)): (Width, Height)) -> String {
    let mut rows = 0;
    let fits = |line: &&str| {
        let columns = strip_str(line.trim_end()).flat_map(str::chars).count();
        rows += columns.div_ceil(width.into()).max(1);
        rows < usize::from(height)
    };
    text.split_inclusive('\n').take_while(fits).collect()
}
