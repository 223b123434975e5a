//! Rows on their way into one table, and the appender that takes them there.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use duckdb::ffi;

use super::Value;
use super::instance::{Connection, c_text, text_at};

enum Slot {
    Null,
    Integer(i64),
    Flag(bool),
    Text(Range<u32>),
    Blob(Range<u32>),
}

pub struct Batch {
    /// The database, the schema and the table.
    place: [String; 3],
    width: usize,
    slots: Vec<Slot>,
    bytes: Vec<u8>,
    /// Counts the values that became NULL. Without it, a value that does not fit its column is an error.
    misfits: Option<AtomicU64>,
}

impl Batch {
    pub fn new(place: [String; 3], width: usize) -> Self {
        Self {
            place,
            width,
            slots: Vec::new(),
            bytes: Vec::new(),
            misfits: None,
        }
    }

    /// Text is cast as in SQL, to a column of any type, and becomes NULL if that fails.
    pub fn casting(self) -> Self {
        Self {
            misfits: Some(AtomicU64::new(0)),
            ..self
        }
    }

    /// Adds the next cell. Text must be UTF-8.
    #[inline]
    pub fn push(&mut self, value: Value) {
        let mut keep = |bytes: &[u8]| {
            let start = self.bytes.len() as u32;
            self.bytes.extend_from_slice(bytes);
            start..self.bytes.len() as u32
        };
        let slot = match value {
            Value::Null | Value::Other => Slot::Null,
            Value::Integer(number) => Slot::Integer(number),
            Value::Flag(flag) => Slot::Flag(flag),
            Value::Text(bytes) => Slot::Text(keep(bytes)),
            Value::Blob(bytes) => Slot::Blob(keep(bytes)),
        };
        self.slots.push(slot);
    }

    /// The memory that it holds.
    pub fn size(&self) -> usize {
        self.slots.len() * size_of::<Slot>() + self.bytes.len()
    }

    /// How many values became NULL when it was appended.
    pub fn misfits(&self) -> u64 {
        let count = self.misfits.as_ref();
        count.map_or(0, |count| count.load(Ordering::Relaxed))
    }

    pub(super) fn append_through(&self, connection: &Connection) -> Result<(), String> {
        let appender = Appender::create(connection, &self.place)?;
        for row in self.slots.chunks(self.width) {
            for slot in row {
                let state = self.append_slot(&appender, slot);
                if let Some(misfits) = &self.misfits
                    && state != ffi::DuckDBSuccess
                {
                    // A failed append leaves the appender at the same column.
                    misfits.fetch_add(1, Ordering::Relaxed);
                    appender.check(self.append_slot(&appender, &Slot::Null))?;
                } else {
                    appender.check(state)?;
                }
            }
            // SAFETY: the appender is open.
            appender.check(unsafe { ffi::duckdb_appender_end_row(appender.0) })?;
        }
        // SAFETY: the appender is open.
        appender.check(unsafe { ffi::duckdb_appender_close(appender.0) })
    }

    #[inline]
    fn append_slot(&self, appender: &Appender, slot: &Slot) -> ffi::duckdb_state {
        let bytes_in = |range: &Range<u32>| {
            let bytes = &self.bytes[range.start as usize..range.end as usize];
            (bytes.as_ptr(), bytes.len() as u64)
        };
        // SAFETY: the appender is open, each call copies the bytes that it is given, and the value is freed once.
        unsafe {
            match slot {
                Slot::Null => ffi::duckdb_append_null(appender.0),
                Slot::Integer(number) => ffi::duckdb_append_int64(appender.0, *number),
                Slot::Flag(flag) => ffi::duckdb_append_bool(appender.0, *flag),
                Slot::Blob(range) => {
                    let (start, length) = bytes_in(range);
                    ffi::duckdb_append_blob(appender.0, start.cast(), length)
                }
                Slot::Text(range) if self.misfits.is_none() => {
                    let (start, length) = bytes_in(range);
                    ffi::duckdb_append_varchar_length(appender.0, start.cast(), length)
                }
                Slot::Text(range) => {
                    let (start, length) = bytes_in(range);
                    let mut value = ffi::duckdb_create_varchar_length(start.cast(), length);
                    let state = ffi::duckdb_append_value(appender.0, value);
                    ffi::duckdb_destroy_value(&mut value);
                    state
                }
            }
        }
    }
}

struct Appender(ffi::duckdb_appender);

impl Appender {
    fn create(connection: &Connection, place: &[String; 3]) -> Result<Self, String> {
        let database = c_text(&place[0])?;
        let schema = c_text(&place[1])?;
        let table = c_text(&place[2])?;
        let mut appender = Self(null_mut());
        // SAFETY: the connection is open and the names outlive the call. The handle is freed even after a failure.
        let state = unsafe {
            ffi::duckdb_appender_create_ext(
                connection.raw,
                database.as_ptr(),
                schema.as_ptr(),
                table.as_ptr(),
                &mut appender.0,
            )
        };
        appender.check(state)?;
        Ok(appender)
    }

    #[inline]
    fn check(&self, state: ffi::duckdb_state) -> Result<(), String> {
        if state == ffi::DuckDBSuccess {
            return Ok(());
        }
        // SAFETY: the message is null or lives as long as the appender.
        let cause = unsafe { text_at(ffi::duckdb_appender_error(self.0)) };
        Err(cause.unwrap_or_else(|| "a row was refused".into()))
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        // SAFETY: we own the handle, which may be null.
        unsafe { ffi::duckdb_appender_destroy(&mut self.0) };
    }
}
