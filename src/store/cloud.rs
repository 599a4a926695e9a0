//! Clients for S3, GCS and Azure, set up from each provider's usual configuration.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, Checksum};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ClientConfigKey, CredentialProvider, ObjectStore, RetryConfig};
use tokio::sync::Mutex;

use super::location::{Bucket, Cloud};

/// The default of 30 seconds would cut off transfers on a slow link. `Client` limits the wait for an answer.
const TRANSFER_TIMEOUT: &str = "10m";

pub(super) async fn connect(bucket: &Bucket) -> object_store::Result<Arc<dyn ObjectStore>> {
    let retry = RetryConfig {
        backoff: BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() },
        max_retries: 8,
        retry_timeout: Duration::from_secs(10),
    };
    let url = &*bucket.url;
    // Plain HTTP is used only when the user's own endpoint says `http://`: the default endpoints are all HTTPS.
    let settings = [(ClientConfigKey::AllowHttp, "true"), (ClientConfigKey::Timeout, TRANSFER_TIMEOUT)].into_iter();
    Ok(match bucket.cloud {
        Cloud::S3 => {
            let builder =
                settings.fold(s3().await, |s3, (key, value)| s3.with_config(AmazonS3ConfigKey::Client(key), value));
            Arc::new(builder.with_url(url).with_retry(retry).build()?)
        }
        Cloud::Gcs => {
            // Files are removed one by one, which needs no second API.
            let builder = GoogleCloudStorageBuilder::from_env().with_disable_bulk_delete(true);
            let builder =
                settings.fold(builder, |gcs, (key, value)| gcs.with_config(GoogleConfigKey::Client(key), value));
            Arc::new(builder.with_url(url).with_retry(retry).build()?)
        }
        Cloud::Azure => {
            let builder = MicrosoftAzureBuilder::from_env();
            let builder =
                settings.fold(builder, |azure, (key, value)| azure.with_config(AzureConfigKey::Client(key), value));
            Arc::new(builder.with_url(url).with_retry(retry).build()?)
        }
    })
}

/// `object_store` reads only the environment, so profiles, SSO and roles come from the AWS SDK.
async fn s3() -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::from_env();
    // A bucket with Object Lock rejects a write that has no checksum.
    if builder.get_config_value(&AmazonS3ConfigKey::Checksum).is_none() {
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    let config = aws_config::load_from_env().await;
    if let Some(region) = config.region() {
        builder = builder.with_region(region.as_ref());
    }
    if let (None, Some(endpoint)) = (builder.get_config_value(&AmazonS3ConfigKey::Endpoint), config.endpoint_url()) {
        builder = builder.with_endpoint(endpoint);
    }
    match config.credentials_provider() {
        // With AWS_SKIP_SIGNATURE the client never asks for them.
        Some(provider) => builder.with_credentials(Arc::new(AwsCredentials { provider, cached: Mutex::default() })),
        None => builder,
    }
}

/// The SDK's credentials, kept until shortly before they expire.
struct AwsCredentials {
    provider: SharedCredentialsProvider,
    cached: Mutex<Option<Cached>>,
}

struct Cached {
    credential: Arc<AwsCredential>,
    renew_at: Option<SystemTime>,
}

impl std::fmt::Debug for AwsCredentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("AwsCredentials")
    }
}

#[async_trait]
impl CredentialProvider for AwsCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        const MARGIN: Duration = Duration::from_secs(120);
        let mut cached = self.cached.lock().await;
        if let Some(cached) = cached.as_ref().filter(|cached| cached.renew_at.is_none_or(|at| SystemTime::now() < at)) {
            return Ok(Arc::clone(&cached.credential));
        }
        let fresh = self.provider.provide_credentials().await;
        let fresh =
            fresh.map_err(|error| object_store::Error::Generic { store: "AWS credentials", source: error.into() })?;
        let credential = Arc::new(AwsCredential {
            key_id: fresh.access_key_id().to_owned(),
            secret_key: fresh.secret_access_key().to_owned(),
            token: fresh.session_token().map(str::to_owned),
        });
        *cached = Some(Cached { credential: Arc::clone(&credential), renew_at: fresh.expiry().map(|at| at - MARGIN) });
        Ok(credential)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use aws_credential_types::Credentials;
    use aws_credential_types::credential_fn::provide_credentials_fn;

    use super::*;

    #[tokio::test]
    async fn credentials_are_renewed_only_when_they_are_about_to_expire() {
        let issued = AtomicU64::new(0);
        let provider = provide_credentials_fn(move || {
            let number = issued.fetch_add(1, Ordering::SeqCst);
            let expiry = SystemTime::now() + Duration::from_secs(30 + number * 3600);
            async move { Ok(Credentials::new(number.to_string(), "secret", None, Some(expiry), "test")) }
        });
        let credentials =
            AwsCredentials { provider: SharedCredentialsProvider::new(provider), cached: Mutex::default() };
        for expected in ["0", "1", "1"] {
            assert_eq!(credentials.get_credential().await.unwrap().key_id, expected);
        }
    }
}
