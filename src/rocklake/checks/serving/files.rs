//! What a lake that came from DuckLake can say of a file, and the server cannot pass on.

use super::fault::Fault;
use crate::checks::engine::{Edit, TableRows};
use crate::text::counted;

pub fn name_mapping(table: &TableRows) -> Option<Fault> {
    let (file_id, since) = table.summary.first_mapped?;
    let message = format!(
        "Queries of {} fail through the server, since its data file {file_id} has a name mapping.",
        table.label()
    );
    Some(Fault::new(message, since))
}

pub fn inlined_deletes(table: &TableRows) -> Option<Fault> {
    let latest = table.model.latest();
    let mut begins = Vec::new();
    for delete in &table.inlined_deletes {
        let file = table.file(delete.data_file_id);
        if file.is_some_and(|file| file.lifetime.contains(latest)) {
            begins.push(delete.begin);
        }
    }
    let since = *begins.iter().min()?;
    let message = format!(
        "The server returns {} of {}, since it ignores inlined deletes.",
        counted(begins.len(), "deleted row"),
        table.label()
    );
    Some(Fault {
        rows: Some(begins.len() as u64),
        edits: vec![Edit::RewriteDeletedFiles],
        ..Fault::new(message, since)
    })
}
