//! DuckLake's rule for where a file is: the data path, then the schema's, the table's and the file's.

use xxhash_rust::xxh3::xxh3_64;

use serde::{Deserialize, Serialize};

/// A row's `path` and `path_is_relative`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredPath {
    /// Empty if the row has none.
    pub text: String,
    pub is_relative: Option<bool>,
}

impl StoredPath {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Appends this path to `base`, or replaces `base` with it.
    pub fn resolve(&self, base: &str) -> String {
        let mut resolved = String::with_capacity(base.len() + self.text.len());
        self.resolve_into(base, &mut resolved);
        resolved
    }

    #[inline]
    pub fn resolve_into(&self, base: &str, resolved: &mut String) {
        let is_relative = self
            .is_relative
            .unwrap_or_else(|| looks_relative(&self.text));
        resolved.clear();
        if is_relative || self.is_empty() {
            resolved.push_str(base);
        }
        resolved.push_str(&self.text);
    }
}

pub fn looks_relative(path: &str) -> bool {
    !path.starts_with('/') && !path.contains("://")
}

/// DuckLake adds the slash that a data path lacks.
pub fn as_directory(path: &str) -> String {
    if path.ends_with('/') {
        path.to_owned()
    } else {
        format!("{path}/")
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Starts the name of a data file that a repair wrote again without its deleted rows.
const REWRITTEN_PREFIX: &str = "rocklake_doctor-rewritten-";

/// Such a file holds no row that is new, and no client's commit can have lost it.
pub fn is_rewritten(path: &str) -> bool {
    file_name(path).starts_with(REWRITTEN_PREFIX)
}

/// The same for a file and for all that repairs wrote in its place.
pub fn lineage(path: &str) -> u64 {
    let name = file_name(path);
    let stated = name
        .strip_prefix(REWRITTEN_PREFIX)
        .and_then(|rest| rest.split_once('-'));
    let stated = stated.and_then(|(digits, _)| u64::from_str_radix(digits, 16).ok());
    stated.unwrap_or_else(|| xxh3_64(name.as_bytes()))
}

/// The name of the file that takes this one's place. `content` is a hash of its bytes.
pub fn rewritten_name(path: &str, content: u64) -> String {
    format!(
        "{REWRITTEN_PREFIX}{:016x}-{content:016x}.parquet",
        lineage(path)
    )
}

/// Whether this is a kind of file that a lake keeps rows or deletes in.
pub fn is_lake_file(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, ending)| {
        ["parquet", "puffin"]
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
    })
}

/// A stored path for messages, without a password or signed query that its URL may hold.
pub fn without_credentials(path: &str) -> String {
    let Some((scheme, rest)) = path.split_once("://") else {
        return path.to_owned();
    };
    // A password may itself hold `/` or `@`, and a key may hold `:`, `@` or `?`.
    let has_password = rest
        .split('/')
        .next()
        .is_some_and(|authority| authority.contains(':'));
    let rest = rest
        .rsplit_once('@')
        .filter(|_| has_password)
        .map_or(rest, |(_, host)| host);
    format!(
        "{scheme}://{}",
        rest.split_once('?')
            .filter(|(_, query)| query.contains('='))
            .map_or(rest, |(key, _)| key)
    )
}
