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


class ExpiredError(Error, TimeoutError):
    """A request had no answer within its `timeout`."""


class ModelError(Error):
    """The served function failed on the request's batch. Its exception is the `__cause__`."""


class SinkError(Error):
    """The sink cannot be written to."""


class InternalError(Error):
    """A stage panicked, or the system refused a thread."""
