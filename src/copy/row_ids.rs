//! The row ids that each table's rows take up. RockLake needs them distinct where DuckLake does not.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::catalog::entities::DataFile;

#[derive(Default)]
pub struct RowIds {
    next: FxHashMap<u64, u64>,
    /// Those of the live files, by table and start.
    ranges: BTreeMap<(u64, u64), Range>,
}

struct Range {
    end: u64,
    begin_snapshot: u64,
}

impl RowIds {
    /// No id below `next` is handed out.
    pub fn reserve(&mut self, table_id: u64, next: u64) {
        let known = self.next.entry(table_id).or_default();
        *known = next.max(*known);
    }

    /// The first of `count` ids that no row has.
    pub fn take(&mut self, table_id: u64, count: u64) -> u64 {
        let first = self.next(table_id);
        self.reserve(table_id, first.saturating_add(count));
        first
    }

    pub fn next(&self, table_id: u64) -> u64 {
        self.next.get(&table_id).copied().unwrap_or(0)
    }

    /// Whether the file starts as a recorded one does, and so is a merge of it. That is a fault, which must stay visible.
    pub fn repeats_a_file(&self, file: &DataFile) -> bool {
        let first = file
            .row_id_start
            .and_then(|start| self.ranges.get(&(file.table_id, start)));
        first.is_some_and(|first| first.begin_snapshot == file.begin_snapshot())
    }

    /// Records a live file's range. False if it has none, or shares ids with a recorded one.
    pub fn claim(&mut self, file: &DataFile) -> bool {
        let Some(start) = file.row_id_start else {
            return false;
        };
        let end = start.saturating_add(file.record_count);
        let mut before_its_end = self.ranges.range((file.table_id, 0)..(file.table_id, end));
        if before_its_end
            .next_back()
            .is_some_and(|(_, other)| other.end > start)
        {
            return false;
        }
        self.reserve(file.table_id, end);
        let begin_snapshot = file.begin_snapshot();
        self.ranges.insert(
            (file.table_id, start),
            Range {
                end,
                begin_snapshot,
            },
        );
        true
    }
}
