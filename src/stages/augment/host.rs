//! Augmenting on the CPU pool.

use std::sync::Arc;
use std::time::Instant;

use super::settle;
use crate::base::error::Result;
use crate::codec::Needs;
use crate::exec::cpu;
use crate::runtime::budget::Lease;
use crate::runtime::host::{Carver, HostBuffer};
use crate::stages::engine::Engine;
use crate::stages::work::{Portion, Sample, Work};

pub async fn render(
    engine: &Arc<Engine>,
    work: &mut Work,
    portion: Arc<Portion>,
    pictures: &Arc<Lease<HostBuffer>>,
) -> Result<()> {
    let task = {
        let (engine, portion, pictures) = (engine.clone(), portion.clone(), pictures.clone());
        let gallery = work.gallery.clone();
        move |at: usize, scratch: &mut [u8]| {
            let sample = &portion.samples[at];
            // SAFETY: each row has one sample, and a phase's own views are read only after it.
            let views = sample
                .plan
                .views
                .iter()
                .map(|view| unsafe { pictures.get_mut(gallery.of_row(sample.row, view)) })
                .collect();
            // SAFETY: an earlier phase's views are no longer written.
            let carried = |view: usize, picture: usize| unsafe { pictures.get(gallery.bytes(view, picture)) };
            render_sample(&engine, &portion, sample, cpu::Pictures { views, carried: &carried }, scratch)
        }
    };
    let needs = {
        let portion = portion.clone();
        move |at: usize| Some(needs(&portion, &portion.samples[at]))
    };
    let outcomes = engine.map_with_scratch(work.sequence, portion.samples.len(), 1, needs, task).await;
    portion
        .samples
        .iter()
        .zip(outcomes)
        .try_for_each(|(sample, outcome)| settle(engine, work, sample, outcome, Some("no device")))
}

/// The scratch memory of [`render_sample`].
pub fn needs(portion: &Portion, sample: &Sample) -> Needs {
    cpu::needs(|slot| portion.image(sample, slot), &sample.plan)
}

pub fn render_sample(
    engine: &Engine,
    portion: &Portion,
    sample: &Sample,
    pictures: cpu::Pictures,
    scratch: &mut [u8],
) -> Result<()> {
    let start = Instant::now();
    let decoding =
        cpu::render(|slot| portion.image(sample, slot), &sample.plan, &mut Carver(scratch), pictures)?;
    engine.counters.decode.add(decoding);
    engine.counters.process.add(start.elapsed().saturating_sub(decoding));
    Ok(())
}
