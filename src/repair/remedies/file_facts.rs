//! Takes a file's size and row count from the file, once something else shows that it is the right one.

use crate::lake::{RowId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

const MAY_BE_ANOTHER: &str = "Too little of the row fits the file, which may have been replaced. Restore it from a backup, or end it with retire_files.";

pub fn describe(lake: &mut Lake, table_id: TableId, row: &RowId) -> Planned {
    let directory = lake.directory_of(table_id)?;
    match *row {
        RowId::DataFile { file, .. } => {
            let file = lake.data_file(table_id, file.0)?;
            let (size, rows, footer_size) = measure(lake, &directory, &file, file.footer_size)?;
            let statistics = lake.of_file::<FileStats>(table_id, file.data_file_id)?;
            let is_counted_so = statistics.iter().any(|stats| stats.rows() == Some(rows));
            if rows != file.record_count && !(size == file.size() && is_counted_so) {
                return manual(MAY_BE_ANOTHER);
            }
            lake.update(&file, |file| {
                file.file_size_bytes = size;
                file.record_count = rows;
                file.footer_size = Some(footer_size);
            })?;
            super::statistics::recount(lake, table_id)
        }
        RowId::DeleteFile {
            data_file,
            delete_file,
        } => {
            let files = lake.of_file::<DeleteFile>(table_id, data_file.0)?;
            let Some(file) = files
                .iter()
                .find(|file| file.delete_file_id == delete_file.0)
            else {
                return manual("The delete file's row is in another table than its data file's.");
            };
            let (size, rows) = if file.is_vector() {
                let size = lake.find(&directory, file)?.map_or(0, |found| found.size);
                let as_found = DeleteFile {
                    file_size_bytes: size,
                    ..file.clone()
                };
                (size, lake.deletions_in(&directory, &as_found)?.len() as u64)
            } else {
                let (size, rows, _) = measure(lake, &directory, file, file.footer_size)?;
                (size, rows)
            };
            if size != file.size() && rows != file.delete_count {
                return manual(MAY_BE_ANOTHER);
            }
            let correct = |file: &mut DeleteFile| {
                file.file_size_bytes = size;
                file.delete_count = rows;
            };
            lake.update(file, correct).map(drop)
        }
        _ => manual("The row is not a file's."),
    }
}

/// The size, the rows and the footer's size.
fn measure(
    lake: &Lake,
    directory: &str,
    file: &impl File,
    stated_footer: Option<i64>,
) -> Planned<(u64, u64, i64)> {
    let Some(found) = lake.find(directory, file)? else {
        return manual("The file is gone.");
    };
    let footer = lake.footer(&found)?;
    let footer_size = footer.length as i64;
    if stated_footer.is_some_and(|stated| stated > 0 && stated != footer_size) {
        return manual(MAY_BE_ANOTHER);
    }
    Ok((found.size, footer.rows(), footer_size))
}
