//! Which findings a repair takes on, and in which order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::fixes::Context;
use super::fixes::lost_commit::LostCommit;
use super::named_files::{self, Decisions, Subject};
use super::obstacle::{FOOTER_DOUBTED, tables_with_doubted_footers};
use super::request::Request;
use super::step::{Origin, Status, Step};
use super::task::{Task, Work};
use crate::catalog::entities::{DATA_FILE, DELETE_FILE, DataFile, DeleteFile, SCHEMA};
use crate::catalog::system::{FORMAT_VERSION, INLINED_DELETE, InlinedDelete};
use crate::catalog::{Catalog, Fields, Slot, Stored};
use crate::checks::rules::files::unchecked::FILES_UNCHECKED;
use crate::checks::{Edit, Finding, Fix, Group, Outcome};
use crate::error::Result;
use crate::lake::{FileId, Lifetime, Names, Row, SnapshotId, Table, TableId};
use crate::rocklake::keys::key_of;

const STILL_THERE: &str = "The steps of this plan do not end this fault. Apply them, and then see what rocklake_verify() advises.";
const AFTER_RENAME: &str =
    "It waits until the renamed table has its files again. Then run the repair again.";

/// One pass over the findings.
pub(super) struct Round<'a> {
    pub request: &'a Request,
    pub outcome: &'a Outcome,
    pub is_first: bool,
    /// The messages of the findings that earlier rounds have taken on.
    pub tried: &'a HashSet<String>,
}

impl Round<'_> {
    pub fn needs_files(&self) -> bool {
        let request = self.request;
        let reads_files = [
            Group::LostCommits,
            Group::LostFiles,
            Group::LostDataFiles,
            Group::Serving,
            Group::Statistics,
        ];
        reads_files.iter().any(|own| request.groups.contains(own))
            || request.groups.iter().any(|group| group.is_of_remedies())
            || !request.checks.is_empty()
            || request.names_files()
    }
}

#[derive(Default)]
pub(super) struct Choice<'a> {
    pub tasks: Vec<Task<'a>>,
    /// The WAL files to replace, which no draft of the rows can show.
    pub unlocking: Vec<Step>,
    /// The findings that no chosen group mends.
    pub left: Vec<Step>,
}

pub(super) fn choose<'a>(
    catalog: &Catalog,
    context: &Context,
    round: &Round<'a>,
) -> Result<Choice<'a>> {
    let groups = with_prerequisites(catalog, round.request);
    let mut decisions = Decisions::default();
    if round.is_first {
        decisions = named_files::decisions(catalog, context, round.request, round.outcome)?;
    }
    let mut choice = Choice {
        left: decisions.left,
        ..Choice::default()
    };
    let mut chosen = Vec::new();
    let selects = |table_id| round.request.selects(table_id);
    for finding in round
        .outcome
        .findings
        .iter()
        .filter(|own| selects(own.table_id))
    {
        if subject_of(finding).is_some_and(|subject| decisions.tasks.contains_key(&subject)) {
            continue;
        }
        match round.request.fix_for(finding, &groups) {
            Some(_) if round.tried.contains(&finding.message) => {
                choice.left.push(Step::for_finding(
                    Status::Manual,
                    finding,
                    STILL_THERE.into(),
                ));
            }
            Some(fix) => chosen.push((finding, fix)),
            None => choice.left.extend(left_out(finding, round.request)),
        }
    }
    // A schema can end only after its contents.
    chosen.sort_by_key(|(finding, fix)| (fix.group, is_about_schema(finding)));
    let renamed = chosen.iter().filter(|(_, fix)| fix.group == Group::Renames);
    let renamed: HashSet<_> = renamed.map(|(finding, _)| finding.table_id).collect();

    let mut commits = decisions.tasks;
    let mut of_serving = Vec::new();
    let mut to_rebuild = BTreeSet::new();
    for (finding, fix) in chosen {
        let origin = Arc::new(Origin::of_fix(finding, fix));
        let task = || Task {
            origin: origin.clone(),
            key: finding.key.clone(),
            table_id: finding.table_id,
            work: Work::Mend(finding, fix),
        };
        match fix.group {
            Group::Unlock if !round.is_first => {}
            Group::Unlock => choice.unlocking.push(Step {
                object: finding.path.clone(),
                ..Step::proposed(origin)
            }),
            Group::Statistics => to_rebuild.extend(finding.table_id),
            // Until its files are back, it cannot be seen whether a merge has doubled them.
            Group::LostCommits if renamed.contains(&finding.table_id) => {
                choice
                    .left
                    .push(task().left(Status::Skipped, AFTER_RENAME.into()));
            }
            Group::LostCommits => add_to_commit(&mut commits, task(), finding, fix),
            Group::Serving => of_serving.push(task()),
            _ => choice.tasks.push(task()),
        }
    }
    choice.tasks.extend(commits.into_values());
    let of_serving = serving_tasks(catalog, of_serving)?.into_iter();
    choice
        .tasks
        .extend(of_serving.filter(|task| selects(task.table_id)));
    if groups.contains(&Group::Statistics) && round.is_first {
        // Frozen bounds show only in the footers, so every table that a query can reach is read whatever was found.
        let retained = Lifetime::since(SnapshotId(catalog.header.floor));
        let is_retained = |table: &&Table| table.lifetime.intersect(retained).is_some();
        let tables = context.names.tables.iter().filter(is_retained);
        to_rebuild.extend(tables.map(|table| table.id).filter(|id| selects(Some(*id))));
    }
    let doubted = tables_with_doubted_footers(round.outcome);
    for table_id in to_rebuild {
        let task = statistics_task(&context.names, table_id);
        if doubted.contains(&table_id) {
            choice
                .left
                .push(task.left(Status::Manual, FOOTER_DOUBTED.into()));
        } else {
            choice.tasks.push(task);
        }
    }
    Ok(choice)
}

/// The step that says why a finding is not taken on, if it deserves one.
fn left_out(finding: &Finding, request: &Request) -> Option<Step> {
    let is_named = request.checks.contains(finding.check.id);
    let status = match &finding.fix {
        Some(fix) if fix.group.is_default() => Status::Skipped,
        // These have their own way of being asked for, and would stand in every plan of a lake that nobody serves.
        Some(fix) if fix.group == Group::Serving => return None,
        Some(_) => Status::Manual,
        None if finding.is_stored_error() || request.counts(finding) || is_named => Status::Manual,
        None if is_about_failed_listing(finding) => {
            let advice = "No step of this plan depends on what could not be listed.";
            return Some(Step::for_finding(Status::Skipped, finding, advice.into()));
        }
        None => return None,
    };
    Some(Step::for_finding(status, finding, finding.advice()))
}

fn subject_of(finding: &Finding) -> Option<Subject> {
    Some((finding.table_id?, Some(finding.lost_part?.snapshot)))
}

/// The findings about one commit and one table make one task, under the first of them.
fn add_to_commit<'a>(
    commits: &mut BTreeMap<Subject, Task<'a>>,
    task: Task<'a>,
    finding: &'a Finding,
    fix: &Fix,
) {
    let Some((table_id, snapshot)) = subject_of(finding) else {
        return;
    };
    let empty = LostCommit {
        table_id,
        snapshot,
        edits: Vec::new(),
        mends: Vec::new(),
    };
    let task = commits.entry((table_id, snapshot)).or_insert(Task {
        work: Work::Commit(empty),
        ..task
    });
    if let Work::Commit(commit) = &mut task.work {
        commit.edits.extend(fix.edits.iter().cloned());
        commit.mends.push(finding);
    }
}

/// Every table reports a fault of the whole lake, which is mended once.
fn serving_tasks<'a>(catalog: &Catalog, chosen: Vec<Task<'a>>) -> Result<Vec<Task<'a>>> {
    let mut actions = HashSet::new();
    let mut tasks = Vec::new();
    for task in chosen {
        let Work::Mend(_, fix) = task.work else {
            continue;
        };
        if !actions.insert(fix.action) {
            continue;
        }
        match fix.edits[..] {
            [Edit::RewriteDeletedFiles] => tasks.extend(rewriting_tasks(catalog, &task.origin)?),
            _ => tasks.push(task),
        }
    }
    Ok(tasks)
}

/// One for each data file that has a live delete file or inlined deletes.
fn rewriting_tasks<'a>(catalog: &Catalog, origin: &Origin) -> Result<Vec<Task<'a>>> {
    let mut tasks = Vec::new();
    let mut with_deletes = HashSet::new();
    catalog.each_readable(DELETE_FILE.range(), |file: DeleteFile| {
        if file.lifetime().is_open() && !file.path.is_empty() {
            with_deletes.insert(file.data_file_id);
        }
    })?;
    let mut with_inlined_deletes = HashSet::new();
    catalog.each_readable(INLINED_DELETE.range(), |row: InlinedDelete| {
        with_inlined_deletes.insert((row.table_id, row.data_file_id));
    })?;
    catalog.each_readable(DATA_FILE.range(), |file: DataFile| {
        let has_inlined_deletes = file.lifetime().is_open() && with_inlined_deletes.contains(&(file.table_id, file.data_file_id));
        if with_deletes.contains(&file.data_file_id) || has_inlined_deletes {
            let (table_id, file_id) = (TableId(file.table_id), FileId(file.data_file_id));
            let reason = format!("Data file {file_id} has deleted rows, which RockLake 0.47.11 cannot tell its client of.");
            tasks.push(Task {
                origin: Origin { reason, ..origin.clone() }.into(),
                key: Some(file.key()),
                table_id: Some(table_id),
                work: Work::Rewrite(table_id, file_id),
            });
        }
    })?;
    Ok(tasks)
}

/// Adds the groups without which the chosen ones would do harm, or nothing.
fn with_prerequisites(catalog: &Catalog, request: &Request) -> BTreeSet<Group> {
    let groups = &request.groups;
    let mut all = groups.clone();
    if groups.contains(&Group::Imports) {
        all.extend([Group::Counters, Group::SystemKeys, Group::Indexes]);
    }
    // A deleted row must not be removed from a merge's inputs before they are told from its output.
    if groups.contains(&Group::LostCommits) {
        all.insert(Group::Compactions);
    }
    // RockLake resets the counters of a catalog without its format key, and trusts those of one that has it.
    let lacks_format_key = catalog.header.slot(&FORMAT_VERSION) == Slot::Absent;
    let writes_rows =
        groups.iter().any(|group| *group != Group::Unlock) || !request.checks.is_empty();
    if lacks_format_key && writes_rows {
        all.extend([Group::Counters, Group::SystemKeys]);
    }
    all
}

fn is_about_failed_listing(finding: &Finding) -> bool {
    finding.check.is(&FILES_UNCHECKED) && finding.path.is_some()
}

fn is_about_schema(finding: &Finding) -> bool {
    finding
        .key
        .as_deref()
        .is_some_and(|key| SCHEMA.matches(key))
}

fn statistics_task(names: &Names, table_id: TableId) -> Task<'static> {
    let origin = Origin {
        repair: Some(Group::Statistics.name().into()),
        action: Some("rebuild_statistics".into()),
        check_id: Some("footer_outside_bounds".into()),
        reason: format!(
            "The statistics of {} are rebuilt from its Parquet footers.",
            names.label(table_id)
        ),
    };
    Task {
        origin: origin.into(),
        key: names.table(table_id).map(|table| key_of(&table.row_id())),
        table_id: Some(table_id),
        work: Work::RebuildStatistics(table_id),
    }
}
