//! Verifies the new catalog and repairs it, and tells each table's account what came of that.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::deliver::Request;
use super::ledger::{Ledger, Remark};
use super::place::Place;
use crate::catalog::Catalog;
use crate::checks::engine::Input;
use crate::checks::{FileDepth, Finding, Options};
use crate::embedded::process::release_freed_memory;
use crate::error::Result;
use crate::repair;
use crate::rocklake;
use crate::store::Call;
use crate::verify;

/// Up to `memory_limit`, the check of a plain DuckLake holds all file statistics in memory.
const MOST_CHECKED_STATISTICS: u64 = 1_000_000;

/// For a plan, which has only the source to go by.
pub fn foresee(call: &Call, source: &Place, request: &Request, ledger: &mut Ledger) -> Result<()> {
    let options = options(source, request, ledger);
    let outcome = match source {
        Place::RockLake(source) if request.salvage => {
            rocklake::verify_open(&Catalog::salvage(call, source)?.0, &options)?
        }
        _ => source.verify(call, &options)?,
    };
    let findings = outcome.findings;
    let is_chosen = |finding: &&Finding| {
        let repairs = request.repairs.as_ref();
        repairs.is_some_and(|repairs| repairs.chooses(finding))
    };
    let (chosen, left): (Vec<_>, Vec<_>) = findings.iter().partition(is_chosen);
    list(chosen, Remark::Repaired, ledger);
    let errors = left.into_iter().filter(|own| own.is_stored_error());
    list(errors, Remark::Uncertain, ledger);
    Ok(())
}

/// RockLake's form can hide a fault of a DuckLake, such as a repeated row, from the check of the copy.
pub fn add_hidden_faults(call: &Call, source: &Place, ledger: &mut Ledger) {
    let mut options = Options {
        files: Some(FileDepth::None),
        ..Options::default()
    };
    leave_out_file_statistics(&mut options);
    let findings = match source.verify(call, &options) {
        Ok(outcome) => outcome.findings,
        // The copy is written by now, and an error would hide that.
        Err(error) => {
            return ledger.say(
                None,
                Remark::Note,
                format!("The source was not checked: {error}"),
            );
        }
    };
    list_unlisted(findings, ledger);
}

/// The errors at the latest snapshot whose table has not heard of their check.
pub fn list_unlisted(findings: impl IntoIterator<Item = Finding>, ledger: &mut Ledger) {
    let mut findings = Vec::from_iter(findings);
    findings.retain(|finding| {
        let account = ledger.account(finding.table_id.map(|id| id.0));
        let listed = [Remark::Uncertain, Remark::Repaired]
            .map(|kind| account.remarks(kind))
            .concat();
        let is_listed = listed
            .iter()
            .any(|remark| remark.starts_with(finding.check.id));
        finding.is_stored_error() && !finding.is_past() && !is_listed
    });
    list(&findings, Remark::Uncertain, ledger);
}

pub fn check_and_repair(
    call: &Call,
    target: &Place,
    request: &Request,
    ledger: &mut Ledger,
) -> Result<()> {
    release_freed_memory();
    let options = options(target, request, ledger);
    let mut findings = target.verify(call, &options)?.findings;
    if let Some(repairs) = &request.repairs {
        let confirmed = repair::Request {
            confirm: true,
            // Nobody else knows of the target yet.
            watch: std::time::Duration::ZERO,
            // The data root is the source's too.
            keeps_data_files: matches!(target, Place::DuckLake(_)),
            ..repairs.clone()
        };
        match target {
            Place::RockLake(source) => repair::repair(call, source, &confirmed)?,
            Place::DuckLake(source) => repair::plain::repair(call, source, &confirmed)?,
        };
        let before = std::mem::replace(&mut findings, target.verify(call, &options)?.findings);
        list(mended(&before, &findings), Remark::Repaired, ledger);
    }
    let errors = findings.iter().filter(|own| own.priority.is_error());
    let (past, present): (Vec<_>, Vec<_>) = errors.partition(|finding| finding.is_past());
    list(present, Remark::Uncertain, ledger);
    list(past, Remark::Note, ledger);
    let shared = findings
        .iter()
        .filter(|own| own.check.id == "ended_file_shared");
    let tables: BTreeSet<_> = shared.map(|own| own.table_id.map(|id| id.0)).collect();
    for table_id in tables {
        let warning = "ended_file_shared: DuckLake's clean-up would delete files that this table needs. Run rocklake_repair(repairs := 'paths') on the copy before any expiry or CHECKPOINT.";
        ledger.say(table_id, Remark::Uncertain, warning);
    }
    Ok(())
}

pub fn mended<'a>(before: &'a [Finding], after: &[Finding]) -> Vec<&'a Finding> {
    let at_latest = after.iter().filter(|finding| !finding.is_past());
    let remaining: HashSet<_> = at_latest.map(Finding::fingerprint).collect();
    let is_mended = |own: &&Finding| !own.is_past() && !remaining.contains(&own.fingerprint());
    before.iter().filter(is_mended).collect()
}

fn options(place: &Place, request: &Request, ledger: &mut Ledger) -> Options {
    let mut options = Options {
        files: request.depth(),
        // Each table must hear of its own.
        max_per_check: usize::MAX,
        ..Options::default()
    };
    if matches!(place, Place::DuckLake(_)) && ledger.file_statistics > MOST_CHECKED_STATISTICS {
        leave_out_file_statistics(&mut options);
        let note = "To save memory, the checks that need file statistics did not run. rocklake_verify() runs them.";
        ledger.say(None, Remark::Note, note);
    }
    options
}

pub fn leave_out_file_statistics(options: &mut Options) {
    for registered in verify::registry() {
        if registered.check.reads.contains(&Input::FileStatistics) {
            options.left_out.insert(registered.check.id);
        }
    }
}

/// One remark for each table and check. A fault that hurts every table is told to each.
pub fn list<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
    remark: Remark,
    ledger: &mut Ledger,
) {
    let mut groups = BTreeMap::<_, (&Finding, u64)>::new();
    let mut lake_wide = None;
    for finding in findings {
        let group = (finding.table_id.map(|id| id.0), finding.check.id);
        groups.entry(group).or_insert((finding, 0)).1 += finding.occurrences;
        if remark == Remark::Uncertain && finding.affects_all_tables() {
            lake_wide.get_or_insert(finding);
        }
    }
    for ((table_id, check_id), (first, count)) in groups {
        let mut sentence = format!("{check_id}: {}", first.message);
        if count > 1 {
            sentence += &format!(" ({count} findings in all)");
        }
        if remark == Remark::Note {
            sentence += " Only earlier snapshots are affected.";
        }
        ledger.say(table_id, remark, sentence);
    }
    if let Some(finding) = lake_wide {
        let own = finding.table_id.map(|id| id.0);
        let others: Vec<_> = ledger.accounts().map(|(id, _)| id).collect();
        for table_id in others.into_iter().filter(|&id| id != own) {
            let sentence = format!(
                "{}: This fault elsewhere hurts every table.",
                finding.check.id
            );
            ledger.say(table_id, remark, sentence);
        }
    }
}
