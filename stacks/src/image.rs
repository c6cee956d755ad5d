//! Reads a loaded ELF module from memory, never outside its readable segments.

use std::ffi::CStr;
use std::ops::Range;
use std::slice;

use elf::abi;
use elf::dynamic::DynamicTable;
use elf::endian::LittleEndian;
use elf::file::Class::ELF64;
use elf::hash::{GnuHashTable, SysVHashTable};
use elf::note::{Note, NoteIterator};
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;
use syclscope_runtime_detection::Kind;

pub struct Image<'a> {
    info: &'a libc::dl_phdr_info,
}

impl<'a> Image<'a> {
    /// # Safety
    /// `info` must describe a module as `dl_iterate_phdr` does, and the module must stay loaded for `'a`.
    pub unsafe fn new(info: &'a libc::dl_phdr_info) -> Self {
        Self { info }
    }

    /// What the loader added to the module's ELF virtual addresses.
    pub fn bias(&self) -> usize {
        self.info.dlpi_addr as usize
    }

    pub fn loads_so_far(&self) -> u64 {
        self.info.dlpi_adds
    }

    /// The path as the loader knows it: perhaps relative, and empty for the executable.
    pub fn name(&self) -> &'a [u8] {
        if self.info.dlpi_name.is_null() {
            return b"";
        }
        // SAFETY: the loader keeps this C string for as long as the module.
        unsafe { CStr::from_ptr(self.info.dlpi_name) }.to_bytes()
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(abi::PT_LOAD).any(|header| self.range(header).contains(&address))
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let segment = self
            .segments(abi::PT_LOAD)
            .filter(|header| header.p_flags & abi::PF_R != 0)
            .map(|header| self.range(header))
            .find(|range| range.contains(&address))?;
        // SAFETY: the segment is mapped and readable while the module is loaded.
        Some(unsafe { slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    pub fn eh_frame_hdr(&self) -> Option<&'a [u8]> {
        self.contents(self.segments(abi::PT_GNU_EH_FRAME).next()?)
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.segments(abi::PT_NOTE).find_map(|header| {
            let notes = self.contents(header)?;
            NoteIterator::new(LittleEndian, ELF64, header.p_align as usize, notes).find_map(|note| match note {
                Note::GnuBuildId(id) => Some(id.0),
                _ => None,
            })
        })
    }

    /// The memory of a symbol that this module defines and exports.
    pub fn export(&self, name: &str) -> Option<Range<usize>> {
        let symbols = SymbolTable::new(LittleEndian, ELF64, self.dynamic_table(abi::DT_SYMTAB)?);
        let strings = StringTable::new(self.dynamic_table(abi::DT_STRTAB)?);
        let name = name.as_bytes();
        let found = match self.dynamic_table(abi::DT_GNU_HASH) {
            Some(table) => GnuHashTable::new(LittleEndian, ELF64, table).ok()?.find(name, &symbols, &strings),
            None => SysVHashTable::new(LittleEndian, ELF64, self.dynamic_table(abi::DT_HASH)?)
                .ok()?
                .find(name, &symbols, &strings),
        };
        let (_, symbol) = found.ok()?.filter(|(_, symbol)| !symbol.is_undefined())?;
        let start = self.bias().wrapping_add(symbol.st_value as usize);
        let size = symbol.st_size as usize;
        (size <= self.bytes_from(start)?.len()).then(|| start..start + size)
    }

    /// Which of Intel's libraries this is. The executable never counts as one, whatever is linked into it.
    pub fn kind(&self) -> Option<Kind> {
        Kind::of(|name| !self.name().is_empty() && self.export(name).is_some())
    }

    /// Whether the module imports or exports a symbol of this name.
    pub fn names_symbol(&self, name: &str) -> bool {
        let size = self.dynamic_entry(abi::DT_STRSZ).unwrap_or(0);
        let strings = self.dynamic_table(abi::DT_STRTAB).and_then(|strings| strings.get(..size));
        strings.is_some_and(|strings| strings.split(|&byte| byte == 0).any(|string| string == name.as_bytes()))
    }

    fn dynamic_entry(&self, tag: i64) -> Option<usize> {
        let entries = self.contents(self.segments(abi::PT_DYNAMIC).next()?)?;
        let entry = DynamicTable::new(LittleEndian, ELF64, entries)
            .iter()
            .take_while(|entry| entry.d_tag != abi::DT_NULL)
            .find(|entry| entry.d_tag == tag)?;
        Some(entry.d_val() as usize)
    }

    fn dynamic_table(&self, tag: i64) -> Option<&'a [u8]> {
        // glibc relocates these entries in place, unless the segment is read-only.
        let address = self.dynamic_entry(tag)?;
        self.bytes_from(address).or_else(|| self.bytes_from(self.bias().wrapping_add(address)))
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &'a libc::Elf64_Phdr> {
        // SAFETY: the loader keeps the program headers for as long as the module.
        let headers = unsafe { slice::from_raw_parts(self.info.dlpi_phdr, self.info.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind)
    }

    fn range(&self, header: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.bias().wrapping_add(header.p_vaddr as usize);
        start..start.saturating_add(header.p_memsz as usize)
    }

    fn contents(&self, header: &libc::Elf64_Phdr) -> Option<&'a [u8]> {
        let range = self.range(header);
        self.bytes_from(range.start)?.get(..range.len())
    }
}
