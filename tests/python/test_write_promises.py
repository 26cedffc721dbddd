"""The promises about saving, for save and convert in each format."""

import contextlib
import os
import signal
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save
from support.indexed import indexed_file
from support.records import Tensor, tensors_of

import loadcombine

VALUES = {"a": np.arange(100_000, dtype=np.float32), "b": np.int8([1])}
WRITERS = {
    "save": loadcombine.save,
    "convert": lambda values, path, **options: loadcombine.convert(save(values), path, **options),
}


@pytest.fixture(params=["w.pdiparams", "w.safetensors", "w.pdparams"])
def path(request, tmp_path):
    (tmp_path / request.param).write_bytes(b"old")
    return tmp_path / request.param


@pytest.fixture(params=WRITERS)
def write(request):
    return WRITERS[request.param]


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def is_kept(path):
    return path.read_bytes() == b"old" and os.listdir(path.parent) == [path.name]


def test_a_link_is_followed_and_the_mode_and_owner_are_kept(write, path):
    path.chmod(0o620)
    with contextlib.suppress(OSError):  # Only root can give a file away.
        os.chown(path, 12, 34)
    before = path.stat()
    (link := path.with_stem("link")).symlink_to(path.name)
    write(VALUES, link)
    after = path.stat()
    assert link.is_symlink()
    assert (stat.S_IMODE(after.st_mode), after.st_uid, after.st_gid) == (
        0o620,
        before.st_uid,
        before.st_gid,
    )
    assert tensors_of(loadcombine.load(path)) == tensors_of(VALUES)


def test_progress_ends_at_the_total_while_the_old_file_is_still_there(write, path):
    seen = []
    write(VALUES, path, progress=lambda *counts: seen.append((*counts, path.read_bytes())))
    assert seen[-1] == (400_001, 400_001, b"old")


def test_ctrl_c_just_before_the_rename_keeps_the_old_file(write, path):
    def interrupt(done, total):
        if done == total:
            signal.raise_signal(signal.SIGINT)

    for target in (path, path.parent / "new" / path.name):
        with pytest.raises(KeyboardInterrupt):
            write(VALUES, target, progress=interrupt)
    assert is_kept(path)


def test_ctrl_c_ends_a_long_save(path):
    def has_new_file_open():
        for descriptor in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(OSError):
                if descriptor.readlink().parent == path.parent and not descriptor.samefile(path):
                    return True
        return False

    def interrupt():
        while not ended.wait(0.001):
            if has_new_file_open():
                return os.kill(os.getpid(), signal.SIGINT)

    ended, tensor = threading.Event(), np.zeros(1 << 24, np.uint8)
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            loadcombine.save({f"w{i}": tensor for i in range(128)}, path)
    finally:
        ended.set()
        thread.join()
    assert is_kept(path)


def test_a_tensor_that_changes_meanwhile_is_saved_with_checksums_that_hold(tmp_path):
    weights, ended = np.zeros(1 << 21, np.float32), threading.Event()

    def train():
        while not ended.is_set():
            np.add(weights, 1, out=weights)

    thread = threading.Thread(target=train)
    thread.start()
    try:
        for number in range(4):
            loadcombine.save({"w": weights}, tmp_path / str(number))
    finally:
        ended.set()
        thread.join()
    for file in tmp_path.iterdir():
        assert file.read_bytes() == indexed_file([(b"w", Tensor.of(loadcombine.load(file)["w"]))])


def test_payloads_of_any_length_are_written_as_the_format_says(tmp_path):
    random = np.random.default_rng(0)
    sizes = [0, 1, 16383, 16384, 16385, 262144, 262145, *random.integers(1, 700_000, 8), 5 << 20]
    values = {f"w{i}": random.integers(0, 256, size, np.uint8) for i, size in enumerate(sizes)}
    loadcombine.save(values, tmp_path / "w")
    expected = indexed_file([(name.encode(), Tensor.of(array)) for name, array in values.items()])
    assert (tmp_path / "w").read_bytes() == expected


def test_writes_to_one_path_at_once_leave_one_of_them_whole(write, path):
    versions = [{"w": np.full(100_000, number, np.int32)} for number in range(6)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda values: write(values, path), versions))
    assert tensors_of(loadcombine.load(path)) in map(tensors_of, versions)
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_may_write(write, path):
    write({"parent": np.int8([1])}, path)
    if (child := os.fork()) == 0:
        try:
            write(VALUES, path)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert tensors_of(loadcombine.load(path)) == tensors_of(VALUES)


def test_mapped_tensors_may_be_saved_over_their_own_file(path):
    loadcombine.save(VALUES, path)
    mapped = loadcombine.load(path, mode="map")
    loadcombine.save({"a": mapped["a"][::-1], "b": mapped["b"]}, path)
    assert tensors_of(mapped) == tensors_of(VALUES)
    assert loadcombine.load(path)["a"].tolist() == VALUES["a"][::-1].tolist()
