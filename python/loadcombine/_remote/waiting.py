"""Waits that end when the load is interrupted, on whichever thread.

Python sends Ctrl-C to the main thread only. So any other leaves the request to an event loop or to
a daemon thread, and polls. A request's exception is raised as a Fault.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from loadcombine import _native
from loadcombine._remote.faults import fault_of

_T = TypeVar("_T")

POLL_SECONDS = 0.05


def poll() -> None:
    if _native.is_interrupted():
        raise InterruptedError("the load was interrupted")


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, POLL_SECONDS))
        poll()


def acquire(lock: threading.Lock) -> None:
    while not lock.acquire(timeout=POLL_SECONDS):
        poll()


def _next_in(queue: SimpleQueue[_T]) -> _T:
    while True:
        poll()
        with suppress(Empty):
            return queue.get(timeout=POLL_SECONDS)


def _call_here(function: Callable[[], _T]) -> _T:
    try:
        return function()
    except Exception as error:
        raise fault_of(error) from None


def _result_of(future: Future[_T]) -> _T:
    done: SimpleQueue[Future[_T]] = SimpleQueue()
    future.add_done_callback(done.put)
    try:
        return _call_here(_next_in(done).result)
    finally:
        future.cancel()


def call(function: Callable[[], _T]) -> _T:
    """For a client that blocks. A call that is given up runs on, and its result is dropped."""
    if threading.current_thread() is threading.main_thread():
        return _call_here(function)

    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return _result_of(future)


def run(loop: asyncio.AbstractEventLoop, request: Coroutine[Any, Any, _T]) -> _T:
    """For a client on an event loop. A request that is given up is cancelled."""
    return _result_of(asyncio.run_coroutine_threadsafe(request, loop))


def stream(
    loop: asyncio.AbstractEventLoop,
    request: Callable[[Callable[[_T], None]], Coroutine[Any, Any, None]],
) -> Iterator[_T]:
    """Like `run`, and yields what `request` passes to its argument, as that arrives."""
    items: SimpleQueue[Any] = SimpleQueue()
    future = asyncio.run_coroutine_threadsafe(request(items.put), loop)
    future.add_done_callback(items.put)
    try:
        while (item := _next_in(items)) is not future:
            yield item
        _call_here(future.result)
    finally:
        future.cancel()
