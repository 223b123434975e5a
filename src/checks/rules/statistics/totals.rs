//! A table's row count and size.

use super::rebuild::{REBUILD, rebuilt_by_repair};
use crate::checks::engine::*;

pub static RULES: &[Rule] = &[Rule(
    &TABLE_TOTALS_WRONG,
    Stage::Table(totals_are_plausible),
)];

static TABLE_TOTALS_WRONG: Check = Check {
    id: "table_totals_wrong",
    priority: Priority::P2,
    rule: "A table's record_count and file_size_bytes lie between what it holds now and all that it ever held. RockLake doubles them in nearly every lake.",
    impact: "DuckDB plans with wrong estimates. In RockLake, the defect that doubles them also freezes column bounds, so filters can miss rows.",
    example: "A table has one file of 200 rows, and its `record_count` is 400.",
    advice: "Nothing is urgent: the totals serve as estimates.",
    repair: REBUILD,
    reads: &[Input::DataFiles, Input::InlinedRows, Input::InlinedDeletes],
    is_common: true,
    ..Check::in_category(Category::Statistics)
};

fn totals_are_plausible(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let Some(stored) = model.table_stats(table.id) else {
        return 0;
    };
    if !model.is_live(table.id) {
        return 0;
    }
    let (mut live, mut ever) = (table.summary.live, table.summary.ever);
    ever.rows = ever.rows.saturating_add(table.inlined.len() as u64);
    for file in table
        .delete_files()
        .filter(|file| file.lifetime.contains(model.latest()))
    {
        live.rows = live.rows.saturating_sub(file.delete_count);
    }
    live.rows = live.rows.saturating_sub(table.inlined_deletes.len() as u64);

    let history = &model.history;
    let is_doubled = ever.bytes > 0 && stored.size == ever.bytes.saturating_mul(2);
    // Rows that were cleared away with old history can no longer be counted, and DuckLake's maintenance keeps no totals.
    let is_countable = !history.was_cleared() && !history.has_only_ducklake_commits;
    let is_too_low = stored.record_count < live.rows
        || (stored.size < live.bytes && !history.has_only_ducklake_commits);
    let is_too_high = is_countable && (stored.record_count > ever.rows || stored.size > ever.bytes);
    if is_too_low || is_too_high || (is_doubled && !history.has_only_ducklake_commits) {
        let message = format!(
            "The statistics of {} say {} rows in {} bytes, but its files have {} rows in {} bytes.",
            table.label(),
            stored.record_count,
            stored.size,
            live.rows,
            live.bytes
        );
        let mut finding = TABLE_TOTALS_WRONG.found(message).at(stored);
        if is_doubled {
            finding = finding.shows(Evidence::TotalsDoubled);
        }
        report.add(rebuilt_by_repair(finding));
    }
    1
}
