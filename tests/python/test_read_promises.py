"""The promises about loading, for a reader's lookups in each container and mode."""

import gc
import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save
from support.archives import pack
from support.indexed import plain_file
from support.records import Tensor
from support.torch_files import legacy_file, state_dict

import loadcombine

OLD = {"0": np.arange(4096, dtype=np.int32), "1": np.arange(1, 8193, dtype=np.int32)}
NEW = {name: array + 1 for name, array in OLD.items()}


def npz(savez):
    def write(arrays):
        savez(out := io.BytesIO(), **arrays)
        return out.getvalue()

    return write


def archive(kind):
    return lambda arrays: pack(kind, {"m.safetensors": save(arrays)})


# test_reader.py has the other formats.
WRITERS = {
    "plain": lambda arrays: plain_file([(None, Tensor.of(array)) for array in arrays.values()]),
    "pickle": pickle.dumps,
    "pickle of text": lambda arrays: pickle.dumps(arrays, 2),
    "legacy": lambda arrays: legacy_file(state_dict(arrays)),
    "npz": npz(np.savez),
    "compressed npz": npz(np.savez_compressed),
    **{kind: archive(kind) for kind in ("tar", "tar.gz", "zip")},
}

pytestmark = pytest.mark.filterwarnings("error::loadcombine.LoadWarning")


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    (tmp_path / request.param).write_bytes(WRITERS[request.param](OLD))
    return tmp_path / request.param


@pytest.fixture(params=["auto", "map"])
def mode(request):
    return request.param


def is_old(values):
    return list(values) == list(OLD) and all(map(np.array_equal, values.values(), OLD.values()))


@pytest.mark.parametrize("change", ["cut", "rewritten", "replaced"])
def test_a_file_that_changes_under_a_reader_gives_its_old_content_or_an_error(path, mode, change):
    reader = loadcombine.open(path, mode=mode)
    if change == "cut":
        os.truncate(path, 100)
    else:
        if change == "replaced":
            path.unlink()
        path.write_bytes(WRITERS[path.name](NEW))

    try:
        outcome = "old" if is_old(dict(reader)) else "other values"
    except loadcombine.Error as error:
        outcome = error.kind
    assert outcome == "old" or (outcome == "changed" and change != "replaced")


def test_threads_share_a_reader_and_closing_it_leaks_no_descriptor(path, mode):
    gc.collect()
    descriptors = len(os.listdir("/dev/fd"))
    with loadcombine.open(path, mode=mode) as reader, ThreadPoolExecutor(3) as pool:
        copies = list(pool.map(dict, [reader] * 6))
    assert len(os.listdir("/dev/fd")) == descriptors

    copies.pop()["1"].fill(0)  # That shows neither in the others nor in the file.
    assert all(map(is_old, [*copies, loadcombine.load(path, mode=mode)]))


def test_a_touch_is_not_said_to_be_a_rewrite(tmp_path):
    (path := tmp_path / "m.safetensors").write_bytes(save(OLD))
    reader = loadcombine.open(path)
    path.touch()
    with pytest.raises(loadcombine.Error, match=r"or was touched.*open it again"):
        reader["0"]
    assert is_old(dict(loadcombine.open(path)))
