//! Augmenting on the CPU pool.

use std::sync::Arc;
use std::time::Instant;

use super::settle;
use crate::codec::Needs;
use crate::cpu;
use crate::error::Result;
use crate::geometry::Pixel;
use crate::runtime::budget::{Lease, footprint};
use crate::runtime::host::{Carver, HostAllocator, HostBuffer};
use crate::stages::engine::Engine;
use crate::stages::work::{Portion, Sample, Work};

/// Ordinary photos all fit this, so one buffer for each thread serves them.
const USUAL_SCRATCH: u64 = 2 << 20;

pub async fn render(
    engine: &Arc<Engine>,
    work: &mut Work,
    portion: Arc<Portion>,
    pictures: &Arc<Lease<HostBuffer>>,
) -> Result<()> {
    let task = {
        let (engine, portion, pictures, sizes) =
            (engine.clone(), portion.clone(), pictures.clone(), work.sizes.clone());
        move |at: usize| {
            let sample = &portion.samples[at];
            // SAFETY: each row has one sample, and nothing reads the pictures during this stage.
            let views = (0..sizes.len())
                .map(|view| unsafe { pictures.get_mut(engine.demand.picture(&sizes, view, sample.row)) });
            render_sample(&engine, portion.file(sample), sample, views)
        }
    };
    let outcomes = engine.workers.map(work.sequence, portion.samples.len(), 1, task).await;
    portion
        .samples
        .iter()
        .zip(outcomes)
        .try_for_each(|(sample, outcome)| settle(engine, work, sample.row, outcome, None))
}

pub fn render_sample<'a>(
    engine: &Engine,
    file: &[u8],
    sample: &Sample,
    views: impl Iterator<Item = &'a mut [Pixel]>,
) -> Result<()> {
    with_scratch(engine, cpu::needs(&sample.header, file.len(), &sample.plan), |scratch| {
        let start = Instant::now();
        let decoding = cpu::render(&sample.header, file, &sample.plan, scratch, views)?;
        engine.counters.decode.add(decoding);
        engine.counters.process.add(start.elapsed().saturating_sub(decoding));
        Ok(())
    })
}

/// Blocks the pool's thread until there is room. Scratch is held only by threads that are running.
pub fn with_scratch(
    engine: &Engine,
    needs: Needs,
    work: impl FnOnce(&mut Carver) -> Result<()>,
) -> Result<()> {
    let (share, library) = (&engine.shares.scratch, footprint(needs.library as u64));
    let bytes = share.size_class(USUAL_SCRATCH.max(needs.scratch as u64)).min(share.limit() - library);
    let (buffer, _library) = pollster::block_on(async {
        let mut reservation = share.reserve(bytes + library).await;
        (reservation.take(&HostAllocator, bytes).await, reservation.charge(library))
    });
    let buffer = buffer?;
    // SAFETY: the lease is this thread's alone.
    work(&mut Carver(unsafe { buffer.get_mut(0..buffer.len()) }))
}
