//! Applies waits, and the records that say what a queue or an event is.

use crate::objects::table::HandleKey;
use crate::{Ledger, Moment};
use syclscope_proto::event::{HandleLink, QueueOrder, Wait};
use syclscope_proto::v1::{Hook, ObjectKind};
use syclscope_proto::work::{BY_RUNTIME, IS_REPLAYED, LEVEL_ZERO, wait};

impl Ledger {
    pub(crate) fn wait(&mut self, moment: Moment, Wait { scope, handle, flags }: Wait) {
        let (order, name) = (&mut self.work.order, (handle, flags & LEVEL_ZERO != 0));
        match scope {
            // What the runtime's own poll finds depends on timing, and the program cannot have relied on it.
            _ if flags & BY_RUNTIME != 0 => {}
            wait::EVENT => order.finish_event(name),
            wait::QUEUE => order.finish_queue(name),
            wait::DEVICE => order.finish_device(self.devices.known_index(handle)),
            wait::LATEST_WORK => order.finish_latest(name, moment.thread),
            _ => {}
        }
    }

    pub(crate) fn define_queue(&mut self, QueueOrder { queue, flags }: QueueOrder) {
        let name = (queue, flags & LEVEL_ZERO != 0);
        let Some(object) = self.objects.get(name) else { return };
        if flags & IS_REPLAYED != 0 {
            self.graphs.add_list(queue, object.site);
        } else {
            self.work.order.add_queue(name, flags, object.device, object.context);
        }
    }

    pub(crate) fn link_handles(&mut self, HandleLink { handle, native, kind }: HandleLink) {
        let Some(object) = self.objects.get((handle, false)) else { return };
        // An event's device is that of its queue, unless it was made from a native one.
        let device = object.device.or_else(|| self.objects.get((object.parent, false))?.device);
        let is_seen = self.hook != Hook::Unspecified && device.is_none_or(|device| self.devices.gpu(device).is_some());
        let order = &mut self.work.order;
        match ObjectKind::try_from(kind as i32) {
            Ok(ObjectKind::Context) => _ = self.work.native_contexts.insert(handle, native),
            Ok(ObjectKind::Queue) if is_seen => order.link_queues((handle, false), (native, true)),
            Ok(ObjectKind::Event) if is_seen => order.link_events(handle, native),
            // The program may wait through OpenCL at any time from now on.
            Ok(ObjectKind::Queue) => order.note_unseen_waits((handle, false)),
            Ok(ObjectKind::Event) => order.finish_event((handle, false)),
            _ => {}
        }
    }

    /// The object's last reference is gone.
    #[inline]
    pub(crate) fn forget_object(&mut self, name @ (handle, is_native): HandleKey, kind: ObjectKind) {
        match kind {
            ObjectKind::Event | ObjectKind::Fence => self.work.order.release_event(name),
            ObjectKind::Queue => self.work.order.release(name),
            ObjectKind::CommandList => {
                self.work.order.release(name);
                self.graphs.destroy(handle);
            }
            ObjectKind::Context if !is_native => _ = self.work.native_contexts.remove(&handle),
            ObjectKind::Buffer => _ = self.work.storage_of_buffers.remove(&handle),
            _ => {}
        }
    }
}
