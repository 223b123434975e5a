//! Gives a table the columns that its files have and its rows lack.

use std::collections::BTreeMap;

use crate::files::Declared;
use crate::lake::{Coverage, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

struct Sighting {
    /// As the newest file that has it was written.
    column: Declared,
    parent: Option<u64>,
    /// Positions among the files, oldest first.
    first: usize,
    last: usize,
}

pub fn add_from_footers(lake: &mut Lake, table_id: TableId) -> Planned {
    let directory = lake.directory_of(table_id)?;
    let stored = lake.of_table::<Column>(table_id)?;
    let mut files = lake.retained::<DataFile>(table_id)?;
    files.retain(|file| file.mapping_id.is_none());
    files.sort_by_key(|file| (file.begin_snapshot, file.data_file_id));
    let mut lost = BTreeMap::<u64, Sighting>::new();
    for (position, file) in files.iter().enumerate() {
        let Some(columns) = lake
            .footer(&lake.existing(&directory, file)?)?
            .declared_columns()
        else {
            return manual(format!(
                "Data file {} has a type that DuckLake lacks. Add the column's row by hand.",
                file.data_file_id
            ));
        };
        for column in &columns {
            if let Some(id) = column
                .id
                .filter(|&id| stored.iter().all(|own| own.column_id != id))
            {
                let sighting = Sighting {
                    column: column.clone(),
                    parent: column.parent.and_then(|at| columns[at].id),
                    first: lost.get(&id).map_or(position, |seen| seen.first),
                    last: position,
                };
                lost.insert(id, sighting);
            }
        }
    }
    if lost.is_empty() {
        return manual(
            "No file of the table has a column that the catalog lacks. Restore the catalog from a backup.",
        );
    }

    let lifetime: Coverage = lake
        .of_table::<Table>(table_id)?
        .iter()
        .map(Dated::lifetime)
        .collect();
    let table_end = lifetime
        .spans()
        .next_back()
        .and_then(|span| span.ended_at());
    let bounds = lake.of_table::<ColumnStats>(table_id)?;
    for (
        id,
        Sighting {
            column,
            parent,
            first,
            last,
        },
    ) in lost
    {
        let has_no_nulls = bounds
            .iter()
            .any(|row| row.column_id == id && row.contains_null == Some(false));
        if first > 0 && has_no_nulls && parent.is_none() {
            return manual(format!(
                "Column {id} was added with a default, which only its row held. Add that row by hand, with its initial_default."
            ));
        }
        let begin = match first {
            0 => lifetime.begin().unwrap_or_default().0,
            _ => files[first].begin_snapshot,
        };
        // A file that was written without it shows that it had been dropped.
        let later = files[last + 1..].iter().find(|file| {
            file.begin_snapshot > files[last].begin_snapshot && file.partial_max.0.is_none()
        });
        let row = Column {
            begin_snapshot: begin,
            end_snapshot: later
                .map(|file| file.begin_snapshot)
                .or(table_end.map(|end| end.0)),
            table_id: table_id.0,
            column_id: id,
            column_order: Some(id),
            column_name: column.name,
            column_type: column.lake_type,
            nulls_allowed: true,
            parent_column: parent,
            default_value_type: Some("literal".into()),
            default_value_dialect: Some("duckdb".into()),
            ..Column::default()
        };
        // A row with its name and place, and an id that no file has, is this column under a mistyped id.
        let mistyped = stored.iter().find(|own| {
            own.is_open()
                && own.column_name == row.column_name
                && own.parent_column == row.parent_column
                && own.column_order == Some(id)
        });
        match mistyped {
            Some(own) => lake.update(own, |own| own.column_id = id)?,
            None => lake.insert(row)?,
        };
    }
    Ok(())
}
