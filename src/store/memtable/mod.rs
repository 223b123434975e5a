//! The rows that are in no SST yet, in key order: in memory, or in the spill file if they are too many.

mod rows;
mod writer;

use std::borrow::Cow;
use std::ops::Range;
use std::slice;

use object_store::path::Path;

use super::KeyRange;
use super::block::Version;
use super::spill::Memory;
use crate::error::Result;
use rows::{Block, Entry, Rows};
pub(super) use writer::MemtableWriter;

/// Either `held` or `blocks` is empty.
#[derive(Default)]
pub(super) struct Memtable {
    held: Rows,
    blocks: Vec<Block>,
    objects: Vec<Path>,
}

impl Memtable {
    /// `memory` is that of the call that wrote the table.
    pub fn cursor<'a>(&'a self, memory: &'a Memory, range: &KeyRange) -> MemtableCursor<'a> {
        let blocks = &self.blocks;
        let end = blocks.partition_point(|block| !range.ends_at_or_before(&block.first_key));
        // Versions of the first key may begin in the block before the one that it opens.
        let first = blocks[..end].partition_point(|block| *block.first_key < *range.start);
        let blocks = &blocks[first.saturating_sub(1)..end];
        MemtableCursor::new(memory, Cow::Borrowed(&self.held), blocks, range.clone())
    }

    /// The stored times of a cursor's row, and the file that holds it.
    pub fn origin<'a>(&'a self, cursor: &'a MemtableCursor) -> (&'a [u8], &'a Path) {
        let entry = cursor.entry();
        let key_and_value = entry.key_len as usize + entry.value_len as usize;
        let times = &entry.bytes(&cursor.rows.arena)[key_and_value..];
        (times, &self.objects[entry.object as usize])
    }
}

pub(super) struct MemtableCursor<'a> {
    memory: &'a Memory,
    range: KeyRange,
    rows: Cow<'a, Rows>,
    current: usize,
    rest: Range<usize>,
    later_blocks: slice::Iter<'a, Block>,
}

impl<'a> MemtableCursor<'a> {
    fn new(memory: &'a Memory, rows: Cow<'a, Rows>, blocks: &'a [Block], range: KeyRange) -> Self {
        Self {
            memory,
            rest: rows.within(&range),
            range,
            rows,
            current: 0,
            later_blocks: blocks.iter(),
        }
    }

    /// The first call moves to the first row. False once there is no more.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some(next) = self.rest.next() {
                self.current = next;
                return Ok(true);
            }
            let Some(block) = self.later_blocks.next() else {
                return Ok(false);
            };
            self.rows = Cow::Owned(block.read(self.memory)?);
            self.rest = self.rows.within(&self.range);
        }
    }

    #[inline]
    fn entry(&self) -> &Entry {
        &self.rows.entries[self.current]
    }

    #[inline]
    pub fn current(&self) -> (&[u8], &[u8], Version) {
        let entry = self.entry();
        let (key, rest) = self.rows.arena[entry.start..].split_at(entry.key_len as usize);
        (key, &rest[..entry.value_len as usize], entry.version)
    }
}
