"""The hooks by which a load works with other ranks, and their defaults for a single process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from loadcombine import _native
from loadcombine._hashes import HashCheck
from loadcombine._options import Options
from loadcombine._report import Report
from loadcombine._sources import Opening

Progress: TypeAlias = Callable[[int, int | None], object] | None
TargetRows: TypeAlias = list[tuple[bytes, Sequence[int], bytes]] | None


@dataclass(frozen=True)
class Request:
    """What one rank asks of an open model.

    Attributes:
        targets: For `load_into`, as is `strict`.
    """

    options: Options
    selection: _native.Selection
    hashes: HashCheck
    targets: _native.TargetList | None = None
    strict: bool = True


class Ranks:
    """A context manager around one call, which uses the methods in their order here.

    In a group, any of them may wait for the other ranks, and raises if one of those has failed.
    """

    def __enter__(self) -> "Ranks":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        pass

    def check_mode(self, mode: str) -> None:
        """For the calls that can map."""

    def opening(self, opening: Opening) -> Opening:
        """How to open the model."""
        return opening

    def targets_for_renaming(self, rules: object, own: TargetRows) -> TargetRows:
        """Those of all ranks, so that each gets the same renamed model."""
        return own

    def share(self, model: _native.Model, request: Request) -> _native.Model:
        """The model to load from, once."""
        return model

    def share_nested(self, nested: _native.NestedModel, request: Request) -> _native.NestedModel:
        return nested

    def stream(
        self, model: _native.Model, request: Request, buffer_bytes: int, borrowed: object
    ) -> Any:
        """A native or shared stream. It takes over the later steps, and the end of the `with`."""
        request.hashes.check(stacklevel=4)
        options = request.options
        return _native.Stream(
            model, options.native, request.selection, buffer_bytes, options.device, borrowed
        )

    def watching(self, progress: Progress) -> Progress:
        """The callback for the load, which also ends it when another rank fails."""
        return progress

    def finish_reading(self) -> None:
        """After this rank's own load: goes on reading for the others until they have all."""

    def confirm(self, report: Report) -> Report:
        """Returns once every rank has its values, and has verified them."""
        return report
