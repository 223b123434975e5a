//! What fixes need besides the draft.

use std::collections::HashMap;
use std::rc::Rc;

use super::contents::Opened;
use super::new_files::NewFiles;
use super::snapshot::NewSnapshot;
use crate::catalog::entities::{
    DELETE_FILE, DataFile, DeleteFile, SCHEMA, SNAPSHOT_CHANGES, Schema, SnapshotChanges, TABLE,
    Table,
};
use crate::catalog::{Catalog, Fields, Stored, paths};
use crate::checks::Outcome;
use crate::error::{Error, Result};
use crate::files::{DataRoot, Footer, Listing, Lookup, Object};
use crate::lake::sorted::with_key;
use crate::lake::{ChangeLog, History, Names, SnapshotId, TableChange, TableId, Verb};
use crate::repair::draft::{Planned, manual};
use crate::repair::footers::{Footers, Wanted};
use crate::store::{Call, KeyRange};

pub struct Context {
    pub snapshot: NewSnapshot,
    pub history: History,
    pub names: Names,
    /// Empty unless the files were listed.
    pub changes: ChangeLog,
    /// Those of the changes that merged or rewrote files.
    merges: Vec<TableChange>,
    /// The keys of the empty rows that RockLake stored in place of each commit's delete files. Empty as `changes` is.
    pub placeholders: HashMap<SnapshotId, Vec<Vec<u8>>>,
    pub footers: Footers,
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
        let will_list = needs_files && matches!(root, DataRoot::Known(_));
        let list = || {
            Ok(match root {
                DataRoot::Known(root) if needs_files => {
                    Ok(Listing::read(catalog.database.store(), root)?)
                }
                DataRoot::Known(_) => Err("they were not listed".into()),
                DataRoot::Unknown(reason) => Err(reason),
            })
        };
        let commits = || {
            if !will_list {
                return Ok(Default::default());
            }
            Call::side_by_side(|| read_changes(catalog), || read_placeholders(catalog))
        };
        let rows = || Call::side_by_side(|| read_names(catalog), commits);
        let (listing, (names, (changes, placeholders))) = Call::side_by_side(list, rows)?;
        let mut merges = changes.table_changes().to_vec();
        merges.retain(|change| matches!(change.verb, Verb::Merge | Verb::Rewrite));
        Ok(Self {
            changes,
            merges,
            placeholders,
            footers: Footers::default(),
            new_files: NewFiles::default(),
            snapshot: NewSnapshot::after(SnapshotId(catalog.header.latest), vitals.next_ids),
            history: history.clone(),
            names,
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

    /// The snapshots that merged or rewrote the table's files, in order.
    pub fn merges_of(&self, table_id: TableId) -> impl Iterator<Item = SnapshotId> {
        let merges = with_key(&self.merges, table_id, |change| change.table_id);
        merges.iter().map(|change| change.snapshot)
    }

    /// `None` if it cannot be read.
    pub fn footer_of(&self, object: &Object) -> Planned<Option<Rc<Footer>>> {
        let store = self.listing()?.store();
        Ok(self.footers.get(store, object.target())?.ok())
    }

    /// For [`Footers::expect`]. `None` if the file was not listed.
    pub fn wanted(&self, path: &str) -> Option<Wanted> {
        match self.listed().ok()?.find(path) {
            Lookup::Listed(object) => Some(object.target().into()),
            Lookup::Absent | Lookup::Elsewhere(_) => None,
        }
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

fn read_names(catalog: &Catalog) -> Result<Names> {
    let mut schemas = Vec::new();
    let mut tables = Vec::new();
    Call::side_by_side(
        || catalog.each_readable(SCHEMA.range(), |row: Schema| schemas.push(row.into())),
        || catalog.each_readable(TABLE.range(), |row: Table| tables.push(row.into())),
    )?;
    Ok(Names::new(schemas, tables))
}

fn read_changes(catalog: &Catalog) -> Result<ChangeLog> {
    let mut changes = ChangeLog::default();
    catalog.each_readable(SNAPSHOT_CHANGES.range(), |row: SnapshotChanges| {
        changes.add(SnapshotId(row.snapshot_id), &row.change_list(), "", "");
    })?;
    changes.sort();
    Ok(changes)
}

fn read_placeholders(catalog: &Catalog) -> Result<HashMap<SnapshotId, Vec<Vec<u8>>>> {
    let mut placeholders = HashMap::<_, Vec<_>>::new();
    let of_no_data_file = KeyRange::prefix(&DELETE_FILE.key(&[0]));
    catalog.each_readable(of_no_data_file, |row: DeleteFile| {
        if row.path.is_empty() {
            placeholders
                .entry(row.lifetime().begin)
                .or_default()
                .push(row.key());
        }
    })?;
    Ok(placeholders)
}
