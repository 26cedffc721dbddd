"""Moves a plan's segments: each is read by one rank, which broadcasts it to the others."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial

import numpy as np

from loadcombine import _native
from loadcombine._ranks.coordinator import Coordinator
from loadcombine._ranks.copies import OpenedModel, different_models
from loadcombine._ranks.threads import JobThread

# Of this rank's own segments. One is read while the one before waits for its turn.
_SEGMENTS_AHEAD = 2


class Exchange:
    """One rank's side of the exchange.

    Attributes:
        segments: How many the plan has.
        received_bytes: Of the segments so far, those that other ranks have read.
    """

    def __init__(
        self, coordinator: Coordinator, shared: _native.SharedRead, models: Sequence[OpenedModel]
    ) -> None:
        """Starts to read this rank's share."""
        self._coordinator, self._shared, self._models = coordinator, shared, models
        self._collectives = coordinator.collectives
        self._readers = shared.readers()
        self.segments, self.received_bytes = len(self._readers), 0
        self._next = 0
        self._running: Future[None] | None = None

        rank = self._collectives.rank
        self._unread = iter([i for i, readers in enumerate(self._readers) if rank in readers])
        self._reads: dict[int, Future[int]] = {}
        self._reading_thread = JobThread()
        coordinator.on_failure = shared.stop
        if coordinator.error is not None:  # It came while the plan was made.
            shared.stop()
        for _ in range(_SEGMENTS_AHEAD):
            self._read_ahead()

    def start(self, end: int) -> None:
        """Exchanges the segments before `end`, while the caller loads from them."""
        self._shared.set_loading(True)
        self._running = self._coordinator.submit(partial(self._exchange_until, end))

    def finish(self) -> None:
        self._shared.set_loading(False)
        if self._running is not None:
            self._running.result()

    def close(self) -> None:
        """After a failure, a read that blocks is left to end by itself."""
        self._shared.stop()
        self._reading_thread.close()
        if self._next == self.segments:
            self._reading_thread.join()

    def _read_ahead(self) -> None:
        if (segment := next(self._unread, None)) is not None:
            read = partial(self._shared.read_segment, segment)
            self._reads[segment] = self._reading_thread.submit(read)

    def _exchange_until(self, end: int) -> None:
        while self._next < end:
            self._exchange(self._next)
            self._next += 1

    def _exchange(self, segment: int) -> None:
        collectives, readers = self._collectives, self._readers[segment]
        is_reader = collectives.rank in readers
        is_sent = len(readers) < len(collectives.job_ranks)
        content_hash = None
        try:
            if is_reader:
                read = self._reads.pop(segment)
                self._coordinator.wait_until(lambda seconds: wait([read], seconds).done)
                content_hash = read.result()
            self._coordinator.wait_until(partial(self._shared.wait_for_room, segment))
            data = np.frombuffer(self._shared.reserve(segment), np.uint8)
            tensor = collectives.stage(data, collectives.rank == readers[0]) if is_sent else None
        except Exception as error:
            self._coordinator.fail(error)
        self._compare(segment, self._coordinator.agree("segment", content_hash))

        if is_sent:
            self._coordinator.collective(lambda: collectives.broadcast(tensor, readers[0]))
        if is_reader:
            self._read_ahead()
        else:
            self._coordinator.collective(lambda: collectives.unstage(tensor, data))
            self.received_bytes += len(data)
        self._shared.deliver(segment)

    def _compare(self, segment: int, hashes: Sequence[int | None]) -> None:
        first, *others = self._readers[segment]
        for other in others:
            if hashes[other] != hashes[first]:
                a, b = self._shared.keys_in(segment)
                how = f"differ in {a!r}" if a == b else f"differ somewhere from {a!r} to {b!r}"
                error = different_models(self._models[first], self._models[other], how)
                raise self._coordinator.end_with(error)
