"""The registry's classes, with OpenCLIP and ftfy as the references for CLIP and for cleaning."""

import functools
import importlib.util
import pickle
import sys
import types
import unicodedata
from unittest import mock

import ftfy
import pytest
import regex
import tokenizers
import yaml
from support import hub
from support.hub import hub_file
from support.paths import clip_merges, packaged
from support.tokenizing import assert_same
from tokenizers import Regex, normalizers, pre_tokenizers

import loadcombine
from loadcombine import Tokenizer, registry

TEXT = "Hello, Café 世界!"
CLIP_IDS = [49406, 3306, 267, 15304, 19759, 244, 163, 243, 490, 256, 49407]


@pytest.fixture(scope="module")
def open_clip():
    """Its tokenizer module, with no PyTorch, and with ftfy's guesses at mojibake turned off."""
    path = packaged("open-clip-torch", "open_clip/tokenizer.py")
    spec = importlib.util.spec_from_file_location("open_clip_tokenizer", path)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(
        sys.modules, torch=mock.Mock(Tensor=type("Tensor", (), {}), LongTensor=list)
    ):
        spec.loader.exec_module(module)
    module.ftfy = types.SimpleNamespace(
        fix_text=functools.partial(ftfy.fix_text, fix_encoding=False)
    )
    return module


@pytest.fixture(scope="module")
def known_strings(strings):
    """OpenCLIP lowercases and normalises by Python's own Unicode, which is older than ours."""
    changed = regex.compile(r"[\p{Lu}\P{ccc=0}\p{NFD_QC=N}]")
    kept = [s for s in strings if all(unicodedata.category(c) != "Cn" for c in changed.findall(s))]
    print(f"{len(strings) - len(kept)} of {len(strings)} have letters that are too new for Python")
    assert len(strings) - len(kept) < max(2, len(strings) / 1000)
    return kept


def test_ids_equal_open_clips(open_clip, known_strings, tmp_path):
    reference = open_clip.SimpleTokenizer()
    ours = Tokenizer.load(clip_merges())
    ours.save(tmp_path / "clip")
    rows = (
        ours.encode_batch(known_strings),
        Tokenizer.load(tmp_path / "clip").encode_batch(known_strings),
    )
    for text, row, stored in zip(known_strings, *rows, strict=True):
        expected = reference.encode(text, add_special_tokens=True)
        assert row.tolist() == stored.tolist() == expected, ascii(text)
    assert ours.decode(CLIP_IDS) == "hello , café 世界 !"


@pytest.mark.parametrize("mode", ["whitespace", "lower", "canonicalize"])
def test_cleaning_modes(mode, open_clip, known_strings):
    ours = Tokenizer.load(hub_file(hub.GPT2), clean=mode)
    clean = open_clip.get_clean_fn(mode)
    for text, row in zip(known_strings, ours.encode_batch(known_strings), strict=True):
        assert ours.decode(row, skip_special_tokens=False) == clean(text), ascii(text)


def test_offsets_reach_through_cleaning():
    text = "  Ｈｉ &amp;\n<b>ﬁne"
    batch = Tokenizer.load(hub_file(hub.BERT), clean="lower")(text, offsets=True)
    assert [text[start:stop] for start, stop in batch.offsets[0]] == [
        "",
        "Ｈｉ",
        "&",
        "<",
        "b",
        ">",
        "ﬁne",
        "",
    ]


def test_the_hubs_clip(open_clip, few_strings, tmp_path):
    simple = open_clip.SimpleTokenizer()
    vocab = {**simple.encoder, "<|startoftext|>": 49406, "<|endoftext|>": 49407}
    del vocab["<start_of_text>"], vocab["<end_of_text>"]
    reference = tokenizers.Tokenizer(
        tokenizers.models.BPE(vocab, list(simple.bpe_ranks), end_of_word_suffix="</w>")
    )
    steps = [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Lowercase()]
    reference.normalizer = normalizers.Sequence(steps)
    pattern = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d"
    pattern += r"|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
    split = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    reference.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False)])
    reference.add_special_tokens(
        [tokenizers.AddedToken("<|startoftext|>", normalized=True), "<|endoftext|>"]
    )
    reference.post_processor = tokenizers.processors.RobertaProcessing(
        ("<|endoftext|>", 49407), ("<|startoftext|>", 49406), trim_offsets=False
    )
    reference.model.save(str(tmp_path))
    reference.save(str(tmp_path / "tokenizer.json"))
    for source in (clip_merges(), tmp_path / "vocab.json", tmp_path):
        settings = {"PRETRAINED_PATH": source, "LENGTH": None}
        assert_same(registry.ClipTokenizer(settings), reference, few_strings)
        assert registry.OpenClipTokenizer(settings).encode("，") == [49406, 267, 49407]


@pytest.mark.parametrize(("name", "pad"), [("ClipTokenizer", 49407), ("OpenClipTokenizer", 0)])
def test_clip_classes_honour_length_and_mask_by_length(name, pad):
    ours = registry.build({"NAME": name, "PRETRAINED_PATH": clip_merges(), "LENGTH": 13})
    batch = ours([TEXT, "a " * 20, "!!a"])
    assert batch.ids[0].tolist() == [*CLIP_IDS, pad, pad]
    assert batch.ids[1].tolist() == [49406, *[320] * 11, 49407]
    assert batch.mask.sum(axis=1).tolist() == [11, 13, 4]
    assert (ours.vocab_size, ours.start_id, ours.end_id) == (49408, 49406, 49407)
    assert (ours.pad_id, ours.comma_id) == (pad, 267)


def test_clip_tokenizer_honours_clean():
    assert Tokenizer.load(clip_merges(), clean="whitespace").encode(TEXT) == CLIP_IDS
    for clean, comma in ((None, [171, 120, 490]), (True, [267])):
        ours = registry.ClipTokenizer(
            {"PRETRAINED_PATH": clip_merges(), "LENGTH": None, "CLEAN": clean}
        )
        assert ours.encode("，") == [49406, *comma, 49407]
    with pytest.raises(loadcombine.Error, match="not CLIP's vocabulary"):
        registry.ClipTokenizer({"PRETRAINED_PATH": hub_file(hub.BERT)})


def test_settings_from_a_file_are_stored_with_the_tokenizer(tmp_path):
    (tmp_path / "gpt2.json").write_bytes(hub_file(hub.GPT2).read_bytes())
    settings = "TOKENIZER:\r\n  NAME: HuggingfaceTokenizer\r\n"
    settings += "  PRETRAINED_PATH: gpt2.json\r\n  LENGTH: 4\r\n  CLEAN: true"
    (tmp_path / "settings.yaml").write_text(settings, "utf-8-sig")
    built = Tokenizer.load(tmp_path / "settings.yaml")
    built.save(tmp_path / "stored")
    for ours in (built, Tokenizer.load(tmp_path / "stored"), pickle.loads(pickle.dumps(built))):
        batch = ours("  Hello,\n")
        assert (batch.ids.tolist(), batch.mask.tolist()) == (
            [[15496, 11, 50256, 50256]],
            [[1, 1, 0, 0]],
        )


@pytest.mark.parametrize("name", ["HuggingfaceTokenizer", "ClipTokenizer", "OpenClipTokenizer"])
def test_a_template_builds_its_class(name, command):
    template = registry.classes()[name].template()
    assert command("tokenize", "--template", name, text=True).stdout == template
    ours = registry.build(
        template.replace(yaml.safe_load(template)["PRETRAINED_PATH"], str(clip_merges()))
    )
    assert type(ours).__name__ == name
    assert ours(["a", "b"]).ids.shape == (2, 77)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("NAME: Nothing", "should be one of HuggingfaceTokenizer"),
        ("NAME: ClipTokenizer\nLENGHT: 3", "no setting 'LENGHT'; it has PRETRAINED_PATH"),
        ("NAME: ClipTokenizer\nLENGTH: many", 'LENGTH is "many"'),
        ("NAME: ClipTokenizer\nCLEAN: well", 'CLEAN is "well"'),
        ("NAME: a\nNAME: b", "line 2: each key"),
        ("NAME: [a\n", "is not YAML"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(loadcombine.Error, match=message):
        registry.build(settings)


def test_a_class_of_ones_own():
    @registry.register
    class Shifted(registry.Registered):
        KEYS = types.MappingProxyType({"SHIFT": (1, "Added to each byte.")})

        def __call__(self, text):
            return [byte + self.settings["SHIFT"] for byte in text.encode()]

    assert registry.build(Shifted.template())("a") == [98]
    assert registry.build("NAME: Shifted\nSHIFT: 3")("a") == [100]
    with pytest.raises(ValueError, match="registered already"):
        registry.register(type("Shifted", (registry.Registered,), {}))
