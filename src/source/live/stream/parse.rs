//! Reads the keys of a `stream` source. No error shows a URL or its line: what is malformed cannot be told from a
//! password.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Camera, CameraProducer, CamerasConfig, DecoderLimits, PixelOptions, Roster, Tls};
use crate::base::error::{Result, error};
use crate::source::clips::ClipSampling;
use crate::source::live::LiveConfig;
use crate::source::parse::live::{self, time};
use crate::source::parse::{SourcePlace, SourceTable, clips};
use crate::tree::TreeNode;

const MAX_CAMERAS: usize = 1024;
/// Up to this label, the cameras' names are the source's classes.
const MAX_NAMED_LABEL: i64 = 4095;

/// Checks one camera's URL, which errors call `origin`. Without a `name`, the camera is called by its host and port.
pub fn camera(origin: &str, name: Option<&str>, url: Option<&str>) -> Result<Camera> {
    if name.is_some_and(|name| name.contains("://")) {
        return Err(error!(Spec, "a camera has a URL for its name")
            .with_help("give the name first, and then the URL"));
    }
    let url = url.map(str::trim).filter(|url| !url.contains('\0')).and_then(|url| url.split_once("://"));
    let url = url.map(|(scheme, rest)| format!("{}://{rest}", scheme.to_lowercase())).unwrap_or_default();
    // An unescaped `/`, `?` or `#` in a password would make the part before it pass for the host.
    let is_unambiguous = |parsed: &url::Url| {
        !url.contains('@') || parsed.password().is_some() || !parsed.username().is_empty()
    };
    let parsed = url::Url::parse(&url).ok().filter(|parsed| {
        Camera::SCHEMES.contains(&parsed.scheme()) && parsed.has_host() && is_unambiguous(parsed)
    });
    let parsed = parsed.ok_or_else(|| {
        error!(Spec, "{origin} is not the URL of a live stream").with_help(format_args!(
            "begin it with {}://, and percent-encode a user, a password and any other `@`; files need `kind = \"video\"`",
            Camera::SCHEMES.join("://, ")
        ))
    })?;
    let port = parsed.port().map_or(String::new(), |port| format!(":{port}"));
    let is_host = url.matches('@').count() <= 1 || !parsed[url::Position::AfterPort..].contains('@');
    let address =
        if is_host { format!("{}{port}", parsed.host_str().unwrap_or_default()) } else { "camera".into() };
    Ok(Camera {
        name: name.map_or(address, Into::into),
        url,
        label: 0,
        has_own_name: name.is_some(),
        has_own_label: false,
    })
}

/// The cameras that `--input`, `url` or `path` names. Those that share a name get their number added to it.
fn cameras(entry: &TreeNode, place: SourcePlace) -> Result<Vec<Camera>> {
    if let Some(input) = place.pipeline.input {
        return Ok(vec![camera("--input", None, input.to_str())?]);
    }
    if entry.get("url").and(entry.get("path")).is_some() {
        return Err(error!(Spec, "`source` has both `url` and `path`").with_help("remove `path`"));
    }
    let Some(urls) = entry.get("url").or(entry.get("path")) else { return Ok(Vec::new()) };
    let is_named = urls.value.is_object();
    let items = if is_named { urls.entries()? } else { urls.items() };
    if items.len() > MAX_CAMERAS {
        return Err(error!(
            Spec,
            "`source.url` has {} cameras, and a pipeline may have {MAX_CAMERAS}",
            items.len()
        ));
    }
    let read = |url: &TreeNode| {
        let origin = if urls.value.is_string() {
            "`source.url`".into()
        } else {
            format!("`source.url.{}`", url.key())
        };
        camera(&origin, is_named.then(|| url.key()), url.value.as_str())
    };
    let all: Vec<_> = items.iter().map(read).collect::<Result<_>>()?;
    let with_unique_name = |(number, camera): (usize, &Camera)| match all
        .iter()
        .filter(|other| other.name == camera.name)
        .count()
    {
        1 => camera.clone(),
        _ => Camera { name: format!("{}#{number}", camera.name), ..camera.clone() },
    };
    Ok(all.iter().enumerate().map(with_unique_name).collect())
}

/// Gives the cameras the labels in the key `labels`, and the others those that follow, in their order.
fn with_labels(mut cameras: Vec<Camera>, entry: &TreeNode) -> Result<Vec<Camera>> {
    let mut next_label = 0;
    for label in entry.read("labels", TreeNode::entries)?.unwrap_or_default() {
        if cameras.iter().any(|camera| !camera.has_own_name) {
            return Err(error!(Spec, "`source.labels` needs cameras with names")
                .with_help("write `url` as a table, as in `{ door = \"rtsp://...\" }`"));
        }
        let Some(camera) = cameras.iter_mut().find(|camera| camera.name == label.key()) else {
            let names = Vec::from_iter(cameras.iter().map(|camera| &*camera.name)).join("`, `");
            return Err(error!(Spec, "`source.labels` has a name that no camera has")
                .with_help(format_args!("they are `{names}`")));
        };
        camera.label = label.integer(0..=i32::MAX as u64)? as i64;
        camera.has_own_label = true;
        next_label = next_label.max(camera.label + 1);
    }
    for (camera, label) in cameras.iter_mut().filter(|camera| !camera.has_own_label).zip(next_label..) {
        camera.label = label;
    }
    Ok(cameras)
}

fn stream(table: &SourceTable, sampling: ClipSampling) -> Result<CameraProducer> {
    let SourceTable { entry, place, .. } = *table;
    let tls = Tls {
        verifies: entry.read("tls_verify", TreeNode::flag)?.unwrap_or(true),
        authorities: entry.read("tls_ca", |file| place.path(file))?,
    };
    if !tls.verifies && tls.authorities.is_some() {
        return Err(error!(Spec, "`source.tls_ca` has no effect with `tls_verify = false`")
            .with_help("remove one of them"));
    }
    let cameras = with_labels(cameras(entry, place)?, entry)?;
    let limits = place.pipeline.limits.clone()?;
    let stated = entry.read("max_cameras", |count| count.count(MAX_CAMERAS as u64))?;
    let capacity =
        stated.unwrap_or(if limits.decoders.is_some() { cameras.len().max(1) } else { MAX_CAMERAS });
    let memory = limits.decoders.map_or(u64::MAX, |all| all / capacity as u64);
    let config = CamerasConfig {
        tls,
        decoder_limits: DecoderLimits::new(memory, limits.max_pixels),
        video_decoders: Arc::default(),
        sampling,
        pixels: PixelOptions::read(entry)?,
        drops_oldest: entry.read("when_full", |full| full.choice("value", &["wait", "drop"]))? == Some(1),
        states_queue: entry.get("queue").is_some(),
        timeout: time(entry, "timeout", Duration::from_millis(100), Duration::from_secs(5))?,
        retry_for: entry.read("retry_for", TreeNode::duration)?,
    };
    let state = Mutex::new((Roster::new(cameras, capacity)?, None));
    Ok(CameraProducer { state, config, may_be_empty: stated.is_some(), running: Arc::default() })
}

/// The classes are the names of the cameras.
pub fn parse(table: &SourceTable) -> Result<LiveConfig> {
    let sampling = clips::sampling(table.entry)?;
    let producer = Arc::new(stream(table, sampling)?);
    let cameras = producer.cameras();
    let highest = cameras.iter().map(|camera| camera.label).max().filter(|&label| label <= MAX_NAMED_LABEL);
    let name_of =
        |label| cameras.iter().find(|camera| camera.label == label).map(|camera| camera.name.clone());
    let classes =
        (0..highest.map_or(0, |label| label + 1)).map(|label| name_of(label).unwrap_or_default()).collect();
    let config = live::with_producer(table, producer.clone())?;
    Ok(LiveConfig { classes, clips: Some(sampling.length), cameras: Some(producer), ..config })
}
