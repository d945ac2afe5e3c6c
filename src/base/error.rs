//! The one error type of the crate.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline's description is wrong.
    Spec,
    /// One sample cannot be used.
    Sample,
    /// A limit was reached.
    Overload,
    /// The source as a whole cannot be read.
    Source,
    /// The device is missing or has failed.
    Device,
    /// A call got arguments that do not fit, such as the wrong element type for a tensor.
    Usage,
    /// The pipeline takes no more samples, or has stopped before it answered.
    Closed,
    /// A stage panicked, or the system refused a thread.
    Internal,
    /// A request's deadline passed before its answer.
    Expired,
    /// The function that a pipeline serves failed, or panicked.
    Model,
    /// A sink cannot store what it was given. Another try may succeed.
    Sink,
}

/// The step at which a sample failed, by which metrics count failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureCause {
    Address,
    Unreadable,
    Label,
    Format,
    TooLarge,
    Damaged,
    Operator,
}

impl FailureCause {
    /// The word for each cause in statistics and metrics, and last that for a failure without one.
    pub const WORDS: [&str; 8] =
        ["address", "unreadable", "label", "format", "too_large", "damaged", "operator", "other"];

    pub fn word(cause: Option<Self>) -> &'static str {
        Self::WORDS[cause.map_or(Self::WORDS.len() - 1, |cause| cause as usize)]
    }
}

/// What went wrong, and where possible how to fix it.
///
/// Where an I/O error or one of your own led to it, [`source`](std::error::Error::source) gives that cause. Two
/// errors are equal if their kind, message and help are.
#[derive(Clone)]
pub struct Error(Box<ErrorDetails>);

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The fields of an [`Error`], which boxes them to keep a `Result` small.
#[derive(Clone)]
struct ErrorDetails {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    cause: Option<FailureCause>,
    /// The source is only ever read, so an `Error` may cross `catch_unwind` whatever its source is.
    source: Option<Arc<AssertUnwindSafe<BoxError>>>,
}

impl Error {
    /// Makes an error, for example in a source of your own.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(ErrorDetails {
            kind,
            message: message.to_string(),
            help: None,
            cause: None,
            source: None,
        }))
    }

    /// Adds advice on the fix.
    #[must_use]
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Keeps the error that led to this one, for [`source`](std::error::Error::source). The message stays as it is.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    /// Takes over the source of an error that this one rewords.
    pub(crate) fn with_source_of(mut self, other: &Self) -> Self {
        self.0.source.clone_from(&other.0.source);
        self
    }

    /// Records why a sample failed, unless that is known already.
    pub(crate) fn caused_by(mut self, cause: FailureCause) -> Self {
        self.0.cause.get_or_insert(cause);
        self
    }

    pub(crate) fn failure_cause(&self) -> Option<FailureCause> {
        self.0.cause
    }

    /// The same error, as one of another kind.
    pub(crate) fn into_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the advice.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Advice on the fix.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// Names the image at fault, where a sample has several.
    pub(crate) fn of_image(self, name: Option<&str>) -> Self {
        match name {
            Some(name) => self.context(format_args!("in {name}")),
            None => self,
        }
    }

    /// Puts what was being done in front of the cause.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(help) = self.help() {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

/// The debug form is readable text, because `unwrap` and a failing `main` print it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind(), self.message(), self.help()) == (other.kind(), other.message(), other.help())
    }
}

impl Eq for Error {}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let AssertUnwindSafe(source) = self.0.source.as_deref()?;
        Some(source.as_ref())
    }
}

/// `error!(Sample, "format", ...)` makes an [`Error`] of that kind.
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::base::error::Error::new($crate::base::error::ErrorKind::$kind, format_args!($($format)+))
    };
}
pub(crate) use error;

/// The text of a caught panic.
pub(crate) fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
