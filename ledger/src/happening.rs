//! Which records are events to a user, and what they are called.

use super::Ledger;
use super::buffers::is_view;
use syclscope_proto::event::{Event, Record, role, transfer};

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
    "reserve",
    "unreserve",
    "map",
    "unmap",
    "object_create",
    "object_destroy",
    "fill",
    "copy",
    "replay",
    "export",
    "import",
    "import_close",
    "pin",
    "unpin",
    "call",
    "mark",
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
            Event::Alloc(alloc) if alloc.result == 0 && alloc.role == role::SEGMENT => ("reserve", None, None),
            Event::Alloc(alloc) if alloc.result == 0 && alloc.address != 0 => ("alloc", None, None),
            Event::StorageCreate(storage) if storage.result == 0 => ("storage_create", None, None),
            Event::Alloc(_) | Event::StorageCreate(_) => ("alloc_failed", None, None),
            Event::Free(free) if free.role != role::BLOCK && self.slabs.segment_at(free.address).is_some() => {
                ("unreserve", None, None)
            }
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
            Event::SlabCreate(_) => ("reserve", None, None),
            Event::SlabDestroy(destroy) if self.sharing.imports.contains_key(&destroy.address) => {
                ("import_close", None, None)
            }
            Event::SlabDestroy(destroy) => {
                (if self.is_native_free(destroy) { "free" } else { "unreserve" }, None, None)
            }
            Event::Map(_) => ("map", None, None),
            Event::Unmap(_) => ("unmap", None, None),
            Event::ObjectCreate(_) => ("object_create", None, None),
            Event::ObjectRelease(release) => (
                self.objects.on_last_reference((release.handle, release.level_zero != 0)).map(|_| "object_destroy")?,
                None,
                None,
            ),
            Event::Transfer(call) => (if call.flags & transfer::FILL != 0 { "fill" } else { "copy" }, None, None),
            Event::Replay(_) => ("replay", None, None),
            Event::Export(_) => ("export", None, None),
            Event::Import(_) => ("import", None, None),
            Event::ImportClose(_) => ("import_close", None, None),
            Event::Pinned(pinned) => (if pinned.bytes > 0 { "pin" } else { "unpin" }, None, None),
            Event::NativeCall(_) => ("call", None, None),
            Event::Mark(_) | Event::OutsideMark(_) => ("mark", None, None),
            Event::Dropped(dropped) if self.losses.newly_dropped(dropped) > 0 => ("gap", None, None),
            Event::Lost(_) | Event::Silent(_) => ("gap", None, None),
            Event::Teardown(_) => ("teardown", None, None),
            Event::Ended(_) => ("end", None, None),
            _ => return None,
        };
        Some(Happening { kind, buffer_id, new_id })
    }
}
