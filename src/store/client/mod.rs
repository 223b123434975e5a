//! The `object_store` client for one bucket or for the local disks. Without a permit it can only read.

mod azure;
mod gcs;
mod list_page;
mod options;
mod profile;
mod s3;
mod secrets;
mod settings;
mod sign_in;
mod transport;
mod upload;

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore};
use tokio::sync::Semaphore;

pub(super) use azure::default_account as default_azure_account;
pub(super) use list_page::OddKeys;
pub use options::StorageOptions;
use secrets::Secrets;
pub(super) use sign_in::SignIn;
pub use sign_in::{SecretStore, StoredSecret};
use transport::{Connector, Progress};

use super::{Location, Origin};
use crate::WritePermit;
use crate::error::{Error, Result};

/// What all copies into one store may hold at a time. More would only share the link more thinly.
pub(super) const COPY_BUFFER_BYTES: u32 = 32 << 20;

#[derive(Clone)]
pub(super) struct Client {
    objects: Arc<dyn ObjectStore>,
    /// `None` for the local disks.
    pub pages: Option<Arc<dyn PaginatedListStore>>,
    pub progress: Progress,
    pub copy_buffer: Arc<Semaphore>,
    secrets: Secrets,
    pub sign_in: Arc<SignIn>,
}

impl Client {
    pub fn new(location: &Location, sign_in: SignIn) -> Result<Self> {
        let sign_in = Arc::new(sign_in);
        let options = &sign_in.options;
        let mut client = Self {
            objects: Arc::new(LocalFileSystem::new().with_fsync(true)),
            pages: None,
            progress: Progress::default(),
            copy_buffer: Arc::new(Semaphore::new(COPY_BUFFER_BYTES as usize)),
            secrets: Secrets::default(),
            sign_in: sign_in.clone(),
        };
        // The three builders share method names but no trait.
        macro_rules! connect {
            ($builder:ty, $settings:expr) => {{
                let settings = $settings;
                let allow_http = settings.has_plain_http_endpoint();
                let mut builder = <$builder>::new()
                    .with_client_options(transport::client_options(allow_http))
                    .with_retry(transport::retry_policy())
                    .with_http_connector(Connector(client.progress.clone()));
                for (key, value) in settings.iter() {
                    builder = builder.with_config(key, value);
                }
                client.secrets = Secrets::of(&settings);
                let built = builder.build();
                let store = Arc::new(built.map_err(|cause| client.unusable(location, &cause))?);
                client.objects = store.clone();
                client.pages = Some(store);
            }};
        }
        match location.origin() {
            Origin::Local => {}
            Origin::S3 { bucket } => {
                connect!(AmazonS3Builder, s3::settings(location, bucket, options)?)
            }
            Origin::Gcs { bucket } => {
                connect!(GoogleCloudStorageBuilder, gcs::settings(bucket, options)?)
            }
            Origin::Azure { container, .. } => connect!(
                MicrosoftAzureBuilder,
                azure::settings(location, container, options)?
            ),
        }
        Ok(client)
    }

    pub async fn get(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.objects.get_opts(path, options).await
    }

    pub fn writable(&self, _: WritePermit) -> &Arc<dyn ObjectStore> {
        &self.objects
    }

    fn unusable(&self, location: &Location, cause: &object_store::Error) -> Error {
        Error::BadArgument(format!(
            "cannot set up storage for {location}: {}. Check storage_options and the environment.",
            self.secrets.scrub(&cause.to_string())
        ))
    }

    pub fn unreachable(
        &self,
        place: &Location,
        cause: &(dyn std::error::Error + 'static),
    ) -> Error {
        let mut text = cause.to_string();
        // HTTP errors keep the useful part, such as "connection refused", at the end of the chain.
        let root = std::iter::successors(Some(cause), |cause| cause.source())
            .last()
            .unwrap_or(cause)
            .to_string();
        if !text.contains(&root) {
            text = format!("{text}: {root}");
        }
        let advice = self.advice(place, &text);
        Error::Unreachable(format!("{place}: {}. {advice}", self.secrets.scrub(&text)))
    }

    fn advice(&self, place: &Location, failure: &str) -> String {
        const REFUSALS: [&str; 4] = [
            "401 Unauthorized",
            "403 Forbidden",
            "ExpiredToken",
            "InvalidToken",
        ];
        if place.is_local() {
            return "Check the path and its permissions.".into();
        }
        let source = self.sign_in.source.as_deref();
        // The machine's role is fetched from such a path.
        let found_no_role = source == Some(sign_in::MACHINE_ROLE) && failure.contains("/latest/");
        if !found_no_role && !REFUSALS.iter().any(|refusal| failure.contains(refusal)) {
            return "Check the bucket, endpoint and credentials, then try again.".into();
        }
        match source {
            Some(source) => format!(
                "Access was denied to {source}. Credentials can come from storage_options, CREATE PERSISTENT SECRET, \
                 the AWS_* variables or an AWS profile, in that order. DuckDB's temporary secrets are not read."
            ),
            None => "Access was denied to these credentials. They can come from storage_options, or the GOOGLE_* or \
                AZURE_* variables. DuckDB's secrets, temporary or persistent, are not read for this store."
                .into(),
        }
    }
}
