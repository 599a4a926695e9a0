//! One HTTP request to an address from the environment. The address is a secret, and a server or a library may
//! echo it, so no text of theirs reaches a failure.

use std::io::ErrorKind;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use sha2::Sha256;
use url::Url;

use crate::job::Channel;

/// No more of an answer is read.
const ANSWER_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: String,
    /// If another try may do better: the least time to wait before it.
    pub retry_after: Option<Duration>,
    /// Every recipient that can ever receive the message has it.
    pub is_partial: bool,
}

impl Failure {
    pub(super) fn lasting(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry_after: None, is_partial: false }
    }

    pub(super) fn passing(cause: impl ToString) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..Self::lasting(cause) }
    }

    pub(super) fn unanswered(timeout: Duration) -> Self {
        Self::passing(format!("no answer came in {timeout:?}"))
    }

    pub(super) fn of_connection(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self::passing(match causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).last() {
            Some(error) if error.raw_os_error().is_some() => format!("the connection failed: {}", error.kind()),
            Some(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::Other) => {
                "the connection failed; check the server's certificate".to_owned()
            }
            _ => "the server was not found, or did not answer properly".to_owned(),
        })
    }
}

/// Without the line end that a file of secrets often leaves.
pub(super) fn variable(name: &str) -> Result<String, Failure> {
    let value = std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    value.ok_or_else(|| Failure::lasting(format!("the environment variable {name} is not set")))
}

pub(super) fn hmac_sha256(key: &str, message: &str) -> Result<Vec<u8>, Failure> {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).map_err(Failure::lasting)?;
    Ok(mac.chain_update(message).finalize().into_bytes().to_vec())
}

pub struct Endpoint {
    pub(super) url: Url,
    pub(super) secret: Option<String>,
    authorization: Option<HeaderValue>,
    timeout: Duration,
}

pub(super) struct Answer {
    pub status: StatusCode,
    retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn require_success(&self) -> Result<(), Failure> {
        let status = self.status;
        match status.as_u16() {
            200..300 => Ok(()),
            300..400 => Err(Failure::lasting(format!("HTTP {status}, and redirects are not followed"))),
            408 | 429 | 500.. => Err(Failure {
                retry_after: self.retry_after.or(Some(Duration::ZERO)),
                ..Failure::lasting(format!("HTTP {status}"))
            }),
            _ => Err(Failure::lasting(format!("HTTP {status}"))),
        }
    }
}

impl Endpoint {
    pub fn of(channel: &Channel) -> Result<Self, Failure> {
        let url = Url::parse(&variable(&channel.address)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let bearer = |name: &str| {
            let header = HeaderValue::from_str(&format!("Bearer {}", variable(name)?));
            header.map_err(|_| Failure::lasting(format!("{name} holds characters that a token cannot have")))
        };
        Ok(Self {
            url: url.ok_or_else(|| Failure::lasting(format!("{} holds no http or https address", channel.address)))?,
            secret: channel.secret.as_deref().map(variable).transpose()?,
            authorization: channel.token.as_deref().map(bearer).transpose()?,
            timeout: channel.timeout,
        })
    }

    /// Posts `json` to a plain webhook, exactly once.
    pub async fn call(&self, key: &str, json: &Value, now: Timestamp) -> Result<(), Failure> {
        let mut request = self.request(self.url.clone(), json)?.header("Idempotency-Key", key);
        if let Some(secret) = &self.secret {
            let signature = hex::encode(hmac_sha256(secret, &format!("{}.{json}", now.as_second()))?);
            request = request.header("Tieout-Timestamp", now.as_second()).header("Tieout-Signature", signature);
        }
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization.clone());
        }
        self.send(request).await?.require_success()
    }

    /// Each request has a client, and so a connection, of its own: a surplus answer is never taken for the next one's.
    pub(super) fn request(&self, url: Url, json: &Value) -> Result<RequestBuilder, Failure> {
        let client = Client::builder()
            .user_agent(concat!("tieout/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .timeout(self.timeout)
            .build();
        let client = client.map_err(|_| Failure::lasting("the machine's certificates cannot be loaded"))?;
        Ok(client.post(url).header(CONTENT_TYPE, "application/json; charset=utf-8").body(json.to_string()))
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Answer, Failure> {
        let mut response = request.send().await.map_err(|error| match error.is_timeout() {
            true => Failure::unanswered(self.timeout),
            false => Failure::of_connection(&error),
        })?;
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut answer =
            Answer { status: response.status(), retry_after: seconds.map(Duration::from_secs), body: Vec::new() };
        // The status stands even if the body breaks off.
        while answer.body.len() < ANSWER_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            answer.body.extend(chunk);
        }
        Ok(answer)
    }
}
