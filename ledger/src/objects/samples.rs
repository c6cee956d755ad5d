//! Applies what the collector has read of a device, and works out what no allocation explains.

use crate::Ledger;
use syclscope_proto::event::DriverSample;

impl Ledger {
    pub(crate) fn note_driver_sample(&mut self, sample: DriverSample) {
        let Some(unexplained) = self.unexplained_by(sample) else { return };
        let readings = &mut self.devices.readings[sample.device as usize];
        readings.note_highest_charge(sample, unexplained);
        (readings.driver, readings.unexplained_bytes) = (Some(sample), Some(unexplained));
        readings.unexplained_history.record(self.now, unexplained);
        self.weigh_overheads(sample.device as u32);
        self.check_spill(sample.device as u32);
    }

    /// What the driver charges beyond the slabs and imports. A reading can arrive before the records of the slabs that
    /// it includes, so slabs that came since count too.
    pub(crate) fn unexplained_bytes(&self, device: u32) -> Option<u64> {
        let readings = &self.devices.readings[device as usize];
        let now = readings.driver.and_then(|sample| self.unexplained_by(sample));
        readings.unexplained_bytes.map(|then| then.min(now.unwrap_or(then)))
    }

    /// After a new slab, lowers the unexplained bytes of each highest reading in the same way. The slab may really be
    /// later than the reading, so it explains at most what that reading added.
    pub(crate) fn explain_highest_charges(&mut self) {
        for device in 0..self.devices.readings.len() {
            let readings = &self.devices.readings[device];
            if let (Some((sample, then)), Some(before)) = (readings.highest_driver, readings.unexplained_before_highest)
                && then > before
                && let Some(now) = self.unexplained_by(sample)
            {
                self.devices.readings[device].highest_driver = Some((sample, now.clamp(before, then)));
            }
        }
    }

    fn unexplained_by(&self, sample: DriverSample) -> Option<u64> {
        let card = self.devices.gpu(u32::try_from(sample.device).ok()?)?.description;
        // An integrated device has only the system's memory, where host allocations are too.
        let (charged, reserved) = if card.integrated != 0 {
            (sample.device_bytes.saturating_add(sample.system_bytes), self.memory.reserved.bytes)
        } else {
            let tiles = self
                .devices
                .indexes()
                .filter(|&index| self.devices.gpu(index).is_some_and(|gpu| gpu.description.pci == card.pci));
            (
                sample.device_bytes,
                tiles.filter_map(|index| self.memory.reserved.on_device(Some(index))).fold(0, u64::saturating_add),
            )
        };
        Some(charged.saturating_sub(reserved).saturating_sub(self.sharing.imported_bytes()))
    }
}
