//! From the collected report to each check's status and the final findings.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::check::{Category, Check, Input};
use super::finding::Finding;
use super::outcome::CheckRun;
use super::report::Report;
use super::tally::unlisted;

const PAST_ADVICE: &str = "Only past snapshots have this fault. Avoid time travel to them; it clears once they have expired.";

const MENDED_ADVICE: &str = "Nothing needs doing: a repair has mended this. Only time travel to the snapshots before the repair still meets it.";
const FUTURE_ROWS_ADVICE: &str = "Its repair appends a snapshot, which would publish rows that begin past the latest one. Deal with lifetime_past_latest first.";

/// Why each input went unread, wholly or in part.
pub(super) type Unread = BTreeMap<Input, String>;

enum Coverage {
    Whole,
    /// What it found holds, but it cannot pass.
    Partial(String),
    /// It did not see what it needs, so what it found may be an artefact.
    Void(String),
}

/// `why_damaged` says whether the source could not read what a check needs.
pub(super) fn conclude(
    mut report: Report,
    checks: &[&'static Check],
    unread: &Unread,
    why_damaged: impl Fn(&Check) -> Option<&'static str>,
) -> (Vec<Finding>, Vec<CheckRun>) {
    report.add_gathered();
    let mut findings = Vec::new();
    let mut runs = Vec::new();
    for &check in checks {
        let coverage = coverage(check, &report, unread, why_damaged(check));
        let tally = report.tallies.remove(check.id).unwrap_or_default();
        let mut run = CheckRun {
            check,
            checked: tally.checked,
            failed: 0,
            duration: tally.duration,
            skipped: None,
        };
        let mut found = tally.into_findings();
        match coverage {
            Coverage::Whole => {}
            Coverage::Partial(reason) => run.skipped = Some(reason),
            Coverage::Void(reason) => {
                run.skipped = Some(reason);
                if !check.stands_alone {
                    run.checked = 0;
                    found.clear();
                }
            }
        }
        run.failed = found
            .iter()
            .map(|finding| finding.occurrences)
            .fold(0, u64::saturating_add);
        found.sort_by_key(|finding| finding.priority);
        tell_twins_apart(&mut found);
        // The parts may pass the cap only together, so each words the row for that.
        if report.scope.options.is_for_merging {
            let in_files = found.iter().find(|finding| finding.sighting.is_some());
            let blank = in_files.map(|like| unlisted(like, 0));
            found.extend(blank);
        }
        runs.push(run);
        findings.append(&mut found);
    }
    for finding in &mut findings {
        complete(finding, &report);
    }
    findings.sort_by_key(|finding| finding.priority);
    (findings, runs)
}

fn coverage(
    check: &Check,
    report: &Report,
    unread: &Unread,
    why_damaged: Option<&str>,
) -> Coverage {
    if !report.is_on(check) {
        return Coverage::Void("it was not selected".into());
    }
    if let Some(reason) = why_damaged {
        return Coverage::Void(reason.into());
    }
    if let Some(reason) = check.reads.iter().find_map(|input| unread.get(input)) {
        return Coverage::Void(reason.clone());
    }
    let spans_all_tables = check.category == Category::Storage && !check.reads.is_empty();
    if spans_all_tables && report.scope.options.table_ids.is_some() {
        return Coverage::Partial("it saw only the rows of the selected tables".into());
    }
    if check.reads.contains(&Input::Footers) && !report.scope.options.share.is_whole() {
        return Coverage::Partial("it saw only the files of since_snapshot or part".into());
    }
    if report.has_unreadable_tables && check.category.is_about_tables() {
        return Coverage::Partial("it left out tables with a row that does not decode".into());
    }
    Coverage::Whole
}

/// One row can have the same fault in several spans. `found` is gravest first, and the gravest keeps the plain fingerprint.
fn tell_twins_apart(found: &mut [Finding]) {
    let mut twins_of = HashMap::<String, HashSet<u64>>::new();
    for finding in found.iter_mut().filter(|finding| !finding.check.is_common) {
        let fingerprint = finding.fingerprint();
        let Some(taken) = twins_of.get_mut(&fingerprint) else {
            twins_of.insert(fingerprint, HashSet::new());
            continue;
        };
        // The end of a span stays as it is when older snapshots expire.
        let mut twin = finding.span.map_or(0, |span| span.end.0);
        if taken.contains(&twin) {
            twin = u64::MAX - taken.len() as u64;
        }
        taken.insert(twin);
        finding.twin = Some(twin);
    }
}

/// The advice that takes the place of the finding's own, if any.
fn general_advice(finding: &Finding, report: &Report) -> Option<&'static str> {
    let of_dialect = || report.scope.dialect.advice_for(finding);
    if finding.is_mended {
        Some(MENDED_ADVICE)
    } else if finding.is_past() {
        of_dialect().or(Some(PAST_ADVICE))
    } else if finding.has_own_advice() {
        None
    } else {
        of_dialect()
    }
}

fn complete(finding: &mut Finding, report: &Report) {
    if report.has_future_rows || finding.is_past() {
        finding.single_file_fix = None;
    }
    if let Some(fix) = &finding.fix {
        let would_publish_rows = fix.needs_snapshot() && report.has_future_rows;
        let is_withheld = finding
            .table_id
            .is_some_and(|id| report.withheld_repairs.contains(&(fix.group, id)));
        if would_publish_rows || is_withheld {
            finding.fix = None;
        }
        if would_publish_rows {
            finding.manual_advice = FUTURE_ROWS_ADVICE.to_owned().into();
        }
    }
    if let Some(advice) = general_advice(finding, report) {
        finding.manual_advice = advice.into();
    }
    if let Some(model) = report.scope.model
        && let Some(table) = finding.table_id.and_then(|id| model.names.table(id))
    {
        finding.table_name = Some(table.name.clone());
        finding.schema_name = model.names.schema_name(table.schema_id).map(str::to_owned);
    }
}
