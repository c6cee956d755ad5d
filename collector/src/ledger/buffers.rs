//! The live buffers and images, each with an id of its own since their handles are reused at once.

use super::Moment;
use super::places::Site;
use foldhash::HashMap;
use std::collections::VecDeque;
use syclscope_proto::event::{BufferConstruct, ImageConstruct, StorageCreate};
use syclscope_proto::v1::{MemoryKind, ObjectCounts};

/// More images than commands in flight plausibly use.
const MAX_IMAGES_IN_USE: usize = 256;

#[derive(Clone, Copy)]
pub struct Object {
    pub id: u64,
    pub site: Site,
    /// Set for an image.
    image_bytes: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Buffers {
    live: HashMap<u64, Object>,
    last_id: u64,
    pub buffer_counts: ObjectCounts,
    pub image_counts: ObjectCounts,
    /// Images that were accessed and have no storage yet, oldest first, each with its thread.
    images_in_use: VecDeque<(u64, u32)>,
    /// Images that have storage.
    stored_images: foldhash::HashSet<u64>,
}

/// A view is announced as a buffer whose host pointer is its parent's handle, which it shares.
pub fn is_view(buffer: BufferConstruct) -> bool {
    buffer.object == buffer.host_pointer
}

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
            self.construct(buffer.object, site, None);
        }
    }

    pub fn construct_image(&mut self, image: ImageConstruct, site: Site) {
        let pixel = u64::from(image_format(image.format).1);
        let bytes = [image.range0, image.range1, image.range2]
            .iter()
            .fold(pixel, |bytes, &extent| bytes.saturating_mul(extent.max(1)));
        self.construct(image.object, site, Some(bytes));
    }

    fn construct(&mut self, handle: u64, site: Site, image_bytes: Option<u64>) {
        // If the handle is still live, its destruction was lost.
        self.destruct(handle);
        self.last_id += 1;
        let object = Object { id: self.last_id, site, image_bytes };
        self.counts_of(object).created += 1;
        self.live.insert(handle, object);
    }

    pub fn destruct(&mut self, handle: u64) {
        let Some(object) = self.live.remove(&handle) else { return };
        self.counts_of(object).destroyed += 1;
        if object.image_bytes.is_some() {
            self.stored_images.remove(&handle);
            self.images_in_use.retain(|&(image, _)| image != handle);
        }
    }

    fn counts_of(&mut self, object: Object) -> &mut ObjectCounts {
        if object.image_bytes.is_some() { &mut self.image_counts } else { &mut self.buffer_counts }
    }

    pub fn access(&mut self, moment: Moment, handle: u64) {
        if self.get(handle).is_some_and(|object| object.image_bytes.is_some()) && !self.stored_images.contains(&handle)
        {
            self.images_in_use.retain(|&(image, _)| image != handle);
            self.images_in_use.push_back((handle, moment.thread));
            if self.images_in_use.len() > MAX_IMAGES_IN_USE {
                self.images_in_use.pop_front();
            }
        }
    }

    /// The runtime does not announce an image's storage. It makes it for the image's first command,
    /// in the order of the accessors, so it belongs to the first image of that size that waits for it.
    pub fn claim_image(&mut self, thread: u32, storage: StorageCreate) -> Option<Object> {
        if storage.kind != MemoryKind::Image as u64 || storage.result != 0 {
            return None;
        }
        let waiting = self.images_in_use.iter().enumerate();
        let fitting = waiting
            .filter(|(_, (image, _))| self.get(*image).is_some_and(|object| object.image_bytes == Some(storage.bytes)));
        let (place, _) = fitting.min_by_key(|&(_, &(_, accessed_by))| accessed_by != thread)?;
        let (image, _) = self.images_in_use.remove(place)?;
        self.stored_images.insert(image);
        self.get(image)
    }
}
