//! Opens only the compilation unit that an address is in.
//!
//! addr2line begins by parsing the header of every unit, which for a large program takes longer than a short run. So if
//! `.debug_aranges` covers all units, addr2line is given one unit at a time, as if it were the only one.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use addr2line::Context;
use gimli::{Dwarf, DwarfSections, Reader, Section, UnitType};

use crate::reader::SectionReader;

type Sections = DwarfSections<SectionReader>;
type Lazy = OnceCell<Option<Context<SectionReader>>>;

pub struct Units {
    sections: Sections,
    supplement: Option<Sections>,
    index: Option<Index>,
    whole: Lazy,
}

struct Index {
    /// Sorted addresses, and the offset of their unit.
    ranges: Vec<(Range<u64>, usize)>,
    /// A context for each unit, by the unit's offset. It is `None` for a unit that cannot be read on its own.
    units: BTreeMap<usize, Lazy>,
}

impl Units {
    pub fn new(sections: Sections, supplement: Option<Sections>) -> Self {
        let index = supplement.is_none().then(|| Index::of(&sections.borrow(Clone::clone))).flatten();
        Self { sections, supplement, index, whole: Lazy::new() }
    }

    pub fn context_at(&self, address: u64) -> Option<&Context<SectionReader>> {
        let Some(Index { ranges, units }) = &self.index else { return self.whole() };
        let (range, offset) = ranges[..ranges.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then_some(())?;
        units.get(offset)?.get_or_init(|| self.alone(*offset)).as_ref().or_else(|| self.whole())
    }

    fn dwarf(&self) -> Dwarf<SectionReader> {
        match &self.supplement {
            Some(supplement) => self.sections.borrow_with_sup(supplement, Clone::clone),
            None => self.sections.borrow(Clone::clone),
        }
    }

    fn whole(&self) -> Option<&Context<SectionReader>> {
        self.whole.get_or_init(|| Context::from_dwarf(self.dwarf()).ok()).as_ref()
    }

    fn alone(&self, offset: usize) -> Option<Context<SectionReader>> {
        let mut dwarf = self.dwarf();
        let header = dwarf.debug_info.header_from_offset(gimli::DebugInfoOffset(offset)).ok()?;
        let abbreviations = dwarf.abbreviations(&header).ok()?;
        let mut attributes = (1..).map_while(|code| abbreviations.get(code)).flat_map(|kind| kind.attributes());
        // Link-time optimisation makes units refer to each other, by their places in the section.
        if attributes.any(|attribute| attribute.form() == gimli::DW_FORM_ref_addr) {
            return None;
        }
        let mut bytes = dwarf.debug_info.reader().clone();
        bytes.skip(offset).ok()?;
        dwarf.debug_info = bytes.split(header.length_including_self()).ok()?.into();
        dwarf.debug_aranges = Default::default();
        Context::from_dwarf(dwarf).ok()
    }
}

impl Index {
    fn of(dwarf: &Dwarf<SectionReader>) -> Option<Self> {
        let mut index = Self { ranges: Vec::new(), units: BTreeMap::new() };
        let mut tables = dwarf.debug_aranges.headers();
        while let Some(table) = tables.next().ok()? {
            let (offset, mut entries) = (table.debug_info_offset().0, table.entries());
            index.units.insert(offset, Lazy::new());
            while let Some(gimli::Range { begin, end }) = entries.next().ok()?.map(|entry| entry.range()) {
                // The linker gives discarded code the address 0, so skip those ranges.
                index.ranges.extend((0 < begin && begin < end).then_some((begin..end, offset)));
            }
        }
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().ok()? {
            let is_listed = index.units.contains_key(&header.offset().as_debug_info_offset()?.0);
            (is_listed || matches!(header.type_(), UnitType::Type { .. })).then_some(())?;
        }
        index.ranges.sort_by_key(|(range, _)| (range.start, range.end));
        Some(index)
    }
}
