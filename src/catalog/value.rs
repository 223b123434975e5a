//! The envelope around RockLake's values, and the forms inside it.

use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Entity, Fields, Form};

/// Encoding version 1, then the magic.
const ENVELOPE: &[u8] = b"\x01SDKV";

pub enum Decoded {
    Row(Box<dyn Fields>),
    Number(u64),
    Json(serde_json::Value),
    Text(String),
    Retired,
}

/// Errors never quote the value, which may hold a secret.
#[inline]
pub fn payload(value: &[u8]) -> Result<&[u8], String> {
    value.strip_prefix(ENVELOPE).ok_or_else(|| match value {
        [version, b'S', b'D', b'K', b'V', ..] => {
            format!("the value has encoding version {version}, not 1")
        }
        _ => format!(
            "the value ({} bytes) does not start with the SDKV envelope",
            value.len()
        ),
    })
}

pub fn enveloped(payload: &[u8]) -> Vec<u8> {
    [ENVELOPE, payload].concat()
}

pub fn counter_value(number: u64) -> Vec<u8> {
    enveloped(&number.to_be_bytes())
}

pub fn version_value(version: u32) -> Vec<u8> {
    enveloped(&version.to_be_bytes())
}

/// RockLake ignores bytes after the number.
fn number<const N: usize>(value: &[u8]) -> Result<[u8; N], String> {
    let bytes = payload(value)?;
    bytes
        .first_chunk()
        .copied()
        .ok_or_else(|| format!("the number has {} of its {N} bytes", bytes.len()))
}

fn json<T: DeserializeOwned>(value: &[u8]) -> Result<T, String> {
    serde_json::from_slice(payload(value)?)
        .map_err(|cause| format!("the JSON does not parse: {cause}"))
}

/// Keeps none of it, since an audit entry takes ten times its size once it is decoded.
pub fn check_json(value: &[u8]) -> Result<(), String> {
    // Passing over a string does not look at its bytes.
    str::from_utf8(payload(value)?).map_err(|_| "the JSON does not parse: it is not UTF-8")?;
    json::<IgnoredAny>(value).map(drop)
}

impl Form {
    /// The `encoding` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Proto(_) => "proto",
            Self::Counter(_) => "counter",
            Self::Version => "version",
            Self::Json => "json",
            Self::BareProto(_) | Self::BareText | Self::Retired => "bare",
        }
    }
}

impl Entity {
    pub fn decode(&self, value: &[u8]) -> Result<Decoded, String> {
        match self.form {
            Form::Proto(decode) => decode(payload(value)?)
                .map(Decoded::Row)
                .map_err(|cause| cause.to_string()),
            Form::BareProto(decode) => decode(value)
                .map(Decoded::Row)
                .map_err(|cause| cause.to_string()),
            Form::Counter(_) => Ok(Decoded::Number(u64::from_be_bytes(number(value)?))),
            Form::Version => Ok(Decoded::Number(u32::from_be_bytes(number(value)?).into())),
            Form::Json => json(value).map(Decoded::Json),
            Form::BareText => String::from_utf8(value.to_vec())
                .map(Decoded::Text)
                .map_err(|_| "the text is not UTF-8".into()),
            Form::Retired => Ok(Decoded::Retired),
        }
    }

    pub fn decode_number(&self, value: &[u8]) -> Result<u64, String> {
        match self.decode(value)? {
            Decoded::Number(number) => Ok(number),
            _ => Err("the value is not a number".into()),
        }
    }
}
