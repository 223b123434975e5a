//! All of RockLake's own checks, and the running of those of one stage.

use super::stage::{OwnRule, OwnStage, StorageState, Stored};
use super::{
    caches, counters, decoding, file_index, hidden_files, inlined, retention, serving, snapshots,
    storage, system_keys, table_index,
};
use crate::checks::engine::{Check, FileSlice, Model, Report, Rule, TableRows, Totals};
use crate::rocklake::decode::BadRow;
use crate::rocklake::file_index::IndexFaults;

pub struct OwnChecks(Vec<&'static OwnRule>);

impl Default for OwnChecks {
    fn default() -> Self {
        let files = [
            storage::RULES,
            system_keys::RULES,
            decoding::RULES,
            counters::RULES,
            snapshots::RULES,
            inlined::RULES,
            hidden_files::RULES,
            file_index::RULES,
            table_index::RULES,
            caches::RULES,
            retention::RULES,
            serving::RULES,
        ];
        Self(files.into_iter().flatten().collect())
    }
}

/// A check with several rules is listed for each.
pub fn all() -> Vec<&'static Check> {
    OwnChecks::default().0.iter().map(|rule| rule.0).collect()
}

impl OwnChecks {
    pub fn of_bad_rows(&self, rows: &[BadRow], report: &mut Report) {
        if rows.is_empty() {
            return;
        }
        for Rule(_, stage) in &self.0 {
            if let OwnStage::BadRow(function) = stage {
                rows.iter().for_each(|row| function(row, report));
            }
        }
    }

    /// The checks of single rows have looked at every row that was read.
    pub fn count_decoded(&self, rows: u64, report: &mut Report) {
        for Rule(check, stage) in &self.0 {
            if let OwnStage::BadRow(_) = stage {
                report.run(check, |_| rows as usize);
            }
        }
    }

    pub fn of_definitions(&self, model: &Model, stored: &Stored, report: &mut Report) {
        for Rule(check, stage) in &self.0 {
            if let OwnStage::Definitions(function) = stage {
                report.run(check, |report| function(model, stored, report));
            }
        }
    }

    pub fn of_index(&self, slice: &FileSlice, index: &IndexFaults, report: &mut Report) {
        for Rule(_, stage) in &self.0 {
            if let OwnStage::FileIndex(function) = stage {
                function(slice, index, report);
            }
        }
    }

    pub fn of_table(&self, table: &TableRows, stored: &Stored, report: &mut Report) {
        for Rule(check, stage) in &self.0 {
            match stage {
                OwnStage::Table(function) => {
                    report.run(check, |report| function(table, stored, report))
                }
                // The entries of all its files have been compared by now.
                OwnStage::FileIndex(_) => report.run(check, |_| table.files.len()),
                _ => {}
            }
        }
    }

    pub fn of_totals(&self, totals: &Totals, stored: &Stored, report: &mut Report) {
        for Rule(check, stage) in &self.0 {
            if let OwnStage::Totals(function) = stage {
                report.run(check, |report| function(totals, stored, report));
            }
        }
    }

    pub fn of_storage(&self, storage: &StorageState, report: &mut Report) {
        for Rule(check, stage) in &self.0 {
            if let OwnStage::Storage(function) = stage {
                report.run(check, |report| function(storage, report));
            }
        }
    }
}
