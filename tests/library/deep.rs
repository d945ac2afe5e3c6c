//! Pictures of 16 bits through Rust's operators and `copy_into`.

use feedmill::{
    Channels, DType, ErrorKind, Format, Layout, Op, Operand, OperandMut, Output, Pipeline, PixelFormat,
    Sample, Scalars, Source, Spec,
};

use crate::support::*;

const SIDES: [usize; 2] = [3, 5];

/// The numbers of picture `index`, by row, column and band.
fn numbers(index: usize) -> Vec<u16> {
    (0..SIDES[0] * SIDES[1] * 3).map(|at| (at * 1453 + index * 97) as u16).collect()
}

/// A description that reads `count` such pictures from a folder, in one batch.
fn deep_spec(count: usize) -> (tempfile::TempDir, Spec) {
    let folder = folder(&[]);
    for index in 0..count {
        let mut file = format!("P6 {} {} 65535\n", SIDES[1], SIDES[0]).into_bytes();
        file.extend(numbers(index).iter().flat_map(|number| number.to_be_bytes()));
        write(&folder.path().join(format!("{index}.ppm")), file);
    }
    let spec = Spec::new(Source::folder(folder.path()), count);
    (folder, spec)
}

fn words() -> Format {
    Format::new(DType::U16).layout(Layout::Nhwc)
}

#[test]
fn a_copy_in_another_format_keeps_the_depth() {
    let (_folder, spec) = deep_spec(2);
    let normalised = Format::new(DType::F32).channels(Channels::Bgr).normalize([0.4, 0.5, 0.6], [0.2]);
    for device in DEVICES {
        let batch = first(spec.clone().device(device).output("image", Output::new(normalised.clone())));
        let tensor = batch.tensor("image").unwrap();
        let mut copy = vec![0u16; 2 * numbers(0).len()];
        tensor.copy_into(&mut copy, &words()).unwrap();
        assert_eq!(copy, [numbers(0), numbers(1)].concat());
        let unknown_white = tensor.copy_into(&mut copy, &words().unscaled()).unwrap_err();
        assert_error(&unknown_white, ErrorKind::Usage, &["white"]);
        let no_alpha = tensor.copy_into(&mut copy, &words().channels(Channels::Rgba)).unwrap_err();
        assert_error(&no_alpha, ErrorKind::Usage, &["3 channels", "rgba"]);
    }
}

#[test]
fn an_operator_in_rust_takes_floats_in_the_files_numbers() {
    let negative = |inputs: &[Operand], results: &mut [OperandMut], _: &Scalars| {
        results[0].bands()?.assign(&(inputs[0].white() - &inputs[0].bands()?));
        Ok(())
    };
    let (_folder, spec) = deep_spec(1);
    let spec = spec.operator("negative", negative).op(Op::custom("negative").with("pixels", "float"));
    for device in DEVICES {
        let batch = first(spec.clone().device(device).output("image", words()));
        let expected = Vec::from_iter(numbers(0).iter().map(|number| !number));
        assert_eq!(batch.tensor("image").unwrap().as_slice::<u16>().unwrap(), expected);
    }
}

#[test]
fn a_plain_frame_keeps_its_alpha_for_an_output_that_has_it() {
    let frame = |format, pixel: &[u8]| Sample::frame(pixel.repeat(6), [2, 3], format);
    for device in DEVICES {
        let format = Format::new(DType::U8).layout(Layout::Nhwc).channels(Channels::Rgba);
        let spec = Spec::new(Source::push(), 1).device(device).output("image", format);
        let pipeline = Pipeline::start_blocking(spec).unwrap();
        let sender = pipeline.sender().unwrap();
        for (sample, expected) in [
            (frame(PixelFormat::Bgra, &[1, 2, 3, 4]), [3, 2, 1, 4]),
            (frame(PixelFormat::Rgb, &[1, 2, 3]), [1, 2, 3, 255]),
            (frame(PixelFormat::Gray, &[7]), [7, 7, 7, 255]),
        ] {
            assert_eq!(values::<u8>(&wait(sender.request(sample)).unwrap(), "image"), expected.repeat(6));
        }
    }
}
