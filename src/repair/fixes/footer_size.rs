//! Corrects a row's `footer_size`. DuckDB trusts it, and so cannot read a sound file whose row has a wrong one.

use super::context::Context;
use super::file_rows;
use crate::catalog::entities::{DataFile, DeleteFile};
use crate::catalog::{Fields, Stored, paths};
use crate::files::{Footer, Lookup};
use crate::lake::{Lifetime, SnapshotId, TableId};
use crate::repair::draft::{Draft, Planned};

/// `footer` is known to be the file's own.
pub fn of_data_file(draft: &mut Draft, file: &DataFile, footer: &Footer) -> Planned {
    if !is_wrong(file.footer_size, footer) {
        return Ok(());
    }
    file_rows::change(draft, &file.key(), |file| {
        file.footer_size = Some(footer.length as i64)
    })
}

/// A delete file whose footer size can be wrong.
pub struct SizedDeletes {
    key: Vec<u8>,
    row: DeleteFile,
    /// Resolved.
    pub path: String,
}

pub fn sized_deletes(
    draft: &mut Draft,
    file: &DataFile,
    context: &Context,
) -> Planned<Vec<SizedDeletes>> {
    let retained = Lifetime::since(SnapshotId(draft.catalog.header.floor));
    let mut sized = Vec::new();
    for (key, row) in draft.entries::<DeleteFile>(&[file.data_file_id])? {
        if is_stated(row.footer_size) && row.lifetime().intersect(retained).is_some() {
            let path = paths::resolve(&context.directory_of(TableId(file.table_id)), &row);
            sized.push(SizedDeletes { key, row, path });
        }
    }
    Ok(sized)
}

/// Passes over a delete file that is gone, unreadable or not the one that its row describes. Verify reports those.
pub fn of_delete_files(draft: &mut Draft, file: &DataFile, context: &Context) -> Planned {
    for SizedDeletes {
        key,
        row: deletes,
        path,
    } in sized_deletes(draft, file, context)?
    {
        let Lookup::Listed(object) = context.listing()?.find(&path) else {
            continue;
        };
        let Some(footer) = context.footer_of(object)? else {
            continue;
        };
        let is_that_file =
            object.size == deletes.file_size_bytes && footer.rows() == deletes.delete_count;
        if is_that_file && is_wrong(deletes.footer_size, &footer) {
            draft.change(&key, |row: &mut DeleteFile| {
                row.footer_size = Some(footer.length as i64)
            })?;
        }
    }
    Ok(())
}

/// Without one, DuckDB takes the length from the file.
fn is_stated(footer_size: Option<i64>) -> bool {
    footer_size.is_some_and(|size| size > 0)
}

fn is_wrong(footer_size: Option<i64>, footer: &Footer) -> bool {
    is_stated(footer_size) && footer_size != Some(footer.length as i64)
}
