//! Several outputs, stacked ones, transforms, and the summary of them all.

use feedmill::{DType, Format, Memory, OnError, Op, Output, Source, Spec};

use crate::support::*;

/// Crops of 2x3 pixels from two corners of each tile.
fn two_corners(source: Source) -> Spec {
    plain(source, 3)
        .op(Op::crop(0, 0, 2, 3).id("near"))
        .op(Op::crop(3, 4, 2, 3).from("input").id("far"))
        .output("whole", Output::new(raw()).from("input"))
        .output("both", Output::new(raw()).from(["far", "near"]).transform(true))
}

fn corner(seed: usize, [top, left]: [usize; 2]) -> Vec<u8> {
    (top..top + 2).flat_map(|y| (left..left + 3).flat_map(move |x| pixel(seed, y, x))).collect()
}

#[test]
fn each_output_shows_its_own_branch_and_a_list_is_stacked() {
    for device in DEVICES {
        for (bad, rows) in [(&[][..], [0, 1, 2]), (&[1], [0, 0, 2])] {
            let batch = first(two_corners(tiles_except(3, bad)).on_error(OnError::Replace).device(device));
            assert_eq!(batch.tensor("both").unwrap().shape(), [3, 2, 2, 3, 3]);
            let both = rows.map(|seed| [corner(seed, [3, 4]), corner(seed, [0, 0])].concat());
            assert_same(&values(&batch, "both"), &both.concat(), device);
            assert_same(&values(&batch, "image"), &rows.map(|seed| corner(seed, [3, 4])).concat(), device);
            assert_same(&values(&batch, "whole"), &tile_pixels(rows), device);
            let shifts = [[1., 0., -4., 0., 1., -3., 0., 0., 1.], [1., 0., 0., 0., 1., 0., 0., 0., 1.]];
            assert_eq!(values::<f32>(&batch, "both.transform"), shifts.concat().repeat(3));
        }
    }
}

#[test]
fn branches_share_the_draws_of_the_operators_before_them() {
    let spec = training(files(assorted(8)), 8).set("ops.1.id", "trunk").op(Op::vertical_flip(1.0));
    let batch = first(spec.output("trunk", Output::new(raw()).from("trunk")));
    let view = |name| batch.tensor(name).unwrap().view::<u8>().unwrap();
    let mut flipped = view("trunk");
    flipped.invert_axis(feedmill::ndarray::Axis(1));
    assert_eq!(view("image"), flipped);
}

#[test]
fn the_transform_is_the_product_of_the_steps() {
    let spec = plain(files(vec![png(0, [40, 60])]), 1).op(Op::crop(4, 10, 20, 40)).op(Op::resize([40, 10]));
    let batch = first(spec.op(Op::horizontal_flip(1.0)).set("outputs.image.transform", true));
    // x' = 10 - (x - 10) / 4 and y' = 2 (y - 4).
    assert_eq!(values::<f32>(&batch, "image.transform"), [-0.25, 0., 12.5, 0., 2., -8., 0., 0., 1.]);
}

#[test]
fn the_transform_takes_each_source_pixel_to_where_it_is_in_the_output() {
    let spec = plain(files((0..16).map(|seed| png(seed, [20, 30])).collect()), 16)
        .op(Op::vertical_flip(0.5))
        .op(Op::random_crop([6, 9]))
        .op(Op::horizontal_flip(0.5))
        .set("outputs.image.transform", true);
    for device in DEVICES {
        let batch = first(spec.clone().device(device));
        let matrices: Vec<f32> = values(&batch, "image.transform");
        let shown = |(at, channel): (usize, usize)| {
            let (row, y, x) = (at / 54, at / 9 % 6, at % 9);
            let matrix = &matrices[9 * row..];
            let source =
                |output: usize, scale: f32, shift: f32| ((output as f32 + 0.5 - shift) / scale) as usize;
            pixel(row, source(y, matrix[4], matrix[5]), source(x, matrix[0], matrix[2]))[channel]
        };
        let expected: Vec<_> = (0..16 * 54 * 3).map(|at| shown((at / 3, at % 3))).collect();
        assert_same(&values(&batch, "image"), &expected, device);
    }
}

#[test]
fn the_summary_tells_the_tensors_before_any_batch() {
    let half = Output::new(Format::new(DType::F16)).memory(Memory::Device);
    let spec = two_corners(tiles(7)).output("image", half).epochs(2).device(OPENCL);
    let summary = spec.check().unwrap();
    assert_eq!((summary.samples, summary.batches_per_epoch, summary.epochs), (Some(7), Some(3), Some(2)));
    let side = |side: &Option<usize>| side.map_or("?".into(), |side| side.to_string());
    let told = summary.tensors.iter().map(|tensor| {
        let shape = Vec::from_iter(tensor.shape.iter().map(side)).join("x");
        format!("{} {} {shape} {}", tensor.name, tensor.dtype, tensor.memory)
    });
    let expected = [
        "image f16 3x3x2x3 device",
        "whole u8 3x?x?x3 host",
        "both u8 3x2x2x3x3 host",
        "both.transform f32 3x2x3x3 host",
        "label i64 3 host",
        "valid bool 3 host",
    ];
    assert_eq!(Vec::from_iter(told), expected);

    let batch = first(spec);
    assert_eq!(batch.tensors().count(), expected.len());
    for (told, (name, tensor)) in summary.tensors.iter().zip(batch.tensors()) {
        assert_eq!((&*told.name, told.dtype, told.shape.len()), (name, tensor.dtype(), tensor.shape().len()));
        assert!(told.shape.iter().zip(tensor.shape()).all(|(told, &side)| told.unwrap_or(side) == side));
    }
}
