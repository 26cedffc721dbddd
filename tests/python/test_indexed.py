"""Indexed files, mapping, parts and archives, from Python."""

import gzip
import io
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.indexed import indexed_file, plain_file
from support.records import Tensor

import loadcombine

WEIGHTS = np.random.default_rng(0).normal(size=(41, 7, 300)).astype(np.float32)
VALUES = {"w": WEIGHTS, "b\udcff": np.int8([1, 2, 3]), "vocab": {"\u00e9": 1}}
RECORDS = [
    (b"w", Tensor.of(WEIGHTS)),
    (b"b\xff", Tensor.of(VALUES["b\udcff"])),
    (b"vocab", [("\u00e9".encode(), 1)]),
]
FILE = indexed_file(RECORDS, {b"step": b"7"})


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.pdiparams").write_bytes(FILE)
    return tmp_path / "m.pdiparams"


def test_save_is_indexed_by_default(path):
    loadcombine.save(VALUES, path, metadata={"step": "7"})
    assert path.read_bytes() == FILE
    np.testing.assert_equal(loadcombine.load(path), VALUES)
    assert loadcombine.open(path).metadata == {"step": "7"}
    assert loadcombine.load(path, vocab="nfd")["vocab"] == {"e\u0301": 1}
    with pytest.raises(TypeError, match="expected a str"):
        loadcombine.save(VALUES, path, metadata={"step": 7})
    with pytest.raises(ValueError, match="only an indexed file"):
        loadcombine.save(VALUES, path, indexed=False, metadata={"step": "7"})


def test_positions_are_not_stored_as_names(path):
    loadcombine.save(loadcombine.load(plain_file(RECORDS[:2])), path)
    assert path.read_bytes() == indexed_file([(None, value) for _, value in RECORDS[:2]])


def test_a_load_is_verified_by_default():
    damaged = FILE.replace(WEIGHTS[20, 0].tobytes(), bytes(1200))
    with pytest.raises(loadcombine.Error, match=r"\(w\).*checksum") as raised:
        loadcombine.load(damaged)
    assert raised.value.code == "DATA_LOSS"
    assert not loadcombine.load(damaged, verify=False)["w"][20, 0].any()


def is_mapped(array, path):
    for line in Path("/proc/self/maps").read_text().splitlines():
        low, high = (int(end, 16) for end in line.split()[0].split("-"))
        if low <= array.ctypes.data < high:
            return str(path) in line


def test_map_gives_writable_views_that_leave_the_file_alone(path):
    assert not is_mapped(loadcombine.load(path)["w"], path)
    assert is_mapped(loadcombine.open(path, mode="map").slice("w")[16:], path)
    weights = loadcombine.load(path, mode="map")["w"]
    assert is_mapped(weights, path)
    weights += 1
    assert path.read_bytes() == FILE
    loadcombine.save({"w": weights}, path)
    assert np.array_equal(loadcombine.load(path)["w"], WEIGHTS + 1)
    del weights
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_only_and_shard(path):
    assert list(loadcombine.load(path, only="v*")) == ["vocab"]
    assert list(loadcombine.open(path, only=("vocab", "b\udcff"))) == ["b\udcff", "vocab"]
    assert list(loadcombine.load(plain_file(RECORDS), only="1")) == ["1"]
    with pytest.raises(loadcombine.Error, match='no record matches "x"'):
        loadcombine.load(path, only="x")
    for axis in (0, 1, -1):
        for rank, expected in enumerate(np.array_split(WEIGHTS, 3, axis)):
            shard = loadcombine.Shard(rank, 3, {"w": axis})
            assert np.array_equal(loadcombine.load(path, shard=shard)["w"], expected)
            reader = loadcombine.open(path, shard=shard)
            assert np.array_equal(reader.slice("w")[1:, ::2], expected[1:, ::2])


def test_seeded_slices_equal_numpys(path):
    random, tensor = np.random.default_rng(1), loadcombine.open(path).slice("w")

    assert len(tensor) == 41
    assert np.array_equal(tensor, WEIGHTS)

    def part():
        begin, end = (random.choice([None, *range(-9, 9)]) for _ in "ab")
        others = [None, Ellipsis, int(random.integers(-8, 8)), [0, 2], True]
        if random.random() < 0.5:
            return others[random.integers(len(others))]
        return slice(begin, end, random.choice([None, 1, 2, 5, -1, -3, 10**30]))

    for _ in range(2000):
        index = tuple(part() for _ in range(random.integers(5)))
        try:
            expected = np.asarray(WEIGHTS[index])
        except IndexError:
            with pytest.raises(IndexError):
                tensor[index]
        else:
            assert Tensor.of(tensor[index]) == Tensor.of(expected), index


def test_archives_from_every_kind_of_source(path):
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.write(path, "model/m.pdiparams")
    with tarfile.open(fileobj=tarred, mode="w:gz") as archive:
        archive.add(path, "model/m.pdiparams")
    for data in (zipped.getvalue(), tarred.getvalue(), gzip.compress(FILE)):
        path.write_bytes(data)
        for source in (path, data, io.BufferedReader(io.BytesIO(data))):
            np.testing.assert_equal(loadcombine.load(source), VALUES)


def test_threads_can_share_a_reader_of_a_compressed_file():
    reader = loadcombine.open(gzip.compress(FILE))
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: reader.slice("w")[row], range(40, -1, -1)))
    assert np.array_equal(rows, WEIGHTS[::-1])


def test_processes_share_mapped_pages(tmp_path):
    loadcombine.save({"w": np.ones(1 << 20, np.float32)}, tmp_path / "w")
    code = "import loadcombine; w = loadcombine.load('w', mode='map')['w']; print(w.sum()); input()"
    options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", code], **options) as other:
        weights = loadcombine.load(tmp_path / "w", mode="map")["w"]
        assert float(other.stdout.readline()) == weights.sum()
        region = Path("/proc/self/smaps").read_text().partition(str(tmp_path / "w"))[2]
        other.communicate(b"\n")
    kilobytes = {name: size for name, size, *_ in map(str.split, region.splitlines()[1:7])}
    assert int(kilobytes["Pss:"]) < 0.55 * int(kilobytes["Rss:"])
