//! The rows of the rebuilt catalog.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::survey::{self, FOOTERS_AT_ONCE, footers};
use super::tables::{Table, below_root};
use crate::catalog::entities::{
    self, ColumnMapping, DataFile, DeleteFile, Metadata, NameMapping, Schema, Snapshot,
    SnapshotChanges,
};
use crate::copy::inlined::changes_of;
use crate::copy::ledger::Remark;
use crate::copy::outlet::Outlet;
use crate::copy::statistics::Statistics;
use crate::embedded::identifier;
use crate::error::Result;
use crate::files::{Listing, Object};
use crate::lake::LARGEST_ID;

const NOT_IN_FILES: &str = "Files do not show views, macros, comments, defaults, NOT NULL, partitioning or empty \
    tables. Each file became a snapshot, so time travel is only a rough guide. Compare the rows with what you know \
    before you write, sweep or clean up.";

#[derive(Default)]
struct Commit {
    time: DateTime<Utc>,
    changes: Vec<String>,
    /// The table whose columns it changes.
    redefines: Option<u64>,
}

struct Sender<'a, 'b> {
    listing: &'a Listing,
    out: &'a mut Outlet<'b>,
    commits: BTreeMap<u64, Commit>,
    schema_ids: HashMap<String, u64>,
    next_catalog_id: u64,
    next_file_id: u64,
}

pub fn send(tables: &[Table], listing: &Listing, out: &mut Outlet) -> Result<()> {
    out.ledger.say(None, Remark::Uncertain, NOT_IN_FILES);
    for (key, value) in [("version", "1.0"), ("data_path", listing.data_path())] {
        out.put_stored(&Metadata {
            key: key.into(),
            value: value.into(),
            ..Metadata::default()
        })?;
    }
    let mut sender = Sender {
        listing,
        out,
        commits: BTreeMap::new(),
        schema_ids: HashMap::new(),
        next_catalog_id: tables.len() as u64 + 1,
        next_file_id: 1,
    };
    let first_files = tables.iter().map(|table| table.files[0].object.created());
    sender.commits.entry(0).or_default().time = first_files.min().unwrap_or_default();
    sender.put_schema("main", 0, 0)?;
    for table in tables {
        sender.put_table(table)?;
    }
    sender.put_snapshots()
}

impl Sender<'_, '_> {
    fn commit(&mut self, snapshot: u64) -> &mut Commit {
        self.commits.entry(snapshot).or_default()
    }

    fn take_file_id(&mut self) -> u64 {
        self.next_file_id += 1;
        self.next_file_id - 1
    }

    /// A table's path starts at the data root, so a schema has none.
    fn put_schema(&mut self, name: &str, schema_id: u64, begin: u64) -> Result<()> {
        self.schema_ids.insert(name.into(), schema_id);
        let change = format!("created_schema:{}", identifier(name));
        self.commit(begin).changes.push(change);
        self.out.put_stored(&Schema {
            schema_id,
            schema_name: name.into(),
            begin_snapshot: begin,
            end_snapshot: None,
            schema_uuid: Some(Uuid::new_v4().to_string()),
            path: Some(String::new()),
            path_is_relative: Some(true),
        })
    }

    fn put_table(&mut self, table: &Table) -> Result<()> {
        let created = table.files[0].begin;
        if !self.schema_ids.contains_key(&table.schema) {
            self.next_catalog_id += 1;
            self.put_schema(&table.schema, self.next_catalog_id - 1, created)?;
        }
        self.out.put_stored(&entities::Table {
            table_id: table.id,
            schema_id: self.schema_ids[&table.schema],
            table_name: table.name.clone(),
            begin_snapshot: created,
            end_snapshot: None,
            path: Some(table.directory.into()),
            table_uuid: Some(Uuid::new_v4().to_string()),
            path_is_relative: Some(true),
        })?;
        let columns: Vec<_> = table.columns.0.values().cloned().collect();
        for column in &columns {
            self.out.put_stored(column)?;
        }
        for snapshot in changes_of(&columns) {
            let change = if snapshot == created {
                format!(
                    "created_table:{}.{}",
                    identifier(&table.schema),
                    identifier(&table.name)
                )
            } else {
                format!("altered_table:{}", table.id)
            };
            let commit = self.commit(snapshot);
            commit.changes.push(change);
            commit.redefines = Some(table.id);
        }
        let columns = BTreeMap::from([(table.id, columns)]);
        let mut statistics = Statistics::new(&columns)?;
        self.put_files(table, &mut statistics)?;
        statistics.put_totals(self.out)
    }

    fn put_files(&mut self, table: &Table, statistics: &mut Statistics) -> Result<()> {
        // The other files get row ids above those that some files store.
        for (_, greatest) in table.files.iter().filter_map(|file| file.row_ids) {
            statistics.reserve_row_ids(table.id, greatest + 1);
        }
        for chunk in table.files.chunks(FOOTERS_AT_ONCE) {
            let objects: Vec<_> = chunk.iter().map(|file| file.object).collect();
            for (file, footer) in chunk.iter().zip(footers(self.listing, &objects)?) {
                let (path, is_relative) = self.path_of(file.object, table);
                let row = DataFile {
                    data_file_id: self.take_file_id(),
                    table_id: table.id,
                    path,
                    path_is_relative: Some(is_relative),
                    file_format: "parquet".into(),
                    record_count: file.rows,
                    file_size_bytes: file.object.size.min(LARGEST_ID),
                    footer_size: Some(file.footer_size as i64),
                    begin_snapshot: Some(file.begin),
                    end_snapshot: file.end,
                    row_id_start: Some(statistics.next_row_id(table.id)),
                    mapping_id: self.put_mapping(file, table)?,
                    ..DataFile::default()
                };
                self.out.put_stored(&row)?;
                statistics.add_file(&row, footer.ok().as_ref(), self.out)?;
                let commit = self.commit(file.begin);
                commit.time = file.object.created();
                commit
                    .changes
                    .push(format!("inserted_into_table:{}", table.id));
                self.put_deletes(file, &row, table)?;
            }
        }
        Ok(())
    }

    fn put_deletes(
        &mut self,
        file: &survey::DataFile,
        row: &DataFile,
        table: &Table,
    ) -> Result<()> {
        let ends = file.deletes.iter().skip(1).map(|next| Some(next.begin));
        for (deletes, end) in file.deletes.iter().zip(ends.chain([file.end])) {
            let (path, is_relative) = self.path_of(deletes.object, table);
            let delete_file_id = self.take_file_id();
            self.out.put_stored(&DeleteFile {
                delete_file_id,
                data_file_id: row.data_file_id,
                table_id: Some(table.id),
                path,
                path_is_relative: Some(is_relative),
                format: Some("parquet".into()),
                delete_count: deletes.rows,
                file_size_bytes: deletes.object.size,
                footer_size: Some(deletes.footer_size as i64),
                begin_snapshot: Some(deletes.begin),
                end_snapshot: end,
                ..DeleteFile::default()
            })?;
            self.commit(deletes.begin).time = deletes.object.created();
        }
        let change = format!("deleted_from_table:{}", table.id);
        for snapshot in file.deletes.iter().map(|own| own.begin).chain(file.end) {
            let changes = &mut self.commit(snapshot).changes;
            if !changes.contains(&change) {
                changes.push(change.clone());
            }
        }
        Ok(())
    }

    fn put_mapping(&mut self, file: &survey::DataFile, table: &Table) -> Result<Option<u64>> {
        if !file.is_foreign() {
            return Ok(None);
        }
        let mapping_id = self.take_file_id();
        self.out.put_stored(&ColumnMapping {
            mapping_id,
            table_id: table.id,
            mapping_type: Some("map_by_name".into()),
            ..ColumnMapping::default()
        })?;
        for (declared, column_id) in file.columns.iter().zip(0..) {
            let Some(target) = table.columns.find(declared, file) else {
                continue;
            };
            self.out.put_stored(&NameMapping {
                mapping_id,
                column_id,
                name: declared.name.clone(),
                target_field_id: Some(target.column_id),
                is_partition: Some(false),
                ..NameMapping::default()
            })?;
        }
        Ok(Some(mapping_id))
    }

    /// The path, and whether it is relative to the table's.
    fn path_of(&self, object: &Object, table: &Table) -> (String, bool) {
        match below_root(object, self.listing).strip_prefix(table.directory) {
            Some(relative) => (relative.into(), true),
            None => (self.listing.location(object).to_string(), false),
        }
    }

    fn put_snapshots(self) -> Result<()> {
        let mut schema_version = 0;
        for (snapshot_id, commit) in self.commits {
            if let Some(table_id) = commit.redefines {
                schema_version += 1;
                self.out
                    .date_version(table_id, schema_version, snapshot_id)?;
            }
            self.out.put_stored(&Snapshot {
                snapshot_id,
                schema_version,
                snapshot_time: commit.time.to_rfc3339(),
                next_catalog_id: Some(self.next_catalog_id),
                next_file_id: Some(self.next_file_id),
                ..Snapshot::default()
            })?;
            self.out.put_stored(&SnapshotChanges {
                snapshot_id,
                changes_made: Some(commit.changes.join(",")),
                commit_message: Some("Rebuilt from a file by rocklake_rebuild".into()),
                ..SnapshotChanges::default()
            })?;
        }
        Ok(())
    }
}
