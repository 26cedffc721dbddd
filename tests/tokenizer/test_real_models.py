"""Real tokenizers against `tokenizers` 0.23.3."""

import sys

import numpy as np
import pytest
import tokenizers
from support import hub
from support.hub import hub_file
from support.tokenizing import assert_same, assert_same_decoding

import loadcombine
from loadcombine import Padding, Tokenizer, Truncation

MODELS = [
    hub.BERT,
    hub.CASED_BERT,
    hub.MULTILINGUAL_BERT,
    hub.ROBERTA,
    hub.GPT2,
    hub.XLMR,
    hub.T5,
    hub.SMOLLM,
]


def both(name):
    return Tokenizer.load(hub_file(name)), tokenizers.Tokenizer.from_file(str(hub_file(name)))


@pytest.mark.parametrize("name", MODELS)
def test_equal_from_json_and_after_a_trip_through_a_combined_file(
    name, strings, few_strings, tmp_path
):
    ours, reference = both(name)
    loadcombine.save({"w": np.ones(3, np.float32)}, tmp_path / "weights")
    loadcombine.convert(tmp_path / "weights", tmp_path / "both", tokenizer=ours)
    loadcombine.convert(tmp_path / "both", tmp_path / "half", dtype="float16")
    for tokenizer in (ours, Tokenizer.load(tmp_path / "half")):
        assert_same(tokenizer, reference, strings)
        assert_same(tokenizer, reference, few_strings, few_strings[::-1])
        assert_same_decoding(tokenizer, reference, few_strings)
        assert tokenizer.vocab_size == reference.get_vocab_size()
    stored = loadcombine.load(tmp_path / "half")["tokenizer.vocab"]
    assert stored == reference.get_vocab(with_added_tokens=False)


@pytest.mark.parametrize("name", [hub.BERT, hub.SMOLLM, hub.T5])
def test_every_character(name, strings):
    """All of them in the full run, and otherwise those of the first plane and a sample."""
    step = 1 if len(strings) >= 100_000 else 61
    points = [*range(0xD800), *range(0xE000, 0x10000), *range(0x10000, sys.maxunicode + 1, step)]
    texts = ["".join(f"A{chr(p)}b " for p in points[i : i + 32]) for i in range(0, len(points), 32)]
    assert_same(*both(name), texts)


@pytest.mark.parametrize("name", [hub.BERT, hub.ROBERTA])
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("length", [9, 32])
def test_truncation_and_padding(name, side, length, few_strings):
    ours, reference = both(name)
    reference.enable_truncation(length, direction=side)
    reference.enable_padding(
        direction=side, pad_id=ours.pad_id, length=length, pad_to_multiple_of=8
    )
    options = {"truncation": Truncation(length, side=side), "padding": Padding(length, 8, side)}
    for special in (True, False):
        assert_same(ours, reference, few_strings, add_special_tokens=special, **options)
        assert_same(
            ours, reference, few_strings, few_strings[::-1], add_special_tokens=special, **options
        )


@pytest.mark.parametrize("source", ["first", "second"])
def test_only_one_of_a_pair_gives_way(source):
    ours, reference = both(hub.BERT)
    reference.enable_truncation(12, strategy=f"only_{source}")
    assert_same(ours, reference, ["a b c d e f"], ["g h i j k"], truncation=Truncation(12, source))
    with pytest.raises(loadcombine.Error, match=f"only the {source} text may be cut"):
        ours.encode("a b c d e f", "g h i j k", truncation=Truncation(7, source))


def test_a_files_own_truncation_and_padding_hold_until_overruled(few_strings):
    ours, reference = both(hub.MINILM)
    assert_same(ours, reference, few_strings)
    assert ours("a " * 200).excess.tolist() == [74]
    assert len(ours.encode("a " * 200, truncation=False)) == 202
    assert ours.encode("a", padding=False) == [101, 1037, 102]


@pytest.mark.parametrize("name", [hub.BERT, hub.ROBERTA])
def test_special_tokens_in_a_text_can_be_read_as_characters(name, few_strings):
    ours, reference = both(name)
    reference.encode_special_tokens = True
    assert_same(ours, reference, ["a [SEP] </s> b", *few_strings], match_special_tokens=False)


@pytest.mark.parametrize(
    ("name", "start", "end", "pad", "unknown", "comma"),
    [
        (hub.BERT, 101, 102, 0, 100, 1010),
        (hub.ROBERTA, 0, 2, 1, 3, 6),
        (hub.GPT2, 50256, 50256, None, None, 11),
        (hub.XLMR, 0, 2, 1, 3, 4),
        (hub.T5, None, 1, 0, 2, 6),
    ],
)
def test_special_ids(name, start, end, pad, unknown, comma):
    ours = Tokenizer.load(hub_file(name))
    assert (ours.start_id, ours.end_id, ours.pad_id) == (start, end, pad)
    assert (ours.unknown_id, ours.comma_id) == (unknown, comma)


@pytest.mark.parametrize("name", [hub.BERT, hub.GPT2, hub.T5])
def test_long_words_and_runs(name):
    letters = "".join(np.random.default_rng(0).choice(list("etaoinsh"), 30_000))
    texts = [letters, *(unit * 20_000 for unit in ("a", " ", "ab", "\n", "я", "e\u0301", "-="))]
    assert_same(*both(name), texts)
