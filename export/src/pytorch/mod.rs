//! A snapshot as `torch.cuda.memory._dump_snapshot` writes it, for PyTorch's memory viewer.

mod history;
mod pickle;

use crate::query::Query;
use anyhow::Result;
use foldhash::HashMap;
use history::{Segment, Step};
use pickle::{Memo, Pickle};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use syclscope_proto::v1::{Finding, Frame, Lifetime, MemoryKind, Process, StackTree};
use syclscope_wording::{frames, number, processes};

/// The viewer holds every step in the browser, so only this many of a process's latest frees are kept.
const MAX_FREED: usize = 100_000;
/// Addresses are taken modulo this, since the viewer's numbers are exact only below 2^53 and device addresses are
/// higher.
const ADDRESSES: u64 = 1 << 52;
/// The largest segment of PyTorch's pool for small tensors.
const SMALL_SEGMENT_BYTES: u64 = 2 << 20;

/// A device, or with no index either the host or memory whose device is unknown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Space {
    is_host: bool,
    is_unknown: bool,
    index: Option<u32>,
}

impl Space {
    fn of(index: Option<u32>, kind: MemoryKind) -> Self {
        let is_host = index.is_none() && kind == MemoryKind::Host;
        Self { is_host, is_unknown: index.is_none() && !is_host, index }
    }
}

/// One process's stacks, each of which is written once.
struct Stacks {
    tree: StackTree,
    frames: HashMap<usize, Memo>,
    lists: HashMap<u32, Memo>,
}

pub async fn write(query: &mut Query<'_>, processes: &[Process], out: impl Write) -> Result<()> {
    let mut pickle = Pickle::start(out)?;
    pickle.begin_dict()?.word("device_traces")?.empty_list()?;
    let (mut devices, mut left) = (0, Vec::new());
    for process in processes {
        let (tree, by_space, from_micros) = gather(query, process).await?;
        let (mut stacks, mut segments) =
            (Stacks { tree, frames: HashMap::default(), lists: HashMap::default() }, Vec::new());
        for (space, lifetimes) in by_space {
            let is_there = |finding: &&Finding| {
                let until = process.held.as_ref().and_then(|held| held.at_micros).unwrap_or(u64::MAX);
                Space::of(finding.device, finding.memory_kind()) == space
                    && (from_micros..=until).contains(&finding.since_micros)
            };
            let failures = process.findings.iter().filter(|finding| finding.failure.is_some()).filter(is_there);
            segments.push((devices, trace(&mut pickle, &mut stacks, process, &lifetimes, failures.collect())?));
            if !lifetimes.is_empty() && (processes.len() > 1 || space.index != Some(devices)) {
                let place = processes::space(space.index, space.is_host);
                query.remark(format!("the viewer's device {devices} is process {}'s {place} memory", process.pid));
            }
            devices += 1;
        }
        left.push((stacks, segments));
    }
    pickle.word("segments")?.empty_list()?;
    for (mut stacks, by_device) in left {
        for (device, segments) in by_device {
            segments.iter().try_for_each(|it| segment(&mut pickle, &mut stacks, device, it))?;
        }
    }
    pickle
        .word("allocator_settings")?
        .begin_dict()?
        .end_dict()?
        .word("external_annotations")?
        .empty_list()?
        .end_dict()?;
    Ok(pickle.finish()?)
}

/// Returns the stacks, each device's lifetimes in the order received, and the time from which no lifetime is missing.
async fn gather(query: &mut Query<'_>, process: &Process) -> Result<(StackTree, BTreeMap<Space, Vec<Lifetime>>, u64)> {
    let (mut kept, mut from_micros) = (VecDeque::new(), None);
    let keep = |_: &StackTree, lifetime: &Lifetime| {
        if lifetime.bytes > 0 {
            if lifetime.freed_micros.is_some() && kept.len() == MAX_FREED {
                from_micros = kept.pop_front().and_then(|oldest: Lifetime| oldest.freed_micros);
            }
            kept.push_back(Lifetime { use_micros: Vec::new(), ..*lifetime });
        }
        Ok(())
    };
    let tree = query.lifetimes_and_segments(process, keep).await?;
    if let Some(micros) = from_micros {
        let (pid, most, time) = (process.pid, number(MAX_FREED as u64), syclscope_wording::time(micros));
        query.remark(format!(
            "the snapshot has process {pid}'s latest {most} frees, so it lacks what was freed before {time}"
        ));
    }

    // Devices without memory get a trace too, so that the devices of a single process keep their numbers.
    let devices = process.devices.iter().map(|device| (Space::of(Some(device.index), MemoryKind::Device), Vec::new()));
    let (mut by_space, mut next_storage) = (BTreeMap::from_iter(devices), ADDRESSES);
    for mut lifetime in kept {
        lifetime.bytes = lifetime.bytes.min(ADDRESSES);
        lifetime.address %= ADDRESSES;
        // The storage of a buffer or image may have no address, or an OpenCL handle instead, so invent an address.
        if matches!(lifetime.kind(), MemoryKind::Buffer | MemoryKind::Image) {
            (lifetime.address, next_storage) = (next_storage, ADDRESSES + (next_storage + lifetime.bytes) % ADDRESSES);
        }
        by_space.entry(Space::of(lifetime.device, lifetime.kind())).or_default().push(lifetime);
    }
    Ok((tree, by_space, from_micros.unwrap_or(0)))
}

/// Appends a device's trace, and returns the segments that it ends with.
fn trace<W: Write>(
    pickle: &mut Pickle<W>,
    stacks: &mut Stacks,
    process: &Process,
    lifetimes: &[Lifetime],
    mut failures: Vec<&Finding>,
) -> io::Result<Vec<Segment>> {
    let begin = |pickle: &mut Pickle<W>, action, address, bytes, micros| {
        let time = process.start_unix_micros.saturating_add(micros);
        let fields = [("addr", address), ("size", bytes), ("stream", 0), ("time_us", time)];
        pickle.begin_dict()?.word("action")?.word(action)?.numbers(&fields).map(drop)
    };
    failures.sort_by_key(|finding| std::cmp::Reverse(finding.since_micros));
    let mut fail_before = |pickle: &mut Pickle<W>, micros| -> io::Result<()> {
        while let Some(Finding { failure: Some(failure), since_micros, stack, .. }) =
            failures.pop_if(|finding| finding.since_micros < micros)
        {
            let used = failure.device_used_bytes.unwrap_or(failure.live_bytes.saturating_add(failure.idle_bytes));
            begin(pickle, "oom", 0, failure.bytes, *since_micros)?;
            pickle.numbers(&[("device_free", failure.device_total_bytes.unwrap_or(0).saturating_sub(used))])?;
            pickle.word("frames")?.empty_list()?;
            stack.iter().try_for_each(|it| frame(pickle, it)?.append().map(drop))?;
            pickle.end_dict()?.append()?;
        }
        Ok(())
    };
    pickle.empty_list()?;
    let segments = history::replay(lifetimes, |Step { action, address, bytes, micros, stack }| {
        fail_before(pickle, micros)?;
        begin(pickle, action, address, bytes, micros)?;
        stacks.write(pickle, stack)?.end_dict()?.append().map(drop)
    })?;
    fail_before(pickle, u64::MAX)?;
    pickle.append()?;
    Ok(segments)
}

fn segment(pickle: &mut Pickle<impl Write>, stacks: &mut Stacks, device: u32, segment: &Segment) -> io::Result<()> {
    let used = segment.blocks.iter().filter(|block| block.stack.is_some()).map(|block| block.bytes).sum();
    pickle.begin_dict()?.numbers(&[("device", device.into()), ("address", segment.address), ("stream", 0)])?;
    pickle.numbers(&[
        ("total_size", segment.bytes),
        ("allocated_size", used),
        ("active_size", used),
        ("requested_size", used),
    ])?;
    pickle.word("segment_type")?.word(if segment.bytes <= SMALL_SEGMENT_BYTES { "small" } else { "large" })?;
    pickle
        .word("segment_pool_id")?
        .number(0)?
        .number(0)?
        .pair()?
        .word("is_expandable")?
        .truth(segment.is_expandable)?;
    stacks.write(pickle, segment.stack)?.word("blocks")?.empty_list()?;
    for block in &segment.blocks {
        pickle.begin_dict()?.numbers(&[
            ("address", block.address),
            ("size", block.bytes),
            ("requested_size", block.bytes),
        ])?;
        match block.stack {
            Some(stack) => stacks.write(pickle, stack)?.word("state")?.word("active_allocated")?,
            None => pickle.word("frames")?.empty_list()?.word("state")?.word("inactive")?,
        };
        pickle.end_dict()?.append()?;
    }
    pickle.end_dict()?.append().map(drop)
}

fn frame<'a, W: Write>(pickle: &'a mut Pickle<W>, frame: &Frame) -> io::Result<&'a mut Pickle<W>> {
    let file = if frame.file.is_empty() { &frame.module } else { &frame.file };
    pickle.begin_dict()?.word("name")?.text(&frames::function(frame))?.word("filename")?.text(file)?;
    pickle.numbers(&[("line", frame.line.into())])?.end_dict()
}

impl Stacks {
    /// Writes the key `frames` and the stack's list of frames.
    fn write<'a, W: Write>(&mut self, pickle: &'a mut Pickle<W>, stack: u32) -> io::Result<&'a mut Pickle<W>> {
        pickle.word("frames")?;
        if let Some(&memo) = self.lists.get(&stack) {
            return pickle.recall(memo);
        }
        self.lists.insert(stack, pickle.empty_list()?.remember()?);
        for number in self.tree.frame_numbers(stack) {
            match self.frames.get(&number) {
                Some(&memo) => _ = pickle.recall(memo)?,
                None => _ = self.frames.insert(number, frame(pickle, &self.tree.frames[number])?.remember()?),
            }
            pickle.append()?;
        }
        Ok(pickle)
    }
}
