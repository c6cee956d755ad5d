//! Records as Query's events, filled out with what the ledger knew just before them.

use super::buffers::{image_format, is_view};
use super::memory::kind_of;
use super::{Allocation, Ledger};
use syclscope_proto::event::{Event, Record};
use syclscope_proto::v1::{self, Buffer};

pub const EVENT_KINDS: &[&str] = &[
    "alloc",
    "alloc_failed",
    "free",
    "free_failed",
    "buffer_create",
    "view_create",
    "image_create",
    "accessor",
    "associate",
    "release",
    "destroy",
    "storage_create",
    "storage_retain",
    "storage_release",
    "gap",
    "teardown",
    "end",
];

/// Enough of an event to filter on, before the cost of describing it.
#[derive(Clone, Copy)]
pub struct Happening {
    pub kind: &'static str,
    pub buffer_id: Option<u64>,
    /// The id of what is being constructed.
    pub new_id: Option<u64>,
}

impl Ledger {
    /// `None` for a record that is no event to a user.
    #[inline]
    pub fn happening(&self, record: Record) -> Option<Happening> {
        let object = |handle| self.buffers.get(handle).map(|object| object.id);
        let owner = |handle| self.memory.storage(handle).and_then(|storage| storage.buffer_id);
        let new_id = Some(self.buffers.next_id());
        let (kind, buffer_id, new_id) = match record.event() {
            Event::Alloc(alloc) if alloc.result == 0 && alloc.address != 0 => ("alloc", None, None),
            Event::StorageCreate(storage) if storage.result == 0 => ("storage_create", None, None),
            Event::Alloc(_) | Event::StorageCreate(_) => ("alloc_failed", None, None),
            Event::Free(_) => ("free", None, None),
            Event::FreeFailed(_) => ("free_failed", None, None),
            Event::StorageRetain(retain) => ("storage_retain", owner(retain.handle), None),
            Event::StorageRelease(release) => ("storage_release", owner(release.handle), None),
            Event::BufferConstruct(view) if is_view(view) => ("view_create", object(view.object), new_id),
            Event::BufferConstruct(_) => ("buffer_create", new_id, new_id),
            Event::ImageConstruct(_) => ("image_create", new_id, new_id),
            Event::Accessor(accessor) => ("accessor", object(accessor.object), None),
            Event::Associate(link) => ("associate", object(link.object), None),
            Event::Dissociate(link) => ("release", object(link.object), None),
            Event::Destruct(destruct) => ("destroy", object(destruct.object), None),
            Event::Dropped(dropped) if dropped.total > self.dropped => ("gap", None, None),
            Event::Lost(_) | Event::Silent(_) => ("gap", None, None),
            Event::Teardown(_) => ("teardown", None, None),
            Event::Ended(_) => ("end", None, None),
            _ => return None,
        };
        Some(Happening { kind, buffer_id, new_id })
    }

    pub fn describe(&self, pid: u32, record: Record, happening: Happening) -> v1::Event {
        let mut event = v1::Event {
            pid,
            sequence: self.next_sequence,
            time_micros: self.now.max(record.time()),
            thread: record.thread(),
            kind: happening.kind.into(),
            buffer_id: happening.buffer_id,
            ..v1::Event::default()
        };
        let origin = self.fill(&mut event, record.event(), happening);
        event.stack = self.places.stack_of(origin);
        event
    }

    /// Returns the event's origin, or 0.
    fn fill(&self, out: &mut v1::Event, event: Event, happening: Happening) -> u64 {
        let id = happening.new_id.unwrap_or(0);
        match event {
            Event::Alloc(alloc) => {
                (out.address, out.bytes, out.alignment) =
                    (nonzero(alloc.address), Some(alloc.bytes), nonzero(alloc.alignment));
                (out.memory_kind, out.device) =
                    (Some(kind_of(alloc.kind).into()), self.devices.known_index(alloc.device));
                (out.context, out.result) = (Some(alloc.context), nonzero(alloc.result as u32));
                return alloc.origin;
            }
            Event::Free(free) => {
                out.address = Some(free.address);
                self.memory.pointer(free.address).inspect(|allocation| self.fill_allocation(out, allocation));
                return free.origin;
            }
            Event::FreeFailed(failed) => {
                (out.address, out.result) = (Some(failed.address), Some(failed.result as u32));
                return failed.origin;
            }
            Event::StorageCreate(storage) => {
                (out.handle, out.bytes, out.result) =
                    (nonzero(storage.handle), Some(storage.bytes), nonzero(storage.result as u32));
                (out.memory_kind, out.context) = (Some(kind_of(storage.kind).into()), Some(storage.context));
                out.device = self.devices.only_device_of(storage.context);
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
                    parent_id: happening.buffer_id.filter(|_| is_view(buffer)),
                    image: false,
                    handle: buffer.object,
                    element_type: type_name(self.places.text(buffer.element_type)),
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
                out.detail = Some(format!("{} events dropped in the program", dropped.total - self.dropped))
            }
            Event::Lost(lost) => out.detail = Some(format!("{} events never reached this recording", lost.count)),
            Event::Silent(_) => out.detail = Some("the process fell silent".into()),
            _ => {}
        }
        0
    }

    fn fill_allocation(&self, out: &mut v1::Event, allocation: &Allocation) {
        let class = self.memory.accounts.class(allocation.class);
        (out.bytes, out.memory_kind, out.device) = (Some(allocation.bytes), Some(class.kind.into()), class.device);
    }

    fn fill_storage(&self, out: &mut v1::Event, handle: u64) {
        out.handle = Some(handle);
        match self.memory.storage(handle) {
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

/// `sycl::target`, whose host values begin at 2018.
fn access_target(target: u64) -> &'static str {
    if matches!(target, 2018 | 2019 | 2021) { "host" } else { "device" }
}
