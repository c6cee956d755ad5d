//! Live bytes over time, in bounded space: when the points run out, the interval doubles.

use serde::{Deserialize, Serialize};
use syclscope_proto::v1::GetTimelineResponse;
use syclscope_proto::v1::get_timeline_response::Point;

const MAX_POINTS: usize = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// The interval is two to this power, in microseconds.
    shift: u32,
    points: Vec<Point>,
}

impl Timeline {
    /// `time` never goes back. A point's highest value is noted only when live bytes fall from it.
    #[inline]
    pub(super) fn set(&mut self, time: u64, before: u64, live_bytes: u64) {
        let start_micros = time >> self.shift << self.shift;
        match self.points.last_mut() {
            Some(last) if last.start_micros == start_micros => {
                last.max_bytes = if live_bytes < before { last.max_bytes.max(before) } else { last.max_bytes };
                last.live_bytes = live_bytes;
            }
            _ => {
                self.points.push(Point { start_micros, max_bytes: before, live_bytes });
                while self.points.len() > MAX_POINTS {
                    self.coarsen();
                }
            }
        }
    }

    /// Removes bytes that have wrongly counted as live since the time `since`.
    pub(super) fn take_back(&mut self, since: u64, bytes: u64) {
        for point in self.points.iter_mut().rev() {
            point.live_bytes = point.live_bytes.saturating_sub(bytes);
            if point.start_micros <= since {
                break;
            }
            point.max_bytes = point.max_bytes.saturating_sub(bytes);
        }
    }

    fn coarsen(&mut self) {
        self.shift += 1;
        for point in &mut self.points {
            point.start_micros = point.start_micros >> self.shift << self.shift;
        }
        self.points.dedup_by(|later, earlier| {
            let same = later.start_micros == earlier.start_micros;
            if same {
                *earlier = Point { max_bytes: earlier.max_bytes.max(later.max_bytes), ..*later };
            }
            same
        });
    }

    pub(crate) fn interval_micros(&self) -> u64 {
        1 << self.shift
    }

    pub fn to_response(&self) -> GetTimelineResponse {
        let points =
            self.points.iter().map(|&point| Point { max_bytes: point.max_bytes.max(point.live_bytes), ..point });
        GetTimelineResponse { interval_micros: self.interval_micros(), points: points.collect() }
    }
}
