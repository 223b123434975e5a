//! What a Parquet footer says about its file: rows, and each column's bounds.

use std::ops::RangeInclusive;

use object_store::path::Path;
use parquet::basic::Type as Physical;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, RowGroupMetaData,
};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::declared::{self, Declared};
use super::encryption::{CRYPTO_METADATA, decrypt};
use super::schema::{self, Field, ROW_ID_FIELD};
use super::statistics::{Fit, chunk_bounds, chunk_fit, int96_fit};
use super::{Bound, Bounds, Layout, ValueKind, metadata};
use crate::lake::{ColumnType, FileKey, Flags};

pub(super) const LARGEST_READ_BYTES: u64 = 64 << 20;
/// The footer's length and the magic bytes.
const TRAILER_BYTES: u64 = 8;
/// A file also starts with the magic bytes.
const FRAME_BYTES: u64 = TRAILER_BYTES + 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FooterFault {
    /// Completes a sentence that starts with the file's name.
    Unreadable(String),
    /// No key was given, or another writer than DuckDB encrypted it.
    Encrypted,
    /// Past a limit on its size, columns, nesting or row groups.
    TooLarge,
}

/// A file to read.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub path: &'a Path,
    pub size: u64,
    pub key: Option<&'a FileKey>,
}

#[derive(Clone)]
pub struct Footer {
    metadata: ParquetMetaData,
    pub length: u64,
    /// Set if the statistics were measured from the pages: whether each leaf has a NaN.
    measured_nans: Option<Vec<bool>>,
}

/// One leaf column over all row groups.
pub struct ColumnFacts {
    /// The data lies within these.
    pub outer: Bounds<'static>,
    /// The data reaches these. Writers shorten long text, so they can be fewer than `outer`.
    pub reached: Bounds<'static>,
    pub nulls: Option<u64>,
    pub values: u64,
    pub bytes: u64,
}

impl Footer {
    /// How much of a file's end [`Footer::of_tail`] needs, if `tail` says so.
    pub(super) fn tail_length(tail: &[u8], size: u64, key: Option<&FileKey>) -> Option<u64> {
        Some(footer_length(tail, size, key).ok()? + TRAILER_BYTES)
    }

    pub fn of_file(file: &[u8]) -> Result<Self, FooterFault> {
        Self::of_tail(file, file.len() as u64, None)
    }

    /// `tail` is the end of a file of `size` bytes.
    pub fn of_tail(tail: &[u8], size: u64, key: Option<&FileKey>) -> Result<Self, FooterFault> {
        let length = footer_length(tail, size, key)?;
        let start = tail.len().checked_sub((length + TRAILER_BYTES) as usize);
        let start = start.ok_or_else(|| unreadable("changed while it was read"))?;
        let stored = &tail[start..][..length as usize];
        let metadata = match key {
            None => metadata::decode(stored)?,
            Some(key) => {
                let module = stored
                    .strip_prefix(CRYPTO_METADATA)
                    .ok_or(FooterFault::Encrypted)?;
                let plain = decrypt(key, module)
                    .ok_or_else(|| unreadable("does not decrypt with its stored key"))?;
                metadata::decode(&plain)?
            }
        };
        Ok(Self {
            metadata,
            length,
            measured_nans: None,
        })
    }

    /// `statistics` has one entry for each column of each row group.
    pub(super) fn with_measured(
        &self,
        statistics: Vec<Statistics>,
        has_nan: Vec<bool>,
    ) -> Option<Self> {
        let mut statistics = statistics.into_iter();
        let mut groups = self.row_groups().to_vec();
        for chunk in groups.iter_mut().flat_map(RowGroupMetaData::columns_mut) {
            *chunk = chunk
                .clone()
                .into_builder()
                .set_statistics(statistics.next()?)
                .build()
                .ok()?;
        }
        Some(Self {
            metadata: ParquetMetaData::new(self.metadata.file_metadata().clone(), groups),
            length: self.length,
            measured_nans: Some(has_nan),
        })
    }

    pub fn is_measured(&self) -> bool {
        self.measured_nans.is_some()
    }

    pub(super) fn row_groups(&self) -> &[RowGroupMetaData] {
        self.metadata.row_groups()
    }

    pub(super) fn file_metadata(&self) -> &FileMetaData {
        self.metadata.file_metadata()
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows().max(0) as u64
    }

    fn leaves(&self) -> impl Iterator<Item = &ColumnDescriptor> {
        self.metadata
            .file_metadata()
            .schema_descr()
            .columns()
            .iter()
            .map(AsRef::as_ref)
    }

    /// Each leaf's position and field id, which is DuckLake's column id.
    pub fn fields(&self) -> impl Iterator<Item = (usize, Option<u64>)> {
        self.leaves()
            .map(|leaf| schema::id_of(leaf.self_type()))
            .enumerate()
    }

    /// Every field that has a column id, parents first.
    pub fn field_tree(&self) -> Vec<Field<'_>> {
        let mut fields = Vec::new();
        let root = self.metadata.file_metadata().schema();
        if root.is_group() {
            schema::fields_below(root, None, &mut fields);
        }
        fields
    }

    pub fn layout(&self) -> Layout {
        Layout(self.metadata.file_metadata().schema_descr_ptr())
    }

    /// `None` if one has a type that DuckLake lacks.
    pub fn declared_columns(&self) -> Option<Vec<Declared>> {
        declared::columns(self.metadata.file_metadata().schema_descr())
    }

    /// Each leaf's type.
    pub fn types(&self) -> impl Iterator<Item = ColumnType> {
        self.leaves().map(schema::type_of)
    }

    /// Whether DuckLake reads it as a delete file, which starts with a path and a position.
    pub fn has_form_of_deletes(&self) -> bool {
        let types: Vec<_> = self.types().collect();
        matches!(
            types[..],
            [ColumnType::Text, ColumnType::Signed { bits: 64 }, ..]
        )
    }

    pub fn positions_leaf(&self) -> Option<usize> {
        let by_place = self.has_form_of_deletes().then_some(1);
        by_place.or(self.position_of("pos"))
    }

    /// The data file that a delete file names, as its writer spelled it. `None` unless all its rows provably name the same.
    pub fn deletes_from(&self) -> Option<String> {
        let position = self.position_of("file_path")?;
        let paths = self.facts(position, Some(ValueKind::Text)).reached;
        match (paths.min?, paths.max?) {
            (Bound::Text(lowest), Bound::Text(highest)) if lowest == highest => Some(lowest.into()),
            _ => None,
        }
    }

    /// The lowest and the highest position that a delete file names.
    pub fn deleted_span(&self) -> Option<RangeInclusive<u64>> {
        let whole = Some(ValueKind::Decimal { scale: 0 });
        let positions = self.facts(self.position_of("pos")?, whole).reached;
        let (Bound::Whole(first), Bound::Whole(last)) = (positions.min?, positions.max?) else {
            return None;
        };
        Some(first.try_into().ok()?..=last.try_into().ok()?)
    }

    /// The leaf of a file that keeps its row ids in a column.
    pub fn row_id_position(&self) -> Option<usize> {
        let (position, _) = self.fields().find(|(_, id)| *id == Some(ROW_ID_FIELD))?;
        Some(position)
    }

    /// Each leaf's names, from the file's root down.
    pub fn paths(&self) -> impl Iterator<Item = &[String]> {
        self.leaves().map(|leaf| leaf.path().parts())
    }

    pub fn name_of(&self, position: usize) -> &str {
        self.leaves()
            .nth(position)
            .map_or("", ColumnDescriptor::name)
    }

    fn writer(&self) -> &str {
        self.metadata.file_metadata().created_by().unwrap_or("")
    }

    pub fn is_by_duckdb(&self) -> bool {
        self.writer().starts_with("DuckDB")
    }

    pub fn position_of(&self, name: &str) -> Option<usize> {
        self.leaves().position(|leaf| leaf.name() == name)
    }

    /// One leaf column's part of each row group.
    pub(super) fn chunks(&self, position: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let groups = self.metadata.row_groups().iter();
        groups.filter_map(move |group| group.columns().get(position))
    }

    /// How a leaf column's values lie to `stored`, as far as the footer proves it.
    pub fn fit(&self, position: usize, kind: ValueKind, stored: &Bounds) -> Fit {
        self.chunks(position)
            .filter(|chunk| has_values(chunk))
            .map(|chunk| match chunk.statistics() {
                Some(Statistics::Int96(times)) if self.is_measured() => {
                    int96_fit(times, kind, stored)
                }
                _ => chunk_fit(chunk, kind, self.writer(), stored),
            })
            .max()
            .unwrap_or(Fit::Within)
    }

    /// What the footer proves that a leaf has. It proves no absence.
    pub fn flags(&self, position: usize) -> Flags {
        let any = |test: &dyn Fn(&ColumnChunkMetaData) -> bool| {
            self.chunks(position).any(test).then_some(true)
        };
        let has_nan = match &self.measured_nans {
            Some(has_nan) => has_nan.get(position).copied(),
            None if self.is_by_duckdb() => any(&has_unbounded_floats),
            None => None,
        };
        Flags {
            has_null: any(&|chunk| is_outside_lists(chunk) && nulls(chunk) > Some(0)),
            has_value: any(&|chunk| {
                is_outside_lists(chunk) && nulls(chunk).is_some() && has_values(chunk)
            }),
            has_nan,
        }
    }

    /// Without a `kind`, the bounds are unknown.
    pub fn facts(&self, position: usize, kind: Option<ValueKind>) -> ColumnFacts {
        let chunks = || self.chunks(position);
        let total = |count: fn(&ColumnChunkMetaData) -> i64| {
            chunks()
                .map(|chunk| count(chunk).max(0) as u64)
                .fold(0, u64::saturating_add)
        };
        let bounds = |exact_only| {
            let with_values = chunks().filter(|chunk| has_values(chunk));
            let each = with_values.map(|chunk| {
                kind.and_then(|kind| chunk_bounds(chunk, kind, exact_only))
                    .unwrap_or_default()
            });
            each.reduce(Bounds::union).unwrap_or_default()
        };
        ColumnFacts {
            outer: bounds(false),
            reached: bounds(true),
            nulls: chunks().try_fold(0, |sum: u64, chunk| sum.checked_add(nulls(chunk)?)),
            values: total(ColumnChunkMetaData::num_values),
            bytes: total(ColumnChunkMetaData::compressed_size),
        }
    }
}

fn unreadable(problem: &str) -> FooterFault {
    FooterFault::Unreadable(problem.into())
}

fn footer_length(tail: &[u8], size: u64, key: Option<&FileKey>) -> Result<u64, FooterFault> {
    if size < FRAME_BYTES {
        return Err(unreadable("is too short to be a Parquet file"));
    }
    let length = match (tail.last_chunk(), key) {
        (Some(&[a, b, c, d, b'P', b'A', b'R', b'1']), None)
        | (Some(&[a, b, c, d, b'P', b'A', b'R', b'E']), Some(_)) => {
            u64::from(u32::from_le_bytes([a, b, c, d]))
        }
        (Some([.., b'P', b'A', b'R', b'E']), None) => return Err(FooterFault::Encrypted),
        (Some([.., b'P', b'A', b'R', b'1']), Some(_)) => {
            return Err(unreadable("is not encrypted, but has a stored key"));
        }
        _ => return Err(unreadable("does not end in Parquet's magic bytes")),
    };
    if length + FRAME_BYTES > size {
        Err(unreadable("has a footer that is longer than the file"))
    } else if length > LARGEST_READ_BYTES {
        Err(FooterFault::TooLarge)
    } else {
        Ok(length)
    }
}

fn nulls(chunk: &ColumnChunkMetaData) -> Option<u64> {
    chunk.statistics()?.null_count_opt()
}

fn has_values(chunk: &ColumnChunkMetaData) -> bool {
    nulls(chunk).unwrap_or(0) != chunk.num_values() as u64
}

/// DuckDB gives no bounds for floats with a NaN.
fn has_unbounded_floats(chunk: &ColumnChunkMetaData) -> bool {
    let is_float = matches!(chunk.column_type(), Physical::FLOAT | Physical::DOUBLE);
    let lacks_bounds = chunk
        .statistics()
        .is_some_and(|stated| stated.max_bytes_opt().is_none());
    is_float && lacks_bounds && nulls(chunk).is_some() && has_values(chunk)
}

/// In a list, DuckLake counts neither values nor NULLs as Parquet does, and filters use neither count.
fn is_outside_lists(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_descr().max_rep_level() == 0
}
