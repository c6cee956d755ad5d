//! Splits one line's stacks into the things that a person would tell apart, such as the fields that one constructor
//! makes.
//!
//! Each stack is read as a list of steps: its callers from the nearest outwards, and then the functions that the line
//! calls. Stacks part at the first step in which they differ. Recursion is left out of the steps, so it splits nothing.

use super::grouping::Share;
use super::table::{FrameId, StackTable};
use super::tensors;
use itertools::Itertools;

/// The frames that tell one part from the others.
#[derive(Clone, Default)]
pub struct Path {
    pub callers: Vec<FrameId>,
    pub callees: Vec<FrameId>,
    pub is_remainder: bool,
}

/// A frame's number, with this bit set for a callee.
type Step = u32;
const CALLEE: Step = 1 << 31;

struct Member {
    place: u32,
    weight: u64,
    steps: Box<[Step]>,
}

type Parts = Vec<(Path, Vec<u32>)>;

struct Splitter<'a> {
    table: &'a StackTable,
    /// The least weight that deserves a row.
    least: u128,
}

/// Splits the shares at `places` into parts. `None` if the line should stay one row.
pub fn split(table: &StackTable, shares: &[Share], places: &[u32], least: u128) -> Option<Parts> {
    let stacks = || places.iter().map(|&place| (place, shares[place as usize]));
    // By function: the last stack that had it, and whether any has it twice.
    let (mut seen_in, mut recursive) = (vec![u32::MAX; table.name_count()], vec![false; table.name_count()]);
    for (place, share) in stacks() {
        let is_tensor = table.is_tensor(share.stack);
        for frame in table.frame_ids(share.stack).filter(|&frame| can_distinguish(table, frame, is_tensor)) {
            let function = table.facts(frame).function as usize;
            recursive[function] |= std::mem::replace(&mut seen_in[function], place) == place;
        }
    }
    let member =
        |(place, share): (u32, Share)| Member { place, weight: share.weight, steps: steps(table, share, &recursive) };
    let mut members = Vec::from_iter(stacks().map(member));
    Splitter { table, least }.split(&mut members, 0, &Path::default(), true).filter(|parts| parts.len() > 1)
}

/// Whether a frame may be used to tell parts apart. For tensors, PyTorch's own frames may not: they lie between every
/// two frames of a model, and would make it all look like recursion.
fn can_distinguish(table: &StackTable, frame: FrameId, is_tensor: bool) -> bool {
    let traits = table.facts(frame).traits;
    !(traits.is_outside_program() || is_tensor && (traits.is_installed || traits.is_wrapper))
}

fn steps(table: &StackTable, share: Share, recursive: &[bool]) -> Box<[Step]> {
    let mut frames = Vec::with_capacity(64);
    frames.extend(table.frame_ids(share.stack));
    let call_site = table.call_site(share.stack);
    let call_site = frames.iter().position(|&frame| Some(frame) == call_site).unwrap_or(0);
    // What lies between two calls of one function is a part of the recursion too.
    let mut in_recursion = vec![false; frames.len()];
    for (inner, &frame) in frames.iter().enumerate() {
        let function = table.facts(frame).function;
        if recursive[function as usize] {
            let outer = frames.iter().rposition(|&other| table.facts(other).function == function).unwrap_or(inner);
            in_recursion[inner..=outer].fill(true);
        }
    }
    let is_tensor = table.is_tensor(share.stack);
    let tells = |&depth: &usize| !in_recursion[depth] && can_distinguish(table, frames[depth], is_tensor);
    let callers = (call_site + 1..frames.len()).filter(tells).map(|depth| frames[depth].0);
    if is_tensor {
        let callees = tensors::module_and_operator(table, share.stack).into_iter().flatten();
        return callees.map(|frame| frame.0 | CALLEE).chain(callers).collect();
    }
    // A label already says what the memory is, so the callees are not needed.
    let callees = (0..if table.label_of(share.stack).is_some() { 0 } else { call_site })
        .rev()
        .filter(tells)
        .filter(|&depth| !table.peek(frames[depth]).function.is_empty());
    callers.chain(callees.map(|depth| frames[depth].0 | CALLEE)).collect()
}

fn weight(members: &[Member]) -> u128 {
    members.iter().map(|member| u128::from(member.weight)).sum()
}

fn places(members: &[Member]) -> impl Iterator<Item = u32> {
    members.iter().map(|member| member.place)
}

impl Splitter<'_> {
    /// Callers differ by their line, and callees by their function.
    fn key(&self, member: &Member, depth: usize) -> Option<u32> {
        let step = *member.steps.get(depth)?;
        let facts = self.table.facts(FrameId(step & !CALLEE));
        Some(if step & CALLEE == 0 { facts.line } else { facts.function | CALLEE })
    }

    /// Splits `members` at the first step, from `from` on, in which they differ. `None` if they scatter into branches
    /// that are all too small for a row. The caller then gives up too, unless it is at the first fork (`is_first`).
    fn split(&self, members: &mut [Member], from: usize, path: &Path, is_first: bool) -> Option<Parts> {
        let whole = |members: &[Member]| Some(vec![(path.clone(), places(members).collect())]);
        let longest = members.iter().map(|member| member.steps.len()).max().unwrap_or(0);
        let differs = |&depth: &usize| !members.iter().map(|member| self.key(member, depth)).all_equal();
        let Some(depth) = (from..longest).find(differs) else { return whole(members) };

        members.sort_by_key(|member| self.key(member, depth));
        let branches = members.chunk_by_mut(|first, second| self.key(first, depth) == self.key(second, depth));
        let (real, small): (Vec<_>, Vec<_>) = branches.partition(|branch| weight(branch) >= self.least);
        if real.is_empty() {
            return None;
        }
        let is_fork = real.len() > 1 || small.iter().map(|branch| weight(branch)).sum::<u128>() >= self.least;
        let mut parts = Parts::new();
        for branch in real {
            let path = if is_fork { path.with(branch[0].steps.get(depth)) } else { path.clone() };
            match self.split(branch, depth + 1, &path, is_first && !is_fork) {
                Some(found) => parts.extend(found),
                None if is_first && is_fork => parts.push((path, places(branch).collect())),
                None => return None,
            }
        }
        let remainder = small.iter().flat_map(|branch| places(branch));
        match (&mut parts[..], &small[..]) {
            (_, []) => {}
            ([(_, only)], _) if !is_fork => only.extend(remainder),
            (_, [branch]) => parts.push((path.with(branch[0].steps.get(depth)), remainder.collect())),
            _ => parts.push((Path { is_remainder: true, ..path.clone() }, remainder.collect())),
        }
        Some(parts)
    }
}

impl Path {
    fn with(&self, step: Option<&Step>) -> Self {
        let mut path = self.clone();
        if let Some(&step) = step {
            (if step & CALLEE == 0 { &mut path.callers } else { &mut path.callees }).push(FrameId(step & !CALLEE));
        }
        path
    }
}
