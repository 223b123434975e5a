//! One fault, where it is, and the edits that would mend it.

use std::borrow::Cow;

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use super::check::{Category, Check, Input, Priority, Reach};
use super::evidence::{Defect, Evidence};
use super::fix::{Edit, Fix, Group};
use super::remedy::Remedy;
use super::sighting::Sighting;
use crate::lake::{ColumnId, DataFile, FileId, Lifetime, Row, RowId, SnapshotId, TableId, paths};

#[derive(Clone)]
pub struct Finding {
    pub check: &'static Check,
    pub priority: Priority,
    pub message: String,
    pub evidence: Option<Evidence>,
    pub cause: Option<Defect>,
    pub schema_name: Option<String>,
    pub table_name: Option<String>,
    pub table_id: Option<TableId>,
    pub column_id: Option<ColumnId>,
    pub data_file_id: Option<FileId>,
    pub path: Option<String>,
    /// The files involved besides `path`.
    pub(super) other_paths: Vec<String>,
    pub row: Option<RowId>,
    /// The row's key, in a source that has keys.
    pub key: Option<Vec<u8>>,
    /// The retained snapshots that are affected. `None` for a fault that belongs to no snapshot.
    pub span: Option<Lifetime>,
    pub fix: Option<Fix>,
    /// What `lost_files` does, when it is named, with a lost commit that exactly one file fits.
    pub single_file_fix: Option<Fix>,
    /// Set if the fault is that a commit, or part of one, was not stored.
    pub lost_part: Option<LostPart>,
    /// What to do if there is no fix.
    pub manual_advice: Cow<'static, str>,
    /// A repair has ended the fault, and only the snapshots before it still have it.
    pub is_mended: bool,
    pub occurrences: u64,
    /// How many of the table's rows are missing, doubled or back, where that is known.
    pub rows_affected: Option<u64>,
    /// A baseline has accepted it, so it counts for no gate and no status.
    pub is_known: bool,
    /// Set if it shows in the contents of a file.
    pub sighting: Option<Sighting>,
    /// Tells apart the faults of one check at one row.
    pub(super) instance: u64,
    /// Tells apart those that would still share a fingerprint. The gravest of them has none.
    pub(super) twin: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct LostPart {
    pub snapshot: SnapshotId,
    /// The commit provably wrote every one of the finding's files.
    pub has_all_paths: bool,
}

impl Check {
    pub fn found(&'static self, message: impl Into<String>) -> Finding {
        Finding {
            check: self,
            priority: self.priority,
            message: message.into(),
            evidence: None,
            cause: None,
            schema_name: None,
            table_name: None,
            table_id: None,
            column_id: None,
            data_file_id: None,
            path: None,
            other_paths: Vec::new(),
            row: None,
            key: None,
            span: None,
            fix: None,
            single_file_fix: None,
            lost_part: None,
            manual_advice: self.advice.into(),
            is_mended: false,
            occurrences: 1,
            rows_affected: None,
            is_known: false,
            sighting: None,
            instance: 0,
            twin: None,
        }
    }
}

impl Finding {
    pub fn at(self, row: &impl Row) -> Self {
        self.at_row(row.row_id())
    }

    /// Also takes the row's ids, unless they are already set.
    pub fn at_row(mut self, row: RowId) -> Self {
        let place = row.place();
        self.table_id = self.table_id.or(place.table);
        self.column_id = self.column_id.or(place.column);
        self.data_file_id = self.data_file_id.or(place.data_file);
        self.row = Some(row);
        self
    }

    pub fn in_table(mut self, table_id: impl Into<Option<TableId>>) -> Self {
        self.table_id = table_id.into();
        self
    }

    pub fn in_file(mut self, data_file_id: impl Into<Option<FileId>>) -> Self {
        self.data_file_id = data_file_id.into();
        self
    }

    pub fn in_schema(mut self, name: Option<&str>) -> Self {
        self.schema_name = name.map(str::to_owned);
        self
    }

    /// For a row whose ids mean nothing.
    pub fn without_ids(mut self) -> Self {
        self.table_id = None;
        self.column_id = None;
        self.data_file_id = None;
        self
    }

    pub fn with_path(mut self, path: &str) -> Self {
        self.path = Some(paths::without_credentials(path));
        self
    }

    /// Adds files that hold the affected rows.
    pub fn involving(mut self, files: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for path in files {
            self.other_paths
                .push(paths::without_credentials(path.as_ref()));
        }
        self
    }

    pub fn during(mut self, span: Lifetime) -> Self {
        self.span = Some(span);
        self
    }

    pub fn instance(mut self, instance: u64) -> Self {
        self.instance = instance;
        self
    }

    pub fn times(mut self, occurrences: usize) -> Self {
        self.occurrences = occurrences as u64;
        self
    }

    pub fn affecting_rows(mut self, rows: impl Into<Option<u64>>) -> Self {
        self.rows_affected = rows.into();
        self
    }

    pub fn shows(mut self, evidence: Evidence) -> Self {
        self.evidence = Some(evidence);
        self
    }

    /// Only a file that was written elsewhere needs a name mapping.
    pub fn noting_origin_of(self, file: &DataFile) -> Self {
        match file.mapping_id {
            Some(_) => self.shows(Evidence::AddedFile),
            None => self,
        }
    }

    /// For a source's own checks. A general rule gives its evidence instead.
    pub fn caused_by(mut self, cause: Defect) -> Self {
        self.cause = Some(cause);
        self
    }

    /// For a case that the check's own advice does not fit.
    pub fn advising(mut self, advice: impl Into<Cow<'static, str>>) -> Self {
        self.manual_advice = advice.into();
        self
    }

    pub fn lowered_to(mut self, priority: Priority) -> Self {
        self.priority = self.priority.max(priority);
        self
    }

    /// Attaches the check's repair. No edits means that this case has none.
    pub fn fixed_by(mut self, edits: impl IntoIterator<Item = Edit>, details: Value) -> Self {
        let edits: Vec<_> = edits.into_iter().collect();
        self.fix = match self.check.repair {
            Some((group, action)) if !edits.is_empty() => {
                let appends_snapshot = edits.iter().any(Edit::appends_snapshot);
                Some(Fix {
                    group,
                    action,
                    edits,
                    details,
                    appends_snapshot,
                })
            }
            _ => None,
        };
        self
    }

    /// Whether the operator has decided on this lost commit, by naming its files to register or retire.
    pub fn is_settled_by(&self, is_named: impl Fn(&str) -> bool) -> bool {
        let Some(part) = self.lost_part else {
            return false;
        };
        let named = self.paths().filter(|path| is_named(path)).count();
        named > 0 && (!part.has_all_paths || named == self.paths().count())
    }

    /// Attaches a remedy, unless the finding has its check's own repair.
    pub fn remedied_by(mut self, remedy: impl Into<Option<Remedy>>) -> Self {
        if let (None, Some(remedy)) = (&self.fix, remedy.into()) {
            let (group, action) = remedy.repair();
            self.fix = Some(Fix {
                group,
                action,
                edits: vec![Edit::Remedy(remedy)],
                details: serde_json::json!({"table_id": self.table_id}),
                appends_snapshot: false,
            });
        }
        self
    }

    /// Whether the latest snapshot is free of this fault.
    pub fn is_past(&self) -> bool {
        self.span.is_some_and(|span| !span.is_open())
    }

    /// Every file involved, `path` first.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        let others = self.other_paths.iter();
        let path = self.path.as_ref();
        path.into_iter()
            .chain(others.filter(move |other| Some(*other) != path))
    }

    pub fn affects_all_tables(&self) -> bool {
        let reaches_all = match self.check.reach {
            Reach::Table => false,
            Reach::Lake => true,
            Reach::ByRow => self.row.as_ref().is_some_and(RowId::is_read_on_load),
        };
        reaches_all && self.priority == Priority::P0
    }

    /// Such a finding says nothing against the stored rows, so it holds up no repair and no sweep.
    pub fn is_about_serving(&self) -> bool {
        self.check.category == Category::Serving
    }

    /// Whether it is an error in what is stored.
    pub fn is_stored_error(&self) -> bool {
        self.priority.is_error() && !self.is_about_serving()
    }

    pub fn advice(&self) -> String {
        let Some(fix) = &self.fix else {
            return self.manual_advice.to_string();
        };
        // The repair must read as deeply as the check did. That of the statistics always reads the footers.
        let depth = if self.check.reads.contains(&Input::Pages) {
            ", files := 'data'"
        } else if self.check.reads.contains(&Input::Footers) && fix.group != Group::Statistics {
            ", files := 'footers'"
        } else {
            ""
        };
        format!(
            "Run CALL rocklake_repair(repairs := ['{}']{depth}) to see the plan, and again with confirm := true to apply it.",
            fix.group.name()
        )
    }

    /// Whether its rule wrote advice for this very case.
    pub(super) fn has_own_advice(&self) -> bool {
        matches!(self.manual_advice, Cow::Owned(_))
    }

    /// Its own, and the one that it has in a copy of the catalog that has no keys.
    pub fn fingerprints_across_kinds(&self) -> Vec<String> {
        let mut keyless = self.clone();
        keyless.key = None;
        let mut fingerprints = vec![self.fingerprint(), keyless.fingerprint()];
        fingerprints.dedup();
        fingerprints
    }

    /// The same in every run and release, wherever the lake is mounted: repairs store it.
    pub fn fingerprint(&self) -> String {
        let mut hasher = Xxh3::new();
        hasher.update(self.check.id.as_bytes());
        if !self.check.is_common {
            hasher.update(&self.table_id.map_or(u64::MAX, |id| id.0).to_be_bytes());
            hasher.update(&self.instance.to_be_bytes());
            if let Some(key) = &self.key {
                hasher.update(key);
            } else if let Some(row) = &self.row {
                hasher.update(row.to_string().as_bytes());
            } else if let Some(path) = &self.path {
                hasher.update(paths::file_name(path).as_bytes());
            }
            if let Some(twin) = self.twin {
                hasher.update(&twin.to_be_bytes());
            }
        }
        format!("{:016x}", hasher.digest())
    }
}
