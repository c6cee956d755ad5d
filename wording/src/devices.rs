//! What a device's figures do not say by themselves: memory that is mirrored, and what may be in the unexplained bytes.

use crate::{processes, size};
use syclscope_proto::v1::{Device, Process};

/// Less than this is not worth a remark. Every context of several cards mirrors a few slabs.
const LEAST_BYTES: u64 = 16 << 20;
const NAME_CHARACTERS: usize = 100;

/// How much is resident on other cards too, with the remedy.
pub fn mirrored(process: &Process) -> Option<String> {
    let most = process.devices.iter().max_by_key(|device| device.peak_mirrored_bytes)?;
    let others =
        process.devices.iter().filter(|device| device.peak_mirrored_bytes >= LEAST_BYTES).count().checked_sub(1)?;
    Some(format!(
        "Up to {} of {}{} was also resident on other cards, which can take as much host memory again. Give each card \
         a context of its own, or show the process one card with ZE_AFFINITY_MASK.",
        size(most.peak_mirrored_bytes),
        processes::space(Some(most.index), false),
        if others > 0 { ", and memory of other devices," } else { "" },
    ))
}

/// What could account for a tenth or more of the device's unexplained bytes.
pub fn unexplained(device: &Device) -> Option<String> {
    let all = device.unexplained_bytes.filter(|&bytes| bytes >= LEAST_BYTES)?;
    let share = |bytes: u64| (bytes >= all / 10).then(|| format!("up to {}", size(bytes.min(all))));
    // Kernels share one scratch space, which is as large as the greediest needs.
    let scratch = device.scratch_kernels.first().and_then(|kernel| {
        let [spill, private] = [kernel.spill_bytes, kernel.private_bytes].map(size);
        let (share, name) = (share(kernel.bytes)?, shortened(&kernel.name));
        Some(format!(
            "{share} of scratch space for the kernel {name} ({spill} spilled and {private} private per thread)"
        ))
    });
    let modules = share(device.module_bytes).map(|share| format!("{share} of compiled kernels"));
    let cache = share(device.driver_cache_bytes).map(|share| {
        format!("{share} that was just freed, which the driver keeps for 10 seconds on Battlemage and later")
    });
    let parts = Vec::from_iter([scratch, modules, cache].into_iter().flatten());
    let place = processes::space(Some(device.index), false);
    (!parts.is_empty()).then(|| format!("The {} unexplained on {place} may include {}.", size(all), parts.join("; ")))
}

fn shortened(name: &str) -> String {
    name.char_indices().nth(NAME_CHARACTERS).map_or_else(|| name.into(), |(end, _)| format!("{}…", &name[..end]))
}
