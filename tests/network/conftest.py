"""One model in every format, each from its own library's writer."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
from support import torch_files
from support.network.link import UnavailableError

# By the format's name, the path that opens it. Folders have no suffix.
PATHS = {
    "pdiparams": "paddle/inference.pdiparams",
    "paddle-prefix": "paddle/inference",
    "paddle-folder": "paddle",
    "pdparams": "model.pdparams",
    "safetensors": "model.safetensors",
    "shards-folder": "shards",
    "shards-index": "shards/model.safetensors.index.json",
    "torch": "model.pt",
    "npz": "model.npz",
    "onnx": "model.onnx",
    "onnx-external": "external/model.onnx",
    "gguf": "model.gguf",
}


@pytest.fixture(params=PATHS)
def model_path(request):
    return PATHS[request.param]


@pytest.fixture(scope="module")
def start():
    """Enters a store for the rest of the module, or skips if this machine cannot run it."""
    with ExitStack() as stack:

        def enter(store):
            try:
                return stack.enter_context(store)
            except UnavailableError as reason:
                pytest.skip(str(reason))

        yield enter


def _write_with_paddle(folder, width):
    paddle = pytest.importorskip("paddle")
    paddle.seed(1)
    bias = paddle.nn.initializer.Normal()
    layer = paddle.nn.Sequential(*(paddle.nn.Linear(width, width, None, bias) for _ in range(6)))
    inputs = [paddle.static.InputSpec([1, width])]
    paddle.jit.save(layer, str(folder / "paddle/inference"), inputs)
    state = {parameter.name: parameter for parameter in layer.parameters()}
    paddle.save(state, str(folder / "model.pdparams"))
    return {name: parameter.numpy() for name, parameter in state.items()}


def _write_safetensors(folder, arrays):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    save_file(arrays, folder / "model.safetensors")
    (folder / "shards").mkdir()
    shard_of = {n: f"model-{i % 3 + 1:05}-of-00003.safetensors" for i, n in enumerate(arrays)}
    for shard in set(shard_of.values()):
        save_file(
            {n: a for n, a in arrays.items() if shard_of[n] == shard}, folder / "shards" / shard
        )
    (folder / PATHS["shards-index"]).write_text(json.dumps({"weight_map": shard_of}))


def _write_onnx_and_gguf(folder, arrays):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("gguf")
    from support import gguf_files, onnx_files

    model = onnx_files.model([onnx_files.tensor(name, array) for name, array in arrays.items()])
    onnx.save(model, folder / "model.onnx")
    (folder / "external").mkdir()
    onnx.save(model, folder / PATHS["onnx-external"], save_as_external_data=True, location="data")
    gguf_files.write(folder / "model.gguf", arrays)


@pytest.fixture(scope="session")
def models(tmp_path_factory, request):
    """The folder, and the arrays that Paddle initialised: 2 MB of them, or 100 MB with --long."""
    folder = tmp_path_factory.mktemp("models")
    arrays = _write_with_paddle(folder, 2048 if request.config.option.long else 300)
    _write_safetensors(folder, arrays)
    _write_onnx_and_gguf(folder, arrays)
    np.savez(folder / "model.npz", **arrays)
    (folder / "model.pt").write_bytes(torch_files.zip_file(torch_files.state_dict(arrays)))
    return folder, arrays
