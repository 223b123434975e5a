//! A copy of one catalog, at one moment.

use super::deliver::{Draft, Outline, Report, Request, deliver};
use super::ledger::{Ledger, Remark};
use super::place::Place;
use super::salvage::Doubts;
use super::way_out::{self, SourceFaults};
use super::{backup, from_ducklake, from_rocklake, verdict};
use crate::catalog::Catalog;
use crate::catalog::entities::{COLUMN, Column};
use crate::ducklake::{Metadata, format};
use crate::error::{Error, Result};
use crate::store::Call;

const SHARED_FILES: &str = "Two catalogs then name the same data files. Write through only one of them, \
    and sweep or clean up through neither while the other is needed: each would delete the other's files.";

pub fn copy(call: &Call, source: &Place, target: Place, request: &Request) -> Result<Report> {
    let is_migration = matches!((source, &target), (Place::DuckLake(_), Place::RockLake(_)));
    let mut report = match source {
        Place::RockLake(source) if request.salvage => {
            let (catalog, damage, losses) = Catalog::salvage(call, source)?;
            let doubts = Doubts::of(&catalog, damage, losses)?;
            let mut request = request.clone();
            if let Some(repairs) = request.repairs.as_mut().filter(|own| own.is_all) {
                repairs.register_files.extend(doubts.lost_files());
            }
            let mut report = copy_rocklake(catalog, target, &request)?;
            doubts.tell(&mut report.ledger);
            report
        }
        Place::RockLake(source) => {
            let copied =
                Catalog::open(call, source).and_then(|own| copy_rocklake(own, target, request));
            copied.map_err(|error| match error {
                Error::Damaged(_) => {
                    error.noting("With salvage := true, rocklake_copy takes what is left.")
                }
                other => other,
            })?
        }
        Place::DuckLake(source) => copy_ducklake(Metadata::open(call, source)?, target, request)?,
    };
    if !request.confirm {
        verdict::foresee(call, source, request, &mut report.ledger)?;
    } else if is_migration {
        verdict::add_hidden_faults(call, source, &mut report.ledger);
    }
    report.ledger.say(None, Remark::Note, SHARED_FILES);
    Ok(report)
}

fn copy_rocklake(catalog: Catalog, target: Place, request: &Request) -> Result<Report> {
    let call = &catalog.call().clone();
    let mut target = target.over(catalog.data_root()?.known());
    let keeps_key = matches!(&target, Place::RockLake(new) if new.key.is_none());
    let may_clone = keeps_key && !request.salvage;
    let place = match &mut target {
        Place::RockLake(new) => {
            new.key = new.key.take().or(catalog.database.key().cloned());
            Some(new.location.clone())
        }
        Place::DuckLake(new) => {
            from_rocklake::data_path(&catalog)?;
            new.address.file().cloned()
        }
    };
    if place.is_some_and(|place| catalog.location().contains(&place)) {
        return Err(Error::Refused(format!(
            "the target {target} lies inside the source {}, which a copy never changes. Name a place outside it.",
            catalog.location()
        )));
    }
    let mut has_new_types = false;
    catalog.each_readable(COLUMN.range(), |column: Column| {
        has_new_types |= is_new_type(&column.data_type);
    })?;
    let outline = Outline {
        state: format!(
            "{} {} {}",
            catalog.location(),
            catalog.database.durable_seq(),
            catalog.header.latest
        ),
        has_new_types,
    };
    let mut faults = SourceFaults::default();
    let fill = |draft: &mut Draft, ledger: &mut Ledger| match draft {
        Draft::RockLake(new) => backup::copy_keys(&catalog, new, may_clone, ledger),
        Draft::DuckLake(_) => draft.receive(call, ledger, |out| {
            faults = way_out::send(catalog, request, out)?;
            Ok(())
        }),
    };
    let mut report = deliver(call, &target, request, &outline, fill)?;
    if request.confirm {
        faults.tell(&mut report.ledger);
    }
    Ok(report)
}

fn copy_ducklake(metadata: Metadata, target: Place, request: &Request) -> Result<Report> {
    let call = &metadata.call().clone();
    from_ducklake::require_known_format(&metadata)?;
    let target = target.over(metadata.data_root()?.known());
    let mut has_new_types = false;
    metadata.each_row(format::COLUMN.name, &["column_type"], |row| {
        has_new_types |= row.cell(0).shown().is_some_and(|name| is_new_type(&name));
        Ok(())
    })?;
    let (mut snapshots, mut latest) = (0, None);
    metadata.each_row(format::SNAPSHOT.name, &["snapshot_id"], |row| {
        snapshots += 1;
        latest = latest.max(row.cell(0).unsigned().ok().flatten());
        Ok(())
    })?;
    let address = metadata.address();
    let outline = Outline {
        state: format!("{address} {} {snapshots} {latest:?}", metadata.schema()),
        has_new_types,
    };
    // The source's transaction keeps its writers waiting, so it ends with the last row.
    deliver(call, &target, request, &outline, move |draft, ledger| {
        draft.receive(call, ledger, |out| from_ducklake::send(&metadata, out))
    })
}

fn is_new_type(name: &str) -> bool {
    name.eq_ignore_ascii_case("variant") || name.eq_ignore_ascii_case("geometry")
}
