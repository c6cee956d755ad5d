//! Recognises Intel's libraries by their exports. File names are unreliable, since tools such as auditwheel change
//! them.

use elf::{ElfStream, endian::AnyEndian};
use std::fs::File;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sycl,
    UrLoader,
    UrAdapter,
    UrLayer,
    Umf,
    /// Intel's XPTI framework.
    Framework,
    LevelZeroLoader,
    LevelZeroLayer,
    LevelZeroDriver,
    /// The library behind PyTorch's profiler.
    Pti,
}

/// A library's kind is that of the first symbol here that it exports. The order matters, since a loader also exports
/// the symbols of its adapters or drivers.
const MARKS: [(&str, Option<Kind>); 11] = [
    // libsyclscope.so exports the XPTI framework's names too, and must not be taken for it.
    ("syclscope_note_v1", None),
    ("ptiViewEnable", Some(Kind::Pti)),
    ("__sycl_register_lib", Some(Kind::Sycl)),
    ("urLoaderInit", Some(Kind::UrLoader)),
    ("urGetUSMProcAddrTable", Some(Kind::UrAdapter)),
    ("urLoaderLayerGetInterface", Some(Kind::UrLayer)),
    ("umfPoolCreate", Some(Kind::Umf)),
    ("xptiRegisterStream", Some(Kind::Framework)),
    // Not `zeInit`, which a program's own library has if it links the static loader.
    ("zeLoaderInit", Some(Kind::LevelZeroLoader)),
    ("zelLoaderGetVersion", Some(Kind::LevelZeroLayer)),
    ("zeGetMemProcAddrTable", Some(Kind::LevelZeroDriver)),
];

impl Kind {
    pub fn of(exports: impl Fn(&str) -> bool) -> Option<Self> {
        MARKS.into_iter().find(|(mark, _)| exports(mark))?.1
    }

    pub fn of_file(library: &Path) -> Option<Self> {
        // Opening a FIFO would block.
        let file = library.is_file().then(|| File::open(library).ok())??;
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let (symbols, names) = elf.dynamic_symbol_table().ok()??;
        let defined = symbols.iter().filter(|symbol| !symbol.is_undefined());
        let names = defined.filter_map(|symbol| names.get_raw(symbol.st_name as usize).ok());
        let first = names.filter_map(|name| MARKS.iter().position(|(mark, _)| mark.as_bytes() == name)).min()?;
        MARKS[first].1
    }

    /// Whether the library is SYCL, or one of the libraries between SYCL and the drivers.
    pub fn is_runtime(self) -> bool {
        matches!(self, Self::Sycl | Self::UrLoader | Self::UrAdapter | Self::UrLayer | Self::Umf | Self::Framework)
    }
}
