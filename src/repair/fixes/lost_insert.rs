//! Mends `insert_lost`: registers the commit's data file, if its footer confirms what its time and place suggest.

use super::context::Context;
use super::lost_file::LostFile;
use super::{file_rows, statistics, totals};
use crate::catalog::entities::{Column, DataFile};
use crate::files::Footer;
use crate::lake::TableId;
use crate::repair::draft::{Draft, Planned, manual};

/// DuckLake's own columns, such as the row id, have field ids from here up.
const FIRST_INTERNAL_FIELD: u64 = 2_147_483_447;

pub fn register(draft: &mut Draft, table_id: TableId, path: &str, context: &Context) -> Planned {
    let lost = LostFile::read(table_id, path, context)?;
    let columns = draft.of_table::<Column>(table_id)?;
    if !has_only_columns_of_table(&lost.footer, &columns) {
        return manual("The file's columns are not the table's.");
    }

    // The file begins at the new snapshot, so history stays as clients have seen it.
    let file_id = context.snapshot.take_file_id(draft)?;
    let first_row_id = totals::take_row_ids(draft, table_id, lost.footer.rows())?;
    let file = DataFile {
        data_file_id: file_id.0,
        table_id: table_id.0,
        path: lost.path,
        path_is_relative: Some(true),
        file_format: "parquet".into(),
        record_count: lost.footer.rows(),
        file_size_bytes: lost.size,
        footer_size: Some(lost.footer.length as i64),
        begin_snapshot: Some(context.snapshot.id.0),
        file_order: Some(file_id.0),
        row_id_start: Some(first_row_id),
        ..DataFile::default()
    };
    file_rows::add(draft, &file)?;
    totals::cover_files(draft, table_id)?;
    statistics::add_file(draft, &file, &lost.footer, &columns)
}

fn has_only_columns_of_table(footer: &Footer, columns: &[Column]) -> bool {
    footer.fields().all(|(position, field_id)| {
        let Some(field_id) = field_id else {
            return false;
        };
        let is_this_field = |column: &Column| {
            // A list's or map's leaves are named by Parquet's rules, not by the column.
            let is_nested = column.parent_column.is_some();
            column.column_id == field_id
                && (is_nested || column.column_name == footer.name_of(position))
        };
        field_id >= FIRST_INTERNAL_FIELD || columns.iter().any(is_this_field)
    })
}
