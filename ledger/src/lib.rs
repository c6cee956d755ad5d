//! Who holds what in one process: a pure function of its entries, with no I/O and no clock.
//!
//! So the live view, a restart and an offline report cannot disagree. Entries come from other
//! processes, so any record in any order must leave the ledger usable.
//!
//! Checkpoints hold a ledger by the names of its fields, so those are a stored format: a new one needs a default, and
//! a renamed one an alias.

mod accounts;
mod buffers;
mod call_site;
mod describe;
mod devices;
pub mod findings;
mod frames;
mod freed;
mod graphs;
mod handles;
mod happening;
mod histogram;
mod holders;
mod incidents;
mod lifetimes;
mod locate;
mod losses;
mod mappings;
mod memory;
mod objects;
mod places;
mod ranges;
mod results;
mod sharing;
mod slabs;
mod submissions;
mod summary;
mod timeline;
mod trend;
pub mod window;

pub use call_site::{call_site, is_in_caching_allocator};
pub use frames::is_standard_library;
pub use freed::Freed;
pub use happening::{EVENT_KINDS, Happening};
pub use histogram::{Histogram, Histograms};
pub use holders::Amount;
pub use memory::{Allocation, Key};
pub use places::{Module, Site};
pub use results::result_name;
pub use trend::{History, Rise};

use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use syclscope_proto::event::{DriverSample, Event, Fact, Lost, ObjectRelease, Record};
use syclscope_proto::packed;
use syclscope_proto::v1::{End, Hook, Mark, Transfers};

const MARKS_WINDOW: usize = 1000;
const CAVEATS_WINDOW: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    entries: u64,
    next_sequence: u64,
    events: u64,
    now: u64,
    pub losses: losses::Losses,
    doubts: Vec<String>,
    torn_down: bool,
    ended: bool,
    silent: bool,
    signal: Option<u32>,
    exit_code: Option<u32>,
    pub caveats: VecDeque<String>,
    pub definition_bytes: u64,
    pub places: places::Places,
    pub hook: Hook,
    pub devices: devices::Devices,
    pub memory: memory::Memory,
    pub mappings: mappings::Mappings,
    pub slabs: slabs::Slabs,
    pub sharing: sharing::Sharing,
    pub buffers: buffers::Buffers,
    pub objects: objects::Objects,
    pub incidents: incidents::Incidents,
    pub marks: VecDeque<Mark>,
    graphs: graphs::Graphs,
    transfers: Transfers,
    pending: lifetimes::Pending,
}

impl Ledger {
    /// Applies the records of `entry` that are new. `observe` sees each just before it counts.
    #[inline]
    pub fn apply(&mut self, entry: Records, mut observe: impl FnMut(&Self, Record)) {
        self.entries += 1;
        self.lose_up_to(entry.first_sequence, &mut observe);
        let (mut sequence, end) = (entry.first_sequence, entry.first_sequence.saturating_add(entry.count));
        // What a malformed batch fails to give is counted as lost, below.
        let _ = packed::unpack(entry.packed, |record| {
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
        if record.is_definition() {
            self.definition_bytes += (size_of_val(record.words) + record.bytes.len()) as u64;
        }
        let moment = Moment { time: self.now, thread: record.thread() };
        match record.event() {
            Event::Text(text) => self.places.define_text(text.id, record.bytes),
            Event::Location(location) => self.places.define_location(location),
            Event::Module(module) => self.places.define_module(module, record.bytes),
            Event::PythonFrame(frame) => self.places.define_python_frame(frame),
            Event::Stack(stack) => self.places.define_stack(stack.id, record.bytes),
            Event::Symbol(symbol) => self.places.define_symbol(symbol, record.bytes),
            Event::DeviceName(named) => self.devices.set_name(named.device, record.bytes),
            Event::GpuDevice(gpu) => self.devices.define_gpu(gpu, record.bytes),
            Event::DeviceLink(link) => self.devices.link(link),
            Event::ContextDevice(member) => self.devices.add_to_context(member),
            Event::Hooked(hooked) => self.hook = Hook::try_from(hooked.hook as i32).unwrap_or_default(),

            Event::Alloc(alloc) => self.allocate(moment, alloc),
            Event::Free(free) => self.free(moment, free),
            Event::FreeFailed(failed) => self.refuse_free(moment, failed),
            Event::FreeCost(cost) => self.note_free_cost(moment, cost.nanos),
            Event::Map(map) => self.map(moment, map),
            Event::Unmap(unmap) => self.unmap(moment, unmap),
            Event::SlabCreate(slab) => self.create_slab(moment, slab),
            Event::SlabDestroy(slab) => self.destroy_slab(moment, slab),
            Event::SlabKept(slab) => self.keep_slab(moment, slab),
            Event::StorageCreate(storage) => self.create_storage(moment, storage),
            Event::StorageNative(native) => self.memory.set_native_pointer(native.handle, native.pointer),
            Event::StorageRetain(retain) => self.memory.retain_storage(retain.handle),
            Event::StorageRelease(release) => {
                self.memory.release_storage(moment, self.places.site(release.origin), release.handle)
            }

            Event::BufferConstruct(buffer) => {
                self.buffers.construct_buffer(buffer, self.places.site(buffer.origin));
                if !buffers::is_view(buffer) {
                    self.create_buffer_object(moment, buffer.origin, buffer.object);
                }
            }
            Event::ImageConstruct(image) => {
                self.buffers.construct_image(image, self.places.site(image.origin));
                self.create_buffer_object(moment, image.origin, image.object);
            }
            Event::Associate(link) => {
                if let Some(buffer) = self.buffers.get(link.object) {
                    self.memory.give_storage(moment, link.handle, buffer.id, buffer.site);
                }
            }
            Event::Destruct(destruct) => {
                self.buffers.destruct(destruct.object);
                self.release_object(moment, ObjectRelease { handle: destruct.object, level_zero: 0 });
            }
            Event::ObjectCreate(created) => self.create_object(moment, created),
            Event::ObjectRetain(retain) => self.objects.retain(retain.handle),
            Event::ObjectRelease(release) => self.release_object(moment, release),
            Event::Export(export) => _ = self.sharing.exports.insert(export.address, export),
            Event::Import(import) => self.import(moment, import),
            Event::ImportClose(close) => self.close_import(moment, close.address),
            Event::Pinned(pinned) => self.sharing.pin(moment.time, pinned),

            Event::Transfer(transfer) => self.transfer(moment, transfer),
            Event::NodePointer(pointer) => self.graphs.add_pending_pointer(moment.thread, pointer.address),
            Event::Node(node) => self.add_other_node(moment, node.target),
            Event::CaptureBegin(begin) => self.graphs.begin_capture(begin),
            Event::CaptureEnd(end) => self.graphs.end_capture(end.queue, end.graph),
            Event::Replay(replay) => self.replay(moment, replay),
            // We no longer know what its kernels point to.
            Event::GraphUpdate(update) => {
                if let Some(contents) = self.graphs.recording(update.graph) {
                    contents.references.clear();
                }
            }

            Event::Mark(_) | Event::OutsideMark(_) => self.mark(record.bytes),
            Event::DriverSample(sample) => self.note_driver_sample(sample),
            Event::DeviceSample(sample) => {
                if let Some(readings) = self.devices.readings.get_mut(sample.device as usize) {
                    readings.state = Some(sample);
                }
            }
            Event::Dropped(dropped) => self.losses.note_dropped(dropped, self.next_sequence),
            Event::Dropping(dropping) => self.losses.note_dropping(dropping, self.next_sequence),
            Event::Lost(lost) => self.losses.note_lost(lost, self.next_sequence),
            Event::Teardown(_) => self.torn_down = true,
            Event::Ended(_) => (self.ended, self.silent) = (true, false),
            Event::Signalled(signalled) => self.signal = Some(signalled.signal as u32),
            Event::ExitCode(exit) => self.exit_code = Some(exit.code as u32),
            Event::Caveat(caveat) => {
                let sentence = String::from_utf8_lossy(record.bytes).into_owned();
                if caveat.is_doubt != 0 && !self.doubts.contains(&sentence) && self.doubts.len() < CAVEATS_WINDOW {
                    self.doubts.push(sentence.clone());
                }
                self.note_caveat(sentence)
            }
            Event::Silent(_) => self.silent = !self.ended,
            Event::Resumed(_) => self.silent = false,
            Event::SegmentBegin(_)
            | Event::SegmentEnd(_)
            | Event::SegmentDeclare(_)
            | Event::Accessor(_)
            | Event::Dissociate(_)
            | Event::NativeCall(_)
            | Event::Tick(_)
            | Event::Unknown => {}
        }
    }

    fn mark(&mut self, name: &[u8]) {
        window::push(
            &mut self.marks,
            MARKS_WINDOW,
            Mark {
                name: String::from_utf8_lossy(name).into(),
                time_micros: self.now,
                live_bytes: self.memory.accounts.total.live_bytes,
            },
        );
    }

    fn note_caveat(&mut self, sentence: String) {
        if !self.caveats.contains(&sentence) {
            window::push(&mut self.caveats, CAVEATS_WINDOW, sentence);
        }
    }

    fn note_driver_sample(&mut self, sample: DriverSample) {
        let Some(card) =
            u32::try_from(sample.device).ok().and_then(|index| self.devices.gpu(index)).map(|gpu| gpu.description)
        else {
            return;
        };
        // An integrated device has only the system's memory, where host allocations are too.
        let (charged, reserved) = if card.integrated != 0 {
            (sample.device_bytes.saturating_add(sample.system_bytes), self.slabs.bytes)
        } else {
            let tiles = self
                .devices
                .indexes()
                .filter(|&index| self.devices.gpu(index).is_some_and(|gpu| gpu.description.pci == card.pci));
            (
                sample.device_bytes,
                tiles.filter_map(|index| self.slabs.on_device(Some(index))).fold(0, u64::saturating_add),
            )
        };
        let unexplained = charged.saturating_sub(reserved).saturating_sub(self.sharing.imported_bytes());
        let readings = &mut self.devices.readings[sample.device as usize];
        (readings.driver, readings.unexplained_bytes) = (Some(sample), Some(unexplained));
        readings.unexplained_history.record(self.now, unexplained);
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
        self.losses.any_before(syclscope_proto::v1::LossClass::Lifetimes, u64::MAX) || self.silent
    }

    pub fn may_have_forgotten_marks(&self) -> bool {
        self.marks.len() == MARKS_WINDOW
    }

    /// Whether it is known how the process ended.
    pub fn has_status(&self) -> bool {
        self.signal.is_some() || self.exit_code.is_some()
    }

    /// What the ledger's size follows.
    pub fn live_things(&self) -> usize {
        let shared = self.sharing.exports.len() + self.mappings.live_count();
        self.memory.live_count() + self.objects.live_count() + self.slabs.live_count() + shared
    }
}

/// When and in which thread something happened.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    pub time: u64,
    pub thread: u32,
}

/// Consecutive records of a stream, in their packed form.
#[derive(Clone, Copy, Default)]
pub struct Records<'a> {
    /// How many of the program's records come before these.
    pub first_sequence: u64,
    /// 0 when they are the collector's notes, or repeated definitions.
    pub count: u64,
    pub packed: &'a [u8],
}
