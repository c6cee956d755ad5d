//! Calls other than allocations that ran out of memory, and devices that were lost.
//!
//! A driver that backs memory at its first use grants any allocation. A full device then shows in a copy, a map or a
//! launch, or is lost.

use super::accounts::{Account, Space};
use super::capacity::is_nearly_all;
use crate::results::is_device_lost;
use crate::stacks::Site;
use crate::{Ledger, Moment, result_name};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use syclscope_proto::event::CallFailed;
use syclscope_proto::v1::MemoryKind;

/// The first call that found a device lost. All later ones fail for that reason, and say nothing new.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LostDevice {
    pub site: Site,
    pub since: u64,
    /// The id of the text with the function's name.
    pub function: u64,
    pub result: u32,
    pub live_bytes: u64,
    /// The device was nearly full, so this is reported as a failed allocation and not as `device_lost`.
    pub was_nearly_full: bool,
}

impl Ledger {
    #[cold]
    pub(crate) fn fail_call(&mut self, moment: Moment, call: CallFailed) {
        let of_object = |name| self.objects.get(name).and_then(|object| object.device);
        let device = (self.devices.known_index(call.device))
            .or_else(|| of_object((call.subject, true)))
            .or_else(|| of_object((call.target, false)))
            .or_else(|| self.infer_device());
        let site = self.places.site(call.origin);
        if is_device_lost(call.result) {
            return self.lose_device(moment, site, device, call);
        }
        // Linux has one error for both kinds of memory, so a full device can be reported as a full host.
        let is_hosts = result_name(call.result as u32).ends_with("_HOST_MEMORY")
            && !device.is_some_and(|device| self.is_nearly_full(device));
        let account = match is_hosts {
            true => Account { device: None, kind: MemoryKind::Host },
            false => Account { device, kind: MemoryKind::Unspecified },
        };
        self.add_failed_call(moment, (site, account), call);
        if call.bytes > 0 {
            self.failures.extend_streak(moment, (site, account), call.bytes);
        }
    }

    pub(super) fn lose_device(&mut self, moment: Moment, site: Site, device: Option<u32>, call: CallFailed) {
        if self.failures.lost.keys().any(|&known| known == device || known.is_none() || device.is_none()) {
            return;
        }
        self.note_work_at_device_loss();
        let account = Account { device, kind: MemoryKind::Unspecified };
        let was_nearly_full = device.is_some_and(|device| self.is_nearly_full(device));
        if was_nearly_full {
            self.add_failed_call(moment, (site, account), call);
        }
        let (live_bytes, _) = self.memory.live_and_idle(account.space());
        let (since, function, result) = (moment.time, call.function, call.result as u32);
        self.failures.lost.insert(device, LostDevice { site, since, function, result, live_bytes, was_nearly_full });
    }

    /// Finds the device for a call that names none, such as a wait for an event: the only one that exists, or else that
    /// holds memory, or else that is nearly full.
    pub(super) fn infer_device(&self) -> Option<u32> {
        let only = |fits: &dyn Fn(u32) -> bool| self.devices.indexes().filter(|&it| fits(it)).exactly_one().ok();
        only(&|_| true)
            .or_else(|| only(&|device| self.memory.live_and_idle(Space::Device(device)).0 > 0))
            .or_else(|| only(&|device| self.is_nearly_full(device)))
    }

    /// By this process's own figures, or by the latest reading of the whole device.
    fn is_nearly_full(&self, device: u32) -> bool {
        let (live, idle) = self.memory.live_and_idle(Space::Device(device));
        let readings = &self.devices.readings[device as usize];
        let is_filled_by = |bytes| self.size_of_device(Some(device)).is_some_and(|total| is_nearly_all(bytes, total));
        is_filled_by(live.saturating_add(idle))
            || readings.usage().is_some_and(|state| is_nearly_all(state.used_bytes, state.total_bytes))
    }

    pub(crate) fn size_of_device(&self, device: Option<u32>) -> Option<u64> {
        Some(self.devices.gpu(device?)?.description.memory_bytes).filter(|&bytes| bytes > 0)
    }
}
