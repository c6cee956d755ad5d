//! How full one device was, and what each change would have saved when.
//!
//! Only the peak under some set of changes is ever asked for. So of the samples in which every change saves the same,
//! only the highest is kept, and a loop takes no more room than one of its rounds.

use super::clock::Tick;
use super::lines::Line;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use foldhash::quality::FixedState;
use indexmap::IndexMap;
use std::hash::BuildHasher;
use std::ops::Range;

/// The number of a change.
pub type ChangeId = u32;
/// Stands for a change that is always made: the bytes turned out not to be live, such as those of a pool's segment.
pub const NOT_LIVE: ChangeId = ChangeId::MAX;

#[derive(Clone, Copy)]
pub struct Sample {
    pub tick: Tick,
    pub live_bytes: u64,
    /// What the program was doing.
    pub line: Line,
}

/// With this change, these bytes are not live during these ticks.
#[derive(Clone)]
pub struct Saving {
    pub change: ChangeId,
    pub bytes: u64,
    pub during: Range<Tick>,
}

/// A [`Saving`], by the places of its samples.
#[derive(Clone)]
pub struct Span {
    pub change: ChangeId,
    pub bytes: u64,
    pub samples: Range<usize>,
}

/// Counts of samples and savings together.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Fewer are not worth thinning.
    pub unthinned: usize,
    /// Of more, only the fullest sample of each line is kept. Live allocations add to it.
    pub exact: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self { unthinned: 1 << 15, exact: 1 << 19 };
}

#[derive(Default)]
pub struct Levels {
    /// In the order of their ticks.
    pub samples: Vec<Sample>,
    pub savings: Vec<Saving>,
    /// Samples were dropped that could have been the peak after some changes.
    pub is_estimate: bool,
    after_thinning: usize,
}

/// What the spans add up to at each of `length` samples.
pub fn sums(length: usize, spans: impl IntoIterator<Item = (Range<usize>, u64)>) -> Vec<u64> {
    let mut steps = vec![0u64; length + 1];
    for (Range { start, end }, amount) in spans {
        steps[start] = steps[start].wrapping_add(amount);
        steps[end] = steps[end].wrapping_sub(amount);
    }
    steps.pop();
    let mut sum = 0u64;
    for step in &mut steps {
        sum = sum.wrapping_add(*step);
        *step = sum;
    }
    steps
}

impl Levels {
    fn len(&self) -> usize {
        self.samples.len() + self.savings.len()
    }

    /// Thinning looks at each of the `live` allocations, so it waits for at least as much that is new.
    #[inline]
    pub fn is_due(&self, limits: Limits, live: usize) -> bool {
        self.len() > limits.unthinned.max(2 * self.after_thinning).max(self.after_thinning + live)
    }

    /// `cuts` are all the past ticks at which a saving may yet begin or end, in order.
    pub fn thin(&mut self, cuts: &[Tick], limits: Limits) {
        let spans = self.spans();
        let weighted = |span: &Span| {
            (span.samples.clone(), span.bytes.wrapping_mul(FixedState::default().hash_one(span.change) | 1))
        };
        let fingerprints = sums(self.samples.len(), spans.iter().map(weighted));
        self.keep_highest(cuts, spans, &fingerprints);
        if self.len() > limits.exact + 2 * cuts.len() {
            self.is_estimate = true;
            self.keep_highest(cuts, self.spans(), &vec![0; self.samples.len()]);
        }
        self.after_thinning = self.len();
    }

    /// Keeps one sample for each line and fingerprint between two cuts.
    fn keep_highest(&mut self, cuts: &[Tick], spans: Vec<Span>, fingerprints: &[u64]) {
        let (mut highest, mut is_kept, mut start) = (HashMap::<_, usize>::default(), vec![true; self.samples.len()], 0);
        for cut in cuts.iter().map(Some).chain([None]) {
            let end = cut.map_or(self.samples.len(), |&cut| self.place_near(start, cut));
            // Clearing takes as long as the table is large.
            highest.clear();
            highest.shrink_to(4 * (end - start).max(16));
            for place in start..end {
                let known = highest.entry((self.samples[place].line, fingerprints[place])).or_insert(place);
                if self.samples[place].live_bytes > self.samples[*known].live_bytes {
                    is_kept[std::mem::replace(known, place)] = false;
                } else if *known != place {
                    is_kept[place] = false;
                }
            }
            start = end;
        }
        // By a sample's place, how many are kept before it.
        let mut new_places = vec![0u32];
        new_places.extend(is_kept.iter().scan(0, |kept, &is_kept| {
            *kept += u32::from(is_kept);
            Some(*kept)
        }));
        let mut is_kept = is_kept.into_iter();
        self.samples.retain(|_| is_kept.next() == Some(true));

        let mut merged = IndexMap::<_, u64, RandomState>::default();
        for Span { change, bytes, samples } in spans {
            let (start, end) = (new_places[samples.start], new_places[samples.end]);
            if start < end {
                let sum = merged.entry((change, start, end)).or_default();
                *sum = sum.wrapping_add(bytes);
            }
        }
        let tick = |place: u32| self.samples[place as usize].tick;
        let saving =
            |((change, start, end), bytes)| Saving { change, bytes, during: tick(start)..tick(end - 1).next() };
        self.savings.clear();
        self.savings.extend(merged.into_iter().map(saving));
    }

    /// How many samples come before `tick`. It is quick where that is close to `guess`.
    #[inline]
    fn place_near(&self, guess: usize, tick: Tick) -> usize {
        let (samples, mut reach) = (&self.samples, 4);
        loop {
            let (start, end) = (guess.saturating_sub(reach), samples.len().min(guess + reach));
            if (start == 0 || samples[start].tick < tick) && samples.get(end).is_none_or(|after| after.tick >= tick) {
                return start + samples[start..end].partition_point(|sample| sample.tick < tick);
            }
            reach *= 8;
        }
    }

    /// Without the savings that have no sample.
    pub fn spans(&self) -> Vec<Span> {
        // Savings are noted as they end, and most are short.
        let mut end = 0;
        let span = |&Saving { change, bytes, ref during }: &Saving| {
            end = self.place_near(end, during.end);
            Span { change, bytes, samples: self.place_near(end, during.start)..end }
        };
        self.savings.iter().map(span).filter(|span| !span.samples.is_empty()).collect()
    }
}
