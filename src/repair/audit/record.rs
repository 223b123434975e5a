//! An audit entry: RockLake's own JSON, with one more member that holds everything an undo needs.

use std::collections::HashSet;
use std::sync::Arc;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::steps::{self, RecordedStep, RecordedSteps};
use crate::error::{Error, Result};
use crate::lake::{REPAIR_AUTHOR, SnapshotId};
use crate::repair::step::{Origin, Report, Step};

/// The entry holds its steps. Every release reads this, so it is written wherever they fit.
const WHOLE_FORMAT: u32 = 1;
/// The steps are in parts beside the entry.
pub(super) const PARTS_FORMAT: u32 = 2;
/// The name of a part is the repair id, this, and its number.
pub(super) const PART_SEPARATOR: char = '/';
/// Of an entry with parts.
const MOST_REASONS: usize = 100;

/// The members that RockLake requires. It ignores ours.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub snapshot_id: u64,
    pub committed_at: String,
    pub committed_by: String,
    pub changes: Vec<EntryChange>,
}

#[derive(Serialize, Deserialize)]
pub struct EntryChange {
    pub change_type: String,
    pub detail: Option<String>,
}

#[derive(Serialize)]
struct EntryWithRecord<'a> {
    #[serde(flatten)]
    entry: Entry,
    rocklake_doctor: &'a Record,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub repair_id: String,
    pub plan_id: String,
    /// The repair that this entry undid.
    pub undoes: Option<String>,
    /// The SlateDB checkpoint of the state before. Empty for a plain DuckLake.
    pub checkpoint_id: String,
    /// With parts, only the first of them.
    origins: Vec<Origin>,
    steps: Vec<RecordedStep>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part_count: Option<usize>,
    /// The JSON of each.
    #[serde(skip)]
    pub(super) parts: Vec<String>,
}

impl Record {
    pub fn new(
        repair_id: String,
        plan_id: String,
        undoes: Option<String>,
        checkpoint_id: String,
        steps: &[Step],
    ) -> Result<Self> {
        let mut record = Self {
            format: WHOLE_FORMAT,
            repair_id,
            plan_id,
            undoes,
            checkpoint_id,
            origins: Vec::new(),
            steps: Vec::new(),
            part_count: None,
            parts: Vec::new(),
        };
        let parts = steps::split(steps);
        if parts.len() == 1 {
            let whole = RecordedSteps::of(steps);
            (record.origins, record.steps) = (whole.origins, whole.steps);
            return Ok(record);
        }
        record.format = PARTS_FORMAT;
        record.origins = first_origins(steps);
        record.part_count = Some(parts.len());
        for part in parts {
            record.parts.push(RecordedSteps::of(part).pack()?);
        }
        Ok(record)
    }

    /// The name and the JSON of the entry, and then of each part.
    pub fn to_stored(&self, snapshot: SnapshotId) -> Result<Vec<(String, String)>> {
        let change_type = match self.undoes {
            Some(_) => "undo_repair",
            None => "repair",
        };
        let changes = self.origins.iter().map(|origin| EntryChange {
            change_type: change_type.into(),
            detail: Some(origin.reason.clone()),
        });
        let whole = EntryWithRecord {
            entry: Entry {
                snapshot_id: snapshot.0,
                committed_at: Utc::now().to_rfc3339(),
                committed_by: REPAIR_AUTHOR.into(),
                changes: changes.collect(),
            },
            rocklake_doctor: self,
        };
        let json = serde_json::to_string(&whole).map_err(|cause| Error::internal(cause))?;
        let mut stored = vec![(self.repair_id.clone(), json)];
        for (number, part) in self.parts.iter().enumerate() {
            let name = format!("{}{PART_SEPARATOR}{number:08}", self.repair_id);
            stored.push((name, part.clone()));
        }
        Ok(stored)
    }

    /// Unpacks one part at a time.
    pub fn each_step(&self, mut visit: impl FnMut(Step)) -> Result<()> {
        let damaged = |problem: &str| {
            Error::Damaged(format!(
                "the audit entry of repair {} {problem}. Restore the catalog from a backup instead.",
                self.repair_id
            ))
        };
        let part_count = self.part_count.unwrap_or(0);
        if self.parts.len() != part_count {
            let found = self.parts.len();
            return Err(damaged(&format!("has {found} of its {part_count} parts")));
        }
        let own = steps::decode(&self.origins, &self.steps);
        let of_parts = self.parts.iter().map(|part| {
            let part = RecordedSteps::unpack(part)?;
            steps::decode(&part.origins, &part.steps)
        });
        for decoded in [own].into_iter().chain(of_parts) {
            let decoded = decoded.ok_or_else(|| damaged("does not decode"))?;
            decoded.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        self.each_step(|step| steps.push(step))?;
        Ok(steps)
    }

    /// The answer to a call that asks for this again.
    pub fn already_done(&self) -> Result<Report> {
        let advice = format!("This was already done, as {}.", self.repair_id);
        let steps = self.steps()?.into_iter().map(|step| step.skipped(&advice));
        Ok(Report {
            steps: steps.collect(),
            plan_id: self.plan_id.clone(),
            repair_id: Some(self.repair_id.clone()),
            errors_before: None,
            errors_after: None,
        })
    }
}

fn first_origins(steps: &[Step]) -> Vec<Origin> {
    let mut seen = HashSet::new();
    let origins = steps.iter().map(|step| &step.origin);
    let distinct = origins.filter(|origin| seen.insert(Arc::as_ptr(origin)));
    let first = distinct.take(MOST_REASONS);
    first.map(|origin| (**origin).clone()).collect()
}
