//! Audit entries: RockLake's own JSON, with one more member that holds everything an undo needs.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::step::{Origin, Report, Status, Step};
use crate::catalog::system::AUDIT;
use crate::catalog::{Catalog, enveloped, payload};
use crate::error::{Error, Result};
use crate::lake::{REPAIR_AUTHOR, SnapshotId};
use crate::store::write::Change;

/// The version of [`Record`]. Every later release must still read this one.
pub const FORMAT: u32 = 1;

/// RockLake requires the first four members and ignores the last.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub snapshot_id: u64,
    pub committed_at: String,
    pub committed_by: String,
    pub changes: Vec<EntryChange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rocklake_doctor: Option<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
pub struct EntryChange {
    pub change_type: String,
    pub detail: Option<String>,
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
    origins: Vec<Origin>,
    steps: Vec<RecordedStep>,
}

#[derive(Serialize, Deserialize)]
struct RecordedStep {
    /// A position in `origins`.
    origin: usize,
    /// Hex.
    key: Option<String>,
    object: Option<String>,
    /// Base64, or null where the key does not exist. These names are redacted wherever an entry is shown.
    before_image: Option<String>,
    after_image: Option<String>,
}

impl Record {
    pub(super) fn new(
        repair_id: String,
        plan_id: String,
        undoes: Option<String>,
        checkpoint_id: String,
        steps: &[Step],
    ) -> Self {
        let mut origins = Vec::new();
        let mut positions = HashMap::new();
        let mut recorded = Vec::new();
        for step in steps {
            let origin = *positions
                .entry(Arc::as_ptr(&step.origin))
                .or_insert_with(|| {
                    origins.push((*step.origin).clone());
                    origins.len() - 1
                });
            recorded.push(RecordedStep {
                origin,
                key: step.key.as_ref().map(hex::encode),
                object: step.object.clone(),
                before_image: step.before.as_ref().map(|image| STANDARD.encode(image)),
                after_image: step.after.as_ref().map(|image| STANDARD.encode(image)),
            });
        }
        Self {
            format: FORMAT,
            repair_id,
            plan_id,
            undoes,
            checkpoint_id,
            origins,
            steps: recorded,
        }
    }

    pub(super) fn into_change(self, snapshot: SnapshotId) -> Result<Change> {
        let key = key(snapshot, &self.repair_id);
        Ok((key, Some(enveloped(self.into_json(snapshot)?.as_bytes()))))
    }

    pub(super) fn into_json(self, snapshot: SnapshotId) -> Result<String> {
        let internal = |cause: serde_json::Error| Error::internal(cause);
        let change_type = match self.undoes {
            Some(_) => "undo_repair",
            None => "repair",
        };
        let changes = self.origins.iter().map(|origin| EntryChange {
            change_type: change_type.into(),
            detail: Some(origin.reason.clone()),
        });
        let entry = Entry {
            snapshot_id: snapshot.0,
            committed_at: Utc::now().to_rfc3339(),
            committed_by: REPAIR_AUTHOR.into(),
            changes: changes.collect(),
            rocklake_doctor: Some(serde_json::to_value(&self).map_err(internal)?),
        };
        serde_json::to_string(&entry).map_err(internal)
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        let origins: Vec<_> = self.origins.iter().cloned().map(Arc::new).collect();
        let decode = |step: &RecordedStep| {
            step.decode(&origins).ok_or_else(|| {
                Error::Damaged(format!(
                    "the audit entry of repair {} does not decode. Restore the catalog from a backup instead.",
                    self.repair_id
                ))
            })
        };
        self.steps.iter().map(decode).collect()
    }

    /// The answer to a call that asks for this again.
    pub(super) fn already_done(&self) -> Result<Report> {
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

impl RecordedStep {
    /// `None` if it is damaged.
    fn decode(&self, origins: &[Arc<Origin>]) -> Option<Step> {
        let mut step = Step::proposed(origins.get(self.origin)?.clone());
        step.status = Status::Applied;
        step.object = self.object.clone();
        if let Some(key) = self.key.as_ref().filter(|key| !key.is_empty()) {
            step.key = Some(hex::decode(key).ok()?);
        }
        if let Some(image) = &self.before_image {
            step.before = Some(STANDARD.decode(image).ok()?);
        }
        if let Some(image) = &self.after_image {
            step.after = Some(STANDARD.decode(image).ok()?);
        }
        Some(step)
    }
}

/// The repair id ends it, so that no entry overwrites another of the same snapshot.
pub(super) fn key(snapshot: SnapshotId, repair_id: &str) -> Vec<u8> {
    [&AUDIT.key(&[snapshot.0]), repair_id.as_bytes()].concat()
}

pub struct StoredEntry {
    pub key: Vec<u8>,
    pub seq: u64,
    pub content: Content,
}

pub enum Content {
    /// A repair or an undo.
    Ours(Entry, Record),
    /// One of those, with the reason why its record cannot be read.
    OursUnreadable(Entry, String),
    /// Written by another program.
    Foreign(Entry),
    Unreadable(String),
}

impl Content {
    fn parse(value: &[u8]) -> Self {
        payload(value).map_or_else(Self::Unreadable, Self::of_json)
    }

    /// The parser's errors can quote the entry, which holds whole rows, so they are left out.
    pub(super) fn of_json(json: &[u8]) -> Self {
        let Ok(mut entry) = serde_json::from_slice::<Entry>(json) else {
            return Self::Unreadable("it is not an audit entry".into());
        };
        let Some(record) = entry.rocklake_doctor.take() else {
            return Self::Foreign(entry);
        };
        if let Some(format) = record["format"].as_u64()
            && format > u64::from(FORMAT)
        {
            let problem = format!("it has format {format}, from a later rocklake_doctor");
            return Self::OursUnreadable(entry, problem);
        }
        match serde_json::from_value(record) {
            Ok(record) => Self::Ours(entry, record),
            Err(_) => Self::OursUnreadable(entry, "its repair record does not decode".into()),
        }
    }
}

impl StoredEntry {
    pub fn record(&self) -> Option<&Record> {
        match &self.content {
            Content::Ours(_, record) => Some(record),
            _ => None,
        }
    }

    /// By its key, which holds the id even if the record cannot be read.
    pub(super) fn has_id(&self, repair_id: &str) -> bool {
        let after_snapshot_id = AUDIT.prefix.len() + size_of::<u64>();
        self.key.get(after_snapshot_id..) == Some(repair_id.as_bytes())
    }
}

/// Oldest first.
pub fn entries(catalog: &Catalog) -> Result<Vec<StoredEntry>> {
    let mut entries = Vec::new();
    let mut scan = catalog.database.scan(AUDIT.range())?;
    while let Some(row) = scan.next_row()? {
        entries.push(StoredEntry {
            key: row.key.into(),
            seq: row.seq,
            content: Content::parse(row.value),
        });
    }
    entries.sort_by_key(|entry| entry.seq);
    Ok(entries)
}

/// The entry that undid this repair.
pub fn undo_of<'a>(entries: &'a [StoredEntry], repair_id: &str) -> Option<&'a Record> {
    let mut records = entries.iter().filter_map(StoredEntry::record);
    records.find(|record| record.undoes.as_deref() == Some(repair_id))
}
