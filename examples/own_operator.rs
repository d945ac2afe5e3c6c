//! An operator in Rust that blanks stripes of each image: `cargo run --example own_operator -- FOLDER`.

use feedmill::ndarray::s;
use feedmill::{DType, Format, Op, Operand, OperandMut, Param, Pipeline, Scalars, Source, Spec, When};

/// Copies the image, and blanks one line of pixels in every `period`.
fn stripes(inputs: &[Operand], results: &mut [OperandMut], scalars: &Scalars) -> feedmill::Result<()> {
    let mut image = results[0].image()?;
    image.assign(&inputs[0].image()?);
    image.slice_mut(s![..;scalars.get("period")? as isize, .., ..]).fill(0);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args_os().nth(1).ok_or("give a folder of images")?;
    let spec = Spec::new(Source::folder(folder), 16)
        .operator("stripes", stripes)
        .op(Op::random_resized_crop([96, 96]))
        .op(Op::custom("stripes").id("stripes").with("scalars.period.int", Param::uniform(8, 16)))
        .output("image", Format::new(DType::F32))
        .epochs(2);
    let mut pipeline = Pipeline::start_blocking(spec)?;
    // The operator's scalars can change while the pipeline runs, like any parameter.
    pipeline.handle().set("ops.stripes.scalars.period.int", 2, When::Epoch(1))?;
    for batch in &mut pipeline {
        let batch = batch?;
        let images = batch.tensor("image")?.view::<f32>()?;
        println!("epoch {}: mean level {:.3}", batch.epoch(), images.mean().unwrap_or_default());
    }
    Ok(pipeline.shutdown_blocking()?)
}
