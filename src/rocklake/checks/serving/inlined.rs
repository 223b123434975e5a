//! Inlined rows. The client looks up the columns that they were written with, and the server matches values by position.

use chrono::NaiveDate;

use super::fault::Fault;
use crate::catalog::system::{is_served_time, served_time};
use crate::checks::engine::{Edit, Model, TableRows};
use crate::lake::{Column, InlinedRow, SnapshotId};
use crate::text::{clipped, counted};

/// The snapshot whose columns the client takes for the rows of a schema version. It knows the current version. For any
/// other it asks, and the server answers with its first row of `ducklake_schema_versions`, whatever the table.
fn snapshot_looked_up(model: &Model, schema_version: u64) -> SnapshotId {
    let current = model
        .snapshot(model.latest())
        .map(|snapshot| snapshot.schema_version);
    match model.rows.schema_versions.first() {
        Some(first) if current != Some(schema_version) => first.begin,
        _ => model.latest(),
    }
}

/// It fails even if it has no inlined row.
pub fn table_not_found(table: &TableRows) -> Option<Fault> {
    let model = table.model;
    // The server sends only the live version of a table, so after a rename the client finds no earlier one.
    let lifetime = model.names.table(table.id)?.lifetime;
    let mut entries = model.inlined_tables_of(table.id).iter();
    let entry = entries
        .find(|entry| !lifetime.contains(snapshot_looked_up(model, entry.schema_version)))?;
    let message = format!(
        "Queries of {} fail through the server with \"Cannot open file {}\". Its inlined rows are safe, but RockLake cannot find them.",
        table.label(),
        entry.name()
    );
    Some(Fault {
        edits: vec![Edit::RenewInlinedRows],
        ..Fault::new(message, model.latest())
    })
}

pub fn values_misread(table: &TableRows) -> Option<Fault> {
    let model = table.model;
    let latest = model.latest();
    if table.inlined.is_empty() || table_not_found(table).is_some() {
        return None;
    }
    // The server counts the children of nested columns too.
    let mut served: Vec<_> = model
        .columns_of(table.id)
        .iter()
        .filter(|column| column.lifetime.contains(latest))
        .collect();
    served.sort_by_key(|column| column.order);
    let mut first_column = None;
    let mut misread = Vec::new();
    let mut can_be_renewed = true;
    for rows in table
        .inlined
        .chunk_by(|a, b| a.schema_version == b.schema_version)
    {
        let written = table.inlined_layout(rows);
        let looked_up = snapshot_looked_up(model, rows[0].schema_version);
        let assumed = model.top_level_columns(table.id, looked_up);
        let mut readings: Vec<_> = (0..written.len())
            .filter_map(|position| Reading::of(position, &written, &assumed, &served))
            .collect();
        if have_nested_columns_changed(table, looked_up, rows[0].lifetime.begin) {
            let is_nested = |own: &&mut Reading| {
                served
                    .iter()
                    .any(|child| child.parent == Some(own.column.id))
            };
            for reading in readings.iter_mut().filter(is_nested) {
                reading.origin = Origin::Failure;
            }
        }
        let has_present_fields =
            !have_nested_columns_changed(table, rows[0].lifetime.begin, latest);
        for row in rows.iter().filter(|row| row.lifetime.contains(latest)) {
            if let Some(reading) = readings.iter().find(|reading| reading.is_wrong_for(row)) {
                first_column.get_or_insert(reading.column);
                misread.push(row.lifetime.begin);
                can_be_renewed &= has_present_fields
                    && readings
                        .iter()
                        .all(|reading| reading.can_be_sent(row, &served));
            }
        }
    }
    let message = format!(
        "The server returns wrong values for {} of {}, starting with its column {}.",
        counted(misread.len(), "inlined row"),
        table.label(),
        clipped(&first_column?.name)
    );
    let since = *misread.iter().min()?;
    Some(Fault {
        rows: Some(misread.len() as u64),
        edits: Vec::from_iter(can_be_renewed.then_some(Edit::RenewInlinedRows)),
        ..Fault::new(message, since)
    })
}

/// Whether a column that both snapshots have differs in its fields.
fn have_nested_columns_changed(table: &TableRows, a: SnapshotId, b: SnapshotId) -> bool {
    let columns = table.model.columns_of(table.id);
    let is_at = |id, snapshot| {
        columns
            .iter()
            .any(|own| own.id == id && own.lifetime.contains(snapshot))
    };
    columns.iter().any(|column| {
        // The repair of a rename gives every field a new version that is just the same.
        let is_same_at = |snapshot| {
            let mut versions = table.model.column_versions(table.id, column.id).iter();
            versions.any(|own| {
                own.lifetime.contains(snapshot)
                    && own.name == column.name
                    && own.data_type == column.data_type
            })
        };
        let differs = is_same_at(a) != is_same_at(b);
        differs
            && column
                .parent
                .is_some_and(|parent| is_at(parent, a) && is_at(parent, b))
    })
}

/// Where the client's value of one live column comes from.
struct Reading<'a> {
    column: &'a Column,
    /// Where the row has it.
    position: usize,
    origin: Origin,
}

enum Origin {
    Position(usize),
    /// The client takes the rows to be older than the column.
    Default,
    /// The client asks for it by a name or in a type that it no longer has.
    Failure,
}

impl<'a> Reading<'a> {
    /// `None` for a column that was dropped.
    fn of(
        position: usize,
        written: &[&Column],
        assumed: &[&Column],
        served: &[&'a Column],
    ) -> Option<Self> {
        let id = written[position].id;
        let served_at = served.iter().position(|column| column.id == id)?;
        let column = served[served_at];
        let origin = match assumed.iter().find(|column| column.id == id) {
            None => Origin::Default,
            Some(old)
                if old.name.eq_ignore_ascii_case(&column.name)
                    && old.data_type == column.data_type =>
            {
                Origin::Position(served_at)
            }
            Some(_) => Origin::Failure,
        };
        Some(Self {
            column,
            position,
            origin,
        })
    }

    /// Whether the value would arrive if the row had the table's present columns.
    fn can_be_sent(&self, row: &InlinedRow, served: &[&Column]) -> bool {
        let values = row.values.as_deref().unwrap_or_default();
        let value = values.get(self.position).and_then(Option::as_deref);
        let mut before = served.iter().take_while(|other| other.id != self.column.id);
        let is_in_place = before.all(|other| other.parent.is_none());
        let can_be_encoded = |value| match &*self.column.data_type {
            "timestamptz" => served_time(value).is_some(),
            other => is_encoded_rightly(other, value),
        };
        is_in_place && value.is_none_or(can_be_encoded)
    }

    fn is_wrong_for(&self, row: &InlinedRow) -> bool {
        // The server reads a payload of another form as NULLs, which a library's writer may intend.
        let Some(values) = &row.values else {
            return false;
        };
        let value_at = |position: usize| values.get(position).and_then(Option::as_deref);
        let value = value_at(self.position);
        match self.origin {
            Origin::Failure => true,
            Origin::Default => value != self.column.initial_default.as_deref(),
            Origin::Position(position) => {
                value_at(position) != value
                    || value.is_some_and(|value| !is_encoded_rightly(&self.column.data_type, value))
            }
        }
    }
}

fn is_encoded_rightly(data_type: &str, value: &str) -> bool {
    match data_type {
        // It is sent as PostgreSQL's int8, which has eight bytes.
        "int8" => false,
        // It is sent in hex.
        "json" => false,
        "timestamp" | "timestamptz" => is_served_time(value),
        "date" => value.parse::<NaiveDate>().is_ok(),
        _ => true,
    }
}
