//! The parts of `xpti_data_types.h` that we use.

use crate::locations::RawLocation;
use std::ffi::{c_char, c_void};

/// `xpti::tracepoint_callback_api_t`
pub type Callback = unsafe extern "C" fn(u16, *const TraceEvent, *const TraceEvent, u64, *const c_void);

c_declarations! {
    struct Payload = "xpti::payload_t" {
        name = "name": *const c_char,
        stack_trace = "stack_trace": *const c_char,
        source_file = "source_file": *const c_char,
        line = "line_no": u32,
    }
    struct TraceEvent = "xpti::trace_event_data_t" {
        unique_id = "unique_id": u64,
        data_id = "data_id": u64,
        instance_id = "instance_id": u64,
        event_type = "event_type": u16,
        activity_type = "activity_type": u16,
        unused = "unused": u32,
        source_id = "source_id": u64,
        target_id = "target_id": u64,
        payload = "reserved.payload": *const Payload,
    }
    struct Call = "xpti::function_with_args_t" {
        function_id = "function_id": u32,
        function_name = "function_name": *const c_char,
        arguments = "args_data": *const c_void,
        result = "ret_data": *const u32,
    }
    struct BufferData = "xpti::offload_buffer_data_t" {
        object = "user_object_handle": u64,
        host_pointer = "host_object_handle": u64,
        element_type = "element_type": *const c_char,
        element_size = "element_size": u32,
        dimensions = "dim": u32,
        range = "range": [u64; 3],
    }
    struct ImageData = "xpti::offload_image_data_t" {
        object = "user_object_handle": u64,
        host_pointer = "host_object_handle": u64,
        dimensions = "dim": u32,
        range = "range": [u64; 3],
        format = "format": u32,
    }
    struct AccessorData = "xpti::offload_accessor_data_t" {
        object = "buffer_handle": u64,
        accessor = "accessor_handle": u64,
        target = "target": u32,
        mode = "mode": u32,
    }
    struct ImageAccessorData = "xpti::offload_image_accessor_data_t" {
        object = "image_handle": u64,
        accessor = "accessor_handle": u64,
        target = "target": OptionalU32,
        mode = "mode": OptionalU32,
    }
    struct AssociationData = "xpti::offload_association_data_t" {
        object = "user_object_handle": u64,
        handle = "mem_object_handle": u64,
    }
    struct ObjectData = "xpti::object_data_t" {
        size = "size": usize,
        data = "data": *const c_char,
        kind = "type": u8,
    }

    const CALL_BEGIN: u16 = 28, "xpti::trace_function_with_args_begin";
    const CALL_END: u16 = 29, "xpti::trace_function_with_args_end";
    const ALLOC_BEGIN: u16 = 32, "xpti_tp::mem_alloc_begin";
    const ALLOC_END: u16 = 33, "xpti_tp::mem_alloc_end";
    const FREE_BEGIN: u16 = 34, "xpti_tp::mem_release_begin";
    const FREE_END: u16 = 35, "xpti_tp::mem_release_end";
    const CONSTRUCT: u16 = 36, "xpti::trace_offload_alloc_memory_object_construct";
    const DESTRUCT: u16 = 37, "xpti::trace_offload_alloc_memory_object_destruct";
    const ASSOCIATE: u16 = 38, "xpti::trace_offload_alloc_memory_object_associate";
    const RELEASE: u16 = 39, "xpti::trace_offload_alloc_memory_object_release";
    const ACCESSOR: u16 = 40, "xpti::trace_offload_alloc_accessor";
    const QUEUE_CREATE: u16 = 42, "xpti::trace_queue_create";
    const MEMORY_OBJECT_EVENT: u16 = 9, "xpti::trace_offload_memory_object_event";
    const ACCESSOR_EVENT: u16 = 10, "xpti::trace_offload_accessor_event";
    const SUCCESS: i32 = 0, "xpti::result_t::XPTI_RESULT_SUCCESS";
    const NOT_FOUND: i32 = -0x7fff_bffc, "xpti::result_t::XPTI_RESULT_NOTFOUND";
    const EVENT_WORDS: usize = 16, "std::max(sizeof(xpti::trace_event_data_t) / 8, size_t{16})";
    const IMAGE_DEVICE_TARGET: u32 = 0, "sycl::image_target::device";
    const DEVICE_TARGET: u32 = 2014, "sycl::target::device";
    const HOST_TARGET: u32 = 2018, "sycl::target::host_buffer";
    const READ_MODE: u32 = 1024, "sycl::access_mode::read";
}

impl Payload {
    /// # Safety
    /// `payload` is null or valid, and its strings are as [`RawLocation::new`] requires.
    #[inline]
    pub unsafe fn location(payload: *const Self) -> Option<RawLocation> {
        // SAFETY: promised by the caller.
        unsafe {
            payload.as_ref().and_then(|payload| RawLocation::new(payload.name, payload.source_file, payload.line))
        }
    }
}

/// `std::optional<uint32_t>`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OptionalU32 {
    value: std::mem::MaybeUninit<u32>,
    present: u8,
}

impl OptionalU32 {
    pub fn get(self) -> Option<u32> {
        // SAFETY: the value is set when the flag is.
        (self.present != 0).then(|| unsafe { self.value.assume_init() })
    }
}
