//! The parts of the Unified Runtime's `ur_api.h` that we use.

use std::ffi::c_void;

c_declarations! {
    struct UsmDescription = "ur_usm_desc_t" {
        kind = "stype": u32,
        next = "pNext": u64,
        hints = "hints": u32,
        alignment = "align": u32,
    }
    struct ImageFormat = "ur_image_format_t" {
        order = "channelOrder": u32,
        channel = "channelType": u32,
    }
    struct ImageDescription = "ur_image_desc_t" {
        kind = "stype": u32,
        next = "pNext": u64,
        image_type = "type": u32,
        width = "width": u64,
        height = "height": u64,
        depth = "depth": u64,
        layers = "arraySize": u64,
    }
    struct QueueProperties = "ur_queue_properties_t" {
        kind = "stype": u32,
        next = "pNext": u64,
        flags = "flags": u32,
    }
    struct BufferProperties = "ur_buffer_properties_t" {
        kind = "stype": u32,
        next = "pNext": u64,
        host = "pHost": u64,
    }

    const QUEUE_PROPERTIES: u32 = 14, "UR_STRUCTURE_TYPE_QUEUE_PROPERTIES";
    const OUT_OF_ORDER: u32 = 1, "UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE";
    const QUEUE_EMPTY: u32 = 6, "UR_QUEUE_INFO_EMPTY";
    const EVENT_STATUS: u32 = 3, "UR_EVENT_INFO_COMMAND_EXECUTION_STATUS";
    const EVENT_COMPLETE: u32 = 0, "UR_EVENT_STATUS_COMPLETE";
    const DEVICE_NAME: u32 = 66, "UR_DEVICE_INFO_NAME";
    const LAST_CHANNEL_ORDER: u32 = 14, "UR_IMAGE_CHANNEL_ORDER_SRGBA";
    const LAST_CHANNEL_TYPE: u32 = 14, "UR_IMAGE_CHANNEL_TYPE_FLOAT";
}

impl ImageFormat {
    pub fn pixel_bytes(self) -> u64 {
        const CHANNELS: [u64; LAST_CHANNEL_ORDER as usize + 1] = [1, 1, 2, 2, 3, 4, 4, 4, 4, 1, 1, 2, 3, 4, 4];
        const CHANNEL_BYTES: [u64; LAST_CHANNEL_TYPE as usize + 1] = [1, 2, 1, 2, 2, 2, 4, 1, 2, 4, 1, 2, 4, 2, 4];
        // These types hold a whole pixel.
        let packed = (4..=6).contains(&self.channel);
        let channels = CHANNELS.get(self.order as usize).filter(|_| !packed).unwrap_or(&1);
        channels * CHANNEL_BYTES.get(self.channel as usize).unwrap_or(&1)
    }
}

impl ImageDescription {
    pub fn pixels(&self) -> u64 {
        [self.width, self.height, self.depth, self.layers]
            .iter()
            .fold(1, |pixels, &extent| pixels.saturating_mul(extent.max(1)))
    }
}

/// One argument of a call in progress.
#[repr(transparent)]
pub struct Argument<T>(*const T);

/// A pointer that a call in progress was given.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Pointer<T>(*const T);

impl<T: Copy> Argument<T> {
    #[inline]
    pub fn get(&self) -> T {
        // SAFETY: an `Argument` exists only inside a `Call`, where it points to the real one.
        unsafe { self.0.read() }
    }
}

impl<T: Copy> Argument<Pointer<T>> {
    /// What the argument points to. An output is set only once the call has succeeded.
    #[inline]
    pub fn read(&self) -> Option<T> {
        self.items(1).first().copied()
    }

    /// The array that the argument points to. `count` must come from the call.
    #[inline]
    pub fn items(&self, count: usize) -> &[T] {
        let Pointer(items) = self.get();
        // SAFETY: UR's contract makes the pointer null or valid for the call's own count.
        if items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } }
    }
}

/// Each entry is `Name = function id, "name in ur_api.h" { its leading arguments }`.
macro_rules! calls {
    ($($name:ident = $id:literal, $c_name:literal  { $($field:ident = $c_field:literal: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            pub struct $name { $(pub $field: Argument<$type>),* }
        )*

        #[derive(Clone, Copy)]
        pub enum Call<'a> { $($name(&'a $name),)* Other }

        pub const DECLARED: &[usize] = &[$($id),*];

        impl Call<'_> {
            /// # Safety
            /// `arguments` is the parameter struct of the function `id`, and the call is in progress.
            #[inline(always)]
            pub unsafe fn new(id: u32, arguments: *const c_void) -> Self {
                match id {
                    // SAFETY: promised by the caller.
                    $($id => Self::$name(unsafe { &*arguments.cast() }),)*
                    _ => Self::Other,
                }
            }
        }

        #[cfg(test)]
        pub fn call_conditions() -> Vec<String> {
            let mut conditions = Vec::new();
            $({
                conditions.push(format!("UR_FUNCTION_{} == {}", $c_name.to_uppercase(), $id));
                $(conditions.push(format!(
                    "offsetof(ur_{0}_params_t, p{1}) == {2} && sizeof(*ur_{0}_params_t::p{1}) == {3}",
                    $c_name, $c_field, std::mem::offset_of!($name, $field), size_of::<$type>(),
                ));)*
            })*
            conditions
        }
    };
}

calls! {
    ContextCreate = 1, "context_create" {
        count = "DeviceCount": u32,
        devices = "phDevices": Pointer<u64>,
        _properties = "pProperties": u64,
        context = "phContext": Pointer<u64>,
    }
    ContextAdopt = 6, "context_create_with_native_handle" {
        _native = "hNativeContext": u64,
        _adapter = "hAdapter": u64,
        count = "numDevices": u32,
        devices = "phDevices": Pointer<u64>,
        _properties = "pProperties": u64,
        context = "phContext": Pointer<u64>,
    }
    DeviceGetInfo = 9, "device_get_info" {
        device = "hDevice": u64,
        property = "propName": u32,
        size = "propSize": usize,
        value = "pPropValue": Pointer<u8>,
    }
    ImageCreate = 63, "mem_image_create" {
        context = "hContext": u64,
        _flags = "flags": u32,
        format = "pImageFormat": Pointer<ImageFormat>,
        description = "pImageDesc": Pointer<ImageDescription>,
        _host = "pHost": u64,
        handle = "phMem": Pointer<u64>,
    }
    BufferCreate = 64, "mem_buffer_create" {
        context = "hContext": u64,
        _flags = "flags": u32,
        size = "size": u64,
        properties = "pProperties": Pointer<BufferProperties>,
        handle = "phBuffer": Pointer<u64>,
    }
    MemRetain = 65, "mem_retain" { handle = "hMem": u64 }
    MemRelease = 66, "mem_release" { handle = "hMem": u64 }
    MemGetNativeHandle = 68, "mem_get_native_handle" {
        handle = "hMem": u64,
        _device = "hDevice": u64,
        native = "phNativeMem": Pointer<u64>,
    }
    HostAlloc = 107, "usm_host_alloc" {
        context = "hContext": u64,
        description = "pUSMDesc": Pointer<UsmDescription>,
        pool = "pool": u64,
        size = "size": u64,
        address = "ppMem": Pointer<u64>,
    }
    DeviceAlloc = 108, "usm_device_alloc" {
        context = "hContext": u64,
        device = "hDevice": u64,
        description = "pUSMDesc": Pointer<UsmDescription>,
        pool = "pool": u64,
        size = "size": u64,
        address = "ppMem": Pointer<u64>,
    }
    SharedAlloc = 109, "usm_shared_alloc" {
        context = "hContext": u64,
        device = "hDevice": u64,
        description = "pUSMDesc": Pointer<UsmDescription>,
        pool = "pool": u64,
        size = "size": u64,
        address = "ppMem": Pointer<u64>,
    }
    PitchedAlloc = 132, "usm_pitched_alloc_exp" {
        context = "hContext": u64,
        device = "hDevice": u64,
        description = "pUSMDesc": Pointer<UsmDescription>,
        pool = "pool": u64,
        width = "widthInBytes": u64,
        height = "height": u64,
        _element = "elementSizeBytes": u64,
        address = "ppMem": Pointer<u64>,
        pitch = "pResultPitch": Pointer<u64>,
    }
    BindlessAlloc = 135, "bindless_images_image_allocate_exp" {
        context = "hContext": u64,
        device = "hDevice": u64,
        format = "pImageFormat": Pointer<ImageFormat>,
        description = "pImageDesc": Pointer<ImageDescription>,
        handle = "phImageMem": Pointer<u64>,
    }
    BindlessFree = 136, "bindless_images_image_free_exp" {
        _context = "hContext": u64,
        _device = "hDevice": u64,
        handle = "hImageMem": u64,
    }
    UsmFree = 110, "usm_free" { _context = "hContext": u64, address = "pMem": u64 }
}
