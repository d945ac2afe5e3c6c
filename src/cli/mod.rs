//! The `feedmill` command, which the binary and the Python package both run. It is no part of the public API.

mod allocator;
mod args;
mod bench;
mod check;
mod demo;
mod devices;
mod drive;
mod gallery;
mod kernels;
mod ops;
mod overlay;
mod preview;
mod redact;
mod report;
mod run;
mod scene;
pub mod sheet;
mod shown;
mod signals;
mod terminal;
mod trace;
mod warm;

use std::ffi::OsString;

use crate::{Error, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Turns images and video into batched, augmented tensors, on the CPU or on any OpenCL GPU.
#[derive(Parser)]
#[command(name = "feedmill", version)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
    /// Writes each line of the log as a JSON object
    #[arg(long, global = true)]
    json_logs: bool,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Runs the main job on images that it makes itself, prints the speed and writes a contact sheet
    Demo(demo::Args),
    /// Runs a pipeline, and stores its batches in its sink or in --out
    Run(run::Args),
    /// Measures a pipeline's speed, repeating the source and leaving out the warm-up
    Bench(bench::Args),
    /// Writes a picture of what the model will see
    Preview(preview::Args),
    /// Prints a pipeline's graph, output shapes, sample count and the memory that it needs
    Check(args::PipelineArgs),
    /// Compiles a pipeline's programs, or all, into the cache
    Warm(warm::Args),
    /// Lists the OpenCL devices
    Devices(devices::Args),
    /// Describes the operators
    Ops(ops::Args),
    /// Lists the kernels of your own OpenCL program
    Kernels(kernels::Args),
}

/// Why a command ended early.
pub struct CommandError {
    pub message: String,
    /// The exit status, or `None` after a signal, which is no error.
    status: Option<u8>,
}

type CommandResult<T = ()> = Result<T, CommandError>;

impl CommandError {
    /// The run failed.
    fn runtime(message: impl ToString) -> Self {
        Self { message: message.to_string(), status: Some(1) }
    }

    /// The command line or the pipeline file is wrong.
    fn usage(message: impl ToString) -> Self {
        Self { message: message.to_string(), status: Some(2) }
    }

    /// A signal came before the pipeline had started.
    fn interrupted() -> Self {
        Self::stopped("stopped before the start")
    }

    /// A signal has ended the command before its work was done.
    fn stopped(message: &str) -> Self {
        Self { message: message.into(), status: None }
    }

    /// The run failed because `path` could not be written.
    fn cannot_write(path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        crate::store::cannot_write(path, cause).into()
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Spec { Self::usage(error) } else { Self::runtime(error) }
    }
}

/// Runs the command, and returns its exit status. The Python package's command begins here too.
pub fn execute(arguments: impl Iterator<Item = OsString>) -> u8 {
    let arguments = Vec::from_iter(arguments);
    redact::set_arguments(&arguments);
    let matches =
        Cli::command().try_get_matches_from(arguments).unwrap_or_else(|error| redact::exit_with(error));
    let Cli { command, json_logs } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // A limit on file size then fails the write, where the signal would leave half a file behind.
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    terminal::start_logging(matches!(&command, CliCommand::Bench(args) if args.trace.is_some()), json_logs);
    let status = match args::refuse_urls(&matches).and_then(|()| dispatch(command)) {
        Ok(()) => drive::exit_status(),
        Err(CommandError { message, status: None }) => {
            terminal::print_notice(message);
            drive::exit_status()
        }
        Err(CommandError { message, status: Some(status) }) => {
            terminal::print_error(&message);
            status
        }
    };
    if drive::has_abandoned_work() {
        signals::exit_at_once(status);
    }
    status
}

fn dispatch(command: CliCommand) -> CommandResult {
    match command {
        CliCommand::Demo(args) => demo::main(&args),
        CliCommand::Run(args) => run::main(&args),
        CliCommand::Bench(args) => bench::main(&args),
        CliCommand::Preview(args) => preview::main(&args),
        CliCommand::Check(args) => check::main(&args),
        CliCommand::Warm(args) => warm::main(&args),
        CliCommand::Devices(args) => devices::main(&args),
        CliCommand::Ops(args) => ops::main(&args),
        CliCommand::Kernels(args) => kernels::main(&args),
    }
}
