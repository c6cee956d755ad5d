//! Every metric, defined once for both exporters. `docs/monitoring.md` describes them to users.

/// Whose labels a series has besides its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A process's. It ages out with the process.
    Process,
    /// An executable's name. It keeps rising as processes come and go.
    Program,
    Node,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Gauge(Merge),
    Counter,
    /// With the upper bounds of its buckets, as powers of two.
    Histogram(&'static [u32]),
}

/// What two readings come to when they have the same labels.
#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    Sum,
    Least,
    Most,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Things,
    Bytes,
    BytesPerSecond,
    ThingsPerSecond,
    /// Exported as seconds.
    Micros,
}

pub struct Definition {
    pub name: &'static str,
    pub scope: Scope,
    pub kind: Kind,
    pub unit: Unit,
    pub help: &'static str,
}

impl Unit {
    pub fn export(self, number: f64) -> f64 {
        if self == Self::Micros { number / 1e6 } else { number }
    }

    pub fn ucum(self) -> &'static str {
        match self {
            Self::Things => "",
            Self::Bytes => "By",
            Self::BytesPerSecond => "By/s",
            Self::ThingsPerSecond => "{thing}/s",
            Self::Micros => "s",
        }
    }
}

impl Definition {
    /// The powers of two that bound a histogram's buckets. Other kinds have none.
    pub fn powers(&self) -> &'static [u32] {
        if let Kind::Histogram(powers) = self.kind { powers } else { &[] }
    }

    /// The same bounds, as they are exported.
    pub fn bounds(&self) -> impl Iterator<Item = f64> {
        self.powers().iter().map(|power| self.unit.export((1u64 << power) as f64))
    }
}

macro_rules! metrics {
    ($($scope:ident { $($metric:ident $name:literal $unit:ident $kind:expr, $help:literal;)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Metric { $($($metric,)*)* }

        impl Metric {
            pub const ALL: &[Self] = &[$($(Self::$metric,)*)*];

            pub fn definition(self) -> &'static Definition {
                match self {
                    $($(Self::$metric => &Definition {
                        name: concat!("syclscope_", $name),
                        scope: Scope::$scope,
                        kind: $kind,
                        unit: Unit::$unit,
                        help: $help,
                    },)*)*
                }
            }
        }
    };
}

const SUM: Kind = Kind::Gauge(Merge::Sum);
const LEAST: Kind = Kind::Gauge(Merge::Least);
const MOST: Kind = Kind::Gauge(Merge::Most);
const COUNTER: Kind = Kind::Counter;
/// 64 B to 64 GiB.
const SIZES: Kind = Kind::Histogram(&[6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36]);
/// 16 µs to nearly 5 hours.
const LIFETIMES: Kind = Kind::Histogram(&[4, 7, 10, 13, 16, 19, 22, 25, 28, 31, 34]);

metrics! {
    Process {
        Live "live_bytes" Bytes SUM, "Bytes that a process holds now.";
        Peak "peak_bytes" Bytes MOST, "The most that a process has held at once on one device.";
        HostPeak "host_peak_bytes" Bytes MOST, "The most pinned host memory that a process has held at once.";
        Mirrored "mirrored_bytes" Bytes SUM, "Bytes of a process that are resident on another card too.";
        Tensors "tensor_bytes" Bytes SUM, "Bytes in PyTorch's tensors.";
        TensorPeak "tensor_peak_bytes" Bytes MOST, "The most bytes that PyTorch's tensors have had at once.";
        IdleCache "idle_cache_bytes" Bytes SUM, "Bytes that PyTorch's cache keeps and no tensor has.";
        Reserved "reserved_bytes" Bytes SUM, "Bytes that a process has from Level Zero or in its own pools.";
        Driver "driver_bytes" Bytes SUM, "Bytes that the kernel driver charges to a process.";
        Unexplained "unexplained_bytes" Bytes SUM, "Bytes that the driver charges beyond the reserved ones.";
        Pinned "pinned_bytes" Bytes SUM, "Bytes that a process has freed and another has open.";
        Killed "killed_bytes" Bytes SUM, "Bytes that a process held when it was killed.";
        Buffers "buffers" Things SUM, "Buffers that a process has now, without views.";
        Handles "handles" Things SUM, "Runtime and Level Zero objects that a process has now.";
        Graphs "graphs" Things SUM, "Executable graphs that a process has now.";
        GraphBytes "graph_owned_bytes" Bytes SUM, "Bytes that a process's graphs have allocated for themselves.";
        DeviceOfProcess "process_device_info" Things MOST, "Which card a process's device is. Always 1.";
        CallSite "call_site_live_bytes" Bytes SUM, "Bytes that a process holds from each of its largest call sites.";
        CallSiteAtPeak "call_site_peak_bytes" Bytes MOST, "Bytes that each of the largest call sites held at a device's peak.";
        Growth "growth_bytes_per_second" BytesPerSecond SUM, "How fast the memory from a call site keeps rising.";
        HandleGrowth "growth_handles_per_second" ThingsPerSecond SUM, "How fast the objects from a call site keep rising.";
        TimeToFull "time_to_full_seconds" Micros LEAST, "How long until a call site's growth fills the device.";
        FindingCases "finding_cases" Things SUM, "The allocations, calls or objects that a finding is about.";
        FindingBytes "finding_bytes" Bytes SUM, "The bytes that a finding is about.";
        ProcessAllocations "process_allocations_total" Things COUNTER, "Allocations that a process has made.";
        ProcessFailures "process_failed_allocations_total" Things COUNTER, "Allocations of a process that failed.";
        ProcessTransferred "process_transferred_bytes_total" Bytes COUNTER, "Bytes that a process has filled or copied.";
        ProcessDropped "process_dropped_events_total" Things COUNTER, "Events of a process that are known to be lost.";
    }
    Program {
        Allocations "allocations_total" Things COUNTER, "Allocations that succeeded.";
        Frees "frees_total" Things COUNTER, "Allocations that were freed.";
        FailedAllocations "failed_allocations_total" Things COUNTER, "Allocations that failed.";
        FailedFrees "failed_frees_total" Things COUNTER, "Frees that the runtime refused.";
        Sizes "allocation_size_bytes" Bytes SIZES, "The sizes that allocations asked for.";
        Lifetimes "allocation_lifetime_seconds" Micros LIFETIMES, "How long the freed allocations lived.";
        BuffersCreated "buffers_created_total" Things COUNTER, "Buffers constructed, without views.";
        BufferViews "buffer_views_total" Things COUNTER, "Sub-buffers and reinterpreted buffers constructed.";
        BuffersDestroyed "buffers_destroyed_total" Things COUNTER, "Buffers destroyed.";
        HandlesCreated "handles_created_total" Things COUNTER, "Runtime and Level Zero objects made.";
        GraphsCreated "graphs_created_total" Things COUNTER, "Executable graphs made.";
        GraphReplays "graph_replays_total" Things COUNTER, "Replays of graphs.";
        Transfers "transfers_total" Things COUNTER, "Fills and copies submitted.";
        Transferred "transferred_bytes_total" Bytes COUNTER, "Bytes of the fills and copies submitted.";
        Findings "findings_total" Things COUNTER, "Findings, each counted once for its process and stack.";
        Events "events_total" Things COUNTER, "Events recorded.";
        Dropped "dropped_events_total" Things COUNTER, "Events known to be lost.";
    }
    Node {
        DeviceUsed "device_used_bytes" Bytes MOST, "Bytes in use on a device, by anybody.";
        DeviceSize "device_memory_bytes" Bytes MOST, "The size of a device's memory.";
        DeviceUnexplained "device_unexplained_bytes" Bytes MOST, "Bytes in use that no recorded process accounts for.";
        Processes "processes" Things SUM, "Processes in the recording.";
        NodeAllocations "collector_allocations_total" Things COUNTER, "Allocations of all processes.";
        NodeEvents "collector_events_total" Things COUNTER, "Events of all processes.";
        NodeDropped "collector_dropped_events_total" Things COUNTER, "Events of all processes known to be lost.";
        NodeEnded "collector_ended_processes_total" Things COUNTER, "Processes that have ended.";
        Overflow "collector_overflow_processes" Things SUM, "Open processes that have no series of their own.";
        Stored "collector_stored_bytes" Bytes SUM, "The size of the recording.";
        Removed "collector_removed_bytes_total" Bytes COUNTER, "Bytes that retention has removed.";
        Damaged "collector_damaged_bytes" Bytes SUM, "Bytes of the log files that were found torn or damaged.";
        StoreFailures "collector_store_failures_total" Things COUNTER, "Writes to the log files that failed.";
        Refusals "collector_refusals_total" Things COUNTER, "Requests that were past a limit, or not allowed.";
        Cpu "collector_cpu_seconds_total" Micros COUNTER, "The collector's user and system time.";
        Resident "collector_resident_bytes" Bytes SUM, "The collector's resident memory.";
        Started "collector_start_time_seconds" Micros SUM, "When the collector started, in Unix time.";
        Restricted "scrape_restricted" Things SUM, "1 if this scraper is not shown all users' processes.";
        Info "collector_info" Things SUM, "Always 1.";
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_metric() {
        let manual = include_str!("../../docs/monitoring.md");
        for name in Metric::ALL.iter().map(|metric| metric.definition().name) {
            assert!(manual.contains(&format!("`{}`", name.trim_start_matches("syclscope_"))), "{name} is missing");
        }
    }
}
