//! Clips through the library's own calls. The reference tests have their pixels.

use feedmill::{Channels, DType, ErrorKind, Format, Layout, Memory, Op, Output, Source, Spec, When};
use tempfile::TempDir;

use crate::support::*;

fn film(frames: usize) -> TempDir {
    let folder = folder(&[]);
    (0..frames).for_each(|frame| write(&folder.path().join(format!("{frame}.png")), tile(frame)));
    folder
}

fn clips(film: &TempDir, frames: usize, batch_size: usize) -> Spec {
    plain(Source::frames(film.path(), frames), batch_size)
}

#[test]
fn copying_converts_clips_between_all_layouts() {
    let (film, layouts) = (film(6), [Layout::Nchw, Layout::Nhwc, Layout::Ncthw]);
    let pixels =
        feedmill::ndarray::Array::from_shape_vec([2, 3, TILE[0], TILE[1], 3], tile_pixels(0..6)).unwrap();
    let axes = [[0, 1, 4, 2, 3], [0, 1, 2, 3, 4], [0, 4, 1, 2, 3]];
    for (device, from) in DEVICES.into_iter().flat_map(|device| layouts.map(|layout| (device, layout))) {
        let output =
            Output::new(Format::new(DType::F32).layout(from).channels(Channels::Bgr)).memory(Memory::Device);
        let batch = first(clips(&film, 3, 2).device(device).output("image", output));
        let tensor = batch.tensor("image").unwrap();
        assert_eq!((tensor.frames(), tensor.image_size()), (Some(3), Some(TILE)));
        for (to, axes) in layouts.into_iter().zip(axes) {
            let (format, expected) = (Format::new(DType::U8).layout(to), pixels.view().permuted_axes(axes));
            let (mut bytes, expected) = (vec![0u8; pixels.len()], Vec::from_iter(expected.iter().copied()));
            tensor.copy_into(&mut bytes, &format).unwrap();
            assert_same(&bytes, &expected, (device, from, to));
            let opened = open_device();
            let buffer = OwnBuffer::filled(&opened, pixels.len(), 0);
            tensor.copy_into(buffer.destination(&opened).unwrap(), &format).unwrap();
            assert_same(&buffer.read(), &expected, (device, from, to, "on the device"));
        }
    }
}

#[test]
fn an_order_changes_while_the_pipeline_runs_but_its_length_does_not() {
    let film = film(8);
    let mut pipeline = start(clips(&film, 4, 1).op(Op::new("rearrange").with("order", [3, 0])));
    let refusal = pipeline.handle().set("ops.0.order", [1, 2, 3], When::Soonest).unwrap_err();
    assert_error(&refusal, ErrorKind::Spec, &["length of clips"]);
    pipeline.handle().set("ops.0.order", [2, 2], When::Batch { epoch: 0, index: 1 }).unwrap();
    for frames in [[3, 0], [6, 6]] {
        let batch = next(&mut pipeline);
        assert_eq!(values::<i64>(&batch, "frame"), frames.map(|frame| frame as i64));
        assert_eq!(values::<u8>(&batch, "image"), tile_pixels(frames));
    }
}

#[test]
fn an_operator_runs_once_for_each_frame_that_an_output_shows() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let count =
        |inputs: &[feedmill::Operand], results: &mut [feedmill::OperandMut], _: &feedmill::Scalars| {
            CALLS.fetch_add(1, Relaxed);
            results[0].image()?.assign(&inputs[0].image()?);
            Ok(())
        };
    let (film, order) = (film(8), [5, 1, 5, 5, 1, 7]);
    let rearrange = || Op::new("rearrange").with("order", order);
    for device in DEVICES {
        for ops in [[Op::custom("count"), rearrange()], [rearrange(), Op::custom("count")]] {
            let batches = run(ops
                .into_iter()
                .fold(clips(&film, 8, 1).device(device).operator("count", count), Spec::op));
            assert_eq!((batches[0].image(), CALLS.swap(0, Relaxed)), (&tile_pixels(order)[..], 3));
        }
    }
}

#[test]
#[cfg(not(feature = "video"))]
fn a_build_without_video_says_how_to_get_it() {
    for source in [Source::video("videos", 4), Source::stream(["rtsp://127.0.0.1:1/"])] {
        assert_error(
            &plain(source, 1).check().unwrap_err(),
            ErrorKind::Spec,
            &["--features video", "libavformat-dev"],
        );
    }
}
