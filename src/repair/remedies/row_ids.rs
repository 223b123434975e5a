//! Mends `row_ids_overlap`: gives the later of two files row ids of its own.

use crate::lake::{FileId, TableId};
use crate::repair::draft::Planned;
use crate::repair::rows::{DataFile, Dated, Lake};

pub fn renumber(lake: &mut Lake, table_id: TableId, file_id: FileId) -> Planned {
    let file = lake.data_file(table_id, file_id.0)?;
    let ids = |file: &DataFile| {
        file.row_id_start
            .map(|start| start..start.saturating_add(file.record_count))
    };
    let own = ids(&file).unwrap_or_default();
    let mut others = lake.of_table::<DataFile>(table_id)?;
    others.retain(|other| {
        let shares_ids = ids(other).is_some_and(|ids| ids.start < own.end && own.start < ids.end);
        other.data_file_id != file_id.0
            && shares_ids
            && other.lifetime().intersect(file.lifetime()).is_some()
    });
    if others.is_empty() {
        return Ok(());
    }
    let first = lake.take_row_ids(table_id, file.record_count)?;
    lake.update(&file, |file| file.row_id_start = Some(first))
        .map(drop)
}
