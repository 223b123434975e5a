//! The settings for an S3 bucket.

use object_store::aws::AmazonS3ConfigKey as S3;
use url::Url;

use super::options::{StorageOptions, is_true};
use super::settings::{Credential, Key, Settings};
use crate::error::{Error, Result};
use crate::store::Location;

impl Key for S3 {
    const PREFIX: &str = "AWS_";
    const RIVALS: &[&[Self]] = &[
        &[S3::Endpoint, S3::S3Endpoint],
        &[S3::Region, S3::DefaultRegion],
    ];
    const CREDENTIALS: &[Credential<Self>] = &[
        Credential::of(&[S3::SkipSignature]),
        // A session token in the environment belongs to the environment's key, not to one given in the call.
        Credential::of(&[S3::AccessKeyId, S3::SecretAccessKey]),
        Credential::of(&[S3::AccessKeyId, S3::SecretAccessKey, S3::Token]),
        Credential::of(&[S3::WebIdentityTokenFile, S3::RoleArn]),
        Credential::of(&[S3::ContainerCredentialsRelativeUri]),
        Credential::of(&[
            S3::ContainerCredentialsFullUri,
            S3::ContainerAuthorizationTokenFile,
        ]),
    ];
    const SWITCHES: &[Self] = &[S3::SkipSignature];
    const ENDPOINTS: &[Self] = &[
        S3::Endpoint,
        S3::S3Endpoint,
        S3::StsEndpoint,
        S3::MetadataEndpoint,
    ];
    const HEADERS: &[Self] = &[S3::AccessKeyId, S3::Token, S3::Region, S3::DefaultRegion];
}

pub fn settings(
    location: &Location,
    bucket: &str,
    options: &StorageOptions,
) -> Result<Settings<S3>> {
    let mut settings = Settings::resolve(options)?;
    settings.set(S3::Bucket, bucket);
    if location.is_r2() {
        // Otherwise its keys would go to Amazon.
        if !settings.is_set(S3::Endpoint) && !settings.is_set(S3::S3Endpoint) {
            return Err(Error::BadArgument(format!(
                "{location} needs its Cloudflare account. Run CREATE PERSISTENT SECRET (TYPE r2, …), \
                 or pass account_id, access_key_id and secret_access_key in storage_options."
            )));
        }
        if !settings.is_set(S3::Region) {
            settings.set(S3::Region, "auto");
        }
    }
    // In this style `object_store` takes the endpoint for the bucket's own address, whichever bucket that is.
    let is_virtual_hosted = settings
        .get(S3::VirtualHostedStyleRequest)
        .is_some_and(is_true);
    let endpoint = settings.get(S3::S3Endpoint).or(settings.get(S3::Endpoint));
    if is_virtual_hosted && let Some(endpoint) = endpoint.and_then(|text| Url::parse(text).ok()) {
        match address_of(bucket, endpoint) {
            Some(address) => settings.set(S3::S3Endpoint, address.as_str().trim_end_matches('/')),
            None => settings.remove(S3::VirtualHostedStyleRequest),
        }
    }
    Ok(settings)
}

/// `None` if the bucket cannot be put into the endpoint's host name, as with an IP address.
fn address_of(bucket: &str, mut endpoint: Url) -> Option<Url> {
    let path = endpoint.path().trim_matches('/');
    if !path.is_empty() {
        return (path == bucket).then_some(endpoint);
    }
    let domain = endpoint.domain()?;
    if !domain.starts_with(&format!("{bucket}.")) {
        let own = format!("{bucket}.{domain}");
        endpoint.set_host(Some(&own)).ok()?;
    }
    Some(endpoint)
}
