//! Single values of a table's definition that the rest of the catalog determines.

use super::place::Place;
use crate::ducklake::Datum;
use crate::files::ValueKind;
use crate::lake::{DefaultType, RowId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::{Column, Lake, SchemaVersion};

/// Before the type was stored, every default was a literal.
pub fn set_default_types(lake: &mut Lake, table_id: TableId) -> Planned {
    for column in lake.of_table::<Column>(table_id)? {
        let Some(default) = column.default_value.as_deref() else {
            continue;
        };
        if DefaultType::of(column.default_value_type.as_deref()) == DefaultType::Known {
            continue;
        }
        let is_no_literal = |kind: ValueKind| default != "NULL" && kind.cannot_be(default);
        let is_expression = ValueKind::of(&column.column_type).is_some_and(is_no_literal);
        lake.update(&column, |column| {
            let kind = if is_expression {
                "expression"
            } else {
                "literal"
            };
            column.default_value_type = Some(kind.into());
            column.default_value_dialect.get_or_insert("duckdb".into());
        })?;
    }
    Ok(())
}

/// A version begins at the first snapshot that has it.
pub fn date_schema_versions(lake: &mut Lake, table_id: TableId) -> Planned {
    let snapshots = lake.snapshots()?;
    for row in lake.of_table::<SchemaVersion>(table_id)? {
        let Some(at) = snapshots
            .iter()
            .position(|own| own.schema_version == row.schema_version)
        else {
            continue;
        };
        let first = snapshots[at].snapshot_id;
        let follows_a_gap = at
            .checked_sub(1)
            .map_or(0, |before| snapshots[before].snapshot_id + 1)
            != first;
        // It may then have begun at a snapshot that has expired.
        let may_be_right = follows_a_gap
            && row.begin_snapshot <= first
            && at
                .checked_sub(1)
                .is_none_or(|before| snapshots[before].snapshot_id < row.begin_snapshot);
        if !may_be_right {
            lake.update(&row, |row| row.begin_snapshot = first)?;
        }
    }
    Ok(())
}

pub fn allow_nulls(lake: &mut Lake, column: &RowId) -> Planned {
    for version in Place::of(column)?.rows(lake)? {
        if version.end.is_none() {
            return manual(
                "The column is still NOT NULL. Delete the row, or run ALTER TABLE with DROP NOT NULL and repair again.",
            );
        }
        lake.backend
            .update(version.handle, &[("nulls_allowed", Datum::Flag(true))])?;
    }
    Ok(())
}
