//! Our Level Zero layer, which the loader loads in place of its validation layer.
//!
//! Unlike the tracing API, a layer sees the frees of the runtime's teardown, so memory that is still live at the end
//! has really leaked. This is not a documented extension point, so [`super::tracer`] is used if a loader does not load
//! our layer. If the user has switched on Intel's validation layer, ours calls it.

use super::{ask, loader_path, shim, wrappers};
use crate::{guard, os, recorder, xpti};
use elf::{ElfStream, endian::AnyEndian};
use level_zero_sys::{CORE_TABLES, GetProcAddrTableFn, ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, make_version};
use libloading::os::unix::Library;
use std::ffi::{CStr, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use syclscope_proto::event::Hooked;
use syclscope_proto::v1::Hook;

pub const SWITCH: &CStr = c"ZE_ENABLE_VALIDATION_LAYER";
const SONAME: &str = "libze_validation_layer.so.1";
/// With this set, the loader opens its layers by their paths in that directory.
const DIRECTORY_VARIABLE: &[u8] = b"ZEL_LIBRARY_PATH";
/// The other functions that the loader looks up in a layer. Each takes one pointer, and is passed on to Intel's layer.
const PASSED_ON: [&str; 2] = ["zelLoaderGetVersion", "zelLoaderSetLogger"];

/// The loader's `*ProcAddrTable` names. It fails to start if its layer lacks one.
static TABLES: OnceLock<Vec<String>> = OnceLock::new();
static TABLE_EXPORTS: [GetProcAddrTableFn; 160] = seq_macro::seq!(N in 0..160 { [#(table_export::<N>,)*] });
static INTEL: OnceLock<&Library> = OnceLock::new();

/// Loads our layer under the validation layer's soname, so that the loader's `dlopen` finds it. It is called as the
/// loader reads [`SWITCH`], and returns whether the layer is in place.
pub fn take_slot() -> bool {
    static TAKEN: OnceLock<()> = OnceLock::new();
    let take = || {
        let loader = loader_path()
            .filter(|_| xpti::is_switched_on() && !super::is_chosen("tracer") && !super::is_chosen("off"))?;
        let tables = tables_of(&loader)?;
        let exports = TABLE_EXPORTS.get(..tables.len())?.iter().map(|&export| export as usize);
        let passed_on = [pass_on::<0> as *const (), pass_on::<1> as *const ()].map(|export| export as usize);
        let names = TABLES.get_or_init(|| tables).iter().map(String::as_str);
        let functions = Vec::from_iter(names.zip(exports).chain(PASSED_ON.into_iter().zip(passed_on)));
        let chosen = os::values_of(DIRECTORY_VARIABLE).next().filter(|directory| !directory.is_empty());
        let chosen = chosen.map(str::from_utf8).transpose().ok()?;
        // A soname can be a whole path. Older loaders ignore the variable, so the plain name is taken too.
        let sonames = Vec::from_iter(chosen.map(|it| format!("{it}/{SONAME}")).into_iter().chain([SONAME.into()]));
        for soname in &sonames {
            load(&shim::library(soname, &functions))?;
        }
        // Load Intel's layer last, so that the sonames already resolve to ours. Its path must differ from all of those
        // sonames, which is why it has a `.` in it.
        let directories = chosen.map(Path::new).into_iter().chain(loader.parent());
        let mut paths = directories
            .map(|directory| directory.join(".").join(SONAME))
            .filter(|path| sonames.iter().all(|ours| path.as_os_str() != ours.as_str()));
        if os::values_of(SWITCH.to_bytes()).next() == Some(b"1")
            && let Some(intel) = paths.find_map(|path| os::open_library(path).ok())
        {
            INTEL.get_or_init(|| intel);
        }
        Some(TAKEN.get_or_init(|| ()))
    };
    TAKEN.get().or_else(take).is_some()
}

/// The loader's `*ProcAddrTable` names, or `None` for a loader that is not built the way that we know.
fn tables_of(loader: &Path) -> Option<Vec<String>> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(std::fs::File::open(loader).ok()?).ok()?;
    let (symbols, names) = elf.dynamic_symbol_table().ok()??;
    let names = symbols.iter().filter_map(|symbol| names.get(symbol.st_name as usize).ok());
    let tables: Vec<_> =
        names.filter(|name| name.starts_with("ze") && name.ends_with("ProcAddrTable")).map(String::from).collect();
    let is_known = syclscope_runtime_detection::numbers_in_name(loader).first().is_none_or(|&major| major == 1);
    (is_known && tables.iter().any(|name| name == "zeGetMemProcAddrTable")).then_some(tables)
}

/// Loads the ELF image `library` through a real file, since a debugger can hang on a library that is named by a
/// descriptor.
fn load(library: &[u8]) -> Option<&'static Library> {
    let path = syclscope_endpoint::user_directory().ok()?.join(format!("layer-{}.so", uuid::Uuid::new_v4().simple()));
    let loaded =
        os::without_signals(|| std::fs::write(&path, library)).ok().and_then(|()| os::open_library(&path).ok());
    let _ = std::fs::remove_file(path);
    loaded
}

unsafe extern "C" fn pass_on<const N: usize>(argument: *mut c_void) -> u32 {
    // SAFETY: each function in `PASSED_ON` takes one pointer, and its result, if any, is a number.
    let pass = || unsafe {
        Some(os::function::<unsafe extern "C" fn(*mut c_void) -> u32>(INTEL.get()?, PASSED_ON[N])?(argument))
    };
    guard::contain(pass).flatten().unwrap_or(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)
}

unsafe extern "C" fn table_export<const N: usize>(version: u32, table: *mut *const c_void) -> u32 {
    // SAFETY: the loader found this function under that table's name.
    unsafe { fill(N, version, table) }
}

/// # Safety
/// `table` is the dispatch table that `TABLES[number]` names, and has all the slots of API `version`.
#[inline(never)]
unsafe fn fill(number: usize, version: u32, table: *mut *const c_void) -> u32 {
    let hook = || {
        let export = TABLES.get()?.get(number)?;
        // Only the core tables that we know are wrapped. Sysman's, the tools' and newer ones go only to Intel's layer.
        let place = CORE_TABLES
            .iter()
            .position(|known| known.export == export)
            .filter(|_| !table.is_null() && version < make_version(2, 0));
        let first: usize = CORE_TABLES[..place.unwrap_or(0)].iter().map(|earlier| earlier.slots.len()).sum();
        let count = place.map_or(0, |place| CORE_TABLES[place].slots_in(version).len());
        // SAFETY: the table has these slots, and Intel's export has the same contract as ours.
        unsafe {
            let unwrapped = |slot: usize| {
                Some(table.add(slot).read().cast_mut())
                    .filter(|&entry| !entry.is_null() && !wrappers::is_wrapper(first + slot, entry))
            };
            for slot in 0..count {
                unwrapped(slot).inspect(|&entry| ask::DRIVER[first + slot].store(entry, Relaxed));
            }
            let intels = INTEL.get().and_then(|intel| os::function::<GetProcAddrTableFn>(intel, export));
            let result = intels.map_or(0, |fill| fill(version, table));
            for slot in 0..count {
                unwrapped(slot).inspect(|&entry| table.add(slot).write(wrappers::wrap(first + slot, entry)));
            }
            if count > 0 && super::claim_hook() {
                recorder::start(xpti::would_stand_in());
                guard::with_recorder(|recorder| recorder.state(Hooked { hook: Hook::Layer as u64 }, &[]));
            }
            Some(result)
        }
    };
    guard::contain(hook).flatten().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use syclscope_tests::Component;

    #[test]
    fn only_a_loader_with_the_tables_that_we_know_gets_the_layer() {
        let Some(libraries) = Component::LEVEL_ZERO.available().map(|prefix| prefix.join("lib")) else { return };
        let tables = tables_of(&libraries.join("libze_loader.so.1")).unwrap();
        assert!(CORE_TABLES.iter().all(|known| tables.iter().any(|table| table == known.export)));
        assert!(tables.len() <= TABLE_EXPORTS.len() * 2 / 3, "leave room for newer loaders");
        assert_eq!(tables_of(&std::env::current_exe().unwrap()), None);
    }
}
