"""Exit, fork, Ctrl-C and the process's resources."""

import ctypes
import errno
import gzip
import io
import json
import os
import pickle
import signal
import struct
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save as safetensors_bytes
from support import faults, torch_files
from support.records import CODES, Tensor, dense_record, header

import loadcombine


def run_python(code, folder):
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_zeros(path, count, size):
    """A sparse safetensors file of `count` aligned tensors, w0 and on, of `size` bytes each."""
    entry = '"w{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{},{}]}}'
    text = ",".join(entry.format(i, size, i * size, (i + 1) * size) for i in range(count))
    text = f"{{{text}}}".encode()
    text += b" " * (-(len(text) + 8) % 64)
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + count * size)
    return path


EXITING = """
import io, sys, threading, time, warnings
import fsspec, numpy as np, loadcombine as L

def pause(*_):
    time.sleep(0.001)

class Stream(io.RawIOBase):
    def __init__(self):
        self.data = open("m.pdiparams", "rb")
    def readinto(self, view):
        return pause() or self.data.readinto(view)

class SlowPath:
    def __fspath__(self):
        return pause() or "absent"

class Store(type(fsspec.filesystem("memory"))):
    protocol = "slow"
    def cat_file(self, *arguments, **options):
        return pause() or super().cat_file(*arguments, **options)

class Lingers:  # Gives the other thread a turn after the shutdown has begun.
    def __del__(self, sleep=time.sleep):
        sleep(0.06)

values = {"a": np.full(1 << 20, 1e9, np.float32)}
L.save(values, "m.pdiparams")
reader = L.open("m.pdiparams")
fsspec.register_implementation("slow", Store)
Store().pipe("slow://m.pdiparams", open("m.pdiparams", "rb").read())
open("vocab.txt", "w").write("[PAD]\\n[UNK]\\n[CLS]\\n[SEP]\\n[MASK]\\nhello\\n")
tokenizer = L.Tokenizer.load("vocab.txt")
warnings.simplefilter("always")
warnings.showwarning = pause

def work(call, has_run):
    while True:
        call()
        has_run.set()

def refused():
    try:
        L.convert(SlowPath(), SlowPath())
    except (L.Error, ValueError):
        pass

for call in [%s]:
    has_run = threading.Event()
    threading.Thread(target=work, args=(call, has_run), daemon=True).start()
    assert has_run.wait(60)
sys.lingers = Lingers()
"""


@pytest.mark.parametrize(
    "calls",
    [
        ["L.load('m.pdiparams')", "reader['a']", "L.open('m.pdiparams').slice('a')[::2]"],
        ["L.save(values, 'o.safetensors')", "L.convert('m.pdiparams', 'o.pdparams')"],
        ["tokenizer.encode('hello ' * 2000)", "L.Tokenizer.load('vocab.txt')"],
        ["L.load(Stream())", "L.load('slow://m.pdiparams')"],
        ["L.load('m.pdiparams', fp16=True, progress=pause)", "refused()"],
    ],
    ids=["reading", "writing", "text", "sources in Python", "warnings and errors"],
)
def test_the_interpreter_exits_with_daemon_threads_inside(calls, tmp_path):
    assert run_python(EXITING % ", ".join(f"lambda: {call}" for call in calls), tmp_path) == ""


def test_a_finaliser_may_load_during_shutdown(tmp_path):
    (tmp_path / "w").write_bytes(dense_record(Tensor.of(np.int8([7]))))
    code = """
import os, loadcombine

class Late:
    def __del__(self, reader=loadcombine.open("w"), write=os.write):
        write(1, b"%d" % reader["0"][0])

loadcombine.load("w")
late = Late()
"""
    assert run_python(code, tmp_path) == "7"


ARRAYS = {f"w{i}": np.random.default_rng(i).integers(0, 16, (500, 700), np.int32) for i in range(4)}


def gzipped():
    return gzip.compress(b"".join(dense_record(Tensor.of(a)) for a in ARRAYS.values()), 1)


def compressed_npz():
    np.savez_compressed(out := io.BytesIO(), **ARRAYS)
    return out.getvalue()


def transposed():
    views = {
        name: torch_files.view(torch_files.Storage(array.T.copy()), 0, array.shape, [1, 500])
        for name, array in ARRAYS.items()
    }
    return torch_files.zip_file(views)


# Each has state that its lookups share: a position, a cache or an index.
STATEFUL = {
    "m.pdiparams.gz": gzipped,
    "m.npz": compressed_npz,
    "m.pt": transposed,
    "m.pdparams": lambda: pickle.dumps(ARRAYS, 2),
}


@pytest.mark.parametrize("name", STATEFUL)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_lookup_can_use_the_reader(name, tmp_path):
    (tmp_path / name).write_bytes(STATEFUL[name]())
    reader = loadcombine.open(tmp_path / name)
    is_done, has_begun = threading.Event(), threading.Event()

    def look_up():
        while not is_done.is_set():
            for key in reversed(list(reader)):
                has_begun.set()
                reader[key]

    thread = threading.Thread(target=look_up)
    thread.start()
    try:
        for _ in range(6):
            has_begun.clear()
            has_begun.wait()
            is_done.wait(0.001)
            if (child := os.fork()) == 0:
                is_right = False
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(30)
                    is_right = all(map(np.array_equal, reader.values(), ARRAYS.values()))
                finally:
                    os._exit(0 if is_right else 1)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        is_done.set()
        thread.join()


class Stop(Exception):
    pass


@contextmanager
def interrupted_inside_one_call(exception=KeyboardInterrupt):
    """Raises from a signal handler, but only on its second run within one call of native code.

    Python itself runs a handler once that call has returned, and just once.
    """
    places = []

    def handle(_, frame):
        # A check of the library's may run a little Python, such as threading.main_thread.
        if "loadcombine" not in Path(frame.f_code.co_filename).parts[-2:]:
            return
        places.append((frame, frame.f_lasti))
        if places[-2:] == [places[-1]] * 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            places.clear()
            raise exception

    previous = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    try:
        with pytest.raises(exception):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.fixture(scope="module")
def slow_to_open(tmp_path_factory):
    """Files whose last byte is missing, so that an opening that gets to its end fails."""
    folder = tmp_path_factory.mktemp("slow")
    zeros = gzip.compress(bytes(16 << 20)) * 127
    start = header(CODES["uint8"], [127 << 24])
    (folder / "m.pdiparams.gz").write_bytes(gzip.compress(start) + zeros[:-1])

    member = tarfile.TarInfo("m.pdiparams")
    member.size = 127 << 24
    (folder / "m.tar.gz").write_bytes(gzip.compress(member.tobuf()) + zeros[:-1])

    (folder / "m.pdparams").write_bytes(b"\x80\x02}(" + b"K\x010" * 4_000_000)
    return folder


@pytest.mark.parametrize("name", ["m.pdiparams.gz", "m.tar.gz", "m.pdparams"])
@pytest.mark.parametrize("exception", [KeyboardInterrupt, Stop])
@pytest.mark.filterwarnings("error")
def test_a_signal_ends_an_opening_with_its_own_exception(slow_to_open, name, exception, tmp_path):
    limits = {"expansion": 10_000, "pickle": 10_000_000}
    for source in (slow_to_open / name, (slow_to_open / name).read_bytes()):
        with interrupted_inside_one_call(exception):
            loadcombine.open(source, limits=limits)
    with interrupted_inside_one_call(exception):
        loadcombine.convert(slow_to_open / name, tmp_path / "out.safetensors", limits=limits)
    assert os.listdir(tmp_path) == []


def test_an_interrupted_lookup_leaves_the_reader_usable(tmp_path):
    first, last = np.arange(5, dtype=np.int32), np.arange(300_000, dtype=np.int32)
    (path := tmp_path / "m.pdiparams.gz").write_bytes(
        gzip.compress(dense_record(Tensor.of(first)) + header(CODES["uint8"], [16 << 24]))
        + gzip.compress(bytes(16 << 20)) * 16
        + gzip.compress(dense_record(Tensor.of(last)))
    )
    reader = loadcombine.open(path, limits={"expansion": 10_000})
    assert np.array_equal(reader["0"], first)
    with interrupted_inside_one_call():
        reader["2"]
    assert np.array_equal(reader["2"], last)


def test_a_failed_read_in_a_compressed_file_does_not_shift_later_lookups(tmp_path, request):
    if not faults.is_preloaded():
        return faults.run_preloaded(request)
    (path := tmp_path / "m.pdiparams.gz").write_bytes(gzipped())
    reader = loadcombine.open(path)
    failures = 0
    for outcome in faults.outcomes(lambda: (reader["0"], reader["1"]), ",pread,", errno.EIO):
        failures += "Input/output error" in str(outcome)
        assert np.array_equal(reader["1"], ARRAYS["w1"])
    assert failures > 2


def test_io_uring_is_not_used_on_fuse(tmp_path, request):
    if not faults.is_preloaded():
        return faults.run_preloaded(request)
    (path := tmp_path / "w").write_bytes(dense_record(Tensor.of(ARRAYS["w0"])))
    library = ctypes.CDLL(faults.LIBRARY)
    library.faults_arm.argtypes = ctypes.c_char_p, ctypes.c_long, ctypes.c_long, ctypes.c_int

    def rings_asked_for(mount):
        library.faults_refuse(b",fstatfs,", mount)
        library.faults_arm(b",io_uring_queue_init,", 0, 1 << 40, errno.EPERM)
        loaded = loadcombine.load(path, mode="direct")
        count = library.faults_disarm()
        assert np.array_equal(loaded["0"], ARRAYS["w0"])
        return count

    if rings_asked_for(0) == 0:
        pytest.skip("there is no io_uring in this build, or no direct read in this folder")
    assert rings_asked_for(faults.FUSE) == 0
    assert rings_asked_for(errno.EIO) == 0


MEASURING = """
import gc, gzip, json, loadcombine as L

def resident():
    return int(open("/proc/self/statm").read().split()[1]) >> 8

before = resident()
values = %s
for value in values.values():
    value.fill(1)
del value
peak = resident()
kept = values.popitem()[1]
del values
gc.collect()
assert kept.all()
print(json.dumps([peak - before, resident() - before]))
"""


@pytest.mark.parametrize(
    "reading",
    [
        "dict(L.open('m.safetensors'))",
        "dict(L.open('m.safetensors', mode='map'))",
        "L.load('m.safetensors', mode='map')",
        "L.load('m.gz', limits={'expansion': 10_000})",
    ],
)
def test_one_kept_tensor_does_not_hold_the_memory_of_the_rest(reading, tmp_path):
    write_zeros(tmp_path / "m.safetensors", 1600, 64 << 10)
    record = dense_record(Tensor.of(np.zeros(64 << 10, np.uint8)))
    (tmp_path / "m.gz").write_bytes(gzip.compress(record) * 1600)
    peak, held = json.loads(run_python(MEASURING % reading, tmp_path))
    assert peak >= 100
    assert held <= 12  # In MiB: 4 for the tensor, and the rest for code and Python's own heap.


def mappings_of(path):
    """The size of each."""
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(path) in line]
    bounds = (line.split()[0].split("-") for line in lines)
    return [int(end, 16) - int(start, 16) for start, end in bounds]


def test_the_lookups_of_a_mapping_reader_share_one_mapping(tmp_path):
    path = write_zeros(tmp_path / "m.safetensors", 3000, 8192)
    reader = loadcombine.open(path, mode="map")
    first = list(reader.values())
    assert sum(mappings_of(path)) // path.stat().st_size == 1
    second = [reader.slice(key)[64:] for key in reader]
    assert sum(mappings_of(path)) // path.stat().st_size == 2
    del first, second
    assert mappings_of(path) == []


def test_mappings_stay_bounded_when_one_tensor_is_looked_up_again_and_again(tmp_path):
    path = write_zeros(tmp_path / "m.safetensors", 2, 64)
    reader = loadcombine.open(path, mode="map")
    values = [reader["w1"] for _ in range(17_000)]
    assert len(mappings_of(path)) <= 16384
    assert len({value.ctypes.data for value in values}) == len(values)
    assert not values[-1].any()


def test_each_shard_in_a_tar_maps_only_its_own_bytes(tmp_path):
    arrays = {f"w{i}": np.full(1 << 14, i, np.int32) for i in range(40)}
    files = {f"{name}.safetensors": aligned(name, array) for name, array in arrays.items()}
    index = {"weight_map": {name: f"{name}.safetensors" for name in arrays}}
    files["model.safetensors.index.json"] = json.dumps(index).encode()
    with tarfile.open(path := tmp_path / "m.tar", "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))

    loaded = loadcombine.load(path, mode="map")
    assert all(np.array_equal(loaded[name], array) for name, array in arrays.items())
    assert 40 << 16 <= sum(mappings_of(path)) < 2 * path.stat().st_size


def aligned(name, array):
    """A safetensors file whose payload starts at a multiple of 64."""
    text = safetensors_bytes({name: array})[8 : -array.nbytes].ljust(120)
    return struct.pack("<Q", len(text)) + text + array.tobytes()


@pytest.mark.parametrize("mode", ["auto", "direct", "map"])
def test_no_descriptor_outlives_a_closed_reader(mode, tmp_path):
    path = write_zeros(tmp_path / "m.safetensors", 2, 8 << 20)

    descriptors = len(os.listdir("/proc/self/fd"))
    with loadcombine.open(path, mode=mode, threads=4) as reader:
        kept = reader["w1"], reader.slice("w0")
    assert len(os.listdir("/proc/self/fd")) == descriptors
    assert not kept[0].any()
