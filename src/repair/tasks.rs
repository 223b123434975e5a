//! Which findings a repair takes on, and in which order.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::fixes::Context;
use super::request::Request;
use super::step::{Origin, Status, Step};
use super::task::{Task, Work};
use super::{edits, named_files};
use crate::catalog::entities::SCHEMA;
use crate::catalog::system::FORMAT_VERSION;
use crate::catalog::{Catalog, Slot};
use crate::checks::rules::files::unchecked::FILES_UNCHECKED;
use crate::checks::{Finding, Fix, Group, Outcome};
use crate::error::Result;
use crate::lake::{Lifetime, Names, Row, SnapshotId, Table, TableId};
use crate::rocklake::keys::key_of;

const STILL_THERE: &str = "The steps of this plan do not end this fault. Apply them, and then see what rocklake_verify() advises.";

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
        let reads_files = [Group::LostFiles, Group::LostDataFiles, Group::Statistics];
        reads_files.iter().any(|own| request.groups.contains(own))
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
    let (request, names) = (round.request, &context.names);
    let groups = with_prerequisites(catalog, request);
    let mut choice = Choice::default();
    let mut chosen = Vec::new();
    for finding in &round.outcome.findings {
        let status = match &finding.fix {
            Some(_) if round.tried.contains(&finding.message) => {
                let step = Step::for_finding(Status::Manual, finding, STILL_THERE.into());
                choice.left.push(step);
                continue;
            }
            Some(fix) if is_chosen(fix, &groups) || request.chooses(finding) => {
                chosen.push((finding, fix));
                continue;
            }
            Some(fix) if fix.group.is_default() => Status::Skipped,
            Some(_) => Status::Manual,
            None if finding.is_stored_error() || request.counts(finding) => Status::Manual,
            None if is_about_failed_listing(finding) => {
                let advice = "No step of this plan depends on what could not be listed.";
                choice
                    .left
                    .push(Step::for_finding(Status::Skipped, finding, advice.into()));
                continue;
            }
            None => continue,
        };
        choice
            .left
            .push(Step::for_finding(status, finding, finding.advice()));
    }
    // A schema can end only after its contents.
    chosen.sort_by_key(|(finding, fix)| (fix.group, is_about_schema(finding)));

    let mut to_rebuild = BTreeSet::new();
    for (finding, fix) in chosen {
        let origin = Arc::new(Origin::of(finding));
        let table_id = finding.table_id;
        match fix.group {
            Group::Unlock if !round.is_first => {}
            Group::Unlock => choice.unlocking.push(Step {
                object: finding.path.clone(),
                ..Step::proposed(origin)
            }),
            Group::Statistics => to_rebuild.extend(table_id),
            _ => choice.tasks.push(Task {
                origin,
                key: finding.key.clone(),
                table_id,
                work: Work::Mend(finding, fix),
            }),
        }
    }
    if round.is_first {
        let named = named_files::tasks(catalog, context, request)?;
        choice.tasks.extend(named);
    }
    if groups.contains(&Group::Statistics) && round.is_first {
        // Frozen bounds show only in the footers, so every table that a query can reach is read whatever was found.
        let retained = Lifetime::since(SnapshotId(catalog.header.floor));
        let is_retained = |table: &&Table| table.lifetime.intersect(retained).is_some();
        let tables = names.tables.iter().filter(is_retained);
        to_rebuild.extend(tables.map(|table| table.id));
    }
    for table_id in to_rebuild {
        choice.tasks.push(statistics_task(names, table_id));
    }
    Ok(choice)
}

/// Adds the groups without which the chosen ones would do harm, or nothing.
fn with_prerequisites(catalog: &Catalog, request: &Request) -> BTreeSet<Group> {
    let groups = &request.groups;
    let mut all = groups.clone();
    if groups.contains(&Group::Imports) {
        all.extend([Group::Counters, Group::SystemKeys, Group::Indexes]);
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

fn is_chosen(fix: &Fix, groups: &BTreeSet<Group>) -> bool {
    if groups.contains(&Group::LostDataFiles) && edits::registers_data_file(fix) {
        return true;
    }
    groups.contains(&fix.group)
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
