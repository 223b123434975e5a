//! From a draft to the steps that show it and the statements that write it.

use std::collections::HashMap;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::draft::{Draft, Slot, holds_user_rows};
use super::image::{Image, SECRET_COLUMN};
use crate::catalog::REDACTED;
use crate::ducklake::inlined::LEADING_COLUMNS;
use crate::ducklake::{Backend, Datum, Metadata, SqlTable};
use crate::embedded::identifier;
use crate::error::Result;
use crate::lake::paths;
use crate::repair::rows::{Content, NewFile};
use crate::repair::step::{Origin, Step};
use crate::text::printable;

/// They differ from run to run, and each backend spells them in its own way.
pub(super) const TIME_COLUMNS: [&str; 2] = ["snapshot_time", "schedule_start"];

/// An INSERT takes further rows until it is this long. DuckDB spends far more on a statement than on a row.
const INSERT_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Changes {
    pub steps: Vec<Step>,
    /// In the backend's own SQL. Unlike those of the steps, they hold secrets.
    pub statements: Vec<String>,
    pub files: Vec<NewFile>,
    /// The table into which the last statement inserts, if it does.
    inserting_into: Option<String>,
    hasher: Xxh3,
}

impl Changes {
    pub fn of(draft: &Draft) -> Result<Self> {
        let mut changes = Self::default();
        for (file, origin) in &draft.new_files {
            changes.add_file(file, origin)?;
        }
        for (table, origin) in &draft.new_tables {
            let created = Image::Table {
                name: table.name.clone(),
            };
            let step = changes.add_statement(&table.name, create(draft.metadata, table), origin);
            step.after = Some(created.encode()?);
        }
        // How many rows have the key of each stored row that changes.
        let mut bearers = HashMap::<(&str, Vec<&Datum>), usize>::new();
        for (_, slot) in draft.changes() {
            if let Some(row) = &slot.stored {
                bearers.insert((&slot.table.name, key_of(&slot.table, row)), 0);
            }
        }
        for slot in &draft.slots {
            let mut keys: Vec<_> = slot
                .stored
                .iter()
                .chain(&slot.planned)
                .map(|row| key_of(&slot.table, row))
                .collect();
            keys.dedup();
            for key in keys {
                bearers
                    .entry((&slot.table.name, key))
                    .and_modify(|count| *count += 1);
            }
        }
        for (_, slot) in draft.changes() {
            let has_twin = |row: &Arc<[Datum]>| {
                bearers[&(slot.table.name.as_str(), key_of(&slot.table, row))] > 1
            };
            changes.add_row(
                draft.metadata,
                slot,
                slot.stored.as_ref().is_some_and(has_twin),
            )?;
        }
        Ok(changes)
    }

    /// The same for the same writes, on any copy of the lake and at any time.
    pub fn plan_id(&self) -> String {
        format!("{:016x}", self.hasher.digest())
    }

    pub fn drop_table(
        &mut self,
        metadata: &Metadata,
        table: &SqlTable,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let statement = format!("DROP TABLE {}", metadata.name_in_sql(table));
        let dropped = Image::Table {
            name: table.name.clone(),
        };
        self.add_statement(&table.name, statement, origin).before = Some(dropped.encode()?);
        Ok(())
    }

    fn add_statement(
        &mut self,
        subject: &str,
        statement: String,
        origin: &Arc<Origin>,
    ) -> &mut Step {
        let shown = format!("{statement};");
        self.statements.push(statement);
        self.inserting_into = None;
        self.add_step(subject, shown, origin)
    }

    fn add_step(&mut self, subject: &str, sql: String, origin: &Arc<Origin>) -> &mut Step {
        self.hasher.update(subject.as_bytes());
        let at = self.steps.len();
        self.steps.push(Step {
            object: Some(subject.into()),
            sql: Some(sql),
            ..Step::proposed(origin.clone())
        });
        &mut self.steps[at]
    }

    /// Makes a new row part of the last statement where it can.
    fn add_write(&mut self, sql: &Sql, slot: &Slot, has_twin: bool) {
        let new_row = slot.planned.as_ref().filter(|_| slot.stored.is_none());
        let is_same_table = self.inserting_into.as_ref() == Some(&sql.table.name);
        match (new_row, self.statements.last_mut()) {
            (Some(row), Some(insert)) if is_same_table && insert.len() < INSERT_BYTES => {
                *insert += ", ";
                *insert += &sql.values(row);
            }
            _ => {
                self.statements.push(sql.statement(slot, has_twin));
                self.inserting_into = new_row.map(|_| sql.table.name.clone());
            }
        }
    }

    fn add_file(&mut self, file: &NewFile, origin: &Arc<Origin>) -> Result<()> {
        let path = paths::without_credentials(&file.path);
        let (size, copy_of) = match &file.content {
            Content::CopyOf { path, size } => (*size, Some(paths::without_credentials(path))),
            Content::Bytes(bytes) => (bytes.len() as u64, None),
        };
        let comment = match &copy_of {
            Some(original) => format!("-- Needs a copy of {original} at {path}"),
            None => format!("-- Needs the new file {path}"),
        };
        self.hasher.update(paths::file_name(&path).as_bytes());
        self.steps.push(Step {
            object: Some(path.clone()),
            sql: Some(printable(&comment).into()),
            after: Some(
                Image::File {
                    path,
                    size,
                    copy_of,
                }
                .encode()?,
            ),
            ..Step::proposed(origin.clone())
        });
        self.files.push(file.clone());
        Ok(())
    }

    fn add_row(&mut self, metadata: &Metadata, slot: &Slot, has_twin: bool) -> Result<()> {
        let table = &*slot.table;
        let sql = |reveals_secrets| Sql {
            metadata,
            table,
            reveals_secrets,
        };
        let image = |row: &Option<Arc<[Datum]>>| {
            row.as_ref()
                .map(|row| Image::of_row(table, row).encode())
                .transpose()
        };
        for row in [&slot.stored, &slot.planned] {
            let values = row.iter().flat_map(|row| row.iter().zip(&table.columns));
            let timeless =
                values.filter(|(_, column)| !TIME_COLUMNS.contains(&column.name.as_str()));
            let timeless: Vec<_> = timeless.map(|(value, _)| value).collect();
            self.hasher.update(format!("{timeless:?}").as_bytes());
        }
        let row = slot.stored.as_ref().or(slot.planned.as_ref());
        let label = label(table, row.map_or(&[], |row| row));
        self.add_write(&sql(true), slot, has_twin);
        let shown = [&sql(false).statement(slot, has_twin), ";"].concat();
        let step = self.add_step(&label, shown, &slot.origin.clone().unwrap_or_default());
        step.before = image(&slot.stored)?;
        step.after = image(&slot.planned)?;
        Ok(())
    }
}

/// The positions of the columns that pick a row out, unless it is stored twice.
fn key_positions(table: &SqlTable) -> impl Iterator<Item = usize> {
    let is_inlined = holds_user_rows(table);
    (0..table.columns.len()).filter(move |&at| {
        let name = table.columns[at].name.as_str();
        if is_inlined {
            return at < LEADING_COLUMNS - 1;
        }
        let is_id = name.ends_with("_id") && !name.starts_with("next_");
        is_id || name.ends_with("_index") || ["begin_snapshot", "key"].contains(&name)
    })
}

fn key_of<'a>(table: &SqlTable, row: &'a [Datum]) -> Vec<&'a Datum> {
    key_positions(table).map(|at| &row[at]).collect()
}

fn label(table: &SqlTable, row: &[Datum]) -> String {
    let ids = key_positions(table)
        .filter_map(|at| Some(format!("{} {}", table.columns[at].name, row.get(at)?.id()?)));
    format!("{} ({})", table.name, Vec::from_iter(ids).join(", "))
}

pub(super) fn create(metadata: &Metadata, table: &SqlTable) -> String {
    let columns = table
        .columns
        .iter()
        .map(|column| format!("{} {}", identifier(&column.name), column.declared_type));
    format!(
        "CREATE TABLE {} ({})",
        metadata.name_in_sql(table),
        Vec::from_iter(columns).join(", ")
    )
}

struct Sql<'a> {
    metadata: &'a Metadata,
    table: &'a SqlTable,
    reveals_secrets: bool,
}

impl Sql<'_> {
    /// It changes exactly one row.
    fn statement(&self, slot: &Slot, has_twin: bool) -> String {
        let name = self.metadata.name_in_sql(self.table);
        let all = 0..self.table.columns.len();
        let Some(stored) = &slot.stored else {
            let columns = Vec::from_iter(all.map(|at| self.column(at))).join(", ");
            let values = self.values(slot.planned.as_deref().unwrap_or_default());
            return format!("INSERT INTO {name} ({columns}) VALUES {values}");
        };
        let condition = if has_twin || key_positions(self.table).next().is_none() {
            let place = match self.metadata.address().backend() {
                Backend::DuckDb | Backend::Sqlite => "rowid",
                Backend::Postgres => "ctid",
            };
            let is_equal = self.matching(stored, all.clone());
            format!("{place} = (SELECT {place} FROM {name} WHERE {is_equal} LIMIT 1)")
        } else {
            self.matching(stored, key_positions(self.table))
        };
        let Some(planned) = &slot.planned else {
            return format!("DELETE FROM {name} WHERE {condition}");
        };
        let changed = all.filter(|&at| stored[at] != planned[at]);
        let assignments =
            changed.map(|at| format!("{} = {}", self.column(at), self.value(planned, at)));
        format!(
            "UPDATE {name} SET {} WHERE {condition}",
            Vec::from_iter(assignments).join(", ")
        )
    }

    fn values(&self, row: &[Datum]) -> String {
        let values = (0..row.len()).map(|at| self.value(row, at));
        format!("({})", Vec::from_iter(values).join(", "))
    }

    fn matching(&self, row: &[Datum], positions: impl Iterator<Item = usize>) -> String {
        let tests = positions.map(|at| match row[at] {
            Datum::Null => format!("{} IS NULL", self.column(at)),
            _ => format!("{} = {}", self.column(at), self.value(row, at)),
        });
        Vec::from_iter(tests).join(" AND ")
    }

    fn column(&self, at: usize) -> String {
        identifier(&self.table.columns[at].name)
    }

    fn value(&self, row: &[Datum], at: usize) -> String {
        let is_secret = self.table.columns[at].name == SECRET_COLUMN && row[at] != Datum::Null;
        if is_secret && !self.reveals_secrets {
            return format!("'{REDACTED}'");
        }
        row[at].literal(self.metadata.address().backend())
    }
}
