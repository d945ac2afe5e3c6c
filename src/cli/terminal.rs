//! Results go to standard output; logs and progress go to standard error.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::printable;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{self, Writer};
use tracing_subscriber::prelude::*;

use super::{CommandError, CommandResult, redact};

/// The progress bars, which are drawn only on a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Whether `--json-logs` was given.
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// Standard error, with the bars moved out of the way.
struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = redact::hide_urls(String::from_utf8_lossy(bytes).into());
        BARS.suspend(|| io::stderr().write_all(text.as_bytes())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a field of a log event so that the event stays one line, whatever the names in it.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = format!("{value:?}").replace("\n  help: ", "; help: ");
    match field.name() {
        "message" => write!(line, "{}", printable(&text)),
        name => write!(line, "{name}={}", printable(&text)),
    }
}

/// Sends the log to standard error, at the level that `FEEDMILL_LOG` names.
pub fn start_logging(records_trace: bool, json: bool) {
    let level =
        std::env::var("FEEDMILL_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    IS_JSON.store(json, Relaxed);
    if json {
        BARS.set_draw_target(ProgressDrawTarget::hidden());
    }
    let layer = || tracing_subscriber::fmt::layer().with_target(false).with_writer(|| LogWriter);
    let logger = if json {
        layer().json().flatten_event(true).boxed()
    } else {
        let fields = format::debug_fn(write_field).delimited(" ");
        layer().fmt_fields(fields).with_ansi(io::stderr().is_terminal()).without_time().boxed()
    };
    // Libraries log requests and connections, which can hold credentials.
    let logger = logger.with_filter(
        // The error that ends the command is shown at any level.
        Targets::new()
            .with_target("feedmill", level)
            .with_target(module_path!(), level.max(LevelFilter::ERROR)),
    );
    let recorder = super::trace::TraceLayer.with_filter(if records_trace {
        LevelFilter::TRACE
    } else {
        LevelFilter::OFF
    });
    tracing_subscriber::registry().with(logger).with(recorder).init();
}

/// Escapes every control character but those of the `line_break`, so that a file's name cannot steer the terminal.
fn escape_controls(text: &str, line_break: &str) -> String {
    Vec::from_iter(text.split(line_break).map(printable)).join(line_break) + "\n"
}

/// Prints the error that ends the command, without any secret from the arguments.
pub fn print_error(message: &str) {
    let message = redact::escape_arguments(redact::hide_urls(message.into()));
    if IS_JSON.load(Relaxed) {
        tracing::error!("{message}")
    } else {
        print_notice(format_args!("error: {message}"))
    }
}

/// Prints a message to standard error. A line break before an indent is kept. Any other line break is part of a name,
/// and is escaped.
pub fn print_notice(text: impl Display) {
    if IS_JSON.load(Relaxed) {
        return tracing::info!("{text}");
    }
    // There is nowhere left to report a failure to.
    let _ = LogWriter.write_all(escape_controls(&text.to_string(), "\n  ").as_bytes());
}

/// Prints a result to standard output, with its control characters escaped.
pub fn print(text: impl Display) -> CommandResult {
    write_stdout(&escape_controls(&text.to_string(), "\n"))
}

/// Writes to standard output. A reader that leaves early, such as `head`, is no failure.
fn write_stdout(text: &str) -> CommandResult {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(CommandError::cannot_write("the output".as_ref(), cause))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> CommandResult {
    write_stdout(&(serde_json::to_string_pretty(value).map_err(CommandError::runtime)? + "\n"))
}

/// A progress bar, or a spinner where there is no `total`.
pub fn progress(total: Option<u64>, unit: &str) -> ProgressBar {
    let template = match total {
        Some(_) => format!("{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left {{msg}}"),
        None => format!("{{spinner}} {{human_pos}} {unit} {{msg}}"),
    };
    let bar = BARS.add(total.map_or_else(ProgressBar::no_length, ProgressBar::new));
    let bar = bar.with_style(ProgressStyle::with_template(&template).expect("the template is valid"));
    bar.tick();
    bar.with_finish(ProgressFinish::AndClear)
}
