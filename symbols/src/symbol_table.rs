//! Names an address by the ELF symbol that covers it.

use gimli::Reader;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use crate::elf_file::ElfFile;
use crate::reader::SectionReader;

struct Function {
    start: u64,
    end: u64,
    /// The greatest end up to here, which tells a search for an enclosing symbol when to stop.
    reach: u64,
    name: u32,
}

pub struct SymbolTable {
    functions: Vec<Function>,
    names: SectionReader,
}

impl SymbolTable {
    pub fn full(file: &ElfFile) -> Option<Self> {
        Self::read(file, ".symtab", ".strtab")
    }

    pub fn exported(file: &ElfFile) -> Option<Self> {
        Self::read(file, ".dynsym", ".dynstr")
    }

    fn read(file: &ElfFile, symbols: &str, names: &str) -> Option<Self> {
        let (mut symbols, names) = (file.section(symbols)?, file.section(names)?);
        let mut functions = Vec::new();
        let mut symbol = Sym64::<LE>::default();
        while symbols.read_slice(object::bytes_of_mut(&mut symbol)).is_ok() {
            let is_code = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            if is_code && symbol.st_shndx.get(LE) != elf::SHN_UNDEF {
                let start = symbol.st_value.get(LE);
                let end = start.saturating_add(symbol.st_size.get(LE));
                functions.push(Function { start, end, reach: 0, name: symbol.st_name.get(LE) });
            }
        }
        // Stable, so that among aliases a global name, which comes later, wins over a local one.
        functions.sort_by_key(|function| function.start);
        let mut reach = 0;
        for function in &mut functions {
            reach = function.end.max(reach);
            function.reach = reach;
        }
        file.source.charge(size_of_val(functions.as_slice()));
        Some(Self { functions, names })
    }

    /// The mangled name of the symbol that covers `address`. The nearest symbol would not do, since in a stripped
    /// library it is usually another function.
    pub fn name_at(&self, address: u64) -> Option<String> {
        let after = self.functions.partition_point(|function| function.start <= address);
        let function = self.functions[..after]
            .iter()
            .rev()
            .take_while(|function| address < function.reach)
            .find(|function| address < function.end)?;
        let mut names = self.names.clone();
        names.skip(function.name as usize).ok()?;
        let name = names.read_null_terminated_slice().ok()?.to_string_lossy().ok()?.into_owned();
        (!name.is_empty()).then_some(name)
    }
}
