"""The files that the manual's examples take for granted."""

import shutil
import tarfile

import numpy as np
import onnx

from support.hub import BERT, GPT2, MINILM, hub_file
from support.paths import BUILD, ROOT, mistral_model, ocr_model
from support.torch_files import state_dict, zip_file


def write_graph(path):
    """An ONNX model whose one initializer is a tensor of the sample model, as external data."""
    weight = onnx.TensorProto(
        name="conv2d_0.w_0",
        dims=[16, 3, 3, 3],
        data_type=onnx.TensorProto.FLOAT,
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=[{"key": "location", "value": "absent"}],
    )
    x, y = (onnx.helper.make_tensor_value_info(name, weight.data_type, None) for name in "xy")
    node = onnx.helper.make_node("Conv", ["x", weight.name], ["y"])
    graph = onnx.helper.make_graph([node], "sample", [x], [y], [weight])
    versions = [onnx.helper.make_opsetid("", 19)]
    model = onnx.helper.make_model(graph, opset_imports=versions, ir_version=9)
    path.write_bytes(model.SerializeToString())


def write_samples(folder):
    (folder / "build").symlink_to(BUILD)
    (folder / "examples").symlink_to(ROOT / "examples")
    shutil.copytree(ocr_model("ch_PP-OCRv4_det_infer"), folder / "model")
    shutil.copytree(ocr_model("ch_PP-OCRv4_rec_infer"), folder / "other")
    with tarfile.open(folder / "model.tar", "w") as tar:
        tar.add(folder / "model", "model")
    shutil.copy(mistral_model(), folder / "tokenizer.model")
    shapes = {"module.up.weight": (4, 8), "module.down.weight": (8, 4)}
    arrays = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    (folder / "last.ckpt").write_bytes(zip_file(state_dict(arrays)))
    write_graph(folder / "graph.onnx")
    for name in (BERT, GPT2, MINILM):
        hub_file(name)
