//! Where the credentials for an S3 or R2 location come from.
//!
//! The first of these that has some is taken: the call's options, a persistent secret of DuckDB, the environment, an
//! AWS profile. Without any, `object_store` asks for the machine's role.

use object_store::aws::AmazonS3ConfigKey as S3;

use super::options::{ACCOUNT_ID, PROFILE, StorageOptions};
use super::profile::Profile;
use super::settings::Settings;
use crate::error::{Error, Result};
use crate::store::{Call, Location, Origin};
use crate::text::clipped;

/// A persistent secret of DuckDB, of type S3 or R2. There is no `Debug`: it holds credentials.
pub struct StoredSecret {
    pub name: String,
    pub scope: Vec<String>,
    /// As `storage_options` would have them.
    pub options: Vec<(String, String)>,
}

pub trait SecretStore: Send + Sync {
    fn secrets(&self, call: &Call) -> Result<&[StoredSecret]>;
}

#[derive(Clone, PartialEq)]
pub struct SignIn {
    /// The call's own, after those that were found for it.
    pub options: StorageOptions,
    /// Where the credentials come from, for an error. `None` unless it is S3 or R2.
    pub source: Option<String>,
}

impl SignIn {
    pub fn to(location: &Location, given: &StorageOptions, call: &Call) -> Result<Self> {
        if !matches!(location.origin(), Origin::S3 { .. }) {
            return Ok(Self {
                options: given.clone(),
                source: None,
            });
        }
        let (source, mut options) = find_credentials(location, given, call)?;
        if let Some(account) = given.get(ACCOUNT_ID).filter(|_| location.is_r2()) {
            let endpoint = format!("https://{account}.r2.cloudflarestorage.com");
            options.push(("endpoint".into(), endpoint));
        }
        options.extend(given.0.iter().cloned());
        Ok(Self {
            options: StorageOptions(options),
            source: Some(source),
        })
    }
}

type Found = (String, Vec<(String, String)>);

fn find_credentials(location: &Location, given: &StorageOptions, call: &Call) -> Result<Found> {
    if Settings::<S3>::parse(given.0.iter().cloned()).has_credential() {
        return Ok(("the credentials in storage_options".into(), Vec::new()));
    }
    if let Some(name) = given.get(PROFILE) {
        return named_profile(name);
    }
    let secret = best_secret(location, call.stored_secrets()?);
    let mut options = secret
        .map(|secret| secret.options.clone())
        .unwrap_or_default();
    if let Some(secret) = secret
        && Settings::<S3>::parse(options.iter().cloned()).has_credential()
    {
        let source = format!("DuckDB's persistent secret {}", clipped(&secret.name));
        return Ok((source, options));
    }
    // A secret without keys still gives its endpoint and region.
    let (source, mut found) = ambient_credentials()?;
    found.append(&mut options);
    Ok((source, found))
}

fn ambient_credentials() -> Result<Found> {
    if Settings::<S3>::of_environment().has_credential() {
        return Ok(("the environment's credentials".into(), Vec::new()));
    }
    if let Ok(name) = std::env::var("AWS_PROFILE")
        && !name.is_empty()
    {
        return named_profile(&name);
    }
    Ok(match Profile::read("default")? {
        Some(profile) if profile.has_keys() => use_profile("default", &profile),
        _ => (MACHINE_ROLE.into(), Vec::new()),
    })
}

pub(super) const MACHINE_ROLE: &str = "the machine's role, since no credentials were found";

/// As in DuckDB, the longest scope that the URL starts with wins, and then the first name.
fn best_secret<'a>(location: &Location, secrets: &'a [StoredSecret]) -> Option<&'a StoredSecret> {
    let url = format!("{}/", location.to_string().trim_end_matches('/'));
    let fitting = secrets.iter().filter_map(|secret| {
        let scopes = secret.scope.iter().filter(|scope| url.starts_with(*scope));
        Some((scopes.map(String::len).max()?, secret))
    });
    let best = fitting.min_by_key(|(length, secret)| (std::cmp::Reverse(*length), &secret.name));
    best.map(|(_, secret)| secret)
}

/// Going on without it would sign in as someone else.
fn named_profile(name: &str) -> Result<Found> {
    let shown = clipped(name);
    let Some(profile) = Profile::read(name)? else {
        return Err(Error::BadArgument(format!(
            "the AWS profile {shown:?} is in neither ~/.aws/credentials nor ~/.aws/config. `aws configure list-profiles` lists them."
        )));
    };
    if let Some(setting) = profile.delegation() {
        return Err(Error::BadArgument(format!(
            "the AWS profile {shown:?} signs in by {setting}, and only a profile with keys can be read. \
             Before starting DuckDB, run: eval \"$(aws configure export-credentials --profile {shown} --format env)\""
        )));
    }
    Ok(use_profile(name, &profile))
}

/// As for the AWS command line, the environment's region and endpoint beat the profile's.
fn use_profile(name: &str, profile: &Profile) -> Found {
    let ambient = Settings::<S3>::of_environment();
    let is_overridden = |option: &str| match option {
        "region" => ambient.is_set(S3::Region) || ambient.is_set(S3::DefaultRegion),
        "endpoint" => ambient.is_set(S3::Endpoint) || ambient.is_set(S3::S3Endpoint),
        _ => false,
    };
    let options = profile
        .options()
        .filter(|(option, _)| !is_overridden(option));
    let source = if profile.has_keys() {
        format!("the AWS profile {}", clipped(name))
    } else {
        MACHINE_ROLE.into()
    };
    (source, options.collect())
}
