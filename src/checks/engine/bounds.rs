//! The statistics stage: the stored bounds of one column in each file of a slice.

use std::ops::Range;

use super::model::Model;
use super::slice::FileSlice;
use crate::files::{Bound, Bounds, ValueKind};
use crate::lake::{Column, ColumnId, DataFile, FileId, Flags, Lifetime, Row, RowId, TableId, Utf8};

pub struct ColumnStatistics<'a> {
    pub table: &'a FileSlice<'a>,
    pub column: ColumnBounds<'a>,
    /// The files that are visible together with the column in a retained snapshot.
    pub files: Vec<FileBounds<'a>>,
}

pub struct FileBounds<'a> {
    pub bounds: Bounds<'a>,
    pub flags: Flags,
    pub file: &'a DataFile,
    /// The retained snapshots that show both the file and the column.
    pub span: Lifetime,
    /// One of the two is surely no value of the column's type.
    pub is_unparsable: bool,
}

impl ColumnStatistics<'_> {
    pub fn row_of(&self, file: &FileBounds) -> RowId {
        RowId::FileStats {
            table: self.table.id,
            column: self.column.newest.id,
            file: file.file.id,
        }
    }
}

/// A column whose type has a known order, with the bounds that its table stores for it.
pub struct ColumnBounds<'a> {
    pub newest: &'a Column,
    pub kind: ValueKind,
    /// Over all its versions.
    pub lifetime: Lifetime,
    /// Unknown if they are not stored, or are inverted.
    pub of_table: Bounds<'a>,
}

impl<'a> ColumnBounds<'a> {
    pub fn of(model: &'a Model, table_id: TableId, column_id: ColumnId) -> Option<Self> {
        let versions = model.column_versions(table_id, column_id);
        let newest = versions.last()?;
        let kind = ValueKind::of(&newest.data_type)?;
        let mut of_table = Bounds::default();
        if let Some(stored) = model.stats_of_column(table_id, column_id) {
            let bounds = kind.bounds(stored.min.as_deref(), stored.max.as_deref());
            if !bounds.is_inverted() {
                of_table = bounds.widened_to_unit_of(&newest.data_type);
            }
        }
        Some(Self {
            newest,
            kind,
            lifetime: versions[0].lifetime.hull(newest.lifetime),
            of_table,
        })
    }

    /// Whether a value of the column lies outside the table's bounds.
    pub fn leaves_out(&self, value: &str) -> bool {
        self.kind
            .bounds(Some(value), Some(value))
            .reaches_outside(&self.of_table)
    }

    /// The retained snapshots that show both this column and a file or row.
    #[inline]
    pub fn span_with(&self, lifetime: Lifetime, model: &Model) -> Option<Lifetime> {
        model.retained(lifetime.intersect(self.lifetime)?)
    }
}

/// The row of the table's bounds.
impl Row for ColumnBounds<'_> {
    fn row_id(&self) -> RowId {
        RowId::ColumnStats {
            table: self.newest.table_id,
            column: self.newest.id,
        }
    }
}

/// One column's rows as they were pushed. Nine in ten rows of a lake pass through here, so none allocates.
#[derive(Default)]
pub(super) struct BoundsBuffer {
    column_id: ColumnId,
    /// The bounds, end to end.
    text: Vec<u8>,
    rows: Vec<BufferedBounds>,
}

struct BufferedBounds {
    file_id: FileId,
    flags: Flags,
    min: Option<Range<usize>>,
    max: Option<Range<usize>>,
}

/// Takes one slice's file statistics from its source, and hands them on a column at a time.
pub struct BoundsSink<'a> {
    table: &'a FileSlice<'a>,
    buffer: &'a mut BoundsBuffer,
    on_column: &'a mut dyn FnMut(&ColumnStatistics),
    read: BoundsRead,
}

#[derive(Default)]
pub(super) struct BoundsRead {
    pub bounds_read: usize,
    pub ownerless_bounds: Vec<(ColumnId, FileId)>,
    /// For each file, how many of the live top-level columns have a row of statistics for it.
    pub described_columns: Vec<u32>,
}

impl<'a> BoundsSink<'a> {
    pub(super) fn new(
        table: &'a FileSlice<'a>,
        buffer: &'a mut BoundsBuffer,
        on_column: &'a mut dyn FnMut(&ColumnStatistics),
    ) -> Self {
        Self {
            table,
            buffer,
            on_column,
            read: BoundsRead {
                described_columns: vec![0; table.files.len()],
                ..BoundsRead::default()
            },
        }
    }

    /// The rows of one column must come together, and are fastest in the order of their file ids.
    #[inline(always)]
    pub fn push(
        &mut self,
        column_id: ColumnId,
        file_id: FileId,
        min: Option<Utf8>,
        max: Option<Utf8>,
        flags: Flags,
    ) {
        if column_id != self.buffer.column_id {
            self.end_column();
            self.buffer.column_id = column_id;
        }
        let text = &mut self.buffer.text;
        let mut keep = |bound: Utf8| {
            let start = text.len();
            text.extend_from_slice(bound.bytes());
            start..text.len()
        };
        let row = BufferedBounds {
            file_id,
            flags,
            min: min.map(&mut keep),
            max: max.map(&mut keep),
        };
        self.buffer.rows.push(row);
    }

    pub(super) fn finish(mut self) -> BoundsRead {
        self.end_column();
        self.read
    }

    fn end_column(&mut self) {
        if !self.buffer.rows.is_empty() {
            self.hand_over();
        }
        self.read.bounds_read += self.buffer.rows.len();
        self.buffer.rows.clear();
        self.buffer.text.clear();
    }

    fn hand_over(&mut self) {
        let table = self.table;
        let model = table.model;
        let BoundsBuffer {
            column_id,
            text,
            rows,
        } = &*self.buffer;
        let versions = model.column_versions(table.id, *column_id);
        if !model.has_table(table.id) || versions.is_empty() {
            self.read
                .ownerless_bounds
                .extend(rows.iter().map(|row| (*column_id, row.file_id)));
            return;
        }
        let column = ColumnBounds::of(model, table.id, *column_id);
        let is_counted = versions
            .last()
            .is_some_and(Column::is_filtered_by_statistics);
        let text = std::str::from_utf8(text).unwrap_or_default();
        let text_of = |range: &Option<Range<usize>>| text.get(range.clone()?);
        let mut files = Vec::with_capacity(rows.len());
        let mut expected = 0;
        for row in rows {
            let is_expected = table
                .files
                .get(expected)
                .is_some_and(|file| file.id == row.file_id);
            let position = if is_expected {
                Some(expected)
            } else {
                table.position_of(row.file_id)
            };
            let Some(position) = position else {
                self.read.ownerless_bounds.push((*column_id, row.file_id));
                continue;
            };
            expected = position + 1;
            self.read.described_columns[position] += u32::from(is_counted);
            let file = &table.files[position];
            if let Some(column) = &column
                && let Some(span) = column.span_with(file.lifetime, model)
            {
                let (min, max) = (text_of(&row.min), text_of(&row.max));
                let bounds = column.kind.bounds(min, max);
                let is_rejected = |text: Option<&str>, parsed: &Option<Bound>| {
                    parsed.is_none() && text.is_some_and(|text| column.kind.cannot_be(text))
                };
                let is_unparsable = is_rejected(min, &bounds.min) || is_rejected(max, &bounds.max);
                files.push(FileBounds {
                    bounds,
                    flags: row.flags,
                    file,
                    span,
                    is_unparsable,
                });
            }
        }
        if let Some(column) = column {
            (self.on_column)(&ColumnStatistics {
                table,
                column,
                files,
            });
        }
    }
}
