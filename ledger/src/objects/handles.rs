//! Applies the records that begin and end the life of objects.

use super::table::Object;
use crate::memory::address_map::{DRIVER, Range};
use crate::{Ledger, Moment};
use syclscope_proto::event::{Import, ObjectCreate, ObjectRelease};
use syclscope_proto::v1::{Layer, ObjectKind, Pool};

pub fn kind_and_layer(created: ObjectCreate) -> (ObjectKind, Layer) {
    (
        ObjectKind::try_from(created.kind as i32).unwrap_or_default(),
        Layer::try_from(created.layer as i32).unwrap_or_default(),
    )
}

impl Ledger {
    pub(crate) fn create_object(&mut self, moment: Moment, created: ObjectCreate) {
        let ObjectCreate { handle, origin, .. } = created;
        let (kind, layer) = kind_and_layer(created);
        let parent = self.objects.get((created.parent, layer != Layer::Runtime)).copied();
        let context =
            if kind == ObjectKind::Context { handle } else { parent.map_or(created.parent, |parent| parent.context) };
        // Most events come with no stack, so they are placed where their queue or pool was made.
        let site = parent.filter(|_| origin == 0).map_or_else(|| self.places.site(origin), |parent| parent.site);
        let device = self.devices.index(created.device);
        self.objects.create(
            handle,
            Object { kind, layer, site, since: moment.time, context, device, parent: created.parent },
            origin != 0,
        );
        match (layer, kind) {
            (Layer::Runtime, ObjectKind::Event) => {
                self.work.order.add_event(created.parent, moment.thread, handle);
                if let Some(device) = parent.and_then(|queue| queue.device) {
                    self.place_storage(moment, device);
                }
            }
            (Layer::Runtime, ObjectKind::Pool) => {
                self.memory.pools.insert(handle, Pool { handle, explicit: true, ..Pool::default() });
            }
            (Layer::Runtime, ObjectKind::CommandBuffer) => self.graphs.add_executable(handle, site, None),
            (Layer::Runtime, ObjectKind::ExecutableGraph) => {
                self.graphs.add_executable(handle, site, Some(created.parent))
            }
            _ => {}
        }
    }

    pub(crate) fn release_object(&mut self, moment: Moment, ObjectRelease { handle, level_zero }: ObjectRelease) {
        let name = (handle, level_zero != 0);
        let Some(Object { kind, .. }) = self.objects.release(moment.time, name) else { return };
        self.forget_object(name, kind);
        match kind {
            _ if level_zero != 0 => {}
            ObjectKind::Pool => drop(self.memory.pools.entry(handle).and_modify(|pool| pool.released = true)),
            ObjectKind::CommandBuffer | ObjectKind::Graph | ObjectKind::ExecutableGraph => self.graphs.destroy(handle),
            _ => {}
        }
    }

    /// Tracks a buffer as an object too, since one that was never used has no memory that would show its leak.
    pub(crate) fn create_buffer_object(&mut self, moment: Moment, origin: u64, handle: u64) {
        let (kind, layer) = (ObjectKind::Buffer as u64, Layer::Runtime as u64);
        self.create_object(moment, ObjectCreate { origin, handle, kind, layer, ..ObjectCreate::default() });
    }

    pub(crate) fn import(&mut self, moment: Moment, import: Import) {
        self.sharing.imports.insert(import.address, import);
        self.memory.release_slab(moment.time, import.address);
        self.memory.map.insert(DRIVER, import.address, Range::Import { bytes: import.bytes });
        let (kind, layer) = (ObjectKind::Import as u64, Layer::LevelZero as u64);
        self.create_object(
            moment,
            ObjectCreate {
                origin: import.origin,
                handle: import.address,
                kind,
                layer,
                parent: 0,
                device: import.device,
            },
        );
    }

    pub(crate) fn close_import(&mut self, moment: Moment, address: u64) {
        if self.sharing.imports.remove(&address).is_some() {
            self.memory.release_slab(moment.time, address);
        }
        self.objects.release(moment.time, (address, true));
    }
}
