//! Impossible values in the row of a column that has had only one version. The witness is the newest file that has it.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::ducklake::format;
use crate::files::Declared;
use crate::lake::{ColumnType, TableId, Verb};
use crate::repair::draft::Planned;
use crate::repair::remedies::raw::{Raw, agreed};
use crate::repair::rows::*;

pub fn correct(lake: &mut Lake) -> Planned {
    let mut rows = Raw::all(lake, &format::COLUMN)?;
    correct_owners(lake, &mut rows)?;
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        if let Some(table_id) = row.owner() {
            by_table.entry(table_id).or_default().push(row);
        }
    }
    for (table_id, mut rows) in by_table {
        let doubts = doubts(lake, table_id, &rows)?;
        for (row, doubt) in rows.iter_mut().zip(doubts) {
            if doubt != Doubt::default() {
                correct_row(lake, table_id, row, &doubt)?;
            }
        }
    }
    Ok(())
}

/// A column of no table belongs to the one table that has bounds for its id and no row.
fn correct_owners(lake: &mut Lake, rows: &mut [Raw]) -> Planned {
    let tables: HashSet<_> = lake
        .all::<Table>()?
        .iter()
        .map(|own| own.table_id)
        .collect();
    let stored: HashSet<_> = rows
        .iter()
        .map(|row| (row.id("table_id"), row.id("column_id")))
        .collect();
    let mut lacking = lake.all::<ColumnStats>()?;
    lacking.retain(|own| {
        tables.contains(&own.table_id)
            && !stored.contains(&(Some(own.table_id), Some(own.column_id)))
    });
    let changes = lake.changes()?;
    for row in rows {
        if row.id("table_id").is_some_and(|id| tables.contains(&id)) {
            continue;
        }
        let id = row.id("column_id");
        let fitting = lacking.iter().filter(|own| Some(own.column_id) == id);
        // The columns of a table whose own row is lost stay with it.
        let was_written_to = row
            .owner()
            .is_some_and(|own| !changes.of_table(own).is_empty());
        if let Some(owner) = agreed(fitting.map(|own| own.table_id)).filter(|_| !was_written_to) {
            row.set_id(lake, "table_id", Some(owner))?;
        }
    }
    Ok(())
}

/// The values of a row that cannot be right.
#[derive(Default, PartialEq)]
struct Doubt {
    name: bool,
    data_type: bool,
    parent: bool,
    begin: bool,
    end: bool,
}

fn doubts(lake: &mut Lake, table_id: TableId, rows: &[Raw]) -> Planned<Vec<Doubt>> {
    let type_of = |row: &Raw| ColumnType::of(&row.text("column_type")?);
    let is_open = |row: &Raw| row.id("end_snapshot").is_none();
    let place = |row: &Raw| {
        (
            row.id("parent_column"),
            row.text("column_name").map(|own| own.to_lowercase()),
        )
    };
    let (mut versions, mut namesakes) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    let mut nested = HashSet::new();
    for row in rows {
        *versions.entry(row.id("column_id")).or_default() += 1;
        *namesakes.entry(place(row)).or_default() += usize::from(is_open(row));
        if type_of(row).is_none_or(ColumnType::is_nested) {
            nested.insert(row.id("column_id"));
        }
    }
    let inlined_table = present_inlined_table(lake, table_id)?;
    let doubt = |row: &Raw| {
        let (id, parent) = (row.id("column_id"), row.id("parent_column"));
        if versions[&id] > 1 {
            return Doubt::default();
        }
        let name = row.text("column_name").unwrap_or_default();
        let is_not_inlined =
            |table: &String| parent.is_none() && !lake.backend.has_column(table, &name);
        let has_other_name =
            namesakes[&place(row)] > 1 || inlined_table.as_ref().is_some_and(is_not_inlined);
        Doubt {
            name: name.is_empty() || (is_open(row) && has_other_name),
            data_type: type_of(row).is_none(),
            parent: parent.is_some() && (parent >= id || !nested.contains(&parent)),
            begin: row.id("begin_snapshot") > Some(lake.around.history.latest.0),
            end: row.ends_before_it_begins(),
        }
    };
    Ok(rows.iter().map(doubt).collect())
}

/// The one of the table's newest schema version.
fn present_inlined_table(lake: &mut Lake, table_id: TableId) -> Planned<Option<String>> {
    let versions = lake.of_table::<SchemaVersion>(table_id)?;
    let newest = versions.iter().map(|own| own.schema_version).max();
    let mut tables = lake.of_table::<InlinedTable>(table_id)?;
    tables.retain(|own| {
        Some(own.schema_version) == newest && lake.backend.has_column(&own.table_name, "row_id")
    });
    Ok(tables.pop().map(|own| own.table_name))
}

fn correct_row(lake: &mut Lake, table_id: TableId, row: &mut Raw, doubt: &Doubt) -> Planned {
    let mut files = lake.retained::<DataFile>(table_id)?;
    files.retain(|file| file.mapping_id.is_none());
    let Some(newest) = files.iter().max_by_key(|file| file.data_file_id) else {
        return Ok(());
    };
    let directory = lake.directory_of(table_id)?;
    let footer = lake.footer_if_sound(&directory, newest, newest.record_count)?;
    let declared = footer
        .and_then(|footer| footer.declared_columns())
        .unwrap_or_default();
    let is_it = |own: &&Declared| own.id.is_some() && own.id == row.id("column_id");
    let Some(column) = declared.iter().find(is_it) else {
        return Ok(());
    };
    // An ALTER since the file was written may have changed the name or type, or dropped the column.
    let last_alter = lake
        .changes()?
        .last_of_table(table_id, |verb| verb == Verb::Alter);
    let was_altered_since = last_alter > Some(newest.lifetime().begin);
    let is_row_newer =
        row.id("begin_snapshot") > Some(newest.begin_snapshot) && newest.partial_max.0.is_none();
    if doubt.name && !is_row_newer {
        row.set_text(lake, "column_name", &column.name)?;
    }
    if doubt.data_type && !is_row_newer {
        row.set_text(lake, "column_type", &column.lake_type)?;
    }
    if doubt.parent {
        row.set_id(
            lake,
            "parent_column",
            column.parent.and_then(|at| declared[at].id),
        )?;
    }
    if doubt.end && !was_altered_since && lake.table(table_id)?.is_open() {
        row.set_id(lake, "end_snapshot", None)?;
    }
    if doubt.begin && last_alter.is_none() {
        let versions = lake.of_table::<Table>(table_id)?;
        row.set_id(
            lake,
            "begin_snapshot",
            versions.iter().map(|own| own.begin_snapshot).min(),
        )?;
    }
    Ok(())
}
