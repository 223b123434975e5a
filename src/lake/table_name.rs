//! From a table's name, as a person types it, to the table.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::{SnapshotId, TableId};
use super::names::Names;
use super::rows::Table;
use crate::error::{Error, Result};
use crate::text::{clipped, nearest};

impl Names {
    /// The table called `typed`: `orders`, `sales.orders` or `"a.b"."c"` in any letter case, or `#6` for an id.
    ///
    /// The table that has the name at `snapshot` comes first, then the one that has it now, then the last that had it.
    /// An unknown or ambiguous name is a bad argument.
    pub fn find_table(&self, typed: &str, snapshot: Option<SnapshotId>) -> Result<TableId> {
        let bearers = self.bearers_of(typed, snapshot)?;
        let ids: BTreeSet<_> = bearers.iter().map(|table| table.id).collect();
        if ids.len() > 1 {
            let ids: Vec<_> = ids.iter().map(|id| format!("'#{id}'")).collect();
            return Err(Error::BadArgument(format!(
                "{} tables are called {:?}. Name one by its id: {}.",
                ids.len(),
                clipped(typed),
                ids.join(", ")
            )));
        }
        Ok(bearers[0].id)
    }

    /// The tables that a `tables :=` list selects. A name also selects the dropped tables that it has replaced.
    pub fn find_tables(&self, typed: &[String]) -> Result<BTreeSet<TableId>> {
        let mut ids = BTreeSet::new();
        for name in typed {
            for bearer in self.bearers_of(name, None)? {
                ids.insert(bearer.id);
                if self.by_id(name).is_none() {
                    ids.extend(self.dropped_namesakes(bearer));
                }
            }
        }
        Ok(ids)
    }

    /// The name as [`Names::find_table`] takes it, quoted where it has to be.
    pub fn name_to_type(&self, table: &Table) -> String {
        match self.schema_name(table.schema_id) {
            Some(schema) => format!("{}.{}", quoted(schema), quoted(&table.name)),
            None => quoted(&table.name),
        }
    }

    /// Never empty. Only in a damaged catalog are they versions of several tables.
    fn bearers_of(&self, typed: &str, snapshot: Option<SnapshotId>) -> Result<Vec<&Table>> {
        let parts = split_name(typed);
        let mut bearers: Vec<_> = self
            .tables
            .iter()
            .filter(|table| self.is_called(table, typed, &parts, is_same_but_for_case))
            .collect();
        if bearers.is_empty() {
            let table = self.by_id(typed).ok_or_else(|| self.unknown(typed))?;
            return Ok(vec![table]);
        }
        prefer(&mut bearers, |table| {
            snapshot.is_some_and(|snapshot| table.lifetime.contains(snapshot))
        });
        prefer(&mut bearers, |table| table.lifetime.is_open());

        let mut by_name = BTreeMap::<String, Vec<&Table>>::new();
        for table in &bearers {
            // DuckDB tells apart names that differ in the case of a letter outside ASCII.
            let name = self.name_to_type(table).to_ascii_lowercase();
            by_name.entry(name).or_default().push(table);
        }
        let mut namesakes: Vec<_> = by_name.into_values().collect();
        let is_of_one_schema = bearers
            .iter()
            .all(|table| table.schema_id == bearers[0].schema_id);
        if is_of_one_schema {
            prefer(&mut namesakes, |tables| {
                self.is_called(tables[0], typed, &parts, str::eq_ignore_ascii_case)
            });
        }
        if namesakes.len() > 1 {
            let names = namesakes.iter().map(|tables| self.name_to_type(tables[0]));
            return Err(Error::BadArgument(format!(
                "{:?} could be {}. Give the whole name.",
                clipped(typed),
                alternatives(names)
            )));
        }
        let mut bearers = namesakes.remove(0);
        let last_end = bearers.iter().map(|table| table.lifetime.end).max();
        bearers.retain(|table| Some(table.lifetime.end) == last_end);
        Ok(bearers)
    }

    fn is_called(
        &self,
        table: &Table,
        typed: &str,
        parts: &[String],
        is_same: fn(&str, &str) -> bool,
    ) -> bool {
        // A name that holds a dot or a quote may also be typed as it is.
        if is_same(&table.name, typed) {
            return true;
        }
        match parts {
            [] => false,
            [name] => is_same(&table.name, name),
            [schema, name @ ..] => {
                let own_schema = self.schema_name(table.schema_id);
                own_schema.is_some_and(|own| is_same(own, schema))
                    && is_same(&table.name, &name.join("."))
            }
        }
    }

    fn by_id(&self, typed: &str) -> Option<&Table> {
        let id = typed.trim().strip_prefix('#')?.parse().ok()?;
        self.table(TableId(id))
    }

    fn dropped_namesakes(&self, bearer: &Table) -> impl Iterator<Item = TableId> {
        let last_versions = self.versions_by_table().filter_map(<[Table]>::last);
        last_versions
            .filter(|table| !table.lifetime.is_open())
            .filter(|table| table.name.eq_ignore_ascii_case(&bearer.name))
            .filter(|table| self.schema_name(table.schema_id) == self.schema_name(bearer.schema_id))
            .map(|table| table.id)
    }

    fn unknown(&self, typed: &str) -> Error {
        let bare = split_name(typed).pop().unwrap_or_default();
        let own_names = self.tables.iter().map(|table| table.name.as_str());
        let mut near = Vec::new();
        for name in nearest(&bare, own_names) {
            let tables = self.tables.iter().filter(|table| table.name == name);
            near.extend(BTreeSet::from_iter(
                tables.map(|table| self.name_to_type(table)),
            ));
        }
        let way_out = if near.is_empty() {
            "FROM rocklake_table('ducklake_table') lists the tables.".into()
        } else {
            format!("Did you mean {}?", alternatives(near))
        };
        Error::BadArgument(format!(
            "no table is or was called {:?}. {way_out}",
            clipped(typed)
        ))
    }
}

/// Keeps only the preferred ones, if there are any.
fn prefer<T>(items: &mut Vec<T>, is_preferred: impl Fn(&T) -> bool) {
    if items.iter().any(&is_preferred) {
        items.retain(is_preferred);
    }
}

fn is_same_but_for_case(own: &str, typed: &str) -> bool {
    let folded = |text| str::chars(text).flat_map(char::to_lowercase);
    folded(own).eq(folded(typed))
}

/// At the dots outside double quotes, as SQL does.
pub fn split_name(typed: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut is_in_quotes = false;
    for (position, character) in typed.char_indices() {
        if character == '"' {
            is_in_quotes = !is_in_quotes;
        } else if character == '.' && !is_in_quotes {
            parts.push(unquoted(&typed[start..position]));
            start = position + 1;
        }
    }
    parts.push(unquoted(&typed[start..]));
    parts
}

fn unquoted(part: &str) -> String {
    let part = part.trim();
    let inside = part
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    inside.map_or(part.to_owned(), |inside| inside.replace("\"\"", "\""))
}

fn quoted(name: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || character == '_';
    if !name.is_empty() && name.chars().all(is_plain) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

fn alternatives(names: impl IntoIterator<Item = String>) -> String {
    const MOST: usize = 8;
    let shown = names.into_iter().take(MOST);
    let shown: Vec<_> = shown.map(|name| clipped(&name).into_owned()).collect();
    shown.join(" or ")
}
