//! Gives a live allocation another site, when the program names it. No total changes.

use super::address_map::{BLOCKS, Depth, Range};
use super::turnover::Turn;
use super::{Allocation, Key, Memory};
use crate::stacks::Site;

/// What an allocator may add to a small request, for its own header or for alignment.
const PADDING_BYTES: u64 = 4096;

/// The depth and the base of a range.
type Target = (Depth, u64);

impl Memory {
    /// Finds the range that a name for `address` applies to, and its present site. `bytes` is the size of the program's
    /// object, or 0 if that is unknown.
    pub(crate) fn find_to_name(&self, address: u64, bytes: u64) -> Option<(Target, Site)> {
        let innermost = self.map.around(address).next()?;
        let allocation = match innermost.range {
            Range::Allocation(allocation) => allocation,
            Range::Storage { handle, .. } => &self.storage.get(handle)?.allocation,
            Range::Segment(segment) if innermost.base == address && bytes == 0 => &segment.allocation,
            _ => return None,
        };
        // A far larger allocation is a cache that does not report its blocks. One object in it must not name all of it.
        let is_far_larger = bytes != 0 && allocation.bytes.saturating_sub(PADDING_BYTES) / 2 > bytes;
        (innermost.depth >= BLOCKS || !is_far_larger).then_some(((innermost.depth, innermost.base), allocation.site))
    }

    pub(crate) fn move_to_site(&mut self, time: u64, (depth, base): Target, site: Site) {
        let allocation = match self.map.get_mut(depth, base) {
            Some(Range::Allocation(allocation)) => Some((Key::Pointer(base), allocation)),
            Some(&mut Range::Storage { handle, .. }) => {
                self.storage.get_mut(&handle).map(|storage| (Key::Storage(handle), &mut storage.allocation))
            }
            // A segment is in no holding.
            Some(Range::Segment(segment)) => return segment.allocation.site = site,
            _ => None,
        };
        let Some((key, allocation)) = allocation else { return };
        let before @ Allocation { bytes, since, .. } = *allocation;
        allocation.site = site;
        let after = *allocation;
        self.note_turn(key, after, Turn::Described);
        let account = self.class(&before).account();
        let row = self.accounts.rows.iter().find(|row| row.account == account).map(|row| &row.gauge);
        let gauges = [Some(&self.accounts.total), self.accounts.of_space(account.space()), row];
        let peaks = gauges.map(|gauge| gauge.map(|gauge| gauge.fixed_peak_since(since)).unwrap_or_default());
        self.holdings.transfer(time, [before.site, site], account, bytes, peaks);
    }
}
