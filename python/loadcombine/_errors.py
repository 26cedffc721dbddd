"""What the package raises and warns of."""

import warnings


class Error(Exception):
    """A model that cannot be read or written. The message names the file, the place and the cause.

    Attributes:
        code: The status code by its Abseil name, such as "UNAVAILABLE" for a cut file.
    """

    code: str = "UNKNOWN"


class NotFoundError(Error, FileNotFoundError):
    """A file of the model does not exist."""


class LoadWarning(UserWarning):
    """A load succeeded, but lost something or passed over a program that did not fit."""


class LengthWarning(UserWarning):
    """A text has more tokens than it should, and they were kept."""


def from_status(code: str, message: str, no_such_file: bool) -> Exception:
    """The exception for a failure in native code."""
    if code == "RESOURCE_EXHAUSTED":
        return MemoryError(message)
    error = NotFoundError(message) if no_such_file else Error(message)
    error.code = code
    return error


def warn_of_overflows(source: str, count: int) -> None:
    """For native code, which has no frame of its own."""
    message = f"{source}: {count} of its values overflowed float16 and became infinity"
    warnings.warn(message, LoadWarning, stacklevel=3)
