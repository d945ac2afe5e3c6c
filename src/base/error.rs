//! The one error type of the crate.

use std::fmt;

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
}

/// What went wrong, and where possible how to fix it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

impl Error {
    /// Makes an error, for example in a source of your own.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), help: None }))
    }

    /// Adds advice on the fix.
    #[must_use]
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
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
        name.into_iter().fold(self, |error, name| error.context(format_args!("in {name}")))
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
        self.help().map_or(Ok(()), |help| write!(f, "\n  help: {help}"))
    }
}

/// Readable, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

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
