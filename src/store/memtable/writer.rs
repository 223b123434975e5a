//! Sorts the rows of a memtable. Past its share of the memory limit it spills sorted runs, and merges them at the end.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use object_store::path::Path;

use super::rows::{Block, BlockWriter, Entry, Rows};
use super::{Memtable, MemtableCursor};
use crate::error::Result;
use crate::store::block::BlockCursor;
use crate::store::{Call, KeyRange};

/// The table may hold one part in so many of the memory limit.
const SHARE: usize = 4;
const LEAST_ROOM: usize = 1 << 20;

pub(in crate::store) struct MemtableWriter {
    call: Call,
    room: usize,
    unsorted: Rows,
    /// The oldest first.
    runs: Vec<Vec<Block>>,
    objects: Vec<Path>,
}

impl MemtableWriter {
    pub fn new(call: &Call) -> Self {
        let memory = call.memory();
        let room = match memory.can_spill() {
            true => memory.share(SHARE).max(LEAST_ROOM),
            false => usize::MAX,
        };
        Self {
            call: call.clone(),
            room,
            unsorted: Rows::default(),
            runs: Vec::new(),
            objects: Vec::new(),
        }
    }

    /// The rows that follow come from this file.
    pub fn begin_object(&mut self, path: Path) {
        self.objects.push(path);
    }

    #[inline]
    pub fn push(&mut self, row: &BlockCursor) -> Result<()> {
        let Rows { arena, entries } = &mut self.unsorted;
        entries.push(Entry {
            start: arena.len(),
            key_len: row.key().len() as u32,
            value_len: row.value().len() as u32,
            object: self.objects.len() as u32 - 1,
            version: row.version,
        });
        arena.extend_from_slice(row.key());
        arena.extend_from_slice(row.value());
        arena.extend_from_slice(row.times());
        if self.unsorted.size() > self.room {
            self.spill()?;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        self.unsorted.sort();
        let mut run = BlockWriter::new(self.call.memory());
        for entry in &self.unsorted.entries {
            run.push(entry, &self.unsorted.arena)?;
        }
        self.runs.push(run.finish()?);
        self.unsorted.clear();
        Ok(())
    }

    /// Keeps the rows that pass the test.
    pub fn finish(mut self, is_wanted: impl Fn(Origin, &[u8], u64) -> bool) -> Result<Memtable> {
        let objects = std::mem::take(&mut self.objects);
        let is_wanted = |entry: &Entry, arena: &[u8]| {
            let position = entry.object as usize;
            let path = &objects[position];
            is_wanted(
                Origin { position, path },
                entry.key(arena),
                entry.version.seq,
            )
        };
        let mut blocks = Vec::new();
        if self.runs.is_empty() {
            let Rows { arena, entries } = &mut self.unsorted;
            entries.retain(|entry| is_wanted(entry, arena));
            self.unsorted.sort();
        } else {
            self.spill()?;
            self.unsorted = Rows::default();
            // With one run, a lookup reads one block.
            blocks = merge(&self.call, &self.runs, is_wanted)?;
        }
        Ok(Memtable {
            held: self.unsorted,
            blocks,
            objects,
        })
    }
}

/// The file that a row came from.
pub(in crate::store) struct Origin<'a> {
    /// How many files began before it.
    pub position: usize,
    pub path: &'a Path,
}

fn merge(
    call: &Call,
    runs: &[Vec<Block>],
    is_wanted: impl Fn(&Entry, &[u8]) -> bool,
) -> Result<Vec<Block>> {
    let mut heads = BinaryHeap::new();
    for (age, run) in runs.iter().rev().enumerate() {
        call.check()?;
        let mut cursor = MemtableCursor::new(call.memory(), Cow::default(), run, KeyRange::all());
        if cursor.advance()? {
            heads.push(Reverse(Head { cursor, age }));
        }
    }
    let mut merged = BlockWriter::new(call.memory());
    while let Some(mut head) = heads.peek_mut() {
        let cursor = &mut head.0.cursor;
        if cursor.current == 0 {
            call.check()?;
        }
        if is_wanted(cursor.entry(), &cursor.rows.arena) {
            merged.push(cursor.entry(), &cursor.rows.arena)?;
        }
        if !cursor.advance()? {
            PeekMut::pop(head);
        }
    }
    merged.finish()
}

/// A run that is being merged.
struct Head<'a> {
    cursor: MemtableCursor<'a>,
    /// Of two rows with one sequence number, that of the later run comes first.
    age: usize,
}

impl Head<'_> {
    fn order(&self) -> (&[u8], Reverse<u64>, usize) {
        let (key, _, version) = self.cursor.current();
        (key, Reverse(version.seq), self.age)
    }
}

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order().cmp(&other.order())
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head<'_> {}
