//! Which state of a database is read: the newest, a checkpoint's or that of an older manifest.

use slatedb::Checkpoint;
use uuid::Uuid;

use super::damage::DamageLog;
use super::database::newest_readable;
use super::{Damage, DamageKind, Manifest, Numbered, OnDamage, Store};
use crate::error::{Error, Result};
use crate::text::clipped;

const CHECKPOINTS_LISTED: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Moment {
    Newest,
    /// By its id or its name.
    Checkpoint(String),
    Manifest(u64),
}

impl Moment {
    /// `None` means that the manifest cannot be read, and that this was noted.
    pub(super) async fn manifest(
        &self,
        store: &Store,
        files: &[Numbered],
        damage: &DamageLog,
    ) -> Result<Option<Manifest>> {
        let id = match (self, files) {
            (Self::Newest, _) | (_, []) => return newest_readable(store, files, damage).await,
            (Self::Manifest(id), [oldest, ..]) => {
                if !files.iter().any(|file| file.id == *id) {
                    return Err(Error::BadArgument(format!(
                        "{} has no manifest {id}. Its oldest is {}, and slatedb_objects() lists them all.",
                        store.root(),
                        oldest.id
                    )));
                }
                *id
            }
            (Self::Checkpoint(wanted), _) => {
                // A checkpoint is of most use when the newest state is damaged.
                let later_damage = DamageLog::new(OnDamage::Record);
                let Some(newest) = newest_readable(store, files, &later_damage).await? else {
                    return newest_readable(store, files, damage).await;
                };
                find_checkpoint(store, newest.content.checkpoints(), wanted)?.manifest_id
            }
        };
        let problem = match files.iter().find(|file| file.id == id) {
            Some(file) => match Manifest::read(store, file).await? {
                Ok(manifest) => return Ok(Some(manifest)),
                Err(problem) => problem,
            },
            None => "is named by a checkpoint but does not exist".to_owned(),
        };
        let path = store
            .directory("manifest")
            .join(format!("{id:020}.manifest"));
        let object = store.root().at(path);
        damage.note(Damage::new(DamageKind::ManifestUnreadable, object, problem))?;
        Ok(None)
    }
}

fn find_checkpoint<'a>(
    store: &Store,
    all: &'a [Checkpoint],
    wanted: &str,
) -> Result<&'a Checkpoint> {
    let id = Uuid::try_parse(wanted.trim()).ok();
    let is_wanted = |own: &&Checkpoint| Some(own.id) == id || own.name.as_deref() == Some(wanted);
    let found: Vec<_> = all.iter().filter(is_wanted).collect();
    let (root, wanted) = (store.root(), clipped(wanted));
    Err(Error::BadArgument(match found[..] {
        [only] => return Ok(only),
        [] if all.is_empty() => format!(
            "{root} has no SlateDB checkpoint. One that `rocklake checkpoint create` made is a snapshot: use at_snapshot."
        ),
        [] => format!(
            "{root} has no checkpoint {wanted:?}. It has {}.",
            listed(all)
        ),
        _ => format!(
            "several checkpoints of {root} are called {wanted:?}. Give the id of one: {}.",
            listed(found)
        ),
    }))
}

fn listed<'a>(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> String {
    let label = |own: &Checkpoint| match &own.name {
        Some(name) => format!("{} ({})", own.id, clipped(name)),
        None => own.id.to_string(),
    };
    let labels: Vec<_> = checkpoints
        .into_iter()
        .take(CHECKPOINTS_LISTED)
        .map(label)
        .collect();
    labels.join(", ")
}
