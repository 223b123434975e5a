//! The `storage_options` of a call, as they were given.

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use crate::error::{Error, Result};

/// The name of an AWS profile.
pub(super) const PROFILE: &str = "profile";
/// The Cloudflare account of an r2:// URL.
pub(super) const ACCOUNT_ID: &str = "account_id";

/// `object_store` options by lower-case name. There is no `Debug`: values are credentials.
#[derive(Clone, Default, PartialEq)]
pub struct StorageOptions(pub(super) Vec<(String, String)>);

impl StorageOptions {
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let pairs: Vec<_> = pairs
            .into_iter()
            .map(|(name, value)| (name.to_ascii_lowercase(), value))
            .collect();
        let is_known = |name: &str| {
            [PROFILE, ACCOUNT_ID].contains(&name)
                || name.parse::<AmazonS3ConfigKey>().is_ok()
                || name.parse::<GoogleConfigKey>().is_ok()
                || name.parse::<AzureConfigKey>().is_ok()
        };
        match pairs.iter().find(|(name, _)| !is_known(name)) {
            Some((name, _)) => Err(Error::BadArgument(format!(
                "storage_options has no option {name:?}. The usual ones are endpoint, region, access_key_id, \
                 secret_access_key, session_token, profile, virtual_hosted_style_request and allow_http."
            ))),
            None => Ok(Self(pairs)),
        }
    }

    /// An empty value counts as not set.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rfind(|(own, _)| own == name)?;
        (!value.is_empty()).then_some(value.as_str())
    }
}

/// Whether `object_store` reads this value as true.
pub(super) fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&value.to_ascii_lowercase().as_str())
}
