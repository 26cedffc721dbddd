"""Real models on real sentences, against slovnet 0.6.0 and razdel."""

import functools
import json
import os
import random

import numpy as np
import pytest
import razdel
import slovnet
from navec import Navec
from support.taggers import KINDS, navec_pack, pack_of

import loadcombine
from loadcombine import Tagger

ROUNDING = 1e-3
TEXT = "Президент России Владимир Путин посетил завод «КамАЗ» в Набережных Челнах."


@functools.cache
def reference(kind):
    model = {"ner": slovnet.NER, "morph": slovnet.Morph, "syntax": slovnet.Syntax}[kind]
    return model.load(pack_of(kind)).navec(Navec.load(navec_pack()))


def words_of(text):
    return [token.text for token in razdel.tokenize(text)]


def scores_of(kind, words):
    infer = reference(kind).infer
    given = next(infer.encoder([words]))
    return infer.model(given.word_id, given.shape_id, given.pad_mask)


def is_tie(scores):
    """Whether the two best are within rounding of each other."""
    best, second = np.sort(scores)[:-3:-1]
    return best - second < ROUNDING


def report(ties, sentences):
    print(f"{ties} ties in {len(sentences)} sentences")
    assert ties <= len(sentences) // 1000


def test_word_splitting_equals_razdels(sentences):
    rng = random.Random(5)
    parts = [
        *"аЯёaZ1٣.,/\\-—_*!?…:;=)({}«»'№Δ😀ſᲀ \t\n\x1f\xa0\u0301",
        "yahoo",
        "Yahoo",
        "то",
        "12",
        ":-",
    ]
    made = ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(5 * len(sentences))]
    for text in sentences + made:
        expected = [(token.start, token.stop) for token in razdel.tokenize(text)]
        assert loadcombine.split_words(text) == expected, ascii(text)


def test_spans(exported, sentences):
    texts = [*sentences, " ".join(sentences[:150])]
    results = Tagger.load(exported("ner")).tag_batch(texts)
    assert sum(map(len, results)) > len(texts) // 10
    for text, ours, theirs in zip(texts, results, reference("ner").map(texts), strict=True):
        assert ours == [(text[s.start : s.stop], s.start, s.stop, s.type) for s in theirs.spans]


def test_morphology(exported, sentences):
    odd = ["СИЗО-6", "Кто-то", "Ростов-На", "iPhone", "Ё", "I", "İ", "-5", "+7%", "...", "‐", "ʼa"]
    odd += ["ΔP", "Аǅ", "А1"]
    split = [odd, *map(words_of, sentences)]
    tagger, ties = Tagger.load(exported("morph")), 0
    results = tagger.tag_words([odd]) + tagger.tag_batch(sentences)
    for words, ours, theirs in zip(split, results, reference("morph").map(split), strict=True):
        assert [token.text for token in ours] == words
        for i, (token, expected) in enumerate(zip(ours, theirs.tokens, strict=True)):
            if (token.pos, token.feats) != (expected.pos, expected.feats):
                assert is_tie(scores_of("morph", words)[0, i]), words
                ties += 1
    report(ties, sentences)


def test_syntax(exported, sentences):
    texts = [*sentences, " ".join(sentences[:30])]
    split, ties = list(map(words_of, texts)), 0
    results = Tagger.load(exported("syntax")).tag_batch(texts)
    for words, ours, theirs in zip(split, results, reference("syntax").map(split), strict=True):
        for i, (token, expected) in enumerate(zip(ours, theirs.tokens, strict=True)):
            if (token.head, token.rel) != (int(expected.head_id), expected.rel):
                scores = scores_of("syntax", words)
                assert is_tie(scores.head_id[0, i]) or is_tie(scores.rel_id[0, i]), words
                ties += 1
    report(ties, sentences)


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_does_not_depend_on_the_batch_or_the_way_of_loading(kind, exported, sentences):
    some = ["", *sentences[:300], " \n"]
    tagger = Tagger.load(exported(kind))
    alone = [tagger(text) for text in some]
    assert alone[0] == alone[-1] == tagger.tag_words([[]])[0] == []
    assert tagger.tag_batch(some, threads=3) == alone
    assert Tagger.load(exported(kind), mode="map").tag_batch(some) == alone


@pytest.mark.parametrize("variant", ["avx512", "avx2", "portable"])
def test_each_variant_of_the_product(variant, exported, sentences, command):
    lines = [" ".join(text.split()) for text in sentences[:200]]
    environment = {**os.environ, "LOADCOMBINE_PRODUCT": variant}
    with open("/proc/cpuinfo") as cpu:
        if variant != "portable" and f" {variant.replace('512', '512f')} " not in cpu.read():
            pytest.skip(f"this CPU has no {variant}")
    run = command(
        "tag", exported("morph"), "--json", input="\n".join(lines), text=True, env=environment
    )
    expected = reference("morph").map(list(map(words_of, lines)))
    for line, theirs in zip(run.stdout.splitlines(), expected, strict=True):
        ours = [(t["text"], t["pos"], t["feats"]) for t in json.loads(line)["tokens"]]
        assert ours == [(t.text, t.pos, t.feats) for t in theirs.tokens]
    refused = command("tag", exported("morph"), "а", env={"LOADCOMBINE_PRODUCT": "sse9"}, status=1)
    assert b"LOADCOMBINE_PRODUCT is sse9" in refused.stderr


def test_a_literal_pad_is_an_unknown_word(exported):
    tagger = Tagger.load(exported("morph"))
    with_pad, with_other = tagger.tag_words(
        [["Кошка", word, "спит"] for word in ("<pad>", "<qqq>")]
    )
    assert [token[3:] for token in with_pad] == [token[3:] for token in with_other]


def test_limits_and_bad_input(exported):
    syntax = Tagger.load(exported("syntax"))
    assert len(syntax("да " * 4096)) == 4096
    with pytest.raises(loadcombine.Error, match="text 1: it has 4097 words"):
        syntax.tag_batch(["", "да " * 4097])
    with pytest.raises(loadcombine.Error, match="text 0: word 1 is empty"):
        syntax.tag_words([["а", ""]])
    with pytest.raises(TypeError, match="not one string"):
        syntax.tag_batch("да")
    assert len(Tagger.load(exported("ner"))(f"{TEXT} " * 3000)) == 4 * 3000


def test_the_commands_outputs(exported, command):
    spans = json.loads(command("tag", exported("ner"), TEXT, "--json").stdout)["spans"]
    assert [(s["type"], s["start"], s["stop"]) for s in spans] == [
        ("LOC", 10, 16),
        ("PER", 17, 31),
        ("ORG", 47, 52),
        ("LOC", 56, 73),
    ]
    assert (
        "   17    31  PER   Владимир Путин\n"
        in command("tag", exported("ner"), TEXT, text=True).stdout
    )
    assert command("tag", exported("ner"), "--json", input=b"\n").stdout == b'{"spans": []}\n'
    assert b"CoNLL-U is for" in command("tag", exported("ner"), "--conllu", status=1).stderr

    sentence = "Кошка спит на диване."
    tokens = json.loads(command("tag", exported("syntax"), sentence, "--json").stdout)["tokens"]
    assert [token["head"] for token in tokens] == [2, 0, 4, 2, 2]
    assert (
        "3  на         4  case\n" in command("tag", exported("syntax"), sentence, text=True).stdout
    )
    for kind, fields in (
        ("syntax", "_\t_\t_\t2\tobl"),
        ("morph", "NOUN\t_\tAnimacy=Inan|Case=Loc|Gender=Masc|Number=Sing\t_\t_"),
    ):
        lines = command("tag", exported(kind), sentence, "--conllu", text=True).stdout.split("\n")
        assert lines[0] == f"# text = {sentence}"
        assert lines[4] == f"4\tдиване\t_\t{fields}\t_\tSpaceAfter=No"
        assert lines[6:] == ["", ""]
