//! Images, stored as tightly packed rows, and samplers.

use level_zero_sys::*;

use crate::arena::Block;
use crate::command::{Command, Strided};
use crate::command_list::{CommandList, append};
use crate::device::{Charge, DeviceHandle};
use crate::driver::Token;
use crate::event::Event;
use crate::ffi::*;
use crate::log;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeImageCreate,
    zeImageDestroy,
    zeContextMakeImageResident,
    zeCommandListAppendImageCopy,
    zeCommandListAppendImageCopyRegion,
    zeCommandListAppendImageCopyToMemory,
    zeCommandListAppendImageCopyFromMemory,
    zeSamplerCreate,
    zeSamplerDestroy,
];

struct Image {
    block: Block,
    charge: Charge,
    pixel_bytes: usize,
    /// Bytes in a row, rows and slices.
    extent: [usize; 3],
}

fn packed(address: usize, [bytes, rows, _]: [usize; 3]) -> Strided {
    Strided { address, row_pitch: bytes, slice_pitch: bytes * rows }
}

impl Image {
    fn log(&self, call: &str) {
        let handle = std::ptr::from_ref(self) as usize;
        log::record(call, self.charge.device, "image", self.charge.size, handle);
    }

    /// The start and extent of `region`, or of the whole image.
    fn locate(&self, region: Option<&ze_image_region_t>) -> Result<(Strided, [usize; 3]), ze_result_t> {
        let whole = packed(self.block.address, self.extent);
        let Some(region) = region else {
            return Ok((whole, self.extent));
        };
        let in_bytes = |x: u32, y: u32, z: u32| [x as usize * self.pixel_bytes, y as usize, z as usize];
        let origin = in_bytes(region.originX, region.originY, region.originZ);
        let extent = in_bytes(region.width, region.height.max(1), region.depth.max(1));
        if (0..3).any(|axis| origin[axis] + extent[axis] > self.extent[axis]) {
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT);
        }
        Ok((whole.at(origin), extent))
    }
}

extern "C" fn zeImageCreate(
    _context: Unused,
    device: DeviceHandle,
    desc: Option<&ze_image_desc_t>,
    out: Out<Box<Image>>,
) -> ze_result_t {
    let (desc, out) = (pointer!(desc), pointer!(out));
    let pixel_bytes = check!(desc.pixel_bytes().ok_or(ZE_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT)) as usize;
    let size = check!(desc.packed_bytes().ok_or(ZE_RESULT_ERROR_UNSUPPORTED_SIZE)) as usize;
    let [width, rows, slices] = desc.extent().map(|value| value as usize);
    let image = Image {
        charge: check!(Charge::paid(Some(handle!(device)), size)),
        block: check!(Block::new(size)),
        pixel_bytes,
        extent: [width * pixel_bytes, rows, slices],
    };
    out.write(Box::new(image)).log("zeImageCreate");
    ZE_RESULT_SUCCESS
}

extern "C" fn zeImageDestroy(image: Option<Box<Image>>) -> ze_result_t {
    handle!(image).log("zeImageDestroy");
    ZE_RESULT_SUCCESS
}

extern "C" fn zeContextMakeImageResident(_context: Unused, _device: Unused, image: Option<&Image>) -> ze_result_t {
    handle!(image);
    ZE_RESULT_SUCCESS
}

extern "C" fn zeCommandListAppendImageCopy(
    list: Option<&CommandList>,
    to: Option<&Image>,
    from: Option<&Image>,
    done: Option<&Event>,
) -> ze_result_t {
    zeCommandListAppendImageCopyRegion(list, to, from, None, None, done)
}

extern "C" fn zeCommandListAppendImageCopyRegion(
    list: Option<&CommandList>,
    to: Option<&Image>,
    from: Option<&Image>,
    to_region: Option<&ze_image_region_t>,
    from_region: Option<&ze_image_region_t>,
    done: Option<&Event>,
) -> ze_result_t {
    let (to, room) = check!(handle!(to).locate(to_region));
    let (from, extent) = check!(handle!(from).locate(from_region));
    if room != extent {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
    // SAFETY: both boxes lie in blocks, which are never unmapped.
    unsafe { append(list, [Command::CopyBox { to, from, extent }], done) }
}

unsafe extern "C" fn zeCommandListAppendImageCopyToMemory(
    list: Option<&CommandList>,
    to: usize,
    image: Option<&Image>,
    region: Option<&ze_image_region_t>,
    done: Option<&Event>,
) -> ze_result_t {
    let (from, extent) = check!(handle!(image).locate(region));
    let to = packed(to, extent);
    // SAFETY: the API requires room for the region.
    unsafe { append(list, [Command::CopyBox { to, from, extent }], done) }
}

unsafe extern "C" fn zeCommandListAppendImageCopyFromMemory(
    list: Option<&CommandList>,
    image: Option<&Image>,
    from: usize,
    region: Option<&ze_image_region_t>,
    done: Option<&Event>,
) -> ze_result_t {
    let (to, extent) = check!(handle!(image).locate(region));
    let from = packed(from, extent);
    // SAFETY: the API requires as many bytes as the region holds.
    unsafe { append(list, [Command::CopyBox { to, from, extent }], done) }
}

extern "C" fn zeSamplerCreate(_context: Unused, _device: Unused, _desc: Unused, out: Out<Box<Token>>) -> ze_result_t {
    create(out, Token::default())
}

extern "C" fn zeSamplerDestroy(sampler: Option<Box<Token>>) -> ze_result_t {
    destroy(sampler)
}
