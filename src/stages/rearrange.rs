//! The rearrange stage: decides which picture each row and frame of the outputs shows.
//!
//! It moves no pixels. The output stage reads them through the map that it makes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::batch::{ArrangedBatch, Arrangement, BatchState, OutputRow, RenderedBatch};
use super::dead_letter;
use crate::base::error::{Error, Result, error};
use crate::runtime::stage::Stage;
use crate::source::LastBatch;
use crate::spec::OnError;
use crate::tensor::{Recipient, expired};

/// `limits.max_failures` is a share of this many samples.
const WINDOW: u64 = 1000;

/// The third stage. It applies `on_error` and `limits.max_failures`.
#[derive(Default)]
pub struct RearrangeStage {
    window: RefCell<FailureWindow>,
}

/// The failures among the last [`WINDOW`] samples of a generation.
#[derive(Default)]
struct FailureWindow {
    generation: u64,
    /// The number of samples in the generation's earlier batches.
    samples_before: u64,
    /// The number of each sample within the window that failed.
    failed: VecDeque<u64>,
}

impl Stage for RearrangeStage {
    type Input = RenderedBatch;
    type Output = ArrangedBatch;
    const NAME: &'static str = "rearrange";

    fn is_unordered(batch: &RenderedBatch) -> bool {
        batch.state.ticket.is_requests()
    }

    fn process(
        self: Rc<Self>,
        batch: RenderedBatch,
    ) -> impl Future<Output = Result<ArrangedBatch>> + 'static {
        let RenderedBatch { mut state, pictures } = batch;
        let checked = self.check_failures(&state);
        async move {
            dead_letter::record(&state).await?;
            checked?;
            if state.ticket.recipient == Recipient::Model {
                fail_abandoned(&mut state)?;
            }
            let rows = output_rows(&state);
            Ok(ArrangedBatch { arrangement: Arrangement { state, rows }, pictures })
        }
    }
}

impl RearrangeStage {
    /// Logs and counts the batch's failures, and gives an error if they end the run.
    fn check_failures(&self, state: &BatchState) -> Result<()> {
        if state.ticket.is_requests() {
            return Ok(());
        }
        let config = &state.shared.config;
        let bad_rows = Vec::from_iter(state.bad_rows().map(|(&row, _)| row));
        let has_failed = (0..state.ticket.picks.len()).map(|row| bad_rows.binary_search(&row).is_ok());
        state.shared.counters.recent.lock().add(has_failed);
        let mut window = self.window.borrow_mut();
        if window.generation != state.generation {
            *window = FailureWindow { generation: state.generation, ..FailureWindow::default() };
        }
        for (&row, _) in state.bad_rows() {
            let named = apply_on_error(state, row)?;
            let number = window.samples_before + row as u64;
            window.failed.retain(|earlier| earlier + WINDOW > number);
            window.failed.push_back(number);
            let count = window.failed.len();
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
        window.samples_before += state.ticket.picks.len() as u64;
        Ok(())
    }
}

/// Logs a row's failure and gives it, with the sample's key. Under `on_error = "fail"` it is the error that ends the run.
pub fn apply_on_error(state: &BatchState, row: usize) -> Result<Error> {
    let named = state.named_failure(row);
    if state.shared.config.on_error == OnError::Fail {
        let go_on = "set `on_error` to \"skip\" or \"replace\" to go on without it";
        let help = state.failures[&row].help().map_or(go_on.into(), |fix| format!("{fix}; or {go_on}"));
        return Err(named.with_help(help));
    }
    state.shared.counters.log_failure(&named);
    Ok(named)
}

/// Fails the calls that nobody waits for any more, so that the served function does not get their rows.
fn fail_abandoned(state: &mut BatchState) -> Result<()> {
    let ticket = state.ticket.clone();
    let is_abandoned = |&row: &usize| ticket.sender_link(row).is_some_and(|link| link.is_abandoned());
    let mut abandoned = (0..ticket.picks.len()).filter(is_abandoned);
    abandoned.try_for_each(|row| state.failures.fail(ticket.first_row(row), expired()))
}

/// The rows of the outputs. Failed rows that are not skipped, and padded ones, copy the nearest earlier good row,
/// wrapping round.
pub fn output_rows(state: &BatchState) -> Vec<OutputRow> {
    let ticket = &state.ticket;
    let config = &state.shared.config;
    let replaces_failures = match ticket.recipient {
        Recipient::Stream => config.on_error == OnError::Replace,
        Recipient::Caller => true,
        Recipient::Model => false,
    };
    let is_good = |row: &usize| *row < ticket.picks.len() && !state.has_failed(*row);
    let mut nearest = (0..ticket.rows).rfind(is_good);
    let kept = (0..ticket.rows).filter(|&row| replaces_failures || !state.has_failed(row));
    let mut rows = Vec::from_iter(kept.map(|row| {
        nearest = Some(row).filter(is_good).or(nearest);
        OutputRow { ticket_row: nearest, valid: nearest == Some(row) }
    }));
    let padded = match ticket.recipient {
        Recipient::Caller => None,
        Recipient::Model if config.order.last_batch == LastBatch::Pad => Some(ticket.rows),
        _ => config.batch_sizes.iter().copied().find(|&size| size >= rows.len()),
    };
    if let Some(len) = padded.filter(|_| !rows.is_empty()) {
        rows.resize(len, OutputRow { ticket_row: nearest, valid: false });
    }
    rows
}
