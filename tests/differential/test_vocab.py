"""Vocabularies and mixed files, in both directions between our kernels and Paddle's."""

import random
import unicodedata

from support.records import Tensor, vocab_record

HARD = [
    "café", "한국어", "Å", "ﬁ", "\ufeff", "\u00ad", "\x01", "\uffff", "😀", "й", "Ġthe", "ΐ",
    "q\u0307\u0323", "\U00011938", "a\u0301\u1abf", "a\u0301\u1dfa", "\U00010efd\u0316",
    "\U000105c9", "\U0002f800", "\u0f73", "e" + "\u0301\u0323" * 50,
]  # fmt: skip


def test_paddle_writes_and_we_read(ours, paddles, memory):
    stored = paddles.save([{token: i - 3 for i, token in enumerate(HARD)}, {}, {"one": 1}])
    expected = paddles.load(stored, "vvv")
    assert len(expected[0]) == len(HARD)
    assert ours.load(stored, "vvv", memory=memory) == expected


def test_we_write_and_paddle_reads(ours, paddles, memory):
    vocabs = [{token: i for i, token in enumerate(HARD)}, {}]
    expected = paddles.load(paddles.save(vocabs), "vv")
    assert paddles.load(ours.save(vocabs, memory=memory), "vv", memory=memory) == expected


def test_the_same_tokens_are_dropped_or_cut(ours, paddles):
    invalid = [b"\xff", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"x\xe4\xb8"]
    tokens = [b"", b"\0a", b"b\0\xff", *invalid, b"twice", b"twice"]
    stored = vocab_record([(token, i) for i, token in enumerate(tokens)])
    assert ours.load(stored, "v") == paddles.load(stored, "v") == [{"b": 2, "twice": 8}]


def test_a_collision_keeps_one_of_its_ids(ours, paddles):
    stored = vocab_record([("\u00e9".encode(), 1), ("e\u0301".encode(), 2)])
    assert paddles.load(stored, "v")[0] in ({"e\u0301": 1}, {"e\u0301": 2})
    assert ours.load(stored, "v") == [{"e\u0301": 2}]


def test_every_code_point_normalises_as_in_paddle(ours, paddles):
    """Marks of the highest and the lowest class stand around each, so that its own class shows."""
    points = [c for c in range(1, 0x110000) if not 0xD800 <= c <= 0xDFFF]
    tokens = (
        f"{start}:" + "".join(f"\u0345{chr(c)}\u0334 " for c in points[start : start + 256])
        for start in range(0, len(points), 256)
    )
    stored = vocab_record([(token.encode(), i) for i, token in enumerate(tokens)])
    (expected,), (found,) = paddles.load(stored, "v"), ours.load(stored, "v")
    assert len(expected) == -(-len(points) // 256)
    assert sorted(id_ for token, id_ in expected.items() if found.get(token) != id_) == []


def test_runs_of_marks_are_ordered_as_in_paddle(ours, paddles):
    active = [
        c
        for c in map(chr, range(0x20000))
        if unicodedata.combining(c) or unicodedata.decomposition(c)
    ]
    chooser = random.Random(1)
    tokens = [f"{i}" + "".join(chooser.choices(active, k=8)) for i in range(5000)]
    stored = vocab_record([(token.encode(), i) for i, token in enumerate(tokens)])
    assert ours.load(stored, "v") == paddles.load(stored, "v")


MIXED = [{"a": 1}, Tensor.random("float32", [2], [[0, 2]]), {"b": 2}, Tensor.random("int64", [])]


def test_a_mixed_file_goes_both_ways_through_the_extended_kernel(ours, paddles, memory):
    joined = b"".join(paddles.save([item]) for item in MIXED)
    assert ours.load(joined, "vdvd", memory=memory) == MIXED
    assert ours.save(MIXED, memory=memory) == joined
    assert paddles.load(joined, "vdvd", memory=memory) == MIXED
    assert ours.load(joined, "vdvd", fp16=True) == paddles.load(joined, "vdvd", fp16=True)
