//! Lakes and raw edits described in JSON, for tests that are not written in Rust.

use chrono::{TimeDelta, Utc};
use rocklake_doctor::store::write::Change;
use serde::Deserialize;

use crate::builder::{Lake, Outcome};

/// One commit, such as `{"insert": ["orders", 100]}`. Tables and schemas go by name.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    CreateSchema(String),
    /// Schema, table, and its columns' names and types: `int64`, `float64` or `varchar`.
    CreateTable(String, String, Vec<(String, String)>),
    CreateView(String, String, String),
    RenameTable(String, String),
    DropTable(String),
    AddColumn(String, String),
    DropColumn(String, String),
    Insert(String, u64),
    InsertInlined(String),
    /// Deletes this many rows of the table's oldest live file.
    DeleteRows(String, u64),
    Merge(String),
    RetainFrom(u64),
    ExciseBefore(u64),
    SetMetadata(String, String),
    // RockLake's defects.
    LoseInsert(String, u64),
    /// The number of lost files, and the rows of each.
    LoseFilesBesideOne(String, u64, u64),
    LoseFileStatistics,
    LoseDelete(String, u64),
    RenameLikeRocklake(String, String),
    MergeLikeRocklake(String),
    CreateViewLikeRocklake(String, String),
}

pub fn build(steps: Vec<Step>) -> Lake {
    let mut lake = Lake::empty();
    // A commit follows every six hours, and the last must lie in the past.
    let length = TimeDelta::hours(6 * (steps.len() as i64 + 2));
    lake.clock = lake.clock.min(Utc::now() - length);
    lake.create_schema("main");
    for step in steps {
        match step {
            Step::CreateSchema(name) => lake.create_schema(&name),
            Step::CreateTable(schema, name, columns) => {
                let columns: Vec<_> = columns
                    .iter()
                    .map(|(name, kind)| (name.as_str(), kind.as_str()))
                    .collect();
                lake.create_table(&schema, &name, &columns)
            }
            Step::CreateView(schema, name, sql) => lake.create_view(&schema, &name, &sql),
            Step::RenameTable(table, name) => lake.rename_table(&table, &name),
            Step::DropTable(table) => lake.drop_table(&table),
            Step::AddColumn(table, name) => lake.add_column(&table, &name),
            Step::DropColumn(table, name) => lake.drop_column(&table, &name),
            Step::Insert(table, rows) => lake.insert(&table, rows),
            Step::InsertInlined(table) => lake.insert_inlined(&table),
            Step::DeleteRows(table, rows) => lake.delete_rows(&table, rows),
            Step::Merge(table) => lake.merge(&table),
            Step::RetainFrom(floor) => lake.retain_from(floor),
            Step::ExciseBefore(snapshot) => lake.excise_before(snapshot),
            Step::SetMetadata(key, value) => lake.set_metadata(&key, &value),
            Step::LoseInsert(table, rows) => lake.lose_insert(&table, rows),
            Step::LoseFilesBesideOne(table, lost, rows) => {
                lake.lose_files_beside_one(&table, lost, rows)
            }
            Step::LoseFileStatistics => lake.lose_file_statistics(),
            Step::LoseDelete(table, rows) => lake.lose_delete(&table, rows),
            Step::RenameLikeRocklake(table, name) => lake.rename_like_rocklake(&table, &name),
            Step::MergeLikeRocklake(table) => lake.merge_like_rocklake(&table),
            Step::CreateViewLikeRocklake(schema, name) => {
                lake.create_view_like_rocklake(&schema, &name)
            }
        };
    }
    lake
}

pub fn changes(pairs: Vec<(String, Option<String>)>) -> Outcome<Vec<Change>> {
    pairs
        .into_iter()
        .map(|(key, value)| Ok((hex::decode(key)?, value.map(hex::decode).transpose()?)))
        .collect()
}
