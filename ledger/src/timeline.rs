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
    /// `time` never goes back.
    #[inline]
    pub fn set(&mut self, time: u64, live_bytes: u64) {
        let start_micros = time >> self.shift << self.shift;
        match self.points.last_mut() {
            Some(last) if last.start_micros == start_micros => {
                (last.max_bytes, last.live_bytes) = (last.max_bytes.max(live_bytes), live_bytes);
            }
            last => {
                let carried = last.map_or(0, |last| last.live_bytes);
                self.points.push(Point { start_micros, max_bytes: live_bytes.max(carried), live_bytes });
                while self.points.len() > MAX_POINTS {
                    self.coarsen();
                }
            }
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

    pub fn to_response(&self) -> GetTimelineResponse {
        GetTimelineResponse { interval_micros: 1 << self.shift, points: self.points.clone() }
    }
}
