"""Uses each library inside a release wheel once. It needs only NumPy, and starts no process, so it
runs under an emulator or another glibc's loader. It writes into the current folder.
"""

import hashlib
import io
import json
import platform
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np

import loadcombine
from loadcombine import Tagger, Tokenizer

GOLDEN = Path(__file__).resolve().parents[1] / "golden"
WEIGHTS = np.random.default_rng(0).normal(size=(300, 1001)).astype(np.float32)


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except loadcombine.Error as error:
        return str(error)
    raise AssertionError(f"{call.__name__}{arguments} succeeded")


def assert_loads(path, **options):
    (loaded,) = loadcombine.load(path, **options).values()
    assert np.array_equal(loaded, WEIGHTS.astype(loaded.dtype)), (path, options)


def zipped(method):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        archive.write("model.pdiparams")
    return bytearray(out.getvalue())


def load_a_model():
    loadcombine.save({"w": WEIGHTS}, "model.pdiparams")
    for mode in ("read", "map", "direct"):
        assert_loads("model.pdiparams", mode=mode)
    assert_loads("model.pdiparams", dtype="float16")
    np.savez_compressed("model.npz", w=WEIGHTS)
    assert_loads("model.npz")
    loadcombine.convert("model.npz", "model.safetensors")
    assert_loads("model.safetensors")


def read_archives():
    with tarfile.open("model.tar.gz", "w:gz") as archive:
        archive.add("model.pdiparams", "模型/model.pdiparams")
    assert_loads("model.tar.gz")
    path = Path("model.zip")
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        path.write_bytes(zipped(method))
        assert_loads(path)

    # Only the zip's CRC covers a .npz file's values.
    np.savez("stored.npz", w=WEIGHTS)
    loadcombine.verify("stored.npz")
    damaged = bytearray(Path("stored.npz").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    Path("stored.npz").write_bytes(damaged)
    assert "CRC" in refusal(loadcombine.verify, "stored.npz")

    # The other methods are refused by name. Python writes zstd only from 3.14, so that is a label.
    zstd = zipped(zipfile.ZIP_STORED)
    for at in (8, zstd.rindex(b"PK\1\2") + 10):
        struct.pack_into("<H", zstd, at, 93)
    others = {"bzip": zipped(zipfile.ZIP_BZIP2), "lzma": zipped(zipfile.ZIP_LZMA), "zstd": zstd}
    for name, data in others.items():
        path.write_bytes(data)
        assert f"({name}); unpack it first" in refusal(loadcombine.load, path)


def verify_a_hash():
    data = Path("model.safetensors").read_bytes()
    Path("right").write_text(f"{hashlib.sha256(data).hexdigest()}  model.safetensors\n")
    loadcombine.verify("model.safetensors", sums="right")
    Path("wrong").write_text(f"{'0' * 64}  model.safetensors\n")
    message = refusal(loadcombine.verify, "model.safetensors", sums="wrong")
    assert hashlib.sha256(data).hexdigest()[:12] in message, message


def tokenize():
    split = {"type": "Split", "pattern": {"Regex": r"\p{Lu}\p{Ll}*"}, "behavior": "Isolated"}
    description = {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": split | {"invert": False},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "Café": 1, "Да": 2}, "unk_token": "?"},
    }
    Path("tokenizer.json").write_text(json.dumps(description))
    assert Tokenizer.load("tokenizer.json").encode("ДаCafe\u0301Xyz").ids == [2, 1, 0]


def tag():
    rows = Tagger.load(GOLDEN / "tagger-v1.pdiparams")("да нет a.")
    assert [(row.text, row.head) for row in rows] == [("да", 3), ("нет", 3), ("a", 0), (".", 3)]
    assert [hash(row) for row in rows] == [hash(tuple(row)) for row in rows]


for step in (load_a_model, read_archives, verify_a_hash, tokenize, tag):
    step()
print("works: Python", platform.python_version(), platform.machine(), *platform.libc_ver())
