"""How many round trips and bytes each call takes from a slow store."""

import functools
import hashlib
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import every_format
from support.counting_store import counted

import loadcombine

DELAY = 0.004
MIB = 1 << 20

# A file for each tensor takes a few requests for each, and 64 are made at once.
FILE_FOR_EACH = ["variables", "variables_with_program", "onnx_file_for_each"]


def layers(count, *widths):
    """Matrices of four rows, with the widths in turn."""
    random = np.random.default_rng(count)
    return {
        f"t{i:04}.w_0": random.random((4, widths[i % len(widths)]), np.float32)
        for i in range(count)
    }


def size_of(arrays):
    return sum(array.nbytes for array in arrays.values())


def assert_same(values, arrays):
    """A plain file has no names, and its keys are positions."""
    values = dict(values)
    keys = list(arrays) if next(iter(arrays)) in values else sorted(values, key=int)
    assert len(values) == len(arrays)
    assert all(map(np.array_equal, (values[key] for key in keys), arrays.values()))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    @functools.cache
    def written(write, count, *widths):
        arrays = layers(count, *widths)
        return write(arrays, tmp_path_factory.mktemp(write.__name__)), arrays

    return written


def load(url, arrays, _, **options):
    assert_same(loadcombine.load(url, **options), arrays)


def stream(url, arrays, _, **options):
    assert_same(loadcombine.stream(url, **options), arrays)


def load_into(url, arrays, path, **options):
    with loadcombine.open(path) as reader:
        targets = {key: np.zeros(reader.slice(key).shape, np.float32) for key in reader}
    loadcombine.load_into(targets, url, **options)
    assert_same(targets, arrays)


def read_in_order(url, arrays, _, **options):
    with loadcombine.open(url, **options) as reader:
        assert_same(reader.items(), arrays)


def read_by_name(url, arrays, _, **options):
    with loadcombine.open(url, **options) as reader:
        keys = sorted(reader, key=lambda key: key.zfill(4))
        assert_same({key: reader[key] for key in keys}, arrays)


def convert(url, arrays, path, **options):
    out = path.parent.parent / "out.safetensors"
    loadcombine.convert(url, out, **options)
    assert_same(load_file(out), arrays)


def verify(url, _, path, **options):
    assert loadcombine.verify(url, **options).digest == loadcombine.verify(path).digest


def diff(url, _, path, **options):
    assert loadcombine.diff(url, path, **options).verdict == "same"


CALLS = [load, stream, load_into, read_in_order, read_by_name, convert, verify, diff]
QUICK = [(write, load) for write in every_format.WRITERS if write.__name__ not in FILE_FOR_EACH]
QUICK += [(every_format.torch_zip, call) for call in CALLS[1:]]


def check_round_trips(model, write, call, many):
    trips = {}
    for count in (20, many):
        path, arrays = model(write, count, 16, 300, 64)
        url, traffic, options = counted(path, DELAY)
        call(url, arrays, path, **options)
        trips[count] = traffic.round_trips
    # Windows double as they open, and a large header takes a request or two of its own.
    allowed = 10 * np.log2(many / 20) + (many // 3 if write.__name__ in FILE_FOR_EACH else 0)
    assert trips[many] <= trips[20] + allowed


@pytest.mark.parametrize(("write", "call"), QUICK)
def test_round_trips_do_not_grow_with_the_tensors(model, write, call):
    check_round_trips(model, write, call, 300)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("write", every_format.WRITERS)
def test_round_trips_of_every_call_and_format(request, model, write, call):
    if not request.config.option.long:
        pytest.skip("run with --long")
    check_round_trips(model, write, call, 2000)


def verify_with_sums(url, _, path, **options):
    sums = path.parent / "sums"
    lines = [f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in path.iterdir()]
    sums.write_text("".join(lines))
    assert len(loadcombine.verify(url, sums=sums, **options).hashes) == len(lines)


@pytest.mark.parametrize("call", [load, read_in_order, verify, verify_with_sums])
def test_many_files_share_their_round_trips(model, call):
    path, arrays = model(every_format.variables, 200, 16)
    url, traffic, options = counted(path, 8 * DELAY)
    call(url, arrays, path, **options)
    assert traffic.round_trips < len(arrays)


def test_a_reader_reports_a_change_for_the_file_that_has_changed(tmp_path):
    arrays = layers(40, 16)
    path = every_format.variables(arrays, tmp_path)
    url, _, options = counted(path)
    *before, changed, last = arrays
    with loadcombine.open(url, **options) as reader:
        os.utime(path / changed, (0, 0))
        assert all(np.array_equal(reader[name], arrays[name]) for name in before)
        with pytest.raises(loadcombine.Error, match=f"{changed}.*changed"):
            reader[changed]
        assert np.array_equal(reader[last], arrays[last])


CHAINS = [every_format.plain, every_format.torch_legacy, every_format.pdparams]
CHAINS += [every_format.onnx_inline, every_format.with_program, every_format.torch_zip]
WIDE = (100, 12_000, 16_000, 20_000)  # The count, and widths that put the headers far apart.


@pytest.mark.parametrize("write", CHAINS)
def test_headers_between_payloads_are_predicted(model, write):
    path, arrays = model(write, *WIDE)
    url, traffic, options = counted(path, DELAY)
    with loadcombine.open(url, **options) as reader:
        assert len(reader) == len(arrays)
    assert traffic.round_trips < len(arrays) / 2
    assert traffic.bytes < size_of(arrays) / 8


@pytest.mark.parametrize("write", CHAINS)
def test_a_whole_load_fetches_each_byte_about_once(tmp_path, write):
    sizes = np.random.default_rng(0).integers(5000, 20_000, 60)  # No walk could predict these.
    arrays = layers(len(sizes), *sizes)
    url, traffic, options = counted(write(arrays, tmp_path), DELAY)
    load(url, arrays, None, **options)
    assert traffic.round_trips < len(arrays) * 2 / 3
    assert size_of(arrays) <= traffic.bytes < 1.05 * size_of(arrays)


@pytest.mark.parametrize("write", [every_format.safetensors, every_format.torch_zip])
def test_a_subset_or_a_shard_fetches_little_more(model, write):
    path, arrays = model(write, *WIDE)
    url, traffic, options = counted(path, DELAY)
    wanted = {name: array for name, array in arrays.items() if name[4] in "05"}
    assert_same(loadcombine.load(url, only=list(wanted), **options), wanted)
    assert traffic.bytes < 1.15 * size_of(wanted)
    assert traffic.round_trips < len(arrays) * 2 / 3

    url, traffic, options = counted(path, DELAY)
    halves = {name: array[2:] for name, array in arrays.items()}
    assert_same(loadcombine.load(url, shard=loadcombine.Shard(1, 2, {"*": 0}), **options), halves)
    assert traffic.bytes < 1.1 * size_of(halves)
    assert traffic.round_trips < len(arrays) * 2 / 3


def test_lookups_in_no_order_fetch_only_themselves(model):
    path, arrays = model(every_format.safetensors, *WIDE)
    url, traffic, options = counted(path)
    wanted = {name: arrays[name] for name in list(arrays)[::-7]}
    with loadcombine.open(url, **options) as reader:
        assert_same({name: reader[name] for name in wanted}, wanted)
    assert traffic.bytes < size_of(wanted) + (64 << 10)


def test_hashing_shares_the_loads_bytes(model, tmp_path):
    path, arrays = model(every_format.safetensors, *WIDE)
    (tmp_path / "sums").write_text(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n"
    )
    url, traffic, options = counted(path, DELAY)
    assert_same(loadcombine.load(url, sums=tmp_path / "sums", **options), arrays)
    assert traffic.bytes < 1.05 * size_of(arrays)
    assert traffic.round_trips < len(arrays) * 2 / 3


def test_a_stream_fetches_no_further_ahead_than_its_buffer(model):
    path, arrays = model(every_format.safetensors, *WIDE)
    url, traffic, options = counted(path)
    taken = 0
    for name, value in loadcombine.stream(url, buffer=8 * MIB, **options):
        assert np.array_equal(value, arrays[name])
        taken += value.nbytes
        assert traffic.bytes <= taken + 8 * MIB + (64 << 10)
    assert traffic.bytes < 1.05 * taken


def test_a_guess_that_fails_is_no_error_and_is_not_waited_for(model):
    path, arrays = model(every_format.safetensors, *WIDE)
    url, traffic, options = counted(path)
    first = dict(list(arrays.items())[:6])
    released, guessed, ended = threading.Event(), threading.Event(), []

    def on_read(offset, size):
        if offset + size > size_of(first) + (16 << 10):
            guessed.set()
            if offset > size_of(first) + (16 << 10):
                ended.append(released.wait(20))
            raise PermissionError

    with loadcombine.open(url, **options) as reader:
        traffic.on_read = on_read
        assert_same({name: reader[name] for name in first}, first)
        assert guessed.wait(20)
    assert not ended
    released.set()


def test_one_stalled_request_does_not_hold_back_the_others(model):
    path, arrays = model(every_format.safetensors, *WIDE)
    url, traffic, options = counted(path)
    all_asked_for, first = threading.Event(), threading.Lock()

    def on_read(_, size):
        if traffic.bytes >= size_of(arrays):
            all_asked_for.set()
        if size > MIB and first.acquire(blocking=False):
            assert all_asked_for.wait(20)

    traffic.on_read = on_read
    load(url, arrays, path, **options)
    assert first.locked()


def test_a_change_is_found_by_a_reader_that_reads_ahead(tmp_path):
    arrays = layers(*WIDE)
    path = every_format.safetensors(arrays, tmp_path)
    url, _, options = counted(path)
    names = iter(arrays)
    with loadcombine.open(url, **options) as reader:
        for _ in range(5):
            reader[next(names)]
        with path.open("r+b") as file:
            file.seek(path.stat().st_size - size_of(arrays))
            file.write(bytes(size_of(arrays)))
        with pytest.raises(loadcombine.Error, match="changed"):  # noqa: PT012
            for name in names:
                assert np.array_equal(reader[name], arrays[name])


AFTER_THREE_LOOKUPS = """
import os, signal, sys, threading, time
import loadcombine
from support.counting_store import counted

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
url, traffic, options = counted(sys.argv[1])
reader = loadcombine.open(url, **options)
names, parent, stalled = list(reader), os.getpid(), threading.Event()

def stall(offset, _):
    if offset > 1 << 20 and os.getpid() == parent:
        stalled.set()
        time.sleep(600)

traffic.on_read = stall
for name in names[:3]:
    reader[name]
assert stalled.wait(20)

if os.fork() == 0:
    print(sum(float(reader[name].sum(dtype="float64")) for name in names), flush=True)
    reader.close()
    os._exit(0)
assert os.wait()[1] == 0

threading.Timer(0.1, os.kill, [parent, signal.SIGINT]).start()
try:
    for name in names:
        reader[name]
except KeyboardInterrupt:
    print("interrupted")
"""


def test_fork_ctrl_c_and_exit_with_requests_in_flight(model):
    path, arrays = model(every_format.safetensors, *WIDE)
    command = [sys.executable, "-W", "ignore", "-c", AFTER_THREE_LOOKUPS, path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output(command, env=environment, text=True, timeout=60).split()
    assert float(output[0]) == sum(float(array.sum(dtype="float64")) for array in arrays.values())
    assert output[1:] == ["interrupted"]
