//! Every counter against the ids that it has issued.

use serde_json::json;

use super::stage::{OwnRule, OwnStage, Stored};
use crate::catalog::system::{
    ExtensionRow, NEXT_CATALOG_ID, NEXT_CHECKPOINT_ID, NEXT_EXCISION_ID, NEXT_FILE_ID,
    NEXT_SNAPSHOT_ID,
};
use crate::catalog::{Entity, Slot, Stored as _};
use crate::checks::engine::*;
use crate::rocklake::defects::LOSSY_IMPORT;
use crate::rocklake::keys::{numbers_in, row_at};
use crate::text::clipped;

pub static RULES: &[OwnRule] = &[
    Rule(&COUNTER_MISSING, OwnStage::Totals(counters_are_stored)),
    Rule(&COUNTER_BEHIND, OwnStage::Totals(counters_are_ahead)),
    Rule(
        &COUNTER_BEHIND,
        OwnStage::Definitions(extension_markers_are_ahead),
    ),
];

const COUNTERS: Check = Check {
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::CounterConsistency)
};

static COUNTER_MISSING: Check = Check {
    id: "counter_missing",
    rule: "The snapshot, catalog and file counters exist and decode.",
    impact: "RockLake refuses the catalog, or starts every id again at 1 and overwrites what is there.",
    example: "The key of `next_file_id` is absent.",
    repair: Some((Group::Counters, "advance_counter")),
    reach: Reach::Lake,
    ..COUNTERS
};

fn counters_are_stored(totals: &Totals, stored: &Stored, report: &mut Report) -> usize {
    let counters = Counter::all(totals, stored);
    for counter in counters.iter().filter(|counter| counter.is_required) {
        let name = counter.name();
        let message = match &counter.slot {
            Slot::Absent => format!(
                "The counter {name} is missing. It must be at least {}.",
                counter.safe_value
            ),
            Slot::Undecodable(problem) => format!("The counter {name} does not decode: {problem}."),
            Slot::Number(_) => continue,
        };
        report.add(counter.raised(COUNTER_MISSING.found(message), totals.model));
    }
    counters.len()
}

static COUNTER_BEHIND: Check = Check {
    id: "counter_behind",
    rule: "Each counter is above every id that it has issued.",
    impact: "The next commit reuses an id and overwrites a row. Snapshots at or above the snapshot counter are hidden.",
    example: "`next_file_id` is 6, and delete file 6 exists.",
    repair: Some((Group::Counters, "advance_counter")),
    ..COUNTERS
};

fn counters_are_ahead(totals: &Totals, stored: &Stored, report: &mut Report) -> usize {
    let counters = Counter::all(totals, stored);
    for counter in &counters {
        if let Slot::Number(current) = counter.slot
            && let Some((id, kind)) = counter.highest.found
            && current <= id
        {
            let message = format!(
                "The counter {} is {current}, but {kind} {id} exists. The next commit could overwrite it.",
                counter.name()
            );
            report.add(counter.raised(COUNTER_BEHIND.found(message), totals.model));
        }
    }
    counters.len()
}

struct Counter {
    entity: &'static Entity,
    slot: Slot,
    highest: HighestId,
    safe_value: u64,
    /// Before RockLake 0.34, checkpoints and excisions had no counter.
    is_required: bool,
}

impl Counter {
    fn all(totals: &Totals, stored: &Stored) -> [Self; 5] {
        let optional = |entity, highest: HighestId| Self {
            entity,
            slot: stored.header.slot(entity),
            highest,
            safe_value: highest.next(),
            is_required: false,
        };
        let required = |entity, highest: HighestId, at_least: u64| Self {
            safe_value: highest.next().max(at_least),
            is_required: true,
            ..optional(entity, highest)
        };
        let next = totals.next_ids();
        let none = HighestId::default();
        let checkpoints = stored.own.checkpoints.iter().map(|row| row.id);
        // An excision's key is its time and then its id.
        let excisions = stored
            .own
            .excisions
            .iter()
            .filter_map(|excision| numbers_in(&excision.key).get(1).copied());
        [
            required(
                &NEXT_SNAPSHOT_ID,
                none.and("snapshot", stored.header.highest_snapshot_row),
                1,
            ),
            required(
                &NEXT_CATALOG_ID,
                totals.model.highest_catalog_id(),
                next.catalog,
            ),
            required(&NEXT_FILE_ID, totals.highest_file_id(), next.file),
            optional(&NEXT_CHECKPOINT_ID, none.and("checkpoint", checkpoints)),
            optional(&NEXT_EXCISION_ID, none.and("excision", excisions)),
        ]
    }

    fn name(&self) -> &'static str {
        self.entity.stem().trim_start_matches("counter/")
    }

    /// Completes a finding about this counter with its repair.
    fn raised(&self, mut finding: Finding, model: &Model) -> Finding {
        if !self.is_required {
            finding = finding.lowered_to(Priority::P1);
        }
        let was_never_set = matches!(self.slot, Slot::Absent | Slot::Number(1));
        if was_never_set || model.history.came_by_export(model.latest()) {
            finding = finding.caused_by(LOSSY_IMPORT);
        }
        let row = row_at(self.entity.prefix);
        let details = json!({"counter": self.name(), "current": self.slot.number(), "proposed": self.safe_value});
        finding
            .at_row(row.clone())
            .fixed_by([Edit::RaiseCounter(row, self.safe_value)], details)
    }
}

/// Row 0 of an extension table is a marker that holds its counter.
fn extension_markers_are_ahead(_: &Model, stored: &Stored, report: &mut Report) -> usize {
    let under_own_key = stored
        .own
        .extension_rows
        .iter()
        .filter(|keyed| keyed.key == keyed.row.key());
    let rows: Vec<_> = under_own_key.map(|keyed| &keyed.row).collect();
    for table in
        rows.chunk_by(|a, b| a.extension_id == b.extension_id && a.table_name == b.table_name)
    {
        let first = table[0];
        let highest = table[table.len() - 1].row_id;
        let current = if first.row_id == 0 {
            next_id_in(first).unwrap_or(1)
        } else {
            1
        };
        let proposed = highest + 1;
        let marker = ExtensionRow {
            row_id: 0,
            data_json: json!({"next_id": proposed}).to_string(),
            ..first.clone()
        };
        if current >= proposed || stored.own.is_bad(&marker.key()) {
            continue;
        }
        let message = format!(
            "The next row id of extension table {} is {current}, but row {highest} exists.",
            clipped(&first.table_name)
        );
        let row = row_at(marker.key());
        let finding = COUNTER_BEHIND
            .found(message)
            .at_row(row.clone())
            .lowered_to(Priority::P1);
        let details = json!({"counter": "next_id", "current": current, "proposed": proposed});
        report.add(finding.fixed_by([Edit::Put(row, marker.to_value())], details));
    }
    rows.len()
}

/// RockLake reads the marker as text, not as JSON.
fn next_id_in(marker: &ExtensionRow) -> Option<u64> {
    marker
        .data_json
        .strip_prefix("{\"next_id\":")?
        .strip_suffix('}')?
        .parse()
        .ok()
}
