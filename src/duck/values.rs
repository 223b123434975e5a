//! Reads DuckDB values. Reading a NULL as text or a number aborts the process, so a [`Value`] is never NULL.
//!
//! So does a cast that fails. Each reader is therefore called only on a value of its own type.

use std::ffi::{CStr, c_char};

use chrono::{DateTime, Utc};
use duckdb::ffi;

use super::vectors::{LogicalType, c_text};
use super::{Argument, Kind, Parameter, Type, whole_text};
use crate::error::{Error, Result};

/// Owns a live value that is not NULL.
pub(super) struct Value(ffi::duckdb_value);

impl Drop for Value {
    fn drop(&mut self) {
        // SAFETY: the value is ours, and is not used again.
        unsafe { ffi::duckdb_destroy_value(&mut self.0) }
    }
}

impl Value {
    /// # Safety
    /// `raw` must be null or a value that the caller owns.
    pub unsafe fn own(raw: ffi::duckdb_value) -> Option<Self> {
        let value = (!raw.is_null()).then(|| Self(raw))?;
        // SAFETY: `raw` is not null, so it is live.
        (!unsafe { ffi::duckdb_is_null_value(raw) }).then_some(value)
    }

    pub fn boolean(&self) -> bool {
        // SAFETY: the value is live and not NULL.
        unsafe { ffi::duckdb_get_bool(self.0) }
    }

    fn int(&self) -> i64 {
        // SAFETY: the value is live and not NULL.
        unsafe { ffi::duckdb_get_int64(self.0) }
    }

    fn double(&self) -> f64 {
        // SAFETY: the value is live and not NULL.
        unsafe { ffi::duckdb_get_double(self.0) }
    }

    fn time(&self) -> DateTime<Utc> {
        // SAFETY: the value is live and not NULL.
        time_of(unsafe { ffi::duckdb_get_timestamp_tz(self.0) }.micros)
    }

    pub fn text(&self) -> Result<String> {
        if self.holds_nul() {
            // SAFETY: the value is live and not NULL.
            return unsafe { whole_text::read(self.0) };
        }
        Ok(self.text_before_nul())
    }

    fn text_before_nul(&self) -> String {
        // SAFETY: the value is live and not NULL, every type casts to text, and the string is ours to free.
        unsafe { take_text(ffi::duckdb_get_varchar(self.0)) }
    }

    /// In the text of the list `[value, marker]`, a NUL in the value hides the marker.
    fn holds_nul(&self) -> bool {
        let marker = uuid::Uuid::new_v4().simple().to_string();
        let text_type = LogicalType::of_column(Type::Text);
        // SAFETY: the list copies its two live items, and both new values are ours.
        let list = unsafe {
            let last = Self(ffi::duckdb_create_varchar(c_text(&marker).as_ptr()));
            let mut items = [self.0, last.0];
            Self::own(ffi::duckdb_create_list_value(
                text_type.0,
                items.as_mut_ptr(),
                2,
            ))
        };
        list.is_none_or(|list| !list.text_before_nul().contains(&marker))
    }

    /// `None` if an item is NULL.
    pub fn items(&self) -> Option<Vec<Self>> {
        // SAFETY: the value is live, and each child is a copy that is ours.
        unsafe {
            (0..ffi::duckdb_get_list_size(self.0))
                .map(|position| Self::own(ffi::duckdb_get_list_child(self.0, position)))
                .collect()
        }
    }

    /// Of a list, of the text of one such as `[a, b]`, or of a single value. `None` if an item is NULL.
    fn texts_of_items(&self) -> Result<Option<Vec<String>>> {
        if self.type_id() == ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST {
            let texts = self
                .items()
                .map(|items| items.iter().map(Self::text).collect());
            return texts.transpose();
        }
        let text = self.text()?;
        let bracketed = text.trim().strip_prefix('[');
        let Some(inside) = bracketed.and_then(|rest| rest.strip_suffix(']')) else {
            return Ok(Some(vec![text]));
        };
        let items = inside
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        let unquoted = items.map(|item| item.trim_matches(['\'', '"']).to_owned());
        Ok(Some(unquoted.collect()))
    }

    fn type_id(&self) -> ffi::duckdb_type {
        // SAFETY: the value is live, and lends its type.
        unsafe { ffi::duckdb_get_type_id(ffi::duckdb_get_value_type(self.0)) }
    }

    /// `None` unless it is text or a BLOB.
    fn bytes(&self) -> Result<Option<Vec<u8>>> {
        Ok(match self.type_id() {
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR => Some(self.text()?.into_bytes()),
            // SAFETY: the value is a BLOB. DuckDB returns a copy of `size` bytes, which is ours to free.
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_BLOB => unsafe {
                let blob = ffi::duckdb_get_blob(self.0);
                let bytes = match blob.size {
                    0 => Vec::new(),
                    size => {
                        std::slice::from_raw_parts(blob.data.cast::<u8>(), size as usize).to_vec()
                    }
                };
                ffi::duckdb_free(blob.data);
                Some(bytes)
            },
            _ => None,
        })
    }

    /// The entries of a MAP or STRUCT as text, without those that are NULL. `None` for any other type.
    fn pairs(&self) -> Result<Option<Vec<(String, String)>>> {
        let mut pairs = Vec::new();
        match self.type_id() {
            // SAFETY: the value is a MAP with that many entries, and each key and value is a copy that is ours.
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_MAP => unsafe {
                for at in 0..ffi::duckdb_get_map_size(self.0) {
                    let key = Self::own(ffi::duckdb_get_map_key(self.0, at));
                    let value = Self::own(ffi::duckdb_get_map_value(self.0, at));
                    if let Some((key, value)) = key.zip(value) {
                        pairs.push((key.text()?, value.text()?));
                    }
                }
            },
            // SAFETY: the value is a STRUCT with that many children, and each name and child is a copy that is ours.
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_STRUCT => unsafe {
                let kind = ffi::duckdb_get_value_type(self.0);
                for at in 0..ffi::duckdb_struct_type_child_count(kind) {
                    let name = take_text(ffi::duckdb_struct_type_child_name(kind, at));
                    if let Some(value) = Self::own(ffi::duckdb_get_struct_child(self.0, at)) {
                        pairs.push((name, value.text()?));
                    }
                }
            },
            _ => return Ok(None),
        }
        Ok(Some(pairs))
    }

    /// DuckDB has already cast the value to the parameter's declared type.
    pub fn argument(&self, parameter: &Parameter) -> Result<Argument> {
        let wrong =
            |expected: &str| Error::BadArgument(format!("{} must be {expected}.", parameter.name));
        let items = || {
            self.texts_of_items()?
                .ok_or_else(|| wrong("one value, or a list without NULLs"))
        };
        let id = |text: &String| {
            text.trim()
                .parse()
                .map_err(|_| wrong("a list of whole numbers"))
        };
        Ok(match parameter.kind {
            Kind::Bool => Argument::Bool(self.boolean()),
            Kind::Int => Argument::Int(self.int()),
            Kind::Double => Argument::Double(self.double()),
            Kind::Time => Argument::Time(self.time()),
            Kind::Text => Argument::Text(self.text()?),
            Kind::Bytes => Argument::Bytes(self.bytes()?.ok_or_else(|| wrong("text or a BLOB"))?),
            Kind::TextList => Argument::TextList(items()?),
            Kind::IntList => Argument::IntList(items()?.iter().map(id).collect::<Result<_>>()?),
            Kind::TextMap => Argument::TextMap(
                self.pairs()?
                    .ok_or_else(|| wrong("a MAP, such as MAP {'region': 'eu-west-1'}"))?,
            ),
        })
    }
}

pub(super) fn time_of(micros: i64) -> DateTime<Utc> {
    let infinite = if micros < 0 {
        DateTime::<Utc>::MIN_UTC
    } else {
        DateTime::<Utc>::MAX_UTC
    };
    DateTime::from_timestamp_micros(micros).unwrap_or(infinite)
}

/// # Safety
/// `raw` must be a C string that DuckDB allocated for the caller.
unsafe fn take_text(raw: *mut c_char) -> String {
    // SAFETY: by the contract above. The text is copied before it is freed.
    unsafe {
        let text = CStr::from_ptr(raw).to_string_lossy().into_owned();
        ffi::duckdb_free(raw.cast());
        text
    }
}
