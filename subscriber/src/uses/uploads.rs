//! Finds the pointers in small uploads. A kernel that is given such a table of pointers can reach the memory that they
//! point to.

use super::{MAX_WORDS, Word};
use crate::os;
use crate::recorder::Recorder;
use smallvec::{SmallVec, smallvec};
use syclscope_journal::Urgency;
use syclscope_proto::event::{AddressTable, Transfer, transfer};
use syclscope_proto::work::MAX_SCANNED_BYTES;

/// Addresses from here up can only be a device's memory.
const HOST_ADDRESS_LIMIT: u64 = 1 << 56;

/// Scans the source of a transfer that has just been recorded, if it copies from a pointer into a buffer, an image or
/// known memory.
#[inline]
pub fn scan_transfer(recorder: &Recorder, copy: Transfer) {
    let is_handle = copy.flags & transfer::TO_HANDLE != 0;
    if copy.flags & (transfer::FILL | transfer::FROM_HANDLE) == 0
        && (is_handle || recorder.known_memory.contains(copy.destination))
    {
        let table = AddressTable { destination: copy.destination, is_handle: is_handle.into() };
        scan(recorder, table, copy.source, if copy.source_span == 0 { copy.bytes } else { copy.source_span });
    }
}

/// Records the known addresses among the `bytes` bytes at `source`. `source` need not be valid: memory that cannot be
/// read is left out.
#[inline(never)]
pub fn scan(recorder: &Recorder, table: AddressTable, source: u64, bytes: u64) {
    if !(size_of::<Word>()..=MAX_SCANNED_BYTES).contains(&(bytes as usize)) || source >= HOST_ADDRESS_LIMIT {
        return;
    }
    let known = &recorder.known_memory;
    let addresses_in = |contents: &[u8]| {
        let words = contents.as_chunks().0.iter().copied();
        SmallVec::<[Word; 32]>::from_iter(words.filter(|&word| known.contains(u64::from_le_bytes(word))))
    };
    // Memory from the runtime may be mapped from a device, where each read would cross the bus. So only other memory is
    // read directly. The rest goes through `read_memory`, which skips a device's memory.
    let addresses = if !known.contains(source) && os::is_readable(source, bytes) {
        // SAFETY: the range was just found readable, and the program must leave a copy's source alone until the copy
        // has ended.
        addresses_in(unsafe { std::slice::from_raw_parts(source as *const u8, bytes as usize) })
    } else {
        let mut copy: SmallVec<[u8; 512]> = smallvec![0; bytes as usize];
        let read = os::read_memory(source, &mut copy);
        addresses_in(&copy[..read])
    };
    for addresses in addresses.chunks(MAX_WORDS) {
        recorder.record_at(recorder.micros(), table, addresses.as_flattened(), Urgency::Use);
    }
}
