//! Records that are packed into blocks, and read in the order in which they were written.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::slice;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Memory, Spilled};
use crate::error::Error;

const LARGEST_BLOCK: usize = 32 << 10;
/// A merge holds a block of each part, so a lower memory limit has smaller blocks.
const BLOCKS_IN_LIMIT: usize = 4096;
/// For the record that passes the end of a block, and the cipher's tag.
const BLOCK_SLACK: usize = 1 << 10;

enum Block {
    Held(Vec<u8>),
    Spilled(Spilled),
}

/// A failure to spill or to read back is kept for [`Memory::check`], which must pass before a result is used.
pub struct Sequence<T> {
    memory: Memory,
    blocks: Vec<Block>,
    /// The block that is being written.
    open: Vec<u8>,
    block_bytes: usize,
    count: usize,
    records: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Sequence<T> {
    pub fn new(memory: &Memory) -> Self {
        Self {
            memory: memory.clone(),
            blocks: Vec::new(),
            open: Vec::new(),
            block_bytes: memory.share(BLOCKS_IN_LIMIT).clamp(1, LARGEST_BLOCK),
            count: 0,
            records: PhantomData,
        }
    }

    #[inline]
    pub fn push(&mut self, record: &T) {
        if self.is_block_full() {
            self.end_block();
        }
        self.push_to_block(record);
    }

    /// For a caller that chooses where the blocks end.
    #[inline]
    pub fn push_to_block(&mut self, record: &T) {
        if self.open.is_empty() {
            self.open.reserve(self.block_bytes + BLOCK_SLACK);
        }
        self.memory.pack(record, &mut self.open);
        self.count += 1;
    }

    pub fn is_block_full(&self) -> bool {
        // Under a limit of next to nothing, the blocks grow all the same, so that their number stays small.
        self.open.len() >= self.block_bytes.max(self.blocks.len().min(LARGEST_BLOCK))
    }

    pub fn end_block(&mut self) {
        let mut bytes = std::mem::take(&mut self.open);
        if bytes.is_empty() {
            return;
        }
        if self.memory.may_hold(bytes.len()) {
            bytes.shrink_to_fit();
            self.blocks.push(Block::Held(bytes));
            return;
        }
        match self.memory.spill(bytes) {
            Ok(place) => self.blocks.push(Block::Spilled(place)),
            Err(error) => self.memory.fail_later(error),
        }
    }

    pub fn append(&mut self, mut later: Self) {
        self.end_block();
        later.end_block();
        self.blocks.append(&mut later.blocks);
        self.count += later.count;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn read(&self) -> SequenceReader<'_, T> {
        self.reader(&self.blocks, &self.open)
    }

    pub fn read_block(&self, number: usize) -> SequenceReader<'_, T> {
        self.reader(self.blocks.get(number..=number).unwrap_or_default(), &[])
    }

    fn reader<'a>(&'a self, blocks: &'a [Block], open: &'a [u8]) -> SequenceReader<'a, T> {
        SequenceReader {
            memory: &self.memory,
            blocks: blocks.iter(),
            open,
            bytes: Cow::default(),
            position: 0,
            records: PhantomData,
        }
    }
}

pub struct SequenceReader<'a, T> {
    memory: &'a Memory,
    blocks: slice::Iter<'a, Block>,
    open: &'a [u8],
    bytes: Cow<'a, [u8]>,
    position: usize,
    records: PhantomData<fn() -> T>,
}

impl<T> SequenceReader<'_, T> {
    /// Leaves no bytes at the end, and after a failure.
    fn next_block(&mut self) {
        self.position = 0;
        self.bytes = match self.blocks.next() {
            Some(Block::Held(bytes)) => Cow::Borrowed(bytes),
            Some(&Block::Spilled(place)) => match self.memory.read_back(place) {
                Ok(bytes) => Cow::Owned(bytes),
                Err(error) => {
                    self.memory.fail_later(error);
                    Cow::default()
                }
            },
            None => Cow::Borrowed(std::mem::take(&mut self.open)),
        };
    }
}

impl<T: DeserializeOwned> Iterator for SequenceReader<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.position == self.bytes.len() {
            self.next_block();
            if self.bytes.is_empty() {
                return None;
            }
        }
        match postcard::take_from_bytes(&self.bytes[self.position..]) {
            Ok((record, rest)) => {
                self.position = self.bytes.len() - rest.len();
                Some(record)
            }
            Err(cause) => {
                self.memory.fail_later(Error::internal(cause));
                None
            }
        }
    }
}
