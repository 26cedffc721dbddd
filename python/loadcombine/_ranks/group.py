"""One call of `load`, `load_into` or `stream` on a rank that has others beside it."""

from dataclasses import dataclass, replace
from typing import Any

from loadcombine import _native
from loadcombine._adapters.collectives import Collectives
from loadcombine._hashes import FileHash, HashCheck
from loadcombine._ranks.alone import Progress, Ranks, Request, TargetRows
from loadcombine._ranks.coordinator import Coordinator
from loadcombine._ranks.copies import OpenedModel, copies_of, digest_of
from loadcombine._ranks.exchange import Exchange
from loadcombine._ranks.streaming import SharedStream
from loadcombine._report import Report
from loadcombine._sources import Opening

# Large enough for sixteen requests at once. A rank holds about five segments.
SEGMENT_BYTES = 32 << 20
_MAX_BATCH_BYTES = 128 << 20  # Bounds the wait for a stream's first value.


@dataclass(frozen=True)
class _Announcement:
    """What each rank tells the others, once it has checked the headers.

    Attributes:
        hashing: Equal for ranks that would verify the same hashes. None if it verifies none.
    """

    model: OpenedModel
    wants: bytes
    hashing: bytes | None
    buffer_bytes: int | None


class GroupOfRanks(Ranks):
    def __init__(self, collectives: Collectives) -> None:
        self._coordinator = Coordinator(collectives)
        self._trees: list[Any] = []
        self._renaming: object = None
        self._exchange: Exchange | None = None
        self._hashed_by = collectives.rank
        self._is_left_to_stream = False

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None or not self._is_left_to_stream:
            self._leave(error)

    def check_mode(self, mode: str) -> None:
        if mode == "map":
            raise ValueError('mode="map" cannot go with a group, since each rank would read all')

    def opening(self, opening: Opening) -> Opening:
        """Nothing is prefetched, since this rank will read only its share."""
        return replace(opening, prefetch_bytes=0, on_remote_tree=self._trees.append)

    def targets_for_renaming(self, rules: object, own: TargetRows) -> TargetRows:
        self._renaming = rules
        rows = None if own is None else [(name, [*shape], other) for name, shape, other in own]
        known = [each for each in self._coordinator.gather("rename", rows) if each is not None]
        return [*{row[0]: row for each in known for row in each}.values()] if known else None

    def share(self, model: _native.Model, request: Request) -> _native.Model:
        return self._start(model, request).model()

    def share_nested(self, nested: _native.NestedModel, request: Request) -> _native.NestedModel:
        return self._start(nested.model, request).nested_model(nested)

    def stream(
        self, model: _native.Model, request: Request, buffer_bytes: int, borrowed: object
    ) -> SharedStream:
        demand = _native.Demand.of_stream(model, request.options.native, request.selection)
        shared, exchange = self._plan(model, demand, request, buffer_bytes)
        request.hashes.check(stacklevel=4)
        self._coordinator.pause("hashes")

        def load_batch(batch: int, end: int) -> list[Any]:
            self._coordinator.resume()
            exchange.start(end)
            pairs, _ = shared.load_batch(batch, request.options.native_now(), model)
            exchange.finish()
            self._coordinator.pause("batch")
            return pairs

        stream = SharedStream(shared.batch_ends(), load_batch, self._leave, demand.stored_bytes())
        self._is_left_to_stream = True
        return stream

    def watching(self, progress: Progress) -> Progress:
        def report(done: int, total: int | None) -> None:
            if self._coordinator.error is not None:
                raise self._coordinator.error
            if progress is not None:
                progress(done, total)

        return report

    def finish_reading(self) -> None:
        if self._exchange is not None:
            self._exchange.finish()

    def confirm(self, report: Report) -> Report:
        hashes: list[tuple[FileHash, ...]] = self._coordinator.gather("loaded", report.hashes)
        report = replace(report, hashes=hashes[self._hashed_by])
        if self._exchange is None or self._exchange.segments == 0:
            return report
        reason = "the ranks have shared the reading"
        return replace(report, reason=reason, received_bytes=self._exchange.received_bytes)

    def _start(self, model: _native.Model, request: Request) -> _native.SharedRead:
        options, selection = request.options.native, request.selection
        if request.targets is None:
            demand = _native.Demand.of_load(model, options, selection)
        else:
            targets, strict = request.targets, request.strict
            demand = _native.Demand.of_load_into(model, options, selection, targets, strict)
        shared, exchange = self._plan(model, demand, request, buffer_bytes=None)
        exchange.start(exchange.segments)
        return shared

    def _plan(
        self,
        model: _native.Model,
        demand: _native.Demand,
        request: Request,
        buffer_bytes: int | None,
    ) -> tuple[_native.SharedRead, Exchange]:
        hashes = request.hashes
        hashing = None if hashes.checker is None else digest_of(hashes.sums)
        own = _Announcement(self._describe(model, demand), demand.wants(), hashing, buffer_bytes)
        hashes.is_delegated = True  # Another rank's failure is no reason to look for damage.
        ranks = self._coordinator.gather("load" if buffer_bytes is None else "stream", own)
        models = [each.model for each in ranks]
        copies = copies_of(models)
        self._choose_hasher(ranks, hashes)

        segment_bytes, batch_bytes = SEGMENT_BYTES, None
        if buffers := [each.buffer_bytes for each in ranks if each.buffer_bytes is not None]:
            segment_bytes = min(min(buffers) // 10, SEGMENT_BYTES)
            batch_bytes = min(min(buffers) // 2, _MAX_BATCH_BYTES)
        # A stream hashes its files in a pass of their own, so any rank may then read them.
        wants = [
            (each.wants, copy, each.hashing is not None and not buffers)
            for each, copy in zip(ranks, copies, strict=True)
        ]
        shared = demand.share(wants, request.options.native, segment_bytes, batch_bytes)

        def open_exchange() -> Exchange:
            self._exchange = Exchange(self._coordinator, shared, models)
            return self._exchange

        # As a job, so that Ctrl-C cannot start a reading thread that `_leave` does not know of.
        return shared, self._coordinator.submit(open_exchange).result()

    def _describe(self, model: _native.Model, demand: _native.Demand) -> OpenedModel:
        collectives = self._coordinator.collectives
        versions = digest_of([tree.versions() for tree in self._trees])
        rank = collectives.job_ranks[collectives.rank]
        return OpenedModel(
            rank, model.first_file, *demand.digests(), versions, digest_of(self._renaming)
        )

    def _choose_hasher(self, ranks: list[_Announcement], hashes: HashCheck) -> None:
        """The first rank that asks for some hashes verifies them for all that do."""
        rank = self._coordinator.collectives.rank
        if ranks[rank].hashing is not None:
            self._hashed_by = [each.hashing for each in ranks].index(ranks[rank].hashing)
        hashes.is_delegated = self._hashed_by != rank

    def _leave(self, error: BaseException | None) -> None:
        try:
            self._coordinator.leave(error)
        finally:
            if self._exchange is not None:
                self._exchange.close()
