//! Removes rows without a delete file, which RockLake cannot serve: a copy without them takes the data file's place.
//!
//! The old file and its row stay for history. The rows keep their ids, in a column as DuckLake's own rewrites have it.

use std::rc::Rc;

use roaring::RoaringTreemap;

use super::contents::Deletes;
use super::context::Context;
use super::new_files::NewFile;
use super::{end, file_rows, statistics, totals};
use crate::catalog::entities::{Column, DATA_FILE, DataFile, FilePartitionValue};
use crate::catalog::system::InlinedDelete;
use crate::catalog::{Fields, Stored, paths};
use crate::lake::sorted::with_key;
use crate::lake::{FileId, TableId};
use crate::repair::draft::{Draft, Planned, manual};

/// One table's rewrites, which share what is read of it.
pub struct Rewriter<'a> {
    table_id: TableId,
    context: &'a Context,
    columns: Vec<Column>,
    /// By data file.
    partition_values: Vec<FilePartitionValue>,
    has_registered: bool,
}

impl<'a> Rewriter<'a> {
    pub fn new(table_id: TableId, context: &'a Context) -> Self {
        Self {
            table_id,
            context,
            columns: Vec::new(),
            partition_values: Vec::new(),
            has_registered: false,
        }
    }

    /// Leaves out the rows at these positions, and those that the file's registered deletes name.
    pub fn replace(
        &mut self,
        draft: &mut Draft,
        file_id: FileId,
        positions: &RoaringTreemap,
    ) -> Planned {
        let old: DataFile = draft.existing(&DATA_FILE.key(&[self.table_id.0, file_id.0]))?;
        if !old.lifetime().is_open() {
            return end::data_file(draft, &old, self.context);
        }
        let removed = positions | self.registered_deletes(draft, file_id)?;
        if removed.max().is_some_and(|last| last >= old.record_count) {
            return manual(format!(
                "A delete names a row past the end of data file {file_id}."
            ));
        }
        end::data_file(draft, &old, self.context)?;
        if removed.len() == old.record_count {
            return Ok(());
        }
        let new = self.copy_without(&old, &removed)?;
        self.register(draft, &old, &new)
    }

    fn registered_deletes(&self, draft: &mut Draft, file_id: FileId) -> Planned<RoaringTreemap> {
        let inlined = draft.rows::<InlinedDelete>(&[self.table_id.0, file_id.0])?;
        let mut positions: RoaringTreemap = inlined.iter().map(|row| row.row_id).collect();
        for row in draft.delete_files_of(file_id)? {
            if row.lifetime().is_open() && !row.path.is_empty() {
                let path = paths::resolve(&self.context.directory_of(self.table_id), &row);
                let deletes = Deletes::read(self.context.listing()?, &path)?;
                if deletes.positions.len() != row.delete_count {
                    return manual(format!(
                        "Delete file {} does not hold as many rows as the catalog says.",
                        row.delete_file_id
                    ));
                }
                positions |= deletes.positions;
            }
        }
        Ok(positions)
    }

    fn copy_without(&self, old: &DataFile, removed: &RoaringTreemap) -> Planned<Rc<NewFile>> {
        let id = old.data_file_id;
        if old.mapping_id.is_some() {
            return manual(format!(
                "Data file {id} has a name mapping, so it is not written again. Copy the table's right rows to a new table."
            ));
        }
        let path = self.context.path_of(old);
        self.context
            .new_files
            .plan(&path, removed, old.row_id_start, || {
                let opened = self.context.open(old)?;
                opened.read(None)
            })
    }

    fn register(&mut self, draft: &mut Draft, old: &DataFile, new: &NewFile) -> Planned {
        let snapshot = &self.context.snapshot;
        let file_id = snapshot.take_file_id(draft)?;
        let rows = new.footer.rows();
        if !self.has_registered {
            self.columns = draft.of_table(self.table_id)?;
            self.partition_values = draft.of_table(self.table_id)?;
            self.partition_values.sort_by_key(|row| row.data_file_id);
        }
        self.has_registered = true;
        // RockLake hides a file whose stated row ids a later one covers, so this one states new ids.
        let first_row_id = totals::take_row_ids(draft, self.table_id, rows)?;
        let directory = old
            .path
            .strip_suffix(paths::file_name(&old.path))
            .unwrap_or_default();
        let file = DataFile {
            data_file_id: file_id.0,
            path: format!("{directory}{}", new.name),
            record_count: rows,
            file_size_bytes: new.size,
            footer_size: Some(new.footer.length as i64),
            begin_snapshot: Some(snapshot.id.0),
            file_order: Some(file_id.0),
            row_id_start: Some(first_row_id),
            partial_max: None,
            ..old.clone()
        };
        file_rows::copy(draft, old, &file)?;
        for row in with_key(&self.partition_values, old.data_file_id, |row| {
            row.data_file_id
        }) {
            let copy = FilePartitionValue {
                data_file_id: file_id.0,
                ..row.clone()
            };
            draft.copy(&row.key(), &copy)?;
        }
        statistics::add_file(draft, &file, &new.footer, &self.columns)
    }
}
