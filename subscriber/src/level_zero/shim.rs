//! Builds a shared library that has a name and symbols, but no code: each symbol is an address in ours.
//!
//! The loader finds its layer by soname and its functions by `dlsym`. We cannot export those names
//! ourselves: when we are preloaded they would also replace the loader's own.

use elf::abi::*;

const HEADER_BYTES: u64 = 64;
const SEGMENT_BYTES: u64 = 56;
const SYMBOL_BYTES: u64 = 24;
const SEGMENTS: u64 = 3;
const DYNAMIC_BYTES: u64 = 7 * 16;

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    /// Appends numbers that are each `width` bytes wide.
    fn put(&mut self, width: usize, numbers: &[u64]) -> &mut Self {
        self.0.extend(numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(width)));
        self
    }

    /// Appends a C string, and returns where it starts.
    fn put_name(&mut self, name: &str) -> u64 {
        let start = self.0.len() as u64;
        self.0.extend(name.bytes().chain([0]));
        start
    }
}

/// An x86-64 ELF file. Absolute symbols need glibc 2.28.
pub fn library(soname: &str, functions: &[(&str, usize)]) -> Vec<u8> {
    let (mut names, mut symbols) = (Bytes(vec![0]), Bytes(vec![0; SYMBOL_BYTES as usize]));
    let soname = names.put_name(soname);
    for &(name, address) in functions {
        symbols.put(4, &[names.put_name(name)]).put(1, &[u64::from(STB_GLOBAL << 4 | STT_FUNC), 0]);
        symbols.put(2, &[SHN_ABS.into()]).put(8, &[address as u64, 0]);
    }
    // One bucket, whose chain runs from the last symbol down to the null one.
    let (count, mut hash) = (functions.len() as u64, Bytes::default());
    hash.put(4, &[1, count + 1, count, 0]).put(4, &Vec::from_iter(0..count));

    let dynamic_at = HEADER_BYTES + SEGMENTS * SEGMENT_BYTES;
    let symbols_at = dynamic_at + DYNAMIC_BYTES;
    let hash_at = symbols_at + symbols.0.len() as u64;
    let names_at = hash_at + hash.0.len() as u64;
    let end = names_at + names.0.len() as u64;

    let mut file = Bytes([&ELFMAGIC[..], &[ELFCLASS64, ELFDATA2LSB, EV_CURRENT], &[0; 9]].concat());
    file.put(2, &[ET_DYN.into(), EM_X86_64.into()])
        .put(4, &[EV_CURRENT.into()])
        .put(8, &[0, HEADER_BYTES, 0])
        .put(4, &[0]);
    file.put(2, &[HEADER_BYTES, SEGMENT_BYTES, SEGMENTS, 0, 0, 0]);
    // Without `PT_GNU_STACK`, loading the file would make the program's stacks executable.
    for (kind, at, bytes, alignment) in
        [(PT_LOAD, 0, end, 4096), (PT_DYNAMIC, dynamic_at, DYNAMIC_BYTES, 8), (PT_GNU_STACK, 0, 0, 16)]
    {
        file.put(4, &[kind.into(), (PF_R | PF_W).into()]).put(8, &[at, at, at, bytes, bytes, alignment]);
    }
    for (tag, value) in [
        (DT_SONAME, soname),
        (DT_HASH, hash_at),
        (DT_SYMTAB, symbols_at),
        (DT_SYMENT, SYMBOL_BYTES),
        (DT_STRTAB, names_at),
        (DT_STRSZ, names.0.len() as u64),
        (DT_NULL, 0),
    ] {
        file.put(8, &[tag as u64, value]);
    }
    [file.0, symbols.0, hash.0, names.0].concat()
}

#[cfg(test)]
mod tests {
    use crate::os;

    #[test]
    fn the_dynamic_loader_finds_it_by_name_and_its_symbols_are_ours() {
        extern "C" fn answer<const N: u32>() -> u32 {
            N
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let functions = [("first", answer::<1> as *const () as usize), ("second", answer::<2> as *const () as usize)];
        std::fs::write(&file, super::library("libshim_test.so.1", &functions)).unwrap();
        os::open_library(file.path()).unwrap();
        let library = os::open_library("libshim_test.so.1").unwrap();
        // SAFETY: that is their type.
        let call = |name| unsafe { os::function::<extern "C" fn() -> u32>(library, name) }.map(|function| function());
        assert_eq!(["first", "second", "third"].map(call), [Some(1), Some(2), None]);
    }
}
