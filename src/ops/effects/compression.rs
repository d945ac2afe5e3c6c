//! `jpeg_compression`: the artefacts of saving as a JPEG.

use crate::ops::declare::*;
use crate::steps::filters::{JpegBlocks, JpegColours};

pub const JPEG_COMPRESSION: Operator = Operator {
    name: "jpeg_compression",
    summary: "Gives the pixels that libjpeg would, after saving the image with halved chroma and reading it again.",
    example: "quality = 8",
    parameters: &[
        required("quality", one(whole(1.0, 100.0)), "libjpeg's. A range is `{ uniform = [low, high] }`."),
        with_default(
            "bgr",
            ParameterKind::Flag,
            "false",
            "Codes red as blue and blue as red, as Albumentations does by giving RGB to OpenCV.",
        ),
        P,
    ],
    takes: Takes::EightBits,
    lower: |args, chain| {
        let is_bgr = args.flag("bgr");
        chain.in_8_bits(|chain| {
            chain.step(JpegBlocks { quality: args.number("quality") as u8, is_bgr });
            chain.step(JpegColours { is_bgr });
        })
    },
    ..DEFAULTS
};
