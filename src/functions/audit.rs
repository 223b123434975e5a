//! `rocklake_audit`: the repairs and excisions that a catalog records.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::repair::{key_of, values_of};
use super::source::{self, CATALOG, CHECKPOINT, LAKE, Opened, STORAGE};
use crate::catalog::system::{EXCISION, Excision};
use crate::catalog::{Fields, Stored, key_text, parse_time};
use crate::duck::Type::{Int, Json, Text, Time};
use crate::duck::{Columns, Function, Request, Rows, cells};
use crate::error::Result;
use crate::repair::audit::{self, Content, Entry, Record, StoredEntry};
use crate::repair::{Step, plain};
use crate::store::OwnedRow;

pub static FUNCTION: Function = Function {
    name: "rocklake_audit",
    summary: "Lists the repairs, undos and excisions that a catalog records, oldest first.",
    positional: None,
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT],
    columns: Columns::Fixed(&[
        ("kind", Text),
        ("repair_id", Text),
        ("time", Time),
        ("author", Text),
        ("snapshot_id", Int),
        ("keys_changed", Int),
        ("details", Json),
        ("plan_id", Text),
        ("undoes", Text),
        ("undone_by", Text),
        ("checkpoint_id", Text),
        ("format_version", Int),
        ("key", Text),
        ("error", Text),
    ]),
    run,
};

#[derive(Default)]
struct Line<'a> {
    seq: u64,
    kind: &'a str,
    key: &'a [u8],
    time: Option<DateTime<Utc>>,
    author: Option<String>,
    snapshot_id: Option<u64>,
    keys_changed: Option<u64>,
    /// JSON.
    details: Option<String>,
    record: Option<&'a Record>,
    error: Option<String>,
}

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let opened = source::either(request)?.open(request.call)?;
    let (entries, system_rows) = match &opened {
        Opened::RockLake(catalog) => (audit::entries(catalog)?, &catalog.header.rows[..]),
        Opened::DuckLake(metadata) => (plain::audit::entries(metadata)?, &[][..]),
    };
    let has_keys = matches!(opened, Opened::RockLake(_));
    let excisions = system_rows
        .iter()
        .filter(|row| row.key.starts_with(EXCISION.prefix));
    let mut lines: Vec<_> = entries
        .iter()
        .map(of_entry)
        .chain(excisions.map(of_excision))
        .collect();
    lines.sort_by_key(|line| line.seq);
    let wants_details = rows.wants("details");
    lines.into_iter().try_for_each(|mut line| {
        request.call.check()?;
        line.add_steps(wants_details);
        let record = line.record;
        let undo = record.and_then(|record| audit::undo_of(&entries, &record.repair_id));
        rows.push(cells![
            line.kind,
            record.map(|record| &record.repair_id),
            line.time,
            line.author,
            line.snapshot_id,
            line.keys_changed,
            line.details,
            record.map(|record| &record.plan_id),
            record.and_then(|record| record.undoes.as_ref()),
            undo.map(|undo| &undo.repair_id),
            record
                .filter(|_| has_keys)
                .map(|record| &record.checkpoint_id),
            record.map(|record| record.format),
            has_keys.then(|| key_text(line.key)),
            line.error,
        ])
    })
}

fn of_entry(stored: &StoredEntry) -> Line<'_> {
    let mut line = Line {
        seq: stored.seq,
        kind: "other",
        key: &stored.key,
        ..Line::default()
    };
    match &stored.content {
        Content::Ours(entry, record) => {
            line.add_entry(entry);
            line.add_record(record);
        }
        Content::OursUnreadable(entry, problem) => {
            line.add_entry(entry);
            line.kind = "repair";
            line.error = Some(problem.clone());
        }
        Content::Foreign(entry) => {
            line.add_entry(entry);
            line.details = Some(json!(entry.changes).to_string());
        }
        Content::Unreadable(problem) => line.error = Some(problem.clone()),
    }
    line
}

impl<'a> Line<'a> {
    fn add_entry(&mut self, entry: &Entry) {
        self.time = parse_time(&entry.committed_at);
        self.author = Some(entry.committed_by.clone());
        self.snapshot_id = Some(entry.snapshot_id);
    }

    fn add_record(&mut self, record: &'a Record) {
        self.kind = match record.undoes {
            Some(_) => "undo",
            None => "repair",
        };
        self.record = Some(record);
    }

    /// As JSON, the steps of a large repair take a hundred megabytes.
    fn add_steps(&mut self, wants_details: bool) {
        let Some(record) = self.record else {
            return;
        };
        let (mut count, mut details) = (0, String::from("["));
        let outcome = record.each_step(|step| {
            if wants_details {
                details += if count == 0 { "" } else { "," };
                details += &step_json(&step).to_string();
            }
            count += 1;
        });
        match outcome {
            Ok(()) => {
                self.keys_changed = Some(count);
                self.details = Some(details + "]");
            }
            Err(error) => self.error = Some(error.to_string()),
        }
    }
}

fn step_json(step: &Step) -> Value {
    let (before, after) = values_of(step);
    json!({
        "repair": step.origin.repair,
        "action": step.origin.action,
        "check_id": step.origin.check_id,
        "key": key_of(step),
        "before": before,
        "after": after,
        "reason": step.origin.reason,
    })
}

fn of_excision(row: &OwnedRow) -> Line<'_> {
    let line = Line {
        seq: row.seq,
        kind: "excision",
        key: &row.key,
        ..Line::default()
    };
    match Excision::from_value(&row.value) {
        Ok(record) => Line {
            time: record
                .timestamp_millis
                .try_into()
                .ok()
                .and_then(DateTime::from_timestamp_millis),
            snapshot_id: Some(record.before_snapshot),
            keys_changed: Some(record.keys_deleted),
            details: Some(Value::from(record.to_json()).to_string()),
            author: Some(record.operator),
            ..line
        },
        Err(problem) => Line {
            error: Some(problem),
            ..line
        },
    }
}
