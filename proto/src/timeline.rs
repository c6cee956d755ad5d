//! Fits a timeline to the columns of a small chart.

use crate::v1::GetTimelineResponse;

impl GetTimelineResponse {
    /// Cuts the first `micros` of the process's life into equal columns, and gives the most that was live in each, so
    /// that no peak is hidden. The last column also takes whatever came later.
    pub fn highest_in_columns(&self, micros: u64, columns: u64) -> Vec<u64> {
        let (mut points, mut live) = (self.points.iter().peekable(), 0);
        let column = |number: u64| {
            let end = u128::from(micros.max(1)) * u128::from(number) / u128::from(columns);
            let mut highest = live;
            while let Some(point) = points.next_if(|point| number == columns || u128::from(point.start_micros) < end) {
                (highest, live) = (highest.max(point.max_bytes), point.live_bytes);
            }
            highest
        };
        (1..=columns).map(column).collect()
    }
}

#[test]
fn a_short_spike_and_a_late_one_both_show() {
    use crate::v1::get_timeline_response::Point;
    let points = [(10, 9, 2), (12, 3, 3), (55, 7, 0)];
    let points = points.map(|(start_micros, max_bytes, live_bytes)| Point { start_micros, max_bytes, live_bytes });
    let timeline = GetTimelineResponse { points: points.into(), ..Default::default() };
    assert_eq!(timeline.highest_in_columns(40, 4), [0, 9, 3, 7]);
    assert!(timeline.highest_in_columns(40, 0).is_empty());
}
