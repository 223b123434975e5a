//! What fixes need besides the draft.

use super::contents::Opened;
use super::new_files::NewFiles;
use super::snapshot::NewSnapshot;
use crate::catalog::entities::{
    DataFile, SCHEMA, SNAPSHOT_CHANGES, Schema, SnapshotChanges, TABLE, Table,
};
use crate::catalog::{Catalog, paths};
use crate::checks::Outcome;
use crate::error::{Error, Result};
use crate::files::{DataRoot, Listing, Lookup};
use crate::lake::{ChangeLog, History, Names, SnapshotId, TableId};
use crate::repair::draft::{Planned, manual};

pub struct Context {
    pub snapshot: NewSnapshot,
    pub history: History,
    pub names: Names,
    /// Empty unless the files were listed.
    pub changes: ChangeLog,
    pub new_files: NewFiles,
    /// The data root ending in a slash, or empty if none is known.
    data_path: String,
    /// The error says why there is none.
    listing: Result<Listing, String>,
}

impl Context {
    pub fn read(catalog: &Catalog, outcome: &Outcome, needs_files: bool) -> Result<Self> {
        let (Some(vitals), Some(history)) = (&outcome.vitals, &outcome.history) else {
            return Err(Error::internal("a catalog with lost rows was planned"));
        };
        let root = catalog.data_root()?;
        let data_path = match &root {
            DataRoot::Known(root) => paths::as_directory(&root.to_string()),
            DataRoot::Unknown(_) => String::new(),
        };
        let listing = match root {
            DataRoot::Known(root) if needs_files => {
                Ok(Listing::read(catalog.database.store(), root)?)
            }
            DataRoot::Known(_) => Err("they were not listed".into()),
            DataRoot::Unknown(reason) => Err(reason),
        };
        let mut schemas = Vec::new();
        catalog.each_readable(SCHEMA.range(), |row: Schema| schemas.push(row.into()))?;
        let mut tables = Vec::new();
        catalog.each_readable(TABLE.range(), |row: Table| tables.push(row.into()))?;
        let mut changes = ChangeLog::default();
        if listing.is_ok() {
            catalog.each_readable(SNAPSHOT_CHANGES.range(), |row: SnapshotChanges| {
                changes.add(SnapshotId(row.snapshot_id), &row.change_list(), "", "");
            })?;
            changes.sort();
        }
        Ok(Self {
            changes,
            new_files: NewFiles::default(),
            snapshot: NewSnapshot::after(SnapshotId(catalog.header.latest), vitals.next_ids),
            history: history.clone(),
            names: Names::new(schemas, tables),
            data_path,
            listing,
        })
    }

    pub fn listed(&self) -> Result<&Listing, &str> {
        self.listing.as_ref().map_err(String::as_str)
    }

    pub fn listing(&self) -> Planned<&Listing> {
        match &self.listing {
            Ok(listing) => Ok(listing),
            Err(reason) => manual(format!(
                "It needs the Parquet files, and {reason}. Pass data_root."
            )),
        }
    }

    /// What the table's file paths are appended to.
    pub fn directory_of(&self, table_id: TableId) -> String {
        self.names.directory_of(&self.data_path, table_id)
    }

    pub fn path_of(&self, file: &DataFile) -> String {
        paths::resolve(&self.directory_of(TableId(file.table_id)), file)
    }

    /// Reads the footer of a stored data file, which must be as its row describes it.
    pub fn open(&self, file: &DataFile) -> Planned<Opened<'_>> {
        let (listing, path) = (self.listing()?, self.path_of(file));
        let is_stored = matches!(listing.find(&path), Lookup::Listed(_));
        if self.new_files.named(&path).is_some() && !is_stored {
            return manual(
                "It needs a file that this plan has yet to write. Apply the plan, and run the repair again.",
            );
        }
        let opened = Opened::at(listing, &path)?;
        if opened.footer.rows() != file.record_count {
            return manual(format!(
                "Data file {} does not hold as many rows as the catalog says.",
                file.data_file_id
            ));
        }
        Ok(opened)
    }

    pub fn is_live(&self, table_id: TableId) -> bool {
        let versions = self.names.versions(table_id);
        versions.iter().any(|table| table.lifetime.is_open())
    }
}
