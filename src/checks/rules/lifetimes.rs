//! Each row's lifetime is one that commits could have given it.

use crate::checks::engine::*;
use crate::lake::{Lifetime, Row, RowId, SnapshotId, Versioned};

pub static RULES: &[Rule] = &[
    Rule(
        &LIFETIME_INVALID,
        Stage::Definitions(|model, report| each_definition(model, report, begins_before_it_ends)),
    ),
    Rule(
        &LIFETIME_INVALID,
        Stage::Columns(|range, report| each_column(range, report, begins_before_it_ends)),
    ),
    Rule(
        &LIFETIME_INVALID,
        Stage::Files(|slice, report| each_file(slice, report, begins_before_it_ends)),
    ),
    Rule(
        &LIFETIME_INVALID,
        Stage::Table(|table, report| each_inlined_row(table, report, begins_before_it_ends)),
    ),
    Rule(
        &LIFETIME_PAST_LATEST,
        Stage::Definitions(|model, report| each_definition(model, report, is_within_history)),
    ),
    Rule(
        &LIFETIME_PAST_LATEST,
        Stage::Columns(|range, report| each_column(range, report, is_within_history)),
    ),
    Rule(
        &LIFETIME_PAST_LATEST,
        Stage::Files(|slice, report| each_file(slice, report, is_within_history)),
    ),
    Rule(
        &LIFETIME_PAST_LATEST,
        Stage::Table(|table, report| each_inlined_row(table, report, is_within_history)),
    ),
];

const READS: &[Input] = &[Input::DataFiles, Input::InlinedRows, Input::InlinedDeletes];

static LIFETIME_INVALID: Check = Check {
    id: "lifetime_invalid",
    rule: "A row begins before it ends (else P0), and at snapshot 0 only if the catalog had one (else P1).",
    impact: "What the row describes is missing from every snapshot, or shows in snapshots from before it was made.",
    example: "A view begins at snapshot 12 and ends at 3.",
    reads: READS,
    ..Check::in_category(Category::MvccInvariants)
};

#[inline]
fn begins_before_it_ends(row: Dated, model: &Model, report: &mut Report) {
    let Lifetime { begin, end } = row.lifetime;
    if row.lifetime.is_empty() {
        if begin == end && was_dropped_as_it_was_created(&row.row.row_id(), begin, model) {
            return;
        }
        let mut finding = row.found(
            &LIFETIME_INVALID,
            &format!("begins at snapshot {begin} and ends at {end}"),
            report,
        );
        // A row that begins and ends in one commit was meant to be invisible.
        if begin == end || begin < model.history.oldest() {
            finding = finding.lowered_to(Priority::P1);
        }
        report.add(finding);
    } else if begin == SnapshotId::FIRST && row.has_begin && !may_have_had_snapshot_0(model) {
        let finding = row.found(
            &LIFETIME_INVALID,
            "begins at snapshot 0, which this catalog never had",
            report,
        );
        report.add(finding.lowered_to(Priority::P1));
    }
}

/// DuckLake keeps the row of a column that the transaction which created its table also dropped, and of a file that
/// was added by the transaction which dropped its table.
fn was_dropped_as_it_was_created(row: &RowId, snapshot: SnapshotId, model: &Model) -> bool {
    let is_explained = match *row {
        RowId::Column { table, .. } => model.table_lifetime(table).begin() == Some(snapshot),
        RowId::DataFile { table, .. } => model.table_lifetime(table).end() == Some(snapshot),
        _ => false,
    };
    let is_by_repair = model.snapshot(snapshot).is_some_and(|own| own.is_by_repair);
    (model.history.is_from_ducklake || is_by_repair) && is_explained
}

fn may_have_had_snapshot_0(model: &Model) -> bool {
    model.history.is_from_ducklake
        || model.history.was_excised()
        || model.has_snapshot_row(SnapshotId::FIRST)
}

pub static LIFETIME_PAST_LATEST: Check = Check {
    id: "lifetime_past_latest",
    rule: "No row begins or ends after the latest snapshot.",
    impact: "The change belongs to no commit, and a later commit makes it part of history.",
    example: "A data file ends at snapshot 30, and the latest snapshot is 16.",
    advice: "A commit was cut short, or its snapshot was lost. Look at the row before anything else commits.",
    reads: READS,
    ..Check::in_category(Category::MvccInvariants)
};

#[inline]
fn is_within_history(row: Dated, model: &Model, report: &mut Report) {
    let latest = model.latest();
    let (verb, snapshot) = match row.lifetime.ended_at() {
        _ if row.lifetime.is_empty() => return,
        _ if row.lifetime.begin > latest => ("begins", row.lifetime.begin),
        Some(end) if end > latest => ("ends", end),
        _ => return,
    };
    report.note_future_rows();
    let may_be_in_flight =
        model.is_busy && snapshot == latest.next() && report.dialect().writes_ahead_of_commit();
    if row.is_setting && may_be_in_flight {
        return;
    }
    let problem = format!("{verb} at snapshot {snapshot}, but the latest is {latest}");
    let finding = row.found(&LIFETIME_PAST_LATEST, &problem, report);
    report.add(if row.is_setting {
        finding.lowered_to(Priority::P1)
    } else {
        finding
    });
}

/// Any row with a lifetime.
#[derive(Clone, Copy)]
struct Dated<'a> {
    row: &'a dyn Row,
    lifetime: Lifetime,
    has_begin: bool,
    /// No query's answer depends on it.
    is_setting: bool,
}

impl<'a> Dated<'a> {
    fn of(row: &'a impl Versioned) -> Self {
        Self {
            row,
            lifetime: row.lifetime(),
            has_begin: true,
            is_setting: false,
        }
    }

    fn setting(row: &'a impl Versioned) -> Self {
        Self {
            is_setting: true,
            ..Self::of(row)
        }
    }

    fn found(&self, check: &'static Check, problem: &str, report: &Report) -> Finding {
        let row = self.row.row_id();
        check
            .found(format!("{} {problem}.", report.name_of(&row)))
            .at_row(row)
    }
}

fn each_definition(
    model: &Model,
    report: &mut Report,
    judge: impl Fn(Dated, &Model, &mut Report),
) -> usize {
    let rows = &model.rows;
    let mut count = 0;
    let mut visit = |row: Dated| {
        judge(row, model, report);
        count += 1;
    };
    for row in &rows.schema_versions {
        visit(Dated {
            row,
            lifetime: Lifetime::since(row.begin),
            has_begin: false,
            is_setting: true,
        });
    }
    model
        .names
        .schemas
        .iter()
        .map(Dated::of)
        .for_each(&mut visit);
    model
        .names
        .tables
        .iter()
        .map(Dated::of)
        .for_each(&mut visit);

    rows.views.iter().map(Dated::of).for_each(&mut visit);
    rows.macros.iter().map(Dated::of).for_each(&mut visit);
    for file in &rows.delete_files {
        visit(Dated {
            has_begin: file.has_begin,
            ..Dated::of(file)
        });
    }
    rows.partitionings
        .iter()
        .map(Dated::setting)
        .for_each(&mut visit);
    rows.sort_orders
        .iter()
        .map(Dated::setting)
        .for_each(&mut visit);
    rows.tags.iter().map(Dated::setting).for_each(&mut visit);
    rows.column_tags
        .iter()
        .map(Dated::setting)
        .for_each(&mut visit);
    for (row, lifetime) in &rows.own_settings {
        visit(Dated {
            row,
            lifetime: *lifetime,
            has_begin: true,
            is_setting: true,
        });
    }
    count
}

fn each_column(
    range: &TableRange,
    report: &mut Report,
    judge: impl Fn(Dated, &Model, &mut Report),
) -> usize {
    for column in range.columns() {
        judge(Dated::of(column), range.model, report);
    }
    range.column_count()
}

fn each_file(
    slice: &FileSlice,
    report: &mut Report,
    judge: impl Fn(Dated, &Model, &mut Report),
) -> usize {
    for file in &slice.files {
        let dated = Dated {
            has_begin: file.has_begin,
            ..Dated::of(file)
        };
        judge(dated, slice.model, report);
    }
    slice.files.len()
}

fn each_inlined_row(
    table: &TableRows,
    report: &mut Report,
    judge: impl Fn(Dated, &Model, &mut Report),
) -> usize {
    for row in &table.inlined {
        judge(Dated::of(row), table.model, report);
    }
    for row in &table.inlined_deletes {
        let dated = Dated {
            row,
            lifetime: Lifetime::since(row.begin),
            has_begin: true,
            is_setting: false,
        };
        judge(dated, table.model, report);
    }
    table.inlined.len() + table.inlined_deletes.len()
}
