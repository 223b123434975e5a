//! The row ids that each table's rows take up. RockLake needs them distinct where DuckLake does not.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::catalog::entities::DataFile;

#[derive(Default)]
pub struct RowIds {
    next: FxHashMap<u64, u64>,
    /// By table and start, where each live file's range ends.
    ranges: BTreeMap<(u64, u64), u64>,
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

    /// Records a live file's range. False if it has none, or shares ids with a recorded one.
    pub fn claim(&mut self, file: &DataFile) -> bool {
        let Some(start) = file.row_id_start else {
            return false;
        };
        let end = start.saturating_add(file.record_count);
        let mut before_its_end = self.ranges.range((file.table_id, 0)..(file.table_id, end));
        if before_its_end
            .next_back()
            .is_some_and(|(_, &other_end)| other_end > start)
        {
            return false;
        }
        self.reserve(file.table_id, end);
        self.ranges.insert((file.table_id, start), end);
        true
    }
}
