"""stream, and the life of its thread."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
import weakref

import fsspec
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.records import Tensor, dense_record, tensors_of, vocab_record

import loadcombine

VALUES = {f"w{i}": np.full((64, 64), i + 0.1, np.float32) for i in range(8)}
TENSOR_BYTES = 64 * 64 * 4


@pytest.fixture
def path(tmp_path):
    loadcombine.save(VALUES, tmp_path / "m.pdiparams")
    return tmp_path / "m.pdiparams"


class Store(type(fsspec.filesystem("memory"))):
    """Calls `on_read` for each read that is not made by the main thread."""

    protocol = "watched"
    on_read = None

    def cat_file(self, *arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            Store.on_read()
        return super().cat_file(*arguments, **options)


@pytest.fixture
def url(tmp_path):
    fsspec.register_implementation("watched", Store, clobber=True)
    save_file({name: np.resize(v, 1 << 18) for name, v in VALUES.items()}, tmp_path / "m")
    Store().pipe("watched://m.safetensors", (tmp_path / "m").read_bytes())
    yield "watched://m.safetensors"
    Store().rm("watched://m.safetensors")
    Store.on_read = None


def threads():
    return set(os.listdir("/proc/self/task"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize("buffer", [0, 3 * TENSOR_BYTES, "1M"])
def test_the_values_come_in_order(path, buffer):
    calls = []
    pairs = list(loadcombine.stream(path, buffer=buffer, progress=lambda *now: calls.append(now)))
    assert [name for name, _ in pairs] == list(VALUES)
    assert tensors_of(dict(pairs)) == tensors_of(VALUES)
    assert calls[-1] == (8 * TENSOR_BYTES, 8 * TENSOR_BYTES)


def test_the_arguments_of_load(path):
    shard = loadcombine.Shard(1, 2, {"w1": 1})
    values = loadcombine.stream(
        path.read_bytes(), only="w[12]", shard=shard, dtype=np.float16, keep_dtype="w2"
    )
    expected = {"w1": VALUES["w1"][:, 32:].astype(np.float16), "w2": VALUES["w2"]}
    assert tensors_of(dict(values)) == tensors_of(expected)


def test_a_pipe_stays_open_until_the_end(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    data = dense_record(Tensor.of(np.arange(100_000))) + vocab_record([(b"a", 1)])
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data])
    writer.start()
    values = dict(loadcombine.stream(tmp_path / "pipe"))
    writer.join()
    np.testing.assert_equal(values, {"0": np.arange(100_000), "1": {"a": 1}})


def test_headers_fail_at_the_call_and_payloads_in_the_loop(path):
    data = path.read_bytes()
    with pytest.raises(loadcombine.Error) as caught:
        loadcombine.stream(data[:-1])
    assert caught.value.kind == "truncated"
    for buffer in (-1, "", "1.5G", "1,rank=2", None):
        with pytest.raises(ValueError, match="buffer must be"):
            loadcombine.stream(data, buffer=buffer)

    values = loadcombine.stream(data.replace(VALUES["w2"].tobytes(), bytes(TENSOR_BYTES)), buffer=0)
    assert [next(values)[0], next(values)[0]] == ["w0", "w1"]
    with pytest.raises(loadcombine.Error, match=r"w2.*checksum"):
        next(values)
    with pytest.raises(ValueError, match="closed"):
        next(values)


def test_a_value_is_not_kept(path):
    with loadcombine.stream(path) as values:
        value = weakref.ref(next(values)[1])
        assert value() is None


def test_every_way_out_stops_the_thread(path):
    before = threads()
    for _ in loadcombine.stream(path, buffer=0):
        assert threads() - before
        break
    wait_until(lambda: threads() <= before)

    with pytest.raises(ZeroDivisionError), loadcombine.stream(path, buffer=0) as values:
        raise ZeroDivisionError
    wait_until(lambda: threads() <= before)
    values.close()
    with pytest.raises(ValueError, match="closed"):
        next(values)


def test_ctrl_c_ends_a_wait_for_a_remote_read(url):
    before, first, is_open = threads(), threading.Lock(), threading.Event()

    def interrupt():
        if is_open.wait(20) and first.acquire(blocking=False):
            signal.raise_signal(signal.SIGUSR1)
        time.sleep(0.1)

    Store.on_read = interrupt
    values = loadcombine.stream(url, buffer=0)
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            is_open.set()
            next(values)
    finally:
        signal.signal(signal.SIGUSR1, handler)
    wait_until(lambda: threads() <= before)


def test_a_callback_cannot_pass_for_the_end(path):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loadcombine.stream(path, progress=lambda *_: next(iter(()))))


def test_its_own_thread_may_collect_it(url):
    before, is_dropped = threads(), threading.Event()
    Store.on_read = lambda: (is_dropped.wait(60), gc.collect())
    gc.disable()
    try:
        cycle = [loadcombine.stream(url, buffer="2M")]
        cycle.append(cycle)
        alive = weakref.ref(cycle[0])
        del cycle
        is_dropped.set()
        wait_until(lambda: alive() is None and threads() <= before)
    finally:
        gc.enable()


def test_a_forked_child_is_refused_and_the_parent_goes_on(path):
    values = loadcombine.stream(path, buffer=2 * TENSOR_BYTES)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork with threads.
        child = os.fork()
    if child == 0:
        try:
            next(values)
        except loadcombine.Error as error:
            del values
            os._exit(0 if "forked child" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert tensors_of(dict(values)) == tensors_of(VALUES)


EXITING = """
import threading, time, fsspec, numpy as np, loadcombine

class Store(type(fsspec.filesystem("memory"))):
    protocol = "slow"
    def cat_file(self, *arguments, **options):
        time.sleep(0.01)
        return super().cat_file(*arguments, **options)

def forever():
    while True:
        list(loadcombine.stream("slow://m.safetensors", buffer="2M"))

loadcombine.save({str(i): np.ones(1 << 17) for i in range(16)}, "m.safetensors")
fsspec.register_implementation("slow", Store)
Store().pipe("slow://m.safetensors", open("m.safetensors", "rb").read())
threading.Thread(target=forever, daemon=True).start()
live = [loadcombine.stream(each, buffer="4M") for each in ("m.safetensors", "slow://m.safetensors")]
for each in live:
    next(each)
"""


def test_the_interpreter_exits_with_live_streams(tmp_path):
    command = [sys.executable, "-c", EXITING]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
