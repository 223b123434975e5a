//! The rows that are stored but cannot be used.

use serde_json::json;

use super::stage::{OwnRule, OwnStage};
use crate::catalog::{is_needed_to_serve, key_text, system};
use crate::checks::engine::*;
use crate::rocklake::decode::{BadRow, Fault, Mend};
use crate::rocklake::keys::row_at;
use crate::text::clipped;

pub static RULES: &[OwnRule] = &[
    Rule(&KEY_UNKNOWN, OwnStage::BadRow(keys_have_a_known_shape)),
    Rule(&VALUE_UNDECODABLE, OwnStage::BadRow(values_decode)),
    Rule(
        &KEY_VALUE_MISMATCH,
        OwnStage::BadRow(values_agree_with_their_keys),
    ),
    Rule(&ID_OUT_OF_RANGE, OwnStage::BadRow(numbers_fit_a_bigint)),
];

const DECODING: Check = Check {
    reads: Input::ROWS,
    stands_alone: true,
    ..Check::in_category(Category::ValueDecoding)
};

static KEY_UNKNOWN: Check = Check {
    id: "key_unknown",
    rule: "Every key has a known tag and that tag's shape.",
    impact: "If the key starts like a known kind of row, RockLake reads it as one. Otherwise it is ignored.",
    example: "A key has the tag of a data file, and 3 bytes instead of 17.",
    ..DECODING
};

fn keys_have_a_known_shape(row: &BadRow, report: &mut Report) {
    if row.fault == Fault::UnknownKey {
        report.add(finding(&KEY_UNKNOWN, row));
    }
}

pub static VALUE_UNDECODABLE: Check = Check {
    id: "value_undecodable",
    rule: "Every value has its envelope and decodes.",
    impact: "Every query that needs this row fails. The other checks of its table wait until it is mended.",
    example: "The value of a data file row is not protobuf.",
    repair: Some((Group::Indexes, "restore_from_copy")),
    ..DECODING
};

fn values_decode(row: &BadRow, report: &mut Report) {
    use system::{
        FORMAT_VERSION, NEXT_CATALOG_ID, NEXT_FILE_ID, NEXT_SNAPSHOT_ID, RETAIN_FROM, WRITER_EPOCH,
    };
    let with_own_check = [
        &NEXT_SNAPSHOT_ID,
        &NEXT_CATALOG_ID,
        &NEXT_FILE_ID,
        &FORMAT_VERSION,
        &RETAIN_FROM,
        &WRITER_EPOCH,
    ];
    if with_own_check.iter().any(|entity| entity.matches(&row.key)) {
        return;
    }
    match row.fault {
        Fault::Undecodable => report.add(finding(&VALUE_UNDECODABLE, row)),
        Fault::Skipped => report.add(finding(&VALUE_UNDECODABLE, row).lowered_to(Priority::P2)),
        Fault::UnknownKey | Fault::ContradictsKey | Fault::OutOfRange => {}
    }
}

static KEY_VALUE_MISMATCH: Check = Check {
    id: "key_value_mismatch",
    rule: "The parts of a key equal the fields of its value.",
    impact: "RockLake finds the row under one id and reports another, so lookups and listings disagree.",
    example: "The row of column 3 is stored under the key of column 2.",
    repair: Some((Group::Indexes, "restore_from_copy")),
    ..DECODING
};

fn values_agree_with_their_keys(row: &BadRow, report: &mut Report) {
    if row.fault == Fault::ContradictsKey {
        report.add(finding(&KEY_VALUE_MISMATCH, row));
    }
}

static ID_OUT_OF_RANGE: Check = Check {
    id: "id_out_of_range",
    rule: "Every id and count fits a BIGINT.",
    impact: "DuckDB reads the number as negative, or refuses it.",
    example: "A row count is 2 to the power of 63.",
    ..DECODING
};

fn numbers_fit_a_bigint(row: &BadRow, report: &mut Report) {
    if row.fault == Fault::OutOfRange {
        report.add(finding(&ID_OUT_OF_RANGE, row));
    }
}

fn finding(check: &'static Check, bad: &BadRow) -> Finding {
    let row = row_at(bad.key.clone());
    let name = key_text(&bad.key);
    let mut finding = check
        .found(format!("{} {}.", clipped(&name), bad.problem))
        .at_row(row.clone());
    if !is_needed_to_serve(&bad.key) {
        finding = finding.lowered_to(Priority::P1);
    }
    match &bad.mend {
        Some(Mend::CopyFrom { key, value }) => finding.fixed_by(
            [Edit::Put(row, value.clone())],
            json!({"from": key_text(key)}),
        ),
        Some(Mend::Delete) => finding.fixed_by([Edit::Delete(row)], json!({"key": name})),
        None => finding,
    }
}
