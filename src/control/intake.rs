//! Gives admission its tickets: first those that are to be made again, and then the feed's next.

use std::sync::Arc;

use futures::StreamExt;

use super::compiled::CompiledGraph;
use super::progress::{NextTicket, PipelineProgress};
use crate::base::error::{Error, Result};
use crate::data::position::Position;
use crate::source::{Ticket, Tickets};

/// The feed's stream of tickets, with the backlog in front of it.
pub struct TicketIntake {
    progress: Arc<PipelineProgress>,
    prefetch: usize,
    /// The feed generation in which `tickets` was started.
    feed_generation: u64,
    /// The feed's stream. Once it has ended this is `Err`, with the error that ended it, if any.
    tickets: Result<Tickets, Option<Error>>,
}

impl TicketIntake {
    /// Starts the feed, and so may block.
    pub fn new(progress: Arc<PipelineProgress>, prefetch: usize) -> Result<Self> {
        Ok(Self {
            tickets: Ok(progress.feed.tickets(&progress.cursor(), prefetch)?),
            progress,
            prefetch,
            feed_generation: 0,
        })
    }

    /// The ticket after the one at `last`, with its graph. Dropping the future loses no ticket.
    pub async fn next(
        &mut self,
        last: Option<Position>,
    ) -> Result<Option<(Arc<Ticket>, Arc<CompiledGraph>)>> {
        match self.progress.next(last) {
            NextTicket::Replay(ticket, compiled) => return Ok(Some((ticket, compiled))),
            NextTicket::End => return Ok(None),
            NextTicket::Feed(feed_generation, cursor) if feed_generation != self.feed_generation => {
                self.tickets = self.progress.feed.tickets(&cursor, self.prefetch).map_err(Some);
                self.feed_generation = feed_generation;
            }
            NextTicket::Feed(..) => {}
        }
        let next = match &mut self.tickets {
            Ok(tickets) => tickets.next().await.transpose(),
            Err(end) => end.clone().map_or(Ok(None), Err),
        };
        let Ok(Some(ticket)) = next else {
            self.tickets = Err(next.as_ref().err().cloned());
            return next.map(|_| None);
        };
        Ok(Some(self.progress.add_ticket(self.feed_generation, ticket)))
    }
}
