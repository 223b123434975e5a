//! The types of DuckLake's columns, and the macro that describes a table once.

use chrono::{DateTime, Utc};

use super::{Cell, Mistyped, Row};
use crate::lake::paths;
use crate::text::clipped;

/// The formats in which tables or columns were added. 1.0 has the tables of 0.4.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    V0_1,
    V0_2,
    V0_3,
    V0_4,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Text,
    Flag,
    Time,
    Uuid,
    PartialMax,
    DeleteFormat,
}

pub struct FormatColumn {
    pub name: &'static str,
    pub kind: Kind,
    pub since: Format,
    pub accepts: fn(Cell) -> bool,
}

/// A table as format 1.0 has it.
pub struct FormatTable {
    pub name: &'static str,
    pub since: Format,
    pub columns: &'static [FormatColumn],
}

impl FormatTable {
    pub fn column_names(&self) -> Vec<&'static str> {
        self.columns.iter().map(|column| column.name).collect()
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|own| own.name == column)
    }

    /// The id in a column of a row that has all these columns, if the table has that column and it holds an id.
    pub fn id_in(&self, row: Row, column: &str) -> Option<u64> {
        row.cell(self.position(column)?).unsigned().ok().flatten()
    }

    /// Names a row that has all these columns by the ones that pick it out, however odd their values are.
    pub fn label_of(&self, row: Row) -> String {
        let mut known = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            let cell = row.cell(position);
            if column.is_identifying() && !cell.is_null() {
                known.push(format!("{} {}", column.name, quoted(cell)));
            }
        }
        format!("{} ({})", self.name, known.join(", "))
    }

    /// Such as "its record_count is NULL".
    pub fn fault_of(&self, row: Row, bad: BadCell) -> String {
        let FormatColumn { name, kind, .. } = self.columns[bad.position];
        let cell = row.cell(bad.position);
        match kind {
            _ if cell.is_null() => format!("its {name} is NULL"),
            // The text may be a file's key.
            Kind::Text | Kind::Uuid | Kind::Time => format!("its {name} is not UTF-8 text"),
            Kind::DeleteFormat => format!(
                "its {name} is {}, which is not parquet or puffin",
                quoted(cell)
            ),
            Kind::Flag => format!("its {name} is {}, which is not a flag", quoted(cell)),
            Kind::Integer | Kind::PartialMax => {
                format!(
                    "its {name} is {}, which is not an id or a count",
                    quoted(cell)
                )
            }
        }
    }
}

impl FormatColumn {
    fn is_identifying(&self) -> bool {
        let is_key = self.name.ends_with("_id") && !self.name.starts_with("next_");
        is_key || ["begin_snapshot", "path", "key"].contains(&self.name)
    }
}

/// A number as it is, and anything else in quotes.
pub(super) fn quoted(cell: Cell) -> String {
    let shown = cell.shown().unwrap_or_default();
    match cell.integer() {
        Ok(_) => shown.into(),
        Err(Mistyped) => format!("{:?}", clipped(&paths::without_credentials(&shown))),
    }
}

/// The first cell of a row that is NULL where DuckLake needs a value, or is not of its column's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BadCell {
    pub position: usize,
}

/// A field's type says what its column may hold: only an `Option` may be NULL, and a `u64` is not negative.
pub trait FromCell<'a>: Sized {
    const KIND: Kind;
    const ACCEPTS: fn(Cell) -> bool;

    fn from_cell(cell: Cell<'a>) -> Result<Self, Mistyped>;
}

/// As stored. Only messages show it, so one that does not parse does no harm.
#[derive(Debug, Clone, Copy)]
pub struct UuidText<'a>(pub Option<&'a str>);

/// `None` if it is NULL or does not parse, which the rules judge.
#[derive(Debug, Clone, Copy)]
pub struct Time(pub Option<DateTime<Utc>>);

/// The newest snapshot whose rows a back-dated file holds.
#[derive(Debug, Clone, Copy)]
pub struct PartialMax(pub Option<u64>);

/// DuckLake refuses to read a table that has a delete file of any other format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeleteFormat {
    Parquet,
    Puffin,
}

macro_rules! from_cell {
    ($($target:ty: $kind:ident = |$cell:ident| $value:expr;)*) => {$(
        impl<'a> FromCell<'a> for $target {
            const KIND: Kind = Kind::$kind;
            const ACCEPTS: fn(Cell) -> bool = |$cell| {
                let read = || -> Result<_, Mistyped> { $value };
                read().is_ok()
            };

            #[inline]
            fn from_cell($cell: Cell<'a>) -> Result<Self, Mistyped> {
                $value
            }
        }
    )*};
}

from_cell! {
    u64: Integer = |cell| cell.unsigned()?.ok_or(Mistyped);
    Option<u64>: Integer = |cell| cell.unsigned();
    Option<i64>: Integer = |cell| cell.integer();
    &'a str: Text = |cell| cell.text()?.ok_or(Mistyped);
    Option<&'a str>: Text = |cell| cell.text();
    bool: Flag = |cell| cell.flag()?.ok_or(Mistyped);
    Option<bool>: Flag = |cell| cell.flag();
    UuidText<'a>: Uuid = |cell| cell.text().map(UuidText);
    Time: Time = |cell| Ok(Time(cell.time().ok().flatten()));
    PartialMax: PartialMax = |cell| partial_max(cell).map(PartialMax);
    DeleteFormat: DeleteFormat = |cell| delete_format(cell);
}

fn delete_format(cell: Cell) -> Result<DeleteFormat, Mistyped> {
    match cell.text()?.map(str::to_ascii_lowercase).as_deref() {
        None | Some("parquet") => Ok(DeleteFormat::Parquet),
        Some("puffin") => Ok(DeleteFormat::Puffin),
        Some(_) => Err(Mistyped),
    }
}

/// Before format 0.4 the column is text: `partial_max:7`, or snapshots with their row counts, as in `3:10|7:25`.
pub fn partial_max(cell: Cell) -> Result<Option<u64>, Mistyped> {
    if let Ok(number) = cell.unsigned() {
        return Ok(number);
    }
    let mut newest = None;
    for entry in cell.text()?.unwrap_or_default().split_terminator('|') {
        let snapshot = match entry.split_once(':').ok_or(Mistyped)? {
            ("partial_max", snapshot) | (snapshot, _) => snapshot,
        };
        newest = newest.max(Some(snapshot.parse().map_err(|_| Mistyped)?));
    }
    Ok(newest)
}

/// Reads the cells of a row one after another.
pub(super) struct Cursor<'a> {
    pub row: Row<'a>,
    pub position: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take<T: FromCell<'a>>(&mut self) -> Result<T, BadCell> {
        let position = self.position;
        self.position += 1;
        T::from_cell(self.row.cell(position)).map_err(|Mistyped| BadCell { position })
    }
}

/// Declares a row type and its table together. `[V0_4]` marks what an older format lacks.
macro_rules! sql_tables {
    ($($table:ident: $row:ident $(<$life:lifetime>)? = $name:literal $([$since:ident])? {
        $($column:ident $(as $column_name:literal)?: $kind:ty $([$column_since:ident])?),* $(,)?
    })*) => {
        $(
            pub struct $row $(<$life>)? {
                $(pub $column: $kind),*
            }

            impl<'a> $row $(<$life>)? {
                /// `row` must have the table's columns in their order.
                #[inline]
                pub fn read(row: Row<'a>) -> Result<Self, BadCell> {
                    let mut cursor = Cursor { row, position: 0 };
                    Ok(Self { $($column: cursor.take()?),* })
                }

                const COLUMNS: &'static [FormatColumn] = &[$(FormatColumn {
                    name: [$($column_name,)? stringify!($column)][0],
                    kind: <$kind as FromCell<'a>>::KIND,
                    accepts: <$kind as FromCell<'a>>::ACCEPTS,
                    since: [$(Format::$column_since,)? Format::V0_1][0],
                }),*];
            }

            pub static $table: FormatTable = FormatTable {
                name: $name,
                since: [$(Format::$since,)? Format::V0_1][0],
                columns: $row::COLUMNS,
            };
        )*
    };
}
pub(super) use sql_tables;
