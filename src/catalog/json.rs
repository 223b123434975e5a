//! A decoded value as JSON, with its secrets hidden.

use serde_json::{Map, Value};

use super::{Decoded, Entity, Form, KeyPart, system};

pub const REDACTED: &str = "<redacted>";
/// The members of a repair's audit entry that hold whole stored values.
const ROW_IMAGES: [&str; 3] = ["before_image", "after_image", "packed_steps"];

/// Whether the raw value under `key` may hold a credential. A damaged key counts by its tag.
pub fn is_sensitive(key: &[u8]) -> bool {
    Entity::all().any(|entity| {
        (!entity.secrets.is_empty() || entity.is(&system::AUDIT)) && key.starts_with(entity.prefix)
    })
}

pub fn decoded_json(entity: &Entity, key: &[u8], decoded: &Decoded, reveal_secrets: bool) -> Value {
    let scalar = |value: Value| {
        let name = if let Form::Counter(name) = entity.form {
            name
        } else {
            "value"
        };
        let ids = entity.parts_of(key).filter_map(|(part, id)| match id {
            KeyPart::Number(id) => Some((part.name().to_owned(), id.into())),
            _ => None,
        });
        Value::Object(ids.chain([(name.to_owned(), value)]).collect())
    };
    let mut json = match decoded {
        Decoded::Row(row) => Value::Object(row.to_json()),
        Decoded::Json(json) => json.clone(),
        Decoded::Number(number) => scalar((*number).into()),
        Decoded::Text(text) => scalar(text.as_str().into()),
        Decoded::Retired => Value::Object(Map::new()),
    };
    if !reveal_secrets {
        redact(
            &mut json,
            if entity.is(&system::AUDIT) {
                &ROW_IMAGES
            } else {
                entity.secrets
            },
        );
    }
    json
}

fn redact(json: &mut Value, names: &[&str]) {
    match json {
        _ if names.is_empty() => {}
        Value::Object(members) => {
            for (name, value) in members {
                if names.contains(&name.as_str()) && !value.is_null() {
                    *value = REDACTED.into();
                }
                redact(value, names);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, names)),
        _ => {}
    }
}
