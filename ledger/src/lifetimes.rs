//! Applies the records that begin and end the life of memory.

use super::accounts::Class;
use super::incidents::{Misuse, PostMortem};
use super::memory::{Allocation, kind_of};
use super::places::Site;
use super::{Ledger, Moment};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use syclscope_proto::event::*;
use syclscope_proto::v1::{FindingKind, MemoryKind, Slab};

/// Threads come and go. A free is in doubt only while its call lasts, so old ones can be forgotten.
const MAX_FREES_IN_DOUBT: usize = 8192;
/// More buffers than one command uses.
const MAX_UNPLACED: usize = 256;
const POST_MORTEM_HOLDERS: usize = 32;

/// A thread's latest free, which the runtime may yet refuse.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Doubt {
    time: u64,
    address: u64,
    allocation: Option<Allocation>,
    /// It is a finding already, whatever the runtime says.
    judged: bool,
}

/// What waits for a later record of the same thread.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pending {
    frees: HashMap<u32, Doubt>,
    slabs: HashMap<u32, Slab>,
    /// Storage in a context of several devices, with its thread.
    unplaced: Vec<(u32, u64)>,
    pub had_unplaced: bool,
}

impl Ledger {
    #[inline]
    pub(super) fn allocate(&mut self, moment: Moment, alloc: Alloc) {
        let (site, class) = (self.places.site(alloc.origin), self.class_of(alloc));
        if alloc.result != 0 || alloc.address == 0 {
            return self.fail(moment, site, class, alloc.bytes, alloc.result);
        }
        self.incidents.success(moment, alloc.bytes);
        if alloc.role == role::SEGMENT {
            return self.slabs.add_segment(moment.time, alloc.address, alloc.bytes, class);
        }
        // The runtime has given this range out again, so the free of what lay there was lost.
        while let Some(stale) = self.has_gap().then(|| self.memory.overlapping(alloc.address, alloc.bytes)).flatten() {
            self.memory.free_pointer(moment, site, stale);
        }
        let allocation = self.memory.describe(moment, site, class, alloc.bytes);
        self.memory.add_pointer(moment, alloc.address, allocation, alloc.nanos);
        if alloc.queue != 0 {
            self.note_owned(alloc.queue, alloc.address, alloc.bytes);
        }
    }

    #[inline]
    fn class_of(&mut self, alloc: Alloc) -> Class {
        self.devices.index(alloc.device);
        self.known_class_of(alloc)
    }

    #[inline]
    pub(super) fn known_class_of(&self, alloc: Alloc) -> Class {
        let Alloc { context, alignment, pool, .. } = alloc;
        let class = Class {
            kind: kind_of(alloc.kind),
            device: self.devices.known_index(alloc.device),
            context,
            alignment,
            pool,
            native: alloc.role == role::NATIVE,
        };
        if alloc.role == role::BLOCK {
            let segment = self.slabs.segment_containing(alloc.address);
            return segment.map_or(Class { kind: MemoryKind::Device, ..class }, |segment| Class {
                alignment: 0,
                ..segment.class
            });
        }
        match (alloc.queue != 0).then(|| self.objects.get((alloc.queue, false))).flatten() {
            Some(queue) => Class {
                context: queue.context,
                device: queue.device.filter(|_| class.kind != MemoryKind::Host),
                ..class
            },
            None => class,
        }
    }

    #[cold]
    fn fail(&mut self, moment: Moment, site: Site, class: Class, bytes: u64, result: u64) {
        let id = self.memory.accounts.class_id(class);
        self.memory.accounts.post(moment.time, id, |totals| totals.failed_allocations += 1);
        self.incidents.failure(moment, site, bytes, || {
            let mut holders: Vec<_> = self.memory.holders.now().collect();
            holders.sort_by_key(|&(_, amount)| Reverse(amount.bytes));
            holders.truncate(POST_MORTEM_HOLDERS);
            let live_bytes = class
                .device
                .map_or(self.memory.accounts.total, |device| self.memory.accounts.of_device(device))
                .live_bytes;
            let reserved =
                if class.device.is_some() { self.slabs.on_device(class.device).unwrap_or(0) } else { self.slabs.bytes };
            let Class { alignment, device, .. } = class;
            PostMortem {
                bytes,
                alignment,
                result: result as u32,
                device,
                live_bytes,
                idle_bytes: reserved.saturating_sub(live_bytes),
                holders,
            }
        });
    }

    #[inline]
    pub(super) fn free(&mut self, moment: Moment, Free { origin, address, role, queue }: Free) {
        let site = self.places.site(origin);
        let mut doubt = Doubt { time: moment.time, address, allocation: None, judged: false };
        if let Some(segment) = (role != role::BLOCK).then(|| self.slabs.remove_segment(moment.time, address)).flatten()
        {
            while let Some(block) = self.memory.overlapping(address, segment.bytes) {
                self.memory.free_pointer(moment, site, block);
            }
        } else {
            doubt.allocation = self.memory.free_pointer(moment, site, address);
            doubt.judged = doubt.allocation.is_none() && self.judge_free(moment, site, address);
        }
        if let Some(allocation) = doubt.allocation.filter(|_| queue != 0) {
            self.note_owned(queue, address, allocation.bytes);
        }
        self.sharing.note_free(address, |base, bytes| self.memory.overlapping(base, bytes).is_some());
        let frees = &mut self.pending.frees;
        frees.insert(moment.thread, doubt);
        if frees.len() > MAX_FREES_IN_DOUBT {
            let mut ages: Vec<_> = frees.iter().map(|(&thread, doubt)| (doubt.time, thread)).collect();
            let median = *ages.select_nth_unstable(MAX_FREES_IN_DOUBT / 2).1;
            frees.retain(|&thread, doubt| (doubt.time, thread) >= median);
            self.pending.slabs.retain(|thread, _| frees.contains_key(thread));
        }
    }

    /// A free of what is not a live allocation. A pool may take it without complaint.
    #[cold]
    fn judge_free(&mut self, moment: Moment, site: Site, address: u64) -> bool {
        if let Some((base, &live)) = self.memory.containing(address) {
            let misuse = Misuse { kind: FindingKind::InvalidFree, site, allocated: Some(live.site), freed: None };
            self.incidents.misuse(moment.time, misuse, live.bytes, || {
                format!("a free at offset {} of an allocation of {} bytes", address - base, live.bytes)
            });
        } else if let Some(freed) = self
            .memory
            .freed
            .pointer_at(address)
            .filter(|freed| freed.address == address && !self.is_otherwise_in_use(address))
        {
            let misuse = Misuse {
                kind: FindingKind::DoubleFree,
                site,
                allocated: Some(freed.allocation.site),
                freed: Some(freed.site),
            };
            self.incidents.misuse(moment.time, misuse, freed.allocation.bytes, || {
                format!("a second free of an allocation of {} bytes", freed.allocation.bytes)
            });
        } else {
            return false;
        }
        true
    }

    pub(super) fn refuse_free(&mut self, moment: Moment, FreeFailed { origin, address, result }: FreeFailed) {
        self.memory.accounts.total.failed_frees += 1;
        let doubt = self.pending.frees.remove(&moment.thread).filter(|doubt| doubt.address == address);
        let allocation = doubt.and_then(|doubt| doubt.allocation);
        if let Some(allocation) = allocation {
            self.memory.restore_pointer(moment, address, allocation);
        }
        if !doubt.is_some_and(|doubt| doubt.judged) {
            let misuse = Misuse {
                kind: FindingKind::InvalidFree,
                site: self.places.site(origin),
                allocated: allocation.map(|live| live.site),
                freed: None,
            };
            self.incidents.misuse(moment.time, misuse, allocation.map_or(0, |live| live.bytes), || {
                let what = if allocation.is_some() {
                    "a live allocation, perhaps of another context"
                } else {
                    "an address that is no allocation"
                };
                format!("{} for a free of {what}", super::result_name(result as u32))
            });
        }
    }

    pub(super) fn note_free_cost(&mut self, moment: Moment, nanos: u64) {
        if let Some(allocation) = self.pending.frees.get(&moment.thread).and_then(|doubt| doubt.allocation) {
            self.memory.holders.of(allocation.site).habits.free_cost.add(nanos);
        }
    }

    pub(super) fn device_of_storage(&self, created: StorageCreate) -> Option<u32> {
        self.devices.known_index(created.device).or(self.devices.only_device_of(created.context))
    }

    pub(super) fn create_storage(&mut self, moment: Moment, created: StorageCreate) {
        let site = self.places.site(created.origin);
        self.devices.index(created.device);
        let device = self.device_of_storage(created);
        let class = Class { kind: kind_of(created.kind), device, context: created.context, ..Class::default() };
        if created.result != 0 {
            return self.fail(moment, site, class, created.bytes, created.result);
        }
        self.incidents.success(moment, created.bytes);
        let allocation = self.memory.describe(moment, site, class, created.bytes);
        self.memory.add_storage(moment, created.handle, allocation, created.pixel_bytes);
        if device.is_none() && self.pending.unplaced.len() < MAX_UNPLACED {
            self.pending.unplaced.push((moment.thread, created.handle));
            self.pending.had_unplaced = true;
        }
    }

    /// The thread has submitted to this device, so its new storage is there.
    #[inline]
    pub(super) fn place_storage(&mut self, moment: Moment, device: u32) {
        for (_, handle) in self.pending.unplaced.extract_if(.., |&mut (thread, _)| thread == moment.thread) {
            self.memory.place_storage(moment, handle, device);
        }
    }

    pub(super) fn create_slab(
        &mut self,
        moment: Moment,
        SlabCreate { address, bytes, kind, device, id, page_bytes }: SlabCreate,
    ) {
        let device = self.devices.index(device);
        self.slabs.create(
            moment.time,
            Slab { id, base: address, bytes, kind: kind_of(kind).into(), page_bytes, device, released: false },
        );
        // Where we may not ask for a buffer's native pointer, a slab made just for it gives it away.
        let fits = |handle| {
            self.memory
                .storage(handle)
                .is_some_and(|storage| storage.native_pointer == 0 && storage.allocation.bytes == bytes)
        };
        if let Some(&(_, handle)) = self
            .pending
            .unplaced
            .iter()
            .find(|&&(thread, handle)| thread == moment.thread && device.is_some() && fits(handle))
        {
            self.memory.set_native_pointer(handle, address);
        }
    }

    /// Whether this also ends, or wrongly tries to end, an allocation of the program's own.
    /// The runtime's teardown looks like the program's doing, and must not free what lies in its slabs.
    pub(super) fn is_native_free(&self, destroy: SlabDestroy) -> bool {
        let SlabDestroy { origin, address, by_program } = destroy;
        let allocation = self.memory.pointer(address);
        let is_mere_slab = || {
            allocation.is_none()
                && self.slabs.segment_containing(address).is_none()
                && self.slabs.containing(address).is_some_and(|slab| slab.base == address)
        };
        allocation.is_some_and(|allocation| self.memory.class(allocation).native)
            || by_program != 0 && !is_mere_slab() && !self.places.is_runtimes_call(origin)
    }

    pub(super) fn destroy_slab(&mut self, moment: Moment, destroy: SlabDestroy) {
        if self.sharing.imports.contains_key(&destroy.address) {
            return self.close_import(moment, destroy.address);
        }
        if self.is_native_free(destroy) {
            self.free(moment, Free { origin: destroy.origin, address: destroy.address, role: role::NATIVE, queue: 0 });
        }
        self.sharing.note_free(destroy.address, |_, _| false);
        let _ = match self.slabs.destroy(moment.time, destroy.address) {
            Some(slab) => self.pending.slabs.insert(moment.thread, slab),
            None => self.pending.slabs.remove(&moment.thread),
        };
    }

    pub(super) fn keep_slab(&mut self, moment: Moment, SlabKept { origin, address, by_program, result }: SlabKept) {
        if let Some(slab) = self.pending.slabs.remove(&moment.thread).filter(|slab| slab.base == address) {
            self.slabs.restore(moment.time, slab);
        }
        if by_program != 0 && self.pending.frees.get(&moment.thread).is_some_and(|doubt| doubt.address == address) {
            self.refuse_free(moment, FreeFailed { origin, address, result });
        }
    }

    pub(super) fn map(&mut self, moment: Moment, map: Map) {
        self.unmap(moment, Unmap { origin: map.origin, address: map.address, bytes: map.bytes });
        if self.mappings.add(map) {
            self.count_mapping(moment, map);
        }
    }

    fn count_mapping(&mut self, moment: Moment, map: Map) {
        let native = self.objects.get((map.physical, false)).is_none();
        let (context, device) =
            self.objects.get((map.physical, native)).map_or((0, None), |physical| (physical.context, physical.device));
        let site = self.places.site(map.origin);
        let allocation = self.memory.describe(
            moment,
            site,
            Class { kind: MemoryKind::Physical, device, context, native, ..Class::default() },
            map.bytes,
        );
        self.memory.add_pointer(moment, map.address, allocation, 0);
    }

    pub(super) fn unmap(&mut self, moment: Moment, unmap: Unmap) {
        let site = self.places.site(unmap.origin);
        while let Some((map, heir)) = self.mappings.remove_one(unmap.address, unmap.bytes) {
            self.memory.free_pointer(moment, site, map.address);
            heir.inspect(|&heir| self.count_mapping(moment, heir));
        }
    }
}
