//! What a scan does not touch but the server depends on: filters, and the manifest's own numbers.

use std::collections::HashSet;

use slatedb::VersionedManifest;

use super::sst::missing;
use super::sst_format::checked;
use super::{Damage, DamageKind, Database, Manifest, Sst};
use crate::error::{Error, Result};

const CONCURRENT_FILES: usize = 8;

impl Database {
    /// Together with a scan of every key, this reads every checksum of the database.
    pub fn check_objects(&self) -> Result<()> {
        let ssts: Vec<_> = self.ssts().collect();
        self.store().call().parallel_on(CONCURRENT_FILES, &ssts, |sst| self.check_sst(sst))?;
        let Some(problem) = self.manifest_contradiction()? else { return Ok(()) };
        let object = self.store().root().at(self.manifest().object.location.clone());
        self.damage.note(Damage::new(DamageKind::ManifestUnreadable, object, problem).losing_commits())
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
            let Some(stored) = stored else { return self.lose(sst, missing(), sst.keys.clone()) };
            sound &= checked(stored).is_some();
        }
        if sound {
            return Ok(());
        }
        let problem =
            "has a filter or statistics block that fails its checksum. Its rows can be scanned, but not looked up";
        self.damage.note(Damage::new(DamageKind::SstCorrupt, store.root().at(sst.path.clone()), problem))
    }

    /// A manifest has no checksum. A flipped bit shows as a change that no flush or compaction explains.
    fn manifest_contradiction(&self) -> Result<Option<&'static str>> {
        let (store, now) = (self.store(), &self.manifest().content);
        // These rules are those of RockLake's SlateDB version.
        if self.manifest().format != 1 {
            return Ok(None);
        }
        let last_wal = self.wal_files.last().map(|file| file.id);
        if last_wal.is_some_and(|last| now.replay_after_wal_id() > last.max(now.next_wal_sst_id())) {
            return Ok(Some("starts the WAL's replay past its last file"));
        }
        if now.all_sst_views().next().is_none()
            && now.last_l0_seq() > 0
            && now.last_compacted_l0_sst_view_id().is_none()
        {
            return Ok(Some("says that rows were flushed, but names no SST"));
        }
        let Some(file) = self.manifest_files.iter().find(|file| file.id.checked_add(1) == Some(now.id())) else {
            return Ok(None);
        };
        match store.call().wait(Manifest::read(store, file)) {
            Ok(Ok(before)) => Ok(unexplained_change(&before.content, now)),
            Ok(Err(_)) | Err(Error::Superseded(_)) => Ok(None),
            Err(other) => Err(other),
        }
    }
}

fn unexplained_change(before: &VersionedManifest, now: &VersionedManifest) -> Option<&'static str> {
    let files =
        |manifest: &VersionedManifest| -> HashSet<_> { manifest.all_sst_views().map(|view| view.sst.id).collect() };
    let (old, new) = (files(before), files(now));
    let added = !new.is_subset(&old);
    let progress = |manifest: &VersionedManifest| (manifest.last_l0_seq(), manifest.replay_after_wal_id());
    if now.last_l0_seq() < before.last_l0_seq() {
        Some("has flushed fewer rows than the manifest before it")
    } else if !added && progress(now) > progress(before) {
        Some("skips more of the WAL than the manifest before it, without a new SST")
    } else if !added
        && old != new
        && !new.is_empty()
        && now.last_compacted_l0_sst_view_id() == before.last_compacted_l0_sst_view_id()
    {
        Some("has lost SSTs that the manifest before it names, without a compaction")
    } else {
        None
    }
}
