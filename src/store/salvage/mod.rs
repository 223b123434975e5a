//! Opens a damaged RockLake database as far as it goes, and says what may be missing.
//!
//! Every version in any SST or WAL file was once written, and its sequence number orders it. So the rows of a lost
//! file can be taken from the files that it was made of. Merging everything would also bring back keys whose tombstones
//! a compaction has dropped. Each key therefore starts from a *base*, the newest manifest whose SSTs are sound there,
//! and takes only later writes from other files. Later writes that no file holds are a [`Loss`].

mod contents;
mod plan;
mod stock;

use std::collections::HashSet;

use super::damage::DamageLog;
use super::database::Writer;
use super::places::Places;
use super::{Damage, Database, EncryptionKey, Manifest, OnDamage, Store};
use crate::error::Result;
pub use plan::Loss;
use plan::Plan;
use stock::Stock;

pub struct Salvaged {
    pub database: Database,
    /// What is wrong with the storage. Without any, the database was read as usual.
    pub damage: Vec<Damage>,
    pub losses: Vec<Loss>,
}

impl Salvaged {
    pub fn open(store: &Store, key: Option<&EncryptionKey>) -> Result<Self> {
        let damage = match Database::open_with(store, key, OnDamage::Record)? {
            Ok(mut database) => {
                database.check_ssts(&mut HashSet::new())?;
                database.damage()
            }
            Err(damage) => damage,
        };
        if damage.is_empty() {
            return Ok(Self {
                database: Database::open(store, key)?,
                damage,
                losses: Vec::new(),
            });
        }
        store.call().set_stage("salvaging");
        let stock = Stock::take(store, key, &damage)?;
        let plan = Plan::of(&stock);
        let mut database = Database::without_rows(
            &Places::together(store),
            Writer::RockLake,
            key,
            store.call().wait(Manifest::blank())?,
            DamageLog::new(OnDamage::Fail),
        );
        database.sealing = stock.sealing;
        database.runs = stock.whole_ssts().map(|sst| plan.slices_of(sst)).collect();
        database.runs.retain(|run| !run.is_empty());
        database.memtable = stock.loose_rows.finish(|origin, key, seq| {
            !stock.foreign.contains(origin.path) && plan.admits(origin.path, key, seq)
        })?;
        Ok(Self {
            database,
            damage,
            losses: plan.losses,
        })
    }
}
