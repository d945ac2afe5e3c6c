//! Augmenting on the CPU pool.

use std::sync::Arc;
use std::time::Instant;

use super::settle;
use crate::cpu;
use crate::error::Result;
use crate::runtime::budget::Lease;
use crate::runtime::host::HostBuffer;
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
        move |at: usize| {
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
            render_sample(&engine, &portion, sample, cpu::Pictures { views, carried: &carried })
        }
    };
    let outcomes = engine.workers.map(work.sequence, portion.samples.len(), 1, task).await;
    portion
        .samples
        .iter()
        .zip(outcomes)
        .try_for_each(|(sample, outcome)| settle(engine, work, sample, outcome, Some("no device")))
}

pub fn render_sample(
    engine: &Engine,
    portion: &Portion,
    sample: &Sample,
    pictures: cpu::Pictures,
) -> Result<()> {
    let image = |slot: usize| portion.image(sample, slot);
    engine.with_scratch(cpu::needs(image, &sample.plan), |scratch| {
        let start = Instant::now();
        let decoding = cpu::render(image, &sample.plan, scratch, pictures)?;
        engine.counters.decode.add(decoding);
        engine.counters.process.add(start.elapsed().saturating_sub(decoding));
        Ok(())
    })
}
