//! The columns that a Parquet file declares, as DuckLake would have named their types.

use parquet::basic::{ConvertedType, LogicalType, Repetition};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type};

use super::schema::{FIRST_RESERVED_ID, id_of, type_of};
use crate::lake::ColumnType;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Declared {
    /// `None` in a file that DuckLake did not write.
    pub id: Option<u64>,
    pub name: String,
    pub lake_type: String,
    /// The position of the column that it is nested in.
    pub parent: Option<usize>,
}

/// Parents first, and without DuckLake's internal columns. `None` if one has a type that DuckLake lacks.
pub(super) fn columns(schema: &SchemaDescriptor) -> Option<Vec<Declared>> {
    let mut walk = Walk {
        schema,
        next_leaf: 0,
        found: Vec::new(),
    };
    for field in schema.root_schema().get_fields() {
        if id_of(field).is_some_and(|id| id >= FIRST_RESERVED_ID) {
            walk.pass_over(field);
        } else {
            walk.visit(field, None)?;
        }
    }
    Some(walk.found)
}

struct Walk<'a> {
    schema: &'a SchemaDescriptor,
    next_leaf: usize,
    found: Vec<Declared>,
}

impl Walk<'_> {
    fn visit(&mut self, field: &Type, parent: Option<usize>) -> Option<()> {
        let info = field.get_basic_info();
        if info.has_repetition() && info.repetition() == Repetition::REPEATED {
            return None;
        }
        let mut children = &[][..];
        let lake_type = if field.is_primitive() {
            self.next_leaf += 1;
            leaf_type(self.schema.columns().get(self.next_leaf - 1)?)?
        } else if is_variant(field) {
            self.pass_over(field);
            "variant".into()
        } else {
            let name;
            (name, children) = match (info.converted_type(), field.get_fields()) {
                (ConvertedType::LIST, [items]) if items.is_group() => ("list", items.get_fields()),
                (ConvertedType::MAP, [pairs]) if pairs.is_group() => ("map", pairs.get_fields()),
                (ConvertedType::NONE, fields) => ("struct", fields),
                _ => return None,
            };
            name.into()
        };
        let position = self.found.len();
        self.found.push(Declared {
            id: id_of(field),
            name: field.name().into(),
            lake_type,
            parent,
        });
        children
            .iter()
            .try_for_each(|child| self.visit(child, Some(position)))
    }

    fn pass_over(&mut self, field: &Type) {
        if field.is_primitive() {
            self.next_leaf += 1;
        } else {
            field
                .get_fields()
                .iter()
                .for_each(|own| self.pass_over(own));
        }
    }
}

fn is_variant(group: &Type) -> bool {
    let logical_type = group.get_basic_info().logical_type_ref();
    matches!(logical_type, Some(LogicalType::Variant { .. }))
}

fn leaf_type(leaf: &ColumnDescriptor) -> Option<String> {
    let logical_type = leaf.logical_type_ref();
    let is_zoned = match logical_type {
        Some(
            LogicalType::Timestamp {
                is_adjusted_to_u_t_c: is_zoned,
                ..
            }
            | LogicalType::Time {
                is_adjusted_to_u_t_c: is_zoned,
                ..
            },
        ) => *is_zoned,
        _ => false,
    };
    let name = match type_of(leaf) {
        ColumnType::Signed { bits } => return Some(format!("int{bits}")),
        ColumnType::Unsigned { bits } => return Some(format!("uint{bits}")),
        ColumnType::Decimal { width, scale } => {
            let name = format!("decimal({width},{scale})");
            return ColumnType::of(&name).map(|_| name);
        }
        ColumnType::Boolean => "boolean",
        ColumnType::Float { bits: 64 } => "float64",
        ColumnType::Float { .. } => "float32",
        ColumnType::Date => "date",
        ColumnType::Time { .. } if is_zoned => "timetz",
        ColumnType::Time { digits: 9 } => "time_ns",
        ColumnType::Time { .. } => "time",
        ColumnType::Timestamp { .. } if is_zoned => "timestamptz",
        ColumnType::Timestamp { digits: 3 } => "timestamp_ms",
        ColumnType::Timestamp { digits: 9 } => "timestamp_ns",
        ColumnType::Timestamp { .. } => "timestamp",
        ColumnType::Interval => "interval",
        ColumnType::Text if leaf.converted_type() == ConvertedType::JSON => "json",
        ColumnType::Text => "varchar",
        ColumnType::Blob => "blob",
        ColumnType::Uuid => "uuid",
        _ if matches!(logical_type, Some(LogicalType::Geometry { .. })) => "geometry",
        _ => return None,
    };
    Some(name.into())
}
