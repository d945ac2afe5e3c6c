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

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PHASE: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 256;

fn main() -> Outcome<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let mut made = None;
    let folder =
        arguments.next().map_or_else(|| made.insert(support::made_photos()).path().to_owned(), PathBuf::from);
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.path().is_file());
    let photos: Arc<[Bytes]> =
        files.map(|entry| std::fs::read(entry.path()).map(Bytes::from)).collect::<Result<_, _>>()?;
    let spec = spec().set("device", arguments.next().unwrap_or("cpu".into()));
    let mut pipeline =
        Pipeline::start_blocking(spec.threads(arguments.next().map_or(Ok(1), |threads| threads.parse())?))?;
    let sender = pipeline.sender()?;

    let (service, clients) = (runtime()?, runtime()?);
    let listener = service.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let load = Load { address: listener.local_addr()?, photos };
    service.spawn(axum::serve(listener, router(sender.clone())).into_future());
    let lateness = Arc::<Mutex<Vec<Duration>>>::default();
    service.spawn(tick(lateness.clone()));

    let work = clients.block_on(batch_work(&sender, &load.photos))?;
    let capacity = clients.block_on(load.offer(f64::MAX, 3 * BATCH_SIZE))?.served();
    println!(
        "on {}: a batch takes {work:.1?}, and the capacity is {capacity:.0} a second",
        pipeline.statistics().device
    );
    println!("`max_wait` plus two batches is {:.1?}", MAX_WAIT + 2 * work);
    for factor in [0.5, 10.0, 10.0, 10.0] {
        lateness.lock().expect("no holder panics").clear();
        let mut tally = clients.block_on(load.offer(factor * capacity, CONNECTIONS))?;
        let (offered, served) = (tally.served() + tally.refused as f64 / PHASE.as_secs_f64(), tally.served());
        let late = &mut lateness.lock().expect("no holder panics");
        println!(
            "offered {:.1} x capacity: served {:.2} x, refused {}; latency median {:.1?}, 99th {:.1?}; \
             a 1 ms timer takes 99th {:.1?}, most {:.1?}; resident {} MiB",
            offered / capacity,
            served / capacity,
            tally.refused,
            quantile(&mut tally.latencies, 0.5),
            quantile(&mut tally.latencies, 0.99),
            quantile(late, 0.99),
            quantile(late, 1.0),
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

async fn tick(times: Arc<Mutex<Vec<Duration>>>) {
    loop {
        let start = Instant::now();
        tokio::time::sleep(Duration::from_millis(1)).await;
        times.lock().expect("no holder panics").push(start.elapsed());
    }
}

/// The median time of one full batch in an idle pipeline.
async fn batch_work(sender: &Sender, photos: &[Bytes]) -> Outcome<Duration> {
    let (mut times, mut photos) = (Vec::new(), photos.iter().cycle());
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

#[derive(Default)]
struct Tally {
    latencies: Vec<Duration>,
    refused: u64,
}

impl Tally {
    fn served(&self) -> f64 {
        self.latencies.len() as f64 / PHASE.as_secs_f64()
    }
}

#[derive(Clone)]
struct Load {
    address: SocketAddr,
    photos: Arc<[Bytes]>,
}

impl Load {
    /// Sends `rate` uploads a second, whether or not earlier ones are answered, while a connection is free.
    async fn offer(&self, rate: f64, connections: usize) -> Outcome<Tally> {
        let (start, turn) = (Instant::now(), Arc::new(AtomicU64::new(0)));
        let clients = (0..connections).map(|_| tokio::spawn(self.clone().client(rate, start, turn.clone())));
        let mut all = Tally::default();
        for tally in join_all(clients).await {
            let tally = tally??;
            all.latencies.extend(tally.latencies);
            all.refused += tally.refused;
        }
        Ok(all)
    }

    async fn client(self, rate: f64, start: Instant, turn: Arc<AtomicU64>) -> Outcome<Tally> {
        let (mut stream, mut tally) =
            (BufReader::new(TcpStream::connect(self.address).await?), Tally::default());
        stream.get_ref().set_nodelay(true)?;
        loop {
            let number = turn.fetch_add(1, Relaxed);
            let due = start + Duration::from_secs_f64(number as f64 / rate);
            if due.max(Instant::now()) >= start + PHASE {
                return Ok(tally);
            }
            tokio::time::sleep_until(due.into()).await;
            let sent = Instant::now();
            match post(&mut stream, &self.photos[number as usize % self.photos.len()]).await? {
                200 => tally.latencies.push(sent.elapsed()),
                429 => tally.refused += 1,
                other => return Err(format!("the service answered {other}").into()),
            }
        }
    }
}

/// Gives the status. A full HTTP client would take more of the cores that are being measured.
async fn post(stream: &mut BufReader<TcpStream>, photo: &[u8]) -> Outcome<u16> {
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
