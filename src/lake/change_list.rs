//! DuckLake's change list: what the client asked a commit to do.

use serde::{Deserialize, Serialize};

use super::ids::{ObjectId, TableId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectKind {
    Schema,
    Table,
    View,
    Macro,
}

impl ObjectKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Schema => "schema",
            Self::Table => "table",
            Self::View => "view",
            Self::Macro => "macro",
        }
    }
}

/// What a commit did to a table that it names by id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Verb {
    Insert,
    Delete,
    InlinedInsert,
    InlinedDelete,
    Flush,
    Merge,
    Rewrite,
    Alter,
}

impl Verb {
    pub const COUNT: usize = Self::Alter as usize + 1;

    pub fn is_insert(self) -> bool {
        matches!(self, Self::Insert | Self::InlinedInsert)
    }

    pub fn is_delete(self) -> bool {
        matches!(self, Self::Delete | Self::InlinedDelete)
    }

    /// It moves rows to other files, and changes no query's answer.
    pub fn is_maintenance(self) -> bool {
        matches!(self, Self::Flush | Self::Merge | Self::Rewrite)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// `schema` is empty for a schema. A rename also counts as a creation.
    Created {
        kind: ObjectKind,
        schema: String,
        name: String,
    },
    Dropped {
        kind: ObjectKind,
        id: ObjectId,
    },
    OfTable {
        table_id: TableId,
        verb: Verb,
    },
    AlteredView,
    Unknown,
}

pub fn parse_changes(mut list: &str) -> impl Iterator<Item = Change> {
    std::iter::from_fn(move || {
        list = list.trim_start_matches(',');
        if list.is_empty() {
            return None;
        }
        let item;
        (item, list) = list.split_at(item_length(list.as_bytes()));
        Some(parse(item).unwrap_or(Change::Unknown))
    })
}

/// Up to the first comma that is not in quotes.
fn item_length(list: &[u8]) -> usize {
    let mut in_quotes = false;
    for position in memchr::memchr2_iter(b',', b'"', list) {
        if list[position] == b'"' {
            in_quotes = !in_quotes;
        } else if !in_quotes {
            return position;
        }
    }
    list.len()
}

fn parse(item: &str) -> Option<Change> {
    let colon = memchr::memchr(b':', item.as_bytes())?;
    let (word, subject) = (&item[..colon], &item[colon + 1..]);
    // A large catalog has millions of these.
    if word == "inserted_into_table"
        && let Ok(id) = subject.parse()
    {
        return Some(Change::OfTable {
            table_id: TableId(id),
            verb: Verb::Insert,
        });
    }
    let word = word.to_ascii_lowercase();
    // RockLake appends a commit's extra information to its last change, after another colon.
    let id = || subject.split(':').next()?.parse().ok();
    let kind = |noun| match noun {
        "schema" => Some(ObjectKind::Schema),
        "table" => Some(ObjectKind::Table),
        "view" => Some(ObjectKind::View),
        "scalar_macro" | "table_macro" => Some(ObjectKind::Macro),
        _ => None,
    };
    if let Some(noun) = word.strip_prefix("created_") {
        let (kind, (first, rest)) = (kind(noun)?, unquote(subject)?);
        return Some(match kind {
            ObjectKind::Schema => Change::Created {
                kind,
                schema: String::new(),
                name: first,
            },
            _ => Change::Created {
                kind,
                schema: first,
                name: unquote(rest.strip_prefix('.')?)?.0,
            },
        });
    }
    if let Some(noun) = word.strip_prefix("dropped_") {
        return Some(Change::Dropped {
            kind: kind(noun)?,
            id: ObjectId(id()?),
        });
    }
    let verb = match word.as_str() {
        "inserted_into_table" => Verb::Insert,
        "deleted_from_table" => Verb::Delete,
        "inlined_insert" => Verb::InlinedInsert,
        "inlined_delete" => Verb::InlinedDelete,
        "inline_flush" | "flushed_inlined" => Verb::Flush,
        "merge_adjacent" | "compacted_table" => Verb::Merge,
        "rewrite_delete" => Verb::Rewrite,
        "altered_table" => Verb::Alter,
        "altered_view" => return Some(Change::AlteredView),
        _ => return None,
    };
    Some(Change::OfTable {
        table_id: TableId(id()?),
        verb,
    })
}

/// A name in double quotes, and the text after it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut name, mut rest) = (String::new(), text.strip_prefix('"')?);
    loop {
        let (piece, after) = rest.split_once('"')?;
        name.push_str(piece);
        let Some(more) = after.strip_prefix('"') else {
            return Some((name, after));
        };
        name.push('"');
        rest = more;
    }
}
