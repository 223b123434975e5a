//! One `read_parquet` for each set of data files that are read alike.

use std::collections::BTreeMap;

use super::columns::TableColumn;
use super::identify::{columns_in_path, identify, value_in_path};
use super::opened::{Opened, OpenedFile, Parquet};
use super::projection::{self, Misfit};
use super::{TableAt, Wishes, sql};
use crate::catalog::REDACTED;
use crate::error::{Error, Result};
use crate::files::{ROW_ID_FIELD, SNAPSHOT_FIELD, StoredColumn};
use crate::lake::{ColumnId, FileKey, MappingId, SnapshotId};

/// The third column of a delete file that holds the deletes of several snapshots.
const SNAPSHOT_COLUMN: &str = "_ducklake_internal_snapshot_id";

/// What files must share to be read in one scan.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Treatment<'a> {
    layout: usize,
    key: Option<&'a str>,
    mapping: Option<MappingId>,
    /// Set for a file without field ids, whose columns are those of the table at that time.
    written_at: Option<SnapshotId>,
    holds_later_rows: bool,
    /// The other files are spared the join.
    has_deletes: bool,
}

struct Scans<'a> {
    table: &'a TableAt,
    columns: &'a [TableColumn],
    /// Of each layout.
    stored: Vec<Vec<StoredColumn>>,
    wishes: Wishes,
}

pub fn selects(
    table: &TableAt,
    columns: &[TableColumn],
    opened: &Opened,
    wishes: Wishes,
) -> Result<Vec<String>> {
    let scans = Scans {
        table,
        columns,
        stored: opened.layouts.iter().map(|own| own.columns()).collect(),
        wishes,
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for file in &opened.files {
        groups.entry(scans.treatment(file)).or_default().push(file);
    }
    let selects = groups.iter();
    selects
        .map(|(treatment, files)| scans.select(treatment, files))
        .collect()
}

impl Scans<'_> {
    fn treatment<'f>(&self, file: &OpenedFile<'f>) -> Treatment<'f> {
        let (row, layout) = (file.row, file.parquet.layout);
        let lacks_ids = self.stored[layout].iter().any(|own| own.id.is_none());
        Treatment {
            layout,
            key: file.parquet.key.map(FileKey::reveal),
            mapping: row.mapping_id,
            written_at: (lacks_ids && row.mapping_id.is_none()).then_some(row.lifetime.begin),
            holds_later_rows: row.partial_max > Some(self.table.snapshot),
            has_deletes: !file.delete_files.is_empty() || !file.deleted.is_empty(),
        }
    }

    fn select(&self, treatment: &Treatment, files: &[&OpenedFile]) -> Result<String> {
        let (table, first) = (self.table, files[0]);
        let misfit = |problem| self.misfit(first, problem);
        let mut stored = self.stored[treatment.layout].clone();
        let with_id = |id| stored.iter().position(|own| own.id == Some(ColumnId(id)));
        let (row_ids, snapshots) = (with_id(ROW_ID_FIELD), with_id(SNAPSHOT_FIELD));
        identify(table, first.row, &mut stored).map_err(misfit)?;

        let mut values = projection::values(self.columns, &stored).map_err(misfit)?;
        for (id, name) in columns_in_path(table, first.row) {
            if let Some(position) = self.columns.iter().position(|own| own.id == id) {
                values[position] = self.values_in_paths(files, name, &self.columns[position])?;
            }
        }
        if self.wishes.with_lineage {
            values.extend(lineage(files, row_ids));
        }
        let parquets: Vec<_> = files.iter().map(|file| &file.parquet).collect();
        let mut select = format!(
            "SELECT {} FROM {}",
            values.join(", "),
            self.read_parquet(&parquets)
        );
        if treatment.has_deletes {
            select += &format!(
                " ANTI JOIN ({}) AS gone(file, place) \
                 ON gone.file = CAST(parquet.file_index AS BIGINT) AND gone.place = parquet.file_row_number",
                self.deleted_positions(files)
            );
        }
        if treatment.holds_later_rows {
            let Some(position) = snapshots else {
                let location = &first.parquet.location;
                return Err(table.unsupported(
                    format!("{location} also holds later rows, and does not say which"),
                    "Choose a later snapshot.",
                ));
            };
            select += &format!(" WHERE c{position} <= {}", table.snapshot);
        }
        Ok(select)
    }

    fn misfit(&self, file: &OpenedFile, problem: Misfit) -> Error {
        let location = &file.parquet.location;
        self.table.damaged(format!("{location} {problem}"))
    }

    fn values_in_paths(
        &self,
        files: &[&OpenedFile],
        name: &str,
        column: &TableColumn,
    ) -> Result<String> {
        let mut values = Vec::new();
        for file in files {
            let path = file.parquet.location.to_string();
            let value = value_in_path(&path, name, column.kind);
            let value = value.map_err(|problem| self.misfit(file, problem))?;
            values.push(sql::text_or_null(value.as_deref()));
        }
        let list = format!("[{}]", values.join(", "));
        Ok(of_file(&sql::cast(
            &list,
            &format!("{}[]", column.sql_type),
        )))
    }

    /// The files must have one layout and one key.
    fn read_parquet(&self, files: &[&Parquet]) -> String {
        let paths = files.iter().map(|own| sql::path(&own.location.to_string()));
        let encryption = files[0].key.map(|key| {
            let is_shown = self.wishes.reveals_keys;
            let key = sql::text(if is_shown { key.reveal() } else { REDACTED });
            format!(", encryption_config = {{footer_key_value: from_base64({key})}}")
        });
        format!(
            "read_parquet([{}], hive_partitioning = false{}) AS parquet({})",
            sql::listed(paths),
            encryption.unwrap_or_default(),
            sql::numbered_columns(self.stored[files[0].layout].len())
        )
    }

    /// Each deleted row, as the place of its file in the scan and its own place in that file.
    fn deleted_positions(&self, files: &[&OpenedFile]) -> String {
        let mut groups = BTreeMap::<_, (Vec<u64>, Vec<&Parquet>)>::new();
        let mut runs = Vec::new();
        for (owner, file) in (0..).zip(files) {
            for parquet in &file.delete_files {
                let alike = (parquet.layout, parquet.key.map(FileKey::reveal));
                let (owners, parquets) = groups.entry(alike).or_default();
                owners.push(owner);
                parquets.push(parquet);
            }
            let rows = file.row.record_count;
            let within_file = file
                .deleted
                .iter()
                .map(|run| (run.start, run.end.min(rows)));
            runs.extend(within_file.map(|(start, end)| (owner, start, end)));
        }
        let mut selects = Vec::new();
        for ((layout, _), (owners, parquets)) in groups {
            let owner = of_file(&sql::numbers(owners));
            let mut select = format!("SELECT {owner}, c1 FROM {}", self.read_parquet(&parquets));
            let third = self.stored[layout].get(2);
            if third.is_some_and(|column| column.name == SNAPSHOT_COLUMN) {
                select += &format!(" WHERE c2 <= {}", self.table.snapshot);
            }
            selects.push(select);
        }
        if !runs.is_empty() {
            selects.push(format!(
                "SELECT file, unnest(range(low, high)) \
                 FROM (SELECT unnest({}) AS file, unnest({}) AS low, unnest({}) AS high)",
                sql::numbers(runs.iter().map(|(owner, _, _)| *owner)),
                sql::numbers(runs.iter().map(|(_, start, _)| *start)),
                sql::numbers(runs.iter().map(|(_, _, end)| *end))
            ));
        }
        sql::union_all(&selects)
    }
}

/// `row_ids` is the position of the column that holds them, if the files have one.
fn lineage(files: &[&OpenedFile], row_ids: Option<usize>) -> [String; 2] {
    let ids = sql::numbers(files.iter().map(|file| file.row.id.0));
    let row_id = match row_ids {
        Some(position) => sql::cast(&format!("c{position}"), "BIGINT"),
        None => {
            let start_of = |file: &&OpenedFile| match file.row.row_id_start {
                Some(start) => start.to_string(),
                None => "NULL".to_owned(),
            };
            let starts = format!("'[{}]'", sql::listed(files.iter().map(start_of)));
            let start = of_file(&sql::cast(&starts, "BIGINT[]"));
            format!("{start} + parquet.file_row_number")
        }
    };
    [of_file(&ids), row_id]
}

/// The item that belongs to the row's file, of a list with one for each file of the scan.
fn of_file(list: &str) -> String {
    format!("list_extract({list}, CAST(parquet.file_index AS BIGINT) + 1)")
}
