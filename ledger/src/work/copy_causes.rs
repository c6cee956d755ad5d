//! Which line caused a copy that the runtime makes for a buffer.
//!
//! The runtime usually copies within the call that needs the data, so the copy's own stack says. But a copy that has to
//! wait for a host task is made later, by a thread of the runtime or within some other call.

use crate::Ledger;
use crate::memory::Key;
use crate::objects::buffers::{HOST_TASK, is_for_host};
use crate::stacks::Site;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::event::{Accessor, Transfer, transfer};
use syclscope_proto::v1::WorkKind;

/// The sites of a buffer's latest accessor for a host task, and of the first for a device after that.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Accessors {
    for_task: Site,
    for_device: Option<Site>,
}

/// By buffer id.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CopyCauses(HashMap<u64, Accessors>);

impl Ledger {
    #[inline]
    pub(crate) fn note_copy_cause(&mut self, Accessor { origin, object, target, .. }: Accessor) {
        let causes = &mut self.copy_causes.0;
        let Some(buffer) = (target == HOST_TASK || !causes.is_empty()).then(|| self.buffers.get(object)).flatten()
        else {
            return;
        };
        if target == HOST_TASK {
            causes.insert(buffer.id, Accessors { for_task: self.places.site(origin), for_device: None });
        } else if is_for_host(target) {
            causes.remove(&buffer.id);
        } else if let Some(known) = causes.get_mut(&buffer.id) {
            known.for_device.get_or_insert_with(|| self.places.site(origin));
        }
    }

    pub(crate) fn forget_copy_causes(&mut self, object: u64) {
        self.buffers.get(object).inspect(|buffer| _ = self.copy_causes.0.remove(&buffer.id));
    }

    /// The site of the accessor that caused a copy, or `None` if the copy's own `site` did. Call this before the copy
    /// is recorded as a use.
    #[inline]
    pub(super) fn cause_of(&self, call: Transfer, site: Site) -> Option<Site> {
        let accessors = |handle| self.copy_causes.0.get(&self.memory.storage.get(&handle)?.buffer_id?);
        match call.flags & (transfer::TO_HANDLE | transfer::FROM_HANDLE | transfer::FILL) {
            transfer::TO_HANDLE => {
                let cause = accessors(call.destination)?.for_device;
                // That accessor explains no further copies once a kernel has used the buffer.
                let last_use = self.last_use(Key::Storage(call.destination));
                cause.filter(|_| last_use.is_none_or(|used| matches!(used.kind, WorkKind::HostAccess | WorkKind::Copy)))
            }
            transfer::FROM_HANDLE => {
                accessors(call.source).filter(|_| !self.places.has_program_frame(site)).map(|known| known.for_task)
            }
            _ => None,
        }
    }
}
