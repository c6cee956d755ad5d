//! Parquet, a row group at a time.

use super::{COLUMNS, Row, Table, Value};
use crate::signed;
use anyhow::{Context, Result};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use std::io::{self, Write};

const GROUP_ROWS: usize = 1 << 16;
/// A group ends early where its rows have so many different stacks that their text takes this much.
const GROUP_STACK_BYTES: usize = 8 << 20;

/// One column of the present group. It uses one of the two lists of values.
#[derive(Default)]
struct Column {
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
    numbers: Vec<i64>,
    texts: Vec<ByteArray>,
}

pub struct Parquet<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    columns: [Column; COLUMNS.len()],
    /// Where the stacks of the present group lie, and their sizes in all.
    stacks: (foldhash::HashSet<usize>, usize),
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W) -> Result<Self> {
        let fields = COLUMNS.map(|(name, value)| match value {
            Value::Number(_) => format!("optional int64 {name};"),
            Value::Address(_) => format!("optional int64 {name} (INTEGER(64, false));"),
            Value::Text(_) => format!("optional binary {name} (STRING);"),
        });
        let schema = parse_message_type(&format!("message allocation {{ {} }}", fields.concat()))?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            // Those of pages would be kept in memory until the end.
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for (name, value) in COLUMNS {
            properties = match value {
                // Times seldom repeat, and follow each other closely.
                Value::Number(_) if name.ends_with("_micros") => properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED),
                // Comparing long texts takes time, and their bounds seldom let a reader skip a group.
                Value::Text(_) => properties.set_column_statistics_enabled(name.into(), EnabledStatistics::None),
                _ => properties,
            };
        }
        let writer = SerializedFileWriter::new(out, schema.into(), properties.build().into())?;
        Ok(Self { writer, columns: Default::default(), stacks: Default::default() })
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for ((_, value), Column { levels, numbers, texts }) in COLUMNS.iter().zip(&mut self.columns) {
            let mut column = group.next_column()?.context("the schema lacks a column")?;
            match value {
                Value::Text(_) => column.typed::<ByteArrayType>().write_batch(texts, Some(levels), None)?,
                _ => column.typed::<Int64Type>().write_batch(numbers, Some(levels), None)?,
            };
            column.close()?;
            levels.clear();
            numbers.clear();
            texts.clear();
        }
        group.close()?;
        self.stacks = Default::default();
        Ok(())
    }

    fn write_rest(mut self) -> Result<()> {
        if !self.columns[0].levels.is_empty() {
            self.write_group()?;
        }
        self.writer.close()?;
        Ok(())
    }
}

impl<W: Write + Send> Table for Parquet<W> {
    fn text(text: &str) -> Bytes {
        Bytes::copy_from_slice(text.as_bytes())
    }

    fn add(&mut self, row: &Row) -> Result<()> {
        if self.stacks.0.insert(row.made.stack.as_ptr().addr()) {
            self.stacks.1 += row.made.stack.len();
        }
        for ((_, value), column) in COLUMNS.iter().zip(&mut self.columns) {
            let before = column.numbers.len() + column.texts.len();
            match value {
                Value::Number(of) => column.numbers.extend(of(row).map(signed)),
                Value::Address(of) => column.numbers.push(of(row).cast_signed()),
                Value::Text(of) => {
                    column.texts.extend(of(row).filter(|text| !text.is_empty()).cloned().map(Into::into))
                }
            }
            column.levels.push((column.numbers.len() + column.texts.len() > before).into());
        }
        if self.columns[0].levels.len() == GROUP_ROWS || self.stacks.1 > GROUP_STACK_BYTES {
            self.write_group().map_err(unwrapped)
        } else {
            Ok(())
        }
    }

    fn finish(self) -> Result<()> {
        self.write_rest().map_err(unwrapped)
    }
}

/// A failed write as itself, since the caller tells a closed pipe by it.
fn unwrapped(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<ParquetError>().and_then(|_| error.root_cause().downcast_ref::<io::Error>()) {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()).into(),
        None => error,
    }
}
