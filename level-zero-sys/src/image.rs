//! The size of an image, which Level Zero has no call to ask for.

use crate::constants::*;
use crate::structs::ze_image_desc_t;

impl ze_image_desc_t {
    /// Bytes in one pixel, or `None` for a media layout such as NV12.
    pub fn pixel_bytes(&self) -> Option<u64> {
        Some(match self.format.layout {
            ZE_IMAGE_FORMAT_LAYOUT_8 => 1,
            ZE_IMAGE_FORMAT_LAYOUT_16
            | ZE_IMAGE_FORMAT_LAYOUT_8_8
            | ZE_IMAGE_FORMAT_LAYOUT_5_6_5
            | ZE_IMAGE_FORMAT_LAYOUT_5_5_5_1
            | ZE_IMAGE_FORMAT_LAYOUT_4_4_4_4 => 2,
            ZE_IMAGE_FORMAT_LAYOUT_8_8_8 => 3,
            ZE_IMAGE_FORMAT_LAYOUT_32
            | ZE_IMAGE_FORMAT_LAYOUT_16_16
            | ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8
            | ZE_IMAGE_FORMAT_LAYOUT_10_10_10_2
            | ZE_IMAGE_FORMAT_LAYOUT_11_11_10 => 4,
            ZE_IMAGE_FORMAT_LAYOUT_16_16_16 => 6,
            ZE_IMAGE_FORMAT_LAYOUT_32_32 | ZE_IMAGE_FORMAT_LAYOUT_16_16_16_16 => 8,
            ZE_IMAGE_FORMAT_LAYOUT_32_32_32 => 12,
            ZE_IMAGE_FORMAT_LAYOUT_32_32_32_32 => 16,
            _ => return None,
        })
    }

    /// Pixels in a row, rows and slices. Array levels take the first unused dimension.
    pub fn extent(&self) -> [u64; 3] {
        let (rows, slices) = match self.r#type {
            ZE_IMAGE_TYPE_1DARRAY => (self.arraylevels, 1),
            ZE_IMAGE_TYPE_2D => (self.height, 1),
            ZE_IMAGE_TYPE_2DARRAY => (self.height, self.arraylevels),
            ZE_IMAGE_TYPE_3D => (self.height, self.depth),
            _ => (1, 1),
        };
        [self.width, rows.max(1).into(), slices.max(1).into()]
    }

    /// Bytes of pixel data in the first mip level, without a driver's padding.
    pub fn packed_bytes(&self) -> Option<u64> {
        self.extent().into_iter().try_fold(self.pixel_bytes()?, u64::checked_mul)
    }
}
