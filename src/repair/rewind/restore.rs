//! Makes a table as it was at a snapshot, under its own id or as a copy.

use super::goal::Goal;
use super::{clone, table};
use crate::error::Error;
use crate::lake::{Names, SnapshotId, TableId, split_name};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::{Dated, Lake, Schema, Table, View};
use crate::text::clipped;

pub struct Restore {
    /// The version that the snapshot shows.
    then: Table,
    at: SnapshotId,
    schema: Schema,
    name: String,
    is_copy: bool,
    /// Another table that has the name now, as after CREATE OR REPLACE.
    displaced: Option<TableId>,
    may_displace: bool,
}

impl Restore {
    /// The table gets the name that was typed, be that its old one or its present one.
    pub fn of(
        lake: &mut Lake,
        names: &Names,
        table_id: TableId,
        at: SnapshotId,
        typed: &str,
        as_name: Option<&str>,
    ) -> Planned<Self> {
        let versions = lake.of_table::<Table>(table_id)?;
        let Some(then) = versions
            .iter()
            .find(|table| table.is_visible_at(at))
            .cloned()
        else {
            let lifetime = versions
                .iter()
                .map(Dated::lifetime)
                .reduce(|a, b| a.hull(b));
            return Err(Error::BadArgument(format!(
                "{} did not exist at snapshot {at}. It is visible {}.",
                names.label(table_id),
                lifetime.map_or("at none".into(), |lifetime| lifetime.to_string())
            ))
            .into());
        };
        let now = versions.iter().find(|table| table.is_open());
        let typed_name = split_name(typed).pop().unwrap_or_default();
        let is_typed = |table: &Table| {
            [typed, &typed_name]
                .iter()
                .any(|typed| table.table_name.to_lowercase() == typed.to_lowercase())
        };
        let named = now.filter(|_| !is_typed(&then)).unwrap_or(&then);

        let schemas = lake.all::<Schema>()?;
        let own_schema = schemas
            .iter()
            .find(|schema| schema.schema_id == named.schema_id);
        let own_schema_name = own_schema.map_or("", |schema| &schema.schema_name);
        let (schema_name, name) = match as_name.map(split_name).as_deref() {
            None => (own_schema_name.to_owned(), named.table_name.clone()),
            Some([name]) if !name.is_empty() => (own_schema_name.to_owned(), name.clone()),
            Some([schema, name]) if !name.is_empty() => (schema.clone(), name.clone()),
            Some(_) => return Err(Error::BadArgument("as_name must be a name, or a schema and a name. Put double quotes around a part that holds a dot.".into()).into()),
        };
        let is_called_so = |schema: &&Schema| schema.schema_name.eq_ignore_ascii_case(&schema_name);
        let live = schemas
            .iter()
            .filter(is_called_so)
            .find(|schema| schema.is_open());
        let dropped = schemas
            .iter()
            .filter(is_called_so)
            .find(|schema| schema.schema_id == named.schema_id);
        let Some(schema) = live.or(dropped).cloned() else {
            return Err(Error::BadArgument(format!(
                "there is no schema {:?}. Create it first.",
                clipped(&schema_name)
            ))
            .into());
        };

        let has_the_name = |other: &&Table| {
            other.is_open()
                && other.schema_id == schema.schema_id
                && other.table_name.eq_ignore_ascii_case(&name)
        };
        let holder = lake
            .all::<Table>()?
            .iter()
            .find(has_the_name)
            .map(|other| TableId(other.table_id));
        let displaced = holder.filter(|&id| id != table_id || as_name.is_some());
        // A table that lives on under another name keeps it, as after a swap by two renames.
        let lies_elsewhere = schema.schema_id != named.schema_id;
        let is_copy = as_name.is_some() || (now.is_some() && displaced.is_some()) || lies_elsewhere;
        Ok(Self {
            then,
            at,
            schema,
            name,
            is_copy,
            displaced,
            may_displace: as_name.is_none(),
        })
    }

    pub fn reason(&self, names: &Names) -> String {
        let name = format!(
            "{}.{}",
            clipped(&self.schema.schema_name),
            clipped(&self.name)
        );
        let original = names.qualified(
            crate::lake::SchemaId(self.then.schema_id),
            &self.then.table_name,
        );
        let mut reason = match name == original {
            true => format!("Restores {name} as it was at snapshot {}.", self.at),
            false => format!(
                "Restores {original} as it was at snapshot {}, as {name}.",
                self.at
            ),
        };
        if let Some(id) = self.displaced {
            reason += &format!(" The table that has this name now, #{id}, is dropped.");
        }
        reason
    }

    pub fn play(&self, lake: &mut Lake) -> Planned {
        let is_in_the_way = |view: &View| {
            view.is_open()
                && view.schema_id == self.schema.schema_id
                && view.view_name.eq_ignore_ascii_case(&self.name)
        };
        if lake.all::<View>()?.iter().any(is_in_the_way)
            || (self.displaced.is_some() && !self.may_displace)
        {
            return manual(format!(
                "The name {} is taken. Give another in as_name.",
                clipped(&self.name)
            ));
        }
        if let Some(displaced) = self.displaced {
            table::drop(lake, displaced)?;
        }
        table::reopen_schema(lake, &self.schema)?;
        let row = Table {
            schema_id: self.schema.schema_id,
            table_name: self.name.clone(),
            ..self.then.clone()
        };
        if self.is_copy {
            return clone::table(lake, row, self.at);
        }
        let table_id = TableId(row.table_id);
        let versions = lake.of_table::<Table>(table_id)?;
        if !versions
            .iter()
            .any(|own| own.is_open() && own.table_name == row.table_name)
        {
            lake.end_now(&versions)?;
            lake.begin_now(row)?;
        }
        table::rewind(lake, table_id, Goal::AsAt(self.at))
    }
}
