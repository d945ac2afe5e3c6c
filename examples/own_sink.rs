//! Stores each picture's mean level in a table, through a sink of the program's own:
//! `cargo run --example own_sink -- PHOTOS`.

use std::path::PathBuf;
use std::time::Duration;

use feedmill::{
    Batch, BatchSink, DType, Error, ErrorKind, Format, Pipeline, Result, SinkWriter, Source, Spec, op,
};

/// Gathers rows, and inserts them in one transaction.
#[derive(Default)]
struct Table {
    rows: Vec<(String, f32)>,
}

/// Stands in for a database.
fn insert(rows: &[(String, f32)]) -> std::io::Result<()> {
    use std::io::Write;
    rows.iter().try_for_each(|(key, level)| writeln!(std::io::stdout(), "{key}: {level:.3}"))
}

impl BatchSink for Table {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        let images = batch.tensor("image")?.view::<f32>()?;
        let valid = batch.tensor("valid")?.as_slice::<bool>()?;
        for (row, key) in batch.keys().into_iter().enumerate().filter(|(row, _)| valid[*row]) {
            let image = images.index_axis(feedmill::ndarray::Axis(0), row);
            self.rows.push((key.into(), image.mean().unwrap_or_default()));
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        // After an error of this kind the commit is tried again, so the rows are kept until it succeeds.
        insert(&self.rows).map_err(|cause| Error::new(ErrorKind::Sink, cause))?;
        self.rows.clear();
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.rows.len() >= 1000
    }

    fn commit_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let photos = PathBuf::from(std::env::args_os().nth(1).ok_or("name a folder of photos")?);
    let spec = Spec::new(Source::folder(photos), 32)
        .op(op::resize([64, 64]))
        .output("image", Format::new(DType::F32));
    let mut pipeline = Pipeline::start(spec).await?;
    let writer = SinkWriter::new(Table::default(), &pipeline)?;
    pipeline.run_into(&writer).await?;
    Ok(pipeline.shutdown().await?)
}
