//! Finds an instruction's line in a long function. CPython's own way reads the table from its start for each one.
//!
//! The formats are those of CPython's `Objects/lnotab_notes.txt` (3.10) and `Objects/locations.md` (since 3.11).

use foldhash::HashMap;

use super::layout::LineFormat;

/// A look-up reads at most this many entries.
const STRIDE: usize = 64;
const MAX_TABLES: usize = 256;

/// A position in a line table, just before an entry.
#[derive(Clone, Copy, Default)]
struct Cursor {
    position: usize,
    byte_offset: i64,
    /// The line, counted from the function's first line.
    line: i64,
}

impl Cursor {
    /// Passes an entry, and tells whether its instructions have a line. `None` at the table's end.
    fn advance(&mut self, format: LineFormat, table: &[u8]) -> Option<bool> {
        let (&first, rest) = table.get(self.position..)?.split_first()?;
        let (length, bytes, lines) = match format {
            LineFormat::Pairs => {
                let lines = *rest.first()? as i8;
                (2, first, (lines != i8::MIN).then_some(lines.into()))
            }
            LineFormat::Locations => {
                let lines = match first >> 3 & 15 {
                    0..=9 => Some(0),
                    code @ 10..=12 => Some(i64::from(code - 10)),
                    13 | 14 => Some(signed_varint(rest)),
                    _ => None,
                };
                // Only an entry's first byte has its top bit set.
                (1 + rest.iter().take_while(|&&byte| byte < 0x80).count(), 2 * ((first & 7) + 1), lines)
            }
        };
        self.position += length;
        self.byte_offset += i64::from(bytes);
        self.line += lines.unwrap_or(0);
        Some(lines.is_some())
    }
}

/// Six bits to a byte, the lowest first, and the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (index, &byte) in bytes.iter().take(6).enumerate() {
        number |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}

/// An index for each long line table that a thread has met, keyed by the code's fingerprint. It holds a cursor for
/// every [`STRIDE`]th entry.
#[derive(Default)]
pub struct LineTables(HashMap<u64, Vec<Cursor>>);

impl LineTables {
    /// How many lines after the function's first the instruction is. `None` if it has no line.
    pub(super) fn find(&mut self, code: u64, format: LineFormat, table: &[u8], byte_offset: i64) -> Option<i64> {
        if self.0.len() == MAX_TABLES && !self.0.contains_key(&code) {
            self.0.clear();
        }
        let places = self.0.entry(code).or_insert_with(|| {
            let next = |&(mut cursor): &Cursor| cursor.advance(format, table).map(|_| cursor);
            std::iter::successors(Some(Cursor::default()), next).step_by(STRIDE).collect()
        });
        let Some(nearest) = places.partition_point(|place| place.byte_offset <= byte_offset).checked_sub(1) else {
            return Some(0); // The function has not begun.
        };
        let mut cursor = places[nearest];
        loop {
            let has_line = cursor.advance(format, table)?;
            if cursor.byte_offset > byte_offset {
                return has_line.then_some(cursor.line);
            }
        }
    }
}

#[test]
fn a_look_up_does_not_read_the_start_of_the_table_again() {
    let (mut tables, mut table) = (LineTables::default(), [4, 1].repeat(20_000));
    assert_eq!(tables.find(1, LineFormat::Pairs, &table, 0), Some(1));
    table[..2 * (20_000 - STRIDE)].fill(0);
    assert_eq!(tables.find(1, LineFormat::Pairs, &table, 4 * 19_999), Some(20_000));
    assert_eq!(tables.find(1, LineFormat::Pairs, &table, 4 * 20_000), None);
}
