//! What a scan does not touch but the server depends on: each SST's filter and statistics.

use super::sst::SstFault;
use super::sst_format::checked;
use super::{Damage, DamageKind, Database, Sst};
use crate::error::Result;

const CONCURRENT_FILES: usize = 8;

impl Database {
    /// Together with a scan of every key, this reads every checksum of the database.
    pub fn check_objects(&self) -> Result<()> {
        let ssts: Vec<_> = self.ssts().collect();
        self.store().call().parallel_on(CONCURRENT_FILES, &ssts, |sst| self.check_sst(sst)).map(drop)
    }

    fn check_sst(&self, sst: &Sst) -> Result<()> {
        let Some(open) = self.open_sst(sst)? else { return Ok(()) };
        let (store, filter) = (self.store(), &open.layout.filter);
        let mut sound = open.statistics_are_sound;
        if !filter.is_empty() {
            let stored = match &open.whole_file {
                Some(file) => file.slice(filter),
                None => store.call().wait(store.get(&sst.path, Some(filter.clone())))?,
            };
            let Some(stored) = stored else { return self.lose(sst, SstFault::Missing, sst.keys.clone()) };
            sound &= checked(stored).is_some();
        }
        if sound {
            return Ok(());
        }
        let problem =
            "has a filter or statistics block that fails its checksum. Its rows can be scanned, but not looked up";
        self.damage.note(Damage::new(DamageKind::SstCorrupt, store.root().at(sst.path.clone()), problem))
    }
}
