//! Commits as RockLake 0.47 really stores them, where that is wrong.

use rocklake_doctor::catalog::entities::{Column, DeleteFile, FILE_COLUMN_STATS, Table, View};
use rocklake_doctor::catalog::system::{NEXT_CATALOG_ID, NEXT_FILE_ID};

use super::{Lake, parquet, quoted};

impl Lake {
    /// The client writes a file and commits, and the server registers nothing.
    pub fn lose_insert(&mut self, table: &str, rows: u64) -> &mut Self {
        let table = self.table(table);
        self.commit(
            &format!("inserted_into_table:{}", table.table_id),
            |lake, _| lake.store_unregistered(&table, rows),
        )
    }

    /// The client writes two files into one table, and the server registers the first.
    pub fn lose_second_file(&mut self, table: &str, rows: u64) -> &mut Self {
        let table = self.table(table);
        self.commit(
            &format!("inserted_into_table:{}", table.table_id),
            |lake, snapshot| {
                let numbers = lake.next_rows(table.table_id, rows);
                lake.add_file(&table, numbers, snapshot);
                lake.store_unregistered(&table, rows);
            },
        )
    }

    /// The client writes one file more than `lost` into a table. The server skips the row ids of them all, and then
    /// numbers the one that it registers.
    pub fn lose_files_beside_one(&mut self, table: &str, lost: u64, rows: u64) -> &mut Self {
        let table = self.table(table);
        self.commit(
            &format!("inserted_into_table:{}", table.table_id),
            |lake, snapshot| {
                (0..lost).for_each(|_| lake.store_unregistered(&table, rows));
                lake.next_rows(table.table_id, rows);
                let numbers = lake.next_rows(table.table_id, rows);
                lake.add_file(&table, numbers, snapshot);
            },
        )
    }

    /// The server has stored no statistics for any file so far.
    pub fn lose_file_statistics(&mut self) -> &mut Self {
        self.rows.retain(|key, _| !FILE_COLUMN_STATS.matches(key));
        for batch in &mut self.batches {
            batch.retain(|(key, _)| !FILE_COLUMN_STATS.matches(key));
        }
        self
    }

    fn store_unregistered(&mut self, table: &Table, rows: u64) {
        let numbers = self.next_rows(table.table_id, rows);
        self.store_file(table, "", parquet::data_file(&self.values(table, &numbers)));
    }

    /// The client writes a delete file, and the server stores an empty row for it.
    pub fn lose_delete(&mut self, table: &str, rows: u64) -> &mut Self {
        let (file, table) = (self.files_of(table).remove(0), self.table(table));
        self.commit(
            &format!("deleted_from_table:{}", table.table_id),
            |lake, snapshot| {
                lake.store_file(
                    &table,
                    "-delete",
                    parquet::delete_file(&format!("data/{}{}", table.path(), file.path), rows),
                );
                let delete_file_id = lake.take(&NEXT_FILE_ID);
                lake.put(&DeleteFile {
                    delete_file_id,
                    snapshot_id: snapshot,
                    begin_snapshot: Some(snapshot),
                    path_is_relative: Some(true),
                    format: Some("parquet".into()),
                    ..DeleteFile::default()
                });
            },
        )
    }

    /// The server runs a drop and a create, which ends the table's columns and files.
    pub fn rename_like_rocklake(&mut self, old: &str, new: &str) -> &mut Self {
        let table_id = self.table(old).table_id;
        self.rename_then(old, new, |lake, snapshot| {
            lake.end_contents(table_id, snapshot)
        })
    }

    /// The merged file is added under new row ids, and its inputs stay live.
    pub fn merge_like_rocklake(&mut self, name: &str) -> &mut Self {
        let (inputs, table) = (self.files_of(name), self.table(name));
        self.commit(
            &format!("merge_adjacent:{}", table.table_id),
            |lake, snapshot| {
                let numbers: Vec<_> = inputs
                    .iter()
                    .flat_map(|file| lake.contents[&file.data_file_id].clone())
                    .collect();
                let row_ids = lake.next_rows(table.table_id, numbers.len() as u64);
                lake.add_file(&table, numbers, snapshot);
                let mut merged = lake.files_of(name).pop().unwrap();
                merged.row_id_start = Some(row_ids[0]);
                lake.put_file(&merged);
            },
        )
    }

    /// The view's name, schema and SQL are lost.
    pub fn create_view_like_rocklake(&mut self, schema: &str, name: &str) -> &mut Self {
        self.commit(
            &format!("created_view:{}", quoted(&[schema, name])),
            |lake, snapshot| {
                let view_id = lake.take(&NEXT_CATALOG_ID);
                lake.put(&View {
                    view_id,
                    begin_snapshot: snapshot,
                    view_uuid: Some(uuid::Uuid::new_v4().to_string()),
                    ..View::default()
                });
            },
        )
    }

    /// The server ends the column with that id in the lowest-numbered table that has one.
    pub fn drop_column_like_rocklake(&mut self, table: &str, name: &str) -> &mut Self {
        let column_id = self.column(table, name).column_id;
        let victim = self
            .open(&[])
            .into_iter()
            .find(|column: &Column| column.column_id == column_id)
            .unwrap();
        self.alter(table, |lake, snapshot| {
            lake.put(&Column {
                end_snapshot: Some(snapshot),
                ..victim
            });
        })
    }

    pub fn drop_schema_like_rocklake(&mut self, name: &str) -> &mut Self {
        self.commit(
            &format!("dropped_schema:{}", self.schema(name).schema_id),
            |_, _| {},
        )
    }
}
