//! What memory is for, and PyTorch's cache, in words.

use crate::{file_name, processes, size};
use syclscope_proto::v1::{Failure, Process, Purpose, TensorFailure};

/// `activations 80 MiB, parameters 12 MiB`
pub fn purposes<'a>(all: impl IntoIterator<Item = &'a Purpose>) -> String {
    let one = |purpose: &Purpose| {
        let name = match purpose {
            Purpose { name, .. } if !name.is_empty() => name,
            Purpose { is_tensors: true, .. } => "other tensors",
            Purpose { library, .. } if !library.is_empty() => file_name(library),
            _ => "other memory",
        };
        format!("{name} {}", size(purpose.bytes))
    };
    Vec::from_iter(all.into_iter().map(one)).join(", ")
}

/// What `torch.xpu.max_memory_allocated` and `max_memory_reserved` would say of the device that had the most.
pub fn caches(process: &Process) -> Option<String> {
    let all = Vec::from_iter(process.devices.iter().filter_map(|device| Some((device.index, device.tensors?))));
    let (index, cache) = all.iter().max_by_key(|(_, cache)| cache.peak_bytes)?;
    let place = if all.len() > 1 { format!(" on device {index}, which had the most") } else { String::new() };
    Some(format!(
        "peak {} in tensors, {} in its cache's segments{place}",
        size(cache.peak_bytes),
        size(cache.peak_reserved_bytes)
    ))
}

/// The error, and then every layer that had a share of the device, from the tensors down.
pub(crate) fn of_failure(failure: &Failure, cache: &TensorFailure, process: &Process) -> String {
    let place = processes::space_in_full(process, failure.device, false);
    let total = failure.device_total_bytes.map(|total| format!(" of {}", size(total))).unwrap_or_default();
    let cause = match cache.over_fraction {
        true => format!("over PyTorch's own limit for {place}"),
        false if failure.over_limit => format!("too much for one allocation in {place}{total}"),
        false => format!("when {place}{total} was full"),
    };
    let listed = |is_tensors| {
        let some = Vec::from_iter(failure.purposes.iter().filter(|it| it.is_tensors == is_tensors));
        let has_names = some.iter().any(|it| !it.name.is_empty() || !it.library.is_empty());
        if has_names { format!(" ({})", purposes(some)) } else { String::new() }
    };
    let own = failure.live_bytes.saturating_add(failure.idle_bytes);
    let charged = own.saturating_add(cache.unexplained_bytes.unwrap_or(0));
    let others = failure.device_used_bytes.map(|used| used.saturating_sub(charged));
    let for_others = if cache.unexplained_bytes.is_some() {
        "for other processes"
    } else {
        "for the driver and for other processes"
    };
    let lower_layers = [
        (Some(failure.live_bytes.saturating_sub(cache.tensor_bytes)), format!("beside PyTorch{}", listed(false))),
        (Some(failure.idle_bytes.saturating_sub(cache.idle_cache_bytes)), "idle in the runtime's pools".into()),
        (cache.unexplained_bytes, "for the driver".into()),
        (others, for_others.into()),
    ];
    let lower_layers = lower_layers.into_iter().filter_map(|(bytes, what)| Some((bytes.filter(|&it| it > 0)?, what)));
    format!(
        "torch.OutOfMemoryError for {}, {cause}. It had {} in tensors{}, {} idle in PyTorch's cache{}",
        size(failure.bytes),
        size(cache.tensor_bytes),
        listed(true),
        size(cache.idle_cache_bytes),
        String::from_iter(lower_layers.map(|(bytes, what)| format!(", {} {what}", size(bytes)))),
    )
}
