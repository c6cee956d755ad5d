//! Which records are events to a user, and what they are called.

mod describe;
mod work;

pub use work::KernelNames;

use crate::Ledger;
use crate::memory::address_map::Range;
use crate::objects::buffers::is_view;
use syclscope_proto::event::{Alloc, Event, Record, transfer};
use syclscope_proto::work::POLL;

macro_rules! kinds {
    ($($kind:ident $name:literal),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|kind| kind.name() == name)
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),* }
            }
        }
    };
}

kinds! {
    Alloc "alloc",
    AllocFailed "alloc_failed",
    Free "free",
    FreeFailed "free_failed",
    BufferCreate "buffer_create",
    ViewCreate "view_create",
    ImageCreate "image_create",
    Accessor "accessor",
    Associate "associate",
    Release "release",
    Destroy "destroy",
    StorageCreate "storage_create",
    StorageRetain "storage_retain",
    StorageRelease "storage_release",
    Reserve "reserve",
    Unreserve "unreserve",
    Map "map",
    Unmap "unmap",
    ObjectCreate "object_create",
    ObjectDestroy "object_destroy",
    Fill "fill",
    Copy "copy",
    Replay "replay",
    Launch "launch",
    Prefetch "prefetch",
    Advise "advise",
    HostMap "host_map",
    HostUnmap "host_unmap",
    Barrier "barrier",
    Command "command",
    Refused "refused",
    AddressTable "address_table",
    Wait "wait",
    Poll "poll",
    Export "export",
    Import "import",
    ImportClose "import_close",
    Pin "pin",
    Unpin "unpin",
    Call "call",
    CallFailed "call_failed",
    Resident "resident",
    Evict "evict",
    ModuleSize "module_size",
    KernelScratch "kernel_scratch",
    Mark "mark",
    Name "name",
    Scope "scope",
    Gap "gap",
    Teardown "teardown",
    End "end",
}

/// Enough of an event to filter on, before the cost of describing it.
#[derive(Clone, Copy)]
pub struct Outline {
    pub kind: Kind,
    pub buffer_id: Option<u64>,
    /// The id of what is being constructed.
    pub new_id: Option<u64>,
}

impl Ledger {
    /// `None` for a record that is no event to a user.
    #[inline]
    pub fn outline(&self, record: Record) -> Option<Outline> {
        let object = |handle| self.buffers.get(handle).map(|object| object.id);
        let owner = |handle| self.memory.storage.get(&handle).and_then(|storage| storage.buffer_id);
        let is_segment =
            |alloc: Alloc| self.is_declared_segment(alloc) || self.brackets.makes_segments(record.thread());
        let frees_a_segment =
            |free| self.memory.may_have_segments() && matches!(self.target_of(free), Some((_, Range::Segment(_))));
        let new_id = Some(self.buffers.next_id());
        let (kind, buffer_id, new_id) = match record.event() {
            Event::Alloc(alloc) if alloc.result == 0 && is_segment(alloc) => (Kind::Reserve, None, None),
            Event::Alloc(alloc) if alloc.result == 0 && alloc.address != 0 => (Kind::Alloc, None, None),
            Event::StorageCreate(storage) if storage.result == 0 => (Kind::StorageCreate, None, None),
            Event::Alloc(_) | Event::StorageCreate(_) | Event::TensorRefused(_) => (Kind::AllocFailed, None, None),
            Event::Free(free) if frees_a_segment(free) => (Kind::Unreserve, None, None),
            Event::Free(_) => (Kind::Free, None, None),
            Event::FreeFailed(_) => (Kind::FreeFailed, None, None),
            Event::StorageRetain(retain) => (Kind::StorageRetain, owner(retain.handle), None),
            Event::StorageRelease(release) => (Kind::StorageRelease, owner(release.handle), None),
            Event::BufferConstruct(view) if is_view(view) => (Kind::ViewCreate, object(view.object), new_id),
            Event::BufferConstruct(_) => (Kind::BufferCreate, new_id, new_id),
            Event::ImageConstruct(_) => (Kind::ImageCreate, new_id, new_id),
            Event::Accessor(accessor) => (Kind::Accessor, object(accessor.object), None),
            Event::Associate(link) => (Kind::Associate, object(link.object), None),
            Event::Dissociate(link) => (Kind::Release, object(link.object), None),
            Event::Destruct(destruct) => (Kind::Destroy, object(destruct.object), None),
            Event::SlabCreate(_) | Event::SegmentDeclare(_) => (Kind::Reserve, None, None),
            Event::SlabDestroy(destroy) if self.sharing.imports.contains_key(&destroy.address) => {
                (Kind::ImportClose, None, None)
            }
            Event::SlabDestroy(destroy) => {
                (if self.is_native_free(destroy) { Kind::Free } else { Kind::Unreserve }, None, None)
            }
            Event::Map(_) => (Kind::Map, None, None),
            Event::Unmap(_) => (Kind::Unmap, None, None),
            Event::ObjectCreate(_) => (Kind::ObjectCreate, None, None),
            Event::ObjectRelease(release) => (
                self.objects
                    .on_last_reference((release.handle, release.level_zero != 0))
                    .map(|_| Kind::ObjectDestroy)?,
                None,
                None,
            ),
            Event::Transfer(call) => {
                (if call.flags & transfer::FILL != 0 { Kind::Fill } else { Kind::Copy }, None, None)
            }
            Event::Replay(_) => (Kind::Replay, None, None),
            Event::Launch(_) => (Kind::Launch, None, None),
            Event::Command(command) => (work::kind_of_command(command)?, None, None),
            Event::Refused(_) => (Kind::Refused, None, None),
            Event::AddressTable(_) => (Kind::AddressTable, None, None),
            Event::Wait(wait) => (if wait.flags & POLL == 0 { Kind::Wait } else { Kind::Poll }, None, None),
            Event::Export(_) => (Kind::Export, None, None),
            Event::Import(_) => (Kind::Import, None, None),
            Event::ImportClose(_) => (Kind::ImportClose, None, None),
            Event::Pinned(pinned) => (if pinned.bytes > 0 { Kind::Pin } else { Kind::Unpin }, None, None),
            Event::NativeCall(_) => (Kind::Call, None, None),
            Event::CallFailed(_) => (Kind::CallFailed, None, None),
            Event::Residency(change) => {
                (if change.is_resident != 0 || change.result != 0 { Kind::Resident } else { Kind::Evict }, None, None)
            }
            Event::ModuleSize(_) => (Kind::ModuleSize, None, None),
            Event::KernelScratch(_) => (Kind::KernelScratch, None, None),
            Event::Mark(_) | Event::OutsideMark(_) => (Kind::Mark, None, None),
            Event::Name(_) => (Kind::Name, None, None),
            Event::Scopes(_) => (Kind::Scope, None, None),
            Event::Dropped(dropped) if self.losses.newly_dropped(dropped) > 0 => (Kind::Gap, None, None),
            Event::Lost(_) | Event::Silent(_) => (Kind::Gap, None, None),
            Event::Teardown(_) => (Kind::Teardown, None, None),
            Event::Ended(_) => (Kind::End, None, None),
            Event::Text(_)
            | Event::Location(_)
            | Event::DeviceName(_)
            | Event::ContextDevice(_)
            | Event::GpuDevice(_)
            | Event::DeviceLink(_)
            | Event::Hooked(_)
            | Event::Module(_)
            | Event::PythonFrame(_)
            | Event::Stack(_)
            | Event::JoinedStack(_)
            | Event::TensorTotals(_)
            | Event::Symbol(_)
            | Event::Dropped(_)
            | Event::Dropping(_)
            | Event::Caveat(_)
            | Event::FreeCost(_)
            | Event::StorageNative(_)
            | Event::SegmentBegin(_)
            | Event::SegmentEnd(_)
            | Event::SlabKept(_)
            | Event::ObjectRetain(_)
            | Event::RecordsUses(_)
            | Event::QueueOrder(_)
            | Event::HandleLink(_)
            | Event::StorageView(_)
            | Event::ListReset(_)
            | Event::DeviceRange(_)
            | Event::Node(_)
            | Event::NodePointer(_)
            | Event::CaptureBegin(_)
            | Event::CaptureEnd(_)
            | Event::GraphUpdate(_)
            | Event::Signalled(_)
            | Event::ExitCode(_)
            | Event::Resumed(_)
            | Event::DriverSample(_)
            | Event::DeviceSample(_)
            | Event::Tick(_)
            | Event::Unknown => return None,
        };
        Some(Outline { kind, buffer_id, new_id })
    }
}
