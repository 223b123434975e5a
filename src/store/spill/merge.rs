//! The sorted parts of a run, as they were pushed or packed, and their merge.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::slice;

use super::Record;
use super::sequence::{Sequence, SequenceReader};

pub(super) enum Part<T> {
    Held(Vec<T>),
    Packed(Sequence<T>),
}

impl<T: Record> Part<T> {
    pub fn count(&self) -> usize {
        match self {
            Self::Held(records) => records.len(),
            Self::Packed(sequence) => sequence.count(),
        }
    }

    pub fn read(&self) -> PartReader<'_, T> {
        match self {
            Self::Held(records) => PartReader::Held(records.iter()),
            Self::Packed(sequence) => PartReader::Packed(sequence.read()),
        }
    }
}

pub(super) enum PartReader<'a, T> {
    Held(slice::Iter<'a, T>),
    Packed(SequenceReader<'a, T>),
}

impl<T: Record> Iterator for PartReader<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        match self {
            Self::Held(records) => records.next().cloned(),
            Self::Packed(records) => records.next(),
        }
    }
}

pub(super) struct Merge<'a, T> {
    readers: Vec<PartReader<'a, T>>,
    heads: BinaryHeap<Head<T>>,
}

impl<'a, T: Record> Merge<'a, T> {
    pub fn of(parts: &'a [Part<T>]) -> Self {
        let mut readers: Vec<_> = parts.iter().map(Part::read).collect();
        let mut heads = BinaryHeap::new();
        for (part, reader) in readers.iter_mut().enumerate() {
            heads.extend(reader.next().map(|record| Head { record, part }));
        }
        Self { readers, heads }
    }
}

impl<T: Record> Iterator for Merge<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let mut head = self.heads.peek_mut()?;
        match self.readers[head.part].next() {
            Some(next) => Some(std::mem::replace(&mut head.record, next)),
            None => Some(PeekMut::pop(head).record),
        }
    }
}

/// A part's next record. The first in order is the greatest, so that the heap gives it first.
struct Head<T> {
    record: T,
    part: usize,
}

impl<T: Record> Ord for Head<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_record = other.record.order(&self.record);
        by_record.then(other.part.cmp(&self.part))
    }
}

impl<T: Record> PartialOrd for Head<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Record> PartialEq for Head<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T: Record> Eq for Head<T> {}
