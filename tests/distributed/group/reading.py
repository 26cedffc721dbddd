"""Values are those that were saved, and each byte is read about once."""

import hashlib
import shutil

import numpy as np
import pytest
import safetensors.numpy
from distributed.group.job import VOCAB, assert_equal, weights

import loadcombine

AXES = {"embedding": 0, "up": 1, "down": 0, "bias": 0}


def _bytes_of(*names):
    return sum(weights()[name].nbytes for name in names or weights())


def _shards(rank, ranks, axes):
    return {
        name: np.array_split(array, ranks, axes[name])[rank] if name in axes else array
        for name, array in weights().items()
    }


def every_format_from_a_file(job):
    for name in job.formats:
        loadcombine.open(job.folder / name).close()
        with job.reading(_bytes_of()):
            values = loadcombine.load(job.folder / name, group=job.group)
        assert_equal(values, weights())


def every_format_from_a_url(job):
    loadcombine.open(f"{job.url}/model.npz").close()  # The client's import reads files.
    for name in job.formats:
        # Each rank fetches the headers, in requests that are large beside this model.
        with job.reading(_bytes_of(), slack=0.06 * job.size):
            values = loadcombine.load(f"{job.url}/{name}", group=job.group)
        assert_equal(values, weights())


def without_a_group_every_rank_reads_all(job):
    with job.reading(_bytes_of(), times=job.size):
        loadcombine.load(f"{job.url}/model.safetensors")


def shares_are_even_despite_one_large_tensor(job):
    reports = []
    loadcombine.load(job.model, group=job.group, report=reports.append)
    own_share = 1 - reports[0].received_bytes / _bytes_of()
    assert own_share == pytest.approx(1 / job.size, abs=0.03)


def shards_of_columns_and_rows(job):
    for axes in AXES, {"embedding": 1, "up": 0, "down": 1}:
        shard = loadcombine.Shard(job.rank, job.size, axes)
        for name in "model.safetensors", "model-indexed.pdiparams":
            with job.reading(_bytes_of()):
                values = loadcombine.load(f"{job.url}/{name}", shard=shard, group=job.group)
            assert_equal(values, _shards(job.rank, job.size, axes))


def shards_with_replicas(job):
    with job.reading(_bytes_of()):
        shard = loadcombine.Shard(job.rank % 2, 2, AXES)
        values = loadcombine.load(job.model, shard=shard, group=job.group)
    assert_equal(values, _shards(job.rank % 2, 2, AXES))


def what_one_rank_wants_is_not_sent(job):
    only, reports = ["up", "embedding"] if job.rank == 0 else ["up"], []
    with job.reading(_bytes_of("up", "embedding")):
        values = loadcombine.load(job.model, only=only, group=job.group, report=reports.append)
    assert_equal(values, {name: weights()[name] for name in only})
    assert 0 < reports[0].received_bytes < _bytes_of("up")


def a_rank_that_wants_nothing(job):
    values = loadcombine.load(job.model, only=None if job.rank else [], group=job.group)
    assert_equal(values, weights() if job.rank else {})


def each_rank_has_its_own_cast_and_framework(job):
    options = {"framework": job.framework} if job.rank else {"dtype": "float16", "keep_dtype": "up"}
    values = loadcombine.load(job.model, group=job.group, **options)
    cast = [] if job.rank else [name for name in weights() if name not in ("up", "ids")]
    assert_equal(values, weights() | {name: np.float16(weights()[name]) for name in cast})
    assert type(values["up"]).__module__.startswith(job.framework if job.rank else "numpy")


def checksums_are_verified_on_every_rank(job):
    reports = []
    for name in (name for name in job.formats if name.endswith((".pdiparams", ".pt"))):
        loadcombine.load(job.folder / name, group=job.group, report=reports.append)
        assert reports[-1].verified_bytes == _bytes_of()


def one_rank_hashes_for_all(job):
    sums, digest = job.folder / "sums", hashlib.sha256(job.model.read_bytes()).hexdigest()
    job.once(lambda: sums.write_text(f"{digest}  model.safetensors\n"))
    reports = []
    with job.reading(_bytes_of()):
        values = loadcombine.load(job.model, sums=sums, group=job.group, report=reports.append)
    assert_equal(values, weights())
    assert [(each.status, each.actual) for each in reports[0].hashes] == [("matched", digest)]


def a_vocabulary(job):
    path = job.folder / "vocab.pdiparams"
    job.once(lambda: loadcombine.save({"up": weights()["up"], "vocab": VOCAB}, path))
    with job.reading(path.stat().st_size):
        values = loadcombine.load(path, group=job.group)
    assert values.pop("vocab") == VOCAB
    assert_equal(values, {"up": weights()["up"]})


def a_raw_type(job):
    path, pairs = job.folder / "raw.safetensors", weights()["up"].view(np.uint8)
    raw = loadcombine.RawTensor("float4_e2m1fn", (len(pairs), 2 * pairs.shape[1]), pairs)
    job.once(lambda: loadcombine.save({"q": raw}, path))
    with job.reading(pairs.nbytes):
        value = loadcombine.load(path, group=job.group)["q"]
    assert (value.dtype, value.shape) == (raw.dtype, raw.shape)
    assert np.array_equal(value.data, pairs)


def targets_of_any_layout_and_dtype(job):
    expected = weights() | {
        "ids": np.int32(weights()["ids"]),
        "down": np.float64(weights()["down"]),
    }
    if job.rank == 0:
        expected = {name: weights()[name] for name in ("embedding", "ids")}
    target = {name: np.zeros_like(array, order="F") for name, array in expected.items()}
    target["head"] = target["embedding"]
    with job.reading(_bytes_of()):
        filled = loadcombine.load_into(target, job.model, strict=job.rank > 0, group=job.group)
    assert_equal(target, expected | {"head": expected["embedding"]})
    assert filled.missing == []
    assert filled.report.received_bytes > 0


def renamed_targets(job):
    rules = job.folder / "rules.txt"
    job.once(lambda: rules.write_text("rename up pu\ntranspose pu\n"))
    target = {"pu": np.zeros_like(weights()["up"].T, order="C")}
    loadcombine.load_into(target, job.model, rename=rules, strict=False, group=job.group)
    assert_equal(target, {"pu": weights()["up"].T})


def equal_copies_of_the_files(job):
    """As on the disks of two machines."""
    copy = job.folder / "copy.safetensors"
    job.once(lambda: shutil.copyfile(job.model, copy))
    with job.reading(_bytes_of(), times=2):
        values = loadcombine.load(copy if job.rank % 2 else job.model, group=job.group)
    assert_equal(values, weights())


def bytes_in_memory(job):
    data = safetensors.numpy.save(weights())
    assert_equal(loadcombine.load(data if job.rank else job.model, group=job.group), weights())


def subgroups(job):
    """The members' positions differ from their ranks in the job.

    With gloo, Paddle 3.3's `new_group` fails for three of four ranks, so its group has one.
    """
    members = list(range(1, job.size)) if job.framework == "torch" else [job.last]
    group = job.distributed.new_group(members)
    with job.reading(_bytes_of()):
        if job.rank in members:
            assert_equal(loadcombine.load(job.model, group=group), weights())
        else:
            with pytest.raises(ValueError, match="not a member of the group"):
                loadcombine.load(job.model, group=group)
    if len(members) > 1 and job.rank in members:
        with pytest.raises(ValueError, match="^threads" if job.rank == 2 else "^rank 2: threads"):
            loadcombine.load(job.model, threads=-(job.rank == 2), group=group)


def torch_module_without_memory(job):
    torch, path = job.torch, job.folder / "tied.pt"

    def build():
        module = torch.nn.Sequential(torch.nn.Embedding(4000, 128), torch.nn.Linear(128, 4000))
        module[1].weight = module[0].weight
        return module

    job.once(lambda: torch.save(build().state_dict(), path))
    with torch.device("meta"):
        module = build()
    assert loadcombine.load_into(module, path, group=job.group).uninitialized == []
    torch.testing.assert_close(module.state_dict(), torch.load(path), rtol=0, atol=0)
    assert module[1].weight is module[0].weight


def torch_training_checkpoint(job):
    path = job.folder / "training.pt"
    state = {"epoch": 3, "optimizer": {"m": [job.torch.from_numpy(weights()["embedding"])]}}
    job.once(lambda: job.torch.save(state, path))
    with job.reading(_bytes_of("embedding")):
        loaded = loadcombine.load(path, nested=True, framework="torch", group=job.group)
    job.torch.testing.assert_close(loaded, state, rtol=0, atol=0)


def torch_distributed_checkpoint(job):
    from torch.distributed import checkpoint

    state = {name: job.torch.from_numpy(array) for name, array in weights().items()}
    checkpoint.save(state, checkpoint_id=job.folder / "saved")
    shard = loadcombine.Shard(job.rank, job.size, AXES)
    with job.reading(_bytes_of()):
        values = loadcombine.load(job.folder / "saved", shard=shard, group=job.group)
    assert_equal(values, _shards(job.rank, job.size, AXES))


def paddle_layer(job):
    paddle, path = job.paddle, str(job.folder / "linear.pdparams")
    job.once(lambda: paddle.save(paddle.nn.Linear(700, 900).state_dict(), path))
    layer = paddle.nn.Linear(700, 900)
    loadcombine.load_into(layer, path, group=job.group)
    assert_equal(layer.state_dict(), paddle.load(path, return_numpy=True))


def paddle_pickle_of_text(job):
    """Protocol 2 stores payloads as text, which a load passes over twice."""
    path = job.folder / "text.pdparams"
    job.once(lambda: job.paddle.save({"up": job.paddle.to_tensor(weights()["up"])}, str(path), 2))
    with job.reading(path.stat().st_size, times=2, slack=0.3):
        values = loadcombine.load(path, group=job.group)
    assert_equal(values, {"up": weights()["up"]})


def paddle_combined_file(job):
    paddle, prefix = job.paddle, str(job.folder / "export/inference")

    def export():
        layer = paddle.nn.Linear(*weights()["embedding"].shape, bias_attr=False)
        layer.weight.set_value(weights()["embedding"])
        paddle.jit.save(layer, prefix, [paddle.static.InputSpec([1, layer.weight.shape[0]])])

    job.once(export)
    with job.reading(_bytes_of("embedding")):
        (value,) = loadcombine.load(
            f"{job.url}/export/inference.pdiparams", group=job.group
        ).values()
    assert np.array_equal(value, weights()["embedding"])
