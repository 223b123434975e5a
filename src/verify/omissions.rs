//! What a run left out, so that its `ok` does not stand for more than was checked.

use super::baseline::CATALOG_ROLLED_BACK;
use super::registry::NEEDS_BASELINE;
use crate::checks::rules::files::unchecked::FILES_UNCHECKED;
use crate::checks::{Category, FileDepth, Options, Outcome};
use crate::text::counted;

/// One sentence for each omission. Not reading deeper into the files than was asked is none.
pub fn omissions(outcome: &Outcome, options: &Options) -> Vec<String> {
    let mut sentences = Vec::new();
    if outcome.vitals.is_none() {
        sentences.push("Rows that damaged storage has lost went unchecked.".into());
    }
    for finding in &outcome.findings {
        if finding.check.is(&FILES_UNCHECKED) {
            sentences.push(finding.message.clone());
        }
    }
    if options.files == Some(FileDepth::None) {
        sentences.push("The lake's files went unchecked: files is 'none'.".into());
    }
    sentences.extend(unchecked_rollback(outcome, options));
    sentences.extend(outside_share(outcome, options));
    sentences.extend(unselected_checks(outcome, options));
    let selected = options.table_ids.iter().flatten().count() + options.table_names.len();
    if selected > 0 {
        let tables = counted(selected, "table");
        sentences.push(format!("The run covered only {tables}."));
    }
    if options.snapshot.is_some()
        && let Some(snapshot) = outcome.snapshot
    {
        sentences.push(format!("The run covered only snapshot {snapshot}."));
    }
    sentences
}

/// `None` unless a baseline was given.
fn unchecked_rollback(outcome: &Outcome, options: &Options) -> Option<String> {
    let check = &CATALOG_ROLLED_BACK;
    let run = outcome.runs.iter().find(|run| run.check.is(check))?;
    let reason = run.skipped.as_deref()?;
    let was_expected = options.asks_for(check) && reason != NEEDS_BASELINE;
    was_expected.then(|| format!("A rollback cannot be ruled out: {reason}."))
}

fn outside_share(outcome: &Outcome, options: &Options) -> Option<String> {
    let since = options
        .share
        .since
        .map(|since| format!("added after snapshot {since}"));
    let part = options.share.part.map(|part| format!("in part {part}"));
    let conditions: Vec<_> = since.into_iter().chain(part).collect();
    (!options.share.is_whole()).then(|| {
        format!(
            "The contents of {} went unchecked: only those {} were read.",
            counted(outcome.files_outside_share, "file"),
            conditions.join(" and ")
        )
    })
}

/// Names a category if all of it was left out, and otherwise the checks.
fn unselected_checks(outcome: &Outcome, options: &Options) -> Option<String> {
    let mut names = Vec::new();
    for &category in Category::ALL {
        let checks = outcome.runs.iter().map(|run| run.check);
        let (reported, unselected): (Vec<_>, Vec<_>) = checks
            .filter(|check| check.category == category)
            .partition(|check| options.reports(check));
        if reported.is_empty() && !unselected.is_empty() {
            names.push(category.name());
        } else {
            names.extend(unselected.iter().map(|check| check.id));
        }
    }
    (!names.is_empty()).then(|| format!("Checks were skipped: {}.", names.join(", ")))
}
