//! Files that no row names: waste, or the only copy of a lost commit's rows. `commits/recovery.rs` reports them.

use rustc_hash::FxHashSet;

use crate::checks::engine::*;
use crate::checks::rules::commits::loss::lasting;
use crate::lake::{Lifetime, TableChange, TableId};

const OF_STRAYS: Check = Check {
    reads: &[
        Input::DataFiles,
        Input::InlinedRows,
        Input::InlinedDeletes,
        Input::Listing,
        Input::Strays,
    ],
    ..Check::in_category(Category::Files)
};

pub static FILE_PROBABLY_LOST: Check = Check {
    id: "file_probably_lost",
    rule: "No unreferenced file was written together with the files of a commit to its table. It is P1 once the commit is below the retention floor.",
    impact: "Its rows or deletes were probably committed, but no query sees them.",
    example: "One insert wrote two files, and only the first has a row.",
    advice: "Do not sweep it. Read it with read_parquet(); if its rows are missing from the table, name it in register_files.",
    repair: Some((Group::LostCommits, "register_data_file")),
    ..OF_STRAYS
};

/// `span` is the snapshots that should show the file.
pub fn probably_lost(stray: &Stray, commit: TableChange, span: Lifetime, model: &Model) -> Finding {
    let message = format!(
        "{} was written for snapshot {} of {}, but the catalog does not list it.",
        stray.path,
        commit.snapshot,
        model.names.label(commit.table_id)
    );
    let finding = FILE_PROBABLY_LOST.found(message).in_table(commit.table_id);
    let mut finding = lasting(finding.affecting_rows(stray.rows), span, model);
    if stray.rows.is_none() {
        // A file without a footer may never have been finished, and so never committed.
        finding = finding.lowered_to(Priority::P1);
    }
    if stray.is_beside_commit {
        finding = finding.shows(Evidence::OneOfSeveral);
    }
    finding.with_path(&stray.path).instance(stray.identity)
}

pub static FILE_ORPHANED: Check = Check {
    id: "file_orphaned",
    priority: Priority::P2,
    rule: "A row of the catalog names each Parquet and Puffin file under the data root.",
    impact: "It takes up space.",
    example: "A transaction wrote its file and then failed.",
    advice: "Run CALL rocklake_sweep_orphans() to see what can be removed.",
    ..OF_STRAYS
};

pub fn orphaned(stray: &Stray, table_id: Option<TableId>) -> Finding {
    let message = format!("{} ({} bytes) belongs to no table.", stray.path, stray.size);
    let finding = FILE_ORPHANED.found(message).in_table(table_id);
    finding.with_path(&stray.path).instance(stray.identity)
}

pub enum Origin {
    /// It was written for a commit, and the snapshots in `span` should show it.
    Committed {
        commit: TableChange,
        span: Lifetime,
        is_wholly_lost: bool,
    },
    Waste {
        table_id: Option<TableId>,
    },
}

pub fn origins<'a>(files: &'a ListedFiles) -> Vec<(&'a Stray, Origin)> {
    let model = files.model;
    let lost: FxHashSet<_> = files.lost_commits.iter().map(|lost| lost.change).collect();
    let origin = |stray: &Stray| {
        let Some(commit) = stray.next_commit else {
            return Origin::Waste {
                table_id: stray.table_id,
            };
        };
        let is_wholly_lost = lost.contains(&commit);
        if !is_wholly_lost && !stray.is_beside_commit {
            return Origin::Waste {
                table_id: stray.table_id,
            };
        }
        let span = model.rest_of_table(commit.table_id, commit.snapshot);
        if !model.history.retains(span) {
            return Origin::Waste {
                table_id: Some(commit.table_id),
            };
        }
        Origin::Committed {
            commit,
            span,
            is_wholly_lost,
        }
    };
    files
        .settled_strays()
        .map(|stray| (stray, origin(stray)))
        .collect()
}
