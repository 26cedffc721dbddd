"""load_into beside Paddle's set_state_dict."""

import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

import loadcombine

paddle = pytest.importorskip("paddle")


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = paddle.nn.Linear(4, 4)
        self.norm = paddle.nn.BatchNorm1D(4)
        self.last = paddle.nn.Linear(4, 4)
        self.last.weight = self.first.weight

    def forward(self, x):
        return self.last(self.norm(self.first(x)))


def contents(layer):
    state = layer.state_dict(use_hook=False)
    return {name: (str(value.dtype), value.numpy().tobytes()) for name, value in state.items()}


def randomised(layer):
    for value in layer.state_dict().values():
        value.set_value(paddle.rand(value.shape).astype(value.dtype))
    return layer


@pytest.fixture
def path(tmp_path):
    paddle.save(randomised(Net()).state_dict(), str(tmp_path / "m.pdparams"))
    return tmp_path / "m.pdparams"


def stock(path):
    layer = Net()
    layer.set_state_dict(paddle.load(str(path)))
    return layer


def test_a_layer_is_filled_in_place_whatever_its_hooks(path):
    layer = Net()
    layer.register_state_dict_hook(lambda state: {k: v.clone() for k, v in state.items()})
    address = layer.first.weight.data_ptr()
    result = loadcombine.load_into(layer, path)
    assert (result.missing, result.unexpected) == ([], [])
    assert contents(layer) == contents(stock(path))
    assert layer.first.weight.data_ptr() == address


def test_the_version_changes_only_with_the_values(path):
    layer = Net()
    version = layer.first.weight.inplace_version
    with pytest.raises(loadcombine.Error, match="the model lacks"):
        loadcombine.load_into(layer, path, only="first.*")
    assert layer.first.weight.inplace_version == version
    loadcombine.load_into(layer, path)
    assert layer.first.weight.inplace_version > version


def test_lazy_parameters_get_memory_and_keep_it(path):
    with paddle.LazyGuard():
        layer = Net()
    with pytest.raises(loadcombine.Error, match="the model lacks"):
        loadcombine.load_into(layer, path, only="first.*")
    assert not layer.first.weight._is_initialized()

    result = loadcombine.load_into(layer, path, only=["first.*", "norm.*"], strict=False)
    assert result.missing == result.uninitialized == ["last.bias"]
    for parameter in layer.parameters():
        parameter.initialize()
    expected = stock(path)
    expected.last.bias.set_value(np.zeros(4, np.float32))
    assert contents(layer) == contents(expected)

    x = paddle.rand([3, 4])
    for each in (layer, expected):
        each(x).square().sum().backward()
    assert np.array_equal(layer.first.weight.grad.numpy(), expected.first.weight.grad.numpy())


def test_bfloat16_and_views(tmp_path):
    halves = paddle.rand([2, 3]).astype("bfloat16")
    whole = np.float32([[1, 2], [3, 4], [5, 6]])
    save_file({"halves": halves.numpy(), "t": whole, "row": whole[1]}, tmp_path / "m.safetensors")
    block = paddle.zeros([3, 2])
    target = {
        "halves": paddle.zeros([2, 3]).astype("bfloat16"),
        "t": paddle.zeros([2, 3]).transpose([1, 0]),
        "row": block[2],
    }
    with pytest.warns(loadcombine.LoadWarning, match="halves is read as bfloat16"):
        loadcombine.load_into(target, tmp_path / "m.safetensors")
    assert np.array_equal(target["halves"].numpy(), halves.numpy())
    assert np.array_equal(target["t"].numpy(), whole)
    assert target["row"].numpy().tolist() == [3, 4]
    assert not block[:2].numpy().any()


def test_an_export_fills_by_layer_names_or_parameter_names(tmp_path):
    prefix = str(tmp_path / "m")
    with paddle.utils.unique_name.guard():
        source = randomised(Net())
    source.eval()
    paddle.jit.save(source, prefix, [paddle.static.InputSpec([None, 4])])

    if not (tmp_path / "m.pdiparams.info").exists():  # Paddle 3 writes none.
        table = {v.name: {"structured_name": k} for k, v in source.state_dict().items()}
        (tmp_path / "m.pdiparams.info").write_bytes(pickle.dumps(table, protocol=2))
    by_layer = Net()
    loadcombine.load_into(by_layer, prefix)
    assert contents(by_layer) == contents(source)

    with paddle.utils.unique_name.guard():
        by_parameter = Net()
    loadcombine.load_into(by_parameter, prefix, layer_names=False)
    assert contents(by_parameter) == contents(source)


def test_a_layer_that_loads_in_its_own_way_is_refused(path):
    class Converting(Net):
        def set_state_dict(self, state):
            return super().set_state_dict({name: 2 * value for name, value in state.items()})

    with pytest.raises(TypeError, match="'Converting': it has a set_state_dict"):
        loadcombine.load_into(Converting(), path)


def test_a_dtype_of_paddle(path):
    loaded = loadcombine.load(path, dtype=paddle.float16, framework="paddle")["first.weight"]
    assert loaded.dtype == paddle.float16
    assert np.array_equal(loaded.numpy(), stock(path).first.weight.numpy().astype(np.float16))
