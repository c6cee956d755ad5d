//! Pages about more, and worse, than a test program could record quickly.

use crate::gather::{Allocations, DETAILED_PROCESSES, Detail, Profile, ROWS, Subject, View};
use crate::source::Sources;
use syclscope_proto::v1::get_stack_timeline_response::Sample;
use syclscope_proto::v1::get_timeline_response::Point;
use syclscope_proto::v1::*;

const PEAK: u64 = 987_654_321_012;

/// Every frame differs, and has a long name that escaping makes longer.
fn stack(seed: usize) -> Stack {
    let frame = |depth| Frame { function: format!("f{seed}_{depth}{}", "<".repeat(300)), ..Frame::default() };
    Stack { frames: (0..4).map(frame).collect(), call_site: Some(frame(0)), name: seed.to_string(), part: None }
}

fn holder(seed: usize) -> Holder {
    let Stack { frames, call_site, name, .. } = stack(seed);
    Holder { bytes: 1 << 20, count: 1, stack: frames, call_site, name, ..Holder::default() }
}

fn process(rank: usize) -> Process {
    let Holder { stack, call_site, name, .. } = holder(rank);
    // The rare kind is the lighter one.
    let kind = if rank == 0 { FindingKind::Churn } else { FindingKind::Leak };
    Process {
        id: rank.to_string(),
        job: Some(Job { rank: Some(rank as u32), ..Job::default() }),
        duration_micros: 2048,
        totals: Some(Totals { peak_bytes: 1 << 30, ..Totals::default() }),
        findings: vec![Finding { kind: kind.into(), count: 1, stack, call_site, name, ..Finding::default() }],
        peaks: vec![Peak { device: Some(0), bytes: 1 << 30, holders: vec![holder(rank)], ..Peak::default() }],
        ..Process::default()
    }
}

fn tree(stacks: &[Stack]) -> StackTree {
    let mut tree = StackTree::default();
    for (holder, stack) in (0..).zip(stacks) {
        let mut caller = 0;
        for frame in stack.frames.iter().rev() {
            tree.node_frames.push(tree.frames.len() as u32);
            tree.frames.push(frame.clone());
            tree.node_callers.push(caller);
            caller = tree.node_frames.len() as u32;
        }
        tree.stack_nodes.push(caller);
        tree.stack_holders.push(holder);
        tree.holders.push(Stack { frames: Vec::new(), ..stack.clone() });
    }
    tree
}

fn detail() -> Detail {
    let stacks: Vec<_> = (0..200).map(stack).collect();
    let sample = |time_micros| Sample {
        time_micros,
        live_bytes: if time_micros == 777 { PEAK } else { time_micros << 20 },
        reserved_bytes: 0,
        stacks: (0..8).collect(),
        bytes: vec![time_micros << 16; 8],
        ..Sample::default()
    };
    let lifetime = |index| Lifetime { address: u64::MAX, stack: index as u32 % 200, ..Lifetime::default() };
    let amount = |stack| get_profile_response::Amount { stack, bytes: 1 << 20, count: 1, ..Default::default() };
    let samples = (0..2048).map(sample).collect();
    let timeline =
        GetStackTimelineResponse { interval_micros: 2, stacks: stacks.clone(), samples, moments: Vec::new() };
    let profiles = [(); 3].map(|()| Profile { tree: tree(&stacks), amounts: (0..20).map(amount).collect() });
    let live = (0..ROWS).map(lifetime).collect();
    let allocations = Allocations { live, tree: tree(&stacks), ..Allocations::default() };
    Detail {
        views: vec![View { timelines: vec![timeline], profiles, allocations, ..View::default() }],
        ..Detail::default()
    }
}

#[test]
fn thousands_of_processes_fit_in_five_megabytes_with_every_peak() {
    let processes: Vec<_> = (0..2100).map(process).collect();
    let point = |index: u64| Point { start_micros: index * 32, max_bytes: (index % 7) << 27, live_bytes: 0 };
    let subject = |(index, process)| Subject {
        process,
        curve: GetTimelineResponse { interval_micros: 32, points: (0..64).map(point).collect() },
        detail: (index < DETAILED_PROCESSES).then(detail),
    };
    let page = super::report(&processes.iter().enumerate().map(subject).collect::<Vec<_>>(), &Sources::none());
    assert!(page.len() < 5_000_000, "{}", page.len());
    assert_eq!(page.matches(&format!("[777,{PEAK},")).count(), DETAILED_PROCESSES);
    assert!(page.matches("rank ").count() > 200);
    for said in ["Left out of this list: ", "the lightest of their kinds", ">churn<"] {
        assert!(page.contains(said), "{said}");
    }
}

#[test]
fn frames_within_the_call_site_are_folded_when_they_are_many() {
    let Stack { frames, .. } = stack(0);
    let folded = |site| super::frames::stack(&frames, frames.get(site), &Sources::none()).0.contains("3 frames in");
    assert_eq!([0, 2, 3, 4].map(folded), [false, false, true, false]);
}
