//! Mends `flushed_rows_still_inlined`: takes the rows that a flush wrote out of the inlined table.

use std::collections::HashSet;

use super::statistics;
use crate::lake::{FileId, SnapshotId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::{Dated, InlinedRow, Lake};

pub fn drop_flushed(lake: &mut Lake, table_id: TableId, file_id: FileId) -> Planned {
    let file = lake.data_file(table_id, file_id.0)?;
    let directory = lake.directory_of(table_id)?;
    let found = lake.existing(&directory, &file)?;
    let footer = lake.footer(&found)?;
    let flushed: HashSet<_> = match (footer.row_id_position(), file.row_id_start) {
        (Some(leaf), _) => lake.numbers(&found, &footer, leaf)?.into_iter().collect(),
        (None, Some(start)) => (start..start.saturating_add(footer.rows())).collect(),
        (None, None) => {
            return manual(
                "The file does not say which rows it holds. Compare it with the inlined rows, and delete the doubles.",
            );
        }
    };
    let newest = file.partial_max.0.unwrap_or(0).max(file.begin_snapshot);
    let mut doubles = lake.of_table::<InlinedRow>(table_id)?;
    doubles.retain(|row| {
        let is_shown_twice = row.lifetime().intersect(file.lifetime()).is_some();
        flushed.contains(&row.row_id) && row.begin_snapshot <= newest && is_shown_twice
    });
    if doubles.is_empty() {
        return manual(
            "The file holds other row ids than the inlined rows. Compare the two, and delete the doubles.",
        );
    }
    // A DELETE meets both copies of a row, so one that has ended is gone from the file too.
    for row in &doubles {
        lake.end_at(row, SnapshotId(file.begin_snapshot))?;
    }
    statistics::recount(lake, table_id)
}
