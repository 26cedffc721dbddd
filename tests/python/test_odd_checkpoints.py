"""Checkpoints of which only a part can be given, beside Paddle and safetensors."""

import contextlib
import io
import json
import os
import resource

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.records import tensors_of

import loadcombine

W = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_an_unsupported_tensor_fails_only_when_it_is_asked_for():
    file = io.BytesIO()
    np.savez(file, w=W, s=np.zeros((0, 2), "V2"))
    assert tensors_of(loadcombine.load(file.getvalue(), only="w")) == tensors_of({"w": W})
    with loadcombine.open(file.getvalue()) as reader:
        assert list(reader) == ["w", "s"]
        assert (reader.slice("s").dtype, reader.slice("s").shape) == ("|V2", (0, 2))
        for read in (lambda: reader["s"], lambda: reader.slice("s")[:0]):
            with pytest.raises(loadcombine.Error, match=r"\(s\).*is not supported"):
                read()
        assert np.array_equal(reader["w"], W)


def test_an_unsupported_tensor_does_not_stop_a_rank_from_opening_its_shards():
    file = io.BytesIO()
    np.savez(file, w=W, s=np.zeros((4, 3), "V2"))
    with loadcombine.open(file.getvalue(), shard=loadcombine.Shard(1, 2, {"*": 0})) as reader:
        assert np.array_equal(reader["w"], W[1:])
        assert reader.slice("s").shape == (2, 3)
        with pytest.raises(loadcombine.Error, match=r"\(s\).*is not supported"):
            reader["s"]


def test_what_a_training_checkpoint_loses_in_a_conversion_is_named(tmp_path):
    paddle = pytest.importorskip("paddle")
    layer = paddle.nn.Linear(2, 2)
    schedule = paddle.optimizer.lr.StepDecay(0.1, 2)
    optimizer = paddle.optimizer.Adam(schedule, parameters=layer.parameters())
    layer(paddle.ones([1, 2])).sum().backward()
    optimizer.step()
    paddle.save({**optimizer.state_dict(), "epoch": 3}, str(tmp_path / "m.pdopt"))
    with pytest.warns(loadcombine.LoadWarning, match="LR_Scheduler and epoch are left out"):
        loadcombine.convert(tmp_path / "m.pdopt", tmp_path / "m.safetensors")


def test_uint16_becomes_bfloat16_on_its_way_to_pdparams(tmp_path):
    bits = np.uint16([0x3FC0, 0xC000])
    loadcombine.save({"w": bits}, tmp_path / "m.safetensors")
    with pytest.warns(loadcombine.LoadWarning, match="w is read as bfloat16"):
        loadcombine.convert(tmp_path / "m.safetensors", tmp_path / "m.pdparams")
    assert loadcombine.load(tmp_path / "m.pdparams")["w"].astype("float32").tolist() == [1.5, -2]


def test_bfloat16_that_paddle_saved_through_numpy(tmp_path):
    paddle = pytest.importorskip("paddle")
    theirs = paddle.to_tensor([1.5, -2, 3]).astype("bfloat16")
    save_file({"w": theirs.numpy()}, tmp_path / "m.safetensors", {"format": "np"})
    with pytest.warns(loadcombine.LoadWarning, match="w is read as bfloat16"):
        ours = loadcombine.load(tmp_path / "m.safetensors", framework="paddle")["w"]
    assert (ours.dtype, ours.astype("float32").tolist()) == (theirs.dtype, [1.5, -2, 3])


def test_readers_of_shards_share_one_bound_on_descriptors(tmp_path):
    weight_map = {f"w{number}": str(number) for number in range(100)}
    for name, shard in weight_map.items():
        save_file({name: np.int32([int(shard)])}, tmp_path / shard)
    (tmp_path / "m.index.json").write_text(json.dumps({"weight_map": weight_map}))

    def descriptors():
        return len(os.listdir("/dev/fd"))

    before, limits = descriptors(), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        for _ in range(2):  # Closing the readers gives their share back.
            with contextlib.ExitStack() as stack:
                readers = [stack.enter_context(loadcombine.open(tmp_path)) for _ in range(12)]
                assert 100 <= descriptors() - before <= 256
                assert [reader["w99"].tolist() for reader in readers] == [[99]] * 12
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
