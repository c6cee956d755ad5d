//! The UR calls that make objects, submit work or wait for it, and the arguments of theirs that we read.
//!
//! A row is the function's id, its name, the releases that have it, its role, and then for each argument: its [`Slot`],
//! its position, and its name. A test checks each row against `ur_api.h`.

use super::plan::{Role::*, Row, Slot};
use syclscope_proto::v1::MemoryKind::{Device, Host, Shared};
use syclscope_proto::v1::ObjectKind::*;
use syclscope_proto::work::command::*;
use syclscope_proto::work::wait::{DEVICE, EVENT, QUEUE};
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
    5 context_get_native_handle ALL NativeOf(Context) => Target 0 hContext, Made 1 phNativeContext;
    6 context_create_with_native_handle ALL Create(Context) => Made 5 phContext, Native 0 hNativeContext;
    17 enqueue_kernel_launch [..=V2025_2] Launch =>
        Target 0 hQueue, Event 8 phEvent, Kernel 1 hKernel, Dependencies 6 numEventsInWaitList;
    17 enqueue_kernel_launch [V2025_3] Launch =>
        Target 0 hQueue, Event 10 phEvent, Kernel 1 hKernel, Dependencies 8 numEventsInWaitList;
    17 enqueue_kernel_launch [V2026_0..=V2026_1] Launch =>
        Target 0 hQueue, Event 9 phEvent, Kernel 1 hKernel, Dependencies 7 numEventsInWaitList;
    18 enqueue_events_wait ALL Marker => Target 0 hQueue, Event 3 phEvent, Dependencies 1 numEventsInWaitList;
    19 enqueue_events_wait_with_barrier ALL Barrier =>
        Target 0 hQueue, Event 3 phEvent, Dependencies 1 numEventsInWaitList;
    20 enqueue_mem_buffer_read ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 5 pDst, Source 1 hBuffer, Size 4 size,
        Dependencies 6 numEventsInWaitList, Blocking 2 blockingRead;
    21 enqueue_mem_buffer_write ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 1 hBuffer, Source 5 pSrc, Size 4 size,
        Dependencies 6 numEventsInWaitList, Blocking 2 blockingWrite;
    22 enqueue_mem_buffer_read_rect ALL Transfer =>
        Target 0 hQueue, Event 13 phEvent, Destination 10 pDst, Source 1 hBuffer, Region 5 region,
        Dependencies 11 numEventsInWaitList, Blocking 2 blockingRead;
    23 enqueue_mem_buffer_write_rect ALL Transfer =>
        Target 0 hQueue, Event 13 phEvent, Destination 1 hBuffer, Source 10 pSrc, Region 5 region,
        Dependencies 11 numEventsInWaitList, Blocking 2 blockingWrite;
    24 enqueue_mem_buffer_copy ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 2 hBufferDst, Source 1 hBufferSrc, Size 5 size,
        Dependencies 6 numEventsInWaitList;
    25 enqueue_mem_buffer_copy_rect ALL Transfer =>
        Target 0 hQueue, Event 12 phEvent, Destination 2 hBufferDst, Source 1 hBufferSrc, Region 5 region,
        Dependencies 10 numEventsInWaitList;
    26 enqueue_mem_buffer_fill ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 1 hBuffer, Size 5 size, Dependencies 6 numEventsInWaitList;
    27 enqueue_mem_image_read ALL Transfer =>
        Target 0 hQueue, Event 10 phEvent, Destination 7 pDst, Source 1 hImage, Region 4 region,
        Dependencies 8 numEventsInWaitList, Blocking 2 blockingRead;
    28 enqueue_mem_image_write ALL Transfer =>
        Target 0 hQueue, Event 10 phEvent, Destination 1 hImage, Source 7 pSrc, Region 4 region,
        Dependencies 8 numEventsInWaitList, Blocking 2 blockingWrite;
    29 enqueue_mem_image_copy ALL Transfer =>
        Target 0 hQueue, Event 8 phEvent, Destination 2 hImageDst, Source 1 hImageSrc, Region 5 region,
        Dependencies 6 numEventsInWaitList;
    30 enqueue_mem_buffer_map ALL Command(MAP) =>
        Target 0 hQueue, Event 8 phEvent, Source 1 hBuffer, Size 5 size, Dependencies 6 numEventsInWaitList,
        Blocking 2 blockingMap;
    31 enqueue_mem_unmap ALL Command(UNMAP) =>
        Target 0 hQueue, Event 5 phEvent, Source 1 hMem, Dependencies 3 numEventsInWaitList;
    32 enqueue_usm_fill ALL Transfer =>
        Target 0 hQueue, Event 7 phEvent, Destination 1 pMem, Size 4 size, Dependencies 5 numEventsInWaitList;
    33 enqueue_usm_memcpy ALL Transfer =>
        Target 0 hQueue, Event 7 phEvent, Destination 2 pDst, Source 3 pSrc, Size 4 size,
        Dependencies 5 numEventsInWaitList, Blocking 1 blocking;
    34 enqueue_usm_prefetch ALL Command(PREFETCH) =>
        Target 0 hQueue, Event 6 phEvent, Source 1 pMem, Size 2 size, Dependencies 4 numEventsInWaitList;
    35 enqueue_usm_advise ALL Command(ADVISE) => Target 0 hQueue, Event 4 phEvent, Source 1 pMem, Size 2 size;
    38 enqueue_device_global_variable_write ALL WriteGlobal =>
        Target 0 hQueue, Event 9 phEvent, Source 6 pSrc, Size 4 count, Dependencies 7 numEventsInWaitList,
        Blocking 3 blockingWrite;
    39 enqueue_device_global_variable_read ALL Command(ORDERING) =>
        Target 0 hQueue, Event 9 phEvent, Dependencies 7 numEventsInWaitList, Blocking 3 blockingRead;
    40 event_get_info ALL Poll(EVENT) => Target 0 hEvent, Question 1 propName, Made 3 pPropValue;
    42 event_wait ALL Wait(EVENT) => Dependencies 0 numEvents;
    43 event_retain ALL Retain => Target 0 hEvent;
    44 event_release ALL ReleaseEvent => Target 0 hEvent;
    45 event_get_native_handle ALL NativeOf(Event) => Target 0 hEvent, Made 1 phNativeEvent;
    46 event_create_with_native_handle ALL Create(Event) => Made 3 phEvent, Target 1 hContext, Native 0 hNativeEvent;
    48 kernel_create ALL Create(Kernel) => Made 2 phKernel, Target 0 hProgram, Name 1 pKernelName;
    49 kernel_set_arg_value [..=V2026_1] SetArgument =>
        Kernel 0 hKernel, Index 1 argIndex, Size 2 argSize, Source 4 pArgValue;
    54 kernel_retain ALL Retain => Target 0 hKernel;
    55 kernel_release ALL Release => Target 0 hKernel;
    56 kernel_set_arg_pointer [..=V2026_1] SetArgument => Kernel 0 hKernel, Index 1 argIndex, Source 3 pArgValue;
    59 kernel_set_arg_mem_obj [..=V2026_1] SetArgument => Kernel 0 hKernel, Index 1 argIndex, Source 3 hArgValue;
    62 kernel_create_with_native_handle ALL Create(Kernel) =>
        Made 4 phKernel, Target 1 hContext, Native 0 hNativeKernel;
    67 mem_buffer_partition ALL View => Target 0 hBuffer, Made 4 phMem;
    69 enqueue_read_host_pipe ALL Command(ORDERING) =>
        Target 0 hQueue, Event 8 phEvent, Dependencies 6 numEventsInWaitList, Blocking 3 blocking;
    78 program_create_with_il ALL Create(Module) => Made 4 phProgram, Target 0 hContext;
    79 program_create_with_binary [V2025_0] Create(Module) => Made 5 phProgram, Target 0 hContext;
    79 program_create_with_binary [V2025_1..] Create(Module) => Made 6 phProgram, Target 0 hContext;
    82 program_link ALL Create(Module) => Made 4 phProgram, Target 0 hContext;
    83 program_retain ALL Retain => Target 0 hProgram;
    84 program_release ALL Release => Target 0 hProgram;
    90 program_create_with_native_handle ALL Create(Module) => Made 3 phProgram, Target 1 hContext;
    91 queue_get_info ALL Poll(QUEUE) => Target 0 hQueue, Question 1 propName, Made 3 pPropValue;
    92 queue_create ALL Create(Queue) => Made 3 phQueue, Target 0 hContext, Device 1 hDevice, Properties 2 pProperties;
    93 queue_retain ALL Retain => Target 0 hQueue;
    94 queue_release ALL Release => Target 0 hQueue;
    95 queue_get_native_handle ALL NativeOf(Queue) => Target 0 hQueue, Made 2 phNativeQueue;
    96 queue_create_with_native_handle ALL Create(Queue) =>
        Made 4 phQueue, Target 1 hContext, Device 2 hDevice, Native 0 hNativeQueue, Properties 3 pProperties;
    97 queue_finish ALL Wait(QUEUE) => Target 0 hQueue;
    101 sampler_create ALL Create(Sampler) => Made 2 phSampler, Target 0 hContext;
    102 sampler_retain ALL Retain => Target 0 hSampler;
    103 sampler_release ALL Release => Target 0 hSampler;
    106 sampler_create_with_native_handle ALL Create(Sampler) => Made 3 phSampler, Target 1 hContext;
    112 usm_pool_create ALL Create(Pool) => Made 2 ppPool, Target 0 hContext;
    113 command_buffer_create_exp ALL Create(CommandBuffer) =>
        Made 3 phCommandBuffer, Target 0 hContext, Device 1 hDevice;
    117 enqueue_write_host_pipe ALL Command(ORDERING) =>
        Target 0 hQueue, Event 8 phEvent, Dependencies 6 numEventsInWaitList, Blocking 3 blocking;
    118 usm_pool_retain ALL Retain => Target 0 pPool;
    119 usm_pool_release ALL Release => Target 0 pPool;
    121 command_buffer_retain_exp ALL Retain => Target 0 hCommandBuffer;
    122 command_buffer_release_exp ALL Release => Target 0 hCommandBuffer;
    123 command_buffer_finalize_exp ALL Finalize => Target 0 hCommandBuffer;
    // Before 2025.2 an update does not say which graph it changes. A launch's arguments could be out of date, so the
    // launch is recorded as opaque.
    125 command_buffer_append_kernel_launch_exp [V2025_0] Command(OPAQUE) => Target 0 hCommandBuffer;
    125 command_buffer_append_kernel_launch_exp [V2025_1] Command(OPAQUE) => Target 0 hCommandBuffer, Event 13 phEvent;
    125 command_buffer_append_kernel_launch_exp [V2025_2..] Launch =>
        Target 0 hCommandBuffer, Event 13 phEvent, Kernel 1 hKernel;
    128 command_buffer_enqueue_exp [V2025_0] Replay =>
        Target 1 hQueue, Event 4 phEvent, Source 0 hCommandBuffer, Dependencies 2 numEventsInWaitList;
    139 bindless_images_image_copy_exp [..=V2025_3] Command(OPAQUE) =>
        Target 0 hQueue, Event 11 phEvent, Dependencies 9 numEventsInWaitList;
    139 bindless_images_image_copy_exp [V2026_0..] Command(OPAQUE) =>
        Target 0 hQueue, Event 12 phEvent, Dependencies 10 numEventsInWaitList;
    148 bindless_images_wait_external_semaphore_exp ALL Command(ORDERING) =>
        Target 0 hQueue, Event 6 phEvent, Dependencies 4 numEventsInWaitList;
    149 bindless_images_signal_external_semaphore_exp ALL Command(ORDERING) =>
        Target 0 hQueue, Event 6 phEvent, Dependencies 4 numEventsInWaitList;
    151 enqueue_usm_fill_2d ALL Transfer =>
        Target 0 hQueue, Event 9 phEvent, Destination 1 pMem, Size 5 width, Rows 6 height, DestinationPitch 2 pitch,
        Dependencies 7 numEventsInWaitList;
    152 enqueue_usm_memcpy_2d ALL Transfer =>
        Target 0 hQueue, Event 10 phEvent, Destination 2 pDst, Source 4 pSrc, Size 6 width, Rows 7 height,
        DestinationPitch 3 dstPitch, SourcePitch 5 srcPitch, Dependencies 8 numEventsInWaitList, Blocking 1 blocking;
    154 virtual_mem_reserve ALL AddRange => Size 2 size, Made 3 ppStart;
    155 virtual_mem_free ALL RemoveRange => Source 1 pStart;
    156 virtual_mem_map ALL Map => Destination 1 pStart, Size 2 size, Source 3 hPhysicalMem, Offset 4 offset;
    157 virtual_mem_unmap ALL Unmap => Destination 1 pStart, Size 2 size;
    160 physical_mem_create ALL Create(PhysicalMemory) => Made 4 phPhysicalMem, Target 0 hContext, Device 1 hDevice;
    161 physical_mem_retain ALL Retain => Target 0 hPhysicalMem;
    162 physical_mem_release ALL Release => Target 0 hPhysicalMem;
    163 usm_import_exp ALL AddRange => Source 1 pMem, Size 2 size;
    164 usm_release_exp ALL RemoveRange => Source 1 pMem;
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
    212 command_buffer_append_usm_prefetch_exp [V2025_0] Command(PREFETCH) =>
        Target 0 hCommandBuffer, Source 1 pMemory, Size 2 size;
    213 command_buffer_append_usm_advise_exp [V2025_0] Command(ADVISE) =>
        Target 0 hCommandBuffer, Source 1 pMemory, Size 2 size;
    214 enqueue_cooperative_kernel_launch_exp [..=V2025_2] Launch =>
        Target 0 hQueue, Event 8 phEvent, Kernel 1 hKernel, Dependencies 6 numEventsInWaitList;
    220 command_buffer_update_kernel_launch_exp [V2025_2..] Update => Target 0 hCommandBuffer;
    223 enqueue_timestamp_recording_exp ALL Command(ORDERING) =>
        Target 0 hQueue, Event 4 phEvent, Dependencies 2 numEventsInWaitList, Blocking 1 blocking;
    224 enqueue_kernel_launch_custom_exp [V2025_0] Launch =>
        Target 0 hQueue, Event 9 phEvent, Kernel 1 hKernel, Dependencies 7 numEventsInWaitList;
    224 enqueue_kernel_launch_custom_exp [V2025_1..=V2025_2] Launch =>
        Target 0 hQueue, Event 10 phEvent, Kernel 1 hKernel, Dependencies 8 numEventsInWaitList;
    228 enqueue_native_command_exp ALL Command(OPAQUE) =>
        Target 0 hQueue, Event 8 phEvent, Dependencies 6 numEventsInWaitList;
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
    240 command_buffer_append_usm_prefetch_exp [V2025_1..] Command(PREFETCH) =>
        Target 0 hCommandBuffer, Event 9 phEvent, Source 1 pMemory, Size 2 size;
    241 command_buffer_append_usm_advise_exp [V2025_1..] Command(ADVISE) =>
        Target 0 hCommandBuffer, Event 9 phEvent, Source 1 pMemory, Size 2 size;
    242 command_buffer_enqueue_exp [V2025_1] Replay =>
        Target 1 hQueue, Event 4 phEvent, Source 0 hCommandBuffer, Dependencies 2 numEventsInWaitList;
    242 enqueue_command_buffer_exp [V2025_2..] Replay =>
        Target 0 hQueue, Event 4 phEvent, Source 1 hCommandBuffer, Dependencies 2 numEventsInWaitList;
    246 enqueue_events_wait_with_barrier_ext [V2025_1..] Barrier =>
        Target 0 hQueue, Event 4 phEvent, Dependencies 2 numEventsInWaitList;
    250 enqueue_usm_device_alloc_exp [V2025_2..] Alloc(Device) =>
        Target 0 hQueue, Event 7 phEvent, Pool 1 pPool, Size 2 size, Made 6 ppMem, Dependencies 4 numEventsInWaitList;
    251 enqueue_usm_shared_alloc_exp [V2025_2..] Alloc(Shared) =>
        Target 0 hQueue, Event 7 phEvent, Pool 1 pPool, Size 2 size, Made 6 ppMem, Dependencies 4 numEventsInWaitList;
    252 enqueue_usm_host_alloc_exp [V2025_2..] Alloc(Host) =>
        Target 0 hQueue, Event 7 phEvent, Pool 1 pPool, Size 2 size, Made 6 ppMem, Dependencies 4 numEventsInWaitList;
    253 enqueue_usm_free_exp [V2025_2..] Free =>
        Target 0 hQueue, Event 5 phEvent, Source 2 pMem, Dependencies 3 numEventsInWaitList;
    254 usm_pool_create_exp [V2025_2..] Create(Pool) => Made 3 pPool, Target 0 hContext, Device 1 hDevice;
    255 usm_pool_destroy_exp [V2025_2..] Release => Target 2 hPool;
    263 command_buffer_append_native_command_exp [V2025_2..] Command(OPAQUE) => Target 0 hCommandBuffer;
    293 device_wait_exp [V2026_0..] Wait(DEVICE) => Target 0 hDevice;
    295 enqueue_kernel_launch_with_args_exp [V2026_0..] Launch =>
        Target 0 hQueue, Event 11 phEvent, Arguments 6 numArgs, Kernel 1 hKernel, Dependencies 9 numEventsInWaitList;
    296 graph_create_exp [V2026_0..] Create(Graph) => Made 1 phGraph, Target 0 hContext;
    297 queue_begin_graph_capture_exp [V2026_0..] CaptureBegin => Target 0 hQueue;
    298 queue_begin_capture_into_graph_exp [V2026_0..] CaptureBegin => Target 0 hQueue, Source 1 hGraph;
    299 queue_end_graph_capture_exp [V2026_0..] CaptureEnd => Target 0 hQueue, Made 1 phGraph;
    302 graph_destroy_exp [V2026_0..] Release => Target 0 hGraph;
    303 graph_executable_graph_destroy_exp [V2026_0..] Release => Target 0 hExecutableGraph;
    304 queue_is_graph_capture_enabled_exp [V2026_0..] CaptureQuery => Target 0 hQueue, Made 1 pResult;
    307 graph_instantiate_graph_exp [V2026_0..] Create(ExecutableGraph) => Made 1 phExecGraph, Target 0 hGraph;
    308 enqueue_graph_exp [V2026_0..] Replay =>
        Target 0 hQueue, Event 4 phEvent, Source 1 hGraph, Dependencies 2 numEventsInWaitList;
    309 enqueue_host_task_exp [V2026_0..] Command(HOST_FUNCTION) =>
        Target 0 hQueue, Event 6 phEvent, Dependencies 4 numEventsInWaitList;
    310 command_buffer_append_kernel_launch_with_args_exp [V2026_2..] Launch =>
        Target 0 hCommandBuffer, Event 15 phEvent, Arguments 6 numArgs, Kernel 1 hKernel;
    318 ipc_open_phys_mem_handle_exp [V2026_2..] Create(PhysicalMemory) =>
        Made 4 phPhysMem, Target 0 hContext, Device 1 hDevice;
    322 event_create_exp [V2026_2..] Create(Event) => Made 3 phEvent, Target 0 hContext, Device 1 hDevice;
    325 ipc_open_event_handle_exp [V2026_2..] Create(Event) => Made 3 phEvent, Target 0 hContext;
};
