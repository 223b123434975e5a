//! Totals and bounds. Bounds are text, in the form that DuckDB casts to the column's type.

use serde::{Deserialize, Serialize};

use crate::lake::ids::{ColumnId, FileId, TableId};
use crate::lake::row_id::{Row, RowId};

#[derive(Debug, Clone, PartialEq)]
pub struct TableStats {
    pub table_id: TableId,
    pub record_count: u64,
    pub size: u64,
    pub next_row_id: Option<u64>,
}

impl Row for TableStats {
    fn row_id(&self) -> RowId {
        RowId::TableStats(self.table_id)
    }
}

/// A row of `ducklake_table_column_stats`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    pub table_id: TableId,
    pub column_id: ColumnId,
    pub contains_null: Option<bool>,
    pub contains_nan: Option<bool>,
    pub min: Option<String>,
    pub max: Option<String>,
}

impl Row for ColumnStats {
    fn row_id(&self) -> RowId {
        RowId::ColumnStats {
            table: self.table_id,
            column: self.column_id,
        }
    }
}

/// The bounds of one field of a variant column in one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VariantStats {
    pub row: RowId,
    pub column_id: ColumnId,
    pub data_file_id: FileId,
    pub shredded_type: String,
    pub min: Option<String>,
    pub max: Option<String>,
}

impl Row for VariantStats {
    fn row_id(&self) -> RowId {
        self.row.clone()
    }
}

/// Whether a column has NULLs, other values and NaNs. `None` is not known. DuckDB relies on each `false`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flags {
    pub has_null: Option<bool>,
    pub has_value: Option<bool>,
    pub has_nan: Option<bool>,
}

impl Flags {
    /// From a row of `ducklake_file_column_stats`.
    #[inline]
    pub fn of_counts<N: PartialOrd + Default>(
        nulls: Option<N>,
        values: Option<N>,
        has_nan: Option<bool>,
    ) -> Self {
        Self {
            has_null: nulls.map(|count| count > N::default()),
            has_value: values.map(|count| count > N::default()),
            has_nan,
        }
    }

    /// What these flags rule out and `actual` has, as a message calls it.
    #[inline]
    pub fn wrongly_deny(self, actual: Self) -> Option<&'static str> {
        let denies = |stated, found| stated == Some(false) && found == Some(true);
        if denies(self.has_null, actual.has_null) {
            Some("NULLs")
        } else if denies(self.has_value, actual.has_value) {
            Some("values")
        } else if denies(self.has_nan, actual.has_nan) {
            Some("NaNs")
        } else {
            None
        }
    }
}

impl ColumnStats {
    pub fn flags(&self) -> Flags {
        Flags {
            has_null: self.contains_null,
            has_value: None,
            has_nan: self.contains_nan,
        }
    }
}
