//! The live buffers and images, each with an id of its own since their handles are reused at once.

use crate::stacks::Site;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use syclscope_proto::event::{BufferConstruct, ImageConstruct};
use syclscope_proto::v1::ObjectCounts;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Object {
    pub id: u64,
    pub site: Site,
    is_image: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Buffers {
    live: HashMap<u64, Object>,
    last_id: u64,
    pub buffer_counts: ObjectCounts,
    pub image_counts: ObjectCounts,
}

/// A view is announced as a buffer whose host pointer is its parent's handle, which it shares.
pub fn is_view(buffer: BufferConstruct) -> bool {
    buffer.object == buffer.host_pointer
}

/// Of an accessor's `sycl::target`: a host buffer, a host image or a host task.
pub fn is_for_host(target: u64) -> bool {
    matches!(target, 2018 | 2019 | HOST_TASK)
}

/// `sycl::target::host_task`
pub const HOST_TASK: u64 = 2021;

/// The name and pixel size of a `sycl::image_format`.
pub fn image_format(number: u64) -> (&'static str, u32) {
    const FORMATS: [(&str, u32); 11] = [
        ("r8g8b8a8_unorm", 4),
        ("r16g16b16a16_unorm", 8),
        ("r8g8b8a8_sint", 4),
        ("r16g16b16a16_sint", 8),
        ("r32b32g32a32_sint", 16),
        ("r8g8b8a8_uint", 4),
        ("r16g16b16a16_uint", 8),
        ("r32b32g32a32_uint", 16),
        ("r16b16g16a16_sfloat", 8),
        ("r32g32b32a32_sfloat", 16),
        ("b8g8r8a8_unorm", 4),
    ];
    FORMATS.get(number as usize).copied().unwrap_or_default()
}

impl Buffers {
    pub fn get(&self, object: u64) -> Option<Object> {
        self.live.get(&object).copied()
    }

    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub fn is_live(&self, id: u64) -> bool {
        self.live.values().any(|object| object.id == id)
    }

    pub fn construct_buffer(&mut self, buffer: BufferConstruct, site: Site) {
        if is_view(buffer) {
            self.last_id += 1;
            self.buffer_counts.views += 1;
        } else {
            self.construct(buffer.object, site, false);
        }
    }

    pub fn construct_image(&mut self, image: ImageConstruct, site: Site) {
        self.construct(image.object, site, true);
    }

    fn construct(&mut self, handle: u64, site: Site, is_image: bool) {
        // If the handle is still live, its destruction was lost.
        self.destruct(handle);
        self.last_id += 1;
        let object = Object { id: self.last_id, site, is_image };
        self.counts_of(object).created += 1;
        self.live.insert(handle, object);
    }

    pub fn destruct(&mut self, handle: u64) {
        let Some(object) = self.live.remove(&handle) else { return };
        self.counts_of(object).destroyed += 1;
    }

    fn counts_of(&mut self, object: Object) -> &mut ObjectCounts {
        if object.is_image { &mut self.image_counts } else { &mut self.buffer_counts }
    }
}
