//! How full a device is, from Level Zero's system management interface.

use std::mem;
use std::ptr::null_mut;

use level_zero_sys::*;
use libloading::Library;

/// A device's own memory, as used by all processes together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// 0 if the kernel hides it, as i915 and older xe do from a process without `CAP_PERFMON`.
    pub used_bytes: u64,
    pub total_bytes: u64,
    /// How many of the card's tiles have memory of their own. With none, the figures are the whole card's.
    pub tiles: u32,
}

/// Why there are no figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    NoLoader,
    /// The loader is too old to have `zesInit`.
    OldLoader,
    NoDriver,
    UnknownDevice,
    /// As on an integrated GPU.
    NoMemoryOfItsOwn,
    /// A question about the device's memory failed with this result.
    Refused(ze_result_t),
}

/// The Level Zero loader, started for sysman only. It stays loaded until the process ends.
pub struct Sysman {
    drivers: Vec<Handle>,
    /// Experimental, and absent from older loaders.
    device_by_uuid: Option<SysmanDriverGetDeviceByUuidExpFn>,
    devices: SysmanDeviceGetFn,
    device_properties: SysmanDeviceGetPropertiesFn,
    pci_properties: SysmanDevicePciGetPropertiesFn,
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
    pub fn open() -> Result<Self, Unreadable> {
        // SAFETY: the loader's initialisers have no preconditions.
        let loader = unsafe { Library::new("libze_loader.so.1") }.map_err(|_| Unreadable::NoLoader)?;
        // Drivers leave threads and exit handlers behind, so unloading them is never safe.
        let loader = mem::ManuallyDrop::new(loader);
        let (init, drivers, mut sysman) = Self::functions_of(&loader).ok_or(Unreadable::OldLoader)?;
        // SAFETY: `zesInit` may be called at any time, and 0 asks for every driver.
        succeeded(unsafe { init(0) }).map_err(|_| Unreadable::NoDriver)?;
        // SAFETY: `enumerate` passes a count, and null or room for that many handles.
        sysman.drivers = enumerate(|count, handles| unsafe { drivers(count, handles) }).unwrap_or_default();
        if sysman.drivers.is_empty() { Err(Unreadable::NoDriver) } else { Ok(sysman) }
    }

    fn functions_of(loader: &Library) -> Option<(SysmanInitFn, SysmanDriverGetFn, Self)> {
        // SAFETY: each function is given the type that the headers declare for its name, and is never unloaded.
        unsafe {
            let sysman = Self {
                drivers: Vec::new(),
                device_by_uuid: loader.get(b"zesDriverGetDeviceByUuidExp").ok().map(|function| *function),
                devices: *loader.get(b"zesDeviceGet").ok()?,
                device_properties: *loader.get(b"zesDeviceGetProperties").ok()?,
                pci_properties: *loader.get(b"zesDevicePciGetProperties").ok()?,
                memory_modules: *loader.get(b"zesDeviceEnumMemoryModules").ok()?,
                memory_properties: *loader.get(b"zesMemoryGetProperties").ok()?,
                memory_state: *loader.get(b"zesMemoryGetState").ok()?,
            };
            Some((*loader.get(b"zesInit").ok()?, *loader.get(b"zesDriverGet").ok()?, sysman))
        }
    }

    /// The memory of a card, or of one of its tiles. `pci_address` is such as `0000:03:00.0`, or empty if unknown.
    ///
    /// The UUID is the last resort, since Intel's driver may give root a different UUID than a user. The call fails if
    /// any memory module does not answer, since a partial sum would look like a smaller device.
    pub fn memory(&self, pci_address: &str, tile: Option<u32>, uuid: [u8; 16]) -> Result<Usage, Unreadable> {
        let by_address = self.cards().find(|&card| self.address_of(card).is_some_and(|it| it == pci_address));
        let Location { card, tile } = by_address
            .map(|card| Location { card, tile })
            .or_else(|| self.drivers.iter().find_map(|&driver| self.ask_for(driver, uuid)))
            .or_else(|| self.search(uuid))
            .ok_or(Unreadable::UnknownDevice)?;
        // SAFETY: the card came from sysman; `enumerate` passes a count, and null or room for that many handles.
        let modules = enumerate(|count, handles| unsafe { (self.memory_modules)(card, count, handles) })?;

        let mut usage = Usage { used_bytes: 0, total_bytes: 0, tiles: 0 };
        for module in modules {
            let mut properties =
                zes_mem_properties_t { stype: ZES_STRUCTURE_TYPE_MEM_PROPERTIES, ..Default::default() };
            // SAFETY: the module came from sysman, and the struct is tagged with its type.
            succeeded(unsafe { (self.memory_properties)(module, &mut properties) })?;
            // A module that is on no tile serves them all.
            let its_tile = (properties.onSubdevice != 0).then_some(properties.subdeviceId);
            usage.tiles = usage.tiles.max(its_tile.map_or(0, |tile| tile.saturating_add(1)));
            if properties.location != ZES_MEM_LOC_DEVICE || tile.zip(its_tile).is_some_and(|(ours, its)| ours != its) {
                continue;
            }
            let mut state = zes_mem_state_t { stype: ZES_STRUCTURE_TYPE_MEM_STATE, ..Default::default() };
            // SAFETY: the module came from sysman, and the struct is tagged with its type.
            succeeded(unsafe { (self.memory_state)(module, &mut state) })?;
            usage.used_bytes += state.size.saturating_sub(state.free);
            usage.total_bytes += state.size;
        }
        if usage.total_bytes > 0 { Ok(usage) } else { Err(Unreadable::NoMemoryOfItsOwn) }
    }

    fn cards(&self) -> impl Iterator<Item = Handle> {
        self.drivers.iter().flat_map(|&driver| {
            // SAFETY: the driver came from sysman; `enumerate` passes a count, and null or room for that many handles.
            enumerate(|count, handles| unsafe { (self.devices)(driver, count, handles) }).unwrap_or_default()
        })
    }

    fn address_of(&self, card: Handle) -> Option<String> {
        let mut properties = zes_pci_properties_t { stype: ZES_STRUCTURE_TYPE_PCI_PROPERTIES, ..Default::default() };
        // SAFETY: the card came from sysman, and the struct is tagged with its type.
        succeeded(unsafe { (self.pci_properties)(card, &mut properties) }).ok()?;
        let zes_pci_address_t { domain, bus, device, function } = properties.address;
        Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
    }

    fn ask_for(&self, driver: Handle, uuid: [u8; 16]) -> Option<Location> {
        let device_by_uuid = self.device_by_uuid?;
        let (mut card, mut on_tile, mut tile) = (null_mut(), 0, 0);
        // SAFETY: the driver came from sysman, and the three results are writable.
        succeeded(unsafe { device_by_uuid(driver, zes_uuid_t { id: uuid }, &mut card, &mut on_tile, &mut tile) })
            .ok()?;
        Some(Location { card, tile: (on_tile != 0).then_some(tile) })
    }

    /// Compares `uuid` with each card's, for loaders and drivers that cannot look a UUID up. This finds no tiles.
    fn search(&self, uuid: [u8; 16]) -> Option<Location> {
        let card = self.cards().find(|&card| {
            let mut properties =
                zes_device_properties_t { stype: ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
            // SAFETY: the card came from sysman, and the struct is tagged with its type.
            let result = unsafe { (self.device_properties)(card, &mut properties) };
            result == ZE_RESULT_SUCCESS && properties.core.uuid.id == uuid
        })?;
        Some(Location { card, tile: None })
    }
}

fn succeeded(result: ze_result_t) -> Result<(), Unreadable> {
    if result == ZE_RESULT_SUCCESS { Ok(()) } else { Err(Unreadable::Refused(result)) }
}

/// Level Zero lists handles in two calls: one for the count, one for the handles.
fn enumerate(list: impl Fn(*mut u32, *mut Handle) -> ze_result_t) -> Result<Vec<Handle>, Unreadable> {
    let mut count = 0;
    succeeded(list(&mut count, null_mut()))?;
    let mut handles = vec![null_mut(); count as usize];
    if count > 0 {
        succeeded(list(&mut count, handles.as_mut_ptr()))?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}
