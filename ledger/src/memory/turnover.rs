//! What enters and leaves the totals, in order, for a replay that follows each allocation.

use super::{Allocation, Key, Memory};
use crate::stacks::Site;

/// Why an allocation entered or left the totals.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    Made,
    /// It counts again, or at last: its free was refused, or a provisional segment proved to be an ordinary allocation.
    Restored,
    /// It has another site, or its device is now known.
    Described,
    BecameSegment,
    Freed(Site),
}

impl Memory {
    #[inline]
    pub(super) fn note_turn(&mut self, key: Key, allocation: Allocation, turn: Turn) {
        if let Some(turnover) = &mut self.turnover {
            turnover.push((key, allocation, turn));
        }
    }
}
