//! Groups stacks into holders. Every view takes its rows from [`group`].
//!
//! All stacks are first summed by line, label and name, for one device and kind of memory. Only then are the largest
//! lines chosen, and only those are split into parts.

use super::by_name;
use super::parts::{self, Path};
use super::table::{FrameId, StackId, StackTable};
use super::tensors;
use crate::memory::{Account, Space};
use foldhash::HashMap;
use itertools::Itertools;
use std::cmp::Reverse;
use syclscope_proto::v1::{Frame, FrameKind, Part};

/// A part gets its own row only with at least a 20th of its line's bytes, and a 100th of its device's.
const SHARE_OF_A_LINE: u128 = 20;
const SHARE_OF_A_DEVICE: u128 = 100;

/// One input of [`group`]: a stack in one account, with its bytes or another weight.
#[derive(Clone, Copy)]
pub struct Share {
    pub stack: StackId,
    pub account: Account,
    pub weight: u64,
}

/// How finely to group.
#[derive(Clone, Copy)]
pub struct Detail {
    /// How many lines get rows of their own, on each device and on the host.
    pub lines: usize,
    /// Whether to split lines by call path and by name. Metrics do not, since their rows must keep their names as the
    /// bytes change.
    pub parts: bool,
}

impl Detail {
    pub const ALL: Self = Self { lines: usize::MAX, parts: true };
    pub const LINES: Self = Self { lines: usize::MAX, parts: false };
}

/// One holder.
pub struct Group {
    pub account: Account,
    /// The indexes of its shares. The first is the largest.
    pub members: Vec<u32>,
    pub weight: u128,
    /// Its line is not among the largest.
    pub is_small: bool,
    /// The stack of its largest share.
    stack: StackId,
    path: Option<Box<Path>>,
    /// The name and the scopes that all its stacks have, innermost first.
    names: Box<[Frame]>,
}

impl Group {
    pub fn largest(&self) -> usize {
        self.members[0] as usize
    }

    pub fn places(&self) -> impl Iterator<Item = usize> + Clone {
        self.members.iter().map(|&member| member as usize)
    }

    /// How many of its stacks read differently.
    pub fn call_paths(&self, table: &StackTable, shares: &[Share]) -> u64 {
        self.places().map(|place| table.without_names(shares[place].stack)).sorted_unstable().dedup().count() as u64
    }

    /// Names a group of tensors by the module and the operator that nearly all of its bytes have, even if its line is
    /// not split.
    fn name_by_module_and_operator(&mut self, table: &StackTable, shares: &[Share]) {
        let function = |frame: Option<FrameId>| frame.map(|frame| table.facts(frame).function);
        let (largest, mut differing) = (tensors::module_and_operator(table, self.stack), [0; 2]);
        for Share { stack, weight, .. } in self.places().map(|place| shares[place]) {
            for (step, frame) in tensors::module_and_operator(table, stack).into_iter().enumerate() {
                differing[step] += if function(frame) == function(largest[step]) { 0 } else { u128::from(weight) };
            }
        }
        let told = largest.into_iter().zip(differing).filter(|&(_, weight)| weight * SHARE_OF_A_LINE <= self.weight);
        let told = Vec::from_iter(told.filter_map(|(frame, _)| frame));
        if !told.is_empty() || self.path.is_some() {
            self.path.get_or_insert_default().callees = told;
        }
    }

    pub fn part(&self, table: &StackTable) -> Option<Part> {
        let frames = |frames: &[FrameId]| frames.iter().map(|&frame| table.frame(frame)).collect();
        let path = self.path.as_deref();
        let mut part = path.map(|path| Part {
            callers: frames(&path.callers),
            callees: frames(&path.callees),
            remainder: path.is_remainder,
            ..Part::default()
        });
        for frame in self.names.iter().rev() {
            let part = part.get_or_insert_default();
            match frame.kind() {
                FrameKind::Name => part.name.clone_from(&frame.function),
                _ => part.scopes.push(frame.function.clone()),
            }
        }
        if let Some((frame, label)) = table.label_of(self.stack) {
            let (part, call_site) = (part.get_or_insert_default(), table.call_site(self.stack));
            part.label = table.label_name(label).into();
            let is_within = table.frame_ids(self.stack).take_while(|&inner| Some(inner) != call_site).contains(&frame);
            let told = if is_within { &mut part.callees } else { &mut part.callers };
            if Some(frame) != call_site && !told.contains(&table.frame(frame)) {
                told.insert(0, table.frame(frame));
            }
        } else if let Some(role) = table.role_of(self.stack) {
            part.get_or_insert_default().label = table.label_name(role).into();
        }
        if let Some(part) = part.as_mut().filter(|_| table.is_tensor(self.stack)) {
            part.callees = std::mem::take(&mut part.callees).into_iter().map(tensors::renamed).collect();
        }
        part
    }
}

/// Groups shares into holders, the largest first. Equal ones keep the order of their shares.
pub fn group(table: &StackTable, shares: &[Share], detail: Detail) -> Vec<Group> {
    let with_names = detail.parts && table.has_names();
    let new = |mut members: Vec<u32>, path, is_small| {
        let weight = |&member: &u32| shares[member as usize].weight;
        let largest = members.iter().position_min_by_key(|&member| (Reverse(weight(member)), member)).unwrap_or(0);
        members.swap(0, largest);
        let Share { account, stack, .. } = shares[members[0] as usize];
        let stacks = members.iter().map(|&member| shares[member as usize].stack);
        Group {
            names: if with_names { by_name::common(table, stacks).into() } else { Box::default() },
            account,
            stack,
            weight: members.iter().map(|member| u128::from(weight(member))).sum(),
            members,
            is_small,
            path,
        }
    };
    let in_order = |groups: &mut Vec<Group>| groups.sort_by_key(|group| (Reverse(group.weight), group.members[0]));

    let mut by_line = HashMap::<_, Vec<u32>>::default();
    let mut totals = HashMap::<Space, (u128, usize)>::default();
    for (place, share) in (0..).zip(shares) {
        let label = table.label_of(share.stack).map(|(_, label)| label).or_else(|| table.role_of(share.stack));
        by_line.entry((share.account, table.line_of(share.stack), label)).or_default().push(place);
        totals.entry(share.account.space()).or_default().0 += u128::from(share.weight);
    }
    let by_name = |members| if with_names { by_name::split(table, shares, members) } else { vec![members] };
    let mut lines = Vec::from_iter(by_line.into_values().flat_map(by_name).map(|members| new(members, None, false)));
    in_order(&mut lines);

    let mut groups = Vec::with_capacity(lines.len());
    for line in lines {
        let (total, chosen) = totals.entry(line.account.space()).or_default();
        *chosen += 1;
        let is_small = *chosen > detail.lines;
        let least = line.weight.div_ceil(SHARE_OF_A_LINE).max(*total / SHARE_OF_A_DEVICE).max(1);
        let may_split = detail.parts && !is_small && line.members.len() > 1 && line.weight >= 2 * least;
        match may_split.then(|| parts::split(table, shares, &line.members, least)).flatten() {
            Some(parts) => {
                groups.extend(parts.into_iter().map(|(path, members)| new(members, Some(path.into()), false)))
            }
            None => groups.push(Group { is_small, ..line }),
        }
    }
    for group in groups.iter_mut().filter(|group| detail.parts && !group.is_small && table.is_tensor(group.stack)) {
        group.name_by_module_and_operator(table, shares);
    }
    in_order(&mut groups);
    groups
}
