//! What each kind of catalog provides, so that its rows can be read and changed by DuckLake's names.

use bytes::Bytes;

use super::typed::{Column, Handle};
use crate::ducklake::Datum;
use crate::lake::{SnapshotId, StoredPath, TableId};
use crate::repair::draft::Planned;

pub type Cells<'a> = [(&'a str, Datum)];

/// Where a value of a copied inlined row comes from.
pub enum Pick {
    Position(usize),
    Default(Option<String>),
}

/// A file that must be on storage before the rows that name it.
#[derive(Clone)]
pub struct NewFile {
    pub path: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    CopyOf { path: String, size: u64 },
    Bytes(Bytes),
}

pub trait Backend {
    /// In the order in which they are stored. A column that the catalog lacks is NULL.
    /// `only` keeps the rows that have one id in one column.
    fn read(
        &mut self,
        table: &str,
        columns: &[&str],
        owner: Option<TableId>,
        only: Option<(&str, u64)>,
    ) -> Planned<Vec<(Handle, Vec<Datum>)>>;

    fn update(&mut self, row: Handle, cells: &Cells) -> Planned;

    /// The new row takes what `cells` does not give from the row `like`.
    fn insert(&mut self, table: &str, like: Option<Handle>, cells: &Cells) -> Planned<Handle>;

    fn remove(&mut self, row: Handle) -> Planned;

    /// As text, one for each top-level column. `None` if they are in no known form.
    fn inlined_values(&mut self, row: Handle) -> Planned<Option<Vec<Option<String>>>>;

    /// Inserts an inlined row whose values are picked from those of `like`.
    fn insert_inlined(&mut self, like: Handle, cells: &Cells, values: &[Pick]) -> Planned;

    /// Makes a place for rows with these columns, and returns its schema version.
    fn add_inlined_table(&mut self, table_id: TableId, columns: &[Column]) -> Planned<u64>;

    /// The snapshot that the plan appends.
    fn new_snapshot(&self) -> Planned<SnapshotId>;

    fn take_file_id(&mut self) -> Planned<u64>;

    fn take_catalog_id(&mut self) -> Planned<u64>;

    /// Begins a schema version of the table at the new snapshot.
    fn note_new_columns(&mut self, table_id: TableId) -> Planned;

    fn add_file(&mut self, file: NewFile) -> Planned;

    /// Whether DuckLake itself keeps these tables. Its clean-up deletes the file of an expired row even if a live row
    /// names it too, and it can store several versions of an inlined row.
    fn is_plain(&self) -> bool;

    fn has_column(&self, table: &str, column: &str) -> bool;

    /// Makes a path absolute that depends on the directory of its writer.
    fn anchor(&self, _path: &mut StoredPath) -> Planned {
        Ok(())
    }

    /// The data path as clients spell it, if the catalog stores it.
    fn stored_data_path(&self) -> Planned<Option<String>> {
        Ok(None)
    }
}
