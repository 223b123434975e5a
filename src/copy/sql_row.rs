//! A row of one of DuckLake's tables, which is the form in which rows pass from any source to any sink.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use chrono::{DateTime, Utc};
use rustc_hash::FxHasher;

use crate::ducklake::{Cell, FormatTable, Kind, Mistyped, Row, partial_max};

/// Times and UUIDs are text, each in one spelling.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Flag(bool),
    Text(Cow<'a, str>),
    /// Only in inlined rows.
    Blob(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    pub fn time(time: DateTime<Utc>) -> Self {
        Self::Text(time.format("%F %T%.6f+00:00").to_string().into())
    }

    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    /// The number must fit a BIGINT.
    pub fn id(number: u64) -> Self {
        Self::Integer(number as i64)
    }

    fn of_cell(cell: Cell<'a>, kind: Kind) -> Result<Self, Mistyped> {
        let value = match kind {
            Kind::Integer => cell.integer()?.map(Self::Integer),
            Kind::PartialMax => partial_max(cell)?.map(Self::id),
            Kind::Flag => cell.flag()?.map(Self::Flag),
            Kind::Text | Kind::DeleteFormat => cell.text()?.map(Self::text),
            Kind::Time => cell.time().ok().flatten().map(Self::time),
            Kind::Uuid => cell.uuid()?.map(|uuid| Self::text(uuid.to_string())),
        };
        Ok(value.unwrap_or(Self::Null))
    }
}

#[derive(Clone)]
pub struct SqlRow<'a> {
    pub table: &'static FormatTable,
    /// In the order of the table's columns.
    pub values: Vec<Value<'a>>,
}

impl<'a> SqlRow<'a> {
    /// The other columns are NULL.
    pub fn new<const N: usize>(
        table: &'static FormatTable,
        values: [(&str, Value<'a>); N],
    ) -> Self {
        let mut row = Self {
            table,
            values: vec![Value::Null; table.columns.len()],
        };
        for (column, value) in values {
            row.set(column, value);
        }
        row
    }

    /// `stored` must have the table's columns in their order.
    pub fn read(table: &'static FormatTable, stored: Row<'a>) -> Result<Self, Mistyped> {
        let mut values = Vec::with_capacity(table.columns.len());
        for (position, column) in table.columns.iter().enumerate() {
            values.push(Value::of_cell(stored.cell(position), column.kind)?);
        }
        Ok(Self { table, values })
    }

    pub fn is_of(&self, table: &FormatTable) -> bool {
        std::ptr::eq(self.table, table)
    }

    #[track_caller]
    fn position(&self, column: &str) -> usize {
        let position = self.table.position(column);
        position.unwrap_or_else(|| panic!("{} has no column {column}", self.table.name))
    }

    #[track_caller]
    pub fn get(&self, column: &str) -> &Value<'a> {
        &self.values[self.position(column)]
    }

    #[track_caller]
    pub fn id(&self, column: &str) -> Option<u64> {
        match self.get(column) {
            Value::Integer(number) => u64::try_from(*number).ok(),
            _ => None,
        }
    }

    #[track_caller]
    pub fn text(&self, column: &str) -> Option<&str> {
        match self.get(column) {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// `None` also if its table has no such column.
    pub fn table_id(&self) -> Option<u64> {
        self.table
            .position("table_id")
            .and_then(|_| self.id("table_id"))
    }

    #[track_caller]
    pub fn set(&mut self, column: &str, value: Value<'a>) {
        let position = self.position(column);
        self.values[position] = value;
    }

    /// Sets the column if it is NULL.
    #[track_caller]
    pub fn fill(&mut self, column: &str, value: Value<'a>) {
        if *self.get(column) == Value::Null {
            self.set(column, value);
        }
    }
}

/// Tells whether two sets of rows are equal, in whatever order they came.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Digest {
    pub rows: u64,
    sum: u64,
}

impl Digest {
    pub fn add(&mut self, row: impl Hash) {
        let mut hasher = FxHasher::default();
        row.hash(&mut hasher);
        // That hash is nearly linear, so differences could cancel in a sum.
        let mixed = xxhash_rust::xxh3::xxh3_64(&hasher.finish().to_le_bytes());
        self.rows += 1;
        self.sum = self.sum.wrapping_add(mixed);
    }
}
