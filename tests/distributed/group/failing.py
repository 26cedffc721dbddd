"""When one rank fails, all raise. The group is checked after each scenario."""

import contextlib
import shutil
import signal
import threading
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from distributed.group.job import weights

import loadcombine
from loadcombine._ranks.exchange import Exchange


def _raises(job, error_type, message):
    """The last rank fails, and the others name it."""
    prefix = "" if job.rank == job.last else f"^rank {job.last}: .*"
    return pytest.raises(error_type, match=prefix + message)


def _load_with(job, **options_of_last):
    options = {"path": job.model} | (options_of_last if job.rank == job.last else {})
    return loadcombine.load(group=job.group, **options)


def _with_flipped_bit(source, target, array):
    data = bytearray(source.read_bytes())
    data[data.index(array.tobytes()[-64:])] ^= 1
    target.write_bytes(data)


def a_bad_argument(job):
    with _raises(job, ValueError, "mode must be"):
        _load_with(job, mode="fast")
    with _raises(job, TypeError, "expected a path"):
        _load_with(job, path=3)
    with _raises(job, ValueError, "cannot go with a group"):
        _load_with(job, mode="map")
    with _raises(job, loadcombine.Error, "no record matches"):
        _load_with(job, only="absent")
    with _raises(job, ValueError, "buffer must be"):
        loadcombine.stream(job.model, buffer="x" if job.rank == job.last else 1, group=job.group)
    with pytest.raises(TypeError, match="group must be a process group"):
        loadcombine.load(job.model, group=[0, 1])


def a_missing_file(job):
    with _raises(job, loadcombine.NotFoundError, "absent.safetensors"):
        _load_with(job, path=job.folder / "absent.safetensors")


def a_truncated_file(job):
    with _raises(job, loadcombine.Error, "incomplete") as raised:
        _load_with(job, path=job.model.read_bytes()[:-5])
    assert raised.value.kind == "truncated"


def no_memory(job):
    with _raises(job, MemoryError, "memory"):
        _load_with(job, limits={"memory": "1M"})


def a_target_that_does_not_fit_changes_no_rank(job):
    target = {name: np.zeros_like(array) for name, array in weights().items()}
    if job.rank == job.last:
        target["bias"] = np.zeros(3, np.float32)
    with _raises(job, loadcombine.Error, "bias") as raised:
        loadcombine.load_into(target, job.model, group=job.group)
    assert raised.value.kind == "mismatched"
    assert not any(array.any() for array in target.values())


def a_callback_that_raises(job):
    def report(_):
        raise RuntimeError("late")

    with _raises(job, RuntimeError if job.rank == job.last else loadcombine.Error, "late"):
        _load_with(job, report=report)


def damage(job):
    names = {"model-indexed.pdiparams": "up", "model.pt": "embedding", "model-transposed.pt": "up"}
    for name in (name for name in names if name in job.formats):
        array = weights()[names[name]].T if "transposed" in name else weights()[names[name]]
        damaged = job.folder / name.replace("model", "damaged")
        job.once(lambda: _with_flipped_bit(job.folder / name, damaged, array))  # noqa: B023
        with pytest.raises(loadcombine.Error, match=rf"\({names[name]}\)") as raised:
            loadcombine.load(damaged, group=job.group)
        assert raised.value.code == "DATA_LOSS"


def a_wrong_hash(job):
    sums = job.folder / "wrong-sums"
    job.once(lambda: sums.write_text(f"{'0' * 64}  model.safetensors\n"))
    with _raises(job, loadcombine.Error, "0{64}") as raised:
        _load_with(job, sums=sums)
    assert raised.value.code == "DATA_LOSS"


def different_tensors(job):
    with pytest.raises(loadcombine.Error, match=f"different models: .* on rank {job.last} differ"):
        _load_with(job, path=safetensors.numpy.save({"up": weights()["up"]}))


def different_checksums(job):
    other = job.folder / "other.pdiparams"
    job.once(lambda: loadcombine.save(weights() | {"ids": -weights()["ids"]}, other))
    path = other if job.rank else job.folder / "model-indexed.pdiparams"
    with pytest.raises(loadcombine.Error, match="have different checksums"):
        loadcombine.load(path, group=job.group)


def files_that_differ_in_one_bit(job):
    """Even with the same size and time, and in a shard that only one rank takes."""
    other = job.folder / "tuned.safetensors"

    def write():
        _with_flipped_bit(job.model, other, weights()["embedding"])
        shutil.copystat(job.model, other)

    job.once(write)
    shard = loadcombine.Shard(job.rank, job.size, {"embedding": 0})
    name = other.name if job.rank == 1 else job.model.name
    for folder in job.folder, job.url:
        with pytest.raises(loadcombine.Error, match=r"on rank 1 differ .*'embedding'") as raised:
            loadcombine.load(f"{folder}/{name}", shard=shard, group=job.group)
        assert raised.value.kind == "mismatched"


def different_calls(job):
    call = loadcombine.stream if job.rank else loadcombine.load
    with pytest.raises(ValueError, match="rank 0 is at 'load', and rank 1 at 'stream'"):
        call(job.model, group=job.group)


def _midway(job, action):
    """Rank 0 acts while the store holds back the rest of the model."""
    return job.store.link.midway(3 << 20, action) if job.rank == 0 else contextlib.nullcontext()


def a_file_that_changes_during_the_load(job):
    path, newer = job.folder / "changing.safetensors", job.folder / "newer.safetensors"
    job.once(lambda: shutil.copyfile(job.model, path))
    job.once(lambda: _with_flipped_bit(job.model, newer, weights()["up"]))
    with _midway(job, lambda: newer.replace(path)), pytest.raises(loadcombine.Error) as raised:
        loadcombine.load(f"{job.url}/{path.name}", group=job.group)
    assert raised.value.kind == "changed"


def _press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def ctrl_c(job):
    """It reaches every rank while the store is still silent."""
    all_have_raised = threading.Event()

    def interrupt():
        _press_ctrl_c()
        assert all_have_raised.wait(20)

    if job.rank == 0:
        expected = pytest.raises(KeyboardInterrupt)
    else:
        expected = pytest.raises(loadcombine.Error, match=r"^rank 0: KeyboardInterrupt$")
    with _midway(job, interrupt):
        with expected:
            loadcombine.load(f"{job.url}/model.safetensors", group=job.group)
        job.check_group()
        all_have_raised.set()


def _assert_that_threads_end():
    for thread in threading.enumerate():
        if thread.name.startswith("loadcombine-ranks"):
            thread.join(10)
            assert not thread.is_alive()


@contextlib.contextmanager
def _interrupted_at_end_of(owner, name):
    method = getattr(owner, name)

    def call_and_interrupt(*arguments):
        method(*arguments)
        _press_ctrl_c()

    with mock.patch.object(owner, name, call_and_interrupt), pytest.raises(KeyboardInterrupt):
        yield


def ctrl_c_as_the_call_starts(job):
    with _interrupted_at_end_of(threading.Thread, "start"):
        loadcombine.load(job.model, group=job.group)
    _assert_that_threads_end()


def ctrl_c_as_the_reading_starts(job):
    if job.rank == 0:
        expected = _interrupted_at_end_of(Exchange, "__init__")
    else:
        expected = pytest.raises(loadcombine.Error, match=r"^rank 0: KeyboardInterrupt$")
    with expected:
        loadcombine.load(job.model, group=job.group)
    _assert_that_threads_end()


def no_thread_is_left(job):
    loadcombine.load(job.model, group=job.group)
    _assert_that_threads_end()
