//! The rows of a catalog that are few enough to hold in memory.

use std::collections::BTreeSet;

use super::change_list::ObjectKind;
use super::change_log::CommitLog;
use super::ids::{LARGEST_ID, ObjectId, SchemaId, TableId};
use super::lifetime::Lifetime;
use super::row_id::{Row, RowId, Versioned};
use super::rows::*;

#[derive(Default)]
pub struct Definitions {
    pub snapshots: Vec<Snapshot>,
    pub changes: CommitLog,
    pub schemas: Vec<Schema>,
    pub tables: Vec<Table>,
    pub views: Vec<View>,
    pub macros: Vec<Macro>,
    pub macro_impls: Vec<MacroImpl>,
    pub macro_parameters: Vec<MacroParameter>,
    pub schema_versions: Vec<SchemaVersion>,
    pub delete_files: Vec<DeleteFile>,
    pub scheduled_files: Vec<ScheduledFile>,
    pub inlined_tables: Vec<InlinedTable>,
    pub table_stats: Vec<TableStats>,
    pub partitionings: Vec<Partitioning>,
    pub partition_keys: Vec<PartitionKey>,
    pub sort_orders: Vec<SortOrder>,
    pub sort_keys: Vec<SortKey>,
    pub mappings: Vec<Mapping>,
    pub name_mappings: Vec<NameMapping>,
    pub tags: Vec<Tag>,
    pub column_tags: Vec<ColumnTag>,
    pub settings: Vec<Setting>,
    /// A source's own rows that have a lifetime, and on which no query's answer depends.
    pub own_settings: Vec<(RowId, Lifetime)>,
    pub counters: Counters,
    pub unreadable: Unreadable,
}

impl Definitions {
    /// Takes the rows that another thread read. Only one of the two may have read the changes.
    pub fn append(&mut self, other: Self) {
        fn join<T>(own: &mut Vec<T>, mut other: Vec<T>) {
            if own.is_empty() {
                *own = other;
            } else {
                own.append(&mut other);
            }
        }
        join(&mut self.snapshots, other.snapshots);
        join(&mut self.schemas, other.schemas);
        join(&mut self.tables, other.tables);
        join(&mut self.views, other.views);
        join(&mut self.macros, other.macros);
        join(&mut self.macro_impls, other.macro_impls);
        join(&mut self.macro_parameters, other.macro_parameters);
        join(&mut self.schema_versions, other.schema_versions);
        join(&mut self.delete_files, other.delete_files);
        join(&mut self.scheduled_files, other.scheduled_files);
        join(&mut self.inlined_tables, other.inlined_tables);
        join(&mut self.table_stats, other.table_stats);
        join(&mut self.partitionings, other.partitionings);
        join(&mut self.partition_keys, other.partition_keys);
        join(&mut self.sort_orders, other.sort_orders);
        join(&mut self.sort_keys, other.sort_keys);
        join(&mut self.mappings, other.mappings);
        join(&mut self.name_mappings, other.name_mappings);
        join(&mut self.tags, other.tags);
        join(&mut self.column_tags, other.column_tags);
        join(&mut self.settings, other.settings);
        if self.changes.recorded().is_empty() {
            self.changes = other.changes;
        }
    }

    /// Puts each list that is searched into the order of its key. Repeated rows stay.
    pub fn sort(&mut self) {
        self.changes.sort();
        // A stable sort takes memory even if it has nothing to do.
        if !self.snapshots.is_sorted_by_key(|row| row.id) {
            self.snapshots.sort_by_key(|row| row.id);
        }
        self.snapshots.shrink_to_fit();
        self.macro_impls
            .sort_by_key(|row| (row.macro_id, row.impl_id));
        self.schema_versions
            .sort_by_key(|row| (row.table_id, row.begin, row.schema_version));
        self.delete_files
            .sort_by_key(|row| (row.data_file_id, row.id));
        self.inlined_tables
            .sort_by_key(|row| (row.table_id, row.schema_version));
        self.table_stats.sort_by_key(|row| row.table_id);
        self.partitionings
            .sort_by_key(|row| (row.table_id, row.id, row.lifetime.begin));
        self.partition_keys
            .sort_by_key(|row| (row.partition_id, row.index));
        self.sort_orders
            .sort_by_key(|row| (row.table_id, row.id, row.lifetime.begin));
        self.sort_keys.sort_by_key(|row| (row.sort_id, row.index));
        self.name_mappings
            .sort_by_key(|row| (row.mapping_id, row.ordinal));
        self.mappings.sort_by_key(|row| (row.table_id, row.id));
    }
}

/// Counters that a catalog keeps beside its snapshots.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counters {
    pub next_catalog_id: Option<u64>,
    pub next_file_id: Option<u64>,
}

/// The kinds of row whose absence a rule would otherwise report. Each names the id that it is filed under.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnreadableKind {
    /// By its own id.
    Snapshot,
    /// By its own id.
    Schema,
    /// By its own id.
    Table,
    /// By table.
    Column,
    View,
    Macro,
    /// By macro.
    MacroImpl,
    /// By data file.
    DeleteFile,
    /// By table.
    InlinedTable,
    /// By table.
    TableStats,
    /// By table.
    Partitioning,
    SortOrder,
    /// By table.
    Mapping,
    Other,
}

/// What is known of the rows that are stored but cannot be used. Their source reports them.
#[derive(Debug, Default)]
pub struct Unreadable {
    rows: BTreeSet<(UnreadableKind, Option<u64>)>,
    /// The highest id that such a row has taken from the catalog counter.
    pub highest_catalog_id: Option<u64>,
    pub highest_file_id: Option<u64>,
}

impl Unreadable {
    pub fn add(&mut self, kind: UnreadableKind, filed_under: Option<u64>) {
        self.rows.insert((kind, filed_under));
    }

    pub fn note_catalog_id(&mut self, id: u64) {
        if id < LARGEST_ID {
            self.highest_catalog_id = self.highest_catalog_id.max(Some(id));
        }
    }

    pub fn note_file_id(&mut self, id: u64) {
        if id < LARGEST_ID {
            self.highest_file_id = self.highest_file_id.max(Some(id));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn has_any(&self, kind: UnreadableKind) -> bool {
        self.rows
            .range((kind, None)..=(kind, Some(u64::MAX)))
            .next()
            .is_some()
    }

    pub fn has(&self, kind: UnreadableKind, filed_under: u64) -> bool {
        self.rows.contains(&(kind, Some(filed_under)))
    }

    pub fn ids(&self, kind: UnreadableKind) -> impl Iterator<Item = u64> {
        self.rows
            .range((kind, None)..=(kind, Some(u64::MAX)))
            .filter_map(|(_, id)| *id)
    }

    /// The tables whose own row, or one of whose columns, cannot be used.
    pub fn tables(&self) -> impl Iterator<Item = TableId> {
        self.ids(UnreadableKind::Table)
            .chain(self.ids(UnreadableKind::Column))
            .map(TableId)
    }
}

/// One version of a schema, table, view or macro.
#[derive(Debug, Clone, Copy)]
pub struct Object<'a> {
    pub kind: ObjectKind,
    pub id: ObjectId,
    /// `None` for a schema.
    pub schema_id: Option<SchemaId>,
    pub name: &'a str,
    /// Set for a macro.
    pub macro_type: Option<&'a str>,
    pub lifetime: Lifetime,
}

impl<'a> From<&'a Schema> for Object<'a> {
    fn from(row: &'a Schema) -> Self {
        Self {
            kind: ObjectKind::Schema,
            id: row.id.into(),
            schema_id: None,
            name: &row.name,
            macro_type: None,
            lifetime: row.lifetime,
        }
    }
}

impl<'a> From<&'a Table> for Object<'a> {
    fn from(row: &'a Table) -> Self {
        Self {
            kind: ObjectKind::Table,
            id: row.id.into(),
            schema_id: Some(row.schema_id),
            name: &row.name,
            macro_type: None,
            lifetime: row.lifetime,
        }
    }
}

impl<'a> From<&'a View> for Object<'a> {
    fn from(row: &'a View) -> Self {
        Self {
            kind: ObjectKind::View,
            id: row.id,
            schema_id: Some(row.schema_id),
            name: &row.name,
            macro_type: None,
            lifetime: row.lifetime,
        }
    }
}

impl<'a> From<&'a Macro> for Object<'a> {
    fn from(row: &'a Macro) -> Self {
        Self {
            kind: ObjectKind::Macro,
            id: row.id,
            schema_id: Some(row.schema_id),
            name: &row.name,
            macro_type: Some(&row.macro_type),
            lifetime: row.lifetime,
        }
    }
}

impl Object<'_> {
    /// The schema that it lies in, or that it is.
    pub fn home_schema(&self) -> SchemaId {
        self.schema_id.unwrap_or(self.id.as_schema())
    }
}

impl Row for Object<'_> {
    fn row_id(&self) -> RowId {
        let schema = self.home_schema();
        let begin = self.lifetime.begin;
        match self.kind {
            ObjectKind::Schema => RowId::Schema(schema),
            ObjectKind::Table => RowId::Table {
                schema,
                table: self.id.as_table(),
                begin,
            },
            ObjectKind::View => RowId::View {
                schema,
                view: self.id,
                begin,
            },
            ObjectKind::Macro => RowId::Macro {
                schema,
                id: self.id,
                begin,
            },
        }
    }
}

impl Versioned for Object<'_> {
    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}
