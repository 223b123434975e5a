//! The listing stage: the catalog's files against one listing of the data root.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::doubted::DoubtedTable;
use super::model::Model;
use super::options::{FileDepth, Options};
use super::report::LostCommit;
use super::strays::{NamedFiles, Stray};
use super::table::TableRows;
use super::to_read::{Expected, FileToRead, StoredStatistics};
use crate::error::{Error, Result};
use crate::files::{Listing, Lookup, Object, Presence};
use crate::lake::{FileId, FileKind, FileRecord, TableId, paths};
use crate::store::Location;

pub enum ListingState {
    Listed(Box<Listing>),
    NotAskedFor,
    NoDataRoot {
        reason: String,
    },
    /// Only a repair goes on from here, since most need no file.
    Unreachable {
        root: Location,
        reason: String,
    },
}

impl ListingState {
    pub fn listing(&self) -> Option<&Listing> {
        match self {
            Self::Listed(listing) => Some(listing),
            _ => None,
        }
    }

    pub fn why_unlisted(&self) -> Option<&str> {
        match self {
            Self::Listed(_) => None,
            Self::NotAskedFor => Some("files is 'none'"),
            Self::NoDataRoot { reason } | Self::Unreachable { reason, .. } => Some(reason),
        }
    }
}

pub struct ListedFiles<'a> {
    pub model: &'a Model,
    pub state: &'a ListingState,
    /// How many data and delete files a retained snapshot reads.
    pub retained: usize,
    pub missing: Vec<FileRecord>,
    /// With the size on storage.
    pub resized: Vec<(FileRecord, u64)>,
    /// How many lie where we may not look.
    pub out_of_reach: usize,
    /// Empty if they were not looked for.
    pub strays: Vec<Stray>,
    /// Why they were not looked for, although the data root was listed.
    pub why_no_strays: Option<&'static str>,
    pub lost_commits: Vec<LostCommit>,
    /// The tables that have lost a commit or may have lost part of one, if strays were looked for.
    pub doubted: BTreeMap<TableId, DoubtedTable<'a>>,
}

impl ListedFiles<'_> {
    pub fn objects_listed(&self) -> usize {
        self.state
            .listing()
            .map_or(0, |listing| listing.objects().len())
    }

    /// The sign of a wrong data root.
    pub fn none_is_in_place(&self) -> bool {
        !self.missing.is_empty() && self.missing.len() + self.out_of_reach >= self.retained
    }

    /// The strays that no commit under way can still register.
    pub fn settled_strays(&self) -> impl Iterator<Item = &Stray> {
        let lost: FxHashSet<_> = self.lost_commits.iter().map(|lost| lost.change).collect();
        self.strays.iter().filter(move |stray| {
            let is_of_lost_commit = stray
                .next_commit
                .is_some_and(|commit| lost.contains(&commit));
            !stray.is_in_flight || stray.is_beside_commit || is_of_lost_commit
        })
    }
}

/// Of one table's files.
pub(super) type StatisticsByFile = FxHashMap<FileId, Vec<StoredStatistics>>;

struct Sought {
    record: FileRecord,
    /// `None` if its contents are not to be read.
    expected: Option<Expected>,
}

/// Looks each table's files up in the listing.
#[derive(Default)]
pub(super) struct FileSearch {
    pub retained: usize,
    pub missing: Vec<FileRecord>,
    pub resized: Vec<(FileRecord, u64)>,
    pub out_of_reach: usize,
    pub named: NamedFiles,
    pub to_read: Vec<FileToRead>,
    /// How many files have contents that lie outside the run's share.
    pub outside_share: usize,
    /// At the `data` depth, those of the inlined rows that are visible at the snapshot in focus.
    pub inlined_row_ids: FxHashMap<TableId, Vec<u64>>,
    /// Files that the listing says nothing of, and where each is if its path can be used.
    elsewhere: Vec<(Sought, Option<Location>)>,
}

impl FileSearch {
    pub fn add_table(
        &mut self,
        table: &TableRows,
        listing: Option<&Listing>,
        options: &Options,
        footers_for: Option<&Options>,
        mut statistics: StatisticsByFile,
    ) {
        let model = table.model;
        // A file of a table without a row has no known directory, and is reported with that table.
        let has_table = model.has_table(table.id);
        let is_needed = |lifetime| has_table && model.history.retains(lifetime);
        let Some(listing) = listing else {
            self.retained += table
                .files
                .iter()
                .filter(|file| is_needed(file.lifetime))
                .count();
            self.retained += table
                .delete_files()
                .filter(|file| is_needed(file.lifetime))
                .count();
            return;
        };
        let data = table
            .files
            .iter()
            .map(|file| FileRecord::of_data(file, &table.directory));
        let deletes = table
            .delete_files()
            .map(|file| FileRecord::of_deletes(file, Some(table.id), &table.directory));
        let contents_for = footers_for.filter(|options| options.selects_table(table.id));
        for record in data.chain(deletes).filter(|record| !record.path.is_empty()) {
            if options
                .planned_files
                .contains(paths::file_name(&record.path))
            {
                self.named.note_unplaced(&record.path);
                continue;
            }
            let lookup = listing.find(&record.path);
            match lookup {
                Lookup::Listed(object) => self.named.note_listed(&record, object),
                Lookup::Absent | Lookup::Elsewhere(_) => self.named.note_unplaced(&record.path),
            }
            if !is_needed(record.lifetime) {
                continue;
            }
            let is_in_share = contents_for.map(|options| options.share.has(&record, model));
            self.outside_share += usize::from(is_in_share == Some(false));
            let expected = (is_in_share == Some(true)).then(|| {
                let own = statistics
                    .remove(&record.data_file_id)
                    .filter(|_| record.kind == FileKind::Data);
                Expected::of(&record, table, own.unwrap_or_default())
            });
            self.add_needed(Sought { record, expected }, lookup);
        }
        if contents_for.is_some_and(|options| options.files == Some(FileDepth::Data))
            && !table.inlined.is_empty()
        {
            let live = table
                .inlined
                .iter()
                .filter(|row| row.lifetime.contains(model.focus));
            self.inlined_row_ids
                .insert(table.id, live.map(|row| row.row_id).collect());
        }
    }

    fn add_needed(&mut self, file: Sought, lookup: Lookup) {
        self.retained += 1;
        match lookup {
            Lookup::Listed(object) => self.found(file, object),
            Lookup::Absent => self.missing.push(file.record),
            Lookup::Elsewhere(place) => self.elsewhere.push((file, place)),
        }
    }

    fn found(&mut self, Sought { record, expected }: Sought, object: &Object) {
        if object.size != record.size {
            self.resized.push((record, object.size));
        } else if let Some(expected) = expected {
            self.to_read.push(FileToRead::new(record, expected, object));
        }
    }

    pub fn absorb(&mut self, mut later: Self) {
        self.retained += later.retained;
        self.missing.append(&mut later.missing);
        self.resized.append(&mut later.resized);
        self.named.absorb(later.named);
        self.to_read.append(&mut later.to_read);
        self.outside_share += later.outside_share;
        self.inlined_row_ids.extend(later.inlined_row_ids);
        self.elsewhere.append(&mut later.elsewhere);
    }

    /// Asks storage for each file that is not under the data root.
    pub fn look_elsewhere(&mut self, listing: &Listing, is_optional: bool) -> Result<()> {
        let (files, places): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.elsewhere).into_iter().unzip();
        let answers = match listing.look_elsewhere(&places) {
            Err(Error::Unreachable(_)) if is_optional => {
                places.iter().map(|_| Presence::Unknown).collect()
            }
            answers => answers?,
        };
        for (file, presence) in files.into_iter().zip(answers) {
            match presence {
                Presence::Present(object) => self.found(file, &object),
                Presence::Absent => self.missing.push(file.record),
                Presence::Unknown => self.out_of_reach += 1,
            }
        }
        Ok(())
    }
}
