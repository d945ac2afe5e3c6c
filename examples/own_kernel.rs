//! An OpenCL kernel with two inputs and two results: `cargo run --example own_kernel -- FOLDER`.

use feedmill::{DType, Format, Op, Output, Param, Pipeline, Source, Spec};

/// Sharpens an image by its difference from a blurred copy, and marks where that difference is large.
const PROGRAM: &str = "
kernel void sharpen(global const uchar4 *image, global const uchar4 *blurred,
                    global uchar4 *sharpened, global uchar *edges, int width, float amount)
{
    const size_t index = get_global_id(1) * width + get_global_id(0);
    const float4 pixel = convert_float4(image[index]), detail = pixel - convert_float4(blurred[index]);
    sharpened[index] = convert_uchar4_sat_rte(pixel + amount * detail);
    edges[index] = length(detail.xyz) > 24;
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args_os().nth(1).ok_or("give a folder of images")?;
    let sharpen = Op::kernel("sharpen")
        .with("source", PROGRAM)
        .from(["crop", "blurred"])
        .with("results.image.like", "in0")
        .with("results.edges.dtype", "bool")
        .with("scalars.width.int", "in0.width")
        .with("scalars.amount.float", Param::uniform(0.5, 3.0));
    let spec = Spec::new(Source::folder(folder), 16)
        .op(Op::random_resized_crop([96, 96]).id("crop"))
        .op(Op::new("gaussian_blur").with("kernel_size", 9).id("blurred"))
        .op(sharpen.id("sharpen"))
        .output("image", Output::new(Format::new(DType::F32)).from("sharpen.image"))
        .output("edges", Output::raw().from("sharpen.edges"));
    let mut pipeline = Pipeline::start_blocking(spec)?;
    for batch in &mut pipeline {
        let batch = batch?;
        let edges = batch.tensor("edges")?.as_slice::<bool>()?.iter().filter(|&&edge| edge).count();
        println!("images {:?}, with {edges} pixels on edges", batch.tensor("image")?.shape());
    }
    Ok(pipeline.shutdown_blocking()?)
}
