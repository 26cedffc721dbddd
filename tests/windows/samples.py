"""The values of the Windows tests, and their files as the original libraries write them.

Several of those libraries do not run under Wine, so release/checks/windows runs this on Linux:

    python tests/windows/samples.py FOLDER [torch]
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np

TEXTS = ["Hello, Windows!", "模型的权重", "𠮷野家 😀 naïve", "tab\tand \x1a"]
# Paddle's vocabularies hold their keys in NFD.
VOCAB = {"😀": 1, "💀": 2, "\U00020bb7": 3, "\U0001d15e": 4, "a\u0301\U0001d167": 5, "é": 6}


def arrays():
    """In the order of their names. The bytes include CR, LF and Ctrl-Z, which text mode changes."""
    rng = np.random.default_rng(0)
    return {
        "bias": rng.standard_normal(7).astype(np.float16),
        "steps": np.array([0x1A0A0D, 1 << 40, -1], np.int64),
        "权重": rng.standard_normal((300, 500)).astype(np.float32),
    }


def write_with_paddle(folder):
    import paddle

    paddle.save(
        {k: paddle.to_tensor(v) for k, v in arrays().items()}, str(folder / "模型.pdparams")
    )
    layer = paddle.nn.Linear(300, 500, bias_attr=False)
    layer.weight.set_value(arrays()["权重"])
    paddle.jit.save(layer, str(folder / "导出/推理"), [paddle.static.InputSpec([1, 300])])

    for name, mode in [("导出.tar", "w"), ("导出.tar.gz", "w:gz")]:
        with tarfile.open(folder / name, mode, format=tarfile.GNU_FORMAT) as archive:
            archive.add(folder / "导出", "导出")
    shutil.make_archive(folder / "导出", "zip", folder, "导出")


def write_with_others(folder):
    import onnx
    from safetensors.numpy import save_file
    from support import gguf_files

    np.savez(folder / "模型.npz", **arrays())
    np.savez_compressed(folder / "压缩.npz", **arrays())
    save_file(arrays(), folder / "模型.safetensors")
    gguf_files.write(folder / "模型.gguf", arrays())

    (folder / "分片").mkdir()
    shards = {name: f"模型-{i}.safetensors" for i, name in enumerate(arrays())}
    for name, array in arrays().items():
        save_file({name: array}, folder / "分片" / shards[name])
    (folder / "分片/model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))

    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in arrays().items()]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], tensors))
    onnx.save(model, folder / "模型.onnx")
    (folder / "外部/数据").mkdir(parents=True)
    onnx.save(
        model, folder / "外部/模型.onnx", save_as_external_data=True, location="数据/权重.bin"
    )


def write_tokenizers(folder):
    import sentencepiece
    from support.paths import mistral_model
    from tokenizers import ByteLevelBPETokenizer

    trained = ByteLevelBPETokenizer(unicode_normalizer="nfkc")
    trained.train_from_iterator(TEXTS * 3, vocab_size=290, show_progress=False)
    trained.save(str(folder / "分词.json"))
    shutil.copy(mistral_model(), folder / "分词.model")
    ids = {
        "分词.json": [trained.encode(text).ids for text in TEXTS],
        "分词.model": sentencepiece.SentencePieceProcessor(str(mistral_model())).encode(TEXTS),
    }
    (folder / "ids.json").write_text(json.dumps(ids))


def write_with_torch(folder):
    import torch
    import torch.distributed.checkpoint as distributed

    state = {name: torch.from_numpy(array) for name, array in arrays().items()}
    torch.save(state, folder / "模型.pt")
    torch.save(state, folder / "旧版.pt", _use_new_zipfile_serialization=False)
    distributed.save(state, checkpoint_id=folder / "分布式", no_dist=True)

    class Holder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            for name, tensor in state.items():
                self.register_buffer(name, tensor)

        def forward(self, x):
            return x + self.bias

    torch.export.save(torch.export.export(Holder(), (state["bias"] + 1,)), folder / "模型.pt2")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    in_default_environment = [write_with_paddle, write_with_others, write_tokenizers]
    for write in [write_with_torch] if sys.argv[2:] == ["torch"] else in_default_environment:
        write(target)
