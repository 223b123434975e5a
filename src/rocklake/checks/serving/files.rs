//! What a lake that came from DuckLake can say of a file, and the server cannot pass on.

use super::fault::Fault;
use crate::checks::engine::{Edit, TableRows};
use crate::text::counted;

pub fn name_mapping(table: &TableRows) -> Option<Fault> {
    let latest = table.model.latest();
    let mut files = table.files.iter();
    let file = files.find(|file| file.mapping_id.is_some() && file.lifetime.contains(latest))?;
    let message = format!(
        "Queries of {} fail through the server, since its data file {} has a name mapping.",
        table.label(),
        file.id
    );
    Some(Fault::new(message, file.lifetime.begin))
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
