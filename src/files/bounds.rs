//! Minimum and maximum values, which the catalog keeps as text, in their column type's order.

use std::borrow::Cow;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta};
use uuid::Uuid;

use serde::{Deserialize, Serialize};

use crate::lake::parse_time;
use crate::text::in_lower_case;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    Boolean,
    /// Integers are decimals with no digits after the point.
    Decimal {
        scale: u32,
    },
    Float32,
    Float64,
    Text,
    Date,
    Time,
    Timestamp {
        zoned: bool,
    },
    Uuid,
}

/// Bounds of one [`ValueKind`] have the same variant, and only those are compared.
#[derive(Debug, Clone, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Bound<'a> {
    /// Scaled decimals, days, nanoseconds, or 0 and 1.
    Whole(i128),
    Float(f64),
    Text(Cow<'a, str>),
    Uuid(Uuid),
}

impl Bound<'_> {
    pub fn into_owned(self) -> Bound<'static> {
        match self {
            Self::Whole(number) => Bound::Whole(number),
            Self::Float(number) => Bound::Float(number),
            Self::Text(text) => Bound::Text(text.into_owned().into()),
            Self::Uuid(id) => Bound::Uuid(id),
        }
    }
}

/// A side that is absent or not understood is `None`, and proves nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds<'a> {
    pub min: Option<Bound<'a>>,
    pub max: Option<Bound<'a>>,
}

impl<'a> Bounds<'a> {
    #[inline]
    pub fn is_inverted(&self) -> bool {
        is_below(&self.max, &self.min)
    }

    #[inline]
    pub fn reaches_outside(&self, outer: &Bounds) -> bool {
        is_below(&self.min, &outer.min) || is_below(&outer.max, &self.max)
    }

    /// A side that either lacks stays unknown.
    pub fn union(self, other: Self) -> Self {
        let min = self
            .min
            .zip(other.min)
            .map(|(a, b)| if b < a { b } else { a });
        Self {
            min,
            max: self
                .max
                .zip(other.max)
                .map(|(a, b)| if b > a { b } else { a }),
        }
    }

    /// An added file's times can be finer than its column, and are cast to the column's unit when read.
    pub fn widened_to_unit_of(mut self, data_type: &str) -> Self {
        let nanos_in_unit = match data_type {
            "timestamp_s" => NANOS_PER_SECOND,
            "timestamp_ms" => 1_000_000,
            "timestamp" | "timestamp_us" | "timestamptz" | "time" => 1_000,
            _ => return self,
        };
        if let Some(Bound::Whole(min)) = &mut self.min {
            *min -= nanos_in_unit - 1;
        }
        if let Some(Bound::Whole(max)) = &mut self.max {
            *max += nanos_in_unit - 1;
        }
        self
    }

    /// As a `float32` column reads them.
    pub fn rounded_to_float32(mut self) -> Self {
        for bound in [&mut self.min, &mut self.max] {
            if let Some(Bound::Float(number)) = bound {
                *number = f64::from(*number as f32);
            }
        }
        self
    }

    pub fn into_owned(self) -> Bounds<'static> {
        Bounds {
            min: self.min.map(Bound::into_owned),
            max: self.max.map(Bound::into_owned),
        }
    }
}

#[inline]
fn is_below(low: &Option<Bound>, high: &Option<Bound>) -> bool {
    matches!((low, high), (Some(low), Some(high)) if low < high)
}

/// For what is no BIGINT. DuckDB rounds a fraction when it casts text to an integer.
#[cold]
fn rounded(text: &str) -> Option<i128> {
    if let Ok(wide) = text.parse() {
        return Some(wide);
    }
    let is_exact = |number: &f64| number.abs() < 1e15;
    text.parse()
        .ok()
        .filter(is_exact)
        .map(|number: f64| number.round() as i128)
}

const NANOS_PER_SECOND: i128 = 1_000_000_000;

impl ValueKind {
    /// Takes DuckLake's type names and the usual SQL ones. Other types have no known order.
    pub fn of(data_type: &str) -> Option<Self> {
        let data_type = in_lower_case(data_type.trim());
        let (name, parameters) = data_type.split_once('(').unwrap_or((&data_type, ""));
        Some(match name {
            "boolean" | "bool" => Self::Boolean,
            "int8" | "int16" | "int32" | "int64" | "uint8" | "uint16" | "uint32" | "uint64"
            | "tinyint" | "smallint" | "int" | "integer" | "bigint" => Self::Decimal { scale: 0 },
            "decimal" | "numeric" => Self::Decimal {
                scale: parameters
                    .split_once(',')?
                    .1
                    .trim_matches([' ', ')'])
                    .parse()
                    .ok()
                    .filter(|&scale| scale <= 38)?,
            },
            "float32" | "real" => Self::Float32,
            "float64" | "double" => Self::Float64,
            "varchar" | "text" => Self::Text,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" | "timestamp_s" | "timestamp_ms" | "timestamp_us" | "timestamp_ns" => {
                Self::Timestamp { zoned: false }
            }
            "timestamptz" => Self::Timestamp { zoned: true },
            "uuid" => Self::Uuid,
            _ => return None,
        })
    }

    #[inline]
    pub fn bounds<'a>(self, min: Option<&'a str>, max: Option<&'a str>) -> Bounds<'a> {
        Bounds {
            min: min.and_then(|text| self.parse(text)),
            max: max.and_then(|text| self.parse(text)),
        }
    }

    #[inline]
    pub fn parse(self, text: &str) -> Option<Bound<'_>> {
        let float = |number: f64| (!number.is_nan()).then_some(Bound::Float(number));
        match self {
            Self::Text => Some(Bound::Text(text.into())),
            Self::Float32 => float(text.parse::<f32>().ok()?.into()),
            Self::Float64 => float(text.parse().ok()?),
            Self::Boolean => ["0", "1", "false", "true"]
                .iter()
                .position(|word| *word == text)
                .map(|at| Bound::Whole(at as i128 % 2)),
            Self::Decimal { scale: 0 } => text
                .parse::<i64>()
                .ok()
                .map(i128::from)
                .or_else(|| rounded(text))
                .map(Bound::Whole),
            Self::Decimal { scale } => {
                let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
                let padding = scale.checked_sub(fraction.len().try_into().ok()?)?;
                format!("{whole}{fraction}")
                    .parse::<i128>()
                    .ok()?
                    .checked_mul(10i128.pow(padding))
                    .map(Bound::Whole)
            }
            Self::Date => Some(Bound::Whole(
                (text.parse::<NaiveDate>().ok()? - DateTime::UNIX_EPOCH.date_naive())
                    .num_days()
                    .into(),
            )),
            Self::Uuid => Uuid::try_parse(text).ok().map(Bound::Uuid),
            Self::Time => Some(Bound::Whole(
                (text.parse::<NaiveTime>().ok()? - NaiveTime::MIN)
                    .num_nanoseconds()?
                    .into(),
            )),
            Self::Timestamp { .. } => {
                let time = parse_time(text)?;
                Some(Bound::Whole(
                    i128::from(time.timestamp()) * NANOS_PER_SECOND
                        + i128::from(time.timestamp_subsec_nanos()),
                ))
            }
        }
    }

    /// Whether DuckDB's cast surely fails. It takes more forms than [`ValueKind::parse`], so only the shape is judged.
    pub fn cannot_be(self, text: &str) -> bool {
        if self.parse(text).is_some() {
            return false;
        }
        let text = text.trim().to_ascii_lowercase();
        let numbers = text
            .split(|character: char| !character.is_ascii_digit())
            .filter(|digits| !digits.is_empty());
        let is_special_time =
            ["infinity", "inf", "epoch"].contains(&text.trim_start_matches(['-', '+']));
        match self {
            Self::Text => false,
            Self::Boolean => !["t", "true", "y", "yes", "1", "f", "false", "n", "no", "0"]
                .contains(&text.as_str()),
            Self::Decimal { .. } | Self::Float32 | Self::Float64 => {
                let has_radix = text.starts_with("0x") || text.starts_with("0b");
                !has_radix && text.replace('_', "").parse::<f64>().is_err()
            }
            Self::Date | Self::Timestamp { .. } => !is_special_time && numbers.count() < 3,
            Self::Time => !text.contains(':'),
            Self::Uuid => text.chars().filter(char::is_ascii_hexdigit).count() != 32,
        }
    }

    /// The text that DuckDB reads back as this value.
    pub fn format(self, bound: &Bound) -> Option<String> {
        let is_plain_year = |text: &String| {
            text.starts_with(|first: char| first.is_ascii_digit()) && !text.starts_with("0000")
        };
        match (self, bound) {
            (Self::Text, Bound::Text(text)) => {
                Some(text.to_string()).filter(|text| !text.contains('\0'))
            }
            (Self::Float32, Bound::Float(number)) => Some(format!("{:?}", *number as f32)),
            (Self::Float64, Bound::Float(number)) => Some(format!("{number:?}")),
            (Self::Boolean | Self::Decimal { scale: 0 }, Bound::Whole(number)) => {
                Some(number.to_string())
            }
            (Self::Decimal { scale }, Bound::Whole(number)) => {
                let (sign, digits, unit) = (
                    if *number < 0 { "-" } else { "" },
                    number.unsigned_abs(),
                    10u128.pow(scale),
                );
                Some(format!(
                    "{sign}{}.{:0width$}",
                    digits / unit,
                    digits % unit,
                    width = scale as usize
                ))
            }
            (Self::Date, Bound::Whole(days)) => Some(
                DateTime::from_timestamp((days * 86_400).try_into().ok()?, 0)?
                    .format("%F")
                    .to_string(),
            )
            .filter(is_plain_year),
            (Self::Uuid, Bound::Uuid(id)) => Some(id.to_string()),
            (Self::Time, Bound::Whole(nanos)) => {
                let (time, overflow) = NaiveTime::MIN
                    .overflowing_add_signed(TimeDelta::nanoseconds((*nanos).try_into().ok()?));
                (overflow == 0).then(|| time.to_string())
            }
            (Self::Timestamp { zoned }, Bound::Whole(nanos)) => {
                let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
                let time =
                    DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)?;
                Some(
                    time.format(if zoned { "%F %T%.f+00" } else { "%F %T%.f" })
                        .to_string(),
                )
                .filter(is_plain_year)
            }
            _ => None,
        }
    }
}
