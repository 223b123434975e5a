//! Rows in key order that are looked up by key. If they are many they stay packed, and a page is unpacked when it is
//! first asked for. So every question has its answer, and memory goes only to the pages that questions touch.

use std::borrow::Cow;
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::lake::sorted::{Index, with_key, within};
use crate::store::spill::{Memory, Record, Sequence, SortedRun};

/// Its order must begin with its key.
pub trait Keyed: Record {
    type Key: Ord + Hash + Copy;

    fn key(&self) -> Self::Key;
}

pub struct Paged<T: Keyed> {
    stored: Arc<Stored<T>>,
    unpacked: Vec<OnceLock<Vec<T>>>,
    rows_unpacked: AtomicUsize,
}

enum Stored<T: Keyed> {
    Held(Vec<T>, Option<Index<T::Key>>),
    Packed(PageWriter<T>),
}

/// Takes rows in key order. The rows of one key share a page.
pub struct PageWriter<T: Keyed> {
    rows: Sequence<T>,
    starts: Vec<PageStart<T::Key>>,
    last_key: Option<T::Key>,
}

struct PageStart<K> {
    key: K,
    position: usize,
}

impl<T: Keyed> PageWriter<T> {
    pub fn new(memory: &Memory) -> Self {
        Self {
            rows: Sequence::new(memory),
            starts: Vec::new(),
            last_key: None,
        }
    }

    #[inline]
    pub fn push(&mut self, row: &T) {
        let key = row.key();
        let begins_page = match self.last_key {
            Some(last) => self.rows.is_block_full() && last != key,
            None => true,
        };
        if begins_page {
            self.rows.end_block();
            let position = self.rows.count();
            self.starts.push(PageStart { key, position });
        }
        self.rows.push_to_block(row);
        self.last_key = Some(key);
    }

    /// `later` has only higher keys.
    pub fn append(&mut self, later: Self) {
        for mut start in later.starts {
            start.position += self.rows.count();
            self.starts.push(start);
        }
        self.rows.append(later.rows);
        self.last_key = None;
    }

    pub fn finish(mut self) -> Paged<T> {
        self.rows.end_block();
        Paged::over(Arc::new(Stored::Packed(self)))
    }
}

impl<T: Keyed> Paged<T> {
    /// The rows are in key order.
    pub fn held(rows: Vec<T>) -> Self {
        Self::over(Arc::new(Stored::Held(rows, None)))
    }

    pub fn of_run(run: SortedRun<T>) -> Self {
        Self::without_repeats(run, |_, _| false)
    }

    pub fn without_repeats(mut run: SortedRun<T>, are_same: impl Fn(&T, &T) -> bool) -> Self {
        if let Some(mut rows) = run.take_held() {
            rows.dedup_by(|a, b| are_same(a, b));
            return Self::held(rows);
        }
        let mut pages = PageWriter::new(run.memory());
        let mut previous = None;
        for row in run.read() {
            if previous.as_ref().is_none_or(|other| !are_same(other, &row)) {
                pages.push(&row);
            }
            previous = Some(row);
        }
        pages.finish()
    }

    /// For rows that are looked up once for each file or column.
    pub fn indexed(mut self) -> Self {
        if let Some(Stored::Held(rows, index)) = Arc::get_mut(&mut self.stored) {
            *index = Some(Index::new(rows, T::key));
        }
        self
    }

    fn over(stored: Arc<Stored<T>>) -> Self {
        let pages = match &*stored {
            Stored::Held(..) => 0,
            Stored::Packed(pages) => pages.starts.len(),
        };
        Self {
            stored,
            unpacked: std::iter::repeat_with(OnceLock::new).take(pages).collect(),
            rows_unpacked: AtomicUsize::new(0),
        }
    }

    /// The same rows. What it unpacks is freed with it.
    pub fn view(&self) -> Self {
        Self::over(self.stored.clone())
    }

    pub fn rows_unpacked(&self) -> usize {
        self.rows_unpacked.load(Ordering::Relaxed)
    }

    pub fn len(&self) -> usize {
        match &*self.stored {
            Stored::Held(rows, _) => rows.len(),
            Stored::Packed(pages) => pages.rows.count(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn with_key(&self, key: T::Key) -> &[T] {
        match &*self.stored {
            Stored::Held(rows, Some(index)) => index.with_key(rows, key),
            _ => with_key(self.page(self.page_of(key)), key, T::key),
        }
    }

    pub fn at(&self, position: usize) -> Option<&T> {
        let starts = self.starts();
        let number = starts.partition_point(|start| start.position <= position);
        let number = number.saturating_sub(1);
        let skipped = starts.get(number).map_or(0, |start| start.position);
        self.page(number).get(position - skipped)
    }

    /// The rows with these keys, a page at a time.
    pub fn within(&self, keys: RangeInclusive<T::Key>) -> impl Iterator<Item = &[T]> + Clone {
        let pages = self.page_of(*keys.start())..=self.page_of(*keys.end());
        pages.map(move |number| within(self.page(number), &keys, T::key))
    }

    /// Unpacks every row, and keeps it.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        (0..self.pages()).flat_map(|number| self.page(number))
    }

    /// Looks at every row, and keeps none.
    pub fn each(&self, mut visit: impl FnMut(&T)) {
        for number in 0..self.pages() {
            self.glance_at(number).iter().for_each(&mut visit);
        }
    }

    /// Looks at every row, and keeps the pages of those that it returns.
    pub fn select(&self, is_wanted: impl Fn(&T) -> bool) -> Vec<&T> {
        let mut selected = Vec::new();
        for number in 0..self.pages() {
            if self.glance_at(number).iter().any(&is_wanted) {
                selected.extend(self.page(number).iter().filter(|row| is_wanted(row)));
            }
        }
        selected
    }

    /// Reads on from the first row at or after `key`, and keeps one page.
    pub fn cursor(&self, key: T::Key) -> Cursor<'_, T> {
        let number = self.page_of(key);
        let page = self.glance_at(number);
        Cursor {
            rows: self,
            number,
            position: page.partition_point(|row| row.key() < key),
            page,
        }
    }

    fn starts(&self) -> &[PageStart<T::Key>] {
        match &*self.stored {
            Stored::Held(..) => &[],
            Stored::Packed(pages) => &pages.starts,
        }
    }

    fn pages(&self) -> usize {
        self.starts().len().max(1)
    }

    fn page_of(&self, key: T::Key) -> usize {
        let begun = self.starts().partition_point(|start| start.key <= key);
        begun.saturating_sub(1)
    }

    fn page(&self, number: usize) -> &[T] {
        match (&*self.stored, self.unpacked.get(number)) {
            (Stored::Held(rows, _), _) => rows,
            (Stored::Packed(_), None) => &[],
            (Stored::Packed(pages), Some(slot)) => slot.get_or_init(|| {
                let mut rows: Vec<_> = pages.rows.read_block(number).collect();
                rows.shrink_to_fit();
                self.rows_unpacked.fetch_add(rows.len(), Ordering::Relaxed);
                rows
            }),
        }
    }

    fn glance_at(&self, number: usize) -> Cow<'_, [T]> {
        let is_unpacked = |slot: &OnceLock<Vec<T>>| slot.get().is_some();
        match &*self.stored {
            Stored::Packed(pages) if !self.unpacked.get(number).is_some_and(is_unpacked) => {
                pages.rows.read_block(number).collect()
            }
            _ => Cow::Borrowed(self.page(number)),
        }
    }
}

pub struct Cursor<'a, T: Keyed> {
    rows: &'a Paged<T>,
    number: usize,
    page: Cow<'a, [T]>,
    position: usize,
}

impl<T: Keyed> Cursor<'_, T> {
    #[inline]
    pub fn peek(&mut self) -> Option<&T> {
        if self.position >= self.page.len() && self.number + 1 < self.rows.pages() {
            self.number += 1;
            self.page = self.rows.glance_at(self.number);
            self.position = 0;
        }
        self.page.get(self.position)
    }

    /// Passes the row that [`Cursor::peek`] gave.
    #[inline]
    pub fn advance(&mut self) {
        self.position += 1;
    }
}
