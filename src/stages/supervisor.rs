//! The device session that new batches run on, and its replacement after a device fault.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use super::session::{DeviceSession, PipelineShared};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::control::compiled::CompiledGraph;
use crate::control::schedule::When;
use crate::data::position::Position;
use crate::spec::{Config, OnDeviceFault, Spec};

/// Before the second fresh context in a row. It doubles for each further one.
const PAUSE: Duration = Duration::from_millis(250);

pub struct DeviceSupervisor {
    pub shared: Arc<PipelineShared>,
    /// `None` while a new session is being opened.
    session: watch::Sender<Option<Result<Arc<DeviceSession>>>>,
    /// The fresh contexts since a batch was last delivered, and where the consumer then stood.
    retries: Mutex<(u32, Position)>,
}

impl DeviceSupervisor {
    pub fn new(session: DeviceSession) -> Self {
        Self {
            shared: session.shared.clone(),
            session: watch::Sender::new(Some(Ok(Arc::new(session)))),
            retries: Mutex::default(),
        }
    }

    pub async fn session(&self) -> Result<Arc<DeviceSession>> {
        let mut changes = self.session.subscribe();
        let session = changes.wait_for(Option::is_some).await.expect("the sender is here");
        session.clone().expect("it was waited for")
    }

    pub fn current(&self) -> Option<Arc<DeviceSession>> {
        self.session.borrow().clone()?.ok()
    }

    /// Changes parameters from a batch on, or changes nothing.
    pub fn change(&self, values: Vec<(String, Value)>, when: When) -> Result<Position> {
        let session = self.current().ok_or_else(|| {
            error!(Device, "the pipeline has lost its device").with_help("try again once it delivers batches")
        })?;
        self.shared.progress.change(values, when, |spec| {
            let compiled = revise(&self.shared.config, spec, &self.shared.progress.feed)?;
            session.make_room(&compiled).map(|()| compiled)
        })
    }

    /// Whether the batches are made again after this error, so that the consumer need not see it.
    pub fn recovers(self: &Arc<Self>, fault: &Error) -> bool {
        let (PipelineShared { config, progress, .. }, fault) = (&*self.shared, fault.clone());
        let lost =
            self.current().and_then(|session| Some(session.gpu.as_ref()?.client.device().info().clone()));
        let Some(lost) = lost
            .filter(|_| fault.kind() == ErrorKind::Device && config.on_device_fault != OnDeviceFault::Fail)
        else {
            return false;
        };
        self.session.send_replace(None);
        progress.redo();
        let (supervisor, dispatch) = (self.clone(), tracing::dispatcher::get_default(Clone::clone));
        let replace = move || {
            _ = supervisor.session.send_replace(Some(tracing::dispatcher::with_default(&dispatch, || {
                supervisor.replace(&lost, fault)
            })))
        };
        if let Err(cause) = std::thread::Builder::new().name("feedmill-renew".into()).spawn(replace) {
            self.session.send_replace(Some(Err(error!(
                Internal,
                "cannot start a thread to renew the device: {cause}"
            ))));
        }
        true
    }

    /// The number of the next fresh context, if another is allowed.
    fn next_retry(&self) -> Option<u32> {
        let (PipelineShared { config, progress, .. }, mut retries) = (&*self.shared, self.retries.lock());
        let position = progress.cursor().position;
        *retries = (if retries.1 == position { retries.0 + 1 } else { 1 }, position);
        // A context of the program's own is not ours to replace.
        (retries.0 <= config.limits.device_retries && config.own_device.is_none() && !progress.is_stopped())
            .then_some(retries.0)
    }

    fn replace(&self, lost: &crate::device::DeviceInfo, mut fault: Error) -> Result<Arc<DeviceSession>> {
        let PipelineShared { config, counters, progress, .. } = &*self.shared;
        counters.tally.lock().device_faults += 1;
        while let Some(retry) = self.next_retry() {
            tracing::warn!(
                "{}; trying a fresh context ({retry} of {})",
                fault.message(),
                config.limits.device_retries
            );
            std::thread::sleep(PAUSE * (1 << retry.min(8) >> 2));
            if progress.is_stopped() {
                break;
            }
            match DeviceSession::renew(&self.shared, Some(lost.clone())) {
                Ok(session) => return Ok(Arc::new(session)),
                Err(error) => fault = error,
            }
        }
        if config.on_device_fault == OnDeviceFault::Cpu && !progress.is_stopped() {
            tracing::warn!("{}; going on with the CPU", fault.message());
            return DeviceSession::renew(&self.shared, None).map(Arc::new);
        }
        Err(error!(Device, "{} failed, and did not recover: {}", lost.name, fault.message()).with_help(
            "raise `limits.device_retries`, or set `on_device_fault = \"cpu\"` to go on without it",
        ))
    }
}

/// The compiled graph for a changed description of the pipeline that `config` describes.
pub fn revise(config: &Config, changed: &Spec, feed: &Arc<dyn crate::source::Feed>) -> Result<CompiledGraph> {
    let changed = Config::new(changed)?;
    if !changed.is_wired_as(config) {
        return Err(error!(
            Spec,
            "the length of clips, the operators, their wiring and their programs cannot change while a pipeline runs"
        )
        .with_help(
            "change only parameters, such as `p` to switch an operator on or off, or start a new pipeline",
        ));
    }
    CompiledGraph::new(&changed, feed.outline())
}
