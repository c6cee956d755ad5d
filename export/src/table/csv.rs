//! Writes CSV that a spreadsheet opens without changing or evaluating any cell.

use super::{COLUMNS, Own, Row, Table, Value};
use anyhow::Result;
use bytes::Bytes;
use std::io::Write;
use std::rc::Rc;
use syclscope_proto::v1::Lifetime;
use syclscope_wording::digits;

/// Without it, Excel reads the file in a local encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Excel spills a cell of more than 32,767 UTF-16 units into the next row.
const CELL_BYTES: usize = 32_000;
/// Buffered lines are written out when they reach this size.
const WRITE_BYTES: usize = 1 << 16;

/// The `csv` crate quotes each distinct text once. Rows are then joined from those quoted pieces.
pub struct Csv<W: Write> {
    out: W,
    lines: Vec<u8>,
}

impl<W: Write> Csv<W> {
    pub fn new(mut out: W) -> Result<Self> {
        writeln!(out, "{BYTE_ORDER_MARK}{}", COLUMNS.map(|(name, _)| name).join(","))?;
        Ok(Self { out, lines: Vec::new() })
    }
}

impl<W: Write> Table for Csv<W> {
    /// The text before each of the row's own cells, and after the last.
    type Shared = [Vec<u8>; Own::ALL.len() + 1];

    fn text(text: &str) -> Bytes {
        let mut quoter = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
        // The writer closes a field's quotes only when the next field begins, so add an empty one and drop its comma.
        let _ = quoter.write_field(without_formulas(&syclscope_wording::printable(text))).and(quoter.write_field(""));
        let mut field = quoter.into_inner().unwrap_or_default();
        field.pop();
        field.into()
    }

    fn share(row: &Row) -> (Self::Shared, usize) {
        let (mut texts, mut place) = (Self::Shared::default(), 0);
        for (column, (_, value)) in COLUMNS.iter().enumerate() {
            let text = &mut texts[place];
            match value {
                Value::Number(of) => of(row).into_iter().for_each(|number| digits::put_decimal(text, number, 1, b'0')),
                Value::Text(of) => text.extend_from_slice(of(row).map_or(&[], |cell| cell)),
                Value::Own(_) => place += 1,
            }
            texts[place].push(if column + 1 == COLUMNS.len() { b'\n' } else { b',' });
        }
        let bytes = texts.iter().map(Vec::capacity).sum();
        (texts, bytes)
    }

    #[inline]
    fn add(&mut self, shared: &Rc<Self::Shared>, lifetime: &Lifetime) -> Result<()> {
        let lines = &mut self.lines;
        for (own, before) in Own::ALL.into_iter().zip(shared.iter()) {
            lines.extend_from_slice(before);
            match own.of(lifetime) {
                // Write addresses in hex, since a spreadsheet would round a number to 15 digits.
                Some(address) if own == Own::Address => digits::put_hex(lines, address),
                Some(number) => digits::put_decimal(lines, number, 1, b'0'),
                None => {}
            }
        }
        lines.extend_from_slice(&shared[Own::ALL.len()]);
        if lines.len() >= WRITE_BYTES {
            self.out.write_all(lines)?;
            lines.clear();
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.out.write_all(&self.lines)?;
        Ok(self.out.flush()?)
    }
}

/// Puts `'` before whatever would start a formula: at the start of the text, and after a `;`, which ends a cell in some
/// locales. `text` has no tabs or line breaks.
fn without_formulas(text: &str) -> String {
    let (mut safe, mut at_start) = (String::new(), true);
    for c in text.chars() {
        if safe.len() >= CELL_BYTES {
            return safe + "...";
        }
        if at_start && matches!(c, '=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') {
            safe.push('\'');
        }
        safe.push(c);
        at_start = c == ';' || at_start && (c.is_whitespace() || c == '"');
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_quoted_only_where_it_must_be() {
        let fields = ["", "plain", "a,b", "say \"so\""].map(Csv::<Vec<u8>>::text);
        assert_eq!(fields, ["", "plain", "\"a,b\"", "\"say \"\"so\"\"\""]);
    }

    #[test]
    fn only_what_could_be_a_formula_changes() {
        for plain in ["operator+=", "a-b@c", "größe<-1>", ""] {
            assert_eq!(without_formulas(plain), plain);
        }
        for (text, safe) in [("=1+1", "'=1+1"), ("  @a", "  '@a"), ("a;\"-1", "a;\"'-1"), ("a; ＝b", "a; '＝b")] {
            assert_eq!(without_formulas(text), safe);
        }
        assert!(without_formulas(&"é".repeat(40_000)).encode_utf16().count() < 32_767);
    }
}
