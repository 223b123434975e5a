//! Reads a whole data or delete file for a fix, which is left to the operator if the file is not sound.

use std::ops::Range;

use roaring::RoaringTreemap;

use crate::catalog::paths;
use crate::files::data::{DataFault, Numbers, Request, read_data, read_vector};
use crate::files::{Footer, FooterFault, Listing, Lookup, Object};
use crate::repair::draft::{Planned, manual};
use crate::store::Store;

pub struct Contents<'l> {
    pub store: &'l Store,
    pub object: &'l Object,
    /// The footer, with the statistics of the real values.
    pub measured: Footer,
    numbers: Option<Numbers>,
}

/// A file of the listing, of which nothing but its footer was read.
pub struct Opened<'l> {
    store: &'l Store,
    object: &'l Object,
    pub footer: Footer,
}

impl<'l> Opened<'l> {
    pub fn at(listing: &'l Listing, path: &str) -> Planned<Self> {
        let (store, object) = (listing.store(), find(listing, path)?);
        match store.call().wait(Footer::read(store, object.target()))? {
            Ok(footer) => Ok(Self {
                store,
                object,
                footer,
            }),
            Err(FooterFault::Unreadable(problem)) => unsound(object, &problem),
            Err(FooterFault::Encrypted) => unsound(object, "is encrypted"),
            Err(FooterFault::TooLarge) => unsound(object, "has a footer that is too large to read"),
        }
    }

    /// Decodes every page, and keeps the values of the leaf `numbers_in`.
    pub fn read(&self, numbers_in: Option<usize>) -> Planned<Contents<'l>> {
        let request = Request {
            file: self.object.target(),
            footer: &self.footer,
            tests: Vec::new(),
            numbers_in,
            wants_only_numbers: false,
        };
        let answer = read_data(self.store, &[request])?.pop();
        let data = sound(self.object, answer.unwrap_or(Err(DataFault::Unsupported)))?;
        Ok(Contents {
            store: self.store,
            object: self.object,
            measured: data.measured,
            numbers: data.numbers,
        })
    }

    /// `None` unless the file keeps them in a column.
    pub fn row_ids(&self) -> Planned<Option<Vec<Range<u64>>>> {
        let Some(position) = self.footer.row_id_position() else {
            return Ok(None);
        };
        let numbers = self.read(Some(position))?.numbers.unwrap_or_default();
        Ok(Some(numbers.runs().to_vec()))
    }
}

/// What a delete file removes.
pub struct Deletes {
    /// The data file as the writer spelled it. A deletion vector names none.
    pub target: Option<String>,
    pub positions: RoaringTreemap,
}

impl Deletes {
    pub fn read(listing: &Listing, path: &str) -> Planned<Self> {
        let object = find(listing, path)?;
        if object.name().ends_with(".puffin") {
            let numbers = sound(object, read_vector(listing.store(), object.target())?)?;
            return Ok(Self::of(None, &numbers));
        }
        let opened = Opened::at(listing, path)?;
        let Some(leaf) = opened.footer.positions_leaf() else {
            return unsound(object, "is no delete file");
        };
        let contents = opened.read(Some(leaf))?;
        Ok(Self::of(
            contents.measured.deletes_from(),
            &contents.numbers.unwrap_or_default(),
        ))
    }

    fn of(target: Option<String>, numbers: &Numbers) -> Self {
        let mut positions = RoaringTreemap::new();
        for run in numbers.runs() {
            positions.insert_range(run.clone());
        }
        Self { target, positions }
    }
}

fn find<'l>(listing: &'l Listing, path: &str) -> Planned<&'l Object> {
    let name = paths::file_name(path);
    match listing.find(path) {
        Lookup::Listed(object) => Ok(object),
        Lookup::Absent => manual(format!(
            "{name} is gone. Restore it, and run the repair again."
        )),
        Lookup::Elsewhere(_) => manual(format!("{name} is not under the data root.")),
    }
}

fn sound<T>(object: &Object, read: Result<T, DataFault>) -> Planned<T> {
    match read {
        Ok(value) => Ok(value),
        Err(DataFault::Damaged(problem)) => unsound(object, problem),
        Err(DataFault::Unsupported) => {
            unsound(object, "is too large, or in a form that is not read")
        }
    }
}

fn unsound<T>(object: &Object, problem: &str) -> Planned<T> {
    manual(format!(
        "It needs the rows of {}, which {problem}.",
        object.name()
    ))
}
