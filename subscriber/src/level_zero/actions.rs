//! What each Level Zero function does to the device's work. The numbers are positions among the call's words.

use syclscope_proto::work::command::{ADVISE, PREFETCH};
use syclscope_proto::work::wait::{DEVICE, EVENT, QUEUE};

/// A call that submits work takes its command list first. Unless a variant says otherwise, its last three arguments are
/// the event to signal, the number of events to wait for, and their array.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Launch,
    /// A launch that passes the kernel's arguments without their sizes, so they cannot be read.
    LaunchUnread,
    LaunchMany,
    /// The size is the word after `source`.
    Copy {
        source: usize,
    },
    CopyRegion,
    Fill,
    ImageCopy {
        memory: usize,
    },
    Timestamps {
        memory: usize,
    },
    /// `kind` is one of [`command`](syclscope_proto::work::command). The call has no events, and the size is the word
    /// after `memory`.
    Hint {
        kind: u64,
        memory: usize,
    },
    Barrier,
    /// A command that waits for earlier work.
    Marker,
    /// Signals the event in word 1, and has no events to wait for.
    Signal,
    /// Makes later work wait for some events, and signals none.
    WaitOnDevice,
    HostFunction,
    /// Work that may use any memory.
    Opaque,
    /// Gives command lists to a queue, with a fence.
    Execute,
    /// Gives command lists to an immediate command list.
    AppendLists,

    SetArgument,
    /// A wait or a poll on the host. `scope` is one of [`wait`](syclscope_proto::work::wait).
    Wait {
        scope: u64,
        may_block: bool,
    },
    ResetList,
    UpdateList,
    Reserve,
    ImportHostMemory,
    RemoveRange,
}

impl Action {
    pub fn is_work(self) -> bool {
        use Action::*;
        !matches!(self, SetArgument | Wait { .. } | ResetList | UpdateList | Reserve | ImportHostMemory | RemoveRange)
    }

    pub fn of(function: &str) -> Option<Self> {
        use Action::*;
        Some(match function.strip_prefix("zeCommandListAppend").unwrap_or(function) {
            "LaunchKernel" | "LaunchKernelWithParameters" | "LaunchCooperativeKernel" | "LaunchKernelIndirect" => {
                Launch
            }
            "LaunchKernelWithArguments" => LaunchUnread,
            "LaunchMultipleKernelsIndirect" => LaunchMany,
            "MemoryCopy" | "MemoryCopyWithParameters" => Copy { source: 2 },
            "MemoryCopyFromContext" => Copy { source: 3 },
            "MemoryCopyRegion" => CopyRegion,
            "MemoryFill" | "MemoryFillWithParameters" => Fill,
            "ImageCopyToMemory" | "ImageCopyToMemoryExt" => ImageCopy { memory: 1 },
            "ImageCopyFromMemory" | "ImageCopyFromMemoryExt" => ImageCopy { memory: 2 },
            "WriteGlobalTimestamp" => Timestamps { memory: 1 },
            "QueryKernelTimestamps" => Timestamps { memory: 3 },
            "MemoryPrefetch" => Hint { kind: PREFETCH, memory: 1 },
            "MemAdvise" => Hint { kind: ADVISE, memory: 2 },
            "Barrier" | "MemoryRangesBarrier" | "WaitExternalSemaphoreExt" => Barrier,
            "SignalExternalSemaphoreExt" => Marker,
            "SignalEvent" => Signal,
            "WaitOnEvents" => WaitOnDevice,
            "HostFunction" => HostFunction,
            "ImageCopy" | "ImageCopyRegion" | "GraphExt" => Opaque,
            "zeCommandQueueExecuteCommandLists" => Execute,
            "zeCommandListImmediateAppendCommandListsExp"
            | "zeCommandListImmediateAppendCommandListsWithParameters" => AppendLists,

            "zeKernelSetArgumentValue" => SetArgument,
            "zeEventHostSynchronize" | "zeFenceHostSynchronize" => Wait { scope: EVENT, may_block: true },
            "zeEventQueryStatus" | "zeFenceQueryStatus" | "zeEventQueryKernelTimestamp" => {
                Wait { scope: EVENT, may_block: false }
            }
            "zeCommandQueueSynchronize" | "zeCommandListHostSynchronize" => Wait { scope: QUEUE, may_block: true },
            "zeDeviceSynchronize" => Wait { scope: DEVICE, may_block: true },
            "zeCommandListReset" => ResetList,
            "zeCommandListUpdateMutableCommandsExp" | "zeCommandListUpdateMutableCommandKernelsExp" => UpdateList,
            "zeVirtualMemReserve" => Reserve,
            "zexDriverImportExternalPointer" => ImportHostMemory,
            "zeVirtualMemFree" | "zexDriverReleaseImportedPointer" => RemoveRange,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Action::{self, *};
    use level_zero_sys::Function;
    use syclscope_tests::Component;

    /// The arguments that are read, each with a part of the name that it has in the header.
    fn expected(action: Action, count: usize) -> Vec<(usize, &'static str)> {
        let mut read = match action {
            Launch | LaunchUnread => vec![(1, "hKernel")],
            Copy { source } => vec![(1, "dstptr"), (source, "srcptr"), (source + 1, "size")],
            CopyRegion => vec![(1, "dstptr"), (2, "dstRegion"), (5, "srcptr")],
            Fill => vec![(1, "ptr"), (4, "size")],
            ImageCopy { memory } | Timestamps { memory } => vec![(memory, "ptr")],
            AppendLists => vec![(1, "numCommandLists"), (2, "phCommandLists")],
            LaunchMany | Barrier | Marker | HostFunction | Opaque => vec![],
            Hint { memory, .. } => return vec![(memory, "ptr"), (memory + 1, "size")],
            Signal => return vec![(1, "hEvent")],
            WaitOnDevice => return vec![(1, "numEvents"), (2, "phEvents")],
            Execute => return vec![(1, "numCommandLists"), (2, "phCommandLists"), (3, "hFence")],
            SetArgument => return vec![(1, "argIndex"), (2, "argSize"), (3, "pArgValue")],
            Wait { may_block: true, .. } if count > 1 => return vec![(1, "timeout")],
            Reserve => return vec![(2, "size"), (3, "pptr")],
            RemoveRange => return vec![(1, "ptr")],
            Wait { .. } | ResetList | UpdateList | ImportHostMemory => return vec![],
        };
        read.extend([(count - 3, "hSignalEvent"), (count - 2, "numWaitEvents"), (count - 1, "phWaitEvents")]);
        read
    }

    /// Intel's driver comes with the newest headers.
    #[test]
    fn the_positions_are_those_of_the_header() {
        let Some(prefix) = Component::INTEL_DRIVER.available() else { return };
        let header = std::fs::read_to_string(prefix.join("usr/include/level_zero/ze_api.h")).unwrap();
        let code = String::from_iter(header.lines().map(|line| line.split("//").next().unwrap()));
        for name in Function::ALL.iter().map(|function| function.name()) {
            let Some(action) = Action::of(name) else {
                assert!(!name.starts_with("zeCommandListAppend") || name.ends_with("EventReset"), "{name}");
                continue;
            };
            let declaration = code.split_once(&format!("ZE_APICALL{name}(")).expect(name).1.split_once(')').unwrap().0;
            let arguments = Vec::from_iter(declaration.split(',').map(str::trim));
            for (position, part) in expected(action, arguments.len()) {
                assert!(arguments[position].ends_with(part), "{name}: {position} is {}", arguments[position]);
            }
        }
    }
}
