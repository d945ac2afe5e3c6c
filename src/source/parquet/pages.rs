//! The pages of one column of a row group, checked before the library allocates for them.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::buffers::BufferPool;
use super::file::FileBytes;

/// No data in Snappy's format is more than this many times as long once it is decompressed.
const MAX_SNAPPY_RATIO: usize = 32;

pub struct CheckedPages {
    pages: SerializedPageReader<FileBytes>,
    /// The values that the footer gives the column.
    values: i64,
    /// The fewest bits that a value of a dictionary takes.
    value_bits: u64,
    /// Set for Snappy, which most writers use. It is decompressed here, into buffers that are reused.
    snappy_buffers: Option<BufferPool>,
}

impl CheckedPages {
    pub fn new(bytes: &FileBytes, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let compression = if is_snappy { Compression::UNCOMPRESSED } else { chunk.compression() };
        let as_read = chunk.clone().into_builder().set_compression(compression).build()?;
        Ok(Self {
            pages: SerializedPageReader::new(Arc::new(bytes.clone()), &as_read, rows, None)?,
            values: chunk.num_values(),
            value_bits: if chunk.column_type() == Type::BOOLEAN { 1 } else { 8 },
            snappy_buffers: is_snappy.then(|| bytes.buffers.clone()),
        })
    }
}

fn damaged(cause: impl ToString) -> ParquetError {
    ParquetError::General(cause.to_string())
}

/// Decompresses all of a page but its first `plain` bytes.
fn decompress(page: &[u8], plain: usize, buffers: &BufferPool) -> Result<Bytes> {
    let (levels, values) = page.split_at_checked(plain).ok_or_else(|| damaged("a page is too short"))?;
    let len = snap::raw::decompress_len(values).map_err(damaged)?;
    if len > values.len().saturating_mul(MAX_SNAPPY_RATIO) {
        return Err(damaged("a page claims more bytes than it can hold"));
    }
    buffers.filled(plain + len, |into| {
        into[..plain].copy_from_slice(levels);
        if len == 0 {
            Ok(())
        } else {
            snap::raw::Decoder::new().decompress(values, &mut into[plain..]).map(drop).map_err(damaged)
        }
    })
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        match (&mut page, &self.snappy_buffers) {
            (_, None) | (Page::DataPageV2 { is_compressed: false, .. }, _) => {}
            (Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }, Some(buffers)) => {
                *buf = decompress(buf, 0, buffers)?
            }
            (Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. }, Some(buffers)) => {
                *buf =
                    decompress(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize, buffers)?;
            }
        }
        let is_too_many = match &page {
            Page::DictionaryPage { buf, num_values, .. } => {
                u64::from(*num_values) * self.value_bits > buf.len() as u64 * 8
            }
            _ => i64::from(page.num_values()) > self.values,
        };
        if is_too_many { Err(damaged("a page claims more values than it can hold")) } else { Ok(Some(page)) }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
