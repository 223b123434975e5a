//! The user's persistent S3 and R2 secrets. The C API has none, but a private instance reads the same directory.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::{Chunk, Failure, HostSettings, Instance, Session, Value};
use crate::error::{Error, Result};
use crate::store::{Call, SecretStore, StoredSecret};

const QUERY: &str = "SELECT name, array_to_string(scope, chr(10)), secret_string \
    FROM duckdb_secrets(redact := false) WHERE type IN ('s3', 'r2')";

/// Each field of a secret that is used as it is, with its name in `storage_options`.
const OPTIONS: [(&str, &str); 4] = [
    ("key_id", "access_key_id"),
    ("secret", "secret_access_key"),
    ("session_token", "session_token"),
    ("region", "region"),
];

/// They are read once for a call, and only if it needs them.
pub struct PersistentSecrets {
    host: HostSettings,
    read: OnceLock<Result<Vec<StoredSecret>>>,
}

impl PersistentSecrets {
    pub fn of(host: &HostSettings) -> Self {
        Self {
            host: host.clone(),
            read: OnceLock::new(),
        }
    }

    fn read(&self, call: &Call) -> Result<Vec<StoredSecret>> {
        if !self.host.may_have_secrets() {
            return Ok(Vec::new());
        }
        let instance = Instance::open(&[
            ("autoinstall_known_extensions", "false"),
            ("autoload_known_extensions", "false"),
            ("allow_unredacted_secrets", "true"),
            ("threads", "1"),
        ])
        .map_err(|cause| Error::internal(cause))?;
        let session = Session::start(call, instance)?;
        let mut secrets = Vec::new();
        for statement in self.host.statements() {
            session.execute(&statement).map_err(explain)?;
        }
        let add_chunk = |chunk: &Chunk| {
            secrets.extend((0..chunk.rows()).map(|row| secret_at(chunk, row)));
            Ok(())
        };
        session.query(QUERY, add_chunk).map_err(explain)?;
        Ok(secrets)
    }
}

impl SecretStore for PersistentSecrets {
    fn secrets(&self, call: &Call) -> Result<&[StoredSecret]> {
        let read = self.read.get_or_init(|| self.read(call));
        read.as_deref().map_err(Error::clone)
    }
}

fn explain(failure: Failure) -> Error {
    let cause = match failure {
        Failure::Call(error) => return error,
        Failure::Statement(cause) => cause,
        Failure::Silence(_) => "no answer".into(),
    };
    Error::BadArgument(format!(
        "DuckDB's persistent secrets cannot be read ({}). Mend that, or pass credentials in storage_options.",
        cause.lines().next().unwrap_or_default()
    ))
}

fn secret_at(chunk: &Chunk, row: usize) -> StoredSecret {
    let text = |column| match chunk.value(row, column) {
        Value::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => String::new(),
    };
    StoredSecret {
        name: text(0),
        scope: text(1).lines().map(str::to_owned).collect(),
        options: options_of(&text(2)),
    }
}

/// From `key_id=…;secret=…`, which is the only form in which DuckDB shows a secret.
fn options_of(secret_string: &str) -> Vec<(String, String)> {
    let fields: HashMap<_, _> = secret_string
        .split(';')
        .filter_map(|field| field.split_once('='))
        .filter(|(_, value)| !value.is_empty())
        .collect();
    let mut options = Vec::new();
    for (field, option) in OPTIONS {
        options.extend(
            fields
                .get(field)
                .map(|value| (option.into(), value.to_string())),
        );
    }
    // DuckDB takes this endpoint to mean the one of the secret's region, as `object_store` does with none.
    if let Some(host) = fields
        .get("endpoint")
        .filter(|host| **host != "s3.amazonaws.com")
    {
        let is_plain = fields.get("use_ssl") == Some(&"false");
        let scheme = if is_plain { "http" } else { "https" };
        options.push(("endpoint".into(), format!("{scheme}://{host}")));
        let is_virtual_hosted = fields.get("url_style") != Some(&"path");
        options.push((
            "virtual_hosted_style_request".into(),
            is_virtual_hosted.to_string(),
        ));
    }
    options
}
