//! The ledger, and which of its parts each record goes to.

use crate::digest::Recorder;
use crate::losses::Losses;
use crate::marks::Marks;
use crate::memory::Memory;
use crate::memory::brackets::Brackets;
use crate::memory::failures::Failures;
use crate::memory::freeing::Pending;
use crate::memory::mappings::Mappings;
use crate::memory::misuses::Misuses;
use crate::memory::sharing::Sharing;
use crate::names::OpenScopes;
use crate::objects::buffers::{self, Buffers};
use crate::objects::devices::Devices;
use crate::objects::overheads::Overheads;
use crate::objects::table::Objects;
use crate::stacks::Places;
use crate::window;
use crate::work::Work;
use crate::work::copy_causes::CopyCauses;
use crate::work::graphs::Graphs;
use crate::work::transfer_sites::TransferSites;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use syclscope_proto::event::{Caveat, Event, Fact, Lost, ObjectRelease, Record};
use syclscope_proto::packed;
use syclscope_proto::v1::{End, Hook, LossClass, Transfers};

const CAVEATS_WINDOW: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub(crate) entries: u64,
    pub(crate) next_sequence: u64,
    pub(crate) events: u64,
    pub(crate) now: u64,
    pub losses: Losses,
    pub(crate) torn_down: bool,
    pub(crate) ended: bool,
    pub(crate) silent: bool,
    pub(crate) signal: Option<u32>,
    pub(crate) exit_code: Option<u32>,
    pub caveats: VecDeque<String>,
    /// The caveats for which findings may be missing.
    pub(crate) doubts: VecDeque<String>,
    pub definition_bytes: u64,
    pub places: Places,
    pub(crate) hook: Hook,
    pub devices: Devices,
    pub memory: Memory,
    pub(crate) brackets: Brackets,
    pub(crate) open_scopes: OpenScopes,
    pub(crate) mappings: Mappings,
    pub sharing: Sharing,
    pub(crate) buffers: Buffers,
    pub(crate) objects: Objects,
    pub(crate) misuses: Misuses,
    pub(crate) failures: Failures,
    pub marks: Marks,
    pub(crate) graphs: Graphs,
    pub(crate) work: Work,
    pub(crate) transfers: Transfers,
    pub(crate) transfer_sites: TransferSites,
    pub(crate) copy_causes: CopyCauses,
    pub(crate) pending: Pending,
    pub(crate) overheads: Overheads,
    pub(crate) digest: Option<Box<Recorder>>,
}

impl Ledger {
    /// Applies the records of `entry` that are new. `observe` sees each just before it counts.
    #[inline]
    pub fn apply(&mut self, entry: Records, observe: impl FnMut(&Self, Record)) {
        self.apply_until(entry, |_, _| false, observe);
    }

    /// The same, up to the first record that `is_too_late`. If there is one it returns false, and the entry can be
    /// applied again for the rest.
    #[inline]
    pub fn apply_until(
        &mut self,
        entry: Records,
        is_too_late: impl Fn(&Self, Record) -> bool,
        mut observe: impl FnMut(&Self, Record),
    ) -> bool {
        self.lose_up_to(entry.first_sequence, &mut observe);
        let (mut sequence, end) = (entry.first_sequence, entry.first_sequence.saturating_add(entry.count));
        let (mut has_stopped, mut digest) = (false, self.digest.take());
        digest.iter().for_each(|digest| digest.prepare(self));
        // What a malformed batch fails to give is counted as lost, below.
        let _ = packed::unpack(entry.packed, |record| {
            let is_new = sequence == self.next_sequence && sequence < end;
            // Notes have no sequence to go on from, so an entry of them is applied whole or not at all.
            let may_stop = is_new || entry.count == 0 && sequence == entry.first_sequence;
            has_stopped = has_stopped || may_stop && is_too_late(self, record);
            if (is_new || entry.count == 0) && !has_stopped {
                observe(self, record);
                self.memory.accounts.tracks.sequence = self.next_sequence;
                digest.iter_mut().for_each(|digest| digest.before(self, record));
                self.apply_record(record);
                digest.iter_mut().for_each(|digest| digest.after(self));
                self.next_sequence += u64::from(is_new);
            }
            sequence = sequence.saturating_add(1);
        });
        self.digest = digest;
        if !has_stopped {
            self.entries += 1;
            self.lose_up_to(end, &mut observe);
        }
        !has_stopped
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
        self.memory.stretch.note_record(record.kind);
        if record.is_definition() {
            self.definition_bytes += (size_of_val(record.words) + record.bytes.len()) as u64;
        }
        let moment = Moment { time: self.now, thread: record.thread() };
        self.abandon_overdue_brackets();
        match record.event() {
            Event::Text(text) => self.places.define(|all| all.define_text(text.id, record.bytes)),
            Event::Location(location) => self.places.define(|all| _ = all.locations.insert(location.id, location)),
            Event::Module(module) => self.places.define(|all| all.define_module(module, record.bytes)),
            Event::PythonFrame(frame) => self.places.define(|all| _ = all.python_frames.insert(frame.id, frame)),
            Event::Stack(stack) => self.places.define(|all| {
                all.define_stack(
                    stack.id,
                    &Vec::from_iter(record.bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)),
                )
            }),
            Event::JoinedStack(joined) => self.places.define(|all| all.join_stacks(joined)),
            Event::Symbol(symbol) => self.places.define(|all| all.define_symbol(symbol, record.bytes)),
            Event::DeviceName(named) => self.devices.set_name(named.device, record.bytes),
            Event::GpuDevice(gpu) => self.devices.define_gpu(gpu, record.bytes),
            Event::DeviceLink(link) => self.devices.link(link),
            Event::ContextDevice(member) => self.devices.add_to_context(member),
            Event::Hooked(hooked) => self.hook = Hook::try_from(hooked.hook as i32).unwrap_or_default(),

            Event::Scopes(scopes) => self.set_scopes(moment, scopes.for_thread as u32, record.bytes),
            Event::Name(name) => self.name_allocation(moment, name, record.bytes),
            Event::Alloc(mut alloc) => {
                alloc.origin = self.in_scope(moment, alloc.origin);
                self.allocate(moment, alloc);
                self.settle_crossing(moment, alloc.origin, alloc.result == 0);
            }
            Event::CallFailed(mut call) => {
                call.origin = self.in_scope(moment, call.origin);
                self.fail_call(moment, call);
            }
            Event::Residency(change) => self.change_residency(moment, change),
            Event::ModuleSize(size) => self.note_module(size),
            Event::KernelScratch(kernel) => self.note_kernel(kernel, record.bytes),
            Event::Free(free) => self.free(moment, free),
            Event::FreeFailed(failed) => self.refuse_free(moment, failed),
            Event::FreeCost(cost) => self.note_free_cost(moment, cost.nanos),
            Event::SegmentBegin(_) => self.begin_bracket(moment),
            Event::SegmentEnd(_) => self.end_bracket(moment),
            Event::SegmentDeclare(declared) => self.declare_segment(moment, declared),
            Event::TensorTotals(totals) => self.check_tensor_totals(totals),
            Event::TensorRefused(mut refused) => {
                refused.origin = self.in_scope(moment, refused.origin);
                self.refuse_tensor(moment, refused);
            }
            Event::Map(map) => self.map(moment, map),
            Event::Unmap(unmap) => self.unmap(moment, unmap),
            Event::SlabCreate(slab) => self.create_slab(moment, slab),
            Event::SlabDestroy(slab) => self.destroy_slab(moment, slab),
            Event::SlabKept(slab) => self.keep_slab(moment, slab),
            Event::StorageCreate(storage) => self.create_storage(moment, storage),
            Event::StorageNative(native) => self.memory.set_native_pointer(native.handle, native.pointer),
            Event::StorageRetain(retain) => {
                self.work.retain_view(retain.handle);
                self.memory.retain_storage(retain.handle)
            }
            Event::StorageRelease(release) => {
                self.work.release_view(release.handle);
                self.memory.release_storage(moment, self.places.site(release.origin), release.handle)
            }

            Event::BufferConstruct(buffer) => {
                let origin = self.in_scope(moment, buffer.origin);
                self.buffers.construct_buffer(buffer, self.places.site(origin));
                if !buffers::is_view(buffer) {
                    self.create_buffer_object(moment, buffer.origin, buffer.object);
                }
            }
            Event::ImageConstruct(image) => {
                let origin = self.in_scope(moment, image.origin);
                self.buffers.construct_image(image, self.places.site(origin));
                self.create_buffer_object(moment, image.origin, image.object);
            }
            Event::Associate(link) => {
                if let Some(buffer) = self.buffers.get(link.object) {
                    self.memory.give_storage(moment.time, link.handle, buffer.id, buffer.site);
                    self.work.associate(link);
                }
            }
            Event::Dissociate(link) => self.work.dissociate(link),
            Event::Destruct(destruct) => {
                self.forget_copy_causes(destruct.object);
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

            Event::RecordsUses(records) => self.work.note_recording(records),
            Event::Transfer(transfer) => self.transfer(moment, transfer, record.bytes),
            Event::Launch(launch) => self.launch(moment, launch, record.bytes),
            Event::Command(command) => self.command(moment, command, record.bytes),
            Event::Refused(refused) => self.refuse_work(moment, refused),
            Event::Wait(wait) => self.wait(moment, wait),
            Event::QueueOrder(queue) => self.define_queue(queue),
            Event::HandleLink(link) => self.link_handles(link),
            Event::AddressTable(table) => self.note_address_table(table, record.bytes),
            Event::StorageView(view) => self.work.add_view(view),
            Event::DeviceRange(range) => self.work.note_device_range(moment.time, range),
            Event::Accessor(accessor) => self.note_accessor(moment, accessor),
            Event::ListReset(reset) => self.graphs.reset(reset.list),
            Event::NodePointer(pointer) => self.graphs.add_pending_pointer(moment.thread, pointer.address),
            Event::Node(node) => self.add_other_node(moment, node.target),
            Event::CaptureBegin(begin) => self.graphs.begin_capture(begin),
            Event::CaptureEnd(end) => self.graphs.end_capture(end.queue, end.graph),
            Event::Replay(replay) => self.replay(moment, replay, record.bytes),
            Event::GraphUpdate(update) => self.graphs.update(update.graph),

            Event::Mark(_) | Event::OutsideMark(_) => self.mark(record.bytes),
            Event::DriverSample(sample) => self.note_driver_sample(sample),
            Event::DeviceSample(sample) => {
                if let Some(readings) = self.devices.readings.get_mut(sample.device as usize) {
                    readings.note_state(sample);
                    self.check_spill(sample.device as u32);
                }
            }
            Event::Dropped(dropped) => self.losses.note_dropped(dropped, self.next_sequence),
            Event::Dropping(dropping) => self.losses.note_dropping(dropping, self.next_sequence),
            Event::Lost(lost) => self.losses.note_lost(lost, self.next_sequence),
            Event::Teardown(_) => self.torn_down = true,
            Event::Ended(_) => {
                (self.ended, self.silent) = (true, false);
                self.abandon_all_brackets();
            }
            Event::Signalled(signalled) => self.signal = Some(signalled.signal as u32),
            Event::ExitCode(exit) => self.exit_code = Some(exit.code as u32),
            Event::Caveat(caveat) => self.note_caveat(caveat, String::from_utf8_lossy(record.bytes).into()),
            Event::Silent(_) => {
                self.silent = !self.ended;
                self.abandon_all_brackets();
            }
            Event::Resumed(_) => self.silent = false,
            Event::NativeCall(_) | Event::Tick(_) | Event::Unknown => {}
        }
    }

    fn note_caveat(&mut self, caveat: Caveat, sentence: String) {
        let lists = [Some(&mut self.caveats), (caveat.is_doubt != 0).then_some(&mut self.doubts)];
        for list in lists.into_iter().flatten().filter(|list| !list.contains(&sentence)) {
            window::push(list, CAVEATS_WINDOW, sentence.clone());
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
        self.losses.any_before(LossClass::Lifetimes, u64::MAX) || self.silent
    }

    /// Whether it is known how the process ended.
    pub fn has_status(&self) -> bool {
        self.signal.is_some() || self.exit_code.is_some()
    }

    /// Whether it tore its runtime down, and ended with no signal and no failing status that we know of.
    pub(crate) fn has_exited_cleanly(&self) -> bool {
        self.end() == End::Exited && self.signal.is_none() && self.exit_code.unwrap_or(0) == 0
    }

    /// What the ledger's size follows.
    pub fn live_things(&self) -> usize {
        let memory = self.memory.map.len() + self.memory.storage.len() + self.memory.reserved.by_handle.len();
        memory + self.objects.live_count() + self.sharing.exports.len() + self.mappings.live_count()
    }

    /// About how much memory a replay of it takes, or a look at all its stacks.
    pub fn working_bytes(&self) -> usize {
        self.live_things() * 80 + self.places.site_count() * 280 + self.places.node_count() * 16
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
