//! A slice for each allocation, on its call site's track.
//!
//! The slices of a track must nest, and lifetimes do not. So a call site has a lane for each of its allocations that
//! are live at once: tracks of one name, which Perfetto shows as one.

use super::trace::{Key, Text, Trace};
use super::wire::{EventType, TrackEvent};
use crate::prepared::{Prepared, Shape};
use crate::query::numbered;
use anyhow::{Context, Result};
use indexmap::IndexMap;
use prost::Message;
use std::collections::BTreeSet;
use std::io::Write;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Lifetime, MemoryKind, StackTree};
use syclscope_wording::frames;

/// The tracks of one call site, each with the time from which it is free.
type Lanes = BTreeSet<(u64, u64)>;

#[derive(Clone, Copy)]
struct Origin {
    /// Its place in `Slices::sites`.
    site: usize,
    name: Text,
    stack: Text,
}

pub struct Slices<'a, W> {
    trace: &'a mut Trace<W>,
    group: u64,
    kinds: Vec<(MemoryKind, Text)>,
    sites: IndexMap<String, Lanes>,
    origins: Vec<Origin>,
    /// The encoded name and arguments that the slices of one shape share.
    shapes: Prepared<Shape, Vec<u8>>,
}

impl<'a, W: Write> Slices<'a, W> {
    pub fn new(trace: &'a mut Trace<W>, process: u64) -> Result<Self> {
        let kinds = MemoryKind::all().map(|kind| Ok((kind, trace.value(kind.name())?))).collect::<Result<_>>()?;
        let group = trace.track(process, "Allocations")?;
        Ok(Self { trace, group, kinds, sites: IndexMap::new(), origins: Vec::new(), shapes: Prepared::new() })
    }

    pub fn add(&mut self, tree: &StackTree, lifetime: &Lifetime) -> Result<()> {
        (self.origins.len()..tree.stack_nodes.len()).try_for_each(|stack| self.define(tree, stack as u32))?;
        self.slice(lifetime)
    }

    fn define(&mut self, tree: &StackTree, number: u32) -> Result<()> {
        let stack = tree.holder_of(number).context("the collector named a holder that it had not sent")?;
        let site = self.sites.entry(super::call_site(stack));
        let name = match tree.name_and_scopes(number) {
            ("", _) => frames::function(&stack.call_site.clone().unwrap_or_default()),
            (name, _) => name.into(),
        };
        self.origins.push(Origin {
            site: site.index(),
            name: self.trace.event_name(name)?,
            stack: self.trace.value(frames::stack(tree.frames_of(number), "\n"))?,
        });
        site.or_default();
        Ok(())
    }

    fn slice(&mut self, lifetime: &Lifetime) -> Result<()> {
        let origin = *numbered(&self.origins, lifetime.stack)?;
        let lanes = &mut self.sites[origin.site];
        // Reuse the lane that became free last. Lifetimes arrive ordered by their ends, so this needs fewest lanes.
        let track = match lanes.range(..=(lifetime.since_micros, u64::MAX)).next_back().copied() {
            Some(lane @ (_, track)) => {
                lanes.remove(&lane);
                track
            }
            None => self.trace.track(self.group, self.sites.keys()[origin.site].as_str())?,
        };
        let freed_by = lifetime.freed_stack.map(|stack| numbered(&self.origins, stack)).transpose()?;
        let shared = self.shapes.get(Shape::of(lifetime), || {
            let kind = self.kinds.iter().find(|(kind, _)| *kind == lifetime.kind());
            let arguments = [
                kind.map(|&(_, name)| Key::Kind.text(name)),
                lifetime.device.map(|device| Key::Device.number(device)),
                Some(Key::Thread.number(lifetime.thread)),
                Some(Key::Stack.text(origin.stack)),
                freed_by.map(|by| Key::FreedBy.text(by.stack)),
            ];
            let debug_annotations = arguments.into_iter().flatten().collect();
            let event = TrackEvent { name_iid: origin.name.0, debug_annotations, ..Default::default() };
            (event.encode_to_vec(), event.encoded_len())
        });
        let own = [Key::Bytes.number(lifetime.bytes), Key::Address.pointer(lifetime.address)];
        self.trace.encoded_event(lifetime.since_micros, track, EventType::SliceBegin, own, shared)?;
        // Perfetto shows a slice with no end as one that did not end.
        if let Some(freed) = lifetime.freed_micros.map(|freed| freed.max(lifetime.since_micros)) {
            self.trace.encoded_event(freed, track, EventType::SliceEnd, [], &[])?;
            self.sites[origin.site].insert((freed, track));
        }
        Ok(())
    }
}
