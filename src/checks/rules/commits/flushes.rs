//! Flushes whose rows are both in the new file and still inlined.

use rustc_hash::FxHashMap;

use super::traces;
use crate::checks::engine::*;
use crate::lake::{DataFile, InlinedRow, Lifetime, SnapshotId, Verb};
use crate::text::counted;

pub static RULES: &[Rule] = &[Rule(
    &FLUSHED_ROWS_STILL_INLINED,
    Stage::Table(flushes_removed_their_rows),
)];

pub static FLUSHED_ROWS_STILL_INLINED: Check = Check {
    id: "flushed_rows_still_inlined",
    repair: Group::Repeats.by_remedy(),
    rule: "A flush ends or removes the inlined rows that it writes to a file.",
    impact: "The flushed rows appear twice.",
    example: "A flush wrote the three rows of snapshot 3 to a file, and they are still inlined.",
    advice: "Do not flush again. Remove those rows from the inlined table, or copy the table's distinct rows to a new table.",
    reads: &[Input::DataFiles, Input::InlinedRows, Input::InlinedDeletes],
    ..Check::in_category(Category::Commits)
};

fn flushes_removed_their_rows(table: &TableRows, report: &mut Report) -> usize {
    if table.inlined.is_empty() {
        return 0;
    }
    let mut by_begin: Vec<_> = table.inlined.iter().collect();
    by_begin.sort_by_key(|row| row.lifetime.begin);
    let begun_before = |snapshot| by_begin.partition_point(|row| row.lifetime.begin < snapshot);
    let inlined_deletes = traces::inlined_deletes(table);
    for (begin, file) in flushed_files(table) {
        let source = if table.did(begin, Verb::Flush) {
            // The file is dated at its flush, which must then end the rows.
            if inlined_deletes.contains(&begin) {
                continue;
            }
            Lifetime::between(SnapshotId::FIRST, begin)
        } else {
            // The file is back-dated, so the rows that begin with it must be gone.
            if begun_before(begin) == begun_before(begin.next()) {
                continue;
            }
            Lifetime::between(begin, file.partial_max.unwrap_or(begin).max(begin).next())
        };
        report_doubled(
            table,
            file,
            &by_begin[begun_before(source.begin)..begun_before(source.end)],
            report,
        );
    }
    table.inlined.len()
}

/// One file for each snapshot at which a file can begin only through a flush, in order.
fn flushed_files<'a>(table: &'a TableRows) -> Vec<(SnapshotId, &'a DataFile)> {
    let is_flushed = |file: &DataFile| {
        let begin = file.lifetime.begin;
        let did = |verb| table.did(begin, verb);
        let has_other_origin = did(Verb::Insert) || did(Verb::Merge) || did(Verb::Rewrite);
        let is_dated_at_flush = did(Verb::Flush) && !did(Verb::InlinedInsert);
        let is_backdated =
            did(Verb::InlinedInsert) && !did(Verb::Flush) && file.partial_max.is_some();
        !has_other_origin && (is_dated_at_flush || is_backdated) && table.is_retained(file)
    };
    let has_flushed = table.summary.newest_partial_max.is_some()
        || table.last_change(|verb| verb == Verb::Flush).is_some();
    if !has_flushed {
        return Vec::new();
    }
    let mut by_begin = FxHashMap::default();
    for file in table.files.select(is_flushed) {
        by_begin.entry(file.lifetime.begin).or_insert(file);
    }
    let mut files: Vec<_> = by_begin.into_iter().collect();
    files.sort_by_key(|(begin, _)| *begin);
    files
}

fn report_doubled(table: &TableRows, file: &DataFile, rows: &[&InlinedRow], report: &mut Report) {
    let spans: Vec<_> = rows
        .iter()
        .filter_map(|row| row.lifetime.intersect(file.lifetime))
        .collect();
    let Some(span) = spans.iter().copied().reduce(Lifetime::hull) else {
        return;
    };
    let message = format!(
        "{} has doubled rows: a flush wrote data file {}, and left {} of it in the catalog as well.",
        table.label(),
        file.id,
        counted(spans.len(), "row")
    );
    report.add(
        FLUSHED_ROWS_STILL_INLINED
            .found(message)
            .at(file)
            .with_path(&table.path_of(file))
            .affecting_rows(spans.len() as u64)
            .during(span)
            .remedied_by(Remedy::DropFlushedRows(table.id, file.id)),
    );
}
