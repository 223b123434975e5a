//! What a scan does not touch but the server depends on: each SST's filter and statistics.

use super::database::Reuse;
use super::sst::SstFault;
use super::sst_format::checked;
use super::{Damage, DamageKind, Database, Sst};
use crate::error::Result;

/// A full SST's filter and index take 8 MiB together.
const CONCURRENT_FILES: usize = 4;

impl Database {
    /// Together with a scan of every key, this reads every checksum of the database.
    pub fn check_objects(&self) -> Result<()> {
        let ssts: Vec<_> = self.ssts().collect();
        self.store().call().parallel_on(CONCURRENT_FILES, &ssts, |sst| self.check_sst(sst)).map(drop)
    }

    fn check_sst(&self, sst: &Sst) -> Result<()> {
        let Some(open) = self.open_sst(sst, Reuse::Likely)? else { return Ok(()) };
        let (store, mut sound) = (self.store(), true);
        for section in [&open.layout.filter, &open.layout.statistics].into_iter().filter(|section| !section.is_empty())
        {
            let stored = match &open.whole_file {
                Some(file) => file.slice(section),
                None => store.call().wait(store.get(&sst.path, Some(section.clone())))?,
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
