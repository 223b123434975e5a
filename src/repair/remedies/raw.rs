//! A metadata row as it is stored, for the fixes that must read rows with NULLs or mistyped values.

use crate::ducklake::{Datum, FormatTable};
use crate::lake::TableId;
use crate::repair::draft::Planned;
use crate::repair::rows::{Handle, Lake};

pub struct Raw<'a> {
    pub table: &'a FormatTable,
    pub handle: Handle,
    /// One for each of the table's columns.
    pub values: Vec<Datum>,
}

impl<'a> Raw<'a> {
    pub fn all(lake: &mut Lake, table: &'a FormatTable) -> Planned<Vec<Self>> {
        let columns = table.column_names();
        let rows = lake.backend.read(table.name, &columns, None, None)?;
        let raw = |(handle, values)| Self {
            table,
            handle,
            values,
        };
        Ok(rows.into_iter().map(raw).collect())
    }

    pub fn id(&self, column: &str) -> Option<u64> {
        self.values[self.table.position(column)?].id()
    }

    pub fn text(&self, column: &str) -> Option<String> {
        let value = &self.values[self.table.position(column)?];
        value.cell().shown().map(String::from)
    }

    pub fn owner(&self) -> Option<TableId> {
        self.id("table_id").map(TableId)
    }

    pub fn ends_before_it_begins(&self) -> bool {
        let dates = self.id("begin_snapshot").zip(self.id("end_snapshot"));
        dates.is_some_and(|(begin, end)| end <= begin)
    }

    pub fn set(&mut self, lake: &mut Lake, column: &'static str, value: Datum) -> Planned {
        if let Some(at) = self.table.position(column) {
            self.values[at] = value.clone();
        }
        lake.backend.update(self.handle, &[(column, value)])
    }

    pub fn set_id(&mut self, lake: &mut Lake, column: &'static str, id: Option<u64>) -> Planned {
        if self.id(column) == id {
            return Ok(());
        }
        self.set(lake, column, id.map_or(Datum::Null, super::place::number))
    }

    pub fn set_text(&mut self, lake: &mut Lake, column: &'static str, text: &str) -> Planned {
        if self.text(column).as_deref() == Some(text) {
            return Ok(());
        }
        self.set(lake, column, Datum::Text(text.into()))
    }
}

/// The value that they all have, if there is any and they agree.
pub fn agreed<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
