//! Checks a `[source]` whose samples arrive.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::source::Place;
use crate::base::error::{Result, error};
use crate::source::live::watch::{After, Watch, WatchConfig};
use crate::source::live::{LiveConfig, Producer, Push};
use crate::source::remote::{is_url, shown};
use crate::tree::Entry;

/// Each kind with its own keys.
pub const PUSH: &[&str] = &["classes", "queue", "queue_bytes"];
pub const WATCH: &[&str] = &[
    "path",
    "classes",
    "extensions",
    "queue",
    "queue_bytes",
    "after",
    "move_to",
    "settle",
    "rescan",
    "notify",
    "retry_for",
];
#[rustfmt::skip]
pub const NATS: &[&str] = &[
    "url", "stream", "consumer", "subject", "classes", "queue", "queue_bytes", "ack_wait", "retry_for",
    "credentials", "tls_ca", "tls_cert", "tls_key",
    // Refused below, where the error does not show their line.
    "password", "token",
];

#[rustfmt::skip]
pub const STREAM: &[&str] = &[
    "url", "path", "sequence_length", "stride", "step", "fps", "when_full", "timeout", "retry_for", "queue", "queue_bytes",
    "tls_ca", "tls_verify",
];

const RETRY_FOR: Duration = Duration::from_secs(60);

/// The time under `key`, small enough to add to any instant.
pub fn time(entry: &Entry, key: &str, least: Duration, usual: Duration) -> Result<Duration> {
    let read = |time: &Entry| match time.duration()? {
        found if found < least => Err(time.expected(format_args!("at least {least:?}"))),
        found => Ok(found.min(Duration::from_secs(1 << 30))),
    };
    Ok(entry.read(key, read)?.unwrap_or(usual))
}

fn move_to(entry: &Entry, place: Place) -> Result<PathBuf> {
    let folder = place.path(&entry.require("move_to", "name the folder to move files to")?)?;
    if is_url(&folder) {
        let url = shown(&folder);
        return Err(error!(Spec, "`source.move_to` must be a folder on this machine, but is the URL {url}")
            .with_help("name a local folder, and copy from there"));
    }
    Ok(folder)
}

fn watch(entry: &Entry, place: Place, path: Option<&Path>, classes: &[String]) -> Result<Watch> {
    let after = entry.read("after", |after| after.choice("value", &["keep", "move", "delete"]))?;
    let after = match (after, entry.get("move_to")) {
        (Some(1), _) => After::Move(move_to(entry, place)?),
        (_, Some(to)) => {
            return Err(to
                .error("`move_to` is for `after = \"move\"`")
                .with_help("add that, or remove `move_to`"));
        }
        (Some(2), _) => After::Delete,
        _ => After::Keep,
    };
    Ok(Watch::new(WatchConfig {
        path: path.map(Path::to_owned).unwrap_or_default(),
        classes: classes.into(),
        filter: super::source::file_filter(entry)?,
        after,
        dead_letter: place
            .spec
            .root()
            .read("dead_letter", Entry::text)?
            .map(|folder| place.spec.base.join(folder)),
        settle: time(entry, "settle", Duration::ZERO, Duration::from_secs(1))?,
        rescan: time(entry, "rescan", Duration::from_millis(10), Duration::from_secs(10))?,
        notify: entry.read("notify", Entry::flag)?.unwrap_or(true),
        retry_for: time(entry, "retry_for", Duration::ZERO, RETRY_FOR)?,
    }))
}

#[cfg(not(feature = "nats"))]
fn nats(entry: &Entry, _: Place, _: Option<&Path>, _: &[String]) -> Result<Push> {
    Err(entry.get("kind").as_ref().unwrap_or(entry).error("this build has no `nats` source").with_help(
        "build it with `--features nats`, or add the feature `nats` to the dependency on feedmill",
    ))
}

#[cfg(feature = "nats")]
fn nats(
    entry: &Entry,
    place: Place,
    input: Option<&Path>,
    classes: &[String],
) -> Result<impl Producer + use<>> {
    use crate::source::live::nats::{Nats, NatsConfig, Servers};

    if let Some(secret) = entry.get("password").or(entry.get("token")) {
        return Err(error!(Spec, "unknown key `{}` in `source`", secret.key())
            .with_help("set NATS_USER and NATS_PASSWORD, or NATS_TOKEN, or name a file in `credentials`"));
    }
    if input.is_some() {
        return Err(error!(Spec, "--input does not apply to a `nats` source").with_help("set `source.url`"));
    }
    let (origin, url) = match (entry.get("url"), std::env::var("NATS_URL")) {
        (None, Ok(url)) => ("NATS_URL", Some(url)),
        _ => {
            let url = entry.require("url", "add `url = \"nats://HOST:4222\"`, or set NATS_URL")?;
            ("`source.url`", url.texts().ok().map(|urls| urls.join(",")))
        }
    };
    // Neither the line nor the value is shown: what is malformed cannot be told from a password.
    let servers = url.as_deref().and_then(Servers::parse).ok_or_else(|| {
        error!(Spec, "{origin} is not the URL of a NATS server").with_help(
            "write `nats://HOST:PORT` or `tls://HOST:PORT`, and percent-encode a user and password",
        )
    })?;
    let is_token =
        |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    let name = |name: Entry| match name.text()? {
        text if is_token(text) && !text.contains(['.', '*', '>', '/', '\\']) => Ok(text.to_owned()),
        _ => Err(name.expected("a name without spaces, dots, slashes, `*` or `>`")),
    };
    let subject = |subject: &Entry| match subject.text()? {
        text if text.split('.').all(is_token) => Ok(text.to_owned()),
        _ => Err(subject.expected("a subject such as \"images.>\"")),
    };
    let file = |key| entry.read(key, |file| place.path(file));
    let tls_client = match entry.get("tls_cert").or(entry.get("tls_key")) {
        Some(_) => {
            let part = |key| place.path(&entry.require(key, "`tls_cert` and `tls_key` go together")?);
            Some((part("tls_cert")?, part("tls_key")?))
        }
        None => None,
    };
    Ok(Nats::new(NatsConfig {
        servers,
        stream: name(entry.require("stream", "name the JetStream stream that holds the images")?)?,
        consumer: name(
            entry.require("consumer", "name a durable consumer; it is created if it is missing")?,
        )?,
        subject: entry.read("subject", subject)?,
        ack_wait: time(entry, "ack_wait", Duration::from_millis(100), Duration::from_secs(30))?,
        retry_for: time(entry, "retry_for", Duration::ZERO, RETRY_FOR)?,
        credentials: file("credentials")?,
        tls_ca: file("tls_ca")?,
        tls_client,
        classes: classes.into(),
    }))
}

#[cfg_attr(not(feature = "video"), expect(clippy::ptr_arg, reason = "a stream adds its cameras"))]
fn producer(
    kind: &str,
    entry: &Entry,
    place: Place,
    path: Option<&Path>,
    classes: &mut Vec<String>,
) -> Result<Arc<dyn Producer>> {
    Ok(match kind {
        #[cfg(feature = "video")]
        "stream" => {
            let stream = super::stream::read(entry, place)?;
            classes.extend(stream.cameras.iter().map(|camera| camera.name.clone()));
            Arc::new(stream)
        }
        "watch" => Arc::new(watch(entry, place, path, classes)?),
        "nats" => Arc::new(nats(entry, place, path, classes)?),
        _ => Arc::new(Push),
    })
}

pub fn read(
    kind: &str,
    entry: &Entry,
    place: Place,
    path: Option<&Path>,
    classes: Option<Vec<String>>,
) -> Result<LiveConfig> {
    let root = place.spec.root();
    let is_set = |key: &str, usual: serde_json::Value| root.get(key).filter(|entry| *entry.value != usual);
    let misplaced = [
        (entry.get("shuffle").filter(|shuffle| shuffle.value == true), "its samples come as they arrive"),
        (is_set("shard", "0/1".into()), "to share the load, start several processes on one `nats` consumer"),
        (
            root.get("last_batch").filter(|at| at.keyword() == Ok(crate::source::LastBatch::Drop)),
            "every short batch would be lost",
        ),
    ];
    if let Some((key, help)) = misplaced.into_iter().find_map(|(key, help)| Some((key?, help))) {
        return Err(key
            .error(format_args!("this `{}` does not apply to a `{kind}` source", key.key()))
            .with_help(format_args!("remove it: {help}")));
    }
    let mut classes = classes.unwrap_or_default();
    let clips = (kind == "stream")
        .then(|| super::clips::check_build(entry, kind).and_then(|()| super::clips::sampling(entry)))
        .transpose()?;
    let memory = root.get("limits").map_or(Ok(None), |limits| limits.read("memory", Entry::bytes))?;
    Ok(LiveConfig {
        producer: producer(kind, entry, place, path, &mut classes)?,
        classes,
        clips: clips.map(|sampling| sampling.length),
        queue: entry.read("queue", |queue| queue.count(1 << 22))?,
        queue_bytes: entry
            .read("queue_bytes", Entry::bytes)?
            .unwrap_or(memory.map_or(u64::MAX, |memory| memory / 4).min(256 << 20)),
        max_wait: root
            .read("max_wait", Entry::duration)?
            .unwrap_or(Duration::from_millis(50))
            .min(Duration::from_secs(1 << 30)),
    })
}
