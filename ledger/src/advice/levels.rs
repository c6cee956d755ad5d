//! How full one device was, and what each change would have saved when.
//!
//! Only the peak under some set of changes is ever asked for. So of the samples in which every change saves the same,
//! only the highest is kept, and a loop takes no more room than one of its rounds.

use super::clock::Tick;
use super::lines::Line;
use foldhash::HashMap;
use foldhash::quality::FixedState;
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
    fn keep_highest(&mut self, cuts: &[Tick], mut spans: Vec<Span>, fingerprints: &[u64]) {
        let (mut highest, mut kept, mut passed) = (HashMap::<_, usize>::default(), Vec::new(), 0);
        for (place, sample) in self.samples.iter().enumerate() {
            let just_passed = cuts[passed..].iter().take_while(|&&cut| cut <= sample.tick).count();
            if just_passed > 0 {
                passed += just_passed;
                kept.extend(highest.drain().map(|(_, place)| place));
                // Draining takes as long as the table is large.
                highest.shrink_to(16);
            }
            let known = highest.entry((sample.line, fingerprints[place])).or_insert(place);
            if sample.live_bytes > self.samples[*known].live_bytes {
                *known = place;
            }
        }
        kept.extend(highest.into_values());
        kept.sort_unstable();
        self.samples = kept.iter().map(|&place| self.samples[place]).collect();

        let renumbered = |place| kept.partition_point(|&earlier| earlier < place);
        spans.retain_mut(|Span { samples, .. }| {
            *samples = renumbered(samples.start)..renumbered(samples.end);
            samples.start < samples.end
        });
        let key = |span: &Span| (span.change, span.samples.start, span.samples.end);
        spans.sort_unstable_by_key(key);
        let merged = |alike: &[Span]| Saving {
            change: alike[0].change,
            bytes: alike.iter().map(|span| span.bytes).fold(0, u64::wrapping_add),
            during: self.samples[alike[0].samples.start].tick..self.samples[alike[0].samples.end - 1].tick.next(),
        };
        self.savings = spans.chunk_by(|first, second| key(first) == key(second)).map(merged).collect();
    }

    /// Without the savings that have no sample.
    pub fn spans(&self) -> Vec<Span> {
        let place = |tick| self.samples.partition_point(|sample| sample.tick < tick);
        let span = |&Saving { change, bytes, ref during }: &Saving| Span {
            change,
            bytes,
            samples: place(during.start)..place(during.end),
        };
        self.savings.iter().map(span).filter(|span| !span.samples.is_empty()).collect()
    }
}
