//! What planning a repair and planning a restore have in common: the first verify, the files, and the check of the draft.

use std::collections::HashSet;

use super::changes::Changes;
use super::draft::Draft;
use super::protocol::Plan;
use crate::checks::rules::lifetimes::LIFETIME_PAST_LATEST;
use crate::checks::{Category, NextIds, Options, Outcome};
use crate::ducklake::{Metadata, verify_held};
use crate::embedded::process::release_freed_memory;
use crate::error::{Error, Result};
use crate::files::{DataRoot, Listing};
use crate::lake::{SnapshotId, paths};
use crate::repair::footers::Footers;
use crate::repair::rows::Surroundings;
use crate::repair::step::Step;
use crate::store::{Call, Store};

pub(super) struct Session {
    call: Call,
    options: Options,
    /// The error says why there is none.
    listing: Result<Listing, String>,
    footers: Footers,
}

impl Session {
    pub fn start(metadata: &Metadata, options: Options, needs_files: bool) -> Result<Self> {
        let listing = match metadata.data_root()? {
            DataRoot::Known(_) if !needs_files => Err("they were not listed".into()),
            DataRoot::Known(root) => {
                let store = Store::open(metadata.call(), root.clone(), &metadata.source.options);
                match store.and_then(|store| Listing::read(&store, root)) {
                    Err(Error::Unreachable(cause)) => Err(cause.trim_end_matches('.').into()),
                    listed => Ok(listed?),
                }
            }
            DataRoot::Unknown(reason) => Err(reason),
        };
        Ok(Self {
            call: metadata.call().clone(),
            options,
            listing,
            footers: Footers::default(),
        })
    }

    pub fn surroundings(&self, outcome: &Outcome) -> Result<Surroundings<'_>> {
        let history = outcome.history.clone();
        let history = history.ok_or_else(|| Error::internal("a lake without rows was planned"))?;
        Ok(Surroundings::new(
            &self.call,
            history,
            self.listing.as_ref().map_err(String::as_str),
            &self.footers,
        ))
    }

    /// What verify would find once the draft is written.
    pub fn verify(&self, draft: &mut Draft) -> Result<Outcome> {
        self.call.set_stage("checking the plan");
        let overlay = draft.overlay();
        release_freed_memory();
        let mut outcome = draft
            .metadata
            .as_if(overlay, |metadata| verify_held(metadata, &self.options))?;
        let unwritten: HashSet<_> = draft
            .new_files
            .iter()
            .map(|(file, _)| paths::file_name(&file.path))
            .collect();
        outcome.findings.retain(|finding| {
            let is_unwritten = |path: &String| unwritten.contains(paths::file_name(path));
            finding.check.category != Category::Files
                || !finding.path.as_ref().is_some_and(is_unwritten)
        });
        Ok(outcome)
    }

    pub fn finish(&self, draft: &Draft, left: Vec<Step>, errors: u64) -> Result<Plan> {
        release_freed_memory();
        let appends = draft
            .changes()
            .any(|(_, slot)| slot.table.name == "ducklake_snapshot" && slot.stored.is_none());
        Ok(Plan {
            changes: Changes::of(draft)?,
            left,
            latest: if appends {
                draft.latest.next()
            } else {
                draft.latest
            },
            errors: Some(errors),
            store: self
                .listing
                .as_ref()
                .ok()
                .map(|listing| listing.store().clone()),
        })
    }
}

/// `outcome` is what verify found in the stored lake.
pub(super) fn new_draft<'a>(metadata: &'a mut Metadata, outcome: &Outcome) -> Draft<'a> {
    let latest = outcome
        .history
        .as_ref()
        .map_or(SnapshotId::FIRST, |history| history.latest);
    let mut draft = Draft::new(metadata, latest);
    learn_from(&mut draft, outcome);
    draft
}

/// Once unusable rows are mended, their ids are known too.
pub(super) fn learn_from(draft: &mut Draft, outcome: &Outcome) {
    draft.may_append &= !outcome
        .findings
        .iter()
        .any(|finding| finding.check.is(&LIFETIME_PAST_LATEST));
    let Some(found) = outcome.vitals.as_ref().map(|vitals| vitals.next_ids) else {
        return;
    };
    let known = draft.next_ids.unwrap_or(found);
    draft.next_ids = Some(NextIds {
        catalog: known.catalog.max(found.catalog),
        file: known.file.max(found.file),
        schema_version: known.schema_version,
    });
}

/// The state in which nothing at all is written.
pub(super) fn obstacle(outcome: &Outcome) -> Option<Error> {
    let is_in_the_way = |finding: &&crate::checks::Finding| {
        finding.check.category == Category::Storage || finding.check.id == "snapshots_absent"
    };
    let finding = outcome.findings.iter().find(is_in_the_way)?;
    Some(Error::Refused(format!(
        "nothing is written to a lake in this state. {} {}",
        finding.message,
        finding.advice()
    )))
}
