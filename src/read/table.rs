//! What a catalog of either kind says of one table at one snapshot.

use std::fmt::Display;

use crate::analysis::Lake;
use crate::error::{Error, Result};
use crate::files::DataRoot;
use crate::lake::{
    Column, DataFile, DeleteFile, InlinedDelete, Lifetime, NameMapping, Names, SnapshotId, Table,
};

pub struct TableAt {
    pub(super) snapshot: SnapshotId,
    pub(super) names: Names,
    pub(super) row: Table,
    pub(super) data_root: DataRoot,
    /// Every version of every column.
    pub(super) columns: Vec<Column>,
    /// These four hold only what is visible at the snapshot.
    pub(super) files: Vec<DataFile>,
    pub(super) delete_files: Vec<DeleteFile>,
    pub(super) inlined_rows: Vec<Inlined>,
    pub(super) inlined_deletes: Vec<InlinedDelete>,
    /// Those that the files name.
    pub(super) name_mappings: Vec<NameMapping>,
}

/// A row that is kept in the catalog.
pub(super) struct Inlined {
    pub row_id: u64,
    /// It has the columns of this snapshot.
    pub columns_at: SnapshotId,
    /// As text that DuckDB casts to each column's type.
    pub values: Vec<Option<String>>,
}

impl TableAt {
    /// Finds the table. Its columns and rows are still to be added.
    pub(super) fn named(lake: Lake, name: &str, snapshot: SnapshotId) -> Result<Self> {
        let names = lake.table_names()?;
        let id = names.find_table(name, Some(snapshot))?;
        let versions = names.versions(id);
        let Some(row) = versions.iter().rfind(|row| row.lifetime.contains(snapshot)) else {
            let ever = versions
                .iter()
                .map(|row| row.lifetime)
                .reduce(Lifetime::hull);
            return Err(Error::BadArgument(format!(
                "{} does not exist at snapshot {snapshot}, but only {}. Choose another with at_snapshot.",
                names.label(id),
                ever.unwrap_or(Lifetime::ALWAYS)
            )));
        };
        let data_root = match lake {
            Lake::RockLake(catalog) => catalog.data_root()?,
            Lake::DuckLake(metadata) => metadata.data_root()?,
        };
        Ok(Self {
            row: row.clone(),
            snapshot,
            names,
            data_root,
            columns: Vec::new(),
            files: Vec::new(),
            delete_files: Vec::new(),
            inlined_rows: Vec::new(),
            inlined_deletes: Vec::new(),
            name_mappings: Vec::new(),
        })
    }

    /// The top-level columns at a snapshot, in their order.
    pub(super) fn top_columns(&self, snapshot: SnapshotId) -> Vec<&Column> {
        let is_wanted = |own: &&Column| own.parent.is_none() && own.lifetime.contains(snapshot);
        let mut columns: Vec<_> = self.columns.iter().filter(is_wanted).collect();
        columns.sort_by_key(|own| (own.order, own.id));
        columns
    }

    fn refusal(&self, reason: impl Display, next_step: &str) -> String {
        format!(
            "{} cannot be read exactly at snapshot {}: {reason}. {next_step}",
            self.names.qualified(self.row.schema_id, &self.row.name),
            self.snapshot
        )
    }

    pub(super) fn damaged(&self, reason: impl Display) -> Error {
        let next_step = "Run rocklake_verify(files := 'footers') for the cause and the cure.";
        Error::Damaged(self.refusal(reason, next_step))
    }

    /// The table may be sound.
    pub(super) fn unsupported(&self, reason: impl Display, next_step: &str) -> Error {
        Error::UnsupportedFormat(self.refusal(reason, next_step))
    }
}
