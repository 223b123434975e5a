//! The listing stage: the catalog's files against one listing of the data root.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::doubted::DoubtedTable;
use super::model::Model;
use super::report::LostCommit;
use super::strays::Stray;
use crate::files::Listing;
use crate::lake::{FileRecord, TableId};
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
    pub state: ListingState,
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
        self.state.listing().map_or(0, Listing::object_count)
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
