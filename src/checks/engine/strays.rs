//! The listed files that no row names, each with the commit that it may have been written for.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use chrono::{DateTime, TimeDelta, Utc};

use super::model::Model;
use crate::error::Result;
use crate::files::{Claims, Listing, Lookup, Object, TableDirectories};
use crate::lake::{FileKind, FileRecord, TableChange, TableId, Verb, paths};
use crate::store::Location;
use crate::store::spill::{Memory, Sequence};

/// The longest that a commit is assumed to follow the writing of its files.
const LONGEST_TRANSACTION: TimeDelta = TimeDelta::hours(24);
/// One commit's files are started together, in no fixed order.
const SAME_WRITE: TimeDelta = TimeDelta::seconds(5);
/// Beside a busy writer, a file this new may belong to a commit that is under way.
const IN_FLIGHT: TimeDelta = TimeDelta::hours(1);

pub struct Stray {
    pub path: String,
    pub size: u64,
    /// The same wherever the data root is mounted.
    pub identity: u64,
    /// The newest table whose directory it lies in.
    pub table_id: Option<TableId>,
    /// The first commit after it was made that added such a file to a table of its directory.
    pub next_commit: Option<TableChange>,
    /// Whether it was started together with that commit's registered files, by a writer that can lose some.
    pub is_beside_commit: bool,
    /// Whether a commit that is under way may still register it.
    pub is_in_flight: bool,
    /// By its footer. Only counted if a commit may have lost it.
    pub rows: Option<u64>,
    pub created: DateTime<Utc>,
    /// For a delete file, the path of its data file, if its footer shows it.
    pub deletes_from: Option<String>,
    /// For a delete file, its lowest and highest position.
    pub deleted_span: Option<RangeInclusive<u64>>,
    /// It keeps its row ids in a column, as the new rows of an UPDATE do.
    pub has_row_ids: bool,
    /// The path of a later file that may hold the same rows.
    pub repeated_by: Option<String>,
}

/// What the search learns that tells strays from files that are merely named in another way.
pub(super) struct NamedFiles {
    /// The names of files whose place is not known. An object of such a name is not a stray.
    unplaced: HashSet<String>,
    /// The table of the last data file, and where its row ids end.
    row_ids_end: (Option<TableId>, Option<u64>),
    /// When each file was made, in microseconds, of the commits that may have had more.
    written: Sequence<(TableChange, i64)>,
}

impl NamedFiles {
    pub fn new(memory: &Memory) -> Self {
        Self {
            unplaced: HashSet::new(),
            row_ids_end: (None, None),
            written: Sequence::new(memory),
        }
    }

    pub fn note_unplaced(&mut self, path: &str) {
        self.unplaced.insert(paths::file_name(path).to_owned());
    }

    pub fn note_listed(&mut self, record: &FileRecord, object: &Object) {
        object.mark();
        let commit = TableChange {
            table_id: record.table_id.unwrap_or(TableId::NONE),
            snapshot: record.lifetime.begin,
            verb: if record.kind == FileKind::Data {
                Verb::Insert
            } else {
                Verb::Delete
            },
        };
        if record.kind == FileKind::Data && self.is_all_of_its_commit(record) {
            return;
        }
        self.written
            .push(&(commit, object.created().timestamp_micros()));
    }

    /// RockLake first skips as many row ids as the client inserted, and then numbers the one file that it keeps.
    fn is_all_of_its_commit(&mut self, file: &FileRecord) -> bool {
        let (table_id, previous_end) = self.row_ids_end;
        let previous_end = if table_id == file.table_id {
            previous_end
        } else {
            Some(0)
        };
        self.row_ids_end = (
            file.table_id,
            file.row_id_start
                .and_then(|start| start.checked_add(file.rows)),
        );
        let skipped = file
            .row_id_start
            .zip(previous_end)
            .and_then(|(start, end)| start.checked_sub(end));
        file.rows > 0 && skipped == Some(file.rows)
    }

    /// Notes which of the strays were started together with the files that their commit has registered.
    fn compare_with_commits(&self, strays: &mut [Stray]) {
        let commits = strays.iter().filter_map(|stray| stray.next_commit);
        let mut started: HashMap<_, Option<i64>> = commits.map(|commit| (commit, None)).collect();
        for (commit, time) in self.written.read() {
            if let Some(first) = started.get_mut(&commit) {
                *first = Some(first.map_or(time, |first| first.min(time)));
            }
        }
        for stray in strays {
            let started = stray.next_commit.and_then(|commit| started[&commit]);
            let latest_start = (stray.created + SAME_WRITE).timestamp_micros();
            stray.is_beside_commit = started.is_some_and(|started| started <= latest_start);
        }
    }

    /// Must be called after every table was looked up in the listing.
    pub fn strays(
        &self,
        listing: &Listing,
        catalog: Option<&Location>,
        model: &Model,
        call_started: DateTime<Utc>,
    ) -> Result<Vec<Stray>> {
        // DuckLake's own clean-up removes these.
        for scheduled in &model.rows.scheduled_files {
            if let Lookup::Listed(object) =
                listing.find(&scheduled.path.resolve(listing.data_path()))
            {
                object.mark();
            }
        }
        let unnamed: Vec<_> = listing
            .unmarked(catalog)
            .filter(|object| !self.unplaced.contains(object.name()))
            .collect();
        if unnamed.is_empty() {
            return Ok(Vec::new());
        }
        let mut claims = Claims::default();
        claims.search(listing)?;
        let directories = TableDirectories::new(listing, &model.names);

        let in_flight_since = if model.is_busy {
            call_started - IN_FLIGHT
        } else {
            call_started
        };
        let mut timelines = Timelines {
            model,
            by_table: HashMap::new(),
        };
        let mut strays = Vec::new();
        for object in unnamed
            .into_iter()
            .filter(|object| claims.owner_of(object).is_none())
        {
            let tables = directories.tables_of(object);
            let next_commit = timelines.next_commit(object, tables);

            strays.push(Stray {
                path: listing.location(object).to_string(),
                size: object.size,
                identity: listing.identity(object.path.as_ref()),
                table_id: tables.last().copied(),
                next_commit,
                is_beside_commit: false,
                rows: None,
                created: object.created(),
                deletes_from: None,
                deleted_span: None,
                has_row_ids: false,
                repeated_by: None,
                is_in_flight: object.modified >= in_flight_since,
            });
        }
        // A file beside a commit that was stored whole is that of a transaction which failed.
        if !model.history.has_only_ducklake_commits {
            self.compare_with_commits(&mut strays);
        }
        Ok(strays)
    }
}

type TimedCommit = (DateTime<Utc>, TableChange);

/// For each table, the commits that write data files and those that write delete files, by time.
struct Timelines<'a> {
    model: &'a Model,
    by_table: HashMap<(TableId, Verb), Vec<TimedCommit>>,
}

impl Timelines<'_> {
    fn next_commit(&mut self, object: &Object, tables: &[TableId]) -> Option<TableChange> {
        if paths::is_rewritten(object.name()) {
            return None;
        }
        let created = object.created();
        let verb = if object.holds_deletes() {
            Verb::Delete
        } else {
            Verb::Insert
        };
        let mut candidates = Vec::new();
        for &table_id in tables {
            let timeline = self
                .by_table
                .entry((table_id, verb))
                .or_insert_with(|| timeline(self.model, table_id, verb));
            let earlier = timeline.partition_point(|(time, _)| *time < created);
            candidates.extend(timeline.get(earlier).copied());
        }
        let (time, commit) = candidates.into_iter().min()?;
        (time - created <= LONGEST_TRANSACTION).then_some(commit)
    }
}

fn timeline(model: &Model, table_id: TableId, verb: Verb) -> Vec<TimedCommit> {
    let mut timeline = Vec::new();
    for &change in model.changes().of_table(table_id) {
        // A merge writes data files too, and they hold nothing that its inputs do not.
        let writes_such_files =
            change.verb == verb || (verb == Verb::Insert && change.verb.is_maintenance());
        if writes_such_files
            && let Some(time) = model
                .snapshot(change.snapshot)
                .and_then(|snapshot| snapshot.time)
        {
            timeline.push((time, change));
        }
    }
    timeline.sort_unstable();
    timeline
}
