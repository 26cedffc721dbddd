"""`stream` with a group."""

import numpy as np
import pytest
from distributed.group.job import assert_equal, weights

import loadcombine


def _stream(job, **options):
    return loadcombine.stream(job.model, buffer="3M", group=job.group, **options)


def stream_in_file_order(job):
    order, calls = list(loadcombine.load(job.model)), []
    with job.reading(job.model.stat().st_size):
        values = dict(_stream(job, progress=lambda *call: calls.append(call)))
    assert list(values) == order
    assert_equal(values, weights())
    assert calls[-1] == (sum(array.nbytes for array in weights().values()),) * 2


def stream_with_collectives_in_the_loop(job):
    shard = loadcombine.Shard(job.rank, job.size, {"embedding": 1, "up": 1, "down": 0})
    with _stream(job, shard=shard, only=["embedding", "up", "down"], dtype="float64") as values:
        for name, value in values:
            assert job.total(value.size) == weights()[name].size
            whole = np.float64(weights()[name])
            assert np.array_equal(
                value, np.array_split(whole, job.size, shard.axes[name])[job.rank]
            )


def streams_of_different_names(job):
    only = ["ids", "down"] if job.rank == 0 else ["up", "embedding", "down"]
    assert_equal(dict(_stream(job, only=only)), {name: weights()[name] for name in only})


def streams_that_all_end_early(job):
    with _stream(job) as values:
        next(values)
    with pytest.raises(ValueError, match="closed"):
        next(values)
    for _ in _stream(job):
        break


def one_stream_ends_early(job):
    def take_all():
        with _stream(job) as values:
            for _ in values:
                if job.rank == 1:
                    raise KeyError("in the loop")

    if job.rank == 1:
        expected = pytest.raises(KeyError)
    else:
        message = "^rank 1: its stream was closed before the end, after KeyError: 'in the loop'$"
        expected = pytest.raises(loadcombine.Error, match=message)
    with expected:
        take_all()
