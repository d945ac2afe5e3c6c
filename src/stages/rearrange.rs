//! The rearrange stage: decides which picture each row and frame of the outputs shows.
//!
//! It moves no pixels. It composes one index map, through which the output stage then reads.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::dead_letter;
use super::work::{RenderedBatch, Row, Work};
use crate::base::error::{Result, error};
use crate::runtime::stage::Stage;
use crate::spec::OnError;

/// `limits.max_failures` is a share of this many samples.
const WINDOW: u64 = 1000;

#[derive(Default)]
pub struct Rearrange {
    recent: RefCell<Recent>,
}

#[derive(Default)]
struct Recent {
    generation: u64,
    seen: u64,
    /// The number of each sample within the window that failed.
    failed: VecDeque<u64>,
}

impl Stage for Rearrange {
    type Input = RenderedBatch;
    type Output = RenderedBatch;
    const NAME: &'static str = "rearrange";

    fn process(
        self: Rc<Self>,
        batch: RenderedBatch,
    ) -> impl Future<Output = Result<RenderedBatch>> + 'static {
        let RenderedBatch { mut work, pictures } = batch;
        let verdict = self.judge(&work);
        async move {
            dead_letter::record(&work).await?;
            verdict?;
            let on_error =
                if work.ticket.is_requests { OnError::Replace } else { work.session.config.on_error };
            work.gather = (!work.is_whole()).then(|| gather(&work, on_error));
            Ok(RenderedBatch { work, pictures })
        }
    }
}

impl Rearrange {
    /// Whether the batch's failures end the run.
    fn judge(&self, work: &Work) -> Result<()> {
        if work.ticket.is_requests {
            return Ok(());
        }
        let config = &work.session.config;
        let mut recent = self.recent.borrow_mut();
        if recent.generation != work.generation {
            *recent = Recent { generation: work.generation, ..Recent::default() };
        }
        for (&row, failure) in work.bad_rows() {
            let named = work.named_failure(row);
            if config.on_error == OnError::Fail {
                let go_on = "set `on_error` to \"skip\" or \"replace\" to go on without it";
                let error =
                    named.with_help(failure.help().map_or(go_on.into(), |fix| format!("{fix}; or {go_on}")));
                return Err(error);
            }
            work.session.counters.log_failure(&named);
            let number = recent.seen + row as u64;
            recent.failed.retain(|earlier| earlier + WINDOW > number);
            recent.failed.push_back(number);
            let count = recent.failed.len();
            if let Some(share) =
                config.limits.max_failures.filter(|share| count as f64 > share * WINDOW as f64)
            {
                let summary = format!(
                    "{count} of the last {WINDOW} samples failed, more than `limits.max_failures` ({share})"
                );
                let error = error!(Sample, "{summary}\n  the last: {}", named.message());
                return Err(error.with_help("mend the source, or raise that limit"));
            }
        }
        recent.seen += work.ticket.picks.len() as u64;
        Ok(())
    }
}

/// Failed rows that are not skipped, and padded ones, copy the nearest earlier good row, wrapping round.
fn gather(work: &Work, on_error: OnError) -> Arc<[Row]> {
    let is_good = |row: &usize| *row < work.ticket.picks.len() && !work.failures.contains_key(row);
    let mut nearest = (0..work.ticket.rows).rfind(is_good);
    let kept =
        (0..work.ticket.rows).filter(|row| on_error == OnError::Replace || !work.failures.contains_key(row));
    kept.map(|row| {
        nearest = Some(row).filter(is_good).or(nearest);
        Row { shows: nearest, valid: nearest == Some(row) }
    })
    .collect()
}

/// The index map of one view: for each row and frame of the outputs its picture, or `None` for zeros.
pub fn index_map(work: &Work, view: usize) -> Vec<Option<usize>> {
    let of_row = |row: Option<usize>| {
        (0..work.layout.frames[view])
            .map(move |frame| Some(work.selections.picture(&work.layout, row?, view, frame)))
    };
    work.sources().iter().flat_map(|row| of_row(row.shows)).collect()
}
