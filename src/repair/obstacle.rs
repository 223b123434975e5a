//! The states in which nothing at all is written to a catalog.

use std::collections::{BTreeSet, HashSet};

use super::step::{Status, Step};
use crate::catalog::system::FORMAT_VERSION;
use crate::catalog::{Catalog, Slot};
use crate::checks::{Category, Finding, Group, Outcome};
use crate::error::{Error, Result};
use crate::lake::TableId;

/// `catalog` is `None` if nothing of it can be read.
pub(super) fn find(
    catalog: Option<&Catalog>,
    outcome: &Outcome,
    groups: &BTreeSet<Group>,
) -> Option<Error> {
    for finding in outcome.findings.iter().filter(|own| is_about_storage(own)) {
        let will_be_unlocked = finding.fix.is_some() && groups.contains(&Group::Unlock);
        if !will_be_unlocked {
            return Some(Error::Refused(format!(
                "nothing is written to a catalog whose storage is damaged. {} {}",
                finding.message,
                finding.advice()
            )));
        }
    }
    let catalog = catalog?;
    let format = catalog.header.slot(&FORMAT_VERSION);
    if !matches!(format, Slot::Absent | Slot::Number(1)) {
        return Some(Error::UnsupportedFormat(format!(
            "{} does not have catalog format 1, the only one that can be repaired.",
            outcome.location
        )));
    }
    check_writable(catalog).err()
}

pub(super) fn check_writable(catalog: &Catalog) -> Result<()> {
    let Some(sign) = catalog.database.sign_of_later_slatedb()? else {
        return Ok(());
    };
    Err(Error::Refused(format!(
        "{} has been written by a SlateDB after 0.13 ({sign}), which RockLake 0.47 does not use. Writing to it with 0.13 could lose data; restore a copy from before that.",
        catalog.location()
    )))
}

/// Every error as a manual step. Those that have a repair name the obstacle.
pub(super) fn explain(obstacle: Option<&Error>, outcome: &Outcome) -> Vec<Step> {
    let mut steps = Vec::new();
    for finding in outcome.findings.iter().filter(|own| own.is_stored_error()) {
        let is_held_up = finding.fix.is_some() && !is_about_storage(finding);
        let advice = match obstacle {
            Some(obstacle) if is_held_up => obstacle.to_string(),
            _ => finding.advice(),
        };
        steps.push(Step::for_finding(Status::Manual, finding, advice));
    }
    steps
}

fn is_about_storage(finding: &Finding) -> bool {
    finding.check.category == Category::Storage
}

pub(super) const FOOTER_DOUBTED: &str = "A file of the table is damaged, so its footer may give wrong statistics. Restore the file first, or name it in retire_files.";

/// Those with a file whose pages were read, and do not bear its footer out.
pub(super) fn tables_with_doubted_footers(outcome: &Outcome) -> HashSet<TableId> {
    let findings = outcome.findings.iter();
    findings
        .filter(|finding| ["page_damaged", "pages_contradict_footer"].contains(&finding.check.id))
        .filter_map(|finding| finding.table_id)
        .collect()
}
