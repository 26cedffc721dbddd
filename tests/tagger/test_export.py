"""From packs and state dicts to one file, and what is refused on the way."""

import json

import numpy as np
import pytest
from navec import Navec
from safetensors.numpy import save_file
from support import torch_files
from support.taggers import (
    KINDS,
    members_of,
    navec_pack,
    pack_of,
    reversed_pack,
    tiny_state_dict,
    tiny_vocabs,
    write_pack,
    write_vocabs,
)

import loadcombine
from loadcombine import Tagger

TAGS = ["<pad>", "O", "B-X", "I-X"]


def export_tiny(folder, state, labels=TAGS, **options):
    save_file(state, folder / "state.safetensors")
    name = "rel" if "rel.root" in state else "tag"
    vocabs = write_vocabs({**tiny_vocabs(), name: labels}, folder)
    return loadcombine.convert(
        folder / "state.safetensors", folder / "out", vocabs=vocabs, **options
    ).path


def test_the_file_describes_its_layers_and_has_the_embeddings_as_they_were(exported):
    navec = Navec.load(navec_pack())
    with loadcombine.open(exported("ner")) as file:
        description = json.loads(file.metadata["tagger"])
        assert (description["kind"], description["navec"]) == ("entities", navec.meta.id)
        assert [(each["in"], each["out"]) for each in description["encoder"]] == [
            (330, 256),
            (256, 128),
            (128, 64),
        ]
        assert np.array_equal(file["emb.word.indexes"], navec.pq.indexes)
        assert file["emb.word.indexes"].dtype == np.uint8
        assert file["words"] == navec.vocab.word_ids
    assert exported("ner").read_bytes().count("достопримечательностями".encode()) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_reversed_pack_gives_the_same_results(kind, exported, sentences, command, tmp_path):
    state, vocabs = reversed_pack(kind)
    flags = []
    if kind == "morph":  # With its own embeddings, as a real state dict has.
        pq = Navec.load(navec_pack()).pq
        state |= {"emb.word.indexes": pq.indexes, "emb.word.codes": pq.codes.transpose(1, 0, 2)}
    else:
        flags = ["--navec", navec_pack()]
        del vocabs["word"]
    (tmp_path / "model.pt").write_bytes(torch_files.zip_file(torch_files.state_dict(state)))
    for name, path in write_vocabs(vocabs, tmp_path).items():
        flags += ["--vocab", f"{name}={path}"]
    command("convert", tmp_path / "model.pt", tmp_path / "out", *flags)
    assert Tagger.load(tmp_path / "out").tag_batch(sentences) == Tagger.load(
        exported(kind)
    ).tag_batch(sentences)


def test_a_tagger_in_half_precision_still_runs(exported, sentences, tmp_path):
    loadcombine.convert(exported("ner"), tmp_path / "half", dtype="float16")
    half, full = (
        Tagger.load(path).tag_batch(sentences[:500])
        for path in (tmp_path / "half", exported("ner"))
    )
    assert sum(a != b for a, b in zip(half, full, strict=True)) <= 5


@pytest.mark.parametrize("kernel", [1, 5])
def test_other_sizes_and_no_bias_equal_numpy_and_pad_never_wins(kernel, tmp_path):
    state = tiny_state_dict("morph", len(TAGS), kernel)
    ids = np.random.default_rng(2).integers(0, 2, 600)
    vectors = state["emb.word.codes"][state["emb.word.indexes"][ids], [0, 1]].reshape(-1, 4)
    x = np.hstack([vectors, np.tile(state["emb.shape.weight"][4], (len(ids), 1))])
    for layer in ("encoder.layers.0", "encoder.layers.1"):
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(x, [(kernel // 2,), (0,)]), kernel, 0
        )
        x = np.einsum("tck,fck->tf", windows, state[f"{layer}.conv.weight"]).clip(0)
        x = (x - state[f"{layer}.norm.running_mean"]) / np.sqrt(
            state[f"{layer}.norm.running_var"] + 0.5
        )
    scores = x @ state["head.proj.weight"].T
    words = [tiny_vocabs()["word"][i] for i in ids]
    for pad in range(len(TAGS)):
        labels = [*TAGS[1 : pad + 1], "<pad>", *TAGS[pad + 1 :]]
        tagger = Tagger.load(export_tiny(tmp_path, state, labels, eps=0.5))
        expected = np.where(np.arange(len(TAGS)) == pad, -np.inf, scores).argmax(1)
        assert [token.pos for token in tagger(" ".join(words))] == [labels[i] for i in expected]


@pytest.mark.parametrize("kind", KINDS)
def test_no_tensor_of_another_shape_is_taken(kind, tmp_path):
    state = tiny_state_dict(kind, len(TAGS))
    good = export_tiny(tmp_path, state)
    with loadcombine.open(good) as file:
        values, metadata = {key: file[key] for key in file.keys()}, file.metadata  # noqa: SIM118
    loadcombine.save(values, tmp_path / "same", metadata=metadata)
    assert Tagger.load(tmp_path / "same")("да нет.") == Tagger.load(good)("да нет.")
    other_words = {f"{word}x": id for word, id in values["words"].items()}
    loadcombine.save({**values, "words": other_words}, tmp_path / "bad", metadata=metadata)
    with pytest.raises(loadcombine.Error, match="words has been replaced"):
        Tagger.load(tmp_path / "bad")
    for name, value in values.items():
        for axis in range(0 if isinstance(value, dict) else value.ndim):
            loadcombine.save(
                {**values, name: np.delete(value, 0, axis)}, tmp_path / "bad", metadata=metadata
            )
            with pytest.raises(loadcombine.Error, match="bad: "):
                Tagger.load(tmp_path / "bad")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"head.proj.weight": None}, {}, "its head is of no known kind"),
        ({"head.extra": np.ones(1, "f")}, {}, "head.extra, for which a tagger has no layer"),
        ({"encoder.layers.1.conv.weight": np.ones((5, 7, 3), "f")}, {}, "or it has groups"),
        ({"encoder.layers.1.conv.weight": np.ones((5, 21, 2), "f")}, {}, "should be odd"),
        ({}, {"padding": 2}, "changes a sentence's length or is dilated"),
        ({"emb.word.indexes": np.full((5, 2), 4, "u1")}, {}, "beyond the 4 centroids"),
        ({"emb.word.indexes": None}, {}, "it needs its navec pack"),
        ({"head.proj.weight": np.full((4, 5), np.nan, "f")}, {}, "not finite"),
        ({"head.proj.weight": np.ones((9, 5), "f")}, {}, "9 labels, and the vocabulary has 4"),
        ({}, {"indexed": False}, "exported as an indexed combined file"),
    ],
)
def test_bad_state_dicts(change, options, message, tmp_path):
    state = {k: v for k, v in (tiny_state_dict("morph", 4) | change).items() if v is not None}
    with pytest.raises(loadcombine.Error, match=message):
        export_tiny(tmp_path, state, **options)
    assert not (tmp_path / "out").exists()


def test_wrong_and_mismatched_packs(command, tmp_path):
    def refusal(*arguments):
        return command(*arguments, status=1, text=True).stderr

    ner, navec, out = pack_of("ner"), navec_pack(), tmp_path / "out"
    assert "this is a slovnet pack; `loadcombine export-tagger" in refusal("tag", ner, "да")
    assert "this is a slovnet pack; `loadcombine export-tagger" in refusal("convert", ner, out)
    assert "this is a navec pack, which goes after" in refusal(
        "convert", navec, out, "--navec", ner
    )
    assert "slovnet pack, and not navec's" in refusal("convert", ner, out, "--navec", ner)
    loadcombine.save({"w": np.ones(1)}, tmp_path / "model")
    assert "not an exported tagger" in refusal("tag", tmp_path / "model", "да")

    members = members_of(ner)
    model = members["model.json"]
    for change, message in [
        (
            {"model.json": model.replace(b"news_v1", b"hudlit_v1")},
            'trained with the navec pack "hudlit_v1',
        ),
        (
            {"model.json": model.replace(b'"padding"', b'"stride": 2, "padding"')},
            "conv.stride is not 1",
        ),
        ({"meta.json": b'{"id": "x", "protocol": 2}'}, "meta.json: protocol is not 1"),
        ({"arrays/1.bin": members["arrays/1.bin"][:-4]}, "arrays/1.bin"),
        ({"vocabs/word.gz": members["vocabs/tag.gz"]}, "its words are not those of"),
    ]:
        changed = write_pack(members | change, tmp_path / "changed.tar")
        assert message in refusal("convert", changed, out, "--navec", navec)
    own = write_pack(members, tmp_path / "own.tar")
    assert "would be lost" in refusal("convert", own, own, "--navec", navec)
    export_tiny(tmp_path, tiny_state_dict("ner", 4)).unlink()
    flags = [f"--vocab={name}={tmp_path / name}" for name in ("word", "shape", "tag")]
    assert "the export reads this" in refusal(
        "convert", tmp_path / "state.safetensors", tmp_path / "tag", *flags
    )
    assert not out.exists()
