//! The parameters that say which catalog and which snapshot, and their defaults.

use std::collections::BTreeSet;

use crate::analysis::Lake;
use crate::catalog::{Catalog, Opening, SnapshotChoice, Source};
use crate::duck::{Arguments, Kind, Parameter, Request};
use crate::ducklake::{self, Address, Metadata};
use crate::error::{Error, Result};
use crate::lake::TableId;
use crate::store::{Call, EncryptionKey, Location, Moment, StorageOptions};

pub const CATALOG: &[Parameter] = &[Parameter::new("catalog", Kind::Text)];
pub const LAKE: &[Parameter] = &[
    Parameter::new("data_root", Kind::Text),
    Parameter::new("encryption_key", Kind::Text),
    Parameter::new("metadata_schema", Kind::Text),
];
pub const STORAGE: &[Parameter] = &[
    Parameter::new("storage_options", Kind::TextMap),
    Parameter::new("timeout_ms", Kind::Int),
];
/// Only for functions that do not change their catalog.
pub const CHECKPOINT: &[Parameter] = &[Parameter::new("checkpoint", Kind::Text)];
pub const SNAPSHOT: &[Parameter] = &[
    Parameter::new("at_snapshot", Kind::Int),
    Parameter::new("at_time", Kind::Time),
];
pub const TABLES: Parameter = Parameter::new("tables", Kind::TextList);

/// A catalog of either kind, and how to reach it.
pub enum Either {
    RockLake(Source),
    DuckLake(ducklake::Source),
}

pub enum Opened {
    RockLake(Box<Catalog>),
    DuckLake(Box<Metadata>),
}

impl Opened {
    pub fn lake(&self) -> Lake<'_> {
        match self {
            Self::RockLake(catalog) => Lake::RockLake(catalog),
            Self::DuckLake(metadata) => Lake::DuckLake(metadata),
        }
    }
}

impl Either {
    pub fn open(&self, call: &Call) -> Result<Opened> {
        Ok(match self {
            Self::RockLake(source) => Opened::RockLake(Catalog::open(call, source)?.into()),
            Self::DuckLake(source) => Opened::DuckLake(Metadata::open(call, source)?.into()),
        })
    }

    /// With `ignore_damage`, what damaged storage has left of a RockLake catalog can be read.
    pub fn open_as_asked(&self, request: &Request) -> Result<Opened> {
        let source = match self {
            Self::RockLake(source) if request.arguments.flag("ignore_damage") => source,
            _ => return self.open(request.call),
        };
        match Catalog::open_despite_damage(request.call, source)? {
            Opening::Opened(catalog) => Ok(Opened::RockLake(catalog)),
            Opening::Unreadable(_) => Err(Error::Damaged(format!(
                "nothing of {} can be read. rocklake_verify() says why.",
                source.location
            ))),
        }
    }

    /// As the open catalog would give it.
    pub fn address(&self, call: &Call) -> Result<String> {
        Ok(match self {
            Self::RockLake(source) => source.locate(call)?.root().to_string(),
            Self::DuckLake(source) => source.address.to_string(),
        })
    }

    /// For what only RockLake has. `instead` says why, and what to do with a plain DuckLake.
    pub fn only_rocklake(self, instead: &str) -> Result<Source> {
        match self {
            Self::RockLake(source) => Ok(source),
            Self::DuckLake(source) => Err(Error::Refused(format!(
                "{} is a plain DuckLake. {instead}",
                source.address
            ))),
        }
    }
}

pub fn either(request: &Request) -> Result<Either> {
    Given::of(request)?.resolve(request)
}

/// What the user said of a catalog, before its kind is known.
pub struct Given {
    pub catalog: String,
    pub metadata_schema: Option<String>,
    pub data_root: Option<String>,
    pub key: Option<EncryptionKey>,
    pub options: StorageOptions,
    pub moment: Moment,
}

impl Given {
    /// The call's own arguments, then those of `rocklake_use`, then the environment.
    pub fn of(request: &Request) -> Result<Self> {
        let (own, used) = (request.arguments, request.defaults.get());
        let owned = |text: Option<&str>| text.map(str::to_owned);
        // A data root and a schema are inherited only with their catalog: one lake's files must never be judged by
        // another's catalog.
        let (catalog, mut inherited_root, inherited_schema) =
            match (own.text("catalog"), used.text("catalog")) {
                (Some(catalog), _) => (catalog.to_owned(), None, None),
                (None, Some(catalog)) => (
                    catalog.to_owned(),
                    owned(used.text("data_root")),
                    owned(used.text("metadata_schema")),
                ),
                (None, None) => (
                    environment("ROCKLAKE_CATALOG").ok_or_else(no_catalog_given)?,
                    environment("ROCKLAKE_DATA_ROOT"),
                    environment("ROCKLAKE_METADATA_SCHEMA"),
                ),
            };
        let own_schema = owned(own.text("metadata_schema"));
        if own_schema.is_some() && own_schema != inherited_schema {
            inherited_root = None;
        }
        let inherited_key =
            owned(used.text("encryption_key")).or_else(|| environment("ROCKLAKE_ENCRYPTION_KEY"));
        let key = match own.text("encryption_key") {
            Some(key) => Some(EncryptionKey::from_hex(key)?),
            None => inherited_key
                .map(|key| EncryptionKey::from_hex(&key).map(EncryptionKey::if_needed))
                .transpose()?,
        };
        let has_own_options = own.map("storage_options").is_some();
        Ok(Self {
            catalog,
            metadata_schema: own_schema.or(inherited_schema),
            data_root: owned(own.text("data_root")).or(inherited_root),
            key,
            options: storage_options(if has_own_options { own } else { &used }, "storage_options")?,
            moment: owned(own.text("checkpoint")).map_or(Moment::Newest, Moment::Checkpoint),
        })
    }

    pub fn resolve(self, request: &Request) -> Result<Either> {
        let address = Address::parse(&self.catalog, request.call.access(), request.host)?;
        let data_root = self.data_root.as_deref().map(Location::parse).transpose()?;
        if let Some(address) = address {
            if self.moment != Moment::Newest {
                return Err(Error::BadArgument(format!(
                    "checkpoint is for a RockLake catalog, and {address} is a plain DuckLake. Use at_snapshot."
                )));
            }
            return Ok(Either::DuckLake(ducklake::Source {
                address,
                schema: self.metadata_schema,
                data_root,
                options: self.options,
                host: request.host.clone(),
            }));
        }
        let location = Location::parse(&self.catalog)?;
        if self.metadata_schema.is_some() {
            return Err(Error::BadArgument(format!(
                "metadata_schema is for a plain DuckLake, and {location} names none. \
                 Leave it out, or start the catalog with ducklake:."
            )));
        }
        Ok(Either::RockLake(Source {
            location,
            data_root,
            key: self.key,
            moment: self.moment,
            options: self.options,
        }))
    }
}

pub fn storage_options(arguments: &Arguments, name: &str) -> Result<StorageOptions> {
    StorageOptions::new(arguments.map(name).unwrap_or_default().iter().cloned())
}

/// `None` if neither `at_snapshot` nor `at_time` was given.
pub fn snapshot_choice(arguments: &Arguments) -> Result<Option<SnapshotChoice>> {
    match (
        arguments.unsigned("at_snapshot")?,
        arguments.time("at_time"),
    ) {
        (Some(_), Some(_)) => Err(Error::BadArgument(
            "at_snapshot and at_time were both given. Give one.".into(),
        )),
        (id, time) => Ok(id
            .map(SnapshotChoice::Id)
            .or(time.copied().map(SnapshotChoice::Time))),
    }
}

/// As they were typed in `tables`. Empty if it was left out.
pub fn table_names(arguments: &Arguments) -> Result<&[String]> {
    match arguments.texts("tables") {
        Some([]) => Err(Error::BadArgument(
            "tables is empty. Name a table, or leave it out to take them all.".into(),
        )),
        names => Ok(names.unwrap_or_default()),
    }
}

/// Those of `tables` and of `table_id`. `None` if neither was given.
pub fn selected_tables(arguments: &Arguments, lake: Lake) -> Result<Option<BTreeSet<TableId>>> {
    let mut ids = BTreeSet::from_iter(arguments.unsigned("table_id")?.map(TableId));
    let names = table_names(arguments)?;
    if !names.is_empty() {
        ids.extend(lake.table_names()?.find_tables(names)?);
    }
    Ok((!ids.is_empty()).then_some(ids))
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn no_catalog_given() -> Error {
    Error::NoCatalog(
        "no catalog was given. Pass catalog := '<path or URL>', CALL rocklake_use(...), or set ROCKLAKE_CATALOG."
            .into(),
    )
}
