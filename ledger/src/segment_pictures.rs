//! Pools' segments for Query: the figures of a survey, and a picture of bounded size however many blocks there are.

use crate::memory::address_map::{PROGRAM, Range};
use crate::memory::fragmentation::{Idle, Pin, Survey};
use crate::memory::segments::Span;
use crate::memory::{HoldingId, Space};
use crate::stacks::Detail;
use crate::{Inquiry, Ledger};
use foldhash::HashMap;
use itertools::Itertools;
use std::cmp::Reverse;
use syclscope_proto::v1::segment_picture::{Run, Segment};
use syclscope_proto::v1::{Fragmentation, Holder, SegmentPicture};

const MAX_SEGMENTS: usize = 1024;
const CELLS_FOR_A_PIECE: u64 = 16;
const MIN_CELLS: u64 = 1_900;
const MAX_CELLS: u64 = 10_000;

/// A moment to draw, which a replay has to find again.
#[derive(Clone, Copy)]
pub struct Occasion {
    space: Space,
    pub time: u64,
    cause: Cause,
}

#[derive(Clone, Copy)]
enum Cause {
    Peak { bytes: u64 },
    Failure { event: u64, bytes: u64 },
}

/// A part of a segment, as large as the picture can show.
#[derive(Clone, Copy, Default)]
struct Cell {
    used_bytes: u64,
    largest_bytes: u64,
    /// How the largest block in the cell is drawn.
    look: Run,
}

impl Ledger {
    /// The failure that began at `since`, if any segment was there.
    pub fn failure_occasion(&self, since: u64) -> Option<Occasion> {
        let mut failures = self.failures.by_site.iter().filter(|(_, failed)| failed.since == since);
        failures.find_map(|((_, account), failed)| {
            let cause = Cause::Failure { event: failed.first.event, bytes: failed.first.bytes };
            (failed.first.survey.as_ref()?.idle.segments > 0).then_some(Occasion {
                space: account.space(),
                time: since,
                cause,
            })
        })
    }

    /// The peaks of the devices, and of the host, on which there have been blocks.
    pub fn peak_occasions(&self) -> Vec<Occasion> {
        let of_blocks = self.memory.holdings.without_names().filter(|holding| holding.has_blocks);
        let spaces = of_blocks.map(|holding| holding.account.space()).unique().sorted();
        Vec::from_iter(spaces.filter_map(|space| {
            let gauge = self.memory.accounts.of_space(space)?;
            Some(Occasion { space, time: gauge.peaked().time, cause: Cause::Peak { bytes: gauge.totals().peak_bytes } })
        }))
    }
}

impl Occasion {
    /// Whether a replay has reached this moment. A failure changes no segment, so the state just before it will do.
    pub fn has_come(&self, ledger: &Ledger) -> bool {
        match self.cause {
            Cause::Failure { event, .. } => ledger.events + 1 >= event,
            Cause::Peak { bytes } => {
                ledger.now() >= self.time
                    && ledger.memory.accounts.of_space(self.space).is_some_and(|gauge| gauge.live_bytes() == bytes)
            }
        }
    }
}

fn message(idle: Idle, holders: Vec<Holder>) -> Fragmentation {
    Fragmentation {
        segments: idle.segments,
        idle_bytes: idle.bytes,
        idle_pieces: idle.pieces,
        largest_idle_bytes: idle.largest_bytes,
        releasable_bytes: idle.releasable_bytes,
        has_mapped_pages: idle.has_mapped_pages,
        holders,
    }
}

impl Inquiry<'_> {
    /// A survey as a message, with the holders that pin the most. `None` if there was no segment.
    pub(crate) fn fragmentation(&mut self, survey: &Survey, detail: Detail) -> Option<Fragmentation> {
        let holders = self.holders_of_pins(&survey.pins, |pin| pin.idle_bytes, detail);
        (survey.idle.segments > 0).then(|| message(survey.idle, holders.into_iter().map(|(row, _)| row).collect()))
    }

    /// Groups pins into holders. Each comes with its indexes into `pins`.
    fn holders_of_pins(&mut self, pins: &[Pin], weight: fn(&Pin) -> u64, detail: Detail) -> Vec<(Holder, Vec<usize>)> {
        let amounts = Vec::from_iter(pins.iter().map(|pin| (pin.holding, pin.held)));
        let mut rows = self.weighted_holders(&amounts, |place| weight(&pins[place]), detail);
        for (holder, places) in &mut rows {
            let pinned = places.iter().map(|&place| pins[place].idle_bytes).fold(0, u64::saturating_add);
            holder.pinned_idle_bytes = Some(pinned);
        }
        rows
    }

    /// Draws the segments. The ledger must have been replayed to that occasion. `None` if there is no segment. The
    /// wording crate adds the holders' names.
    pub fn segment_picture(&mut self, occasion: Occasion, detail: Detail) -> Option<SegmentPicture> {
        let (memory, Occasion { space, time, cause }) = (&self.ledger.memory, occasion);
        let Survey { idle, pins } = Some(memory.survey(space)).filter(|survey| survey.idle.segments > 0)?;
        let (occupants, blocks) = self.occupants(space, pins);
        // A few small blocks that pin much deserve a row as much as large ones do.
        let rows = self.holders_of_pins(&occupants, |pin| pin.held.bytes.saturating_add(pin.idle_bytes), detail);
        let mut row_of = HashMap::default();
        for (row, (_, places)) in (0..).zip(&rows) {
            row_of.extend(places.iter().map(|&place| (occupants[place].holding.index(), row)));
        }

        let idle_bytes = |span: &Span| memory.idle_pieces(span).sum::<u64>();
        let all = memory.segments(space).map(|span| (idle_bytes(&span), span));
        let drawn =
            all.k_smallest_by_key(MAX_SEGMENTS, |(idle, span)| (Reverse((*idle, span.bytes())), span.addresses.start));
        let drawn = drawn.sorted_by_key(|(_, span)| (span.depth, span.addresses.start)).collect_vec();
        let cells = ((blocks + idle.pieces) * CELLS_FOR_A_PIECE).clamp(MIN_CELLS, MAX_CELLS);
        let bytes = drawn.iter().map(|(_, span)| u128::from(span.bytes())).sum::<u128>();
        let cell_bytes = (bytes.div_ceil(cells.into()) as u64).max(1);
        let segments = drawn.into_iter().map(|(idle_bytes, span)| Segment {
            address: span.addresses.start,
            bytes: span.bytes(),
            idle_bytes,
            largest_idle_bytes: memory.idle_pieces(&span).max().unwrap_or(0),
            nested: span.depth > PROGRAM,
            runs: self.runs(&span, cell_bytes, |holding| row_of.get(&holding.index()).copied()),
        });
        Some(SegmentPicture {
            device: space.device(),
            host: space == Space::Host,
            time_micros: time,
            refused_bytes: if let Cause::Failure { bytes, .. } = cause { Some(bytes) } else { None },
            cell_bytes,
            segments: segments.collect(),
            fragmentation: Some(message(idle, rows.into_iter().map(|(row, _)| row).collect())),
        })
    }

    /// Returns `pins` followed by the other holdings that have blocks in the segments, and the number of blocks.
    fn occupants(&self, space: Space, mut pins: Vec<Pin>) -> (Vec<Pin>, u64) {
        let (memory, mut blocks) = (&self.ledger.memory, 0);
        let mut known = foldhash::HashSet::from_iter(pins.iter().map(|pin| pin.holding.index()));
        for placed in memory.segments(space).flat_map(|span| memory.contents(&span)) {
            blocks += 1;
            if let Some(holding) = self.holding_of(placed.range).filter(|holding| known.insert(holding.index())) {
                let held = memory.holdings.get(holding).now;
                pins.push(Pin { holding, held, idle_bytes: 0 });
            }
        }
        (pins, blocks)
    }

    /// `None` for an inner pool's segment.
    fn holding_of(&self, range: &Range) -> Option<HoldingId> {
        let (memory, Range::Allocation(block)) = (&self.ledger.memory, range) else { return None };
        memory.holdings.find(block.site, memory.class(block).account())
    }

    fn runs(&self, span: &Span, cell_bytes: u64, row_of: impl Fn(HoldingId) -> Option<u32>) -> Vec<Run> {
        let (size, offset) =
            (span.bytes(), |address: u64| address.saturating_sub(span.addresses.start).min(span.bytes()));
        let bounds = |cell: u64| (cell * cell_bytes, (cell * cell_bytes).saturating_add(cell_bytes).min(size));
        let mut cells = vec![Cell::default(); size.div_ceil(cell_bytes) as usize];
        for placed in self.ledger.memory.contents(span) {
            let holder = self.holding_of(placed.range).and_then(&row_of);
            let (from, to) = (offset(placed.base), offset(placed.addresses().end));
            for number in from / cell_bytes..to.div_ceil(cell_bytes) {
                let (cell, (start, end)) = (&mut cells[number as usize], bounds(number));
                let bytes = to.min(end) - from.max(start);
                cell.used_bytes += bytes;
                if bytes > cell.largest_bytes {
                    (cell.largest_bytes, cell.look) =
                        (bytes, Run { holder, nested: holder.is_none(), ..Run::default() });
                }
            }
        }
        let looks =
            (0..cells.len() as u64).map(bounds).zip(cells).map(|((start, end), Cell { used_bytes, look, .. })| Run {
                sparse: used_bytes > 0 && used_bytes < (end - start).div_ceil(2),
                ..look
            });
        looks.dedup_with_count().map(|(cells, look)| Run { cells: cells as u32, ..look }).collect()
    }
}
