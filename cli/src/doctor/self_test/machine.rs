//! What a bug report needs to know of the machine. It leaves out the names of the host and the user.

use super::child::Plan;
use crate::doctor::{Check, Subject};
use itertools::Itertools;
use std::fs;

pub fn checks() -> Vec<Check> {
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let user = if nix::unistd::geteuid().is_root() { "as root" } else { "as an ordinary user" };
    vec![Subject("syclscope").ok(format!("{} on Linux {}, {user}", env!("CARGO_PKG_VERSION"), kernel.trim()))]
}

pub fn level_zero(plan: &Plan) -> Check {
    // Intel's driver packs its version as 8 bits of major, 8 of minor and 16 of build number.
    let dotted = |version: &u32| format!("{}.{}.{}", version >> 24, version >> 16 & 0xff, version & 0xffff);
    let drivers = plan.driver_versions.iter().map(dotted).join(" and ");
    Subject("Level Zero").ok(format!("loader {}, driver {drivers}", plan.loader))
}

/// The name of the file that this process has loaded, which has its version.
pub fn loaded_loader() -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mut files = maps.lines().map(syclscope_wording::file_name);
    files.find(|file| file.starts_with("libze_loader")).unwrap_or("unknown").into()
}

/// Such as `xe` or `i915`.
pub fn kernel_driver(pci_address: &str) -> Option<String> {
    let driver = fs::read_link(format!("/sys/bus/pci/devices/{pci_address}/driver")).ok()?;
    Some(driver.file_name()?.to_string_lossy().into())
}
