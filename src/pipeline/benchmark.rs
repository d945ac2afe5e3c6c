//! Times a pipeline for a benchmark harness such as criterion.

use std::time::{Duration, Instant};

use super::Pipeline;
use crate::base::error::{Result, error};
use crate::spec::Spec;

/// A pipeline that repeats its source, and whose start-up is over.
///
/// Give [`Benchmark::samples`] to criterion as the throughput, and call [`Benchmark::time`] from `iter_custom`.
#[derive(Debug)]
pub struct Benchmark(Pipeline);

impl Benchmark {
    /// Lists the source, compiles, and runs until the buffer pools are filled. The source must not be live.
    pub fn start(spec: Spec) -> Result<Self> {
        if spec.is_live()? {
            return Err(error!(Usage, "a benchmark repeats its source, and a live one cannot be repeated")
                .with_help("replace the source with `Source::folder` of some typical files"));
        }
        let mut benchmark = Self(Pipeline::start_blocking(spec.endless())?);
        benchmark.time(1)?;
        benchmark.0.handle().clear_statistics();
        Ok(benchmark)
    }

    /// The samples in each batch.
    pub fn samples(&self) -> u64 {
        self.0.batch_size as u64
    }

    /// The time that the pipeline takes for this many batches of good samples. The batches that it has prefetched since
    /// the last call are taken first, and do not count.
    pub fn time(&mut self, batches: u64) -> Result<Duration> {
        let prefetch = self.0.summary.prefetch as u64;
        self.take(prefetch + 1)?;
        // Batches that are made side by side arrive in bursts, so a shorter run would show mostly chance.
        let measured = batches.max(2 * prefetch);
        let start = Instant::now();
        let good = self.take(measured)?;
        if good == 0 {
            return Err(error!(Sample, "every sample has failed").with_help("the log gives the causes"));
        }
        Ok(start.elapsed().mul_f64(batches as f64 * self.samples() as f64 / good as f64))
    }

    /// The pipeline, for its [statistics](Pipeline::statistics).
    pub fn pipeline(&self) -> &Pipeline {
        &self.0
    }

    /// Takes this many batches, and gives their good samples.
    fn take(&mut self, batches: u64) -> Result<usize> {
        self.0.iter().take(batches as usize).map(|batch| Ok(batch?.valid_rows())).sum()
    }
}
