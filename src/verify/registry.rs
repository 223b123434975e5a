//! Every check, with the kinds of catalog that have it.

use std::collections::HashSet;

use super::baseline::CATALOG_ROLLED_BACK;
use crate::checks::{Check, CheckRun, Outcome, rules};
use crate::{ducklake, rocklake};

pub(super) const NEEDS_BASELINE: &str = "it needs a baseline";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppliesTo {
    Both,
    RockLake,
    DuckLake,
}

impl AppliesTo {
    pub fn name(self) -> &'static str {
        match self {
            Self::Both => "both",
            Self::RockLake => "rocklake",
            Self::DuckLake => "ducklake",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Registered {
    pub check: &'static Check,
    pub applies_to: AppliesTo,
}

/// Every check once, by category.
pub fn registry() -> Vec<Registered> {
    let general = rules::all().iter().map(|rule| rule.0).collect();
    let kinds = [
        (AppliesTo::RockLake, rocklake::checks::all()),
        (AppliesTo::DuckLake, ducklake::CHECKS.to_vec()),
        (AppliesTo::Both, general),
        (AppliesTo::Both, vec![&CATALOG_ROLLED_BACK]),
    ];
    let mut seen = HashSet::new();
    let mut registry = Vec::new();
    for (applies_to, checks) in kinds {
        for check in checks.into_iter().filter(|check| seen.insert(check.id)) {
            registry.push(Registered { check, applies_to });
        }
    }
    registry.sort_by_key(|registered| registered.check.category);
    registry
}

/// Adds the checks that this kind of catalog does not have as skipped, so that every run lists the same ones.
pub fn list_checks_of_other_kinds(outcome: &mut Outcome) {
    let mut own_runs = std::mem::take(&mut outcome.runs);
    for Registered { check, applies_to } in registry() {
        let run = match own_runs.iter().position(|run| run.check.is(check)) {
            Some(position) => own_runs.swap_remove(position),
            None if check.is(&CATALOG_ROLLED_BACK) => CheckRun::not_run(check, NEEDS_BASELINE),
            None if applies_to == AppliesTo::RockLake => {
                CheckRun::not_run(check, "only a RockLake catalog has it")
            }
            None => CheckRun::not_run(check, "only a plain DuckLake has it"),
        };
        outcome.runs.push(run);
    }
}
