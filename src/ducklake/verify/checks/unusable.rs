//! Rows with a NULL where DuckLake needs a value, or a value of the wrong type.

use std::collections::BTreeMap;

use crate::checks::engine::{Category, Check, Finding, Group, Input, Priority, Remedy, Report};
use crate::ducklake::inlined::LEADING_COLUMNS;
use crate::ducklake::typed::quoted;
use crate::ducklake::{BadCell, FormatTable, Row, format};
use crate::lake::{ColumnId, FileId, OwnRow, Place, RowId, TableId};
use crate::text::{clipped, counted};

pub static ROW_UNUSABLE: Check = Check {
    id: "row_unusable",
    repair: Group::Values.by_remedy(),
    rule: "Every metadata row has its ids, names and counts, and each value has its column's type.",
    impact: "DuckLake fails on the table or on the whole lake, or passes over the row.",
    example: "A row of ducklake_data_file has a NULL data_file_id.",
    advice: "Correct the value in the metadata table. The table's other checks run once it is right.",
    reads: &[
        Input::DataFiles,
        Input::FileStatistics,
        Input::VariantStatistics,
        Input::PartitionValues,
        Input::InlinedRows,
        Input::InlinedDeletes,
    ],
    stands_alone: true,
    ..Check::in_category(Category::ValueDecoding)
};

/// One writer's mistake is in every row that it wrote, so there is one finding for each column of each table.
#[derive(Default)]
pub struct UnusableRows(BTreeMap<Column, Alike>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Column {
    sql_table: String,
    position: usize,
    table_id: Option<TableId>,
}

struct Alike {
    first: Finding,
    rows: usize,
    priority: Priority,
}

impl UnusableRows {
    pub fn add_stored(&mut self, table: &FormatTable, row: Row, bad: BadCell) {
        let id = |column| table.id_in(row, column);
        let place = Place {
            table: id("table_id").map(TableId),
            column: id("column_id").map(ColumnId),
            data_file: id("data_file_id").map(FileId),
        };
        // A value of the wrong type stops every scan of its column, but a NULL is met only where its row is visible.
        let is_past = row.cell(bad.position).is_null() && id("end_snapshot").is_some();
        let priority = if is_past { Priority::P1 } else { Priority::P0 };
        self.add(table.name, bad, place, priority, || {
            format!(
                "{} cannot be used: {}.",
                table.label_of(row),
                table.fault_of(row, bad)
            )
        });
    }

    pub fn add_inlined(
        &mut self,
        table_id: TableId,
        name: &str,
        columns: &[&str],
        row: Row,
        bad: BadCell,
    ) {
        let place = Place {
            table: Some(table_id),
            ..Place::default()
        };
        self.add(name, bad, place, Priority::P0, || {
            let (cell, column) = (row.cell(bad.position), clipped(columns[bad.position]));
            let fault = if cell.is_null() {
                "NULL".to_owned()
            } else if bad.position < LEADING_COLUMNS {
                format!("{}, which is not an id", quoted(cell))
            } else {
                "not an integer".to_owned()
            };
            format!(
                "A row of {} cannot be used: its {column} is {fault}.",
                clipped(name)
            )
        });
    }

    fn add(
        &mut self,
        sql_table: &str,
        bad: BadCell,
        place: Place,
        priority: Priority,
        message: impl FnOnce() -> String,
    ) {
        let column = Column {
            sql_table: sql_table.to_owned(),
            position: bad.position,
            table_id: place.table,
        };
        let alike = self.0.entry(column).or_insert_with(|| {
            let row = RowId::Own(OwnRow {
                identity: sql_table.into(),
                place,
            });
            Alike {
                first: ROW_UNUSABLE
                    .found(message())
                    .at_row(row)
                    .instance(bad.position as u64)
                    .remedied_by(
                        format::table_named(sql_table)
                            .map(|_| Remedy::CorrectValues(sql_table.into())),
                    ),
                rows: 0,
                priority,
            }
        });
        alike.rows += 1;
        alike.priority = alike.priority.min(priority);
    }

    /// Whether one of them may name a file.
    pub fn has_files(&self) -> bool {
        let tables = [
            &format::DATA_FILE,
            &format::DELETE_FILE,
            &format::SCHEDULED_FILES,
        ];
        self.0
            .keys()
            .any(|column| tables.iter().any(|table| table.name == column.sql_table))
    }

    /// Whether one of them belongs to an unknown table, any of which may therefore lack a row.
    pub fn has_strays(&self) -> bool {
        let tables = [
            &format::TABLE,
            &format::COLUMN,
            &format::DATA_FILE,
            &format::DELETE_FILE,
        ];
        let is_needed = |column: &Column| tables.iter().any(|table| table.name == column.sql_table);
        self.0
            .keys()
            .any(|column| column.table_id.is_none() && is_needed(column))
    }

    pub fn report(&self, report: &mut Report) {
        for Alike {
            first,
            rows,
            priority,
        } in self.0.values()
        {
            let mut finding = first.clone().times(*rows).lowered_to(*priority);
            if *rows > 1 {
                finding.message += &format!(
                    " The same column is wrong in {}.",
                    counted(rows - 1, "more row")
                );
            }
            report.add(finding);
        }
    }
}
