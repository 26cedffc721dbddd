"""Each component of a tokenizer.json against `tokenizers` 0.23.3, on small trained models."""

import json

import pytest
import tokenizers
from support import hub, prose
from support.hub import hub_file
from support.tokenizing import assert_same, assert_same_decoding
from tokenizers import AddedToken, Regex, decoders, models, processors, trainers
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p

import loadcombine
from loadcombine import Tokenizer

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BLOOM = r" ?[^(\s|[.,!?…。，、।۔،])]+"
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def trained(model, trainer, pre_tokenizer):
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(prose.translations()[::40], trainer)
    return tokenizer


def ours_of(reference):
    return Tokenizer.load(reference.to_str().encode())


def copy_of(reference):
    return tokenizers.Tokenizer.from_str(reference.to_str())


@pytest.fixture(scope="module")
def spelling():
    """Spells out every byte of a word, so that any change to the text shows in the ids."""
    return tokenizers.Tokenizer(
        models.BPE({t: i for i, t in enumerate(BYTES)}, [], byte_fallback=True)
    )


@pytest.mark.parametrize(
    "normalizer",
    [
        *[n.NFC(), n.NFD(), n.NFKC(), n.NFKD(), n.Lowercase(), n.Nmt(), n.ByteLevel()],
        *[n.StripAccents(), n.Strip(), n.Strip(left=False), n.Prepend("▁"), n.Replace(" ", "▁▁")],
        *[n.Replace(Regex(r"\s+"), " "), n.Replace("''", ""), n.Replace(Regex(" {2,}"), "▁")],
        n.BertNormalizer(clean_text=False, lowercase=False, strip_accents=True),
        n.BertNormalizer(handle_chinese_chars=False, strip_accents=False),
        n.Sequence([n.NFKD(), n.StripAccents(), n.Strip(), n.Lowercase(), n.NFC()]),
    ],
    ids=lambda each: str(each)[:40],
)
def test_normalizers(normalizer, spelling, few_strings):
    reference = copy_of(spelling)
    reference.normalizer = normalizer
    assert_same(ours_of(reference), reference, few_strings)


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        *[p.Whitespace(), p.WhitespaceSplit(), p.BertPreTokenizer(), p.CharDelimiterSplit("e")],
        *[p.Digits(True), p.Digits(False), p.ByteLevel(), p.ByteLevel(use_regex=False)],
        *[p.Metaspace(prepend_scheme=scheme) for scheme in ("always", "first", "never")],
        *[p.Punctuation(behavior) for behavior in BEHAVIORS],
        *[p.Split(" ", behavior, invert=True) for behavior in BEHAVIORS],
        *[p.Split(Regex(pattern), "isolated") for pattern in (LLAMA3, BLOOM, r"\d*")],
        p.Sequence([p.Punctuation(), p.Metaspace("_", "first", split=False)]),
        p.Sequence([p.ByteLevel(), p.Digits(True)]),
    ],
    ids=lambda each: str(each)[:50],
)
def test_pre_tokenizers(pre_tokenizer, spelling, few_strings):
    reference = copy_of(spelling)
    reference.pre_tokenizer = pre_tokenizer
    reference.add_special_tokens(["<s>"])
    assert_same(ours_of(reference), reference, few_strings)


@pytest.mark.parametrize(
    "pattern", [r"\w+", r"\W", r"[\w-]+", r"[^\w\s]+", r"\b.", r"\B.", r"\x{20}+"]
)
def test_escapes_mean_what_they_do_to_oniguruma(pattern, spelling, few_strings):
    reference = copy_of(spelling)
    reference.pre_tokenizer = p.Split(Regex(pattern), "isolated")
    edges = ["e\u0301a  हिन्दी a‿b", "x²y ½a a①b aⅧb", "aⒶb a\U0001f170b a\U0001f14ab"]
    assert_same(ours_of(reference), reference, [*edges, *few_strings])


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("flag", ["single_word", "lstrip", "rstrip"])
def test_added_tokens(flag, normalized, spelling, few_strings):
    reference = copy_of(spelling)
    reference.normalizer = n.Lowercase()
    tokens = ("The", "the ", "in", "int", "[MASK]", "и")
    reference.add_tokens([AddedToken(t, normalized=normalized, **{flag: True}) for t in tokens])
    ours = ours_of(reference)
    assert_same(ours, reference, few_strings)
    assert_same_decoding(ours, reference, few_strings)


@pytest.mark.parametrize(
    ("options", "affixes"),
    [
        ({"unk_token": "<unk>"}, {}),
        ({"unk_token": "<unk>", "fuse_unk": True, "ignore_merges": True}, {}),
        ({"unk_token": "<unk>"}, {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}),
        ({}, {}),
    ],
)
@pytest.mark.parametrize("pre_tokenizer", [p.Whitespace(), p.ByteLevel()], ids=["words", "bytes"])
def test_bpe(options, affixes, pre_tokenizer, few_strings):
    trainer = trainers.BpeTrainer(vocab_size=3000, special_tokens=["<unk>"], **affixes)
    reference = trained(models.BPE(**options, **affixes), trainer, pre_tokenizer)
    reference.decoder = decoders.BPEDecoder()
    ours = ours_of(reference)
    if options:
        assert_same(ours, reference, few_strings)
    else:  # Where a character is dropped, the reference's offsets can split another.
        assert [ours.encode(t) for t in few_strings] == [
            reference.encode(t).ids for t in few_strings
        ]
    assert_same_decoding(ours, reference, few_strings)


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_byte_level_tokens_that_cross_characters(ignore_merges):
    """One merge joins the end of "é" to the start of "中", and none leads to the token "中é"."""
    splitter = p.ByteLevel(add_prefix_space=False)
    ((e, _),), ((han, _),) = splitter.pre_tokenize_str("é"), splitter.pre_tokenize_str("中")
    tokens = [*sorted(splitter.alphabet()), e[-1] + han[0], han + e]
    vocab = {token: i for i, token in enumerate(tokens)}
    model = models.BPE(vocab, [(e[-1], han[0])], ignore_merges=ignore_merges)
    reference = tokenizers.Tokenizer(model)
    reference.pre_tokenizer = splitter
    assert_same(ours_of(reference), reference, ["é中", "中é", "é中é中中", "aé中a"])


@pytest.mark.parametrize("is_legacy", [True, False])
def test_llama_2(is_legacy, few_strings):
    trainer = trainers.BpeTrainer(vocab_size=3000, special_tokens=["<unk>", "<s>", *BYTES])
    model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    description = json.loads(trained(model, trainer, p.Metaspace()).to_str())
    description.update(added_tokens=description["added_tokens"][:2], pre_tokenizer=None)
    reference = tokenizers.Tokenizer.from_str(json.dumps(description))
    if is_legacy:
        reference.normalizer = n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁")])
    else:
        reference.pre_tokenizer = p.Metaspace(prepend_scheme="first", split=False)
    reference.post_processor = processors.TemplateProcessing(
        "<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)]
    )
    steps = [
        decoders.Replace("▁", " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", 1),
    ]
    reference.decoder = decoders.Sequence(steps)
    assert_same(ours_of(reference), reference, few_strings, few_strings[::-1])
    assert_same_decoding(ours_of(reference), reference, few_strings)


def test_unigram_with_byte_fallback(few_strings):
    description = json.loads(hub_file(hub.T5).read_text())
    description["added_tokens"] = []
    description["model"]["vocab"] += [[token, 0.0] for token in BYTES]
    description["model"].update(type="Unigram", byte_fallback=True)
    reference = tokenizers.Tokenizer.from_str(json.dumps(description))
    assert_same(ours_of(reference), reference, few_strings)


def test_word_level(few_strings):
    trainer = trainers.WordLevelTrainer(special_tokens=["?!"])
    reference = trained(models.WordLevel(unk_token="?!"), trainer, p.Whitespace())
    assert_same(ours_of(reference), reference, few_strings)


@pytest.mark.parametrize(
    "processor",
    [
        processors.BertProcessing(("</s>", 2), ("<s>", 0)),
        processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=True),
        processors.Sequence(
            [
                processors.ByteLevel(),
                processors.TemplateProcessing("$A:2 </s>", "$B </s> $A:3", [("</s>", 2)]),
            ]
        ),
    ],
    ids=["bert", "roberta", "sequence"],
)
def test_post_processors(processor, few_strings):
    reference = tokenizers.Tokenizer.from_file(str(hub_file(hub.ROBERTA)))
    reference.pre_tokenizer, reference.post_processor = p.ByteLevel(), processor
    assert_same(ours_of(reference), reference, few_strings, few_strings[::-1])


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (
            "normalizer",
            {"type": "Sequence", "normalizers": [{"type": "Rot13"}]},
            r'normalizer.normalizers\[0\].type is "Rot13"',
        ),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, 'pre_tokenizer.type is "UnicodeScripts"'),
        ("post_processor", {"type": "\x1b[2J"}, r'post_processor.type is "\\x1[bB]\[2J"'),
        (
            "post_processor",
            {"type": "BertProcessing", "cls": ["a", 999], "sep": ["b", 0]},
            "not in the vocabulary",
        ),
        ("decoder", {"type": "CTC"}, 'decoder.type is "CTC", which is not supported'),
        ("normalizer", {"type": "Strip"}, "normalizer.strip_left is missing"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "AAAA"}, "damaged"),
        (
            "pre_tokenizer",
            {"type": "Split", "pattern": {"Regex": "(?i)[a&&b]"}},
            "&& inside a class",
        ),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": r"[^\W]"}}, "W inside a class"),
        (
            "pre_tokenizer",
            {"type": "Split", "pattern": {"Regex": r"\p{L"}},
            "is not a valid regular expression",
        ),
        (
            "pre_tokenizer",
            {"type": "Split", "pattern": {"Regex": "(a"}},
            "is not a valid regular expression",
        ),
        ("model", {"type": "Mamba", "vocab": {}}, 'model.type is "Mamba"'),
        ("model", {"vocab": {"a": 0}, "merges": ["a b"]}, r'model.merges\[0\] needs "b"'),
        ("model", {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}, "random merges"),
        ("model", {"vocab": {"a": 2**30}, "merges": []}, "far outside a vocabulary of 1 token"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(key, value, message, spelling, tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps({**json.loads(spelling.to_str()), key: value}))
    with pytest.raises(loadcombine.Error, match=f"tokenizer.json: .*{message}"):
        Tokenizer.load(path)


def test_a_pattern_that_backtracks_without_bound_is_an_error(spelling):
    reference = copy_of(spelling)
    reference.pre_tokenizer = p.Split(Regex("(a+)+$"), "isolated")
    with pytest.raises(loadcombine.Error, match="gave up on this text"):
        ours_of(reference).encode("a" * 60 + "!")
