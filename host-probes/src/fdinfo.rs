//! What the xe and i915 kernel drivers charge to a process.
//!
//! The format is that of the kernel's `Documentation/gpu/drm-usage-stats.rst`. Sizes come from the `drm-total-*`
//! keys rather than `drm-resident-*`, since a buffer is held whether or not it has pages at this moment.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

/// The buffers that one process holds on one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DriverCharge {
    /// Such as `0000:03:00.0`.
    pub pci_address: String,
    /// In the device's own memory, over all its tiles. Always 0 on an integrated GPU.
    pub device_bytes: u64,
    /// `device_bytes` for each tile. Empty if the driver does not report tiles.
    pub tile_bytes: BTreeMap<u32, u64>,
    /// `None` if the driver does not tell.
    pub system_bytes: Option<u64>,
}

/// Reads a `/proc/PID/fdinfo` directory, and returns one entry per device in the order of their addresses.
///
/// What cannot be read is left out: descriptors close and processes end at any time. So is a device whose driver
/// is too old to give memory figures, because unknown is not zero.
pub fn charged(fdinfo_directory: &Path) -> Vec<DriverCharge> {
    let entries = fs::read_dir(fdinfo_directory).into_iter().flatten().flatten();
    let clients = entries.filter_map(|entry| Client::parse(&String::from_utf8_lossy(&fs::read(entry.path()).ok()?)));

    let mut counted = HashSet::new();
    let mut devices = BTreeMap::<String, DriverCharge>::new();
    for Client { id, charge } in clients {
        // Duplicated descriptors show the same client, and an id need only be unique within its device.
        if counted.insert((charge.pci_address.clone(), id)) {
            devices.entry(charge.pci_address.clone()).and_modify(|sum| sum.add(&charge)).or_insert(charge);
        }
    }
    devices.into_values().collect()
}

impl DriverCharge {
    fn add(&mut self, other: &DriverCharge) {
        self.device_bytes = self.device_bytes.saturating_add(other.device_bytes);
        self.system_bytes = self.system_bytes.into_iter().chain(other.system_bytes).reduce(u64::saturating_add);
        for (&tile, &bytes) in &other.tile_bytes {
            let sum = self.tile_bytes.entry(tile).or_default();
            *sum = sum.saturating_add(bytes);
        }
    }

    /// The charge that one line of fdinfo adds. `None` if the line is not the total of a known memory region.
    fn from_line(key: &str, value: &str) -> Option<Self> {
        let (region, bytes) = (Region::parse(key.strip_prefix("drm-total-")?)?, parse_size(value)?);
        // A driver that lists any region omits only the empty ones, so system memory is 0 here and not unknown.
        let nothing = Self { system_bytes: Some(0), ..Self::default() };
        Some(match region {
            Region::Device { tile } => Self { device_bytes: bytes, tile_bytes: [(tile, bytes)].into(), ..nothing },
            Region::System => Self { system_bytes: Some(bytes), ..nothing },
        })
    }
}

/// One `open` of a device.
struct Client {
    id: u64,
    charge: DriverCharge,
}

impl Client {
    fn parse(text: &str) -> Option<Self> {
        let lines = || text.lines().filter_map(|line| line.split_once(':')).map(|(key, value)| (key, value.trim()));
        let value_of = |wanted| lines().find_map(|(key, value)| (key == wanted).then_some(value));
        if !matches!(value_of("drm-driver")?, "xe" | "i915") {
            return None;
        }
        let mut parts = lines().filter_map(|(key, value)| DriverCharge::from_line(key, value));
        let mut charge = DriverCharge { pci_address: value_of("drm-pdev")?.to_owned(), ..parts.next()? };
        parts.for_each(|part| charge.add(&part));
        Some(Self { id: value_of("drm-client-id")?.parse().ok()?, charge })
    }
}

enum Region {
    Device { tile: u32 },
    System,
}

impl Region {
    /// xe has `vramN`, `system` and `gtt` (system memory that the GPU can reach); i915 has `localN` and `systemN`.
    /// The `stolen` regions are the driver's own, and xe's `drm-total-cycles-*` keys are not memory at all.
    fn parse(name: &str) -> Option<Self> {
        let kind = name.trim_end_matches(|character: char| character.is_ascii_digit());
        match kind {
            "vram" | "local" => Some(Self::Device { tile: name[kind.len()..].parse().unwrap_or(0) }),
            "system" | "gtt" => Some(Self::System),
            _ => None,
        }
    }
}

fn parse_size(value: &str) -> Option<u64> {
    let (number, unit) = value.split_once(' ').unwrap_or((value, ""));
    let unit_bytes = match unit {
        "" => 1,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(unit_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: u64 = 1 << 10;
    const MIB: u64 = 1 << 20;

    fn read_with_tiles(fixture: &str) -> Vec<DriverCharge> {
        charged(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(fixture))
    }

    fn read(fixture: &str) -> Vec<DriverCharge> {
        let without_tiles = |charge| DriverCharge { tile_bytes: BTreeMap::new(), ..charge };
        read_with_tiles(fixture).into_iter().map(without_tiles).collect()
    }

    fn charge(pci_address: &str, device_bytes: u64, system_bytes: u64) -> DriverCharge {
        DriverCharge {
            pci_address: pci_address.to_owned(),
            device_bytes,
            system_bytes: Some(system_bytes),
            ..Default::default()
        }
    }

    #[test]
    fn xe_sums_tiles_and_takes_gtt_for_system_memory() {
        assert_eq!(read("xe"), [charge("0000:03:00.0", 300 * MIB + 640 * KIB, 512 + 260 * KIB)]);
        assert_eq!(read_with_tiles("xe")[0].tile_bytes, [(0, 300 * MIB), (1, 640 * KIB)].into());
    }

    #[test]
    fn i915_has_its_own_region_names() {
        assert_eq!(read("i915"), [charge("0000:4d:00.0", 5120 * MIB, 1028 * KIB)]);
    }

    #[test]
    fn each_client_of_each_device_counts_once() {
        assert_eq!(read("clients"), [charge("0000:03:00.0", 11 * MIB, 0), charge("0000:04:00.0", 100 * MIB, 0)]);
    }

    /// A plain file, another driver, an i915 without memory keys, and a file that is gone once it is listed.
    #[test]
    fn descriptors_without_figures_are_left_out() {
        assert_eq!(read("foreign"), []);
    }

    #[test]
    fn a_process_that_is_gone_has_no_charges() {
        assert_eq!(read("absent"), []);
    }

    #[test]
    fn malformed_sizes_are_not_guessed() {
        for value in ["", "-1", "3 pages", "18446744073709551615 MiB"] {
            assert_eq!(parse_size(value), None, "{value:?}");
        }
    }
}
