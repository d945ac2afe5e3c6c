//! The connection of a `nats` source or sink, with its credentials and TLS.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event};
use tokio::sync::Notify;

use super::servers::{Login, Servers};
use crate::base::error::{Result, error};
use crate::tree::TreeNode;

/// The keys that say how to reach the servers.
#[derive(Clone)]
pub struct Connection {
    pub servers: Servers,
    /// The table that has the keys: `source` or `sink`.
    table: String,
    credentials: Option<PathBuf>,
    tls_ca: Option<PathBuf>,
    /// A certificate and its key.
    tls_client: Option<(PathBuf, PathBuf)>,
}

impl Connection {
    /// Reads the keys of `[source]` or `[sink]`. `path` reads one that names a file.
    pub fn read(node: &TreeNode, path: impl Fn(&TreeNode) -> Result<PathBuf>) -> Result<Self> {
        let table = node.key().to_owned();
        if let Some(secret) = node.get("password").or(node.get("token")) {
            return Err(error!(Spec, "unknown key `{}` in `{table}`", secret.key()).with_help(
                "set NATS_USER and NATS_PASSWORD, or NATS_TOKEN, or name a file in `credentials`",
            ));
        }
        let (origin, url) = match (node.get("url"), std::env::var("NATS_URL")) {
            (None, Ok(url)) => ("NATS_URL".into(), Some(url)),
            _ => {
                let url = node.require("url", "add `url = \"nats://HOST:4222\"`, or set NATS_URL")?;
                (format!("`{table}.url`"), url.texts().ok().map(|urls| urls.join(",")))
            }
        };
        // Neither the line nor the value is shown: what is malformed cannot be told from a password.
        let servers = url.as_deref().and_then(Servers::parse).ok_or_else(|| {
            error!(Spec, "{origin} is not the URL of a NATS server").with_help(
                "write `nats://HOST:PORT` or `tls://HOST:PORT`, and percent-encode a user and password",
            )
        })?;
        Ok(Self {
            servers,
            table,
            credentials: node.read("credentials", &path)?,
            tls_ca: node.read("tls_ca", &path)?,
            tls_client: crate::source::parse::live::tls_client(node, &path)?,
        })
    }

    /// Connects to the servers. `connected` is notified each time that a connection is made.
    pub async fn connect(&self, connected: Arc<Notify>) -> Result<Client> {
        let mut options = with_credentials(self)?
            .name("feedmill")
            .event_callback(move |event| {
                if matches!(event, Event::Connected) {
                    connected.notify_one();
                }
                std::future::ready(())
            })
            // The client leaves a server that is silent for three pings.
            .ping_interval(Duration::from_secs(5))
            .reconnect_delay_callback(|attempt| {
                Duration::from_millis(100) * attempt.saturating_sub(1).min(10) as u32
            });
        // The client's own errors do not name the file.
        if let Some(ca) = &self.tls_ca {
            read("certificates", ca)?;
            options = options.add_root_certificates(ca.clone());
        }
        if let Some((certificate, key)) = &self.tls_client {
            read("certificate", certificate).and(read("key", key))?;
            options = options.add_client_certificate(certificate.clone(), key.clone());
        }
        let Connection { servers, table, .. } = self;
        options.connect(&servers.urls).await.map_err(|cause| {
        let help = match cause.kind() {
            ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => {
                return error!(Source, "the NATS server at {servers} refused the credentials").with_help(
                    format_args!(
                        "give them in `{table}.url` or `{table}.credentials`, or in NATS_USER and NATS_PASSWORD, \
                         NATS_TOKEN or NATS_CREDS"
                    ),
                );
            }
            ConnectErrorKind::Tls => format!("check `{table}.tls_ca`, `{table}.tls_cert` and `{table}.tls_key`"),
            _ => format!(
                "check `{table}.url`, and that the server runs; one with its own authority needs `{table}.tls_ca`"
            ),
        };
        error!(Source, "cannot connect to the NATS server at {servers}: {cause}").with_help(help)
    })
    }
}

/// An environment variable, unless it is empty.
fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether what stands for a file's path is rather the seed, JWT or key that the file should hold.
fn is_secret(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let is_seed =
        |word: &str| word.len() >= 50 && word.starts_with('S') && !word.contains(char::is_lowercase);
    let mut words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    text.contains("-----") || words.any(|word| is_seed(word) || word.starts_with("eyJ"))
}

/// Reads a file of credentials or certificates, which errors call `what`.
fn read(what: &str, path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|cause| {
        if is_secret(path) {
            return error!(Source, "a secret is given in the place of the file with the NATS {what}")
                .with_help("put it in a file, and give that file's path");
        }
        error!(Source, "cannot read the {what} in {}: {cause}", path.display())
            .with_help("check the path, and that this user may read the file")
    })
}

/// The options for a `.creds` file, or for a file with an NKey seed.
fn from_file(path: &Path) -> Result<ConnectOptions> {
    let text = read("credentials", path)?;
    if text.starts_with("SU") {
        return Ok(ConnectOptions::with_nkey(text.trim().into()));
    }
    // The cause might quote the file.
    ConnectOptions::with_credentials(&text).map_err(|_| {
        error!(Source, "the file {} holds no NATS credentials", path.display())
            .with_help("give a `.creds` file with a JWT and a seed, or a file with a user's NKey seed alone")
    })
}

/// The options with the first credentials that are given. The pipeline file goes before the environment.
fn with_credentials(config: &Connection) -> Result<ConnectOptions> {
    let from_login = |login| match login {
        Login::Token(token) => Ok(ConnectOptions::with_token(token)),
        Login::User(user, password) => Ok(ConnectOptions::with_user_and_password(user, password)),
    };
    let user = || Some(Login::User(env_var("NATS_USER")?, env_var("NATS_PASSWORD").unwrap_or_default()));
    (config.credentials.as_deref().map(from_file))
        .or_else(|| config.servers.login.clone().map(from_login))
        .or_else(|| env_var("NATS_CREDS").map(|path| from_file(&PathBuf::from(path))))
        .or_else(|| user().or_else(|| env_var("NATS_TOKEN").map(Login::Token)).map(from_login))
        .unwrap_or_else(|| Ok(ConnectOptions::new()))
}
