//! Finds a RockLake catalog, opens it at one moment and reads typed rows from it.

use super::entities::{METADATA, Metadata, SNAPSHOT, Snapshot};
use super::{Entity, Header, Stored, classify, key_text, parse_time, paths, payload, system};
use crate::error::{Error, Result};
use crate::files::DataRoot;
use crate::lake::SnapshotChoice;
use crate::store::{
    Call, Damage, Database, EncryptionKey, KeyRange, Location, Loss, Manifest, Moment, OnDamage,
    Overlay, Row, Salvaged, StorageOptions, Store,
};

/// How many rows may be looked at to recognise a catalog that lacks its format key.
const ROWS_TO_RECOGNISE: usize = 100;

/// Which catalog, and how to reach it.
#[derive(Clone)]
pub struct Source {
    pub location: Location,
    pub data_root: Option<Location>,
    pub key: Option<EncryptionKey>,
    pub options: StorageOptions,
    pub moment: Moment,
}

impl Source {
    pub fn at(location: Location) -> Self {
        Self {
            location,
            data_root: None,
            key: None,
            options: StorageOptions::default(),
            moment: Moment::Newest,
        }
    }

    /// The store whose root is the database: the given place, or `catalog/` below it as RockLake's bindings have it.
    pub fn locate(&self, call: &Call) -> Result<Store> {
        let store = Store::open(call, self.location.clone(), &self.options)?;
        if !call.wait(Manifest::list(&store))?.is_empty() {
            return Ok(store);
        }
        let nested = store.at(self.location.join("catalog")?)?;
        Ok(
            if call
                .wait(nested.list_directories(nested.root().path()))?
                .is_empty()
            {
                store
            } else {
                nested
            },
        )
    }
}

pub struct Catalog {
    pub database: Database,
    pub header: Header,
    given_data_root: Option<Location>,
}

pub enum Opening {
    Opened(Box<Catalog>),
    /// The damage that leaves nothing to read.
    Unreadable(Vec<Damage>),
}

impl Catalog {
    /// Damage to storage is an error.
    pub fn open(call: &Call, source: &Source) -> Result<Self> {
        match Self::open_with(call, source, OnDamage::Fail)? {
            Opening::Opened(catalog) => Ok(*catalog),
            Opening::Unreadable(_) => {
                Err(Error::internal("a read that must fail on damage went on"))
            }
        }
    }

    /// Damage to storage is recorded.
    pub fn open_despite_damage(call: &Call, source: &Source) -> Result<Opening> {
        Self::open_with(call, source, OnDamage::Record)
    }

    /// Reads damaged storage as far as it goes. Also returns the damage, and the writes that it has cost.
    pub fn salvage(call: &Call, source: &Source) -> Result<(Self, Vec<Damage>, Vec<Loss>)> {
        if source.moment != Moment::Newest {
            return Err(Error::BadArgument(
                "salvage reads all that is on storage, and checkpoint one state of it. Give one."
                    .into(),
            ));
        }
        let Salvaged {
            database,
            damage,
            losses,
        } = Salvaged::open(&source.locate(call)?, source.key.as_ref())?;
        if !damage.is_empty() && database.scan(KeyRange::all())?.peek()?.is_none() {
            return Err(Error::Damaged(format!(
                "no row of {} is left in any file. Restore a backup, or make a new catalog with rocklake_rebuild().",
                source.location
            )));
        }
        Ok((Self::recognise(database, source)?, damage, losses))
    }

    fn open_with(call: &Call, source: &Source, on_damage: OnDamage) -> Result<Opening> {
        let (store, key) = (source.locate(call)?, source.key.as_ref());
        match Database::open_as_of(&store, &source.moment, key, on_damage)? {
            Ok(database) => Ok(Opening::Opened(Self::recognise(database, source)?.into())),
            Err(damage) => Ok(Opening::Unreadable(damage)),
        }
    }

    fn recognise(database: Database, source: &Source) -> Result<Self> {
        let has_format_key = database.get(system::FORMAT_VERSION.prefix)?.is_some();
        if !has_format_key && !holds_rocklake_rows(&database)? && database.damage().is_empty() {
            return Err(Error::UnsupportedFormat(format!(
                "{} is a SlateDB database, but not a RockLake catalog: it has neither RockLake's format key nor its rows. \
                 Browse it with slatedb_scan().",
                database.store().root()
            )));
        }
        Ok(Self {
            header: Header::read(&database)?,
            database,
            given_data_root: source.data_root.clone(),
        })
    }

    /// Lets `read` see the catalog as it would be with these changes. Nothing is written, and calls can nest.
    pub fn as_if<T>(
        &mut self,
        changes: Overlay,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let stored_header = self.header.clone();
        let combined = self.database.overlay.followed_by(changes);
        let earlier = std::mem::replace(&mut self.database.overlay, combined);
        let outcome = Header::read(&self.database).and_then(|header| {
            self.header = header;
            read(self)
        });
        self.database.overlay = earlier;
        self.header = stored_header;
        outcome
    }

    pub fn call(&self) -> &Call {
        self.database.store().call()
    }

    pub fn location(&self) -> &Location {
        self.database.store().root()
    }

    /// Visits the rows of `entity` in `range`. One that does not decode is an error.
    pub fn each_in<R: Stored>(
        &self,
        entity: &Entity,
        range: KeyRange,
        mut visit: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut scan = self.database.scan(range)?;
        while let Some(row) = scan.next_row()? {
            if entity.matches(row.key) {
                visit(R::from_value(row.value).map_err(|problem| undecodable(row, &problem))?)?;
            } else if classify(row.key).is_none() {
                return Err(undecodable(row, "the key has no known shape"));
            }
        }
        Ok(())
    }

    /// Every row of one kind whose key starts with these ids.
    pub fn rows<R: Stored>(&self, leading_ids: &[u64]) -> Result<Vec<R>> {
        let mut rows = Vec::new();
        self.each_in(
            R::ENTITY,
            KeyRange::prefix(&R::ENTITY.key(leading_ids)),
            |row| {
                rows.push(row);
                Ok(())
            },
        )?;
        Ok(rows)
    }

    /// Visits the rows that decode and passes over the others, for summaries of a catalog that may be damaged.
    pub fn each_readable<R: Stored>(
        &self,
        range: KeyRange,
        mut visit: impl FnMut(R),
    ) -> Result<u64> {
        let (mut scan, mut unreadable) = (self.database.scan(range)?, 0);
        while let Some(row) = scan.next_row()? {
            match R::from_value(row.value) {
                Ok(decoded) if R::ENTITY.matches(row.key) => visit(decoded),
                _ => unreadable += 1,
            }
        }
        Ok(unreadable)
    }

    /// `None` if the row is absent or does not decode.
    pub fn readable<R: Stored>(&self, key: &[u8]) -> Result<Option<R>> {
        Ok(self
            .database
            .get(key)?
            .and_then(|row| R::from_value(&row.value).ok()))
    }

    /// A global entry of `ducklake_metadata`.
    pub fn setting(&self, name: &str) -> Result<Option<String>> {
        let key = METADATA.key_of(&Metadata {
            key: name.into(),
            ..Metadata::default()
        });
        Ok(self.readable::<Metadata>(&key)?.map(|row| row.value))
    }

    /// The given data root, else the stored one.
    pub fn data_root(&self) -> Result<DataRoot> {
        if let Some(given) = &self.given_data_root {
            return Ok(DataRoot::Known(given.clone()));
        }
        let Some(stored) = self.setting("data_path")?.filter(|path| !path.is_empty()) else {
            return Ok(DataRoot::Unknown(
                "the catalog does not store its data path".into(),
            ));
        };
        let shown = paths::without_credentials(&stored);
        Ok(match Location::parse(&stored) {
            Err(_) => DataRoot::Unknown(format!(
                "the stored data path {shown:?} is not one that can be opened here"
            )),
            Ok(root) if self.call().access().permit(&root).is_err() => DataRoot::Unknown(format!(
                "the stored data path {shown:?} is outside allowed_directories"
            )),
            // It is relative to wherever the client ran, so its absence here proves nothing.
            Ok(root)
                if paths::looks_relative(&stored)
                    && !std::path::Path::new(&root.to_string()).is_dir() =>
            {
                DataRoot::Unknown(format!(
                    "the stored data path {shown:?} is relative, and is not in the working directory"
                ))
            }
            Ok(root) => DataRoot::Known(root),
        })
    }

    /// The id of the chosen snapshot, which must be retained.
    pub fn snapshot(&self, choice: SnapshotChoice) -> Result<u64> {
        let (floor, latest) = (self.header.floor, self.header.latest);
        let retained = format!("The retained snapshots are {floor} to {latest}.");
        match choice {
            SnapshotChoice::Latest => Ok(latest),
            SnapshotChoice::Id(id) if id > latest => Err(Error::BadArgument(format!(
                "snapshot {id} is past the latest. {retained}"
            ))),
            SnapshotChoice::Id(id) if id < floor => Err(Error::BadArgument(format!(
                "snapshot {id} is below the retention floor. {retained}"
            ))),
            SnapshotChoice::Id(id) => Ok(id),
            SnapshotChoice::Time(wanted) => {
                let (mut chosen, mut oldest) = (None, None);
                self.each_readable(
                    KeyRange {
                        start: SNAPSHOT.key(&[floor]),
                        ..SNAPSHOT.range()
                    },
                    |row: Snapshot| {
                        let time = parse_time(&row.snapshot_time);
                        oldest = oldest.or(time);
                        if time.is_some_and(|time| time <= wanted) {
                            chosen = Some(row.snapshot_id);
                        }
                    },
                )?;
                chosen.ok_or_else(|| {
                    let oldest = oldest
                        .map(|time| format!(" The oldest is from {time}."))
                        .unwrap_or_default();
                    Error::BadArgument(format!(
                        "no retained snapshot is as old as {wanted}. {retained}{oldest}"
                    ))
                })
            }
        }
    }
}

/// An imported catalog has no format key until it is first served.
fn holds_rocklake_rows(database: &Database) -> Result<bool> {
    let mut scan = database.scan(KeyRange::all())?;
    for _ in 0..ROWS_TO_RECOGNISE {
        let Some(row) = scan.next_row()? else { break };
        if classify(row.key).is_some() && payload(row.value).is_ok() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn undecodable(row: Row, problem: &str) -> Error {
    Error::Damaged(format!(
        "the row {} does not decode: {problem}. Run rocklake_verify() to find all such rows, and rocklake_get() to see this one.",
        key_text(row.key)
    ))
}
