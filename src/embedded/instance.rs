//! Owners of the C API's handles: an instance, a connection to it and a streaming result.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::Arc;

use duckdb::ffi;

use super::Chunk;

/// An in-memory database. Dropping it closes every file that was attached to it.
pub struct Instance(ffi::duckdb_database);

// SAFETY: DuckDB lets any thread connect to an instance, and close it once its connections are gone.
unsafe impl Send for Instance {}
// SAFETY: as above.
unsafe impl Sync for Instance {}

impl Instance {
    pub fn open(options: &[(&str, &str)]) -> Result<Arc<Self>, String> {
        let options = options
            .iter()
            .map(|(name, value)| Ok((c_text(name)?, c_text(value)?)))
            .collect::<Result<Vec<_>, String>>()?;
        let (mut config, mut database, mut message) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the strings outlive the calls, and the config and the message are each freed once.
        unsafe {
            if ffi::duckdb_create_config(&mut config) != ffi::DuckDBSuccess {
                return Err("there is no memory for a configuration".into());
            }
            let is_accepted = |(name, value): &(CString, CString)| {
                ffi::duckdb_set_config(config, name.as_ptr(), value.as_ptr()) == ffi::DuckDBSuccess
            };
            let is_open = options.iter().all(is_accepted)
                && ffi::duckdb_open_ext(c":memory:".as_ptr(), &mut database, config, &mut message)
                    == ffi::DuckDBSuccess;
            ffi::duckdb_destroy_config(&mut config);
            if is_open {
                return Ok(Arc::new(Self(database)));
            }
            let cause = text_at(message).unwrap_or_else(|| "an option was refused".into());
            ffi::duckdb_free(message.cast());
            Err(cause)
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: each connection holds the instance, so none is left.
        unsafe { ffi::duckdb_close(&mut self.0) }
    }
}

pub(super) struct Connection {
    pub raw: ffi::duckdb_connection,
    _instance: Arc<Instance>,
}

// SAFETY: a connection locks itself for each call, and an interrupt only sets an atomic flag.
unsafe impl Send for Connection {}
// SAFETY: as above.
unsafe impl Sync for Connection {}

impl Connection {
    pub fn to(instance: Arc<Instance>) -> Result<Arc<Self>, String> {
        let mut raw = null_mut();
        // SAFETY: the instance is open.
        if unsafe { ffi::duckdb_connect(instance.0, &mut raw) } != ffi::DuckDBSuccess {
            return Err("DuckDB refused a connection".into());
        }
        Ok(Arc::new(Self {
            raw,
            _instance: instance,
        }))
    }

    pub fn interrupt(&self) {
        // SAFETY: the connection is open.
        unsafe { ffi::duckdb_interrupt(self.raw) }
    }

    /// Runs one statement. Its rows are produced as they are fetched, so memory does not grow with them.
    pub fn stream(self: &Arc<Self>, sql: &str) -> Result<Stream, String> {
        let sql = c_text(sql)?;
        let mut stream = Stream {
            statement: null_mut(),
            // SAFETY: the C API takes a zeroed result for an empty one.
            result: unsafe { std::mem::zeroed() },
            connection: self.clone(),
        };
        // SAFETY: the connection is open, and `stream` frees the statement and the result even after a failure.
        unsafe {
            if ffi::duckdb_prepare(self.raw, sql.as_ptr(), &mut stream.statement)
                != ffi::DuckDBSuccess
            {
                let cause = text_at(ffi::duckdb_prepare_error(stream.statement));
                return Err(cause.unwrap_or_else(|| "a statement was refused".into()));
            }
            if ffi::duckdb_execute_prepared_streaming(stream.statement, &mut stream.result)
                != ffi::DuckDBSuccess
            {
                return Err(stream
                    .error()
                    .unwrap_or_else(|| "a statement failed".into()));
            }
        }
        Ok(stream)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: each stream and chunk holds the connection, so none is left.
        unsafe { ffi::duckdb_disconnect(&mut self.raw) }
    }
}

pub(super) struct Stream {
    statement: ffi::duckdb_prepared_statement,
    result: ffi::duckdb_result,
    connection: Arc<Connection>,
}

impl Stream {
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>, String> {
        // SAFETY: the result is that of a statement that succeeded.
        let raw = unsafe { ffi::duckdb_fetch_chunk(self.result) };
        if raw.is_null() {
            // A failure half way looks like the end, but for the result's error.
            return self.error().map_or(Ok(None), Err);
        }
        // SAFETY: the caller of `duckdb_fetch_chunk` owns the chunk.
        Ok(Some(unsafe { Chunk::own(raw, self.connection.clone()) }))
    }

    fn error(&mut self) -> Option<String> {
        // SAFETY: the message is null or lives as long as the result.
        unsafe { text_at(ffi::duckdb_result_error(&mut self.result)) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: both calls take handles that were never filled.
        unsafe {
            ffi::duckdb_destroy_result(&mut self.result);
            ffi::duckdb_destroy_prepare(&mut self.statement);
        }
    }
}

pub(super) fn c_text(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|_| "a name holds a NUL character".into())
}

/// # Safety
/// `raw` must be null or a C string.
pub(super) unsafe fn text_at(raw: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!raw.is_null()).then(|| unsafe { CStr::from_ptr(raw) }.to_string_lossy().into())
}
