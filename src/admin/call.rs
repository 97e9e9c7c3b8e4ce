//! Calls that llmroute makes on its own account.

use reqwest::{RequestBuilder, Response};

use crate::provider::network_failure;

/// Never quotes the URL, which can be a credential.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct CallError {
    pub why: String,
    /// The other side may have acted on the call all the same.
    pub is_in_doubt: bool,
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        Self { why: network_failure(&error).summary, is_in_doubt: !error.is_connect() }
    }
}

/// Anything but a 2xx is an error.
pub async fn call(request: RequestBuilder) -> Result<Response, CallError> {
    let response = request.send().await?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(CallError { why: format!("HTTP {}", status.as_u16()), is_in_doubt: false }),
    }
}
