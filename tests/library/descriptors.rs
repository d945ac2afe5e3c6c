//! Frames in NV12, and frames behind file descriptors.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::mpsc;

use feedmill::{ErrorKind, FrameMemory, MemoryKind, Op, PixelFormat, Sample, Source, Spec, YuvMatrix};

use crate::support::*;

const SIZE: [usize; 2] = [21, 37];
/// The offset and the stride of each plane.
const PLANES: [(usize, usize); 2] = [(4100, 48), (100, 40)];
const LEN: usize = 8192;

fn bytes(seed: usize) -> Vec<u8> {
    (0..LEN).map(|at| noise(seed * LEN + at) as u8).collect()
}

fn laid_out(sample: Sample) -> Sample {
    sample.plane(0, PLANES[0].0, PLANES[0].1).plane(1, PLANES[1].0, PLANES[1].1)
}

/// By the equations of ITU-R BT.601 and BT.709, with the shares of red and blue in luma.
fn nv12(bytes: &[u8], [red, blue]: [f64; 2], is_full: bool) -> Vec<f64> {
    let pixel = |y: usize, x: usize| {
        let chroma = PLANES[1].0 + y / 2 * PLANES[1].1 + x / 2 * 2;
        let [luma, cb, cr] =
            [PLANES[0].0 + y * PLANES[0].1 + x, chroma, chroma + 1].map(|at| f64::from(bytes[at]));
        let (luma, gain) = if is_full { (luma, 1.0) } else { ((luma - 16.0) * 255.0 / 219.0, 255.0 / 224.0) };
        let (r, b) =
            (luma + 2.0 * (1.0 - red) * (cr - 128.0) * gain, luma + 2.0 * (1.0 - blue) * (cb - 128.0) * gain);
        [r, (luma - red * r - blue * b) / (1.0 - red - blue), b].map(|level| level.clamp(0.0, 255.0))
    };
    (0..SIZE[0] * SIZE[1]).flat_map(|at| pixel(at / SIZE[1], at % SIZE[1])).collect()
}

#[track_caller]
fn assert_rounded(found: &[u8], exact: &[f64]) {
    assert_eq!(found.len(), exact.len());
    assert!(found.iter().zip(exact).all(|(&found, exact)| (f64::from(found) - exact).abs() < 0.501));
}

fn memfd() -> File {
    // SAFETY: the descriptor is new.
    let file = unsafe { File::from_raw_fd(libc::memfd_create(c"frames".as_ptr(), 0)) };
    file.set_len(LEN as u64).unwrap();
    file
}

fn memory(descriptor: impl Into<OwnedFd>, kind: MemoryKind, len: usize) -> feedmill::Result<FrameMemory> {
    // SAFETY: the tests write to a frame only once it is released.
    unsafe { FrameMemory::new(descriptor.into(), kind, len) }
}

fn reply(spec: Spec, sample: Sample) -> feedmill::Result<Vec<u8>> {
    let mut pipeline = start(spec);
    wait(pipeline.sender()?.request(sample)).map(|row| values(&row, "image"))
}

#[test]
fn nv12_follows_its_matrix_and_range_also_in_a_crop_at_odd_places() {
    let matrices = [
        (YuvMatrix::Bt601, [0.299, 0.114]),
        (YuvMatrix::Bt709, [0.2126, 0.0722]),
        (YuvMatrix::Bt2020, [0.2627, 0.0593]),
    ];
    for (device, (matrix, shares)) in DEVICES.into_iter().flat_map(|device| matrices.map(|at| (device, at))) {
        for is_full in [false, true] {
            let sample = || laid_out(Sample::frame(bytes(1), SIZE, PixelFormat::Nv12)).yuv(matrix, is_full);
            let (spec, exact) = (plain(Source::push(), 1).device(device), nv12(&bytes(1), shares, is_full));
            assert_rounded(&reply(spec.clone(), sample()).unwrap(), &exact);
            let cropped = exact.chunks(3 * SIZE[1]).skip(3).take(8).flat_map(|row| &row[3 * 5..3 * 21]);
            assert_rounded(
                &reply(spec.op(Op::crop(3, 5, 8, 16)), sample()).unwrap(),
                &Vec::from_iter(cropped.copied()),
            );
        }
    }
}

/// Sends frames through one buffer, each as soon as the one before it is released.
fn reuse(spec: Spec, memory: &FrameMemory, fill: impl Fn(&[u8])) {
    let mut pipeline = start(spec);
    let (sender, (release, released)) = (pipeline.sender().unwrap(), mpsc::channel());
    for seed in 0..20 {
        fill(&bytes(seed));
        let release = release.clone();
        let sample = laid_out(Sample::shared(memory, SIZE, PixelFormat::Nv12))
            .on_release(move || release.send(seed).unwrap());
        wait(sender.send(sample)).unwrap();
        assert!(released.try_recv().is_err(), "its batch may yet have to be made again");
        let batch = next(&mut pipeline);
        until("the frame was released", || released.try_recv() == Ok(seed));
        assert_rounded(&values(&batch, "image"), &nv12(&bytes(seed), [0.299, 0.114], false));
    }
}

#[test]
fn shared_memory_is_read_in_place_and_may_be_reused_once_it_is_released() {
    for device in DEVICES {
        let file = memfd();
        let memory = memory(file.try_clone().unwrap(), MemoryKind::Shared, LEN).unwrap();
        reuse(plain(Source::push(), 1).device(device), &memory, |bytes| file.write_all_at(bytes, 0).unwrap());
    }
}

#[test]
fn rgb_and_grey_in_shared_memory_begin_at_their_offset() {
    let file = memfd();
    file.write_all_at(&bytes(2), 0).unwrap();
    let memory = memory(file, MemoryKind::Shared, LEN).unwrap();
    for device in DEVICES {
        for (format, step) in [(PixelFormat::Rgb, 3), (PixelFormat::Gray, 1)] {
            let found = reply(
                plain(Source::push(), 1).device(device),
                Sample::shared(&memory, SIZE, format).plane(0, 77, 130),
            );
            let (all, at) = (bytes(2), |pixel: usize| 77 + pixel / SIZE[1] * 130 + pixel % SIZE[1] * step);
            let expected = (0..3 * SIZE[0] * SIZE[1]).map(|level| all[at(level / 3) + level % 3 % step]);
            assert_same(&found.unwrap(), &Vec::from_iter(expected), (device, format));
        }
    }
}

#[test]
fn a_frame_that_is_never_delivered_is_released_too() {
    let (memory, (release, released)) = (memory(memfd(), MemoryKind::Shared, LEN).unwrap(), mpsc::channel());
    let sample = || {
        let release = release.clone();
        Sample::shared(&memory, SIZE, PixelFormat::Rgb).on_release(move || release.send(()).unwrap())
    };
    drop(sample());
    let mut pipeline = start(plain(Source::push(), 2).device(OPENCL));
    let sender = pipeline.sender().unwrap();
    (0..3).for_each(|_| wait(sender.send(sample())).unwrap());
    wait(pipeline.shutdown()).unwrap();
    let mut count = 0;
    until("all were released", || (count += released.try_iter().count(), count == 4).1);
}

#[test]
fn a_descriptor_that_does_not_fit_fails_only_its_sample() {
    assert_error(
        &memory(memfd(), MemoryKind::Shared, LEN + 1).unwrap_err(),
        ErrorKind::Usage,
        &["8192", "8193"],
    );
    let [shared, opaque, false_dma_buf] = [MemoryKind::Shared, MemoryKind::Opaque, MemoryKind::DmaBuf]
        .map(|kind| memory(memfd(), kind, LEN).unwrap());
    for device in DEVICES {
        let mut pipeline = start(plain(Source::push(), 1).device(device));
        let sender = pipeline.sender().unwrap();
        let frame = |memory| Sample::shared(memory, SIZE, PixelFormat::Nv12);
        for (sample, words) in [
            (frame(&opaque), "opaque"),
            (frame(&false_dma_buf), "MemoryKind"),
            (frame(&shared).plane(1, LEN - 100, 40), "8192 bytes are no Nv12 frame of 21x37"),
            (frame(&shared).plane(1, 0, 37), "no Nv12 frame"),
            (frame(&shared).plane(0, usize::MAX, usize::MAX), "no Nv12 frame"),
            (frame(&shared).plane(2, 0, 40), "no plane 2"),
        ] {
            assert_error(&wait(sender.request(sample)).unwrap_err(), ErrorKind::Sample, &[words]);
        }
        wait(sender.request(frame(&shared))).unwrap();
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn memory_that_cuda_exports_is_imported() {
    for device in [feedmill::DeviceChoice::Gpu(0), feedmill::DeviceChoice::Cuda(0)] {
        let (cuda, descriptor) = CudaMemory::new();
        let memory = memory(descriptor, MemoryKind::Opaque, cuda.len).unwrap();
        reuse(plain(Source::push(), 1).device(device), &memory, |bytes| cuda.fill(bytes));
    }
}
