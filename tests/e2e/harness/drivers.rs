//! The software GPU and Intel's driver: their settings, and their own log of what they were asked.

use super::{Run, Setup, json_lines};
use serde_json::Value;
use std::fs;
use std::path::Path;
use syclscope_tests::{Device, IntelGpu};

/// Each has one variable for the software GPU and one for Intel's driver.
pub const TWO_CARDS: [(&str, &str); 2] = [("SOFT_GPU_DEVICES", "2"), ("CreateMultipleRootDevices", "2")];
pub const TWO_TILES: [(&str, &str); 2] = [("SOFT_GPU_TILES", "2"), ("CreateMultipleSubDevices", "2")];
/// Makes tiles sub-devices of their card. By default each is a device.
pub const COMPOSITE: (&str, &str) = ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");

impl Setup {
    /// The drivers that keep a log, and that can be given cards and tiles.
    pub fn on_both_drivers() -> impl Iterator<Item = Self> {
        Self::on_soft_gpu().chain(Self::on_intel_driver())
    }

    pub fn is_soft_gpu(&self) -> bool {
        matches!(self.device, Device::Gpu(_)) && !Device::is_real_gpu()
    }

    pub fn is_integrated(&self) -> bool {
        matches!(self.device, Device::Intel(IntelGpu::Integrated, _))
    }

    /// With no hardware, Intel's driver refuses to map it.
    pub fn has_virtual_memory(&self) -> bool {
        !matches!(self.device, Device::Intel(..))
    }

    pub fn can_have_tiles(&self) -> bool {
        matches!(self.device, Device::Gpu(_) | Device::Intel(IntelGpu::Max, _))
    }

    /// Records a program, and gives the driver's own log of it.
    pub fn record_with_driver_log(
        &self,
        program: &Path,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> (Run, Vec<Value>) {
        let log = tempfile::NamedTempFile::new().unwrap();
        let run = self.record_with(|run| {
            run.env("SOFT_GPU_LOG", log.path()).envs(variables.iter().copied()).arg(program).args(arguments)
        });
        (run, read_driver_log(log.path()))
    }
}

pub fn read_driver_log(path: &Path) -> Vec<Value> {
    json_lines(&fs::read_to_string(path).unwrap()).as_array().unwrap().clone()
}

/// What the driver held at the end, and at most.
pub fn driver_bytes(log: &[Value]) -> (i64, i64) {
    let changes = log.iter().filter(|line| line["type"] != "mapped" && line["type"] != "imported").map(|line| {
        let is_release = ["Free", "Destroy"].iter().any(|word| line["call"].as_str().unwrap().contains(word));
        line["size"].as_i64().unwrap() * if is_release { -1 } else { 1 }
    });
    changes.fold((0, 0), |(held, most), change| (held + change, most.max(held + change)))
}
