//! Where a lake's metadata is, from the string that `ATTACH` takes.

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use super::conninfo::Conninfo;
use crate::embedded::{HostSettings, process};
use crate::error::{Error, Result};
use crate::store::{Access, Location};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// It follows a checksum of eight bytes.
const DUCKDB_MAGIC: &[u8] = b"DUCK";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    DuckDb,
    Sqlite,
    Postgres,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::DuckDb => "DuckDB",
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
        }
    }

    /// The kind of database file that starts with these bytes.
    pub fn of_header(start: &[u8]) -> Option<Self> {
        if start.starts_with(SQLITE_MAGIC) {
            Some(Self::Sqlite)
        } else if start.get(8..12) == Some(DUCKDB_MAGIC) {
            Some(Self::DuckDb)
        } else {
            None
        }
    }

    fn of_prefix(prefix: &str) -> Option<Self> {
        match prefix.to_ascii_lowercase().as_str() {
            "duckdb" => Some(Self::DuckDb),
            "sqlite" | "sqlite3" | "sqlite_scanner" => Some(Self::Sqlite),
            "postgres" | "postgresql" | "postgres_scanner" => Some(Self::Postgres),
            _ => None,
        }
    }
}

/// It displays without its password.
#[derive(Clone)]
pub enum Address {
    DuckDb(Location),
    Sqlite(Location),
    Postgres(Conninfo),
}

impl Address {
    /// `None` if the text names no plain DuckLake, and so a RockLake catalog. The access settings are applied here.
    pub fn parse(text: &str, access: &Access, host: &HostSettings) -> Result<Option<Self>> {
        let after_ducklake = match split_prefix(text.trim_start()) {
            Some((prefix, rest)) if prefix.eq_ignore_ascii_case("ducklake") => Some(rest),
            _ => None,
        };
        let target = after_ducklake.unwrap_or(text);
        let file = |path: &str| permitted_file(path, access, host);
        if let Some((prefix, rest)) = split_prefix(target.trim_start()) {
            let is_url = rest.starts_with("//");
            match Backend::of_prefix(prefix) {
                Some(Backend::DuckDb) => return Self::of_content(file(rest)?).map(Some),
                Some(Backend::Sqlite) => return Self::sqlite(file(rest)?).map(Some),
                Some(Backend::Postgres) if is_url => {
                    return Self::postgres(&format!("postgresql:{rest}"), access).map(Some);
                }
                Some(Backend::Postgres) => return Self::postgres(rest, access).map(Some),
                None if after_ducklake.is_some() && !is_url => return Err(unknown_backend(prefix)),
                None => {}
            }
        }
        refuse_password(target)?;
        let is_file = || {
            Location::parse(target)
                .is_ok_and(|place| place.is_local() && Path::new(&place.to_string()).is_file())
        };
        if after_ducklake.is_none() && !is_file() {
            return Ok(None);
        }
        Self::of_content(file(target)?).map(Some)
    }

    /// As [`Address::parse`], for metadata that does not exist yet. Only the prefix can then tell its kind.
    pub fn parse_new(text: &str, access: &Access, host: &HostSettings) -> Result<Option<Self>> {
        let after_ducklake = match split_prefix(text.trim_start()) {
            Some((prefix, rest)) if prefix.eq_ignore_ascii_case("ducklake") => Some(rest),
            _ => None,
        };
        let target = after_ducklake.unwrap_or(text);
        let file = |path: &str| permitted_place(path, access, host);
        match split_prefix(target.trim_start()) {
            Some((prefix, rest)) => match Backend::of_prefix(prefix) {
                Some(Backend::DuckDb) => return Ok(Some(Self::DuckDb(file(rest)?))),
                Some(Backend::Sqlite) => return Ok(Some(Self::Sqlite(file(rest)?))),
                Some(Backend::Postgres) => return Self::parse(text, access, host),
                None if after_ducklake.is_some() && !rest.starts_with("//") => {
                    return Err(unknown_backend(prefix));
                }
                None => refuse_password(target)?,
            },
            None => refuse_password(target)?,
        }
        after_ducklake
            .map(|path| file(path).map(Self::DuckDb))
            .transpose()
    }

    fn postgres(text: &str, access: &Access) -> Result<Self> {
        if access.is_limited() {
            return Err(Error::Refused(
                "enable_external_access is off, which forbids connecting to PostgreSQL. \
                 Use a DuckDB instance in which it is on."
                    .into(),
            ));
        }
        Conninfo::parse(text).map(Self::Postgres)
    }

    /// SQLite would open and close a DuckDB file that was named by mistake, and so drop the host's lock on it.
    fn sqlite(file: Location) -> Result<Self> {
        let start = process::first_bytes_if_open(Path::new(&file.to_string()), SQLITE_MAGIC.len())
            .map_err(|cause| unreadable(&file, &cause))?;
        if start.is_some_and(|start| start != SQLITE_MAGIC) {
            return Err(not_sqlite(&file));
        }
        Ok(Self::Sqlite(file))
    }

    /// DuckDB too tells the two kinds of file by their first bytes.
    fn of_content(file: Location) -> Result<Self> {
        let start = process::first_bytes(Path::new(&file.to_string()), SQLITE_MAGIC.len())
            .map_err(|cause| unreadable(&file, &cause))?;
        match Backend::of_header(&start) {
            Some(Backend::Sqlite) => Ok(Self::Sqlite(file)),
            Some(_) => Ok(Self::DuckDb(file)),
            None => Err(Error::NoCatalog(format!(
                "{file} is a file, but neither a DuckDB nor a SQLite database. \
                 Name a DuckLake's metadata file, or the directory of a RockLake catalog."
            ))),
        }
    }

    pub fn backend(&self) -> Backend {
        match self {
            Self::DuckDb(_) => Backend::DuckDb,
            Self::Sqlite(_) => Backend::Sqlite,
            Self::Postgres(_) => Backend::Postgres,
        }
    }

    pub fn file(&self) -> Option<&Location> {
        match self {
            Self::DuckDb(file) | Self::Sqlite(file) => Some(file),
            Self::Postgres(_) => None,
        }
    }

    /// Text that parses to this address in any working directory. It must never be shown.
    pub fn with_password(&self) -> String {
        match self {
            Self::Postgres(conninfo) => format!("ducklake:postgres:{}", conninfo.with_password()),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DuckDb(file) => write!(out, "ducklake:{file}"),
            Self::Sqlite(file) => write!(out, "ducklake:sqlite:{file}"),
            Self::Postgres(conninfo) => write!(out, "ducklake:postgres:{conninfo}"),
        }
    }
}

/// As in `ATTACH`, a prefix is a word of two letters or more before a colon.
fn split_prefix(text: &str) -> Option<(&str, &str)> {
    let (prefix, rest) = text.split_once(':')?;
    let is_word = prefix
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    (is_word && prefix.len() > 1).then_some((prefix, rest))
}

/// A mistyped connection string would pass for a path, which messages quote.
fn refuse_password(path: &str) -> Result<()> {
    let squeezed = path.to_ascii_lowercase().replace(' ', "");
    let has_mistyped_uri = path
        .split_once("://")
        .is_some_and(|(before, after)| before.contains(':') && after.contains('@'));
    if squeezed.contains("password=") || squeezed.starts_with("dbname=") || has_mistyped_uri {
        return Err(Error::BadArgument(
            "the catalog looks like a connection string, but does not start with ducklake:postgres:. \
             Write it as in 'ducklake:postgres:dbname=lake host=db'."
                .into(),
        ));
    }
    Ok(())
}

fn permitted_place(path: &str, access: &Access, host: &HostSettings) -> Result<Location> {
    refuse_password(path)?;
    if path.trim().is_empty() {
        return Err(Error::BadArgument(
            "the catalog names no metadata file, and a DuckLake secret cannot be read here. \
             Give its METADATA_PATH, as in 'ducklake:metadata.ducklake'."
                .into(),
        ));
    }
    let file = Location::parse(path)?;
    if !file.is_local() {
        return Err(Error::UnsupportedFormat(format!(
            "the metadata file {file} is not on a local disk. Download it, and name the copy."
        )));
    }
    let is_allowed_path = host
        .allowed_paths
        .iter()
        .any(|allowed| Location::parse(allowed).is_ok_and(|allowed| allowed == file));
    if !is_allowed_path {
        access.permit(&file)?;
    }
    Ok(file)
}

fn permitted_file(path: &str, access: &Access, host: &HostSettings) -> Result<Location> {
    let file = permitted_place(path, access, host)?;
    match Path::new(&file.to_string()).metadata() {
        Ok(found) if found.is_file() => Ok(file),
        Ok(_) => Err(Error::NoCatalog(format!(
            "{file} is not a file. Name the lake's metadata file, or leave out ducklake: for a RockLake catalog."
        ))),
        Err(cause) => Err(unreadable(&file, &cause)),
    }
}

pub(super) fn unreadable(file: &Location, cause: &std::io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Error::NoCatalog(format!(
            "there is no file {file}. Check the path. For a DuckLake secret, give its METADATA_PATH."
        )),
        _ => Error::Unreachable(format!(
            "{file} cannot be read ({cause}). Check its permissions."
        )),
    }
}

pub(super) fn not_sqlite(file: &impl fmt::Display) -> Error {
    Error::NoCatalog(format!(
        "{file} is not a SQLite database. For a DuckDB file, leave out sqlite:."
    ))
}

fn unknown_backend(prefix: &str) -> Error {
    Error::UnsupportedFormat(format!(
        "ducklake:{prefix}: is not a kind of metadata that can be read. \
         Use ducklake:<file>, ducklake:sqlite:<file> or ducklake:postgres:<connection string>."
    ))
}
