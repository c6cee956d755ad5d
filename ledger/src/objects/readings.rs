//! What is reported of the collector's readings of a device: the latest, and the highest.

use crate::trends::History;
use serde::{Deserialize, Serialize};
use syclscope_proto::event::{DeviceSample, DriverSample};
use syclscope_proto::v1::LayerPeaks;

/// What the collector has last seen of a device.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Readings {
    /// What the kernel driver charges to this process.
    pub driver: Option<DriverSample>,
    pub unexplained_bytes: Option<u64>,
    pub unexplained_history: History,
    /// How full the whole device is.
    pub state: Option<DeviceSample>,
    /// The highest charge, with the bytes that were unexplained then.
    pub highest_driver: Option<(DriverSample, u64)>,
    /// While `highest_driver` is the latest reading: what was unexplained at the reading before it.
    pub unexplained_before_highest: Option<u64>,
    pub highest_state: Option<DeviceSample>,
}

impl Readings {
    pub(crate) fn note_state(&mut self, sample: DeviceSample) {
        self.state = Some(sample);
        if self.highest_state.is_none_or(|highest| sample.used_bytes >= highest.used_bytes) {
            self.highest_state = Some(sample);
        }
    }

    /// Call this before the sample is stored as the latest.
    pub(crate) fn note_highest_charge(&mut self, sample: DriverSample, unexplained_bytes: u64) {
        let sum = |sample: DriverSample| sample.device_bytes.saturating_add(sample.system_bytes);
        let is_highest = self.highest_driver.is_none_or(|(highest, _)| sum(sample) >= sum(highest));
        self.unexplained_before_highest = is_highest.then(|| self.unexplained_bytes.unwrap_or(0));
        if is_highest {
            self.highest_driver = Some((sample, unexplained_bytes));
        }
    }

    /// The device's latest state, if it tells how much is used.
    pub(crate) fn usage(&self) -> Option<DeviceSample> {
        self.state.filter(tells_usage)
    }

    pub(crate) fn is_usage_hidden(&self) -> bool {
        self.highest_state.or(self.state).is_some_and(|highest| !tells_usage(&highest))
    }

    pub(crate) fn system_bytes(&self) -> Option<u64> {
        self.driver.and_then(system_bytes)
    }

    pub(crate) fn peaks(&self, reserved_bytes: Option<u64>) -> LayerPeaks {
        let (state, (driver, unexplained_bytes)) =
            (self.highest_state.filter(tells_usage), self.highest_driver.unzip());
        LayerPeaks {
            reserved_bytes,
            driver_device_bytes: driver.map(|driver| driver.device_bytes),
            driver_system_bytes: driver.and_then(system_bytes),
            unexplained_bytes,
            device_used_bytes: state.map(|state| state.used_bytes),
            device_unexplained_bytes: state.map(|state| state.unexplained_bytes),
        }
    }
}

/// To a reader without `CAP_PERFMON`, i915 and older xe report all memory as free. A card never is: the kernel driver
/// keeps its own tables there.
fn tells_usage(state: &DeviceSample) -> bool {
    state.used_bytes > 0
}

fn system_bytes(driver: DriverSample) -> Option<u64> {
    (driver.lacks_system == 0).then_some(driver.system_bytes)
}
