//! Writes a data file again without some of its rows. Every value is carried over in its stored type, undecoded.
//!
//! The same input gives the same bytes, so a plan can state the size of a file that is written only later.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::*;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use roaring::RoaringTreemap;

use super::data::{page_reader, pages_of};
use super::footer::{Footer, Target};
use super::schema::ROW_ID_FIELD;
use crate::error::{Error, Result};
use crate::store::Store;

const ROW_ID_COLUMN: &str = "_ducklake_internal_row_id";
const ROWS_AT_ONCE: usize = 2048;
/// As DuckDB does it.
const LONGEST_BOUND_BYTES: usize = 256;

pub struct Rewrite<'a> {
    pub file: Target<'a>,
    /// With the statistics that were measured from its pages, which proves that they decode.
    pub measured: &'a Footer,
    /// Positions.
    pub removed: &'a RoaringTreemap,
    /// If set, the rows keep the ids that count up from this one, in a column of their own.
    pub first_row_id: Option<u64>,
}

impl Rewrite<'_> {
    /// Hands the new file to `emit`, a row group at a time. The last piece holds the whole footer.
    pub fn run(&self, store: &Store, emit: &mut dyn FnMut(Bytes) -> Result<()>) -> Result<()> {
        let schema = self.schema().map_err(unwritable)?;
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, self.properties().into())
            .map_err(unwritable)?;
        let mut first = 0;
        for group in self.measured.row_groups() {
            let rows = first..first + group.num_rows() as u64;
            first = rows.end;
            if rows.clone().all(|row| self.removed.contains(row)) {
                continue;
            }
            let mut columns = writer.next_row_group().map_err(unwritable)?;
            let mut chunks = group.columns().iter();
            while let Some(mut column) = columns.next_column().map_err(unwritable)? {
                match chunks.next() {
                    Some(chunk) => self.copy_chunk(store, chunk, rows.start, &mut column)?,
                    None => self.write_row_ids(rows.clone(), &mut column)?,
                }
                column.close().map_err(unwritable)?;
            }
            columns.close().map_err(unwritable)?;
            writer.flush().map_err(|cause| unwritable(cause.into()))?;
            emit(std::mem::take(writer.inner_mut()).into())?;
        }
        emit(writer.into_inner().map_err(unwritable)?.into())
    }

    fn schema(&self) -> Result<Arc<Type>, ParquetError> {
        let root = self.measured.file_metadata().schema();
        let mut fields = root.get_fields().to_vec();
        if self.first_row_id.is_some() {
            let row_id = Type::primitive_type_builder(ROW_ID_COLUMN, Physical::INT64)
                .with_repetition(Repetition::REQUIRED)
                .with_converted_type(ConvertedType::INT_64)
                .with_id(Some(ROW_ID_FIELD as i32));
            fields.push(row_id.build()?.into());
        }
        let schema = Type::group_type_builder(root.name()).with_fields(fields);
        Ok(schema.build()?.into())
    }

    fn properties(&self) -> WriterProperties {
        let metadata = self.measured.file_metadata();
        let mut properties = WriterProperties::builder()
            .set_created_by("rocklake_doctor".into())
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(metadata.key_value_metadata().cloned())
            .set_offset_index_disabled(true)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_statistics_truncate_length(Some(LONGEST_BOUND_BYTES));
        for (position, leaf) in metadata.schema_descr().columns().iter().enumerate() {
            // The bounds would leave the NaN out, and DuckDB would then skip its row.
            if self.measured.flags(position).has_nan == Some(true) {
                let path = leaf.path().clone();
                properties =
                    properties.set_column_statistics_enabled(path, EnabledStatistics::None);
            }
        }
        properties.build()
    }

    fn copy_chunk(
        &self,
        store: &Store,
        chunk: &ColumnChunkMetaData,
        first_row: u64,
        column: &mut SerializedColumnWriter,
    ) -> Result<()> {
        let changed = || Error::Refused("the file changed while it was read.".into());
        let range = pages_of(chunk, self.file.size).map_err(|_| changed())?;
        let pages = store.call().wait(store.get(self.file.path, Some(range)))?;
        let pages = page_reader(&pages.ok_or_else(changed)?, chunk).map_err(|_| changed())?;
        let (leaf, pages) = (chunk.column_descr_ptr(), Box::new(pages));
        macro_rules! copy_as {
            ($kind:ty) => {
                self.copy_rows::<$kind>(
                    store,
                    ColumnReaderImpl::new(leaf, pages),
                    first_row,
                    column,
                )
            };
        }
        let copy = || match chunk.column_type() {
            Physical::BOOLEAN => copy_as!(BoolType),
            Physical::INT32 => copy_as!(Int32Type),
            Physical::INT64 => copy_as!(Int64Type),
            Physical::INT96 => copy_as!(Int96Type),
            Physical::FLOAT => copy_as!(FloatType),
            Physical::DOUBLE => copy_as!(DoubleType),
            Physical::BYTE_ARRAY => copy_as!(ByteArrayType),
            Physical::FIXED_LEN_BYTE_ARRAY => copy_as!(FixedLenByteArrayType),
        };
        // The crate's decoders panic on some damage.
        catch_unwind(AssertUnwindSafe(copy))
            .unwrap_or_else(|_| Err(Error::Refused("one of its pages does not decode.".into())))
    }

    fn copy_rows<T: DataType>(
        &self,
        store: &Store,
        mut reader: ColumnReaderImpl<T>,
        mut next_row: u64,
        column: &mut SerializedColumnWriter,
    ) -> Result<()> {
        let writer = column.typed::<T>();
        let leaf = writer.get_descriptor().clone();
        let (is_optional, is_repeated) = (leaf.max_def_level() > 0, leaf.max_rep_level() > 0);
        let mut is_kept = false;
        loop {
            store.call().check()?;
            let (mut read, mut kept) = (Entries::default(), Entries::default());
            let (_, _, count) = reader
                .read_records(
                    ROWS_AT_ONCE,
                    Some(&mut read.definitions),
                    Some(&mut read.repetitions),
                    &mut read.values,
                )
                .map_err(unwritable)?;
            if count == 0 {
                return Ok(());
            }
            let mut values = read.values.into_iter();
            for entry in 0..count {
                let definition = read.definitions.get(entry).copied().unwrap_or(0);
                let repetition = read.repetitions.get(entry).copied().unwrap_or(0);
                if repetition == 0 {
                    is_kept = !self.removed.contains(next_row);
                    next_row += 1;
                }
                let has_value = definition == leaf.max_def_level();
                let value = if has_value { values.next() } else { None };
                if is_kept {
                    kept.definitions.push(definition);
                    kept.repetitions.push(repetition);
                    kept.values.extend(value);
                }
            }
            let definitions = is_optional.then_some(kept.definitions.as_slice());
            let repetitions = is_repeated.then_some(kept.repetitions.as_slice());
            writer
                .write_batch(&kept.values, definitions, repetitions)
                .map_err(unwritable)?;
        }
    }

    fn write_row_ids(&self, rows: Range<u64>, column: &mut SerializedColumnWriter) -> Result<()> {
        let first_row_id = self.first_row_id.unwrap_or_default();
        for start in rows.clone().step_by(ROWS_AT_ONCE) {
            let batch = start..rows.end.min(start + ROWS_AT_ONCE as u64);
            let kept = batch.filter(|&row| !self.removed.contains(row));
            let ids: Vec<_> = kept
                .map(|row| first_row_id.wrapping_add(row) as i64)
                .collect();
            let writer = column.typed::<Int64Type>();
            writer.write_batch(&ids, None, None).map_err(unwritable)?;
        }
        Ok(())
    }
}

/// Whole rows of one leaf column. A NULL or an empty list has levels and no value.
#[derive(Default)]
struct Entries<T> {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    values: Vec<T>,
}

fn unwritable(cause: ParquetError) -> Error {
    Error::Refused(format!("it is in a form that is not copied ({cause})."))
}
