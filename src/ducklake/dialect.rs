//! How findings speak of a plain DuckLake.

use super::defects;
use super::verify::{CHECKS, ROW_UNUSABLE};
use crate::checks::engine::{Check, Defect, Dialect, Finding};
use crate::lake::RowId;

pub(super) struct DuckLakeDialect;

impl Dialect for DuckLakeDialect {
    fn own_checks(&self) -> Vec<&'static Check> {
        CHECKS.to_vec()
    }

    fn unreadable_row_check(&self) -> &'static Check {
        &ROW_UNUSABLE
    }

    fn key_of(&self, _: &RowId) -> Option<Vec<u8>> {
        None
    }

    fn name_of(&self, row: &RowId) -> String {
        row.to_string()
    }

    fn defect_behind(&self, finding: &Finding) -> Option<Defect> {
        defects::behind(finding)
    }

    fn advice_for(&self, _: &Finding) -> Option<&'static str> {
        None
    }

    fn needs_every_footer(&self) -> bool {
        false
    }
}
