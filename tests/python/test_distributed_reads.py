"""What a call reads of a distributed checkpoint, which is made by hand."""

import os

import numpy as np
import pytest
from support.distributed import cut, paddle_checkpoint, torch_checkpoint, write_folder

import loadcombine

WIDE = np.random.default_rng(0).integers(0, 2**31, (48, 60_000), np.int32)
SMALL = np.arange(210, dtype=np.float32).reshape(5, 6, 7)


@pytest.fixture
def store(monkeypatch):
    """Puts files in fsspec's memory, and gives their URL and the list of the reads' sizes."""
    system = pytest.importorskip("fsspec.implementations.memory").MemoryFileSystem
    sizes, cat_file = [], system.cat_file

    def counted(self, *arguments, **options):
        data = cat_file(self, *arguments, **options)
        sizes.append(len(data))
        return data

    def put(files):
        system().pipe({f"/step/{name}": data for name, data in files.items()})
        return "memory://step", sizes

    monkeypatch.setattr(system, "cat_file", counted)
    yield put
    system().rm("/step", recursive=True)


@pytest.mark.parametrize("write", [torch_checkpoint, paddle_checkpoint])
@pytest.mark.parametrize("saved_axis", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_rank_reads_little_more_than_its_shard(store, write, saved_axis, axis):
    url, sizes = store(write({"w": cut(WIDE, saved_axis, WIDE.shape[saved_axis] // 2)}))
    shard = loadcombine.load(url, shard=loadcombine.Shard(1, 3, {"w": axis}))["w"]
    assert np.array_equal(shard, np.array_split(WIDE, 3, axis)[1])
    gaps = 4 * (64 << 10)  # Those between each zip's ends and its runs may be read through.
    assert shard.nbytes <= sum(sizes) < 1.1 * shard.nbytes + gaps


def test_opening_reads_none_of_torchs_pieces_but_one(store):
    url, sizes = store(torch_checkpoint({f"t{i}": cut(SMALL, 0, 2) for i in range(50)}))
    with loadcombine.open(url) as reader:
        opening = len(sizes)
        assert np.array_equal(reader["t7"], SMALL)
    assert opening < 10
    assert len(sizes) - opening <= 4


def test_slices_with_steps_and_casts(tmp_path):
    left, right = np.s_[:, :, :3], np.s_[:, :, 3:]
    pieces = [(0, left, (0, 40)), (1, left, (40, 90)), (2, right)]
    write_folder(tmp_path, paddle_checkpoint({"w": (SMALL, pieces)}))
    with loadcombine.open(tmp_path, dtype="float16") as reader:
        for index in np.s_[1:4, ::2], np.s_[..., 2:4], np.s_[2, 1, 1::3]:
            assert np.array_equal(reader.slice("w")[index], SMALL[index].astype(np.float16))


def test_a_ranks_file_that_changes_under_a_reader(tmp_path):
    write_folder(tmp_path, torch_checkpoint({"w": cut(SMALL, 1, 2)}))
    with loadcombine.open(tmp_path) as reader:
        os.truncate(tmp_path / "__1_0.distcp", 10)
        with pytest.raises(loadcombine.Error, match=r"__1_0\.distcp: the file changed"):
            reader["w"]


def test_lists_keep_their_positions(tmp_path):
    write_folder(tmp_path, torch_checkpoint({("a", 2, "b"): [1], ("a", 0): "first"}))
    assert loadcombine.load(tmp_path, nested=True) == {"a": ["first", None, {"b": [1]}]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [(("a",), "clash"), (("a", 0, "c"), "clash"), (("c", 10**9), "pickle=N")],
)
def test_keys_that_make_no_structure(tmp_path, keys, cause):
    write_folder(tmp_path, torch_checkpoint({("a", "b"): 1, keys: 2}))
    with pytest.raises(loadcombine.Error, match=cause):
        loadcombine.load(tmp_path, nested=True)
