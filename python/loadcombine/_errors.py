"""What the package raises and warns about."""

import warnings
from collections.abc import Iterable


class Error(Exception):
    """A model that cannot be read or written. The message names the file, the place and the cause.

    Attributes:
        code: The status code by its Abseil name, such as "UNAVAILABLE" for a truncated file.
        kind: "missing", "truncated", "damaged", "changed", "mismatched", "unsupported",
            "over_limit" or "other". A later release may add kinds. The MemoryError for a memory
            limit has this attribute too.
    """

    code: str = "UNKNOWN"
    kind: str = "other"


class NotFoundError(Error, FileNotFoundError):
    """A file of the model does not exist."""

    kind = "missing"


class LoadWarning(UserWarning):
    """A load succeeded, but lost something or ignored a program that did not match."""


class LengthWarning(UserWarning):
    """A text has more tokens than it should, and they were kept."""


def error_of(kind: str, message: str, code: str = Error.code) -> Error:
    error = NotFoundError(message) if kind == "missing" else Error(message)
    error.code, error.kind = code, kind
    return error


def from_status(code: str, message: str, kind: str) -> Exception:
    """The exception for a failure in native code."""
    if code != "RESOURCE_EXHAUSTED":
        return error_of(kind, message, code)
    error = MemoryError(message)
    vars(error)["kind"] = kind
    return error


def warn_each(messages: Iterable[str], stacklevel: int) -> None:
    """Gives a LoadWarning for each. `stacklevel` is what the caller would give `warnings.warn`."""
    for message in messages:
        warnings.warn(message, LoadWarning, stacklevel=stacklevel + 1)


def warn_about_overflows(source: str, count: int, dtypes: list[str]) -> None:
    """Called from native code, which has no stack frame of its own."""
    types = " or ".join(sorted(set(dtypes)))
    results = {"NaN" if dtype == "float8_e4m3fn" else "infinity" for dtype in dtypes}
    result = " or ".join(sorted(results))
    message = f"{source}: {count} of its values overflowed {types} and became {result}"
    warnings.warn(message, LoadWarning, stacklevel=3)
