//! A profile of the AWS command line, from `~/.aws/credentials` and `~/.aws/config`.

use std::collections::HashMap;
use std::io::ErrorKind;

use configparser::ini::Ini;

use crate::error::{Error, Result};

/// Each setting of a profile that is used, with its name in `storage_options`.
const OPTIONS: [(&str, &str); 5] = [
    ("aws_access_key_id", "access_key_id"),
    ("aws_secret_access_key", "secret_access_key"),
    ("aws_session_token", "session_token"),
    ("region", "region"),
    ("endpoint_url", "endpoint"),
];
/// With one of these, the profile's keys come from a program or a service, and not from its files.
const DELEGATIONS: [&str; 4] = [
    "role_arn",
    "sso_session",
    "sso_start_url",
    "credential_process",
];

pub struct Profile(HashMap<String, String>);

impl Profile {
    /// `None` if neither file has it.
    pub fn read(name: &str) -> Result<Option<Self>> {
        let in_config = match name {
            "default" => name.to_owned(),
            _ => format!("profile {name}"),
        };
        let config = section("AWS_CONFIG_FILE", "~/.aws/config", &in_config)?;
        let credentials = section("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", name)?;
        let is_found = config.is_some() || credentials.is_some();
        let settings = config.into_iter().chain(credentials).flatten();
        Ok(is_found.then(|| Self(settings.collect())))
    }

    pub fn delegation(&self) -> Option<&'static str> {
        DELEGATIONS
            .into_iter()
            .find(|name| self.0.contains_key(*name))
    }

    pub fn has_keys(&self) -> bool {
        self.0.contains_key("aws_access_key_id") && self.delegation().is_none()
    }

    pub fn options(&self) -> impl Iterator<Item = (String, String)> {
        let option = |(own, option): (&str, &str)| Some((option.into(), self.0.get(own)?.clone()));
        OPTIONS.into_iter().filter_map(option)
    }
}

fn section(variable: &str, usual_path: &str, name: &str) -> Result<Option<Vec<(String, String)>>> {
    let path = std::env::var(variable).ok().filter(|path| !path.is_empty());
    let path = shellexpand::tilde(path.as_deref().unwrap_or(usual_path)).into_owned();
    let unusable = |cause: String| {
        Error::BadArgument(format!(
            "cannot read the AWS profiles in {path}: {cause}. Mend the file, or pass keys in storage_options."
        ))
    };
    let text = match std::fs::read_to_string(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|cause| unusable(cause.to_string()))?,
    };
    let mut parser = Ini::new_cs();
    // A secret key may hold any character.
    parser.set_inline_comment_symbols(Some(&[]));
    let text = text.trim_start_matches('\u{feff}').to_owned();
    let Some(settings) = parser.read(text).map_err(unusable)?.remove(name) else {
        return Ok(None);
    };
    let with_value = settings
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_ascii_lowercase(), value?)));
    Ok(Some(with_value.collect()))
}
