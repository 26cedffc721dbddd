"""Tokenizers from all else than a tokenizer.json."""

import gzip
import json
import pickle
import shutil
import unicodedata

import numpy as np
import pytest
import sentencepiece
import tokenizers
from support import hub
from support.hub import hub_file
from support.paths import mistral_model
from support.tokenizing import assert_same

import loadcombine
from loadcombine import Tokenizer

AS_PEOPLE_SAVE_IT = {
    "as it is": lambda data: data,
    "CRLF and a BOM": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "trailing blanks": lambda data: data.replace(b"\n", b" \n"),
    "no last newline": lambda data: data.rstrip(b"\n"),
}


def reference_of(name):
    return tokenizers.Tokenizer.from_file(str(hub_file(name)))


def folder_with(folder, name, *files, change=lambda data: data):
    for file in files:
        (folder / file).write_bytes(change(hub_file(name, file).read_bytes()))
    return folder


@pytest.mark.parametrize("change", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
@pytest.mark.parametrize(
    ("name", "files"),
    [
        (hub.BERT, ["vocab.txt"]),
        (hub.CASED_BERT, ["vocab.txt"]),
        (hub.MULTILINGUAL_BERT, ["vocab.txt", "tokenizer_config.json", "config.json"]),
        (hub.GPT2, ["merges.txt", "vocab.json"]),
        (hub.ROBERTA, ["vocab.json", "merges.txt"]),
    ],
)
def test_plain_files_equal_their_tokenizer_json(name, files, change, few_strings, tmp_path):
    folder_with(tmp_path, name, *files, change=change)
    reference = reference_of(name)
    for source in (tmp_path, tmp_path / files[0]):
        assert_same(Tokenizer.load(source), reference, few_strings, few_strings[::-1])


def test_a_blank_line_keeps_its_id_and_the_config_is_heeded(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n\n[CLS]\n[SEP]\n\nhi\n##s\n")
    assert Tokenizer.load(tmp_path).encode("His x") == [2, 5, 6, 0, 3]
    assert Tokenizer.load(tmp_path, lowercase=False).encode("His") == [2, 0, 3]
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    (tmp_path / "added_tokens.json").write_text('{"<new>": 7}')
    assert Tokenizer.load(tmp_path).encode("His<new>") == [2, 0, 7, 3]
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(loadcombine.Error, match='is for "BertJapaneseTokenizer"'):
        Tokenizer.load(tmp_path)


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_a_paddle_vocabulary_record(is_decomposed, tmp_path):
    reference = reference_of(hub.CASED_BERT)
    vocab = reference.get_vocab()
    if is_decomposed:
        vocab = {unicodedata.normalize("NFD", token): id for token, id in vocab.items()}
    loadcombine.save({"w": np.ones(2), "words": vocab}, tmp_path / "model", indexed=False)
    text = "Hello, Café 世界!"
    assert Tokenizer.load(tmp_path / "model").encode(text) == reference.encode(text).ids
    loadcombine.save({"a": {"x": 0}, "b": vocab}, tmp_path / "two")
    with pytest.raises(loadcombine.Error, match="choose one of its vocabularies: a, b"):
        Tokenizer.load(tmp_path / "two")
    assert (
        Tokenizer.load(tmp_path / "two", vocabulary="b").encode(text) == reference.encode(text).ids
    )


@pytest.mark.parametrize(
    "find",
    [
        mistral_model,
        lambda: hub_file(hub.T5, "spiece.model"),
        lambda: hub_file(hub.XLMR, "sentencepiece.bpe.model"),
    ],
    ids=["mistral", "t5", "xlm-r"],
)
def test_a_lone_sentencepiece_model_gives_the_librarys_ids(find, strings, tmp_path):
    shutil.copy(find(), tmp_path / "x.model")
    reference = sentencepiece.SentencePieceProcessor(str(find()))
    with pytest.warns(loadcombine.LoadWarning, match="ids are the library's own"):
        Tokenizer.load(tmp_path / "x.model").save(tmp_path / "stored")
    ours = Tokenizer.load(tmp_path / "stored")
    ties = 0  # Versions of the library order the pieces of "-----" differently.
    for text, row in zip(strings, ours.encode_batch(strings), strict=True):
        expected = reference.encode(text)
        assert sorted(row) == sorted(expected), ascii(text)
        ties += row.tolist() != expected
    print(f"{ties} of {len(strings)} have equal pieces in another order")
    assert ties <= (0 if find is mistral_model else len(strings) // 25)
    assert ours.decode(ours.encode("Hello, Café!")) == "Hello, Café!"
    batch = ours("Hello é x", offsets=True)
    assert "".join("Hello é x"[start:stop] for start, stop in batch.offsets[0]) == "Hello é x"


@pytest.mark.parametrize(
    ("name", "file"), [(hub.T5, "spiece.model"), (hub.XLMR, "sentencepiece.bpe.model")]
)
def test_a_sentencepiece_model_with_its_config_gives_the_hubs_ids(name, file, tmp_path):
    ours = Tokenizer.load(folder_with(tmp_path, name, file, "config.json"))
    reference = reference_of(name)
    text = "Hello, Café 世界! <extra_id_3> <mask> \U000e0041"
    assert ours.encode(text, "pair") == reference.encode(text, "pair").ids
    assert ours.vocab_size == reference.get_vocab_size()


def test_a_hub_name_bytes_and_a_pickle():
    expected = reference_of(hub.GPT2).encode("Hello, Café 世界!").ids
    data = hub_file(hub.GPT2).read_bytes()
    for source in (hub.GPT2, f"hf:{hub.GPT2}:tokenizer.json", data, gzip.compress(data, 1)):
        assert Tokenizer.load(source).encode("Hello, Café 世界!") == expected
    assert pickle.loads(pickle.dumps(Tokenizer.load(data))).encode("Hello, Café 世界!") == expected


def test_a_stored_tokenizer_is_replaced_whole_and_checked(tmp_path):
    path = tmp_path / "model"
    loadcombine.save({"w": np.ones(2)}, path)
    loadcombine.convert(path, path, tokenizer=hub_file(hub.GPT2))
    loadcombine.convert(path, path, tokenizer=hub_file(hub.BERT))
    assert Tokenizer.load(path).encode("a") == [101, 1037, 102]
    assert "tokenizer.merges" not in loadcombine.load(path)

    loadcombine.convert(
        path, tmp_path / "other", vocabs={"tokenizer.vocab": hub_file(hub.CASED_BERT, "vocab.txt")}
    )
    with pytest.raises(loadcombine.Error, match="has been replaced since it was indexed"):
        Tokenizer.load(tmp_path / "other")
    damaged = bytearray(path.read_bytes())
    damaged[-100] ^= 1
    with pytest.raises(loadcombine.Error, match="checksum"):
        Tokenizer.load(damaged)
    with pytest.raises(loadcombine.Error, match="only an indexed combined file"):
        loadcombine.convert(path, tmp_path / "x.safetensors", tokenizer=path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "this folder has no tokenizer.json"),
        ({"vocab.txt": b"a\nb\n"}, r"there is no \[UNK\] in it"),
        ({"vocab.txt": b"[UNK]\n\xe9\n"}, "line 2 is not UTF-8"),
        ({"vocab.json": b'{"a": 0}'}, "needs its merges.txt"),
        (
            {"vocab.json": json.dumps({"Ġ": 0}).encode(), "merges.txt": b"#version\na b c"},
            "line 2 of the merges",
        ),
        ({"tokenizer.json": b'{"model": {"vocab": {'}, "cut short"),
        ({"tokenizer.json": b"version https://git-lfs.github.com/spec/v1\n"}, "LFS"),
    ],
)
def test_bad_files_are_named_with_a_cause(files, message, tmp_path):
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(loadcombine.Error, match=f"{tmp_path}.*{message}"):
        Tokenizer.load(tmp_path)


def test_a_cut_sentencepiece_model_is_refused():
    data = mistral_model().read_bytes()
    for length in range(200_000, 200_020):
        with pytest.raises(loadcombine.Error, match="cut short"):
            Tokenizer.load(data[:length])


def test_bad_calls():
    ours = Tokenizer.load(hub_file(hub.BERT))
    with pytest.raises(UnicodeEncodeError):
        ours.encode("\udc80")
    with pytest.raises(TypeError, match="expected a str, not bytes"):
        ours([b"a"])
    with pytest.raises(TypeError, match=r"no option 'max_length'; these are: .*truncation"):
        ours.encode("a", max_length=3)
    with pytest.raises(
        loadcombine.Error, match="no token has the id 30522, which is at position 1"
    ):
        ours.decode([1, 30522])
    with pytest.raises(loadcombine.Error, match="no room for the 2 special tokens"):
        ours.encode("a", truncation=1)
    assert ours([]).ids.shape == (0, 0)


def test_saving_loses_nothing(command, tmp_path):
    vocab, model = folder_with(tmp_path, hub.BERT, "vocab.txt") / "vocab.txt", tmp_path / "model"
    loadcombine.save({"w": np.ones(2)}, model)
    ours = Tokenizer.load(vocab)
    for path in (vocab, model):
        with pytest.raises(loadcombine.Error, match="holds something else, which would be lost"):
            ours.save(path)
    with pytest.raises(ValueError, match="the tokenizer is read from this"):
        loadcombine.convert(model, vocab, tokenizer=vocab)
    assert (
        b"is read from this"
        in command("convert", model, vocab, "--tokenizer", vocab, status=1).stderr
    )
    for _ in range(2):
        ours.save(tmp_path / "alone")


@pytest.mark.parametrize(
    ("name", "files", "config", "warning"),
    [
        (hub.BERT, {"tokenizer.json": None}, {"do_lower_case": False}, "another do_lower_case"),
        (
            hub.GPT2,
            {"tokenizer.json": None},
            {"add_prefix_space": True},
            "another add_prefix_space",
        ),
        (
            hub.BERT,
            {"tokenizer.json": None},
            {"added_tokens_decoder": {"30522": "<e>"}},
            "such as .<e>",
        ),
        (hub.BERT, {"vocab.txt": lambda lines: [*lines, b"COVID"]}, {}, "capitals start only 1 of"),
        (
            hub.BERT,
            {"vocab.txt": lambda lines: lines[:20000], "config.json": None},
            {},
            "may be cut short",
        ),
        (
            hub.GPT2,
            {"merges.txt": lambda lines: lines[:-9], "vocab.json": None},
            {},
            "may be cut short",
        ),
    ],
)
def test_what_looks_wrong_is_warned_of(name, files, config, warning, tmp_path):
    for file, change in files.items():
        lines = hub_file(name, file).read_bytes().splitlines()
        (tmp_path / file).write_bytes(b"\n".join(change(lines) if change else lines))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.warns(loadcombine.LoadWarning, match=warning):
        assert Tokenizer.load(tmp_path).encode("Hello") == reference_of(name).encode("Hello").ids


def test_a_length_keeps_the_models_sides(tmp_path):
    folder_with(tmp_path, hub.BERT, "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text(
        '{"padding_side": "left", "truncation_side": "left"}'
    )
    expected = [[101, 1038, 1039, 102], [0, 101, 1037, 102]]
    assert Tokenizer.load(tmp_path)(["a b c", "a"], truncation=4).ids.tolist() == expected
    built = loadcombine.registry.HuggingfaceTokenizer({"PRETRAINED_PATH": tmp_path, "LENGTH": 4})
    assert built(["a b c", "a"]).ids.tolist() == expected


def test_a_pad_token_that_was_added_keeps_its_role(tmp_path):
    reference = reference_of(hub.GPT2)
    reference.add_special_tokens(["<|fill|>"])
    reference.enable_padding(pad_id=50257, pad_token="<|fill|>", length=3)
    reference.save(str(tmp_path / "tokenizer.json"))
    assert Tokenizer.load(tmp_path).pad_id == 50257
    built = loadcombine.registry.HuggingfaceTokenizer({"PRETRAINED_PATH": tmp_path, "LENGTH": 3})
    assert built("a").ids.tolist() == [reference.encode("a").ids]


def test_options_that_cannot_apply_and_ids_that_collide_are_refused():
    for option in ({"lowercase": False}, {"vocabulary": "words"}):
        with pytest.raises(loadcombine.Error, match=r"has its own rules for case|is not a model"):
            Tokenizer.load(hub_file(hub.BERT), **option)
    description = json.loads(hub_file(hub.BERT).read_text())
    description["added_tokens"].append({"id": 7592, "content": "<e>"})
    with pytest.raises(loadcombine.Error, match="has id 7592, which another token has"):
        Tokenizer.load(json.dumps(description).encode())
