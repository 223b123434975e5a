//! A sound lake's commits, one at a time, in memory that grows only with the number of tables.

use std::fs;
use std::path::Path;

use chrono::{DateTime, Utc};
use rocklake_doctor::catalog::entities::{
    Column, DataFile, DeleteFile, FileColumnStats, Schema, SchemaVersions, Snapshot,
    SnapshotChanges, Table, TableColumnStats, TableStats,
};
use rocklake_doctor::catalog::{Stored, counter_value, system};
use rocklake_doctor::store::write::Change;
use uuid::Uuid;

use crate::builder::{Lake, Outcome};

const COLUMNS_PER_TABLE: u64 = 20;
const TABLES_PER_SCHEMA: u64 = 100;
/// Of this many commits, one deletes rows and one merges files.
const MAINTENANCE_PERIOD: u64 = 10;

#[derive(Clone, Copy)]
pub struct Shape {
    pub tables: u64,
    pub files: u64,
    pub snapshots: u64,
    pub file_statistics: bool,
}

#[derive(Default)]
pub struct Commit {
    pub changes: Vec<Change>,
    /// Each new file's path below the data root, and its size.
    files: Vec<(String, u64)>,
    intents: Vec<String>,
}

impl Commit {
    fn put<R: Stored>(&mut self, row: &R) {
        self.changes.push((row.key(), Some(row.to_value())));
    }

    fn put_file(&mut self, file: &DataFile) {
        self.put(file);
        self.changes
            .push((system::DATA_FILE_INDEX.key_of(file), Some(file.to_value())));
    }

    /// The files have the right names and sizes, and hold only zeros.
    pub fn write_files(&self, data_root: &Path) -> Outcome<()> {
        for (name, size) in &self.files {
            let path = data_root.join(name);
            fs::create_dir_all(path.parent().unwrap())?;
            fs::File::create(path)?.set_len(*size)?;
        }
        Ok(())
    }
}

struct TableState {
    totals: TableStats,
    /// The newest live files, at most two: adjacent, and without deletes.
    newest: Vec<DataFile>,
}

pub struct History {
    shape: Shape,
    random: fastrand::Rng,
    time: DateTime<Utc>,
    snapshot: u64,
    schema_version: u64,
    next_catalog_id: u64,
    next_file_id: u64,
    data_files: u64,
    schemas: Vec<u64>,
    tables: Vec<TableState>,
}

impl History {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            random: fastrand::Rng::with_seed(1),
            time: DateTime::default(),
            snapshot: 0,
            schema_version: 0,
            next_catalog_id: 1,
            next_file_id: 1,
            data_files: 0,
            schemas: Vec::new(),
            tables: Vec::new(),
        }
    }

    /// Schemas come first, then tables, then the shape's files spread evenly over its other snapshots.
    pub fn commit(&mut self, time: DateTime<Utc>) -> Commit {
        let mut commit = Commit::default();
        if self.snapshot == 0 {
            commit.changes.extend(
                Lake::empty()
                    .rows
                    .into_iter()
                    .map(|(key, value)| (key, Some(value))),
            );
        }
        self.snapshot += 1;
        self.time = time;
        if (self.schemas.len() as u64) < self.shape.tables.div_ceil(TABLES_PER_SCHEMA) {
            self.create_schema(&mut commit);
        } else if (self.tables.len() as u64) < self.shape.tables {
            self.create_table(&mut commit);
        } else {
            let table = self.random.usize(..self.tables.len());
            match (
                self.shape.snapshots.abs_diff(self.snapshot) % MAINTENANCE_PERIOD,
                self.tables[table].newest.len(),
            ) {
                (3, 1..) => self.delete_rows(table, &mut commit),
                (7, 2) => self.merge(table, &mut commit),
                _ => self.insert_share(&mut commit),
            }
        }
        self.add_snapshot(&mut commit);
        commit
    }

    fn add_snapshot(&self, commit: &mut Commit) {
        let (snapshot_id, intents) = (self.snapshot, commit.intents.join(","));
        commit.put(&Snapshot {
            snapshot_id,
            schema_version: self.schema_version,
            snapshot_time: self.time.to_rfc3339(),
            next_catalog_id: Some(self.next_catalog_id),
            next_file_id: Some(self.next_file_id),
            ..Snapshot::default()
        });
        commit.put(&SnapshotChanges {
            snapshot_id,
            change_type: intents.clone(),
            changes_made: Some(intents),
            author: Some("loader".into()),
            ..SnapshotChanges::default()
        });
        let counters = [
            (&system::NEXT_SNAPSHOT_ID, snapshot_id + 1),
            (&system::NEXT_CATALOG_ID, self.next_catalog_id),
            (&system::NEXT_FILE_ID, self.next_file_id),
        ];
        commit
            .changes
            .extend(counters.map(|(counter, next)| (counter.key(&[]), Some(counter_value(next)))));
    }

    fn uuid(&mut self) -> Uuid {
        let random = self.random.u128(..).to_be_bytes();
        let written = self.time.timestamp_millis() as u64;
        uuid::Builder::from_unix_timestamp_millis(written, random.first_chunk().unwrap())
            .into_uuid()
    }

    fn define(&mut self) -> u64 {
        self.schema_version += 1;
        self.next_catalog_id += 1;
        self.next_catalog_id - 1
    }

    fn create_schema(&mut self, commit: &mut Commit) {
        let schema_id = self.define();
        self.schemas.push(schema_id);
        commit
            .intents
            .push(format!("created_schema:\"{}\"", schema_name(schema_id)));
        commit.put(&Schema {
            schema_id,
            schema_name: schema_name(schema_id),
            begin_snapshot: self.snapshot,
            schema_uuid: Some(self.uuid().to_string()),
            path_is_relative: Some(true),
            ..Schema::default()
        });
    }

    fn create_table(&mut self, commit: &mut Commit) {
        let (table_id, begin_snapshot) = (self.define(), self.snapshot);
        let schema_id = self.schemas[self.tables.len() % self.schemas.len()];
        self.next_catalog_id = self.next_catalog_id.max(COLUMNS_PER_TABLE + 1);
        self.tables.push(TableState {
            totals: TableStats {
                table_id,
                ..TableStats::default()
            },
            newest: Vec::new(),
        });
        commit.intents.push(format!(
            "created_table:\"{}\".\"table_{table_id}\"",
            schema_name(schema_id)
        ));
        commit.put(&Table {
            table_id,
            schema_id,
            table_name: format!("table_{table_id}"),
            begin_snapshot,
            path: Some(format!("table_{table_id}/")),
            table_uuid: Some(self.uuid().to_string()),
            path_is_relative: Some(true),
            ..Table::default()
        });
        commit.changes.push((
            system::TABLE_SCHEMA_INDEX.key(&[table_id]),
            Some(counter_value(schema_id)),
        ));
        commit.put(&SchemaVersions {
            table_id,
            begin_snapshot,
            schema_version: self.schema_version,
        });
        for column_id in 1..=COLUMNS_PER_TABLE {
            commit.put(&Column {
                column_id,
                table_id,
                column_name: format!("column_{column_id}"),
                data_type: column_type(column_id).into(),
                column_index: column_id,
                begin_snapshot,
                default_value: Some("NULL".into()),
                is_nullable: true,
                default_value_type: Some("literal".into()),
                default_value_dialect: Some("duckdb".into()),
                ..Column::default()
            });
        }
    }

    /// One file for each of the next few tables, in turn.
    fn insert_share(&mut self, commit: &mut Commit) {
        let set_up = (self.schemas.len() + self.tables.len()) as u64;
        let due = (self.shape.files * (self.snapshot - set_up))
            .checked_div(self.shape.snapshots.saturating_sub(set_up));
        let share = due.unwrap_or(0).saturating_sub(self.data_files);
        for turn in 0..share.max(1) {
            let (table, rows) = (
                (self.data_files % self.shape.tables) as usize,
                self.random.u64(100..2000),
            );
            let totals = &mut self.tables[table].totals;
            let (table_id, first_row) = (totals.table_id, totals.next_row_id());
            totals.next_row_id = Some(first_row + rows);
            totals.record_count += rows;
            totals.file_size_bytes += size_of_rows(rows);
            commit.put(totals);
            if turn < self.shape.tables {
                commit
                    .intents
                    .push(format!("inserted_into_table:{table_id}"));
            }
            // Only the first column, which counts rows, widens its bounds after the first insert.
            for column_id in 1..=if first_row == 0 { COLUMNS_PER_TABLE } else { 1 } {
                let (min, max) = if column_id == 1 {
                    (0, first_row + rows - 1)
                } else {
                    (0, 9999)
                };
                commit.put(&TableColumnStats {
                    table_id,
                    column_id,
                    min_value: Some(value(column_id, min)),
                    max_value: Some(value(column_id, max)),
                    contains_nan: (column_type(column_id) == "float64").then_some(false),
                    ..TableColumnStats::default()
                });
            }
            self.add_file(table, first_row, rows, commit);
        }
    }

    fn new_file(
        &mut self,
        table_id: u64,
        suffix: &str,
        rows: u64,
        commit: &mut Commit,
    ) -> (u64, String) {
        let name = format!("ducklake-{}{suffix}.parquet", self.uuid());
        commit
            .files
            .push((format!("table_{table_id}/{name}"), size_of_rows(rows)));
        self.next_file_id += 1;
        (self.next_file_id - 1, name)
    }

    fn add_file(&mut self, table: usize, first_row: u64, rows: u64, commit: &mut Commit) {
        let table_id = self.tables[table].totals.table_id;
        let (data_file_id, path) = self.new_file(table_id, "", rows, commit);
        let file = DataFile {
            data_file_id,
            table_id,
            path,
            file_format: "parquet".into(),
            record_count: rows,
            file_size_bytes: size_of_rows(rows),
            begin_snapshot: Some(self.snapshot),
            file_order: Some(data_file_id),
            path_is_relative: Some(true),
            row_id_start: Some(first_row),
            ..DataFile::default()
        };
        commit.put_file(&file);
        self.data_files += 1;
        let newest = &mut self.tables[table].newest;
        newest.drain(..newest.len().saturating_sub(1));
        newest.push(file);
        for column_id in (1..=COLUMNS_PER_TABLE).filter(|_| self.shape.file_statistics) {
            let (min, max) = match column_id {
                1 => (first_row, first_row + rows - 1),
                _ => (self.random.u64(..5000), self.random.u64(5000..10_000)),
            };
            commit.put(&FileColumnStats {
                table_id,
                column_id,
                data_file_id,
                min_value: Some(value(column_id, min)),
                max_value: Some(value(column_id, max)),
                column_size_bytes: Some(size_of_rows(rows) / COLUMNS_PER_TABLE),
                value_count: Some(rows),
                null_count: Some(0),
                ..FileColumnStats::default()
            });
        }
    }

    fn delete_rows(&mut self, table: usize, commit: &mut Commit) {
        let file = std::mem::take(&mut self.tables[table].newest)
            .pop()
            .unwrap();
        let delete_count = file.record_count / 10;
        let (delete_file_id, path) = self.new_file(file.table_id, "-delete", delete_count, commit);
        commit
            .intents
            .push(format!("deleted_from_table:{}", file.table_id));
        commit.put(&DeleteFile {
            delete_file_id,
            data_file_id: file.data_file_id,
            path,
            delete_count,
            file_size_bytes: size_of_rows(delete_count),
            snapshot_id: self.snapshot,
            begin_snapshot: Some(self.snapshot),
            path_is_relative: Some(true),
            format: Some("parquet".into()),
            ..DeleteFile::default()
        });
    }

    fn merge(&mut self, table: usize, commit: &mut Commit) {
        let inputs = std::mem::take(&mut self.tables[table].newest);
        let (first_row, rows) = (
            inputs[0].row_id_start(),
            inputs.iter().map(|file| file.record_count).sum(),
        );
        commit
            .intents
            .push(format!("merge_adjacent:{}", inputs[0].table_id));
        for file in inputs {
            commit.put_file(&DataFile {
                end_snapshot: Some(self.snapshot),
                ..file
            });
        }
        self.add_file(table, first_row, rows, commit);
    }
}

fn schema_name(schema_id: u64) -> String {
    if schema_id == 1 {
        "main".into()
    } else {
        format!("schema_{schema_id}")
    }
}

fn size_of_rows(rows: u64) -> u64 {
    rows * 80
}

fn column_type(column_id: u64) -> &'static str {
    ["varchar", "int64", "float64"][column_id as usize % 3]
}

/// A value of the column's type that rises with `rank`.
fn value(column_id: u64, rank: u64) -> String {
    match column_type(column_id) {
        "int64" => rank.to_string(),
        "float64" => format!("{rank}.25"),
        _ => format!("item {rank:04}"),
    }
}
