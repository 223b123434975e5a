//! A plain DuckLake stores many facts twice. These fixes correct an impossible value from the place that repeats it.
//!
//! One wrong value shows under many checks, so each is tried whenever one of its checks has an error, and kept if errors end.

mod columns;
mod creations;
mod files;
mod places;
mod registries;

use std::collections::BTreeSet;

use super::lost_files;
use crate::checks::Finding;
use crate::repair::draft::Planned;
use crate::repair::rows::Lake;

pub struct Witness {
    pub action: &'static str,
    /// The checks under which such a value shows.
    checks: &'static [&'static str],
    reach: Reach,
}

enum Reach {
    Lake(fn(&mut Lake) -> Planned),
    Table(fn(&mut Lake, crate::lake::TableId) -> Planned),
}

/// The later ones read the rows that the earlier ones correct.
pub static ALL: &[Witness] = &[
    Witness {
        action: "correct_setting",
        checks: &["setting_invalid"],
        reach: Reach::Lake(registries::correct_encrypted),
    },
    Witness {
        action: "correct_inlined_table",
        checks: &[
            "row_unusable",
            "inlined_table_dropped",
            "inlined_table_mismatch",
            "inlined_row_orphaned",
        ],
        reach: Reach::Lake(registries::correct_inlined_tables),
    },
    Witness {
        action: "correct_schema",
        checks: &[
            "row_unusable",
            "create_lost",
            "object_without_schema",
            "lifetime_invalid",
            "name_empty",
        ],
        reach: Reach::Lake(creations::correct_schemas),
    },
    Witness {
        action: "correct_table",
        checks: &[
            "row_unusable",
            "create_lost",
            "object_without_schema",
            "lifetime_invalid",
            "name_empty",
            "column_without_table",
        ],
        reach: Reach::Lake(creations::correct_tables),
    },
    Witness {
        action: "correct_schema_version",
        checks: &[
            "row_unusable",
            "lifetime_past_latest",
            "inlined_table_mismatch",
        ],
        reach: Reach::Lake(registries::correct_schema_versions),
    },
    Witness {
        action: "correct_file",
        checks: &[
            "row_unusable",
            "lifetime_invalid",
            "lifetime_past_latest",
            "data_file_without_table",
        ],
        reach: Reach::Lake(files::correct_rows),
    },
    Witness {
        action: "correct_directory",
        checks: &["files_misplaced", "file_missing"],
        reach: Reach::Lake(places::correct_directories),
    },
    Witness {
        action: "correct_file_name",
        checks: &["files_misplaced", "file_missing"],
        reach: Reach::Lake(places::correct_file_names),
    },
    Witness {
        action: "correct_column",
        checks: &[
            "row_unusable",
            "lifetime_invalid",
            "lifetime_past_latest",
            "name_empty",
            "name_duplicate",
            "column_type_unknown",
            "column_nesting_wrong",
            "column_without_parent",
            "column_without_table",
            "column_cycle",
            "inlined_table_mismatch",
        ],
        reach: Reach::Lake(columns::correct),
    },
    Witness {
        action: "correct_mapping",
        checks: &["reference_dangling", "name_mapping_wrong"],
        reach: Reach::Lake(files::correct_mappings),
    },
    Witness {
        action: "restore_file_row",
        checks: &["insert_lost"],
        reach: Reach::Table(lost_files::restore_rows),
    },
];

impl Witness {
    pub fn may_explain(&self, finding: &Finding) -> bool {
        finding.priority.is_error() && self.checks.contains(&finding.check.id)
    }

    pub fn correct(&self, lake: &mut Lake, findings: &[&Finding]) -> Planned {
        match self.reach {
            Reach::Lake(correct) => correct(lake),
            Reach::Table(correct) => {
                let tables: BTreeSet<_> = findings.iter().filter_map(|own| own.table_id).collect();
                tables.into_iter().try_for_each(|id| correct(lake, id))
            }
        }
    }
}
