//! What a baseline holds. People keep it in files, so every later release must still read this format.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::known::PastRepair;
use crate::checks::engine::Outline;
use crate::checks::{Finding, Outcome, Priority};
use crate::error::{Error, Result};
use crate::lake::Snapshot;

pub(super) const FORMAT: u64 = 1;
/// The member that tells a baseline from other JSON, and holds its format.
pub(super) const FORMAT_MEMBER: &str = "rocklake_baseline";
const MOST_UUIDS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    #[serde(rename = "rocklake_baseline")]
    format: u64,
    pub taken_at: DateTime<Utc>,
    /// Its address, without secrets. A catalog that has moved is recognised by `uuids` and `commits`.
    pub(super) catalog: String,
    /// Of its oldest schemas and tables.
    pub(super) uuids: Vec<String>,
    pub(super) latest_snapshot: u64,
    /// The last commit, and then ever fewer of the older ones.
    pub(super) commits: Vec<Commit>,
    /// The ids of the repairs that it had had.
    pub(super) repairs: Vec<String>,
    pub(super) findings: Vec<Accepted>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Commit {
    pub snapshot_id: u64,
    pub time: Option<DateTime<Utc>>,
    pub schema_version: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Accepted {
    pub fingerprint: String,
    /// These two are for whoever reviews the file.
    check_id: String,
    table: Option<String>,
    pub priority: Priority,
    pub occurrences: u64,
    pub files: usize,
    pub rows_affected: Option<u64>,
    pub first_snapshot: Option<u64>,
}

impl Baseline {
    pub fn of(outcome: &Outcome, repairs: &[PastRepair]) -> Result<Self> {
        let (Some(outline), Some(history), Some(_)) =
            (&outcome.outline, &outcome.history, &outcome.vitals)
        else {
            return Err(Error::Damaged(format!(
                "part of {} cannot be read, so it cannot serve as a baseline. rocklake_verify() says why.",
                outcome.location
            )));
        };
        let mut repairs: Vec<_> = repairs.iter().map(|repair| repair.id.clone()).collect();
        repairs.dedup();
        let accepted = |finding| Accepted::of(finding, outline);
        Ok(Self {
            format: FORMAT,
            taken_at: Utc::now(),
            catalog: outcome.location.clone(),
            uuids: uuids(outline).take(MOST_UUIDS).map(str::to_owned).collect(),
            latest_snapshot: history.latest.0,
            commits: thinned(&outline.snapshots).map(Commit::of).collect(),
            repairs,
            findings: outcome.findings.iter().map(accepted).collect(),
        })
    }

    pub fn to_json(&self) -> Result<serde_json::Value> {
        serde_json::to_value(self).map_err(|cause| Error::internal(cause))
    }
}

pub(super) fn uuids(outline: &Outline) -> impl Iterator<Item = &str> {
    let schemas = outline.names.schemas.iter().map(|schema| &schema.uuid);
    let tables = outline.names.tables.iter().map(|table| &table.uuid);
    let all = schemas.chain(tables).flatten().map(String::as_str);
    all.filter(|uuid| !uuid.is_empty())
}

/// The last, those 1, 2, 4, 8 and so on before it, and the first.
fn thinned(snapshots: &[Snapshot]) -> impl Iterator<Item = &Snapshot> {
    let is_kept = |age: usize| age == 0 || age.is_power_of_two() || age + 1 == snapshots.len();
    let newest_first = snapshots.iter().rev().enumerate();
    newest_first.filter_map(move |(age, snapshot)| is_kept(age).then_some(snapshot))
}

impl Commit {
    fn of(snapshot: &Snapshot) -> Self {
        Self {
            snapshot_id: snapshot.id.0,
            time: snapshot.time,
            schema_version: snapshot.schema_version,
        }
    }

    /// Another commit can reuse the id, but not the time. A copy to SQL keeps only its microseconds.
    pub fn is(&self, snapshot: &Snapshot) -> bool {
        match (self.time, snapshot.time) {
            (Some(own), Some(other)) => own.timestamp_micros() == other.timestamp_micros(),
            _ => self.schema_version == snapshot.schema_version,
        }
    }
}

impl Accepted {
    fn of(finding: &Finding, outline: &Outline) -> Self {
        Self {
            fingerprint: finding.fingerprint(),
            check_id: finding.check.id.into(),
            table: finding.table_id.map(|id| outline.names.label(id)),
            priority: finding.priority,
            occurrences: finding.occurrences,
            files: finding.paths().count(),
            rows_affected: finding.rows_affected,
            first_snapshot: finding.span.map(|span| span.begin.0),
        }
    }
}
