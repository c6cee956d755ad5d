//! The levels that a series reached and never fell back below.

use super::buckets::Bucket;

/// Which side of the buckets is followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Floor,
    Peak,
}

impl Edge {
    pub fn of(self, bucket: &Bucket) -> u64 {
        match self {
            Self::Floor => bucket.floor,
            Self::Peak => bucket.peak,
        }
    }
}

/// From `time` on, the series stayed at `level` or above.
#[derive(Clone, Copy)]
pub struct Step {
    pub time: u64,
    pub level: u64,
}

/// Times and levels both rise strictly.
pub fn staircase(buckets: &[Bucket], edge: Edge) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::with_capacity(buckets.len());
    for bucket in buckets {
        let mut step = Step { time: bucket.start, level: edge.of(bucket) };
        while let Some(undone) = steps.pop_if(|earlier| earlier.level >= step.level) {
            step.time = undone.time;
        }
        steps.push(step);
    }
    steps
}
