//! A Parquet column whose rows take their values from a few shapes.
//!
//! The `parquet` crate's writer would hash each row's text to find it in the dictionary. Here each row already has the
//! number of its shape, so the dictionary page and the data page are encoded directly. See
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/>.

use anyhow::Result;
use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use prost::encoding::encode_varint;

#[derive(PartialEq, Eq, Hash)]
pub enum Entry {
    Number(i64),
    Text(Bytes),
}

/// `by_shape` has the column's value for each shape, and `rows` each row's shape.
pub fn encode<'a>(
    column: ColumnDescPtr,
    by_shape: impl Iterator<Item = Option<&'a Entry>>,
    rows: &[u32],
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut entries = IndexSet::<_, RandomState>::default();
    let places = Vec::from_iter(by_shape.map(|entry| Some(entries.insert_full(entry?).0 as u32)));
    let (data, values) = data_page(&places, entries.len(), rows);

    let (mut sink, mut plain_bytes) = (TrackedWrite::new(Vec::new()), 0);
    let mut write = |plain: Vec<u8>, page: &dyn Fn(Bytes) -> Page| {
        let page = page(snap::raw::Encoder::new().compress_vec(&plain)?.into());
        let written = SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, plain.len()))?;
        plain_bytes += written.uncompressed_size;
        anyhow::Ok(written.offset as i64)
    };
    let (num_values, encoding) = (entries.len() as u32, Encoding::PLAIN);
    let dictionary_offset =
        write(dictionary_page(&entries), &|buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })?;
    let data_offset = write(data, &|buf| Page::DataPage {
        buf,
        num_values: rows.len() as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?;
    let chunk = Bytes::from(sink.into_inner()?);

    let mut metadata = ColumnChunkMetaData::builder(column)
        .set_compression(Compression::SNAPPY)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(rows.len() as i64)
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(plain_bytes as i64)
        .set_dictionary_page_offset(Some(dictionary_offset))
        .set_data_page_offset(data_offset);
    // Only numeric columns get statistics, since the bounds of a text column seldom let a reader skip a row group.
    let numbers =
        entries.iter().filter_map(|entry| if let Entry::Number(number) = entry { Some(*number) } else { None });
    if let (least @ Some(_), most) = (numbers.clone().min(), numbers.max()) {
        let nulls = Some((rows.len() - values) as u64);
        metadata = metadata.set_statistics(Statistics::int64(least, most, None, nulls, false));
    }
    let (bytes_written, rows_written, metadata) = (chunk.len() as u64, rows.len() as u64, metadata.build()?);
    let (bloom_filter, column_index, offset_index) = (None, None, None);
    Ok((chunk, ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index }))
}

fn dictionary_page(entries: &IndexSet<&Entry, RandomState>) -> Vec<u8> {
    let mut page = Vec::new();
    for entry in entries {
        match entry {
            Entry::Number(number) => page.extend(number.to_le_bytes()),
            Entry::Text(text) => {
                [&(text.len() as u32).to_le_bytes(), &text[..]].into_iter().for_each(|it| page.extend(it))
            }
        }
    }
    page
}

/// Encodes which rows have a value, and then each value's index in the dictionary. Also returns the number of values.
fn data_page(places: &[Option<u32>], entries: usize, rows: &[u32]) -> (Vec<u8>, usize) {
    let (mut page, of_rows) = (vec![0; 4], rows.iter().map(|&shape| places[shape as usize]));
    let values = match entries {
        0 => 0,
        _ if places.iter().all(Option::is_some) => rows.len(),
        _ => of_rows.clone().flatten().count(),
    };
    if values == 0 || values == rows.len() {
        put_run(&mut page, rows.len(), (values > 0).into());
    } else {
        put_packed(&mut page, rows.len(), 1, of_rows.clone().map(|place| place.is_some().into()));
    }
    let level_bytes = page.len() as u32 - 4;
    page[..4].copy_from_slice(&level_bytes.to_le_bytes());
    let bits = (entries.saturating_sub(1) | 1).ilog2() + 1;
    page.push(bits as u8);
    match entries {
        0 => {}
        1 => put_run(&mut page, values, 0),
        _ => put_packed(&mut page, values, bits, of_rows.flatten()),
    }
    (page, values)
}

fn put_run(page: &mut Vec<u8>, count: usize, value: u8) {
    encode_varint((count as u64) << 1, page);
    page.push(value);
}

/// Writes a bit-packed run. The numbers are padded to groups of 8, and the first number takes the lowest bits.
fn put_packed(page: &mut Vec<u8>, count: usize, bits: u32, numbers: impl Iterator<Item = u32>) {
    let groups = count.div_ceil(8);
    encode_varint((groups as u64) << 1 | 1, page);
    let end = page.len() + groups * bits as usize;
    let (rest, _) = numbers.fold((0u64, 0), |(waiting, filled), number| {
        let (waiting, filled) = (waiting | u64::from(number) << filled, filled + bits);
        if filled < 32 {
            return (waiting, filled);
        }
        page.extend_from_slice(&(waiting as u32).to_le_bytes());
        (waiting >> 32, filled - 32)
    });
    page.extend_from_slice(&rest.to_le_bytes());
    page.resize(end, 0);
}
