//! What a recording lacks.

use crate::counted;
use syclscope_proto::v1::Loss;

/// `lost 12 events`. `losses` may be those of several processes.
pub fn lost<'a>(losses: impl IntoIterator<Item = &'a Loss>) -> String {
    match losses.into_iter().map(|loss| loss.events).fold(0, u64::saturating_add) {
        0 => "lost its last events".into(),
        count => format!("lost {}", counted(count, "event")),
    }
}
