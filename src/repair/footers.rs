//! The footers that fixes read. Each fix asks for its own, and those of the fixes after it are fetched along with them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use futures::TryStreamExt;
use object_store::path::Path;

use crate::error::{Error, Result};
use crate::files::{Footer, FooterFault, Target};
use crate::lake::FileKey;
use crate::store::Store;

/// The most that are fetched together, and so held in memory.
pub const FOOTERS_AT_ONCE: usize = 512;
/// Of their stored sizes. Decoded, they take several times as much.
const BYTES_AT_ONCE: u64 = 2 << 20;
/// Until some have been read.
const ASSUMED_FOOTER_BYTES: u64 = 16 << 10;

pub type Read = std::result::Result<Rc<Footer>, FooterFault>;

/// A file whose footer will be asked for.
#[derive(Clone, PartialEq, Eq)]
pub struct Wanted {
    path: Path,
    size: u64,
    key: Option<FileKey>,
}

impl From<Target<'_>> for Wanted {
    fn from(target: Target) -> Self {
        Self {
            path: target.path.clone(),
            size: target.size,
            key: target.key.cloned(),
        }
    }
}

impl Wanted {
    fn target(&self) -> Target<'_> {
        Target {
            path: &self.path,
            size: self.size,
            key: self.key.as_ref(),
        }
    }
}

#[derive(Default)]
pub struct Footers(RefCell<State>);

#[derive(Default)]
struct State {
    expected: Vec<Wanted>,
    positions: HashMap<Path, usize>,
    /// How many of the first expected have been fetched or passed over. None of them is fetched ahead again.
    done: usize,
    held: HashMap<Path, (Wanted, Read)>,
    /// Of the last that were fetched.
    mean_bytes: Option<u64>,
}

impl Footers {
    /// In the order in which they will be asked for. Nothing is read yet.
    pub fn expect(&self, mut files: Vec<Wanted>) {
        let mut state = self.0.borrow_mut();
        let mut positions = HashMap::new();
        files.retain(|file| {
            let next = positions.len();
            *positions.entry(file.path.clone()).or_insert(next) == next
        });
        (state.expected, state.positions, state.done) = (files, positions, 0);
    }

    pub fn get(&self, store: &Store, file: Target) -> Result<Read> {
        let read = self.get_all(store, [file])?.pop();
        read.ok_or_else(|| Error::internal("a footer was asked for and not read"))
    }

    /// One for each file, in order.
    pub fn get_all<'t>(
        &self,
        store: &Store,
        files: impl IntoIterator<Item = Target<'t>>,
    ) -> Result<Vec<Read>> {
        let mut state = self.0.borrow_mut();
        let files: Vec<_> = files.into_iter().map(Wanted::from).collect();
        let held: Vec<_> = files.iter().map(|file| state.held(file)).collect();
        let lacking = files.iter().zip(&held).filter(|(_, read)| read.is_none());
        let lacking: Vec<_> = lacking.map(|(file, _)| file.clone()).collect();
        let mut fetched = state.fetch(store, lacking)?.into_iter();
        let all = held
            .into_iter()
            .filter_map(|read| read.or_else(|| fetched.next()));
        Ok(all.collect())
    }
}

impl State {
    fn held(&self, file: &Wanted) -> Option<Read> {
        let (own, read) = self.held.get(&file.path)?;
        (own == file).then(|| read.clone())
    }

    /// Returns the footers of `files`. If those were expected, the next expected ones replace what is held.
    fn fetch(&mut self, store: &Store, mut files: Vec<Wanted>) -> Result<Vec<Read>> {
        let asked_for = files.len();
        let positions = files
            .iter()
            .filter_map(|file| self.positions.get(&file.path));
        let furthest = positions.copied().max();
        let is_in_turn = furthest >= Some(self.done);
        if let Some(furthest) = furthest.filter(|_| is_in_turn) {
            self.held.clear();
            let next = self.upcoming(furthest + 1, asked_for);
            self.done = furthest + 1 + next.len();
            files.extend(next);
        }
        let footers = Footer::read_all(store, files.iter().map(Wanted::target));
        let footers = footers.map_ok(|footer| footer.map(Rc::new));
        let mut footers: Vec<Read> = store.call().wait(footers.try_collect())?;
        if is_in_turn {
            let bytes: u64 = footers.iter().flatten().map(|footer| footer.length).sum();
            self.mean_bytes = bytes.checked_div(footers.iter().flatten().count() as u64);
            for (file, read) in files.into_iter().zip(&footers) {
                self.held.insert(file.path.clone(), (file, read.clone()));
            }
        }
        footers.truncate(asked_for);
        Ok(footers)
    }

    /// As many of the expected from `start` on as have room beside `others` footers.
    fn upcoming(&self, start: usize, others: usize) -> Vec<Wanted> {
        let each = self.mean_bytes.unwrap_or(ASSUMED_FOOTER_BYTES);
        let mut bytes = 0;
        let has_room = |file: &&Wanted| {
            bytes += each.min(file.size);
            bytes <= BYTES_AT_ONCE
        };
        let next = self.expected[start..].iter().take_while(has_room);
        let room = FOOTERS_AT_ONCE.saturating_sub(others);
        next.take(room).cloned().collect()
    }
}
