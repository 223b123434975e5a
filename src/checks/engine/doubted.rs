//! What footers say about the tables that have lost a commit, and about the strays that may belong to it.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::model::Model;
use super::repeats::{Unrepeated, Values};
use super::report::LostCommit;
use super::strays::Stray;
use super::table::TableRows;
use crate::error::Result;
use crate::files::{Footer, Listing, Lookup, Object};
use crate::lake::{DataFile, FileId, SnapshotId, TableChange, TableId, Verb, paths};

/// A check compares this many of a table's later files with its lost ones. A repair compares them all.
const MOST_COMPARED: usize = 256;

pub struct DoubtedTable<'a> {
    pub rows: TableRows<'a>,
    /// The files that hold the new rows of an UPDATE whose old rows were not removed.
    pub updates: HashSet<FileId>,
}

/// The strays that a commit may have lost, with that commit.
fn suspects<'s>(
    strays: &'s mut [Stray],
    lost: &HashSet<TableChange>,
) -> Vec<(TableChange, &'s mut Stray)> {
    let mut suspects = Vec::new();
    for stray in strays {
        if let Some(commit) = stray.next_commit
            && (stray.is_beside_commit || lost.contains(&commit))
        {
            suspects.push((commit, stray));
        }
    }
    suspects
}

/// Completes the strays from their footers. `tables` are those of the lost commits and of the strays beside a commit.
pub(super) fn examine<'a>(
    model: &Model,
    strays: &mut [Stray],
    lost_commits: &[LostCommit],
    tables: Vec<TableRows<'a>>,
    listing: &Listing,
    is_planning: bool,
) -> Result<BTreeMap<TableId, DoubtedTable<'a>>> {
    let lost: HashSet<_> = lost_commits.iter().map(|lost| lost.change).collect();
    let mut by_table = BTreeMap::<TableId, Vec<LostRows>>::new();
    let mut suspects = suspects(strays, &lost);
    suspects.retain(|(_, stray)| listed(listing, &stray.path).is_some());
    let objects: Vec<_> = suspects
        .iter()
        .filter_map(|(_, stray)| listed(listing, &stray.path))
        .collect();
    let mut suspects = suspects.into_iter();
    each_footer(listing, &objects, |_, footer| {
        let (Some((commit, stray)), Some(footer)) = (suspects.next(), footer) else {
            return;
        };
        stray.rows = Some(footer.rows());
        stray.has_row_ids = footer.row_id_position().is_some();
        if commit.verb.is_delete() {
            stray.deletes_from = footer.deletes_from();
            stray.deleted_span = footer.deleted_span();
            return;
        }
        by_table.entry(commit.table_id).or_default().push(LostRows {
            snapshot: commit.snapshot,
            values: Values::of(footer, commit.table_id, model),
            stray,
        });
    })?;

    let mut doubted = BTreeMap::new();
    for rows in tables {
        let mut lost_rows = by_table.remove(&rows.id).unwrap_or_default();
        lost_rows.sort_by_key(|lost| lost.snapshot);
        let mut repeats = Repeats::among(&lost_rows);
        repeats.compare_with_each_other(is_planning);
        repeats.compare_with_later_files(&rows, listing, is_planning)?;
        for (position, path) in repeats.found {
            lost_rows[position].stray.repeated_by = Some(path);
        }
        let updates = updates(&rows, &lost, listing)?;
        doubted.insert(rows.id, DoubtedTable { rows, updates });
    }
    Ok(doubted)
}

fn updates(
    table: &TableRows,
    lost: &HashSet<TableChange>,
    listing: &Listing,
) -> Result<HashSet<FileId>> {
    let has_lost_delete = |file: &&DataFile| {
        lost.contains(&TableChange {
            table_id: table.id,
            snapshot: file.lifetime.begin,
            verb: Verb::Delete,
        })
    };
    let (ids, objects): (Vec<_>, Vec<_>) = (table.files.iter().filter(has_lost_delete))
        .filter_map(|file| Some((file.id, listed(listing, &table.path_of(file))?)))
        .unzip();
    let mut updates = HashSet::new();
    each_footer(listing, &objects, |position, footer| {
        if footer.is_some_and(|footer| footer.row_id_position().is_some()) {
            updates.insert(ids[position]);
        }
    })?;
    Ok(updates)
}

/// The rows of a stray data file.
struct LostRows<'s> {
    stray: &'s mut Stray,
    snapshot: SnapshotId,
    values: Values,
}

/// The search for a later file that may repeat each of one table's lost files.
struct Repeats<'a, 's> {
    /// By snapshot.
    lost: &'a [LostRows<'s>],
    unrepeated: Unrepeated<'a>,
    /// Positions in `lost`, each with the path of the first such file.
    found: Vec<(usize, String)>,
}

impl<'a, 's> Repeats<'a, 's> {
    fn among(lost: &'a [LostRows<'s>]) -> Self {
        Self {
            lost,
            unrepeated: Unrepeated::new(lost.iter().map(|rows| &rows.values).collect()),
            found: Vec::new(),
        }
    }

    fn count_before(&self, snapshot: SnapshotId) -> usize {
        self.lost.partition_point(|rows| rows.snapshot < snapshot)
    }

    /// The rows may have been inserted again, and lost again.
    fn compare_with_each_other(&mut self, is_planning: bool) {
        for later in self.lost.iter().filter(|rows| !rows.stray.has_row_ids) {
            let earlier = self.count_before(later.snapshot);
            let nearest = earlier.saturating_sub(most_compared(is_planning))..earlier;
            for position in self.unrepeated.repeated_by(&later.values, nearest) {
                self.unrepeated.remove(position);
                self.found.push((position, later.stray.path.clone()));
            }
        }
    }

    fn compare_with_later_files(
        &mut self,
        table: &TableRows,
        listing: &Listing,
        is_planning: bool,
    ) -> Result<()> {
        let Some(first_loss) = self.lost.first().map(|rows| rows.snapshot) else {
            return Ok(());
        };
        let model = table.model;
        let mut later = files_with_new_rows(table, first_loss, listing);
        later.truncate(most_compared(is_planning));
        let (files, objects): (Vec<_>, Vec<_>) = later.into_iter().unzip();
        each_footer(listing, &objects, |position, footer| {
            let (file, created) = (files[position], objects[position].created());
            let is_flushed = table.did(file.lifetime.begin, Verb::Flush);
            let Some(footer) =
                footer.filter(|footer| is_flushed || footer.row_id_position().is_none())
            else {
                return;
            };
            let values = Values::of(footer, table.id, model);
            let earlier = 0..self.count_before(file.lifetime.begin);
            for position in self.unrepeated.repeated_by(&values, earlier) {
                if was_written_after(model, file, created, self.lost[position].snapshot) {
                    self.unrepeated.remove(position);
                    self.found.push((position, table.path_of(file)));
                }
            }
        })
    }
}

/// Those that began after the snapshot, and are on storage.
fn files_with_new_rows<'t, 'l>(
    table: &'t TableRows,
    after: SnapshotId,
    listing: &'l Listing,
) -> Vec<(&'t DataFile, &'l Object)> {
    let mut seen = HashSet::new();
    let mut later = Vec::new();
    for file in table.files.iter() {
        let begin = file.lifetime.begin;
        let has_new_rows = seen.insert(&file.path.text)
            && !paths::is_rewritten(&file.path.text)
            && !table
                .verbs_at(begin)
                .any(|verb| matches!(verb, Verb::Merge | Verb::Rewrite));
        if has_new_rows && begin > after {
            later.extend(listed(listing, &table.path_of(file)).map(|object| (file, object)));
        }
    }
    later
}

/// A repair registers a file long after it was written.
fn was_written_after(
    model: &Model,
    file: &DataFile,
    created: DateTime<Utc>,
    snapshot: SnapshotId,
) -> bool {
    let begin = file.lifetime.begin;
    if model.is_by_repair(begin) {
        return model.time_of(snapshot).is_none_or(|time| created > time);
    }
    begin > snapshot
}

fn most_compared(is_planning: bool) -> usize {
    if is_planning {
        usize::MAX
    } else {
        MOST_COMPARED
    }
}

fn listed<'l>(listing: &'l Listing, path: &str) -> Option<&'l Object> {
    match listing.find(path) {
        Lookup::Listed(object) => Some(object),
        Lookup::Absent | Lookup::Elsewhere(_) => None,
    }
}

/// Visits each object's position in order, with its footer if that can be read.
fn each_footer(
    listing: &Listing,
    objects: &[&Object],
    mut visit: impl FnMut(usize, Option<&Footer>),
) -> Result<()> {
    let store = listing.store();
    let footers = Footer::read_all(store, objects.iter().map(|object| object.target()));
    let visiting = footers.try_fold(0, |position, footer| {
        visit(position, footer.as_ref().ok());
        std::future::ready(Ok(position + 1))
    });
    store.call().wait(visiting).map(drop)
}
