//! A service like the axum example under load, over loopback: at half its capacity, and at ten times that capacity.
//!
//! `cargo bench --bench service -- [PHOTOS [DEVICE [THREADS]]]`. The clients need cores too, so give the
//! pipeline fewer threads than the machine has.

#[allow(dead_code, reason = "other benchmarks use the rest")]
mod support;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use bytes::Bytes;
use feedmill::{DType, ErrorKind, Format, Pipeline, Sample, Sender, Source, Spec, op};
use futures::future::{join_all, try_join_all};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

const BATCH_SIZE: usize = 16;
const MAX_WAIT: Duration = Duration::from_millis(10);

type BenchResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How long each rate is offered.
const PHASE: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 256;

fn main() -> BenchResult<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let mut generated = None;
    let folder = match arguments.next() {
        Some(folder) => PathBuf::from(folder),
        None => generated.insert(support::generate_photos()).path().to_owned(),
    };
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.path().is_file());
    let photos: Arc<[Bytes]> =
        files.map(|entry| std::fs::read(entry.path()).map(Bytes::from)).collect::<Result<_, _>>()?;
    let spec = spec().set("device", arguments.next().unwrap_or("cpu".into()));
    let mut pipeline =
        Pipeline::start_blocking(spec.threads(arguments.next().map_or(Ok(1), |threads| threads.parse())?))?;
    let sender = pipeline.sender()?;

    let service = runtime()?;
    let clients = runtime()?;
    let listener = service.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let load = LoadGenerator { address: listener.local_addr()?, photos };
    service.spawn(axum::serve(listener, router(sender.clone())).into_future());
    let timer_times = Arc::<Mutex<Vec<Duration>>>::default();
    service.spawn(probe_timer(timer_times.clone()));

    let batch_time = clients.block_on(median_batch_time(&sender, &load.photos))?;
    let capacity = clients.block_on(load.offer(f64::MAX, 3 * BATCH_SIZE))?.served_per_second();
    println!(
        "on {}: a batch takes {batch_time:.1?}, and the capacity is {capacity:.0} a second",
        pipeline.statistics().device
    );
    println!("`max_wait` plus two batches is {:.1?}", MAX_WAIT + 2 * batch_time);
    for factor in [0.5, 10.0, 10.0, 10.0] {
        timer_times.lock().expect("no holder panics").clear();
        let mut responses = clients.block_on(load.offer(factor * capacity, CONNECTIONS))?;
        let served = responses.served_per_second();
        let offered = served + responses.refused as f64 / PHASE.as_secs_f64();
        let timer_times = &mut timer_times.lock().expect("no holder panics");
        println!(
            "offered {:.1} x capacity: served {:.2} x, refused {}; latency median {:.1?}, 99th {:.1?}; \
             a 1 ms timer takes 99th {:.1?}, most {:.1?}; resident {} MiB",
            offered / capacity,
            served / capacity,
            responses.refused,
            quantile(&mut responses.latencies, 0.5),
            quantile(&mut responses.latencies, 0.99),
            quantile(timer_times, 0.99),
            quantile(timer_times, 1.0),
            support::resident_bytes() >> 20,
        );
    }
    Ok(pipeline.shutdown_blocking()?)
}

fn runtime() -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism()?.get();
    Builder::new_multi_thread().worker_threads(cores.div_ceil(3)).enable_all().build()
}

fn quantile(times: &mut [Duration], share: f64) -> Duration {
    times.sort_unstable();
    times.get(((times.len().max(1) - 1) as f64 * share) as usize).copied().unwrap_or_default()
}

/// Records how long each sleep of 1 ms takes, which shows whether the service's runtime is held up.
async fn probe_timer(times: Arc<Mutex<Vec<Duration>>>) {
    loop {
        let start = Instant::now();
        tokio::time::sleep(Duration::from_millis(1)).await;
        times.lock().expect("no holder panics").push(start.elapsed());
    }
}

/// The median time of one full batch in an idle pipeline.
async fn median_batch_time(sender: &Sender, photos: &[Bytes]) -> BenchResult<Duration> {
    let mut times = Vec::new();
    let mut photos = photos.iter().cycle();
    for _ in 0..64 {
        let start = Instant::now();
        try_join_all(
            photos.by_ref().take(BATCH_SIZE).map(|photo| sender.request(Sample::encoded(photo.clone()))),
        )
        .await?;
        times.push(start.elapsed());
    }
    Ok(quantile(&mut times, 0.5))
}

/// The latencies of the requests that were served, and the number that were refused.
#[derive(Default)]
struct Responses {
    latencies: Vec<Duration>,
    refused: u64,
}

impl Responses {
    fn served_per_second(&self) -> f64 {
        self.latencies.len() as f64 / PHASE.as_secs_f64()
    }
}

/// Uploads photos to the service.
#[derive(Clone)]
struct LoadGenerator {
    address: SocketAddr,
    photos: Arc<[Bytes]>,
}

impl LoadGenerator {
    /// Sends `rate` uploads a second, whether or not earlier ones are answered, while a connection is free.
    async fn offer(&self, rate: f64, connections: usize) -> BenchResult<Responses> {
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
    let head = format!("POST /tensor HTTP/1.1\r\nhost: bench\r\ncontent-length: {}\r\n\r\n", photo.len());
    stream.write_all_buf(&mut bytes::Buf::chain(head.as_bytes(), photo)).await?;
    let mut head = String::new();
    while stream.read_line(&mut head).await? > 2 {}
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length: ")).ok_or("no length")?.parse()?;
    stream.read_exact(&mut vec![0; length]).await?;
    Ok(head.split(' ').nth(1).ok_or("no status")?.parse()?)
}

fn spec() -> Spec {
    Spec::new(Source::push(), BATCH_SIZE)
        .max_wait(MAX_WAIT)
        .op(op::resize(256))
        .op(op::center_crop(224))
        .output("image", Format::new(DType::F16).normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
}

/// Answers each upload with its tensor, or with 429 at once where the pipeline has no room.
fn router(sender: Sender) -> Router {
    let tensor = async |State(sender): State<Sender>, upload: Bytes| {
        let row = async { sender.try_request(Sample::encoded(upload))?.await };
        let tensor = row.await.and_then(|row| Ok(row.tensor("image")?.as_bytes()?.to_vec()));
        tensor.map_err(|error| match error.kind() {
            ErrorKind::Overload => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        })
    };
    let unlimited = axum::extract::DefaultBodyLimit::disable();
    Router::new().route("/tensor", axum::routing::post(tensor)).layer(unlimited).with_state(sender)
}
