//! Live bytes over time as a small picture that needs no script.

use maud::{Markup, html};
use std::fmt::Write;
use syclscope_proto::v1::GetTimelineResponse;

const HEIGHT: u64 = 100;

/// The axes that several pictures share, so that they can be compared.
#[derive(Clone, Copy)]
pub struct Scale {
    pub columns: u64,
    pub micros: u64,
    pub bytes: u64,
}

impl Scale {
    fn column(self, micros: u64) -> usize {
        (u128::from(micros) * u128::from(self.columns) / u128::from(self.micros.max(1))).min((self.columns - 1).into())
            as usize
    }

    /// One for each column up to the end of the process, which may be shorter than the scale.
    fn heights(self, curve: &GetTimelineResponse, end_micros: u64) -> Vec<u64> {
        let last_micros = curve.points.last().map_or(0, |point| point.start_micros).max(end_micros);
        let mut heights = curve.highest_in_columns(self.micros, self.columns);
        heights.truncate(self.column(last_micros) + 1);
        heights
    }

    /// With an upright line at `moment`.
    pub fn draw(self, curve: &GetTimelineResponse, end_micros: u64, moment: Option<u64>) -> Markup {
        let mut outline = format!("M0 {HEIGHT}");
        for level in self.heights(curve, end_micros).chunk_by(PartialEq::eq) {
            let height = (level[0] as f64 * HEIGHT as f64 / self.bytes.max(1) as f64).ceil() as u64;
            let _ = write!(outline, "V{}h{}", HEIGHT.saturating_sub(height), level.len());
        }
        html! {
            svg.curve viewBox={ "0 0 " (self.columns) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                aria-label="Live bytes over time" {
                path d={ (outline) "V" (HEIGHT) "z" } {}
                @if let Some(moment) = moment { path.moment d={ "M" (self.column(moment)) ".5 0V" (HEIGHT) } {} }
            }
        }
    }
}
