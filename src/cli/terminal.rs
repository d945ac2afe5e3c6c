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

use super::{Failure, Outcome, echo};

/// Draws only on a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static JSON: AtomicBool = AtomicBool::new(false);

/// Standard error, with the bars moved out of the way.
struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = echo::hide_urls(String::from_utf8_lossy(bytes).into());
        BARS.suspend(|| io::stderr().write_all(text.as_bytes())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An event of the log is one line, whatever the names in it.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = format!("{value:?}").replace("\n  help: ", "; help: ");
    match field.name() {
        "message" => write!(line, "{}", printable(&text)),
        name => write!(line, "{name}={}", printable(&text)),
    }
}

pub fn start_logging(records_trace: bool, json: bool) {
    let level =
        std::env::var("FEEDMILL_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    JSON.store(json, Relaxed);
    if json {
        BARS.set_draw_target(ProgressDrawTarget::hidden());
    }
    let layer = || tracing_subscriber::fmt::layer().with_target(false).with_writer(|| Log);
    let logger = match json {
        true => layer().json().flatten_event(true).boxed(),
        false => {
            let fields = format::debug_fn(write_field).delimited(" ");
            layer().fmt_fields(fields).with_ansi(io::stderr().is_terminal()).without_time().boxed()
        }
    };
    // Libraries log requests and connections, which can hold credentials.
    let logger = logger.with_filter(
        // The error that ends the command is shown at any level.
        Targets::new()
            .with_target("feedmill", level)
            .with_target(module_path!(), level.max(LevelFilter::ERROR)),
    );
    let recorder =
        super::trace::Recorder.with_filter(if records_trace { LevelFilter::TRACE } else { LevelFilter::OFF });
    tracing_subscriber::registry().with(logger).with(recorder).init();
}

/// Escapes every control character but those of the `line_break`, so that a file's name cannot steer the terminal.
fn plain(text: &str, line_break: &str) -> String {
    Vec::from_iter(text.split(line_break).map(printable)).join(line_break) + "\n"
}

pub fn fail(message: &str) {
    let message = echo::escape_arguments(echo::hide_urls(message.into()));
    if JSON.load(Relaxed) { tracing::error!("{message}") } else { note(format_args!("error: {message}")) }
}

/// The further lines of a message are indented. Any other line break is part of a name, and is escaped.
pub fn note(text: impl Display) {
    if JSON.load(Relaxed) {
        return tracing::info!("{text}");
    }
    // There is nowhere left to report a failure to.
    let _ = Log.write_all(plain(&text.to_string(), "\n  ").as_bytes());
}

pub fn print(text: impl Display) -> Outcome {
    write_out(&plain(&text.to_string(), "\n"))
}

/// A reader that leaves early, such as `head`, is no failure.
fn write_out(text: &str) -> Outcome {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::write("the output".as_ref(), cause))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Outcome {
    write_out(&(serde_json::to_string_pretty(value).map_err(Failure::run)? + "\n"))
}

/// A bar, or a spinner where there is no `total`.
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
