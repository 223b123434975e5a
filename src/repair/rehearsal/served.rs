//! What RockLake would list from the draft's index, against what it lists now.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::guess::Guess;
use super::harm::Harm;
use crate::catalog::entities::{DATA_FILE, DataFile};
use crate::catalog::system::DATA_FILE_INDEX;
use crate::catalog::{Catalog, Fields, Stored, key_text, paths};
use crate::error::Result;
use crate::lake::{Coverage, Lifetime, SnapshotId, TableId};
use crate::repair::fixes::Context;
use crate::repair::step::Step;
use crate::store::KeyRange;

/// An index entry as the server reads it, whether or not it agrees with its key or its row.
struct Entry {
    key: Vec<u8>,
    table_id: TableId,
    /// Its retained part.
    lifetime: Lifetime,
    /// Resolved.
    path: String,
    file: DataFile,
}

impl Entry {
    /// Whether it serves the other's path at every snapshot at which the other does.
    fn covers(&self, other: &Self) -> bool {
        self.path == other.path && self.lifetime.intersect(other.lifetime) == Some(other.lifetime)
    }
}

/// An entry with which a step starts or stops serving a file.
struct Change<'a> {
    step: &'a Step,
    entry: Entry,
}

impl Change<'_> {
    fn harm(&self, reason: String) -> Harm {
        Harm::new(&self.step.origin, reason)
    }
}

#[derive(Default)]
struct Changes<'a> {
    added: Vec<Change<'a>>,
    removed: Vec<Change<'a>>,
}

pub fn is_affected_by(steps: &[Step]) -> bool {
    let mut keys = steps.iter().filter_map(|step| step.key.as_deref());
    keys.any(|key| DATA_FILE_INDEX.matches(key))
}

/// `draft` is the catalog with `steps` laid over it.
pub fn harms(draft: &Catalog, steps: &[Step], context: &Context) -> Result<Vec<Harm>> {
    let index = Index { draft, context };
    let mut harms = index.doubled_paths(&index.changes(steps.iter()).added)?;

    let by_default = index.changes(steps.iter().filter(|step| step.is_of_default_group()));
    let mut by_table = BTreeMap::<TableId, Changes>::new();
    for change in by_default.added {
        by_table
            .entry(change.entry.table_id)
            .or_default()
            .added
            .push(change);
    }
    for change in by_default.removed {
        by_table
            .entry(change.entry.table_id)
            .or_default()
            .removed
            .push(change);
    }
    for (table_id, changes) in by_table {
        let mut entries = Vec::new();
        index.each(
            KeyRange::prefix(&DATA_FILE_INDEX.key(&[table_id.0])),
            |entry| entries.push(entry),
        )?;
        harms.extend(index.unlike_stored_rows(table_id, &changes, &entries)?);
        harms.extend(index.hidden_by_guess(&changes, &entries)?);
    }
    Ok(harms)
}

struct Index<'a> {
    draft: &'a Catalog,
    context: &'a Context,
}

impl Index<'_> {
    /// `None` if it is no index entry, or serves nothing at any retained snapshot.
    fn entry(&self, key: &[u8], value: &[u8]) -> Option<Entry> {
        let [table_id, begin, _file_id] = DATA_FILE_INDEX.ids(key)?;
        let table_id = TableId(table_id);
        let file = DataFile::from_value(value).ok()?;
        let retained = Lifetime::since(SnapshotId(
            self.draft.header.floor.min(self.draft.header.latest),
        ));
        Some(Entry {
            key: key.into(),
            table_id,
            lifetime: Lifetime::stored(begin, file.end_snapshot).intersect(retained)?,
            path: paths::resolve(&self.context.directory_of(table_id), &file),
            file,
        })
    }

    fn each(&self, range: KeyRange, mut visit: impl FnMut(Entry)) -> Result<()> {
        let mut scan = self.draft.database.scan(range)?;
        while let Some(row) = scan.next_row()? {
            if let Some(entry) = self.entry(row.key, row.value) {
                visit(entry);
            }
        }
        Ok(())
    }

    fn changes<'s>(&self, steps: impl Iterator<Item = &'s Step>) -> Changes<'s> {
        let mut changes = Changes::default();
        for step in steps {
            let entry =
                |value: &Option<Vec<u8>>| self.entry(step.key.as_deref()?, value.as_deref()?);
            let (before, after) = (entry(&step.before), entry(&step.after));
            let (serves_more, serves_less) = match (&before, &after) {
                (Some(before), Some(after)) => (!before.covers(after), !after.covers(before)),
                _ => (true, true),
            };
            if serves_more && let Some(entry) = after {
                changes.added.push(Change { step, entry });
            }
            if serves_less && let Some(entry) = before {
                changes.removed.push(Change { step, entry });
            }
        }
        changes
    }

    /// No new entry may serve a path while another does.
    fn doubled_paths(&self, added: &[Change]) -> Result<Vec<Harm>> {
        let mut harms = Vec::new();
        if added.is_empty() {
            return Ok(harms);
        }
        let new_keys: HashSet<_> = added.iter().map(|change| &change.entry.key).collect();
        let mut by_path = HashMap::<&str, Vec<&Change>>::new();
        for change in added {
            by_path.entry(&change.entry.path).or_default().push(change);
        }
        self.each(DATA_FILE_INDEX.range(), |other| {
            let Some(of_path) = by_path.get_mut(other.path.as_str()) else {
                return;
            };
            let is_doubled = |change: &mut &Change| {
                let own = &change.entry;
                // Of two new entries the first may stay. Two tables of an imported lake may share a file.
                let other_prevails = !new_keys.contains(&other.key) || (other.table_id == own.table_id && other.key < own.key);
                other_prevails && other.lifetime.intersect(own.lifetime).is_some()
            };
            for change in of_path.extract_if(.., is_doubled) {
                harms.push(change.harm(format!(
                    "RockLake already serves this file from {}, so its rows would appear twice. Look at that entry with rocklake_get().",
                    key_text(&other.key)
                )));
            }
        })?;
        Ok(harms)
    }

    /// A new entry must be a copy of a stored row, and a stored row that was served must stay so.
    fn unlike_stored_rows(
        &self,
        table_id: TableId,
        changes: &Changes,
        entries: &[Entry],
    ) -> Result<Vec<Harm>> {
        let directory = self.context.directory_of(table_id);
        let mut rows = HashMap::<String, Vec<DataFile>>::new();
        self.draft.each_readable(
            KeyRange::prefix(&DATA_FILE.key(&[table_id.0])),
            |row: DataFile| {
                rows.entry(paths::resolve(&directory, &row))
                    .or_default()
                    .push(row);
            },
        )?;
        let rows_of = |entry: &Entry| rows.get(&entry.path).map_or(&[][..], Vec::as_slice);
        let mut served = HashMap::<&str, Vec<Lifetime>>::new();
        for entry in entries {
            served.entry(&entry.path).or_default().push(entry.lifetime);
        }

        let mut harms = Vec::new();
        for change in &changes.added {
            if !rows_of(&change.entry).contains(&change.entry.file) {
                harms.push(
                    change.harm("It would serve a file that no data file row describes.".into()),
                );
            }
        }
        for change in &changes.removed {
            let entry = &change.entry;
            let still_served: Coverage = served
                .get(entry.path.as_str())
                .into_iter()
                .flatten()
                .copied()
                .collect();
            let is_hidden = |row: &DataFile| match row.lifetime().intersect(entry.lifetime) {
                Some(was_served) => !still_served.covers(was_served),
                None => false,
            };
            let is_last_trace = rows_of(entry).is_empty();
            if is_last_trace || rows_of(entry).iter().any(is_hidden) {
                harms.push(
                    change
                        .harm("No other entry serves this file, so its rows would vanish.".into()),
                );
            }
        }
        Ok(harms)
    }

    /// A new entry can make the server take a file that it lists now for an input of a merge.
    fn hidden_by_guess(&self, changes: &Changes, entries: &[Entry]) -> Result<Vec<Harm>> {
        let Some(first_added) = changes.added.first() else {
            return Ok(Vec::new());
        };
        let added: HashMap<_, _> = changes
            .added
            .iter()
            .map(|change| (&change.entry.key, change))
            .collect();
        let is_live = |entry: &&Entry| {
            entry
                .lifetime
                .contains(SnapshotId(self.draft.header.latest))
        };
        let live: Vec<_> = entries.iter().filter(is_live).collect();
        let kept: Vec<_> = live
            .iter()
            .copied()
            .filter(|entry| !added.contains_key(&entry.key))
            .collect();
        let removed = changes
            .removed
            .iter()
            .map(|change| &change.entry)
            .filter(is_live);
        let before = Guess::new(kept.iter().copied().chain(removed).map(|entry| &entry.file));
        let after = Guess::new(live.iter().map(|entry| &entry.file));

        // No other entry can hide a file that it did not hide before.
        let mut suspects = live;
        suspects.retain(|entry| {
            added.contains_key(&entry.key) || after.sums_up_earlier_files(&entry.file)
        });
        let mut harms = Vec::new();
        for Entry { file, .. } in kept {
            self.draft.call().check()?;
            let Some(hider) = suspects.iter().find(|later| after.hides(&later.file, file)) else {
                continue;
            };
            if file.record_count == 0 || before.is_hidden(file) {
                continue;
            }
            let cause = added.get(&hider.key).unwrap_or(&first_added);
            harms.push(cause.harm(format!(
                "RockLake would then take data file {} for a merge of data file {}, and hide that file's rows. Compare the two with read_parquet().",
                hider.file.data_file_id, file.data_file_id
            )));
        }
        Ok(harms)
    }
}
