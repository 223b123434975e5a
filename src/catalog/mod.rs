//! RockLake's format: keys, rows, key text and paths.

pub mod entities;
mod entity;
mod file_bounds;
mod header;
pub mod in_place;
mod json;
mod key_text;
mod message;
mod open;
pub mod paths;
pub mod system;
mod unknown_fields;
mod value;

pub use crate::lake::{SnapshotChoice, parse_time};
pub use entity::{Entity, Form, KeyPart, Part, Stored, classify, is_needed_to_serve};
pub use file_bounds::FileBounds;
pub use header::{Header, Slot};
pub use json::{REDACTED, decoded_json, is_sensitive};
pub use key_text::{Selector, key_text};
pub use message::{Field, Fields, LARGEST_ID};
pub use open::{Catalog, Opening, Source};
pub use value::{Decoded, check_json, counter_value, enveloped, payload, version_value};
