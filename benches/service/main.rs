//! A served model in axum, beside plain axum with `image` and `fast_image_resize`, over loopback.
//!
//! `cargo bench --bench service -- [PHOTOS [DEVICE]]`. The clients run on the same cores.

mod load;
mod servers;
#[allow(dead_code, reason = "other benchmarks use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use load::{LoadGenerator, Responses};
use tokio::net::TcpListener;
use tokio::runtime::Builder;

type BenchResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUNDS: usize = 3;
/// The callers that find the capacity. Neither service refuses that many.
const CALLERS: usize = 32;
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
    let device = arguments.next().unwrap_or("cpu".into()).parse()?;
    let huge: Arc<[Bytes]> = Arc::new([huge_photo(&photos[0])?]);

    let cores = std::thread::available_parallelism()?.get();
    let runtime = |threads| {
        Builder::new_multi_thread().worker_threads(threads).max_blocking_threads(cores).enable_all().build()
    };
    let servers = runtime(cores.div_ceil(3))?;
    let clients = runtime(cores.div_ceil(3))?;
    let mut loads = Vec::new();
    for (name, router) in [("feedmill", servers::with_feedmill(device)?), ("plain", servers::plain())] {
        let listener = servers.block_on(TcpListener::bind("127.0.0.1:0"))?;
        loads.push((
            name,
            LoadGenerator { address: listener.local_addr()?, photos: photos.clone() },
            Vec::new(),
        ));
        servers.spawn(axum::serve(listener, router).into_future());
    }

    for _ in 0..ROUNDS {
        for (_, load, rates) in &mut loads {
            rates.push(clients.block_on(load.offer(f64::MAX, CALLERS))?.served_per_second());
        }
    }
    let mut capacities = Vec::new();
    for (name, load, mut rates) in loads {
        rates.sort_by(f64::total_cmp);
        let capacity = rates[ROUNDS / 2];
        capacities.push(capacity);
        println!("{name}: {capacity:.0} requests a second, the median of {rates:.0?}");
        print_row("half load", clients.block_on(load.offer(capacity / 2.0, CONNECTIONS))?);
        print_row("twice the capacity", clients.block_on(load.offer(capacity * 2.0, CONNECTIONS))?);
        let large = LoadGenerator { photos: huge.clone(), ..load.clone() };
        let both = futures::future::try_join(load.offer(capacity / 2.0, CONNECTIONS), large.offer(0.4, 4));
        let (small, large) = clients.block_on(both)?;
        print_row("half load, beside 50 MP", small);
        print_row("the 50 MP uploads", large);
    }
    println!("feedmill serves {:.2} times as many", capacities[0] / capacities[1]);
    Ok(())
}

/// A JPEG of 50 megapixels, tiled from a photo.
fn huge_photo(photo: &[u8]) -> BenchResult<Bytes> {
    let mut picture = image::RgbImage::new(8160, 6128);
    image::imageops::tile(&mut picture, &image::load_from_memory(photo)?.into_rgb8());
    let mut file = Vec::new();
    jpeg_encoder::Encoder::new(&mut file, 85).encode(&picture, 8160, 6128, jpeg_encoder::ColorType::Rgb)?;
    Ok(file.into())
}

fn print_row(case: &str, mut responses: Responses) {
    responses.latencies.sort_unstable();
    let quantile = |share: f64| -> Duration {
        let times = &responses.latencies;
        times.get(((times.len().max(1) - 1) as f64 * share).round() as usize).copied().unwrap_or_default()
    };
    println!(
        "  {case}: {:.1} served a second, {} refused; p50 {:.1?}, p99 {:.1?}",
        responses.served_per_second(),
        responses.refused,
        quantile(0.5),
        quantile(0.99)
    );
}
