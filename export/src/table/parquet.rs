//! Parquet, a row group at a time.

use super::dictionary::{self, Entry};
use super::{COLUMNS, Own, Row, Table, Value};
use crate::signed;
use anyhow::{Context, Result};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::Int64Type;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use std::cell::Cell;
use std::io::{self, Write};
use std::rc::Rc;
use syclscope_proto::v1::Lifetime;

const GROUP_ROWS: usize = 1 << 16;
/// A group ends early where its rows have so many different shapes that their cells take this much.
const GROUP_SHAPE_BYTES: usize = 8 << 20;

/// The values of one [`Own`] column in the current row group.
#[derive(Default)]
struct Column {
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
    numbers: Vec<i64>,
}

pub struct SharedCells {
    cells: Vec<Option<Entry>>,
    bytes: usize,
    /// The index of these cells in `Parquet::shapes`, in the latest row group that used them.
    place: Cell<u32>,
}

pub struct Parquet<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    /// This field and the following ones hold the current row group.
    own_columns: [Column; Own::ALL.len()],
    shapes: Vec<Rc<SharedCells>>,
    shape_bytes: usize,
    /// For each row, its place in `shapes`.
    rows: Vec<u32>,
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W) -> Result<Self> {
        let fields = COLUMNS.map(|(name, value)| match value {
            Value::Own(Own::Address) => format!("optional int64 {name} (INTEGER(64, false));"),
            Value::Number(_) | Value::Own(_) => format!("optional int64 {name};"),
            Value::Text(_) => format!("optional binary {name} (STRING);"),
        });
        let schema = parse_message_type(&format!("message allocation {{ {} }}", fields.concat()))?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            // Keep statistics only for chunks, since those of pages would stay in memory until the file is closed.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        // Times seldom repeat but lie close together, so delta encoding suits them better than a dictionary.
        for (name, _) in COLUMNS.into_iter().filter(|(name, _)| name.ends_with("_micros")) {
            properties = properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
        let writer = SerializedFileWriter::new(out, schema.into(), properties.build().into())?;
        Ok(Self { writer, own_columns: Default::default(), shapes: Vec::new(), shape_bytes: 0, rows: Vec::new() })
    }

    fn write_group(&mut self) -> Result<()> {
        let descriptions = self.writer.schema_descr().columns().to_vec();
        let mut group = self.writer.next_row_group()?;
        for (place, ((_, value), description)) in COLUMNS.into_iter().zip(descriptions).enumerate() {
            if let Value::Own(own) = value {
                let Column { levels, numbers } = &mut self.own_columns[own as usize];
                let mut column = group.next_column()?.context("the schema lacks a column")?;
                column.typed::<Int64Type>().write_batch(numbers, Some(levels), None)?;
                column.close()?;
                levels.clear();
                numbers.clear();
            } else {
                let by_shape = self.shapes.iter().map(|shape| shape.cells[place].as_ref());
                let (chunk, closed) = dictionary::encode(description, by_shape, &self.rows)?;
                group.append_column(&chunk, closed)?;
            }
        }
        group.close()?;
        self.shapes.clear();
        self.rows.clear();
        self.shape_bytes = 0;
        Ok(())
    }

    fn write_rest(mut self) -> Result<()> {
        if !self.rows.is_empty() {
            self.write_group()?;
        }
        self.writer.close()?;
        Ok(())
    }
}

impl<W: Write + Send> Table for Parquet<W> {
    type Shared = SharedCells;

    fn text(text: &str) -> Bytes {
        Bytes::copy_from_slice(text.as_bytes())
    }

    fn share(row: &Row) -> (SharedCells, usize) {
        let cells = Vec::from_iter(COLUMNS.map(|(_, value)| match value {
            Value::Number(of) => of(row).map(signed).map(Entry::Number),
            Value::Text(of) => of(row).filter(|text| !text.is_empty()).cloned().map(Entry::Text),
            Value::Own(_) => None,
        }));
        let bytes = size_of_val(&cells[..]) + row.made.stack.len();
        (SharedCells { cells, bytes, place: Cell::new(0) }, bytes)
    }

    #[inline]
    fn add(&mut self, shared: &Rc<SharedCells>, lifetime: &Lifetime) -> Result<()> {
        if self.shapes.get(shared.place.get() as usize).is_none_or(|there| !Rc::ptr_eq(there, shared)) {
            shared.place.set(self.shapes.len() as u32);
            self.shapes.push(shared.clone());
            self.shape_bytes += shared.bytes;
        }
        self.rows.push(shared.place.get());
        for (own, column) in Own::ALL.into_iter().zip(&mut self.own_columns) {
            let number = own.of(lifetime);
            column.levels.push(number.is_some().into());
            if let Some(number) = number {
                column.numbers.push(if own == Own::Address { number.cast_signed() } else { signed(number) });
            }
        }
        if self.rows.len() == GROUP_ROWS || self.shape_bytes > GROUP_SHAPE_BYTES {
            self.write_group().map_err(unwrapped)
        } else {
            Ok(())
        }
    }

    fn finish(self) -> Result<()> {
        self.write_rest().map_err(unwrapped)
    }
}

/// Extracts the I/O error from a Parquet error, so that the caller can recognise a closed pipe.
fn unwrapped(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<ParquetError>().and_then(|_| error.root_cause().downcast_ref::<io::Error>()) {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()).into(),
        None => error,
    }
}
