//! A gimli reader that loads a section page by page, on first use.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId, Result};
use object::{CompressedData, CompressionFormat};

use crate::source_file::SourceFile;

const PAGE_BITS: u32 = 14;
const SINGLE_PAGE_BITS: u32 = usize::BITS - 1;
/// Sizes come from the file, and a sparse or damaged one can claim anything.
const MAX_SECTION_BYTES: u64 = 16 << 30;
const MAX_INFLATED_BYTES: u64 = 2 << 30;

/// Where a section's bytes lie in its file.
#[derive(Clone, Copy)]
pub struct Extent {
    pub offset: u64,
    pub stored_length: u64,
    pub length: u64,
    pub format: CompressionFormat,
}

struct Pages {
    source: Option<(Arc<SourceFile>, Extent)>,
    /// A compressed section is one large page.
    page_bits: u32,
    pages: Box<[OnceLock<Option<Vec<u8>>>]>,
}

impl Pages {
    /// The bytes from `position` to the end of its page.
    #[inline]
    fn bytes_from(&self, position: usize) -> Option<&[u8]> {
        let index = position >> self.page_bits;
        let page = self.pages.get(index)?.get_or_init(|| self.load(index)).as_ref()?;
        page.get(position - (index << self.page_bits)..).filter(|bytes| !bytes.is_empty())
    }

    fn load(&self, index: usize) -> Option<Vec<u8>> {
        let (file, extent) = self.source.as_ref()?;
        let page = if extent.format == CompressionFormat::None {
            let start = (index as u64) << PAGE_BITS;
            file.read(extent.offset + start, (extent.length - start).min(1 << PAGE_BITS) as usize)?
        } else {
            let data = &file.read(extent.offset, extent.stored_length as usize)?;
            CompressedData { format: extent.format, data, uncompressed_size: extent.length }
                .decompress()
                .ok()?
                .into_owned()
        };
        file.charge(page.len());
        Some(page)
    }
}

/// A range of one section. The default is empty.
#[derive(Clone)]
pub struct SectionReader {
    section: Arc<Pages>,
    start: usize,
    end: usize,
}

impl Default for SectionReader {
    fn default() -> Self {
        let section = Pages { source: None, page_bits: PAGE_BITS, pages: Box::default() };
        Self { section: Arc::new(section), start: 0, end: 0 }
    }
}

impl SectionReader {
    pub fn new(file: &Arc<SourceFile>, extent: Extent) -> Option<Self> {
        let (page_bits, limit) = match extent.format {
            CompressionFormat::None => (PAGE_BITS, MAX_SECTION_BYTES),
            _ => (SINGLE_PAGE_BITS, MAX_INFLATED_BYTES),
        };
        if extent.length.max(extent.stored_length) > limit || !file.holds(extent.offset, extent.stored_length) {
            return None;
        }
        let end = extent.length as usize;
        let pages = (0..end.div_ceil(1 << page_bits)).map(|_| OnceLock::new()).collect();
        let section = Pages { source: Some((file.clone(), extent)), page_bits, pages };
        Some(Self { section: Arc::new(section), start: 0, end })
    }

    /// A copy in memory, which does not keep the file open.
    pub fn detach(&self) -> Result<Self> {
        let pages = Box::new([OnceLock::from(Some(self.to_slice()?.into_owned()))]);
        let section = Pages { source: None, page_bits: SINGLE_PAGE_BITS, pages };
        Ok(Self { section: Arc::new(section), start: 0, end: self.len() })
    }

    /// The readable bytes from `position` on that lie in one page. Never empty.
    #[inline]
    fn run_at(&self, position: usize) -> Result<&[u8]> {
        self.require(position - self.start + 1)?;
        let bytes = self.section.bytes_from(position).ok_or(Error::Io)?;
        Ok(&bytes[..bytes.len().min(self.end - position)])
    }

    #[inline]
    fn require(&self, length: usize) -> Result<()> {
        if length <= self.len() { Ok(()) } else { Err(Error::UnexpectedEof(self.offset_id())) }
    }
}

impl fmt::Debug for SectionReader {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "SectionReader({}..{})", self.start, self.end)
    }
}

impl Reader for SectionReader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.require(length)?;
        self.end = self.start + length;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start - base.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    /// Ids only serve to word error messages, which we do not show.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut position = self.start;
        loop {
            let run = self.run_at(position)?;
            match run.iter().position(|&candidate| candidate == byte) {
                Some(index) => return Ok(position + index - self.start),
                None => position += run.len(),
            }
        }
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.require(length)?;
        self.start += length;
        Ok(())
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        let mut head = self.clone();
        head.truncate(length)?;
        self.start += length;
        Ok(head)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        let mut bytes = Vec::new();
        while bytes.len() < self.len() {
            bytes.extend_from_slice(self.run_at(self.start + bytes.len())?);
        }
        Ok(bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        let byte = self.run_at(self.start)?[0];
        self.start += 1;
        Ok(byte)
    }

    #[inline]
    fn read_slice(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let run = self.run_at(self.start)?;
            let (head, rest) = buffer.split_at_mut(run.len().min(buffer.len()));
            head.copy_from_slice(&run[..head.len()]);
            self.start += head.len();
            buffer = rest;
        }
        Ok(())
    }
}
