//! The SQL tables that hold inlined rows, against `ducklake_inlined_data_tables` and the lake's columns.

use std::collections::HashSet;

use crate::checks::engine::{Category, Check, Finding, Model, Priority, Report, TableRange};
use crate::ducklake::inlined::{LEADING_COLUMNS, ids_in_name};
use crate::ducklake::{Metadata, SqlTable, format};
use crate::error::Result;
use crate::lake::sorted::{with_key, within};
use crate::lake::{InlinedTable, SnapshotId};
use crate::text::{clipped, counted};

pub static INLINED_TABLE_DROPPED: Check = Check {
    id: "inlined_table_dropped",
    rule: "Every table that ducklake_inlined_data_tables lists exists.",
    impact: "Every read of the lake's table fails.",
    example: "ducklake_inlined_data_5_2 was dropped, and is still listed.",
    advice: "Restore the table from a backup. If it had no rows, delete its row from ducklake_inlined_data_tables.",
    ..Check::in_category(Category::ReferentialIntegrity)
};

pub static INLINED_TABLE_MISMATCH: Check = Check {
    id: "inlined_table_mismatch",
    rule: "An inlined table is listed under its own table, and has that table's columns of its schema version. It is P1 if reads fail only after the next schema change.",
    impact: "Every read of the lake's table fails, or returns another table's rows.",
    example: "ducklake_inlined_data_5_2 lacks the column note.",
    advice: "Correct its row in ducklake_inlined_data_tables or ducklake_schema_versions, or give the inlined table the missing columns.",
    ..Check::in_category(Category::ReferentialIntegrity)
};

/// PostgreSQL cuts a longer name to this many bytes.
const LONGEST_POSTGRES_NAME: usize = 63;

pub struct InlinedTables {
    registered: Vec<Registered>,
}

struct Registered {
    entry: InlinedTable,
    name: String,
    /// `None` if there is no such table.
    columns: Option<Vec<String>>,
}

impl InlinedTables {
    pub fn of(metadata: &Metadata) -> Result<Self> {
        let mut registered = Vec::new();
        metadata.each_stored(&format::INLINED_DATA_TABLES, |row| {
            let Ok(entry) = format::InlinedTable::read(row) else {
                return Ok(());
            };
            let names = |table: &SqlTable| {
                table
                    .columns
                    .iter()
                    .map(|column| column.name.clone())
                    .collect()
            };
            registered.push(Registered {
                name: entry.table_name.to_owned(),
                columns: metadata.table(entry.table_name).map(names),
                entry: entry.into(),
            });
            Ok(())
        })?;
        registered.sort_by_key(|table| table.entry.table_id);
        Ok(Self { registered })
    }

    pub fn check(&self, range: &TableRange, report: &mut Report) {
        let model = range.model;
        let registered = within(&self.registered, &range.ids, |table| table.entry.table_id);
        report.run(&INLINED_TABLE_DROPPED, |report| {
            for table in registered.iter().filter(|table| table.columns.is_none()) {
                report.add(table.found(&INLINED_TABLE_DROPPED, "does not exist", model));
            }
            registered.len()
        });
        report.run(&INLINED_TABLE_MISMATCH, |report| {
            for table in registered {
                if let Some(fault) = table.mismatch(model) {
                    report.add(table.found(&INLINED_TABLE_MISMATCH, &fault, model));
                } else if let Some(finding) = table.begins_too_early(model) {
                    report.add(finding);
                }
            }
            registered.len()
        });
    }
}

impl Registered {
    /// DuckLake reads every listed table at every snapshot.
    fn found(&self, check: &'static Check, fault: &str, model: &Model) -> Finding {
        let table_id = self.entry.table_id;
        let message = format!(
            "{} is listed as holding inlined rows of {}, but {fault}.",
            clipped(&self.name),
            model.names.label(table_id)
        );
        let first = model.table_lifetime(table_id).begin().unwrap_or_default();
        check
            .found(message)
            .at(&self.entry)
            .during(model.rest_of_table(table_id, first))
    }

    fn mismatch(&self, model: &Model) -> Option<String> {
        let stored = self.columns.as_ref()?;
        if let Some((owner, _)) = ids_in_name(&self.name)
            && owner != self.entry.table_id.0
        {
            return Some(format!("belongs to the table with id {owner}"));
        }
        let is_like = |position: usize, name: &str| {
            stored.get(position).is_some_and(|own| own.ends_with(name))
        };
        if !(is_like(0, "row_id") && is_like(1, "begin_snapshot") && is_like(2, "end_snapshot")) {
            return Some("does not start with row_id, begin_snapshot and end_snapshot".into());
        }
        let begin = self.begin(model)?;
        let stored: HashSet<_> = stored[LEADING_COLUMNS..]
            .iter()
            .map(|name| comparable(name))
            .collect();
        let missing: Vec<_> = model
            .columns_of(self.entry.table_id)
            .iter()
            .filter(|column| column.parent.is_none() && column.lifetime.contains(begin))
            .filter(|column| !stored.contains(&comparable(&column.name)))
            .collect();
        let first = missing.first()?;
        Some(format!(
            "lacks {} of schema version {}, the first being {}",
            counted(missing.len(), "column"),
            self.entry.schema_version,
            clipped(&first.name)
        ))
    }

    fn begins_too_early(&self, model: &Model) -> Option<Finding> {
        let begin = self.begin(model)?;
        let created = model.table_lifetime(self.entry.table_id).begin()?;
        // Expiry removes a table's earlier versions.
        if begin >= created || model.history.last_expired.is_some() {
            return None;
        }
        let version = self.entry.schema_version;
        let fault = format!(
            "ducklake_schema_versions begins its version {version} at snapshot {begin}, before the table was created at {created}"
        );
        // DuckLake looks the snapshot up only once the lake has a later schema version.
        let is_looked_up = model.rows.snapshots.last()?.schema_version > version;
        let priority = if is_looked_up {
            Priority::P0
        } else {
            Priority::P1
        };
        Some(
            self.found(&INLINED_TABLE_MISMATCH, &fault, model)
                .lowered_to(priority),
        )
    }

    /// The snapshot whose columns DuckLake expects. `None` in the formats that do not store it for each table.
    fn begin(&self, model: &Model) -> Option<SnapshotId> {
        let versions = with_key(&model.rows.schema_versions, self.entry.table_id, |row| {
            row.table_id
        });
        let version = versions
            .iter()
            .find(|row| row.schema_version == self.entry.schema_version);
        version.map(|row| row.begin)
    }
}

fn comparable(name: &str) -> String {
    let fitting = name
        .char_indices()
        .take_while(|(start, letter)| start + letter.len_utf8() <= LONGEST_POSTGRES_NAME);
    fitting
        .map(|(_, letter)| letter.to_ascii_lowercase())
        .collect()
}
