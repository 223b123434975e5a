//! Decodes every page of one column in one row group.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

use super::fault::{DataFault, MISCOUNTED, UNDECODABLE};
use super::headers;
use super::levels::{PageContents, read_levels};
use super::numbers::Numbers;
use super::order::Extremes;
use super::runs::each_run;
use super::values::{each_plain_value, each_value};
use crate::files::{PartitionTest, schema};
use crate::lake::ColumnType;

/// Bounds the time between two looks at the call's deadline.
const MOST_ENTRIES_IN_PAGE: u32 = 1 << 28;

pub(super) struct Chunk<'a> {
    pub metadata: &'a ColumnChunkMetaData,
    pub rows: i64,
    /// Decrypted.
    pub pages: Bytes,
    pub bloom_filter: Option<Sbbf>,
    /// Each with its position in the request.
    pub tests: Vec<(usize, PartitionTest)>,
    pub keeps_numbers: bool,
}

/// What the pages really hold.
pub(super) struct Measured {
    pub extremes: Extremes,
    pub nulls: u64,
    pub failed_tests: Vec<usize>,
    pub numbers: Numbers,
    pub is_outside_bloom_filter: bool,
}

impl Chunk<'_> {
    /// Gives up once `is_stopped`.
    pub fn measure(&self, is_stopped: &dyn Fn() -> bool) -> Result<Measured, DataFault> {
        let leaf = self.metadata.column_descr();
        let mut entries_left = self.metadata.num_values();
        if leaf.max_rep_level() == 0 && entries_left != self.rows {
            return Err(MISCOUNTED);
        }
        let mut pages = page_reader(&self.pages, self.metadata)?;
        let mut next_page = || pages.get_next_page().map_err(|_| UNDECODABLE);
        let mut page = next_page()?;
        let dictionary_page = page.take_if(|page| page.is_dictionary_page());
        let mut dictionary = Dictionary::default();
        if let Some(first) = &dictionary_page {
            dictionary = Dictionary::of(leaf, first)?;
            page = next_page()?;
        }
        let mut sink = Sink::new(self);
        let mut rows = 0;
        while let Some(data) = page {
            entries_left = entries_left.saturating_sub(data.num_values().into());
            if entries_left < 0 {
                return Err(MISCOUNTED);
            }
            if data.num_values() > MOST_ENTRIES_IN_PAGE || is_stopped() {
                return Err(DataFault::Unsupported);
            }
            let contents = read_levels(&data, leaf)?;
            rows += contents.rows as i64;
            sink.measured.nulls += u64::from(data.num_values()) - contents.count as u64;
            match data.encoding() {
                _ if contents.count == 0 => {}
                Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                    dictionary.look_up(&contents, &mut sink)?
                }
                encoding => each_value(
                    leaf,
                    encoding,
                    &contents.values,
                    contents.count,
                    &mut |values| sink.add(values),
                )?,
            }
            page = next_page()?;
        }
        if entries_left != 0 || rows != self.rows {
            return Err(MISCOUNTED);
        }
        sink.finish(&dictionary.used_values())
    }
}

/// `pages` are the chunk's bytes alone.
pub(in crate::files) fn page_reader(
    pages: &Bytes,
    chunk: &ColumnChunkMetaData,
) -> Result<SerializedPageReader<Bytes>, DataFault> {
    headers::vet(pages, chunk)?;
    let from_start = (chunk.clone().into_builder())
        .set_dictionary_page_offset(None)
        .set_data_page_offset(0)
        .set_total_compressed_size(pages.len() as i64)
        .build()
        .map_err(|_| UNDECODABLE)?;
    SerializedPageReader::new(Arc::new(pages.clone()), &from_start, 0, None)
        .map_err(|_| DataFault::Damaged("names a codec that DuckDB does not read"))
}

/// Each value is judged once, however many rows have it.
#[derive(Default)]
struct Dictionary<'a> {
    values: Vec<&'a [u8]>,
    is_used: Vec<bool>,
}

impl<'a> Dictionary<'a> {
    fn of(leaf: &ColumnDescriptor, page: &'a Page) -> Result<Self, DataFault> {
        let mut values = Vec::new();
        each_plain_value(
            leaf,
            page.buffer(),
            page.num_values() as usize,
            &mut |batch| {
                values.extend_from_slice(batch);
                Ok(())
            },
        )?;
        Ok(Self {
            is_used: vec![false; values.len()],
            values,
        })
    }

    fn look_up(&mut self, contents: &PageContents, sink: &mut Sink) -> Result<(), DataFault> {
        let (&bit_width, indexes) = contents.values.split_first().ok_or(UNDECODABLE)?;
        if sink.chunk.keeps_numbers {
            return each_run(indexes, bit_width.into(), contents.count, |index, times| {
                let value = self.values.get(index as usize).ok_or(UNDECODABLE)?;
                (0..times).try_for_each(|_| sink.add(&[value]))
            });
        }
        each_run(indexes, bit_width.into(), contents.count, |index, _| {
            *self.is_used.get_mut(index as usize).ok_or(UNDECODABLE)? = true;
            Ok(())
        })
    }

    fn used_values(&self) -> Vec<&'a [u8]> {
        let values = self.values.iter().zip(&self.is_used);
        values
            .filter(|(_, is_used)| **is_used)
            .map(|(value, _)| *value)
            .collect()
    }
}

struct Sink<'a> {
    chunk: &'a Chunk<'a>,
    is_text: bool,
    measured: Measured,
}

impl<'a> Sink<'a> {
    fn new(chunk: &'a Chunk) -> Self {
        let leaf = chunk.metadata.column_descr();
        Self {
            chunk,
            is_text: schema::type_of(leaf) == ColumnType::Text,
            measured: Measured {
                extremes: Extremes::of(leaf),
                nulls: 0,
                failed_tests: Vec::new(),
                numbers: Numbers::default(),
                is_outside_bloom_filter: false,
            },
        }
    }

    fn add(&mut self, values: &[&[u8]]) -> Result<(), DataFault> {
        let measured = &mut self.measured;
        if self.is_text
            && !values
                .iter()
                .all(|value| value.is_ascii() || str::from_utf8(value).is_ok())
        {
            return Err(DataFault::Damaged("has text that is not UTF-8"));
        }
        measured.extremes.add(values);
        for (position, test) in &self.chunk.tests {
            if !measured.failed_tests.contains(position)
                && test.is_failed_by(self.chunk.metadata.column_descr(), values)
            {
                measured.failed_tests.push(*position);
            }
        }
        if self.chunk.keeps_numbers {
            for &value in values {
                measured.numbers.push(i64::from_le_bytes(
                    value.try_into().map_err(|_| UNDECODABLE)?,
                ))?;
            }
        }
        Ok(())
    }

    fn finish(mut self, dictionary_values: &[&[u8]]) -> Result<Measured, DataFault> {
        self.add(dictionary_values)?;
        if let Some(filter) = &self.chunk.bloom_filter {
            self.measured.is_outside_bloom_filter =
                !dictionary_values.iter().all(|value| filter.check(*value));
        }
        Ok(self.measured)
    }
}
