//! What grows with the number of files. It is written in any order and then read only in key order,
//! so that it can move from memory to disk without a change to its readers. Equal records keep their order.

use std::cmp::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::merge::{Merge, Part};
use super::{Memory, Sequence};

/// Each part that is being merged holds one block in memory.
const MOST_PARTS: usize = 192;
const MERGED_AT_ONCE: usize = 32;
const LEAST_IN_LATE_PART: usize = 4096;

pub trait Record: Clone + Serialize + DeserializeOwned {
    fn order(&self, other: &Self) -> Ordering;

    /// What it holds beyond its own size.
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Record for u64 {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }
}

/// A failure to spill or to read back is kept for [`Memory::check`], which must pass before a result is used.
pub struct RunWriter<T> {
    /// How many bytes it may hold.
    room: usize,
    used: usize,
    has_packed: bool,
    unsorted: Vec<T>,
    run: SortedRun<T>,
}

impl<T: Record> RunWriter<T> {
    pub fn new(memory: &Memory, room: usize) -> Self {
        Self {
            room,
            used: 0,
            has_packed: false,
            unsorted: Vec::new(),
            run: SortedRun::empty(memory),
        }
    }

    #[inline]
    pub fn push(&mut self, record: T) {
        self.used += size_of::<T>() + record.heap_bytes();
        self.unsorted.push(record);
        self.run.count += 1;
        // Under a limit of next to nothing, the parts grow all the same, so that their number stays small.
        if self.used > self.room
            && self.unsorted.len() >= self.run.parts.len().min(LEAST_IN_LATE_PART)
        {
            self.pack();
        }
    }

    /// Gives up the memory of what was pushed so far.
    pub fn pack(&mut self) {
        if !self.unsorted.is_empty() {
            self.unsorted.sort_by(T::order);
            let part = packed(
                std::mem::take(&mut self.unsorted).into_iter(),
                &self.run.memory,
            );
            self.run.parts.push(part);
            self.has_packed = true;
        }
        self.used = 0;
    }

    /// Sorts what is left, so that each thread does its own share of that. A run that outgrew its room gives it up.
    pub fn settle(&mut self) {
        if self.has_packed {
            self.pack();
        } else if !self.unsorted.is_empty() {
            let mut records = std::mem::take(&mut self.unsorted);
            records.sort_by(T::order);
            records.shrink_to_fit();
            self.run.parts.push(Part::Held(records));
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.run.memory
    }

    pub fn read_unordered(&self) -> impl Iterator<Item = T> + use<'_, T> {
        self.run
            .read_unordered()
            .chain(self.unsorted.iter().cloned())
    }

    /// Takes what another thread wrote.
    pub fn absorb(&mut self, later: Self) {
        self.settle();
        let mut later = later.finish();
        self.run.parts.append(&mut later.parts);
        self.run.count += later.count;
        self.run.reduce_parts();
    }

    pub fn finish(mut self) -> SortedRun<T> {
        self.settle();
        self.run.reduce_parts();
        self.run
    }
}

fn packed<T: Record>(records: impl Iterator<Item = T>, memory: &Memory) -> Part<T> {
    let mut sequence = Sequence::new(memory);
    for record in records {
        sequence.push(&record);
    }
    sequence.end_block();
    Part::Packed(sequence)
}

pub struct SortedRun<T> {
    memory: Memory,
    parts: Vec<Part<T>>,
    count: usize,
}

impl<T: Record> SortedRun<T> {
    pub fn empty(memory: &Memory) -> Self {
        Self {
            memory: memory.clone(),
            parts: Vec::new(),
            count: 0,
        }
    }

    /// Merges the neighbours that have the fewest records, so that no record is written many times.
    fn reduce_parts(&mut self) {
        while self.parts.len() > MOST_PARTS {
            let records_from = |&start: &usize| -> usize {
                let neighbours = &self.parts[start..start + MERGED_AT_ONCE];
                neighbours.iter().map(Part::count).sum()
            };
            let starts = 0..=self.parts.len() - MERGED_AT_ONCE;
            let start = starts.min_by_key(records_from).unwrap_or(0);
            let neighbours = start..start + MERGED_AT_ONCE;
            let merged = packed(Merge::of(&self.parts[neighbours.clone()]), &self.memory);
            self.parts.splice(neighbours, [merged]);
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Takes the records out in order, if they are in memory in one piece.
    pub fn take_held(&mut self) -> Option<Vec<T>> {
        let records = match self.parts.as_mut_slice() {
            [] => Vec::new(),
            [Part::Held(records)] => std::mem::take(records),
            _ => return None,
        };
        self.count = 0;
        Some(records)
    }

    /// One pass in key order.
    pub fn read(&self) -> impl Iterator<Item = T> + use<'_, T> {
        Merge::of(&self.parts)
    }

    /// One pass in no order, which is quicker.
    pub fn read_unordered(&self) -> impl Iterator<Item = T> + use<'_, T> {
        self.parts.iter().flat_map(Part::read)
    }
}

impl SortedRun<u64> {
    /// Each number that it holds more than once, in order.
    pub fn repeated(&self) -> Vec<u64> {
        let mut repeated = Vec::new();
        let mut previous = None;
        for number in self.read() {
            if previous == Some(number) && repeated.last() != Some(&number) {
                repeated.push(number);
            }
            previous = Some(number);
        }
        repeated
    }
}
