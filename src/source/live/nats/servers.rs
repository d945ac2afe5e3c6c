//! The servers' addresses, kept apart from the credentials in them.

use std::fmt;

use url::Url;

/// Credentials from a URL or from the environment.
#[derive(Clone)]
pub enum Login {
    Token(String),
    /// A user and a password.
    User(String, String),
}

/// The servers' URLs without credentials, and the first credentials that they had. `Display` shows no credentials,
/// and there is no `Debug`.
#[derive(Clone)]
pub struct Servers {
    pub urls: Vec<String>,
    pub login: Option<Login>,
}

/// Undoes percent-encoding. `+` and `&` are escaped first, because the parser is one for forms.
fn percent_decode(text: &str) -> String {
    let text = text.replace('+', "%2B").replace('&', "%26");
    url::form_urlencoded::parse(text.as_bytes()).map(|(name, _)| name).collect()
}

impl Servers {
    /// Reads URLs with commas between them. An error would have to quote a password, so there is none.
    pub fn parse(text: &str) -> Option<Self> {
        let mut servers = Self { urls: Vec::new(), login: None };
        for part in text.split(',') {
            let url = Url::parse(part.trim()).ok().filter(|url| ["nats", "tls"].contains(&url.scheme()))?;
            // After a bare `/`, `?` or `#` in a password, its start would pass for the host and port.
            if url.path().len() > 1 || url.query().is_some() || url.fragment().is_some() {
                return None;
            }
            servers.urls.push(format!("{}://{}:{}", url.scheme(), url.host()?, url.port().unwrap_or(4222)));
            servers.login = servers.login.or(match (url.username(), url.password()) {
                ("", None) => None,
                (token, None) => Some(Login::Token(percent_decode(token))),
                (user, Some(password)) => Some(Login::User(percent_decode(user), percent_decode(password))),
            });
        }
        Some(servers)
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.urls.join(","))
    }
}
