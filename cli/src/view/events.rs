//! A line for each event. There may be many millions, so numbers avoid `fmt`, and a stack is formatted once.

use super::fit;
use super::text::stack;
use anyhow::{Context, Result};
use foldhash::HashMap;
use std::borrow::Cow;
use std::io::{self, Write};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Event, Frame, StreamEventsResponse};
use syclscope_wording::{digits, printable, printable_json};

pub struct Lines {
    is_json: bool,
    memory_kinds: HashMap<i32, String>,
    /// By an object's kind and layer.
    objects: HashMap<(Option<i32>, Option<i32>), String>,
}

#[inline(always)]
fn put(out: &mut Vec<u8>, texts: &[&str]) {
    texts.iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
}

#[inline(always)]
fn put_pointer(out: &mut Vec<u8>, before: &str, pointer: u64) {
    put(out, &[before]);
    digits::put_hex(out, pointer);
}

#[inline(always)]
fn put_number(out: &mut Vec<u8>, before: &str, number: impl Into<u64>) {
    put(out, &[before]);
    digits::put_decimal(out, number.into(), 1, b'0');
}

/// The start of `padding`, as much of it as `text` is shorter.
fn rest_of<'a>(padding: &'a str, text: &str) -> &'a str {
    &padding[..padding.len().saturating_sub(text.len())]
}

impl Lines {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, memory_kinds: HashMap::default(), objects: HashMap::default() }
    }

    /// `out` is empty.
    pub fn write(&mut self, out: &mut Vec<u8>, mut response: StreamEventsResponse) -> Result<()> {
        let endings = response.stacks.iter().map(|stack| self.ending(&stack.frames)).collect::<Result<Vec<_>>>()?;
        response.for_each(|event| {
            if self.is_json {
                serde_json::to_writer(&mut *out, event)?;
                // The ending closes the object.
                out.pop();
            } else {
                self.start(out, event)?;
            }
            let ending = endings
                .get(event.stack_number() as usize)
                .context("the collector named a stack that it had not sent")?;
            put(out, &[ending]);
            anyhow::Ok(())
        })?;
        if self.is_json
            && let Cow::Owned(safe) = printable_json(str::from_utf8(out)?)
        {
            *out = safe.into();
        }
        Ok(())
    }

    fn ending(&self, frames: &[Frame]) -> Result<String> {
        Ok(match frames {
            _ if self.is_json => format!(",\"stack\":{}}}\n", serde_json::to_string(frames)?),
            [frame] => format!("  {}\n", fit::located(frame)),
            frames => format!("\n{}", stack(frames)),
        })
    }

    fn start(&mut self, out: &mut Vec<u8>, event: &Event) -> io::Result<()> {
        digits::put_decimal(out, event.time_micros / 1_000_000, 4, b' ');
        out.push(b'.');
        digits::put_decimal(out, event.time_micros % 1_000_000, 6, b'0');
        put_number(out, " ", event.pid);
        put_number(out, "/", event.thread);
        let kind = printable(&event.kind);
        put(out, &[" ", &kind, rest_of("               ", &kind)]);
        if let Some(function) = &event.function {
            put(out, &[" ", &printable(function)]);
        }
        if event.object_kind.is_some() {
            let words = || format!(" {} layer={}", event.object_kind().name(), event.layer().name());
            put(out, &[self.objects.entry((event.object_kind, event.layer)).or_insert_with(words)]);
        }
        if let Some(id) = event.buffer_id {
            put_number(out, " buffer=", id);
        }
        if let Some(buffer) = &event.buffer {
            if buffer.parent_id.is_some() {
                put_number(out, " view=", buffer.id);
            }
            write!(out, " {}{:?}", printable(&buffer.element_type), buffer.range)?;
        }
        for (name, pointer) in [(" address=", event.address), (" handle=", event.handle), (" pool=", event.pool)] {
            pointer.into_iter().for_each(|pointer| put_pointer(out, name, pointer));
        }
        if let Some(kind) = event.memory_kind {
            put(out, &[" memory=", self.memory_kinds.entry(kind).or_insert_with(|| event.memory_kind().name())]);
        }
        for (name, number) in [
            (" bytes=", event.bytes),
            (" alignment=", event.alignment),
            (" device=", event.device.map(u64::from)),
            (" nanos=", event.duration_nanos),
        ] {
            number.into_iter().for_each(|number| put_number(out, name, number));
        }
        if let Some(work) = &event.work {
            let queue = (work.queue != 0).then_some(work.queue);
            for (name, list) in [
                (" queue=", queue.as_slice()),
                (" pointers=", &work.pointers),
                (" accessors=", &work.accessors),
                (" addresses=", &work.addresses),
                (" waits_for=", &work.waits_for),
                (" signal=", work.signal.as_slice()),
            ] {
                for (index, word) in list.iter().enumerate() {
                    put_pointer(out, if index == 0 { name } else { "," }, *word);
                }
            }
        }
        if let Some(error) = &event.error {
            put(out, &[" ", &printable(error)]);
        }
        if let Some(detail) = &event.detail {
            put(out, &[" (", &printable(detail), ")"]);
        }
        Ok(())
    }
}
