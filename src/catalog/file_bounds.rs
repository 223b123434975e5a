//! A file's bounds for one column, read in place. These are nine in ten rows of a lake with statistics.

use super::entities::{FILE_COLUMN_STATS, FileColumnStats};
use super::in_place::Wire::{Number, Text};
use super::in_place::{each_field, has_key};
use crate::lake::Utf8;
use crate::store::Row;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct FileBounds<'a> {
    pub table_id: u64,
    pub column_id: u64,
    pub data_file_id: u64,
    pub min: Option<Utf8<'a>>,
    pub max: Option<Utf8<'a>>,
    pub value_count: Option<u64>,
    pub null_count: Option<u64>,
    pub contains_nan: bool,
}

impl<'a> From<&'a FileColumnStats> for FileBounds<'a> {
    fn from(row: &'a FileColumnStats) -> Self {
        Self {
            table_id: row.table_id,
            column_id: row.column_id,
            data_file_id: row.data_file_id,
            min: row.min_value.as_deref().map(Utf8::from),
            max: row.max_value.as_deref().map(Utf8::from),
            value_count: row.value_count,
            null_count: row.null_count,
            contains_nan: row.contains_nan,
        }
    }
}

impl<'a> FileBounds<'a> {
    /// `None` for all but a plainly sound row. The full decoder must then judge it.
    #[inline(always)]
    pub fn in_place(row: Row<'a>) -> Option<Self> {
        let mut bounds = Self::default();
        each_field(row, |field, value| {
            match (field, value) {
                (1, Number(id)) => bounds.table_id = id,
                (2, Number(id)) => bounds.column_id = id,
                (3, Number(id)) => bounds.data_file_id = id,
                (5, Text(bound)) => bounds.min = Some(bound),
                (6, Text(bound)) => bounds.max = Some(bound),
                (7, Number(flag)) => bounds.contains_nan = flag != 0,
                (9, Number(count)) => bounds.value_count = Some(count),
                (10, Number(count)) => bounds.null_count = Some(count),
                (4 | 8, Number(_)) | (11, Text(_)) => {}
                _ => return None,
            }
            Some(())
        })?;
        let ids = [bounds.table_id, bounds.column_id, bounds.data_file_id];
        has_key(row, &FILE_COLUMN_STATS, ids).then_some(bounds)
    }
}
