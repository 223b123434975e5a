//! Each stored row by itself: its key has a known shape, and its value decodes and agrees with the key.

use super::keys::numbers_in;
use crate::catalog::{Decoded, Entity, LARGEST_ID, Stored, check_json, payload, system};
use crate::store::Row;

/// A row that is stored but cannot be used.
pub struct BadRow {
    pub key: Vec<u8>,
    pub fault: Fault,
    /// Completes a sentence that starts with the key.
    pub problem: String,
    pub mend: Option<Mend>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    UnknownKey,
    Undecodable,
    /// An audit entry with bad JSON, which RockLake skips.
    Skipped,
    ContradictsKey,
    OutOfRange,
}

/// How a data file row or its index entry can be mended from the other.
pub enum Mend {
    CopyFrom { key: Vec<u8>, value: Vec<u8> },
    Delete,
}

impl BadRow {
    #[cold]
    fn new(key: &[u8], fault: Fault, problem: String) -> Box<Self> {
        Box::new(Self {
            key: key.into(),
            fault,
            problem,
            mend: None,
        })
    }

    pub fn unknown_key(key: &[u8]) -> Self {
        *Self::new(
            key,
            Fault::UnknownKey,
            "is not a key that RockLake writes".into(),
        )
    }
}

#[inline]
pub fn decode<R: Stored>(entity: &Entity, row: Row) -> Result<R, Box<BadRow>> {
    let decoded = decode_under_any_key::<R>(row)?;
    let Some(part) = entity.contradiction(row.key, &decoded) else {
        return Ok(decoded);
    };
    let problem = match decoded.field(part).unsigned() {
        Some(id) => format!("has {part} = {id} in its value"),
        None => format!("has another {part} in its value"),
    };
    Err(BadRow::new(row.key, Fault::ContradictsKey, problem))
}

/// For rows whose keys a check of their own compares.
#[inline]
pub fn decode_under_any_key<R: Stored>(row: Row) -> Result<R, Box<BadRow>> {
    let undecodable = |problem: &str| {
        BadRow::new(
            row.key,
            Fault::Undecodable,
            format!("does not decode: {problem}"),
        )
    };
    if row.needs_merge {
        return Err(undecodable("it is a merge operand"));
    }
    let decoded = R::from_value(row.value).map_err(|problem| undecodable(&problem))?;
    if let Some(name) = decoded.too_large() {
        let number = decoded.field(name).unsigned().unwrap_or(0);
        return Err(BadRow::new(
            row.key,
            Fault::OutOfRange,
            format!("has {name} = {number}"),
        ));
    }
    Ok(decoded)
}

/// For rows that are not protobuf.
pub fn check_plain(entity: &Entity, row: Row) -> Result<(), Box<BadRow>> {
    let bad = |fault, problem| Err(BadRow::new(row.key, fault, problem));
    if entity.is(&system::AUDIT) && payload(row.value).is_ok() {
        return check_json(row.value)
            .or_else(|problem| bad(Fault::Skipped, format!("does not decode: {problem}")));
    }
    match entity.decode(row.value) {
        Err(problem) => bad(Fault::Undecodable, format!("does not decode: {problem}")),
        Ok(Decoded::Number(number)) if number > LARGEST_ID => {
            bad(Fault::OutOfRange, format!("is {number}"))
        }
        Ok(Decoded::Number(number))
            if entity.is(&system::PIN) && numbers_in(row.key) != [number] =>
        {
            bad(
                Fault::ContradictsKey,
                format!("has snapshot {number} in its value"),
            )
        }
        Ok(_) => Ok(()),
    }
}
