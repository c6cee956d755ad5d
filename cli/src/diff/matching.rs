//! Finds the frames of A in B, though a rebuild may have moved their lines, or been done in another directory.

use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use syclscope_proto::v1::Frame;
use syclscope_wording::file_name;

/// Past this many lines in one function, only those that have not moved are matched.
const MAX_SHIFTED_LINES: usize = 256;

/// One frame for each line of one function in one file.
type Lines<'a> = BTreeMap<u32, &'a Frame>;

/// Maps each frame of A or B to the one frame that stands for its line: B's, if the line is found in B.
pub struct Matching<'a> {
    /// By side, function, file name and line.
    frames: HashMap<(usize, &'a str, &'a str, u32), &'a Frame>,
}

/// A frame with no line is known by its function alone, or else by its module.
fn function(frame: &Frame) -> &str {
    if frame.function.is_empty() { file_name(&frame.module) } else { &frame.function }
}

impl<'a> Matching<'a> {
    /// `one_build` is for two moments of one recording, between which no line can have moved.
    pub fn new(sides: [Vec<&'a Frame>; 2], one_build: bool) -> Self {
        let mut functions = HashMap::<&str, [BTreeMap<&str, Lines>; 2]>::new();
        for (side, frames) in sides.into_iter().enumerate() {
            for frame in frames.into_iter().filter(|frame| frame.is_code()) {
                let files = &mut functions.entry(function(frame)).or_default()[side];
                files.entry(file_name(&frame.file)).or_default().entry(frame.line).or_insert(frame);
            }
        }
        let mut frames = HashMap::new();
        for (function, [in_a, in_b]) in &functions {
            for (side, (file, lines)) in in_a.iter().map(|file| (0, file)).chain(in_b.iter().map(|file| (1, file))) {
                frames.extend(lines.iter().map(|(&line, &frame)| ((side, *function, *file, line), frame)));
            }
            // If the function is in just one file on each side, it is the same function even if the file differs.
            let moved = in_b.values().next().filter(|_| !one_build && in_a.len() == 1 && in_b.len() == 1);
            for (file, before) in in_a {
                let Some(after) = in_b.get(file).or(moved) else { continue };
                let pairs = if one_build { shifted(before, after, 0) } else { pairs(before.clone(), after.clone()) };
                frames.extend(pairs.into_iter().map(|(line, frame)| ((0, *function, *file, line), frame)));
            }
        }
        Self { frames }
    }

    pub fn of(&self, side: usize, frame: &'a Frame) -> &'a Frame {
        let found = self.frames.get(&(side, function(frame), file_name(&frame.file), frame.line)).copied();
        found.filter(|_| frame.is_code()).unwrap_or(frame)
    }
}

/// Each line of A that is found in B, with its frame there.
fn pairs<'a>(mut before: Lines<'a>, mut after: Lines<'a>) -> Vec<(u32, &'a Frame)> {
    // The same address in one function is the same code.
    let by_offset = HashMap::<_, _>::from_iter(
        after.values().filter(|frame| frame.offset != 0).map(|&frame| (frame.offset, frame)),
    );
    let mut found =
        Vec::from_iter(before.iter().filter_map(|(&line, frame)| Some((line, *by_offset.get(&frame.offset)?))));
    for (line, frame) in &found {
        before.remove(line);
        after.remove(&frame.line);
    }
    // With as many lines left on both sides, pair them in order. Otherwise take the shift that matches most lines.
    if before.len() == after.len() {
        found.extend(before.into_keys().zip(after.into_values()));
    } else {
        let shifts = before.keys().cartesian_product(after.keys()).map(|(&from, &to)| i64::from(to) - i64::from(from));
        let shifts =
            shifts.take(if before.len().max(after.len()) > MAX_SHIFTED_LINES { 0 } else { usize::MAX }).counts();
        let likeliest = shifts.into_iter().max_by_key(|&(shift, lines)| (lines, -shift.abs(), shift));
        found.extend(shifted(&before, &after, likeliest.map_or(0, |(shift, _)| shift)));
    }
    found
}

fn shifted<'a>(before: &Lines<'a>, after: &Lines<'a>, shift: i64) -> Vec<(u32, &'a Frame)> {
    before.keys().filter_map(|&line| Some((line, *after.get(&u32::try_from(i64::from(line) + shift).ok()?)?))).collect()
}

#[test]
fn lines_are_matched_by_their_code_their_order_or_their_likeliest_shift() {
    let matched = |before: &[(u32, u64)], after: &[(u32, u64)]| {
        let frames = |lines: &[(u32, u64)]| {
            Vec::from_iter(lines.iter().map(|&(line, offset)| Frame {
                function: "f".into(),
                line,
                offset,
                ..Frame::default()
            }))
        };
        let (before, after) = (frames(before), frames(after));
        let matching = Matching::new([Vec::from_iter(&before), Vec::from_iter(&after)], false);
        Vec::from_iter(before.iter().map(|frame| matching.of(0, frame).line))
    };
    assert_eq!(matched(&[(10, 1), (11, 2)], &[(11, 2)]), [10, 11]);
    assert_eq!(matched(&[(10, 1), (11, 2)], &[(11, 5), (17, 6)]), [11, 17]);
    assert_eq!(matched(&[(10, 0), (13, 0)], &[(15, 0), (18, 0), (19, 0)]), [15, 18]);
}
