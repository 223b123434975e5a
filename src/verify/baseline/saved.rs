//! Reads a baseline in the forms in which people save a query's result.

use serde_json::Value;

use super::format::{Baseline, FORMAT, FORMAT_MEMBER};
use crate::error::{Error, Result};
use crate::store::{Call, Location, StorageOptions, Store};

const LARGEST_FILE: u64 = 256 << 20;
const SAVE_AGAIN: &str = "Save it with COPY (FROM rocklake_baseline()) TO 'baseline.json'.";

impl Baseline {
    /// `given` is the baseline's text, or the path or URL of a file that holds it.
    pub fn read(call: &Call, given: &str, options: &StorageOptions) -> Result<Self> {
        let start = given.trim_start_matches('\u{feff}').trim_start();
        let is_text = start.is_empty() || start.starts_with(['{', '[']) || start.contains('\n');
        if is_text {
            return Self::parse(given, "the baseline");
        }
        let place = Location::parse(given)?;
        let bytes = read_file(call, &place, options)?;
        Self::parse(&decoded(&bytes), &format!("the baseline {place}"))
    }

    fn parse(text: &str, subject: &str) -> Result<Self> {
        let unusable =
            |problem: &str| Error::BadArgument(format!("{subject} {problem}. {SAVE_AGAIN}"));
        let text = text.trim_start_matches('\u{feff}');
        let Some(json) = in_json(text).or_else(|| text.lines().find_map(in_table_row)) else {
            return Err(unusable(why_not_found(text)));
        };
        match json[FORMAT_MEMBER].as_u64() {
            Some(FORMAT) => {}
            Some(later) if later > FORMAT => {
                return Err(Error::BadArgument(format!(
                    "{subject} has format {later}, and this release reads format {FORMAT}. \
                     Upgrade rocklake_doctor, or take a new baseline."
                )));
            }
            _ => return Err(unusable("has no valid format number")),
        }
        serde_json::from_value(json).map_err(|cause| unusable(&format!("was altered: {cause}")))
    }
}

fn read_file(call: &Call, place: &Location, options: &StorageOptions) -> Result<bytes::Bytes> {
    let absent = || {
        Error::BadArgument(format!(
            "there is no baseline file at {place}. Check the path, or make one. {SAVE_AGAIN}"
        ))
    };
    let store = Store::open(call, place.clone(), options)?;
    let object = call.wait(store.head(place.path()))?.ok_or_else(absent)?;
    if object.size > LARGEST_FILE {
        return Err(Error::BadArgument(format!(
            "{place} is larger than {} MiB, which no baseline may be. Check the path.",
            LARGEST_FILE >> 20
        )));
    }
    call.wait(store.get(place.path(), None))?.ok_or_else(absent)
}

/// PowerShell's `>` writes UTF-16.
fn decoded(bytes: &[u8]) -> String {
    let Some(wide) = bytes.strip_prefix(b"\xFF\xFE") else {
        return String::from_utf8_lossy(bytes).into();
    };
    let units = wide.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    String::from_utf16_lossy(&units.collect::<Vec<_>>())
}

/// The shell prints one JSON value for each statement, and wraps a result in rows and columns.
fn in_json(text: &str) -> Option<Value> {
    let values = serde_json::Deserializer::from_str(text).into_iter();
    values.map_while(Result::ok).find_map(unwrapped)
}

fn unwrapped(value: Value) -> Option<Value> {
    match value {
        Value::Object(ref members) if members.contains_key(FORMAT_MEMBER) => Some(value),
        Value::Object(members) => members.into_values().find_map(unwrapped),
        Value::Array(items) => items.into_iter().find_map(unwrapped),
        Value::String(text) => in_json(&text),
        _ => None,
    }
}

/// A line of CSV, which doubles the quotes, or of one of the shell's other modes.
fn in_table_row(line: &str) -> Option<Value> {
    let cell = &line[line.find('{')?..];
    in_json(cell).or_else(|| in_json(&cell.replace("\"\"", "\"")))
}

fn why_not_found(text: &str) -> &'static str {
    if text.trim().is_empty() {
        "is empty"
    } else if text.contains('│') {
        "is the shell's box table, which cuts long values"
    } else if text.starts_with("PAR1") {
        "is a Parquet file, and not JSON"
    } else if text.contains(FORMAT_MEMBER) {
        "is cut short, or is no longer valid JSON"
    } else {
        "is not what rocklake_baseline() returns"
    }
}
