"""slovnet's real packs, and the state dicts that they would have been made from."""

import gzip
import io
import json
import tarfile

import numpy as np

from support.paths import packaged

KINDS = ["ner", "morph", "syntax"]


def pack_of(kind):
    return packaged("natasha", f"natasha/data/model/slovnet_{kind}_news_v1.tar")


def navec_pack():
    return packaged("natasha", "natasha/data/emb/navec_news_v1_1B_250K_300d_100q.tar")


def members_of(pack):
    with tarfile.open(pack) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def write_pack(members, path):
    with tarfile.open(path, "w") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def _weights(node, path, members):
    if isinstance(node, dict) and "array" in node:
        data = members[f"arrays/{node['array']}.bin"]
        yield path, np.frombuffer(data, node["dtype"]).reshape(node["shape"])
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _weights(child, f"{path}.{key}".lstrip("."), members)


def reversed_pack(kind, eps=1e-5):
    """The state dict without the embeddings, and the text of each vocabulary."""
    members = members_of(pack_of(kind))
    state = {}
    for name, array in _weights(json.loads(members["model.json"]), "", members):
        layer, _, last = name.rpartition(".")
        if last == "std":
            state[f"{layer}.running_var"] = (array.astype("float64") ** 2 - eps).astype("float32")
            state[f"{layer}.num_batches_tracked"] = np.array(7)
        elif last == "mean":
            state[f"{layer}.running_mean"] = array
        else:
            state[name] = np.ascontiguousarray(array.T) if name.endswith("proj.weight") else array
    vocabs = {n[7:-3]: gzip.decompress(d) for n, d in members.items() if n.startswith("vocabs/")}
    return state, vocabs


def tiny_state_dict(kind, labels, kernel=3):
    """Random, with embeddings of its own for five words, and with no bias anywhere."""
    rng = np.random.default_rng(1)
    state = {"emb.word.indexes": rng.integers(0, 4, (5, 2), np.uint8)}
    shapes = {"emb.word.codes": (4, 2, 2), "emb.shape.weight": (len(tiny_vocabs()["shape"]), 3)}
    for i, (out, width) in enumerate([(21, 7), (5, 21)]):
        shapes[f"encoder.layers.{i}.conv.weight"] = (out, width, kernel)
        shapes[f"encoder.layers.{i}.norm.running_mean"] = (out,)
        state[f"encoder.layers.{i}.norm.running_var"] = rng.uniform(1, 2, out).astype("float32")
    if kind == "syntax":
        for head, count in (("head", 1), ("rel", labels)):
            shapes |= {f"{head}.{side}.proj.weight": (3, 5) for side in ("head", "tail")}
            shapes |= {f"{head}.root": (5,), f"{head}.kernel": (3, 3 * count)}
    else:
        shapes["head.proj.weight"] = (labels, 5)
    if kind == "ner":
        shapes["head.crf.transitions"] = (labels, labels)
    return state | {
        name: rng.normal(size=shape).astype("float32") for name, shape in shapes.items()
    }


def tiny_vocabs():
    outlines = ["X", "x", "XX", "xx", "Xx", "Xx-Xx", "OTHER"]
    shapes = [f"{alphabet}_{outline}" for alphabet in ("RU", "EN") for outline in outlines]
    return {
        "word": ["да", "нет", "a", "<unk>", "<pad>"],
        "shape": ["<pad>", *shapes, "PUNCT_.", "PUNCT_OTHER", "NUM", "OTHER"],
    }


def write_vocabs(vocabs, folder):
    for name, items in vocabs.items():
        (folder / name).write_bytes(
            items if isinstance(items, bytes) else "\n".join(items).encode()
        )
    return {name: folder / name for name in vocabs}
