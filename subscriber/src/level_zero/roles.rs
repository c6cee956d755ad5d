//! What each Level Zero function does, and the positions of the arguments that we read.

use super::actions::Action;
use level_zero_sys::{CORE_TABLES, Function};
use std::sync::LazyLock;
use syclscope_proto::v1::{MemoryKind, ObjectKind};

/// The functions that a driver returns from `zeDriverGetExtensionFunctionAddress`. Calls to them bypass the loader.
pub const EXTENSIONS: [&str; 17] = [
    "zexCounterBasedEventCreate",
    "zexCounterBasedEventCreate2",
    "zeEventCounterBasedCreate",
    "zeGraphCreateExp",
    "zeGraphCreateExt",
    "zeGraphDestroyExp",
    "zeGraphDestroyExt",
    "zeCommandListEndGraphCaptureExp",
    "zeCommandListEndGraphCaptureExt",
    "zeCommandListInstantiateGraphExp",
    "zeGraphInstantiateExt",
    "zeExecutableGraphDestroyExp",
    "zeExecutableGraphDestroyExt",
    "zexMemGetIpcHandles",
    "zexMemOpenIpcHandles",
    "zexDriverImportExternalPointer",
    "zexDriverReleaseImportedPointer",
];

/// Functions are numbered with the core ones first.
pub const CORE: usize = Function::ALL.len();
pub const FUNCTIONS: usize = CORE + EXTENSIONS.len();

/// The numbers are positions among the call's words.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The alignment is the word after `size`. Word `made` points to where the call puts the address.
    Alloc {
        kind: MemoryKind,
        size: usize,
        device: Option<usize>,
        made: usize,
    },
    Free {
        address: usize,
    },
    /// The new object's parent is word 0. Word `made` points to where the call puts the handle.
    Create {
        kind: ObjectKind,
        device: Option<usize>,
        made: usize,
    },
    /// An image that shares another's memory.
    CreateView,
    Destroy {
        kind: ObjectKind,
        handle: usize,
    },
    Map,
    Unmap,
    Export {
        handle: usize,
    },
    /// Makes an array of handles, one for each tile, or only counts them.
    ExportTiles,
    Import,
    /// Opens an array of handles from `ExportTiles` as one allocation.
    ImportTiles,
    CloseImport,
    Residency {
        is_resident: bool,
    },
    /// A query about the device in word 0.
    AskDevice,
    FindExtension,
    /// Returns a handle, not a result.
    GetDefaultContext,
    Other,
}

pub fn name(function: usize) -> &'static str {
    Function::ALL.get(function).map_or_else(|| EXTENSIONS[function - CORE], |core| core.name())
}

#[inline]
pub fn role(function: usize) -> Role {
    static ROLES: LazyLock<[Role; FUNCTIONS]> =
        LazyLock::new(|| std::array::from_fn(|function| role_of(name(function))));
    ROLES[function]
}

/// What the function does to the device's work, and how many words it takes.
#[inline]
pub fn action(function: usize) -> Option<(Action, usize)> {
    static ACTIONS: LazyLock<Vec<Option<(Action, usize)>>> = LazyLock::new(|| {
        let words = CORE_TABLES.iter().flat_map(|table| table.slots).map(|slot| slot.words.into());
        let words = words.chain([super::WORDS; EXTENSIONS.len()]);
        words.enumerate().map(|(function, words)| Some((Action::of(name(function))?, words))).collect()
    });
    ACTIONS[function]
}

fn role_of(name: &str) -> Role {
    use ObjectKind::*;
    let create = |kind, device, made| Role::Create { kind, device, made };
    let destroy = |kind| Role::Destroy { kind, handle: 0 };
    match name {
        "zeMemAllocDevice" => Role::Alloc { kind: MemoryKind::Device, size: 2, device: Some(4), made: 5 },
        "zeMemAllocShared" => Role::Alloc { kind: MemoryKind::Shared, size: 3, device: Some(5), made: 6 },
        "zeMemAllocHost" => Role::Alloc { kind: MemoryKind::Host, size: 2, device: None, made: 4 },
        "zeMemFree" => Role::Free { address: 1 },
        "zeMemFreeExt" => Role::Free { address: 2 },
        "zeVirtualMemMap" => Role::Map,
        "zeVirtualMemUnmap" | "zeVirtualMemFree" => Role::Unmap,
        "zeMemGetIpcHandle" => Role::Export { handle: 2 },
        "zeMemGetIpcHandleWithProperties" => Role::Export { handle: 3 },
        "zeMemOpenIpcHandle" => Role::Import,
        "zexMemGetIpcHandles" => Role::ExportTiles,
        "zexMemOpenIpcHandles" => Role::ImportTiles,
        "zeMemCloseIpcHandle" => Role::CloseImport,
        "zeContextMakeMemoryResident" => Role::Residency { is_resident: true },
        "zeContextEvictMemory" => Role::Residency { is_resident: false },

        "zeContextCreate" => create(Context, None, 2),
        "zeContextCreateEx" => create(Context, None, 4),
        "zeCommandQueueCreate" => create(Queue, Some(1), 3),
        "zeCommandListCreate" | "zeCommandListCreateImmediate" => create(CommandList, Some(1), 3),
        "zeCommandListCreateCloneExp" => create(CommandList, None, 1),
        "zeEventPoolCreate" => create(EventPool, None, 4),
        "zeEventCreate" => create(Event, None, 2),
        "zeEventCounterBasedCreate" | "zexCounterBasedEventCreate2" => create(Event, Some(1), 3),
        "zexCounterBasedEventCreate" => create(Event, Some(1), 6),
        "zeFenceCreate" => create(Fence, None, 2),
        "zeModuleCreate" => create(Module, Some(1), 3),
        "zeKernelCreate" => create(Kernel, None, 2),
        "zeImageCreate" => create(Image, Some(1), 3),
        "zeImageViewCreateExt" | "zeImageViewCreateExp" => Role::CreateView,
        "zeSamplerCreate" => create(Sampler, Some(1), 3),
        "zePhysicalMemCreate" => create(PhysicalMemory, Some(1), 3),
        "zeGraphCreateExp" | "zeCommandListEndGraphCaptureExp" => create(Graph, None, 1),
        "zeGraphCreateExt" | "zeCommandListEndGraphCaptureExt" => create(Graph, None, 2),
        "zeCommandListInstantiateGraphExp" => create(ExecutableGraph, None, 1),
        "zeGraphInstantiateExt" => create(ExecutableGraph, None, 2),

        "zeContextDestroy" => destroy(Context),
        "zeCommandQueueDestroy" => destroy(Queue),
        "zeCommandListDestroy" => destroy(CommandList),
        "zeEventPoolDestroy" => destroy(EventPool),
        "zeEventDestroy" => destroy(Event),
        "zeFenceDestroy" => destroy(Fence),
        "zeModuleDestroy" => destroy(Module),
        "zeKernelDestroy" => destroy(Kernel),
        "zeImageDestroy" => destroy(Image),
        "zeSamplerDestroy" => destroy(Sampler),
        "zePhysicalMemDestroy" => Role::Destroy { kind: PhysicalMemory, handle: 1 },
        "zeGraphDestroyExp" | "zeGraphDestroyExt" => destroy(Graph),
        "zeExecutableGraphDestroyExp" | "zeExecutableGraphDestroyExt" => destroy(ExecutableGraph),

        "zeDriverGetExtensionFunctionAddress" => Role::FindExtension,
        "zeDriverGetDefaultContext" => Role::GetDefaultContext,
        _ if name.starts_with("zeDeviceGet") && name != "zeDeviceGet" => Role::AskDevice,
        _ => Role::Other,
    }
}
