//! `rocklake_table`: one catalog table, typed.

use chrono::DateTime;
use rustc_hash::FxHashMap;

use super::plain_table;
use super::relations::Relation;
use crate::analysis::{Owners, Record};
use crate::catalog::entities::{METADATA, SNAPSHOT, SNAPSHOT_CHANGES, Snapshot, SnapshotChanges};
use crate::catalog::{Catalog, Field, Part, REDACTED, Stored, parse_time};
use crate::duck::{Arguments, Cell, Columns, Function, Kind, Parameter, Request, Rows, Type};
use crate::ducklake::Snapshots;
use crate::error::{Error, Result};
use crate::functions::source::{self, CATALOG, CHECKPOINT, LAKE, Opened, STORAGE};
use crate::lake::{SnapshotChoice, SnapshotId};
use crate::store::{KeyRange, Row};

const OWN: &[Parameter] = &[
    Parameter::new("table_id", Kind::Int),
    Parameter::new("reveal_secrets", Kind::Bool),
    Parameter::new("ignore_errors", Kind::Bool),
    Parameter::new("ignore_damage", Kind::Bool),
    source::TABLES,
];

pub static FUNCTION: Function = Function {
    name: "rocklake_table",
    summary: "Reads one DuckLake table, or one of RockLake's own, with typed columns.",
    positional: Some(Parameter::new("name", Kind::Text)),
    named: &[CATALOG, LAKE, STORAGE, CHECKPOINT, source::SNAPSHOT, OWN],
    columns: Columns::ByArguments(|arguments| Ok(relation(arguments)?.columns)),
    run,
};

fn relation(arguments: &Arguments) -> Result<&'static Relation> {
    Relation::named(arguments.required_text("name")?)
}

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    match emit(request, rows) {
        Err(Error::Damaged(_)) if request.arguments.flag("ignore_damage") => Ok(()),
        outcome => outcome,
    }
}

fn emit(request: &Request, rows: &mut Rows) -> Result<()> {
    let arguments = request.arguments;
    let relation = relation(arguments)?;
    let selects_tables =
        arguments.unsigned("table_id")?.is_some() || !source::table_names(arguments)?.is_empty();
    if selects_tables && relation.type_of("table_id").is_none() {
        return Err(Error::BadArgument(format!(
            "{} has no table_id column. Leave table_id and tables out.",
            relation.name()
        )));
    }
    let choice = source::snapshot_choice(arguments)?;
    let opened = source::either(request)?.open_as_asked(request)?;
    match source::selected_tables(arguments, opened.lake())? {
        Some(ids) => ids
            .into_iter()
            .try_for_each(|id| emit_of_table(arguments, &opened, choice, Some(id.0), rows)),
        None => emit_of_table(arguments, &opened, choice, None, rows),
    }
}

fn emit_of_table(
    arguments: &Arguments,
    opened: &Opened,
    choice: Option<SnapshotChoice>,
    table_id: Option<u64>,
    rows: &mut Rows,
) -> Result<()> {
    let relation = relation(arguments)?;
    let catalog = match opened {
        Opened::RockLake(catalog) => catalog,
        Opened::DuckLake(metadata) => {
            let snapshot = match choice {
                Some(choice) => Some(Snapshots::read(metadata)?.choose(choice)?.id.0),
                None => None,
            };
            let reader = plain_table::Reader {
                metadata,
                table_id,
                snapshot,
                reveal_secrets: arguments.flag("reveal_secrets"),
            };
            return reader.emit(relation, rows);
        }
    };
    let snapshot = choice.map(|choice| catalog.snapshot(choice)).transpose()?;
    let entity = relation.entity;
    let needs_owners = table_id.is_some() || (rows.has("table_id") && rows.wants("table_id"));
    let reader = Reader {
        relation,
        owners: if needs_owners {
            Owners::read(catalog, entity, table_id)?
        } else {
            Owners::default()
        },
        signed: if entity.is(&SNAPSHOT_CHANGES) {
            signed_snapshots(catalog)?
        } else {
            FxHashMap::default()
        },
        reveal_secrets: arguments.flag("reveal_secrets"),
    };
    let leading_id = table_id.filter(|_| matches!(entity.parts, [Part::Id("table_id"), ..]));
    let ignore_errors = arguments.flag("ignore_errors") || arguments.flag("ignore_damage");
    let mut scan = catalog
        .database
        .scan(KeyRange::prefix(&entity.key(leading_id.as_slice())))?;
    while let Some(row) = scan.next_row()? {
        let keyed_table = table_id.and_then(|_| entity.id_in(row.key, "table_id"));
        if keyed_table.is_some() && keyed_table != table_id {
            continue;
        }
        let record = match Record::decode(row) {
            Err(_) if ignore_errors => continue,
            decoded => decoded?,
        };
        let is_of_table = table_id.is_none()
            || keyed_table.is_some()
            || reader.owners.table_of(&record) == table_id;
        if is_of_table && snapshot.is_none_or(|snapshot| is_visible(&record, snapshot)) {
            rows.push_with(|column| reader.cell(row, &record, column))?;
        }
    }
    Ok(())
}

fn is_visible(record: &Record, snapshot: u64) -> bool {
    let is_history = record.entity.is(&SNAPSHOT) || record.entity.is(&SNAPSHOT_CHANGES);
    if is_history {
        record.id("snapshot_id") <= Some(snapshot)
    } else {
        record.lifetime().contains(SnapshotId(snapshot))
    }
}

/// Older catalogs and imports keep the author and message in the snapshot's own row.
fn signed_snapshots(catalog: &Catalog) -> Result<FxHashMap<u64, Snapshot>> {
    let mut signed = FxHashMap::default();
    catalog.each_readable(SNAPSHOT.range(), |row: Snapshot| {
        if row.author.is_some() || row.message.is_some() {
            signed.insert(row.snapshot_id, row);
        }
    })?;
    Ok(signed)
}

struct Reader {
    relation: &'static Relation,
    owners: Owners,
    signed: FxHashMap<u64, Snapshot>,
    reveal_secrets: bool,
}

impl Reader {
    fn cell<'a>(&'a self, row: Row, record: &'a Record, column: &'static str) -> Cell<'a> {
        let name = self.relation.field_of(column);
        let signature = || self.signed.get(&record.id("snapshot_id")?);
        match (column, record.field(name)) {
            ("table_id", Field::Null) => self.owners.table_of(record).into(),
            ("begin_snapshot", Field::Null) => record.lifetime().begin.0.into(),
            ("author", Field::Null) => signature().and_then(|row| row.author.as_ref()).into(),
            ("commit_message", Field::Null) => {
                signature().and_then(|row| row.message.as_ref()).into()
            }
            ("sort_direction", Field::Null) => "ASC".into(),
            ("null_order", Field::Null) => "NULLS LAST".into(),
            ("changes_made", _) => {
                let changes = SnapshotChanges::from_value(row.value)
                    .map(|row| row.change_list().into_owned());
                changes.ok().filter(|changes| !changes.is_empty()).into()
            }
            // DuckLake spells the global scope as NULL.
            ("scope" | "scope_id", _) if record.key.starts_with(&[METADATA.prefix[0], 0]) => {
                Cell::Null
            }
            ("literals", Field::Bytes(payload)) => {
                serde_json::from_slice::<Vec<Option<String>>>(payload)
                    .map_or(Cell::Null, Cell::list)
            }
            (_, Field::Null) => Cell::Null,
            _ if record.entity.secrets.contains(&name) && !self.reveal_secrets => REDACTED.into(),
            (_, field) => typed(field, name, self.relation.type_of(column)),
        }
    }
}

/// A stored value that its column's type cannot hold is NULL.
fn typed<'a>(field: Field<'a>, name: &str, kind: Option<Type>) -> Cell<'a> {
    match (field, kind) {
        (Field::Unsigned(count), Some(Type::Time)) => {
            let from_count = if name == "schedule_start" {
                DateTime::from_timestamp_secs
            } else {
                DateTime::from_timestamp_millis
            };
            i64::try_from(count).ok().and_then(from_count).into()
        }
        (Field::Text(text), Some(Type::Time)) => parse_time(text).into(),
        (Field::Text(text), Some(Type::Uuid)) => uuid::Uuid::parse_str(text).ok().into(),
        (Field::Text(text), Some(Type::Int)) => text.parse::<i64>().ok().into(),
        (Field::Text(text), _) => text.into(),
        (Field::Unsigned(number), _) => number.into(),
        (Field::Signed(number), _) => number.into(),
        (Field::Bool(flag), _) => flag.into(),
        (Field::Bytes(bytes), _) => bytes.into(),
        (Field::Null | Field::Nested(_), _) => Cell::Null,
    }
}
