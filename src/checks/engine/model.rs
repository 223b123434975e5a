//! The definitions stage: the rows that are held in memory, and the questions that many checks ask of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use rustc_hash::{FxHashMap, FxHashSet};

use super::by_table::{Changes, RowsByTable};
use super::highest_id::HighestId;
use super::paged::Paged;
use crate::error::Result;
use crate::lake::sorted::{Index, with_key};
use crate::lake::*;
use crate::store::Call;
use crate::text::clipped;

/// A catalog with a commit this recent may have another under way.
const BUSY_FOR: TimeDelta = TimeDelta::minutes(10);

static NEVER_VISIBLE: Coverage = Coverage::EMPTY;

/// A view of the model lets go of its pages once they hold this many rows.
const MOST_ROWS_UNPACKED: usize = 16_384;

/// Each thread has its own [view](Model::view), which holds the pages that it has asked for.
pub struct Model {
    /// Without the schemas and tables, which `names` holds.
    pub rows: Arc<Definitions>,
    pub names: Arc<Names>,
    pub history: Arc<History>,
    /// The snapshot that was asked for, or the latest.
    pub focus: SnapshotId,
    pub is_busy: bool,
    /// The data root ending in a slash, or empty if the files are not checked.
    pub data_path: String,
    /// No commit has issued this id or a higher one, whatever a counter says.
    pub next_catalog_id: u64,
    pub(super) columns: Paged<Column>,
    pub(super) column_stats: Paged<ColumnStats>,
    changes: Changes,
    derived: Arc<Derived>,
}

#[derive(Default)]
struct Derived {
    table_lifetimes: FxHashMap<TableId, Coverage>,
    deletes_by_file: Index<FileId>,
    /// The tables that have columns and no row, with the begin of the first column.
    lost_tables: BTreeMap<TableId, SnapshotId>,
    column_ends: FxHashSet<SnapshotId>,
    highest_column_id: Option<u64>,
    last_table_with_columns: Option<TableId>,
}

impl Derived {
    fn add_column(&mut self, column: &Column) {
        let is_first =
            self.last_table_with_columns.replace(column.table_id) != Some(column.table_id);
        if is_first && !self.table_lifetimes.contains_key(&column.table_id) {
            self.lost_tables
                .insert(column.table_id, column.lifetime.begin);
        }
        self.column_ends.extend(column.lifetime.ended_at());
        if column.id.0 < LARGEST_ID {
            self.highest_column_id = self.highest_column_id.max(Some(column.id.0));
        }
    }
}

impl Model {
    pub(super) fn new(
        mut rows: Definitions,
        by_table: RowsByTable,
        history: History,
        focus: SnapshotId,
        data_path: &str,
    ) -> Result<Self> {
        rows.sort();
        let names = Names::new(
            std::mem::take(&mut rows.schemas),
            std::mem::take(&mut rows.tables),
        );
        let mut table_lifetimes = FxHashMap::default();
        for versions in names.versions_by_table() {
            table_lifetimes.insert(
                versions[0].id,
                versions.iter().map(|table| table.lifetime).collect(),
            );
        }
        let last_commit = rows
            .snapshots
            .iter()
            .rfind(|snapshot| !snapshot.is_by_repair);
        let last_commit_time = last_commit.and_then(|snapshot| snapshot.time);
        let mut derived = Derived {
            table_lifetimes,
            deletes_by_file: Index::new(&rows.delete_files, |file| file.data_file_id),
            ..Derived::default()
        };
        let commits = std::mem::take(&mut rows.changes);
        let ((columns, column_stats), changes) = Call::side_by_side(
            || {
                let columns = Paged::of_run(by_table.columns.finish()).indexed();
                columns.each(|column| derived.add_column(column));
                Ok((
                    columns,
                    Paged::of_run(by_table.column_stats.finish()).indexed(),
                ))
            },
            || Ok(Changes::new(commits, by_table.changes)),
        )?;
        let mut model = Self {
            is_busy: last_commit_time.is_some_and(|time| (Utc::now() - time).abs() < BUSY_FOR),
            rows: rows.into(),
            names: names.into(),
            history: history.into(),
            focus,
            data_path: data_path.into(),
            next_catalog_id: 0,
            columns,
            column_stats,
            changes,
            derived: derived.into(),
        };
        // Ids of rows that were since erased show only in the counter and in the snapshots' copies of it.
        let copies = model
            .rows
            .snapshots
            .iter()
            .filter_map(|snapshot| snapshot.next_catalog_id);
        let stated = copies.chain(model.rows.counters.next_catalog_id);
        model.next_catalog_id = stated.fold(model.highest_catalog_id().next().max(1), u64::max);
        Ok(model)
    }

    pub(super) fn view(&self) -> Self {
        Self {
            rows: self.rows.clone(),
            names: self.names.clone(),
            history: self.history.clone(),
            data_path: self.data_path.clone(),
            columns: self.columns.view(),
            column_stats: self.column_stats.view(),
            changes: self.changes.view(),
            derived: self.derived.clone(),
            ..*self
        }
    }

    /// Called between tables, so that a view holds the pages of only a few.
    pub(super) fn let_go_of_pages(&mut self) {
        let unpacked = self.columns.rows_unpacked()
            + self.column_stats.rows_unpacked()
            + self.changes.by_table.rows_unpacked();
        if unpacked > MOST_ROWS_UNPACKED {
            *self = self.view();
        }
    }

    pub fn latest(&self) -> SnapshotId {
        self.history.latest
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// The retained part of a lifetime.
    #[inline]
    pub fn retained(&self, lifetime: Lifetime) -> Option<Lifetime> {
        self.history.retained_part(lifetime)
    }

    pub fn snapshot(&self, id: SnapshotId) -> Option<&Snapshot> {
        with_key(&self.rows.snapshots, id, |snapshot| snapshot.id).first()
    }

    pub fn is_by_repair(&self, id: SnapshotId) -> bool {
        self.snapshot(id)
            .is_some_and(|snapshot| snapshot.is_by_repair)
    }

    pub fn time_of(&self, id: SnapshotId) -> Option<DateTime<Utc>> {
        self.snapshot(id)?.time
    }

    pub fn has_snapshot_row(&self, id: SnapshotId) -> bool {
        self.snapshot(id).is_some() || self.rows.unreadable.has(UnreadableKind::Snapshot, id.0)
    }

    /// Every version of every schema, table, view and macro.
    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        let schemas = self.names.schemas.iter().map(Object::from);
        let tables = self.names.tables.iter().map(Object::from);
        let views = self.rows.views.iter().map(Object::from);
        let macros = self.rows.macros.iter().map(Object::from);
        schemas.chain(tables).chain(views).chain(macros)
    }

    /// Its name with its schema's, for messages.
    pub fn object_label(&self, object: &Object) -> String {
        match object.schema_id {
            Some(schema_id) => self.names.qualified(schema_id, object.name),
            None => clipped(object.name).into(),
        }
    }

    pub fn has_table(&self, table_id: TableId) -> bool {
        self.derived.table_lifetimes.contains_key(&table_id)
    }

    pub fn is_live(&self, table_id: TableId) -> bool {
        self.table_lifetime(table_id).contains(self.latest())
    }

    /// Whether the table has a row, or columns that show it was lost.
    pub fn is_traceable(&self, table_id: TableId) -> bool {
        self.has_table(table_id)
            || self.derived.lost_tables.contains_key(&table_id)
            || self.rows.unreadable.has(UnreadableKind::Column, table_id.0)
    }

    /// Whether the clearing of old history can explain why this schema, table or view has no row.
    pub fn may_be_erased(&self, id: impl Into<ObjectId>) -> bool {
        let ObjectId(id) = id.into();
        self.history.was_cleared() && id > 0 && id < self.next_catalog_id
    }

    pub fn table_lifetime(&self, table_id: TableId) -> &Coverage {
        self.derived
            .table_lifetimes
            .get(&table_id)
            .unwrap_or(&NEVER_VISIBLE)
    }

    /// From `snapshot` to the table's end, which is empty if it has no row.
    pub fn rest_of_table(&self, table_id: TableId, snapshot: SnapshotId) -> Lifetime {
        let end = self.table_lifetime(table_id).end();
        Lifetime::between(snapshot, end.unwrap_or(SnapshotId::FIRST))
    }

    /// The retained spans in which a row is visible and its parent is not.
    pub fn without_parent(&self, child: Lifetime, parent: &Coverage) -> Vec<Lifetime> {
        match self.retained(child) {
            Some(span) => parent.gaps(span),
            None => Vec::new(),
        }
    }

    /// The rows of a table that are visible when it is not, taken together for each unbroken span.
    pub fn outliving_table<'a, R: Versioned>(
        &self,
        table_id: TableId,
        rows: impl IntoIterator<Item = &'a R>,
    ) -> Vec<Outliving<'a, R>> {
        let table = self.table_lifetime(table_id);
        let mut outliving = Vec::new();
        for row in rows {
            for span in self.without_parent(row.lifetime(), table) {
                outliving.push(Outliving {
                    first: row,
                    span,
                    count: 1,
                });
            }
        }
        outliving.sort_by_key(|rows| rows.span.begin);
        outliving.dedup_by(|next, kept| {
            let touches = next.span.begin <= kept.span.end;
            if touches {
                kept.span = kept.span.hull(next.span);
                kept.count += 1;
            }
            touches
        });
        outliving
    }

    /// Every version, by column id and then by begin.
    pub fn columns_of(&self, table_id: TableId) -> &[Column] {
        self.columns.with_key(table_id)
    }

    /// Looks at every column, and keeps none.
    pub fn each_column(&self, visit: impl FnMut(&Column)) {
        self.columns.each(visit);
    }

    /// For each table that has columns and no row, the snapshot at which its first column begins.
    pub fn begins_of_lost_tables(&self) -> impl Iterator<Item = SnapshotId> {
        self.derived.lost_tables.values().copied()
    }

    pub fn has_column_ending_at(&self, snapshot: SnapshotId) -> bool {
        self.derived.column_ends.contains(&snapshot)
    }

    pub fn column_versions(&self, table_id: TableId, column_id: ColumnId) -> &[Column] {
        with_key(self.columns_of(table_id), column_id, |column| column.id)
    }

    /// The columns that an inlined row has values for, in their order.
    pub fn top_level_columns(&self, table_id: TableId, snapshot: SnapshotId) -> Vec<&Column> {
        let visible = self
            .columns_of(table_id)
            .iter()
            .filter(|column| column.lifetime.contains(snapshot));
        let mut columns: Vec<_> = visible.filter(|column| column.parent.is_none()).collect();
        columns.sort_by_key(|column| column.order);
        columns
    }

    pub fn schema_versions_of(&self, table_id: TableId) -> &[SchemaVersion] {
        with_key(&self.rows.schema_versions, table_id, |row| row.table_id)
    }

    /// `schema.table.column`, for messages.
    pub fn column_label(&self, column: &Column) -> String {
        format!(
            "{}.{}",
            self.names.label(column.table_id),
            clipped(&column.name)
        )
    }

    /// Without placeholders, which delete nothing.
    pub fn deletes_of(&self, data_file_id: FileId) -> impl Iterator<Item = &DeleteFile> + Clone {
        let stored = self
            .derived
            .deletes_by_file
            .with_key(&self.rows.delete_files, data_file_id);
        stored.iter().filter(|file| !file.path.is_empty())
    }

    pub fn table_stats(&self, table_id: TableId) -> Option<&TableStats> {
        with_key(&self.rows.table_stats, table_id, |row| row.table_id).first()
    }

    pub fn column_stats_of(&self, table_id: TableId) -> &[ColumnStats] {
        self.column_stats.with_key(table_id)
    }

    pub fn stats_of_column(&self, table_id: TableId, column_id: ColumnId) -> Option<&ColumnStats> {
        with_key(self.column_stats_of(table_id), column_id, |row| {
            row.column_id
        })
        .first()
    }

    pub fn inlined_tables_of(&self, table_id: TableId) -> &[InlinedTable] {
        with_key(&self.rows.inlined_tables, table_id, |row| row.table_id)
    }

    pub fn partitionings_of(&self, table_id: TableId) -> &[Partitioning] {
        with_key(&self.rows.partitionings, table_id, |row| row.table_id)
    }

    pub fn partition_keys(&self, partition_id: PartitionId) -> &[PartitionKey] {
        with_key(&self.rows.partition_keys, partition_id, |row| {
            row.partition_id
        })
    }

    /// Of the ids that DuckDB draws from a snapshot's `next_catalog_id`.
    pub fn highest_object_id(&self) -> HighestId {
        let rows = &self.rows;
        HighestId::default()
            .and("schema", self.names.schemas.iter().map(|row| row.id.0))
            .and("table", self.names.tables.iter().map(|row| row.id.0))
            .and("view", rows.views.iter().map(|row| row.id.0))
            .and("macro", rows.macros.iter().map(|row| row.id.0))
            // A new table with the id of a lost one would inherit its columns.
            .and(
                "a column of table",
                self.derived.last_table_with_columns.map(|id| id.0),
            )
            .and("partition", rows.partitionings.iter().map(|row| row.id.0))
            .and("sort order", rows.sort_orders.iter().map(|row| row.id.0))
            .and(
                "an unreadable row with id",
                rows.unreadable.highest_catalog_id,
            )
    }

    /// Of all the ids that any writer draws from the catalog counter.
    pub fn highest_catalog_id(&self) -> HighestId {
        // DuckLake takes mapping ids from the file counter.
        let mappings = self.rows.mappings.iter().map(|row| row.id.0);
        let is_beyond_file_counter = |id: &u64| {
            self.rows
                .counters
                .next_file_id
                .is_none_or(|next| next <= *id)
        };
        self.highest_object_id()
            .and("column", self.derived.highest_column_id)
            .and(
                "macro implementation",
                self.rows.macro_impls.iter().map(|row| row.impl_id),
            )
            .and("mapping", mappings.filter(is_beyond_file_counter))
    }
}

/// Rows that are visible in one span in which their table is not.
pub struct Outliving<'a, R> {
    pub first: &'a R,
    pub span: Lifetime,
    pub count: usize,
}

impl<R> Outliving<'_, R> {
    /// Follows the first one's name in a message.
    pub fn others(&self) -> String {
        if self.count > 1 {
            format!(", like {} more,", self.count - 1)
        } else {
            String::new()
        }
    }
}
