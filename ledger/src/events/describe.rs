//! Records as Query's events, filled out with what the ledger knew just before them.

use super::{KernelNames, Kind, Outline, work};
use crate::memory::address_map::{PROGRAM, Range};
use crate::memory::{Allocation, kind_of};
use crate::objects::buffers::{image_format, is_view};
use crate::objects::handles::kind_and_layer;
use crate::objects::overheads::kernel_name;
use crate::{Ledger, result_name};
use syclscope_proto::event::{Event, Record, transfer};
use syclscope_proto::v1::{self, Buffer, MemoryKind, Work};
use syclscope_proto::work::Words;

impl Ledger {
    /// Leaves the stack to the caller, and returns its origin or 0.
    pub fn describe(&self, pid: u32, record: Record, outline: Outline) -> (v1::Event, u64) {
        let mut event = v1::Event { pid, kind: outline.kind.name().into(), ..v1::Event::default() };
        let origin = self.describe_into(&mut event, record, outline, &mut KernelNames::default());
        (event, origin)
    }

    /// The same for one of many events. It leaves the PID and the kind's name to the caller too.
    #[inline]
    pub fn describe_into(&self, out: &mut v1::Event, record: Record, outline: Outline, names: &mut KernelNames) -> u64 {
        (out.sequence, out.time_micros) = (self.next_sequence, self.now.max(record.time()));
        (out.thread, out.buffer_id) = (record.thread(), outline.buffer_id);
        let origin = self.fill(out, record, outline, names);
        let name = if outline.kind == Kind::Call { crate::results::level_zero_result_name } else { result_name };
        out.error = out.result.map(name);
        origin
    }

    /// Returns the event's origin, or 0.
    fn fill(&self, out: &mut v1::Event, record: Record, outline: Outline, names: &mut KernelNames) -> u64 {
        let id = outline.new_id.unwrap_or(0);
        match record.event() {
            Event::Alloc(alloc) => {
                (out.address, out.bytes, out.alignment) =
                    (nonzero(alloc.address), Some(alloc.bytes), nonzero(alloc.alignment));
                let class = self.class_of(alloc);
                (out.memory_kind, out.device, out.pool) = (Some(class.kind.into()), class.device, nonzero(class.pool));
                (out.context, out.result) = (Some(class.context), nonzero(alloc.result as u32));
                return alloc.origin;
            }
            Event::Free(free) => {
                self.fill_range(out, free.address, self.target_of(free).map(|(_, range)| range));
                return free.origin;
            }
            Event::Unmap(unmap) => {
                self.fill_range(out, unmap.address, self.memory.map.get(PROGRAM, unmap.address));
                return unmap.origin;
            }
            Event::TensorRefused(refused) => {
                (out.bytes, out.detail) = (Some(refused.bytes), Some("torch.OutOfMemoryError".into()));
                return refused.origin;
            }
            Event::SegmentDeclare(declared) => {
                (out.address, out.bytes) = (Some(declared.address), Some(declared.bytes));
                return declared.origin;
            }
            Event::SlabDestroy(destroy) => {
                self.fill_range(out, destroy.address, self.memory.map.get(PROGRAM, destroy.address));
                let slab = self.memory.map.slab_around(destroy.address).map(|held| held.slab);
                if let Some(slab) = slab.filter(|_| outline.kind == Kind::Unreserve) {
                    (out.bytes, out.memory_kind, out.device) = (Some(slab.bytes), Some(slab.kind), slab.device);
                }
                return destroy.origin;
            }
            Event::SlabCreate(slab) => {
                (out.address, out.bytes) = (Some(slab.address), Some(slab.bytes));
                (out.memory_kind, out.device) =
                    (Some(kind_of(slab.kind).into()), self.devices.known_index(slab.device));
            }
            Event::Map(map) => {
                (out.address, out.bytes, out.handle) = (Some(map.address), Some(map.bytes), Some(map.physical));
                out.memory_kind = Some(MemoryKind::Physical.into());
                return map.origin;
            }
            Event::Export(export) => (out.address, out.bytes) = (Some(export.address), Some(export.bytes)),
            Event::Import(import) => {
                (out.address, out.bytes, out.device) =
                    (Some(import.address), Some(import.bytes), self.devices.known_index(import.device));
                return import.origin;
            }
            Event::ImportClose(close) => out.address = Some(close.address),
            Event::Pinned(pinned) => {
                (out.address, out.bytes, out.detail) =
                    (Some(pinned.address), nonzero(pinned.bytes), Some(format!("by process {}", pinned.pid)))
            }
            Event::NativeCall(call) => {
                (out.function, out.result) =
                    (Some(self.places.definitions.text(call.function).into()), nonzero(call.result as u32));
                (out.duration_nanos, out.handle, out.context) =
                    (nonzero(call.nanos), nonzero(call.subject), nonzero(call.context));
                (out.device, out.bytes, out.alignment) =
                    (self.devices.known_index(call.device), nonzero(call.bytes), nonzero(call.alignment));
                return call.origin;
            }
            Event::CallFailed(call) => {
                out.function = nonzero(call.function).map(|text| self.places.definitions.text(text).into());
                (out.result, out.bytes) = (Some(call.result as u32), nonzero(call.bytes));
                return call.origin;
            }
            Event::Residency(change) => {
                (out.address, out.bytes) = (Some(change.address), Some(change.bytes));
                (out.device, out.result) = (self.devices.known_index(change.device), nonzero(change.result as u32));
            }
            Event::ModuleSize(size) => (out.handle, out.bytes) = (Some(size.module), Some(size.bytes)),
            Event::KernelScratch(kernel) => {
                let (name, spill, private) = (kernel_name(record.bytes), kernel.spill_bytes, kernel.private_bytes);
                out.handle = Some(kernel.kernel);
                out.detail = Some(format!("{spill} bytes spilled and {private} private for each thread of {name}"));
            }
            Event::ObjectCreate(created) => {
                let (kind, layer) = kind_and_layer(created);
                (out.handle, out.object_kind, out.layer) =
                    (Some(created.handle), Some(kind.into()), Some(layer.into()));
                return created.origin;
            }
            Event::ObjectRelease(release) => {
                let object = self.objects.get((release.handle, release.level_zero != 0));
                (out.handle, out.object_kind, out.layer) = (
                    Some(release.handle),
                    object.map(|object| object.kind.into()),
                    object.map(|object| object.layer.into()),
                );
            }
            Event::Transfer(call) => {
                *(if call.flags & transfer::TO_HANDLE == 0 { &mut out.address } else { &mut out.handle }) =
                    Some(call.destination);
                (out.bytes, out.result) = (Some(self.transfer_bytes(call)), nonzero(call.result as u32));
                out.detail = (call.flags & transfer::FILL == 0).then(|| format!("from {:#x}", call.source));
                out.work = work::queued(call.target, Words::of(record.bytes), call.signal);
                return call.origin;
            }
            Event::Replay(replay) => {
                out.detail = self.graphs.executables.get(&replay.graph).map(|graph| format!("graph {}", graph.id));
                out.work = work::queued(replay.queue, Words::of(record.bytes), replay.signal);
                (out.handle, out.result) = (Some(replay.graph), nonzero(replay.result as u32));
                return replay.origin;
            }
            Event::Launch(launch) => {
                self.fill_launch(out, launch, record.bytes, names);
                return launch.origin;
            }
            Event::Command(command) => {
                work::fill_command(out, command, record.bytes);
                return command.origin;
            }
            Event::Refused(refused) => {
                (out.work, out.result) = (work::queued(refused.queue, Words::default(), 0), Some(refused.result as u32))
            }
            Event::AddressTable(table) => {
                *(if table.is_handle == 0 { &mut out.address } else { &mut out.handle }) = nonzero(table.destination);
                out.work = Some(Work { addresses: Words::of(record.bytes).iter().collect(), ..Work::default() }.into());
            }
            Event::Wait(wait) => work::fill_wait(out, wait),
            Event::Mark(_) | Event::OutsideMark(_) => out.detail = Some(String::from_utf8_lossy(record.bytes).into()),
            Event::Name(name) => {
                (out.address, out.detail) = (Some(name.address), Some(String::from_utf8_lossy(record.bytes).into()))
            }
            Event::Scopes(_) => {
                let path = String::from_utf8_lossy(record.bytes).trim_end_matches('\0').replace('\0', " > ");
                out.detail = (!path.is_empty()).then_some(path);
            }
            Event::FreeFailed(failed) => {
                (out.address, out.result) = (Some(failed.address), Some(failed.result as u32));
                return failed.origin;
            }
            Event::StorageCreate(storage) => {
                (out.handle, out.bytes, out.result) =
                    (nonzero(storage.handle), Some(storage.bytes), nonzero(storage.result as u32));
                (out.memory_kind, out.context) = (Some(kind_of(storage.kind).into()), Some(storage.context));
                out.device = self.device_of_storage(storage);
                return storage.origin;
            }
            Event::StorageRetain(retain) => self.fill_storage(out, retain.handle),
            Event::StorageRelease(release) => {
                self.fill_storage(out, release.handle);
                return release.origin;
            }
            Event::Associate(link) => self.fill_storage(out, link.handle),
            Event::Dissociate(link) => self.fill_storage(out, link.handle),
            Event::BufferConstruct(buffer) => {
                out.buffer = Some(Buffer {
                    id,
                    parent_id: outline.buffer_id.filter(|_| is_view(buffer)),
                    image: false,
                    handle: buffer.object,
                    element_type: type_name(self.places.definitions.text(buffer.element_type)),
                    element_size: buffer.element_size as u32,
                    range: range([buffer.range0, buffer.range1, buffer.range2], buffer.dimensions),
                    host_pointer: if is_view(buffer) { 0 } else { buffer.host_pointer },
                });
                return buffer.origin;
            }
            Event::ImageConstruct(image) => {
                let (format, element_size) = image_format(image.format);
                out.buffer = Some(Buffer {
                    id,
                    parent_id: None,
                    image: true,
                    handle: image.object,
                    element_type: format.into(),
                    element_size,
                    range: range([image.range0, image.range1, image.range2], image.dimensions),
                    host_pointer: image.host_pointer,
                });
                return image.origin;
            }
            Event::Accessor(accessor) => {
                out.detail = Some(format!("{} on {}", access_mode(accessor.mode), access_target(accessor.target)));
                return accessor.origin;
            }
            Event::Dropped(dropped) => {
                out.detail = Some(format!("{} events dropped in the program", self.losses.newly_dropped(dropped)))
            }
            Event::Lost(lost) => out.detail = Some(format!("{} events never reached this recording", lost.count)),
            Event::Silent(_) => out.detail = Some("the process fell silent".into()),
            // The others have no fields, or are no events: `outline` lists them.
            _ => {}
        }
        0
    }

    fn fill_range(&self, out: &mut v1::Event, address: u64, range: Option<&Range>) {
        out.address = Some(address);
        range.and_then(Range::owned).inspect(|allocation| self.fill_allocation(out, allocation));
    }

    fn fill_allocation(&self, out: &mut v1::Event, allocation: &Allocation) {
        let class = self.memory.accounts.class(allocation.class);
        (out.bytes, out.memory_kind, out.device) = (Some(allocation.bytes), Some(class.kind.into()), class.device);
    }

    fn fill_storage(&self, out: &mut v1::Event, handle: u64) {
        out.handle = Some(handle);
        match self.memory.storage.get(&handle) {
            Some(storage) => {
                out.address = nonzero(storage.native_pointer);
                self.fill_allocation(out, &storage.allocation);
            }
            None => out.detail = Some("a view, host memory or adopted memory".into()),
        }
    }
}

fn nonzero<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}

fn range(extents: [u64; 3], dimensions: u64) -> Vec<u64> {
    extents.into_iter().take(dimensions as usize).collect()
}

fn type_name(mangled: &str) -> String {
    let demangled =
        cpp_demangle::Symbol::new(mangled).ok().and_then(|symbol| symbol.demangle(&Default::default()).ok());
    demangled.unwrap_or_else(|| mangled.into())
}

/// `sycl::access_mode`
fn access_mode(mode: u64) -> &'static str {
    const MODES: [&str; 6] = ["read", "write", "read_write", "discard_write", "discard_read_write", "atomic"];
    MODES.get(mode.wrapping_sub(1024) as usize).unwrap_or(&"access")
}

fn access_target(target: u64) -> &'static str {
    if crate::objects::buffers::is_for_host(target) { "host" } else { "device" }
}
