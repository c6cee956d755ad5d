//! Who holds what in one process: a pure function of its entries, with no I/O and no clock.
//!
//! So the live view, a restart and an offline report cannot disagree. Entries come from other
//! processes, so any record in any order must leave the ledger usable.

mod accounts;
mod buffers;
mod describe;
mod devices;
mod memory;
mod places;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;

pub use describe::{EVENT_KINDS, Happening};
pub use memory::{Allocation, Key};
pub use places::Site;

use crate::store::Entry;
use syclscope_proto::event::{Event, Fact, Lost, Record};
use syclscope_proto::packed;
use syclscope_proto::v1::End;

#[derive(Clone, Default)]
pub struct Ledger {
    entries: u64,
    next_sequence: u64,
    events: u64,
    now: u64,
    dropped: u64,
    lost: u64,
    torn_down: bool,
    ended: bool,
    silent: bool,
    signal: Option<u32>,
    pub places: places::Places,
    devices: devices::Devices,
    pub memory: memory::Memory,
    buffers: buffers::Buffers,
}

impl Ledger {
    /// Applies the records of `entry` that are new. `observe` sees each just before it counts.
    #[inline]
    pub fn apply(&mut self, entry: &Entry, mut observe: impl FnMut(&Self, Record)) {
        self.entries += 1;
        self.lose_up_to(entry.first_sequence, &mut observe);
        let (mut sequence, end) = (entry.first_sequence, entry.first_sequence.saturating_add(entry.count));
        // What a malformed batch fails to give is counted as lost, below.
        let _ = packed::unpack(&entry.packed, |record| {
            let is_new = sequence == self.next_sequence && sequence < end;
            if is_new || entry.count == 0 {
                observe(self, record);
                self.apply_record(record);
                self.next_sequence += u64::from(is_new);
            }
            sequence = sequence.saturating_add(1);
        });
        self.lose_up_to(end, &mut observe);
    }

    fn lose_up_to(&mut self, sequence: u64, observe: &mut impl FnMut(&Self, Record)) {
        if sequence > self.next_sequence {
            let words = Lost { count: sequence - self.next_sequence }.words(self.now, 0);
            let record = Record { kind: Lost::KIND, words: &words, bytes: &[] };
            observe(self, record);
            self.apply_record(record);
            self.next_sequence = sequence;
        }
    }

    #[inline]
    fn apply_record(&mut self, record: Record) {
        // Threads read the clock before they take their place in the order.
        self.now = self.now.max(record.time());
        self.events += u64::from(record.is_event());
        let moment = Moment { time: self.now, thread: record.thread() };
        match record.event() {
            Event::Text(text) => self.places.define_text(text, record.bytes),
            Event::Location(location) => self.places.define_location(location),
            Event::DeviceName(named) => self.devices.name(named.device, record.bytes),
            Event::ContextDevice(member) => self.devices.add_to_context(member),

            Event::Alloc(alloc) => {
                let (site, device) = (self.places.site(alloc.origin), self.devices.index(alloc.device));
                self.memory.allocate(moment, site, device, alloc);
            }
            Event::Free(free) => self.memory.free(moment, free.address),
            Event::FreeFailed(failed) => self.memory.undo_free(moment, failed.address),
            Event::StorageCreate(storage) => {
                let (site, device) = (self.places.site(storage.origin), self.devices.only_device_of(storage.context));
                self.memory.create_storage(moment, site, device, storage);
            }
            Event::StorageNative(native) => self.memory.set_native_pointer(native),
            Event::StorageRetain(retain) => self.memory.retain_storage(retain.handle),
            Event::StorageRelease(release) => self.memory.release_storage(moment, release.handle),

            Event::BufferConstruct(buffer) => self.buffers.construct_buffer(buffer, self.places.site(buffer.origin)),
            Event::ImageConstruct(image) => self.buffers.construct_image(image, self.places.site(image.origin)),
            Event::Associate(link) => {
                if let Some(buffer) = self.buffers.get(link.object) {
                    self.memory.give_storage(link.handle, buffer.id, buffer.site);
                }
            }
            Event::Destruct(destruct) => self.buffers.destruct(destruct.object),

            Event::Dropped(dropped) => self.dropped = self.dropped.max(dropped.total),
            Event::Lost(lost) => self.lost = self.lost.saturating_add(lost.count),
            Event::Teardown(_) => self.torn_down = true,
            Event::Ended(_) => (self.ended, self.silent) = (true, false),
            Event::Signalled(signalled) => self.signal = Some(signalled.signal as u32),
            Event::Silent(_) => self.silent = !self.ended,
            Event::Resumed(_) => self.silent = false,
            Event::Accessor(_) | Event::Dissociate(_) | Event::Unknown => {}
        }
    }

    /// How many entries have been applied.
    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// How many of the program's records have been applied or given up for lost.
    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// The time of the latest record.
    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn end(&self) -> End {
        match self {
            Self { ended: false, silent: false, .. } => End::Running,
            Self { torn_down: true, .. } => End::Exited,
            Self { signal: Some(_), .. } => End::Killed,
            _ => End::Abrupt,
        }
    }

    /// Whether the process is gone and its last record is here, so that nothing more can come.
    pub fn is_complete_to_the_end(&self) -> bool {
        self.ended
    }

    pub fn is_silent(&self) -> bool {
        self.silent
    }

    /// Whether events are missing, so that what looks live may have been freed.
    pub fn has_gap(&self) -> bool {
        self.dropped > 0 || self.lost > 0 || self.silent
    }
}

/// When and in which thread something happened.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: u64,
    pub thread: u32,
}
