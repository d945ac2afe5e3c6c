"""The exceptions. Their text is the library's: the cause, and where possible the fix."""


class Error(Exception):
    """The base of all that feedmill raises."""


class SpecError(Error, ValueError):
    """The pipeline's description is wrong, or a saved state does not fit it."""


class SampleError(Error):
    """One sample cannot be used."""


class OverloadError(Error):
    """A limit was reached."""


class SourceError(Error):
    """The source as a whole cannot be read."""


class DeviceError(Error):
    """The device is missing or has failed."""


class UsageError(Error):
    """A call does not fit the pipeline, or its state."""


class ClosedError(Error):
    """The pipeline takes no more samples, or stopped before it answered."""


class InternalError(Error):
    """A stage panicked, or the system refused a thread."""
