//! Rows packed into one buffer, and such buffers as blocks of the spill file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::store::KeyRange;
use crate::store::block::Version;
use crate::store::spill::{Memory, Spilled};

const BLOCK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Entry {
    pub start: usize,
    pub key_len: u32,
    pub value_len: u32,
    /// The file that the row came from, by its place in the table's list.
    pub object: u32,
    pub version: Version,
}

impl Entry {
    #[inline]
    pub fn key<'a>(&self, arena: &'a [u8]) -> &'a [u8] {
        &arena[self.start..][..self.key_len as usize]
    }

    /// Its key, value and times.
    pub fn bytes<'a>(&self, arena: &'a [u8]) -> &'a [u8] {
        let len = self.key_len as usize + self.value_len as usize + self.version.bytes_of_times();
        &arena[self.start..][..len]
    }
}

#[derive(Clone, Default)]
pub(super) struct Rows {
    pub arena: Vec<u8>,
    pub entries: Vec<Entry>,
}

impl Rows {
    pub fn size(&self) -> usize {
        self.arena.len() + size_of_val(&*self.entries)
    }

    pub fn clear(&mut self) {
        self.arena.clear();
        self.entries.clear();
    }

    /// Into key order, with the newest version first.
    pub fn sort(&mut self) {
        self.entries.sort_by(|a, b| {
            let by_key = a.key(&self.arena).cmp(b.key(&self.arena));
            by_key.then((b.version.seq, b.start).cmp(&(a.version.seq, a.start)))
        });
    }

    pub fn within(&self, range: &KeyRange) -> Range<usize> {
        let before = |is_before: &dyn Fn(&[u8]) -> bool| {
            self.entries
                .partition_point(|entry| is_before(entry.key(&self.arena)))
        };
        before(&|key| key < range.start.as_slice())..before(&|key| !range.ends_at_or_before(key))
    }
}

/// Rows of a sorted run in the spill file.
pub(super) struct Block {
    pub first_key: Box<[u8]>,
    place: Spilled,
}

impl Block {
    pub fn read(&self, memory: &Memory) -> Result<Rows> {
        let mut arena = memory.read_back(self.place)?;
        let (entries, rest) =
            postcard::take_from_bytes(&arena).map_err(|cause| Error::internal(cause))?;
        let entry_bytes = arena.len() - rest.len();
        arena.drain(..entry_bytes);
        Ok(Rows { arena, entries })
    }
}

/// Takes rows in key order, and spills them block by block.
pub(super) struct BlockWriter<'a> {
    memory: &'a Memory,
    open: Rows,
    blocks: Vec<Block>,
}

impl<'a> BlockWriter<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self {
            memory,
            open: Rows::default(),
            blocks: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry, arena: &[u8]) -> Result<()> {
        let start = self.open.arena.len();
        self.open.entries.push(Entry { start, ..*entry });
        self.open.arena.extend_from_slice(entry.bytes(arena));
        if self.open.size() >= BLOCK_BYTES {
            self.end_block()?;
        }
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        let Some(first) = self.open.entries.first() else {
            return Ok(());
        };
        let mut bytes = Vec::with_capacity(self.open.size());
        postcard::to_io(&self.open.entries, &mut bytes).map_err(|cause| Error::internal(cause))?;
        bytes.extend_from_slice(&self.open.arena);
        self.blocks.push(Block {
            first_key: first.key(&self.open.arena).into(),
            place: self.memory.spill(bytes)?,
        });
        self.open.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Block>> {
        self.end_block()?;
        Ok(self.blocks)
    }
}
