//! The JSON that the scripts draw from. Rows are arrays, to save space; the scripts name their fields again.

use crate::budget::Share;
use crate::gather::{Allocations, BufferStory, Detail, Profile, ROWS, Subject, View};
use crate::source::Sources;
use crate::stacks::Stacks;
use crate::{colours, text};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::HashMap;
use syclscope_proto::names::Named;
use syclscope_proto::v1::get_stack_timeline_response::Sample;
use syclscope_proto::v1::{Buffer, End, Event, GetStackTimelineResponse, Lifetime, MemoryKind, Process};

/// `budget` halves all limits until the page fits. This one is several times what a timeline has, so that the first
/// halvings shorten the tables and leave the timeline whole.
const SAMPLES: usize = 16_384;
const HOLDERS_PER_SAMPLE: usize = 1024;
const PROFILE_STACKS: usize = 8000;
const PROFILE_HOLDERS: usize = 4000;
const MOMENTS: usize = 4000;

pub fn of(subjects: &[Subject], sources: &Sources, share: Share) -> Value {
    let mut stacks = Stacks::new(sources);
    let coloured: Vec<_> = colours::holders(subjects)
        .into_iter()
        .map(|it| stacks.holder(it.call_site.as_ref(), it.part.as_ref()))
        .collect();
    let detailed = subjects.iter().filter_map(|subject| Some((subject.process, subject.detail.as_ref()?)));
    let processes: Vec<_> = detailed.map(|(one, detail)| process(one, detail, &mut stacks, share)).collect();
    json!({"coloured": coloured, "processes": processes, "places": stacks})
}

fn process<'a>(process: &'a Process, detail: &'a Detail, stacks: &mut Stacks<'a>, share: Share) -> Value {
    let (events, held) = (&detail.events, process.held.as_ref());
    // Holders with findings get a band in the timeline, however small they are.
    let blamed = process.findings.iter().filter(|finding| finding.call_site.is_some()).take(share.of(64).min(4));
    let gaps = share.cut(&events.gaps, MOMENTS).0.iter();
    let buffers = [&events.live_buffers, &events.destroyed_buffers].map(|stories| share.cut(stories, ROWS).0);
    json!({
        "id": text::tame(&process.id),
        "pid": process.pid,
        "label": text::process_label(process),
        "ending": text::ending(process),
        "running": process.end() == End::Running,
        "duration": process.duration_micros,
        "since": held.and_then(|held| held.since_micros),
        "until": held.and_then(|held| held.at_micros).filter(|&at| at < process.duration_micros),
        "historyFrom": process.history_from_micros,
        "blamed": blamed.map(|it| stacks.holder(it.call_site.as_ref(), it.part.as_ref())).collect::<Vec<_>>(),
        "markCount": process.marks.len(),
        "gaps": gaps.map(|event| json!([event.time_micros, text::tame(event.detail())])).collect::<Value>(),
        "views": detail.views.iter().map(|one| view(one, process, &events.failures, stacks, share)).collect::<Value>(),
        "bufferCount": process.buffers.unwrap_or_default().created + process.images.unwrap_or_default().created,
        "buffers": buffers.into_iter().flatten().map(|story| buffer(story, stacks)).collect::<Value>(),
    })
}

fn view<'a>(view: &'a View, process: &Process, failures: &[Event], stacks: &mut Stacks<'a>, share: Share) -> Value {
    let failures = failures.iter().filter(|failure| belongs_to(failure, view));
    let refused = HashMap::<_, _>::from_iter(failures.map(|failure| (failure.sequence, failure.bytes)));
    let (mut samples, mut marks, mut failures, mut latest) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for timeline in &view.timelines {
        let mut row = sample_rows(timeline, stacks, share);
        // The first interval of a stretch may begin before the last one of the stretch before has ended.
        for sample in thin(&timeline.samples, share.of(SAMPLES) / view.timelines.len()) {
            latest = sample.time_micros.max(latest);
            samples.push(row(sample, latest));
        }
        let most = share.of(MOMENTS);
        let marked = timeline.moments.iter().filter_map(|it| Some((it, it.mark.as_ref()?)));
        let marked = Vec::from_iter(marked.rev().take(most));
        marks.extend(marked.into_iter().rev().map(|(it, name)| json!([text::tame(name), row(it, it.time_micros)])));
        let failed = timeline
            .moments
            .iter()
            .filter(|it| it.mark.is_none())
            .filter_map(|it| Some((it, refused.get(&it.sequence?)?)));
        failures.extend(failed.take(most).map(|(it, bytes)| json!([bytes, row(it, it.time_micros)])));
    }
    let [peak, end, allocated] = view.profiles.each_ref().map(|each| profile(each, stacks, share));
    let device = view.device.and_then(|index| process.devices.get(index as usize));
    json!({
        "label": text::capitalised(&text::tame(&view.label)),
        "device": view.device,
        "kind": (view.kind != MemoryKind::Unspecified).then(|| view.kind.name()),
        "capacity": device.and_then(|device| device.device_total_bytes),
        "interval": view.timelines.iter().map(|timeline| timeline.interval_micros).max(),
        "sampleCount": view.timelines.iter().map(|timeline| timeline.samples.len()).sum::<usize>(),
        "samples": samples,
        "marks": marks,
        "failureCount": refused.len(),
        "failures": failures,
        "allocationCount": view.profiles[2].amounts.iter().map(|amount| amount.count).sum::<u64>(),
        "allocations": allocations(&view.allocations, stacks, share),
        "hasUses": view.allocations.has_all_uses,
        "profiles": {"peak": peak, "end": end, "allocated": allocated},
    })
}

/// A failure that does not say its device, or its kind of memory, is shown in every view that it could belong to.
fn belongs_to(failure: &Event, view: &View) -> bool {
    let is_on_device = view.device.is_none_or(|device| {
        failure.memory_kind() != MemoryKind::Host && failure.device.is_none_or(|failed_on| failed_on == device)
    });
    let is_of_kind =
        view.kind == MemoryKind::Unspecified || failure.memory_kind.is_none() || failure.memory_kind() == view.kind;
    is_on_device && is_of_kind
}

/// Keeps about `most` samples. Of each run of neighbours it keeps the one with most live bytes, the one with most
/// reserved bytes, and the last.
fn thin(samples: &[Sample], most: usize) -> Vec<&Sample> {
    if samples.len() <= most {
        return samples.iter().collect();
    }
    let mut kept = vec![&samples[0]];
    for stretch in samples.chunks(samples.len().div_ceil((most / 3).max(1))) {
        let first_highest =
            |of: fn(&Sample) -> u64| (0..stretch.len()).min_by_key(|&index| Reverse(of(&stretch[index])));
        let mut chosen =
            [first_highest(|at| at.live_bytes), first_highest(|at| at.reserved_bytes), Some(stretch.len() - 1)];
        chosen.sort();
        kept.extend(chosen.into_iter().flatten().map(|index| &stretch[index]));
    }
    kept.dedup();
    kept
}

/// Gives a function that turns a sample of this timeline into a row, at the time that it is told.
fn sample_rows<'a>(
    timeline: &'a GetStackTimelineResponse,
    stacks: &mut Stacks<'a>,
    share: Share,
) -> impl FnMut(&Sample, u64) -> Value {
    let mut numbers = HashMap::new();
    move |sample, time| {
        let mut number = |stack: u32| {
            *numbers
                .entry(stack)
                .or_insert_with(|| timeline.stacks.get(stack as usize).map(|stack| stacks.whole(stack)))
        };
        let mut held: Vec<_> = sample.stacks.iter().zip(&sample.bytes).collect();
        held.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let held =
            held.into_iter().take(share.of(HOLDERS_PER_SAMPLE)).map(|(&stack, bytes)| json!([number(stack), bytes]));
        json!([time, sample.live_bytes, sample.reserved_bytes, held.collect::<Value>()])
    }
}

/// The stacks that do not fit are summed by holder, so that each holder's total stays right.
fn profile<'a>(profile: &'a Profile, stacks: &mut Stacks<'a>, share: Share) -> Value {
    let (kept, left_out) = share.cut(&profile.amounts, PROFILE_STACKS);
    let mut rows =
        Vec::from_iter(kept.iter().map(|it| json!([stacks.in_tree(&profile.tree, it.stack), it.bytes, it.count])));
    for sum in share.cut(&profile.by_holder(&profile.amounts[kept.len()..]), PROFILE_HOLDERS).0 {
        if let Some(holder) = profile.tree.holder_of(sum.stack) {
            // The scripts show a stack with no frames as that holder's "smaller stacks".
            rows.push(json!([stacks.whole(holder), sum.bytes, sum.count]));
        }
    }
    let bytes = profile.amounts.iter().map(|amount| amount.bytes).fold(0, u64::saturating_add);
    json!({"bytes": bytes, "leftOut": left_out, "held": rows})
}

/// Addresses are sent as text, since a JavaScript number has too few bits for them.
fn hex(address: u64) -> Option<String> {
    (address != 0).then(|| format!("{address:#x}"))
}

fn allocations<'a>(allocations: &'a Allocations, stacks: &mut Stacks<'a>, share: Share) -> Value {
    let mut numbers = HashMap::new();
    let mut number = |stack| *numbers.entry(stack).or_insert_with(|| stacks.in_tree(&allocations.tree, stack));
    let row = |it: &Lifetime| {
        let (made, freed) = (number(it.stack), it.freed_stack.map(&mut number));
        let (address, kind) = (hex(it.address), it.kind().name());
        json!([
            address,
            it.bytes,
            kind,
            it.device,
            it.buffer_id,
            it.thread,
            it.since_micros,
            made,
            it.freed_micros,
            freed,
            it.use_micros
        ])
    };
    [&allocations.live, &allocations.freed].into_iter().flat_map(|rows| share.cut(rows, ROWS).0).map(row).collect()
}

/// `float[2][3]`
fn shape(buffer: &Buffer) -> String {
    let extents: String = buffer.range.iter().take(3).map(|extent| format!("[{extent}]")).collect();
    format!("{}{}{extents}", if buffer.image { "image of " } else { "" }, text::tame(&buffer.element_type))
}

fn buffer<'a>(story: &'a BufferStory, stacks: &mut Stacks<'a>) -> Value {
    let BufferStory { buffer, since_micros, destroyed_micros, view_count, .. } = story;
    let site = story.stack.first().map(|site| stacks.frame(site));
    let views = story
        .views
        .iter()
        .map(|(view, stack)| json!([view.id, shape(view), stack.first().map(|site| stacks.frame(site))]));
    let handles = story.handles.iter().map(|&(handle, native, own)| json!([hex(handle), native.and_then(hex), own]));
    let (views, handles) = (views.collect::<Value>(), handles.collect::<Value>());
    let (id, host) = (buffer.id, hex(buffer.host_pointer));
    json!([id, shape(buffer), story.bytes(), site, since_micros, destroyed_micros, host, view_count, views, handles])
}

#[test]
fn thinning_keeps_the_peaks_and_the_end() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (count, most) = (random.u64(1..2100), random.usize(..300));
        let sample = |time_micros| Sample {
            time_micros,
            live_bytes: random.u64(..),
            reserved_bytes: random.u64(..),
            ..Sample::default()
        };
        let all: Vec<_> = (0..count).map(sample).collect();
        let kept = thin(&all, most);
        assert!(kept.len() <= most.max(3) + 1 && kept.is_sorted_by(|a, b| a.time_micros < b.time_micros));
        let fields: [fn(&Sample) -> u64; 3] = [|at| at.live_bytes, |at| at.reserved_bytes, |at| at.time_micros];
        for field in fields {
            assert_eq!(kept.iter().copied().map(field).max(), all.iter().map(field).max());
        }
    }
}
