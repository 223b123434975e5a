//! RockLake's own keys: indexes, inlined rows, leases, counters and system keys.

use chrono::NaiveDateTime;

use super::Part::{Byte, Hash, Id, Rest, Sequence, Text};
use super::entities::{Column, DataFile, PartitionInfo, SortInfo, TableStats};
use super::entity::{decoder, entity};
use super::message::{ToField, message};
use super::{Entity, Field, Fields, Form, Part, Stored};
use crate::lake::parse_time;

entity! {
    INLINED_INSERT: Proto InlinedInsert = "inlined_insert", &[0xFD, 0x01], [Id("table_id"), Id("schema_version"), Id("row_id")] {
        1 table_id: u64, 2 schema_version: u64, 3 row_id: u64, 4 payload: Vec<u8>, 5 begin_snapshot: u64,
        6 end_snapshot: Option<u64>,
    }
}

entity! {
    INLINED_DELETE: Proto InlinedDelete = "inlined_delete", &[0xFD, 0x02], [Id("table_id"), Id("data_file_id"), Id("row_id")] {
        1 table_id: u64, 2 data_file_id: u64, 3 row_id: u64, 4 begin_snapshot: u64,
    }
}

entity! {
    /// A cache that only RockLake's library writes. It shares its tag with [`TABLE_SCHEMA_INDEX`].
    SNAPSHOT_FILE_INDEX: Proto SnapshotFileIndex = "snapshot_file_index", &[0xFC], [Id("snapshot_id"), Id("table_id"), Id("data_file_id")] {
        1 data_file_id: u64, 2 path: String,
    }
}

entity! {
    LEASE: BareProto Lease = "lease", &[0x22], [Text("consumer_id")] {
        1 consumer_id: String, 2 min_snapshot_id: u64, 3 expires_at_unix_ms: u64,
    }
}

entity! {
    EXTENSION_ROW: BareProto ExtensionRow = "extension_row", &[0x23], [Byte("extension_id"), Text("table_name"), Id("row_id")] {
        1 extension_id: u32, 2 table_name: String, 3 row_id: u64, 4 data_json: String,
    }
}

entity! {
    EXCISION: Proto Excision = "system" as "system/excised", b"\xFFexcised:", [Id("timestamp_millis"), Sequence] {
        1 timestamp_millis: u64, 2 before_snapshot: u64, 3 keys_deleted: u64, 4 keys_failed: u64,
        5 operator: String,
    }
}

entity! {
    CHECKPOINT: Proto Checkpoint = "system" as "system/checkpoint", b"\xFFcheckpoint:", [Id("id")] {
        1 id: u64, 2 created_at: String, 3 snapshot_id: u64, 4 label: Option<String>,
    }
}

message! {
    FileCount { 1 table_id: u64, 2 file_count: u64, }
}

entity! {
    HOT_KEY: Proto HotKey = "system" as "system/hot_key", b"\xFFhot-key", [] {
        1 current_snapshot_id: u64, 2 table_file_counts: Vec<FileCount>,
    }
}

entity! {
    PACKED_META: Proto PackedMeta = "system" as "system/packed_meta", b"\xFFpacked-meta", [Id("table_id")] {
        1 table_id: u64, 2 columns: Vec<Column>, 3 partition_info: Vec<PartitionInfo>, 4 sort_info: Vec<SortInfo>,
        5 table_stats: Option<TableStats>, 6 schema_version: u64,
    }
}

impl ToField for TableStats {
    fn to_field(&self) -> Field<'_> {
        Field::Nested(self.to_json().into())
    }
}

const fn own(
    name: &'static str,
    prefix: &'static [u8],
    parts: &'static [Part],
    form: Form,
) -> Entity {
    Entity {
        name,
        own_stem: None,
        prefix,
        parts,
        form,
        secrets: &[],
    }
}

const fn counter(stem: &'static str, prefix: &'static [u8], parts: &'static [Part]) -> Entity {
    Entity {
        own_stem: Some(stem),
        ..own("counter", prefix, parts, NUMBER)
    }
}

const fn system(
    stem: &'static str,
    prefix: &'static [u8],
    parts: &'static [Part],
    form: Form,
) -> Entity {
    Entity {
        own_stem: Some(stem),
        ..own("system", prefix, parts, form)
    }
}

const NUMBER: Form = Form::Counter("value");

/// RockLake lists a table's files from this copy of each data file row, not from the row itself.
pub static DATA_FILE_INDEX: Entity = Entity {
    secrets: &["encryption_key"],
    ..own(
        "data_file_index",
        &[0x21],
        &[Id("table_id"), Id("begin_snapshot"), Id("data_file_id")],
        Form::Proto(decoder::<DataFile>),
    )
};
pub static TABLE_SCHEMA_INDEX: Entity = own(
    "table_schema_index",
    &[0xFC],
    &[Id("table_id")],
    Form::Counter("schema_id"),
);
pub static LEGACY_LEASE: Entity = own(
    "legacy_lease",
    &[0x22],
    &[Hash("consumer_id")],
    Form::BareProto(decoder::<Lease>),
);
pub static LEGACY_EXTENSION_ROW: Entity = own(
    "legacy_extension_row",
    &[0x23],
    &[Byte("extension_id"), Hash("table_name"), Id("row_id")],
    Form::BareProto(decoder::<ExtensionRow>),
);
pub static RETIRED_VIEW: Entity = own("retired_matview", &[0x1D], &[Rest("key")], Form::Retired);
pub static RETIRED_DEPENDENCY: Entity = own(
    "retired_matview_dependency",
    &[0x1E],
    &[Rest("key")],
    Form::Retired,
);
pub static RETIRED_CHECKPOINT: Entity = own(
    "retired_matview_checkpoint",
    &[0x1F],
    &[Rest("key")],
    Form::Retired,
);
pub static RETIRED_SHARD: Entity = own(
    "retired_matview_shard",
    &[0x20],
    &[Rest("key")],
    Form::Retired,
);
pub static NEXT_SNAPSHOT_ID: Entity = counter("counter/next_snapshot_id", &[0xFE, 0x01], &[]);
pub static NEXT_CATALOG_ID: Entity = counter("counter/next_catalog_id", &[0xFE, 0x02], &[]);
pub static NEXT_FILE_ID: Entity = counter("counter/next_file_id", &[0xFE, 0x03], &[]);
pub static NEXT_CHECKPOINT_ID: Entity = counter("counter/next_checkpoint_id", &[0xFE, 0x04], &[]);
pub static NEXT_EXCISION_ID: Entity = counter("counter/next_excision_id", &[0xFE, 0x05], &[]);
pub static NEXT_COLUMN_ID: Entity =
    counter("counter/next_column_id", &[0xFE, 0x10], &[Id("table_id")]);
pub static NEXT_ROW_ID: Entity = counter("counter/next_row_id", &[0xFE, 0x11], &[Id("table_id")]);
pub static FORMAT_VERSION: Entity = system(
    "system/format_version",
    b"\xFFcatalog-format-version",
    &[],
    Form::Version,
);
pub static RETAIN_FROM: Entity = system("system/retain_from", b"\xFFretain-from", &[], NUMBER);
pub static WRITER_EPOCH: Entity = system("system/epoch", b"\xFFwriter-epoch", &[], NUMBER);
pub static WRITER_NONCE: Entity = system("system/nonce", b"\xFFwriter-nonce", &[], Form::BareText);
pub static KEYS_MIGRATED: Entity = system(
    "system/keys_migrated",
    b"\xFFkey-encoding-v020-migrated",
    &[],
    Form::BareText,
);
pub static ENDPOINT: Entity = system("system/endpoint", b"\xFFendpoint", &[], Form::BareText);
pub static AUDIT: Entity = system(
    "system/audit",
    b"\xFFaudit",
    &[Id("snapshot_id"), Rest("repair_id")],
    Form::Json,
);
pub static PIN: Entity = system(
    "system/pinned",
    b"\xFFpinned:",
    &[Id("snapshot_id")],
    NUMBER,
);
pub static CHECKPOINT_PIN: Entity = system(
    "system/checkpoint_pin",
    b"\xFFcheckpoint-pin:",
    &[Rest("label")],
    Form::Proto(decoder::<Checkpoint>),
);

/// A key that fits two shapes takes the first, so current forms come before legacy ones.
pub(super) static ALL: &[&Entity] = &[
    &INLINED_INSERT,
    &INLINED_DELETE,
    &SNAPSHOT_FILE_INDEX,
    &LEASE,
    &EXTENSION_ROW,
    &EXCISION,
    &CHECKPOINT,
    &HOT_KEY,
    &PACKED_META,
    &DATA_FILE_INDEX,
    &TABLE_SCHEMA_INDEX,
    &LEGACY_LEASE,
    &LEGACY_EXTENSION_ROW,
    &RETIRED_VIEW,
    &RETIRED_DEPENDENCY,
    &RETIRED_CHECKPOINT,
    &RETIRED_SHARD,
    &NEXT_SNAPSHOT_ID,
    &NEXT_CATALOG_ID,
    &NEXT_FILE_ID,
    &NEXT_CHECKPOINT_ID,
    &NEXT_EXCISION_ID,
    &NEXT_COLUMN_ID,
    &NEXT_ROW_ID,
    &FORMAT_VERSION,
    &RETAIN_FROM,
    &WRITER_EPOCH,
    &WRITER_NONCE,
    &KEYS_MIGRATED,
    &ENDPOINT,
    &AUDIT,
    &PIN,
    &CHECKPOINT_PIN,
];

/// The server stores a text value of an inlined row as `\x` and hex digits.
pub fn inlined_text(literal: &str) -> Option<String> {
    let bytes = hex::decode(literal.strip_prefix("\\x")?).ok()?;
    String::from_utf8(bytes).ok()
}

/// The one form of an inlined time that the server can send. It takes it for UTC.
const SERVED_TIME: &str = "%F %T%.f";

/// An inlined time with a zone, in the form that the server can send.
pub fn served_time(literal: &str) -> Option<String> {
    Some(parse_time(literal)?.format(SERVED_TIME).to_string())
}

pub fn is_served_time(literal: &str) -> bool {
    NaiveDateTime::parse_from_str(literal, SERVED_TIME).is_ok()
}

/// An inlined time with a zone, in a form that means the same in any session's time zone.
pub fn zoned_time(literal: String) -> String {
    if is_served_time(&literal) {
        literal + "+00"
    } else {
        literal
    }
}
