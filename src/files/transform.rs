//! Partition transforms, and whether a value belongs to a partition.

use chrono::{DateTime, Datelike, Timelike};
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::statistics::whole_bound;
use super::{Bound, Bounds, ValueKind, schema};
use crate::lake::{ColumnType, PartitionKey};

/// DuckDB keeps wider decimals in 128 bits, and hashes their text.
const WIDEST_HASHED_DECIMAL: u8 = 18;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(i64),
    Unknown,
}

impl Transform {
    pub fn of(key: &PartitionKey) -> Self {
        Self::named(&key.transform)
    }

    pub fn named(transform: &str) -> Self {
        let buckets = || {
            transform
                .strip_prefix("bucket(")?
                .strip_suffix(')')?
                .parse()
                .ok()
        };
        match transform {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            _ => buckets().map_or(Self::Unknown, Self::Bucket),
        }
    }

    pub fn can_give(self, value: &str) -> bool {
        let range = match self {
            Self::Identity | Self::Unknown => return true,
            Self::Year => i64::MIN..=i64::MAX,
            Self::Month => 1..=12,
            Self::Day => 1..=31,
            Self::Hour => 0..=23,
            Self::Bucket(count) => 0..=count.saturating_sub(1),
        };
        value.parse().is_ok_and(|number| range.contains(&number))
    }

    /// Whether a file with these bounds provably has a row of another partition.
    pub fn is_contradicted(self, value: &str, kind: ValueKind, bounds: &Bounds) -> bool {
        if let Self::Identity = self {
            let only = kind.bounds(Some(value), Some(value));
            return match kind {
                // Text bounds may be shortened, and other types may be written more coarsely in a path.
                ValueKind::Text => only.reaches_outside(bounds),
                ValueKind::Decimal { .. }
                | ValueKind::Date
                | ValueKind::Boolean
                | ValueKind::Uuid => bounds.reaches_outside(&only),
                ValueKind::Float32
                | ValueKind::Float64
                | ValueKind::Time
                | ValueKind::Timestamp { .. } => false,
            };
        }
        let Ok(stated) = value.parse::<i64>() else {
            return false;
        };
        let mut parts = [&bounds.min, &bounds.max]
            .into_iter()
            .flatten()
            .filter_map(|bound| self.part_of(kind, bound));
        parts.any(|part| part != stated)
    }

    /// `None` also for a time with a zone, whose parts depend on the writer's time zone.
    pub fn part_of(self, kind: ValueKind, bound: &Bound) -> Option<i64> {
        let seconds = match (kind, bound) {
            (ValueKind::Date, Bound::Whole(days)) => days * 86_400,
            (ValueKind::Timestamp { zoned: false }, Bound::Whole(nanos)) => {
                nanos.div_euclid(1_000_000_000)
            }
            _ => return None,
        };
        let time = DateTime::from_timestamp(seconds.try_into().ok()?, 0)?;
        match self {
            Self::Year => Some(time.year().into()),
            Self::Month => Some(time.month().into()),
            Self::Day => Some(time.day().into()),
            Self::Hour => Some(time.hour().into()),
            Self::Identity | Self::Bucket(_) | Self::Unknown => None,
        }
    }
}

/// What every value of one leaf must give, where bounds cannot prove it: a bucket or a part of a date.
#[derive(Clone, Copy)]
pub struct PartitionTest {
    pub leaf: usize,
    pub transform: Transform,
    pub stated: i64,
    pub column_type: ColumnType,
    pub kind: Option<ValueKind>,
}

impl PartitionTest {
    /// `values` are in Parquet's plain encoding.
    pub(super) fn is_failed_by(&self, leaf: &ColumnDescriptor, values: &[&[u8]]) -> bool {
        let stored_type = schema::type_of(leaf);
        let mut distinct = values.chunk_by(|a, b| a == b).map(|run| run[0]);
        distinct.any(|value| {
            self.partition_of(leaf, stored_type, value)
                .is_some_and(|own| own != self.stated)
        })
    }

    /// `None` if it cannot be told.
    fn partition_of(
        &self,
        leaf: &ColumnDescriptor,
        stored_type: ColumnType,
        value: &[u8],
    ) -> Option<i64> {
        let number = match leaf.physical_type() {
            Physical::BOOLEAN => value.first().map(|&flag| flag.into()),
            Physical::INT32 => Some(i32::from_le_bytes(value.try_into().ok()?).into()),
            Physical::INT64 => Some(i64::from_le_bytes(value.try_into().ok()?)),
            _ => None,
        };
        if let Transform::Bucket(count) = self.transform {
            let hash = hash_of(stored_type, self.column_type, value, number)?;
            return i64::from(hash & i32::MAX as u32).checked_rem(count);
        }
        let kind = self.kind?;
        self.transform
            .part_of(kind, &whole_bound(leaf, kind, number?.into())?)
    }
}

/// DuckLake's `murmur3_32` of a value as the column reads it.
fn hash_of(
    stored_type: ColumnType,
    column_type: ColumnType,
    value: &[u8],
    number: Option<i64>,
) -> Option<u32> {
    use ColumnType::*;
    let hash = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).ok();
    // Adding zero turns -0 into 0.
    let hash_float = |number: f64| hash(&(number + 0.0).to_le_bytes());
    match (stored_type, column_type) {
        (Signed { .. }, Signed { bits: ..=64 }) => hash(&number?.to_le_bytes()),
        (Float { bits: 32 }, Float { .. }) => {
            hash_float(f32::from_le_bytes(value.try_into().ok()?).into())
        }
        _ if stored_type != column_type => None,
        (Float { .. }, _) => hash_float(f64::from_le_bytes(value.try_into().ok()?)),
        (
            Boolean
            | Date
            | Timestamp { .. }
            | Decimal {
                width: ..=WIDEST_HASHED_DECIMAL,
                ..
            },
            _,
        ) => hash(&number?.to_le_bytes()),
        (Unsigned { bits: 64 }, _) => hash((number? as u64).to_string().as_bytes()),
        (Unsigned { .. }, _) => hash((number? as u32).to_string().as_bytes()),
        (Text | Blob, _) => hash(value),
        (Uuid, _) => hash(uuid::Uuid::from_slice(value).ok()?.to_string().as_bytes()),
        _ => None,
    }
}
