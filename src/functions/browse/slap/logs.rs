//! `slap_logs`: snapshot logs and Yjs documents, with their state and snapshots.

use super::columns::{listing, listing_cell, name_cell, time_cell};
use super::scope::{BASE, SCOPE, Shards, log_holders, shards_of};
use crate::duck::{Cell, Function, Request, Rows, Type, cells};
use crate::error::Result;
use crate::functions::browse::bytes::{KEY_RANGE, PREFIX};
use crate::functions::browse::location::URL;
use crate::functions::source::STORAGE;
use crate::slap::log::{CONTROL, INDEX, Log, Published, UPDATES};
use crate::slap::overview::Overview;
use crate::slap::shard::{Service, merge};
use crate::slap::stream_key::meta_key;
use crate::slap::text::name;
use crate::slap::yjs::document_id;
use crate::store::{KeyRange, Row};

const RETAINED: Type = Type::Struct(&[("offset", Type::Int), ("created_at", Type::Time)]);
const SNAPSHOT: Type =
    Type::Struct(&[("offset", Type::Int), ("selection", Type::Text), ("path", Type::Text), ("sid", Type::Int)]);

/// The columns that need the log's other streams.
const FROM_OVERVIEW: &[&str] = &[
    "state",
    "deleted",
    "trim",
    "next_offset",
    "snapshot_offset",
    "snapshot_created_at",
    "retained",
    "snapshots",
    "control",
    "control_sid",
    "index_sid",
    "updates_sid",
    "diagnostic",
    "raw_value",
];

pub static FUNCTION: Function = Function {
    name: "slap_logs",
    summary: "Lists Slap's snapshot logs and Yjs documents, with their state and snapshots.",
    positional: URL,
    named: &[BASE, PREFIX, KEY_RANGE, SCOPE, STORAGE],
    columns: listing![
        ("base", Type::Text),
        ("state", Type::Text),
        ("deleted", Type::Bool),
        ("service", Type::Text),
        ("name", Type::Text),
        ("trim", Type::Int),
        ("next_offset", Type::Int),
        ("snapshot_offset", Type::Int),
        ("snapshot_created_at", Type::Time),
        ("retained", Type::List(&RETAINED)),
        ("snapshots", Type::List(&SNAPSHOT)),
        ("control", Type::Json),
        ("control_sid", Type::Int),
        ("index_sid", Type::Int),
        ("updates_sid", Type::Int),
    ],
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let arguments = request.arguments;
    let components = |base: &[u8]| meta_key(&[base, b"/."].concat());
    let between = KeyRange {
        start: arguments.bytes("from_key").map(components).unwrap_or_default(),
        end: arguments.bytes("until_key").map(components),
    };
    let keys = KeyRange::prefix(&meta_key(arguments.bytes("prefix").unwrap_or_default())).intersect(&between);
    let (found, keys) = match arguments.bytes("base") {
        Some(base) => (log_holders(request, base)?, keys.intersect(&KeyRange::prefix(&components(base)))),
        None => (shards_of(request, Service::Streams, None)?, keys),
    };
    let wants_overview = FROM_OVERVIEW.iter().any(|column| rows.wants(column));
    for Shards { cluster, shards } in &found {
        merge(shards, &keys, |shard, row| {
            let (path, is_asked) =
                (&row.key[1..], |base: &&[u8]| arguments.bytes("base").is_none_or(|asked| asked == *base));
            let base_of = |component: &str| path.strip_suffix(component.as_bytes()).filter(is_asked);
            let Some(base) = base_of(UPDATES).or(base_of(CONTROL)) else { return Ok(()) };
            let log = Log { cluster, shard: shard.clone(), base };
            // A log that is still being made has only its control stream.
            if base_of(CONTROL).is_some() && shard.has_stream(&log.path(UPDATES))? {
                return Ok(());
            }
            emit(&log, row, &if wants_overview { Overview::read(&log)? } else { Overview::default() }, rows)
        })?;
    }
    Ok(())
}

fn emit(log: &Log, row: Row, overview: &Overview, rows: &mut Rows) -> Result<()> {
    let (service, document) = document_id(log.base).unzip();
    let (index, control) = (overview.index.as_ref(), overview.control.as_ref());
    let (current, updates) = (index.and_then(|index| index.current), overview.stream(UPDATES));
    let retained = |kept: &Published| Cell::Struct(cells![kept.offset, time_cell(Some(kept.created_ms))]);
    let snapshot = |&(offset, sid): &(u64, Option<u64>)| {
        let path = name(&log.snapshot_path(offset)).into_owned();
        Cell::Struct(cells![offset, index.map(|index| index.selection(offset)), path, sid])
    };
    rows.push_with(|column| match column {
        "base" => name(log.base).into(),
        "state" => overview.state().into(),
        "deleted" => overview.is_deleted().into(),
        "service" => name_cell(service),
        "name" => name_cell(document),
        "trim" => updates.and_then(|updates| updates.trim.ok()).into(),
        "next_offset" => updates.and_then(|updates| updates.next_offset.ok()).into(),
        "snapshot_offset" => current.map(|current| current.offset).into(),
        "snapshot_created_at" => time_cell(current.map(|current| current.created_ms)),
        "retained" => index.map(|index| Cell::list(index.retained.iter().map(retained))).into(),
        "snapshots" => Cell::list(overview.snapshots.iter().map(snapshot)),
        "control" => control.map(|control| &control.record).into(),
        "control_sid" => overview.stream(CONTROL).map(|stream| stream.sid).into(),
        "index_sid" => overview.stream(INDEX).map(|stream| stream.sid).into(),
        "updates_sid" => updates.map(|stream| stream.sid).into(),
        _ => listing_cell(column, &log.shard, row, overview.diagnostic),
    })
}
