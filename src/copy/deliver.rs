//! The life of a new catalog: it is found empty, filled, read back, checked, repaired and only then published.

use xxhash_rust::xxh3::xxh3_64;

use super::ledger::Ledger;
use super::new_catalog::NewCatalog;
use super::new_lake::NewLake;
use super::outlet::{Outlet, Sink};
use super::place::Place;
use super::to_ducklake::DuckLakeSink;
use super::to_rocklake::RockLakeSink;
use super::verdict;
use crate::checks::FileDepth;
use crate::error::{Error, Result};
use crate::repair;
use crate::store::Call;

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// What to mend in the new catalog.
    pub repairs: Option<repair::Request>,
    /// How deeply the check of the new catalog reads its files.
    pub files: Option<FileDepth>,
    /// Reads a RockLake source with damaged storage as far as it goes.
    pub salvage: bool,
    pub confirm: bool,
    pub plan_id: Option<String>,
}

impl Request {
    /// That of `files`, or else what the repairs need.
    pub(super) fn depth(&self) -> Option<FileDepth> {
        self.files
            .or_else(|| self.repairs.as_ref()?.options().files)
    }
}

pub struct Report {
    pub ledger: Ledger,
    pub plan_id: String,
    pub is_written: bool,
}

/// Dropped before it is published, it removes what it wrote.
pub enum Draft {
    RockLake(Box<NewCatalog>),
    DuckLake(Box<NewLake>),
}

impl Draft {
    /// Hands the rows that `send` puts to the sink of this kind.
    pub fn receive(
        &mut self,
        call: &Call,
        ledger: &mut Ledger,
        send: impl FnOnce(&mut Outlet) -> Result<()>,
    ) -> Result<()> {
        let mut sink: Box<dyn Sink> = match self {
            Self::RockLake(catalog) => Box::new(RockLakeSink::new(catalog)),
            Self::DuckLake(lake) => Box::new(DuckLakeSink::new(lake)),
        };
        let mut outlet = Outlet::new(call, &mut *sink, ledger);
        send(&mut outlet)?;
        outlet.finish()
    }
}

/// What must be known of a source before its rows are read.
pub struct Outline {
    /// Changes whenever the source does.
    pub state: String,
    /// It has a VARIANT or GEOMETRY column, which older DuckDB files cannot hold.
    pub has_new_types: bool,
}

/// Without `confirm`, `fill` runs all the same and its rows go nowhere.
pub fn deliver(
    call: &Call,
    target: &Place,
    request: &Request,
    outline: &Outline,
    fill: impl FnOnce(&mut Draft, &mut Ledger) -> Result<()>,
) -> Result<Report> {
    let mut draft = match target {
        Place::RockLake(source) => Draft::RockLake(NewCatalog::plan(call, source)?.into()),
        Place::DuckLake(source) => Draft::DuckLake(NewLake::plan(call, source)?.into()),
    };
    let plan_id = plan_id(target, request, outline)?;
    if request.confirm {
        call.begin_writing(format!(
            "It had begun to write {target}, which it leaves whole or not at all."
        ))?;
        match &mut draft {
            Draft::RockLake(catalog) => catalog.create()?,
            Draft::DuckLake(lake) => lake.create(outline.has_new_types)?,
        }
    }
    call.set_stage("copying");
    let mut ledger = Ledger::default();
    fill(&mut draft, &mut ledger)?;
    ledger.add_up();
    if request.confirm {
        call.set_stage("reading the copy back");
        match &mut draft {
            Draft::RockLake(catalog) => {
                catalog.seal()?;
                verdict::check_and_repair(call, target, request, &mut ledger)?;
                catalog.publish()?;
            }
            Draft::DuckLake(lake) => {
                lake.seal()?;
                let unpublished = Place::DuckLake(lake.draft.clone());
                verdict::check_and_repair(call, &unpublished, request, &mut ledger)?;
                lake.publish()?;
            }
        }
        call.note_written(format!("It wrote the whole of {target}."));
    }
    Ok(Report {
        ledger,
        plan_id,
        is_written: request.confirm,
    })
}

/// Fails if the caller confirmed another plan.
fn plan_id(target: &Place, request: &Request, outline: &Outline) -> Result<String> {
    let repairs = request.repairs.as_ref();
    let repairs = repairs.map(|own| (&own.groups, &own.checks, own.is_all));
    let plan = format!("{}\n{target}\n{repairs:?}", outline.state);
    let plan_id = format!("{:016x}", xxh3_64(plan.as_bytes()));
    match &request.plan_id {
        Some(wanted) if *wanted != plan_id => Err(Error::Refused(format!(
            "the plan is no longer {wanted:?}: the source or the arguments have changed. \
             Plan again, or leave out plan_id to take the source as it is now."
        ))),
        _ => Ok(plan_id),
    }
}
