//! `slatedb_objects`: each manifest, WAL file, SST and compaction state, and what still needs it.

use std::collections::{BTreeMap, HashMap};

use object_store::ObjectMeta;
use object_store::path::Path;
use slatedb::VersionedCompactions;
use slatedb::compactor::Compaction;
use uuid::Uuid;

use super::bytes::text;
use super::location::{DATABASE, URL, database};
use super::slatedb_info::compression;
use crate::duck::{Cell, Column, Columns, Function, Request, Rows, Type, cells};
use crate::error::Result;
use crate::store::{
    Database, Manifest, OnDamage, RowCounts, Sst, Store, WalDoubt, WalFile, decode_compactions,
    list_compactions, missing_wal_files, wal_path,
};

const CONCURRENT_FILES: usize = 16;
/// Rows go out after this many files were read, so that `LIMIT` stops the reading.
const FILES_PER_ROUND: usize = 512;

const LOST_FROM_CHECKPOINT: &str = "is named by a checkpoint but does not exist";

const COMPACTION: Type = Type::Struct(&[
    ("id", Type::Text),
    ("status", Type::Text),
    ("sources", Type::List(&Type::Text)),
    ("destination", Type::Int),
    ("outputs", Type::List(&Type::Text)),
]);

const COLUMNS: &[Column] = &[
    ("kind", Type::Text),
    ("id", Type::Text),
    ("size", Type::Int),
    ("in_use", Type::Bool),
    ("checkpoints", Type::List(&Type::Uuid)),
    ("first_key", Type::Blob),
    ("last_key", Type::Blob),
    ("first_key_text", Type::Text),
    ("last_key_text", Type::Text),
    ("level", Type::Text),
    ("sorted_run", Type::Int),
    ("compression", Type::Text),
    ("rows", Type::Int),
    ("first_seq", Type::Int),
    ("last_seq", Type::Int),
    ("last_modified", Type::Time),
    ("path", Type::Text),
    ("diagnostic", Type::Text),
    ("tombstones", Type::Int),
    ("merge_operands", Type::Int),
    ("compactions", Type::List(&COMPACTION)),
];

/// The columns that only the file itself can give, once the newest manifest no longer needs it.
const FROM_CONTENT: &[&str] = &[
    "first_key",
    "last_key",
    "first_key_text",
    "last_key_text",
    "rows",
    "first_seq",
    "last_seq",
    "tombstones",
    "merge_operands",
    "compactions",
];

pub static FUNCTION: Function = Function {
    name: "slatedb_objects",
    summary: "Lists each manifest, WAL file, SST and compaction state of any SlateDB database, with its key range and whether it is in use.",
    positional: URL,
    named: DATABASE,
    columns: Columns::Fixed(COLUMNS),
    run,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Manifest,
    Wal,
    Sst,
    Compactions,
}

#[derive(Default)]
struct Object<'a> {
    listed: Option<&'a ObjectMeta>,
    /// For a parent's SST that only a checkpoint needs.
    inherited: Option<ObjectMeta>,
    is_current: bool,
    checkpoints: Vec<Uuid>,
    sst: Option<&'a Sst>,
    wal: Option<&'a WalFile>,
    /// Of a WAL file or a compaction state.
    number: Option<u64>,
    problem: Option<String>,
}

impl Object<'_> {
    fn stored(&self) -> Option<&ObjectMeta> {
        self.listed.or(self.inherited.as_ref())
    }

    fn size(&self) -> Option<u64> {
        let listed = self.stored().map(|file| file.size);
        listed.or_else(|| self.sst?.size)
    }
}

type Objects<'a> = BTreeMap<(Role, Path), Object<'a>>;

#[derive(Default)]
struct Content {
    keys: Option<(Vec<u8>, Vec<u8>)>,
    wal: Option<WalFile>,
    counts: Option<RowCounts>,
    compactions: Option<VersionedCompactions>,
    problem: Option<&'static str>,
}

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let database = database(request, OnDamage::Record)?;
    let compactions = request.call.wait(list_compactions(database.store()))?;
    let mut objects = current_objects(&database);
    for (position, file) in compactions.iter().enumerate() {
        let object = Object {
            listed: Some(&file.object),
            is_current: position + 1 == compactions.len(),
            number: Some(file.id),
            ..Object::default()
        };
        objects.insert((Role::Compactions, file.object.location.clone()), object);
    }
    add_checkpoints(&database, &mut objects)?;
    let objects: Vec<_> = objects.into_iter().collect();
    let reads_files = FROM_CONTENT.iter().any(|column| rows.wants(column));
    let counts_rows = ["rows", "tombstones", "merge_operands"];
    let counts_rows = counts_rows.iter().any(|column| rows.wants(column));
    for round in objects.chunks(FILES_PER_ROUND) {
        let contents =
            request
                .call
                .parallel_on(
                    CONCURRENT_FILES,
                    round,
                    |((role, path), object)| match reads_files {
                        true => content(&database, *role, path, object, counts_rows),
                        false => Ok(Content::default()),
                    },
                )?;
        for (((role, path), object), content) in round.iter().zip(&contents) {
            emit(&database, *role, path, object, content, rows)?;
        }
        rows.flush()?;
    }
    Ok(())
}

fn current_objects(database: &Database) -> Objects<'_> {
    let (manifest, mut objects) = (&database.manifest().content, Objects::new());
    let replayed: HashMap<_, _> = database
        .replayed
        .iter()
        .map(|file| (file.id, file))
        .collect();
    for file in &database.manifest_files {
        let object = Object {
            listed: Some(&file.object),
            is_current: file.id == manifest.id(),
            ..Object::default()
        };
        objects.insert((Role::Manifest, file.object.location.clone()), object);
    }
    for file in &database.wal_files {
        let object = Object {
            listed: Some(&file.object),
            is_current: file.id > manifest.replay_after_wal_id(),
            wal: replayed.get(&file.id).copied(),
            number: Some(file.id),
            ..Object::default()
        };
        objects.insert((Role::Wal, file.object.location.clone()), object);
    }
    for file in database
        .sst_files
        .iter()
        .filter(|file| file.location.extension() == Some("sst"))
    {
        objects.insert(
            (Role::Sst, file.location.clone()),
            Object {
                listed: Some(file),
                ..Object::default()
            },
        );
    }
    for sst in database.ssts() {
        let object = objects.entry((Role::Sst, sst.path.clone())).or_default();
        (object.is_current, object.sst) = (true, Some(sst));
        object.problem = sst
            .size
            .is_none()
            .then(|| "is named by the manifest but does not exist".into());
    }
    for damage in database.damage() {
        let path = damage.object.path().clone();
        let role = if path.prefix_matches(&database.store().directory("manifest")) {
            Role::Manifest
        } else if path.prefix_matches(&database.wal_store().directory("wal")) {
            Role::Wal
        } else {
            Role::Sst
        };
        let missing = || Object {
            is_current: true,
            ..Object::default()
        };
        objects.entry((role, path)).or_insert_with(missing).problem = Some(damage.problem);
    }
    objects
}

fn add_checkpoints(database: &Database, objects: &mut Objects) -> Result<()> {
    let store = database.store();
    let checkpoints = database.manifest().content.checkpoints();
    let manifests = store
        .call()
        .parallel_on(CONCURRENT_FILES, checkpoints, |checkpoint| {
            match database
                .manifest_files
                .iter()
                .find(|file| file.id == checkpoint.manifest_id)
            {
                Some(file) => store.call().wait(Manifest::read(store, file)),
                None => Ok(Err(LOST_FROM_CHECKPOINT.into())),
            }
        })?;
    for (checkpoint, manifest) in checkpoints.iter().zip(manifests) {
        let path = store
            .directory("manifest")
            .join(format!("{:020}.manifest", checkpoint.manifest_id));
        let own = objects.entry((Role::Manifest, path)).or_default();
        own.checkpoints.push(checkpoint.id);
        match manifest {
            Err(problem) => own.problem = Some(problem),
            Ok(manifest) => {
                for needed in needed_by(database, &manifest) {
                    let object = objects.entry(needed).or_default();
                    // A union can name one SST twice.
                    if object.checkpoints.last() != Some(&checkpoint.id) {
                        object.checkpoints.push(checkpoint.id);
                    }
                }
            }
        }
    }
    look_up_unlisted(database, objects)
}

/// A gap in the WAL is named by its first file.
fn needed_by(database: &Database, manifest: &Manifest) -> Vec<(Role, Path)> {
    let content = &manifest.content;
    let mut wal: Vec<_> = database.wal_files.iter().map(|file| file.id).collect();
    wal.retain(|&id| id > content.replay_after_wal_id() && id < content.next_wal_sst_id());
    if database.wal_doubt != Some(WalDoubt::NotFound) {
        let gaps = missing_wal_files(&database.wal_files, manifest);
        wal.extend(gaps.iter().map(|gap| *gap.start()));
    }
    let wal = wal
        .into_iter()
        .map(|id| (Role::Wal, wal_path(database.wal_store(), id)));
    let ssts = database.sst_paths_of(manifest);
    let ssts = ssts.into_iter().map(|path| (Role::Sst, path));
    ssts.chain(wal).collect()
}

/// What a checkpoint needs and no listing shows is either in a parent's directory or lost.
fn look_up_unlisted(database: &Database, objects: &mut Objects) -> Result<()> {
    let is_unlisted = |object: &Object| {
        object.listed.is_none() && object.sst.is_none() && object.problem.is_none()
    };
    let unlisted = objects.iter().filter(|(_, object)| is_unlisted(object));
    let unlisted: Vec<_> = unlisted.map(|(name, _)| name.clone()).collect();
    let call = database.store().call();
    let found = call.parallel_on(CONCURRENT_FILES, &unlisted, |(role, path)| {
        call.wait(store_of(database, *role).head(path))
    })?;
    for (name, file) in unlisted.into_iter().zip(found) {
        let object = objects.entry(name).or_default();
        if file.is_none() {
            object.problem = Some(LOST_FROM_CHECKPOINT.into());
        }
        object.inherited = file;
    }
    Ok(())
}

fn store_of(database: &Database, role: Role) -> &Store {
    match role {
        Role::Wal => database.wal_store(),
        Role::Manifest | Role::Sst | Role::Compactions => database.store(),
    }
}

fn content(
    database: &Database,
    role: Role,
    path: &Path,
    object: &Object,
    counts_rows: bool,
) -> Result<Content> {
    let (store, call) = (store_of(database, role), database.store().call());
    if let (Role::Compactions, Some(id)) = (role, object.number) {
        // The garbage collector may have removed it since it was listed.
        let Some(bytes) = call.wait(store.get(path, None))? else {
            return Ok(Content::default());
        };
        let compactions = call.wait(async { Ok(decode_compactions(id, bytes).await) })?;
        return Ok(Content {
            problem: compactions.is_none().then_some("does not decode"),
            compactions,
            ..Content::default()
        });
    }
    let counts = match object.size() {
        Some(size) if role == Role::Sst && counts_rows => {
            call.wait(RowCounts::read(store, path, size, database.key()))?
        }
        _ => None,
    };
    let wal = match (object.wal, object.number) {
        (None, Some(id)) => call.wait(WalFile::read(store, id, database.key()))?,
        (replayed, _) => replayed.cloned(),
    };
    let (first, last) = match (object.sst, object.stored()) {
        (Some(sst), _) => (sst.info.first_entry.clone(), sst.info.last_entry.clone()),
        (None, Some(file)) if role == Role::Sst => call.wait(Sst::stored_keys(store, file))?,
        _ => (None, None),
    };
    let in_sst = first
        .zip(last)
        .map(|(first, last)| (first.into(), last.into()));
    let keys = in_sst.or_else(|| Some(wal.as_ref()?.keys.clone()?.into_inner()));
    Ok(Content {
        keys,
        wal,
        counts,
        ..Content::default()
    })
}

fn emit(
    database: &Database,
    role: Role,
    path: &Path,
    object: &Object,
    content: &Content,
    rows: &mut Rows,
) -> Result<()> {
    let (first_key, last_key) = content
        .keys
        .as_ref()
        .map(|(first, last)| (&first[..], &last[..]))
        .unzip();
    let seqs = content.wal.as_ref().and_then(|file| file.seqs.as_ref());
    let stem = path.filename().and_then(|name| name.split('.').next());
    rows.push_with(|column| match column {
        "kind" => ["manifest", "wal", "sst", "compactions"][role as usize].into(),
        "id" => stem
            .map(|stem| {
                stem.parse::<u64>()
                    .map_or_else(|_| stem.to_owned(), |id| id.to_string())
            })
            .into(),
        "size" => object.size().into(),
        "in_use" => (object.is_current || !object.checkpoints.is_empty()).into(),
        "checkpoints" => Cell::list(object.checkpoints.iter().copied()),
        "first_key" => first_key.into(),
        "last_key" => last_key.into(),
        "first_key_text" => first_key.map(|key| text(key, false)).into(),
        "last_key_text" => last_key.map(|key| text(key, false)).into(),
        "level" => object
            .sst
            .map(|sst| {
                if sst.sorted_run.is_some() {
                    "sorted_run"
                } else {
                    "l0"
                }
            })
            .into(),
        "sorted_run" => object.sst.and_then(|sst| sst.sorted_run).into(),
        "compression" => object.sst.and_then(compression).into(),
        "rows" if role == Role::Sst => content.counts.map(RowCounts::total).into(),
        "tombstones" => content.counts.map(|own| own.tombstones).into(),
        "merge_operands" => content.counts.map(|own| own.merge_operands).into(),
        "compactions" => match &content.compactions {
            Some(state) => Cell::list(state.recent_compactions().map(compaction)),
            None => Cell::Null,
        },
        "rows" => content.wal.as_ref().map(|file| file.rows).into(),
        "first_seq" => seqs.map(|seqs| *seqs.start()).into(),
        "last_seq" => seqs.map(|seqs| *seqs.end()).into(),
        "last_modified" => object.stored().map(|file| file.last_modified).into(),
        "path" => store_of(database, role)
            .root()
            .at(path.clone())
            .to_string()
            .into(),
        "diagnostic" if role == Role::Manifest && object.is_current && object.problem.is_none() => {
            database.wal_doubt.map(WalDoubt::diagnostic).into()
        }
        "diagnostic" => object.problem.as_deref().or(content.problem).into(),
        _ => Cell::Unknown,
    })
}

fn compaction(job: &Compaction) -> Cell<'_> {
    let sources = job.spec().sources().iter();
    let outputs = job.output_ssts().into_iter();
    Cell::Struct(cells![
        job.id().to_string(),
        format!("{:?}", job.status()).to_lowercase(),
        Cell::list(sources.map(ToString::to_string)),
        job.spec().destination(),
        Cell::list(outputs.map(|sst| sst.id.value().to_string()))
    ])
}
