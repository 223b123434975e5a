//! One stored value, read as the type that DuckLake gives its column. Nothing here allocates, except for display.

use std::borrow::Cow;
use std::fmt::Write;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::Datum;
use crate::embedded::{Chunk, Value};
use crate::lake::parse_time;

/// The value is not NULL, and not of the type that was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mistyped;

#[derive(Clone, Copy)]
pub enum Row<'a> {
    /// By its position in the chunk.
    Fetched(&'a Chunk, usize),
    Planned(&'a [Datum]),
}

impl<'a> Row<'a> {
    /// By its place among the columns that were asked for.
    #[inline]
    pub fn cell(self, column: usize) -> Cell<'a> {
        match self {
            Self::Fetched(chunk, position) => Cell(chunk.value(position, column)),
            Self::Planned(values) => values[column].cell(),
        }
    }

    /// The first `N` cells, to be taken apart by a pattern.
    #[inline]
    pub fn cells<const N: usize>(self) -> [Cell<'a>; N] {
        std::array::from_fn(|column| self.cell(column))
    }
}

/// Each accessor gives `Ok(None)` for NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a>(pub(super) Value<'a>);

impl<'a> Cell<'a> {
    #[inline]
    pub fn is_null(self) -> bool {
        self.0 == Value::Null
    }

    #[inline]
    pub fn integer(self) -> Result<Option<i64>, Mistyped> {
        match self.0 {
            Value::Null => Ok(None),
            Value::Integer(number) => Ok(Some(number)),
            _ => self.parsed(|text| text.parse().ok()),
        }
    }

    /// An id or a count, for which a negative number is as wrong as text.
    #[inline]
    pub fn unsigned(self) -> Result<Option<u64>, Mistyped> {
        self.integer()?
            .map(|number| u64::try_from(number).map_err(|_| Mistyped))
            .transpose()
    }

    /// SQLite has no flags, so DuckLake stores 0 or 1 there.
    #[inline]
    pub fn flag(self) -> Result<Option<bool>, Mistyped> {
        match self.0 {
            Value::Flag(flag) => Ok(Some(flag)),
            _ => Ok(self.integer()?.map(|number| number != 0)),
        }
    }

    #[inline]
    pub fn text(self) -> Result<Option<&'a str>, Mistyped> {
        match self.0 {
            Value::Null => Ok(None),
            Value::Text(bytes) | Value::Blob(bytes) => {
                str::from_utf8(bytes).map(Some).map_err(|_| Mistyped)
            }
            Value::Integer(_) | Value::Flag(_) | Value::Other => Err(Mistyped),
        }
    }

    /// The bytes of a text or a BLOB.
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self.0 {
            Value::Text(bytes) | Value::Blob(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn time(self) -> Result<Option<DateTime<Utc>>, Mistyped> {
        self.parsed(parse_time)
    }

    pub fn uuid(self) -> Result<Option<Uuid>, Mistyped> {
        self.parsed(|text| Uuid::try_parse(text).ok())
    }

    #[inline]
    fn parsed<T>(self, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, Mistyped> {
        self.text()?
            .map(|text| parse(text).ok_or(Mistyped))
            .transpose()
    }

    /// Any value as text. Bytes that are not UTF-8 are written as in a BLOB literal.
    pub fn shown(self) -> Option<Cow<'a, str>> {
        match self.0 {
            Value::Null | Value::Other => None,
            Value::Integer(number) => Some(number.to_string().into()),
            Value::Flag(flag) => Some(if flag { "true" } else { "false" }.into()),
            Value::Text(bytes) | Value::Blob(bytes) => Some(text_or_blob(bytes)),
        }
    }

    /// The value of a BLOB column, as DuckDB writes it.
    pub fn shown_as_blob(self) -> Option<Cow<'a, str>> {
        match self.0 {
            Value::Text(bytes) | Value::Blob(bytes) => Some(blob_literal(bytes).into()),
            _ => self.shown(),
        }
    }
}

pub fn text_or_blob(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| blob_literal(bytes).into(), Cow::from)
}

pub fn blob_literal(bytes: &[u8]) -> String {
    let mut text = String::new();
    for &byte in bytes {
        if (b' '..=b'~').contains(&byte) && !b"\\'\"".contains(&byte) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "\\x{byte:02X}");
        }
    }
    text
}
