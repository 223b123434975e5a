//! From what the caller typed to the table and the snapshot that are meant.

use std::time::Duration;

use super::restore::Restore;
use super::{notes, revert};
use crate::checks::{FileDepth, Options, Outcome};
use crate::error::{Error, Result};
use crate::lake::{Lifetime, SnapshotChoice, SnapshotId, parse_time};
use crate::repair::draft::{Planned, Stop};
use crate::repair::rehearsal::faults::Faults;
use crate::repair::rows::{Dated, Lake, Table};
use crate::repair::step::{Origin, RESTORE, REVERT, Status, Step};

pub enum Rewind {
    Restore {
        table: String,
        /// `None` is for a dropped table, and means its last snapshot.
        at: Option<SnapshotChoice>,
        as_name: Option<String>,
    },
    Revert(SnapshotId),
}

pub struct RewindRequest {
    pub rewind: Rewind,
    pub confirm: bool,
    pub plan_id: Option<String>,
    /// How long a RockLake catalog's WAL must stay as it is before we take it for idle.
    pub watch: Duration,
}

impl RewindRequest {
    /// For the verify before and after the plan. The plan itself looks for the files that it needs.
    pub fn options() -> Options {
        Options {
            max_per_check: usize::MAX,
            files: Some(FileDepth::None),
            ..Options::default()
        }
    }
}

enum Work {
    Restore(Box<Restore>),
    Revert(SnapshotId),
    /// The latest snapshot did just this. DuckDB runs a Python relation again for each fetch.
    Done,
}

pub struct Intent {
    work: Work,
    pub origin: Origin,
    /// For the snapshot's `commit_extra_info`.
    pub note: String,
}

impl Intent {
    pub fn of(lake: &mut Lake, rewind: &Rewind) -> Result<Self> {
        Self::read(lake, rewind).map_err(|stop| refusal("Nothing was planned.", stop))
    }

    fn read(lake: &mut Lake, rewind: &Rewind) -> Planned<Self> {
        let latest = lake.around.history.latest;
        let mut done = notes::all(lake)?;
        done.retain(|(snapshot, _)| *snapshot == latest);
        let (name, reason, note, work) = match rewind {
            Rewind::Revert(commit) => {
                let commit = retained(lake, SnapshotChoice::Id(commit.0))?;
                (
                    REVERT,
                    format!("Takes back snapshot {commit}."),
                    notes::of_revert(commit),
                    Work::Revert(commit),
                )
            }
            Rewind::Restore { table, at, as_name } => {
                let names = lake.names()?;
                let at = at.map(|at| retained(lake, at)).transpose()?;
                let table_id = names.find_table(table, at)?;
                let just_restored = done
                    .iter()
                    .filter_map(|(_, note)| notes::restored(note))
                    .find(|own| own.0 == table_id);
                let at = match at.or(just_restored.map(|own| own.1)) {
                    Some(at) => at,
                    None => {
                        let last = lake.table(table_id)?;
                        last_snapshot_of(lake, &last, table)?
                    }
                };
                let restore = Restore::of(lake, &names, table_id, at, table, as_name.as_deref())?;
                let note = notes::of_restore(table_id, at, as_name.as_deref());
                (
                    RESTORE,
                    restore.reason(&names),
                    note,
                    Work::Restore(restore.into()),
                )
            }
        };
        let is_done = done.iter().any(|(_, own)| *own == note);
        Ok(Self {
            work: if is_done { Work::Done } else { work },
            origin: Origin {
                repair: Some(name.into()),
                action: Some(name.into()),
                check_id: None,
                reason,
            },
            note,
        })
    }

    pub fn play(&self, lake: &mut Lake) -> Planned {
        match &self.work {
            Work::Restore(restore) => restore.play(lake),
            Work::Revert(commit) => revert::play(lake, *commit),
            Work::Done => Ok(()),
        }
    }

    /// The one step of a plan that changes no row.
    pub fn nothing_to_do(&self) -> Step {
        let advice = match self.work {
            Work::Restore(_) => "The table is as it was then, so there is nothing to write.",
            Work::Revert(_) => {
                "That commit changed nothing that a query shows, so there is nothing to write."
            }
            Work::Done => "The latest snapshot has done just this.",
        };
        Step::left(Status::Skipped, self.origin.clone(), None, advice.into())
    }

    pub fn refusal(&self, stop: Stop) -> Error {
        let start = match self.work {
            Work::Revert(commit) => format!("snapshot {commit} cannot be reverted."),
            Work::Restore(_) | Work::Done => "the table cannot be restored.".into(),
        };
        refusal(&start, stop)
    }

    /// Fails if verify finds an error in the draft that the stored lake does not have.
    pub fn require_harmless(
        &self,
        before: &Outcome,
        after: &Outcome,
        appended: SnapshotId,
    ) -> Result<()> {
        let found = Faults::of(after, Some(appended));
        match found.beyond(&Faults::of(before, None)).first() {
            Some(fault) => {
                Err(self.refusal(Stop::Manual(format!("It would cause a new fault, {fault}"))))
            }
            None => Ok(()),
        }
    }
}

fn refusal(start: &str, stop: Stop) -> Error {
    match stop {
        Stop::Manual(reason) => Error::Refused(format!("{start} {reason}")),
        Stop::Failed(error) => error,
    }
}

fn retained(lake: &mut Lake, choice: SnapshotChoice) -> Planned<SnapshotId> {
    let history = &lake.around.history;
    let is_retained = |id: u64| history.retains(Lifetime::only(SnapshotId(id)));
    let (oldest, latest) = (history.oldest(), history.latest);
    let problem = match choice {
        SnapshotChoice::Latest => return Ok(latest),
        SnapshotChoice::Id(id) if id > latest.0 => {
            format!("snapshot {id} is past the latest, which is {latest}.")
        }
        SnapshotChoice::Id(id) if is_retained(id) => return Ok(SnapshotId(id)),
        SnapshotChoice::Id(id) => {
            format!("snapshot {id} has expired. The oldest that is retained is {oldest}.")
        }
        SnapshotChoice::Time(wanted) => {
            let mut snapshots = lake
                .snapshots()?
                .iter()
                .filter(|row| is_retained(row.snapshot_id));
            let time_of = |text: &Option<String>| text.as_deref().and_then(parse_time);
            match snapshots
                .rfind(|row| time_of(&row.snapshot_time).is_some_and(|time| time <= wanted))
            {
                Some(row) => return Ok(SnapshotId(row.snapshot_id)),
                None => {
                    format!("no retained snapshot is as old as {wanted}. The oldest is {oldest}.")
                }
            }
        }
    };
    Err(Error::BadArgument(problem).into())
}

fn last_snapshot_of(lake: &Lake, table: &Table, typed: &str) -> Planned<SnapshotId> {
    let problem = match lake.around.history.retained_part(table.lifetime()) {
        _ if table.is_open() => format!(
            "{typed:?} has not been dropped, so say which state is wanted with at_snapshot or at_time. rocklake_doctor.history() lists its snapshots."
        ),
        Some(span) => return Ok(span.end.previous()),
        None => format!(
            "every snapshot that had {typed:?} has expired. Restore the catalog from a backup."
        ),
    };
    Err(Error::BadArgument(problem).into())
}
