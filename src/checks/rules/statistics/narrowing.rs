//! DuckLake may narrow a table's statistics to its live rows, so a file's deleted rows need no cover.

use crate::checks::engine::{FileFooter, Model, TableHead};
use crate::lake::{DataFile, FileId, InlinedDelete, Lifetime, SnapshotId, TableId, Verb};

pub struct FileRows<'a> {
    model: &'a Model,
    table_id: TableId,
    file_id: FileId,
    rows: u64,
    inlined_deletes: &'a [InlinedDelete],
}

impl<'a> FileRows<'a> {
    pub fn in_table(table: &'a TableHead, file: &DataFile) -> Self {
        Self {
            model: table.model,
            table_id: table.id,
            file_id: file.id,
            rows: file.record_count,
            inlined_deletes: table.inlined_deletes_of(file.id),
        }
    }

    pub fn of_footer(stage: &FileFooter<'a>) -> Self {
        Self {
            model: stage.model,
            table_id: stage.file.table_id.unwrap_or(TableId::NONE),
            file_id: stage.file.data_file_id,
            rows: stage.file.rows,
            inlined_deletes: &stage.expected.inlined_deletes,
        }
    }

    /// The part of `span` in which the table's statistics must cover all of the file.
    pub fn span_to_cover(&self, span: Lifetime) -> Option<Lifetime> {
        let ends = [self.emptied_at(), self.narrowed_after_a_delete_at()];
        match ends.into_iter().flatten().min() {
            Some(end) => span.intersect(Lifetime::between(SnapshotId::FIRST, end)),
            None => Some(span),
        }
    }

    fn emptied_at(&self) -> Option<SnapshotId> {
        let in_files = self
            .model
            .deletes_of(self.file_id)
            .filter(|deletes| deletes.lifetime.is_open());
        let in_files = in_files.map(|deletes| {
            (
                deletes.delete_count,
                deletes.partial_max.unwrap_or(deletes.lifetime.begin),
            )
        });
        let inlined = self.inlined_deletes.iter().map(|row| (1, row.begin));
        let (deleted, last) = in_files
            .chain(inlined)
            .reduce(|(sum, last), (count, at)| (sum.saturating_add(count), last.max(at)))?;
        (deleted >= self.rows).then_some(last)
    }

    /// A rewrite narrows them, and any expired snapshot may have been one.
    fn narrowed_after_a_delete_at(&self) -> Option<SnapshotId> {
        let history = &self.model.history;
        let last_rewrite = self
            .model
            .changes()
            .last_of_table(self.table_id, |verb| verb == Verb::Rewrite);
        let at = last_rewrite
            .max(history.last_expired)
            .filter(|_| history.is_from_ducklake)?;
        let mut deletes = self.model.deletes_of(self.file_id);
        deletes
            .any(|deletes| deletes.lifetime.begin <= at)
            .then_some(at)
    }
}
