//! One of the two states of a diff, and its rows in the form in which they are compared.

use std::mem::discriminant;

use rustc_hash::FxHashMap;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::compared::Compared;
use crate::analysis::names::Names;
use crate::analysis::versions::in_common;
use crate::analysis::{Lake, Owners, Version};
use crate::catalog::{Entity, Field, paths};
use crate::error::Result;
use crate::lake::{Lifetime, SnapshotId};

#[derive(Clone, Copy)]
pub struct State<'a> {
    pub lake: Lake<'a>,
    pub snapshot: u64,
}

/// A visible row, with its place.
pub(super) struct Item<'a> {
    pub schema_name: Option<&'a str>,
    pub table_name: Option<&'a str>,
    /// A nested column has one for each level.
    pub names: Vec<String>,
    pub table_id: Option<u64>,
    pub lifetime: Lifetime,
    pub json: String,
    /// What must be equal for two rows to be the same.
    pub essence: String,
}

/// The rows of one entity that may have no equal in the other state.
pub(super) enum Suspects {
    None,
    All,
    /// How many rows with each digest.
    Digests(FxHashMap<u128, usize>),
}

pub(super) struct Side<'a> {
    pub state: State<'a>,
    pub names: Names,
    /// The other state's snapshot, if it is of the same catalog.
    peer: Option<u64>,
    /// One catalog is RockLake's and the other a plain DuckLake.
    is_across_kinds: bool,
}

/// A row of one of [`Compared::details`].
struct Detail {
    entity: &'static Entity,
    /// SQL tables have no order, so this gives it.
    ids: Vec<Option<u64>>,
    json: Value,
}

impl<'a> Side<'a> {
    pub fn new(state: State<'a>, other: State<'a>) -> Result<Self> {
        Ok(Self {
            state,
            names: Names::read(state.lake, state.snapshot)?,
            peer: state.lake.is(other.lake).then_some(other.snapshot),
            is_across_kinds: discriminant(&state.lake) != discriminant(&other.lake),
        })
    }

    pub fn is_one_catalog(&self) -> bool {
        self.peer.is_some()
    }

    /// Whether the row is visible here, and not the very same in the other state.
    pub fn may_differ(&self, record: &dyn Version, lifetime: Lifetime) -> bool {
        let is_at_both = self
            .peer
            .is_some_and(|peer| lifetime.contains(SnapshotId(peer)));
        lifetime.contains(SnapshotId(self.state.snapshot))
            && (!is_at_both || self.grown_at(record).is_some())
    }

    /// The fields that make up a row's essence. `None` if they are not all of it.
    pub fn digested_fields(&self, kind: &Compared) -> Option<Vec<&'static str>> {
        if !kind.details.is_empty() {
            return None;
        }
        let counts = |name: &str| !kind.ignores(name, self.is_one_catalog());
        let lake = self.state.lake;
        lake.fields_of(kind.entity, self.is_across_kinds, counts)
    }

    /// Two rows with the same digest have the same place and essence. `bytes` is only a buffer.
    pub fn digest(
        &self,
        kind: &Compared,
        record: &dyn Version,
        (fields, owners): (&[&str], &Owners),
        bytes: &mut Vec<u8>,
    ) -> u128 {
        bytes.clear();
        let (schema_name, table_name, table_id) = self.place(record, owners);
        for name in [schema_name, table_name] {
            encode(name.map_or(Field::Null, Field::Text), bytes);
        }
        for name in fields.iter().chain([&kind.name]) {
            encode(record.field(name), bytes);
        }
        let within = record.id(kind.enclosing_column());
        for name in self.names.column(table_id.unwrap_or(0), within) {
            encode(Field::Text(name), bytes);
        }
        xxh3_128(bytes)
    }

    pub fn each_item<'s>(
        &'s self,
        kind: &Compared,
        mut suspects: Suspects,
        mut visit: impl FnMut(String, Item<'s>) -> Result<()>,
    ) -> Result<()> {
        if matches!(suspects, Suspects::None) {
            return Ok(());
        }
        let State { lake, snapshot } = self.state;
        let (owners, details) = (lake.owners(kind.entity)?, self.details(kind)?);
        let fields = self.digested_fields(kind).unwrap_or_default();
        let mut buffer = Vec::new();
        lake.each_version(kind.entity, |record| {
            let mut lifetime = record.lifetime();
            if !self.may_differ(record, lifetime) {
                return Ok(());
            }
            if let Suspects::Digests(counts) = &mut suspects {
                match counts.get_mut(&self.digest(kind, record, (&fields, &owners), &mut buffer)) {
                    Some(count) if *count > 0 => *count -= 1,
                    _ => return Ok(()),
                }
            }
            let is_at_both = self
                .peer
                .is_some_and(|peer| lifetime.contains(SnapshotId(peer)));
            let grown_at = self.grown_at(record).filter(|_| is_at_both);
            let (schema_name, table_name, table_id) = self.place(record, &owners);
            let names = self.own_names(kind, record, table_id);
            let identity = match self.peer {
                Some(_) => {
                    let fields = kind.identity.iter().map(|name| record.field(name));
                    format!("{:?}", fields.collect::<Vec<_>>())
                }
                None => format!("{:?}", (schema_name, table_name, &names)),
            };
            let own_id = kind.identity.last().and_then(|name| record.id(name));
            let details = own_id.and_then(|id| details.get(&id));
            let details = details.map_or(&[][..], Vec::as_slice);
            let json = self.with_details(record.json(), details, table_id, |_, json| json.clone());
            let shown = json.to_string();
            let mut essence = if self.is_across_kinds {
                self.with_details(in_common(kind.entity, &json), details, table_id, in_common)
            } else {
                json
            };
            self.keep_essence(kind, &mut essence);
            if let Some(grown_at) = grown_at.filter(|&grown_at| grown_at <= snapshot) {
                lifetime.begin = SnapshotId(grown_at);
                essence["partial_max"] = Value::Null;
            }
            visit(
                identity,
                Item {
                    schema_name,
                    table_name,
                    names,
                    table_id,
                    lifetime,
                    json: shown,
                    essence: essence.to_string(),
                },
            )
        })
    }

    /// DuckLake back-dates a merged file, or a delete file that replaces another. It is then visible at both snapshots,
    /// and only `partial_max` says that it gained rows between them.
    fn grown_at(&self, record: &dyn Version) -> Option<u64> {
        let (own, peer) = (self.state.snapshot, self.peer?);
        record
            .id("partial_max")
            .filter(|&newest| own.min(peer) < newest && newest <= own.max(peer))
    }

    fn with_details(
        &self,
        mut json: Value,
        details: &[Detail],
        table_id: Option<u64>,
        form: impl Fn(&Entity, &Value) -> Value,
    ) -> Value {
        for detail in details {
            let mut member = form(detail.entity, &detail.json);
            if let Some(table_id) = table_id
                && let Some(column_id) = member["column_id"].as_u64()
            {
                let path = self.names.column(table_id, Some(column_id));
                member["column_name"] = path.join(".").into();
            }
            match &mut json[detail.entity.stem()] {
                Value::Array(known) => known.push(member),
                absent => *absent = vec![member].into(),
            }
        }
        json
    }

    fn details(&self, kind: &Compared) -> Result<FxHashMap<u64, Vec<Detail>>> {
        let mut details = FxHashMap::<_, Vec<_>>::default();
        for &entity in kind.details {
            self.state.lake.each_version(entity, |record| {
                let parts = entity.parts.iter();
                let ids: Vec<_> = parts.map(|part| record.id(part.name())).collect();
                let json = record.json();
                let of_owner = details.entry(ids[0].unwrap_or(0)).or_default();
                of_owner.push(Detail { entity, ids, json });
                Ok(())
            })?;
        }
        for of_owner in details.values_mut() {
            of_owner.sort_by(|a, b| (a.entity.name, &a.ids).cmp(&(b.entity.name, &b.ids)));
        }
        Ok(details)
    }

    /// The schema's name, the table's name and its id.
    fn place(
        &self,
        record: &dyn Version,
        owners: &Owners,
    ) -> (Option<&str>, Option<&str>, Option<u64>) {
        let in_scope = |scope| {
            record
                .id("scope_id")
                .filter(|_| record.text("scope") == Some(scope))
        };
        let (table_id, object_id) = (
            owners.table_of(record).or(in_scope("table")),
            record.id("object_id"),
        );
        if let Some((schema, table)) = table_id.or(object_id).and_then(|id| self.names.table(id)) {
            return (schema, Some(table), table_id.or(object_id));
        }
        if let Some((schema, view)) = object_id.and_then(|id| self.names.view(id)) {
            return (schema, Some(view), None);
        }
        let schema_id = record.id("schema_id").or(in_scope("schema")).or(object_id);
        (
            schema_id.and_then(|id| self.names.schema(id)),
            None,
            table_id,
        )
    }

    fn own_names(
        &self,
        kind: &Compared,
        record: &dyn Version,
        table_id: Option<u64>,
    ) -> Vec<String> {
        let within = record.id(kind.enclosing_column());
        let own = match record.field(kind.name) {
            Field::Text(path) if kind.name == "path" => Some(paths::without_credentials(path)),
            Field::Text(name) => Some(name.to_owned()),
            number => number.unsigned().map(|id| id.to_string()),
        };
        self.names
            .column(table_id.unwrap_or(0), within)
            .into_iter()
            .map(str::to_owned)
            .chain(own)
            .collect()
    }

    fn keep_essence(&self, kind: &Compared, json: &mut Value) {
        match json {
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.keep_essence(kind, item)),
            Value::Object(members) => members.retain(|name, value| {
                self.keep_essence(kind, value);
                !kind.ignores(name, self.is_one_catalog())
            }),
            _ => {}
        }
    }
}

/// Each value is its type, its length and its bytes, so that no two lists of values give the same bytes.
fn encode(field: Field, out: &mut Vec<u8>) {
    let mut put = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    };
    match field {
        Field::Null => put(b'0', &[]),
        Field::Unsigned(number) => put(b'n', &i128::from(number).to_le_bytes()),
        Field::Signed(number) => put(b'n', &i128::from(number).to_le_bytes()),
        Field::Bool(flag) => put(b'f', &[flag.into()]),
        Field::Text(text) => put(b't', text.as_bytes()),
        Field::Bytes(bytes) => put(b'b', bytes),
        Field::Nested(json) => put(b'j', json.to_string().as_bytes()),
    }
}
