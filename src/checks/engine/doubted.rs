//! What footers say about the tables that have lost a commit, and about the strays that may belong to it.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::model::Model;
use super::report::LostCommit;
use super::strays::Stray;
use super::table::TableRows;
use crate::error::Result;
use crate::files::{Bounds, Footer, Listing, Lookup, Object, ValueKind};
use crate::lake::{ColumnId, DataFile, FileId, SnapshotId, TableChange, TableId, Verb, paths};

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
        compare_with_each_other(&mut lost_rows, is_planning);
        compare_with_later_files(&mut lost_rows, &rows, listing, is_planning)?;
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

impl LostRows<'_> {
    fn compare_with(&mut self, later: &Values, path: &str) {
        if self.stray.repeated_by.is_none() && self.values.may_be_repeated_by(later) {
            self.stray.repeated_by = Some(path.into());
        }
    }
}

/// The rows may have been inserted again, and lost again.
fn compare_with_each_other(lost: &mut [LostRows], is_planning: bool) {
    lost.sort_by_key(|rows| rows.snapshot);
    for position in 1..lost.len() {
        let (earlier, from_here) = lost.split_at_mut(position);
        let later = &from_here[0];
        if later.stray.has_row_ids {
            continue;
        }
        let of_earlier_commits = earlier.partition_point(|rows| rows.snapshot < later.snapshot);
        let nearest_first = earlier[..of_earlier_commits].iter_mut().rev();
        for rows in nearest_first.take(most_compared(is_planning)) {
            rows.compare_with(&later.values, &later.stray.path);
        }
    }
}

fn compare_with_later_files(
    lost: &mut [LostRows],
    table: &TableRows,
    listing: &Listing,
    is_planning: bool,
) -> Result<()> {
    let Some(first_loss) = lost.first().map(|rows| rows.snapshot) else {
        return Ok(());
    };
    let model = table.model;
    let mut seen = HashSet::new();
    let mut later = Vec::new();
    for file in table.files.iter() {
        let begin = file.lifetime.begin;
        let has_new_rows = seen.insert(&file.path.text)
            && !paths::is_rewritten(&file.path.text)
            && !table
                .verbs_at(begin)
                .any(|verb| matches!(verb, Verb::Merge | Verb::Rewrite));
        if has_new_rows && begin > first_loss {
            later.extend(listed(listing, &table.path_of(file)).map(|object| (file, object)));
        }
    }
    later.truncate(most_compared(is_planning));
    let (files, objects): (Vec<_>, Vec<_>) = later.into_iter().unzip();
    each_footer(listing, &objects, |position, footer| {
        let (file, created) = (files[position], objects[position].created());
        let is_flushed = table.did(file.lifetime.begin, Verb::Flush);
        let Some(footer) = footer.filter(|footer| is_flushed || footer.row_id_position().is_none())
        else {
            return;
        };
        let (values, path) = (Values::of(footer, table.id, model), table.path_of(file));
        for rows in lost.iter_mut() {
            if was_written_after(model, file, created, rows.snapshot) {
                rows.compare_with(&values, &path);
            }
        }
    })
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

/// What a footer shows of a file's values.
struct Values {
    rows: u64,
    /// Of the columns that have both bounds.
    bounds: BTreeMap<ColumnId, (ValueKind, Bounds<'static>)>,
}

impl Values {
    fn of(footer: &Footer, table_id: TableId, model: &Model) -> Self {
        let mut bounds = BTreeMap::new();
        for (position, field_id) in footer.fields() {
            let versions = field_id.map(|id| model.column_versions(table_id, ColumnId(id)));
            if let Some(column) = versions.and_then(<[_]>::last)
                && let Some(kind) = ValueKind::of(&column.data_type)
            {
                let outer = footer.facts(position, Some(kind)).outer;
                if outer.min.is_some() && outer.max.is_some() {
                    bounds.insert(column.id, (kind, outer));
                }
            }
        }
        Self {
            rows: footer.rows(),
            bounds,
        }
    }

    /// Whether the later file may hold all of these rows, or nothing but some of them, or the same with a new time.
    fn may_be_repeated_by(&self, later: &Self) -> bool {
        let (mut shared, mut has_same_range) = (0, false);
        let (mut is_within, mut is_around) = (true, true);
        let mut differs_only_in_time = self.rows == later.rows;
        for (id, (kind, own)) in &self.bounds {
            let Some((_, other)) = later.bounds.get(id) else {
                continue;
            };
            shared += 1;
            is_within &= !own.reaches_outside(other);
            is_around &= !other.reaches_outside(own);
            has_same_range |= own == other && own.min != own.max;
            differs_only_in_time &= own == other || matches!(kind, ValueKind::Timestamp { .. });
        }
        if shared == 0 {
            return self.rows == later.rows;
        }
        is_within || is_around || (differs_only_in_time && has_same_range)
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
