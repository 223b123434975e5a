//! What is read in place must be what the full decoder gives.

use std::fmt::Debug;

use fastrand::Rng;
use rocklake_doctor::catalog::Stored;
use rocklake_doctor::catalog::entities::{Column, DataFile, TableColumnStats};
use rocklake_doctor::rocklake::in_place;
use rocklake_doctor::store::Row;

struct Values(Rng);

impl Values {
    fn number(&mut self) -> u64 {
        self.0.u64(..) >> self.0.u32(..64)
    }

    fn text(&mut self) -> String {
        ["", "NULL", "literal", "17", "é/x.parquet"][self.0.usize(..5)].into()
    }

    fn flag(&mut self) -> bool {
        self.0.bool()
    }

    fn maybe<T>(&mut self, value: fn(&mut Self) -> T) -> Option<T> {
        self.flag().then(|| value(self))
    }
}

fn agree<R: Stored + Clone, T: From<R> + PartialEq + Debug>(
    make: fn(&mut Values) -> R,
    read: fn(Row) -> Option<T>,
) {
    let (mut values, mut read_although_changed) = (Values(Rng::with_seed(1)), 0);
    let read = |key: &[u8], value: &[u8]| {
        read(Row {
            key,
            value,
            seq: 0,
            needs_merge: false,
        })
    };
    for _ in 0..20_000 {
        let row = make(&mut values);
        let (key, mut value) = (row.key(), row.to_value());
        assert_eq!(
            read(&key, &value),
            row.too_large().is_none().then(|| row.clone().into())
        );
        let at = values.0.usize(..value.len());
        if values.flag() {
            value.truncate(at);
        } else {
            value[at] ^= 1 << values.0.u8(..8);
        }
        if let Some(typed) = read(&key, &value) {
            let decoded = R::from_value(&value).unwrap();
            assert_eq!((decoded.key(), decoded.too_large()), (key, None));
            assert_eq!(typed, decoded.into());
            read_although_changed += 1;
        }
    }
    assert!(read_although_changed > 1000);
}

#[test]
fn a_data_file() {
    let make = |any: &mut Values| DataFile {
        data_file_id: any.number(),
        table_id: any.number(),
        path: any.text(),
        file_format: any.text(),
        record_count: any.number(),
        file_size_bytes: any.number(),
        footer_size: any.maybe(|any| (any.number() / 2) as i64),
        encryption_key: any.maybe(Values::text),
        begin_snapshot: any.maybe(Values::number),
        end_snapshot: any.maybe(Values::number),
        file_order: any.maybe(Values::number),
        path_is_relative: any.maybe(Values::flag),
        row_id_start: any.maybe(Values::number),
        partition_id: any.maybe(Values::number),
        mapping_id: any.maybe(Values::number),
        partial_max: any.maybe(Values::text),
    };
    agree(make, in_place::data_file);
}

#[test]
fn a_column() {
    let make = |any: &mut Values| Column {
        column_id: any.number(),
        table_id: any.number(),
        column_name: any.text(),
        data_type: any.text(),
        column_index: any.number(),
        begin_snapshot: any.number(),
        end_snapshot: any.maybe(Values::number),
        default_value: any.maybe(Values::text),
        is_nullable: any.flag(),
        initial_default: any.maybe(Values::text),
        default_value_type: any.maybe(Values::text),
        default_value_dialect: any.maybe(Values::text),
        parent_column: any.maybe(Values::number),
    };
    agree(make, in_place::column);
}

#[test]
fn a_columns_statistics() {
    let make = |any: &mut Values| TableColumnStats {
        table_id: any.number(),
        column_id: any.number(),
        contains_null: any.flag(),
        min_value: any.maybe(Values::text),
        max_value: any.maybe(Values::text),
        contains_nan: any.maybe(Values::flag),
        extra_stats: any.maybe(Values::text),
    };
    agree(make, in_place::column_stats);
}
