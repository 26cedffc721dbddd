"""The files that the release tests use. None is written by the library."""

import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import torch_files
from support.paths import ROOT, mistral_model
from support.records import Tensor, dense_record, program
from support.taggers import navec_pack, pack_of, tiny_state_dict, tiny_vocabs, write_vocabs


@pytest.fixture
def weights():
    return {
        "embeddings.weight": np.arange(12, dtype=np.float32).reshape(4, 3),
        "encoder.bias": np.float32([0.5, -1]),
    }


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, weights):
    """Each test runs in a folder of samples, and names them by relative paths."""
    monkeypatch.chdir(tmp_path)
    for name in ("indexed", "bpe", "unigram", "tagger"):
        golden = ROOT / f"tests/golden/{name}-v1.pdiparams"
        (tmp_path / f"{name}.pdiparams").write_bytes(golden.read_bytes())
    indexed = (tmp_path / "indexed.pdiparams").read_bytes()

    (tmp_path / "model").mkdir()
    shapes = {name.encode(): list(array.shape) for name, array in weights.items()}
    layers = {
        name: {"structured_name": f"layer.{number}", "stop_gradient": False}
        for number, name in enumerate(weights)
    }
    for name, content in {
        "model/m.pdiparams": b"".join(dense_record(Tensor.of(each)) for each in weights.values()),
        "model/m.pdmodel": program(shapes),
        "model/m.pdiparams.info": pickle.dumps(layers, protocol=2),
        "cut.pdiparams": indexed[:1000],
        "damaged.pdiparams": indexed[:1000] + b"\xff\xff" + indexed[1002:],
        "last.ckpt": torch_files.zip_file({"ema": torch_files.state_dict(weights)}),
        "vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\nhello\nworld\n##s\n,\n",
        "rules": b"rename encoder.** decoder.**\ntranspose embeddings.weight\n",
        "tokens.yaml": b"- '[verse]'\n",
    }.items():
        (tmp_path / name).write_bytes(content)
    save_file(weights, "m.safetensors")

    (tmp_path / "llama.model").symlink_to(mistral_model())
    (tmp_path / "ner.tar").symlink_to(pack_of("ner"))
    (tmp_path / "navec.tar").symlink_to(navec_pack())
    save_file(tiny_state_dict("morph", labels=2), "morph.safetensors")
    write_vocabs({**tiny_vocabs(), "tag": ["<pad>", "NOUN|Case=Nom"]}, tmp_path)
