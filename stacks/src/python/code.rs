//! Reads the function, file and line of one Python call from its code object.

use std::hash::{BuildHasher, Hasher};
use std::slice;

use foldhash::fast::FixedState;

use super::field;
use super::interpreter::LineOf;
use super::layout::{self, Layout};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub function: String,
    pub file: String,
    pub line: u32,
}

/// A code object and the instruction that it is at.
#[derive(Clone, Copy)]
pub struct Call {
    layout: &'static Layout,
    line_of: LineOf,
    code: usize,
    byte_offset: i32,
}

impl Call {
    /// # Safety
    /// `code` must be a code object that lives for as long as the call is in use.
    pub(super) unsafe fn new(layout: &'static Layout, line_of: LineOf, code: usize, byte_offset: i32) -> Self {
        Self { layout, line_of, code, byte_offset }
    }

    /// Goes by the type's name: an executable may hold its own copy of `PyCode_Type`.
    ///
    /// # Safety
    /// `object` must be null or a live object.
    #[inline(always)]
    pub(super) unsafe fn is_code(object: usize) -> bool {
        // SAFETY: each object has a type with a C string for a name. Comparing stops at its end.
        object != 0
            && unsafe {
                let name = field(field(object, layout::OBJECT_TYPE), layout::TYPE_NAME);
                b"code\0".iter().enumerate().all(|(index, &byte)| field::<u8>(name, index) == byte)
            }
    }

    /// Hashes contents, never addresses: when a code object is freed, the next one often gets
    /// its address, and the addresses of its strings too.
    #[inline(always)]
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(self.text(self.layout.code_name).bytes);
        hasher.write(self.text(self.layout.code_file).bytes);
        // SAFETY: the code object is live, and owns its line table, which is a `bytes`.
        unsafe {
            let version = self.layout.code_version.map_or(0, |offset| field::<u32>(self.code, offset));
            let table = field(self.code, self.layout.code_line_table);
            let length = field(table, layout::LENGTH);
            // A version stands in for the table, which can be long.
            if version == 0 {
                hasher.write(slice::from_raw_parts((table + layout::BYTES_DATA) as *const u8, length));
            }
            hasher.write_u32(version);
            hasher.write_u32(length as u32);
            hasher.write_i32(field(self.code, self.layout.code_first_line));
        }
        hasher.write_i32(self.byte_offset);
        hasher.finish()
    }

    pub fn source_line(&self) -> SourceLine {
        // SAFETY: the code object is live, and the function only reads from it.
        let line = unsafe { (self.line_of)(self.code, self.byte_offset) };
        SourceLine {
            function: self.text(self.layout.code_name).decode(),
            file: self.text(self.layout.code_file).decode(),
            line: line.try_into().unwrap_or(0),
        }
    }

    #[inline(always)]
    fn text(&self, code_field: usize) -> Text<'_> {
        // SAFETY: the field holds a `str` that the code object owns. Its state gives its form.
        unsafe {
            let string = field(self.code, code_field);
            let state = field::<u32>(string, layout::STR_STATE);
            let width = (state >> layout::STR_KIND_SHIFT & 0b111) as usize;
            let data = match (state & layout::STR_COMPACT != 0, state & layout::STR_ASCII != 0) {
                (true, true) => string + self.layout.ascii_data,
                (true, false) => string + self.layout.compact_data,
                (false, _) => field(string, self.layout.compact_data),
            };
            let length = field::<usize>(string, layout::LENGTH) * width;
            let bytes = if data == 0 { &[] } else { slice::from_raw_parts(data as *const u8, length) };
            Text { bytes, width }
        }
    }
}

/// A `str` as CPython stores it: code points of 1, 2 or 4 bytes each.
struct Text<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl Text<'_> {
    fn decode(&self) -> String {
        self.bytes
            .chunks_exact(self.width.max(1))
            .map(|unit| unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte)))
            .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }
}
