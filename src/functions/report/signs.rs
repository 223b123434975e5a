//! The head of the report: the verdict, the catalog's vital signs and what was checked.

use std::collections::BTreeSet;

use super::Item;
use crate::checks::engine::Outline;
use crate::checks::{FileDepth, Options, Outcome};
use crate::text::counted;
use crate::verify;

pub fn vital_signs(outcome: &Outcome) -> Vec<Item> {
    let mut items = vec![
        Item::new("storage", &outcome.location),
        Item::new("status", outcome.status()),
        Item::new("stored", stored_verdict(outcome)),
    ];
    items.extend(served_verdict(outcome).map(|verdict| Item::new("served", verdict)));
    if let Some(history) = &outcome.history {
        let mut text = format!(
            "latest {}, retained from {}",
            history.latest,
            history.oldest()
        );
        if let Some(epoch) = outcome.bookkeeping.writer_epoch {
            text += &format!("; writer epoch {epoch}");
        }
        items.push(Item::new("snapshots", text));
    }
    if let Some(outline) = &outcome.outline {
        items.extend(last_commit(outline).map(|text| Item::new("commit", text)));
        items.extend(counters(outline).map(|text| Item::new("counters", text)));
    }
    if let Some(vitals) = &outcome.vitals {
        let contents = [
            counted(vitals.schemas, "schema"),
            counted(vitals.tables, "table"),
            counted(vitals.data_files, "data file"),
        ];
        items.push(Item::new("contents", contents.join(", ")));
    }
    items
}

fn last_commit(outline: &Outline) -> Option<String> {
    let last = outline.snapshots.last()?;
    let time = last.time?.format("%F %T UTC");
    let by = if last.is_by_repair {
        ", by a repair"
    } else {
        ""
    };
    Some(format!("last at {time}{by}"))
}

/// RockLake keeps them apart, and DuckLake in each snapshot.
fn counters(outline: &Outline) -> Option<String> {
    let last = outline.snapshots.last();
    let own = outline.counters;
    let catalog_id = own.next_catalog_id.or_else(|| last?.next_catalog_id)?;
    let file_id = own.next_file_id.or_else(|| last?.next_file_id)?;
    Some(format!(
        "next_catalog_id {catalog_id}, next_file_id {file_id}"
    ))
}

fn stored_verdict(outcome: &Outcome) -> String {
    let status = outcome.stored_status();
    let errors: Vec<_> = outcome
        .new_findings()
        .filter(|finding| finding.is_stored_error())
        .collect();
    if errors.is_empty() {
        return status.into();
    }
    let tables: BTreeSet<_> = errors.iter().filter_map(|error| error.table_id).collect();
    if tables.is_empty() || errors.iter().any(|error| error.affects_all_tables()) {
        return format!("{status}: the catalog is stored wrongly");
    }
    let tables = counted(tables.len(), "table");
    format!("{status}: {tables} stored wrongly")
}

fn served_verdict(outcome: &Outcome) -> Option<String> {
    let status = outcome.serving_status()?;
    let tables = outcome
        .occurrences(|own| own.is_about_serving() && own.priority.is_error() && !own.is_known);
    Some(match tables {
        0 => status.into(),
        tables => format!("{status}: {} served wrongly", counted(tables, "table")),
    })
}

pub fn checks_run(outcome: &Outcome, options: &Options, milliseconds: f64) -> Vec<Item> {
    let count = |status| {
        outcome
            .runs
            .iter()
            .filter(|run| run.status() == status)
            .count()
    };
    let summary = format!(
        "{} passed, {} failed, {} skipped, in {milliseconds:.0} ms",
        count("passed"),
        count("failed"),
        count("skipped")
    );
    let mut items = vec![Item::new("run", summary)];
    let unread = match options.files {
        None | Some(FileDepth::List) => "File contents: files := 'data' reads them.",
        Some(FileDepth::Footers) => "Parquet pages: files := 'data' reads them.",
        Some(FileDepth::None | FileDepth::Data) => "",
    };
    items.push(Item::new("left out", unread));
    for sentence in verify::omissions(outcome, options) {
        items.push(Item::new("left out", sentence));
    }
    items
}
