//! Uploads photos over loopback, and times the answers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::BenchResult;

/// How long each rate is offered.
pub const PHASE: Duration = Duration::from_secs(5);

/// The latencies of the requests that were served, and the number that were refused.
#[derive(Default)]
pub struct Responses {
    pub latencies: Vec<Duration>,
    pub refused: u64,
}

impl Responses {
    pub fn served_per_second(&self) -> f64 {
        self.latencies.len() as f64 / PHASE.as_secs_f64()
    }
}

/// Uploads photos to the service.
#[derive(Clone)]
pub struct LoadGenerator {
    pub address: SocketAddr,
    pub photos: Arc<[Bytes]>,
}

impl LoadGenerator {
    /// Sends `rate` uploads a second, whether or not earlier ones are answered, while a connection is free.
    pub async fn offer(&self, rate: f64, connections: usize) -> BenchResult<Responses> {
        let start = Instant::now();
        let next_request = Arc::new(AtomicU64::new(0));
        let clients =
            (0..connections).map(|_| tokio::spawn(self.clone().client(rate, start, next_request.clone())));
        let mut all = Responses::default();
        for responses in join_all(clients).await {
            let responses = responses??;
            all.latencies.extend(responses.latencies);
            all.refused += responses.refused;
        }
        Ok(all)
    }

    /// One connection. It takes the next request's number, waits until that request is due, and sends it.
    async fn client(self, rate: f64, start: Instant, next_request: Arc<AtomicU64>) -> BenchResult<Responses> {
        let mut stream = BufReader::new(TcpStream::connect(self.address).await?);
        let mut responses = Responses::default();
        stream.get_ref().set_nodelay(true)?;
        loop {
            let number = next_request.fetch_add(1, Relaxed);
            let due = start + Duration::from_secs_f64(number as f64 / rate);
            if due.max(Instant::now()) >= start + PHASE {
                return Ok(responses);
            }
            tokio::time::sleep_until(due.into()).await;
            let sent = Instant::now();
            match post(&mut stream, &self.photos[number as usize % self.photos.len()]).await? {
                200 => responses.latencies.push(sent.elapsed()),
                429 => responses.refused += 1,
                other => return Err(format!("the service answered {other}").into()),
            }
        }
    }
}

/// Uploads a photo, and returns the HTTP status. A full HTTP client would take more of the cores that are being
/// measured.
async fn post(stream: &mut BufReader<TcpStream>, photo: &[u8]) -> BenchResult<u16> {
    let head = format!("POST / HTTP/1.1\r\nhost: bench\r\ncontent-length: {}\r\n\r\n", photo.len());
    stream.write_all_buf(&mut bytes::Buf::chain(head.as_bytes(), photo)).await?;
    let mut head = String::new();
    while stream.read_line(&mut head).await? > 2 {}
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length: ")).ok_or("no length")?.parse()?;
    stream.read_exact(&mut vec![0; length]).await?;
    Ok(head.split(' ').nth(1).ok_or("no status")?.parse()?)
}
