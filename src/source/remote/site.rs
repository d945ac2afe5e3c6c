//! The address and credentials of an HTTP server.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use url::Url;

use super::RemoteConfig;
use super::client::RequestSpec;
use crate::base::error::{Error, Result, error};

/// An HTTP server that is not S3.
pub struct HttpSite {
    /// The source's URL without its user and password. Its query goes with every request.
    base: Url,
    authorization: Option<HeaderValue>,
}

impl HttpSite {
    /// The site of `url`, and the URL's path. The path stays percent-encoded, since a signature or a server may tell
    /// `%2F` from `/`.
    pub fn new(url: &str, config: &RemoteConfig) -> Result<(Self, String)> {
        let mut base = Url::parse(url).map_err(|cause| {
            error!(Spec, "{cause}").with_help("correct the URL; in a password, write / ? # as %2F %3F %23")
        })?;
        let authorization = authorization(&base, config)?;
        let _ = base.set_username("");
        let _ = base.set_password(None);
        base.set_fragment(None);
        // Parsing has encoded the braces of a pattern. Any that are left in a request's path are encoded again.
        let path = base.path().replace("%7B", "{").replace("%7D", "}");
        let path = path.strip_prefix('/').unwrap_or(&path).trim_end_matches('/').into();
        Ok((Self { base, authorization }, path))
    }

    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    pub fn url(&self, spec: &RequestSpec<'_>) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("/{}", spec.path));
        if let Some(query) = &spec.query {
            url.set_query(Some(query));
        }
        url
    }

    pub fn authorize(&self, request: &mut Request) {
        if let Some(authorization) = &self.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
    }
}

/// The `Authorization` header, from the token's variable or the URL's user and password.
fn authorization(url: &Url, config: &RemoteConfig) -> Result<Option<HeaderValue>> {
    let text = if let Some(name) = &config.token_env {
        let token = std::env::var(name).ok().filter(|token| !token.trim().is_empty()).ok_or_else(no_token)?;
        format!("Bearer {}", token.trim())
    } else if url.username().is_empty() && url.password().is_none() {
        return Ok(None);
    } else {
        let both = format!("{}:{}", url.username(), url.password().unwrap_or(""));
        format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&both))))
    };
    sensitive_header(text).map(Some)
}

pub fn sensitive_header(text: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text).map_err(|_| no_token())?;
    value.set_sensitive(true);
    Ok(value)
}

/// The error does not name the variable, in case the token was written in its place.
pub fn no_token() -> Error {
    error!(Spec, "the environment variable that `source.remote.token_env` names holds no token")
        .with_help("give the variable's name there, and set it to the token")
}
