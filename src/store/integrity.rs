//! What a scan does not touch but the server depends on: each SST's filter and statistics.

use std::collections::HashSet;
use std::ops::Range;

use object_store::path::Path;

use super::database::Reuse;
use super::run_cursor::RunCursor;
use super::sst::{OpenSst, SstFault};
use super::{Damage, DamageKind, Database, KeyRange, Sst};
use crate::error::Result;

const CONCURRENT_FILES: usize = 4;
/// A full SST's filter takes 5 MiB, so it is read in pieces.
const PIECE_BYTES: u64 = 1 << 20;
const CHECKSUM_BYTES: usize = 4;

impl Database {
    /// Together with a scan of every key, this reads every checksum of the database.
    pub fn check_objects(&self) -> Result<()> {
        let ssts: Vec<_> = self.ssts().collect();
        self.store()
            .call()
            .parallel_on(CONCURRENT_FILES, &ssts, |sst| self.check_sst(sst))
            .map(drop)
    }

    /// Reads every checksum of every SST that is not among those `checked` already, and adds it to them.
    /// Only the damage is of use afterwards.
    pub fn check_ssts(&mut self, checked: &mut HashSet<Path>) -> Result<()> {
        let all = std::mem::take(&mut self.runs);
        let is_new = |sst: &Sst| !checked.contains(&sst.path);
        self.runs = (all.into_iter())
            .map(|run| run.into_iter().filter(is_new).collect())
            .collect();
        checked.extend(self.ssts().map(|sst| sst.path.clone()));
        self.check_objects()?;
        for mut cursor in RunCursor::all(self, &KeyRange::all())? {
            while cursor.advance()? {}
        }
        Ok(())
    }

    fn check_sst(&self, sst: &Sst) -> Result<()> {
        let Some(open) = self.open_sst(sst, Reuse::Likely)? else {
            return Ok(());
        };
        let mut sound = true;
        for section in [&open.layout.filter, &open.layout.statistics]
            .into_iter()
            .filter(|section| !section.is_empty())
        {
            match self.checksum_holds(sst, &open, section)? {
                Some(holds) => sound &= holds,
                None => return self.lose(sst, SstFault::Missing, sst.keys.clone()),
            }
        }
        if sound {
            return Ok(());
        }
        let problem = "has a filter or statistics block that fails its checksum. Its rows can be scanned, but not looked up";
        self.damage.note(Damage::new(
            DamageKind::SstCorrupt,
            self.store().root().at(sst.path.clone()),
            problem,
        ))
    }

    /// `None` means that the file has vanished.
    fn checksum_holds(
        &self,
        sst: &Sst,
        open: &OpenSst,
        section: &Range<u64>,
    ) -> Result<Option<bool>> {
        let (store, mut hasher, mut start) =
            (self.store(), crc32fast::Hasher::new(), section.start);
        loop {
            // The last piece holds all of the checksum.
            let is_last = section.end - start < PIECE_BYTES + CHECKSUM_BYTES as u64;
            let piece = start..if is_last {
                section.end
            } else {
                start + PIECE_BYTES
            };
            start = piece.end;
            let stored = match &open.whole_file {
                Some(file) => file.slice(&piece),
                None => store.call().wait(store.get(&sst.path, Some(piece)))?,
            };
            let Some(stored) = stored else {
                return Ok(None);
            };
            if is_last {
                let Some((data, checksum)) = stored.split_last_chunk::<CHECKSUM_BYTES>() else {
                    return Ok(Some(false));
                };
                hasher.update(data);
                return Ok(Some(hasher.finalize() == u32::from_be_bytes(*checksum)));
            }
            hasher.update(&stored);
        }
    }
}
