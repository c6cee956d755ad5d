//! Reads the function, file and line of one Python call from its code object.

use std::hash::{BuildHasher, Hasher};
use std::slice;

use foldhash::fast::FixedState;

use super::field;
use super::interpreter::LineOf;
use super::layout::{self, Layout};
use super::line_table::LineTables;

/// A line table with more bytes is indexed, and not read from its start for each call.
const LONG_TABLE: usize = 1024;
/// A line table with more bytes is hashed only in part.
const HASHED_WHOLE: usize = 8192;
const SAMPLES: usize = 64;
const NOT_HASHED: u64 = u64::MAX;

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

    /// Whether `object` is a code object. This compares the type's name and not its address, since an executable may
    /// hold its own copy of `PyCode_Type`.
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

    #[inline(always)]
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = self.hash_code();
        hasher.write_i32(self.byte_offset);
        hasher.finish()
    }

    /// Hashes contents, never addresses alone: when a code object is freed, the next one often gets
    /// its address, and the addresses of its strings too.
    #[inline(always)]
    fn hash_code(&self) -> impl Hasher {
        let mut hasher = FixedState::default().build_hasher();
        hasher.write_u64(self.hash_text(self.layout.code_name));
        hasher.write_u64(self.hash_text(self.layout.code_file));
        // SAFETY: the code object is live.
        let version = self.layout.code_version.map_or(0, |offset| unsafe { field::<u32>(self.code, offset) });
        let table = self.line_table();
        // A code object's version is unique, so the table, which can be long, is hashed only if there is no version.
        if version == 0 {
            hasher.write_u64(hash_table(table));
        }
        hasher.write_u32(version);
        hasher.write_u32(table.len() as u32);
        hasher.write_i32(self.first_line());
        hasher
    }

    /// Python has usually hashed the string already, and keeps the result in it. Otherwise the contents are hashed. If
    /// Python does so later, that only costs one more unwind.
    #[inline(always)]
    fn hash_text(&self, code_field: usize) -> u64 {
        // SAFETY: the field holds a `str` that the code object owns.
        match unsafe { field::<u64>(field(self.code, code_field), layout::STR_HASH) } {
            NOT_HASHED => FixedState::default().hash_one(self.text(code_field).bytes),
            hash => hash,
        }
    }

    #[inline(always)]
    fn line_table(&self) -> &[u8] {
        // SAFETY: the code object is live, and owns its line table, which is a `bytes`.
        unsafe {
            let table = field(self.code, self.layout.code_line_table);
            slice::from_raw_parts((table + layout::BYTES_DATA) as *const u8, field(table, layout::LENGTH))
        }
    }

    #[inline(always)]
    fn first_line(&self) -> i32 {
        // SAFETY: the code object is live.
        unsafe { field(self.code, self.layout.code_first_line) }
    }

    pub fn source_line(&self, tables: &mut LineTables) -> SourceLine {
        let table = self.line_table();
        let line = if table.len() > LONG_TABLE {
            let found = tables.find(self.hash_code().finish(), self.layout.line_format, table, self.byte_offset.into());
            found.map_or(0, |lines| lines + i64::from(self.first_line()))
        } else {
            // SAFETY: the code object is live, and the function only reads from it.
            unsafe { (self.line_of)(self.code, self.byte_offset) }.into()
        };
        SourceLine {
            function: self.function(),
            file: self.text(self.layout.code_file).decode(),
            line: line.try_into().unwrap_or(0),
        }
    }

    /// The function's name. Every module of a neural network has a `forward`, so that name is given with its class.
    fn function(&self) -> String {
        let name = self.text(self.layout.code_name).decode();
        let Some(field) = self.layout.code_qualified_name.filter(|_| name == "forward") else { return name };
        self.text(field).decode().rsplit("<locals>.").next().map_or(name, String::from)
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

/// Hashes a line table, or only samples of a long one. Hashing it all at each capture would make a long function take
/// quadratic time. The price is a stale line if the function is compiled again at the same address, and its table has
/// the same length and samples.
#[inline(always)]
fn hash_table(table: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    if table.len() <= HASHED_WHOLE {
        hasher.write(table);
    } else {
        hasher.write_usize(table.as_ptr() as usize);
        table.chunks_exact(table.len() / SAMPLES).for_each(|part| hasher.write(&part[..16]));
    }
    hasher.finish()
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
