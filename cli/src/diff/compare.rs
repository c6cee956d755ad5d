//! Compares each device's peak, and finds what explains the difference.

use super::changes::{Amounts, List, Stacks};
use super::matching::Matching;
use super::side::Side;
use std::collections::BTreeSet;
use std::str::FromStr;
use syclscope_ledger::memory::Space;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{GetProfileResponse, MemoryKind, Peak, Rules};
use syclscope_report::diff::{Change, Diff, HOST, Peaks};
use syclscope_wording::size;

/// A source line characterises a phase of the program if it holds more than a tenth of the peak.
const SHARE_OF_A_PHASE: u64 = 10;

const AT_PEAKS: List = |profile| &profile.amounts;
/// What was held at the moment, or for a whole recording all that was ever allocated.
const SECOND: List = |profile| &profile.second_amounts;

/// How much a device's peak may rise.
#[derive(Clone, Copy)]
pub enum Allowance {
    Bytes(u64),
    Percent(f64),
}

impl FromStr for Allowance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowance = match text.strip_suffix('%') {
            Some(number) => number
                .trim()
                .parse()
                .ok()
                .filter(|percent: &f64| percent.is_finite() && *percent >= 0.)
                .map(Self::Percent),
            None => text.parse::<bytesize::ByteSize>().ok().map(|size| Self::Bytes(size.as_u64())),
        };
        allowance.ok_or("write bytes or a percentage, such as 4096, 64MiB or 5%")
    }
}

impl Allowance {
    fn is_exceeded_by(self, [before, after]: [u64; 2]) -> bool {
        match self {
            Self::Bytes(bytes) => after.saturating_sub(before) > bytes,
            Self::Percent(percent) => after.saturating_sub(before) as f64 * 100. > before as f64 * percent,
        }
    }
}

/// The process of one side that had the most in some space, and its peak there.
type Highest<'a> = Option<(&'a GetProfileResponse, &'a Peak)>;

pub fn compare(sides: &[Side; 2], is_one_build: bool, rules: &Rules, allowance: Option<Allowance>) -> Diff {
    let are_moments = sides[0].is_moment;
    let frames = sides.each_ref().map(|side| {
        let trees = side.profiles.iter().flat_map(|profile| &profile.tree);
        trees.flat_map(|tree| &tree.frames).collect()
    });
    let (mut stacks, mut summed) = (Stacks::new(Matching::new(frames, is_one_build), rules), Amounts::new());
    let all = || (0..2).flat_map(|side| sides[side].profiles.iter().map(move |profile| (side, profile)));
    for (side, profile) in all() {
        stacks.add(&mut summed, side, profile, if are_moments { SECOND } else { AT_PEAKS }, None);
    }
    let mut diff = Diff { stacks: stacks.changes(summed), ..Diff::default() };

    let devices = || all().flat_map(|(_, profile)| &profile.devices);
    let used = all().flat_map(|(_, profile)| &profile.peaks).map(Space::of_peak);
    for space in BTreeSet::from_iter(devices().map(|device| Space::Device(device.index)).chain(used)) {
        let highest: [Highest; 2] = sides.each_ref().map(|side| {
            let peaks = side.profiles.iter().flat_map(|profile| profile.peaks.iter().map(move |peak| (profile, peak)));
            peaks.filter(|(_, peak)| Space::of_peak(peak) == space).max_by_key(|(_, peak)| peak.bytes)
        });
        let name = match space {
            Space::Device(index) => devices().rfind(|device| device.index == index).map_or("", |device| &device.name),
            Space::UnknownDevice => "an unknown device",
            Space::Host => HOST,
        };
        let peak_bytes = highest.map(|it| it.map_or(0, |(_, peak)| peak.bytes));
        let regression =
            space != Space::Host && allowance.is_some_and(|allowance| allowance.is_exceeded_by(peak_bytes));
        let mut amounts = |list: List| {
            let mut amounts = Amounts::new();
            for (side, highest) in highest.into_iter().enumerate() {
                if let Some((profile, _)) = highest {
                    stacks.add(&mut amounts, side, profile, list, Some(space));
                }
            }
            amounts
        };
        let (at_peaks, allocated) = (amounts(AT_PEAKS), (!are_moments).then(|| amounts(SECOND)));
        let moved = allocated.and_then(|allocated| phases(&stacks, highest, &at_peaks, &allocated));
        let is_unexplained = regression && !add_up_to(&diff.stacks, space, peak_bytes);
        let explanation = if is_unexplained { stacks.changes(at_peaks) } else { Vec::new() };
        let peaks =
            Peaks { index: space.device(), name: name.into(), peak_bytes, regression, moved, stacks: explanation };
        if space == Space::Host { diff.host = Some(peaks) } else { diff.devices.push(peaks) }
    }
    diff
}

/// Whether `changes` explain the whole rise of a peak. They do not where the peak lies between two moments, or where
/// several processes share the device.
fn add_up_to(changes: &[Change], space: Space, peak_bytes: [u64; 2]) -> bool {
    let rise = |[before, after]: [u64; 2]| i128::from(after) - i128::from(before);
    let host = MemoryKind::Host.name();
    let there = changes.iter().filter(|change| change.device == space.device() && change.kind != host);
    there.map(|change| rise(change.bytes)).sum::<i128>() == rise(peak_bytes)
}

/// Describes when each peak came, if they are in different phases of the program. They are if they follow different
/// marks, or if each has a large holder that the other run also has, but not at its own peak.
fn phases(stacks: &Stacks, highest: [Highest; 2], at_peaks: &Amounts, allocated: &Amounts) -> Option<[String; 2]> {
    let peaks = [highest[0]?.1, highest[1]?.1];
    let (at_peaks, allocated) = (stacks.by_line(at_peaks), stacks.by_line(allocated));
    let own_holder = |side: usize| {
        let is_in_both = |line| allocated.get(line).is_some_and(|(_, bytes)| bytes[1 - side] > 0);
        let own = at_peaks.iter().filter(|&(line, (_, bytes))| bytes[1 - side] == 0 && is_in_both(line));
        let (bytes, stack) = own.map(|(_, &(stack, bytes))| (bytes[side], stack)).max()?;
        (bytes > peaks[side].bytes / SHARE_OF_A_PHASE)
            .then(|| format!("while {} holds {}", stacks.name(stack), size(bytes)))
    };
    if let (Some(before), Some(after)) = (own_holder(0), own_holder(1)) {
        return Some([before, after]);
    }
    let phase = |peak: &Peak| {
        if peak.after_mark.is_empty() {
            "before the first mark".into()
        } else {
            format!("after the mark {:?}", peak.after_mark)
        }
    };
    (peaks[0].after_mark != peaks[1].after_mark).then(|| peaks.map(phase))
}
