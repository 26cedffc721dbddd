"""Python calls written for 8bf92d9. tests/plugin and tests/onnxruntime_op cover the adapters."""

import io
import pickle
from pathlib import Path

import fsspec
import numpy as np
import pytest
import sentencepiece
from numpy.testing import assert_equal
from safetensors.numpy import load_file, save_file

import loadcombine
from loadcombine import Conditioner, Padding, Shard, Tagger, Tokenizer, Truncation, registry


def test_load_with_every_keyword(weights):
    calls = []
    loaded = loadcombine.load(
        path="model/m.pdiparams",
        fp16=True,
        device="cpu",
        mode="copy",
        framework="numpy",
        only=["embeddings.*"],
        shard=Shard(rank=1, ranks=2, axes={"*.weight": 0}),
        program="model/m.pdmodel",
        entry=None,
        layer_names=False,
        vocab="auto",
        verify=True,
        threads=1,
        progress=lambda done, total: calls.append((done, total)),
        limits={"memory": "1G", "records": 9},
        storage_options=None,
    )
    assert_equal(loaded, {"embeddings.weight": weights["embeddings.weight"][2:]})
    assert loaded["embeddings.weight"].dtype == np.float16
    assert calls[-1][0] == calls[-1][1] > 0


@pytest.mark.parametrize("mode", ["auto", "copy", "direct", "map"])
def test_each_kind_of_value(mode):
    loaded = loadcombine.load("indexed.pdiparams", mode=mode)
    assert list(loaded) == ["a.vocab", "b.two_blocks", "c.lod", "3", "e.empty", "f.no_tokens"]
    assert loaded["a.vocab"] == {"\u0120caf\u00e9": 0, "": 1, "\udcff\0": -2}
    assert_equal(loaded["b.two_blocks"], np.arange(8200) % 251)
    assert isinstance(loaded["c.lod"], loadcombine.LoDArray)
    assert (loaded["c.lod"].tolist(), loaded["c.lod"].lod) == ([[1], [-2], [3.5]], [[0, 1, 3]])
    assert (loaded["3"].shape, loaded["3"].dtype, loaded["3"]) == ((), np.float64, 0.25)


def test_each_kind_of_source(weights):
    data, program = Path("model/m.pdiparams").read_bytes(), Path("model/m.pdmodel").read_bytes()
    fsspec.filesystem("memory").pipe("/release/m.pdiparams", data)
    with open("model/m.pdiparams", "rb") as file:
        for source in (data, io.BytesIO(data), file, "memory://release/m.pdiparams"):
            assert_equal(loadcombine.load(source, program=program, storage_options={}), weights)
    for source in ("model", Path("model/m"), "m.safetensors"):
        assert_equal(loadcombine.load(source), weights)
    assert_equal(loadcombine.load("last.ckpt", entry="ema"), weights)
    assert list(loadcombine.load("model/m.pdiparams", program=False)) == ["0", "1"]
    assert list(loadcombine.load("model", layer_names=True)) == ["layer.0", "layer.1"]


def test_dlpack(weights):
    tensor = loadcombine.load("model", framework="dlpack")["encoder.bias"]
    assert isinstance(tensor, loadcombine.DLPackTensor)
    assert tensor.__dlpack_device__() == (1, 0)
    assert_equal(np.from_dlpack(tensor), weights["encoder.bias"])


def test_open(weights):
    with loadcombine.open(path="model", mode="copy", verify=False, threads=1) as reader:
        assert isinstance(reader, loadcombine.Reader)
        assert (len(reader), "encoder.bias" in reader) == (2, True)
        assert_equal(dict(reader), weights)
        part = reader.slice(key="embeddings.weight")
        assert isinstance(part, loadcombine.TensorSlice)
        assert (part.shape, part.dtype, len(part)) == ((4, 3), "float32", 4)
        assert_equal(part[1:3, ::2], weights["embeddings.weight"][1:3, ::2])
        assert_equal(np.asarray(part), weights["embeddings.weight"])
    reader = loadcombine.open("indexed.pdiparams", only="c.*", fp16=True)
    assert reader.metadata == {"licence": "Apache-2.0", "note": "café"}
    assert reader["c.lod"].dtype == np.float16
    reader.close()


def test_save(weights):
    loadcombine.save(tensors=weights, path="plain", indexed=False, limits={"rank": 2})
    assert Path("plain").read_bytes() == Path("model/m.pdiparams").read_bytes()

    loadcombine.save(weights, "out.safetensors", fp16=True, metadata={"a": "b"})
    assert_equal(load_file("out.safetensors"), weights)
    assert load_file("out.safetensors")["encoder.bias"].dtype == np.float16

    values = {"lod": loadcombine.LoDArray(array=[1, 2], lod=[[0, 2]]), "vocab": {"a": 3}}
    loadcombine.save(values, Path("indexed"), metadata={"a": "b"})
    with loadcombine.open("indexed") as reader:
        assert reader.metadata == {"a": "b"}
        assert (reader["lod"].lod, reader["vocab"]) == ([[0, 2]], {"a": 3})


def test_convert(weights):
    converted = loadcombine.convert(
        path="m.safetensors",
        out="out",
        indexed=True,
        dtype="float16",
        keep_dtype=["*.bias"],
        rename="rules",
        vocabs={"words": "vocab.txt"},
        metadata={"a": "b"},
        progress=lambda done, total: None,
        limits={"records": 9},
    )
    assert converted.path == Path("out")
    assert converted.names == ["embeddings.weight", "decoder.bias", "words"]
    assert converted.changes[0] == loadcombine.Change(
        name="embeddings.weight",
        new_name="embeddings.weight",
        shape=(4, 3),
        new_shape=(3, 4),
        steps=("transpose",),
    )
    loaded = loadcombine.load("out")
    assert_equal(loaded["embeddings.weight"], weights["embeddings.weight"].T)
    assert (loaded["embeddings.weight"].dtype, loaded["decoder.bias"].dtype) == ("f2", "f4")
    assert Tokenizer.load("out", vocabulary="words").encode("hello") == [2, 4, 3]


def test_the_other_keywords_of_convert(weights):
    loadcombine.convert("m.safetensors", "a", for_program="model/m.pdmodel", indexed=False)
    assert Path("a").read_bytes() == Path("model/m.pdiparams").read_bytes()

    assert loadcombine.convert("model", "b.safetensors").names == ["layer.0", "layer.1"]
    assert loadcombine.convert("last.ckpt", "b.safetensors", entry="ema").names == list(weights)
    dry = loadcombine.convert("a", "c", program="model/m.pdmodel", layer_names=False, dry_run=True)
    assert (dry.names, Path("c").exists()) == (list(weights), False)

    save_file({"cls.bias": np.float32([1]), "pooler.dense.bias": np.float32([2])}, "bert")
    assert "cls.bias" in loadcombine.convert("bert", "d", rename="bert", keep_heads=True).names

    for tokenizer in ("vocab.txt", Tokenizer.load("vocab.txt")):
        loadcombine.convert("m.safetensors", "e", tokenizer=tokenizer)
        assert Tokenizer.load("e").encode("hello") == [2, 4, 3]


def test_convert_exports_taggers():
    loadcombine.convert("ner.tar", "ner", navec="navec.tar")
    span = loadcombine.Span(text="Москве", start=11, stop=17, type="LOC")
    assert Tagger.load("ner")("Он живёт в Москве.") == [span]

    vocabs = {name: name for name in ("word", "shape", "tag")}
    loadcombine.convert("morph.safetensors", "m", vocabs=vocabs, eps=1e-5, padding=1, navec_id="n")
    token = loadcombine.MorphToken(text="да", start=0, stop=2, pos="NOUN", feats={"Case": "Nom"})
    assert Tagger.load("m")("да") == [token]


def test_tagger():
    tagger = Tagger.load(source="tagger.pdiparams", mode="map", limits={}, storage_options=None)
    tokens = tagger(text="да нет a .")
    assert tagger.kind == "syntax"
    assert tokens[1] == loadcombine.SyntaxToken(text="нет", start=3, stop=6, head=3, rel="a")
    assert tagger.tag_batch(texts=["да нет a ."], threads=1) == [tokens]
    assert tagger.tag_words(sentences=[["да", "нет", "a", "."]], threads=1) == [tokens]
    assert loadcombine.split_words(text="да, нет") == [(0, 2), (2, 3), (4, 7)]


def test_tokenizer():
    tokenizer = Tokenizer.load(source="vocab.txt", clean="lower", lowercase=False, limits={})
    assert tokenizer.encode(text="Hello", pair="worlds") == [2, 4, 3, 5, 6, 3]
    assert tokenizer.encode("hello", add_special_tokens=False, match_special_tokens=False) == [4]
    assert tokenizer.encode("hello worlds", truncation=3, padding=4) == [2, 4, 3, 0]
    assert_equal(tokenizer.encode_batch(texts=["hello", ""], threads=1), [[2, 4, 3], [2, 3]])
    assert tokenizer.decode(ids=[2, 5, 6, 3], skip_special_tokens=True) == "worlds"
    assert (tokenizer.id_of(token="world"), tokenizer.token_of(id=4)) == (5, "hello")
    assert len(tokenizer) == tokenizer.vocab_size == 8
    assert (tokenizer.pad_id, tokenizer.unknown_id) == (0, 1)
    assert (tokenizer.start_id, tokenizer.end_id, tokenizer.comma_id) == (2, 3, 7)

    tokenizer.save(path="stored")
    for copy in (Tokenizer.load("stored"), pickle.loads(pickle.dumps(tokenizer))):
        assert copy.encode("Hello") == [2, 4, 3]
    assert Tokenizer.load("bpe.pdiparams").encode("Ab ab<s>") == [1, 7, 3, 8, 1]


def test_a_batch():
    batch = Tokenizer.load("vocab.txt")(
        texts=["hello worlds"],
        pairs=["world"],
        offsets=True,
        truncation=Truncation(max_length=5, source="first", side="right", overflow="truncate"),
        padding=Padding(length=None, multiple_of=2, side="left", id=7, type_id=0),
    )
    assert isinstance(batch, loadcombine.Batch)
    assert (batch.ids.dtype, batch.ids.tolist()) == (np.int64, [[7, 2, 4, 3, 5, 3]])
    assert batch.mask.tolist() == [[0, 1, 1, 1, 1, 1]]
    assert batch.type_ids.tolist() == [[0, 0, 0, 0, 1, 1]]
    assert batch.word_ids.tolist() == [[-1, -1, 0, -1, 0, -1]]
    assert (batch.excess.tolist(), batch.offsets[0, 2].tolist()) == ([2], [0, 5])


def test_conditioner():
    conditioner = Conditioner.load(
        source="llama.model",
        added_tokens="tokens.yaml",
        type_tokens=["[verse]"],
        pinyin=False,
        legacy=True,
        max_len=9,
        overflow="fail",
    )
    reference = sentencepiece.SentencePieceProcessor("llama.model")
    assert conditioner.encode("[verse]hi") == [1, 32000, *reference.encode("hi")]
    assert (conditioner.type_token_ids, conditioner.structure_ids) == ([32000], [2, 32000])


def test_registry():
    settings = {"NAME": "HuggingfaceTokenizer", "PRETRAINED_PATH": "vocab.txt", "LENGTH": 4}
    built = registry.build(settings=settings, limits=None)
    assert isinstance(built, registry.HuggingfaceTokenizer)
    assert built(["hello"]).ids.tolist() == [[2, 4, 3, 0]]
    assert "NAME: ClipTokenizer" in registry.ClipTokenizer.template()
    assert "PromptConditioner" in registry.classes()


@pytest.mark.parametrize(
    ("path", "options", "code"),
    [
        ("absent", {}, "UNAVAILABLE"),
        ("cut.pdiparams", {}, "UNAVAILABLE"),
        ("damaged.pdiparams", {}, "DATA_LOSS"),
        ("model", {"limits": {"records": 1}}, "INVALID_ARGUMENT"),
    ],
)
def test_an_error_has_its_code(path, options, code):
    with pytest.raises(loadcombine.Error, match=path) as raised:
        loadcombine.load(path, **options)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert error.code == code
        assert isinstance(error, loadcombine.NotFoundError) == (path == "absent")
        assert isinstance(error, FileNotFoundError) == (path == "absent")


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (MemoryError, lambda: loadcombine.load("indexed.pdiparams", limits={"memory": 100})),
        (ValueError, lambda: loadcombine.load("model", mode="unknown")),
        (ValueError, lambda: loadcombine.load("model", device="unknown")),
        (TypeError, lambda: loadcombine.load(1.5)),
        (KeyError, lambda: loadcombine.open("model")["absent"]),
        (TypeError, lambda: loadcombine.save([], "out")),
        (ValueError, lambda: loadcombine.save({}, "out", indexed=False, metadata={"a": "b"})),
        (ValueError, lambda: loadcombine.convert("model", "out", keep_heads=True)),
        (ValueError, lambda: loadcombine.convert("model", "out", dtype="int8")),
        (loadcombine.Error, lambda: loadcombine.convert("damaged.pdiparams", "out")),
        (loadcombine.Error, lambda: Tokenizer.load("vocab.txt").decode([99])),
        (loadcombine.Error, lambda: Tagger.load("indexed.pdiparams")),
    ],
)
def test_a_wrong_call_raises_its_type(error, call):
    with pytest.raises(error):
        call()


def test_warnings():
    with pytest.warns(loadcombine.LoadWarning):
        loaded = loadcombine.load("indexed.pdiparams", vocab="nfd")
    assert loaded["a.vocab"] == {"G\u0307cafe\u0301": 0}
    with pytest.warns(loadcombine.LengthWarning):
        Tokenizer.load("vocab.txt").encode("hello world", truncation=Truncation(3, overflow="warn"))
