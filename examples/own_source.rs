//! Feeds a pipeline from images that the program holds in memory: `cargo run --example own_source`.

use std::borrow::Cow;

use feedmill::{DType, Format, IndexedSource, Op, Pipeline, Source, Spec};
use jpeg_encoder::{ColorType, Encoder};

/// Encoded images with their labels. They could as well be the rows of a database.
struct InMemory(Vec<(Vec<u8>, i64)>);

impl IndexedSource for InMemory {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn read(&self, index: usize) -> feedmill::Result<Cow<'_, [u8]>> {
        Ok(Cow::Borrowed(&self.0[index].0))
    }

    fn label(&self, index: usize) -> i64 {
        self.0[index].1
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut samples = Vec::new();
    for label in 0..10 {
        let mut jpeg = Vec::new();
        Encoder::new(&mut jpeg, 90).encode(&[25 * label; 64 * 48], 64, 48, ColorType::Luma)?;
        samples.push((jpeg, label.into()));
    }

    let spec = Spec::new(Source::indexed(InMemory(samples)).shuffle(true), 4)
        .op(Op::random_resized_crop([32, 32]))
        .output("image", Format::new(DType::F32))
        .epochs(2);
    let mut pipeline = Pipeline::start_blocking(spec)?;
    for batch in &mut pipeline {
        let batch = batch?;
        let (images, labels) = (batch.tensor("image")?, batch.tensor("label")?.as_slice::<i64>()?);
        println!("epoch {}: images {:?}, labels {labels:?}", batch.epoch(), images.shape());
    }
    Ok(pipeline.shutdown_blocking()?)
}
