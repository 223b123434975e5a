//! The large entities. Their keys start with the table id, so they are read side by side, one table at a time.

use std::ops::RangeInclusive;

use super::decode::BadRow;
use super::keys::id_at;
use crate::catalog::entities::{
    COLUMN, DATA_FILE, FILE_COLUMN_STATS, FILE_PARTITION_VALUE, FILE_VARIANT_STATS,
};
use crate::catalog::system::{DATA_FILE_INDEX, INLINED_DELETE, INLINED_INSERT};
use crate::catalog::{Catalog, Entity};
use crate::checks::engine::{Input, TableSelection};
use crate::error::Result;
use crate::lake::TableId;
use crate::store::{KeyRange, Row, Scan};

/// In key order.
pub static STREAMED: [(Input, &Entity); 7] = [
    (Input::DataFiles, &DATA_FILE),
    (Input::FileStatistics, &FILE_COLUMN_STATS),
    (Input::VariantStatistics, &FILE_VARIANT_STATS),
    (Input::PartitionValues, &FILE_PARTITION_VALUE),
    (Input::FileIndex, &DATA_FILE_INDEX),
    (Input::InlinedRows, &INLINED_INSERT),
    (Input::InlinedDeletes, &INLINED_DELETE),
];

/// Every key that is not streamed. The columns, the largest part, start a range of their own.
pub fn held_ranges() -> Vec<KeyRange> {
    let mut start = COLUMN.key(&[]);
    let mut ranges = vec![KeyRange {
        start: Vec::new(),
        end: Some(start.clone()),
    }];
    for (_, entity) in STREAMED {
        let streamed = entity.range();
        if start < streamed.start {
            ranges.push(KeyRange {
                start,
                end: Some(streamed.start),
            });
        }
        start = streamed.end.unwrap_or_default();
    }
    ranges.push(KeyRange { start, end: None });
    ranges
}

#[derive(Default)]
pub struct Tally {
    pub bad_rows: Vec<BadRow>,
    pub rows_read: u64,
}

/// Some keys of one entity.
pub struct Stream<'db> {
    entity: &'static Entity,
    scan: Scan<'db>,
}

impl<'db> Stream<'db> {
    pub fn open(catalog: &'db Catalog, entity: &'static Entity, keys: KeyRange) -> Result<Self> {
        Ok(Self {
            entity,
            scan: catalog.database.scan(keys)?,
        })
    }

    /// Visits rows up to the first whose key is not wanted. Returns whether `visit` could use them all.
    #[inline]
    pub fn each_while(
        &mut self,
        mut is_wanted: impl FnMut(&[u8]) -> bool,
        tally: &mut Tally,
        mut visit: impl FnMut(Row) -> Result<(), Box<BadRow>>,
    ) -> Result<bool> {
        let key_length = self.entity.prefix.len() + size_of::<u64>() * self.entity.parts.len();
        let mut are_all_usable = true;
        self.scan.each_while(|row| {
            if !is_wanted(row.key) {
                return false;
            }
            if row.key.len() != key_length {
                tally.bad_rows.push(BadRow::unknown_key(row.key));
            } else if let Err(bad) = visit(row) {
                tally.bad_rows.push(*bad);
                are_all_usable = false;
            }
            tally.rows_read += 1;
            true
        })?;
        Ok(are_all_usable)
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.scan.peek()?.is_none())
    }

    fn next_table(&mut self) -> Result<Option<TableId>> {
        Ok(self.scan.peek()?.map(|row| table_of(self.entity, row.key)))
    }
}

#[derive(Default)]
pub struct Streams<'db> {
    streams: Vec<Stream<'db>>,
    /// Since it was last taken.
    pub tally: Tally,
}

impl<'db> Streams<'db> {
    pub fn open(catalog: &'db Catalog, selection: &TableSelection) -> Result<Self> {
        let mut all = Self::default();
        for (input, entity) in STREAMED {
            if let Some(tables) = tables_to_read(input, selection) {
                all.streams
                    .push(Stream::open(catalog, entity, range_of(entity, tables))?);
            }
        }
        Ok(all)
    }

    /// The lowest table id that has rows left.
    pub fn next_table(&mut self) -> Result<Option<TableId>> {
        let mut lowest = None;
        for stream in &mut self.streams {
            lowest = lowest.into_iter().chain(stream.next_table()?).min();
        }
        Ok(lowest)
    }

    /// Visits the table's rows of one entity. Returns whether `visit` could use them all.
    #[inline]
    pub fn each(
        &mut self,
        entity: &Entity,
        table_id: TableId,
        visit: impl FnMut(Row) -> Result<(), Box<BadRow>>,
    ) -> Result<bool> {
        match self.streams.iter_mut().find(|own| own.entity.is(entity)) {
            Some(stream) => stream.each_while(
                |key| table_of(entity, key) == table_id,
                &mut self.tally,
                visit,
            ),
            None => Ok(true),
        }
    }

    /// Visits up to `most` of the table's rows of one entity. Returns whether those were all.
    #[inline]
    pub fn at_most(
        &mut self,
        most: usize,
        entity: &Entity,
        table_id: TableId,
        mut visit: impl FnMut(Row),
    ) -> Result<bool> {
        let Some(stream) = self.streams.iter_mut().find(|own| own.entity.is(entity)) else {
            return Ok(true);
        };
        let mut seen = 0;
        let is_wanted = |key: &[u8]| {
            let is_of_table = table_of(entity, key) == table_id;
            seen += usize::from(is_of_table);
            is_of_table && seen <= most
        };
        stream.each_while(is_wanted, &mut self.tally, |row| {
            visit(row);
            Ok(())
        })?;
        Ok(seen <= most)
    }

    /// Passes over whatever is left of the table.
    pub fn skip(&mut self, table_id: TableId) -> Result<()> {
        for Stream { entity, scan } in &mut self.streams {
            scan.each_while(|row| table_of(entity, row.key) == table_id)?;
        }
        Ok(())
    }
}

fn tables_to_read(input: Input, selection: &TableSelection) -> Option<RangeInclusive<TableId>> {
    if !selection.inputs.contains(&input) {
        return None;
    }
    match selection.only_tables {
        Some(only) if input != Input::DataFiles => {
            let selected = only.range(selection.tables.clone());
            Some(*selected.clone().next()?..=*selected.last()?)
        }
        _ => Some(selection.tables.clone()),
    }
}

/// A key that is cut short counts as padded with zeros, so that every key is in some range.
pub fn range_of(entity: &Entity, tables: RangeInclusive<TableId>) -> KeyRange {
    let first_key = |id: u64| {
        let zero_bytes = id.trailing_zeros() as usize / 8;
        [
            entity.prefix,
            &id.to_be_bytes()[..size_of::<u64>() - zero_bytes],
        ]
        .concat()
    };
    let end = match tables.end().0.checked_add(1) {
        Some(next) => Some(first_key(next)),
        None => entity.range().end,
    };
    KeyRange {
        start: first_key(tables.start().0),
        end,
    }
}

#[inline]
fn table_of(entity: &Entity, key: &[u8]) -> TableId {
    TableId(id_at(key, entity.prefix.len()))
}
