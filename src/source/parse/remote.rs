//! Reads `[source.remote]`.

use std::time::Duration;

use crate::base::error::{Result, error};
use crate::source::remote::RemoteConfig;
use crate::tree::TreeNode;

/// What a source that can read from a server adds to its keys.
pub const KEYS: [&str; 1] = ["remote"];

const SETTINGS: [&str; 7] =
    ["endpoint", "region", "anonymous", "token_env", "timeout", "retry_for", "concurrency"];
/// Parts of the names under which a credential might be tried.
const SECRETS: [&str; 8] =
    ["secret", "access_key", "api_key", "password", "token", "auth", "credential", "headers"];

/// `source` is the table that may hold `remote`.
pub fn read(source: &TreeNode) -> Result<RemoteConfig> {
    let usual = RemoteConfig::default();
    let Some(entry) = source.get(KEYS[0]) else { return Ok(usual) };
    refuse_credentials(&entry, &SETTINGS)?;
    entry.allow(&SETTINGS)?;
    let text = |key| entry.read(key, |text| text.text().map(String::from));
    let timeout = |timeout: &TreeNode| match timeout.duration()? {
        Duration::ZERO => Err(timeout.expected("a time above 0")),
        time => Ok(time),
    };
    Ok(RemoteConfig {
        endpoint: text("endpoint")?,
        region: text("region")?,
        anonymous: entry.read("anonymous", TreeNode::flag)?.unwrap_or(usual.anonymous),
        token_env: text("token_env")?,
        timeout: entry.read("timeout", timeout)?.unwrap_or(usual.timeout),
        retry_for: entry.read("retry_for", TreeNode::duration)?.unwrap_or(usual.retry_for),
        concurrency: entry.read("concurrency", |count| count.count(1024))?.unwrap_or(usual.concurrency),
        stop: usual.stop,
    })
}

/// Unlike the error for any other unknown key, this one does not show the line.
pub fn refuse_credentials(table: &TreeNode, known: &[&str]) -> Result<()> {
    let is_secret =
        |key: &str| !known.contains(&key) && SECRETS.iter().any(|it| key.to_lowercase().contains(it));
    table.entries()?.iter().find(|entry| is_secret(entry.key())).map_or(Ok(()), |entry| {
        Err(error!(
            Spec,
            "unknown key `{}` in `{}`: a pipeline holds no credentials",
            entry.key(),
            table.key()
        )
        .with_help(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a variable in `remote.token_env`",
        ))
    })
}
