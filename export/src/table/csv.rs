//! CSV that a spreadsheet shows as it was meant.

use super::{COLUMNS, Row, Table, Value};
use anyhow::Result;
use bytes::Bytes;
use std::io::Write;

/// Without it, Excel reads the file in a local encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Excel spills a cell of more than 32,767 UTF-16 units into the next row.
const CELL_BYTES: usize = 32_000;

/// The library quotes each text once. Rows only join what needs no more quoting.
pub struct Csv<W: Write> {
    out: W,
    line: Vec<u8>,
}

impl<W: Write> Csv<W> {
    pub fn new(mut out: W) -> Result<Self> {
        writeln!(out, "{BYTE_ORDER_MARK}{}", COLUMNS.map(|(name, _)| name).join(","))?;
        Ok(Self { out, line: Vec::new() })
    }
}

impl<W: Write> Table for Csv<W> {
    fn text(text: &str) -> Bytes {
        let mut quoter = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
        // It closes a field only when the next begins.
        let _ = quoter.write_field(without_formulas(&syclscope_wording::printable(text))).and(quoter.write_field(""));
        let mut field = quoter.into_inner().unwrap_or_default();
        field.pop();
        field.into()
    }

    fn add(&mut self, row: &Row) -> Result<()> {
        let (line, mut digits) = (&mut self.line, itoa::Buffer::new());
        line.clear();
        for (_, value) in &COLUMNS {
            match value {
                Value::Number(of) => {
                    line.extend_from_slice(of(row).map_or("", |number| digits.format(number)).as_bytes())
                }
                // A spreadsheet would round it to 15 digits if it were a number.
                Value::Address(of) => write!(line, "{:#x}", of(row))?,
                Value::Text(of) => line.extend_from_slice(of(row).map_or(&[], |text| text)),
            }
            line.push(b',');
        }
        line.pop();
        line.push(b'\n');
        Ok(self.out.write_all(line)?)
    }

    fn finish(mut self) -> Result<()> {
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
