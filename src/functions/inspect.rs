//! `rocklake_inspect`: a catalog's vital signs in one row.

use super::source::{self, CATALOG, CHECKPOINT, Either, LAKE, Opened, SNAPSHOT, STORAGE};
use crate::catalog::system::{
    FORMAT_VERSION, NEXT_CATALOG_ID, NEXT_FILE_ID, NEXT_SNAPSHOT_ID, RETAIN_FROM, WRITER_EPOCH,
};
use crate::catalog::{Catalog, parse_time};
use crate::duck::Type::{Bool, Double, Int, List, Struct, Text, Time};
use crate::duck::{Cell, Column, Columns, Function, Kind, Parameter, Request, Rows, cells};
use crate::ducklake::{Metadata, Snapshots};
use crate::error::{Error, Result};
use crate::inspect::{Census, Hold, HoldKind, Inspection, inspect, plain};
use crate::lake::SnapshotChoice;

const COUNTS: &[Column] = &[
    ("databases", Int),
    ("schemas", Int),
    ("tables", Int),
    ("columns", Int),
    ("data_files", Int),
    ("delete_files", Int),
    ("views", Int),
    ("macros", Int),
    ("sequences", Int),
    ("inlined_inserts", Int),
];
const HISTORY: &[Column] = &[
    ("total_versioned_rows", Int),
    ("superseded_rows", Int),
    ("superseded_percent", Double),
    ("rows_beyond_gc_horizon", Int),
];
const HOLD: &[Column] = &[
    ("kind", Text),
    ("name", Text),
    ("snapshot_id", Int),
    ("expires_at", Time),
];
const RETENTION: &[Column] = &[
    ("retain_from", Int),
    ("pinned_snapshots", List(&Int)),
    ("oldest_accessible_time", Time),
    ("time_travel_window", Int),
    ("held_by", List(&Struct(HOLD))),
];

pub static FUNCTION: Function = Function {
    name: "rocklake_inspect",
    summary: "Returns a catalog's vital signs as one row.",
    positional: None,
    named: &[
        CATALOG,
        LAKE,
        STORAGE,
        CHECKPOINT,
        SNAPSHOT,
        &[
            Parameter::new("skip_counts", Kind::Bool),
            Parameter::new("ignore_damage", Kind::Bool),
        ],
    ],
    columns: Columns::Fixed(&[
        ("storage", Text),
        ("format_version", Int),
        ("writer_epoch", Int),
        ("latest_snapshot", Int),
        ("schema_version", Int),
        ("catalog_version", Text),
        ("writer_fenced", Bool),
        ("counts", Struct(COUNTS)),
        ("history", Struct(HISTORY)),
        (
            "counters",
            Struct(&[
                ("next_snapshot_id", Int),
                ("next_catalog_id", Int),
                ("next_file_id", Int),
            ]),
        ),
        ("retention", Struct(RETENTION)),
        (
            "storage_details",
            Struct(&[
                ("sst_files", Int),
                ("wal_files", Int),
                ("manifest_bytes", Int),
                ("total_bytes", Int),
            ]),
        ),
        (
            "last_snapshot",
            Struct(&[
                ("id", Int),
                ("time", Time),
                ("author", Text),
                ("message", Text),
                ("tables_modified", List(&Text)),
            ]),
        ),
        ("advice", List(&Text)),
        ("duration_ms", Double),
    ]),
    run,
};

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let source = source::either(request)?;
    match emit(&source, request, rows) {
        Err(Error::Damaged(_)) if request.arguments.flag("ignore_damage") => {
            let address = source.address(request.call)?;
            rows.push_with(|column| match column {
                "storage" => address.as_str().into(),
                _ => Cell::Null,
            })
        }
        outcome => outcome,
    }
}

fn emit(source: &Either, request: &Request, rows: &mut Rows) -> Result<()> {
    let choice = source::snapshot_choice(request.arguments)?.unwrap_or_default();
    let take_census = !request.arguments.flag("skip_counts")
        && ["counts", "history", "advice"]
            .iter()
            .any(|column| rows.wants(column));
    let catalog = match source.open_as_asked(request)? {
        Opened::RockLake(catalog) => catalog,
        Opened::DuckLake(metadata) => return emit_plain(&metadata, choice, take_census, rows),
    };
    let (found, header) = (
        inspect(&catalog, catalog.snapshot(choice)?, take_census)?,
        &catalog.header,
    );
    rows.push(cells![
        catalog.location().to_string(),
        header.number(&FORMAT_VERSION),
        header.number(&WRITER_EPOCH),
        header.latest,
        found
            .snapshot
            .as_ref()
            .map(|snapshot| snapshot.schema_version),
        found.catalog_version.as_ref(),
        found.writer_fenced,
        found.census.as_ref().map(counts),
        found.census.as_ref().map(history),
        Cell::Struct(cells![
            header.number(&NEXT_SNAPSHOT_ID),
            header.number(&NEXT_CATALOG_ID),
            header.number(&NEXT_FILE_ID)
        ]),
        retention(&catalog, &found),
        storage_details(&catalog),
        last_snapshot(&found),
        Cell::list(&found.advice),
        request.call.elapsed_ms(),
    ])
}

/// What only RockLake has is NULL.
fn emit_plain(
    metadata: &Metadata,
    choice: SnapshotChoice,
    take_census: bool,
    rows: &mut Rows,
) -> Result<()> {
    let snapshots = Snapshots::read(metadata)?;
    let (chosen, latest) = (
        snapshots.choose(choice)?,
        snapshots.choose(SnapshotChoice::Latest)?,
    );
    let oldest = &snapshots.all()[0];
    let commit = plain::commit(metadata, chosen.id)?;
    let version = metadata.setting("version")?;
    let census = take_census
        .then(|| plain::census(metadata, &snapshots, chosen.id))
        .transpose()?;
    rows.push_with(|column| match column {
        "storage" => metadata.address().to_string().into(),
        "format_version" | "writer_epoch" | "writer_fenced" | "storage_details" => Cell::Null,
        "latest_snapshot" => latest.id.0.into(),
        "schema_version" => chosen.schema_version.into(),
        "catalog_version" => version.as_ref().into(),
        "counts" => census.as_ref().map(counts).into(),
        "history" => census.as_ref().map(history).into(),
        "counters" => Cell::Struct(cells![
            latest.id.next().0,
            latest.next_catalog_id,
            latest.next_file_id
        ]),
        "retention" => Cell::Struct(cells![
            oldest.id.0,
            Cell::Null,
            oldest.time,
            snapshots.all().len() - 1,
            Cell::Null
        ]),
        "last_snapshot" => Cell::Struct(cells![
            chosen.id.0,
            chosen.time,
            commit.author.as_ref(),
            commit.message.as_ref(),
            Cell::list(&commit.tables_modified)
        ]),
        "advice" => Cell::list(plain::advice(&snapshots, census.as_ref())),
        "duration_ms" => metadata.call().elapsed_ms().into(),
        _ => Cell::Unknown,
    })
}

fn counts(census: &Census) -> Cell<'static> {
    // The format has one database and no sequences.
    let Census {
        schemas,
        tables,
        columns,
        data_files,
        delete_files,
        views,
        macros,
        inlined_inserts,
        ..
    } = *census;
    Cell::Struct(cells![
        1u64,
        schemas,
        tables,
        columns,
        data_files,
        delete_files,
        views,
        macros,
        0u64,
        inlined_inserts
    ])
}

fn history(census: &Census) -> Cell<'static> {
    Cell::Struct(cells![
        census.versioned_rows,
        census.superseded_rows,
        census.superseded_percent(),
        census.rows_beyond_horizon
    ])
}

fn retention<'a>(catalog: &Catalog, found: &'a Inspection) -> Cell<'a> {
    let is_pin = |hold: &Hold| hold.kind == HoldKind::Pin;
    let held_by = found.holds.iter().map(|hold| {
        Cell::Struct(cells![
            if is_pin(hold) { "pin" } else { "lease" },
            hold.name.as_ref(),
            hold.snapshot,
            hold.expires
        ])
    });
    Cell::Struct(cells![
        catalog.header.number(&RETAIN_FROM),
        Cell::list(
            found
                .holds
                .iter()
                .filter(|hold| is_pin(hold))
                .map(|hold| hold.snapshot)
        ),
        found.oldest_time,
        catalog.header.latest.saturating_sub(catalog.header.floor),
        Cell::list(held_by),
    ])
}

fn storage_details(catalog: &Catalog) -> Cell<'static> {
    let database = &catalog.database;
    let numbered = database
        .manifest_files
        .iter()
        .chain(&database.wal_files)
        .map(|file| &file.object);
    let total: u64 = numbered
        .chain(&database.sst_files)
        .map(|object| object.size)
        .sum();
    Cell::Struct(cells![
        database.sst_files.len(),
        database.wal_files.len(),
        database.manifest().object.size,
        total
    ])
}

fn last_snapshot(found: &Inspection) -> Option<Cell<'_>> {
    let (snapshot, changes) = (found.snapshot.as_ref()?, found.changes.as_ref());
    Some(Cell::Struct(cells![
        snapshot.snapshot_id,
        parse_time(&snapshot.snapshot_time),
        changes
            .and_then(|changes| changes.author.as_ref())
            .or(snapshot.author.as_ref()),
        changes
            .and_then(|changes| changes.commit_message.as_ref())
            .or(snapshot.message.as_ref()),
        Cell::list(&found.tables_modified),
    ]))
}
