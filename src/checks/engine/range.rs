//! The columns stage: the columns, their statistics and the changes of a range of tables.

use std::ops::RangeInclusive;

use super::model::Model;
use crate::lake::sorted::within;
use crate::lake::{Column, ColumnStats, Table, TableChange, TableId};

pub struct TableRange<'a> {
    pub model: &'a Model,
    /// It also holds the ids that rows name and no table has.
    pub ids: RangeInclusive<TableId>,
}

impl<'a> TableRange<'a> {
    /// Every version of its tables.
    pub fn tables(&self) -> &'a [Table] {
        within(&self.model.names.tables, &self.ids, |table| table.id)
    }

    pub fn columns(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        self.model.columns.within(self.ids.clone()).flatten()
    }

    pub fn column_count(&self) -> usize {
        let pages = self.model.columns.within(self.ids.clone());
        pages.map(<[_]>::len).sum()
    }

    /// The columns of each table in turn.
    pub fn columns_by_table(&self) -> impl Iterator<Item = &'a [Column]> + use<'a> {
        let pages = self.model.columns.within(self.ids.clone());
        pages.flat_map(|page| page.chunk_by(|a, b| a.table_id == b.table_id))
    }

    pub fn column_stats(&self) -> impl Iterator<Item = &'a ColumnStats> + use<'a> {
        self.column_stats_in_pages().flatten()
    }

    /// No page ends within a table.
    pub fn column_stats_in_pages(&self) -> impl Iterator<Item = &'a [ColumnStats]> + use<'a> {
        self.model.column_stats.within(self.ids.clone())
    }

    pub fn column_stats_count(&self) -> usize {
        self.column_stats_in_pages().map(<[_]>::len).sum()
    }

    /// The changes of each table in turn.
    pub fn changes_by_table(&self) -> impl Iterator<Item = &'a [TableChange]> + use<'a> {
        let pages = self.model.changes().by_table.within(self.ids.clone());
        pages.flat_map(|page| page.chunk_by(|a, b| a.table_id == b.table_id))
    }
}

/// At most `count` ranges with about as many tables in each. Together they cover every id.
pub(super) fn ranges_of(tables: &[Table], count: usize) -> Vec<RangeInclusive<TableId>> {
    let mut ranges = Vec::new();
    let mut start = TableId(0);
    for number in 1..count {
        if let Some(cut) = tables.get(number * tables.len() / count)
            && cut.id > start
        {
            ranges.push(start..=TableId(cut.id.0 - 1));
            start = cut.id;
        }
    }
    ranges.push(start..=TableId(u64::MAX));
    ranges
}
