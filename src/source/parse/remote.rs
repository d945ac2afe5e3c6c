//! Reads `[source.remote]` and `[sink.remote]`.

use std::time::Duration;

use crate::base::error::{Result, error};
use crate::source::remote::RemoteConfig;
use crate::tree::TreeNode;

/// What a source that can read from a server adds to its keys.
pub const KEYS: [&str; 1] = ["remote"];

/// The keys of `[source.remote]`.
const REMOTE_KEYS: [&str; 7] =
    ["endpoint", "region", "anonymous", "token_env", "timeout", "retry_for", "concurrency"];
/// Parts of the names under which a credential might be tried.
const SECRET_WORDS: [&str; 8] =
    ["secret", "access_key", "api_key", "password", "token", "auth", "credential", "headers"];

/// Reads the child `remote` of the table `source`, or gives the defaults.
pub fn read(source: &TreeNode) -> Result<RemoteConfig> {
    let defaults = RemoteConfig::default();
    let Some(node) = source.get(KEYS[0]) else { return Ok(defaults) };
    refuse_credentials(&node, &REMOTE_KEYS)?;
    node.allow(&REMOTE_KEYS)?;
    let text = |key| node.read(key, |text| text.text().map(String::from));
    let timeout = |timeout: &TreeNode| match timeout.duration()? {
        Duration::ZERO => Err(timeout.expected("a time above 0")),
        time => Ok(time),
    };
    Ok(RemoteConfig {
        endpoint: text("endpoint")?,
        region: text("region")?,
        anonymous: node.read("anonymous", TreeNode::flag)?.unwrap_or(defaults.anonymous),
        token_env: text("token_env")?,
        timeout: node.read("timeout", timeout)?.unwrap_or(defaults.timeout),
        retry_for: node.read("retry_for", TreeNode::duration)?.unwrap_or(defaults.retry_for),
        concurrency: node.read("concurrency", |count| count.count(1024))?.unwrap_or(defaults.concurrency),
        stop: defaults.stop,
    })
}

/// Refuses an unknown key that looks like a credential. Unlike the error for any other unknown key, this one does not
/// show the line.
pub fn refuse_credentials(table: &TreeNode, known: &[&str]) -> Result<()> {
    let is_secret = |key: &str| {
        !known.contains(&key) && SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word))
    };
    let Some(node) = table.entries()?.into_iter().find(|node| is_secret(node.key())) else { return Ok(()) };
    Err(error!(Spec, "unknown key `{}` in `{}`: a pipeline holds no credentials", node.key(), table.key())
        .with_help(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a variable in `remote.token_env`",
        ))
}
