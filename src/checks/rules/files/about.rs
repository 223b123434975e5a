//! The start of every finding about one file.

use crate::checks::engine::*;
use crate::lake::{FileKind, FileRecord, Row, TableId, paths};
use crate::text::clipped;

/// A finding whose message is the file's name and then `problem`.
pub fn about(check: &'static Check, file: &FileRecord, model: &Model, problem: &str) -> Finding {
    let table = model.names.label(file.table_id.unwrap_or(TableId::NONE));
    let path = paths::without_credentials(&file.path);
    let message = format!(
        "The {} of {table} {problem}: {}.",
        file.label(),
        clipped(&path)
    );
    check
        .found(message)
        .at(file)
        .in_table(file.table_id)
        .with_path(&file.path)
        .during(file.lifetime)
}

/// For a row whose size or count is not its file's.
pub fn described_anew(file: &FileRecord) -> Option<Remedy> {
    Some(Remedy::DescribeFile(file.table_id?, file.row_id()))
}

/// Statistics are rebuilt from the footers of all of a table's live data files, so one that cannot be read stops that.
pub fn note_unreadable(file: &FileRecord, report: &mut Report) {
    if let (FileKind::Data, Some(table_id)) = (file.kind, file.table_id)
        && file.lifetime.is_open()
    {
        report.withhold_repair(Group::Statistics, table_id);
    }
}
