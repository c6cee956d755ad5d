//! The UR calls that make objects or submit work, and the arguments of theirs that we read.
//!
//! A row is the function's id, its name, the releases that have it, its role, and then for each
//! argument: what it is to us, its position, and its name. A test holds each row to `ur_api.h`.

use super::plan::{Role::*, Row, Slot};
use syclscope_proto::v1::MemoryKind::{Device, Host, Shared};
use syclscope_proto::v1::ObjectKind::*;
use syclscope_runtime_detection::Release::{self, *};

const OLDEST: Release = V2025_0;
const NEWEST: Release = V2026_2;

macro_rules! releases {
    (ALL) => {
        OLDEST..=NEWEST
    };
    ([$only:ident]) => {
        $only..=$only
    };
    ([$first:ident..]) => {
        $first..=NEWEST
    };
    ([..=$last:ident]) => {
        OLDEST..=$last
    };
    ([$first:ident..=$last:ident]) => {
        $first..=$last
    };
}

macro_rules! rows {
    ($($id:literal $name:ident $releases:tt $role:expr => $($slot:ident $position:literal $argument:ident),*;)*) => {
        &[$(Row {
            id: $id,
            #[cfg(test)]
            name: stringify!($name),
            releases: releases!($releases),
            role: $role,
            arguments: &[$((Slot::$slot, $position, stringify!($argument))),*],
        }),*]
    };
}

pub const ROWS: &[Row] = rows! {
    1 context_create ALL Create(Context) => Made 3 phContext;
    2 context_retain ALL Retain => Target 0 hContext;
    3 context_release ALL Release => Target 0 hContext;
    6 context_create_with_native_handle ALL Create(Context) => Made 5 phContext;
    17 enqueue_kernel_launch [..=V2025_2] Work => Target 0 hQueue, Event 8 phEvent;
    17 enqueue_kernel_launch [V2025_3] Work => Target 0 hQueue, Event 10 phEvent;
    17 enqueue_kernel_launch [V2026_0..=V2026_1] Work => Target 0 hQueue, Event 9 phEvent;
    18 enqueue_events_wait ALL Work => Target 0 hQueue, Event 3 phEvent;
    19 enqueue_events_wait_with_barrier ALL Work => Target 0 hQueue, Event 3 phEvent;
    20 enqueue_mem_buffer_read ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 5 pDst, Source 1 hBuffer, Size 4 size;
    21 enqueue_mem_buffer_write ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 1 hBuffer, Source 5 pSrc, Size 4 size;
    22 enqueue_mem_buffer_read_rect ALL Transfer =>
        Target 0 hQueue, Event 13 phEvent, Destination 10 pDst, Source 1 hBuffer, Region 5 region;
    23 enqueue_mem_buffer_write_rect ALL Transfer =>
        Target 0 hQueue, Event 13 phEvent, Destination 1 hBuffer, Source 10 pSrc, Region 5 region;
    24 enqueue_mem_buffer_copy ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 2 hBufferDst, Source 1 hBufferSrc, Size 5 size;
    25 enqueue_mem_buffer_copy_rect ALL Transfer =>
        Target 0 hQueue, Event 12 phEvent, Destination 2 hBufferDst, Source 1 hBufferSrc, Region 5 region;
    26 enqueue_mem_buffer_fill ALL Transfer => Target 0 hQueue, Event 8 phEvent, Destination 1 hBuffer, Size 5 size;
    27 enqueue_mem_image_read ALL Transfer =>
        Target 0 hQueue, Event 10 phEvent, Destination 7 pDst, Source 1 hImage, Region 4 region;
    28 enqueue_mem_image_write ALL Transfer =>
        Target 0 hQueue, Event 10 phEvent, Destination 1 hImage, Source 7 pSrc, Region 4 region;
    29 enqueue_mem_image_copy ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 2 hImageDst, Source 1 hImageSrc, Region 5 region;
    30 enqueue_mem_buffer_map ALL Work => Target 0 hQueue, Event 8 phEvent;
    31 enqueue_mem_unmap ALL Work => Target 0 hQueue, Event 5 phEvent;
    32 enqueue_usm_fill ALL Transfer => Target 0 hQueue, Event 7 phEvent, Destination 1 pMem, Size 4 size;
    33 enqueue_usm_memcpy ALL Transfer =>
        Target 0 hQueue, Event 7 phEvent, Destination 2 pDst, Source 3 pSrc, Size 4 size;
    34 enqueue_usm_prefetch ALL Work => Target 0 hQueue, Event 6 phEvent;
    35 enqueue_usm_advise ALL Work => Target 0 hQueue, Event 4 phEvent;
    38 enqueue_device_global_variable_write ALL Work => Target 0 hQueue, Event 9 phEvent;
    39 enqueue_device_global_variable_read ALL Work => Target 0 hQueue, Event 9 phEvent;
    43 event_retain ALL Retain => Target 0 hEvent;
    44 event_release ALL ReleaseEvent => Target 0 hEvent;
    46 event_create_with_native_handle ALL Create(Event) => Made 3 phEvent, Target 1 hContext;
    48 kernel_create ALL Create(Kernel) => Made 2 phKernel, Target 0 hProgram;
    54 kernel_retain ALL Retain => Target 0 hKernel;
    55 kernel_release ALL Release => Target 0 hKernel;
    // Earlier releases do not say which graph an update changes, so its pointers could not be trusted.
    56 kernel_set_arg_pointer [V2025_2..=V2026_1] PointerArgument => Source 3 pArgValue;
    62 kernel_create_with_native_handle ALL Create(Kernel) => Made 4 phKernel, Target 1 hContext;
    69 enqueue_read_host_pipe ALL Work => Target 0 hQueue, Event 8 phEvent;
    78 program_create_with_il ALL Create(Module) => Made 4 phProgram, Target 0 hContext;
    79 program_create_with_binary [V2025_0] Create(Module) => Made 5 phProgram, Target 0 hContext;
    79 program_create_with_binary [V2025_1..] Create(Module) => Made 6 phProgram, Target 0 hContext;
    82 program_link ALL Create(Module) => Made 4 phProgram, Target 0 hContext;
    83 program_retain ALL Retain => Target 0 hProgram;
    84 program_release ALL Release => Target 0 hProgram;
    90 program_create_with_native_handle ALL Create(Module) => Made 3 phProgram, Target 1 hContext;
    92 queue_create ALL Create(Queue) => Made 3 phQueue, Target 0 hContext, Device 1 hDevice;
    93 queue_retain ALL Retain => Target 0 hQueue;
    94 queue_release ALL Release => Target 0 hQueue;
    96 queue_create_with_native_handle ALL Create(Queue) => Made 4 phQueue, Target 1 hContext, Device 2 hDevice;
    101 sampler_create ALL Create(Sampler) => Made 2 phSampler, Target 0 hContext;
    102 sampler_retain ALL Retain => Target 0 hSampler;
    103 sampler_release ALL Release => Target 0 hSampler;
    106 sampler_create_with_native_handle ALL Create(Sampler) => Made 3 phSampler, Target 1 hContext;
    112 usm_pool_create ALL Create(Pool) => Made 2 ppPool, Target 0 hContext;
    113 command_buffer_create_exp ALL Create(CommandBuffer) =>
        Made 3 phCommandBuffer, Target 0 hContext, Device 1 hDevice;
    117 enqueue_write_host_pipe ALL Work => Target 0 hQueue, Event 8 phEvent;
    118 usm_pool_retain ALL Retain => Target 0 pPool;
    119 usm_pool_release ALL Release => Target 0 pPool;
    121 command_buffer_retain_exp ALL Retain => Target 0 hCommandBuffer;
    122 command_buffer_release_exp ALL Release => Target 0 hCommandBuffer;
    123 command_buffer_finalize_exp ALL Finalize => Target 0 hCommandBuffer;
    125 command_buffer_append_kernel_launch_exp [V2025_0] Work => Target 0 hCommandBuffer;
    125 command_buffer_append_kernel_launch_exp [V2025_1..] Work => Target 0 hCommandBuffer, Event 13 phEvent;
    128 command_buffer_enqueue_exp [V2025_0] Replay => Target 1 hQueue, Event 4 phEvent, Source 0 hCommandBuffer;
    139 bindless_images_image_copy_exp [..=V2025_3] Work => Target 0 hQueue, Event 11 phEvent;
    139 bindless_images_image_copy_exp [V2026_0..] Work => Target 0 hQueue, Event 12 phEvent;
    148 bindless_images_wait_external_semaphore_exp ALL Work => Target 0 hQueue, Event 6 phEvent;
    149 bindless_images_signal_external_semaphore_exp ALL Work => Target 0 hQueue, Event 6 phEvent;
    151 enqueue_usm_fill_2d ALL Transfer =>
        Target 0 hQueue, Event 9 phEvent, Destination 1 pMem, Size 5 width, Rows 6 height, DestinationPitch 2 pitch;
    152 enqueue_usm_memcpy_2d ALL Transfer =>
        Target 0 hQueue, Event 10 phEvent, Destination 2 pDst, Source 4 pSrc, Size 6 width, Rows 7 height, DestinationPitch 3 dstPitch, SourcePitch 5 srcPitch;
    156 virtual_mem_map ALL Map => Destination 1 pStart, Size 2 size, Source 3 hPhysicalMem, Offset 4 offset;
    157 virtual_mem_unmap ALL Unmap => Destination 1 pStart, Size 2 size;
    160 physical_mem_create ALL Create(PhysicalMemory) => Made 4 phPhysicalMem, Target 0 hContext, Device 1 hDevice;
    161 physical_mem_retain ALL Retain => Target 0 hPhysicalMem;
    162 physical_mem_release ALL Release => Target 0 hPhysicalMem;
    199 program_link_exp [..=V2025_3] Create(Module) => Made 6 phProgram, Target 0 hContext;
    199 program_link_exp [V2026_0..] Create(Module) => Made 7 phProgram, Target 0 hContext;
    203 command_buffer_append_usm_memcpy_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 1 pDst, Source 2 pSrc, Size 3 size;
    204 command_buffer_append_usm_fill_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 1 pMemory, Size 4 size;
    205 command_buffer_append_mem_buffer_copy_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 2 hDstMem, Source 1 hSrcMem, Size 5 size;
    206 command_buffer_append_mem_buffer_write_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 1 hBuffer, Source 4 pSrc, Size 3 size;
    207 command_buffer_append_mem_buffer_read_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 4 pDst, Source 1 hBuffer, Size 3 size;
    208 command_buffer_append_mem_buffer_copy_rect_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 2 hDstMem, Source 1 hSrcMem, Region 5 region;
    209 command_buffer_append_mem_buffer_write_rect_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 1 hBuffer, Source 9 pSrc, Region 4 region;
    210 command_buffer_append_mem_buffer_read_rect_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 9 pDst, Source 1 hBuffer, Region 4 region;
    211 command_buffer_append_mem_buffer_fill_exp [V2025_0] Transfer =>
        Target 0 hCommandBuffer, Destination 1 hBuffer, Size 5 size;
    212 command_buffer_append_usm_prefetch_exp [V2025_0] Work => Target 0 hCommandBuffer;
    213 command_buffer_append_usm_advise_exp [V2025_0] Work => Target 0 hCommandBuffer;
    214 enqueue_cooperative_kernel_launch_exp [..=V2025_2] Work => Target 0 hQueue, Event 8 phEvent;
    220 command_buffer_update_kernel_launch_exp [V2025_2..] Update => Target 0 hCommandBuffer;
    223 enqueue_timestamp_recording_exp ALL Work => Target 0 hQueue, Event 4 phEvent;
    224 enqueue_kernel_launch_custom_exp [V2025_0] Work => Target 0 hQueue, Event 9 phEvent;
    224 enqueue_kernel_launch_custom_exp [V2025_1..=V2025_2] Work => Target 0 hQueue, Event 10 phEvent;
    228 enqueue_native_command_exp ALL Work => Target 0 hQueue, Event 8 phEvent;
    231 command_buffer_append_usm_memcpy_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 9 phEvent, Destination 1 pDst, Source 2 pSrc, Size 3 size;
    232 command_buffer_append_usm_fill_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 10 phEvent, Destination 1 pMemory, Size 4 size;
    233 command_buffer_append_mem_buffer_copy_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 11 phEvent, Destination 2 hDstMem, Source 1 hSrcMem, Size 5 size;
    234 command_buffer_append_mem_buffer_write_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 10 phEvent, Destination 1 hBuffer, Source 4 pSrc, Size 3 size;
    235 command_buffer_append_mem_buffer_read_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 10 phEvent, Destination 4 pDst, Source 1 hBuffer, Size 3 size;
    236 command_buffer_append_mem_buffer_copy_rect_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 15 phEvent, Destination 2 hDstMem, Source 1 hSrcMem, Region 5 region;
    237 command_buffer_append_mem_buffer_write_rect_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 15 phEvent, Destination 1 hBuffer, Source 9 pSrc, Region 4 region;
    238 command_buffer_append_mem_buffer_read_rect_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 15 phEvent, Destination 9 pDst, Source 1 hBuffer, Region 4 region;
    239 command_buffer_append_mem_buffer_fill_exp [V2025_1..] Transfer =>
        Target 0 hCommandBuffer, Event 11 phEvent, Destination 1 hBuffer, Size 5 size;
    240 command_buffer_append_usm_prefetch_exp [V2025_1..] Work => Target 0 hCommandBuffer, Event 9 phEvent;
    241 command_buffer_append_usm_advise_exp [V2025_1..] Work => Target 0 hCommandBuffer, Event 9 phEvent;
    242 command_buffer_enqueue_exp [V2025_1] Replay => Target 1 hQueue, Event 4 phEvent, Source 0 hCommandBuffer;
    242 enqueue_command_buffer_exp [V2025_2..] Replay => Target 0 hQueue, Event 4 phEvent, Source 1 hCommandBuffer;
    246 enqueue_events_wait_with_barrier_ext [V2025_1..] Work => Target 0 hQueue, Event 4 phEvent;
    250 enqueue_usm_device_alloc_exp [V2025_2..] Alloc(Device) =>
        Target 0 hQueue, Event 7 phEvent, Pool 1 pPool, Size 2 size, Made 6 ppMem;
    251 enqueue_usm_shared_alloc_exp [V2025_2..] Alloc(Shared) =>
        Target 0 hQueue, Event 7 phEvent, Pool 1 pPool, Size 2 size, Made 6 ppMem;
    252 enqueue_usm_host_alloc_exp [V2025_2..] Alloc(Host) =>
        Target 0 hQueue, Event 7 phEvent, Pool 1 pPool, Size 2 size, Made 6 ppMem;
    253 enqueue_usm_free_exp [V2025_2..] Free => Target 0 hQueue, Event 5 phEvent, Source 2 pMem;
    254 usm_pool_create_exp [V2025_2..] Create(Pool) => Made 3 pPool, Target 0 hContext, Device 1 hDevice;
    255 usm_pool_destroy_exp [V2025_2..] Release => Target 2 hPool;
    263 command_buffer_append_native_command_exp [V2025_2..] Work => Target 0 hCommandBuffer;
    295 enqueue_kernel_launch_with_args_exp [V2026_0..] Work =>
        Target 0 hQueue, Event 11 phEvent, Size 6 numArgs, Arguments 7 pArgs;
    296 graph_create_exp [V2026_0..] Create(Graph) => Made 1 phGraph, Target 0 hContext;
    297 queue_begin_graph_capture_exp [V2026_0..] CaptureBegin => Target 0 hQueue;
    298 queue_begin_capture_into_graph_exp [V2026_0..] CaptureBegin => Target 0 hQueue, Source 1 hGraph;
    299 queue_end_graph_capture_exp [V2026_0..] CaptureEnd => Target 0 hQueue, Made 1 phGraph;
    302 graph_destroy_exp [V2026_0..] Release => Target 0 hGraph;
    303 graph_executable_graph_destroy_exp [V2026_0..] Release => Target 0 hExecutableGraph;
    304 queue_is_graph_capture_enabled_exp [V2026_0..] CaptureQuery => Target 0 hQueue, Made 1 pResult;
    307 graph_instantiate_graph_exp [V2026_0..] Create(ExecutableGraph) => Made 1 phExecGraph, Target 0 hGraph;
    308 enqueue_graph_exp [V2026_0..] Replay => Target 0 hQueue, Event 4 phEvent, Source 1 hGraph;
    309 enqueue_host_task_exp [V2026_0..] Work => Target 0 hQueue, Event 6 phEvent;
    310 command_buffer_append_kernel_launch_with_args_exp [V2026_2..] Work =>
        Target 0 hCommandBuffer, Event 15 phEvent, Size 6 numArgs, Arguments 7 pArgs;
    318 ipc_open_phys_mem_handle_exp [V2026_2..] Create(PhysicalMemory) =>
        Made 4 phPhysMem, Target 0 hContext, Device 1 hDevice;
    322 event_create_exp [V2026_2..] Create(Event) => Made 3 phEvent, Target 0 hContext, Device 1 hDevice;
    325 ipc_open_event_handle_exp [V2026_2..] Create(Event) => Made 3 phEvent, Target 0 hContext;
};
