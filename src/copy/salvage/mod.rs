//! Says what the writes that a salvage could not find may mean for each table.

mod commits;
mod lost_files;

use std::collections::{BTreeMap, BTreeSet};

use self::commits::Commits;
use self::lost_files::LostFile;
use super::ledger::{Ledger, Remark};
use crate::catalog::entities::*;
use crate::catalog::system::{NEXT_FILE_ID, NEXT_SNAPSHOT_ID};
use crate::catalog::{Catalog, Entity, Part};
use crate::error::Result;
use crate::store::{Damage, KeyRange, Loss};
use crate::text::counted;

const OBJECTS_NAMED: usize = 10;

/// Every table's rows depend on these, whose keys do not start with a table.
static SHARED: [&Entity; 5] = [&METADATA, &SNAPSHOT, &SCHEMA, &TABLE, &NAME_MAPPING];

/// What a salvaged catalog shows of its own past.
pub struct Doubts {
    damage: Vec<Damage>,
    /// Those that may have held a commit.
    losses: Vec<LostCommits>,
    has_lost_other_writes: bool,
    /// By table, the number of the write that created it.
    created: BTreeMap<u64, u64>,
    /// The tables with a data file whose delete files are among the lost keys, each with the position of that loss.
    lost_deletes: BTreeSet<(u64, usize)>,
    lost_files: Vec<LostFile>,
}

struct LostCommits {
    loss: Loss,
    /// Such as "snapshots 4 to 6".
    snapshots: String,
}

impl Doubts {
    pub fn of(catalog: &Catalog, damage: Vec<Damage>, losses: Vec<Loss>) -> Result<Self> {
        let mut doubts = Self {
            damage,
            losses: Vec::new(),
            has_lost_other_writes: false,
            created: BTreeMap::new(),
            lost_deletes: BTreeSet::new(),
            lost_files: Vec::new(),
        };
        if losses.is_empty() {
            return Ok(doubts);
        }
        let commits = Commits::read(catalog)?;
        for loss in losses {
            match commits.within(&loss.seqs) {
                Some(snapshots) => doubts.losses.push(LostCommits { loss, snapshots }),
                None => doubts.has_lost_other_writes = true,
            }
        }
        let vanished = doubts
            .losses
            .iter()
            .filter_map(|lost| commits.vanished_in(&lost.loss.seqs));
        doubts.lost_files = lost_files::find(catalog, vanished.collect())?;
        doubts.created = commits.creations(catalog)?;
        let mut scan = catalog.database.scan(DATA_FILE.range())?;
        while let Some(row) = scan.next_row()? {
            let Some([table_id, file_id]) = DATA_FILE.ids(row.key) else {
                continue;
            };
            let deletes = KeyRange::prefix(&DELETE_FILE.key(&[file_id]));
            for (position, lost) in doubts.losses.iter().enumerate() {
                if lost.loss.keys.overlaps(&deletes) {
                    doubts.lost_deletes.insert((table_id, position));
                }
            }
        }
        Ok(doubts)
    }

    /// The paths of the Parquet files that the lost commits have probably written.
    pub fn lost_files(&self) -> impl Iterator<Item = String> {
        self.lost_files.iter().map(|file| file.path.clone())
    }

    /// The ledger must know every table by now.
    pub fn tell(&self, ledger: &mut Ledger) {
        self.tell_of_damage(ledger);
        let tables: Vec<_> = ledger.accounts().filter_map(|(id, _)| id).collect();
        for table_id in tables {
            let losses = self.losses.iter().enumerate();
            let own =
                losses.filter(|(position, lost)| self.may_hurt(table_id, *position, &lost.loss));
            if let Some(snapshots) = snapshots_of(own.map(|(_, lost)| lost)) {
                let doubt = format!(
                    "salvage: What was written in {snapshots} is partly lost, and may have changed this table. \
                     Rows may be missing, stale or back after a delete."
                );
                ledger.say(Some(table_id), Remark::Uncertain, doubt);
            }
        }
        for files in self.lost_files.chunk_by(|a, b| a.table_id == b.table_id) {
            let doubt = format!(
                "salvage: A lost commit probably wrote {}, starting with {}. repairs := ['all'] adds such files to the table.",
                counted(files.len(), "file"),
                files[0].path
            );
            ledger.say(Some(files[0].table_id.0), Remark::Uncertain, doubt);
        }
        if let Some(snapshots) = snapshots_of(self.losses.iter()) {
            let doubt = format!(
                "salvage: What was written in {snapshots} is partly lost. A table that was created there may be missing."
            );
            ledger.say(None, Remark::Uncertain, doubt);
        }
    }

    fn tell_of_damage(&self, ledger: &mut Ledger) {
        let mut objects: Vec<_> = self.damage.iter().collect();
        objects.dedup_by_key(|fault| &fault.object);
        for fault in objects.iter().take(OBJECTS_NAMED) {
            let (check_id, object) = (fault.kind.check_id(), &fault.object);
            let note = format!("{check_id}: In the source, {object} {}.", fault.problem);
            ledger.say(None, Remark::Note, note);
        }
        if objects.len() > OBJECTS_NAMED {
            let more = counted(objects.len() - OBJECTS_NAMED, "more damaged object");
            ledger.say(None, Remark::Note, format!("The source has {more}."));
        }
        if self.has_lost_other_writes {
            let doubt = "salvage: Writes between two commits are lost. They change no table's rows, \
                but statistics, the retention floor, an excision or a repair may be as before them.";
            ledger.say(None, Remark::Uncertain, doubt);
        } else if !objects.is_empty() && self.losses.is_empty() {
            ledger.say(
                None,
                Remark::Note,
                "salvage: Every write was found in other files.",
            );
        }
    }

    fn may_hurt(&self, table_id: u64, position: usize, loss: &Loss) -> bool {
        let is_lost = |keys: KeyRange| keys.overlaps(&loss.keys);
        let is_younger = self.created.get(&table_id) > Some(loss.seqs.end());
        let counters = [&NEXT_SNAPSHOT_ID, &NEXT_FILE_ID];
        let lacks_shared_rows = SHARED
            .iter()
            .chain(&counters)
            .any(|entity| is_lost(entity.range()));
        let is_by_table =
            |entity: &&Entity| matches!(entity.parts.first(), Some(Part::Id("table_id")));
        let lacks_own_rows = Entity::all()
            .filter(is_by_table)
            .any(|entity| is_lost(KeyRange::prefix(&entity.key(&[table_id]))));
        let lacks_deletes = self.lost_deletes.contains(&(table_id, position));
        !is_younger && (lacks_shared_rows || lacks_own_rows || lacks_deletes)
    }
}

fn snapshots_of<'a>(losses: impl Iterator<Item = &'a LostCommits>) -> Option<String> {
    let spans: BTreeSet<_> = losses.map(|lost| lost.snapshots.as_str()).collect();
    (!spans.is_empty()).then(|| Vec::from_iter(spans).join(" and in "))
}
