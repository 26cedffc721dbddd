"""One rank's exception, as the others raise it."""

from dataclasses import dataclass

from loadcombine._errors import Error, error_of, from_status

# They keep their type, so that an `except` takes the same branch on every rank.
_KEPT_TYPES = (ValueError, TypeError, ImportError)


class ClosedEarly(Exception):
    """What the other ranks hear of a stream that is closed before its end."""


@dataclass(frozen=True)
class Failure:
    message: str
    code: str = "UNKNOWN"
    kind: str = "other"
    kept_type: type[Exception] | None = None

    @staticmethod
    def of(error: BaseException) -> "Failure":
        if isinstance(error, Error):
            return Failure(str(error), error.code, error.kind)
        if isinstance(error, MemoryError):
            kind = getattr(error, "kind", "other")
            return Failure(str(error) or "out of memory", "RESOURCE_EXHAUSTED", kind)
        if isinstance(error, ClosedEarly):
            return Failure(str(error), "CANCELLED")
        for kept in _KEPT_TYPES:
            if isinstance(error, kept):
                return Failure(str(error), kept_type=kept)
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
        return Failure(message, "UNKNOWN" if isinstance(error, Exception) else "CANCELLED")


def error_of_ranks(failures: dict[int, Failure]) -> Exception:
    """For the failures of these ranks of the job. It tells of the first, and counts the rest."""
    (rank, first), *rest = failures.items()
    others = f" (and {len(rest)} more)" if rest else ""
    message = f"rank {rank}{others}: {first.message}"
    if first.kept_type is not None:
        return first.kept_type(message)
    return from_status(first.code, message, first.kind)


def mismatch(message: str) -> Error:
    return error_of("mismatched", message, "INVALID_ARGUMENT")
