//! Partitionings, sort orders, mappings, macro parts, tags and scoped options, each with its owner.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::outliving::remedy_for_outliving;
use crate::checks::engine::*;
use crate::lake::sorted::with_key;
use crate::lake::*;
use crate::text::clipped;

pub static RULES: &[Rule] = &[
    Rule(
        &REFERENCE_DANGLING,
        Stage::Definitions(settings_have_owners),
    ),
    Rule(
        &REFERENCE_DANGLING,
        Stage::Selected(files_with_unknown_layouts, files_name_known_layouts),
    ),
];

pub static REFERENCE_DANGLING: Check = Check {
    id: "reference_dangling",
    repair: Group::Parents.by_remedy(),
    rule: "Each partitioning, sort order, mapping, macro part, tag, schema version and scoped setting belongs to something that exists. It is P0 for a partitioning or sort order with keys, and else P1.",
    impact: "The setting is lost, or applies to the next object that takes the id. A partitioning or sort order without its table stops the whole lake from loading.",
    example: "A table was dropped, and its partitioning is still open.",
    advice: "End or remove the row, and set it again through the client if it is still wanted. Its owner may be lost too: see the other findings.",
    reads: &[Input::DataFiles],
    ..Check::in_category(Category::ReferentialIntegrity)
};

fn settings_have_owners(model: &Model, report: &mut Report) -> usize {
    let rows = &model.rows;
    let owners = Owners::of(model);
    let mut checked = 0;
    let mut check = |row: &dyn Row, lifetime: Option<Lifetime>, missing: Option<Missing>| {
        checked += 1;
        if let Some(Missing { noun, id }) = missing {
            let mut finding = dangling(
                row,
                &format!("{noun} {id}, which does not exist"),
                model,
                report,
            );
            finding.span = lifetime;
            report.add(finding);
        }
    };
    for row in &rows.partitionings {
        check(row, Some(row.lifetime), owners.table(row.table_id));
    }
    for row in &rows.sort_orders {
        check(row, Some(row.lifetime), owners.table(row.table_id));
    }
    for row in &rows.column_tags {
        check(
            row,
            Some(row.lifetime),
            owners
                .table(row.table_id)
                .or(owners.column(row.table_id, row.column_id)),
        );
    }
    for row in &rows.tags {
        check(row, Some(row.lifetime), owners.object(row.object_id));
    }
    for row in &rows.settings {
        check(row, None, owners.scope(row));
    }
    for row in &rows.partition_keys {
        let column = || owners.column(row.table_id?, row.column_id);
        check(
            row,
            None,
            owners.unless_cleared(
                owners
                    .partitionings
                    .missing(row.partition_id.0)
                    .or_else(column),
            ),
        );
    }
    for row in &rows.sort_keys {
        let table = || owners.table(row.table_id?);
        check(
            row,
            None,
            owners.unless_cleared(owners.sort_orders.missing(row.sort_id.0).or_else(table)),
        );
    }
    for row in &rows.mappings {
        check(row, None, owners.unless_cleared(owners.table(row.table_id)));
    }
    let mapped_tables: FxHashMap<_, _> = rows
        .mappings
        .iter()
        .map(|row| (row.id, row.table_id))
        .collect();
    for row in &rows.name_mappings {
        let target = || owners.column(*mapped_tables.get(&row.mapping_id)?, row.target?);
        check(
            row,
            None,
            owners.unless_cleared(owners.mappings.missing(row.mapping_id.0).or_else(target)),
        );
    }
    for row in &rows.macro_impls {
        check(
            row,
            None,
            owners.unless_cleared(owners.macros.missing(row.macro_id.0)),
        );
    }
    for row in &rows.macro_parameters {
        check(row, None, owners.implementation(row));
    }
    for row in &rows.inlined_tables {
        check(row, None, owners.unless_cleared(owners.table(row.table_id)));
    }
    for row in rows
        .schema_versions
        .iter()
        .filter(|row| !row.is_for_every_table())
    {
        check(
            row,
            Some(Lifetime::since(row.begin)),
            owners.unless_cleared(owners.table(row.table_id)),
        );
    }
    settings_end_with_their_tables(model, report);
    checked
}

fn settings_end_with_their_tables(model: &Model, report: &mut Report) {
    let rows = &model.rows;
    let mut check = |row: &dyn Versioned, table_id: TableId| {
        if !model.has_table(table_id) {
            return;
        }
        for gap in model.without_parent(row.lifetime(), model.table_lifetime(table_id)) {
            let what = format!(
                "table {}, which is not visible {gap}",
                model.names.label(table_id)
            );
            report.add(
                dangling(row, &what, model, report)
                    .in_table(table_id)
                    .during(gap)
                    .remedied_by(remedy_for_outliving(model, table_id, gap)),
            );
        }
    };
    for row in &rows.partitionings {
        check(row, row.table_id);
    }
    for row in &rows.sort_orders {
        check(row, row.table_id);
    }
    for row in &rows.column_tags {
        check(row, row.table_id);
    }
    for row in &rows.tags {
        check(row, row.object_id.as_table());
    }
}

fn unknown_layouts(table: &TableHead, file: &DataFile) -> [Option<Missing>; 2] {
    let (model, unreadable) = (table.model, &table.model.rows.unreadable);
    let partition = file.partition_id.filter(|&id| {
        with_key(model.partitionings_of(table.id), id, |row| row.id).is_empty()
            && !unreadable.has(UnreadableKind::Partitioning, table.id.0)
    });
    let mapping = file.mapping_id.filter(|&id| {
        let mappings = with_key(&model.rows.mappings, table.id, |row| row.table_id);
        with_key(mappings, id, |row| row.id).is_empty()
            && !unreadable.has(UnreadableKind::Mapping, table.id.0)
    });
    [
        partition.map(|id| Missing {
            noun: "partition",
            id: id.0,
        }),
        mapping.map(|id| Missing {
            noun: "mapping",
            id: id.0,
        }),
    ]
}

fn files_with_unknown_layouts(table: &FileSlice) -> Vec<usize> {
    table.select(|file| unknown_layouts(table, file) != [None, None] && table.is_retained(file))
}

fn files_name_known_layouts(table: &TableRows, files: &[&DataFile], report: &mut Report) -> usize {
    let model = table.model;
    let mut files_by_layout = BTreeMap::<Missing, Vec<&DataFile>>::new();
    for &file in files {
        for missing in unknown_layouts(table, file).into_iter().flatten() {
            files_by_layout.entry(missing).or_default().push(file);
        }
    }
    for (Missing { noun, id }, files) in files_by_layout {
        let span = files
            .iter()
            .map(|file| file.lifetime)
            .fold(files[0].lifetime, Lifetime::hull);
        let what = format!("{noun} {id}, which {} does not have", table.label());
        report.add(
            dangling(files[0], &what, model, report)
                .instance(id)
                .during(span)
                .times(files.len()),
        );
    }
    table.files.len()
}

fn dangling(row: &dyn Row, what: &str, model: &Model, report: &Report) -> Finding {
    let row = row.row_id();
    // DuckDB loads each of these that has keys, and looks its table up.
    let stops_loading = match row {
        RowId::Partitioning { partition, .. } => !model.partition_keys(partition).is_empty(),
        RowId::SortOrder { sort, .. } => {
            !with_key(&model.rows.sort_keys, sort, |key| key.sort_id).is_empty()
        }
        _ => false,
    };
    let finding = REFERENCE_DANGLING
        .found(format!("{} names {what}.", clipped(&report.name_of(&row))))
        .at_row(row);
    if stops_loading {
        finding
    } else {
        finding.lowered_to(Priority::P1)
    }
}

/// An owner that does not exist.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Missing {
    noun: &'static str,
    id: u64,
}

/// The ids of one kind of owner.
struct Ids {
    noun: &'static str,
    ids: FxHashSet<u64>,
    /// One unreadable row of this kind could have any id.
    is_complete: bool,
}

impl Ids {
    fn missing(&self, id: u64) -> Option<Missing> {
        // Id 0 is the echo of a placeholder.
        let is_missing = self.is_complete && id > 0 && !self.ids.contains(&id);
        is_missing.then_some(Missing {
            noun: self.noun,
            id,
        })
    }
}

/// Each method returns the owner if it is missing.
struct Owners<'a> {
    model: &'a Model,
    /// In order, and only of the tables that have a row which names a column.
    columns: Vec<(TableId, ColumnId)>,
    schemas: Ids,
    views: Ids,
    macros: Ids,
    partitionings: Ids,
    sort_orders: Ids,
    mappings: Ids,
}

impl<'a> Owners<'a> {
    fn of(model: &'a Model) -> Self {
        let rows = &model.rows;
        let ids = |noun, kind, ids: FxHashSet<u64>| Ids {
            noun,
            ids,
            is_complete: !rows.unreadable.has_any(kind),
        };
        Self {
            model,
            columns: named_columns(model),
            schemas: ids(
                "schema",
                UnreadableKind::Schema,
                model.names.schemas.iter().map(|row| row.id.0).collect(),
            ),
            views: ids(
                "view",
                UnreadableKind::View,
                rows.views.iter().map(|row| row.id.0).collect(),
            ),
            macros: ids(
                "macro",
                UnreadableKind::Macro,
                rows.macros.iter().map(|row| row.id.0).collect(),
            ),
            partitionings: ids(
                "partition",
                UnreadableKind::Partitioning,
                rows.partitionings.iter().map(|row| row.id.0).collect(),
            ),
            sort_orders: ids(
                "sort order",
                UnreadableKind::SortOrder,
                rows.sort_orders.iter().map(|row| row.id.0).collect(),
            ),
            mappings: ids(
                "mapping",
                UnreadableKind::Mapping,
                rows.mappings.iter().map(|row| row.id.0).collect(),
            ),
        }
    }

    fn table(&self, id: TableId) -> Option<Missing> {
        // A table that has columns but no row is reported as lost, once.
        let is_missing =
            id != TableId::NONE && !self.model.is_traceable(id) && !self.model.may_be_erased(id);
        is_missing.then_some(Missing {
            noun: "table",
            id: id.0,
        })
    }

    fn column(&self, table_id: TableId, id: ColumnId) -> Option<Missing> {
        let model = self.model;
        let has_all_columns = !with_key(&self.columns, table_id, |(own, _)| *own).is_empty()
            && model.history.has_all_rows_of(SnapshotId::FIRST);
        let is_missing = has_all_columns
            && id != ColumnId(0)
            && self.columns.binary_search(&(table_id, id)).is_err();
        is_missing.then_some(Missing {
            noun: "column",
            id: id.0,
        })
    }

    fn object(&self, id: ObjectId) -> Option<Missing> {
        self.table(id.as_table())?;
        self.schemas.missing(id.0)?;
        self.views.missing(id.0)?;
        Some(Missing {
            noun: "object",
            id: id.0,
        })
    }

    fn scope(&self, setting: &Setting) -> Option<Missing> {
        let id = setting.scope_id?;
        match setting.scope.as_deref()? {
            "schema" if !self.model.may_be_erased(SchemaId(id)) => self.schemas.missing(id),
            "table" => self.table(TableId(id)),
            _ => None,
        }
    }

    fn implementation(&self, parameter: &MacroParameter) -> Option<Missing> {
        let rows = &self.model.rows;
        let MacroParameter {
            macro_id, impl_id, ..
        } = *parameter;
        let stored = with_key(&rows.macro_impls, (macro_id, impl_id), |row| {
            (row.macro_id, row.impl_id)
        });
        let is_missing = stored.is_empty()
            && macro_id != ObjectId(0)
            && !rows.unreadable.has(UnreadableKind::MacroImpl, macro_id.0);
        is_missing.then_some(Missing {
            noun: "macro implementation",
            id: impl_id,
        })
    }

    /// An export or an expiry keeps some rows of what has been dropped, but not their owners.
    fn unless_cleared(&self, missing: Option<Missing>) -> Option<Missing> {
        let model = self.model;
        let missing = missing?;
        let was_dropped_as = |kind| {
            !model
                .changes()
                .drops_of(kind, ObjectId(missing.id))
                .is_empty()
        };
        let once_existed = missing.id < model.next_catalog_id
            || was_dropped_as(ObjectKind::Table)
            || was_dropped_as(ObjectKind::Macro);
        let history = &model.history;
        let was_cleared =
            history.came_by_export(SnapshotId::FIRST) || history.last_expired.is_some();
        if was_cleared && once_existed {
            None
        } else {
            Some(missing)
        }
    }
}

fn named_columns(model: &Model) -> Vec<(TableId, ColumnId)> {
    let rows = &model.rows;
    let tables: FxHashSet<_> = (rows.column_tags.iter().map(|row| row.table_id))
        .chain(rows.partition_keys.iter().filter_map(|row| row.table_id))
        .chain(rows.mappings.iter().map(|row| row.table_id))
        .collect();
    let mut columns = Vec::new();
    if !tables.is_empty() {
        model.each_column(|column| {
            if tables.contains(&column.table_id) {
                columns.push((column.table_id, column.id));
            }
        });
    }
    columns
}
