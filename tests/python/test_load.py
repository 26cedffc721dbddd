"""loadcombine.load and loadcombine.open."""

import gc
import gzip
import io
import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support.paths import OCR_MODELS, ocr_model
from support.records import CODES, Tensor, dense_record, header, program, vocab_record

import loadcombine

WEIGHTS = Tensor.of(np.arange(24, dtype=np.float32).reshape(4, 3, 2))
BIAS = Tensor.of(np.array([1.5, -2], np.float32))
FILE = dense_record(BIAS) + dense_record(WEIGHTS)
PROGRAM = program({b"w": [4, 3, 2], b"b": [2]})


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.pdmodel").write_bytes(PROGRAM)
    (tmp_path / "m.pdiparams").write_bytes(FILE)
    return tmp_path / "m.pdiparams"


def plain(values):
    return [(key, Tensor.of(array)) for key, array in values.items()]


def test_a_path_gives_names_in_file_order(model):
    for path in (model, str(model), model.parent, model.with_suffix("")):
        assert plain(loadcombine.load(path)) == [("b", BIAS), ("w", WEIGHTS)]
    assert list(loadcombine.load(model, program=False)) == ["0", "1"]


@pytest.mark.parametrize("mode", ["auto", "copy", "direct", "map"])
@pytest.mark.parametrize("name", OCR_MODELS)
def test_every_mode_gives_a_real_models_stored_bytes(name, mode):
    arrays = loadcombine.load(ocr_model(name), mode=mode).values()
    stored = (ocr_model(name) / "inference.pdiparams").read_bytes()
    assert b"".join(dense_record(Tensor.of(array)) for array in arrays) == stored


class ReadOnly:
    """Has `read` alone, and gives few bytes at a time."""

    def __init__(self, data):
        self._stream = io.BytesIO(data)

    def read(self, count):
        return self._stream.read(min(count, 7))


SOURCES = {
    "bytes": lambda data: data,
    "bytearray": bytearray,
    "memoryview": lambda data: memoryview(b"x" + data)[1:],
    "ndarray": lambda data: np.frombuffer(data, np.uint8),
    "BytesIO": io.BytesIO,
    "gzip": lambda data: gzip.open(io.BytesIO(gzip.compress(data))),  # noqa: SIM115
    "read only": ReadOnly,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_bytes_and_streams(model, kind):
    make = SOURCES[kind]
    assert plain(loadcombine.load(make(FILE))) == [("0", BIAS), ("1", WEIGHTS)]
    for given in (PROGRAM, model.with_suffix(".pdmodel")):
        assert list(loadcombine.load(make(FILE), program=given)) == ["b", "w"]
    with pytest.raises(loadcombine.Error, match=r"record 1 \(w\).* only 95 remain") as raised:
        loadcombine.load(make(FILE[:-1]), program=PROGRAM)
    assert raised.value.code == "UNAVAILABLE"


def test_real_files_are_read_from_their_position(tmp_path):
    path = tmp_path / "with_header"
    path.write_bytes(b"head" + FILE)
    for buffering in (-1, 0):
        with path.open("rb", buffering=buffering) as file:
            file.read(4)
            assert plain(loadcombine.load(file)) == [("0", BIAS), ("1", WEIGHTS)]
            assert file.read() == b""
    path.write_bytes(gzip.compress(FILE))
    with gzip.open(path) as file:
        assert len(loadcombine.load(file)) == 2
    path.write_bytes(FILE)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        assert len(loadcombine.load(mapping)) == 2


@pytest.mark.parametrize("dtype", CODES)
def test_every_dtype_reaches_numpy_writable(dtype):
    tensors = [Tensor.random(dtype, shape) for shape in ([2, 3], [], [0, 2])]
    arrays = loadcombine.load(b"".join(map(dense_record, tensors))).values()
    assert [Tensor.of(array) for array in arrays] == tensors
    assert all(type(a) is np.ndarray and a.flags.writeable and not a.flags.owndata for a in arrays)


def test_without_ml_dtypes_the_error_says_what_to_install():
    record = dense_record(Tensor.random("bfloat16", [1]))
    code = "import sys, loadcombine; sys.modules['ml_dtypes'] = None; loadcombine.load('-')"
    result = subprocess.run([sys.executable, "-c", code], input=record, capture_output=True)
    assert b"pip install ml_dtypes" in result.stderr


def test_fp16_equals_numpy_and_leaves_integers():
    doubles = np.random.default_rng(1).standard_normal(100_000) * 1000
    ids = np.array([70000])
    loaded = loadcombine.load(
        dense_record(Tensor.of(doubles)) + dense_record(Tensor.of(ids)), fp16=True
    )
    assert plain(loaded) == [("0", Tensor.of(doubles.astype(np.float16))), ("1", Tensor.of(ids))]


def test_a_tensor_outlives_its_source_and_its_neighbours():
    large = dense_record(Tensor.random("uint8", [5 << 20]))
    source = bytearray(large + dense_record(BIAS) + large)
    kept = loadcombine.load(source)["1"]
    source.clear()
    gc.collect()
    assert Tensor.of(kept) == BIAS


def test_vocabularies_warn_of_what_they_drop():
    record = vocab_record([("\u00e9".encode(), 1), (b"\xff", 2)])
    with pytest.warns(loadcombine.LoadWarning, match="dropped 1 of its tokens") as caught:
        assert loadcombine.load(record) == {"0": {"e\u0301": 1}}
    assert caught[0].filename == __file__
    assert loadcombine.load(record, vocab="exact") == {"0": {"\u00e9": 1, "\udcff": 2}}


def test_wrong_arguments(model):
    with pytest.raises(FileNotFoundError, match="absent") as raised:
        loadcombine.load(model.parent / "absent")
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), loadcombine.Error)
    for option in ("device", "mode", "framework", "vocab"):
        with pytest.raises(ValueError, match=option):
            loadcombine.load(model, **{option: "other"})
    with pytest.raises(TypeError, match="program must be"):
        loadcombine.load(FILE, program=io.BytesIO(PROGRAM))
    with pytest.raises(TypeError, match="not int"):
        loadcombine.load(3)
    with model.open() as text, pytest.raises(TypeError, match="binary mode"):
        loadcombine.load(text)


def test_what_a_stream_raises_comes_through():
    class Failing(ReadOnly):
        def read(self, count):
            return super().read(count) or 1 / 0

    with pytest.raises(ZeroDivisionError):
        loadcombine.load(Failing(FILE))
    assert len(loadcombine.load(FILE)) == 2


@pytest.fixture(scope="module")
def long_load(tmp_path_factory):
    """A sparse file that takes one thread well over the 50 ms between visits to Python."""
    path = tmp_path_factory.mktemp("long") / "zeros.pdiparams"
    path.write_bytes(header(CODES["float64"], [1 << 27]))
    os.truncate(path, path.stat().st_size + (1 << 30))
    return lambda **options: loadcombine.load(path, fp16=True, threads=1, **options)


def test_progress_rises_to_the_total_and_can_end_the_load(long_load):
    seen = []
    long_load(progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen)
    assert seen[0][0] < seen[-1][0] == seen[0][1] == 1 << 30
    with pytest.raises(ZeroDivisionError):
        long_load(progress=lambda done, total: 1 / 0)


def test_other_threads_run_during_a_load(long_load):
    """If the load held the GIL, the other thread would get a turn or two at most."""
    finished, turns = threading.Event(), []

    def take_turns():
        while not finished.wait(0.001):
            turns.append(None)

    thread = threading.Thread(target=take_turns)
    thread.start()
    long_load()
    finished.set()
    thread.join()
    assert len(turns) > 10


def test_ctrl_c_ends_a_load(long_load):
    started = threading.Event()
    seen = []

    def interrupt():
        started.wait()
        os.kill(os.getpid(), signal.SIGINT)

    def progress(done, total):
        seen.append(done == total)
        started.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        long_load(progress=progress)
    thread.join()
    signal.signal(signal.SIGINT, previous)
    assert not any(seen)


def test_standard_input_and_the_command_on_path(model):
    code = "import loadcombine; print(list(loadcombine.load('-')))"
    assert subprocess.check_output([sys.executable, "-c", code], input=FILE) == b"['0', '1']\n"
    command = os.path.join(os.path.dirname(sys.executable), "loadcombine")
    assert subprocess.check_output([command, "verify", model]).startswith(b"OK: 2 tensors")


def test_open_reads_on_demand(model):
    with loadcombine.open(model) as reader:
        assert list(reader.keys()) == ["b", "w"]
        assert "x" not in reader
        weights = reader["w"]
        assert (reader.slice("w").shape, reader.slice("w").dtype) == ((4, 3, 2), "float32")
    assert Tensor.of(weights) == WEIGHTS
    with pytest.raises(ValueError, match="closed"):
        reader["w"]
    assert Tensor.of(loadcombine.open(bytearray(FILE))["0"]) == BIAS
    with pytest.raises(loadcombine.Error, match="stream"):
        loadcombine.open(ReadOnly(FILE))["0"]


INDEXES = (
    np.s_[1:3],
    np.s_[-1],
    np.s_[::-2],
    np.s_[3:1],
    np.s_[1:99:2, 1],
    np.s_[..., 0],
    np.s_[2, 1, 0],
    np.s_[[3, 0]],
    np.s_[()],
)


@pytest.mark.parametrize("index", INDEXES, ids=str)
def test_a_slice_equals_numpys(model, index):
    sliced = loadcombine.open(model).slice("w")[index]
    assert Tensor.of(sliced) == Tensor.of(np.asarray(WEIGHTS.array()[index]))
    assert sliced.flags.writeable


@pytest.mark.parametrize("option", ["use_io_uring", "use_reload_history"])
def test_turning_off_an_optimisation_changes_no_value(option, tmp_path):
    expected = np.arange(2 << 20, dtype=np.float32)
    (path := tmp_path / "large").write_bytes(dense_record(Tensor.of(expected)))
    assert np.array_equal(loadcombine.load(path, mode="direct", **{option: False})["0"], expected)
    with loadcombine.open(path, mode="direct", **{option: False}) as reader:
        assert np.array_equal(reader["0"], expected)
