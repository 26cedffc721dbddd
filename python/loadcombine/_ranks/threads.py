"""A thread that runs jobs in order. Unlike an executor's, it does not keep Python from exiting."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_NAME = "loadcombine-ranks"


def is_on_job_thread() -> bool:
    return threading.current_thread().name == _NAME


def _run(job: Callable[[], Any], future: Future[Any]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)


def _serve(
    jobs: queue.SimpleQueue[Any], seconds: float | None, when_idle: Callable[[], None]
) -> None:
    while True:
        try:
            entry = jobs.get(timeout=seconds)
        except queue.Empty:
            entry = when_idle, Future()
        if entry is None:
            return
        _run(*entry)
        del entry


class JobThread:
    def __init__(
        self, idle_seconds: float | None = None, when_idle: Callable[[], None] = lambda: None
    ) -> None:
        """It calls `when_idle` each time that it has had no job for so long."""
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        arguments = self._jobs, idle_seconds, when_idle
        self._thread = threading.Thread(target=_serve, args=arguments, name=_NAME, daemon=True)
        self._lock = threading.RLock()  # A stream may be closed by any thread.
        self._is_closed = False
        try:
            self._thread.start()
        except BaseException:  # `start` waits, so Ctrl-C can come with the thread running.
            self.close()
            raise

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._is_closed:
                future.set_exception(ValueError("the stream is closed"))
            else:
                self._jobs.put((job, future))
        return future

    def close(self) -> None:
        """It ends after the jobs that it has."""
        with self._lock:
            self._is_closed = True
            self._jobs.put(None)

    def join(self) -> None:
        self._thread.join()
