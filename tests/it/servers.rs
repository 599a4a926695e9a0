//! Buckets on the servers that `.ci/servers` starts, and the environment in which a child process reaches them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential, MicrosoftAzureBuilder};
use object_store::client::{HttpConnector, HttpRequest, ReqwestConnector};
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};

pub const S3_KEY: &str = "testkey";
pub const S3_SECRET: &str = "testsecret";
const REGION: &str = "us-east-1";
const AZURE_ACCOUNT: &str = "testaccount";
const AZURE_KEY: &str = "dGVzdHNlY3JldA==";

pub type Environment = Vec<(&'static str, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// MinIO.
    S3,
    /// Azurite.
    Azure,
    /// The GCS client against a public bucket on MinIO, whose XML API is the same but for `x-goog-` headers.
    Gcs,
}

impl Server {
    /// Panics when the server is missing, so that no test passes without it.
    pub fn endpoint(self) -> String {
        let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use .ci/servers"));
        match self {
            Self::S3 | Self::Gcs => variable("TIEOUT_TEST_MINIO"),
            Self::Azure => format!("{}/{AZURE_ACCOUNT}", variable("TIEOUT_TEST_AZURITE")),
        }
    }

    /// What to give `isolate` so that tieout reaches this server.
    pub fn environment(self) -> Environment {
        let endpoint = self.endpoint();
        match self {
            Self::S3 => s3_environment(&endpoint),
            Self::Azure => vec![
                ("AZURE_STORAGE_ACCOUNT_NAME", AZURE_ACCOUNT.into()),
                ("AZURE_STORAGE_ACCOUNT_KEY", AZURE_KEY.into()),
                ("AZURE_STORAGE_ENDPOINT", endpoint),
            ],
            Self::Gcs => {
                let account = serde_json::json!({
                    "gcs_base_url": endpoint, "disable_oauth": true,
                    "client_email": "", "private_key": "", "private_key_id": "",
                });
                vec![("GOOGLE_SERVICE_ACCOUNT_KEY", account.to_string()), ("GOOGLE_SKIP_SIGNATURE", "true".into())]
            }
        }
    }

    /// A new, empty bucket.
    pub async fn bucket(self) -> Bucket {
        let name: String = std::iter::repeat_with(fastrand::lowercase).take(16).collect();
        if self == Self::Azure {
            self.send_put(&format!("{name}?restype=container"), String::new()).await;
            let builder = MicrosoftAzureBuilder::new().with_account(AZURE_ACCOUNT).with_access_key(AZURE_KEY);
            let builder = builder.with_endpoint(self.endpoint()).with_allow_http(true).with_container_name(&name);
            return Bucket { url: format!("az://{name}"), store: Arc::new(builder.build().unwrap()) };
        }
        self.send_put(&name, String::new()).await;
        if self == Self::Gcs {
            let policy = serde_json::json!({ "Version": "2012-10-17", "Statement": [{
                "Effect": "Allow", "Principal": "*", "Action": "s3:*",
                "Resource": [format!("arn:aws:s3:::{name}"), format!("arn:aws:s3:::{name}/*")],
            }]});
            self.send_put(&format!("{name}?policy="), policy.to_string()).await;
        }
        let builder = AmazonS3Builder::new().with_access_key_id(S3_KEY).with_secret_access_key(S3_SECRET);
        let builder = builder.with_region(REGION).with_endpoint(self.endpoint()).with_allow_http(true);
        let scheme = if self == Self::Gcs { "gs" } else { "s3" };
        Bucket { url: format!("{scheme}://{name}"), store: Arc::new(builder.with_bucket_name(name).build().unwrap()) }
    }

    /// A signed PUT, for what `object_store` has no call for.
    pub async fn send_put(self, path: &str, body: String) {
        let length = body.len();
        let mut request = HttpRequest::new(body.into());
        *request.method_mut() = "PUT".parse().unwrap();
        *request.uri_mut() = format!("{}/{path}", self.endpoint()).parse().unwrap();
        request.headers_mut().insert("content-length", length.into());
        if self == Self::Azure {
            let credential = AzureCredential::AccessKey(AzureAccessKey::try_new(AZURE_KEY).unwrap());
            AzureAuthorizer::new(&credential, AZURE_ACCOUNT).try_authorize(&mut request).unwrap();
        } else {
            let credential = AwsCredential { key_id: S3_KEY.into(), secret_key: S3_SECRET.into(), token: None };
            AwsAuthorizer::new(&credential, "s3", REGION).try_authorize(&mut request, None).unwrap();
        }
        let client = ReqwestConnector::default().connect(&ClientOptions::new().with_allow_http(true)).unwrap();
        let answer = client.execute(request).await.unwrap();
        assert!(answer.status().is_success(), "PUT {path}: {:?}", answer.into_body().bytes().await);
    }
}

pub fn s3_environment(endpoint: &str) -> Environment {
    vec![
        ("AWS_ACCESS_KEY_ID", S3_KEY.into()),
        ("AWS_SECRET_ACCESS_KEY", S3_SECRET.into()),
        ("AWS_REGION", REGION.into()),
        ("AWS_ENDPOINT_URL", endpoint.into()),
    ]
}

/// Gives `command` `environment` in place of the developer's own cloud settings.
pub fn isolate(command: &mut Command, environment: Environment) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        if ["AWS_", "AZURE_", "GOOGLE_", "SERVICE_ACCOUNT"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            command.env_remove(name);
        }
    }
    command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
    command.env("AWS_EC2_METADATA_DISABLED", "true").env("NO_PROXY", "127.0.0.1").envs(environment)
}

/// Runs `body` with `environment`. A process cannot safely change its own, so the calling test runs again as a child.
pub fn with_environment(environment: Environment, body: impl Future<Output = ()>) {
    const IS_CHILD: &str = "TIEOUT_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(body);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]).env(IS_CHILD, "1");
    let output = isolate(&mut command, environment).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
}

/// A bucket, or a folder on local disk that stands in for one.
pub struct Bucket {
    /// Without a `/` at the end.
    pub url: String,
    /// A client that does not depend on the environment.
    pub store: Arc<dyn ObjectStore>,
}

impl Bucket {
    pub fn local(folder: &Path) -> Self {
        let store = object_store::local::LocalFileSystem::new_with_prefix(folder).unwrap();
        Self { url: folder.display().to_string(), store: Arc::new(store) }
    }

    pub async fn put(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        self.store.put(&object_store::path::Path::parse(key).unwrap(), bytes.into().into()).await.unwrap();
    }

    pub async fn delete(&self, key: &str) {
        self.store.delete(&object_store::path::Path::parse(key).unwrap()).await.unwrap();
    }

    /// Copies every file below `folder` to the same path below `prefix`.
    pub async fn upload(&self, folder: &Path, prefix: &str) {
        let upload = |file: PathBuf| async move {
            let key = Path::new(prefix).join(file.strip_prefix(folder).unwrap());
            self.put(key.to_str().unwrap(), std::fs::read(&file).unwrap()).await;
        };
        futures::stream::iter(files_below(folder)).for_each_concurrent(16, upload).await;
    }

    /// The keys below `prefix`, sorted.
    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let listed = self.store.list(Some(&object_store::path::Path::parse(prefix).unwrap()));
        let mut keys: Vec<_> = listed.map_ok(|meta| meta.location.to_string()).try_collect().await.unwrap();
        keys.sort();
        keys
    }
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}
