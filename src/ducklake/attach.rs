//! Attaches the metadata to a private instance, plainly and not through DuckLake, and begins a transaction.

use std::sync::Arc;
use std::time::Duration;

use super::failure::explain;
use super::shared_file::SharedFile;
use super::sqlite_log::SqliteLog;
use super::{Address, Source};
use crate::WritePermit;
use crate::embedded::{Failure, Instance, Session, literal, process};
use crate::error::{Error, Result};
use crate::store::Call;

/// The name of the metadata database in the private instance.
pub(super) const DATABASE: &str = "lake_metadata";

/// Rows are only streamed, so this bounds little but the cache of a DuckDB file's blocks.
const MOST_MEMORY: usize = 256_000_000;
/// A scan holds a block of each column that it reads.
const LEAST_MEMORY: usize = 16 << 20;
pub(super) const TIME_TO_CONNECT: Duration = Duration::from_secs(20);
pub(super) const TIME_TO_ANSWER: Duration = Duration::from_secs(300);

/// The fields drop in this order, so the session ends first.
pub(super) struct Attachment {
    pub session: Session,
    _shared_file: Option<SharedFile>,
    _sqlite_log: Option<SqliteLog>,
}

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Read,
    Write(WritePermit),
}

pub(super) fn attach(call: &Call, source: &Source, mode: Mode) -> Result<Attachment> {
    let is_writing = matches!(mode, Mode::Write(_));
    let access = if is_writing {
        "READ_WRITE"
    } else {
        "READ_ONLY"
    };
    let run = |session: &Session, sql: &str| {
        session
            .execute(sql)
            .map_err(|failure| explain(&source.address, failure))
    };
    let attach_as = |kind: &str, target: &str| {
        format!(
            "ATTACH {} AS {DATABASE} (TYPE {kind}, {access})",
            literal(target)
        )
    };
    let attachment = match &source.address {
        Address::DuckDb(file) => {
            let (share, instance) = SharedFile::open(file, is_writing, || {
                let instance = open_instance(source, false)?;
                let session = Session::start(call, instance.clone())?;
                run(&session, &attach_as("duckdb", &file.to_string()))?;
                // The file may hold views, which must not make us read anything else.
                run(&session, "SET enable_external_access = false")?;
                Ok(instance)
            })?;
            Attachment {
                session: Session::start(call, instance)?,
                _shared_file: Some(share),
                _sqlite_log: None,
            }
        }
        Address::Sqlite(file) => {
            let (instance, session) = open_with_scanner(call, source, "sqlite")?;
            let attachment = Attachment {
                session,
                _shared_file: None,
                _sqlite_log: Some(SqliteLog::watch(call, instance, file)),
            };
            run(&attachment.session, &attach_as("sqlite", &file.to_string()))?;
            attachment
        }
        Address::Postgres(conninfo) => {
            let (_, mut session) = open_with_scanner(call, source, "postgres")?;
            session.patience = Some(TIME_TO_CONNECT);
            run(&session, &attach_as("postgres", conninfo.with_password()))?;
            session.patience = Some(TIME_TO_ANSWER);
            Attachment {
                session,
                _shared_file: None,
                _sqlite_log: None,
            }
        }
    };
    // Without the ICU extension these settings do not exist, and times are written this way anyhow.
    for setting in ["SET TimeZone = 'UTC'", "SET Calendar = 'gregorian'"] {
        let _ = attachment.session.execute(setting);
    }
    let share = call.memory().share(8);
    if !is_writing && share < MOST_MEMORY {
        let limit = format!("SET memory_limit = '{}B'", share.max(LEAST_MEMORY));
        // It is refused if another call holds more of a shared instance, and the higher limit then stands.
        let _ = attachment.session.execute(&limit);
    }
    run(&attachment.session, "BEGIN")?;
    if let Address::Sqlite(_) = source.address {
        // This opens the transaction's connection, and takes no lock yet.
        let _turn = process::turn_to_open();
        run(
            &attachment.session,
            &format!("FROM sqlite_query('{DATABASE}', 'SELECT 1')"),
        )?;
    }
    Ok(attachment)
}

pub(super) fn open_instance(source: &Source, trusts_scanner: bool) -> Result<Arc<Instance>> {
    let allows_unsigned = trusts_scanner || source.host.allows_unsigned_extensions;
    Instance::open(&[
        ("autoinstall_known_extensions", "false"),
        ("autoload_known_extensions", "false"),
        ("allow_unsigned_extensions", &allows_unsigned.to_string()),
        ("threads", "1"),
        ("memory_limit", &format!("{MOST_MEMORY}B")),
        ("temp_directory", ""),
    ])
    .map_err(|cause| Error::internal(format!("a private DuckDB instance did not open: {cause}")))
}

/// The copy that the process has loaded comes first. It may be nowhere else, and a second copy of SQLite would drop
/// the locks of the first.
pub(super) fn open_with_scanner(
    call: &Call,
    source: &Source,
    scanner: &str,
) -> Result<(Arc<Instance>, Session)> {
    let name = format!("{scanner}_scanner");
    let loaded = process::loaded_extension(&name);
    let instance = open_instance(source, loaded.is_some())?;
    let session = Session::start(call, instance.clone())?;
    let extension = loaded.map_or(name, |path| path.to_string_lossy().into());
    let outcome = source
        .host
        .statements()
        .chain([format!("LOAD {}", literal(&extension))])
        .try_for_each(|sql| session.execute(&sql));
    match outcome {
        Ok(()) => Ok((instance, session)),
        Err(Failure::Statement(cause)) => Err(Error::UnsupportedFormat(format!(
            "metadata in {} needs DuckDB's {scanner} extension, which did not load ({}). \
             Run `INSTALL {scanner}; LOAD {scanner};` first.",
            source.address.backend().name(),
            cause.lines().next().unwrap_or_default()
        ))),
        Err(failure) => Err(explain(&source.address, failure)),
    }
}
