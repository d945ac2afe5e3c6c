//! Augmenting on the CPU pool.

use std::sync::Arc;
use std::time::Instant;

use super::settle;
use crate::base::error::Result;
use crate::codec::Needs;
use crate::exec::cpu;
use crate::runtime::budget::Lease;
use crate::runtime::host::{Carver, HostBuffer};
use crate::stages::session::DeviceSession;
use crate::stages::work::{ReadRound, Sample, Work};

pub async fn render(
    session: &Arc<DeviceSession>,
    work: &mut Work,
    round: Arc<ReadRound>,
    pictures: &Arc<Lease<HostBuffer>>,
) -> Result<()> {
    let task = {
        let (session, round, pictures) = (session.clone(), round.clone(), pictures.clone());
        let layout = work.layout.clone();
        move |at: usize, scratch: &mut [u8]| {
            let sample = &round.samples[at];
            // SAFETY: each row has one sample, and a phase's own views are read only after it.
            let views = sample
                .plan
                .views
                .iter()
                .map(|view| unsafe { pictures.get_mut(layout.of_row(sample.row, view)) })
                .collect();
            // SAFETY: an earlier phase's views are no longer written.
            let carried = |view: usize, picture: usize| unsafe { pictures.get(layout.bytes(view, picture)) };
            render_sample(&session, &round, sample, cpu::Pictures { views, carried: &carried }, scratch)
        }
    };
    let needs = {
        let round = round.clone();
        move |at: usize| Some(needs(&round, &round.samples[at]))
    };
    let outcomes = session.map_with_scratch(work.sequence, round.samples.len(), 1, needs, task).await;
    round
        .samples
        .iter()
        .zip(outcomes)
        .try_for_each(|(sample, outcome)| settle(session, work, sample, outcome, Some("no device")))
}

/// The scratch memory of [`render_sample`].
pub fn needs(round: &ReadRound, sample: &Sample) -> Needs {
    cpu::needs(|slot| round.image(sample, slot), &sample.plan)
}

pub fn render_sample(
    session: &DeviceSession,
    round: &ReadRound,
    sample: &Sample,
    pictures: cpu::Pictures,
    scratch: &mut [u8],
) -> Result<()> {
    let start = Instant::now();
    let decoding =
        cpu::render(|slot| round.image(sample, slot), &sample.plan, &mut Carver(scratch), pictures)?;
    session.counters.decode.add(decoding);
    session.counters.process.add(start.elapsed().saturating_sub(decoding));
    Ok(())
}
