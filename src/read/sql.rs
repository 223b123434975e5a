//! Pieces of DuckDB's SQL.

use crate::embedded::{identifier, literal};

/// SQL text ends at a NUL, so text that holds one goes as bytes.
pub fn text(value: &str) -> String {
    if value.contains('\0') {
        format!("decode(unhex('{}'))", hex::encode(value))
    } else {
        literal(value)
    }
}

pub fn text_or_null(value: Option<&str>) -> String {
    value.map_or("NULL".into(), text)
}

/// A NUL becomes its symbol, U+2400.
pub fn name(name: &str) -> String {
    identifier(&name.replace('\0', "\u{2400}"))
}

/// `read_parquet` takes every path as a pattern.
pub fn path(path: &str) -> String {
    let mut pattern = String::new();
    for character in path.chars() {
        if "*?[".contains(character) {
            pattern.extend(['[', character, ']']);
        } else {
            pattern.push(character);
        }
    }
    text(&pattern)
}

pub fn cast(value: &str, sql_type: &str) -> String {
    format!("CAST({value} AS {sql_type})")
}

pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// The names `c0`, `c1` and so on. Columns go by position, since their own names could be any word of the query.
pub fn numbered_columns(count: usize) -> String {
    listed((0..count).map(|position| format!("c{position}")))
}

/// As one text, which DuckDB parses far faster than as many constants.
pub fn numbers(values: impl IntoIterator<Item = u64>) -> String {
    format!("CAST('[{}]' AS BIGINT[])", listed(values))
}

/// In halves, since DuckDB limits the depth of a query.
pub fn union_all(selects: &[String]) -> String {
    if selects.len() <= 1 {
        return selects.concat();
    }
    let (first, second) = selects.split_at(selects.len() / 2);
    format!("({}) UNION ALL ({})", union_all(first), union_all(second))
}
