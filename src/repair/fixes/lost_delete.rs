//! Mends `delete_lost`: registers the commit's delete file on the data file that its footer names.

use super::context::Context;
use super::lost_file::LostFile;
use crate::catalog::entities::{DataFile, DeleteFile};
use crate::catalog::system::InlinedDelete;
use crate::catalog::{Fields, paths};
use crate::files::Footer;
use crate::lake::{FileId, TableId};
use crate::repair::draft::{Draft, Planned, manual};

pub fn register(draft: &mut Draft, table_id: TableId, path: &str, context: &Context) -> Planned {
    let lost = LostFile::read(table_id, path, context)?;
    let Some(target) = Target::of(&lost.footer) else {
        return manual("The delete file's footer does not name one data file.");
    };
    let named = draft
        .files_of(table_id)?
        .named(paths::file_name(&target.path));
    let mut files: Vec<_> = named.cloned().collect();
    files.retain(|file| file.lifetime().is_open() && target.is(file));
    let [file] = files.as_slice() else {
        return manual("The data file that it deletes from is not live in the table.");
    };
    if has_deletes(draft, table_id, FileId(file.data_file_id))? {
        return manual(
            "Its data file has other deletes, and can have only one delete file. Run the DELETE again.",
        );
    }
    let delete_count = lost.footer.rows();
    if target.last_position >= file.record_count || delete_count > file.record_count {
        return manual("Its positions lie outside the data file.");
    }

    let file_id = context.snapshot.take_file_id(draft)?;
    draft.put(&DeleteFile {
        delete_file_id: file_id.0,
        data_file_id: file.data_file_id,
        table_id: Some(table_id.0),
        path: lost.path,
        path_is_relative: Some(true),
        format: Some("parquet".into()),
        delete_count,
        file_size_bytes: lost.size,
        footer_size: Some(lost.footer.length as i64),
        snapshot_id: context.snapshot.id.0,
        begin_snapshot: Some(context.snapshot.id.0),
        ..DeleteFile::default()
    })
}

/// What a delete file's footer says of the rows that it deletes.
struct Target {
    /// As the client spelled it.
    path: String,
    last_position: u64,
}

impl Target {
    /// `None` unless all its rows name the same data file.
    fn of(footer: &Footer) -> Option<Self> {
        Some(Self {
            path: footer.deletes_from()?,
            last_position: *footer.deleted_span()?.end(),
        })
    }

    fn is(&self, file: &DataFile) -> bool {
        !file.path.is_empty()
            && self.path.ends_with(&file.path)
            && paths::file_name(&self.path) == paths::file_name(&file.path)
    }
}

fn has_deletes(draft: &mut Draft, table_id: TableId, file_id: FileId) -> Planned<bool> {
    let is_in_force =
        |deletes: &DeleteFile| deletes.lifetime().is_open() && !deletes.path.is_empty();
    if draft.delete_files_of(file_id)?.iter().any(is_in_force) {
        return Ok(true);
    }
    let inlined = draft.rows::<InlinedDelete>(&[table_id.0, file_id.0])?;
    Ok(!inlined.is_empty())
}
