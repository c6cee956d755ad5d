//! The symbols that a library does not export, from the symbol table in its file.

use elf::ElfStream;
use elf::endian::AnyEndian;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

/// Calls `visit` with each symbol's mangled name, and its address range relative to the library's base. A stripped
/// library has no symbols to visit.
pub fn for_each_symbol(library: &Path, mut visit: impl FnMut(&[u8], Range<u64>)) {
    let Some(mut elf) = File::open(library).ok().and_then(|file| ElfStream::<AnyEndian, _>::open_stream(file).ok())
    else {
        return;
    };
    let Ok(Some((symbols, names))) = elf.symbol_table() else { return };
    for symbol in symbols.iter() {
        if let Ok(name) = names.get_raw(symbol.st_name as usize) {
            visit(name, symbol.st_value..symbol.st_value.saturating_add(symbol.st_size));
        }
    }
}
