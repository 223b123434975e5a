//! From RockLake to DuckLake. Some faults show only in RockLake's own rows, so they are mended and listed from those.

use super::deliver::Request;
use super::from_rocklake;
use super::ledger::{Ledger, Remark};
use super::outlet::Outlet;
use super::verdict::{leave_out_file_statistics, list, list_unlisted, mended};
use crate::catalog::Catalog;
use crate::checks::{Category, Finding, Group, Options};
use crate::embedded::process::release_freed_memory;
use crate::error::Result;
use crate::{repair, rocklake};

/// Besides lost commits, these say that a table has other rows than it should.
const ABOUT_ROWS: [&str; 2] = ["file_probably_lost", "restore_incomplete"];

#[derive(Default)]
pub struct SourceFaults {
    before_repairs: Vec<Finding>,
    left: Vec<Finding>,
}

impl SourceFaults {
    /// After the check of the copy, whose findings are not said twice.
    pub fn tell(self, ledger: &mut Ledger) {
        list(
            mended(&self.before_repairs, &self.left),
            Remark::Repaired,
            ledger,
        );
        let is_about_rows = |finding: &Finding| {
            finding.check.category == Category::Commits || ABOUT_ROWS.contains(&finding.check.id)
        };
        list_unlisted(self.left.into_iter().filter(is_about_rows), ledger);
    }
}

/// Sends the catalog as the repairs would leave it. Nothing is written to it.
pub fn send(mut catalog: Catalog, request: &Request, out: &mut Outlet) -> Result<SourceFaults> {
    let repairs = request.repairs.clone().map(|mut repairs| {
        // The copy works out its own statistics, and has no server.
        repairs.groups.remove(&Group::Statistics);
        repairs.ignores_serving = true;
        repairs
    });
    let mut options = Options {
        files: request.depth(),
        max_per_check: usize::MAX,
        ..Options::default()
    };
    leave_out_file_statistics(&mut options);
    let mut before_repairs = Vec::new();
    let mut changes = Default::default();
    if let Some(repairs) = repairs {
        before_repairs = rocklake::verify_open(&catalog, &options)?.findings;
        before_repairs.retain(Finding::is_stored_error);
        changes = repair::as_overlay(&mut catalog, &repairs)?;
    }
    catalog.as_if(changes, |catalog| {
        let mut outcome = rocklake::verify_open(catalog, &options)?;
        let mut left = std::mem::take(&mut outcome.findings);
        left.retain(Finding::is_stored_error);
        release_freed_memory();
        from_rocklake::send(catalog, outcome, out)?;
        Ok(SourceFaults {
            before_repairs,
            left,
        })
    })
}
