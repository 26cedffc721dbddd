"""What is promised of `open` and of `map` mode: pickling, changing files, patterns and copies."""

import copy
import ctypes
import errno
import fnmatch
import gzip
import io
import json
import multiprocessing
import operator
import os
import pickle
import random
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save as safetensors_bytes
from support import faults, torch_files
from support.indexed import indexed_file, plain_file
from support.records import Tensor, program

import loadcombine

OLD = {"a": np.arange(4096, dtype=np.int32), "b": np.arange(8192, dtype=np.int32).reshape(64, -1)}
NEW = {name: array + 1 for name, array in OLD.items()}


def records(arrays):
    return [(name.encode(), Tensor.of(array)) for name, array in arrays.items()]


WRITERS = {
    "m.pdiparams": lambda arrays: indexed_file(records(arrays), {b"k": b"v"}),
    "m.safetensors": safetensors_bytes,
    "m.pt": lambda arrays: torch_files.zip_file(torch_files.state_dict(arrays)),
    "m.pdiparams.gz": lambda arrays: gzip.compress(indexed_file(records(arrays)), 0),
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    (tmp_path / request.param).write_bytes(WRITERS[request.param](OLD))
    return tmp_path / request.param


@pytest.fixture
def indexed(tmp_path):
    (tmp_path / "m.pdiparams").write_bytes(WRITERS["m.pdiparams"](OLD))
    return tmp_path / "m.pdiparams"


def plain(arrays):
    return {name: Tensor.of(array) for name, array in arrays.items()}


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def rewrite(path, arrays):
    with path.open("r+b") as file:
        file.write(WRITERS[path.name](arrays))


def test_a_pickled_reader_opens_the_same_model_from_any_directory(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    reader = loadcombine.open(path.name)
    monkeypatch.chdir("/")
    assert len(pickle.dumps(reader)) < 1000
    other = pickled(pickled(reader))
    reader.close()
    assert plain(other) == plain(OLD)
    assert other.metadata == reader.metadata
    with pytest.raises(ValueError, match="closed"):
        pickle.dumps(reader)


def test_a_pickled_reader_keeps_its_arguments(tmp_path, monkeypatch):
    floats = {name: array.astype(np.float32) % 64 for name, array in OLD.items()}
    (tmp_path / "m.pdiparams").write_bytes(data := plain_file(records(floats)))
    (tmp_path / "m.pdmodel").write_bytes(names := program({b"a": [4096], b"b": [64, 128]}))
    monkeypatch.chdir(tmp_path)
    shard = loadcombine.Shard(1, 2, {"b": 1})
    readers = [
        loadcombine.open(source, program=given, only=iter(["b"]), shard=shard, fp16=True)
        for source, given in [
            ("m", None),
            (memoryview(data), memoryview(names)),
            (bytearray(data), "m.pdmodel"),
        ]
    ]
    monkeypatch.chdir("/")
    expected = floats["b"][:, 64:].astype(np.float16)
    for reader in readers:
        assert plain(pickled(reader)) == plain({"b": expected})
        assert Tensor.of(pickled(reader.slice("b"))[3]) == Tensor.of(expected[3])


def test_a_spawned_worker_reads_through_a_reader(indexed):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.apply(operator.getitem, (loadcombine.open(indexed), "b"))
    assert Tensor.of(found) == Tensor.of(OLD["b"])


def test_a_reader_of_a_file_object_can_be_copied_but_not_pickled(indexed):
    with indexed.open("rb") as file:
        reader = loadcombine.open(file)
    with pytest.raises(TypeError, match="file object"):
        pickle.dumps(reader)
    other = copy.copy(reader)
    reader.close()
    assert plain(other) == plain(OLD)


@pytest.mark.parametrize("mode", ["auto", "map"])
def test_a_replaced_file_stays_readable_but_a_pickled_reader_refuses_it(path, mode):
    reader = loadcombine.open(path, mode=mode)
    (new := path.with_name("new")).write_bytes(WRITERS[path.name](NEW))
    os.utime(new, ns=(1, 1))
    new.replace(path)
    assert plain(reader) == plain(OLD)
    other = pickled(reader)
    with pytest.raises(loadcombine.Error, match="changed since") as raised:
        other["a"]
    assert raised.value.kind == "changed"


@pytest.mark.parametrize("mode", ["auto", "direct", "map"])
@pytest.mark.parametrize("change", ["rewrite", "rewrite and touch", "restore the time", "cut"])
def test_a_lookup_in_a_changed_file_is_an_error(path, mode, change):
    reader = loadcombine.open(path, mode=mode)
    assert np.array_equal(reader["a"], OLD["a"])
    before = path.stat()
    if change == "cut":
        os.truncate(path, 100)
    else:
        rewrite(path, NEW)
    if change == "rewrite and touch":
        path.touch()
    if change == "restore the time":
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    with pytest.raises(loadcombine.Error, match="changed while") as raised:
        dict(reader)
    assert raised.value.kind == "changed"


def test_checksums_let_a_reader_outlast_a_touch(indexed):
    reader, unverified = loadcombine.open(indexed), loadcombine.open(indexed, verify=False)
    indexed.touch()
    assert plain(reader) == plain(pickled(reader)) == plain(OLD)
    assert np.array_equal(reader.slice("b")[5:9, ::3], OLD["b"][5:9, ::3])
    with pytest.raises(loadcombine.Error, match="changed"):
        unverified["a"]


def test_a_damaged_value_fails_alone_and_names_its_place(indexed):
    data = bytearray(indexed.read_bytes())
    data[-1] ^= 1
    indexed.write_bytes(data)
    reader = loadcombine.open(indexed)
    with pytest.raises(
        loadcombine.Error, match=r"m\.pdiparams: record 1 \(b\) at offset"
    ) as raised:
        reader["b"]
    assert raised.value.kind == "damaged"
    assert np.array_equal(reader["a"], OLD["a"])


@pytest.mark.parametrize("mode", ["auto", "map"])
def test_a_cut_file_fails_to_open_in_any_mode(path, mode):
    data = path.read_bytes()
    for size in (9, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:size])
        with pytest.raises(loadcombine.Error, match=path.name):
            loadcombine.open(path, mode=mode)


@pytest.mark.parametrize("mode", ["auto", "map"])
def test_no_shard_of_a_reader_lies_outside_its_folder(tmp_path, mode):
    (tmp_path / "outside.safetensors").write_bytes(safetensors_bytes(OLD))
    (folder := tmp_path / "model").mkdir()
    index = {"weight_map": dict.fromkeys(OLD, "../outside.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(loadcombine.Error, match="inside the model's folder"):
        loadcombine.open(folder, mode=mode)


def test_a_write_to_a_mapped_tensor_shows_in_no_other(indexed):
    before = indexed.read_bytes()
    reader = loadcombine.open(indexed, mode="map")
    kept, whole, rows = reader["a"], reader["b"], reader.slice("b")[8:16]
    kept += 1
    whole[:] = -1
    assert np.array_equal(rows, OLD["b"][8:16])
    del whole, rows
    assert plain(reader) == plain(OLD)
    assert np.array_equal(kept, NEW["a"])
    assert indexed.read_bytes() == before


def test_mapped_tensors_keep_their_writes_as_their_neighbours_are_freed(tmp_path):
    generator = random.Random(1)
    sizes = [generator.choice([1, 1000, 4096, 300_000, 3 << 20]) for _ in range(30)]
    stored = {f"w{i}": np.full(size, i, np.uint8) for i, size in enumerate(sizes)}
    (path := tmp_path / "m.pdiparams").write_bytes(indexed_file(records(stored)))
    reader = loadcombine.open(path, mode="map")
    held = []
    for step in range(200):
        if held and generator.random() < 0.45:
            array, written = held.pop(generator.randrange(len(held)))
            assert (array == written).all()
        else:
            array = reader[name := generator.choice(list(stored))]
            assert np.array_equal(array, stored[name])
            array.fill(30 + step)
            held.append((array, 30 + step))
    assert all((array == written).all() for array, written in held)


@pytest.mark.parametrize("mode", ["auto", "map"])
def test_threads_share_a_reader(path, mode):
    reader = loadcombine.open(path, mode=mode)

    def is_right(name):
        array = reader[name]
        array += 1
        return np.array_equal(array, NEW[name])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, ["a", "b", "b"] * 20))


def test_a_mapping_reader_gives_the_values_or_the_cause_of_a_fault(indexed, request):
    if not faults.is_preloaded():
        return faults.run_preloaded(request)
    with tarfile.open(packed := indexed.with_name("m.tar"), "w") as archive:
        archive.add(indexed, indexed.name)
    descriptors = len(os.listdir("/proc/self/fd"))
    for source in (indexed, packed):
        reader = loadcombine.open(source, mode="map")
        refused = list(faults.outcomes(lambda r=reader: r["b"].copy(), ",mmap,", errno.ENODEV))
        assert all(np.array_equal(array, OLD["b"]) for array in refused)
        reader.close()

        def read(source=source):
            return plain(loadcombine.open(source, mode="map"))

        for outcome in faults.outcomes(read, ",pread,", errno.EIO):
            assert outcome == plain(OLD) or "Input/output error" in str(outcome)
        del outcome
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_patterns_choose_as_pythons_fnmatch_does():
    generator = random.Random(2)

    def text(parts):
        return "".join(generator.choices(parts, k=generator.randint(1, 5)))

    names = sorted({text("ab.1]*") for _ in range(300)})
    data = safetensors_bytes({name: np.zeros((2, 4), np.int8) for name in names})
    parts = [*"ab.1]**?", "[ab]", "[!a]", "[]a]", "[!]]", "[0-9]", "[*]"]
    for _ in range(60):
        matches = {
            pattern: {n for n in names if n == pattern or fnmatch.fnmatchcase(n, pattern)}
            for pattern in (text(parts) for _ in range(12))
        }
        axes = {pattern: generator.randrange(2) for pattern, found in matches.items() if found}
        loaded = loadcombine.load(data, only=axes, shard=loadcombine.Shard(0, 2, axes))
        expected = {
            name: (2, 2) if axis else (1, 4)
            for pattern, axis in reversed(axes.items())
            for name in matches[pattern]
        }
        assert {name: array.shape for name, array in loaded.items()} == expected
        for pattern in matches.keys() - axes.keys():
            with pytest.raises(loadcombine.Error, match="no record matches"):
                loadcombine.load(data, only=["*", pattern])


def test_classes_and_open_brackets_are_as_in_a_shell():
    data = safetensors_bytes({name: np.zeros(1) for name in ("a1.w", "ab.w", "a[b.w")})
    assert list(loadcombine.load(io.BytesIO(data), only="a[[:digit:]].w")) == ["a1.w"]
    assert list(loadcombine.load(data, only="a[b*")) == ["a[b.w"]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy has no copy=")
def test_dlpack_copies_when_it_is_asked_to(indexed):
    tensor = loadcombine.load(indexed, framework="dlpack")["b"]
    shared, copied = np.from_dlpack(tensor, copy=False), np.from_dlpack(tensor, copy=True)
    assert np.shares_memory(shared, np.from_dlpack(tensor))
    copied += 1
    assert plain({"a": shared, "b": copied}) == plain({"a": OLD["b"], "b": NEW["b"]})

    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for is_copy in (False, True):
        capsule = tensor.__dlpack__(max_version=(1, 0), copy=is_copy)
        flags = ctypes.c_uint64.from_address(pointer_of(capsule, b"dltensor_versioned") + 24)
        assert flags.value == 2 * is_copy  # DLPACK_FLAG_BITMASK_IS_COPIED
