//! `slatedb_scan` and `slatedb_get`: the live rows of any SlateDB database.

use chrono::DateTime;

use super::bytes::{KEY_CUT, KEY_RANGE, PREFIX, VALUE_CUT, VALUE_RANGE, Window, keys_under};
use super::location::{ENCRYPTION, MOMENT, URL, WAL_URL, database};
use crate::duck::{Cell, Column, Columns, Function, Kind, Parameter, Request, Rows, Type};
use crate::error::{Error, Result};
use crate::functions::source::STORAGE;
use crate::store::{Damage, KeyRange, OnDamage, WalDoubt};

const COLUMNS: &[Column] = &[
    ("key", Type::Blob),
    ("value", Type::Blob),
    ("value_size", Type::Int),
    ("seq", Type::Int),
    ("key_text", Type::Text),
    ("value_text", Type::Text),
    ("key_size", Type::Int),
    ("diagnostic", Type::Text),
    ("kind", Type::Text),
    ("object", Type::Text),
    ("created_at", Type::Time),
    ("expires_at", Type::Time),
];

const OWN: &[Parameter] = &[
    Parameter::new("all_versions", Kind::Bool),
    Parameter::new("ignore_damage", Kind::Bool),
];

pub static SCAN: Function = Function {
    name: "slatedb_scan",
    summary: "Lists the live rows of any SlateDB database in key order, by prefix or key range.",
    positional: URL,
    named: &[
        PREFIX, KEY_RANGE, KEY_CUT, VALUE_CUT, STORAGE, ENCRYPTION, WAL_URL, MOMENT, OWN,
    ],
    columns: Columns::Fixed(COLUMNS),
    run: |request, rows| {
        let keys = keys_under(&[], request.arguments.bytes("prefix"), request.arguments);
        emit(
            request,
            keys,
            Window::cut(request.arguments, "max_value_bytes")?,
            rows,
        )
    },
};

pub static GET: Function = Function {
    name: "slatedb_get",
    summary: "Returns the row under one key of any SlateDB database, or a byte range of its value.",
    positional: URL,
    named: &[
        &[Parameter::new("key", Kind::Bytes)],
        VALUE_RANGE,
        STORAGE,
        ENCRYPTION,
        WAL_URL,
        MOMENT,
        OWN,
    ],
    columns: Columns::Fixed(COLUMNS),
    run: |request, rows| {
        let key = request.arguments.bytes("key");
        let key = key.ok_or_else(|| {
            Error::BadArgument("key is missing or NULL. Pass key := <text or BLOB>.".into())
        })?;
        emit(
            request,
            KeyRange::only(key),
            Window::value_range(request.arguments)?,
            rows,
        )
    },
};

fn emit(request: &Request, keys: KeyRange, value: Window, rows: &mut Rows) -> Result<()> {
    let key = Window::cut(request.arguments, "max_key_bytes")?;
    let on_damage = if request.arguments.flag("ignore_damage") {
        OnDamage::Record
    } else {
        OnDamage::Fail
    };
    let database = database(request, on_damage)?;
    let all_versions = request.arguments.flag("all_versions");
    let mut scan = if all_versions {
        database.scan_versions(keys.clone())?
    } else {
        database.scan(keys.clone())?
    };
    let doubt = database.wal_doubt.map(WalDoubt::diagnostic);
    // The keys may all be in the WAL that was not read, so this must not pass for an empty result.
    if doubt.is_some() && scan.peek()?.is_none() {
        rows.push_with(|column| match column {
            "diagnostic" => doubt.into(),
            _ => Cell::Null,
        })?;
    }
    let (mut damage, mut faults_met) = (Vec::new(), 0);
    let time = |millis: Option<i64>| millis.and_then(DateTime::from_timestamp_millis).into();
    while let Some(version) = scan.next_version()? {
        if on_damage == OnDamage::Record && database.faults_met() > faults_met {
            faults_met = database.faults_met();
            damage = database.damage();
        }
        let row = version.row;
        let may_be_stale = || {
            let mut faults = damage.iter();
            faults.any(|fault| may_hide(fault, &KeyRange::only(row.key)))
        };
        rows.push_with(|column| match column {
            "key" => key.blob(row.key).into(),
            "seq" => row.seq.into(),
            "key_text" => key.text(row.key),
            "key_size" => row.key.len().into(),
            "kind" if version.is_tombstone => "tombstone".into(),
            "kind" if row.needs_merge => "merge".into(),
            "kind" => "value".into(),
            "object" => version.object().map(|own| own.to_string()).into(),
            "created_at" => time(version.created),
            "expires_at" => time(version.expires),
            "diagnostic" if may_be_stale() => "may_be_stale".into(),
            "diagnostic" if row.needs_merge && !all_versions => "needs_merge_operator".into(),
            "diagnostic" => doubt.into(),
            _ if version.is_tombstone || (row.needs_merge && !all_versions) => Cell::Null,
            "value" => value.blob(row.value).into(),
            "value_size" => row.value.len().into(),
            "value_text" => value.text(row.value),
            _ => Cell::Unknown,
        })?;
    }
    // A result that is shorter says so.
    for fault in database.damage().iter().filter(|own| may_hide(own, &keys)) {
        rows.push_with(|column| match column {
            "diagnostic" => fault.kind.check_id().into(),
            "object" => fault.object.to_string().into(),
            _ => Cell::Null,
        })?;
    }
    Ok(())
}

/// Whether what could not be read may hold versions of these keys.
fn may_hide(fault: &Damage, keys: &KeyRange) -> bool {
    let lost_keys = fault.lost_keys.as_ref();
    fault.lost_commits || lost_keys.is_some_and(|lost| lost.overlaps(keys))
}
