//! How full a device is, from Level Zero's system management interface.

use std::mem;
use std::ptr::null_mut;

use level_zero_sys::*;
use libloading::Library;

/// A device's own memory, as used by all processes together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub used_bytes: u64,
    pub total_bytes: u64,
}

/// The Level Zero loader, started for sysman only. It stays loaded until the process ends.
pub struct Sysman {
    drivers: Vec<Handle>,
    /// Experimental, and absent from older loaders.
    device_by_uuid: Option<SysmanDriverGetDeviceByUuidExpFn>,
    devices: SysmanDeviceGetFn,
    device_properties: SysmanDeviceGetPropertiesFn,
    memory_modules: SysmanDeviceEnumMemoryModulesFn,
    memory_properties: SysmanMemoryGetPropertiesFn,
    memory_state: SysmanMemoryGetStateFn,
}

// SAFETY: driver handles belong to the process, and sysman's queries may be made from any thread.
unsafe impl Send for Sysman {}

/// Sysman has handles for whole cards only, and names a tile by its number.
struct Location {
    card: Handle,
    tile: Option<u32>,
}

impl Sysman {
    /// `None` when there is no loader, the loader predates `zesInit`, or no driver answers.
    pub fn open() -> Option<Self> {
        // SAFETY: the loader's initialisers have no preconditions.
        let loader = unsafe { Library::new("libze_loader.so.1") }.ok()?;
        // Drivers leave threads and exit handlers behind, so unloading them is never safe.
        let loader = mem::ManuallyDrop::new(loader);

        // SAFETY: each function is given the type that the headers declare for its name, and is never unloaded.
        let (init, drivers, mut sysman) = unsafe {
            let init: SysmanInitFn = *loader.get(b"zesInit").ok()?;
            let drivers: SysmanDriverGetFn = *loader.get(b"zesDriverGet").ok()?;
            let sysman = Self {
                drivers: Vec::new(),
                device_by_uuid: loader.get(b"zesDriverGetDeviceByUuidExp").ok().map(|function| *function),
                devices: *loader.get(b"zesDeviceGet").ok()?,
                device_properties: *loader.get(b"zesDeviceGetProperties").ok()?,
                memory_modules: *loader.get(b"zesDeviceEnumMemoryModules").ok()?,
                memory_properties: *loader.get(b"zesMemoryGetProperties").ok()?,
                memory_state: *loader.get(b"zesMemoryGetState").ok()?,
            };
            (init, drivers, sysman)
        };
        // SAFETY: `zesInit` may be called at any time, and 0 asks for every driver.
        succeeded(unsafe { init(0) })?;
        // SAFETY: `enumerate` passes a count, and null or room for that many handles.
        sysman.drivers = enumerate(|count, handles| unsafe { drivers(count, handles) })?;
        (!sysman.drivers.is_empty()).then_some(sysman)
    }

    /// The memory of the card or tile whose `ze_device_properties_t` has this UUID.
    ///
    /// `None` for an unknown device, for one with no memory of its own, and when any of its modules does not
    /// answer, since a partial sum would pass for a smaller device.
    pub fn memory(&self, uuid: [u8; 16]) -> Option<Usage> {
        let Location { card, tile } =
            self.drivers.iter().find_map(|&driver| self.ask_for(driver, uuid).or_else(|| self.search(driver, uuid)))?;
        // SAFETY: the card came from sysman; `enumerate` passes a count, and null or room for that many handles.
        let modules = enumerate(|count, handles| unsafe { (self.memory_modules)(card, count, handles) })?;

        let mut usage = Usage { used_bytes: 0, total_bytes: 0 };
        for module in modules {
            let mut properties =
                zes_mem_properties_t { stype: ZES_STRUCTURE_TYPE_MEM_PROPERTIES, ..Default::default() };
            // SAFETY: the module came from sysman, and the struct is tagged with its type.
            succeeded(unsafe { (self.memory_properties)(module, &mut properties) })?;
            // A module that is on no tile serves them all.
            let on_another_tile = properties.onSubdevice != 0 && tile.is_some_and(|id| id != properties.subdeviceId);
            if properties.location != ZES_MEM_LOC_DEVICE || on_another_tile {
                continue;
            }
            let mut state = zes_mem_state_t { stype: ZES_STRUCTURE_TYPE_MEM_STATE, ..Default::default() };
            // SAFETY: the module came from sysman, and the struct is tagged with its type.
            succeeded(unsafe { (self.memory_state)(module, &mut state) })?;
            usage.used_bytes += state.size.saturating_sub(state.free);
            usage.total_bytes += state.size;
        }
        (usage.total_bytes > 0).then_some(usage)
    }

    fn ask_for(&self, driver: Handle, uuid: [u8; 16]) -> Option<Location> {
        let device_by_uuid = self.device_by_uuid?;
        let (mut card, mut on_tile, mut tile) = (null_mut(), 0, 0);
        // SAFETY: the driver came from sysman, and the three results are writable.
        succeeded(unsafe { device_by_uuid(driver, zes_uuid_t { id: uuid }, &mut card, &mut on_tile, &mut tile) })?;
        Some(Location { card, tile: (on_tile != 0).then_some(tile) })
    }

    /// For loaders and drivers that cannot look a UUID up. It finds cards, but not tiles.
    fn search(&self, driver: Handle, uuid: [u8; 16]) -> Option<Location> {
        // SAFETY: the driver came from sysman; `enumerate` passes a count, and null or room for that many handles.
        let cards = enumerate(|count, handles| unsafe { (self.devices)(driver, count, handles) })?;
        let card = cards.into_iter().find(|&card| {
            let mut properties =
                zes_device_properties_t { stype: ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
            // SAFETY: the card came from sysman, and the struct is tagged with its type.
            let result = unsafe { (self.device_properties)(card, &mut properties) };
            result == ZE_RESULT_SUCCESS && properties.core.uuid.id == uuid
        })?;
        Some(Location { card, tile: None })
    }
}

fn succeeded(result: ze_result_t) -> Option<()> {
    (result == ZE_RESULT_SUCCESS).then_some(())
}

/// Level Zero lists handles in two calls: one for the count, one for the handles.
fn enumerate(list: impl Fn(*mut u32, *mut Handle) -> ze_result_t) -> Option<Vec<Handle>> {
    let mut count = 0;
    succeeded(list(&mut count, null_mut()))?;
    let mut handles = vec![null_mut(); count as usize];
    if count > 0 {
        succeeded(list(&mut count, handles.as_mut_ptr()))?;
    }
    handles.truncate(count as usize);
    Some(handles)
}
