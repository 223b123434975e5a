//! A RockLake catalog as the source of a plain DuckLake. What RockLake leaves out or stores wrongly is made up for.

mod definitions;
mod files;
mod history;
mod inlined_rows;
mod scan;

use super::ledger::Remark;
use super::outlet::Outlet;
use super::statistics::Statistics;
use crate::catalog::Catalog;
use crate::catalog::entities::{ENCRYPTED_SECRET, ENCRYPTION_KEY};
use crate::catalog::system::{AUDIT, CHECKPOINT, CHECKPOINT_PIN, EXTENSION_ROW, LEASE, PIN};
use crate::checks::Outcome;
use crate::error::{Error, Result};
use crate::files::DataRoot;

/// The text of DuckLake's `data_path`, without which it cannot attach a lake.
pub fn data_path(catalog: &Catalog) -> Result<String> {
    let stored = catalog.setting("data_path")?;
    match (catalog.data_root()?, stored.filter(|path| !path.is_empty())) {
        (DataRoot::Known(root), _) => Ok(root.to_string()),
        (DataRoot::Unknown(_), Some(stored)) => Ok(stored),
        (DataRoot::Unknown(reason), None) => Err(Error::BadArgument(format!(
            "a DuckLake needs its data path, and {reason}. Pass data_root := '<the DATA_PATH of its clients>'."
        ))),
    }
}

/// `outcome` is that of a verify of the same catalog.
pub fn send(catalog: &Catalog, outcome: Outcome, out: &mut Outlet) -> Result<()> {
    let is_by_ducklake = outcome
        .history
        .is_some_and(|history| history.has_only_ducklake_commits);
    catalog.call().set_stage("copying");

    history::send_settings(catalog, &data_path(catalog)?, out)?;
    let names = definitions::send(catalog, out)?;
    let columns = out.columns().clone();
    let mut statistics = Statistics::new(&columns)?;
    inlined_rows::send(catalog, &mut statistics, out)?;
    let completed = files::send(catalog, &names, &mut statistics, out)?;
    let is_trusted = |table_id| is_by_ducklake && !completed.contains(&table_id);
    files::send_totals(catalog, is_trusted, statistics, out)?;
    let next_ids = outcome.vitals.map(|vitals| vitals.next_ids);
    history::send_snapshots(catalog, next_ids.unwrap_or_default(), out)?;
    note_own_rows(catalog, out)
}

fn note_own_rows(catalog: &Catalog, out: &mut Outlet) -> Result<()> {
    let own = [
        (&LEASE, "lease"),
        (&PIN, "pin"),
        (&CHECKPOINT_PIN, "pin"),
        (&CHECKPOINT, "checkpoint"),
        (&AUDIT, "audit record"),
        (&EXTENSION_ROW, "extension row"),
        (&ENCRYPTED_SECRET, "secret"),
        (&ENCRYPTION_KEY, "secret"),
    ];
    for (entity, noun) in own {
        let mut scan = catalog.database.scan(entity.range())?;
        while scan.next_row()?.is_some() {
            let why = "stayed behind, since DuckLake has no such thing.";
            out.ledger.count(None, Remark::Note, 1, noun, why);
        }
    }
    if catalog.database.key().is_some() {
        let note = "The source is encrypted, and a DuckLake copy is not.";
        out.ledger.say(None, Remark::Note, note);
    }
    Ok(())
}
