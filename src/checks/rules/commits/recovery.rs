//! Reports the lost commits and the strays, once it is known which of the strays each commit wrote.

use rustc_hash::FxHashSet;

use super::deletes::{self, DELETE_LOST};
use super::inserts::{self, INSERT_LOST};
use super::verdicts::Verdicts;
use crate::checks::engine::*;
use crate::checks::rules::files::strays::{self, FILE_ORPHANED, FILE_PROBABLY_LOST, Origin};
use crate::lake::TableChange;

pub static RULES: &[Rule] = &[
    Rule(
        &INSERT_LOST,
        Stage::Listing(|files, report| report_commits(|| inserts::findings(files), files, report)),
    ),
    Rule(
        &DELETE_LOST,
        Stage::Listing(|files, report| report_commits(|| deletes::findings(files), files, report)),
    ),
    Rule(
        &FILE_PROBABLY_LOST,
        Stage::Listing(commits_registered_all_their_files),
    ),
    Rule(&FILE_ORPHANED, Stage::Listing(files_have_rows)),
];

fn report_commits<Findings: IntoIterator<Item = (TableChange, Finding)>>(
    findings: impl FnOnce() -> Findings,
    files: &ListedFiles,
    report: &mut Report,
) -> usize {
    if files.lost_commits.is_empty() {
        return 0;
    }
    // First, since it makes all the findings too.
    let mut verdicts = Losses::of(files, report).verdicts;
    for (commit, finding) in findings() {
        // A plan has no use for the thousands that it has just mended.
        let is_settled = report.is_planning()
            && lasts(&finding, files.model)
            && report.mended_at(&finding).is_some();
        if !is_settled {
            report.add(verdicts.complete(finding, commit));
        }
    }
    0
}

fn lasts(finding: &Finding, model: &Model) -> bool {
    finding
        .span
        .is_some_and(|span| span.contains(model.latest()))
}

fn commits_registered_all_their_files(files: &ListedFiles, report: &mut Report) -> usize {
    let mut losses = Losses::of(files, report);
    for (stray, origin) in strays::origins(files) {
        let Origin::Committed {
            commit,
            span,
            is_wholly_lost,
        } = origin
        else {
            continue;
        };
        let root_cause = if commit.verb.is_delete() {
            &DELETE_LOST
        } else {
            &INSERT_LOST
        };
        let is_echo = is_wholly_lost && report.is_on(root_cause);
        if !is_echo && !losses.needs_no_file(commit) {
            let finding = strays::probably_lost(stray, commit, span, files.model);
            report.add(losses.verdicts.complete(finding, commit));
        }
    }
    files.objects_listed()
}

fn files_have_rows(files: &ListedFiles, report: &mut Report) -> usize {
    let losses = Losses::of(files, report);
    for (stray, origin) in strays::origins(files) {
        match origin {
            Origin::Waste { table_id } => report.add(strays::orphaned(stray, table_id)),
            Origin::Committed { commit, .. } if losses.needs_no_file(commit) => {
                report.add(strays::orphaned(stray, Some(commit.table_id)));
            }
            Origin::Committed { .. } => {}
        }
    }
    files.objects_listed()
}

struct Losses {
    verdicts: Verdicts,
    mended: FxHashSet<TableChange>,
}

impl Losses {
    fn of(files: &ListedFiles, report: &Report) -> Self {
        let model = files.model;
        let (mut lost, mut mended) = (Vec::new(), FxHashSet::default());
        for (commit, finding) in inserts::findings(files).chain(deletes::findings(files)) {
            if report.mended_at(&finding).is_some() {
                mended.insert(commit);
            } else if lasts(&finding, model) {
                lost.push(commit);
            }
        }
        let mut beside = Vec::new();
        if !files.doubted.is_empty() {
            for (stray, origin) in strays::origins(files) {
                if let Origin::Committed {
                    commit,
                    span,
                    is_wholly_lost: false,
                } = origin
                {
                    let finding = strays::probably_lost(stray, commit, span, model);
                    if lasts(&finding, model) && report.mended_at(&finding).is_none() {
                        beside.push(stray);
                    }
                }
            }
        }
        Self {
            verdicts: Verdicts::of(files, &lost, &beside, report.is_planning()),
            mended,
        }
    }

    fn needs_no_file(&self, commit: TableChange) -> bool {
        self.mended.contains(&commit) || self.verdicts.is_whole(commit)
    }
}
