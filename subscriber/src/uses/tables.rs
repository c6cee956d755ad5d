//! Finds the addresses in small uploads. A kernel that is given such a table can reach the memory that it lists.

use super::{MAX_WORDS, Word};
use crate::os;
use crate::recorder::Recorder;
use smallvec::{SmallVec, smallvec};
use syclscope_journal::Urgency;
use syclscope_proto::event::{AddressTable, Transfer, transfer};
use syclscope_proto::work::MAX_SCANNED_BYTES;

/// Above this lies only a device's memory.
const HOST_ADDRESS_LIMIT: u64 = 1 << 56;

/// For a transfer that has just been recorded.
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

/// `source` may be any number: what cannot be read is left out.
#[inline(never)]
pub fn scan(recorder: &Recorder, table: AddressTable, source: u64, bytes: u64) {
    if !(size_of::<Word>()..=MAX_SCANNED_BYTES).contains(&(bytes as usize)) || source >= HOST_ADDRESS_LIMIT {
        return;
    }
    let mut words: SmallVec<[Word; 64]> = smallvec![Word::default(); bytes as usize / size_of::<Word>()];
    let read = os::read_memory(source, words.as_flattened_mut());
    words.truncate(read / size_of::<Word>());
    let mut kept = 0;
    for index in 0..words.len() {
        if recorder.known_memory.contains(u64::from_le_bytes(words[index])) {
            words[kept] = words[index];
            kept += 1;
        }
    }
    for addresses in words[..kept].chunks(MAX_WORDS) {
        recorder.record_at(recorder.micros(), table, addresses.as_flattened(), Urgency::Use);
    }
}
