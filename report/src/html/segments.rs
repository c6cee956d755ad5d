//! Pictures of the pools' segments and their blocks. Segments are drawn at one scale, left to right, and wrap into rows.

use super::{frames, only_for, table};
use crate::budget::{self, SEGMENTS_BYTES};
use crate::gather::Subject;
use crate::text::{capitalised, counted, number, tame};
use indexmap::IndexSet;
use maud::{Markup, PreEscaped, html};
use std::collections::BTreeMap;
use std::fmt::Write;
use syclscope_proto::v1::segment_picture::{Run, Segment};
use syclscope_proto::v1::{Holder, Process, SegmentPicture};
use syclscope_wording::{fragmentation, processes, size, time};

const PICTURES: usize = 64;
const COLOURS: usize = 10;
/// A cell is one unit of the SVG wide. Blocks are drawn as thick horizontal strokes, whose widths `verdict.css` sets.
const ROW_CELLS: u32 = 1000;
const ROW_HEIGHT: u32 = 26;
const SPACING: u32 = 3;
/// A sparse cell has half the height. Lowering it by this much lines its bottom up with the others.
const SPARSE_DROP: u32 = 5;

/// The names of the holders that have a colour, which is the same in all pictures of a process.
pub struct Colours<'a>(Vec<&'a str>);

impl<'a> Colours<'a> {
    /// Colours go to the first holder of each picture, then to the second of each, and so on.
    fn of(pictures: impl Iterator<Item = &'a SegmentPicture> + Clone) -> Self {
        let lists = pictures.flat_map(|picture| &picture.fragmentation).map(|idle| &idle.holders);
        let holders = (0..COLOURS).flat_map(|place| lists.clone().filter_map(move |holders| holders.get(place)));
        let names = IndexSet::<_>::from_iter(holders.filter(|it| it.others.is_none()).map(|it| it.name.as_str()));
        Self(names.into_iter().take(COLOURS).collect())
    }

    fn class(&self, holder: Option<&Holder>) -> String {
        let place = holder.and_then(|holder| self.0.iter().position(|&name| name == holder.name));
        place.map_or_else(|| "other".into(), |place| format!("c{place}"))
    }
}

/// `None` if no process had segments.
pub fn section(subjects: &[Subject]) -> Option<Markup> {
    let pictures = Vec::from_iter(subjects.iter().flat_map(|subject| {
        subject.detail.iter().flat_map(|detail| &detail.segments).map(|picture| (subject.process, picture))
    }));
    let draw = |share: budget::Share| {
        let (kept, left_out) = share.cut(&pictures, PICTURES);
        let section = html! {
            section #segments {
                h2 { "The pools' segments" }
                @for of_one in kept.chunk_by(|first, next| first.0.id == next.0.id) {
                    @let (process, pictures) = (of_one[0].0, of_one.iter().map(|&(_, picture)| picture));
                    @let colours = Colours::of(pictures.clone());
                    (only_for(process, subjects, html! { @for picture in pictures { (one(process, picture, &colours)) } }))
                }
                @if left_out > 0 {
                    p.note {
                        "Left out: " (counted(left_out as u64, "picture")) "."
                        @if subjects.len() > 1 { " " code { "syclscope report PID" } " has more of one process." }
                    }
                }
            }
        };
        section.into_string()
    };
    (!pictures.is_empty()).then(|| PreEscaped(budget::fit(SEGMENTS_BYTES, draw)))
}

fn one(process: &Process, picture: &SegmentPicture, colours: &Colours) -> Markup {
    let Some(idle) = &picture.fragmentation else { return html! {} };
    let place = capitalised(&tame(&processes::space_in_full(process, picture.device, picture.host)));
    let moment = match picture.refused_bytes {
        None => "at its peak".into(),
        Some(0) => "when it ran out".into(),
        Some(bytes) => format!("when {} was refused", size(bytes)),
    };
    let left_out = idle.segments.saturating_sub(picture.segments.len() as u64);
    let key = |class: &str, words: &str| html! { li { i.swatch.(class) {} (words) } };
    html! {
        figure {
            figcaption {
                h3 { (place) " " b { (moment) } ", at " (time(picture.time_micros)) }
                p { "In " (counted(idle.segments, "segment")) ", " (fragmentation::pieces(idle)) "." }
            }
            (drawing(picture, &idle.holders, colours))
            ul.legend {
                (key("idle", "Idle"))
                @if picture.segments.iter().any(|segment| segment.nested) {
                    (key("nested", "The segment of an inner pool, which is drawn again after the outer ones"))
                }
            }
            p.note {
                "A full row is " (size(picture.cell_bytes.saturating_mul(ROW_CELLS.into()))) ". Each "
                (size(picture.cell_bytes)) " has the colour of its largest block, and half the height if most of it is idle."
                @if left_out > 0 { " Left out: " (counted(left_out, "segment")) " with the least idle memory." }
            }
            (occupants(&idle.holders, Some(colours)))
        }
    }
}

/// Who has blocks, and how much idle memory those pin.
pub fn occupants(holders: &[Holder], colours: Option<&Colours>) -> Markup {
    let row = |holder: &Holder| {
        let mut cells = super::cells([size(holder.pinned_idle_bytes()), number(holder.count), size(holder.bytes)]);
        cells.push(html! {
            @if let Some(colours) = colours { i.swatch.(colours.class(Some(holder))) {} }
            (frames::holder(holder))
        });
        cells
    };
    html! { div.named-last { (table(&[">Pins idle", ">Blocks", ">Their size", "Holder"], holders.iter().map(row))) } }
}

/// Adds a stroke that covers `cells` cells from `start`, wrapping at the end of a row.
fn stroke(path: &mut String, start: u32, cells: u32, drop: u32) {
    let (mut at, end) = (start, start + cells);
    while at < end {
        let (row, column) = (at / ROW_CELLS, at % ROW_CELLS);
        let length = (end - at).min(ROW_CELLS - column);
        let _ = write!(path, "M{column} {}h{length}", row * ROW_HEIGHT + ROW_HEIGHT / 2 + drop);
        at += length;
    }
}

fn drawing(picture: &SegmentPicture, holders: &[Holder], colours: &Colours) -> Markup {
    let (mut by_class, mut outlines, mut at) = (BTreeMap::<_, String>::new(), Vec::new(), 0);
    for segment in &picture.segments {
        let cells = segment.runs.iter().map(|run| run.cells).sum::<u32>();
        if at % ROW_CELLS + cells > ROW_CELLS {
            at = u32::next_multiple_of(at, ROW_CELLS);
        }
        let mut outline = String::new();
        stroke(&mut outline, at, cells, 0);
        outlines.push(outline);
        for &Run { cells, holder, nested, sparse } in &segment.runs {
            let colour = holder.map(|place| colours.class(holders.get(place as usize)));
            if let Some(colour) = colour.or(nested.then(|| "nested".into())) {
                let (class, drop) = if sparse { (colour + " sparse", SPARSE_DROP) } else { (colour, 0) };
                stroke(by_class.entry(class).or_default(), at, cells, drop);
            }
            at += cells;
        }
        at += SPACING;
    }
    let height = at.saturating_sub(SPACING).div_ceil(ROW_CELLS).max(1) * ROW_HEIGHT;
    html! {
        svg.segments viewBox={ "0 0 " (ROW_CELLS) " " (height) } role="img" aria-label="The segments and their blocks" {
            path.idle d=(outlines.concat()) {}
            @for (class, path) in by_class { path class=(class) d=(path) {} }
            @for (segment, outline) in picture.segments.iter().zip(&outlines) {
                path.outline d=(outline) { title { (title(segment)) } }
            }
        }
    }
}

fn title(segment: &Segment) -> String {
    let [bytes, idle, largest] = [segment.bytes, segment.idle_bytes, segment.largest_idle_bytes].map(size);
    format!("{bytes} at {:#x}: {idle} idle, at most {largest} in one piece", segment.address)
}
