//! What the checking functions share: their parameters, the run, and a finding's columns.

use super::gate::Gate;
use super::source::{self, Either, Given};
use crate::catalog::key_text;
use crate::checks::engine::{Part, Share};
use crate::checks::{FileDepth, Finding, Options, Outcome};
use crate::duck::Type::{Bool, Int, Json, List, Text};
use crate::duck::{Cell, Column, Kind, Parameter, Request, cells};
use crate::ducklake::Metadata;
use crate::error::{Error, Result};
use crate::lake::{SnapshotId, TableId};
use crate::repair::audit::{self, StoredEntry};
use crate::repair::plain;
use crate::verify::{Baseline, PastRepair};
use crate::{ducklake, rocklake, verify};

pub const SELECTION: &[Parameter] = &[
    Parameter::new("checks", Kind::TextList),
    Parameter::new("skip_checks", Kind::TextList),
    Parameter::new("table_ids", Kind::IntList),
    source::TABLES,
];
pub const CHECKING: &[Parameter] = &[
    Parameter::new("files", Kind::Text),
    Parameter::new("fail_on", Kind::Text),
    Parameter::new("max_per_check", Kind::Int),
    Parameter::new("fail_on_unchecked", Kind::Bool),
    Parameter::new("ignore_damage", Kind::Bool),
    Parameter::new("since_snapshot", Kind::Int),
    Parameter::new("part", Kind::Text),
    Parameter::new("baseline", Kind::Text),
];

pub const FILE_DEPTHS: &[(&str, FileDepth)] = &[
    ("none", FileDepth::None),
    ("list", FileDepth::List),
    ("footers", FileDepth::Footers),
    ("data", FileDepth::Data),
];

/// A finding in a list, where it has a running code.
pub const CODED_FINDING: &[Column] = &[
    ("code", Text),
    ("check_id", Text),
    ("category", Text),
    ("priority", Text),
    ("severity", Text),
    ("message", Text),
    ("impact", Text),
    ("advice", Text),
    ("cause", Text),
    ("schema_name", Text),
    ("table_name", Text),
    ("table_id", Int),
    ("column_id", Int),
    ("data_file_id", Int),
    ("path", Text),
    ("key", Text),
    ("first_snapshot", Int),
    ("last_snapshot", Int),
    ("repairable", Bool),
    ("repair_action", Text),
    ("repair_details", Json),
    ("occurrences", Int),
    ("fingerprint", Text),
    ("rows_affected", Int),
    ("paths", List(&Text)),
    ("affects_all_tables", Bool),
    ("is_known", Bool),
];
pub const FINDING: &[Column] = CODED_FINDING.split_at(1).1;

/// Runs the checker, and fails before any row if a gate says so.
pub fn check(request: &Request) -> Result<Outcome> {
    Ok(check_with_options(request)?.0)
}

/// Also says what the run left out, in sentences.
pub fn check_and_list_omissions(request: &Request) -> Result<(Outcome, Vec<String>)> {
    let (outcome, options) = check_with_options(request)?;
    let omissions = verify::omissions(&outcome, &options);
    Ok((outcome, omissions))
}

pub fn check_with_options(request: &Request) -> Result<(Outcome, Options)> {
    let options = options(request)?;
    let gate = Gate::of(request.arguments, &options)?;
    let mut outcome = match request.arguments.text("baseline") {
        Some(baseline) => check_against(baseline, request, &options)?,
        None => run_checks(request, &options, false)?.0,
    };
    verify::list_checks_of_other_kinds(&mut outcome);
    gate.judge(&outcome)?;
    Ok((outcome, options))
}

/// With `reads_audit`, also returns the audit entries of the moment that was checked.
pub fn run_checks(
    request: &Request,
    options: &Options,
    reads_audit: bool,
) -> Result<(Outcome, Vec<StoredEntry>)> {
    let mut entries = Vec::new();
    let outcome = match source::either(request)? {
        Either::RockLake(source) => {
            let (catalog, outcome) = rocklake::open_and_verify(request.call, &source, options)?;
            let is_whole = outcome.vitals.is_some();
            if let Some(catalog) = catalog.filter(|_| reads_audit && is_whole) {
                entries = audit::entries(&catalog)?;
            }
            outcome
        }
        Either::DuckLake(source) => {
            let verified = Metadata::open(request.call, &source).and_then(|metadata| {
                if reads_audit {
                    entries = plain::audit::entries(&metadata)?;
                }
                ducklake::verify_open(metadata, options)
            });
            match verified {
                Err(Error::Damaged(cause)) if request.arguments.flag("ignore_damage") => {
                    ducklake::verify_unreadable(&source, options, cause)
                }
                outcome => outcome?,
            }
        }
    };
    Ok((outcome, entries))
}

fn check_against(baseline: &str, request: &Request, options: &Options) -> Result<Outcome> {
    let baseline = Baseline::read(request.call, baseline, &Given::of(request)?.options)?;
    let (mut outcome, repairs) = check_for_baseline(request, options)?;
    baseline.apply(&mut outcome, options, &repairs)?;
    outcome.fold_past(options.max_per_check);
    Ok(outcome)
}

/// Folds no findings, since a new one could hide among known ones.
pub fn check_for_baseline(
    request: &Request,
    options: &Options,
) -> Result<(Outcome, Vec<PastRepair>)> {
    let unfolded = Options {
        max_per_check: usize::MAX,
        ..options.clone()
    };
    let (outcome, entries) = run_checks(request, &unfolded, true)?;
    Ok((outcome, past_repairs(&entries)))
}

fn past_repairs(entries: &[StoredEntry]) -> Vec<PastRepair> {
    let mut repairs = Vec::new();
    for entry in entries {
        let Some(record) = entry.record() else {
            continue;
        };
        // An entry that does not decode has its own finding.
        for step in record.steps().unwrap_or_default() {
            repairs.push(PastRepair {
                id: record.repair_id.clone(),
                check_id: step.origin.check_id.clone(),
                reason: step.origin.reason.clone(),
                key: step.key,
            });
        }
    }
    repairs
}

pub fn options(request: &Request) -> Result<Options> {
    let arguments = request.arguments;
    let mut options = Options {
        snapshot: source::snapshot_choice(arguments)?,
        table_ids: arguments
            .unsigned_list("table_ids")?
            .map(|ids| ids.into_iter().map(TableId).collect()),
        table_names: source::table_names(arguments)?.to_vec(),
        files: arguments.choice("files", FILE_DEPTHS)?,
        share: Share {
            since: arguments.unsigned("since_snapshot")?.map(SnapshotId),
            part: arguments.text("part").map(Part::parse).transpose()?,
            goes_by_table: false,
        },
        ..Options::default()
    };
    if options.table_ids.as_ref().is_some_and(|ids| ids.is_empty()) {
        return Err(Error::BadArgument(
            "table_ids is empty. Name a table, or leave it out to check them all.".into(),
        ));
    }
    if let Some(cap) = arguments.unsigned("max_per_check")? {
        options.max_per_check = usize::try_from(cap).unwrap_or(usize::MAX);
    }
    verify::choose_checks(
        &mut options,
        arguments.texts("checks"),
        &skipped_checks(request),
    )?;
    Ok(options)
}

/// Those of `rocklake_use` hold for its catalog, in a call that chooses no checks itself.
fn skipped_checks(request: &Request) -> Vec<String> {
    let own = request.arguments;
    if let Some(skipped) = own.texts("skip_checks") {
        return skipped.to_vec();
    }
    if own.text("catalog").is_some() || own.texts("checks").is_some() {
        return Vec::new();
    }
    let used = request.defaults.get();
    used.texts("skip_checks").unwrap_or_default().to_vec()
}

pub fn finding_cells(finding: &Finding) -> Vec<Cell<'_>> {
    let (check, fix) = (finding.check, finding.fix.as_ref());
    cells![
        check.id,
        check.category.name(),
        finding.priority.name(),
        finding.priority.severity(),
        &finding.message,
        check.impact,
        finding.advice(),
        finding.cause.map(|cause| cause.name()),
        finding.schema_name.as_ref(),
        finding.table_name.as_ref(),
        finding.table_id.map(|id| id.0),
        finding.column_id.map(|id| id.0),
        finding.data_file_id.map(|id| id.0),
        finding.path.as_ref(),
        finding.key.as_deref().map(key_text),
        finding.span.map(|span| span.begin.0),
        finding
            .span
            .and_then(|span| span.ended_at())
            .map(|end| end.previous().0),
        fix.is_some(),
        fix.map(|fix| fix.action),
        fix.map(|fix| &fix.details),
        finding.occurrences,
        finding.fingerprint(),
        finding.rows_affected,
        finding.paths().next().map(|_| Cell::list(finding.paths())),
        finding.affects_all_tables(),
        finding.is_known,
    ]
}

/// The errors, as `E001` and so on, or the warnings, as `W001`.
pub fn coded(outcome: &Outcome, errors: bool) -> impl Iterator<Item = Cell<'_>> {
    let findings = outcome
        .findings
        .iter()
        .filter(move |finding| finding.priority.is_error() == errors)
        .enumerate();
    findings.map(move |(position, finding)| {
        let code = format!("{}{:03}", if errors { 'E' } else { 'W' }, position + 1);
        Cell::Struct([cells![code], finding_cells(finding)].concat())
    })
}
