//! The arguments of every command that takes a pipeline.

use std::path::PathBuf;

use crate::{DeviceChoice, Param, Spec};

use super::{CommandError, CommandResult, redact};

/// Refuses a URL for any path but `--input` and the `--out` of `run`, since it would become a local folder such as `s3:`.
pub fn refuse_urls(matches: &clap::ArgMatches) -> CommandResult {
    let Some((command, matches)) = matches.subcommand() else { return Ok(()) };
    for id in
        matches.ids().map(clap::Id::as_str).filter(|&id| id != "input" && (command, id) != ("run", "out"))
    {
        let Ok(Some(path)) = matches.try_get_one::<PathBuf>(id) else { continue };
        if let Some(scheme) = redact::scheme(&path.to_string_lossy()) {
            let name = match id {
                "pipeline" => "the pipeline file".into(),
                "file" => "the file".into(),
                flag => format!("--{flag}"),
            };
            return Err(CommandError::usage(format_args!(
                "{name} cannot be a URL, but begins with {scheme}://\n  help: give a path on this machine; only a source and a sink may be on a server"
            )));
        }
    }
    Ok(())
}

/// A pipeline file and its overrides.
#[derive(clap::Args)]
pub struct PipelineArgs {
    /// The pipeline file, in TOML or JSON
    pipeline: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

/// Options that each replace a setting of the pipeline file.
#[derive(clap::Args)]
#[command(next_help_heading = "Overrides")]
pub struct Overrides {
    /// The source's path, relative to the working directory
    #[arg(long, value_name = "PATH")]
    input: Option<PathBuf>,
    /// auto, cpu, gpu, gpu:N, opencl:N or cuda:N
    #[arg(long)]
    pub device: Option<DeviceChoice>,
    /// The seed of the shuffle and of all draws
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The threads for pixel work
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The samples in a batch
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// The passes over the source, or `forever`
    #[arg(long, value_name = "N")]
    epochs: Option<String>,
    /// Shard I of N, counted from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// fail, skip or replace
    #[arg(long, value_name = "POLICY")]
    on_error: Option<String>,
    /// Any other key, such as `outputs.image.dtype=f32`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_key_value)]
    set: Vec<(String, Param)>,
}

fn parse_key_value(text: &str) -> Result<(String, Param), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().into(), Param::parse(value.trim())))
}

impl PipelineArgs {
    /// Reads the pipeline file, and applies the overrides.
    pub fn spec(&self) -> CommandResult<Spec> {
        Ok(self.overrides.apply(Spec::from_file(&self.pipeline)?))
    }
}

impl Overrides {
    pub fn apply(&self, mut spec: Spec) -> Spec {
        let named = [
            ("device", self.device.map(|device| device.to_string().into())),
            ("seed", self.seed.map(Param::from)),
            ("threads", self.threads.map(Param::from)),
            ("batch_size", self.batch_size.map(Param::from)),
            ("epochs", self.epochs.as_deref().map(Param::parse)),
            ("shard", self.shard.as_deref().map(Param::from)),
            ("on_error", self.on_error.as_deref().map(Param::from)),
        ];
        for (key, value) in named {
            if let Some(value) = value {
                spec = spec.set(key, value);
            }
        }
        for (key, value) in &self.set {
            spec = spec.set(key, value.clone());
        }
        match &self.input {
            Some(input) => spec.input(input),
            None => spec,
        }
    }
}
