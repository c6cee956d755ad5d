//! What the library and `syclscope doctor` both know of Intel's DPC++ releases and tools.

mod kind;

pub use kind::Kind;

use elf::{ElfStream, endian::AnyEndian};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// The variables that XPTI and UR read.
pub mod variable {
    pub const SWITCH: &str = "XPTI_TRACE_ENABLE";
    pub const DISPATCHER: &str = "XPTI_FRAMEWORK_DISPATCHER";
    pub const SUBSCRIBERS: &str = "XPTI_SUBSCRIBERS";
    pub const LAYERS: &str = "UR_ENABLE_LAYERS";
    /// The entry of [`LAYERS`] that makes UR report its calls through XPTI.
    pub const TRACING_LAYER: &str = "UR_LAYER_TRACING";
    pub const KOKKOS_TOOLS: &str = "KOKKOS_TOOLS_LIBS";
    /// What Kokkos read before 3.7, and still takes.
    pub const KOKKOS_OLD_TOOLS: &str = "KOKKOS_PROFILE_LIBRARY";
}

pub const PTI_LOSS: &str = "Intel PTI, as used by PyTorch's profiler, stays out of SYCL's events beside syclscope, so its \
                            profiles lack the SYCL calls that tie device work to its callers";
pub const PTI_REMEDY: &str = "pass --plain, and it gets them too";

/// A minor release of DPC++ on which the tests of `cargo xtask runtimes` pass.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Release {
    V2025_0,
    V2025_1,
    V2025_2,
    V2025_3,
    V2026_0,
    V2026_1,
    V2026_2,
}

impl Release {
    const NAMED: [(&str, Self); 7] = [
        ("2025.0", Self::V2025_0),
        ("2025.1", Self::V2025_1),
        ("2025.2", Self::V2025_2),
        ("2025.3", Self::V2025_3),
        ("2026.0", Self::V2026_0),
        ("2026.1", Self::V2026_1),
        ("2026.2", Self::V2026_2),
    ];

    /// The release of a version such as `2026.2.1`, or `None` if it is not tested.
    pub fn of(version: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(name, _)| name.split('.').eq(version.split('.').take(2))).map(|&(_, release)| release)
    }

    /// The tested releases as text, such as `2025.0 to 2026.2`.
    pub fn span() -> String {
        let [(oldest, _), .., (newest, _)] = Self::NAMED;
        format!("{oldest} to {newest}")
    }
}

/// The version of a runtime's library, such as `2026.2.1`.
///
/// Four releases share one soname and one XPTI version. The compiler's version in the `.comment` section tells them
/// apart, since each release's runtime is built with that release's compiler.
pub fn version_of(library: &Path) -> Option<String> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(library).ok()?).ok()?;
    let section = *elf.section_header_by_name(".comment").ok()??;
    let notes = String::from_utf8_lossy(elf.section_data(&section).ok()?.0);
    Some(notes.split_once("oneAPI DPC++/C++ Compiler ")?.1.split([' ', '\0']).next()?.into())
}

/// Intel's XPTI framework, in the directory of the runtime's library.
pub fn framework_beside(runtime: &Path) -> Option<PathBuf> {
    // Not every package has both names.
    let usual = ["libxptifw.so.1", "libxptifw.so"].map(|name| runtime.with_file_name(name));
    usual.into_iter().find(|path| path.exists()).or_else(|| {
        let mut files = fs::read_dir(runtime.parent()?).ok()?.flatten().map(|file| file.path());
        files.find(|file| Kind::of_file(file) == Some(Kind::Framework))
    })
}

/// The numbers after `.so` in a library's file name, which renaming tools keep.
pub fn numbers_in_name(library: &Path) -> Vec<u32> {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let numbers = name.rsplit_once(".so.").map_or("", |(_, numbers)| numbers);
    numbers.split('.').map_while(|number| number.parse().ok()).collect()
}

/// Whether the file's name begins with one of `names`.
pub fn is_named(library: &Path, names: &[&str]) -> bool {
    let file = library.file_name().unwrap_or_default().as_encoded_bytes();
    names.iter().any(|name| file.starts_with(name.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::Release;

    #[test]
    fn a_version_belongs_to_its_own_minor_release() {
        assert_eq!(Release::of("2025.1.1"), Some(Release::V2025_1));
        assert_eq!(Release::of("2026.2"), Some(Release::V2026_2));
        assert_eq!(["2025.10.0", "2024.2.1", "2025", ""].map(Release::of), [None; 4]);
    }
}
