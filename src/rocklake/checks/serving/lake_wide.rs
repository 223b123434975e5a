//! Rows that the server sends in a form that the client cannot parse. The client asks for them all, whatever table it reads.

use super::fault::Fault;
use crate::checks::engine::{Edit, Model, TableRows};
use crate::lake::{FileId, SnapshotId, TableId};

pub struct LakeWide {
    delete_file: Option<(FileId, SnapshotId)>,
    column_comment: Option<(TableId, SnapshotId)>,
}

impl LakeWide {
    pub fn of(model: &Model) -> Self {
        let latest = model.latest();
        let mut delete_files = model
            .rows
            .delete_files
            .iter()
            .filter(|file| !file.path.is_empty());
        let mut tags = model.rows.column_tags.iter();
        Self {
            delete_file: delete_files
                .find(|file| file.lifetime.contains(latest))
                .map(|file| (file.id, file.lifetime.begin)),
            column_comment: tags
                .find(|tag| tag.lifetime.contains(latest))
                .map(|tag| (tag.table_id, tag.lifetime.begin)),
        }
    }

    pub fn delete_file(&self, table: &TableRows) -> Option<Fault> {
        let (id, since) = self.delete_file?;
        let message = format!(
            "Queries of {} fail through the server, which cannot serve a lake that has a delete file (here number {id}).",
            table.label()
        );
        Some(Fault {
            edits: vec![Edit::RewriteDeletedFiles],
            ..Fault::new(message, since)
        })
    }

    pub fn column_comment(&self, table: &TableRows) -> Option<Fault> {
        let (commented, since) = self.column_comment?;
        let message = format!(
            "Queries of {} fail through the server, since a column of {} has a comment.",
            table.label(),
            table.model.names.label(commented)
        );
        Some(Fault {
            edits: vec![Edit::EndColumnComments],
            ..Fault::new(message, since)
        })
    }
}
