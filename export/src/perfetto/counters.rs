//! Bytes over time: live, reserved, and held by the largest call sites.

use super::trace::Trace;
use super::wire::{EventType, TrackEvent};
use crate::query::numbered;
use crate::signed;
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use syclscope_proto::v1::{GetStackTimelineResponse, GetTimelineResponse};

const CALL_SITES: usize = 16;

pub fn write(
    trace: &mut Trace<impl Write>,
    process: u64,
    whole: &GetTimelineResponse,
    GetStackTimelineResponse { stacks, samples, .. }: &GetStackTimelineResponse,
) -> Result<()> {
    let times = || samples.iter().map(|sample| sample.time_micros);
    // Before the first sample, use the overall timeline, which survives when retention removes the events.
    let first = times().next().unwrap_or(u64::MAX);
    let earlier = whole.points.iter().take_while(|point| point.start_micros + whole.interval_micros <= first);
    let earlier = earlier.flat_map(|point| {
        [(point.start_micros, point.max_bytes), (point.start_micros + whole.interval_micros, point.live_bytes)]
    });
    let live = times().zip(samples.iter().map(|sample| sample.live_bytes));
    counter(trace, process, "Live bytes", earlier.chain(live))?;
    if samples.iter().any(|sample| sample.reserved_bytes > 0) {
        counter(trace, process, "Reserved bytes", times().zip(samples.iter().map(|sample| sample.reserved_bytes)))?;
    }

    let names: Vec<_> = stacks.iter().map(super::call_site).collect();
    let mut by_site = BTreeMap::<&str, Vec<u64>>::new();
    for (moment, sample) in samples.iter().enumerate() {
        for (&stack, &bytes) in sample.stacks.iter().zip(&sample.bytes) {
            let held = &mut by_site.entry(numbered(&names, stack)?).or_insert_with(|| vec![0; samples.len()])[moment];
            *held = held.saturating_add(bytes);
        }
    }
    let mut by_site: Vec<_> = by_site.into_iter().collect();
    by_site.sort_by_cached_key(|(_, held)| Reverse(held.iter().copied().max()));
    let group = trace.track(process, "Live bytes by call site")?;
    for (name, held) in by_site.into_iter().take(CALL_SITES) {
        counter(trace, group, name, times().zip(held))?;
    }
    Ok(())
}

fn counter(
    trace: &mut Trace<impl Write>,
    parent: u64,
    name: &str,
    values: impl Iterator<Item = (u64, u64)>,
) -> Result<()> {
    let track = trace.bytes_track(parent, name)?;
    let mut last = None;
    for (micros, bytes) in values.filter(|&(_, bytes)| last.replace(bytes) != Some(bytes)) {
        let event = TrackEvent { counter_value: Some(signed(bytes)), ..Default::default() };
        trace.event(micros, track, EventType::Counter, event)?;
    }
    Ok(())
}
